//! What the user searches for: literal text, with smart case.

use std::ops::Range;

use reach_schemas::json::tokens;
use reach_schemas::{Json, Step};
use regex::{Regex, RegexBuilder};

#[derive(Debug, Clone)]
pub(crate) struct Needle {
    pub(crate) text: String,
    pattern: Regex,
}

impl Needle {
    /// Case counts only if `text` has a capital. Empty text is no search.
    pub(crate) fn new(text: &str) -> Option<Self> {
        let ignores_case = !text.chars().any(char::is_uppercase);
        let pattern = RegexBuilder::new(&regex::escape(text)).case_insensitive(ignores_case).build().ok()?;
        (!text.is_empty()).then(|| Self { text: text.to_owned(), pattern })
    }

    pub(crate) fn find_all(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        self.pattern.find_iter(text).map(|found| found.range())
    }

    pub(crate) fn is_in(&self, text: &str) -> bool {
        self.pattern.is_match(text)
    }

    /// Also looks behind escapes, such as `\u9000`, in strings and in JSON that strings hold.
    pub(crate) fn is_in_json(&self, json: &str) -> bool {
        let is_in_unescaped = |json: &str, deeper: &dyn Fn(&str) -> bool| {
            json.contains('\\')
                && tokens(json).any(|token| token.text.contains('\\') && deeper(&token.unquoted()))
        };
        self.is_in(json)
            || is_in_unescaped(json, &|text| {
                self.is_in(text) || is_in_unescaped(text, &|text| self.is_in(text))
            })
    }

    pub(crate) fn is_in_step(&self, step: &Step) -> bool {
        let (prose, payloads) = searched(step);
        { prose }.any(|text| self.is_in(text)) || { payloads }.any(|json| self.is_in_json(json.get()))
    }
}

/// The parts of a step that a search looks in.
pub(crate) fn searched(step: &Step) -> (impl Iterator<Item = &str>, impl Iterator<Item = &Json>) {
    let optional = [&step.error, &step.model_output, &step.code, &step.decision.policy, &step.id];
    let prose = [&step.tool].into_iter().chain(optional.into_iter().flatten()).chain(&step.warnings);
    (prose.map(String::as_str), step.args.iter().chain(&step.result).chain(step.extra.values()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_is_smart_and_text_is_literal() {
        assert!(Needle::new("so-7").unwrap().is_in("order SO-7"));
        assert!(!Needle::new("So-7").unwrap().is_in("order SO-7"));
        assert!(!Needle::new("a.*").unwrap().is_in("abc"));
    }

    #[test]
    fn escapes_hide_nothing() {
        let needle = Needle::new("退款").unwrap();
        assert!(needle.is_in_json(r#"{"a": "\u9000\u6b3e"}"#));
        assert!(needle.is_in_json(r#""{\"a\": \"\\u9000\\u6b3e\"}""#));
    }
}
