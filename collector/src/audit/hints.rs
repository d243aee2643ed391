//! Why a query found nothing, so that nobody concludes from a typo that nothing happened.
//!
//! Each hint comes from running a changed query, so it can say how many records that finds.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use reach_schemas::audit::{AuditFilter, Hint};
use reach_schemas::text::one_line;
use reach_schemas::time::{Edge, parse_bound};
use reach_schemas::{Json, Object, Timestamp};

use super::query::{self, Queries, Selection, zone_of};
use crate::audit::{AuditError, FilterError};

const TIMEOUT: Duration = Duration::from_secs(5);
/// A near match is looked for among this many of a field's commonest values.
const MAX_CANDIDATES: u32 = 20_000;

/// The filters that must equal a recorded name. Each is also a field of `group_by`.
const NAMES: [&str; 9] =
    ["user", "tool", "agent", "policy", "approver", "scene", "sender", "session", "trace"];
/// The other filters that narrow a query, apart from the period.
const OTHERS: [&str; 5] = ["q", "where", "effect", "status", "recorded_by"];
const PERIOD: [&str; 2] = ["since", "until"];

/// The new value of each filter, or `None` to leave it out.
type Change = BTreeMap<String, Option<String>>;

/// The likely causes, for a filter that selects nothing. The answer itself stands even if none can be found.
pub(super) async fn why_empty(queries: &Arc<Queries>, filter: &AuditFilter) -> Vec<Hint> {
    let given = Json::of(filter).decode().unwrap_or_default();
    let mut diagnosis = Diagnosis { queries, filter, given, hints: Vec::new() };
    let is_complete = matches!(tokio::time::timeout(TIMEOUT, diagnosis.run()).await, Ok(Ok(())));
    if diagnosis.hints.is_empty() {
        let message = if is_complete {
            "No one filter is the cause: it takes several of them together to exclude every record."
        } else {
            "The cause could not be worked out. Names must match exactly, so check their spelling, and the period."
        };
        diagnosis.add(message.into(), Change::new());
    }
    if !filter.pinned_to.is_empty() {
        let message = "This key is pinned to some users, agents or scenes, and sees no other records.";
        diagnosis.add(message.into(), Change::new());
    }
    diagnosis.hints
}

struct Diagnosis<'a> {
    queries: &'a Arc<Queries>,
    filter: &'a AuditFilter,
    /// The same filter, by the names that users give its parts.
    given: Object,
    hints: Vec<Hint>,
}

impl Diagnosis<'_> {
    /// Tries the causes from the most certain to the least, and stops at the first kind that it finds.
    async fn run(&mut self) -> Result<(), AuditError> {
        self.reversed_period().await?;
        if self.hints.is_empty() {
            self.unknown_names().await?;
        }
        if self.hints.is_empty() {
            self.part_of_a_word().await?;
        }
        if self.hints.is_empty() {
            self.one_filter_too_many().await?;
        }
        if self.hints.is_empty() && self.count(&without_all()).await? == 0 {
            let what = self.filter.kind.as_ref().map_or("actions", |_| "events of this kind");
            self.add(format!("There are no {what} at all."), Change::new());
        }
        Ok(())
    }

    async fn reversed_period(&mut self) -> Result<(), AuditError> {
        let [Some(since), Some(until)] = PERIOD.map(|name| self.value(name)) else { return Ok(()) };
        let (now, zone) = (Timestamp::now(), zone_of(self.filter)?);
        let bound = |text, edge| parse_bound(text, edge, now, &zone).map_err(FilterError::Time);
        if bound(&since, Edge::Since)? > bound(&until, Edge::Until)? {
            let swapped = Change::from([("since".into(), Some(until)), ("until".into(), Some(since))]);
            let found = matching(self.count(&swapped).await?);
            self.add(format!("The period ends before it begins. With its ends swapped, {found}."), swapped);
        }
        Ok(())
    }

    /// Names that no record has at any time. They are corrected together, since each alone still finds nothing.
    async fn unknown_names(&mut self) -> Result<(), AuditError> {
        let (mut sentences, mut corrections) = (Vec::new(), Change::new());
        for name in NAMES {
            let Some(value) = self.value(name) else { continue };
            if self.count(&only(name, &value)).await? > 0 {
                continue;
            }
            let mut among_calls = only(name, &value);
            among_calls.insert("kind".into(), Some("call".into()));
            if self.filter.kind.is_none() && self.count(&among_calls).await? > 0 {
                let opening = format!(
                    "The {name} {} is only in other keys' claims, or in tries that a later one replaced. Among all events",
                    quoted(&value)
                );
                self.offer(&opening, Change::from([("kind".into(), Some("all".into()))])).await?;
                continue;
            }
            let unknown = format!("No record has the {name} {}.", quoted(&value));
            match self.near_match(name, &value).await? {
                Some(near) => {
                    sentences.push(format!("{unknown} Did you mean {}?", quoted(&near)));
                    corrections.insert(name.into(), Some(near));
                }
                None => {
                    self.add(format!("{unknown} It must match exactly."), Change::new());
                    self.other_kinds().await?;
                }
            }
        }
        if !corrections.is_empty() {
            let found = matching(self.count(&corrections).await?);
            self.add(format!("{} Then {found}.", sentences.join(" ")), corrections);
        }
        Ok(())
    }

    async fn near_match(&self, name: &str, value: &str) -> Result<Option<String>, AuditError> {
        // These are found however rare they are.
        for spelling in [value.trim().to_owned(), value.to_lowercase(), value.to_uppercase()] {
            if spelling != value && !spelling.is_empty() && self.count(&only(name, &spelling)).await? > 0 {
                return Ok(Some(spelling));
            }
        }
        let (group_by, limit) = (Some(name.into()), Some(MAX_CANDIDATES));
        let grouped = AuditFilter { group_by, limit, ..self.changed(&without_all()) };
        let groups = query::counts(Selection::new(self.queries, grouped).await?).await?.groups;
        let known: Vec<_> = groups.into_iter().flat_map(|group| group.values).collect();
        let value = value.to_owned();
        Ok(self.queries.cpu.run(move || nearest(&value, &known)).await)
    }

    async fn part_of_a_word(&mut self) -> Result<(), AuditError> {
        let Some(words) = self.value("q").filter(|words| !words.contains(['"', '*'])) else { return Ok(()) };
        let cause = "Search finds whole words only.";
        let starts: Vec<_> = words.split_whitespace().map(|word| format!("{word}*")).collect();
        let as_start = Change::from([("q".into(), Some(starts.join(" ")))]);
        let count = self.count(&as_start).await?;
        if count > 0 {
            self.add(
                format!("{cause} With words that begin with {}, {}.", quoted(&words), matching(count)),
                as_start,
            );
        } else if self.filter.conditions.is_none() {
            let inside =
                Change::from([("q".into(), None), ("where".into(), Some(format!("args~\"{words}\"")))]);
            self.offer(&format!("{cause} With {} anywhere in the arguments", quoted(&words)), inside).await?;
        }
        Ok(())
    }

    async fn one_filter_too_many(&mut self) -> Result<(), AuditError> {
        let period: Vec<_> = PERIOD.into_iter().filter(|name| self.given.contains_key(*name)).collect();
        if !period.is_empty() {
            self.offer("Outside this period", without(period)).await?;
        }
        self.other_kinds().await?;
        for name in NAMES.into_iter().chain(OTHERS) {
            if let Some(value) = self.value(name) {
                let what = match name {
                    "q" => "search for",
                    "where" => "condition",
                    name => name,
                };
                self.offer(&format!("Without the {what} {}", quoted(&value)), without([name])).await?;
            }
        }
        Ok(())
    }

    /// The records may be model turns or spans. Recorded reads are left out, since a search would find itself.
    async fn other_kinds(&mut self) -> Result<(), AuditError> {
        let kinds = [(Some("model"), "model turns"), (Some("span"), "other spans"), (None, "actions")];
        for (kind, what) in kinds {
            let change = Change::from([("kind".into(), kind.map(String::from))]);
            if self.filter.kind.as_deref() != kind && self.hints.iter().all(|hint| hint.change != change) {
                self.offer(&format!("Among {what}"), change).await?;
            }
        }
        Ok(())
    }

    /// Adds a hint if the change finds records.
    async fn offer(&mut self, opening: &str, change: Change) -> Result<(), AuditError> {
        let count = self.count(&change).await?;
        if count > 0 {
            self.add(format!("{opening}, {}.", matching(count)), change);
        }
        Ok(())
    }

    fn add(&mut self, message: String, change: Change) {
        self.hints.push(Hint { message, change });
    }

    fn value(&self, name: &str) -> Option<String> {
        self.given.get(name)?.as_str().map(String::from)
    }

    /// Every query here is the asker's own filter with a change, so that it keeps their key's pins.
    fn changed(&self, change: &Change) -> AuditFilter {
        let mut filter = self.filter.clone();
        for (name, value) in change.clone() {
            match name.as_str() {
                "user" => filter.user = value,
                "tool" => filter.tool = value,
                "agent" => filter.agent = value,
                "policy" => filter.policy = value,
                "approver" => filter.approver = value,
                "scene" => filter.scene = value,
                "sender" => filter.sender = value,
                "session" => filter.session = value,
                "trace" => filter.trace = value,
                "q" => filter.q = value,
                "where" => filter.conditions = value,
                "since" => filter.since = value,
                "until" => filter.until = value,
                "kind" => filter.kind = value,
                // These are only ever left out.
                "effect" => filter.effect = None,
                "status" => filter.status = None,
                "recorded_by" => filter.recorded_by = None,
                _ => {}
            }
        }
        filter
    }

    async fn count(&self, change: &Change) -> Result<u64, AuditError> {
        Selection::new(self.queries, self.changed(change)).await?.count().await
    }
}

fn without<'a>(names: impl IntoIterator<Item = &'a str>) -> Change {
    names.into_iter().map(|name| (name.into(), None)).collect()
}

fn without_all() -> Change {
    without(NAMES.into_iter().chain(OTHERS).chain(PERIOD))
}

fn only(name: &str, value: &str) -> Change {
    let mut change = without_all();
    change.insert(name.into(), Some(value.into()));
    change
}

/// The same name spelled otherwise, or else the commonest that holds the value, or else one that it misspells.
fn nearest(value: &str, commonest_first: &[String]) -> Option<String> {
    let known = || commonest_first.iter().map(String::as_str).filter(|name| !name.is_empty());
    let folded = reach_policy::fold_name(value);
    let holds_it =
        |name: &&str| !folded.is_empty() && reach_policy::fold_name(name).contains(folded.as_str());
    let same = known().find(|name| reach_policy::same_name(name, value));
    same.or_else(|| known().find(holds_it))
        .or_else(|| reach_policy::suggest(value, known()))
        .map(String::from)
}

fn quoted(value: &str) -> String {
    format!("\"{}\"", one_line(value, 130))
}

fn matching(count: u64) -> String {
    match count {
        0 => "other filters still exclude every record".into(),
        1 => "1 record matches".into(),
        _ => format!("{count} records match"),
    }
}
