//! ClickHouse, whether embedded, a user's server or a cluster: all are spoken to in the same way.

mod address;
mod follower;
mod migrations;
mod parts;
mod query;
mod row;
pub(crate) mod threads;
mod watchdog;

use std::time::Duration;

use clickhouse::Client;
use reach_schemas::root_cause;
use reach_schemas::text::one_line;
use tokio::sync::watch;

pub(crate) use address::Address;
pub(crate) use follower::Inserter;
pub(crate) use query::{LONG_RANGE, any_of, insert, leaf_is_in, received_within, spilling, string_literal};
pub(crate) use row::{BadRow, LEAVES_PER_BLOCK, Row};
pub(crate) use watchdog::Health;

use crate::log::LogError;
use crate::settings::ClusterSettings;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// Why ClickHouse cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// There is no answer.
    #[error(
        "cannot reach ClickHouse at {address}: {cause}. Check that it runs and that this is its HTTP port \
         (usually 8123), or leave out --clickhouse to use the embedded one"
    )]
    Unreachable {
        /// Its URL, without credentials.
        address: String,
        /// What the network said.
        cause: String,
    },
    /// It takes connections, and answers nothing.
    #[error("ClickHouse at {address} has stopped answering; try again when it is back")]
    Silent {
        /// Its URL, without credentials.
        address: String,
    },
    /// It answered the first query with an error.
    #[error(
        "ClickHouse at {address} refused: {cause}. The URL's form is http://USER:PASSWORD@HOST:8123/DATABASE"
    )]
    Refused {
        /// Its URL, without credentials.
        address: String,
        /// What it said.
        cause: String,
    },
    /// A query failed.
    #[error("{}", query_failure(.0))]
    Query(#[from] clickhouse::error::Error),
    /// A later release made the tables.
    #[error(
        "the tables in ClickHouse are at version {found}, and this release knows versions up to {known}. \
         Upgrade reach; nothing was changed"
    )]
    NewerFormat {
        /// Their version.
        found: u32,
        /// This release's.
        known: u32,
    },
    /// The tables or the cluster are not as the settings say.
    #[error("{0}")]
    Layout(String),
    /// ClickHouse has leaves of this log that the data folder lacks.
    #[error(
        "ClickHouse is ahead of this data folder: it holds a leaf {leaf} of log {log} that the folder does \
         not. The folder is an old copy, or a copy of another collector's. Put the current one back, or move \
         its `log` folder aside to begin a new log"
    )]
    Ahead {
        /// The log.
        log: String,
        /// A leaf that only ClickHouse has.
        leaf: u64,
    },
    /// The journal cannot be read.
    #[error(transparent)]
    Log(#[from] LogError),
}

/// What users are told of a query that failed.
pub(crate) fn query_failure(error: &clickhouse::error::Error) -> String {
    let cause = root_cause(error);
    if cause.contains("Code: 241") {
        return "ClickHouse has no memory for this now. Try again, ask for less, or give it more: \
                `memory_limit_mib` bounds the embedded one"
            .into();
    }
    format!("ClickHouse failed: {}", one_line(&cause, 500))
}

pub(crate) struct Store {
    address: watch::Receiver<Address>,
    cluster: Option<ClusterSettings>,
    health: watch::Sender<Health>,
}

impl Store {
    /// The watchdog reports to `health`.
    pub(crate) fn new(
        address: watch::Receiver<Address>,
        cluster: Option<ClusterSettings>,
        health: watch::Sender<Health>,
    ) -> Self {
        Self { address, cluster, health }
    }

    /// Reads and writes tables by their plain names. Take a new one for each job: the engine's port can change.
    pub(crate) fn client(&self) -> Client {
        self.configure(self.address.borrow().client())
    }

    /// The same, for a query that reads so little that starting threads would cost more than they save.
    pub(crate) fn client_for_few_rows(&self) -> Client {
        self.client().with_setting("max_threads", "1")
    }

    /// The same, for `actions FINAL`. All the versions of a row are in one month's partition.
    pub(crate) fn client_for_actions(&self) -> Client {
        self.client().with_setting("do_not_merge_across_partitions_select_final", "1")
    }

    /// Every server that holds data, for DDL, mutations and system tables. Name tables with [`Self::local`].
    pub(crate) fn nodes(&self) -> Vec<Client> {
        match &self.cluster {
            Some(cluster) => {
                // A node is asked what it holds itself, also of writes that have not reached their quorum.
                let client = self.client().with_setting("select_sequential_consistency", "0");
                cluster.nodes.iter().map(|url| client.clone().with_url(url)).collect()
            }
            None => vec![self.client()],
        }
    }

    /// The table on each node that holds its share of `table`.
    pub(crate) fn local(&self, table: &str) -> String {
        if self.cluster.is_some() { format!("{table}_local") } else { table.into() }
    }

    /// A write is confirmed only when it is on every disk that it is meant for; the defaults are the opposite.
    fn configure(&self, client: Client) -> Client {
        let client = client
            .with_database(self.database())
            // Queries name users, and no erasure reaches the query log.
            .with_setting("log_queries", "0")
            .with_setting("async_insert", "0")
            .with_setting("distributed_foreground_insert", "1")
            .with_setting("mutations_sync", "2");
        if !self.is_replicated() {
            return client;
        }
        // A replica that lacks a confirmed write must refuse to answer. It can tell only if inserts are not parallel.
        client
            .with_setting("insert_quorum", "auto")
            .with_setting("insert_quorum_parallel", "0")
            .with_setting("select_sequential_consistency", "1")
    }

    pub(crate) fn is_clustered(&self) -> bool {
        self.cluster.is_some()
    }

    pub(crate) fn is_replicated(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| cluster.replicated)
    }

    pub(crate) fn database(&self) -> String {
        self.address.borrow().database.clone()
    }

    /// The server and the database, without credentials.
    pub(crate) fn describe(&self) -> String {
        let address = self.address.borrow();
        format!("{}/{}", address.url, address.database)
    }

    /// Whether ClickHouse answers, and lets this user in.
    pub(crate) async fn ping(&self) -> Result<(), StoreError> {
        let url = self.address.borrow().url.clone();
        ping(&self.client(), url).await
    }
}

async fn ping(client: &Client, address: String) -> Result<(), StoreError> {
    use clickhouse::error::Error::Network;
    match tokio::time::timeout(ANSWER_TIMEOUT, select_one(client)).await {
        Ok(Ok(())) => Ok(()),
        Ok(Err(error @ Network(_))) => Err(StoreError::Unreachable { address, cause: root_cause(&error) }),
        Ok(Err(error)) => Err(StoreError::Refused { address, cause: one_line(&error.to_string(), 200) }),
        Err(_) => Err(StoreError::Unreachable { address, cause: "it did not answer in 10 s".into() }),
    }
}

async fn select_one(client: &Client) -> clickhouse::error::Result<()> {
    // The collector's own database may not exist yet.
    let client = client.clone().with_database("system");
    client.query("SELECT 1").fetch_all::<u8>().await.map(drop)
}
