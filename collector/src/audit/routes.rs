//! The routes under `/api/audit`, and those that collectors call on one another.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequestParts, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Extension, Json, Router};
use futures_util::StreamExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reach_http::{ApiError, ApiJson, ApiPath, ApiQuery, Authorized, protect, protect_narrowed};
use reach_keys::Keys;
use reach_ledger::Checkpoint;
use reach_schemas::audit::{
    AuditCounts, AuditFilter, AuditPage, ErasureReceipt, ErasureRequest, ExportFormat, Hold, HoldList,
    HoldRequest, LatestChecks, LogHead, LogHeads, MANIFEST_HEADER, Rebuilt, RemovalStatus, Verification,
    WORDS_FIELD,
};
use reach_schemas::keys::Permission;
use reach_schemas::words::Words;
use reach_schemas::{Step, Timestamp};
use serde_json::json;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::io::ReaderStream;

use super::proof::{actions, bundle, checkpoints, evidence};
use super::query::{self, Selection};
use super::removal::tombstones::{self, Erased};
use super::removal::{erasure, holds, jobs};
use super::{checks, export, hints, page, reads, report};
use crate::Collector;

type Shared = State<Arc<Collector>>;
type Reply<T> = Result<Json<T>, ApiError>;

/// A request's filter, narrowed to what its key is pinned to.
struct Filter(AuditFilter);

impl<S: Send + Sync> FromRequestParts<S> for Filter {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let ApiQuery(filter) = ApiQuery::from_request_parts(parts, state).await?;
        let key = Authorized::from_request_parts(parts, state).await.map_err(ApiError::forbidden)?;
        Ok(Self(AuditFilter { pinned_to: key.pins(), ..filter }))
    }
}

pub(crate) fn routes(keys: &Keys) -> Router<Arc<Collector>> {
    let narrowed = Router::new()
        .route("/api/audit", get(records))
        .route("/api/audit/counts", get(counts))
        .route("/api/audit/chain", get(chain))
        .route("/api/audit/chain/{index}", get(step))
        .route("/api/audit/export/{format}", get(export))
        .route("/api/audit/report", get(report_page))
        .route("/api/audit/report.json", get(report_json))
        .route("/api/audit/checkpoints", get(heads))
        .route("/api/audit/bundle", post(bundle));
    let for_auditors = Router::new()
        .route("/api/audit/evidence", get(evidence))
        .route("/api/audit/verification", get(latest_checks).post(verification))
        .route("/api/audit/holds", get(list_holds));
    let for_admins = Router::new()
        .route("/api/audit/erasures", post(erase))
        .route("/api/audit/removals", get(removal_status))
        .route("/api/audit/rebuild", post(rebuild))
        .route("/api/audit/holds", post(place_hold))
        .route("/api/audit/holds/{id}", delete(release_hold))
        .route(checkpoints::PEER_PATH, post(own_heads))
        .route(tombstones::PEER_PATH, post(remember))
        .route(holds::PEER_PATH, post(wait_for_removals))
        .route(jobs::PEER_PATH, post(finish_job));
    protect_narrowed(keys, &[Permission::Audit], narrowed)
        .merge(protect(keys, &[Permission::Audit], for_auditors))
        .merge(protect(keys, &[Permission::Admin], for_admins))
        .merge(page::routes())
}

async fn records(
    State(collector): Shared,
    Extension(key): Authorized,
    Filter(filter): Filter,
) -> Reply<AuditPage> {
    if filter.group_by.is_some() {
        return Err(ApiError::bad_request("`group_by` is for /api/audit/counts"));
    }
    let mut page = query::page(&collector, filter.clone()).await?;
    let zone = query::zone_of(&filter)?;
    for record in &mut page.records {
        let words = reach_schemas::Json::of(&Words::of_record(record, &zone));
        record.extra.insert(WORDS_FIELD.into(), words);
    }
    page.period = filter.period(Timestamp::now());
    if page.total == 0 {
        page.hints = hints::why_empty(&collector, &filter).await;
    }
    let reply = json!({"total": page.total, "returned": page.records.len()});
    reads::record(&collector, &key, "query", &filter, page.total, reply).await?;
    Ok(Json(page))
}

async fn counts(
    State(collector): Shared,
    Extension(key): Authorized,
    Filter(filter): Filter,
) -> Reply<AuditCounts> {
    let counts = query::counts(Selection::new(&collector, filter.clone()).await?).await?;
    reads::record(&collector, &key, "counts", &filter, counts.total, json!({"total": counts.total})).await?;
    Ok(Json(counts))
}

async fn chain(
    State(collector): Shared,
    Extension(key): Authorized,
    Filter(filter): Filter,
) -> Reply<reach_schemas::Chain> {
    let trace = filter.trace.as_deref().ok_or_else(|| ApiError::bad_request("give `trace`"))?;
    let chain = crate::traces::chain(&collector, trace, &filter.pinned_to).await?;
    let steps = chain.steps.len() as u64;
    reads::record(&collector, &key, "chain", &filter, steps, json!({"steps": steps})).await?;
    Ok(Json(chain))
}

async fn step(
    State(collector): Shared,
    Extension(key): Authorized,
    ApiPath(index): ApiPath<usize>,
    Filter(filter): Filter,
) -> Reply<Step> {
    let trace = filter.trace.as_deref().ok_or_else(|| ApiError::bad_request("give `trace`"))?;
    let mut step = crate::traces::whole_step(&collector, trace, index, &filter.pinned_to).await?;
    let words = Words::of_step(&step, &query::zone_of(&filter)?);
    step.extra.insert(WORDS_FIELD.into(), reach_schemas::Json::of(&words));
    reads::record(&collector, &key, "chain", &filter, 1, json!({"step": index})).await?;
    Ok(Json(step))
}

async fn export(
    State(collector): Shared,
    Extension(key): Authorized,
    ApiPath(format): ApiPath<ExportFormat>,
    Filter(filter): Filter,
) -> Result<Response, ApiError> {
    let (file, manifest) = export::export(&Selection::new(&collector, filter).await?, format).await?;
    let reply = json!({"format": format, "count": manifest.count, "sha256": manifest.sha256});
    reads::record(&collector, &key, "export", &manifest.query, manifest.count, reply).await?;
    let content_type = match format {
        ExportFormat::Csv => "text/csv; charset=utf-8",
        ExportFormat::Jsonl => "application/x-ndjson",
        ExportFormat::Xlsx => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
        ExportFormat::Parquet => "application/vnd.apache.parquet",
    };
    let headers = [
        (CONTENT_TYPE, content_type.to_owned()),
        (CONTENT_LENGTH, manifest.bytes.to_string()),
        (CONTENT_DISPOSITION, format!("attachment; filename=audit.{format}")),
    ];
    let manifest =
        utf8_percent_encode(reach_schemas::Json::of(&manifest).get(), NON_ALPHANUMERIC).to_string();
    let body = Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), 256 << 10));
    Ok((headers, [(MANIFEST_HEADER, manifest)], body).into_response())
}

async fn report_page(
    State(collector): Shared,
    Extension(key): Authorized,
    Filter(filter): Filter,
) -> Result<Html<String>, ApiError> {
    Ok(Html(report::recorded_report(&collector, &key, filter).await?.to_html()))
}

async fn report_json(
    State(collector): Shared,
    Extension(key): Authorized,
    Filter(filter): Filter,
) -> Reply<report::Report> {
    Ok(Json(report::recorded_report(&collector, &key, filter).await?))
}

async fn heads(State(collector): Shared) -> Reply<LogHeads> {
    Ok(Json(checkpoints::heads(&collector).await?))
}

/// It hands over every row, so it is a read like any other.
async fn evidence(State(collector): Shared, Extension(key): Authorized) -> Result<Body, ApiError> {
    reads::record(&collector, &key, "verify", &AuditFilter::default(), 0, json!({"checked_by": "client"}))
        .await?;
    Ok(Body::from_stream(ReceiverStream::new(evidence::stream(collector)).map(Ok::<_, Infallible>)))
}

async fn verification(State(collector): Shared, Extension(key): Authorized) -> Reply<Verification> {
    Ok(Json(checks::verify(&collector, &key).await?))
}

async fn latest_checks(State(collector): Shared) -> Reply<LatestChecks> {
    Ok(Json(checks::latest(&collector).await?))
}

async fn rebuild(State(collector): Shared, Extension(key): Authorized) -> Reply<Rebuilt> {
    // It goes on if its caller goes away.
    let job = tokio::spawn(async move { actions::rebuild(&collector, &key).await });
    Ok(Json(job.await.map_err(ApiError::unavailable)??))
}

async fn bundle(
    State(collector): Shared,
    Extension(key): Authorized,
    Filter(filter): Filter,
    ApiJson(earlier): ApiJson<Vec<Checkpoint>>,
) -> Result<Response, ApiError> {
    let bundle = bundle::bundle(&Selection::new(&collector, filter).await?, &earlier).await?;
    let count = bundle.logs.iter().map(|log| log.records.len() as u64).sum();
    reads::record(&collector, &key, "prove", &bundle.query, count, json!({"count": count})).await?;
    Ok(collector.compute(move || Json(bundle).into_response()).await)
}

async fn erase(
    State(collector): Shared,
    Extension(key): Authorized,
    ApiJson(request): ApiJson<ErasureRequest>,
) -> Reply<ErasureReceipt> {
    // It goes on if its caller goes away.
    let job = tokio::spawn(async move { erasure::erase(&collector, &key, &request).await });
    Ok(Json(job.await.map_err(ApiError::unavailable)??))
}

async fn removal_status(State(collector): Shared) -> Json<RemovalStatus> {
    Json(collector.audit.backlog.status())
}

async fn list_holds(State(collector): Shared) -> Reply<HoldList> {
    Ok(Json(HoldList { holds: holds::in_force(&collector).await? }))
}

async fn place_hold(
    State(collector): Shared,
    Extension(key): Authorized,
    ApiJson(hold): ApiJson<HoldRequest>,
) -> Reply<Hold> {
    Ok(Json(holds::place(&collector, &key, hold).await?))
}

async fn release_hold(
    State(collector): Shared,
    Extension(key): Authorized,
    ApiPath(id): ApiPath<String>,
) -> Reply<Hold> {
    Ok(Json(holds::release(&collector, &key, &id).await?))
}

async fn own_heads(State(collector): Shared) -> Reply<Vec<LogHead>> {
    Ok(Json(checkpoints::own_heads(&collector).await?))
}

async fn remember(State(collector): Shared, request: axum::extract::Request) -> Reply<()> {
    // A user can have more traces than fit in the usual limit of a JSON body.
    let erased: Erased =
        serde_json::from_slice(&collector.read_body(request).await?).map_err(ApiError::bad_request)?;
    Ok(Json(erasure::remember(&collector, erased).await?))
}

async fn wait_for_removals(State(collector): Shared) -> Json<()> {
    holds::wait_for_removals(&collector).await;
    Json(())
}

async fn finish_job(State(collector): Shared, ApiJson(id): ApiJson<String>) -> Reply<()> {
    let job = tokio::spawn(async move { jobs::finish(&collector, &id).await });
    Ok(Json(job.await.map_err(ApiError::unavailable)??))
}
