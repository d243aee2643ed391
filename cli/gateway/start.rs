//! The gateway's share of `reach serve`.

use std::path::Path;
use std::sync::Arc;

use reach_keys::Keys;
use reach_router::{Router, Sink};

pub(crate) struct Start<'a> {
    pub(crate) config_dir: &'a Path,
    pub(crate) data_dir: &'a Path,
    pub(crate) sink: Arc<dyn Sink>,
    pub(crate) keys: &'a Keys,
    /// Where the server listens.
    pub(crate) url: &'a str,
}

pub(crate) struct Gateway {
    pub(crate) router: Router,
    pub(crate) routes: axum::Router,
}

/// It starts with no tools too: they come into force when `tools.yaml` is written, and it delivers the events that
/// other processes leave in the spool.
pub(crate) async fn start(
    Start { config_dir, data_dir, sink, keys, url }: Start<'_>,
) -> anyhow::Result<Gateway> {
    let router =
        Router::builder().config_dir(config_dir).data_dir(data_dir).sink(sink).served_at(url).build().await?;
    Ok(Gateway { routes: reach_gateway::routes(&router, keys), router })
}
