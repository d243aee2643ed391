//! The single values inside a JSON value, each with its path. A string that holds JSON is read as that JSON.

use std::fmt::Write;

use reach_schemas::Json;
use reach_schemas::json::{TokenKind, tokens};

use crate::fingerprint::holds_json;

/// How many times JSON may be wrapped in a string and still be read as JSON.
const MAX_WRAPPINGS: u8 = 3;
/// Each leaf beneath a field repeats its name, so a longer one is cut.
const MAX_NAME_BYTES: usize = 128;
const MAX_PATH_BYTES: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LeafKind {
    Text,
    Number,
    Bool,
    /// The name of a field, which may be data too, as in `{"card_7": {...}}`.
    Key,
}

/// A value that is neither null, a list nor an object.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Leaf<'a> {
    pub(crate) kind: LeafKind,
    /// Such as `items[2].sku`; empty for the whole value.
    pub(crate) path: &'a str,
    pub(crate) text: &'a str,
}

impl Leaf<'_> {
    /// Whether it is text or a number.
    pub(crate) fn is_value(&self) -> bool {
        matches!(self.kind, LeafKind::Text | LeafKind::Number)
    }
}

/// The name of the field that a path ends in, or of the list that it ends in.
pub(crate) fn field_name(path: &str) -> &str {
    let last = path.rsplit('.').next().unwrap_or_default();
    last.split('[').next().unwrap_or_default()
}

pub(crate) fn for_each(json: &Json, mut visit: impl FnMut(Leaf<'_>)) {
    walk(json.get(), &mut String::new(), MAX_WRAPPINGS, &mut visit);
}

/// A list or an object that is being read.
struct Container {
    path_length: usize,
    /// `None` in an object.
    next_index: Option<usize>,
}

fn walk(json: &str, path: &mut String, wrappings: u8, visit: &mut dyn FnMut(Leaf<'_>)) {
    let mut open: Vec<Container> = Vec::new();
    for token in tokens(json) {
        match (token.kind, open.last_mut()) {
            (TokenKind::Separator, _) => continue,
            (TokenKind::Close, _) => {
                open.pop();
                continue;
            }
            (TokenKind::Key, Some(object)) => {
                path.truncate(object.path_length);
                let name = token.unquoted();
                if path.len() < MAX_PATH_BYTES {
                    path.extend((!path.is_empty()).then_some('.'));
                    path.push_str(reach_schemas::text::prefix(&name, MAX_NAME_BYTES));
                }
                visit(Leaf { kind: LeafKind::Key, path, text: &name });
                continue;
            }
            (_, Some(Container { path_length, next_index: Some(index) })) => {
                path.truncate(*path_length);
                let _ = write!(path, "[{index}]");
                *index += 1;
            }
            _ => {}
        }
        let text = token.unquoted();
        match (token.kind, &*text) {
            (TokenKind::Open, opening) => {
                open.push(Container { path_length: path.len(), next_index: (opening == "[").then_some(0) });
            }
            (TokenKind::String, text) if wrappings > 0 && holds_json(text) => {
                walk(text, path, wrappings - 1, visit)
            }
            (TokenKind::String, text) => visit(Leaf { kind: LeafKind::Text, path, text }),
            (_, "null") => {}
            (_, text @ ("true" | "false")) => visit(Leaf { kind: LeafKind::Bool, path, text }),
            (_, text) => visit(Leaf { kind: LeafKind::Number, path, text }),
        }
    }
}
