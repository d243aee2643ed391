//! The finding `unsourced`: a write with an id that nothing earlier gave.

use foldhash::HashSet;
use reach_schemas::Step;
use reach_schemas::origin::{Finding, FindingKind, OriginKind};
use reach_schemas::text::one_line;
use reach_schemas::tool_name::ToolName;

use super::ids::{is_made_per_call, looks_like_an_id, takes_an_id};
use crate::handling::set_by_router;
use crate::leaves::{self, field_name};

/// Fields whose values the caller chooses, whatever they look like.
const CHOSEN: &str = "branch cmd code color colour command content description encoding file filename format idempotency \
    key label model name new nonce password path pattern query request session slug string tag text title token version";
const MIN_ID_BYTES: usize = 3;
const MAX_ID_BYTES: usize = 128;
/// An id with this many digits, such as a phone number, is the user's own if they typed it with other spacing.
const MIN_RESPACED_DIGITS: usize = 7;
const REMEMBERED_BYTES: usize = 8 << 10;

#[derive(Default)]
pub(super) struct Unsourced {
    /// Each id is reported once.
    reported: HashSet<String>,
    /// The letters and digits that the user typed last.
    typed: String,
}

impl Unsourced {
    pub(super) fn user_said(&mut self, text: &str) {
        self.typed.extend(letters_and_digits(text));
        self.typed.drain(..self.typed.len().saturating_sub(REMEMBERED_BYTES));
    }

    fn was_typed(&self, value: &str) -> bool {
        let value: String = letters_and_digits(value).collect();
        value.bytes().filter(u8::is_ascii_digit).count() >= MIN_RESPACED_DIGITS && self.typed.contains(&value)
    }

    /// `step` is a write, with its origins.
    pub(super) fn check(&mut self, step: &Step) -> Option<Finding> {
        let unseen = step.origins.iter().filter(|origin| origin.from == OriginKind::Nowhere);
        let unseen: HashSet<&str> = unseen.map(|origin| origin.arg.as_str()).collect();
        let mut found: Vec<(String, String)> = Vec::new();
        leaves::for_each(step.args.as_ref().filter(|_| !unseen.is_empty())?, |leaf| {
            let is_unseen_id =
                leaf.is_value() && unseen.contains(leaf.path) && is_id(step, leaf.path, leaf.text);
            if is_unseen_id && !self.was_typed(leaf.text) && self.reported.insert(leaf.text.into()) {
                found.push((leaf.path.into(), leaf.text.into()));
            }
        });
        let (arg, value) = found.first()?;
        let summary = format!(
            "{} used {} {}, which neither the user nor an earlier result gave.",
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
    let name = field_name(path);
    let is_id = takes_an_id(step, name)
        || (!matches!(name, "id" | "uuid") && looks_like_an_id(value) && !ToolName::new(name).says(CHOSEN));
    is_id && !is_made_per_call(step, path, value) && set_by_router(step).all(|field| field != path)
}

fn letters_and_digits(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase())
}
