//! The way in: check ▶ redact ▶ cut ▶ share messages ▶ drop resends ▶ journal and leaf ▶ fsync ▶ acknowledge.
//!
//! A request is admitted or refused whole, before any of it is kept: events without ids would double if
//! a half-kept request were sent again.

mod bases;
mod routed;
#[cfg(test)]
mod tests;
mod turn;

use std::ops::Deref;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::routing::post;
use axum::{Extension, Json, Router};
use reach_analysis::read::{RecordError, Sent};
use reach_http::{ApiError, Authorized, protect};
use reach_keys::Keys;
use reach_ledger::{Draft, Sender};
use reach_schemas::api::{IngestReply, ROUTER_HEADER};
use reach_schemas::keys::{Grant, Permission};
use reach_schemas::openapi::OpenApi;
use reach_schemas::{Event, EventError, EventKind, Redactor, Timestamp};

pub(crate) use self::bases::Bases;
pub use self::routed::RouterLog;
use self::turn::{Prepared, Preparer};
use crate::body::{BodyReader, COPIES_OF_BODY};
use crate::cpu::CpuPool;
use crate::log::{KeyedDraft, Log, LogError};
use crate::metrics::Metrics;
use crate::tombstones::Tombstones;

/// A large request is read in batches of this many events, which bounds its memory.
const BATCH_EVENTS: usize = 1024;
/// They go to the log a few at a time, while they are still in the processor's cache.
const EVENTS_PER_APPEND: usize = 32;
/// A body this small costs less to read than to hand to another thread.
const INLINE_BYTES: usize = 16 << 10;
/// The admin events that only the collector writes, by the start of their tool.
const RESERVED_TOOLS: [&str; 7] = [
    "reach.erasure",
    "reach.hold",
    "reach.expiry",
    "reach.audit.",
    "reach.backup",
    "reach.restore",
    "reach.rebuild",
];

/// Why one event of a request is not kept.
#[derive(Debug, thiserror::Error)]
enum Rejected {
    #[error(transparent)]
    Unreadable(#[from] RecordError),
    #[error(transparent)]
    Invalid(#[from] EventError),
    #[error("only the collector writes this kind of admin event")]
    Reserved,
    #[error("only a key made with `--can route` may send `{0}` events")]
    NotARouter(EventKind),
}

pub(crate) struct Ingest {
    pub(crate) log: Arc<Log>,
    pub(crate) redactor: Arc<Redactor>,
    pub(crate) tombstones: Arc<Tombstones>,
    pub(crate) bases: Bases,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) bodies: BodyReader,
    pub(crate) cpu: CpuPool,
}

pub(crate) fn routes(keys: &Keys, ingest: Arc<Ingest>) -> Router {
    protect(keys, &[Permission::Ingest], Router::new().route("/v1/events", post(post_events)))
        .with_state(ingest)
}

pub(crate) fn describe(api: &mut OpenApi) {
    api.route("POST", "/v1/events", "Send events, as an array or as JSON lines")
        .needs(Permission::Ingest)
        .body::<Vec<Event>>()
        .reply::<IngestReply>(200, "The good events are on disk.")
        .add();
}

async fn post_events(
    State(ingest): State<Arc<Ingest>>,
    Extension(grant): Authorized,
    request: Request,
) -> Result<Json<IngestReply>, ApiError> {
    // Or its decisions would be kept as mere claims, and its approvals lost. Its spool waits for a better key.
    if request.headers().contains_key(ROUTER_HEADER) && !grant.allows(Permission::Route) {
        let message =
            format!("a router needs a key made with `--can route`, and the key `{}` was not", grant.name);
        return Err(ApiError::forbidden(message));
    }
    let mut body = ingest.bodies.read(request).await?;
    body.share.try_grow_up_to(body.bytes.len() * COPIES_OF_BODY)?;
    Ok(Json(ingest.submit_json(&grant, body).await?))
}

impl Ingest {
    /// Takes JSON lines or an array from a sender, and returns when the good events are on disk.
    pub(crate) async fn submit_json(
        self: &Arc<Self>,
        sender: &Grant,
        body: impl Deref<Target = [u8]> + Send + 'static,
    ) -> Result<IngestReply, LogError> {
        let is_small = body.len() <= INLINE_BYTES;
        let (ingest, sender) = (self.clone(), sender.clone());
        let work = move || {
            let records = reach_analysis::read::records(&body);
            let parse =
                |text: Result<&str, RecordError>| Ok(check_sender(&sender, Event::parse(text?)?)?.into());
            let events = records.map(|(line, text)| (line, parse(text)));
            ingest.append_all(&sender, events)
        };
        let reply = if is_small { work() } else { self.cpu.run(work).await };
        self.acknowledge(reply?).await
    }

    /// Takes decoded events, of the kinds that any sender may send, and returns when they are on disk.
    pub(crate) async fn submit(
        self: &Arc<Self>,
        sender: &Grant,
        events: Vec<Sent>,
    ) -> Result<IngestReply, LogError> {
        let (ingest, sender) = (self.clone(), sender.clone());
        let reply = self.cpu.run(move || ingest.append_sent(&sender, events)).await;
        self.acknowledge(reply?).await
    }

    /// The same, which returns before they are on disk. Blocks. Then call [`Self::acknowledge`].
    pub(crate) fn append_sent(&self, sender: &Grant, events: Vec<Sent>) -> Result<IngestReply, LogError> {
        self.append_all(sender, (1..).zip(events.into_iter().map(Ok)))
    }

    fn append_all(
        &self,
        sender: &Grant,
        events: impl Iterator<Item = (u64, Result<Sent, Rejected>)>,
    ) -> Result<IngestReply, LogError> {
        self.log.check_room()?;
        let sender = Sender { name: &sender.name, can_route: sender.allows(Permission::Route) };
        let (mut reply, mut batch) =
            (IngestReply::default(), Vec::with_capacity(events.size_hint().0.min(BATCH_EVENTS)));
        for (line, event) in events {
            match event {
                Ok(event) => batch.push(event),
                Err(error) => reply.reject(line, self.redactor.text(&error.to_string()).into_owned()),
            }
            if batch.len() == BATCH_EVENTS {
                self.append_batch(sender, &mut batch, &mut reply);
            }
        }
        self.append_batch(sender, &mut batch, &mut reply);
        Ok(reply)
    }

    fn append_batch(&self, sender: Sender<'_>, batch: &mut Vec<Sent>, reply: &mut IngestReply) {
        let trace_of = |sent: &Sent| Some(self.bases.key(sender.name, sent.trace_if_turn()?));
        let mut claim = self.bases.claim(batch.iter().filter_map(trace_of).collect());
        // While this is held no removal begins, so an event either meets its tombstones or precedes its search.
        let tombstones = self.tombstones.read();
        let (offered, mut accepted, now) = (batch.len() as u64, 0, Timestamp::now());
        let (mut drafts, removals) =
            (Vec::with_capacity(batch.len().min(EVENTS_PER_APPEND)), tombstones.removals());
        for sent in batch.drain(..) {
            let trace = trace_of(&sent);
            let earlier = trace.map(|trace| claim.intact(trace, removals)).unwrap_or_default();
            let preparer = Preparer { redactor: &self.redactor, bases: &self.bases, earlier, removals };
            let Prepared { event, turn } = preparer.prepare(sent);
            let (messages, base) = turn.unzip();
            let mut keyed = KeyedDraft::from(Draft::with_messages(event, sender, messages));
            tombstones.withhold_erased(&mut keyed.draft);
            drafts.push(keyed);
            // A turn can be a base only once it is known to be no resend.
            if base.is_some() || drafts.len() == EVENTS_PER_APPEND {
                let appended = self.log.append(drafts.drain(..), now);
                accepted += appended.count();
                if let Some(((trace, mut base), place)) = trace.zip(base).zip(appended.place_of_last) {
                    base.place = place;
                    claim.add(trace, base);
                }
            }
        }
        accepted += self.log.append(drafts, now).count();
        reply.accepted += accepted;
        reply.duplicates += offered - accepted;
    }

    pub(crate) async fn acknowledge(&self, reply: IngestReply) -> Result<IngestReply, LogError> {
        self.log.sync().await?;
        self.metrics.count_ingest(&reply);
        Ok(reply)
    }
}

fn check_sender(sender: &Grant, event: Event) -> Result<Event, Rejected> {
    let is_reserved = || RESERVED_TOOLS.iter().any(|start| event.tool.starts_with(start));
    match event.kind {
        EventKind::Call | EventKind::Model | EventKind::Span | EventKind::Verdict => Ok(event),
        EventKind::Admin if is_reserved() => Err(Rejected::Reserved),
        _ if sender.allows(Permission::Route) => Ok(event),
        kind => Err(Rejected::NotARouter(kind)),
    }
}
