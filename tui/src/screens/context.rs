//! What all screens share, and what they leave for the app to do.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::tz::TimeZone;
use reach_policy::Rules;
use reach_schemas::Timestamp;
use reach_schemas::approval::Answer;
use reach_schemas::text::visible;
use tui_input::Input;

use super::{Screen, TimeRange};
use crate::format;
use crate::request::{Request, Ticket};

/// Terminals drop longer OSC 52 sequences without a word.
const MAX_COPY_BYTES: usize = 70_000;

pub(crate) struct Context {
    pub(crate) now: Timestamp,
    pub(crate) zone: TimeZone,
    /// The file that the traces come from, if no server is used.
    pub(crate) file: Option<String>,
    /// The local policies of `--config-dir`, as they last loaded.
    pub(crate) rules: Option<Arc<Rules>>,
    /// The trace that the next diff compares with.
    pub(crate) marked: Option<String>,
    pub(crate) range: TimeRange,
    /// Whether the screens have yet to hear of the range.
    pub(crate) is_range_new: bool,
    pub(crate) notice: Option<Notice>,
    pub(crate) prompt: Option<Prompt>,
    pub(crate) requests: Vec<(Ticket, Request)>,
    pub(crate) clipboard: Option<String>,
    pub(crate) opened: Option<Box<dyn Screen>>,
    /// The tickets of requests made with [`order`](Self::order) that have no answer yet.
    pub(crate) reported: BTreeSet<u64>,
    last_ticket: Ticket,
}

/// A few words above the footer, until the next key.
pub(crate) struct Notice {
    pub(crate) text: String,
    pub(crate) is_failure: bool,
}

/// A line of text that the user is typing.
pub(crate) struct Prompt {
    pub(crate) label: String,
    pub(crate) hint: String,
    pub(crate) input: Input,
    pub(crate) purpose: Purpose,
}

pub(crate) enum Purpose {
    Search,
    Filter,
    TimeRange,
    Verdict {
        trace_id: String,
    },
    Export {
        trace_id: String,
    },
    /// Names the call, so that the answer cannot reach another when the list moves.
    Decide {
        action_id: String,
        answer: Answer,
        extend: bool,
    },
}

impl Context {
    pub(crate) fn new(now: Timestamp, zone: TimeZone, file: Option<String>) -> Self {
        Self {
            now,
            zone,
            file,
            rules: None,
            marked: None,
            range: TimeRange::default(),
            is_range_new: false,
            notice: None,
            prompt: None,
            requests: Vec::new(),
            clipboard: None,
            opened: None,
            reported: BTreeSet::new(),
            last_ticket: Ticket::default(),
        }
    }

    /// Sends a request, and shows its result as a notice on whatever screen is open by then.
    pub(crate) fn order(&mut self, request: Request) {
        let ticket = self.ask(request);
        self.reported.insert(ticket.0);
    }

    pub(super) fn ask(&mut self, request: Request) -> Ticket {
        self.last_ticket.0 += 1;
        self.requests.push((self.last_ticket, request));
        self.last_ticket
    }

    pub(crate) fn set_range(&mut self, range: TimeRange) {
        (self.range, self.is_range_new) = (range, true);
    }

    pub(crate) fn open(&mut self, screen: impl Screen + 'static) {
        self.opened = Some(Box::new(screen));
    }

    pub(crate) fn say(&mut self, text: impl Into<String>) {
        self.notice = Some(Notice { text: text.into(), is_failure: false });
    }

    /// Says why something cannot be done.
    pub(crate) fn refuse(&mut self, text: impl Into<String>) {
        self.notice = Some(Notice { text: text.into(), is_failure: true });
    }

    pub(crate) fn prompt(&mut self, purpose: Purpose, label: impl Into<String>, hint: &str, text: &str) {
        self.prompt = Some(Prompt {
            label: label.into(),
            hint: hint.to_owned(),
            input: Input::new(visible(text).into_owned()),
            purpose,
        });
    }

    pub(crate) fn copy(&mut self, text: String) {
        if text.len() > MAX_COPY_BYTES {
            let size = format::bytes(text.len());
            return self.refuse(format!(
                "{size} is too much for a terminal's clipboard. Press x to export the trace."
            ));
        }
        self.say(format!("Copied {}", format::preview(&text, 200)));
        // A pasted escape sequence would act on the terminal that it is pasted into.
        let inert = text.split_inclusive(['\n', '\t']).flat_map(|piece| {
            let body = piece.trim_end_matches(['\r', '\n', '\t']);
            [visible(body), piece.get(body.len()..).unwrap_or_default().into()]
        });
        self.clipboard = Some(inert.collect());
    }
}
