//! OTLP log records in JSON and protobuf, and the chains that they give with the spans of the same input.

use reach_analysis::{chains, read};
use reach_schemas::{Event, Json};

pub(crate) fn check(input: &[u8]) {
    let logs = read::otlp_logs_json(input).or_else(|_| read::otlp_logs_protobuf(input));
    let mut events = logs.map(|logs| logs.kept.into_events()).unwrap_or_default();
    events.extend(read::otlp_json(input).map(read::Spans::into_events).unwrap_or_default());
    for event in &events {
        assert_eq!(&Event::parse(Json::of(event).get()).unwrap(), event);
    }
    assert_eq!(chains([events.clone(), events.clone()].concat()), chains(events), "a resend matters");
}
