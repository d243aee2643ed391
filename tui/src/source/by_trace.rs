//! Gathers the events of each trace, in memory that grows only with the number of traces.
//!
//! Whenever enough events are held, they go to a nameless temporary file, those of each trace together.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use reach_analysis::Analyser;
use reach_analysis::passing::PassingByTask;
use reach_schemas::verdict::VERDICT_FIELD;
use reach_schemas::{Chain, Event, EventKind};

const HELD_BYTES: usize = 32 << 20;

/// Events on their way to be chains, one trace at a time.
pub struct ByTrace {
    /// In order of first appearance.
    traces: Vec<Trace>,
    number_by_id: HashMap<String, usize>,
    admin: Vec<Event>,
    /// The numbers of the traces that have lines in memory, and the size of those lines.
    holding: Vec<usize>,
    held_bytes: usize,
    max_held_bytes: usize,
    file: Option<File>,
    file_bytes: u64,
    failure: Option<io::Error>,
}

#[derive(Default)]
struct Trace {
    /// Where its earlier events are in the file, as JSON lines.
    written: Vec<Range<u64>>,
    held: Vec<u8>,
    has_verdict: bool,
}

impl Default for ByTrace {
    fn default() -> Self {
        Self::holding(HELD_BYTES)
    }
}

impl Extend<Event> for ByTrace {
    /// A failure is reported by [`Self::for_each_chain`].
    fn extend<T: IntoIterator<Item = Event>>(&mut self, events: T) {
        if self.failure.is_none() {
            self.failure = events.into_iter().try_for_each(|event| self.push(event)).err();
        }
    }
}

impl ByTrace {
    fn holding(max_held_bytes: usize) -> Self {
        let (traces, number_by_id, admin, holding) = Default::default();
        Self {
            traces,
            number_by_id,
            admin,
            holding,
            held_bytes: 0,
            max_held_bytes,
            file: None,
            file_bytes: 0,
            failure: None,
        }
    }

    fn push(&mut self, event: Event) -> io::Result<()> {
        if event.kind == EventKind::Admin {
            self.admin.push(event);
            return Ok(());
        }
        let number = *self.number_by_id.entry(event.trace_id.clone()).or_insert(self.traces.len());
        self.traces.resize_with(self.number_by_id.len(), Trace::default);
        let trace = &mut self.traces[number];
        trace.has_verdict |= event.extra.contains_key(VERDICT_FIELD);
        let before = trace.held.len();
        self.holding.extend((before == 0).then_some(number));
        serde_json::to_writer(&mut trace.held, &event)?;
        trace.held.push(b'\n');
        self.held_bytes += trace.held.len() - before;
        if self.held_bytes > self.max_held_bytes { self.write_held() } else { Ok(()) }
    }

    fn write_held(&mut self) -> io::Result<()> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let mut out = io::BufWriter::new(self.file.insert(file));
        for number in self.holding.drain(..) {
            let (trace, start) = (&mut self.traces[number], self.file_bytes);
            let lines = std::mem::take(&mut trace.held);
            out.write_all(&lines)?;
            self.file_bytes += lines.len() as u64;
            trace.written.push(start..self.file_bytes);
        }
        self.held_bytes = 0;
        out.flush()
    }

    /// Visits the same chains as [`Analyser::chains`] gives, in the same order.
    pub fn for_each_chain<E: From<io::Error>>(
        mut self,
        analyser: &Analyser,
        mut visit: impl FnMut(Chain) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Some(cause) = self.failure.take() {
            let advice = "set TMPDIR to a folder with room for the events";
            return Err(io::Error::new(
                cause.kind(),
                format!("cannot write a temporary file: {cause}; {advice}"),
            )
            .into());
        }
        let fold = analyser.folding(&self.admin);
        let mut passing = PassingByTask::default();
        for trace in self.traces.iter().filter(|trace| trace.has_verdict) {
            passing.extend(fold(self.events_of(trace)?).as_ref());
        }
        let compare = passing.comparing();
        for trace in &self.traces {
            if let Some(mut chain) = fold(self.events_of(trace)?) {
                compare(&mut chain);
                visit(chain)?;
            }
        }
        Ok(())
    }

    fn events_of(&self, trace: &Trace) -> io::Result<Vec<Event>> {
        let (mut events, mut lines) = (Vec::new(), Vec::new());
        let mut parse = |lines: &[u8]| {
            serde_json::Deserializer::from_slice(lines)
                .into_iter()
                .try_for_each(|event| event.map(|it| events.push(it)))
        };
        for (range, file) in trace.written.iter().zip(self.file.iter().cycle()) {
            lines.resize((range.end - range.start) as usize, 0);
            file.read_exact_at(&mut lines, range.start)?;
            parse(&lines)?;
        }
        parse(&trace.held)?;
        Ok(events)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_chains_are_those_of_a_file_that_is_held_whole() {
        let event = |n: u64| {
            let trace_id = format!("t{}", n % 70);
            let event = match n {
                ..300 => {
                    json!({"trace_id": trace_id, "tool": "order.refund", "input_snapshot": {"to": n % 70 / 35}})
                }
                _ => {
                    json!({"trace_id": trace_id, "tool": "verdict", "kind": "verdict", "task": "a", "verdict": n % 70 >= 35})
                }
            };
            Event::parse(&event.to_string()).unwrap()
        };
        let (analyser, mut by_trace, mut chains) = (Analyser::default(), ByTrace::holding(2000), Vec::new());
        by_trace.extend((0..370).map(event));
        assert!(by_trace.file_bytes > 10_000);
        let keep = |chain| {
            chains.push(chain);
            io::Result::Ok(())
        };
        by_trace.for_each_chain(&analyser, keep).unwrap();
        assert!(chains[0].nearest_passing.is_some());
        assert_eq!(chains, analyser.chains((0..370).map(event)));
    }
}
