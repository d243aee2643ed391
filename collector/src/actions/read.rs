//! Reads from `events` what [`Fold`] needs, and works out the rows of the traces that were read.

use std::ops::Range;

use clickhouse::error::Result;
use clickhouse::query::Query;
use foldhash::HashMap;

use super::Actions;
use super::fold::{ActionRow, Fold, Naming};
use crate::store::Row;

/// How much is read at once, in the unit of [`TraceExtent::weight`]. A heavier trace is read in slices.
pub(super) const WEIGHT_PER_QUERY: u64 = 64 << 10;
const TRACES_PER_QUERY: usize = 4096;

/// A hash that is equal for the events of a trace whose rows depend on one another.
const UNIT: &str =
    "cityHash64(multiIf(action_id != '', action_id, event_id != '', event_id, toString(leaf)))";

/// What is known of a trace before its events are read.
#[derive(Debug, Clone, Default)]
pub(crate) struct TraceExtent {
    pub(crate) id: String,
    /// None of its events was received before this, in nanoseconds since 1970.
    pub(crate) first_received: i64,
    /// At least the number of its events. It never decreases.
    pub(crate) weight: u64,
}

/// The events whose rows, and whose effects on other rows, are wanted.
#[derive(Clone)]
pub(super) enum Wanted {
    All,
    Leaves(String, Range<u64>),
}

impl Wanted {
    pub(super) fn has(&self, event: &Row) -> bool {
        match self {
            Self::All => true,
            Self::Leaves(log, leaves) => leaves.contains(&event.leaf) && event.log == *log,
        }
    }
}

/// Splits traces into groups that one query reads.
pub(super) fn groups(mut traces: Vec<TraceExtent>) -> Vec<Vec<TraceExtent>> {
    // Traces that arrived together lie together.
    traces.sort_unstable_by_key(|trace| trace.first_received);
    let (mut groups, mut weight) = (Vec::<Vec<TraceExtent>>::new(), 0_u64);
    for trace in traces {
        weight = weight.saturating_add(trace.weight);
        match groups.last_mut() {
            Some(group) if weight <= WEIGHT_PER_QUERY && group.len() < TRACES_PER_QUERY => group.push(trace),
            _ => {
                weight = trace.weight;
                groups.push(vec![trace]);
            }
        }
    }
    groups
}

impl Actions {
    /// A query for the events that meet a condition, without what the fold does not read.
    pub(super) async fn envelopes(&self, condition: &str, order: &str) -> Result<Query> {
        let payload = match self.format_1().await?.has_rows {
            true => r#"if(format = 1 AND position(payload, '"approval":') > 0, payload, '')"#,
            false => "''",
        };
        let sql = format!(
            "SELECT ?fields FROM (
                 SELECT * REPLACE ({payload} AS payload, toFixedString('', 32) AS hash,
                     '' AS parent_id, '' AS approver_seal, '' AS messages, '' AS messages_seal)
                 FROM events WHERE {condition}) {order}"
        );
        let query = self.store.client().query(&sql);
        Ok(query.with_setting("max_query_size", (TRACES_PER_QUERY * 512).to_string()))
    }

    /// The rows of one of [`groups`], a piece at a time.
    pub(super) async fn compute_rows(
        &self,
        group: Vec<TraceExtent>,
        wanted: &Wanted,
        take: &mut impl RowSink,
    ) -> Result<()> {
        if let [trace] = &group[..]
            && trace.weight > WEIGHT_PER_QUERY
        {
            return self.compute_rows_in_slices(trace, wanted, take).await;
        }
        let condition = "trace_id IN ? AND received_at >= fromUnixTimestamp64Nano(toInt64(?))";
        let ids: Vec<_> = group.iter().map(|trace| &trace.id).collect();
        let first_received = group.iter().map(|trace| trace.first_received).min().unwrap_or_default();
        let events = self.envelopes(condition, "").await?.bind(ids).bind(first_received).fetch_all().await?;
        let (routers, wanted) = (self.format_1_routers().await?, wanted.clone());
        let fold = move || {
            // A trace that is listed again for an admin event has no weight there, and that entry comes first.
            let versions: HashMap<_, _> =
                group.iter().map(|trace| (trace.id.as_str(), trace.weight)).collect();
            let (mut events, mut rows): (Vec<Row>, _) = (events, Vec::new());
            Row::sort_by_trace(&mut events);
            for events in events.chunk_by(|a, b| a.trace_id == b.trace_id) {
                let version = versions.get(events[0].trace_id.as_str()).copied().unwrap_or_default();
                let fold = Fold { routers: &routers, naming: Naming::among(events, &routers), version };
                fold.rows(events, |event| wanted.has(event), &mut rows);
            }
            rows
        };
        take.take(crate::blocking(fold).await).await
    }

    /// Reads only the actions that the wanted events belong to, so that a long trace costs no more for each.
    async fn compute_rows_in_slices(
        &self,
        trace: &TraceExtent,
        wanted: &Wanted,
        take: &mut impl RowSink,
    ) -> Result<()> {
        let mut naming: Vec<Row> = Vec::new();
        for column in ["user_id", "session_id"] {
            let condition = format!("trace_id = ? AND kind != 'admin' AND {column} != ''");
            let first = self
                .envelopes(&condition, "ORDER BY received_at, log, leaf LIMIT 1 BY sender, routed")
                .await?;
            naming.extend(first.bind(&trace.id).fetch_all().await?);
        }
        Row::sort_by_trace(&mut naming);
        let routers = self.format_1_routers().await?;
        let queries = match wanted {
            Wanted::Leaves(log, leaves)
                if !Naming::among(&naming, &routers).has(|event| wanted.has(event)) =>
            {
                let new = "trace_id = ? AND log = ? AND leaf >= ? AND leaf < ?";
                let condition =
                    format!("trace_id = ? AND {UNIT} GLOBAL IN (SELECT {UNIT} FROM events WHERE {new})");
                let query = self.envelopes(&condition, "").await?.bind(&trace.id).bind(&trace.id);
                vec![query.bind(log).bind(leaves.start).bind(leaves.end)]
            }
            _ => {
                let slices = trace.weight.div_ceil(WEIGHT_PER_QUERY);
                let query = self.envelopes(&format!("trace_id = ? AND {UNIT} % {slices} = ?"), "").await?;
                (0..slices).map(|slice| query.clone().bind(&trace.id).bind(slice)).collect()
            }
        };
        for query in queries {
            let mut events: Vec<Row> = query.fetch_all().await?;
            let (routers, naming) = (routers.clone(), naming.clone());
            let (wanted, version) = (wanted.clone(), trace.weight);
            let fold = move || {
                Row::sort_by_trace(&mut events);
                let (fold, mut rows) = (
                    Fold { routers: &routers, naming: Naming::among(&naming, &routers), version },
                    Vec::new(),
                );
                fold.rows(&events, |event| wanted.has(event), &mut rows);
                rows
            };
            take.take(crate::blocking(fold).await).await?;
        }
        Ok(())
    }
}

/// Where rows go once they are worked out.
pub(super) trait RowSink: Send {
    fn take(&mut self, rows: Vec<ActionRow>) -> impl Future<Output = Result<()>> + Send;
}
