//! One step, on one line.

use ratatui::text::Span;
use reach_schemas::approval::Approval;
use reach_schemas::decision::PolicyTexts;
use reach_schemas::{Chain, Effect, Json, Status, Step, StepKind};

use crate::format::{json_preview, preview};
use crate::theme;

/// Less of a value than this tells the reader nothing.
const MIN_CHARACTERS: usize = 12;
const MAX_APPROVAL_CHARACTERS: usize = 2000;

/// The step's name, its arguments and what came of it, in about `characters`. Long arguments give way to
/// the outcome, and more so to a failure.
pub(crate) fn headline(step: &Step, characters: usize) -> Vec<Span<'static>> {
    let is_actor = matches!(step.kind, StepKind::Tool | StepKind::Agent);
    let name = Span::styled(preview(&step.tool, 60), if is_actor { theme::STRONG } else { theme::PLAIN });
    let room = characters.saturating_sub(name.width() + " → ".len()).max(MIN_CHARACTERS);
    let args = |room| {
        let args = recorded(&step.args).filter(|args| step.kind == StepKind::Tool && args.get() != "{}");
        args.map(|args| Span::raw(format!(" {}", json_preview(args.get(), room))))
    };
    let share = match step.status {
        Status::Success if room < 4 * MIN_CHARACTERS => 0,
        Status::Success => room / 4,
        Status::Error | Status::Pending => room / 2,
    };
    let args = args(room - outcome(step, share).map_or(0, |outcome| outcome.width().min(share)));
    let rest = room.saturating_sub(args.as_ref().map_or(0, Span::width)).max(share);
    let outcome = outcome(step, rest)
        .filter(|_| share > 0 || rest >= MIN_CHARACTERS)
        .map(|outcome| Span::styled(format!(" → {}", outcome.content), outcome.style));
    [Some(name), args, outcome].into_iter().flatten().collect()
}

fn outcome(step: &Step, characters: usize) -> Option<Span<'static>> {
    let text = |text: &Option<String>| text.as_deref().map(|text| preview(text, characters));
    let result = || recorded(&step.result).map(|result| json_preview(result.get(), characters));
    let (outcome, style) = match step.status {
        _ if step.kind == StepKind::Missing => ("never arrived".into(), theme::WARN),
        _ if step.decision.effect == Effect::Deny => ("denied".into(), theme::BAD),
        Status::Error => (text(&step.error).or_else(result).or_else(|| text(&step.code))?, theme::BAD),
        Status::Pending => (text(&step.code).unwrap_or_else(|| "pending".into()), theme::WARN),
        Status::Success if step.replay_of.is_some() => ("replayed, not run again".into(), theme::FAINT),
        Status::Success if step.kind == StepKind::Model => {
            (text(&step.model_output).or_else(result)?, theme::FAINT)
        }
        Status::Success => (result()?, theme::FAINT),
    };
    (!outcome.is_empty()).then(|| Span::styled(outcome, style))
}

/// A payload, unless it was not recorded.
pub(crate) fn recorded(json: &Option<Json>) -> Option<&Json> {
    json.as_ref().filter(|json| !json.is_null())
}

/// `approved by ana: checked the invoice`.
pub(crate) fn approval(approval: &Approval) -> String {
    preview(&approval.with_reason(), MAX_APPROVAL_CHARACTERS)
}

/// The model's words that led to a step: its own record of them, or else its turn's.
pub(crate) fn model_said<'a>(chain: &'a Chain, step: &'a Step) -> Option<&'a str> {
    step.model_output.as_deref().or_else(|| chain.steps.get(step.turn?)?.model_output.as_deref())
}

/// The policies as they were when the step was decided.
pub(crate) fn policies<'a>(chain: &'a Chain, step: &Step) -> Option<&'a PolicyTexts> {
    chain.policy_sets.get(step.decision.policy_set.as_ref()?)
}
