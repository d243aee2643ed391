//! Following a value: back to where it came from, or on to the calls that used it. Esc retraces each move.

use ratatui::text::{Line, Span};
use reach_schemas::origin::Origin;
use reach_schemas::{Chain, Step};

use super::details::{ARGUMENTS, RESULT};
use super::{Replay, STEP, TREE};
use crate::describe;
use crate::format::{count, preview};
use crate::needle::Needle;
use crate::outline::Row;
use crate::request::{Request, Uses};
use crate::screens::Context;
use crate::theme::{ACCENT, MATCH};
use crate::widgets::document::Field;
use crate::widgets::reader::Reader;

const VALUE_CHARACTERS: usize = 40;
/// A longer text is not one value that a call would repeat.
const MAX_VALUE_BYTES: usize = 2000;

/// The moves so far, oldest first.
#[derive(Default)]
pub(super) struct Trail(Vec<Move>);

struct Move {
    value: Needle,
    /// What the move shows, for the heading.
    caption: Line<'static>,
    /// The screen as it was before.
    row: Row,
    listed: Option<Vec<usize>>,
    focus: usize,
    step_pane: Reader,
}

impl Trail {
    /// The value that is being followed, or else what is searched for.
    pub(super) fn highlight<'a>(&'a self, search: &'a Option<Needle>) -> Option<&'a Needle> {
        self.0.last().map(|last| &last.value).or(search.as_ref())
    }

    pub(super) fn caption(&self) -> Option<&Line<'static>> {
        self.0.last().map(|last| &last.caption)
    }
}

impl Replay {
    pub(super) fn go_to_origin(&mut self, context: &mut Context) {
        let Some(step) = self.step() else {
            return context
                .refuse("A message is where a value begins. Select a call to follow its arguments.");
        };
        let chain = &self.tree.chain;
        let limit = describe::origin::limit(chain, step.index);
        let Some(origin) = self.chosen_origin(step) else {
            return context.refuse(match step.deferred {
                true => "This step is still loading.".into(),
                false => limit.unwrap_or_else(|| "There is no argument here with a value to follow.".into()),
            });
        };
        let Some(mut value) = value_of(step, origin) else {
            return context.refuse("This step's arguments have not loaded.");
        };
        let mut source = origin;
        if let Some(host) = origin.host.as_deref().filter(|_| row_of(origin).is_none()) {
            (source, value) = (host, reach_analysis::origins::host_of(&value).unwrap_or(&value).to_owned());
        }
        let Some(row) = row_of(source).filter(|row| self.tree.outline.place(*row).is_some()) else {
            let why = limit.as_deref().unwrap_or("The model made it up, or worked it out.");
            let value = preview(&value, VALUE_CHARACTERS);
            context.say(format!(
                "{} \"{value}\" was not seen before. {why}",
                describe::origin::arg_name(origin)
            ));
            (self.step_pane, self.panes.focus) = (Reader::at(Field::new(ARGUMENTS, &origin.arg)), STEP);
            return;
        };
        let caption = Line::from(vec![
            Span::styled(
                format!("Step {} {} ", step.index, describe::origin::arg_name(origin)),
                ACCENT.bold(),
            ),
            Span::styled(preview(&value, VALUE_CHARACTERS), MATCH),
            Span::raw(" "),
            describe::origin::note(chain, origin),
        ]);
        let field = Field::new(RESULT, source.path.as_deref().unwrap_or_default());
        self.leave(value, caption);
        self.tree.select(row);
        (self.described, self.step_pane, self.why_pane) = (Some(row), Reader::at(field), Reader::default());
        self.panes.focus = STEP;
    }

    pub(super) fn ask_for_uses(&mut self, context: &mut Context) {
        let is_one_value = |value: &String| value.len() <= MAX_VALUE_BYTES && !value.starts_with(['{', '[']);
        let is_on_field = self.step_pane.selected_field().is_some_and(|field| !field.path.is_empty());
        let selected = (self.panes.focus == STEP && is_on_field).then(|| self.selected_value(context));
        let value = (selected.flatten().filter(|value| is_one_value(value) && !value.contains('\n')))
            .or_else(|| self.trail.highlight(&self.needle).map(|needle| needle.text.clone()))
            .or_else(|| self.step().and_then(|step| value_of(step, self.chosen_origin(step)?)));
        let Some(value) = value else {
            return context.refuse("Select a value in the Step pane, or find one in a text with /.");
        };
        let after_step = self.tree.step_index().map(|step| step + 1);
        let from = after_step.or(self.tree.message().map(|said| said.step)).unwrap_or(0);
        self.uses_feed.ask(Request::Uses { chain: self.tree.chain.clone(), value, from }, context);
    }

    pub(super) fn show_uses(&mut self, Uses { value, steps }: &Uses, context: &mut Context) {
        let shown = preview(value, VALUE_CHARACTERS);
        if steps.is_empty() {
            return context.say(format!("No later call used {shown}."));
        }
        let caption = Line::from(vec![
            Span::styled(format!("{} used ", count(steps.len(), "later call")), ACCENT.bold()),
            Span::styled(shown, MATCH),
        ]);
        self.leave(value.clone(), caption);
        self.tree.list(Some(steps.clone()));
        (self.described, self.panes.focus) = (None, TREE);
    }

    /// Undoes the last move. False if there is none.
    pub(super) fn retrace(&mut self) -> bool {
        let Some(Move { row, listed, focus, step_pane, .. }) = self.trail.0.pop() else { return false };
        self.tree.list(listed);
        self.tree.select(row);
        (self.described, self.step_pane, self.why_pane) = (self.tree.row(), step_pane, Reader::default());
        self.panes.focus = focus;
        true
    }

    fn leave(&mut self, value: String, caption: Line<'static>) {
        let Some(row) = self.tree.row() else { return };
        let (listed, focus) = (self.tree.listed.clone(), self.panes.focus);
        let step_pane = std::mem::take(&mut self.step_pane);
        self.trail.0.push(Move { value: Needle::value(value), caption, row, listed, focus, step_pane });
    }

    /// The argument under the cursor. Anywhere else, the one that a hint is about, or that leads furthest.
    fn chosen_origin<'a>(&self, step: &'a Step) -> Option<&'a Origin> {
        let selected = self.step_pane.selected_field().filter(|_| self.panes.focus == STEP);
        let selected = selected.filter(|field| field.section == ARGUMENTS);
        let candidates = step.origins.iter().filter(|origin| {
            selected.is_none_or(|selected| selected.holds(&Field::new(ARGUMENTS, &origin.arg)))
        });
        candidates.rev().max_by_key(|origin| {
            (is_hinted(&self.tree.chain, step, origin), row_of(origin).is_some(), origin.step.is_some())
        })
    }
}

fn is_hinted(chain: &Chain, step: &Step, origin: &Origin) -> bool {
    let field = Field::new(ARGUMENTS, &origin.arg);
    let mut args = describe::origin::findings_at(chain, step.index).flat_map(|finding| &finding.args);
    args.any(|arg| Field::new(ARGUMENTS, arg).holds(&field))
}

fn row_of(origin: &Origin) -> Option<Row> {
    origin.message.map(Row::Message).or(origin.step.map(Row::Step))
}

fn value_of(step: &Step, origin: &Origin) -> Option<String> {
    let values = reach_analysis::origins::values(step.args.as_ref()?);
    values.into_iter().find(|(path, _)| *path == origin.arg).map(|(_, value)| value)
}
