//! `/api/chains`: one page of the list as whole chains, read together.

use std::sync::Arc;

use foldhash::HashMap;
use reach_schemas::keys::Pins;
use reach_schemas::traces::{ChainPage, TraceFilter};

use super::freshness::Lag;
use super::list::{Line, lines};
use super::open::{compared, read_chains};
use super::{IDS_PER_QUERY, TraceError, Traces};
use crate::params::page_size;

/// A page ends early once it holds about this many events, or KiB.
const WEIGHT_PER_PAGE: u64 = 16 << 10;

pub(super) async fn chains(
    traces: &Traces,
    filter: &TraceFilter,
    pins: &Pins,
) -> Result<ChainPage, TraceError> {
    let limit = page_size(filter.limit).min(IDS_PER_QUERY);
    let (mut lines, Lag { behind, unanswered }) = lines(traces, filter, pins, limit + 1).await?;
    let weights = lines.iter().take(limit).scan(0, |sum, line| {
        *sum += line.weight;
        Some(*sum)
    });
    let fitting = weights.take_while(|&sum| sum <= WEIGHT_PER_PAGE).count().max(1);
    let next = Line::end_page(&mut lines, fitting);

    let ids: Vec<&str> = lines.iter().map(|line| line.trace_id.as_str()).collect();
    let received_from = lines.iter().map(|line| line.first_received).min().unwrap_or_default();
    let _permit = traces.opened.permit().await;
    let mut loaded = read_chains(traces, &ids, received_from, pins).await?;
    let places: HashMap<&str, usize> = ids.into_iter().zip(0..).collect();
    loaded.sort_by_key(|loaded| places.get(loaded.chain.trace_id.as_str()).copied());
    let chains = compared(traces, loaded.into_iter().map(Arc::new).collect(), pins).await?;
    Ok(ChainPage { chains, next, behind, unanswered })
}
