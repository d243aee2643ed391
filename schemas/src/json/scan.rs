//! The tokens of JSON text that is already known to be valid, without building a tree.

use std::borrow::Cow;

/// What a token is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TokenKind {
    /// `{` or `[`.
    Open,
    /// `}` or `]`.
    Close,
    /// `,` or `:`.
    Separator,
    /// A string that names a field.
    Key,
    /// Any other string.
    String,
    /// A number, `true`, `false` or `null`.
    Scalar,
}

/// One token.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Token<'a> {
    /// What it is.
    pub kind: TokenKind,
    /// Its text, with a string's quotes and escapes.
    pub text: &'a str,
    /// The byte at which it starts.
    pub start: usize,
}

impl<'a> Token<'a> {
    /// Its place in the text.
    pub fn range(&self) -> std::ops::Range<usize> {
        self.start..self.start + self.text.len()
    }

    /// Whether it carries content, as opposed to punctuation.
    pub fn is_value_or_key(&self) -> bool {
        matches!(self.kind, TokenKind::Key | TokenKind::String | TokenKind::Scalar)
    }

    /// The characters of a string or key, or the text of any other token.
    pub fn unquoted(&self) -> Cow<'a, str> {
        match self.kind {
            TokenKind::Key | TokenKind::String => unquote(self.text),
            _ => Cow::Borrowed(self.text),
        }
    }
}

/// The iterator that [`tokens`] returns.
#[derive(Debug, Clone)]
pub struct Tokens<'a> {
    text: &'a str,
    position: usize,
}

/// Splits valid JSON text into tokens. Invalid text gives meaningless tokens, never a panic.
pub fn tokens(text: &str) -> Tokens<'_> {
    Tokens { text, position: 0 }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let rest = self.text.as_bytes().get(self.position..)?.trim_ascii_start();
        let start = self.text.len() - rest.len();
        let (kind, length) = match rest.first()? {
            b'{' | b'[' => (TokenKind::Open, 1),
            b'}' | b']' => (TokenKind::Close, 1),
            b',' | b':' => (TokenKind::Separator, 1),
            b'"' => {
                let length = string_length(rest)?;
                let is_key = rest.get(length..)?.trim_ascii_start().starts_with(b":");
                (if is_key { TokenKind::Key } else { TokenKind::String }, length)
            }
            _ => {
                let ends = |byte: &u8| matches!(byte, b',' | b'}' | b']') || byte.is_ascii_whitespace();
                (TokenKind::Scalar, rest.iter().position(ends).unwrap_or(rest.len()))
            }
        };
        self.position = start + length;
        Some(Token { kind, text: self.text.get(start..self.position)?, start })
    }
}

fn string_length(quoted: &[u8]) -> Option<usize> {
    let mut length = 1;
    loop {
        length += memchr::memchr(b'"', quoted.get(length..)?)?;
        let backslashes = quoted.get(..length)?.iter().rev().take_while(|byte| **byte == b'\\').count();
        length += 1;
        if backslashes % 2 == 0 {
            return Some(length);
        }
    }
}

pub(super) fn nests_deeper_than(text: &str, max_depth: usize) -> bool {
    let is_container = text.starts_with(['{', '[']);
    // Each level takes two brackets.
    let is_long_enough = text.len() > 2 * max_depth;
    if !is_container
        || !is_long_enough
        || memchr::memchr2_iter(b'{', b'[', text.as_bytes()).nth(max_depth).is_none()
    {
        return false;
    }
    let mut depth = 0_usize;
    tokens(text).any(|token| {
        match token.kind {
            TokenKind::Open => depth += 1,
            TokenKind::Close => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > max_depth
    })
}

pub(super) fn unquote(quoted: &str) -> Cow<'_, str> {
    let inner = quoted.get(1..quoted.len().saturating_sub(1)).unwrap_or_default();
    if memchr::memchr(b'\\', inner.as_bytes()).is_none() {
        return Cow::Borrowed(inner);
    }
    let mended = |_| serde_json::from_slice(&super::replace_lone_surrogates(quoted.as_bytes()));
    serde_json::from_str(quoted).or_else(mended).map_or(Cow::Borrowed(inner), Cow::Owned)
}
