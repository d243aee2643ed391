//! The Step and Why panes: all that is known of the selected step.

use ratatui::text::{Line, Span};
use reach_policy::{Redecision, Rules};
use reach_schemas::event::{Change, ChangeKind};
use reach_schemas::words::Standing;
use reach_schemas::{Code, Effect, Json, Loop, Status, Step, StepKind};

use super::tree::Tree;
use crate::describe::{self, step::recorded};
use crate::format::{count, duration, preview};
use crate::outline::Row;
use crate::screens::Context;
use crate::theme::{self, BAD, FAINT, LOOP, PLAIN, STRONG, WARN};
use crate::widgets::document::Document;

pub(super) fn write_step(document: &mut Document<'_>, tree: &Tree, step: &Step, context: &Context) {
    if let Some(Row::Loop(found)) = tree.row() {
        write_loop(document, &tree.chain.loops[found]);
    }
    document.line(outcome(step));
    if let Some(error) = &step.error {
        document.text("Error", error, BAD);
    }
    document.lines(
        step.warnings.iter().map(|warning| Line::styled(format!("! {}", preview(warning, 2000)), WARN)),
    );
    document
        .lines(Standing::of_step(step).claims().iter().map(|claim| Line::styled(format!("! {claim}"), WARN)));
    if step.deferred {
        document.line(Line::styled("Loading the arguments and the result…", FAINT));
    }
    if let Some(said) = describe::step::model_said(&tree.chain, step) {
        document.text("Model said", said, PLAIN.italic());
    }
    let titles = if step.kind == StepKind::Tool { ["Arguments", "Result"] } else { ["Input", "Output"] };
    let mut payloads = [(titles[0], &step.args), (titles[1], &step.result)];
    if step.status == Status::Error && step.error.is_none() {
        // The result is then all that says what went wrong.
        payloads.reverse();
    }
    for (title, json) in payloads {
        recorded(json).into_iter().for_each(|json| document.json(title, json));
    }
    write_handling(document, step);
    if let Some(lap) = tree.outline.node(step.index).lap
        && let Some(earlier) =
            lap.earlier.and_then(|earlier| tree.chain.steps.get(earlier)).filter(|earlier| !earlier.deferred)
    {
        let mut changes = describe::diff::fields("arguments", &earlier.args, &step.args);
        changes.extend(describe::diff::fields("result", &earlier.result, &step.result));
        let verdict =
            if changes.is_empty() { "the same arguments and result as" } else { "what changed since" };
        document
            .line(Line::styled(format!("↻ Round {}: {verdict} step {}", lap.round + 1, earlier.index), LOOP));
        document.lines(changes);
    }
    document.line(Line::default());
    document.line(Line::styled(identity(step, context), FAINT));
    if !step.extra.is_empty() {
        let is_all_there_is = payloads.iter().all(|(_, json)| recorded(json).is_none());
        let write = if is_all_there_is { Document::json } else { Document::aside };
        write(document, "Other fields", &Json::of(&step.extra));
    }
}

pub(super) fn write_why(document: &mut Document<'_>, tree: &Tree, step: &Step, rules: Option<&Rules>) {
    if step.kind != StepKind::Tool && step.decision.effect == Effect::Unchecked {
        return document.line(Line::styled("Policies decide tool calls, and this step is not one.", FAINT));
    }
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

fn write_loop(document: &mut Document<'_>, found: &Loop) {
    document.line(Line::styled(format!("↻ {}", preview(&found.summary, 400)), LOOP.bold()));
    let kind = found.kind.as_str().replace('_', " ");
    document.line(format!("  {kind}, {}; {}", count(found.steps.len(), "step"), describe::loop_cost(found)));
    document.line(Line::default());
}

/// `✗ error · no_policy · 3 ms`.
fn outcome(step: &Step) -> Line<'static> {
    let mut line = Line::from(describe::status(step.status));
    let tokens = step.tokens.map(|tokens| match (tokens.input, tokens.output) {
        (0, 0) => count(tokens.total, "token"),
        (input, output) => format!("{input} tokens in, {output} out"),
    });
    let facts = [
        step.code.clone().filter(|code| code != Code::Ok.as_str()),
        step.duration_ms.map(duration),
        tokens,
        step.parallel.then(|| "in parallel".into()),
        step.replay_of.as_ref().map(|first| format!("not run again: the outcome of {first}")),
        (step.kind == StepKind::Missing).then(|| "its children name this step, but it never arrived".into()),
    ];
    line.extend(facts.into_iter().flatten().flat_map(|fact| [Span::styled(" · ", FAINT), Span::raw(fact)]));
    line
}

/// The attempts, the approval, and what the router changed.
fn write_handling(document: &mut Document<'_>, step: &Step) {
    let title = |title: &str| Span::styled(format!("  {title}"), STRONG);
    if step.attempts.len() > 1 {
        document.line(title("Attempts"));
        document.lines(step.attempts.iter().zip(1_usize..).map(|(attempt, number)| {
            let (mark, style) = if attempt.code == Code::Ok { ("✓", theme::GOOD) } else { ("✗", BAD) };
            let error = attempt
                .error
                .as_deref()
                .map(|error| format!(": {}", preview(error, 400)))
                .unwrap_or_default();
            Line::from(vec![
                Span::styled(format!("    {number} "), FAINT),
                Span::styled(format!("{mark} {}", attempt.code), style),
                Span::raw(format!(" after {}{error}", duration(attempt.duration_ms))),
            ])
        }));
    }
    if let Some(approval) = &step.approval {
        document.line(vec![title("Approval"), Span::raw(format!(" {}", describe::step::approval(approval)))]);
    }
    if let Some(handling) = step.handling.as_ref().filter(|handling| !handling.changes.is_empty()) {
        document.line(title("The router"));
        document.lines(handling.changes.iter().map(|made| Line::raw(format!("    {}", change(made)))));
    }
}

fn change(change: &Change) -> String {
    let field = preview(&change.field, 200);
    let was = change.was.as_ref().map(|was| preview(&was.to_string(), 200));
    match (change.kind, was) {
        (ChangeKind::Renamed, Some(was)) => format!("renamed {was} to {field}"),
        (ChangeKind::Renamed, None) => format!("renamed an argument to {field}"),
        (ChangeKind::Injected, Some(was)) => format!("injected {field}; the model had sent {was}"),
        (ChangeKind::Injected, None) => format!("injected {field}"),
        (ChangeKind::Hidden, _) => format!("hid {field} from the agent"),
        (ChangeKind::Cut, Some(was)) => format!("cut {field} for the agent, from {was}"),
        (ChangeKind::Cut, None) => format!("cut {field} for the agent"),
    }
}

/// Who made the call, and when.
fn identity(step: &Step, context: &Context) -> String {
    let version = step.handling.as_ref().and_then(|handling| handling.version.clone());
    let named = [
        ("agent", &step.agent_id),
        ("role", &step.role),
        ("scene", &step.scene),
        ("user", &step.user_id),
        ("operation", &step.operation),
        ("version", &version),
        ("id", &step.id),
    ];
    let time = step.time.map(|time| context.zone.to_datetime(time).strftime("%H:%M:%S%.3f").to_string());
    let named = named
        .into_iter()
        .filter_map(|(label, name)| Some(format!("{label} {}", preview(name.as_ref()?, 200))));
    time.into_iter().chain(named).collect::<Vec<_>>().join(" · ")
}
