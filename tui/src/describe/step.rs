//! One step or message, on one line.

use ratatui::text::Span;
use reach_schemas::approval::Approval;
use reach_schemas::chain::Said;
use reach_schemas::decision::PolicyTexts;
use reach_schemas::json::View;
use reach_schemas::message::{Message, Speaker};
use reach_schemas::{Chain, Effect, Json, Status, Step, StepKind};

use crate::format::{bytes, dollars, json_preview, preview, thousands};
use crate::theme;

/// Less of a value than this tells the reader nothing.
const MIN_CHARACTERS: usize = 12;
/// Of ` → `.
const ARROW_WIDTH: usize = 3;
const MAX_APPROVAL_CHARACTERS: usize = 2000;
/// A longer reply is not read for its row, so that a frame stays quick.
const MAX_REPLY_BYTES: usize = 64 << 10;

/// The step's name, its arguments and what came of it, in about `characters`. Long arguments give way to
/// the outcome, and more so to a failure.
pub(crate) fn headline(step: &Step, characters: usize) -> Vec<Span<'static>> {
    let is_actor = matches!(step.kind, StepKind::Tool | StepKind::Agent);
    let name = Span::styled(preview(&step.tool, 60), if is_actor { theme::STRONG } else { theme::PLAIN });
    let room = characters.saturating_sub(name.width() + ARROW_WIDTH + 1).max(MIN_CHARACTERS);
    if step.kind == StepKind::Model && step.status == Status::Success {
        // A model's name often ends in a date, which is in the Step pane.
        let undated = step.tool.split_once("-202").map_or(step.tool.as_str(), |(name, _)| name);
        let name = Span::styled(preview(undated, (characters / 3).max(MIN_CHARACTERS)), theme::ACCENT);
        let room = characters.saturating_sub(name.width() + ": ".len()).max(MIN_CHARACTERS);
        return [name].into_iter().chain(turn(step, room)).collect();
    }
    let args = |room| {
        let args = recorded(&step.args).filter(|args| step.kind == StepKind::Tool && args.get() != "{}");
        args.map(|args| Span::raw(format!(" {}", json_preview(args.get(), room))))
    };
    let share = match step.status {
        Status::Success if room < 4 * MIN_CHARACTERS => 0,
        Status::Success => room / 4,
        Status::Error | Status::Pending => room / 2,
    };
    let for_outcome = outcome(step, share).filter(|_| share > 0).map(|outcome| outcome.width().min(share));
    let args = args(for_outcome.map_or(room + ARROW_WIDTH, |taken| room - taken));
    let rest = room.saturating_sub(args.as_ref().map_or(0, Span::width)).max(share);
    let outcome = outcome(step, rest)
        .filter(|_| share > 0 || rest >= MIN_CHARACTERS)
        .map(|outcome| Span::styled(format!(" → {}", outcome.content), outcome.style));
    [Some(name), args, outcome].into_iter().flatten().collect()
}

/// What a model said, and which tools it called. Their arguments are on the calls' own rows.
fn turn(step: &Step, characters: usize) -> Vec<Span<'static>> {
    let result = recorded(&step.result).filter(|result| result.get().len() <= MAX_REPLY_BYTES);
    let reply = result.and_then(reply);
    let calls = reply.iter().flat_map(|reply| &reply.calls).map(|call| format!("{}(...)", call.tool));
    let calls = preview(&calls.collect::<Vec<_>>().join(", "), characters);
    let room = characters.saturating_sub(if calls.is_empty() { 0 } else { calls.len() + " · calls ".len() });
    let room = room.max(characters / 3);
    let words = match (&step.model_output, &reply) {
        (Some(words), _) => preview(words, room),
        (None, Some(reply)) => preview(&reply.content, room),
        (None, None) => result.map(|result| json_preview(result.get(), room)).unwrap_or_default(),
    };
    let link = if words.is_empty() { " calls" } else { " · calls" };
    let words = (!words.is_empty()).then(|| Span::raw(format!(": {words}")));
    let calls = (!calls.is_empty()).then(|| Span::styled(format!("{link} {calls}"), theme::FAINT));
    words.into_iter().chain(calls).collect()
}

/// A model's result as a message, if it is one.
pub(crate) fn reply(result: &Json) -> Option<Message> {
    let message = result.decode::<Message>().ok().filter(|_| View::from(result).is_object());
    message.filter(|message| message.role == Speaker::Assistant)
}

fn is_envelope(result: &Json) -> bool {
    result.get().starts_with('{') || result.get().starts_with("\"{")
}

/// Who said a message, as a mark and a name.
pub(crate) fn speaker(said: &Said) -> (&'static str, &'static str) {
    match said.role {
        _ if said.relayed => ("›", "relayed"),
        Speaker::System => ("§", "system prompt"),
        Speaker::Assistant => ("◇", "assistant"),
        Speaker::User => ("»", "user"),
        Speaker::Tool => ("›", "tool"),
    }
}

/// A message's row. A system prompt is folded to its size and its first words.
pub(crate) fn message(said: &Said, characters: usize) -> Vec<Span<'static>> {
    let (mark, name) = speaker(said);
    let (title, text) = match said.role {
        _ if said.relayed => (theme::FAINT, theme::FAINT),
        Speaker::System => {
            let line = format!("{mark} {name}, {}: {}", bytes(said.text.len()), preview(&said.text, 40));
            return vec![Span::styled(line, theme::FAINT)];
        }
        Speaker::Assistant => (theme::ACCENT, theme::PLAIN),
        Speaker::User => (theme::USER.bold(), theme::USER),
        Speaker::Tool => (theme::FAINT, theme::FAINT),
    };
    vec![Span::styled(format!("{mark} {name}: "), title), Span::styled(preview(&said.text, characters), text)]
}

/// `1.2k tok $0.012`.
pub(crate) fn spend(step: &Step) -> Option<String> {
    let tokens = step.tokens.filter(|tokens| tokens.total > 0);
    let tokens = tokens.map(|tokens| format!("{} tok", thousands(tokens.total)));
    tokens.into_iter().chain(step.cost_usd.map(dollars)).reduce(|tokens, cost| format!("{tokens} {cost}"))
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
        // An object that an agent or a span hands on is an envelope around what the steps beneath it show.
        Status::Success if step.kind != StepKind::Tool && step.result.as_ref().is_some_and(is_envelope) => {
            return None;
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
