//! What a format's reader writes to, and what is kept from one file to the next.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Display;

use reach_schemas::Event;
use reach_schemas::json::Fields;
use reach_schemas::text::one_line;

use super::spans::{Logs, OtlpError, Sent, Spans};
use super::sub_agents::SubAgents;

/// The largest single record: a line, an array's item, a whole JSON document or a protobuf message.
pub(super) const MAX_RECORD_BYTES: usize = 512 << 20;
/// The length of a UUID as text.
pub(super) const UUID_BYTES: usize = 36;
/// How many kinds of record, and how many files, a note names.
const MAX_NAMED: usize = 8;

/// Why part of a file gave no events.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    /// One record is bad, and reading goes on.
    #[error("line {line}: {error}")]
    Record {
        /// The line of the file, from 1; in protobuf, the message.
        line: u64,
        /// What is wrong.
        error: String,
    },
    /// The rest of the file cannot be read.
    #[error("{0}")]
    File(String),
}

/// What has been read and not yet handed on.
pub(super) type Ready = VecDeque<Result<Event, ReadError>>;

/// Reads files that belong together, such as a history and those of its sub-agents, and counts what it passes over.
#[derive(Debug, Default)]
pub struct Reader {
    /// Whether a last line that is cut short is passed over in any format, as it is in a history.
    pub allows_unfinished_line: bool,
    pub(super) sub_agents: SubAgents,
    /// Hashes of the lines that a resumed or forked conversation may repeat.
    pub(super) seen: foldhash::HashSet<u64>,
    /// The name of the folder that the current file is in.
    pub(super) folder_name: Option<String>,
    skipped: Tally,
    other_files: Tally,
}

/// Counts things, and the first few kinds of them by name.
#[derive(Debug, Default)]
struct Tally {
    total: u64,
    named: BTreeMap<String, u64>,
}

impl Tally {
    fn add(&mut self, name: &str, count: u64) {
        self.total += count;
        let name = one_line(name, 100);
        if count > 0 && (self.named.len() < MAX_NAMED || self.named.contains_key(&name)) {
            *self.named.entry(name).or_default() += count;
        }
    }

    fn note(&self, one: &str, many: &str) -> Option<String> {
        let counted = |(name, count): (&String, &u64)| {
            if *count > 1 { format!("{name} ({count})") } else { name.clone() }
        };
        let mut names: Vec<String> = self.named.iter().map(counted).collect();
        names.extend((self.named.values().sum::<u64>() < self.total).then(|| "others".into()));
        let things = if self.total == 1 { one } else { many };
        (self.total > 0).then(|| format!("passed over {} {things}: {}", self.total, names.join(", ")))
    }
}

impl Reader {
    /// What the user should know about the files so far. None of it is an error.
    pub fn notes(&self) -> Vec<String> {
        let missing = self.sub_agents.missing();
        let missing = (missing > 0).then(|| {
            let agents = if missing == 1 { "1 sub-agent is".into() } else { format!("{missing} sub-agents are") };
            format!("{agents} in files that were not given; name the folder that holds the history to include them")
        });
        let other_files = self.other_files.note("file that holds no run", "files that hold no run");
        [self.skipped.note("record", "records"), other_files, missing].into_iter().flatten().collect()
    }

    pub(super) fn skip_file(&mut self, name: &str) {
        self.other_files.add(name, 1);
    }
}

/// Takes what one record gives.
pub(super) struct Output<'a> {
    pub(super) line: u64,
    /// The record's place in the array, if it is in one.
    pub(super) item: Option<u64>,
    pub(super) ready: &'a mut Ready,
    pub(super) reader: &'a mut Reader,
}

impl Output<'_> {
    pub(super) fn events(&mut self, events: Vec<Event>) {
        if self.ready.is_empty() && events.len() > self.ready.capacity() {
            // This reuses the list's memory, which for a whole history is much.
            *self.ready = events.into_iter().map(Ok).collect::<Vec<_>>().into();
        } else {
            self.ready.extend(events.into_iter().map(Ok));
        }
    }

    pub(super) fn spans(&mut self, spans: Result<Spans, OtlpError>) {
        match spans {
            Ok(Spans { sent, rejected, reason }) => {
                self.events(sent.into_iter().map(Sent::into_event).collect());
                if let Some(reason) = reason {
                    self.reject(format!("{rejected} of its spans could not be read: {reason}"));
                }
            }
            Err(error) => self.reject(error),
        }
    }

    pub(super) fn logs(&mut self, logs: Result<Logs, OtlpError>) {
        self.reader.skipped.add("log record of no step", logs.as_ref().map_or(0, |logs| logs.dropped));
        self.spans(logs.map(|logs| logs.kept));
    }

    /// Counts something that gives no step, and is no error.
    pub(super) fn skip(&mut self, what: &str) {
        self.reader.skipped.add(what, 1);
    }

    pub(super) fn reject(&mut self, error: impl Display) {
        self.reject_at(self.line, self.with_item(error));
    }

    pub(super) fn reject_at(&mut self, line: u64, error: impl Display) {
        self.ready.push_back(Err(ReadError::Record { line, error: error.to_string() }));
    }

    pub(super) fn with_item(&self, error: impl Display) -> String {
        self.item.map_or_else(|| error.to_string(), |item| format!("item {item}: {error}"))
    }
}

/// The reader of a format in which many records make one run.
pub(super) trait Stream {
    /// Offered each record first, before it is parsed. Returns whether it took it.
    fn try_add(&mut self, _text: &str, _output: &mut Output<'_>) -> bool {
        false
    }

    /// Offered a record of its own format, or of none. Returns whether it took it.
    fn add(&mut self, text: &str, _fields: &Fields<'_>, output: &mut Output<'_>) -> bool {
        self.try_add(text, output)
    }

    /// Writes out all that it holds.
    fn finish(&mut self, output: &mut Output<'_>);

    /// Whether its files also hold records of other kinds, which are then counted and not rejected.
    fn has_other_records(&self) -> bool {
        true
    }
}
