//! A cache of the last few large traces, so that asking for one step does not read them all again.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use reach_http::Share;
use reach_schemas::keys::Pins;

use super::loaded::{Loaded, analyse, rows_by_trace};
use super::locate::locate;
use super::read::NOT_ADMIN;
use super::{TraceError, Traces};

const MAX_KEPT_TRACES: usize = 4;
/// The latest trace is kept whatever its size, and others while all stay within this.
const MAX_KEPT_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Opened {
    kept: Mutex<VecDeque<Arc<Loaded>>>,
}

impl Opened {
    pub(super) async fn load(
        &self,
        traces: &Traces,
        trace_id: &str,
        pins: &Pins,
        share: &mut Share,
    ) -> Result<Option<Arc<Loaded>>, TraceError> {
        let located = locate(traces, trace_id).await?;
        // Only whole traces are kept, and they are not for a pinned key.
        let kept = self
            .kept
            .lock()
            .iter()
            .find(|loaded| pins.is_empty() && loaded.chain.trace_id == trace_id)
            .cloned();
        if let Some(kept) = kept {
            let sql = format!(
                "SELECT count(), sum(length(identity_seal) + length(payload_seal) + length(approver_seal)
                    + length(messages_seal))
                 FROM events WHERE trace_id = ? AND {NOT_ADMIN} AND {located}"
            );
            let client = traces.store.client_for_few_rows();
            if client.query(&sql).bind(trace_id).fetch_all::<(u64, u64)>().await? == [kept.state] {
                return Ok(Some(kept));
            }
            self.kept.lock().retain(|loaded| loaded.chain.trace_id != trace_id);
        }

        let rows = rows_by_trace(traces, &[trace_id], &located, pins, share).await?.take(trace_id);
        if rows.len() > super::defer::MAX_WHOLE_STEPS {
            self.kept.lock().retain(|loaded| loaded.bytes <= MAX_KEPT_BYTES);
        }
        let Some(loaded) = analyse(traces, vec![rows]).await?.pop().map(Arc::new) else { return Ok(None) };
        if loaded.is_large() && pins.is_empty() {
            let mut kept = self.kept.lock();
            kept.push_front(loaded.clone());
            kept.truncate(MAX_KEPT_TRACES);
            while kept.len() > 1 && kept.iter().map(|loaded| loaded.bytes).sum::<usize>() > MAX_KEPT_BYTES {
                kept.pop_back();
            }
        }
        Ok(Some(loaded))
    }
}
