//! Finds which blocks of `events` hold a trace, so that opening it costs no more in a larger store.

use clickhouse::error::Result;

use super::Traces;
use super::arrivals::OF_VERDICTS;
use crate::store::{LEAVES_PER_BLOCK, any_of, string_literal};

/// A SQL predicate that all the rows of a trace meet, and that the sorting key serves. It narrows only this collector's
/// own log, of which it knows how far `trace_parts` has come. In the others, the bloom filters find the trace.
pub(super) async fn locate(traces: &Traces, trace_id: &str) -> Result<String> {
    let (log, counted) = (traces.log.id(), *traces.log.folded().borrow());
    let uncounted = (traces.log.end_of_trace(trace_id) > counted).then_some((counted, u64::MAX));
    let sql = "SELECT first.1, last_leaf FROM trace_parts WHERE trace_id = ? AND log IN ?";
    let query = traces.client().with_setting("max_threads", "1").query(sql).bind(trace_id);
    let parts: Vec<(u64, u64)> =
        query.bind([log, &[log, OF_VERDICTS].concat()].as_slice()).fetch_all().await?;
    // Format 1 did not note the last leaf.
    let ranges = parts
        .into_iter()
        .map(|(first, last)| (first, if last < first || last == 0 { u64::MAX } else { last }));
    let whole = ranges.chain(uncounted).reduce(|all, one| (all.0.min(one.0), all.1.max(one.1)));
    let blocks = whole.map(|(first, last)| {
        format!(
            "intDiv(leaf, {LEAVES_PER_BLOCK}) BETWEEN {} AND {}",
            first / LEAVES_PER_BLOCK,
            last / LEAVES_PER_BLOCK
        )
    });
    Ok(any_of(blocks.into_iter().chain([format!("log != {}", string_literal(log))])))
}
