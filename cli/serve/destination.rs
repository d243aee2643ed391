//! Where a server's own events go: its collector, or with `--only gateway` another server's.

use std::sync::Arc;

use anyhow::Context;
use bytes::Bytes;
use reach_client::Client;
use reach_collector::Collector;
use reach_keys::{ApiError, Recorder};
use reach_router::{Router, Sink, SinkError};
use reach_schemas::api::IngestReply;
use reach_schemas::keys::{Grant, Permission};

use crate::shared::local;

/// No key can have this name.
const GATEWAY_SENDER: &str = "reach:gateway";

struct InProcess(Arc<Collector>);

#[async_trait::async_trait]
impl Sink for InProcess {
    async fn send(&self, json_lines: Bytes) -> Result<IngestReply, SinkError> {
        let sender = Grant { name: GATEWAY_SENDER.into(), can: vec![Permission::Route], ..Grant::default() };
        self.0.submit_json(&sender, json_lines).await.map_err(|error| SinkError::Unavailable(error.message))
    }
}

pub(super) fn in_process(collector: &Arc<Collector>) -> Arc<dyn Sink> {
    Arc::new(InProcess(collector.clone()))
}

pub(super) fn remote(url: Option<&str>) -> anyhow::Result<Arc<dyn Sink>> {
    let url = url.context("`--only gateway` needs `--collector URL`, the server that keeps its events")?;
    let key = local::variable("REACH_KEY").context(
        "`--only gateway` needs REACH_KEY: make one at the collector with `reach keys add gateway --can route`",
    )?;
    Ok(Arc::new(Client::new(url, Some(&key))?))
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
pub(super) fn eraser(gateway: Router) -> reach_collector::GatewayEraser {
    Box::new(move |users, traces| {
        let gateway = gateway.clone();
        Box::pin(
            async move { gateway.erase(&users, &traces).await.map(drop).map_err(|error| error.to_string()) },
        )
    })
}
