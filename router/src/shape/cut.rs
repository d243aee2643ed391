//! Shortens a result to a number of records and of bytes. What is left is valid JSON that says what is missing.

use reach_schemas::Json;
use reach_schemas::text::cut;

use super::tree::Node;

/// No field is squeezed below this, which leaves room for the marker of a cut text.
const MIN_SHARE: usize = 256;
/// How many cuts are reported.
const MAX_NOTES: usize = 20;

/// One list, object or text that was shortened.
pub(super) struct Cut {
    /// Where it is; empty for the whole result.
    pub(super) path: String,
    pub(super) kept: usize,
    pub(super) total: usize,
    pub(super) unit: &'static str,
}

impl Cut {
    pub(super) fn describe(&self) -> String {
        let place = if self.path.is_empty() { String::new() } else { format!(" in {}", self.path) };
        format!("{} of {} {}{place}", self.kept, self.total, self.unit)
    }
}

#[derive(Default)]
pub(super) struct Cuts {
    pub(super) notes: Vec<Cut>,
    count: usize,
}

impl Cuts {
    /// Cuts the outermost lists. A list of one is taken for a wrapper, and looked into.
    pub(super) fn limit_records(&mut self, node: &mut Node, path: &str, max: usize) {
        let before = self.count;
        match node {
            Node::Leaf(_) => {}
            Node::List(items) if items.len() > max => {
                self.note(path, max, items.len(), "records");
                items.truncate(max);
            }
            Node::List(items) => {
                if let [only] = items.as_mut_slice() {
                    self.limit_records(only, path, max);
                }
            }
            Node::Fields(fields) => {
                fields.iter_mut().for_each(|(key, value)| self.limit_records(value, &join(path, key), max));
            }
            Node::Embedded(inner, _) => self.limit_records(inner, path, max),
        }
        if self.count > before {
            node.rewrite_embedded();
        }
    }

    /// Brings a node down to about `budget` bytes.
    pub(super) fn limit_bytes(&mut self, node: &mut Node, path: &str, budget: usize) {
        if size(node) <= budget {
            return;
        }
        match node {
            Node::Leaf(text) => {
                let json = Json::parse(text).unwrap_or_default();
                let whole = json.to_text();
                // Escapes make the JSON longer than the text.
                let allowed = (budget.saturating_mul(whole.len()) / text.len()).max(MIN_SHARE);
                if let Some(short) = cut(&whole, allowed) {
                    self.note(path, allowed, whole.len(), "bytes");
                    *node = Node::text(&short);
                }
            }
            Node::Embedded(inner, text) => {
                let allowed = budget.saturating_mul(size(inner)) / text.len();
                self.limit_bytes(inner, path, allowed);
                node.rewrite_embedded();
            }
            Node::List(items) => {
                let kept = fitting(items.iter().map(|item| size(item) + 1), budget);
                if kept < items.len() {
                    self.note(path, kept, items.len(), "records");
                    items.truncate(kept);
                }
                if let [only] = items.as_mut_slice() {
                    self.limit_bytes(only, path, budget);
                }
            }
            Node::Fields(fields) => self.share_out(fields, path, budget),
        }
    }

    /// Small fields stay whole, and the large ones share what is left.
    fn share_out(&mut self, fields: &mut Vec<(String, Node)>, path: &str, mut budget: usize) {
        let kept =
            fitting(fields.iter().map(|(key, value)| key.len() + 4 + size(value).min(MIN_SHARE)), budget);
        if kept < fields.len() {
            self.note(path, kept, fields.len(), "fields");
            fields.truncate(kept);
        }
        let mut by_size: Vec<_> = fields.iter_mut().collect();
        by_size.sort_by_cached_key(|(_, value)| size(value));
        for (waiting, (key, value)) in (1..=by_size.len()).rev().zip(by_size) {
            self.limit_bytes(value, &join(path, key), (budget / waiting).max(MIN_SHARE));
            budget = budget.saturating_sub(key.len() + 4 + size(value));
        }
    }

    fn note(&mut self, path: &str, kept: usize, total: usize, unit: &'static str) {
        self.count += 1;
        if let Some(earlier) = self.notes.iter_mut().find(|note| note.path == path && note.unit == unit) {
            earlier.kept = kept;
        } else if self.notes.len() < MAX_NOTES {
            self.notes.push(Cut { path: path.into(), kept, total, unit });
        }
    }
}

/// How many of the first sizes fit, and at least one.
fn fitting(sizes: impl Iterator<Item = usize>, budget: usize) -> usize {
    let totals = sizes.scan(0, |total, size| {
        *total += size;
        Some(*total)
    });
    totals.take_while(|total| *total <= budget).count().max(1)
}

/// An image or a sound counts as nothing: half of one is of no use, and a model does not read it as text.
fn size(node: &Node) -> usize {
    match node {
        Node::Leaf(text) | Node::Embedded(_, text) => text.len(),
        Node::List(items) => items.iter().map(|item| size(item) + 1).sum::<usize>() + 1,
        Node::Fields(fields) => {
            let is_media = fields.iter().any(|(key, _)| key == "mimeType");
            let counted =
                fields.iter().filter(|(key, _)| !(is_media && matches!(key.as_str(), "data" | "blob")));
            counted.map(|(key, value)| key.len() + 4 + size(value)).sum::<usize>() + 1
        }
    }
}

fn join(path: &str, key: &str) -> String {
    let key = reach_schemas::text::prefix(key, 64);
    if path.is_empty() { key.into() } else { format!("{path}.{key}") }
}
