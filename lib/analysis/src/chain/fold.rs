//! Sorts events into steps: resends are dropped, conflicts are set aside, and the events of an action unite.

use foldhash::{HashMap, HashMapExt};
use reach_schemas::event::{Receipt, RecordedBy};
use reach_schemas::{Event, Timestamp};
use xxhash_rust::xxh3::xxh3_64;

use super::step::{self, Draft};

/// The events of one step.
pub(super) struct Group {
    pub(super) events: Vec<Event>,
    /// Later events that had the id of one of those, and other content.
    pub(super) conflicts: Vec<Event>,
    /// The time of the last event to arrive before these that had one.
    pub(super) time_at_arrival: Option<Timestamp>,
}

/// What becomes of an event.
#[derive(Clone, Copy)]
enum Fate {
    Resend,
    Joins(usize),
    ConflictsIn(usize),
}

impl Fate {
    fn group(&self) -> Option<usize> {
        match *self {
            Self::Resend => None,
            Self::Joins(group) | Self::ConflictsIn(group) => Some(group),
        }
    }
}

/// One draft a step, in order of first arrival.
///
/// A group is drafted as soon as it is whole. Events are large, so holding every group would double the memory.
pub(super) fn drafts(mut events: Vec<Event>) -> Vec<Draft> {
    // A receipt is not content, so it is set aside while events are compared.
    let receipts: Vec<_> = events.iter_mut().map(|event| event.receipt.take()).collect();
    let fates = fates(&events, &receipts);
    // For each group, how many of its events are still to come.
    let mut to_come = vec![0_usize; fates.iter().filter_map(Fate::group).max().map_or(0, |last| last + 1)];
    fates.iter().filter_map(Fate::group).for_each(|group| to_come[group] += 1);
    let mut drafts: Vec<Draft> = to_come.iter().map(|_| Draft::default()).collect();
    let mut unfinished: HashMap<usize, Group> = HashMap::default();
    let mut time_at_arrival = None;
    for ((mut event, receipt), fate) in events.into_iter().zip(receipts).zip(fates) {
        let Some(number) = fate.group() else { continue };
        event.receipt = receipt;
        let joins = matches!(fate, Fate::Joins(_));
        time_at_arrival = event.time.filter(|_| joins).or(time_at_arrival);
        let new =
            || Group { events: Vec::with_capacity(to_come[number]), conflicts: Vec::new(), time_at_arrival };
        let mut group = unfinished.remove(&number).unwrap_or_else(new);
        if joins { &mut group.events } else { &mut group.conflicts }.push(event);
        to_come[number] -= 1;
        match to_come[number] {
            0 => drafts[number] = step::draft(group),
            _ => drop(unfinished.insert(number, group)),
        }
    }
    drafts
}

fn fates(events: &[Event], receipts: &[Option<Receipt>]) -> Vec<Fate> {
    let mut first_with_id: HashMap<_, &Event> = HashMap::with_capacity(events.len());
    let mut other_contents = foldhash::HashSet::default();
    let mut group_of_event = HashMap::with_capacity(events.len());
    let mut group_of_action: HashMap<&str, usize> = HashMap::default();
    let mut group_count = 0;
    let mut fates = Vec::with_capacity(events.len());
    for (event, receipt) in events.iter().zip(receipts) {
        let sender = receipt.as_ref().map(|receipt| receipt.sender.as_str());
        let action = event.action_id.as_deref();
        let identity = event.event_id.as_deref().map(|id| (sender, action, id));
        if let Some(identity @ (.., id)) = identity {
            // A span that two keys sent is one step. But whose word an action's event is decides its state, and
            // no copy may stand in for a router's record.
            let is_claim = receipt.as_ref().is_some_and(|receipt| receipt.recorded_by == RecordedBy::Sender);
            let copy_of = (sender.filter(|_| action.is_some() || !is_claim), id);
            let first = *first_with_id.entry(copy_of).or_insert(event);
            let content = || xxh3_64(&serde_json::to_vec(event).unwrap_or_default());
            if !std::ptr::eq(first, event) && (first == event || !other_contents.insert((copy_of, content())))
            {
                fates.push(Fate::Resend);
                continue;
            }
            if let Some(group) = group_of_event.get(&identity) {
                fates.push(Fate::ConflictsIn(*group));
                continue;
            }
        }
        let group =
            action.map_or(group_count, |action| *group_of_action.entry(action).or_insert(group_count));
        group_count = group_count.max(group + 1);
        group_of_event.extend(identity.map(|identity| (identity, group)));
        fates.push(Fate::Joins(group));
    }
    fates
}
