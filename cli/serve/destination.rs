//! Where a server's own events go: its collector, or with `--only gateway` another server's.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::extract::Request;
use axum::middleware::map_request;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use reach_client::Client;
use reach_collector::{Collector, GatewayError, LocalGateway, LogError, RouterLog};
use reach_http::{ApiError, Recorder, authorize};
use reach_keys::Keys;
use reach_ledger::GATEWAY_SENDER;
use reach_router::{Builder, LocalLog, Router, Sink, SinkError};
use reach_schemas::Event;
use reach_schemas::api::IngestReply;
use reach_schemas::keys::{Grant, Permission};

use crate::shared::local;

struct InProcess {
    collector: Arc<Collector>,
    log: RouterLog,
}

fn unavailable(error: LogError) -> SinkError {
    SinkError::Unavailable(error.to_string())
}

#[async_trait::async_trait]
impl Sink for InProcess {
    async fn send(&self, json_lines: Bytes) -> Result<IngestReply, SinkError> {
        let sender = Grant { name: GATEWAY_SENDER.into(), can: vec![Permission::Route], ..Grant::default() };
        self.collector.submit_json(&sender, json_lines).await.map_err(unavailable)
    }

    fn is_collector(&self) -> bool {
        true
    }
}

#[async_trait::async_trait]
impl LocalLog for InProcess {
    fn check_room(&self, spare_bytes: u64) -> Result<(), SinkError> {
        self.log.check_room(spare_bytes).map_err(unavailable)
    }

    fn append(&self, event: Event) -> u64 {
        self.log.append(event)
    }

    async fn sync(&self, end: u64) -> Result<(), SinkError> {
        self.log.sync(end).await.map_err(unavailable)
    }
}

pub(super) fn in_process(collector: &Arc<Collector>) -> Builder {
    Router::builder()
        .local_log(Arc::new(InProcess { collector: collector.clone(), log: collector.router_log() }))
}

pub(super) fn remote(url: Option<&str>) -> anyhow::Result<Builder> {
    let url = url.context("`--only gateway` needs `--collector URL`, the server that keeps its events")?;
    let key = local::variable("REACH_KEY").context(
        "`--only gateway` needs REACH_KEY: make one at the collector with `reach keys add gateway --can route`",
    )?;
    Ok(Router::builder().sink(Arc::new(Client::new(url, Some(&key))?)))
}

/// Records changes to keys in the log, or with no collector here, in the gateway's spool.
pub(super) fn key_recorder(collector: Option<Arc<Collector>>, gateway: Option<Router>) -> Recorder {
    Arc::new(move |event| {
        let (collector, gateway) = (collector.clone(), gateway.clone());
        Box::pin(async move {
            if let Some(collector) = collector {
                collector.record(vec![event]).await?;
            } else if let Some(gateway) = gateway {
                gateway.check_ready().map_err(ApiError::unavailable)?;
                gateway.record(event);
            }
            Ok(())
        })
    })
}

/// Lets the collector's erasures reach the gateway's state and spool.
pub(super) struct OwnGateway(pub(super) Router);

impl LocalGateway for OwnGateway {
    fn flush(&self) -> BoxFuture<'_, Result<(), GatewayError>> {
        Box::pin(async { self.0.flush().await.map_err(Into::into) })
    }

    fn erase(&self, users: Vec<String>, traces: Vec<String>) -> BoxFuture<'_, Result<(), GatewayError>> {
        Box::pin(async move { self.0.erase(&users, &traces).await.map(drop).map_err(Into::into) })
    }
}

/// Flushes the spool before a replay or an audit query, so that it sees the calls just answered.
pub(super) fn delivered_before_reads(routes: axum::Router, gateway: Router, keys: Keys) -> axum::Router {
    const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
    routes.layer(map_request(move |request: Request| {
        let path = request.uri().path();
        let is_read = (path.starts_with("/api/traces/") || path.starts_with("/api/audit"))
            && authorize(&keys, request.headers(), &[Permission::Read, Permission::Audit]).is_ok();
        let gateway = is_read.then(|| gateway.clone());
        async move {
            if let Some(gateway) = gateway {
                // A delivery is never cut off halfway. If it is slow or fails, the answer is of what has arrived.
                let delivery = tokio::spawn(async move { gateway.flush().await });
                let _ = tokio::time::timeout(FLUSH_TIMEOUT, delivery).await;
            }
            request
        }
    }))
}
