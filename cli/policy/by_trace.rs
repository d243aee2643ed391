//! Gathers the events of each trace, in memory that does not grow with their number.
//!
//! Events that do not fit are dealt by trace into nameless temporary files, and each file is then gathered alike.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};

use anyhow::Context;
use reach_schemas::Event;

/// How much JSON text is held at once. As steps it takes about five times as much memory.
const HELD_BYTES: usize = 16 << 20;
/// What an event is taken to weigh without its values.
const FIELD_BYTES: usize = 400;
/// With [`MAX_DEALS`], it stays within the 256 open files that macOS allows.
const FILES: usize = 64;
/// What is still too large after this many deals is one trace, which is held whole.
const MAX_DEALS: usize = 3;

pub(super) struct ByTrace {
    held: Vec<Event>,
    bytes: usize,
    max_bytes: usize,
    deals: usize,
    files: Vec<BufWriter<File>>,
    dealer: RandomState,
}

impl Default for ByTrace {
    fn default() -> Self {
        Self::new(HELD_BYTES, 0)
    }
}

impl ByTrace {
    fn new(max_bytes: usize, deals: usize) -> Self {
        Self { held: Vec::new(), bytes: 0, max_bytes, deals, files: Vec::new(), dealer: RandomState::new() }
    }

    pub(super) fn push(&mut self, event: Event) -> anyhow::Result<()> {
        let values = [&event.input_snapshot, &event.output_snapshot].into_iter().flatten();
        let values =
            values.chain(event.decision.as_ref().map(|decision| &decision.json)).chain(event.extra.values());
        self.bytes += FIELD_BYTES + values.map(|value| value.get().len()).sum::<usize>();
        self.held.push(event);
        if self.bytes > self.max_bytes && self.deals < MAX_DEALS {
            self.deal()
                .context("cannot write a temporary file; set TMPDIR to a folder with room for the calls")?;
        }
        Ok(())
    }

    fn deal(&mut self) -> std::io::Result<()> {
        while self.files.len() < FILES {
            self.files.push(BufWriter::new(tempfile::tempfile()?));
        }
        for event in self.held.drain(..) {
            let file = &mut self.files[self.dealer.hash_one(&event.trace_id) as usize % FILES];
            serde_json::to_writer(&mut *file, &event)?;
            file.write_all(b"\n")?;
        }
        Ok(())
    }

    /// Hands over the events in batches of whole traces. Those of a trace keep their order.
    pub(super) fn finish(self, visit: &mut dyn FnMut(Vec<Event>)) -> anyhow::Result<()> {
        let mut dealt = Vec::new();
        for file in self.files {
            let mut file = file.into_inner()?;
            if file.stream_position()? > 0 {
                file.rewind()?;
                dealt.push(file);
            }
        }
        visit(self.held);
        for file in dealt {
            let mut part = Self::new(self.max_bytes, self.deals + 1);
            for line in BufReader::new(file).lines() {
                part.push(Event::parse(&line?)?)?;
            }
            part.finish(visit)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn batches_are_small_and_hold_whole_traces_in_order() {
        let mut gathered = ByTrace::new(20 * FIELD_BYTES, 0);
        for seq in 0..3000 {
            let trace = if seq % 100 == 0 { "long".into() } else { format!("t{}", seq % 700) };
            gathered.push(Event { seq: Some(seq), ..Event::new(trace, "shop.get") }).unwrap();
        }
        let (mut batch_of_trace, mut batches, mut events) = (BTreeMap::new(), 0, 0);
        let mut check = |batch: Vec<Event>| {
            (batches, events) = (batches + 1, events + batch.len());
            assert!(batch.is_sorted_by_key(|event| event.seq));
            assert!(batch.len() <= 20 || batch.iter().any(|event| event.trace_id == "long"));
            for event in batch {
                assert_eq!(*batch_of_trace.entry(event.trace_id).or_insert(batches), batches);
            }
        };
        gathered.finish(&mut check).unwrap();
        assert_eq!(events, 3000);
    }
}
