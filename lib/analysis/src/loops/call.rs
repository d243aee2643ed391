//! A call and its reply, reduced to the hashes that the rules compare.

use std::sync::LazyLock;

use reach_schemas::json::{TokenKind, tokens};
use reach_schemas::text::prefix;
use regex::bytes::Regex;

use crate::fingerprint::{Part, fingerprint, hash, mix, pattern, plain_name};

/// A status or the gist of an error comes early in a reply.
const GIST_BYTES: usize = 256;

static NOT_YET: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let states = "pending|running|queued|processing|waiting|in.?progress|not.ready|starting|building";
    let as_field =
        format!(r#"(status|state|phase)\W{{1,8}}({states})\b|(done|ready|finished)\W{{1,4}}false"#);
    pattern(&format!(r"{as_field}|\bstill ({states})\b|^.{{0,40}}\b({states})\b.{{0,20}}$"))
});
static PASSING_FAULT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(concat!(
        r"time[d ]{0,2}out|\b(429|502|503|504)\b|unavailable|temporar|rate.?limit|too many requests",
        r"|overloaded|connection (reset|refused|closed)|try again (later|in)",
    ))
});

/// A call, before it runs.
#[derive(Debug, Clone, Copy)]
pub struct Call {
    pub(super) tool: u64,
    /// `None` when they were not recorded: such a call is like no other.
    args: Option<u64>,
    pub(super) turns_pages: bool,
    pub(super) is_read: bool,
    pub(super) is_refusable: bool,
    pub(super) agent: u64,
    pub(super) id: Option<u64>,
    pub(super) parent: Option<u64>,
}

impl Call {
    /// A call to `tool` with these arguments, as JSON text.
    pub fn new(tool: &str, args: Option<&str>) -> Self {
        let args = args.filter(|args| !is_withheld(args));
        Self {
            tool: hash(tool),
            args: args.map(|args| fingerprint(args, Part::Arguments)),
            turns_pages: args.is_some_and(names_a_page),
            is_read: false,
            is_refusable: true,
            agent: 0,
            id: None,
            parent: None,
        }
    }

    /// Says which agent makes the call. The same call by another agent is not a repeat.
    #[must_use]
    pub fn by(self, agent: &str) -> Self {
        Self { agent: hash(agent), ..self }
    }

    /// Says whether the call only reads. A read that is refused is let through now and then, to see if anything changed.
    #[must_use]
    pub fn reading(self, is_read: bool) -> Self {
        Self { is_read, ..self }
    }

    /// Says whether the call may be refused, or only warned of.
    #[must_use]
    pub fn refusable(self, is_refusable: bool) -> Self {
        Self { is_refusable, ..self }
    }

    /// Gives the call's own id and that of the call that delegated it.
    #[must_use]
    pub fn under(self, id: &str, parent_id: Option<&str>) -> Self {
        Self { id: Some(hash(id)), parent: parent_id.map(hash), ..self }
    }

    /// Marks a call that was turned away before it could run. Once it is allowed, it counts as a new call.
    #[must_use]
    pub fn turned_away(self) -> Self {
        Self { args: self.args.map(|args| mix(args, 0)), ..self }
    }

    pub(super) fn key(&self) -> Option<u64> {
        Some(mix(mix(self.tool, self.agent), self.args?))
    }
}

/// A call's result or error, reduced to a hash.
#[derive(Debug, Clone, Copy)]
pub struct Reply {
    pub(super) hash: u64,
    pub(super) failed: bool,
    pub(super) has_text: bool,
    /// It says "not yet": a job that is still running, or a fault that may pass by itself.
    pub(super) invites_retry: bool,
}

impl Reply {
    /// A result as JSON text, or the words of an error.
    pub fn new(text: Option<&str>, failed: bool) -> Self {
        let text = text.unwrap_or_default();
        let (part, invitation) =
            if failed { (Part::Error, &PASSING_FAULT) } else { (Part::Result, &NOT_YET) };
        let gist = prefix(text, GIST_BYTES).as_bytes();
        Self {
            hash: mix(fingerprint(text, part), failed.into()),
            failed,
            has_text: !text.is_empty(),
            invites_retry: !gist.is_empty() && invitation.as_ref().is_some_and(|words| words.is_match(gist)),
        }
    }
}

/// Whether the arguments are null, or hold values that were all redacted.
fn is_withheld(args: &str) -> bool {
    let is_marker = |text: &str| {
        let word = text.trim_start_matches(['"', '_', '[', '<', '*']);
        word.len() < text.len() - 1 && prefix(word, 8).eq_ignore_ascii_case("redacted")
    };
    let mut values =
        tokens(args).filter(|token| matches!(token.kind, TokenKind::String | TokenKind::Scalar)).peekable();
    args == "null" || (values.peek().is_some() && values.all(|token| is_marker(token.text)))
}

fn names_a_page(args: &str) -> bool {
    tokens(prefix(args, GIST_BYTES)).filter(|token| token.kind == TokenKind::Key).any(|key| {
        let mut buffer = [0; 24];
        let name = plain_name(key.text, &mut buffer);
        matches!(name, b"offset" | b"after" | b"skip" | b"nexttoken" | b"continuationtoken")
            || name.starts_with(b"page")
            || name.ends_with(b"cursor")
    })
}
