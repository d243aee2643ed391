//! The finding `stale`: a write with a value that a later result had already replaced.
//!
//! A result tells of one thing: the one that its call's first id names, or its own first id. A field of that thing is
//! replaced when a later look-up of it, or an update of it, gives the field another value.

use foldhash::HashMap;
use reach_schemas::chain::Said;
use reach_schemas::message::Speaker;
use reach_schemas::origin::{Finding, FindingKind};
use reach_schemas::text::one_line;
use reach_schemas::tool_name::ToolName;
use reach_schemas::{Json, Step};

use super::find_in;
use super::ids::names_an_id;
use super::words::{phrase, whole};
use crate::fingerprint::{Part, fingerprint, hash, mix};
use crate::leaves::{self, field_name};

const UPDATES: &str =
    "assign change edit modify move patch put rename replace reschedule rotate set switch update";
/// A longer text is prose, and a longer result a list or a document.
const MAX_VALUE_BYTES: usize = 200;
const MAX_RESULT_BYTES: usize = 16 << 10;
const MAX_FIELDS: usize = 200_000;

/// A short value of some arguments or of a result.
struct Field {
    path: String,
    text: String,
    value: u64,
}

impl Field {
    fn all_of(json: Option<&Json>) -> Vec<Self> {
        let mut fields = Vec::new();
        if let Some(json) = json.filter(|json| json.get().len() <= MAX_RESULT_BYTES) {
            leaves::for_each(json, |leaf| {
                let words = if leaf.is_value() && leaf.text.len() <= MAX_VALUE_BYTES {
                    phrase(leaf.text)
                } else {
                    vec![]
                };
                if !words.is_empty() {
                    fields.push(Self {
                        path: leaf.path.into(),
                        text: leaf.text.into(),
                        value: whole(&words),
                    });
                }
            });
        }
        fields
    }

    fn name(&self) -> &str {
        field_name(&self.path)
    }

    /// What this id names. Order 7 and customer 7 are two things.
    fn thing(&self, tool: &str) -> u64 {
        if !self.text.bytes().all(|byte| byte.is_ascii_digit()) {
            return self.value;
        }
        let (name, tool) = (self.name().to_lowercase(), ToolName::new(tool));
        let kind = name.strip_suffix("id").unwrap_or(&name).trim_end_matches(['_', '-']);
        mix(self.value, hash(if kind.is_empty() { tool.object().unwrap_or_default() } else { kind }))
    }

    fn is_id(&self) -> bool {
        !self.path.contains('[') && names_an_id(self.name())
    }
}

struct Replacement {
    /// The id of the thing whose field was replaced.
    id: Option<u64>,
    name: String,
    new_text: String,
    step: usize,
}

/// What is known of each thing.
#[derive(Default)]
pub(super) struct Stale {
    /// The value of each field, by the thing and the field's name.
    current: HashMap<(u64, u64), u64>,
    /// How many fields now have each value.
    holders: HashMap<u64, u32>,
    /// By the old value.
    replaced: HashMap<u64, Replacement>,
}

impl Stale {
    /// `step` is a call that succeeded.
    pub(super) fn note_result(&mut self, step: &Step) {
        if self.current.len() >= MAX_FIELDS {
            return;
        }
        let is_update = step.writes && ToolName::new(&step.tool).says(UPDATES);
        if step.writes && !is_update {
            return;
        }
        let (args, result) = (Field::all_of(step.args.as_ref()), Field::all_of(step.result.as_ref()));
        let asked_for = args.iter().find(|field| field.is_id()).filter(|_| is_update || args.len() == 1);
        let same_call =
            || mix(hash(&step.tool), fingerprint(step.args.as_ref().map_or("", Json::get), Part::Arguments));
        let own_id = result.iter().find(|field| field.is_id()).filter(|_| is_update || args.len() <= 1);
        let id = asked_for.or(own_id);
        let thing = id.map_or_else(same_call, |id| id.thing(&step.tool));

        // An update that answers only `ok` has still set what it was given.
        let given =
            args.iter().filter(|arg| is_update && result.iter().all(|field| field.name() != arg.name()));
        for field in result.iter().chain(given).filter(|field| !field.path.contains('[')) {
            let name = field.name().trim_start_matches("new_");
            if Part::Result.ignores(name) {
                continue;
            }
            // Within one result, `billing.city` does not replace `shipping.city`.
            let is_ambiguous = result.iter().filter(|other| other.name() == field.name()).nth(1).is_some();
            let key = (thing, hash(if is_ambiguous { &field.path } else { name }));
            *self.holders.entry(field.value).or_default() += 1;
            let Some(old) = self.current.insert(key, field.value) else { continue };
            self.holders.entry(old).and_modify(|count| *count -= 1);
            if old != field.value {
                let (name, new_text) = (name.into(), field.text.clone());
                self.replaced
                    .insert(old, Replacement { id: id.map(|id| id.value), name, new_text, step: step.index });
            }
        }
        // A list offers its items anew.
        for item in result.iter().filter(|field| field.path.contains('[') && !step.writes) {
            self.replaced.remove(&item.value);
        }
    }

    /// `step` is a write, and `said` is the conversation before it.
    pub(super) fn check(&self, step: &Step, said: &[Said]) -> Option<Finding> {
        let args = Field::all_of(step.args.as_ref().filter(|_| !self.replaced.is_empty()));
        let (arg, replacement) = args.iter().find_map(|arg| {
            let replacement =
                self.replaced.get(&arg.value).filter(|_| self.holders.get(&arg.value) == Some(&0))?;
            let is_same_field =
                ToolName::new(arg.name()).says(&replacement.name.replace('_', " ").to_lowercase());
            let is_same_thing = args.iter().any(|other| Some(other.value) == replacement.id);
            // A word or a small number, such as `economy` or 2, may well be about something else.
            let is_rare = arg.text.len() >= 5 && arg.text.contains(|letter: char| !letter.is_alphabetic());
            let is_about_it = is_rare || (is_same_field && is_same_thing);
            let mut since = said.iter().rev().take_while(|message| message.step > replacement.step);
            let is_wanted = ToolName::new(arg.name()).says("old previous from original")
                || since.any(|message| {
                    message.role == Speaker::User && !find_in(&message.text, &arg.text).is_empty()
                });
            (is_about_it && !is_wanted).then_some((arg, replacement))
        })?;
        let summary = format!(
            "{} used {} {}, which step {} had replaced with {}.",
            one_line(&step.tool, 80),
            one_line(&arg.path, 80),
            one_line(&arg.text, 80),
            replacement.step,
            one_line(&replacement.new_text, 80)
        );
        Some(Finding { kind: FindingKind::Stale, step: step.index, summary, args: vec![arg.path.clone()] })
    }
}
