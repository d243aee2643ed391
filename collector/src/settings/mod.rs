//! The collector's keys in `reach.yaml`.

mod audit;
mod memory;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reach_analysis::{Analyser, ErrorRule, Price};
use reach_policy::ErrorRules;
use reach_schemas::Json;
use reach_schemas::redact::RedactionSettings;
use schemars::JsonSchema;
use serde::Deserialize;

pub use audit::{CheckpointSettings, Period, PeriodError, RetentionSettings};
pub use memory::{LimitTooLow, MemoryLimit};

/// The keys of `reach.yaml` that the collector and `reach serve` read.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// Where the journal, the index, the keys and the embedded ClickHouse keep their files.
    pub data_dir: Option<PathBuf>,
    /// The file of hashed keys, which several servers may share; `keys.json` in the data folder by default.
    pub keys_file: Option<PathBuf>,
    /// Where `reach backup` writes; `backups` in the data folder by default.
    pub backup_dir: Option<PathBuf>,
    /// The address for HTTP; 127.0.0.1:4318 by default.
    pub listen: Option<String>,
    /// The address for OTLP over gRPC, or `off`; 127.0.0.1:4317 by default.
    pub grpc_listen: Option<String>,
    /// Run one half of the server alone.
    pub only: Option<Part>,
    /// The collector that a gateway running alone sends its events to.
    pub collector: Option<String>,
    /// Your own ClickHouse, as `http://USER:PASSWORD@HOST:8123/DATABASE`. Without it, an embedded one runs.
    pub clickhouse: Option<String>,
    /// Spread the tables over a ClickHouse cluster.
    pub cluster: Option<ClusterSettings>,
    /// The URL of every collector that shares this ClickHouse. It may include this one.
    pub peers: Vec<String>,
    /// Serve HTTP and gRPC over TLS.
    pub tls: Option<TlsSettings>,
    /// How large the journal may grow while ClickHouse is behind, in MiB; 8192 by default.
    pub journal_limit_mib: Option<NonZeroU32>,
    /// All the memory that the server and its embedded ClickHouse may use, in MiB, and at least 1024. By default it is
    /// the limit of the server's cgroup, or else the machine's memory.
    pub memory_limit_mib: Option<MemoryLimit>,
    /// What to redact, beyond the built-in shapes and names of secrets.
    pub redaction: RedactionSettings,
    /// How long payloads and records are kept; by default, for ever.
    pub retention: RetentionSettings,
    /// Send signed checkpoints to a folder or a webhook, on a timer.
    pub checkpoints: Option<CheckpointSettings>,
    /// Dollars for a million tokens, by model. They come before the built-in prices.
    pub prices: BTreeMap<String, Price>,
    /// CEL on `tool` and `result`: more results that count as errors in a recorded run.
    pub errors_when: Option<ErrorRules>,
    /// What `tools.yaml` says of each tool, for calls that no router recorded. It is no key of the file.
    #[serde(skip)]
    pub registry: BTreeMap<String, reach_analysis::ToolTraits>,
}

impl Settings {
    /// What builds chains with these prices and rules.
    pub fn analyser(&self) -> Analyser {
        let as_rule = |rules: ErrorRules| -> ErrorRule {
            Arc::new(move |tool: &str, result: &Json| rules.hold(tool, &result.to_value()))
        };
        Analyser {
            prices: self.prices.clone(),
            errors_when: self.errors_when.clone().map(as_rule),
            tools: self.registry.clone(),
        }
    }

    /// The file of hashed keys.
    pub fn keys_path(&self, data_dir: &Path) -> PathBuf {
        self.keys_file.clone().unwrap_or_else(|| data_dir.join("keys.json"))
    }

    /// The limit that is set, or else that of this machine.
    pub fn memory_limit(&self) -> MemoryLimit {
        self.memory_limit_mib.unwrap_or_default()
    }

    pub(crate) fn journal_limit(&self) -> u64 {
        u64::from(self.journal_limit_mib.map_or(8192, NonZeroU32::get)) << 20
    }
}

/// One half of the server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    /// Ingest, storage and queries.
    Collector,
    /// Tool calls.
    Gateway,
}

/// A ClickHouse cluster.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClusterSettings {
    /// Its name in ClickHouse's `remote_servers`.
    pub name: String,
    /// The HTTP URL of every replica of every shard. The user and database are those of `clickhouse`.
    pub nodes: Vec<String>,
    /// Use replicated engines. They need ClickHouse Keeper, and the `shard` and `replica` macros.
    #[serde(default)]
    pub replicated: bool,
}

/// A certificate and its key.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TlsSettings {
    /// A PEM file with the certificate chain.
    pub certificate: PathBuf,
    /// A PEM file with its private key.
    pub key: PathBuf,
}
