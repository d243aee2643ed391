//! A filter as the user types it: `agent:support-bot status:error since:7d`.

use reach_schemas::time::{Edge, parse_bound};
use reach_schemas::traces::TraceFilter;

use crate::screens::{Context, PromptError};

pub(crate) const HINT: &str =
    "field:value, of agent, user, scene, session, tool, policy, status, looping, since, until";
pub(crate) const RANGE_HINT: &str =
    "Such as 90m, 7d, 2027-01-31 or 2027-01-01..2027-01-31. Empty for all time.";

/// The fields that hold text.
fn fields(filter: &mut TraceFilter) -> [(&'static str, &mut Option<String>); 8] {
    [
        ("agent", &mut filter.agent),
        ("user", &mut filter.user),
        ("scene", &mut filter.scene),
        ("session", &mut filter.session),
        ("tool", &mut filter.tool),
        ("policy", &mut filter.policy),
        ("since", &mut filter.since),
        ("until", &mut filter.until),
    ]
}

pub(super) fn parse(text: &str, context: &Context) -> Result<TraceFilter, PromptError> {
    let mut filter = TraceFilter::default();
    let mut rest = text.trim();
    while !rest.is_empty() {
        let (name, after) = rest.split_once([':', '=']).ok_or(PromptError::NotAFilter)?;
        let (value, after) = first_value(after.trim_start())?;
        match name.trim() {
            "status" => filter.status = Some(value.parse().map_err(PromptError::Status)?),
            "looping" => filter.looping = Some(value.parse().map_err(|_| PromptError::Looping)?),
            name => {
                let field = fields(&mut filter).into_iter().find(|(known, _)| *known == name);
                *field.ok_or_else(|| PromptError::UnknownField(name.into()))?.1 = Some(value);
            }
        }
        rest = after.trim_start();
    }
    check_times([&filter.since, &filter.until], context)?;
    Ok(filter)
}

/// The text that [`parse`] reads back as the same filter.
pub(super) fn show(filter: &TraceFilter) -> String {
    let mut words: Vec<String> = filter.status.iter().map(|status| format!("status:{status}")).collect();
    words.extend(filter.looping.map(|looping| format!("looping:{looping}")));
    for (name, value) in fields(&mut filter.clone()) {
        words.extend(value.as_deref().map(|value| {
            match value.contains(|letter: char| letter.is_whitespace() || letter == '"') {
                true => format!("{name}:{}", serde_json::Value::from(value)),
                false => format!("{name}:{value}"),
            }
        }));
    }
    words.join(" ")
}

/// Reads `SINCE` or `SINCE..UNTIL`.
pub(crate) fn parse_range(
    text: &str,
    context: &Context,
) -> Result<(Option<String>, Option<String>), PromptError> {
    let (since, until) = text.split_once("..").unwrap_or((text, ""));
    let [since, until] =
        [since, until].map(|bound| Some(bound.trim().to_owned()).filter(|bound| !bound.is_empty()));
    check_times([&since, &until], context)?;
    Ok((since, until))
}

pub(crate) fn show_range(since: &Option<String>, until: &Option<String>) -> String {
    since.iter().cloned().chain(until.iter().map(|until| format!("..{until}"))).collect()
}

fn check_times(bounds: [&Option<String>; 2], context: &Context) -> Result<(), PromptError> {
    let check = |bound: &String| parse_bound(bound, Edge::Since, context.now, &context.zone).map(drop);
    bounds.into_iter().flatten().try_for_each(check).map_err(PromptError::Time)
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
