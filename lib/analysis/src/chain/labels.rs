//! What a run's events say of the whole run: its verdict, its task, and the version, environment and tags to filter by.

use reach_schemas::json::View;
use reach_schemas::text::one_line;
use reach_schemas::verdict::{TASK_FIELD, VERDICT_FIELD, Verdict};
use reach_schemas::{Chain, Event, StepKind};

use crate::read::RESOURCE;
use crate::read::labels::says_passed;

const VERSION: [&str; 5] =
    ["version", "gen_ai.agent.version", "langfuse.version", "langfuse.release", "service.version"];
const ENVIRONMENT: [&str; 4] =
    ["environment", "langfuse.environment", "deployment.environment.name", "deployment.environment"];
const TAGS: [&str; 2] = ["tags", "langfuse.trace.tags"];
/// Frameworks put tags of their own in these, on every span but the first.
const TAGS_OF_A_SPAN: [&str; 2] = ["tag.tags", "langsmith.span.tags"];
const MAX_LABEL_CHARS: usize = 200;
const MAX_TAGS: usize = 32;

/// `verdicts` are the events of that kind, in order of arrival.
pub(super) fn add_to(chain: &mut Chain, verdicts: &[Event]) {
    let mut labels = Labels::default();
    let mut on_steps = Vec::new();
    let mut last_resource = None;
    for step in chain.steps.iter().filter(|step| !step.extra.is_empty()) {
        let is_top = step.parent.is_none_or(|parent| chain.steps[parent].kind == StepKind::Missing);
        for (name, value) in &step.extra {
            match name.as_str() {
                VERDICT_FIELD => {
                    on_steps.extend(read_verdict(value.into()).map(|verdict| (step.time, verdict)))
                }
                RESOURCE if last_resource.replace(value) != Some(value) => {
                    View::from(value)
                        .fields()
                        .iter()
                        .for_each(|(name, value)| labels.note(name, value, false));
                }
                name => labels.note(name, value.into(), is_top),
            }
        }
    }
    on_steps.sort_by_key(|(time, _)| *time);

    // A resend of an old verdict is not a new one.
    let mut seen = foldhash::HashSet::default();
    let verdicts: Vec<_> =
        verdicts.iter().filter(|event| event.event_id.as_ref().is_none_or(|id| seen.insert(id))).collect();
    let sent = verdicts.iter().filter_map(|event| {
        let verdict = read_verdict(event.extra.get(VERDICT_FIELD)?.into())?;
        let sender = event.receipt.as_ref().map(|receipt| receipt.sender.clone());
        Some(Verdict { by: verdict.by.or(sender), ..verdict })
    });
    // A score alone does not take back a pass or a failure.
    let all = on_steps.into_iter().map(|(_, verdict)| verdict).chain(sent);
    chain.verdict = all.max_by_key(|verdict| verdict.passed.is_some());
    let mut of_verdicts = Labels::default();
    for (name, value) in verdicts.iter().rev().flat_map(|event| &event.extra) {
        of_verdicts.note(name, value.into(), false);
    }
    chain.task = of_verdicts.task.or(labels.task);
    chain.version = of_verdicts.version.or(labels.version).map(|(_, version)| version);
    chain.environment = of_verdicts.environment.or(labels.environment).map(|(_, environment)| environment);
    chain.tags = if of_verdicts.tags.is_empty() { labels.tags } else { of_verdicts.tags };
}

/// The first of each label, under the name that comes first in its list.
#[derive(Default)]
struct Labels {
    task: Option<String>,
    version: Option<(usize, String)>,
    environment: Option<(usize, String)>,
    tags: Vec<String>,
}

impl Labels {
    fn note(&mut self, name: &str, value: View<'_>, is_top: bool) {
        for (names, known) in [(&VERSION[..], &mut self.version), (&ENVIRONMENT, &mut self.environment)] {
            let rank = names.iter().position(|own| *own == name);
            if let Some(rank) = rank.filter(|rank| known.as_ref().is_none_or(|(best, _)| rank < best)) {
                *known = label(value).map(|text| (rank, text)).or(known.take());
            }
        }
        if name == TASK_FIELD && self.task.is_none() {
            self.task = label(value);
        } else if TAGS.contains(&name) || (is_top && TAGS_OF_A_SPAN.contains(&name)) {
            let list = crate::fingerprint::unwrapped(value.to_json());
            let list = View::from(&list);
            for tag in list.items().into_iter().chain([list]).filter_map(label) {
                if self.tags.len() < MAX_TAGS && !self.tags.contains(&tag) {
                    self.tags.push(tag);
                }
            }
        }
    }
}

fn label(value: View<'_>) -> Option<String> {
    let is_scalar = !value.is_null() && !value.is_object() && !value.is_array();
    is_scalar.then(|| one_line(&value.to_text(), MAX_LABEL_CHARS)).filter(|text| !text.is_empty())
}

/// A verdict as senders write it: whole, or only as `true`, `"pass"` or a score.
fn read_verdict(value: View<'_>) -> Option<Verdict> {
    let fields = value.fields();
    let text = |name| fields.str(name).map(String::from);
    let verdict = Verdict {
        passed: says_passed(&fields.get("passed").unwrap_or(value).to_text()),
        score: fields.get("score").unwrap_or(value).as_f64(),
        note: text("note"),
        by: text("by"),
    };
    (verdict.passed.is_some() || verdict.score.is_some()).then_some(verdict)
}
