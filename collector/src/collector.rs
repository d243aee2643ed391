//! Puts the parts together, starts them and stops them.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use parking_lot::Mutex;
use reach_http::{ApiError, Memory};
use reach_keys::Keys;
use reach_schemas::api::{Backup, IngestReply};
use reach_schemas::keys::Grant;
use reach_schemas::openapi::OpenApi;
use reach_schemas::{Event, Redactor};
use tokio::time::timeout;

use crate::actions::Actions;
use crate::audit::{self, Audit, AuditFiles, LocalGateway, Queries};
use crate::backup::{self, BackupError, Backups};
use crate::backup_folder::BackupFolder;
use crate::body::BodyReader;
use crate::connect::connect;
use crate::cpu::CpuPool;
use crate::engine::Engine;
use crate::ingest::{self, Ingest, RouterLog};
use crate::log::{Log, LogError};
use crate::otlp::{self, Otlp};
use crate::peers::{Peers, refuse_requests_from_self};
use crate::search::{self, Search};
use crate::status::{self, NotReady, Status};
use crate::store::{Health, Inserter, Store, StoreError};
use crate::tasks::Tasks;
use crate::traces::{self, Traces};
use crate::verdicts;
use crate::{Metrics, Settings, StartError};

/// How long a stopping collector waits for the embedded ClickHouse to delete large parts that it has merged.
const TIDY_TIMEOUT: Duration = Duration::from_secs(3);
const LARGE_PART_BYTES: u64 = 256 << 10;
/// How long a stopping collector goes on storing. What is left waits in the journal for the next start.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// What a collector starts from.
pub struct Start {
    /// Its folder, which the caller has made and holds for itself.
    pub data_dir: PathBuf,
    /// Its settings.
    pub settings: Settings,
    /// The keys that it admits.
    pub keys: Keys,
    /// The admin key that its peers share with it.
    pub admin_key: String,
    /// What its requests may use, with those of a gateway beside it.
    pub memory: Memory,
    /// Where it counts.
    pub metrics: Arc<Metrics>,
}

/// A running collector.
pub struct Collector {
    keys: Keys,
    log: Arc<Log>,
    store: Arc<Store>,
    engine: Arc<Mutex<Option<Engine>>>,
    tasks: Tasks,
    ingest: Arc<Ingest>,
    otlp: Arc<Otlp>,
    traces: Arc<Traces>,
    search: Arc<Search>,
    audit: Arc<Audit>,
    backups: Backups,
    status: Arc<Status>,
}

impl Collector {
    /// Opens the log, starts or finds ClickHouse, and starts the followers.
    ///
    /// For the embedded ClickHouse this program is run again as `engine run LIBRARY FOLDER`, and must then
    /// call [`engine::run`](crate::engine::run).
    pub async fn start(start: Start) -> Result<Arc<Self>, StartError> {
        let Start { data_dir, settings, keys, admin_key, memory, metrics } = start;
        let redactor =
            Redactor::new(&settings.redaction).map_err(|error| StartError::Settings(error.to_string()))?;
        // A short key, as on a laptop, may well be an ordinary word.
        let redactor = Arc::new(redactor.with_secrets((admin_key.len() >= 16).then(|| admin_key.clone())));
        backup::check_not_half_restored(&data_dir)?;
        let (folder, journal_limit) = (data_dir.clone(), settings.journal_limit());
        let log = Arc::new(crate::blocking(move || Log::open(&folder, journal_limit)).await?);
        let audit_files = AuditFiles::open(&data_dir, &settings)?;
        let peers = Arc::new(Peers::new(&settings.peers, admin_key, log.id())?);

        let (store, engine) = connect(&settings, &data_dir).await?;
        let (store, engine) = (Arc::new(store), Arc::new(Mutex::new(engine)));
        let mut inserter = Inserter::new(log.clone(), store.clone());
        match inserter.prepare().await {
            // An address that has worked before is an outage, not a mistake, and ingest need not wait for it.
            Err(StoreError::Unreachable { .. } | StoreError::Query(_))
                if log.knows_store(&store.describe()) => {}
            prepared => prepared?,
        }

        // Each part is given only parts that are made before it.
        let (tasks, cpu) = (Tasks::default(), CpuPool::default());
        let bodies = BodyReader { memory: memory.clone(), cpu: cpu.clone() };
        let actions = Arc::new(Actions::new(log.clone(), store.clone()));
        let traces = Arc::new(Traces::new(traces::Parts {
            log: log.clone(),
            store: store.clone(),
            peers: peers.clone(),
            actions: actions.clone(),
            tasks: tasks.clone(),
            memory: memory.clone(),
            data_dir: data_dir.clone(),
            analyser: settings.analyser(),
        }));
        let search = Arc::new(Search::new(log.clone(), store.clone(), peers.clone(), traces.clone()));
        let queries = Queries {
            log: log.clone(),
            store: store.clone(),
            actions,
            traces: traces.clone(),
            search: search.clone(),
            cpu: cpu.clone(),
            memory,
            day_counts: Default::default(),
        };
        let audit = Arc::new(Audit::new(
            audit_files,
            &settings,
            queries,
            peers.clone(),
            redactor.clone(),
            bodies.clone(),
            tasks.clone(),
        ));
        let tombstones = audit.remover.tombstones.clone();
        let ingest = Arc::new(Ingest {
            log: log.clone(),
            redactor,
            tombstones,
            bases: Default::default(),
            metrics: metrics.clone(),
            bodies,
            cpu,
        });
        let otlp = Arc::new(Otlp { keys: keys.clone(), ingest: ingest.clone() });
        let status =
            Arc::new(Status { log: log.clone(), store: store.clone(), peers, traces: traces.clone() });
        let backups = Backups {
            log: log.clone(),
            store: store.clone(),
            audit: audit.clone(),
            folder: BackupFolder::new(&settings, &data_dir),
            keys_path: settings.keys_path(&data_dir),
            has_peers: !settings.peers.is_empty(),
            data_dir: data_dir.clone(),
        };

        // So that the counters show, as 0, before the first event.
        metrics.count_ingest(&IngestReply::default());
        status.register_gauges(&metrics, audit.remover.backlog.clone());
        let (watched, running) = (store.clone(), engine.clone());
        tasks.spawn(async move {
            // The engine runs until `shutdown`, even if the collector is dropped while its routes are served.
            let _running = running;
            watched.watch().await;
        });
        tasks.tracker.spawn(inserter.run(tasks.stop.clone()));
        tasks.tracker.spawn(log.clone().keep_releasing(tasks.stop.clone()));
        search::start(&search, data_dir.join("index"), &tasks).await;
        traces::start(&traces);
        audit.start(&settings);
        Ok(Arc::new(Self {
            keys,
            log,
            store,
            engine,
            tasks,
            ingest,
            otlp,
            traces,
            search,
            audit,
            backups,
            status,
        }))
    }

    /// The HTTP API. Every route checks its key.
    pub fn routes(self: &Arc<Self>) -> Router {
        let routes = [
            // One line an area.
            self.needing_store(audit::routes(&self.keys, self.audit.clone())),
            ingest::routes(&self.keys, self.ingest.clone()),
            verdicts::routes(&self.keys, self.ingest.clone(), self.traces.clone()),
            otlp::http_routes(self.otlp.clone()),
            self.needing_store(search::routes(&self.keys, self.search.clone())),
            status::routes(&self.keys, self.status.clone()),
            self.needing_store(traces::routes(&self.keys, self.traces.clone())),
        ];
        let not_from_self = from_fn_with_state(Arc::from(self.log.id()), refuse_requests_from_self);
        routes.into_iter().fold(Router::new(), Router::merge).route_layer(not_from_self)
    }

    /// Has these routes answer 503, and not hang, when ClickHouse stops answering.
    pub fn needing_store<S: Clone + Send + Sync + 'static>(&self, routes: Router<S>) -> Router<S> {
        let unless_silent = async |State(store): State<Arc<Store>>, request: Request, next: Next| {
            store.unless_silent(next.run(request)).await.map_err(ApiError::from)
        };
        routes.route_layer(from_fn_with_state(self.store.clone(), unless_silent))
    }

    /// OTLP over gRPC.
    pub fn grpc_routes(self: &Arc<Self>) -> Router {
        otlp::grpc_routes(self.otlp.clone())
    }

    /// Takes JSON lines or an array from a sender, and returns when the good events are on disk.
    pub async fn submit_json(
        &self,
        sender: &Grant,
        body: impl Deref<Target = [u8]> + Send + 'static,
    ) -> Result<IngestReply, LogError> {
        self.ingest.submit_json(sender, body).await
    }

    /// Where a router in this process appends its events.
    pub fn router_log(&self) -> RouterLog {
        RouterLog::new(self.ingest.clone())
    }

    /// Writes the server's own admin events, unredacted, and returns how many leaves the log has once they are on disk.
    pub async fn record(&self, events: Vec<Event>) -> Result<u64, LogError> {
        self.log.record(events).await
    }

    /// Writes a backup into the backup folder, with a copy of the gateway's state if one is given.
    pub async fn back_up(&self, by: &Grant, gateway_state: Option<PathBuf>) -> Result<Backup, BackupError> {
        self.backups.back_up(by, gateway_state).await
    }

    /// Succeeds if events are being taken and stored, and queries can be answered.
    pub async fn check_ready(&self) -> Result<(), NotReady> {
        self.status.check_ready().await
    }

    /// Has erasures reach the gateway's state too. Only the first call counts.
    pub fn set_gateway(&self, gateway: impl LocalGateway + 'static) {
        let _ = self.audit.remover.gateway.set(Box::new(gateway));
    }

    /// Ends the replies that never end by themselves. Call it before waiting for connections to close.
    pub fn close_streams(&self) {
        self.tasks.closing.cancel();
    }

    /// Stores what was accepted, if ClickHouse is there, and then stops everything.
    pub async fn shutdown(self: &Arc<Self>) {
        self.close_streams();
        if self.log.insert_failure().is_none() && *self.store.health().borrow() != Health::Silent {
            let _ = timeout(DRAIN_TIMEOUT, self.audit.checkpoints.store()).await;
        }
        self.tasks.stop.cancel();
        self.tasks.tracker.close();
        if timeout(DRAIN_TIMEOUT, self.tasks.tracker.wait()).await.is_err() {
            tracing::warn!("background work did not end in time; it resumes at the next start");
        }
        if let Err(error) = self.log.close().await {
            tracing::warn!("cannot release the journal: {error}");
        }
        let engine = self.engine.lock().take();
        if let Some(engine) = engine {
            // They would stay in the data folder, and in any copy of it, until the next start.
            let _ = timeout(TIDY_TIMEOUT, self.store.wait_for_replaced_parts(&["events"], LARGE_PART_BYTES))
                .await;
            engine.stop().await;
        }
    }
}

/// Adds the collector's routes to an OpenAPI document.
pub fn describe(api: &mut OpenApi) {
    audit::describe(api);
    ingest::describe(api);
    verdicts::describe(api);
    otlp::describe(api);
    search::describe(api);
    status::describe(api);
    traces::describe(api);
}
