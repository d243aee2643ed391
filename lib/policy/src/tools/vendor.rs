//! A tool as models are shown it.

use reach_schemas::text::{one_line, prefix};
use sha2::{Digest, Sha256};

use super::Tool;

/// The least that any model vendor allows.
const MAX_NAME_BYTES: usize = 64;
const MAX_EXAMPLE_CHARS: usize = 400;

impl Tool {
    /// Its MCP `destructiveHint`. A plain write may well overwrite or delete, so it gets none.
    pub fn destructive_hint(&self) -> Option<bool> {
        (self.risk() > reach_schemas::Risk::Write).then_some(true)
    }

    /// A name that every model vendor accepts, such as `order__refund`. It depends on this tool's name alone,
    /// so adding a tool never gives an old name a new meaning.
    pub fn vendor_name(&self) -> &str {
        &self.vendor_name
    }

    /// Its description, with its example of a result.
    pub fn description_for_models(&self) -> String {
        let example = self.spec.returns.as_ref().and_then(|returns| returns.example.as_ref());
        let example = example.map(|example| one_line(&example.to_string(), MAX_EXAMPLE_CHARS));
        let returns = example.map(|example| format!("Returns, for example: {example}")).unwrap_or_default();
        format!("{}\n{returns}", self.spec.description.trim()).trim().into()
    }
}

/// A name that could not be read back from its plain form ends in a hash of the whole.
pub(super) fn vendor_name(name: &str) -> String {
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || matches!(character, '_' | '-');
    let mut plain = name.replace('.', "__").replace(|character| !is_allowed(character), "_");
    if !plain.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') {
        plain.insert(0, '_');
    }
    if plain.len() <= MAX_NAME_BYTES && plain.replace("__", ".") == name {
        return plain;
    }
    let hash = hex::encode(Sha256::digest(name));
    format!("{}_{}", prefix(&plain, MAX_NAME_BYTES - 13), prefix(&hash, 12))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn names_are_valid_and_distinct() {
        let long = "n".repeat(70);
        let names = [
            "a.b",
            "a__b",
            "a_.b",
            "a._b",
            "a b",
            "a_b",
            "订单.退款",
            "订单.查询",
            "3d.print",
            &long,
            &format!("{long}2"),
        ];
        let safe: BTreeSet<String> = names.iter().map(|name| vendor_name(name)).collect();
        let rule = regex::Regex::new("^[a-zA-Z_][a-zA-Z0-9_-]{0,63}$").unwrap();
        assert!(safe.len() == names.len() && safe.iter().all(|name| rule.is_match(name)), "{safe:?}");
        assert_eq!(vendor_name("order.get_one"), "order__get_one");
    }
}
