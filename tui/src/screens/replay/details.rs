//! The Step pane: all that is known of the selected step or message.

use ratatui::text::{Line, Span};
use reach_schemas::event::{Change, ChangeKind};
use reach_schemas::message::Speaker;
use reach_schemas::origin::Origin;
use reach_schemas::words::Standing;
use reach_schemas::{Chain, Code, Json, Loop, Status, Step, StepKind};

use super::tree::Tree;
use crate::describe::origin::{findings_at, is_the_cause};
use crate::describe::{self, step::recorded};
use crate::format::{count, dollars, duration, preview};
use crate::outline::{Growth, Row};
use crate::screens::Context;
use crate::theme::{self, BAD, FAINT, LOOP, PLAIN, STRONG, WARN};
use crate::widgets::document::{Document, Field};

pub(super) const ARGUMENTS: &str = "Arguments";
pub(super) const RESULT: &str = "Result";
/// The heading has room for a cause of this length, so the pane need not repeat it.
const HEADING_BYTES: usize = 190;
/// More origins than this belong to values that the pane would not have laid out.
const MAX_NOTES: usize = 500;

pub(super) fn write(document: &mut Document<'_>, tree: &Tree, step: Option<&Step>, context: &Context) {
    if let Some(said) = tree.message() {
        let title = match said.role {
            _ if said.relayed => "Written by a program in the user's place",
            Speaker::System => "Instructions",
            _ => "Said",
        };
        document.text(title, &said.text, PLAIN);
    }
    step.into_iter().for_each(|step| write_step(document, tree, step, context));
}

fn write_step(document: &mut Document<'_>, tree: &Tree, step: &Step, context: &Context) {
    if let Some(Row::Loop(found)) = tree.row() {
        write_loop(document, &tree.chain.loops[found]);
    }
    document.line(outcome(step));
    let findings = findings_at(&tree.chain, step.index)
        .filter(|finding| !is_the_cause(&tree.chain, finding) || finding.summary.len() > HEADING_BYTES);
    document.lines(findings.map(describe::origin::finding));
    if let Some(Growth { since, added_tokens }) = tree.outline.growth.get(&step.index) {
        document.line(Line::styled(
            format!("▲ Its context grew by {added_tokens} tokens since step {since}"),
            WARN,
        ));
    }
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
    match step.kind {
        StepKind::Tool => write_call(document, &tree.chain, step),
        _ => write_turn(document, step),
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
        let is_all_there_is = recorded(&step.args).or(recorded(&step.result)).is_none();
        let write = if is_all_there_is { Document::json } else { Document::aside };
        write(document, "Other fields", &Json::of(&step.extra));
    }
}

/// The arguments, each with its origin, or the edit that they make; the result; and the words that led to the call.
fn write_call(document: &mut Document<'_>, chain: &Chain, step: &Step) {
    let note = |origin: &Origin| (Field::new(ARGUMENTS, &origin.arg), describe::origin::note(chain, origin));
    document.notes.extend(step.origins.iter().take(MAX_NOTES).map(note));
    let mut result = recorded(&step.result);
    if step.status == Status::Error && step.error.is_none() {
        // The result is then all that says what went wrong.
        result.take().into_iter().for_each(|result| document.json(RESULT, result));
    }
    let edit = describe::edit::of(step);
    let write_args = if edit.is_some() { Document::aside } else { Document::json };
    recorded(&step.args).into_iter().for_each(|args| write_args(document, ARGUMENTS, args));
    document.lines(describe::origin::limit(chain, step.index).map(|limit| Line::styled(limit, WARN)));
    edit.iter().for_each(|edit| document.styled_text(&edit.title, &edit.diff, describe::edit::line_style));
    result.into_iter().for_each(|result| document.json(RESULT, result));
    if let Some(said) = describe::step::model_said(chain, step) {
        document.text("Model said", said, PLAIN.italic());
    }
}

/// A model's reply in its parts, with its input folded. Any other span's input and output are shown as they are.
fn write_turn(document: &mut Document<'_>, step: &Step) {
    let (input, output) = (recorded(&step.args), recorded(&step.result));
    let Some(reply) = output.filter(|_| step.kind == StepKind::Model).and_then(describe::step::reply) else {
        step.model_output.iter().for_each(|said| document.text("Model said", said, PLAIN));
        input.into_iter().for_each(|input| document.json("Input", input));
        return output.into_iter().for_each(|output| document.json("Output", output));
    };
    let said = step.model_output.as_ref().filter(|_| reply.content.is_empty()).unwrap_or(&reply.content);
    for (title, text, style) in [("Said", said, PLAIN), ("Thought", &reply.reasoning, PLAIN.italic())] {
        if !text.is_empty() {
            document.text(title, text, style);
        }
    }
    for (call, number) in reply.calls.iter().zip(1_usize..) {
        let title = format!("Call {number}: {}", preview(&call.tool, 60));
        document.json(&title, call.args.as_ref().unwrap_or(&Json::of(&())));
    }
    input.into_iter().for_each(|input| document.aside("Input", input));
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
        (input, output) if tokens.cached > 0 => {
            format!("{input} tokens in ({} cached), {output} out", tokens.cached)
        }
        (input, output) => format!("{input} tokens in, {output} out"),
    });
    let facts = [
        step.code.clone().filter(|code| code != Code::Ok.as_str()),
        step.duration_ms.map(duration),
        tokens,
        step.cost_usd.map(dollars),
        step.writes.then(|| "a tool that writes".into()),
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
        (ChangeKind::Defaulted, _) => format!("gave {field} its default"),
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
