//! A JSON tree whose leaves keep their exact text, so that shaping a result changes no number in it.

use std::borrow::Cow;

use reach_schemas::Json;
use reach_schemas::json::{Token, TokenKind, Tokens, tokens};

/// How many times JSON inside a string inside JSON is opened.
const MAX_EMBEDDING: usize = 3;

pub(super) enum Node {
    /// The JSON text of a string, a number, a boolean or null.
    Leaf(String),
    List(Vec<Node>),
    Fields(Vec<(String, Node)>),
    /// A string that holds a JSON object or list, as MCP tools return them, with its text as it came.
    Embedded(Box<Node>, String),
}

impl Node {
    pub(super) fn parse(json: &Json) -> Self {
        Self::parse_within(json, 0)
    }

    pub(super) fn text(text: &str) -> Self {
        Self::Leaf(Json::of(text).get().into())
    }

    fn parse_within(json: &Json, embedding: usize) -> Self {
        let mut rest = tokens(json.get());
        rest.next().map_or(Self::List(Vec::new()), |first| Self::read(first, &mut rest, embedding))
    }

    fn read(first: Token<'_>, rest: &mut Tokens<'_>, embedding: usize) -> Self {
        if first.kind != TokenKind::Open {
            let inner = Some(first.unquoted())
                .filter(|text| embedding < MAX_EMBEDDING && text.trim_start().starts_with(['{', '[']))
                .and_then(|text| Json::parse(&text).ok());
            return match inner {
                Some(inner) => {
                    Self::Embedded(Box::new(Self::parse_within(&inner, embedding + 1)), first.text.into())
                }
                None => Self::Leaf(first.text.into()),
            };
        }
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        while let Some(token) = rest.next() {
            match token.kind {
                TokenKind::Close => break,
                TokenKind::Separator => {}
                TokenKind::Key => keys.push(token.unquoted().into_owned()),
                _ => values.push(Self::read(token, rest, embedding)),
            }
        }
        if first.text == "[" {
            Self::List(values)
        } else {
            Self::Fields(keys.into_iter().zip(values).collect())
        }
    }

    pub(super) fn to_json(&self) -> Json {
        Json::parse(&self.to_text()).unwrap_or_default()
    }

    /// Written by hand: cutting a result to size calls this often, and serde would parse each leaf again to pass it on.
    pub(super) fn to_text(&self) -> Cow<'_, str> {
        match self {
            Self::Leaf(text) | Self::Embedded(_, text) => Cow::Borrowed(text),
            Self::List(items) => {
                format!("[{}]", items.iter().map(Self::to_text).collect::<Vec<_>>().join(",")).into()
            }
            Self::Fields(fields) => {
                let fields =
                    fields.iter().map(|(key, value)| format!("{}:{}", Json::of(key), value.to_text()));
                format!("{{{}}}", fields.collect::<Vec<_>>().join(",")).into()
            }
        }
    }

    /// Brings an embedded string up to date after its tree was changed.
    pub(super) fn rewrite_embedded(&mut self) {
        if let Self::Embedded(inner, text) = self {
            *text = Json::of(&inner.to_text()).get().into();
        }
    }
}
