//! Puts the parts together, starts them and stops them.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use parking_lot::Mutex;
use reach_http::ApiError;
use reach_keys::Keys;
use reach_schemas::Redactor;
use reach_schemas::openapi::OpenApi;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::actions::Actions;
use crate::audit::{self, Audit};
use crate::body::BodyBudget;
use crate::engine::Engine;
use crate::log::Log;
use crate::peers::{Peers, refuse_own_questions};
use crate::store::{Health, Inserter, Store, StoreError};
use crate::{Metrics, Settings, StartError, backup, ingest, otlp, search, status, traces};

/// How long a stopping collector goes on storing. What is left waits in the journal for the next start.
const DRAIN_PATIENCE: Duration = Duration::from_secs(10);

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
    /// Where it counts.
    pub metrics: Arc<Metrics>,
}

/// A running collector.
pub struct Collector {
    pub(crate) data_dir: PathBuf,
    pub(crate) settings: Settings,
    pub(crate) keys: Keys,
    pub(crate) log: Arc<Log>,
    pub(crate) store: Arc<Store>,
    pub(crate) peers: Peers,
    pub(crate) search: search::Search,
    pub(crate) traces: traces::Traces,
    pub(crate) actions: Actions,
    pub(crate) audit: Audit,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) redactor: Redactor,
    pub(crate) body_budget: BodyBudget,
    /// Cancelled when shutdown begins: endless replies must end, so that connections can close.
    pub(crate) closing: CancellationToken,
    /// Cancelled after the drain: background work must end.
    pub(crate) stop: CancellationToken,
    /// Awaited at shutdown, while ClickHouse is still up.
    pub(crate) tasks: TaskTracker,
    cores: Arc<Semaphore>,
    engine: Mutex<Option<Engine>>,
}

impl Collector {
    /// Opens the log, starts or finds ClickHouse, and starts the followers.
    ///
    /// For the embedded ClickHouse this program is run again as `engine run LIBRARY FOLDER`, and must then
    /// call [`engine::run`](crate::engine::run).
    pub async fn start(start: Start) -> Result<Arc<Self>, StartError> {
        let Start { data_dir, settings, keys, admin_key, metrics } = start;
        let redactor =
            Redactor::new(&settings.redaction).map_err(|error| StartError::Settings(error.to_string()))?;
        // A short key, as on a laptop, may well be an ordinary word.
        let redactor = redactor.with_secrets((admin_key.len() >= 16).then(|| admin_key.clone()));
        backup::check_not_half_restored(&data_dir)?;
        let (folder, journal_limit) = (data_dir.clone(), settings.journal_limit());
        let log = Arc::new(crate::blocking(move || Log::open(&folder, journal_limit)).await?);
        let audit = Audit::open(&data_dir, &settings)?;
        let peers = Peers::new(&settings.peers, admin_key, log.id())?;

        let (store, engine) = Store::connect(&settings, &data_dir).await?;
        let store = Arc::new(store);
        let mut inserter = Inserter::new(log.clone(), store.clone());
        match inserter.prepare().await {
            // An address that has worked before is an outage, not a mistake, and ingest need not wait for it.
            Err(StoreError::Unreachable { .. } | StoreError::Query(_))
                if log.knows_store(&store.describe()) => {}
            prepared => prepared?,
        }

        let collector = Arc::new(Self {
            keys,
            peers,
            search: search::Search::new(&log),
            traces: traces::Traces::default(),
            actions: Actions::new(log.clone(), store.clone()),
            audit,
            metrics,
            redactor,
            body_budget: BodyBudget::default(),
            closing: CancellationToken::new(),
            stop: CancellationToken::new(),
            tasks: TaskTracker::new(),
            cores: Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get))),
            engine: Mutex::new(engine),
            data_dir,
            settings,
            log,
            store,
        });
        collector.metrics.watch(&collector.log, collector.traces.summarised());
        collector.metrics.watch_store(
            &collector.log,
            collector.store.health(),
            collector.audit.backlog.clone(),
        );
        collector
            .tasks
            .spawn(collector.stop.clone().run_until_cancelled_owned(collector.store.clone().watch()));
        collector.tasks.spawn(inserter.run(collector.stop.clone()));
        collector.tasks.spawn(collector.log.clone().keep(collector.stop.clone()));
        search::start(&collector).await;
        traces::start(&collector);
        audit::start(&collector);
        Ok(collector)
    }

    /// The HTTP API. Every route checks its key.
    pub fn routes(self: &Arc<Self>) -> Router {
        let routes = [
            // One line an area.
            self.needing_store(audit::routes(&self.keys)),
            ingest::routes(&self.keys),
            otlp::http_routes(),
            self.needing_store(search::routes(&self.keys)),
            status::routes(&self.keys),
            self.needing_store(traces::routes(&self.keys)),
        ];
        let not_from_self = from_fn_with_state(Arc::from(self.log.id()), refuse_own_questions);
        routes
            .into_iter()
            .fold(Router::new(), Router::merge)
            .route_layer(not_from_self)
            .with_state(self.clone())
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
        otlp::grpc_routes().with_state(self.clone())
    }

    /// Ends the replies that never end by themselves. Call it before waiting for connections to close.
    pub fn close_streams(&self) {
        self.closing.cancel();
    }

    /// Stores what was accepted, if ClickHouse is there, and then stops everything.
    pub async fn shutdown(self: &Arc<Self>) {
        self.close_streams();
        if self.log.store_trouble().is_none() && *self.store.health().borrow() != Health::Silent {
            let _ = timeout(DRAIN_PATIENCE, audit::store_checkpoint(self)).await;
        }
        self.stop.cancel();
        self.tasks.close();
        if timeout(DRAIN_PATIENCE, self.tasks.wait()).await.is_err() {
            tracing::warn!("background work did not end in time; it resumes at the next start");
        }
        if let Err(error) = self.log.tidy().await {
            tracing::warn!("cannot release the journal: {error}");
        }
        let engine = self.engine.lock().take();
        if let Some(engine) = engine {
            engine.stop().await;
        }
    }

    /// Runs heavy work off the async runtime, one job a core, so that waiting jobs hold little memory.
    pub(crate) async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let core = self.cores.clone().acquire_owned().await;
        crate::blocking(move || {
            let _held = core;
            work()
        })
        .await
    }
}

/// Adds the collector's routes to an OpenAPI document.
pub fn describe(api: &mut OpenApi) {
    audit::describe(api);
    ingest::describe(api);
    otlp::describe(api);
    search::describe(api);
    status::describe(api);
    traces::describe(api);
}
