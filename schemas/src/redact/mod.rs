//! The one redactor. It masks secrets in text, JSON and events, and leaves ordinary ids and hashes alone.
//!
//! JSON is rewritten token by token, so all that is not a secret keeps its exact text.
//!
//! ```
//! use reach_schemas::{Json, Redactor};
//!
//! let mut args = Json::parse(r#"{"password": "hunter2", "max_tokens": 512}"#)?;
//! Redactor::default().json(&mut args);
//! assert_eq!(args.get(), r#"{"password": "[REDACTED]", "max_tokens": 512}"#);
//! # Ok::<(), serde_json::Error>(())
//! ```

mod credentials;
mod names;
mod shapes;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use self::credentials::Credentials;
use crate::event::Content;
use crate::json::{Token, TokenKind, Tokens, tokens};
use crate::text::{ascii_escaped, json_escaped};
use crate::{Event, Json};

/// What stands in place of a secret.
pub const MARKER: &str = "[REDACTED]";

/// A shorter value from a secret field is not hunted through the rest of its event: it would match ordinary text.
const MIN_ECHO_BYTES: usize = 6;
/// How many such values are hunted in one event, which keeps the work linear.
const MAX_ECHOES: usize = 64;

/// The `redaction:` section of `reach.yaml`: what to mask beyond the built-in rules.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RedactionSettings {
    /// Regular expressions. The first group is masked, or the whole match if there is none.
    pub patterns: Vec<String>,
    /// Names of fields, compared without regard to case, `_` or `-`.
    pub fields: Vec<String>,
}

/// A pattern that is not a regular expression.
#[derive(Debug, thiserror::Error)]
#[error("a pattern under `redaction` is not a regular expression: {0}")]
pub struct RedactionError(#[from] regex::Error);

/// Masks secrets. The default one applies the built-in rules alone.
#[derive(Clone, Default)]
pub struct Redactor {
    patterns: Vec<Regex>,
    fields: Vec<String>,
    secrets: Credentials,
}

impl std::fmt::Debug for Redactor {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Redactor").field("fields", &self.fields).finish_non_exhaustive()
    }
}

impl Redactor {
    /// The built-in rules and the operator's own.
    pub fn new(settings: &RedactionSettings) -> Result<Self, RedactionError> {
        let patterns =
            settings.patterns.iter().map(|pattern| Regex::new(pattern)).collect::<Result<_, _>>()?;
        Ok(Self { patterns, fields: settings.fields.clone(), secrets: Credentials::default() })
    }

    /// Also masks these exact values, whatever their shape: the credentials that a router holds.
    #[must_use]
    pub fn with_secrets(mut self, secrets: impl IntoIterator<Item = String>) -> Self {
        self.secrets.extend(secrets);
        self
    }

    /// Masks the secrets in a text.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        mask(text, self.find(text, &self.patterns)).map_or(Cow::Borrowed(text), Cow::Owned)
    }

    /// Masks the secrets in a JSON value, and the values of fields that are named like secrets.
    pub fn json(&self, json: &mut Json) {
        self.mask_json(json, &[], &mut Vec::new());
    }

    /// Masks only the values given to [`with_secrets`](Self::with_secrets). This is for a result on its way
    /// to the agent, which may have asked for a token and need it.
    pub fn credentials_in(&self, json: &mut Json) {
        if !self.secrets.may_be_in(json.get()) {
            return;
        }
        let edit = |token: Token<'_>| {
            let text = token.unquoted();
            Some((token.range(), Json::of(&mask(&text, self.secrets.find(&text).collect())?)))
        };
        let edits = tokens(json.get()).filter(Token::is_value_or_key).filter_map(edit).collect();
        apply(json, edits);
    }

    /// Masks the secrets in every part of an event. Returns whether a secret field's value was sought in the other parts.
    pub fn event(&self, event: &mut Event) -> bool {
        self.event_with_fields(event, &[])
    }

    /// The same for an event that has been through the same rules, but for [`with_secrets`](Self::with_secrets).
    pub fn event_again(&self, event: &mut Event) {
        let Content { names, prose, warnings, values, extra } = event.content();
        let texts = names.into_iter().chain(prose).flatten().chain(warnings).map(|text| text.as_str());
        let values = values.into_iter().flatten().chain(extra.values_mut()).map(|value| value.get());
        if texts.chain(values).any(|text| self.secrets.may_be_in(text)) {
            self.event(event);
        }
    }

    /// As [`event`](Self::event), with more field names to mask: a tool's `sensitive` ones.
    pub fn event_with_fields(&self, event: &mut Event, fields: &[String]) -> bool {
        let mut masked_values = Vec::new();
        let mut content = event.content();
        // The operator's patterns pass over ids, which audit and erasure need to find a person's records.
        for name in content.names.iter_mut().flatten() {
            if self.may_hold_secret(name)
                && let Some(masked) = mask(name, self.find(name, &[]))
            {
                **name = masked;
            }
        }
        self.mask_content(&mut content, fields, &mut masked_values);
        // An error, an explanation or the model's words may repeat what a secret field held.
        let has_echoes = !masked_values.is_empty();
        if has_echoes {
            Self::default().with_secrets(masked_values.into_iter().flat_map(spellings)).mask_content(
                &mut content,
                &[],
                &mut Vec::new(),
            );
        }
        has_echoes
    }

    fn mask_content(&self, content: &mut Content<'_>, fields: &[String], masked_values: &mut Vec<String>) {
        for text in content.prose.iter_mut().flatten().map(|text| &mut **text).chain(&mut *content.warnings) {
            if let Cow::Owned(masked) = self.text(text) {
                *text = masked;
            }
        }
        for value in content.values.iter_mut().flatten() {
            self.mask_json(value, fields, masked_values);
        }
        for (name, value) in content.extra.iter_mut() {
            let mut rest = tokens(value.get());
            match rest
                .next()
                .and_then(|first| self.secret_value(name, first, &mut rest, fields, masked_values))
            {
                Some(_) => *value = Json::of(MARKER),
                None => self.mask_json(value, fields, masked_values),
            }
        }
    }

    fn find(&self, text: &str, patterns: &[Regex]) -> Vec<Range<usize>> {
        let mut found = shapes::find(text);
        for captures in patterns.iter().flat_map(|pattern| pattern.captures_iter(text)) {
            found.extend(captures.get(1).or(captures.get(0)).map(|secret| secret.range()));
        }
        found.extend(self.secrets.find(text));
        found
    }

    /// False only if a text, plain or as JSON, surely holds nothing that the built-in rules mask.
    fn may_hold_secret(&self, text: &str) -> bool {
        shapes::may_hold_secret(text) || self.secrets.may_be_in(text)
    }

    fn mask_json(&self, json: &mut Json, fields: &[String], masked_values: &mut Vec<String>) {
        let has_patterns = !self.patterns.is_empty();
        if !has_patterns && self.fields.is_empty() && fields.is_empty() && !self.may_hold_secret(json.get()) {
            return;
        }
        let mut edits: Vec<(Range<usize>, Json)> = Vec::new();
        let mut rest = tokens(json.get());
        let mut field: Option<Cow<'_, str>> = None;
        // Headers and environments often come as `{"name": "Authorization", "value": ...}`.
        let mut pair_name: Option<Cow<'_, str>> = None;
        while let Some(token) = rest.next() {
            if token.kind == TokenKind::Separator {
                continue;
            }
            let name = field.take();
            if let Some(name) = &name
                && let Some(range) = self.secret_value(name, token, &mut rest, fields, masked_values)
            {
                edits.push((range, Json::of(MARKER)));
                continue;
            }
            if matches!(token.kind, TokenKind::Open | TokenKind::Close) {
                pair_name = None;
                continue;
            }
            let is_pair_name = name.is_some_and(|name| name == "name" || name == "key");
            if token.kind == TokenKind::Key {
                field = Some(pair_name.take_if(|_| token.text == "\"value\"").unwrap_or(token.unquoted()));
            } else if is_pair_name {
                pair_name = Some(token.unquoted());
            }
            if (has_patterns || self.may_hold_secret(token.text))
                && let Cow::Owned(masked) = self.text(&token.unquoted())
            {
                edits.push((token.range(), Json::of(&masked)));
            }
        }
        apply(json, edits);
    }

    /// If the field `name` is secret, takes its value (which begins with `first`) from `rest` and returns its place.
    fn secret_value<'a>(
        &self,
        name: &str,
        first: Token<'a>,
        rest: &mut Tokens<'a>,
        fields: &[String],
        masked_values: &mut Vec<String>,
    ) -> Option<Range<usize>> {
        let is_listed = self.fields.iter().chain(fields).any(|field| names::is_field(name, field));
        let is_number = first.kind == TokenKind::Scalar;
        let says_nothing = matches!(first.text, "null" | "true" | "false" | "\"\"");
        if says_nothing
            || !(is_listed || names::classify(name).is_some_and(|kind| !is_number || kind.may_be_number()))
        {
            return None;
        }
        let mut depth = 0_usize;
        for token in std::iter::once(first).chain(rest) {
            match token.kind {
                TokenKind::Open => depth += 1,
                TokenKind::Close => depth = depth.saturating_sub(1),
                TokenKind::String | TokenKind::Scalar
                    if (depth == 0 || is_listed) && masked_values.len() < MAX_ECHOES =>
                {
                    let value = token.unquoted();
                    if value.len() >= MIN_ECHO_BYTES && value != MARKER {
                        masked_values.push(value.into_owned());
                    }
                }
                _ => {}
            }
            if depth == 0 {
                return Some(first.start..token.range().end);
            }
        }
        None
    }
}

/// The ways in which a tool may quote a value: as it is, inside JSON text, or inside a URL.
fn spellings(value: String) -> BTreeSet<String> {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let (in_json, in_url) = (json_escaped(&value), utf8_percent_encode(&value, RESERVED).to_string());
    BTreeSet::from([ascii_escaped(&in_json), in_url.replace("%20", "+"), in_json, in_url, value])
}

fn apply(json: &mut Json, edits: Vec<(Range<usize>, Json)>) {
    if !edits.is_empty() {
        let masked = splice(json.get(), edits.iter().map(|(range, value)| (range.clone(), value.get())));
        *json = Json::parse(&masked).unwrap_or_else(|_| Json::of(MARKER));
    }
}

/// `text` with the marker over each range, overlapping ones as one. `None` if nothing changes.
fn mask(text: &str, mut ranges: Vec<Range<usize>>) -> Option<String> {
    ranges.retain(|range| !range.is_empty() && text.get(range.clone()) != Some(MARKER));
    if ranges.is_empty() {
        return None;
    }
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    Some(splice(text, ranges.into_iter().map(|range| (range, MARKER))))
}

/// Applies edits that are in order and do not overlap.
fn splice<'a>(text: &str, edits: impl Iterator<Item = (Range<usize>, &'a str)>) -> String {
    let mut spliced = String::with_capacity(text.len());
    let mut copied = 0;
    for (range, replacement) in edits {
        spliced.push_str(text.get(copied..range.start).unwrap_or_default());
        spliced.push_str(replacement);
        copied = range.end;
    }
    spliced + text.get(copied..).unwrap_or_default()
}
