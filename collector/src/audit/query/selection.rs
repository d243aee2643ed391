//! A filter as SQL. Pages, counts, exports, bundles and reports all select through this, so they agree.
//!
//! A selection is frozen at a time of receipt. Whatever arrives later, it selects the same rows, so totals
//! are exact and pages neither skip nor repeat.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use clickhouse::query::Query;
use jiff::tz::TimeZone;
use reach_keys::ApiError;
use reach_schemas::audit::AuditFilter;
use reach_schemas::time::{Edge, parse_bound};
use reach_schemas::{EventKind, Timestamp};

use super::condition;
use super::places::Places;
use crate::Collector;
use crate::audit::sql::{self, Params};
use crate::error::query_failed;
use crate::search;

/// The most events that `q` may match.
const MAX_SEARCH_MATCHES: usize = 500_000;
/// It keeps every value a small parameter, and an export's manifest a small header.
const MAX_FILTER_BYTES: usize = 8 << 10;

pub(super) const NEWEST_FIRST: &str = "time DESC, log DESC, leaf DESC";

#[derive(Clone)]
pub(crate) struct Selection {
    pub(crate) collector: Arc<Collector>,
    pub(crate) filter: AuditFilter,
    pub(crate) params: Params,
    /// Holds for the rows of the right kind that were there when it was frozen.
    existing: String,
    /// Conditions that are cheap to test, and those that are not.
    on_envelope: Vec<String>,
    on_payload: Vec<String>,
    /// Holds for the traces of the user, session or trace that the filter names.
    few_traces: Option<String>,
    /// Where those of a user or session lie, unless they are too many.
    places: Option<Places>,
    /// Holds for exactly the selected rows, once they are known. Planning their fold takes longer than reading them.
    known_rows: Option<String>,
    pub(crate) zone: TimeZone,
    pub(crate) since: Option<Timestamp>,
    pub(crate) until: Option<Timestamp>,
    pub(crate) frozen_at: Timestamp,
}

impl Selection {
    /// Selects from all that was acknowledged before now.
    pub(crate) async fn new(collector: &Arc<Collector>, filter: AuditFilter) -> Result<Self, ApiError> {
        let shows_reads = matches!(filter.kind.as_deref(), Some("all" | "admin"));
        let now = crate::audit::reads::wait_until_readable(collector, shows_reads).await?;
        Self::frozen_at(collector, filter, now).await
    }

    pub(crate) async fn frozen_at(
        collector: &Arc<Collector>,
        filter: AuditFilter,
        frozen_at: Timestamp,
    ) -> Result<Self, ApiError> {
        if reach_schemas::Json::of(&filter).get().len() > MAX_FILTER_BYTES {
            return Err(ApiError::bad_request(format!(
                "the filters may have {MAX_FILTER_BYTES} bytes in all"
            )));
        }
        if [&filter.user, &filter.session].into_iter().flatten().any(String::is_empty) {
            return Err(ApiError::bad_request(
                "`user` or `session` is empty; name one, or leave the filter out",
            ));
        }
        let zone = filter.zone().map_err(ApiError::bad_request)?;
        let bound = |text: &Option<String>, edge| {
            let bound = text.as_deref().map(|text| parse_bound(text, edge, frozen_at, &zone));
            bound.transpose().map_err(ApiError::bad_request)
        };
        let (since, until) = (bound(&filter.since, Edge::Since)?, bound(&filter.until, Edge::Until)?);
        let mut selection = Self {
            collector: collector.clone(),
            existing: format!(
                "received_at <= {} AND {}",
                sql::instant(frozen_at),
                is_of_kind(filter.kind.as_deref())?
            ),
            params: Params::default(),
            on_envelope: Vec::new(),
            on_payload: Vec::new(),
            few_traces: None,
            places: None,
            known_rows: None,
            filter,
            zone,
            since,
            until,
            frozen_at,
        };
        selection.on_envelope = selection.envelope_conditions();
        selection.on_payload = selection.payload_conditions().await?;
        let Some(traces) = selection.few_traces.as_ref().filter(|_| selection.filter.trace.is_none()) else {
            return Ok(selection);
        };
        let in_period = selection.period().fold("1".to_owned(), |all, bound| format!("{all} AND {bound}"));
        selection.places = Places::find(collector, &selection.params, traces, &in_period).await?;
        if let Some(places) = &selection.places {
            selection.few_traces = Some(places.condition(&mut selection.params));
        }
        Ok(selection)
    }

    /// How many records there are, and a selection of the newest `records`. `None` unless the places are known.
    pub(super) async fn count_and_narrow(&self, records: usize) -> Result<Option<(u64, Self)>, ApiError> {
        let Some(places) = &self.places else { return Ok(None) };
        let sql = format!(
            "SELECT trace_id, toString(log), leaf, count() OVER () FROM events WHERE {}
             ORDER BY {NEWEST_FIRST} LIMIT {records}",
            self.predicate()
        );
        let newest: Vec<(String, String, u64, u64)> =
            self.query(&sql).fetch_all().await.map_err(query_failed)?;
        let (mut traces, mut leaves) = (HashSet::new(), BTreeMap::<_, Vec<_>>::new());
        for (trace_id, log, leaf, _) in &newest {
            traces.insert(trace_id.as_str());
            leaves.entry(log.clone()).or_default().push(*leaf);
        }
        let mut narrower = self.clone();
        let in_places =
            places.of_traces(|trace_id| traces.contains(trace_id)).condition(&mut narrower.params);
        narrower.known_rows = Some(format!("{in_places} AND {}", narrower.params.leaves(leaves)));
        Ok(Some((newest.first().map_or(0, |&(.., total)| total), narrower)))
    }

    /// Holds for exactly the selected rows of `events`.
    pub(crate) fn predicate(&self) -> String {
        if let Some(rows) = &self.known_rows {
            return rows.clone();
        }
        let (existing, roughly) = (&self.existing, self.roughly());
        // An action's events share a trace, so only traces with a matching row need folding.
        let candidates = match &self.few_traces {
            Some(traces) => format!("{existing} AND {traces}"),
            None if self.on_envelope.is_empty() => existing.clone(),
            None => {
                format!("{existing} AND trace_id GLOBAL IN (SELECT trace_id FROM events WHERE {roughly})")
            }
        };
        let on_payload: String =
            self.on_payload.iter().map(|condition| format!(" AND ({condition})")).collect();
        format!("{roughly} AND (log, leaf) GLOBAL NOT IN ({}){on_payload}", self.superseded(&candidates))
    }

    /// Holds for the selected rows and some more, and is cheap to test.
    fn roughly(&self) -> String {
        let conditions = self.few_traces.iter().chain(&self.on_envelope);
        conditions.fold(self.existing.clone(), |all, condition| format!("{all} AND {condition}"))
    }

    /// A recent stretch that probably has the newest `records`, so that a page need not fold the whole log.
    /// `None` if the selection is small anyway.
    pub(super) async fn newest_stretch(&self, records: usize) -> Result<Option<Self>, ApiError> {
        if self.few_traces.is_some() || !self.on_payload.is_empty() {
            return Ok(None);
        }
        let sql = format!(
            "SELECT time FROM events WHERE {} ORDER BY time DESC LIMIT 1 OFFSET {}",
            self.roughly(),
            8 * records
        );
        let start = self.query(&sql).fetch_all::<i64>().await.map_err(query_failed)?.pop();
        let start = start.and_then(|nanos| Timestamp::from_nanosecond(nanos.into()).ok());
        Ok(start.map(|start| self.and_envelope(format!("time >= {}", sql::instant(start)))))
    }

    /// Whether there is one record for each action, rather than for each event.
    pub(crate) fn is_by_action(&self) -> bool {
        self.filter.kind.is_none()
    }

    /// The status that a record shows. An action whose last word is `started` has an unknown outcome.
    pub(crate) fn status(&self) -> &'static str {
        if self.is_by_action() { "if(kind = 'started', 'error', status)" } else { "status" }
    }

    pub(crate) fn code(&self) -> &'static str {
        if self.is_by_action() { "if(kind = 'started', 'outcome_unknown', code)" } else { "code" }
    }

    pub(crate) fn and_envelope(&self, condition: String) -> Self {
        let mut narrower = self.clone();
        narrower.on_envelope.push(condition);
        narrower
    }

    pub(crate) fn and_payload(&self, condition: String) -> Self {
        let mut narrower = self.clone();
        narrower.on_payload.push(condition);
        narrower
    }

    pub(crate) fn query(&self, sql: &str) -> Query {
        self.params.query(&self.collector.store.client(), sql)
    }

    pub(crate) async fn count(&self) -> Result<u64, ApiError> {
        let counted = self.query(&format!("SELECT count() FROM events WHERE {}", self.predicate()));
        Ok(counted.fetch_all::<u64>().await.map_err(query_failed)?.into_iter().sum())
    }

    fn envelope_conditions(&mut self) -> Vec<String> {
        let status = self.status();
        let Self { filter, params, few_traces, .. } = self;
        let equal = [
            ("agent_id", filter.agent.as_deref()),
            ("tool", filter.tool.as_deref()),
            ("policy", filter.policy.as_deref()),
            ("sender", filter.sender.as_deref()),
            ("effect", filter.effect.map(|effect| effect.as_str())),
            (status, filter.status.map(|status| status.as_str())),
        ];
        let equal = equal
            .into_iter()
            .filter_map(|(column, value)| Some(format!("{column} = {}", params.text(value?))));
        let mut conditions: Vec<_> = equal.collect();
        for (column, value) in [("session_id", &filter.session), ("user_id", &filter.user)] {
            if let Some(value) = value.as_ref().map(|value| params.text(value)) {
                conditions.push(sql::names_this_or_no(column, &value));
                conditions.extend(few_traces.replace(sql::in_traces_of(column, &value)));
            }
        }
        if let Some(trace) = &filter.trace {
            conditions.extend(few_traces.replace(format!("trace_id = {}", params.text(trace))));
        }
        // Scenes compare as they do in policies.
        let plain = |scene: &str| format!("lowerUTF8(replaceRegexpAll({scene}, '[-_]', ''))");
        conditions.extend(
            filter.scene.as_ref().map(|scene| format!("{} = {}", plain("scene"), plain(&params.text(scene)))),
        );
        conditions.extend(self.period());
        conditions
    }

    fn period(&self) -> impl Iterator<Item = String> {
        let bounds = [(">=", self.since), ("<=", self.until)].into_iter();
        bounds.filter_map(|(sign, time)| Some(format!("time {sign} {}", sql::instant(time?))))
    }

    async fn payload_conditions(&mut self) -> Result<Vec<String>, ApiError> {
        let Self { collector, filter, params, .. } = self;
        let mut conditions = condition::to_sql(filter.conditions.as_deref().unwrap_or_default(), params)?;
        if let Some(approver) = &filter.approver {
            conditions.push(format!(
                "{} = {}",
                params.value_at(&["approval", "approver"]),
                params.text(approver)
            ));
        }
        if let Some(words) = filter.q.as_deref().filter(|words| !words.trim().is_empty()) {
            let matches = search::matching_leaves(collector, words, MAX_SEARCH_MATCHES).await?;
            conditions.push(params.leaves(matches));
        }
        Ok(conditions)
    }

    /// The rows that another stands for: resends, and all but the latest state of an action.
    ///
    /// Nothing may hide what a router recorded. The first version of an event id counts. A router's events
    /// outrank others, and once a sender has ended an action no other can end it again. Should a router run
    /// one action id twice, both runs show.
    fn superseded(&self, candidates: &str) -> String {
        let action = if self.is_by_action() { "action_id" } else { "''" };
        let (as_event, as_action) = ("trace_id, sender, event_id, fingerprint", "trace_id, action_id");
        let key = format!("if({action} = '', sipHash128({as_event}), sipHash128({as_action}))");
        // Most rows stand alone. A cheaper key finds the others, and a few more.
        let rough_key = format!("cityHash64(trace_id, if({action} = '', event_id, action_id))");
        // With the trace in the key, ClickHouse goes straight to those rows; but the set of keys is larger.
        let rough_key = if self.few_traces.is_some() { format!("trace_id, {rough_key}") } else { rough_key };
        let is_candidate = format!("{candidates} AND ({action} != '' OR event_id != '')");
        format!(
            "SELECT arrayJoin(arrayMap(e -> (e.2, e.3), arrayFilter(
                 (e, is_first) -> NOT (is_first AND (e = latest OR (e.9 AND e.4 = lead.4))), versions, firsts)))
             FROM (
                 SELECT
                     arraySort(groupArray((
                         received_at, toString(log), leaf, toString(sender), event_id,
                         /* 6: from a router */ source_id != '',
                         /* 7: an end */ kind = 'call' AND status != 'pending' AND code != 'outcome_unknown',
                         /* 8: no replay */ replay_of = '',
                         /* 9: a run */ source_id != '' AND kind = 'call' AND status = 'success' AND replay_of = '',
                         /* 10: how far it got, since replicas report in any order */
                         multiIf(kind = 'approval', 1, kind = 'started', 2, code = 'outcome_unknown', 4,
                             status != 'pending', 5, code = 'approval_required', 0, 3)
                     ))) AS versions,
                     arrayMap((e, n) -> n = 1 OR e.5 = '', versions, arrayEnumerateUniq(versions.4, versions.5))
                         AS firsts,
                     arrayFilter((e, is_first) -> is_first, versions, firsts) AS originals,
                     arraySort(e -> (NOT e.6, NOT e.7, e.1, e.3), originals)[1] AS lead,
                     arraySort(e -> (e.6, e.7, e.7 AND e.4 = lead.4, e.8, e.10, e.1, e.3), originals)[-1] AS latest
                 FROM events
                 WHERE {is_candidate} AND ({rough_key}) GLOBAL IN (
                     SELECT {rough_key} FROM events WHERE {is_candidate} GROUP BY {rough_key} HAVING count() > 1)
                 GROUP BY {key})"
        )
    }
}

fn is_of_kind(kind: Option<&str>) -> Result<String, ApiError> {
    match kind.map(|kind| (kind, kind.parse::<EventKind>())) {
        None => Ok("kind IN ('call', 'started', 'approval')".into()),
        Some(("all", _)) => Ok("1".into()),
        Some((_, Ok(kind))) => Ok(format!("kind = '{kind}'")),
        Some((_, Err(unknown))) => Err(ApiError::bad_request(format!("`kind`: {unknown}, or all"))),
    }
}
