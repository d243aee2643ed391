//! The calls that wait for a person, each with the exact arguments that the tool will get.
//!
//! An answer goes to the call that was on the screen when its key was pressed, however the list moves since.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};
use reach_schemas::approval::{self, ApprovalDecision, ApprovalRequest};

use super::{Landing, Replay, Screen, draw_absence, trace_actions};
use crate::format::{self, json_preview, preview};
use crate::keymap::{Action, Place, Way};
use crate::needle::Needle;
use crate::request::{Answer, Reply, Request, Ticket};
use crate::screens::{Context, Feed, PromptError, Purpose};
use crate::theme::{self, FAINT};
use crate::widgets::cursor::Cursor;
use crate::widgets::document::Document;
use crate::widgets::paint;
use crate::widgets::panes::Panes;
use crate::widgets::reader::Reader;
use crate::widgets::table::{self, Column};

const LIST: usize = 0;
const DETAILS: usize = 1;
const COLUMNS: [Column; 6] = [
    Column::text("TOOL", 16, 0),
    Column::text("ARGUMENTS", 20, 0),
    Column::text("AGENT", 12, 60),
    Column::text("USER", 8, 70),
    Column::text("POLICY", 12, 100),
    Column::number("EXPIRES IN", 50),
];

#[derive(Default)]
pub(crate) struct Approvals {
    all: Vec<ApprovalRequest>,
    /// Those that match the search.
    listed: Vec<ApprovalRequest>,
    needle: Option<Needle>,
    feed: Feed,
    panes: Panes<2>,
    cursor: Cursor,
    details: Reader,
    described: Option<String>,
}

impl Approvals {
    pub(crate) fn open(context: &mut Context) {
        let mut approvals = Self::default();
        approvals.feed.ask(Request::Approvals, context);
        context.open(approvals);
    }

    fn relist(&mut self) {
        let fits = |request: &&ApprovalRequest| {
            let names = [
                Some(&request.tool),
                Some(&request.agent_id),
                request.user_id.as_ref(),
                request.policy.as_ref(),
            ];
            self.needle.as_ref().is_none_or(|needle| {
                names.into_iter().flatten().any(|name| needle.is_in(name))
                    || needle.is_in_json(request.args.get())
            })
        };
        self.listed = self.all.iter().filter(fits).cloned().collect();
        let kept = self.listed.iter().position(|request| Some(&request.action_id) == self.described.as_ref());
        self.cursor.selected = kept.unwrap_or(self.cursor.selected);
    }
}

fn ask_for_reason(action: Action, request: &ApprovalRequest, context: &mut Context) {
    let (answer, extend, verb) = match action {
        Action::Reject => (approval::Answer::Reject, false, "Reject"),
        Action::ApproveLike => (approval::Answer::Approve, true, "Approve, with its repeats in this trace,"),
        _ => (approval::Answer::Approve, false, "Approve"),
    };
    let purpose = Purpose::Decide { action_id: request.action_id.clone(), answer, extend };
    let label = format!("{verb} {} because", preview(&request.tool, 40));
    context.prompt(purpose, label, "The reason goes in the audit log. Enter confirms; esc cancels.", "");
}

fn write_details(document: &mut Document<'_>, request: &ApprovalRequest) {
    document.json("Arguments", &request.args);
    if let Some(said) = &request.model_output {
        document.text("Model said", said, theme::PLAIN.italic());
    }
    let approvers = if request.approvers.is_empty() {
        "any key that may approve".into()
    } else {
        request.approvers.join(", ")
    };
    let facts = [
        ("Agent", Some(&request.agent_id)),
        ("For user", request.user_id.as_ref()),
        ("Scene", request.scene.as_ref()),
        ("Policy", request.policy.as_ref()),
        ("Approvers", Some(&approvers)),
        ("Action", Some(&request.action_id)),
    ];
    document.line(Line::default());
    document.lines(facts.into_iter().filter_map(|(label, value)| {
        Some(Line::from(vec![Span::styled(format!("{label:10}"), FAINT), value?.clone().into()]))
    }));
}

impl Screen for Approvals {
    fn place(&self) -> Place {
        Place::Approvals
    }

    fn hints(&self) -> Vec<Action> {
        use Action::*;
        vec![Approve, Reject, ApproveLike, Open, Pane(Way::Next), Search, Zoom, Back]
    }

    fn act(&mut self, action: Action, context: &mut Context) {
        match (action, self.listed.get(self.cursor.selected)) {
            (Action::Refresh, _) => self.feed.ask(Request::Approvals, context),
            (Action::Search, _) => context.prompt(
                Purpose::Search,
                "Only calls with",
                "Text in the tool, agent, user, policy or arguments.",
                "",
            ),
            (_, None) => context.refuse("No call is waiting."),
            _ if self.panes.act(action) => {}
            (Action::Approve | Action::ApproveLike | Action::Reject, Some(request)) => {
                ask_for_reason(action, request, context)
            }
            (Action::Move(_) | Action::Fold | Action::Unfold | Action::Open, _)
                if self.panes.focus == DETAILS =>
            {
                self.details.act(action)
            }
            (Action::Move(motion), _) => self.cursor.go(motion),
            (Action::Open, Some(request)) => {
                Replay::open(&request.trace_id, Landing::Action(request.action_id.clone()), context)
            }
            (Action::CopyValue, Some(request)) if self.panes.focus == LIST => {
                context.copy(request.action_id.clone())
            }
            (Action::CopyValue, Some(request)) => {
                let value = self.details.selected_value(None, |document| write_details(document, request));
                value.into_iter().for_each(|value| context.copy(value));
            }
            (_, Some(request)) => trace_actions::act(action, &request.trace_id, context),
        }
    }

    fn back(&mut self, _: &mut Context) -> bool {
        let went_back = self.panes.act(Action::Back) || self.needle.take().is_some();
        self.relist();
        went_back
    }

    fn submit(&mut self, purpose: &Purpose, text: &str, context: &mut Context) -> Result<(), PromptError> {
        if let Purpose::Decide { action_id, answer, extend } = purpose {
            let reason = (!text.is_empty()).then(|| text.to_owned());
            let decision = ApprovalDecision { decision: *answer, reason, extend: *extend, any: Vec::new() };
            context.order(Request::Decide { action_id: action_id.clone(), decision });
            self.all.retain(|request| request.action_id != *action_id);
        } else {
            self.needle = Needle::new(text);
        }
        self.relist();
        Ok(())
    }

    fn receive(&mut self, ticket: Ticket, answer: &Answer, context: &mut Context) {
        // While a reason is being typed, the call that it is for stays on the screen.
        if let Some(Reply::Approvals(requests)) =
            self.feed.take(ticket, answer, context).filter(|_| context.prompt.is_none())
        {
            self.all.clone_from(requests);
            self.relist();
        }
    }

    /// An approver's key may not be allowed to watch events, so this list is polled.
    fn tick(&mut self, context: &mut Context) -> bool {
        self.feed.touch(context);
        if self.feed.is_due(context) {
            self.feed.ask(Request::Approvals, context);
        }
        false
    }

    fn point(&mut self, at: Position) {
        self.panes.point(at);
    }

    fn click(&mut self, at: Position, _: &mut Context) -> bool {
        self.cursor.click(at) || self.details.click(at)
    }

    fn layout(&mut self, area: Rect, _: &Context) {
        let height = (self.listed.len() + 3).min(usize::from(area.height) * 2 / 5);
        self.panes.place(area, paint::split_top(area, height as u16).into());
        self.cursor.fit(self.listed.len(), table::body(self.panes.areas[LIST]));
        let Some(request) = self.listed.get(self.cursor.selected) else { return };
        if self.described.replace(request.action_id.clone()) != self.described {
            self.details = Reader::default();
        }
        self.details.layout(self.panes.areas[DETAILS], None, |document| write_details(document, request));
    }

    fn draw(&self, buffer: &mut Buffer, area: Rect, context: &Context) {
        let mut title = Line::from("Approvals");
        title
            .extend(self.needle.iter().map(|needle| Span::styled(format!(" /{}", needle.text), theme::WARN)));
        let Some(selected) = self.listed.get(self.cursor.selected) else {
            paint::border(buffer, area, title, "", true);
            return draw_absence(buffer, paint::inside(area), &self.feed, "No call is waiting for approval.");
        };
        let (pane, is_focused) = (self.panes.areas[LIST], self.panes.focus == LIST);
        let note =
            if self.feed.failure.is_some() { "✗ not up to date".into() } else { self.cursor.progress() };
        paint::border(buffer, pane, title, &note, is_focused);
        table::draw(buffer, pane, &COLUMNS, &self.cursor, |row| {
            let request = &self.listed[row];
            let seconds_left = request.expires_at.duration_since(context.now).as_secs().max(0);
            [
                Line::styled(request.tool.clone(), theme::STRONG),
                json_preview(request.args.get(), 100).into(),
                request.agent_id.clone().into(),
                request.user_id.clone().unwrap_or_default().into(),
                request.policy.clone().unwrap_or_default().into(),
                format::duration(seconds_left as f64 * 1000.0).into(),
            ]
        });
        self.cursor.draw(buffer, is_focused);
        self.details.draw(buffer, preview(&selected.tool, 100).into(), !is_focused);
    }
}
