//! The tables, by version. A released version never changes; add the next one instead.
//!
//! Every step can be run twice, so a crash midway and two collectors that start at once are both safe.

use clickhouse::Client;

use self::Step::{Alter, Create, Index, Run};
use super::address::is_plain_name;
use super::{LEAVES_PER_BLOCK, Store, StoreError};

struct Table {
    name: &'static str,
    columns: &'static str,
    /// What stands before `MergeTree`, and the engine's own arguments.
    engine: (&'static str, &'static [&'static str]),
    keys: &'static str,
    /// Rows with equal values of this go to one shard.
    shard_by: &'static str,
}

enum Step {
    Create(Table),
    /// A table's name, and the changes of one `ALTER`.
    Alter(&'static str, &'static str),
    /// A table's name, and a skipping index for the parts that are written from now on.
    Index(&'static str, &'static str),
    /// A statement that is the same with and without a cluster.
    Run(&'static str),
}

const VERSIONS: &[&[Step]] = &[
    &[
        Create(EVENTS),
        Create(TRACES),
        Create(TRACE_PARTS),
        Create(RESENDS),
        Create(CHECKPOINTS),
        Create(EXPIRED_LEAVES),
    ],
    &[
        Alter("events", FORMAT_2_COLUMNS),
        Create(ACTIONS),
        Create(ACTION_HOURS),
        Create(ACTION_TOTALS),
        Create(FOLLOWED),
        Alter("traces", FORMAT_2_SUMMARIES),
        Index("traces", "by_task task_key TYPE bloom_filter(0.001) GRANULARITY 8"),
        Run(AUDIT_ACTIONS),
    ],
    &[
        Alter("events", MESSAGES_COLUMNS),
        Alter("trace_parts", "ADD COLUMN IF NOT EXISTS last_leaf SimpleAggregateFunction(max, UInt64)"),
        Alter(
            "traces",
            "ADD COLUMN IF NOT EXISTS user_id String, ADD COLUMN IF NOT EXISTS session_id String",
        ),
    ],
];

/// Inserts and merges are fsynced, and replaced parts go within seconds, since they may hold erased data.
/// Parts stay small enough for an erasure to rewrite, and compressed blocks for a few rows to be read cheaply.
const TABLE_SETTINGS: &str =
    "index_granularity = 1024, index_granularity_bytes = 2097152, min_compress_block_size = 8192,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 1, cleanup_delay_period = 1, max_cleanup_delay_period = 2,
    cleanup_delay_period_random_add = 0,
    min_bytes_for_wide_part = 67108864, max_bytes_to_merge_at_max_space_in_pool = 4294967296";

const EVENTS: Table = Table {
    name: "events",
    columns: "
        log LowCardinality(String),
        leaf UInt64 CODEC(Delta, ZSTD(1)),
        received_at DateTime64(9, 'UTC') CODEC(ZSTD(1)),
        time DateTime64(9, 'UTC') CODEC(Delta, ZSTD(1)),
        timed Bool,
        duration_ms Nullable(Float64) CODEC(ZSTD(1)),
        sender LowCardinality(String),
        trace_id String,
        event_id String CODEC(ZSTD(1)),
        action_id String CODEC(ZSTD(1)),
        parent_id String CODEC(ZSTD(1)),
        replay_of String,
        source_id LowCardinality(String),
        seq Nullable(UInt64) CODEC(ZSTD(1)),
        kind LowCardinality(String),
        agent_id LowCardinality(String),
        role LowCardinality(String),
        scene LowCardinality(String),
        tool LowCardinality(String),
        policy LowCardinality(String),
        effect LowCardinality(String),
        status LowCardinality(String),
        code LowCardinality(String),
        user_id String,
        session_id String,
        identity_seal String CODEC(NONE),
        payload String CODEC(ZSTD(1)),
        payload_seal String CODEC(NONE),
        fingerprint UInt64 CODEC(NONE),
        hash FixedString(32) CODEC(NONE),
        INDEX by_leaf leaf TYPE minmax GRANULARITY 1,
        INDEX by_trace trace_id TYPE bloom_filter(0.0001) GRANULARITY 8,
        INDEX by_receipt received_at TYPE minmax GRANULARITY 8,
        INDEX by_time time TYPE minmax GRANULARITY 8,
        INDEX by_user user_id TYPE bloom_filter(0.01) GRANULARITY 4,
        INDEX by_session session_id TYPE bloom_filter(0.01) GRANULARITY 4",
    engine: ("", &[]),
    keys: "PARTITION BY toYYYYMM(received_at) ORDER BY (log, intDiv(leaf, {block}), trace_id, leaf)",
    shard_by: "trace_id",
};

/// No row is rewritten: those that are there already read as the defaults.
const FORMAT_2_COLUMNS: &str = "
    ADD COLUMN IF NOT EXISTS format UInt8 DEFAULT 1,
    ADD COLUMN IF NOT EXISTS routed Bool,
    ADD COLUMN IF NOT EXISTS approval LowCardinality(String),
    ADD COLUMN IF NOT EXISTS extended_from String,
    ADD COLUMN IF NOT EXISTS approver String,
    ADD COLUMN IF NOT EXISTS approver_seal String";

/// A codec holds for the parts that are written from now on. That of a seal only spares its length.
const MESSAGES_COLUMNS: &str = "
    ADD COLUMN IF NOT EXISTS thread UInt64 CODEC(Delta, ZSTD(1)),
    ADD COLUMN IF NOT EXISTS thread_position UInt32 CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS messages String CODEC(ZSTD(3)),
    ADD COLUMN IF NOT EXISTS messages_seal String,
    MODIFY COLUMN payload CODEC(ZSTD(3)), MODIFY COLUMN identity_seal CODEC(LZ4), MODIFY COLUMN payload_seal CODEC(LZ4)";

/// The follower fills these in as it goes through every stored event again. Text from payloads is not
/// `LowCardinality`, so that no dictionary keeps a word whose row has gone.
const FORMAT_2_SUMMARIES: &str = "
    DROP COLUMN IF EXISTS call_outcomes, DROP COLUMN IF EXISTS call_times, DROP COLUMN IF EXISTS call_durations,
    ADD COLUMN IF NOT EXISTS dated_ahead Bool,
    ADD COLUMN IF NOT EXISTS cost_usd Nullable(Float64),
    ADD COLUMN IF NOT EXISTS first_leaf UInt64,
    ADD COLUMN IF NOT EXISTS request String,
    ADD COLUMN IF NOT EXISTS cause String,
    ADD COLUMN IF NOT EXISTS failure String,
    ADD COLUMN IF NOT EXISTS task String,
    ADD COLUMN IF NOT EXISTS verdict LowCardinality(String),
    ADD COLUMN IF NOT EXISTS agent_version String,
    ADD COLUMN IF NOT EXISTS environment String,
    ADD COLUMN IF NOT EXISTS tags Array(String),
    ADD COLUMN IF NOT EXISTS spend Array(Tuple(String, String, UInt64, UInt64, Nullable(Float64))),
    ADD COLUMN IF NOT EXISTS owner_agents Array(LowCardinality(String)),
    ADD COLUMN IF NOT EXISTS owner_scenes Array(LowCardinality(String)),
    ADD COLUMN IF NOT EXISTS owner_users Array(String),
    ADD COLUMN IF NOT EXISTS task_key UInt64,
    ADD COLUMN IF NOT EXISTS writes String,
    ADD COLUMN IF NOT EXISTS writes_hash UInt64,
    ADD COLUMN IF NOT EXISTS compared_with UInt64,
    ADD COLUMN IF NOT EXISTS uncompared_cause String,
    ADD COLUMN IF NOT EXISTS uncompared_failure String";

/// Partitions keep a late row from making `FINAL` merge the whole table. Senders choose their times, so all
/// that is older than this product shares one.
const ACTIONS: Table = Table {
    name: "actions",
    columns: "
        listed_at DateTime64(9, 'UTC') CODEC(Delta, ZSTD(1)),
        log LowCardinality(String),
        leaf UInt64 CODEC(Delta, LZ4),
        version UInt64,
        received_at DateTime64(9, 'UTC'),
        trace_id String,
        shown_from Int64, shown_until Int64, shown_earlier Array(Tuple(Int64, Int64)), is_resend Bool,
        sender LowCardinality(String), recorded_by LowCardinality(String), kind LowCardinality(String),
        agent_id LowCardinality(String), role LowCardinality(String), scene LowCardinality(String),
        tool LowCardinality(String), policy LowCardinality(String), effect LowCardinality(String),
        status LowCardinality(String), code LowCardinality(String),
        replay_of String,
        duration_us Nullable(Int64) CODEC(T64, LZ4),
        action_status LowCardinality(String), action_code LowCardinality(String),
        approval_state LowCardinality(String), answered_by String, covered_by String,
        for_user String, user_known_at Int64, in_session String, session_known_at Int64,
        beside Array(Tuple(String, UInt64)),
        INDEX by_user for_user TYPE bloom_filter(0.001) GRANULARITY 1,
        INDEX by_session in_session TYPE bloom_filter(0.001) GRANULARITY 4,
        INDEX by_trace trace_id TYPE bloom_filter(0.001) GRANULARITY 4",
    engine: ("Replacing", &["version"]),
    keys: "PARTITION BY greatest(toYYYYMM(listed_at), 202401)
           ORDER BY (-toUnixTimestamp64Nano(listed_at), log, -leaf)",
    shard_by: "trace_id",
};

const ACTION_HOURS: Table = Table {
    name: "action_hours",
    columns: "hour Int64, changes UInt64",
    engine: ("Summing", &[]),
    keys: "ORDER BY hour",
    shard_by: "hour",
};

const ACTION_TOTALS: Table = Table {
    name: "action_totals",
    columns: "
        slot_length Int64, dimension String, slot Int64, key String, stamp UInt64,
        calls UInt64, errors UInt64, denials UInt64,
        durations AggregateFunction(quantilesDD(0.01, 0.5, 0.95), Float64), loops AggregateFunction(uniqExact, UInt64)",
    engine: ("Replacing", &["stamp"]),
    keys: "ORDER BY (slot_length, dimension, slot, key)",
    shard_by: "slot",
};

const FOLLOWED: Table = Table {
    name: "followed",
    columns: "log String, follower String, leaves UInt64",
    engine: ("Replacing", &["leaves"]),
    keys: "ORDER BY (log, follower)",
    shard_by: "log",
};

/// For BI tools: docs/sql-view.md. It runs as its maker, so that its readers need no right to the tables.
const AUDIT_ACTIONS: &str = "
    CREATE OR REPLACE VIEW audit_actions DEFINER = CURRENT_USER SQL SECURITY DEFINER AS
    SELECT
        a.listed_at AS time, e.trace_id AS trace_id, e.action_id AS action_id, e.event_id AS event_id,
        e.sender AS sender, a.recorded_by AS recorded_by, e.agent_id AS agent_id, e.role AS role, e.scene AS scene,
        a.for_user AS user_id, a.in_session AS session_id, e.tool AS tool, e.policy AS policy, e.effect AS effect,
        a.action_status AS status, a.action_code AS code, e.replay_of != '' AS is_replay,
        e.duration_ms AS duration_ms, a.approval_state AS approval, a.answered_by AS approver,
        a.covered_by AS covered_by, JSONExtractRaw(e.payload, 'input_snapshot') AS args,
        JSONExtractRaw(e.payload, 'output_snapshot') AS result, e.payload = '' AS is_erased
    FROM events AS e
    GLOBAL INNER JOIN (SELECT * FROM actions FINAL WHERE shown_until = 9223372036854775807) AS a
    ON e.log = a.log AND e.leaf = a.leaf";

const TRACES: Table = Table {
    name: "traces",
    columns: "
        listed_at Int64 CODEC(Delta, ZSTD(1)), trace_id String, version UInt64, hidden Bool,
        first_received Int64, last_received Int64, status LowCardinality(String), looping Bool,
        started_at Int64 CODEC(Delta, ZSTD(1)), ended_at Int64 CODEC(Delta, ZSTD(1)),
        duration_ms Nullable(Float64), steps UInt64, denials UInt64, tokens UInt64,
        agent_id LowCardinality(String), scene LowCardinality(String),
        agents Array(LowCardinality(String)), scenes Array(LowCardinality(String)),
        call_tools Array(LowCardinality(String)), call_policies Array(LowCardinality(String)),
        call_outcomes Array(UInt8), call_times Array(Int64) CODEC(Delta(8), ZSTD(1)),
        call_durations Array(Nullable(Float64)) CODEC(ZSTD(1)),
        INDEX by_end ended_at TYPE minmax GRANULARITY 8,
        INDEX by_start started_at TYPE minmax GRANULARITY 8",
    engine: ("Replacing", &["version"]),
    keys: "ORDER BY (listed_at, trace_id)",
    shard_by: "trace_id",
};

const TRACE_PARTS: Table = Table {
    name: "trace_parts",
    columns: "
        trace_id String, log LowCardinality(String),
        first SimpleAggregateFunction(min, Tuple(UInt64, Int64, Int64)),
        last_received SimpleAggregateFunction(max, Int64), weight SimpleAggregateFunction(sum, UInt64)",
    engine: ("Aggregating", &[]),
    keys: "ORDER BY (trace_id, log)",
    shard_by: "trace_id",
};

const RESENDS: Table = Table {
    name: "resends",
    columns: "log String, leaf UInt64, trace_id String, first_received Int64",
    engine: ("Replacing", &[]),
    keys: "ORDER BY (log, leaf)",
    shard_by: "trace_id",
};

const CHECKPOINTS: Table = Table {
    name: "checkpoints",
    columns: "log String, size UInt64, note String, public_key String, signed_at DateTime64(9, 'UTC')",
    engine: ("", &[]),
    keys: "ORDER BY (log, size)",
    shard_by: "log",
};

const EXPIRED_LEAVES: Table = Table {
    name: "expired_leaves",
    columns: "log LowCardinality(String), leaf UInt64 CODEC(Delta, ZSTD(1)), hash FixedString(32) CODEC(NONE)",
    engine: ("Replacing", &[]),
    keys: "ORDER BY (log, leaf)",
    shard_by: "log",
};

impl Store {
    /// Brings every node to the latest version, after checking that none is beyond it.
    pub(crate) async fn migrate(&self) -> Result<(), StoreError> {
        self.ping().await?;
        self.check_cluster().await?;
        let known = VERSIONS.len() as u32;
        let mut pending = Vec::new();
        for node in self.nodes() {
            match self.version_of(&node).await? {
                found if found > known => return Err(StoreError::NewerFormat { found, known }),
                found => pending.push((node, found)),
            }
        }
        for (node, found) in pending {
            for (version, steps) in (1u32..).zip(VERSIONS).skip(found as usize) {
                for statement in steps.iter().flat_map(|step| self.statements(step)) {
                    node.query_raw(&statement).execute().await?;
                }
                node.query("INSERT INTO migrations (version) VALUES (?)").bind(version).execute().await?;
            }
        }
        Ok(())
    }

    /// A node's version, which is 0 once this has prepared an empty database.
    async fn version_of(&self, node: &Client) -> Result<u32, StoreError> {
        let (outside, database) = (node.clone().with_database("system"), self.database());
        let listing = outside.query("SELECT name FROM system.tables WHERE database = ?").bind(&database);
        let tables: Vec<String> = listing.fetch_all().await?;
        let has = |name: &str| tables.iter().any(|table| table == name);
        if has("events") && (has("events_local") != self.cluster.is_some() || !has("migrations")) {
            return Err(StoreError::Layout(format!(
                "database {database} has an `events` table that was made by another program, or with another \
                 `cluster` setting. Put that setting back, or name a new database at the end of the URL"
            )));
        }
        if !has("migrations") {
            // A user who was given a database may not be allowed to make one.
            let exists =
                outside.query_raw(&format!("EXISTS DATABASE `{database}`")).fetch_all::<u8>().await?;
            if exists != [1] {
                outside.query_raw(&format!("CREATE DATABASE IF NOT EXISTS `{database}`")).execute().await?;
            }
            let create =
                "CREATE TABLE IF NOT EXISTS migrations (version UInt32, applied_at DateTime DEFAULT now())
                ENGINE = MergeTree ORDER BY version";
            node.query_raw(create).execute().await?;
        }
        let versions: Vec<u32> = node.query("SELECT version FROM migrations").fetch_all().await?;
        Ok(versions.into_iter().max().unwrap_or_default())
    }

    /// A node left out of the settings would have no tables, and would be missed by an erasure.
    async fn check_cluster(&self) -> Result<(), StoreError> {
        let Some(cluster) = &self.cluster else { return Ok(()) };
        for (node, url) in self.nodes().iter().zip(&cluster.nodes) {
            super::ping(node, url.clone()).await?;
        }
        let members =
            self.client().with_database("system").query("SELECT shard_num FROM clusters WHERE cluster = ?");
        let mut shards: Vec<u32> = members.bind(&cluster.name).fetch_all().await?;
        let (name, listed, found) = (&cluster.name, cluster.nodes.len(), shards.len());
        if found != listed || !is_plain_name(name) {
            return Err(StoreError::Layout(format!(
                "ClickHouse's cluster {name:?} has {found} nodes, and `cluster.nodes` lists {listed}. Check \
                 the name against `remote_servers`, and list the HTTP URL of every replica of every shard"
            )));
        }
        shards.dedup();
        if shards.len() < found && !cluster.replicated {
            return Err(StoreError::Layout(format!(
                "cluster {name:?} has replicas; set `cluster.replicated: true`"
            )));
        }
        Ok(())
    }

    fn statements(&self, step: &Step) -> Vec<String> {
        match step {
            Create(table) => self.create(table),
            Run(statement) => vec![statement.to_string()],
            Index(table, index) => {
                vec![format!("ALTER TABLE {} ADD INDEX IF NOT EXISTS {index}", self.local(table))]
            }
            Alter(table, changes) => {
                let spread = self.cluster.as_ref().map(|_| table.to_string());
                let tables = [self.local(table)].into_iter().chain(spread);
                tables.map(|table| format!("ALTER TABLE {table} {changes}")).collect()
            }
        }
    }

    fn create(&self, table: &Table) -> Vec<String> {
        let Table { name, columns, engine: (family, own_arguments), keys, shard_by } = table;
        let (local, database) = (self.local(name), self.database());
        let keeper_path = format!("'/clickhouse/tables/{{shard}}/{database}/{name}'");
        let (replicated, arguments) = match &self.cluster {
            Some(cluster) if cluster.replicated => ("Replicated", vec![keeper_path.as_str(), "'{replica}'"]),
            _ => ("", vec![]),
        };
        let arguments = [&arguments, *own_arguments].concat().join(", ");
        let keys = keys.replace("{block}", &LEAVES_PER_BLOCK.to_string());
        let own = format!(
            "CREATE TABLE IF NOT EXISTS {local} ({columns}) ENGINE = {replicated}{family}MergeTree({arguments}) \
             {keys} SETTINGS {TABLE_SETTINGS}"
        );
        let spread = self.cluster.as_ref().map(|cluster| {
            format!(
                "CREATE TABLE IF NOT EXISTS {name} AS {local} \
                 ENGINE = Distributed('{}', '{database}', '{local}', cityHash64({shard_by}))",
                cluster.name
            )
        });
        [own].into_iter().chain(spread).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::ClusterSettings;
    use crate::store::Address;

    #[test]
    fn replicated_tables_keep_their_own_arguments() {
        let address = tokio::sync::watch::channel(Address::parse("http://db:8123/audit", None).unwrap()).1;
        let cluster = ClusterSettings { name: "main".into(), nodes: vec![], replicated: true };
        let health = tokio::sync::watch::Sender::new(crate::store::Health::Up);
        let statements = Store { address, cluster: Some(cluster), health }.create(&TRACES);
        let engine =
            "ReplicatedReplacingMergeTree('/clickhouse/tables/{shard}/audit/traces', '{replica}', version)";
        assert!(statements[0].contains(engine), "{}", statements[0]);
        assert!(
            statements[1].ends_with("Distributed('main', 'audit', 'traces_local', cityHash64(trace_id))")
        );
    }
}
