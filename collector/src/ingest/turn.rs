//! Makes an event ready for the log: reads it, redacts it, and takes out the messages that are stored already.

use reach_analysis::read::{MessageList, Sent};
use reach_ledger::messages::{NewMessages, WholeText, is_piece, take_piece, take_whole_text};
use reach_schemas::limits::MAX_VALUE_BYTES;
use reach_schemas::{Event, Redactor};
use xxhash_rust::xxh3::Xxh3;

use super::bases::{Base, Bases, Digester, Prefix};

/// An event that is redacted and within its limits.
pub(super) struct Prepared {
    pub(super) event: Event,
    /// For a model's turn: what to store of its messages, and the base that it will be once it has its place.
    pub(super) turn: Option<(NewMessages, Box<Base>)>,
}

pub(super) struct Preparer<'a> {
    pub(super) redactor: &'a Redactor,
    pub(super) bases: &'a Bases,
    /// The earlier turns of the event's sender and trace.
    pub(super) earlier: &'a [Box<Base>],
    pub(super) removals: u64,
}

impl Preparer<'_> {
    /// The result reads the same whichever earlier turns are known.
    pub(super) fn prepare(&self, sent: Sent) -> Prepared {
        let Some(list) = sent.message_list() else { return self.prepare_whole(sent.into_event(), None) };
        let mut digester = self.bases.digester(&list.context);
        let base = self.find_base(&mut digester, list.text, |base| base.sent_list);
        let sent_list = digester.prefix();
        let quickly = base.and_then(|base| {
            self.prepare_rest(sent.event_after(&list, base.sent_list?.bytes)?, base, sent_list)
        });
        quickly.unwrap_or_else(|| self.prepare_whole(sent.into_event(), Some(sent_list)))
    }

    /// `event` has only the messages that follow those of `base`. `None` if it must be read whole after all.
    fn prepare_rest(&self, mut event: Event, base: &Base, sent_list: Prefix) -> Option<Prepared> {
        let sent_list = MessageList::can_follow(&event).then_some(sent_list);
        let may_echo_earlier = self.redactor.event(&mut event);
        event.cut_to_limits();
        let piece =
            take_piece(&mut event).filter(|_| !may_echo_earlier && self.owner_of(&event) == base.owner)?;
        let mut text = base.text.clone();
        text.push(piece.as_bytes());
        (text.prefix().bytes <= MAX_VALUE_BYTES).then(|| self.turn(event, Some(base), piece, text, sent_list))
    }

    fn prepare_whole(&self, mut event: Event, sent_list: Option<Prefix>) -> Prepared {
        let sent_list = sent_list.filter(|_| MessageList::can_follow(&event));
        // Later turns are then read whole too, so that the secret is masked wherever they repeat it.
        let may_echo_later = self.redactor.event(&mut event);
        event.cut_to_limits();
        let Some(mut whole) = take_whole_text(&mut event) else { return Prepared { event, turn: None } };
        let (owner, mut text) = (self.owner_of(&event), self.bases.digester(&[]));
        let base = self.find_base(&mut text, &whole, |base| {
            let prefix = base.text.prefix();
            (base.owner == owner && whole.get(prefix.bytes..).is_some_and(is_piece)).then_some(prefix)
        });
        whole.drain(..base.map_or(0, |base| base.text.prefix().bytes));
        self.turn(event, base, whole, text, sent_list.filter(|_| !may_echo_later))
    }

    fn find_base(
        &self,
        digester: &mut Digester,
        text: &str,
        of: impl Fn(&Base) -> Option<Prefix>,
    ) -> Option<&Base> {
        let candidates =
            self.earlier.iter().enumerate().filter_map(|(number, base)| Some((number, of(base)?)));
        self.earlier.get(digester.push_matching(text, candidates.collect())?).map(|base| &**base)
    }

    /// `text` has had the text of the base and the `piece`.
    fn turn(
        &self,
        event: Event,
        base: Option<&Base>,
        piece: String,
        text: Digester,
        sent_list: Option<Prefix>,
    ) -> Prepared {
        let mut stored_digest = base.map_or_else(Xxh3::new, |base| base.stored_digest.clone());
        stored_digest.update(piece.as_bytes());
        let whole = WholeText { bytes: text.prefix().bytes, digest: stored_digest.digest() };
        let (owner, removals) = (self.owner_of(&event), self.removals);
        let next = Base { place: Default::default(), owner, removals, text, stored_digest, sent_list };
        let messages = NewMessages { base: base.map(|base| base.place), text: piece, whole };
        Prepared { event, turn: Some((messages, Box::new(next))) }
    }

    /// Erasure and pinned keys go by these, so the turns of a thread agree on them.
    fn owner_of(&self, event: &Event) -> u128 {
        let [user, agent, scene] =
            [&event.user_id, &event.agent_id, &event.scene].map(|it| it.as_deref().unwrap_or(""));
        let mut digester = self.bases.digester(&[]);
        for name in [&event.trace_id, user, agent, scene] {
            digester.push(name.as_bytes());
            // No text has this byte.
            digester.push(&[0xFF]);
        }
        digester.prefix().digest
    }
}
