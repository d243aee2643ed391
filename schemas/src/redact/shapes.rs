//! Secrets that can be told from their shape, or from the words just before them.
//!
//! One vectorised search for short triggers passes over most text; only a rule whose trigger is there runs.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, MatchKind};
use regex::bytes::{Captures, Regex, RegexBuilder};

use super::names::{self, SecretKind};

struct Rule {
    /// Every match holds one of these. First letters are left off so that one trigger serves two cases.
    triggers: &'static [&'static str],
    /// The last group that took part is the secret, or else the whole match.
    pattern: &'static str,
    /// A further test of a match.
    confirm: fn(&Captures<'_>) -> bool,
}

const RULES: [Rule; 7] = [
    Rule {
        triggers: &[
            "sk-",
            "k_live_",
            "k_test_",
            "whsec_",
            "ghp_",
            "gho_",
            "ghu_",
            "ghs_",
            "ghr_",
            "_pat_",
            "glpat-",
            "xox",
            "xapp-",
            "AKIA",
            "ASIA",
            "AIza",
            "ya29.",
            "hf_",
            "npm_",
            "pypi-",
            "gsk_",
            "xai-",
            "SG.",
            "hvs.",
            "rch_",
            "eyJ",
            "hooks.slack",
        ],
        pattern: r"(?x)\b(?:
              sk-(?:ant|proj|or|svcacct|admin|lf)-[\w-]{16,} | sk-[\w-]*[A-Za-z0-9]{20}[\w-]*
            | [sr]k_(?:live|test)_\w{10,} | whsec_[\w+/=]{20,} | gh[pousr]_\w{20,} | github_pat_\w{20,}
            | glpat-[\w-]{20,} | (?:xox[abeoprs]|xapp)-[\w-]{10,} | (?:AKIA|ASIA)[0-9A-Z]{16}\b | AIza[\w-]{30,}
            | ya29\.[\w.-]{20,} | (?:hf|npm|gsk)_[A-Za-z0-9]{30,} | pypi-[\w-]{50,} | xai-[A-Za-z0-9]{40,}
            | SG\.[\w-]{16,}\.[\w-]{16,} | hvs\.[\w-]{20,} | rch_[0-9a-f]{48}
            | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]* | hooks\.slack\.com/services/([\w/]+))",
        confirm: |_| true,
    },
    Rule {
        triggers: &["-----BEGIN"],
        pattern: r"(?s)-----BEGIN[ A-Z]* PRIVATE KEY[ A-Z]*-----.*?(?:-----END[ A-Z]*-----|$)",
        confirm: |_| true,
    },
    Rule {
        triggers: &["://", r":\/"],
        pattern: r#"://(?:[^\s/?#:@"']*:([^\s/?#"']+)|([\w.~-]{20,}))@"#,
        confirm: |_| true,
    },
    Rule {
        triggers: &["earer ", "EARER "],
        pattern: r"(?i)\bbearer +([\w.~+/=-]{6,})",
        confirm: |found| looks_generated(secret(found).as_bytes()),
    },
    Rule {
        triggers: &["uthoriz", "UTHORIZ", "ookie", "OOKIE"],
        pattern: r#"(?ix)
              authorization\\*["']?\x20*[:=]\x20*\\*["']?(?:basic|bearer|token|apikey)\x20+([^\s"'\\]+)
            | \bcookie:\x20*([^\s=]+=[^\r\n"'\\]+)"#,
        confirm: |found| !is_placeholder(secret(found).as_bytes()),
    },
    Rule {
        triggers: &["curl ", "mysql", "sshpass"],
        pattern: r#"(?x)
              \bcurl\x20(?:[^\n|;]*?\x20)?(?:-u\x20*|--user[\x20=])["']?[^\s:"']*:([^\s"']+)
            | \bmysql\w*\x20(?:[^\n|;]*?\x20)?--?[uh][^\n|;]*?\x20-p["']?([^\s"']+)
            | \bmysql\w*\x20-p["']?([^\s"']+)["']?\x20--?[uh] | \bsshpass\x20-p\x20*["']?([^\s"']+)"#,
        confirm: |found| !is_placeholder(secret(found).as_bytes()),
    },
    Rule {
        triggers: &[
            "ssw", "SSW", "ssW", "ssph", "SSPH", "ssPh", "sscod", "Pwd", "oken", "OKEN", "ecret", "ECRET",
            "key", "Key", "KEY", "edential", "EDENTIAL",
        ],
        pattern: r#"(?ix)
            ([\w.-]*(?:pass(?:word|wd|phrase|code)|pwd|token|secret|key|credential|authorization)s?)
            (\\*["']?\x20*(?:=>|:=|[:=])\x20*|\x20+)
            (?: \\+"([^"\n]+?)\\+" | "((?:[^"\\\n]|\\.)+)" | '([^'\n]+)' | ([^\s"'\\&,;()\[\]{}<>]+\(?) )"#,
        confirm: is_assigned_secret,
    },
];

/// The rule that the triggers of a header also start, for `authorization=...` with no scheme.
const ASSIGNMENT_RULE: usize = 6;
const HEADER_RULE: usize = 4;
const RESCAN_BYTES: usize = 128;

/// A JSON escape that can hide a trigger's letters.
const ESCAPED_LETTERS: [&str; 4] = [r"\u004", r"\u005", r"\u006", r"\u007"];

/// In a text shorter than this, the vectorised search costs more to start than it saves.
const SHORT_BYTES: usize = 64;

struct Triggers {
    in_short: Option<AhoCorasick>,
    in_long: Option<AhoCorasick>,
    rule_of_trigger: Vec<usize>,
}

impl Triggers {
    fn search_for(&self, text: &str) -> Option<&AhoCorasick> {
        if text.len() < SHORT_BYTES { &self.in_short } else { &self.in_long }.as_ref()
    }
}

static TRIGGERS: LazyLock<Triggers> = LazyLock::new(|| {
    let of_rules = RULES
        .iter()
        .enumerate()
        .flat_map(|(index, rule)| rule.triggers.iter().map(move |&text| (text, index)));
    let (texts, rule_of_trigger): (Vec<_>, Vec<_>) =
        of_rules.chain(ESCAPED_LETTERS.map(|text| (text, RULES.len()))).unzip();
    let search = |is_vectorised| {
        AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostFirst)
            .prefilter(is_vectorised)
            .build(&texts)
            .ok()
    };
    Triggers { in_short: search(false), in_long: search(true), rule_of_trigger }
});

/// Compiled on first use, so that a short command pays only for the rules that it meets.
static COMPILED: [OnceLock<Option<Regex>>; RULES.len()] = [const { OnceLock::new() }; RULES.len()];

/// False only if `text`, plain or as JSON, surely holds no secret and no field named like one.
pub(super) fn may_hold_secret(text: &str) -> bool {
    TRIGGERS.search_for(text).is_none_or(|search| search.is_match(text))
}

/// Where the secrets in `text` are.
pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    // For each rule, where the word of its first trigger begins. No match begins earlier.
    let (mut starts, mut word) = ([None; RULES.len()], 0..0);
    for hit in TRIGGERS.search_for(text).into_iter().flat_map(|search| search.find_iter(text)) {
        let Some(&rule) = TRIGGERS.rule_of_trigger.get(hit.pattern().as_usize()) else { continue };
        if !word.contains(&hit.start()) {
            word = word_around(text, hit.start());
        }
        let names_a_secret = || {
            let is_query_key = text.get(word.start..=word.end) == Some("key=");
            is_query_key || text.get(word.clone()).and_then(names::classify).is_some()
        };
        if [ASSIGNMENT_RULE, HEADER_RULE].contains(&rule)
            && starts[ASSIGNMENT_RULE].is_none()
            && names_a_secret()
        {
            starts[ASSIGNMENT_RULE] = Some(word.start);
        }
        if let Some(start) = starts.get_mut(rule).filter(|_| rule != ASSIGNMENT_RULE) {
            start.get_or_insert(word.start);
        }
    }
    let mut found = Vec::new();
    for ((rule, compiled), start) in RULES.iter().zip(&COMPILED).zip(starts) {
        let Some(mut position) = start else { continue };
        let compiled = compiled.get_or_init(|| RegexBuilder::new(rule.pattern).unicode(false).build().ok());
        while let Some(captures) =
            compiled.as_ref().and_then(|regex| regex.captures_at(text.as_bytes(), position))
        {
            let secret = secret(&captures);
            // A value that is no secret may hold one: `key="password=..."`. Quotes bound how often that
            // can nest; without them only the end is searched again, or `key=key=...` would be quadratic.
            let is_quoted = text.get(..secret.start()).is_some_and(|before| before.ends_with(['"', '\'']));
            let again_from = if is_quoted { 0 } else { secret.end().saturating_sub(RESCAN_BYTES) };
            position = secret.start().max(again_from).max(position + 1);
            if (rule.confirm)(&captures) {
                position = secret.end();
                found.push(secret.range());
            }
        }
    }
    found
}

/// The run of the characters of names that has this byte, or that ends at it.
fn word_around(text: &str, at: usize) -> Range<usize> {
    let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-');
    let (before, after) = text.as_bytes().split_at(at.min(text.len()));
    at - before.iter().rev().take_while(is_in_name).count()..at + after.iter().take_while(is_in_name).count()
}

fn secret<'a>(found: &Captures<'a>) -> regex::bytes::Match<'a> {
    found.iter().flatten().last().unwrap_or(found.get_match())
}

/// Tells `password=hunter2` and `--token a1b2c3d4` from source code and prose such as `token = next()`.
fn is_assigned_secret(found: &Captures<'_>) -> bool {
    let group =
        |index| found.get(index).map(|group| String::from_utf8_lossy(group.as_bytes())).unwrap_or_default();
    let (name, separator, value) = (group(1), group(2), secret(found).as_bytes());
    let is_quoted = found.get(6).is_none();
    let Some(kind) = names::classify(&name) else {
        // Some APIs take their key as plain `?key=`.
        return name == "key"
            && separator == "="
            && !is_quoted
            && value.len() >= 24
            && looks_generated(value);
    };
    if is_placeholder(value) || (!is_quoted && value.ends_with(b"(")) {
        return false;
    }
    match separator.trim() {
        "" if name.starts_with('-') => !value.starts_with(b"-"),
        "" => kind == SecretKind::Token && value.len() >= 16 && looks_generated(value),
        _ if is_quoted || separator == "=" => true,
        sign if kind == SecretKind::Password && sign.ends_with(':') => true,
        _ => looks_generated(value),
    }
}

fn looks_generated(value: &[u8]) -> bool {
    let has = |test: fn(&u8) -> bool| value.iter().any(test);
    let mixes_letters_and_digits =
        value.len() >= 6 && has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic);
    mixes_letters_and_digits || (value.len() >= 20 && !value.contains(&b'.'))
}

fn is_placeholder(value: &[u8]) -> bool {
    const WORDS: &[&str] = &[
        "null", "none", "nil", "true", "false", "str", "string", "required", "optional", "basic", "bearer",
        "token",
    ];
    let is_variable = value.strip_prefix(b"$").is_some_and(|name| {
        name.starts_with(b"{") || name.iter().all(|byte| byte.is_ascii_uppercase() || *byte == b'_')
    });
    is_variable
        || value.starts_with(b"=")
        || WORDS.iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()))
}
