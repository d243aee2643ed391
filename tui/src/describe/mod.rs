//! The words for traces, steps and decisions, as styled lines. The screens and the plain text share them.

pub(crate) mod decision;
pub(crate) mod diff;
pub(crate) mod edit;
pub(crate) mod failures;
pub(crate) mod list;
pub(crate) mod origin;
pub(crate) mod step;

use jiff::tz::TimeZone;
use ratatui::text::Span;
use reach_schemas::verdict::Verdict;
use reach_schemas::{Chain, Loop, Status, Timestamp};

use crate::{format, theme};

/// Why a run that was judged to have failed has no cause.
pub(crate) fn unexplained(chain: &Chain) -> &'static str {
    match chain.nearest_passing {
        Some(_) => "no write sets it apart from the runs that passed, so read what it said.",
        None => "no fault seen, and no passing run of its task to compare.",
    }
}

/// How a step ended: `✗ error`.
pub(crate) fn status(status: Status) -> Span<'static> {
    let mark = theme::status_mark(status);
    Span::styled(format!("{} {status}", mark.content), mark.style)
}

/// How a run ended. Only a verdict earns `passed`: a run may do the wrong thing with no error.
pub(crate) fn run_status(ended: Status, passed: Option<bool>) -> Span<'static> {
    match (passed, ended) {
        (Some(true), _) => Span::styled("✓ passed", theme::GOOD),
        (Some(false), _) => Span::styled("✗ failed", theme::BAD),
        (None, Status::Success) => Span::raw("○ no fault seen"),
        (None, _) => status(ended),
    }
}

/// `failed, score 0.2, by nightly-eval: wrong card`. `None` if it says no more than the run's status does.
pub(crate) fn verdict(verdict: &Verdict) -> Option<String> {
    let Verdict { passed, score, note, by } = verdict;
    let facts = [
        passed.map(|passed| if passed { "passed" } else { "failed" }.to_owned()),
        score.map(|score| format!("score {score}")),
        by.as_deref().map(|by| format!("by {}", format::preview(by, 60))),
    ];
    let facts = facts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    match note {
        Some(note) => Some(format!("{facts}: {}", format::preview(note, 600))),
        None => (score.is_some() || by.is_some()).then_some(facts),
    }
}

/// Its status, and who ran the trace, when, for how long and at what cost.
pub(crate) fn trace(chain: &Chain, zone: &TimeZone) -> Vec<Span<'static>> {
    let started =
        |time: Timestamp| time.to_zoned_datetime(zone.clone()).strftime("%Y-%m-%d %H:%M:%S %Z").to_string();
    let known = [
        ("", Some(format::count(chain.steps.len(), "step"))),
        ("", chain.duration_ms.map(format::duration)),
        ("", (chain.tokens > 0).then(|| format::count(chain.tokens, "token"))),
        ("", chain.cost_usd.map(format::dollars)),
        ("agent ", chain.agent_id.clone()),
        ("version ", chain.version.clone()),
        ("task ", chain.task.clone()),
        ("scene ", chain.scene.clone()),
        ("user ", chain.user_id.clone()),
        ("", chain.started_at.map(started)),
        ("environment ", chain.environment.clone()),
        ("session ", chain.session_id.clone()),
    ];
    facts(run_status(chain.status, chain.passed()), known)
}

/// A status, and after it each fact that is known, with its label.
pub(crate) fn facts(
    status: Span<'static>,
    facts: impl IntoIterator<Item = (&'static str, Option<String>)>,
) -> Vec<Span<'static>> {
    let known = facts.into_iter().filter_map(|(label, value)| {
        Some([Span::styled(format!(" · {label}"), theme::FAINT), Span::raw(format::preview(&value?, 60))])
    });
    [status].into_iter().chain(known.flatten()).collect()
}

/// What a loop cost, and what the guard makes of it.
pub(crate) fn loop_cost(found: &Loop) -> String {
    let time = (found.wasted_ms > 0.0).then(|| format::duration(found.wasted_ms));
    let tokens = (found.wasted_tokens > 0).then(|| format::count(found.wasted_tokens, "token"));
    let wasted: Vec<String> = [time, tokens].into_iter().flatten().collect();
    let guard = match found.stop_at {
        Some(step) => format!("the loop guard refuses step {step}"),
        None => "the loop guard only warns".into(),
    };
    if wasted.is_empty() { guard } else { format!("wasted {}; {guard}", wasted.join(" and ")) }
}
