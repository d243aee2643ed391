//! A filter as SQL on `actions`. Pages, counts, exports, bundles and reports all select through this, so they agree.
//!
//! A selection is frozen at a time of receipt. Whatever arrives later, it selects the same rows, so totals
//! are exact and pages neither skip nor repeat.

use std::sync::Arc;

use clickhouse::query::Query;
use jiff::tz::TimeZone;
use reach_schemas::audit::AuditFilter;
use reach_schemas::keys::Pins;
use reach_schemas::time::{Edge, parse_bound};
use reach_schemas::{EventKind, Timestamp};

use super::Queries;
use super::{condition, freshness};
use crate::actions::{self, pins};
use crate::audit::sql::{self, Params};
use crate::audit::{AuditError, FilterError};
use crate::search;
use crate::store::{LEAVES_PER_BLOCK, threads};

/// The most events that `q` may match.
const MAX_SEARCH_MATCHES: usize = 500_000;
/// It keeps every value a small parameter, and an export's manifest a small header.
const MAX_FILTER_BYTES: usize = 8 << 10;

/// The columns of `actions` that `events` lacks, and so that a join of the two takes from there.
const WORKED_OUT: &str = "listed_at, recorded_by, action_status, action_code, approval_state, answered_by, \
    covered_by, for_user, in_session, beside";

#[derive(Clone)]
pub(crate) struct Selection {
    pub(crate) queries: Arc<Queries>,
    pub(crate) filter: AuditFilter,
    pub(crate) params: Params,
    /// Conditions on `actions`.
    conditions: Vec<String>,
    /// Conditions on `events` that every selected event meets. They only spare ClickHouse work.
    narrowing: Vec<String>,
    pub(crate) zone: TimeZone,
    pub(crate) since: Option<Timestamp>,
    pub(crate) until: Option<Timestamp>,
    pub(crate) frozen_at: Timestamp,
}

impl Selection {
    /// Selects from all that was acknowledged before now.
    pub(crate) async fn new(queries: &Arc<Queries>, filter: AuditFilter) -> Result<Self, AuditError> {
        let (now, leaves) = queries.log.snapshot();
        let selection = Self::frozen_at(queries, filter, now).await?;
        freshness::wait_for(&selection, leaves).await.map(|()| selection)
    }

    /// Selects as of a time that `actions` is known to have reached.
    pub(crate) async fn frozen_at(
        queries: &Arc<Queries>,
        filter: AuditFilter,
        frozen_at: Timestamp,
    ) -> Result<Self, AuditError> {
        let asked = AuditFilter { pinned_to: Pins::default(), ..filter.clone() };
        if reach_schemas::Json::of(&asked).get().len() > MAX_FILTER_BYTES {
            return Err(FilterError::TooLong { limit: MAX_FILTER_BYTES }.into());
        }
        if [&filter.user, &filter.session].into_iter().flatten().any(String::is_empty) {
            return Err(FilterError::EmptyOwner.into());
        }
        let zone = zone_of(&filter)?;
        let bound = |text: &Option<String>, edge| {
            let bound = text.as_deref().map(|text| parse_bound(text, edge, frozen_at, &zone));
            bound.transpose().map_err(FilterError::Time)
        };
        let (since, until) = (bound(&filter.since, Edge::Since)?, bound(&filter.until, Edge::Until)?);
        let mut selection = Self {
            queries: queries.clone(),
            params: Params::default(),
            conditions: Vec::new(),
            narrowing: Vec::new(),
            filter,
            zone,
            since,
            until,
            frozen_at,
        };
        selection.select_kind()?;
        selection.select_by_envelope();
        selection.select_by_owner();
        selection.select_by_payload().await?;
        Ok(selection)
    }

    /// What follows `FROM`, for a query that needs only the columns of `actions`.
    pub(crate) fn actions(&self) -> String {
        format!("actions FINAL WHERE {}", self.condition())
    }

    /// Holds for the selected rows of `actions`.
    pub(super) fn condition(&self) -> String {
        self.conditions.join(" AND ")
    }

    /// What follows `FROM`, for a query that needs the columns of `events` too.
    pub(crate) fn events(&self) -> String {
        self.joined_to(&self.stored_rows())
    }

    /// The same, for one that reads values in their payloads.
    pub(crate) fn events_as_sent(&self) -> String {
        self.joined_to(&self.sent_rows())
    }

    fn joined_to(&self, rows: &str) -> String {
        format!(
            "{rows} AS stored GLOBAL INNER JOIN (SELECT log, leaf, {WORKED_OUT} FROM {}) AS selected USING (log, leaf)",
            self.actions()
        )
    }

    fn stored_rows(&self) -> String {
        format!("(SELECT * FROM events WHERE {})", self.narrowing.join(" AND "))
    }

    fn sent_rows(&self) -> String {
        if self.may_hold_turns() {
            threads::as_sent(&self.narrowing.join(" AND "))
        } else {
            self.stored_rows()
        }
    }

    fn may_hold_turns(&self) -> bool {
        self.filter.kind.as_deref().is_some_and(|kind| kind == "all" || kind.parse() == Ok(EventKind::Model))
    }

    /// A condition on `actions` that holds where this condition on `events` does.
    pub(crate) fn in_events(&self, condition: &str) -> String {
        format!("(log, leaf) GLOBAL IN (SELECT log, leaf FROM {} WHERE {condition})", self.sent_rows())
    }

    /// Whether there is one record for each action, rather than for each event.
    pub(crate) fn is_by_action(&self) -> bool {
        self.filter.kind.is_none()
    }

    /// Whether the filter names a user, a session or a trace, and so selects a small share of the table.
    pub(super) fn is_of_few_traces(&self) -> bool {
        let AuditFilter { user, session, trace, pinned_to, .. } = &self.filter;
        user.is_some() || session.is_some() || trace.is_some() || !pinned_to.users.is_empty()
    }

    /// The column with the status that a record shows.
    pub(crate) fn status(&self) -> &'static str {
        if self.is_by_action() { "action_status" } else { "status" }
    }

    pub(crate) fn code(&self) -> &'static str {
        if self.is_by_action() { "action_code" } else { "code" }
    }

    /// The records that also meet this condition on `actions`.
    pub(crate) fn and(&self, condition: &str) -> Self {
        let mut narrower = self.clone();
        narrower.conditions.push(format!("({condition})"));
        narrower
    }

    pub(crate) fn query(&self, sql: &str) -> Query {
        let query = self.params.query(&self.queries.store.client_for_actions(), sql);
        // Each of a turn's rows may be given megabytes of messages.
        if self.may_hold_turns() { query.with_setting("max_joined_block_size_rows", "64") } else { query }
    }

    pub(crate) async fn count(&self) -> Result<u64, AuditError> {
        let counted = self.query(&format!("SELECT count() FROM {}", self.actions()));
        Ok(counted.fetch_all::<u64>().await?.into_iter().sum())
    }

    /// Adds a condition on columns that both tables have.
    fn on_both(&mut self, condition: String) {
        self.narrowing.push(condition.clone());
        self.conditions.push(condition);
    }

    fn select_kind(&mut self) -> Result<(), FilterError> {
        let (now, had_arrived) =
            (actions::nanos(self.frozen_at), format!("received_at <= {}", sql::instant(self.frozen_at)));
        let Some(kind) = self.filter.kind.clone() else {
            let is_shown = format!("shown_from <= {now} AND shown_until > {now}");
            // Only a later page looks back far enough for this to matter, and counting with it would be slower.
            let was_shown = format!("arrayExists(span -> span.1 <= {now} AND span.2 > {now}, shown_earlier)");
            let is_later_page = self.filter.cursor.is_some();
            self.conditions.push(if is_later_page {
                format!("({is_shown} OR {was_shown})")
            } else {
                is_shown
            });
            self.narrowing.push(format!("{had_arrived} AND kind IN ('call', 'started', 'approval')"));
            return Ok(());
        };
        self.conditions.push("NOT is_resend".into());
        self.on_both(had_arrived);
        if kind != "all" {
            let kind = kind.parse::<EventKind>().map_err(FilterError::Kind)?;
            self.on_both(format!("kind = '{kind}'"));
        }
        Ok(())
    }

    fn select_by_envelope(&mut self) {
        let filter = self.filter.clone();
        let in_both = [
            ("agent_id", filter.agent.as_deref()),
            ("tool", filter.tool.as_deref()),
            ("policy", filter.policy.as_deref()),
            ("sender", filter.sender.as_deref()),
            ("trace_id", filter.trace.as_deref()),
            ("effect", filter.effect.map(|effect| effect.as_str())),
        ];
        for (column, value) in in_both {
            if let Some(value) = value.map(|value| self.params.text(value)) {
                self.on_both(format!("{column} = {value}"));
            }
        }
        if let Some(scene) = filter.scene.map(|scene| self.params.text(scene)) {
            self.on_both(format!("{} = {}", pins::folded_scene("scene"), pins::folded_scene(&scene)));
        }
        let action_fields = [
            (self.status(), filter.status.map(|status| status.as_str())),
            ("recorded_by", filter.recorded_by.map(|who| who.as_str())),
            ("answered_by", filter.approver.as_deref()),
        ];
        for (column, value) in action_fields {
            self.conditions.extend(value.map(|value| format!("{column} = {}", self.params.text(value))));
        }
        // An event is listed at its own time, or else earlier, at its receipt.
        if let Some(since) = self.since {
            self.conditions.push(actions::listed_since(since));
            self.narrowing.push(format!("time >= {}", sql::instant(since)));
        }
        if let Some(until) = self.until {
            self.conditions.push(actions::listed_until(until));
            self.narrowing.push(format!("(time <= {0} OR received_at <= {0})", sql::instant(until)));
        }
    }

    fn select_by_owner(&mut self) {
        let now = actions::nanos(self.frozen_at);
        let owners = [
            ("for_user", "user_known_at", &self.filter.user),
            ("in_session", "session_known_at", &self.filter.session),
        ];
        for (column, known_at, name) in owners {
            let is_theirs = |name| format!("{column} = {} AND {known_at} <= {now}", self.params.text(name));
            self.conditions.extend(name.as_ref().map(is_theirs));
        }
        self.conditions.push(pins::within(&self.filter.pinned_to));
        if self.is_of_few_traces() {
            // This is how `events` is sorted, so ClickHouse goes straight to their rows.
            let place = format!("log, intDiv(leaf, {LEAVES_PER_BLOCK}), trace_id");
            self.narrowing.push(format!("({place}) GLOBAL IN (SELECT {place} FROM {})", self.actions()));
        }
    }

    async fn select_by_payload(&mut self) -> Result<(), AuditError> {
        if let Some(words) = self.filter.q.as_deref().filter(|words| !words.trim().is_empty()) {
            let matches = search::matching_leaves(&self.queries.search, words, MAX_SEARCH_MATCHES).await?;
            let is_match = self.params.leaves(matches);
            self.on_both(is_match);
        }
        let conditions = self.filter.conditions.as_deref().unwrap_or_default();
        let conditions = condition::to_sql(conditions, &mut self.params)?;
        if !conditions.is_empty() {
            self.conditions.push(self.in_events(&format!("({})", conditions.join(") AND ("))));
        }
        Ok(())
    }
}

pub(crate) fn zone_of(filter: &AuditFilter) -> Result<TimeZone, FilterError> {
    filter.zone().map_err(|cause| FilterError::Zone(cause.into()))
}
