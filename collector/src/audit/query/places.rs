//! Where the traces of one user or session lie. A selection looks them up once, and then reads only there.

use reach_keys::ApiError;
use reach_schemas::Json;

use crate::Collector;
use crate::audit::sql::Params;
use crate::error::query_failed;
use crate::store::LEAVES_PER_BLOCK;

const MAX_PLACES: usize = 2000;
/// They must fit in one parameter, even if every byte needs escaping.
const MAX_BYTES: usize = 60 << 10;

/// Each is a log, a trace and a block, which `events` is sorted by.
#[derive(Clone)]
pub(super) struct Places(Vec<(String, String, u64)>);

impl Places {
    /// Of the rows for which `traces` holds, all those of each trace that has a `wanted` one. `None` if they
    /// lie in too many places.
    pub(super) async fn find(
        collector: &Collector,
        params: &Params,
        traces: &str,
        wanted: &str,
    ) -> Result<Option<Self>, ApiError> {
        let sql = format!(
            "SELECT place.1, trace_id, place.2 FROM (
                 SELECT trace_id, groupUniqArray((toString(log), intDiv(leaf, {LEAVES_PER_BLOCK}))) AS places
                 FROM events WHERE {traces} GROUP BY trace_id HAVING countIf({wanted}) > 0)
             ARRAY JOIN places AS place LIMIT {MAX_PLACES}"
        );
        let found = params.query(&collector.store.client(), &sql).fetch_all().await.map_err(query_failed)?;
        Ok((found.len() < MAX_PLACES && Json::of(&found).get().len() <= MAX_BYTES).then_some(Self(found)))
    }

    pub(super) fn of_traces(&self, is_kept: impl Fn(&str) -> bool) -> Self {
        Self(self.0.iter().filter(|(_, trace_id, _)| is_kept(trace_id)).cloned().collect())
    }

    /// Holds for the rows that lie here.
    pub(super) fn condition(&self, params: &mut Params) -> String {
        let places = params.text(Json::of(&self.0).get());
        format!(
            "(log, trace_id, intDiv(leaf, {LEAVES_PER_BLOCK})) IN JSONExtract({places}, 'Array(Tuple(String, String, UInt64))')"
        )
    }
}
