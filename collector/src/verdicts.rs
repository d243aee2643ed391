//! `POST /v1/verdicts`: a judgement of a run, which is taken in as one event of its trace.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::post;
use axum::{Extension, Json, Router};
use reach_http::{ApiError, ApiJson, Authorized, protect};
use reach_keys::Keys;
use reach_schemas::api::IngestReply;
use reach_schemas::ids::new_id;
use reach_schemas::keys::{Grant, Permission};
use reach_schemas::limits::MAX_TRACE_ID_BYTES;
use reach_schemas::openapi::OpenApi;
use reach_schemas::verdict::{NewVerdict, Verdict};
use reach_schemas::{Event, Timestamp};

use crate::ingest::Ingest;
use crate::traces::{self, Traces};

/// A longer note or task is refused, since a verdict that was cut to fit could not be read.
const MAX_TEXT_BYTES: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("a verdict must give `passed` (true or false), `score` (a number), or both")]
    NoJudgement,
    #[error("`trace_id` is empty; give the whole id of the run")]
    NoTrace,
    #[error("`{field}` has {length} bytes; the limit is {limit}")]
    TooLong { field: &'static str, length: usize, limit: usize },
}

pub(crate) fn routes(keys: &Keys, ingest: Arc<Ingest>, traces: Arc<Traces>) -> Router {
    protect(keys, &[Permission::Ingest], Router::new().route("/v1/verdicts", post(post_verdict)))
        .with_state((ingest, traces))
}

pub(crate) fn describe(api: &mut OpenApi) {
    api.route("POST", "/v1/verdicts", "Record whether a run did its task")
        .needs(Permission::Ingest)
        .body::<NewVerdict>()
        .reply::<IngestReply>(200, "It is on disk, as an event of that trace.")
        .add();
}

async fn post_verdict(
    State((ingest, traces)): State<(Arc<Ingest>, Arc<Traces>)>,
    Extension(key): Authorized,
    ApiJson(verdict): ApiJson<NewVerdict>,
) -> Result<Json<IngestReply>, ApiError> {
    let event = event_of(verdict, &key).map_err(|refusal| ApiError::bad_request(refusal.to_string()))?;
    traces::refuse_if_outside(&traces, &event.trace_id, &key.pins()).await?;
    Ok(Json(ingest.submit(&key, vec![event.into()]).await?))
}

fn event_of(verdict: NewVerdict, key: &Grant) -> Result<Event, Refusal> {
    let NewVerdict { trace_id, passed, score, note, task } = verdict;
    if passed.is_none() && score.is_none() {
        return Err(Refusal::NoJudgement);
    }
    if trace_id.is_empty() {
        return Err(Refusal::NoTrace);
    }
    let texts = [
        ("trace_id", Some(&trace_id), MAX_TRACE_ID_BYTES),
        ("note", note.as_ref(), MAX_TEXT_BYTES),
        ("task", task.as_ref(), MAX_TEXT_BYTES),
    ];
    for (field, text, limit) in texts {
        if let Some(length) = text.map(String::len).filter(|&length| length > limit) {
            return Err(Refusal::TooLong { field, length, limit });
        }
    }
    let verdict = Verdict { passed, score, note, by: Some(key.name.clone()) };
    // A pinned key's verdict is put within its pins, so that it can read it back. The user is the trace's.
    Ok(Event {
        event_id: Some(new_id()),
        time: Some(Timestamp::now()),
        agent_id: key.agent.clone(),
        scene: key.scenes.first().cloned(),
        ..verdict.to_event(&trace_id, task.as_deref().filter(|task| !task.is_empty()))
    })
}
