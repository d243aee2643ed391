//! The query language. Every text is a query: what does not read as syntax is searched for as words.

use std::iter::Peekable;

use super::phrase::Phrase;
use super::tag::Tag;

/// Brackets nested deeper than this are not syntax.
const MAX_DEPTH: usize = 16;

/// What a query asks of an event.
#[derive(Debug, Clone, PartialEq)]
pub enum Expression {
    /// These words stand in a row.
    Phrase(Phrase),
    /// A field has this value, or one that starts so if it ends in `*`.
    Field(Tag, String),
    /// With no parts, every event matches.
    All(Vec<Expression>),
    /// With no parts, none does.
    Any(Vec<Expression>),
    /// The inner one does not hold.
    Not(Box<Expression>),
}

impl Expression {
    /// Reads a query. It never fails.
    pub fn parse(query: &str) -> Self {
        if matches!(query.trim(), "" | "*") {
            return Self::All(Vec::new());
        }
        let pieces = Pieces { rest: query, unopened: 0 }.collect::<Vec<_>>();
        let has_words = pieces.iter().any(|piece| matches!(piece, Piece::Bare(_)));
        let has_syntax = pieces.iter().any(|piece| matches!(piece, Piece::Not | Piece::Field(..)));
        let expression = as_syntax(&pieces).unwrap_or_else(|| as_text(&pieces));
        // `404 NOT FOUND` reads as syntax, but whoever pasted it wants the events that say just that.
        match Phrase::new(query).filter(|_| has_words && has_syntax) {
            Some(whole) => Self::Any(vec![expression, Self::Phrase(whole)]),
            None => expression,
        }
    }

    /// Visits each phrase and field, with whether it is wanted rather than excluded.
    pub fn visit<'a>(&'a self, wanted: bool, visitor: &mut impl FnMut(&'a Self, bool)) {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().for_each(|part| part.visit(wanted, visitor)),
            Self::Not(inner) => inner.visit(!wanted, visitor),
            Self::Phrase(_) | Self::Field(..) => visitor(self, wanted),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Piece<'a> {
    Bare(&'a str),
    Quoted(&'a str),
    Field(Tag, &'a str),
    And,
    Or,
    Not,
    Open,
    Close,
}

struct Pieces<'a> {
    rest: &'a str,
    /// The closing brackets that ended the last piece, and are still to be given.
    unopened: usize,
}

impl<'a> Iterator for Pieces<'a> {
    type Item = Piece<'a>;

    fn next(&mut self) -> Option<Piece<'a>> {
        if self.unopened > 0 {
            self.unopened -= 1;
            return Some(Piece::Close);
        }
        let text = Some(self.rest.trim_start()).filter(|text| !text.is_empty())?;
        let (piece, rest) = if let Some(rest) = text.strip_prefix('(') {
            (Piece::Open, rest)
        } else if let Some(rest) = text.strip_prefix(')') {
            (Piece::Close, rest)
        } else if let Some((phrase, rest)) = quoted(text) {
            (Piece::Quoted(phrase), rest)
        } else if let Some(field) = quoted_field(text) {
            field
        } else {
            let (chunk, rest) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
            (self.unquoted(chunk), rest)
        };
        self.rest = rest;
        Some(piece)
    }
}

impl<'a> Pieces<'a> {
    fn unquoted(&mut self, chunk: &'a str) -> Piece<'a> {
        let chunk_without_brackets = chunk.trim_end_matches(')');
        let opened_inside = chunk.matches('(').count();
        self.unopened = (chunk.len() - chunk_without_brackets.len()).saturating_sub(opened_inside);
        let field = |(name, value): (&str, &'a str)| {
            Some(Piece::Field(Tag::named(name, value).filter(|_| !value.is_empty())?, value))
        };
        match chunk_without_brackets {
            "AND" => Piece::And,
            "OR" => Piece::Or,
            "NOT" => Piece::Not,
            text => text.split_once(':').and_then(field).unwrap_or(Piece::Bare(text)),
        }
    }
}

/// The text between quotes and what follows, if the closing quote also ends the piece.
fn quoted(text: &str) -> Option<(&str, &str)> {
    let (inside, rest) = text.strip_prefix(['"', '“'])?.split_once(['"', '”'])?;
    rest.chars().next().is_none_or(|next| next.is_whitespace() || next == ')').then_some((inside, rest))
}

fn quoted_field(text: &str) -> Option<(Piece<'_>, &str)> {
    let (name, after_name) = text.split_at(text.find(|character: char| !is_name(character))?);
    let (value, rest) = quoted(after_name.strip_prefix(':')?)?;
    Some((Piece::Field(Tag::named(name, value)?, value), rest))
}

fn is_name(character: char) -> bool {
    character.is_ascii_alphabetic() || character == '_'
}

/// Every word is wanted, operators included, and brackets mean nothing.
fn as_text(pieces: &[Piece]) -> Expression {
    let parts = pieces.iter().filter_map(|piece| match *piece {
        Piece::Bare(text) | Piece::Quoted(text) => Phrase::new(text).map(Expression::Phrase),
        Piece::Field(tag, value) => Some(Expression::Field(tag, value.into())),
        Piece::And => Phrase::new("and").map(Expression::Phrase),
        Piece::Or => Phrase::new("or").map(Expression::Phrase),
        Piece::Not => Phrase::new("not").map(Expression::Phrase),
        Piece::Open | Piece::Close => None,
    });
    joined(parts.collect(), Expression::All).unwrap_or(Expression::Any(Vec::new()))
}

/// `None` if the pieces do not follow the grammar, or look like a pasted message.
fn as_syntax(pieces: &[Piece]) -> Option<Expression> {
    let looks_pasted = |piece: &Piece| match piece {
        Piece::Bare(text) => text.ends_with([':', ';']) || text.contains(['"', '{', '}', '[', ']']),
        _ => false,
    };
    if pieces.iter().any(looks_pasted) {
        return None;
    }
    let is_noise = |piece: &Piece| matches!(piece, Piece::Bare(text) | Piece::Quoted(text) if Phrase::new(text).is_none());
    let mut parser = Parser(pieces.iter().copied().filter(|piece| !is_noise(piece)).peekable());
    parser.alternatives(0).filter(|_| parser.0.next().is_none())
}

/// NOT binds tightest, then AND (which may be left out), then OR.
struct Parser<I: Iterator>(Peekable<I>);

impl<'a, I: Iterator<Item = Piece<'a>>> Parser<I> {
    fn alternatives(&mut self, depth: usize) -> Option<Expression> {
        let mut parts = vec![self.conjunction(depth)?];
        while self.0.next_if_eq(&Piece::Or).is_some() {
            parts.push(self.conjunction(depth)?);
        }
        joined(parts, Expression::Any)
    }

    fn conjunction(&mut self, depth: usize) -> Option<Expression> {
        let mut parts = vec![self.operand(depth)?];
        while !matches!(self.0.peek(), None | Some(Piece::Or | Piece::Close)) {
            self.0.next_if_eq(&Piece::And);
            parts.push(self.operand(depth)?);
        }
        joined(parts, Expression::All)
    }

    fn operand(&mut self, depth: usize) -> Option<Expression> {
        match self.0.next().filter(|_| depth <= MAX_DEPTH)? {
            Piece::Bare(text) | Piece::Quoted(text) => Phrase::new(text).map(Expression::Phrase),
            Piece::Field(tag, value) => Some(Expression::Field(tag, value.into())),
            Piece::Not => Some(Expression::Not(Box::new(self.operand(depth + 1)?))),
            Piece::Open => self.alternatives(depth + 1).filter(|_| self.0.next() == Some(Piece::Close)),
            Piece::And | Piece::Or | Piece::Close => None,
        }
    }
}

fn joined(mut parts: Vec<Expression>, join: fn(Vec<Expression>) -> Expression) -> Option<Expression> {
    if parts.len() > 1 { Some(join(parts)) } else { parts.pop() }
}
