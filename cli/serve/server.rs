//! One server: the data folder, the keys, the collector, the gateway and the two ports.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use axum::Router;
use axum::extract::State;
use axum::middleware::map_response_with_state;
use axum::response::Response;
use reach_collector::{Collector, Metrics, Part, Settings, Start};
use reach_http::{Listener, Tls};
use reach_keys::Keys;
use reach_schemas::private_files::create_private_folder;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::health::{self, Parts};
use super::{backup, destination};
use crate::shared::local;

const DEFAULT_LISTEN: &str = "127.0.0.1:4318";
const DEFAULT_GRPC_LISTEN: &str = "127.0.0.1:4317";
const LOCK_FILE: &str = "serve.lock";

/// A server that is ready and listening.
pub(crate) struct Server {
    pub(crate) url: String,
    pub(crate) data_dir: PathBuf,
    parts: Parts,
    stop_listening: CancellationToken,
    listeners: TaskTracker,
    _lock: File,
}

impl Server {
    /// What fails quickly (the folder, the ports) is tried before what is slow (the engine).
    pub(crate) async fn start(config_dir: &Path, settings: Settings) -> anyhow::Result<Self> {
        let data_dir = settings.data_dir.clone().map_or_else(local::default_data_dir, Ok)?;
        let lock = lock_data_dir(&data_dir)?;
        let has_collector = settings.only != Some(Part::Gateway);
        if has_collector && settings.collector.is_some() {
            bail!("`--collector` is for a gateway that runs alone; add `--only gateway`, or leave it out");
        }
        let (http, grpc) = bind_ports(&settings).await?;
        let admin_key =
            local::variable("REACH_ADMIN_KEY").map_or_else(|| reach_keys::admin_key_in(&data_dir), Ok);
        let admin_key = admin_key.context("cannot keep the admin key in the data folder")?;
        let keys = Keys::open(settings.keys_path(&data_dir), &admin_key)?;
        keys.follow_file();

        let metrics = Arc::new(Metrics::default());
        let memory_limit = settings.memory_limit();
        let memory = memory_limit.for_requests();
        let (has_gateway, url) = (settings.only != Some(Part::Collector), http.url());
        let (collector, router) = if has_collector {
            let (data_dir, keys, metrics) = (data_dir.clone(), keys.clone(), metrics.clone());
            let start = Start { data_dir, settings, keys, admin_key, metrics, memory: memory.clone() };
            let collector = Collector::start(start).await?;
            (Some(collector.clone()), destination::in_process(&collector))
        } else {
            (None, destination::remote(settings.collector.as_deref())?)
        };
        let mut routes = collector.as_ref().map(Collector::routes).unwrap_or_default();
        let mut parts = Parts { metrics, collector, gateway: None };
        if has_gateway {
            // It starts with no tools too: they come into force when `tools.yaml` is written, and it delivers the
            // events that other processes leave in the spool.
            let started = router.config_dir(config_dir).data_dir(&data_dir).served_at(&url).build().await;
            if let (Err(_), Some(collector)) = (&started, &parts.collector) {
                collector.shutdown().await;
            }
            let router = started?;
            if let Some(collector) = &parts.collector {
                collector.set_gateway(destination::OwnGateway(router.clone()));
                routes = destination::delivered_before_reads(routes, router.clone(), keys.clone());
            }
            routes = routes.merge(reach_gateway::routes(&router, &keys, &memory));
            parts.gateway = Some(router);
        }
        if let Some(collector) = &parts.collector {
            let backup = backup::routes(&keys, collector.clone(), parts.gateway.clone(), data_dir.clone());
            routes = routes.merge(collector.needing_store(backup));
        }
        let recorder = destination::key_recorder(parts.collector.clone(), parts.gateway.clone());
        let routes =
            routes.merge(reach_http::key_routes(&keys, recorder)).merge(health::routes(parts.clone()));

        let server = Self {
            url,
            data_dir,
            parts,
            stop_listening: CancellationToken::new(),
            listeners: TaskTracker::new(),
            _lock: lock,
        };
        let grpc_url = grpc.as_ref().map_or("off".into(), Listener::url);
        server.listen(http, health::with_json_errors(routes));
        if let (Some(grpc), Some(collector)) = (grpc, &server.parts.collector) {
            server.listen(grpc, collector.grpc_routes());
        }
        let (data, memory_limit_mib) = (server.data_dir.display(), memory_limit.mib());
        tracing::info!(http = server.url, grpc = grpc_url, %data, memory_limit_mib, "ready");
        Ok(server)
    }

    fn listen(&self, listener: Listener, routes: Router) {
        let count = async |State(metrics): State<Arc<Metrics>>, response: Response| {
            metrics.observe(&response);
            response
        };
        let routes = routes.layer(map_response_with_state(self.parts.metrics.clone(), count)).with_state(());
        self.listeners.spawn(listener.serve(routes, self.stop_listening.clone()));
    }

    /// Returns when the collector has every event of the gateway's calls so far.
    pub(crate) async fn flush(&self) -> anyhow::Result<()> {
        if let Some(gateway) = &self.parts.gateway {
            gateway.flush().await?;
        }
        Ok(())
    }

    /// Answers the requests in progress, then stores what they left, then stops ClickHouse.
    pub(crate) async fn shutdown(self) {
        self.stop_listening.cancel();
        self.parts.collector.iter().for_each(|collector| collector.close_streams());
        self.parts.gateway.iter().for_each(|gateway| gateway.close_streams());
        self.listeners.close();
        self.listeners.wait().await;
        if let Some(gateway) = &self.parts.gateway {
            gateway.shutdown().await;
        }
        if let Some(collector) = &self.parts.collector {
            collector.shutdown().await;
        }
    }
}

/// Makes the data folder if need be, and keeps other servers out of it for as long as the file is open.
pub(super) fn lock_data_dir(data_dir: &Path) -> anyhow::Result<File> {
    let unusable =
        || format!("cannot use the data folder {}; name another with --data-dir", data_dir.display());
    create_private_folder(data_dir).with_context(unusable)?;
    let lock = File::create(data_dir.join(LOCK_FILE)).with_context(unusable)?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => bail!(
            "the data folder {} is already in use by another `reach serve`; stop that one, or name another \
             folder with --data-dir",
            data_dir.display()
        ),
        Err(TryLockError::Error(error)) => Err(error).with_context(unusable),
    }
}

/// Whether a server runs on this data folder.
pub(crate) fn is_served(data_dir: &Path) -> bool {
    let lock = File::open(data_dir.join(LOCK_FILE));
    lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// The HTTP port, and the gRPC port if there is to be one.
pub(crate) async fn bind_ports(settings: &Settings) -> anyhow::Result<(Listener, Option<Listener>)> {
    let tls = settings.tls.as_ref().map(|tls| Tls::load(&tls.certificate, &tls.key)).transpose()?;
    let http = bind(settings.listen.as_deref().unwrap_or(DEFAULT_LISTEN), "--listen", &tls).await?;
    let grpc = match settings.grpc_listen.as_deref().unwrap_or(DEFAULT_GRPC_LISTEN) {
        address if address == "off" || settings.only == Some(Part::Gateway) => None,
        address => Some(bind(address, "--grpc-listen (or turn it `off`)", &tls).await?),
    };
    Ok((http, grpc))
}

async fn bind(address: &str, flag: &str, tls: &Option<Tls>) -> anyhow::Result<Listener> {
    Listener::bind(address, tls.clone()).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => anyhow!(
            "{address} is already in use; stop the program that has it, or choose another port with {flag}"
        ),
        _ => anyhow!("cannot listen on {address}: {error}; give a HOST:PORT of this machine to {flag}"),
    })
}
