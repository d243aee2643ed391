//! The crate through its public interface.
#![cfg(test)]

mod cause;
mod chain;
mod conversation;
mod diff;
mod evaluations;
mod exports;
mod files;
mod frameworks;
mod histories;
mod logs;
mod loops;
mod origins;
mod passing;
mod spans;
mod transcripts;
mod usage;

use reach_analysis::read::{self, ReadError};
use reach_schemas::{Chain, Event, Timestamp};
use serde_json::{Value, json};

fn event(mut fields: Value) -> Event {
    fields.as_object_mut().unwrap().entry("trace_id").or_insert("t".into());
    Event::parse(&fields.to_string()).unwrap()
}

fn chain_of(events: impl IntoIterator<Item = Value>) -> Chain {
    reach_analysis::chain(events.into_iter().map(event).collect())
}

fn ok(tool: &str, args: Value, result: impl Into<Value>) -> Value {
    json!({"tool": tool, "input_snapshot": args, "output_snapshot": result.into()})
}

/// A model's turn that reads these words of the user.
fn said(words: &str) -> Value {
    json!({"tool": "model", "kind": "model", "input_snapshot": [{"role": "user", "content": words}]})
}

fn failed(tool: &str, args: Value, error: &str) -> Value {
    json!({"tool": tool, "input_snapshot": args, "error": error})
}

fn with(mut event: Value, more: Value) -> Value {
    event.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    event
}

fn second(count: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + count).unwrap()
}

fn read_all(bytes: impl AsRef<[u8]>) -> (Vec<Event>, Vec<ReadError>) {
    let (good, bad): (Vec<_>, Vec<_>) = read::events(bytes.as_ref()).partition(Result::is_ok);
    (good.into_iter().flatten().collect(), bad.into_iter().filter_map(Result::err).collect())
}

fn read_clean(bytes: impl AsRef<[u8]>) -> Vec<Event> {
    let (events, errors) = read_all(bytes);
    assert_eq!(errors, []);
    events
}

fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7);
    proptest::test_runner::Config { cases: 128, rng_seed, failure_persistence: None, ..Default::default() }
}
