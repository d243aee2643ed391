//! Where each message of the conversation stands among the steps.

use std::collections::BTreeMap;

use reach_schemas::message::Speaker;
use reach_schemas::{Chain, StepKind};

/// The indexes of messages, by the step that they come before or after.
#[derive(Default)]
pub(super) struct Messages {
    pub(super) before: BTreeMap<usize, Vec<usize>>,
    pub(super) after: BTreeMap<usize, Vec<usize>>,
}

impl Messages {
    /// What a model said in a recorded turn is left out, since the turn's own row shows it.
    pub(super) fn of(chain: &Chain) -> Self {
        let mut messages = Self::default();
        for (index, said) in chain.conversation.iter().enumerate() {
            let step = said.step.min(chain.steps.len().saturating_sub(1));
            let next = chain.conversation.get(index + 1);
            let is_reply = said.role == Speaker::Assistant
                && next.is_none_or(|next| next.step != said.step || next.unanswered);
            let side = match chain.steps.get(step).map(|step| step.kind) {
                _ if said.unanswered => &mut messages.after,
                Some(StepKind::Model) if is_reply => continue,
                Some(StepKind::Agent | StepKind::Other) if is_reply => &mut messages.after,
                _ => &mut messages.before,
            };
            side.entry(step).or_default().push(index);
        }
        messages
    }
}
