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
use reach_schemas::Timestamp;
use reach_schemas::audit::{
    AuditCounts, AuditFilter, ErasureReceipt, ErasureRequest, ExportFormat, Hold, HoldList, HoldRequest,
    LatestChecks, LogHead, LogHeads, MANIFEST_HEADER, Rebuilt, RemovalStatus, Verification, WORDS_FIELD,
};
use reach_schemas::keys::Permission;
use reach_schemas::words::Words;
use serde_json::json;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::io::ReaderStream;

use super::proof::{actions, bundle, evidence};
use super::query::{self, Selection};
use super::removal::{erasure, holds, jobs};
use super::{checkpoints, checks, export, hints, page, reads, report};
use crate::audit::Audit;
use crate::json_reply::json_reply;
use crate::tombstones::{self, Erased};

type Shared = State<Arc<Audit>>;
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

pub(crate) fn routes(keys: &Keys, audit: Arc<Audit>) -> Router {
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
        .with_state(audit)
}

async fn records(
    State(audit): Shared,
    Extension(key): Authorized,
    Filter(filter): Filter,
) -> Result<Response, ApiError> {
    if filter.group_by.is_some() {
        return Err(ApiError::bad_request("`group_by` is for /api/audit/counts"));
    }
    let mut share = audit.queries.memory.share();
    let mut page = query::page(&audit.queries, filter.clone(), &mut share).await?;
    let zone = query::zone_of(&filter)?;
    for record in &mut page.records {
        let words = reach_schemas::Json::of(&Words::of_record(record, &zone));
        record.extra.insert(WORDS_FIELD.into(), words);
    }
    page.period = filter.period(Timestamp::now());
    if page.total == 0 {
        page.hints = hints::why_empty(&audit.queries, &filter).await;
    }
    let reply = json!({"total": page.total, "returned": page.records.len()});
    reads::record(&audit, &key, "query", &filter, page.total, reply).await?;
    json_reply(&audit.folder, page, share).await
}

async fn counts(
    State(audit): Shared,
    Extension(key): Authorized,
    Filter(filter): Filter,
) -> Reply<AuditCounts> {
    let counts = query::counts(Selection::new(&audit.queries, filter.clone()).await?).await?;
    reads::record(&audit, &key, "counts", &filter, counts.total, json!({"total": counts.total})).await?;
    Ok(Json(counts))
}

async fn chain(
    State(audit): Shared,
    Extension(key): Authorized,
    Filter(filter): Filter,
) -> Result<Response, ApiError> {
    let trace = filter.trace.as_deref().ok_or_else(|| ApiError::bad_request("give `trace`"))?;
    let mut share = audit.queries.memory.share();
    let chain = crate::traces::chain(&audit.queries.traces, trace, &filter.pinned_to, &mut share).await?;
    let steps = chain.steps.len() as u64;
    reads::record(&audit, &key, "chain", &filter, steps, json!({"steps": steps})).await?;
    json_reply(&audit.folder, chain, share).await
}

async fn step(
    State(audit): Shared,
    Extension(key): Authorized,
    ApiPath(index): ApiPath<usize>,
    Filter(filter): Filter,
) -> Result<Response, ApiError> {
    let trace = filter.trace.as_deref().ok_or_else(|| ApiError::bad_request("give `trace`"))?;
    let mut share = audit.queries.memory.share();
    let mut step =
        crate::traces::whole_step(&audit.queries.traces, trace, index, &filter.pinned_to, &mut share).await?;
    let words = Words::of_step(&step, &query::zone_of(&filter)?);
    step.extra.insert(WORDS_FIELD.into(), reach_schemas::Json::of(&words));
    reads::record(&audit, &key, "chain", &filter, 1, json!({"step": index})).await?;
    json_reply(&audit.folder, step, share).await
}

async fn export(
    State(audit): Shared,
    Extension(key): Authorized,
    ApiPath(format): ApiPath<ExportFormat>,
    Filter(filter): Filter,
) -> Result<Response, ApiError> {
    let (file, manifest) =
        export::export(&audit, &Selection::new(&audit.queries, filter).await?, format).await?;
    let reply = json!({"format": format, "count": manifest.count, "sha256": manifest.sha256});
    reads::record(&audit, &key, "export", &manifest.query, manifest.count, reply).await?;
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
    State(audit): Shared,
    Extension(key): Authorized,
    Filter(filter): Filter,
) -> Result<Html<String>, ApiError> {
    Ok(Html(report::recorded_report(&audit, &key, filter).await?.to_html()))
}

async fn report_json(
    State(audit): Shared,
    Extension(key): Authorized,
    Filter(filter): Filter,
) -> Reply<report::Report> {
    Ok(Json(report::recorded_report(&audit, &key, filter).await?))
}

async fn heads(State(audit): Shared) -> Reply<LogHeads> {
    Ok(Json(audit.checkpoints.heads().await?))
}

/// It hands over every row, so it is a read like any other.
async fn evidence(State(audit): Shared, Extension(key): Authorized) -> Result<Body, ApiError> {
    reads::record(&audit, &key, "verify", &AuditFilter::default(), 0, json!({"checked_by": "client"}))
        .await?;
    Ok(Body::from_stream(ReceiverStream::new(evidence::stream(audit)).map(Ok::<_, Infallible>)))
}

async fn verification(State(audit): Shared, Extension(key): Authorized) -> Reply<Verification> {
    Ok(Json(checks::verify(&audit, &key).await?))
}

async fn latest_checks(State(audit): Shared) -> Reply<LatestChecks> {
    Ok(Json(checks::latest(&audit).await?))
}

async fn rebuild(State(audit): Shared, Extension(key): Authorized) -> Reply<Rebuilt> {
    // It goes on if its caller goes away.
    let job = tokio::spawn(async move { actions::rebuild(&audit, &key).await });
    Ok(Json(job.await.map_err(ApiError::unavailable)??))
}

async fn bundle(
    State(audit): Shared,
    Extension(key): Authorized,
    Filter(filter): Filter,
    ApiJson(earlier): ApiJson<Vec<Checkpoint>>,
) -> Result<Response, ApiError> {
    let (selection, mut share) =
        (Selection::new(&audit.queries, filter).await?, audit.queries.memory.share());
    let bundle = bundle::bundle(&audit, &selection, &earlier, &mut share).await?;
    let count = bundle.logs.iter().map(|log| log.records.len() as u64).sum();
    reads::record(&audit, &key, "prove", &bundle.query, count, json!({"count": count})).await?;
    json_reply(&audit.folder, bundle, share).await
}

async fn erase(
    State(audit): Shared,
    Extension(key): Authorized,
    ApiJson(request): ApiJson<ErasureRequest>,
) -> Reply<ErasureReceipt> {
    // It goes on if its caller goes away.
    let job = tokio::spawn(async move { erasure::erase(&audit.remover, &key, &request).await });
    Ok(Json(job.await.map_err(ApiError::unavailable)??))
}

async fn removal_status(State(audit): Shared) -> Json<RemovalStatus> {
    Json(audit.remover.backlog.status())
}

async fn list_holds(State(audit): Shared) -> Reply<HoldList> {
    Ok(Json(HoldList { holds: holds::in_force(&audit.remover).await? }))
}

async fn place_hold(
    State(audit): Shared,
    Extension(key): Authorized,
    ApiJson(hold): ApiJson<HoldRequest>,
) -> Reply<Hold> {
    Ok(Json(holds::place(&audit.remover, &key, hold).await?))
}

async fn release_hold(
    State(audit): Shared,
    Extension(key): Authorized,
    ApiPath(id): ApiPath<String>,
) -> Reply<Hold> {
    Ok(Json(holds::release(&audit.remover, &key, &id).await?))
}

async fn own_heads(State(audit): Shared) -> Reply<Vec<LogHead>> {
    Ok(Json(audit.checkpoints.own_heads().await?))
}

async fn remember(State(audit): Shared, request: axum::extract::Request) -> Reply<()> {
    // A user can have more traces than fit in the usual limit of a JSON body.
    let erased: Erased =
        serde_json::from_slice(&audit.bodies.read(request).await?).map_err(ApiError::bad_request)?;
    Ok(Json(erasure::remember(&audit.remover, erased).await?))
}

async fn wait_for_removals(State(audit): Shared) -> Json<()> {
    holds::wait_for_removals(&audit.remover).await;
    Json(())
}

async fn finish_job(State(audit): Shared, ApiJson(id): ApiJson<String>) -> Reply<()> {
    let job = tokio::spawn(async move { jobs::finish(&audit.remover, &id).await });
    Ok(Json(job.await.map_err(ApiError::unavailable)??))
}
