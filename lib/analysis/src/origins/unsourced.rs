//! The finding `unsourced`: a write with an id that nothing earlier gave.

use foldhash::HashSet;
use reach_schemas::Step;
use reach_schemas::origin::{Finding, FindingKind, OriginKind};
use reach_schemas::text::one_line;
use reach_schemas::tool_name::ToolName;

use super::ids::{looks_like_an_id, names_an_id};
use crate::leaves::{self, field_name};

/// Fields whose values the caller chooses, whatever they look like.
const CHOSEN: &str = "branch cmd code color colour command content description encoding file filename format idempotency \
    key label model name new nonce password path pattern query request session slug string tag text title token version";
const MIN_ID_BYTES: usize = 3;
const MAX_ID_BYTES: usize = 128;

/// The ids that have been reported, each of which is reported once.
#[derive(Default)]
pub(super) struct Unsourced(HashSet<String>);

impl Unsourced {
    /// `step` is a write, with its origins.
    pub(super) fn check(&mut self, step: &Step) -> Option<Finding> {
        let unseen = step.origins.iter().filter(|origin| origin.from == OriginKind::Nowhere);
        let unseen: HashSet<&str> = unseen.map(|origin| origin.arg.as_str()).collect();
        let mut found: Vec<(String, String)> = Vec::new();
        leaves::for_each(step.args.as_ref().filter(|_| !unseen.is_empty())?, |leaf| {
            let is_unseen_id =
                leaf.is_value() && unseen.contains(leaf.path) && is_id(step, leaf.path, leaf.text);
            if is_unseen_id && self.0.insert(leaf.text.into()) {
                found.push((leaf.path.into(), leaf.text.into()));
            }
        });
        let (arg, value) = found.first()?;
        let summary = format!(
            "{} used {} {}, which is in neither the user's words nor an earlier result.",
            one_line(&step.tool, 80),
            one_line(arg, 80),
            one_line(value, 80)
        );
        let args = found.into_iter().map(|(arg, _)| arg).collect();
        Some(Finding { kind: FindingKind::Unsourced, step: step.index, summary, args })
    }
}

fn is_id(step: &Step, path: &str, value: &str) -> bool {
    // Brackets mark what was redacted.
    if !(MIN_ID_BYTES..=MAX_ID_BYTES).contains(&value.len()) || value.contains([' ', '\n', '[']) {
        return false;
    }
    match field_name(path) {
        "id" | "uuid" => !ToolName::new(&step.tool).says("add create insert new write"),
        name => names_an_id(name) || (looks_like_an_id(value) && !ToolName::new(name).says(CHOSEN)),
    }
}
