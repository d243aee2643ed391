//! Deduplication: remembers the latest events, so that a resend of one makes no second row.

use foldhash::HashSet;
use reach_ledger::{Draft, Record};
use xxhash_rust::xxh3::xxh3_64;

/// A resend is dropped while fewer than this many leaves have followed its original. A later one is stored
/// again, and queries drop the duplicate.
pub(crate) const RESEND_WINDOW: usize = 400_000;

/// A hash of the sender, the trace and the event's id, which SQL can compute too; then the fingerprint.
pub(crate) type ResendKey = (u64, u64);

/// `None` for an event without an id, which is new each time.
pub(super) fn key_of(record: &Record) -> Option<ResendKey> {
    let Record { sender, trace_id, event_id, .. } = record;
    let ids = || [sender.as_str(), trace_id, event_id].join("\0");
    (!event_id.is_empty()).then(|| (xxh3_64(ids().as_bytes()), record.fingerprint()))
}

/// An event that is ready for the log, with all the hashing that needs no lock done.
pub(crate) struct KeyedDraft {
    pub(crate) draft: Draft,
    key: Option<ResendKey>,
}

impl KeyedDraft {
    pub(crate) fn never_resent(draft: Draft) -> Self {
        Self { draft, key: None }
    }
}

impl From<Draft> for KeyedDraft {
    fn from(draft: Draft) -> Self {
        Self { key: key_of(draft.record()), draft }
    }
}

/// Two generations, of which the older is dropped when the newer is full.
#[derive(Default)]
pub(super) struct Window {
    newer: HashSet<ResendKey>,
    older: HashSet<ResendKey>,
}

impl Window {
    /// The draft, unless it is a resend.
    pub(super) fn admit(&mut self, KeyedDraft { draft, key }: KeyedDraft) -> Option<Draft> {
        let Some(key @ (ids, _)) = key else { return Some(draft) };
        // An erased row has no fingerprint left, and a copy that arrives erased adds nothing to it.
        let repeats_erased = draft.record().payload.is_empty() && self.contains((ids, 0));
        if repeats_erased || self.contains(key) {
            return None;
        }
        if self.newer.len() >= RESEND_WINDOW {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        self.newer.insert(key);
        Some(draft)
    }

    /// Notes an event from before this start.
    pub(super) fn recall(&mut self, key: Option<ResendKey>) {
        self.older.extend(key);
    }

    fn contains(&self, key: ResendKey) -> bool {
        self.newer.contains(&key) || self.older.contains(&key)
    }
}

#[cfg(test)]
mod tests {
    use reach_schemas::Event;

    use super::*;

    fn keyed_draft(sender: &str, event_id: Option<&str>, tool: &str) -> KeyedDraft {
        let event = Event { event_id: event_id.map(Into::into), ..Event::new("tr", tool) };
        Draft::new(event, reach_ledger::Sender::ingesting(sender)).into()
    }

    #[test]
    fn only_the_same_sender_id_and_content_is_a_resend() {
        let mut window = Window::default();
        assert!(window.admit(keyed_draft("app", Some("1"), "get")).is_some());
        assert!(window.admit(keyed_draft("app", Some("1"), "get")).is_none());
        for other in [
            keyed_draft("web", Some("1"), "get"),
            keyed_draft("app", Some("2"), "get"),
            keyed_draft("app", Some("1"), "put"),
        ] {
            assert!(window.admit(other).is_some());
        }
        assert!((0..2).all(|_| window.admit(keyed_draft("app", None, "get")).is_some()));
    }
}
