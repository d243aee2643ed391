//! Reads from `events` what [`Fold`] needs, and works out the rows of the traces that were read.

use std::ops::Range;

use clickhouse::error::Result;
use clickhouse::query::Query;
use foldhash::HashMap;

use super::Actions;
use super::fold::{ActionRow, Fold, Naming};
use crate::store::{Row, received_within, spilling};

/// How much is read at once, in the unit of [`TraceExtent::weight`]. A heavier trace is read in pieces.
/// An action with more events than this is taken for several.
pub(super) const WEIGHT_PER_QUERY: u64 = 32 << 10;
const TRACES_PER_QUERY: usize = 4096;

/// What the events of a trace share if their rows depend on one another.
const UNIT: &str = "(action_id, if(action_id = '', event_id, ''))";

fn unit(event: &Row) -> (&str, &str) {
    (&event.action_id, if event.action_id.is_empty() { &event.event_id } else { "" })
}

/// What is known of a trace before its events are read.
#[derive(Debug, Clone, Default)]
pub(crate) struct TraceExtent {
    pub(crate) id: String,
    /// None of its events was received before this, in nanoseconds since 1970.
    pub(crate) first_received: i64,
    /// The events that `weight` counts were received by then. Later ones are worked out when they are counted.
    pub(crate) last_received: Option<i64>,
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
            return self.compute_rows_in_pieces(trace, wanted, take).await;
        }
        let ids: Vec<_> = group.iter().map(|trace| &trace.id).collect();
        let first = group.iter().map(|trace| trace.first_received).min().unwrap_or_default();
        let last =
            group.iter().map(|trace| trace.last_received.unwrap_or(i64::MAX)).max().unwrap_or_default();
        let condition = format!("trace_id IN ? AND {}", received_within(first..=last));
        let events = self.envelopes(&condition, "").await?.bind(ids).fetch_all().await?;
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
    async fn compute_rows_in_pieces(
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
        let order = format!("ORDER BY {UNIT}, received_at, log, leaf");
        let query = match wanted {
            Wanted::Leaves(log, leaves)
                if !Naming::among(&naming, &routers).has(|event| wanted.has(event)) =>
            {
                // An event with no id is a unit by itself.
                let unit = "cityHash64(multiIf(action_id != '', action_id, event_id != '', event_id, toString(leaf)))";
                let new = "trace_id = ? AND log = ? AND leaf >= ? AND leaf < ?";
                let condition =
                    format!("trace_id = ? AND {unit} GLOBAL IN (SELECT {unit} FROM events WHERE {new})");
                let query = self.envelopes(&condition, &order).await?.bind(&trace.id).bind(&trace.id);
                query.bind(log).bind(leaves.start).bind(leaves.end)
            }
            _ => self.envelopes("trace_id = ?", &order).await?.bind(&trace.id),
        };
        let mut cursor = spilling(query).with_setting("max_block_size", "4096").fetch::<Row>()?;
        let (mut events, mut in_unit) = (Vec::<Row>::new(), 0);
        loop {
            let next = cursor.next().await?;
            let continues = next.as_ref().map(unit) == events.last().map(unit) && in_unit < WEIGHT_PER_QUERY;
            let is_full = !continues && events.len() as u64 >= WEIGHT_PER_QUERY / 2;
            if is_full || next.is_none() {
                let (mut events, routers, naming) =
                    (std::mem::take(&mut events), routers.clone(), naming.clone());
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
            let Some(next) = next else { return Ok(()) };
            in_unit = if continues { in_unit + 1 } else { 1 };
            events.push(next);
        }
    }
}

/// Where rows go once they are worked out.
pub(super) trait RowSink: Send {
    fn take(&mut self, rows: Vec<ActionRow>) -> impl Future<Output = Result<()>> + Send;
}
