//! Lays prose and foldable JSON out as rows.
//!
//! The work is bounded by what is shown, not by the size of a value: long text and long lists come a page at
//! a time, and past a few hundred rows everything starts folded. JSON is never parsed into a tree, so its
//! numbers and key order stay as they were recorded.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use reach_schemas::Json;
use reach_schemas::json::{TokenKind, tokens};
use reach_schemas::text::prefix;

use super::paint;
use super::wrap::wrap;
use crate::format::{self, json_preview, preview};
use crate::needle::Needle;
use crate::theme::{self, FAINT};

const FIRST_TEXT_BYTES: usize = 4096;
const FIRST_CHILDREN: usize = 100;
/// A string up to this long, on one line, stands beside its key.
const INLINE_BYTES: usize = 200;
const OPEN_ROWS: usize = 400;
const OPEN_DEPTH: usize = 8;
/// How much of a long text is shown before a match that lies beyond its first page.
const MATCH_CONTEXT_BYTES: usize = 200;

/// Names a value by the path to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct NodeId(u64);

impl NodeId {
    fn of(path: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        path.hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// What the reader has opened, closed, or asked more of.
#[derive(Debug, Clone, Default)]
pub(crate) struct Folds {
    pub(crate) open: HashMap<NodeId, bool>,
    pub(crate) more: HashMap<NodeId, u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Handle {
    Leaf,
    Open,
    Closed,
    More,
}

/// A value by the title of its section and its path there, such as `cards[0]`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Field {
    pub(crate) section: String,
    pub(crate) path: String,
}

impl Field {
    pub(crate) fn new(section: &str, path: &str) -> Self {
        Self { section: section.to_owned(), path: path.to_owned() }
    }

    fn child(&self, key: Option<&str>, place: usize) -> Self {
        let path = match key {
            Some(key) if self.path.is_empty() => key.to_owned(),
            Some(key) => format!("{}.{key}", self.path),
            None => format!("{}[{place}]", self.path),
        };
        Self { section: self.section.clone(), path }
    }

    /// Whether `other` is this value, or lies within it.
    pub(crate) fn holds(&self, other: &Self) -> bool {
        let rest = other.path.strip_prefix(&self.path).filter(|_| self.section == other.section);
        rest.is_some_and(|rest| self.path.is_empty() || rest.is_empty() || rest.starts_with(['.', '[']))
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Row {
    pub(crate) line: Line<'static>,
    /// The value that it shows.
    pub(crate) node: Option<NodeId>,
    pub(crate) field: Option<Arc<Field>>,
    pub(crate) handle: Handle,
    pub(crate) depth: usize,
}

pub(crate) struct Document<'a> {
    pub(crate) rows: Vec<Row>,
    pub(crate) width: u16,
    pub(crate) folds: &'a Folds,
    /// What matches this starts open.
    pub(crate) needle: Option<&'a Needle>,
    /// The value that the reader was sent to, which also starts open.
    pub(crate) sought: Option<&'a Field>,
    /// What to say beside some values.
    pub(crate) notes: HashMap<Field, Span<'static>>,
    /// A value whose whole text is wanted, and that text once it has been met.
    pub(crate) wanted: Option<(NodeId, String)>,
}

/// A value's place in the document.
struct Slot {
    id: NodeId,
    field: Arc<Field>,
    depth: usize,
    label: Span<'static>,
    is_aside: bool,
}

impl<'a> Document<'a> {
    pub(crate) fn new(
        width: u16,
        folds: &'a Folds,
        needle: Option<&'a Needle>,
        sought: Option<&'a Field>,
    ) -> Self {
        Self { rows: Vec::new(), width, folds, needle, sought, notes: HashMap::new(), wanted: None }
    }

    pub(crate) fn line(&mut self, line: impl Into<Line<'static>>) {
        self.push(line.into(), 2, None, 0);
    }

    pub(crate) fn lines(&mut self, lines: impl IntoIterator<Item = Line<'static>>) {
        lines.into_iter().for_each(|line| self.line(line));
    }

    /// A titled section of prose.
    pub(crate) fn text(&mut self, title: &str, text: &str, style: Style) {
        self.prose(Self::section(title), text, |_| style);
    }

    /// The same, with a style for each line.
    pub(crate) fn styled_text(&mut self, title: &str, text: &str, style: fn(&str) -> Style) {
        self.prose(Self::section(title), text, style);
    }

    /// A titled section of JSON.
    pub(crate) fn json(&mut self, title: &str, json: &Json) {
        self.value(Self::section(title), json.get());
    }

    /// The same, folded at first unless it holds a match.
    pub(crate) fn aside(&mut self, title: &str, json: &Json) {
        self.value(Slot { is_aside: true, ..Self::section(title) }, json.get());
    }

    fn section(title: &str) -> Slot {
        Slot {
            id: NodeId::of(title),
            field: Arc::new(Field::new(title, "")),
            depth: 0,
            is_aside: false,
            label: Span::styled(title.to_owned(), theme::STRONG),
        }
    }

    fn value(&mut self, slot: Slot, json: &str) {
        if json.starts_with(['{', '[']) && tokens(json).nth(2).is_some() {
            return self.container(slot, json, "");
        }
        let text =
            tokens(json).next().filter(|token| token.kind == TokenKind::String).map(|token| token.unquoted());
        let Some(text) = text else {
            return self.leaf(slot, json, Span::styled(preview(json, INLINE_BYTES), theme::NUMBER));
        };
        let holds_json = text.trim_start().starts_with(['{', '[']);
        if let Some(inner) =
            holds_json.then(|| Json::parse(&text).ok()).flatten().filter(|inner| inner.get().len() > 2)
        {
            self.container(slot, inner.get(), " (JSON in a string)");
        } else if slot.depth > 0 && text.len() <= INLINE_BYTES && !text.contains('\n') {
            self.leaf(slot, &text, Span::styled(format!("\"{text}\""), theme::STRING));
        } else {
            self.prose(slot, &text, |_| theme::PLAIN);
        }
    }

    fn leaf(&mut self, slot: Slot, whole: &str, shown: Span<'static>) {
        self.offer(slot.id, whole);
        let mut line =
            Line::from(vec![indent(slot.depth + 1), slot.label.clone(), Span::styled(": ", FAINT), shown]);
        line.extend(self.note(&slot));
        self.push(line, 2, Some(&slot), slot.depth);
    }

    fn container(&mut self, slot: Slot, json: &str, note: &'static str) {
        let needle = self.needle;
        let holds_match = |json: &str| needle.is_some_and(|needle| needle.is_in_json(json));
        if !self.heading(&slot, json, note, || holds_match(json), json_preview) {
            return;
        }
        let limit = self.limit(slot.id, FIRST_CHILDREN);
        let mut matches_left = if needle.is_some() { FIRST_CHILDREN } else { 0 };
        let mut is_whole = true;
        for (place, (key, child)) in children(json).enumerate() {
            if place >= limit {
                is_whole = false;
                if matches_left == 0 {
                    break;
                } else if !holds_match(child) && !key.as_deref().is_some_and(holds_match) {
                    continue;
                }
                matches_left -= 1;
            }
            let field = Arc::new(slot.field.child(key.as_deref(), place));
            let label = match key {
                Some(key) => Span::styled(preview(&key, INLINE_BYTES), theme::KEY),
                None => Span::styled(place.to_string(), FAINT),
            };
            self.value(
                Slot {
                    id: NodeId::of((slot.id, place)),
                    field,
                    depth: slot.depth + 1,
                    label,
                    is_aside: false,
                },
                child,
            );
        }
        if !is_whole {
            self.more(&slot, format!("… more items, {} in all", format::bytes(json.len())));
        }
    }

    fn prose(&mut self, slot: Slot, text: &str, style: impl Fn(&str) -> Style) {
        let found = self.needle.and_then(|needle| needle.find(text));
        if !self.heading(&slot, text, "", || found.is_some(), preview) {
            return;
        }
        let limit = self.limit(slot.id, FIRST_TEXT_BYTES);
        let far_match = found.filter(|found| found.end > limit);
        let start = far_match
            .map_or(0, |found| text.floor_char_boundary(found.start.saturating_sub(MATCH_CONTEXT_BYTES)));
        let page = prefix(text.get(start..).unwrap_or_default(), limit);
        if start > 0 {
            self.more(&slot, format!("… {} before", format::bytes(start)));
        }
        for line in page.lines() {
            let line = Line::from(vec![
                indent(slot.depth + 2),
                Span::styled(line.replace('\t', "    "), style(line)),
            ]);
            self.push(line, 0, Some(&slot), slot.depth + 1);
        }
        if start + page.len() < text.len() {
            self.more(&slot, format!("… {} more", format::bytes(text.len() - start - page.len())));
        }
    }

    /// Adds the row that folds a value, and says whether it is open.
    fn heading(
        &mut self,
        slot: &Slot,
        whole: &str,
        note: &'static str,
        holds_match: impl Fn() -> bool,
        summary: fn(&str, usize) -> String,
    ) -> bool {
        self.offer(slot.id, whole);
        let chosen = self.folds.open.get(&slot.id).copied();
        let has_room = |rows| slot.depth < OPEN_DEPTH && self.rows.len() < rows;
        let is_open = chosen.unwrap_or_else(|| {
            (!slot.is_aside && (slot.depth == 0 || has_room(OPEN_ROWS)))
                || self.sought.is_some_and(|sought| slot.field.holds(sought))
                || (has_room(4 * OPEN_ROWS) && holds_match())
        });
        let (arrow, handle, rest) = match is_open {
            true => ("▾ ", Handle::Open, note.to_owned()),
            false => ("▸ ", Handle::Closed, format!("  {}", summary(whole, usize::from(self.width)))),
        };
        let mut line = Line::from(vec![
            indent(slot.depth),
            Span::styled(arrow, FAINT),
            slot.label.clone(),
            Span::styled(rest, FAINT),
        ]);
        line.extend(self.note(slot));
        let (line, field) = (paint::highlighted(line, self.needle), Some(slot.field.clone()));
        self.rows.push(Row { line, node: Some(slot.id), field, handle, depth: slot.depth });
        is_open
    }

    fn note(&self, slot: &Slot) -> Vec<Span<'static>> {
        self.notes.get(&slot.field).map(|note| vec![Span::raw("  "), note.clone()]).unwrap_or_default()
    }

    fn more(&mut self, slot: &Slot, text: String) {
        let line = Line::from(vec![
            indent(slot.depth + 2),
            Span::styled(text, theme::ACCENT),
            Span::styled(" (enter)", FAINT),
        ]);
        self.rows.push(Row {
            line,
            node: Some(slot.id),
            field: None,
            handle: Handle::More,
            depth: slot.depth + 1,
        });
    }

    /// Each request for more shows four times as much.
    fn limit(&self, id: NodeId, first: usize) -> usize {
        first.saturating_mul(4_usize.saturating_pow(self.folds.more.get(&id).copied().unwrap_or(0)))
    }

    fn offer(&mut self, id: NodeId, whole: &str) {
        if let Some((_, text)) = self.wanted.as_mut().filter(|(wanted, _)| *wanted == id) {
            whole.clone_into(text);
        }
    }

    /// Matches are marked first, so that one which is wrapped still shows.
    fn push(&mut self, line: Line<'_>, hang: usize, slot: Option<&Slot>, depth: usize) {
        let lines = wrap(&paint::highlighted(line, self.needle), self.width, hang);
        self.rows.extend(lines.into_iter().map(|line| Row {
            line,
            node: slot.map(|slot| slot.id),
            field: slot.map(|slot| slot.field.clone()),
            handle: Handle::Leaf,
            depth,
        }));
    }
}

fn indent(depth: usize) -> Span<'static> {
    Span::raw("  ".repeat(depth.min(2 * OPEN_DEPTH)))
}

/// The members of a JSON object or array, each with its key and its text.
fn children(json: &str) -> impl Iterator<Item = (Option<Cow<'_, str>>, &str)> {
    let mut tokens = tokens(json).filter(|token| token.kind != TokenKind::Separator).skip(1);
    std::iter::from_fn(move || {
        let mut first = tokens.next().filter(|token| token.kind != TokenKind::Close)?;
        let key = (first.kind == TokenKind::Key).then(|| first.unquoted());
        if key.is_some() {
            first = tokens.next()?;
        }
        let mut last = first;
        let mut depth = usize::from(first.kind == TokenKind::Open);
        while depth > 0 {
            last = tokens.next()?;
            depth = depth + usize::from(last.kind == TokenKind::Open)
                - usize::from(last.kind == TokenKind::Close);
        }
        Some((key, json.get(first.start..last.start + last.text.len())?))
    })
}
