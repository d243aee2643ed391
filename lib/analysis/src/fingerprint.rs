//! Hashes of what a JSON value means: the same for any key order, spacing, escaping or spelling of a number.

use std::sync::LazyLock;

use reach_schemas::Json;
use reach_schemas::json::{Token, TokenKind, Tokens, tokens};
use reach_schemas::limits::MAX_JSON_DEPTH;
use regex::bytes::{Regex, RegexBuilder};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// How much of each end of a long text is searched for times and request ids.
const MASKED_BYTES: usize = 2048;

/// Times, durations, memory addresses and labelled request ids, as they appear inside a text.
const NOISE: &str = concat!(
    r"\d{4}-\d\d-\d\d[t ]\d\d:\d\d(:\d\d([.,]\d+)?)?|\b\d\d?:\d\d:\d\d([.,]\d+)?",
    r"|\b\d+(\.\d+)? ?(ms|s|secs?|seconds?)\b| at 0x[0-9a-f]+|\breq[_-]\w+",
    r#"|((request|trace|correlation|span|chunk)[ _-]?id|pgid|timestamp)["':= ]+[\w.-]+"#,
);
/// In an error, any random id is only a reference for the tool's own logs.
const RANDOM_ID: &str = r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{16,}\b";

static RESULT_NOISE: LazyLock<Option<Regex>> = LazyLock::new(|| pattern(NOISE));
static ERROR_NOISE: LazyLock<Option<Regex>> = LazyLock::new(|| pattern(&format!("{RANDOM_ID}|{NOISE}")));

/// An ASCII pattern that ignores case.
pub(crate) fn pattern(source: &str) -> Option<Regex> {
    RegexBuilder::new(source).unicode(false).case_insensitive(true).build().ok()
}

/// What a value is, which decides what in it counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    /// Times and ids in arguments say what to act on, so nearly everything counts.
    Arguments,
    Result,
    Error,
}

/// Hashes JSON text, or any other text as if it were a JSON string.
pub(crate) fn fingerprint(text: &str, part: Part) -> u64 {
    let text = text.trim();
    let is_container = matches!(text.as_bytes(), [b'{', .., b'}'] | [b'[', .., b']'] | [b'"', .., b'"']);
    let mut rest = tokens(text);
    let whole = rest.next().filter(|_| is_container).map(|first| part.value(first, &mut rest, 0));
    whole.filter(|_| rest.next().is_none()).unwrap_or_else(|| part.text(text))
}

/// Folds one hash into another, in order.
pub(crate) fn mix(state: u64, next: u64) -> u64 {
    xxh3_64_with_seed(&next.to_le_bytes(), state)
}

pub(crate) fn hash(text: &str) -> u64 {
    xxh3_64_with_seed(text.as_bytes(), 0)
}

/// A field's name in lower case and without separators, so that `requestId` is `request_id`.
pub(crate) fn plain_name<'a>(name: &str, buffer: &'a mut [u8; 24]) -> &'a [u8] {
    let letters = name.bytes().filter(u8::is_ascii_alphanumeric);
    let length = buffer.iter_mut().zip(letters).map(|(slot, byte)| *slot = byte.to_ascii_lowercase()).count();
    buffer.get(..length).unwrap_or_default()
}

impl Part {
    fn value(self, first: Token<'_>, rest: &mut Tokens<'_>, depth: usize) -> u64 {
        match first.kind {
            TokenKind::Open if depth < MAX_JSON_DEPTH => self.container(first.text, rest, depth + 1),
            TokenKind::String => self.string(&first.unquoted(), depth),
            _ => mix(1, hash(without_trailing_zeros(first.text))),
        }
    }

    fn container(self, opening: &str, rest: &mut Tokens<'_>, depth: usize) -> u64 {
        let mut state = hash(opening);
        let mut key = None;
        while let Some(token) = rest.next() {
            match token.kind {
                TokenKind::Close => break,
                TokenKind::Separator => {}
                TokenKind::Key => key = Some(token.unquoted()),
                _ if token.kind != TokenKind::Open && key.take_if(|key| self.ignores(key)).is_some() => {}
                _ => {
                    let value = self.value(token, rest, depth);
                    state = match key.take() {
                        // A sum does not depend on the order of the fields.
                        Some(key) => state.wrapping_add(xxh3_64_with_seed(key.as_bytes(), value)),
                        None => mix(state, value),
                    };
                }
            }
        }
        state
    }

    fn string(self, text: &str, depth: usize) -> u64 {
        let mut rest = tokens(text);
        match holds_json(text).then(|| rest.next()).flatten() {
            Some(first) => self.value(first, &mut rest, depth + 1),
            None => self.text(text),
        }
    }

    fn text(self, text: &str) -> u64 {
        let noise = match self {
            Self::Arguments => return hash(text),
            _ if !text.bytes().any(|byte| byte.is_ascii_digit()) => return hash(text),
            Self::Result => RESULT_NOISE.as_ref(),
            Self::Error => ERROR_NOISE.as_ref(),
        };
        let Some(noise) = noise else { return hash(text) };
        let bytes = text.as_bytes();
        let add = |state, piece: &[u8]| xxh3_64_with_seed(piece, state);
        if bytes.len() <= 4 * MASKED_BYTES {
            return noise.split(bytes).fold(0, add);
        }
        // Cutting at line ends keeps the pieces the same when a masked value changes length.
        let head_end = memchr::memrchr(b'\n', &bytes[..MASKED_BYTES]).unwrap_or(MASKED_BYTES);
        let near_end = bytes.len() - MASKED_BYTES;
        let tail_start = near_end + memchr::memchr(b'\n', &bytes[near_end..]).unwrap_or(0);
        let (head, middle, tail) = (&bytes[..head_end], &bytes[head_end..tail_start], &bytes[tail_start..]);
        noise.split(tail).fold(add(noise.split(head).fold(0, add), middle), add)
    }

    /// Whether a field differs from one call to the next without telling the agent anything.
    pub(crate) fn ignores(self, name: &str) -> bool {
        let mut buffer = [0; 24];
        match plain_name(name, &mut buffer) {
            b"idempotencykey" | b"nonce" | b"toolcallid" => true,
            _ if self == Self::Arguments => false,
            b"ts" | b"now" | b"time" | b"servertime" | b"responsetime" | b"took" | b"tookms" | b"timems"
            | b"reqid" | b"traceid" | b"spanid" | b"actionid" | b"correlationid" | b"traceparent"
            | b"durationms" | b"durationseconds" | b"retryafter" | b"checkedat" | b"fetchedat"
            | b"generatedat" | b"updatedat" => true,
            name => {
                [&b"timestamp"[..], b"requestid"].iter().any(|end| name.ends_with(end))
                    || [&b"elapsed"[..], b"latency", b"uptime"].iter().any(|start| name.starts_with(start))
            }
        }
    }
}

/// Whether a text is a whole JSON object or array.
pub(crate) fn holds_json(text: &str) -> bool {
    matches!(text.trim().as_bytes(), [b'{', .., b'}'] | [b'[', .., b']'])
        && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

/// The object or array that a text holds, or else the text as a string.
pub(crate) fn json_or_text(text: &str) -> Json {
    let is_container = text.trim_start().starts_with(['{', '[']);
    is_container.then(|| Json::parse(text).ok()).flatten().unwrap_or_else(|| Json::of(text))
}

/// The object or array that a JSON string holds, or else the value as it is.
pub(crate) fn unwrapped(value: Json) -> Json {
    value.as_str().map(|text| json_or_text(&text)).unwrap_or(value)
}

pub(crate) fn without_trailing_zeros(scalar: &str) -> &str {
    let is_decimal = scalar.contains('.') && !scalar.contains(['e', 'E']);
    if is_decimal { scalar.trim_end_matches('0').trim_end_matches('.') } else { scalar }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn same(left: &str, right: &str, part: Part) -> bool {
        fingerprint(left, part) == fingerprint(right, part)
    }

    #[test]
    fn spelling_does_not_count() {
        let plain = r#"{"a":1,"b":["退",2]}"#;
        assert!(same(plain, r#"{ "b": ["\u9000", 2.0], "a": 1 }"#, Part::Arguments));
        assert!(same(plain, Json::of(plain).get(), Part::Arguments));
        assert!(same("not found", "\"not found\"", Part::Error));
    }

    #[test]
    fn meaning_does() {
        for (left, right) in [
            ("[1,2]", "[2,1]"),
            (r#"{"a":1,"b":2}"#, r#"{"a":2,"b":1}"#),
            ("[10]", "[1]"),
            ("[9007199254740993]", "[9007199254740992]"),
            (r#"{"request_id":1}"#, r#"{"request_id":2}"#),
            (r#"["2027-01-01T10:00:00Z"]"#, r#"["2027-01-01T11:00:00Z"]"#),
            ("[INFO] one [x]", "[INFO] two [x]"),
        ] {
            assert!(!same(left, right, Part::Arguments), "{left} {right}");
        }
        assert!(!same("3 of 9 done", "4 of 9 done", Part::Result));
    }

    #[test]
    fn times_and_request_ids_in_a_reply_do_not_count() {
        for (left, right) in [
            (r#"{"n":0,"requestId":"a","ts":1}"#, r#"{"n":0,"requestId":"b","ts":2}"#),
            (r#"{"seen":"2027-01-01T10:00:00.1Z"}"#, r#"{"seen":"2027-01-02T11:30:07.25Z"}"#),
            ("1 failed in 0.53s", "1 failed in 12.1s"),
            ("busy (Request ID: ab-1)", "busy (Request ID: cd-22)"),
        ] {
            assert!(same(left, right, Part::Result), "{left} {right}");
        }
        let (left, right) = ("see 0af7651916cd43dd8448", "see 1bf7651916cd43dd8449");
        assert!(same(left, right, Part::Error) && !same(left, right, Part::Result));
    }

    #[test]
    fn a_long_text_is_masked_at_its_ends_and_compared_whole() {
        let log =
            |took: &str, middle: &str| format!("{0}{middle}{0}done in {took}\n", "a line\n".repeat(2000));
        assert!(same(&log("1.5s", "x"), &log("10.25s", "x"), Part::Result));
        assert!(!same(&log("1.5s", "x"), &log("1.5s", "y"), Part::Result));
    }

    #[test]
    fn deep_nesting_does_not_overflow_the_stack() {
        let deep = format!("{}1{}", "[".repeat(200_000), "]".repeat(200_000));
        assert!(!same(&deep, &deep.replace('1', "2"), Part::Arguments));
    }
}
