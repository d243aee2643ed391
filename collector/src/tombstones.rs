//! Remembers what was erased, by keyed hash, so that late and resent copies arrive erased.
//!
//! The key and the hashes stay in this collector's data folder. Neither the log nor ClickHouse has them, so
//! nobody who reads those can test whether a given person was erased.

use std::collections::HashMap;
use std::path::PathBuf;
use std::{fs, io};

use hmac::{Hmac, KeyInit, Mac};
use jiff::SignedDuration;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use reach_ledger::{Draft, Record};
use reach_schemas::Timestamp;
use reach_schemas::private_files::write_private;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

pub(crate) const PEER_PATH: &str = "/api/peer/audit/tombstones";

/// A run may go on after its erasure, and its spans repeat what was said before. After this long it is a new run.
const LONGEST_RUN: SignedDuration = SignedDuration::from_hours(24);

/// So many of each kind fit in one request to another collector.
const PER_PIECE: usize = 50_000;

/// What one erasure leaves to remember.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Erased {
    pub(crate) at: Timestamp,
    pub(crate) user: Option<String>,
    /// With a user, their traces; without, traces that were erased whole.
    pub(crate) traces: Vec<String>,
    /// Single events, by `Record::fingerprint`.
    pub(crate) events: Vec<u64>,
    /// Each approver whose name went, after the trace that it went from.
    pub(crate) approvers: Vec<(String, String)>,
}

impl Erased {
    /// The same, in at least one piece.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = Self> {
        fn piece<T: Clone>(all: &[T], number: usize) -> Vec<T> {
            all.chunks(PER_PIECE).nth(number).unwrap_or_default().into()
        }
        let longest = self.traces.len().max(self.events.len()).max(self.approvers.len());
        (0..longest.div_ceil(PER_PIECE).max(1)).map(|number| Self {
            at: self.at,
            user: self.user.clone(),
            traces: piece(&self.traces, number),
            events: piece(&self.events, number),
            approvers: piece(&self.approvers, number),
        })
    }
}

#[derive(Clone, Copy)]
enum Kind {
    User = 1,
    TraceOfUser = 2,
    WholeTrace = 3,
    Event = 4,
    ApproverInTrace = 5,
}

#[derive(Clone, Serialize, Deserialize)]
struct Marks {
    #[serde(with = "hex")]
    key: [u8; 32],
    /// When each was last erased.
    erased_at: HashMap<u64, Timestamp>,
    /// How many times since the start a removal has begun, or has been carried out.
    #[serde(skip)]
    removals: u64,
}

pub(crate) struct Tombstones {
    path: PathBuf,
    keyed: Hmac<Sha256>,
    marks: RwLock<Marks>,
    writing: Mutex<()>,
}

impl Tombstones {
    pub(crate) fn open(path: PathBuf) -> io::Result<Self> {
        let marks = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Marks { key: rand::random(), erased_at: HashMap::new(), removals: 0 }
            }
            read => serde_json::from_slice(&read?)?,
        };
        let keyed = Hmac::new_from_slice(&marks.key).map_err(io::Error::other)?;
        Ok(Self { path, keyed, marks: RwLock::new(marks), writing: Mutex::new(()) })
    }

    fn mark(&self, kind: Kind, value: impl AsRef<[u8]>) -> u64 {
        let digest =
            self.keyed.clone().chain_update([kind as u8]).chain_update(value).finalize().into_bytes();
        u64::from_be_bytes(digest.first_chunk().copied().unwrap_or_default())
    }

    /// Returns once they are on disk. Even with none, no turn stored before this is a base of any after it. Blocks.
    pub(crate) fn add(&self, erased: &Erased) -> io::Result<()> {
        let trace_kind = if erased.user.is_some() { Kind::TraceOfUser } else { Kind::WholeTrace };
        let new = (erased.user.iter().map(|user| self.mark(Kind::User, user)))
            .chain(erased.traces.iter().map(|trace| self.mark(trace_kind, trace)))
            .chain(erased.events.iter().map(|event| self.mark(Kind::Event, event.to_be_bytes())))
            .chain(
                erased
                    .approvers
                    .iter()
                    .map(|(trace, name)| self.mark(Kind::ApproverInTrace, pair(trace, name))),
            );
        let _writing = self.writing.lock();
        let mut new = new.map(|mark| (mark, erased.at)).peekable();
        if new.peek().is_none() {
            self.marks.write().removals += 1;
            return Ok(());
        }
        let mut marks = self.marks.read().clone();
        marks.erased_at.extend(new);
        write_private(&self.path, &serde_json::to_vec(&marks)?)?;
        marks.removals += 1;
        *self.marks.write() = marks;
        Ok(())
    }

    pub(crate) fn has_user(&self, user: &str) -> bool {
        self.marks.read().erased_at.contains_key(&self.mark(Kind::User, user))
    }

    /// Nothing is added until the result is dropped.
    pub(crate) fn read(&self) -> CurrentTombstones<'_> {
        CurrentTombstones { tombstones: self, marks: self.marks.read() }
    }
}

pub(crate) struct CurrentTombstones<'a> {
    tombstones: &'a Tombstones,
    marks: RwLockReadGuard<'a, Marks>,
}

impl CurrentTombstones<'_> {
    pub(crate) fn removals(&self) -> u64 {
        self.marks.removals
    }

    fn erased_at(&self, kind: Kind, value: &[u8]) -> Option<&Timestamp> {
        self.marks.erased_at.get(&self.tombstones.mark(kind, value))
    }

    /// Takes from an arriving event whatever was erased before it came.
    pub(crate) fn withhold_erased(&self, draft: &mut Draft) {
        let record = draft.record();
        let is_covered = self.covers(record);
        if !record.approver.is_empty()
            && (self.covers_approver(record) || (is_covered && record.approver == record.user_id))
        {
            draft.withhold_approver();
        }
        if is_covered {
            draft.withhold();
        }
    }

    fn covers_approver(&self, record: &Record) -> bool {
        let Record { trace_id, approver, .. } = record;
        let erased_at = |kind, value: &[u8]| self.erased_at(kind, value);
        let is_own_trace = || {
            erased_at(Kind::TraceOfUser, trace_id.as_bytes()).is_some_and(|&at| is_of_erased_run(record, at))
        };
        erased_at(Kind::User, approver.as_bytes()).is_some_and(|&at| is_late(record, at) || is_own_trace())
            || erased_at(Kind::ApproverInTrace, &pair(trace_id, approver))
                .is_some_and(|&at| is_of_erased_run(record, at))
    }

    /// Whether an arriving event is a copy of erased data. What an erased user does later is recorded as usual.
    fn covers(&self, record: &Record) -> bool {
        if self.marks.erased_at.is_empty() || record.kind == reach_schemas::EventKind::Admin {
            return false;
        }
        let erased_at = |kind, value: &[u8]| self.erased_at(kind, value);
        let has_trace = |kind| {
            erased_at(kind, record.trace_id.as_bytes()).is_some_and(|&at| is_of_erased_run(record, at))
        };
        let is_of_erased_user = match record.user_id.as_bytes() {
            [] => has_trace(Kind::TraceOfUser),
            user => erased_at(Kind::User, user)
                .is_some_and(|&at| is_late(record, at) || has_trace(Kind::TraceOfUser)),
        };
        is_of_erased_user
            || has_trace(Kind::WholeTrace)
            || erased_at(Kind::Event, &record.fingerprint().to_be_bytes()).is_some()
    }
}

/// Whether an event began before an erasure. One with no time cannot be told from such an event.
fn is_late(record: &Record, erased_at: Timestamp) -> bool {
    !record.timed || record.time <= erased_at
}

/// Whether an event of an erased trace belongs to what was erased. A call that a router decides afterwards does not:
/// it holds only its own data, and must be on record.
fn is_of_erased_run(record: &Record, erased_at: Timestamp) -> bool {
    is_late(record, erased_at) || (!record.routed && record.time.duration_since(erased_at) < LONGEST_RUN)
}

/// Two texts as bytes that no other two share: 0xFF is never part of UTF-8.
fn pair(first: &str, second: &str) -> Vec<u8> {
    [first.as_bytes(), &[0xFF], second.as_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use reach_ledger::Sender;
    use reach_schemas::Event;

    use super::*;

    #[test]
    fn late_copies_are_covered_and_new_activity_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("tombstones.json");
        let at = "2027-02-01T00:00:00Z".parse().unwrap();
        let erased =
            Erased { at, user: Some("alice".into()), traces: vec!["hers".into()], ..Erased::default() };
        Tombstones::open(path.clone()).unwrap().add(&erased).unwrap();
        assert!(!fs::read_to_string(&path).unwrap().contains("alice"));

        let tombstones = Tombstones::open(path).unwrap();
        let tombstones = tombstones.read();
        let (before, after) = (Some("2027-01-01T00:00:00Z"), Some("2027-02-01T01:00:00Z"));
        for (trace, user, time, expected) in [
            ("new", Some("alice"), before, true),
            ("new", Some("alice"), None, true),
            ("hers", Some("alice"), after, true),
            ("hers", None, after, true),
            ("new", Some("alice"), after, false),
            ("hers", Some("alice"), Some("2027-03-01T00:00:00Z"), false),
            ("hers", Some("bob"), before, false),
        ] {
            let time = time.map(|time| time.parse().unwrap());
            let event = Event { user_id: user.map(Into::into), time, ..Event::new(trace, "tool") };
            let routed = Draft::new(event.clone(), Sender::routing("gateway"));
            assert_eq!(
                tombstones.covers(routed.record()),
                expected && time != after.map(|time| time.parse().unwrap())
            );
            assert_eq!(
                tombstones.covers(Draft::new(event, Sender::ingesting("app")).record()),
                expected,
                "{trace} {user:?} {time:?}"
            );
        }
    }
}
