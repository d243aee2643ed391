//! The report as HTML. `maud` escapes every value; only the style sheet goes in as it is.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use reach_schemas::audit::{AuditFilter, show_time};
use reach_schemas::decision::PolicySetRecord;
use reach_schemas::text::one_line;
use reach_schemas::{Event, Json};

use super::{Counts, Listing, Report, Tally, Verdict};
use crate::audit::page::STYLE;

const MAX_CELL_CHARS: usize = 160;

pub(super) fn page(report: &Report) -> Markup {
    let total = &report.total;
    let time = |time| show_time(time, &report.zone);
    let others = Json::of(&AuditFilter { since: None, until: None, tz: None, ..report.filter.clone() });
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Audit report · Agent-Reach" }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header { h1 { "Agent-Reach " span { "audit report" } } span.quiet { "Made " (time(report.made_at)) } }
                main.report {
                    section.card {
                        h2 {
                            "From " (report.since.map_or("the first record".into(), time))
                            " to " (report.until.map_or("now".into(), time))
                        }
                        @if others.get() != "{}" { p { "Only the actions that match " code { (others) } } }
                        div.totals {
                            div { b { (total.actions) } "actions" }
                            @for (count, colour, name) in fates(total) { div { b class=(colour) { (count) } (name) } }
                        }
                    }
                    (verification(report))
                    (chart("Activity over time", "Period", &report.over_time))
                    (chart("Activity by agent", "Agent", &report.by_agent))
                    (chart("Activity by tool", "Tool", &report.by_tool))
                    (chart("Activity by policy", "Policy", &report.by_policy))
                    (listing(report, "Denials", &report.denials, ["Agent", "For user", "Tool", "Arguments", "Why"], denial))
                    (listing(
                        report, "Dangerous calls and approvals", &report.dangerous,
                        ["Agent", "For user", "Tool", "Arguments", "Approval", "Result"], dangerous_call,
                    ))
                    (listing(report, "Changes to policies, keys and records", &report.changes, ["By", "What", "Details"], change))
                    (unused_grants(report))
                    (chart("Runs with loops", "Trace", &report.loops))
                }
            }
        }
    }
}

/// Each count, with its colour and its name. A replay ran nothing, so it is never a success.
fn fates(counts: &Counts) -> [(u64, &'static str, &'static str); 5] {
    [
        (counts.succeeded, "good", "succeeded"),
        (counts.denied, "bad", "denied"),
        (counts.failed, "wait", "failed"),
        (counts.pending, "waiting", "pending"),
        (counts.replayed, "quiet", "replayed"),
    ]
}

fn verification(report: &Report) -> Markup {
    html! {
        section.card {
            h2 { "Verification" }
            @match &report.verification {
                Verdict::NotReached { error } => p.wait { "The log could not be verified: " (error) },
                Verdict::Reached(result) => {
                    p class=(if result.ok { "good" } else { "bad" }) { b { (result.verdict()) } }
                    ul { @for finding in &result.findings { li { (finding.message) } } }
                    @for note in &result.notes { p.quiet { (note) } }
                }
            }
            p { "The server checked itself. To check it independently, save this checkpoint and run "
                code { "reach audit verify --checkpoint FILE --public-key KEY" } "." }
            pre { (report.checkpoint) }
        }
    }
}

fn chart(title: &str, heading: &str, tallies: &Listing<Tally>) -> Markup {
    let most = tallies.rows.iter().map(|tally| tally.counts.actions).max().unwrap_or(1) as f64;
    let rows = html! {
        tr {
            th { (heading) } th.number { "actions" }
            @for (_, colour, name) in fates(&Counts::default()) { th.number { span class=(colour) { "■ " } (name) } }
            th {}
        }
        @for Tally { name, counts } in &tallies.rows {
            tr {
                td { @if name.is_empty() { i.quiet { "none" } } @else { (one_line(name, MAX_CELL_CHARS)) } }
                td.number { (counts.actions) }
                @for (count, ..) in fates(counts) { td.number { @if count > 0 { (count) } } }
                td { (bar(counts, most)) }
            }
        }
    };
    section(title, tallies.rows.len(), tallies.total, rows)
}

fn bar(counts: &Counts, most: f64) -> Markup {
    let parts =
        fates(counts).into_iter().filter(|&(count, ..)| count > 0).scan(0.0, |end, (count, colour, _)| {
            let (start, width) = (*end, 220.0 * count as f64 / most);
            *end += width;
            Some((start, width, colour))
        });
    html! {
        svg width="220" height="16" aria-hidden="true" {
            @for (start, width, colour) in parts {
                rect class=(colour) x=(format!("{start:.1}")) width=(format!("{:.1}", width.max(1.0))) y="2" height="14" {}
            }
        }
    }
}

fn listing<const COLUMNS: usize>(
    report: &Report,
    title: &str,
    listing: &Listing<Event>,
    headings: [&str; COLUMNS],
    cells: fn(&Event) -> [Option<String>; COLUMNS],
) -> Markup {
    let time = |record: &Event| {
        let time = record.time.or(record.receipt.as_ref().map(|receipt| receipt.received_at));
        time.map(|time| time.to_zoned_datetime(report.zone.clone()).strftime("%F %T %Z").to_string())
    };
    let rows = html! {
        tr { th { "Time" } @for heading in headings { th { (heading) } } }
        @for record in &listing.rows {
            tr {
                @for cell in [time(record)].into_iter().chain(cells(record)) {
                    @let cell = one_line(&cell.unwrap_or_default(), MAX_CELL_CHARS);
                    td.short[cell.len() <= 18] { (cell) }
                }
            }
        }
    };
    section(title, listing.rows.len(), listing.total, rows)
}

fn section(title: &str, shown: usize, total: u64, rows: Markup) -> Markup {
    html! {
        section.card {
            h2 { (title) }
            @if total == 0 { p.quiet { "None in this period." } } @else { table { (rows) } }
            @if total > shown as u64 { p.quiet { (shown) " of " (total) " are listed; an export has them all." } }
        }
    }
}

fn arguments(record: &Event) -> Option<String> {
    let is_erased = record.receipt.as_ref().is_some_and(|receipt| receipt.erased);
    let text = record.input_snapshot.as_ref().map(|json| json.to_text().into_owned());
    text.or_else(|| is_erased.then(|| "(erased or expired)".into()))
}

fn denial(record: &Event) -> [Option<String>; 5] {
    let why = [&record.reach_policy, &record.error, &record.code].into_iter().flatten().next().cloned();
    [record.agent_id.clone(), record.user_id.clone(), Some(record.tool.clone()), arguments(record), why]
}

fn dangerous_call(record: &Event) -> [Option<String>; 6] {
    let approval = record.approval.as_ref().and_then(|approval| approval.decode()).map(|approval| {
        let by = approval.approver.map(|approver| format!(" by {approver}")).unwrap_or_default();
        format!(
            "{}{by}{}",
            approval.state,
            approval.reason.map(|reason| format!(": {reason}")).unwrap_or_default()
        )
    });
    let code = record.code.clone().filter(|code| code != "ok");
    let replay = record.replay_of.as_ref().map(|_| "replay".into());
    let result = replay.or(code).or(record.status.map(|status| status.to_string()));
    [
        record.agent_id.clone(),
        record.user_id.clone(),
        Some(record.tool.clone()),
        arguments(record),
        approval,
        result,
    ]
}

fn change(record: &Event) -> [Option<String>; 3] {
    let by = record.agent_id.clone().or(record.receipt.as_ref().map(|receipt| receipt.sender.clone()));
    let what = record.tool.trim_start_matches("reach.").replace(['_', '.'], " ");
    let set = PolicySetRecord::from_event(record).map(|set| {
        let names: Vec<_> = set.policies.into_keys().collect();
        format!("{} policies: {}", names.len(), names.join(", "))
    });
    let removal = record.input_snapshot.as_ref().and_then(|json| json.decode::<reach_ledger::Removal>().ok());
    let removal = removal.map(|removal| format!("{} events: {}", removal.leaves.count(), removal.reason));
    [by, Some(what), set.or(removal).or_else(|| arguments(record)).or(record.action_id.clone())]
}

fn unused_grants(report: &Report) -> Markup {
    let title = "Unused grants";
    let Some(grants) = &report.unused_grants else {
        return html! { section.card { h2 { (title) } p.quiet { "No router has recorded its policies." } } };
    };
    let rows = html! {
        tr { th { "Policy" } th { "Effect" } th { "Target" } th { "Roles" } }
        @for grant in grants {
            tr { td { (grant.policy) } td { (grant.effect) } td { (grant.target) } td { (grant.roles.join(", ")) } }
        }
    };
    section(title, grants.len(), grants.len() as u64, rows)
}
