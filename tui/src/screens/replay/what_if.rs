//! Which steps the local policies would decide otherwise.

use std::collections::BTreeSet;

use super::tree::Tree;
use crate::request::{Answer, Changes, Reply, Request, Ticket};
use crate::screens::{Context, Feed};

#[derive(Default)]
pub(super) struct WhatIf {
    pub(super) changes: Changes,
    pub(super) changed_loops: BTreeSet<usize>,
    feed: Feed,
}

impl WhatIf {
    pub(super) fn decide_again(&mut self, tree: &Tree, context: &mut Context) {
        if let Some(rules) = context.rules.clone() {
            self.feed.ask(Request::WhatIf(tree.chain.clone(), rules), context);
        }
    }

    pub(super) fn receive(&mut self, ticket: Ticket, answer: &Answer, tree: &Tree, context: &Context) {
        if let Some(Reply::WhatIf(changes)) = self.feed.take(ticket, answer, context) {
            self.changed_loops =
                changes.keys().filter_map(|step| tree.outline.node(*step).under_loop).collect();
            self.changes = changes.clone();
        }
    }

    pub(super) fn summary(&self) -> String {
        if self.feed.is_first_load() {
            return "deciding each step again…".into();
        }
        crate::what_if::summary(self.changes.values().copied())
    }
}
