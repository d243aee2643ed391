//! The collector: takes events, seals them in a log, stores them in ClickHouse and answers queries.
//!
//! ```text
//! decode ▶ redact ▶ journal and leaf (fsync) ▶ acknowledge
//!                     ├▶ ClickHouse   rows
//!                     └▶ tantivy      words
//! ```

mod audit;
mod backup;
mod collector;
pub mod engine;
mod error;
mod files;
mod http;
mod ingest;
mod log;
mod metrics;
mod otlp;
mod peers;
mod search;
mod settings;
mod status;
mod store;
mod traces;

pub use audit::{CheckpointSettings, GatewayEraser, Period, RetentionSettings};
pub use backup::restore;
pub use collector::{Collector, Start, describe};
pub use error::StartError;
pub use http::{Listener, Tls};
pub use log::LogError;
pub use metrics::Metrics;
pub use settings::{ClusterSettings, Part, Settings, TlsSettings};
pub use store::{StoreError, try_clickhouse};

/// Runs work that blocks off the async runtime. A panic in it goes on in the caller.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_cancelled)) => std::future::pending().await,
    }
}
