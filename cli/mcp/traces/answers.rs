//! Replies that are short enough for a model, with whole ids and a way to ask for the rest.

use reach_analysis::origins::{find_in, uses, values};
use reach_schemas::message::Speaker;
use reach_schemas::origin::{Origin, OriginKind};
use reach_schemas::text::{one_line, prefix};
use reach_schemas::traces::{SearchReply, TracePage};
use reach_schemas::{Chain, Effect, Json, Status, Step, StepKind};
use reach_tui::text;

const PAGE_BYTES: usize = 7000;
const STEPS_BEFORE_CAUSE: usize = 24;
const MAX_FINDINGS: usize = 5;
const MAX_USES: usize = 20;
const CONTEXT_BYTES: usize = 120;

pub(super) fn lag(behind: u64, unanswered: &[String]) -> String {
    text::lag(behind, unanswered).map(|lag| format!("This is not complete: {lag}.\n")).unwrap_or_default()
}

fn list(rows: impl Iterator<Item = String>, next: Option<&String>, lag: String) -> String {
    let rows =
        Some(rows.collect::<String>()).filter(|rows| !rows.is_empty()).unwrap_or("Nothing matches.\n".into());
    rows + &next.map(|cursor| format!("There are more: cursor {cursor:?}\n")).unwrap_or_default() + &lag
}

fn ending(status: Status, passed: Option<bool>) -> &'static str {
    match (passed, status) {
        (Some(true), _) => "passed",
        (Some(false), _) => "failed its verdict",
        (None, Status::Success) => "no fault seen",
        (None, status) => status.as_str(),
    }
}

fn labelled(label: &str, text: Option<&str>, chars: usize) -> String {
    text.map(|text| format!("{label}{}", one_line(text, chars))).unwrap_or_default()
}

pub(super) fn runs(page: &TracePage) -> String {
    let rows = page.traces.iter().map(|run| {
        let (request, cause) = (
            labelled(" | request: ", run.request.as_deref(), 90),
            labelled(" | cause: ", run.cause.as_deref(), 140),
        );
        format!("{} | {}{request}{cause}\n", run.trace_id, ending(run.status, run.passed))
    });
    list(rows, page.next.as_ref(), lag(page.behind, &page.unanswered))
}

pub(super) fn hits(found: &SearchReply) -> String {
    let rows = found.hits.iter().map(|hit| {
        format!("{} | {} | {}\n", hit.trace_id, one_line(&hit.tool, 60), one_line(&hit.snippet, 180))
    });
    list(rows, found.next.as_ref(), lag(found.behind, &found.unanswered))
}

fn payload(json: Option<&Json>, chars: usize) -> String {
    json.map(|json| one_line(&json.to_text(), chars)).unwrap_or_default()
}

pub(super) fn run(chain: &Chain, from_step: Option<usize>) -> String {
    let mut lines = vec![format!(
        "{}: {}, {} steps",
        chain.trace_id,
        ending(chain.status, chain.passed()),
        chain.steps.len()
    )];
    lines.push(labelled("Request: ", chain.request.as_deref(), 400));
    lines.push(labelled(
        "Verdict's note: ",
        chain.verdict.as_ref().and_then(|verdict| verdict.note.as_deref()),
        300,
    ));
    lines.extend(chain.cause.iter().map(|cause| format!("Cause, at step {}: {}", cause.step, cause.summary)));
    let hints = chain
        .findings
        .iter()
        .filter(|found| chain.cause.as_ref().is_none_or(|cause| cause.summary != found.summary));
    lines.extend(
        hints
            .take(MAX_FINDINGS)
            .map(|found| format!("Hint ({}), at step {}: {}", found.kind, found.step, found.summary)),
    );
    lines.push(labelled("Nearest passing run: ", chain.nearest_passing.as_deref(), 200));
    lines.retain(|line| !line.is_empty());

    let first = from_step
        .unwrap_or(chain.cause.as_ref().map_or(0, |cause| cause.step.saturating_sub(STEPS_BEFORE_CAUSE)));
    lines.extend((first > 0).then(|| "… earlier steps: from_step 0".into()));
    let mut said = chain
        .conversation
        .iter()
        .filter(|said| said.step >= first && said.role != Speaker::System)
        .peekable();
    let mut bytes = 0;
    for step in chain.steps.iter().skip(first) {
        if bytes > PAGE_BYTES {
            lines.push(format!("… later steps: from_step {}", step.index));
            break;
        }
        let count = lines.len();
        while let Some(message) = said.next_if(|said| said.step <= step.index && !said.unanswered) {
            lines.push(format!("{} {}: {}", message.step, message.role, one_line(&message.text, 200)));
        }
        if step.kind == StepKind::Tool || step.status == Status::Error {
            let args = payload(step.args.as_ref().filter(|_| step.kind == StepKind::Tool), 160);
            let result = step
                .error
                .as_deref()
                .map_or_else(|| payload(step.result.as_ref(), 120), |error| one_line(error, 160));
            lines.push(format!(
                "{} {}({args}) -> {}: {result}",
                step.index,
                one_line(&step.tool, 60),
                step.status
            ));
        }
        while let Some(message) = said.next_if(|said| said.step <= step.index) {
            lines.push(format!("{}: {}", message.role, one_line(&message.text, 200)));
        }
        bytes += lines[count..].iter().map(String::len).sum::<usize>();
    }
    lines.join("\n")
}

pub(super) fn step(chain: &Chain, step: &Step, offset: usize) -> String {
    let mut whole = format!("Step {}: {} {}, {}\n", step.index, step.kind, step.tool, step.status);
    whole.extend(step.error.iter().map(|error| format!("Error: {error}\n")));
    whole.extend((step.decision.effect != Effect::Unchecked).then(|| text::decision(&step.decision, None)));
    whole.extend(step.args.iter().map(|args| format!("Arguments: {}\n", args.to_text())));
    whole.extend(
        step.origins.iter().map(|origin| format!("  {}: {}\n", origin.arg, origin_in_words(chain, origin))),
    );
    whole.extend(step.result.iter().map(|result| format!("Result: {}\n", result.to_text())));
    let start = whole.floor_char_boundary(offset);
    let page = prefix(whole.get(start..).unwrap_or_default(), PAGE_BYTES);
    match start + page.len() {
        end if end < whole.len() => format!("{page}\n… {} bytes more: offset {end}", whole.len() - end),
        _ => page.into(),
    }
}

fn origin_in_words(chain: &Chain, origin: &Origin) -> String {
    let message = origin.message.and_then(|place| chain.conversation.get(place));
    let source = origin.step.and_then(|index| chain.steps.get(index));
    match (origin.from, message, source) {
        (OriginKind::Nowhere, ..) => "from nowhere: the model made it up, or worked it out".into(),
        (from, _, Some(source)) => {
            let place = if from == OriginKind::Field { "the field" } else { "inside the text of" };
            let path = origin.path.as_deref().filter(|path| !path.is_empty()).unwrap_or("(the whole result)");
            format!("{place} {path} of step {}, {}", source.index, one_line(&source.tool, 60))
        }
        (_, Some(said), _) if said.relayed => {
            format!("text that a program put in the conversation, before step {}", said.step)
        }
        (_, Some(said), _) => format!("the {}'s words, before step {}", said.role, said.step),
        (from, ..) => from.to_string(),
    }
}

pub(super) fn value(chain: &Chain, value: &str) -> String {
    let used = uses(chain, value);
    let mut lines = vec![format!("{:?} is in the arguments of {} calls.", one_line(value, 120), used.len())];
    let mut last_evidence = None;
    for (step, arg) in
        used.iter().take(MAX_USES).filter_map(|(index, arg)| Some((chain.steps.get(*index)?, arg)))
    {
        let is_whole = |(path, text): &(String, String)| path == arg && !find_in(value, text).is_empty();
        let is_whole = step.args.as_ref().is_some_and(|args| values(args).iter().any(is_whole));
        let origin = step.origins.iter().find(|origin| is_whole && origin.arg == *arg);
        let from = origin.map_or("as part of a longer text".into(), |origin| origin_in_words(chain, origin));
        lines.push(format!("Step {}, {} {arg}: {from}", step.index, one_line(&step.tool, 60)));
        let evidence = origin.and_then(|origin| evidence(chain, origin, value));
        lines.extend(
            evidence.clone().filter(|_| evidence != last_evidence).map(|quote| format!("  …{quote}…")),
        );
        last_evidence = evidence.or(last_evidence);
    }
    let about_it = |found: &&reach_schemas::origin::Finding| {
        used.iter().any(|(step, arg)| found.step == *step && found.args.contains(arg))
    };
    lines.extend(
        chain
            .findings
            .iter()
            .filter(about_it)
            .take(MAX_FINDINGS)
            .map(|found| format!("Hint, at step {}: {}", found.step, found.summary)),
    );
    lines.join("\n")
}

/// The text around a value at its source.
fn evidence(chain: &Chain, origin: &Origin, value: &str) -> Option<String> {
    let said =
        origin.message.and_then(|place| chain.conversation.get(place)).map(|said| said.text.as_str().into());
    let text = said.or_else(|| Some(chain.steps.get(origin.step?)?.result.as_ref()?.to_text()))?;
    let found = find_in(&text, value).into_iter().next()?;
    let around = text.floor_char_boundary(found.start.saturating_sub(CONTEXT_BYTES))
        ..text.floor_char_boundary(found.end + CONTEXT_BYTES);
    Some(one_line(text.get(around)?, 400))
}
