//! Removes the fields that a policy hides: at any depth, in any spelling, and from plain text and errors too.

use std::collections::BTreeSet;

use reach_policy::fold_name;
use reach_schemas::Json;
use reach_schemas::json::{TokenKind, tokens};
use reach_schemas::text::prefix;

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
            // Text that is the whole result, or a block of MCP's content, may be a record in any layout.
            Node::Leaf(leaf) if path.is_empty() || path[..] == ["content", "text"] => {
                let text = tokens(leaf).next().filter(|token| token.kind == TokenKind::String);
                let text = text.map(|token| token.unquoted()).unwrap_or_default();
                if let Some((field, kept)) = self.up_to_a_name(&text) {
                    found.push(field);
                    *node = Node::text(&kept);
                }
            }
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
        self.up_to_a_name(prose)
            .map_or_else(|| prose.to_owned() + &body.unwrap_or_default(), |(_, kept)| kept)
    }

    /// The first hidden field that a text names, and the text before that.
    fn up_to_a_name(&self, text: &str) -> Option<(&'a str, String)> {
        let mut kept = 0;
        for word in
            text.split_inclusive(|character: char| !character.is_alphanumeric() && !"_-".contains(character))
        {
            let folded = fold_name(word);
            let is_named = |parts: &[String]| parts.last().is_some_and(|name| folded.contains(name.as_str()));
            if let Some((field, _)) = self.0.iter().find(|(_, parts)| is_named(parts)) {
                return Some((field, format!("{}[hidden]", prefix(text, kept))));
            }
            kept += word.len();
        }
        None
    }
}

fn folded_parts(name: &str) -> Vec<String> {
    name.split('.').map(|part| fold_name(part).to_string()).collect()
}
