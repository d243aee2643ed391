//! The table `traces` as one key may see it, and `reach_query`'s conditions and orders in SQL.
//!
//! A summary is made from all of a trace's events. So a pinned key sees its text only if every one of those is
//! within the pins, and a cause that came from a comparison only if that is true of the task's passing runs too.
//! Whatever shows, sorts, filters or counts such text must name its column through [`Columns`].

use reach_query::{Condition, Field, Order, ParamError, Pattern, conditions};
use reach_schemas::keys::Pins;
use reach_schemas::traces::{SortBy, TraceFilter, VerdictFilter};

use crate::actions::pins;
use crate::store::string_literal;

/// The group of failures for the runs of which a pinned key sees only a part.
const FAILED_OUTSIDE_PINS: &str = "It failed, and part of it is outside the pins of this key.";

/// Gives SQL expressions over a row of `traces`.
#[derive(Clone, Copy)]
pub(super) struct Columns<'a>(pub(super) &'a Pins);

impl Columns<'_> {
    /// Applies one of ClickHouse's array functions to whether each of the trace's owners is within the pins.
    fn of_owners(self, function: &str, and: &str) -> String {
        let test = format!("(agent_id, scene, for_user) -> {} AND {and}", pins::within(self.0));
        format!("{function}({test}, owner_agents, owner_scenes, owner_users)")
    }

    /// Whether the key sees every event of the trace.
    pub(super) fn is_wholly_visible(self) -> String {
        if self.0.is_empty() { "1".into() } else { self.of_owners("arrayAll", "1") }
    }

    fn if_visible(self, column: &str, otherwise: &str) -> String {
        match self.0.is_empty() {
            true => column.into(),
            false => format!("if({}, {column}, {otherwise})", self.is_wholly_visible()),
        }
    }

    /// A column of text that any of the trace's events may have supplied.
    pub(super) fn text(self, column: &str) -> String {
        self.if_visible(column, "''")
    }

    pub(super) fn tags(self) -> String {
        self.if_visible("tags", "[]")
    }

    pub(super) fn agent(self) -> String {
        self.if_visible("agent_id", &self.of_owners("arrayFirst", "agent_id != ''"))
    }

    pub(super) fn cause(self) -> String {
        self.if_visible(&self.compared("cause"), "''")
    }

    pub(super) fn failure(self) -> String {
        let outside = format!("if(status = 'error', {}, '')", string_literal(FAILED_OUTSIDE_PINS));
        self.if_visible(&self.compared("failure"), &outside)
    }

    fn compared(self, column: &str) -> String {
        if self.0.is_empty() {
            return column.into();
        }
        format!(
            "if(compared_with != 0 AND task_key GLOBAL IN (SELECT task_key FROM traces FINAL
                 WHERE verdict = 'passed' AND NOT hidden AND NOT {}), uncompared_{column}, {column})",
            self.is_wholly_visible()
        )
    }

    /// A predicate for the traces that the key may list and that a filter keeps.
    pub(super) fn matching(self, filter: &TraceFilter) -> Result<String, ParamError> {
        let mut all = vec!["NOT hidden".to_owned()];
        all.extend((!self.0.is_empty()).then(|| self.of_owners("arrayExists", "1")));
        all.extend(conditions(filter)?.iter().map(|condition| self.condition(condition)));
        Ok(all.join(" AND "))
    }

    fn condition(self, condition: &Condition) -> String {
        match condition {
            Condition::Status(status) => format!("status = '{status}'"),
            Condition::Looping(looping) => format!("looping = {looping}"),
            Condition::Passed(passed) => format!("{} = '{}'", self.text("verdict"), verdict_name(*passed)),
            Condition::Failure(failure) => format!("{} = {}", self.failure(), string_literal(failure)),
            Condition::Named(field, pattern) => self.named(*field, pattern),
            Condition::Word(word) => {
                let texts = [self.text("request"), self.cause(), self.text("task"), self.agent()];
                let line = format!("concat(trace_id, ' ', {})", texts.join(", ' ', "));
                format!("position(lowerUTF8({line}), {}) > 0", string_literal(word))
            }
            Condition::EndedSince(time) => format!("ended_at >= {time}"),
            Condition::StartedUntil(time) => format!("started_at <= {time}"),
        }
    }

    fn named(self, field: Field, pattern: &Pattern) -> String {
        let matches = |name: &str| match pattern {
            Pattern::Exact(whole) => format!("{name} = {}", string_literal(whole)),
            Pattern::Prefix(start) => {
                format!("({name} != '' AND startsWith({name}, {}))", string_literal(start))
            }
        };
        let any_of = |names: &str| match pattern {
            Pattern::Exact(whole) => format!("has({names}, {})", string_literal(whole)),
            Pattern::Prefix(_) => format!("arrayExists(name -> {}, {names})", matches("name")),
        };
        let in_an_event = |column: &str| {
            let within = pins::within(self.0);
            format!(
                "trace_id GLOBAL IN (SELECT trace_id FROM actions WHERE {} AND {within})",
                matches(column)
            )
        };
        // The summary's lists are quicker, but they cover events outside a key's pins too.
        let either = |list, column| if self.0.is_empty() { any_of(list) } else { in_an_event(column) };
        match field {
            Field::Agent => either("agents", "agent_id"),
            Field::Scene => either("scenes", &pins::folded_scene("scene")),
            Field::Tool => either("call_tools", "tool"),
            Field::Policy => either("call_policies", "policy"),
            Field::User => in_an_event("for_user"),
            Field::Session => in_an_event("in_session"),
            Field::Version => matches(&self.text("agent_version")),
            Field::Environment => matches(&self.text("environment")),
            Field::Task => matches(&self.text("task")),
            Field::Tag => any_of(&self.tags()),
        }
    }

    /// The `number` and `text` of a trace's [`reach_query::Position`], named `sort_number` and `sort_text`.
    pub(super) fn position(self, column: SortBy) -> String {
        let text = |text: &str| (format!("{text} != ''"), format!("lower({text})"));
        let scaled =
            |number: &str| (format!("if(isNull({number}), -1, least({number} + 0.5, 9e18))"), "''".into());
        let (number, text) = match column {
            SortBy::Time => text("''"),
            SortBy::Id => text("trace_id"),
            SortBy::Status => text("status"),
            SortBy::Agent => text(&self.agent()),
            SortBy::Request => text(&self.text("request")),
            SortBy::Cause => text(&self.cause()),
            SortBy::Steps => scaled("toFloat64(steps)"),
            SortBy::Tokens => scaled("toFloat64(tokens)"),
            SortBy::Duration => scaled("duration_ms * 1e3"),
            SortBy::Cost => scaled("cost_usd * 1e9"),
        };
        format!("toInt64(assumeNotNull({number})) AS sort_number, toString({text}) AS sort_text")
    }
}

/// What the column `verdict` holds.
pub(super) fn verdict_name(passed: Option<bool>) -> &'static str {
    passed.map_or("", |passed| if passed { VerdictFilter::Passed } else { VerdictFilter::Failed }.as_str())
}

/// A predicate for the traces after the cursor, and the terms of `ORDER BY`. Both use [`Columns::position`].
pub(super) fn onward_and_order(order: &Order) -> (String, String) {
    let [(falling, below), (rising, above)] =
        if order.is_reversed { [("ASC", '>'), ("DESC", '<')] } else { [("DESC", '<'), ("ASC", '>')] };
    let by_time = format!("listed_at {falling}, trace_id {falling}");
    let is_by_time = order.column == SortBy::Time;
    let onward = order.after.as_ref().map_or("1".into(), |last| {
        let (number, time) = (last.number, last.listed_at);
        let (text, id) = (string_literal(&last.text), string_literal(&last.trace_id));
        let in_time = format!("(listed_at {below} {time} OR (listed_at = {time} AND trace_id {below} {id}))");
        match is_by_time {
            true => in_time,
            false => format!(
                "(sort_number {below} {number} OR (sort_number = {number}
                     AND (sort_text {above} {text} OR (sort_text = {text} AND {in_time}))))"
            ),
        }
    });
    (
        onward,
        if is_by_time { by_time } else { format!("sort_number {falling}, sort_text {rising}, {by_time}") },
    )
}
