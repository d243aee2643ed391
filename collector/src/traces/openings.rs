//! Records in the audit log who opened which trace, at most once an hour for a key and a trace.

use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use reach_ledger::OWN_SENDER;
use reach_schemas::keys::Grant;
use reach_schemas::{Event, Json, Timestamp};
use tokio::sync::OnceCell;

use super::TraceError;
use super::Traces;

/// It begins as every recorded read does, so that an erasure treats it as one.
const TOOL: &str = "reach.audit.trace";
const QUIET_PERIOD: Duration = Duration::from_secs(3600);
/// Past this many in an hour they are forgotten, and so recorded again.
const MAX_REMEMBERED: usize = 200_000;

/// When each key and trace was last recorded.
type LastRecorded = Mutex<HashMap<(String, String), Timestamp>>;

/// Filled from the log at first use, so that a restart changes nothing.
#[derive(Default)]
pub(super) struct Openings(OnceCell<LastRecorded>);

/// Returns once the opening of each trace, or one of the last hour, is on disk.
pub(super) async fn record(traces: &Traces, key: &Grant, trace_ids: &[&str]) -> Result<(), TraceError> {
    let now = Timestamp::now();
    let since = now.checked_sub(QUIET_PERIOD).unwrap_or(now);
    let recorded = traces.openings.0.get_or_try_init(|| recorded_since(traces, since)).await?;
    let mut openings: Vec<_> = trace_ids.iter().map(|&id| (key.name.clone(), id.to_owned())).collect();
    {
        let mut recorded = recorded.lock();
        if recorded.len() >= MAX_REMEMBERED {
            recorded.retain(|_, &mut at| at > since);
            if recorded.len() > MAX_REMEMBERED / 2 {
                recorded.clear();
            }
        }
        openings.retain(|opening| recorded.get(opening).is_none_or(|&at| at <= since));
        recorded.extend(openings.iter().map(|opening| (opening.clone(), now)));
    }
    if openings.is_empty() {
        return Ok(());
    }
    let event = |(key, trace_id): &(String, String)| Event {
        agent_id: Some(key.clone()),
        input_snapshot: Some(Json::of(&serde_json::json!({"trace": trace_id}))),
        ..Event::admin(TOOL)
    };
    let written = traces.log.record(openings.iter().map(event).collect()).await;
    for opening in openings.iter().filter(|_| written.is_err()) {
        recorded.lock().remove(opening);
    }
    Ok(written.map(drop)?)
}

async fn recorded_since(traces: &Traces, since: Timestamp) -> Result<LastRecorded, TraceError> {
    super::freshness::wait_stored(traces, traces.log.accepted_at_start()).await?;
    let sql = "SELECT toString(agent_id), JSONExtractString(payload, 'input_snapshot', 'trace'), received_at
               FROM events WHERE received_at > fromUnixTimestamp64Nano(toInt64(?)) AND tool = ? AND sender = ?
               ORDER BY received_at DESC LIMIT ?";
    let query =
        traces.store.client().query(sql).bind(crate::actions::nanos(since)).bind(TOOL).bind(OWN_SENDER);
    let found = query.bind(MAX_REMEMBERED / 2).fetch_all::<(String, String, i64)>().await?;
    let timed =
        |(key, trace, at): (_, _, i64)| Some(((key, trace), Timestamp::from_nanosecond(at.into()).ok()?));
    Ok(Mutex::new(found.into_iter().rev().filter_map(timed).collect()))
}
