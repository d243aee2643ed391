//! The origin tracker. It is told of a run as it happens, and answers from earlier steps alone.
//!
//! A value keeps the origin that it had when a call first used it, or text around it. So a result that echoes an
//! argument, or reads it back later, cannot vouch for it. Only the user can.

use foldhash::HashMap;
use reach_schemas::Json;
use reach_schemas::origin::{Origin, OriginKind};

use super::index::PhraseIndex;
use super::words::{host_of, phrase, whole};
use crate::leaves::{self, Leaf, LeafKind};

/// The memory for calls and results, and as much again for the user's words.
const MAX_BYTES: usize = 24 << 20;
/// How many words may be compared in all, which only text made of very few distinct words comes near.
const MAX_WORK: u64 = 200_000_000;

/// Where some text was seen.
#[derive(Debug, Clone)]
enum Place {
    Message(usize),
    Result { step: usize, path: Box<str> },
}

/// What one trace has seen.
#[derive(Debug, Default)]
pub struct Tracker {
    /// In the order seen. The indexes hold places in this list.
    places: Vec<Place>,
    path_bytes: usize,
    user_words: PhraseIndex,
    system_words: PhraseIndex,
    /// The whole fields of trusted results.
    fields: HashMap<u64, u32>,
    text: PhraseIndex,
    /// Calls' arguments, each with how many places had been seen by then.
    arguments: PhraseIndex,
    work: u64,
    has_missed_text: bool,
}

impl Tracker {
    /// Notes the user's own words. `message` is their place in the conversation.
    pub fn user_said(&mut self, message: usize, text: &str) {
        if let Some(place) = self.place_for_prompt(message) {
            self.user_words.add(&phrase(text), place);
        }
    }

    /// Notes the system prompt, which vouches for a value as the user does.
    pub fn system_said(&mut self, message: usize, text: &str) {
        if let Some(place) = self.place_for_prompt(message) {
            self.system_words.add(&phrase(text), place);
        }
    }

    /// Notes words that a program wrote in the user's place. They vouch for nothing.
    pub fn relayed(&mut self, message: usize, text: &str) {
        if self.has_room() {
            let place = self.add_place(Place::Message(message));
            self.text.add(&phrase(text), place);
        }
    }

    /// Notes a call, and returns the origin of each text and number in its arguments.
    ///
    /// Once [`is_limited`](Self::is_limited), a value that was not found is left out, since it may have been seen.
    pub fn called(&mut self, args: &Json) -> Vec<Origin> {
        let mut origins = Vec::new();
        leaves::for_each(args, |leaf| {
            let words = if leaf.is_value() && self.work < MAX_WORK { phrase(leaf.text) } else { Vec::new() };
            if words.is_empty() {
                return;
            }
            let mut origin = self.origin_of(&words);
            if origin.from == OriginKind::Nowhere {
                let host = host_of(leaf.text).map(|host| self.origin_of(&phrase(host)));
                origin.host = host.filter(|host| host.from != OriginKind::Nowhere).map(Box::new);
            }
            if origin.from != OriginKind::Nowhere || origin.host.is_some() || !self.is_limited() {
                origins.push(Origin { arg: leaf.path.into(), ..origin });
            }
            if self.has_room() {
                self.arguments.add(&words, self.places.len() as u32);
            }
        });
        origins
    }

    /// Notes a result. No field of an `untrusted` one vouches for a value.
    pub fn returned(&mut self, step: usize, result: &Json, untrusted: bool) {
        if self.has_room() {
            leaves::for_each(result, |leaf| self.add_leaf(step, leaf, untrusted));
        }
    }

    /// Whether it has passed its limits, and so may not know a value that the trace has seen.
    pub fn is_limited(&self) -> bool {
        self.has_missed_text || self.work >= MAX_WORK
    }

    fn add_leaf(&mut self, step: usize, leaf: Leaf<'_>, untrusted: bool) {
        if leaf.kind == LeafKind::Bool || !self.has_room() {
            return;
        }
        let words = phrase(leaf.text);
        let is_known_field = self.fields.contains_key(&whole(&words));
        if words.is_empty() || is_known_field {
            return;
        }
        self.path_bytes += leaf.path.len();
        let place = self.add_place(Place::Result { step, path: leaf.path.into() });
        if !untrusted {
            self.fields.insert(whole(&words), place);
        }
        if untrusted || words.len() > 1 {
            self.text.add(&words, place);
        }
    }

    fn origin_of(&mut self, words: &[u64]) -> Origin {
        let work = &mut self.work;
        let said = self.user_words.find(words, work).or_else(|| self.system_words.find(words, work));
        if let Some(place) = said {
            return self.origin_at(OriginKind::User, place);
        }
        let first_used = self.arguments.find(words, work).unwrap_or(u32::MAX);
        let is_earlier = |place: &u32| *place < first_used;
        if let Some(place) = self.fields.get(&whole(words)).copied().filter(is_earlier) {
            return self.origin_at(OriginKind::Field, place);
        }
        let in_text = self.text.find(words, work).filter(is_earlier);
        in_text.map(|place| self.origin_at(OriginKind::Text, place)).unwrap_or_default()
    }

    fn origin_at(&self, from: OriginKind, place: u32) -> Origin {
        let origin = Origin { from, ..Origin::default() };
        match self.places.get(place as usize) {
            Some(Place::Message(message)) => Origin { message: Some(*message), ..origin },
            Some(Place::Result { step, path }) => {
                Origin { step: Some(*step), path: Some(path.to_string()), ..origin }
            }
            None => origin,
        }
    }

    fn add_place(&mut self, place: Place) -> u32 {
        self.places.push(place);
        self.places.len() as u32 - 1
    }

    fn place_for_prompt(&mut self, message: usize) -> Option<u32> {
        let fits = self.user_words.bytes() + self.system_words.bytes() < MAX_BYTES;
        self.has_missed_text |= !fits;
        fits.then(|| self.add_place(Place::Message(message)))
    }

    /// Once there is none, there never is again: a result may not be noted unless the arguments before it were.
    fn has_room(&mut self) -> bool {
        let places = size_of_val(self.places.as_slice()) + self.path_bytes;
        let fields = self.fields.len() * size_of::<(u64, u32)>();
        self.has_missed_text |= places + fields + self.text.bytes() + self.arguments.bytes() >= MAX_BYTES;
        !self.is_limited()
    }
}
