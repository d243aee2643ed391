//! The columns of the report's tables of records.

use maud::{Markup, html};
use reach_schemas::decision::PolicySetRecord;
use reach_schemas::json::{TokenKind, tokens};
use reach_schemas::text::one_line;
use reach_schemas::words::{Standing, reasons};
use reach_schemas::{Code, Event};

/// Arguments and errors are cut at this length. An approver's reason never is.
const MAX_CELL_CHARS: usize = 1000;

pub(super) struct Column {
    pub(super) heading: &'static str,
    /// A class of `report.css`. The columns with none share what is left.
    pub(super) width: &'static str,
    pub(super) cell: fn(&Event) -> Markup,
}

const WHO: Column = Column { heading: "Agent and user", width: "narrow", cell: who };
const TOOL: Column = Column { heading: "Tool", width: "narrow", cell: |record| text(&record.tool) };
const ARGUMENTS: Column = Column { heading: "Arguments", width: "", cell: arguments };
const DECISION: Column = Column { heading: "Decision", width: "", cell: decision };
const RESULT: Column = Column { heading: "Result", width: "time", cell: result };

pub(super) const DENIAL: &[Column] =
    &[WHO, TOOL, ARGUMENTS, Column { heading: "Why", width: "", cell: why_denied }];
pub(super) const DANGEROUS_CALL: &[Column] = &[WHO, TOOL, ARGUMENTS, DECISION, RESULT];
pub(super) const EVENT: &[Column] = DANGEROUS_CALL;
pub(super) const CHANGE: &[Column] = &[
    Column { heading: "By", width: "narrow", cell: changed_by },
    Column { heading: "What", width: "name", cell: what_changed },
    Column { heading: "Details", width: "", cell: change_details },
];

fn text(text: &str) -> Markup {
    html! { (one_line(text, MAX_CELL_CHARS)) }
}

fn who(record: &Event) -> Markup {
    html! {
        (text(record.agent_id.as_deref().unwrap_or_default()))
        @if let Some(user) = &record.user_id { div { span.quiet { "for " } (text(user)) } }
    }
}

/// With a space after each separator, a line can break there and not inside an amount.
fn arguments(record: &Event) -> Markup {
    let Some(json) = &record.input_snapshot else {
        let is_erased = record.receipt.as_ref().is_some_and(|receipt| receipt.erased);
        return html! { @if is_erased { i.quiet { "erased or expired" } } };
    };
    if let Some(string) = json.as_str() {
        return text(&string);
    }
    let spaced = tokens(json.get())
        .take(MAX_CELL_CHARS + 1)
        .flat_map(|token| [token.text, if token.kind == TokenKind::Separator { " " } else { "" }]);
    text(&spaced.collect::<String>())
}

fn decision(record: &Event) -> Markup {
    let standing = Standing::of_record(record);
    let (decided, approval) = (standing.decision(), standing.approval_in_words());
    // The approval's words usually begin with the decision's.
    let (shown, beside) = match approval {
        Some(approval) if approval.starts_with(&decided.text) => (approval, None),
        approval => (decided.text, approval),
    };
    html! {
        @for words in [Some(shown), beside].iter().flatten() { div { (one_line(words, usize::MAX)) } }
        @if let Some(policy) = &record.reach_policy { div.quiet { "under " (text(policy)) } }
        (claims(&standing))
    }
}

fn claims(standing: &Standing<'_>) -> Markup {
    html! { @for claim in standing.claims() { div.claim { (claim) } } }
}

fn why_denied(record: &Event) -> Markup {
    let reasons = reasons(&record.full_decision());
    let fallback = record.error.as_ref().or(record.code.as_ref()).filter(|_| reasons.is_empty());
    html! {
        @if let Some(cause) = record.reach_policy.as_ref().or(fallback) {
            (text(cause))
        } @else if !reasons.is_empty() {
            "No policy allows it."
        }
        @for line in &reasons { div { @for phrase in line { span class=(phrase.tone) { (phrase.text) } } } }
        (claims(&Standing::of_record(record)))
    }
}

fn result(record: &Event) -> Markup {
    let code = record.code.as_deref().filter(|code| *code != Code::Ok.as_str());
    let replay = record.replay_of.as_ref().map(|_| "replay");
    html! {
        (text(&replay.or(code).unwrap_or(record.effective_status().as_str()).replace('_', " ")))
        @if let Some(settlement) = Standing::of_record(record).settlement() { div { (settlement) } }
    }
}

fn changed_by(record: &Event) -> Markup {
    let sender = record.receipt.as_ref().map(|receipt| &receipt.sender);
    text(record.agent_id.as_ref().or(sender).map_or("", String::as_str))
}

fn what_changed(record: &Event) -> Markup {
    text(&record.tool.trim_start_matches("reach.").replace(['_', '.'], " "))
}

fn change_details(record: &Event) -> Markup {
    let Some(details) = &record.input_snapshot else {
        return record.action_id.as_deref().map_or_else(|| arguments(record), text);
    };
    if let Some(set) = PolicySetRecord::from_event(record) {
        let names: Vec<_> = set.policies.into_keys().collect();
        return text(&format!("{} policies: {}", names.len(), names.join(", ")));
    }
    match details.decode::<reach_ledger::Removal>() {
        Ok(removal) => text(&format!("{} events: {}", removal.leaves.count(), removal.reason)),
        Err(_) => arguments(record),
    }
}
