//! `/api/chains`: one page of the list as whole chains, read together.

use std::sync::Arc;

use reach_http::Share;
use reach_schemas::keys::Pins;
use reach_schemas::traces::{ChainPage, TraceFilter};

use super::freshness::Lag;
use super::list::{Line, lines};
use super::loaded::{analyse, loaded_bytes, rows_by_trace};
use super::open::compared;
use super::{IDS_PER_QUERY, TraceError, Traces};
use crate::params::page_size;
use crate::store::received_within;

/// A page ends early once it holds about this many events, or KiB.
const WEIGHT_PER_PAGE: u64 = 16 << 10;
/// The same once the turns of models have their earlier messages back.
const BYTES_PER_PAGE: usize = 32 << 20;

pub(super) async fn chains(
    traces: &Traces,
    filter: &TraceFilter,
    pins: &Pins,
    share: &mut Share,
) -> Result<ChainPage, TraceError> {
    let limit = page_size(filter.limit).min(IDS_PER_QUERY);
    let (mut lines, Lag { behind, unanswered }) = lines(traces, filter, pins, limit + 1).await?;
    let weights = lines.iter().take(limit).map(|line| line.weight);
    let on_page = &lines[..fitting(weights, WEIGHT_PER_PAGE).min(lines.len())];

    let ids: Vec<&str> = on_page.iter().map(|line| line.trace_id.as_str()).collect();
    let received_from = on_page.iter().map(|line| line.first_received).min().unwrap_or_default();
    let mut read =
        rows_by_trace(traces, &ids, &received_within(received_from..=i64::MAX), pins, share).await?;
    let mut rows = Vec::from_iter(ids.into_iter().map(|id| read.take(id)));
    rows.truncate(fitting(rows.iter().map(|rows| loaded_bytes(rows) as u64), BYTES_PER_PAGE as u64));
    let next = Line::end_page(&mut lines, rows.len().max(1));

    let loaded = analyse(traces, rows).await?;
    let chains = compared(traces, loaded.into_iter().map(Arc::new).collect(), pins).await?;
    Ok(ChainPage { chains, next, behind, unanswered })
}

/// How many of the first sizes fit within the limit together, and at least one.
fn fitting(sizes: impl Iterator<Item = u64>, limit: u64) -> usize {
    let sums = sizes.scan(0, |sum, size| {
        *sum += size;
        Some(*sum)
    });
    sums.take_while(|&sum| sum <= limit).count().max(1)
}
