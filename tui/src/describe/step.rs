//! One step, on one line.

use ratatui::text::Span;
use reach_schemas::approval::Approval;
use reach_schemas::decision::PolicyTexts;
use reach_schemas::{Chain, Effect, Json, Status, Step, StepKind};

use crate::format::{json_preview, preview};
use crate::theme;

/// The step's name and arguments, and what came of it, each in at most `characters`.
pub(crate) fn headline(step: &Step, characters: usize) -> Vec<Span<'static>> {
    let style = match step.kind {
        StepKind::Tool | StepKind::Agent => theme::STRONG,
        StepKind::Model | StepKind::Other | StepKind::Missing => theme::PLAIN,
    };
    let mut spans = vec![Span::styled(preview(&step.tool, 60), style)];
    let shown = |json: &Option<Json>| recorded(json).map(|json| json_preview(json.get(), characters));
    if step.kind == StepKind::Missing {
        spans.push(Span::styled(" never arrived", theme::WARN));
    } else if step.kind == StepKind::Tool
        && let Some(args) = shown(&step.args).filter(|args| args != "{}")
    {
        spans.push(Span::raw(format!(" {args}")));
    }
    let error = || step.error.as_deref().map(|error| preview(error, characters));
    let said = step.model_output.as_deref().filter(|_| step.kind == StepKind::Model);
    let (outcome, style) = match step.status {
        _ if step.decision.effect == Effect::Deny => (Some("denied".into()), theme::BAD),
        Status::Error => (error().or_else(|| shown(&step.result)).or_else(|| step.code.clone()), theme::BAD),
        Status::Pending => (Some(step.code.clone().unwrap_or_else(|| "pending".into())), theme::WARN),
        Status::Success if step.replay_of.is_some() => (Some("replayed, not run again".into()), theme::FAINT),
        Status::Success => {
            (said.map(|said| preview(said, characters)).or_else(|| shown(&step.result)), theme::FAINT)
        }
    };
    spans.extend(outcome.map(|outcome| Span::styled(format!(" → {outcome}"), style)));
    spans
}

/// A payload, unless it was not recorded.
pub(crate) fn recorded(json: &Option<Json>) -> Option<&Json> {
    json.as_ref().filter(|json| !json.is_null())
}

/// `approved by ana: checked the invoice`.
pub(crate) fn approval(approval: &Approval) -> String {
    let part = |lead: &str, text: &Option<String>| {
        text.as_deref().map(|text| format!("{lead}{}", preview(text, 400))).unwrap_or_default()
    };
    let by = part(" by ", &approval.approver);
    let extended = part(", extended from ", &approval.extended_from);
    format!("{}{by}{extended}{}", approval.state, part(": ", &approval.reason))
}

/// The model's words that led to a step: its own record of them, or else its turn's.
pub(crate) fn model_said<'a>(chain: &'a Chain, step: &'a Step) -> Option<&'a str> {
    step.model_output.as_deref().or_else(|| chain.steps.get(step.turn?)?.model_output.as_deref())
}

/// The policies as they were when the step was decided.
pub(crate) fn policies<'a>(chain: &'a Chain, step: &Step) -> Option<&'a PolicyTexts> {
    chain.policy_sets.get(step.decision.policy_set.as_ref()?)
}
