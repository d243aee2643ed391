//! What lists know of a run.

use std::collections::BTreeSet;

use reach_policy::fold_name;
use reach_schemas::traces::TraceSummary;
use reach_schemas::{Chain, Step, StepKind, Timestamp};

/// A run's line in the list, with the names that filters look for. Times are microseconds since 1970.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Listing {
    /// What is shown.
    pub summary: TraceSummary,
    /// Where it stands in time.
    pub listed_at: i64,
    /// `None` if its events have no times.
    pub started_at: Option<i64>,
    /// The same.
    pub ended_at: Option<i64>,
    /// Every agent that acted.
    pub agents: Vec<String>,
    /// Every user that they acted for.
    pub users: Vec<String>,
    /// Every scene, folded as policies compare them.
    pub scenes: Vec<String>,
    /// The tools that it called.
    pub tools: Vec<String>,
    /// The policies that decided those calls.
    pub policies: Vec<String>,
}

impl Listing {
    /// A run with no time is listed before all others.
    pub fn of(chain: &Chain) -> Self {
        let distinct = |name: fn(&Step) -> Option<&String>| -> Vec<String> {
            BTreeSet::from_iter(chain.steps.iter().filter_map(name)).into_iter().cloned().collect()
        };
        let started_at = chain.started_at.map(Timestamp::as_microsecond);
        let length = (chain.duration_ms.unwrap_or_default().max(0.0) * 1000.0) as i64;
        Self {
            summary: reach_analysis::summary(chain),
            listed_at: started_at.unwrap_or(i64::MIN),
            started_at,
            ended_at: started_at.map(|start| start.saturating_add(length)),
            agents: distinct(|step| step.agent_id.as_ref()),
            users: distinct(|step| step.user_id.as_ref()),
            scenes: distinct(|step| step.scene.as_ref())
                .iter()
                .map(|scene| fold_name(scene).into())
                .collect(),
            tools: distinct(|step| (step.kind == StepKind::Tool).then_some(&step.tool)),
            policies: distinct(|step| step.decision.policy.as_ref().filter(|_| step.kind == StepKind::Tool)),
        }
    }

    /// The runs of a file. Those with no times count as newer the later they stand in it.
    pub fn of_each<'a>(chains: impl IntoIterator<Item = &'a Chain>) -> Vec<Self> {
        let placed = |(place, chain)| {
            let listing = Self::of(chain);
            Self { listed_at: listing.started_at.unwrap_or(place), ..listing }
        };
        (i64::MIN..).zip(chains).map(placed).collect()
    }
}
