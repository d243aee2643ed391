//! A filter as the user types it: `refund agent:support-bot status:failed since:7d`.

use reach_schemas::text::shell_word;
use reach_schemas::traces::{TraceFilter, status_named};

use super::time_range::checked;
use super::{Context, PromptError, Purpose, TimeRange};

const FIELDS: &[&str] = &[
    "status",
    "verdict",
    "agent",
    "user",
    "tool",
    "version",
    "environment",
    "tag",
    "task",
    "scene",
    "session",
    "policy",
    "looping",
    "failure",
    "since",
    "until",
];

/// How a filter is written.
pub(super) fn hint() -> String {
    format!("words, or field:value, of {}", FIELDS.join(", "))
}

/// The filter of a screen, and how the keys change it.
#[derive(Default)]
pub(super) struct Filter {
    pub(super) now: TraceFilter,
    /// What the screen opened with, to which Esc returns.
    first: TraceFilter,
    /// What it was before the prompt that is open.
    before_typing: TraceFilter,
}

impl Filter {
    pub(super) fn new(filter: TraceFilter) -> Self {
        Self { first: filter.clone(), now: filter, ..Self::default() }
    }

    pub(super) fn prompt(&mut self, context: &mut Context) {
        self.before_typing = self.now.clone();
        let text = self.to_string();
        context.prompt(Purpose::Filter, "Filter", &hint(), &if text.is_empty() { text } else { text + " " });
    }

    /// Takes the text so far, or `None` if the prompt was cancelled. True if the filter has changed.
    pub(super) fn typed(&mut self, text: Option<&str>, context: &Context) -> bool {
        self.set(text.map_or_else(|| self.before_typing.clone(), |text| parse_so_far(text, context)))
    }

    pub(super) fn submit(&mut self, text: &str, context: &mut Context) -> Result<(), PromptError> {
        let mut filter = TraceFilter::default();
        terms(text).try_for_each(|term| term?.add_to(&mut filter, context))?;
        if TimeRange::of(&filter) != TimeRange::of(&self.before_typing) {
            context.set_range(TimeRange::of(&filter));
        }
        self.set(filter);
        Ok(())
    }

    /// Undoes all but the time range, which belongs to every screen. False if there is nothing to undo.
    pub(super) fn reset(&mut self) -> bool {
        self.set(TimeRange::of(&self.now).on(self.first.clone()))
    }

    pub(super) fn set_range(&mut self, range: &TimeRange) {
        self.now = range.on(self.now.clone());
    }

    fn set(&mut self, filter: TraceFilter) -> bool {
        let filter = TraceFilter { sort: self.now.sort, reverse: self.now.reverse, ..filter };
        std::mem::replace(&mut self.now, filter) != self.now
    }
}

/// The text that reads back as the same filter.
impl std::fmt::Display for Filter {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let quoted = |value: &str, also: &[char]| {
            let is_plain = !value.contains(|letter: char| letter.is_whitespace() || also.contains(&letter));
            if is_plain { value.to_owned() } else { serde_json::Value::from(value).to_string() }
        };
        let mut words = Vec::new();
        for (name, value) in given(&self.now) {
            match name.as_str() {
                "sort" | "reverse" => {}
                "text" => words.extend(value.split_whitespace().map(|word| quoted(word, &['"', ':', '=']))),
                _ => words.push(format!("{name}:{}", quoted(&value, &['"']))),
            }
        }
        formatter.write_str(&words.join(" "))
    }
}

/// ` --status=error --since=2h`: the commands have a flag of the same name for each field.
pub(super) fn flags(filter: &TraceFilter) -> String {
    given(filter).into_iter().map(|(name, value)| format!(" --{name}={}", shell_word(&value))).collect()
}

/// The name and the value of each field that is set.
fn given(filter: &TraceFilter) -> Vec<(String, String)> {
    let json = reach_schemas::Json::of(filter);
    let fields = reach_schemas::json::View::from(&json).fields();
    let set = fields.iter().filter(|(_, value)| !value.is_null());
    set.map(|(name, value)| (name.to_owned(), value.to_text().into_owned())).collect()
}

/// Leaves out what is not finished, and takes the name being typed for the start of one.
fn parse_so_far(text: &str, context: &Context) -> TraceFilter {
    let mut terms: Vec<Term<'_>> = terms(text).flatten().collect();
    let mut filter = TraceFilter::default();
    if let Some(last) = terms.last_mut().filter(|_| !text.ends_with([' ', '"', '*'])) {
        match last.field {
            None if FIELDS.iter().any(|field| field.starts_with(&last.value)) => last.value.clear(),
            Some(field) if !last.value.is_empty() && name_field(&mut filter, field).is_some() => {
                last.value.push('*')
            }
            _ => {}
        }
    }
    terms.into_iter().for_each(|term| drop(term.add_to(&mut filter, context)));
    filter
}

/// `field:value`, or a word by itself.
struct Term<'a> {
    field: Option<&'a str>,
    value: String,
}

impl Term<'_> {
    fn add_to(self, filter: &mut TraceFilter, context: &Context) -> Result<(), PromptError> {
        let Self { field, value } = self;
        match field.unwrap_or("text") {
            _ if value.is_empty() => {}
            "text" => {
                filter.text =
                    filter.text.take().into_iter().chain([value]).reduce(|all, word| all + " " + &word)
            }
            "status" => filter.status = Some(status_named(&value).map_err(PromptError::Status)?),
            "verdict" => filter.verdict = Some(value.parse().map_err(PromptError::Verdict)?),
            "looping" => filter.looping = Some(value.parse().map_err(|_| PromptError::Looping)?),
            "failure" => filter.failure = Some(value),
            "since" => filter.since = Some(checked(&value, context)?),
            "until" => filter.until = Some(checked(&value, context)?),
            field => {
                *name_field(filter, field).ok_or_else(|| PromptError::UnknownField(field.into()))? =
                    Some(value)
            }
        }
        Ok(())
    }
}

/// The fields that hold a name, which may end in `*`.
fn name_field<'a>(filter: &'a mut TraceFilter, field: &str) -> Option<&'a mut Option<String>> {
    Some(match field {
        "agent" => &mut filter.agent,
        "user" => &mut filter.user,
        "scene" => &mut filter.scene,
        "session" => &mut filter.session,
        "tool" => &mut filter.tool,
        "policy" => &mut filter.policy,
        "version" => &mut filter.version,
        "environment" | "env" => &mut filter.environment,
        "tag" => &mut filter.tag,
        "task" => &mut filter.task,
        _ => return None,
    })
}

fn terms(text: &str) -> impl Iterator<Item = Result<Term<'_>, PromptError>> {
    let mut rest = text.trim_start();
    std::iter::from_fn(move || {
        let text = Some(std::mem::take(&mut rest)).filter(|text| !text.is_empty())?;
        let named = text.split_once([':', '=']).filter(|(field, _)| field.chars().all(char::is_alphabetic));
        Some(first_value(named.map_or(text, |(_, value)| value.trim_start())).map(|(value, after)| {
            rest = after.trim_start();
            Term { field: named.map(|(field, _)| field), value }
        }))
    })
}

/// A word, or a string in double quotes; and what follows it.
fn first_value(text: &str) -> Result<(String, &str), PromptError> {
    if !text.starts_with('"') {
        let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        return Ok((word.to_owned(), rest));
    }
    let token = reach_schemas::json::tokens(text).next().ok_or(PromptError::UnclosedQuote)?;
    Ok((token.unquoted().into_owned(), text.get(token.text.len()..).unwrap_or_default()))
}
