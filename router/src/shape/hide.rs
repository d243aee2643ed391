//! Removes the fields that a policy hides: at any depth, in any spelling, and from errors too.

use std::collections::BTreeSet;

use reach_policy::fold_name;
use reach_schemas::Json;

use super::tree::Node;

/// The fields to remove. `customer.phone` is a `phone` directly under a `customer`; lists do not count as levels.
pub(super) struct Hidden<'a>(Vec<(&'a str, Vec<String>)>);

impl<'a> Hidden<'a> {
    pub(super) fn new(fields: &'a [String]) -> Self {
        Self(fields.iter().map(|field| (field.as_str(), folded_parts(field))).collect())
    }

    /// Returns the fields that it found.
    pub(super) fn remove_from(&self, node: &mut Node) -> BTreeSet<&'a str> {
        let mut found = Vec::new();
        if !self.0.is_empty() {
            self.walk(node, &mut Vec::new(), &mut found);
        }
        found.into_iter().collect()
    }

    fn walk(&self, node: &mut Node, path: &mut Vec<String>, found: &mut Vec<&'a str>) {
        match node {
            Node::Leaf(_) => {}
            Node::List(items) => items.iter_mut().for_each(|item| self.walk(item, path, found)),
            Node::Embedded(inner, _) => {
                let before = found.len();
                self.walk(inner, path, found);
                if found.len() > before {
                    node.rewrite_embedded();
                }
            }
            Node::Fields(fields) => fields.retain_mut(|(key, value)| {
                let depth = path.len();
                path.extend(folded_parts(key));
                let hidden = self.0.iter().find(|(_, parts)| path.ends_with(parts));
                match hidden {
                    Some((field, _)) => found.push(field),
                    None => self.walk(value, path, found),
                }
                path.truncate(depth);
                hidden.is_none()
            }),
        }
    }

    /// An error often ends with the upstream's body. If that is not JSON, the text stops before any hidden name.
    pub(super) fn remove_from_text(&self, text: &str) -> String {
        let (head, body) = text.split_at(text.find('{').unwrap_or(text.len()));
        let body = Json::parse(body).ok().map(|body| {
            let mut body = Node::parse(&body);
            self.remove_from(&mut body);
            body.to_text().into_owned()
        });
        let prose = if body.is_some() { head } else { text };
        let names_a_field = |word: &&str| {
            let word = fold_name(word);
            self.0.iter().filter_map(|(_, parts)| parts.last()).any(|name| word.contains(name.as_str()))
        };
        let words = prose
            .split_inclusive(|character: char| !character.is_alphanumeric() && !"_-".contains(character));
        let kept: String = words.take_while(|word| !names_a_field(word)).collect();
        if kept.len() < prose.len() { kept + "[hidden]" } else { kept + &body.unwrap_or_default() }
    }
}

fn folded_parts(name: &str) -> Vec<String> {
    name.split('.').map(|part| fold_name(part).to_string()).collect()
}
