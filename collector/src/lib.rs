//! The collector: takes events, seals them in a log, stores them in ClickHouse and answers queries.
//!
//! ```text
//! decode ▶ redact ▶ journal and leaf (fsync) ▶ acknowledge
//!                     ├▶ ClickHouse   rows
//!                     └▶ tantivy      words
//! ```
//!
//! Unless its settings name a ClickHouse, a collector starts the running program again as its [`engine`].
//!
//! ```no_run
//! use reach_collector::{Collector, Settings, Start};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let data_dir = std::path::PathBuf::from("data");
//! reach_keys::create_private_folder(&data_dir)?;
//! let admin_key = reach_keys::admin_key_in(&data_dir)?;
//! let keys = reach_keys::Keys::open(data_dir.join("keys.json"), &admin_key)?;
//! let settings = Settings { clickhouse: Some("http://127.0.0.1:8123".into()), ..Settings::default() };
//! let memory = settings.memory_limit().for_requests();
//! let start = Start { data_dir, settings, keys, admin_key, memory, metrics: Default::default() };
//! let collector = Collector::start(start).await?;
//! axum::serve(tokio::net::TcpListener::bind("127.0.0.1:4318").await?, collector.routes()).await?;
//! # Ok(()) }
//! ```

mod actions;
mod audit;
mod backup;
mod backup_folder;
mod body;
mod collector;
mod connect;
mod cpu;
pub mod engine;
mod error;
mod error_code;
mod ingest;
mod json_reply;
mod log;
mod metrics;
mod otlp;
mod params;
mod peers;
mod replies;
mod search;
mod settings;
mod status;
mod store;
mod tasks;
mod tombstones;
mod traces;
mod verdicts;

pub use audit::{GatewayError, LocalGateway, unfinished_removals};
pub use backup::{BackupError, restore};
pub use collector::{Collector, Start, describe};
pub use connect::try_clickhouse;
pub use error::StartError;
pub use ingest::RouterLog;
pub use log::LogError;
pub use metrics::Metrics;
pub use settings::{
    CheckpointSettings, ClusterSettings, LimitTooLow, MemoryLimit, Part, Period, PeriodError,
    RetentionSettings, Settings, TlsSettings,
};
pub use status::NotReady;
pub use store::StoreError;

use cpu::blocking;
