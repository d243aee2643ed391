//! What to find in a trace: literal text with smart case, or a value as the origin tracker sees it.

use std::ops::Range;

use reach_schemas::Step;
use reach_schemas::json::tokens;
use regex::{Regex, RegexBuilder};

#[derive(Debug, Clone)]
pub(crate) struct Needle {
    pub(crate) text: String,
    /// `None` for a value.
    pattern: Option<Regex>,
}

impl Needle {
    /// Case counts only if `text` has a capital. Empty text is no search.
    pub(crate) fn new(text: &str) -> Option<Self> {
        let ignores_case = !text.chars().any(char::is_uppercase);
        let pattern = RegexBuilder::new(&regex::escape(text)).case_insensitive(ignores_case).build().ok()?;
        (!text.is_empty()).then(|| Self { text: text.to_owned(), pattern: Some(pattern) })
    }

    /// Matches whole tokens only, so that `12` is not found in `120`.
    pub(crate) fn value(text: String) -> Self {
        Self { text, pattern: None }
    }

    pub(crate) fn find_all(&self, text: &str) -> Vec<Range<usize>> {
        match &self.pattern {
            Some(pattern) => pattern.find_iter(text).map(|found| found.range()).collect(),
            None => reach_analysis::origins::find_in(text, &self.text),
        }
    }

    pub(crate) fn find(&self, text: &str) -> Option<Range<usize>> {
        match &self.pattern {
            Some(pattern) => pattern.find(text).map(|found| found.range()),
            None => self.find_all(text).into_iter().next(),
        }
    }

    pub(crate) fn is_in(&self, text: &str) -> bool {
        self.find(text).is_some()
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

    pub(crate) fn is_in_step(&self, step: &Step, with_args: bool) -> bool {
        let optional = [&step.error, &step.model_output, &step.code, &step.decision.policy, &step.id];
        let mut prose = [&step.tool].into_iter().chain(optional.into_iter().flatten()).chain(&step.warnings);
        let mut payloads =
            step.args.iter().filter(|_| with_args).chain(&step.result).chain(step.extra.values());
        prose.any(|text| self.is_in(text)) || payloads.any(|json| self.is_in_json(json.get()))
    }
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
