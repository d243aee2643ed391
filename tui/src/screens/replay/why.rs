//! The Why pane: how policy decided the selected step.

use ratatui::text::{Line, Span};
use reach_policy::{Redecision, Rules};
use reach_schemas::{Effect, Json, Step, StepKind};

use super::tree::Tree;
use crate::describe;
use crate::screens::Context;
use crate::theme::{self, FAINT, WARN};
use crate::widgets::document::Document;

/// Whether the pane would say more than that no policy saw the step.
pub(super) fn has_reasons(step: &Step, context: &Context) -> bool {
    let was_guarded = step
        .handling
        .as_ref()
        .is_some_and(|handling| !handling.limits.is_empty() || handling.intent.is_some());
    step.decision.effect != Effect::Unchecked
        || was_guarded
        || (step.kind == StepKind::Tool && context.rules.is_some())
}

pub(super) fn write(document: &mut Document<'_>, tree: &Tree, step: Option<&Step>, context: &Context) {
    let Some(step) = step.filter(|step| step.kind == StepKind::Tool || has_reasons(step, context)) else {
        return document.line(Line::styled("Policies decide tool calls, and this step is not one.", FAINT));
    };
    let rules = context.rules.as_deref();
    if let Some(rules) = rules.filter(|_| !step.deferred) {
        write_what_if(document, step, &tree.chain.steps, rules);
    }
    document.lines(describe::decision::of_step(step, describe::step::policies(&tree.chain, step)));
    document.lines(step.handling.iter().flat_map(describe::decision::guards));
    if let Some(input) = &step.decision.input {
        document.line(Line::default());
        document.aside("Decided on", &Json::of(input));
    }
    if step.decision.effect == Effect::Unchecked && rules.is_none() {
        document.line(Line::styled("Start with --config-dir to see what your policies would say.", FAINT));
    }
}

fn write_what_if(document: &mut Document<'_>, step: &Step, steps: &[Step], rules: &Rules) {
    let title = Span::styled("What if ⇒ ", theme::ACCENT.bold());
    match rules.redecide_among(step, steps) {
        Redecision::CannotTell(why) => {
            document.line(vec![title, Span::styled(format!("Cannot tell: {why}"), WARN)])
        }
        Redecision::Decided(now)
            if (now.effect, &now.policy) == (reach_policy::recorded_effect(step), &step.decision.policy) =>
        {
            return;
        }
        Redecision::NotACall => return,
        Redecision::Decided(now) => {
            let mut lines = describe::decision::explanation(&now, None);
            lines.iter_mut().take(1).for_each(|verdict| verdict.spans.insert(0, title.clone()));
            document.lines(lines);
        }
    }
    document.line(Line::styled("── as recorded ──", FAINT));
}
