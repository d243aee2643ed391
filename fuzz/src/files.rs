//! Files of every format that is read, and the chains that they give.

use reach_analysis::read::{self, ReadError};
use reach_schemas::{Event, Json};

/// The reader takes this much at a time.
const CHUNK_BYTES: usize = 256 << 10;

pub(crate) fn check(input: &[u8]) {
    let (events, errors) = read_all(input);
    for event in &events {
        // `reach import` sends what it has read as events.
        assert_eq!(&Event::parse(Json::of(event).get()).unwrap(), event);
    }
    let is_plain = |text: &&str| !text.contains(|letter: char| letter.is_control() && letter != '\n');
    if let Some(text) = str::from_utf8(input).ok().filter(is_plain) {
        if errors.is_empty() {
            assert_eq!(read_all(crate::saved_on_windows(text).as_bytes()), (events.clone(), vec![]));
        }
        // Padding is slow to read, so only some inputs get it.
        if crc32fast::hash(input).is_multiple_of(64) {
            let padded = " ".repeat(CHUNK_BYTES - text.len().min(CHUNK_BYTES) / 2) + text;
            assert_eq!(read_all(padded.as_bytes()), (events.clone(), errors), "where a chunk ends matters");
        }
    }
    for chain in reach_analysis::chains(events) {
        reach_analysis::summary(&chain);
        assert_eq!(reach_analysis::diff(&chain, &chain).first, None);
    }
}

fn read_all(input: &[u8]) -> (Vec<Event>, Vec<ReadError>) {
    let mut errors = Vec::new();
    let events = read::events(input).filter_map(|read| read.map_err(|error| errors.push(error)).ok());
    (events.collect(), errors)
}
