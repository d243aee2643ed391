//! The report as HTML. `maud` escapes every value; only the style sheets go in as they are.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use reach_schemas::audit::AuditFilter;
use reach_schemas::text::{one_line, visible};
use reach_schemas::time::show_clock_time;
use reach_schemas::words::dated_ahead;
use reach_schemas::{Event, Json, Object};
use similar::ChangeTag;

use super::cells::{self, Column};
use super::{Counts, Listing, Report, Tally, Verdict};
use crate::audit::page::STYLE;

const REPORT_STYLE: &str = include_str!("report.css");
const MAX_NAME_CHARS: usize = 160;

pub(super) fn page(report: &Report) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Audit report · Agent-Reach" }
                style { (PreEscaped(STYLE)) (PreEscaped(REPORT_STYLE)) }
            }
            body {
                header {
                    h1 { "Agent-Reach " span { "audit report" } }
                    span.quiet { "Made " (show_clock_time(report.made_at, &report.zone)) }
                }
                main {
                    (summary(report))
                    (verification(report))
                    @if let (Some(events), Some(kind)) = (&report.events, &report.filter.kind) {
                        (listing(report, &format!("Events of kind: {kind}"), events, cells::EVENT))
                    }
                    (chart("Activity over time", "Period", &report.over_time))
                    (chart("Activity by agent", "Agent", &report.by_agent))
                    (chart("Activity by tool", "Tool", &report.by_tool))
                    (chart("Routers' decisions by policy", "Policy", &report.by_policy))
                    (listing(report, "Denials", &report.denials, cells::DENIAL))
                    (listing(report, "Dangerous calls, approvals and settlements", &report.dangerous, cells::DANGEROUS_CALL))
                    (listing(report, "Changes to policies, keys and records", &report.changes, cells::CHANGE))
                    (rule_changes(report))
                    (unused_grants(report))
                    (chart("Runs with loops", "Trace", &report.loops))
                }
            }
        }
    }
}

fn summary(report: &Report) -> Markup {
    let period =
        report.period.as_deref().unwrap_or("from the first record to now").replacen("from", "From", 1);
    let others = AuditFilter { since: None, until: None, tz: None, kind: None, ..report.filter.clone() };
    let others: Object = Json::of(&others).decode().unwrap_or_default();
    html! {
        section.card {
            h2 { (period) }
            @if !others.is_empty() {
                p { "Only the actions that match:" @for (name, value) in &others { " " (name) " " code { (value) } } }
            }
            div.totals {
                div { b { (report.total.actions) } "actions" }
                @for (count, colour, name) in fates(&report.total) { div { b class=(colour) { (count) } (name) } }
            }
            @if report.only_claimed > 0 {
                p.wait {
                    "Only senders' claims, which no router recorded: " (report.only_claimed) " of the "
                    (report.total.actions) " actions."
                }
            } @else if report.total.actions > 0 {
                p.quiet { "A router recorded each of these actions; none is only a sender's claim." }
            }
            @for hint in &report.hints { p.wait { (hint.message) } }
            @if report.events.is_some() {
                p.quiet { "The events of the chosen kind have their own table. All the rest is about actions." }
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
                    p { (result.meaning()) }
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
    let headings = html! {
        th.name { (heading) } th.number { "actions" }
        @for (_, colour, name) in fates(&Counts::default()) { th.number { span class=(colour) { "■ " } (name) } }
        th.bar {}
    };
    let rows = html! {
        @for Tally { name, counts } in &tallies.rows {
            tr {
                td { @if name.is_empty() { i.quiet { "none" } } @else { (one_line(name, MAX_NAME_CHARS)) } }
                td.number { (counts.actions) }
                @for (count, ..) in fates(counts) { td.number { @if count > 0 { (count) } } }
                td { (bar(counts, most)) }
            }
        }
    };
    section(title, tallies.rows.len(), tallies.total, headings, rows)
}

fn bar(counts: &Counts, most: f64) -> Markup {
    let parts =
        fates(counts).into_iter().filter(|&(count, ..)| count > 0).scan(0.0, |end, (count, colour, _)| {
            let (start, width) = (*end, 220.0 * count as f64 / most);
            *end += width;
            Some((start, width, colour))
        });
    html! {
        svg viewBox="0 0 220 16" preserveAspectRatio="none" aria-hidden="true" {
            @for (start, width, colour) in parts {
                rect class=(colour) x=(format!("{start:.1}")) width=(format!("{:.1}", width.max(1.0))) y="2" height="14" {}
            }
        }
    }
}

fn listing(report: &Report, title: &str, listing: &Listing<Event>, columns: &[Column]) -> Markup {
    let damage = |record| match &report.verification {
        Verdict::Reached(result) => result.damage_to(record),
        Verdict::NotReached { .. } => None,
    };
    let headings =
        html! { th.time { "Time" } @for column in columns { th class=(column.width) { (column.heading) } } };
    let rows = html! {
        @for record in &listing.rows {
            tr.damaged[damage(record).is_some()] {
                td {
                    @if let Some(time) = record.time.or(record.listed_at()) { (show_clock_time(time, &report.zone)) }
                    @if let Some(mark) = dated_ahead(record, &report.zone) { div.wait { (mark) } }
                    @if let Some(finding) = damage(record) { div.bad { b { "damaged: " (finding.kind) } } }
                }
                @for column in columns { td { ((column.cell)(record)) } }
            }
        }
    };
    section(title, listing.rows.len(), listing.total, headings, rows)
}

fn rule_changes(report: &Report) -> Markup {
    let changes = &report.rule_changes;
    let headings = html! { th.time { "Time" } th.narrow { "Router" } th.name { "Rule" } th { "Its text" } };
    let rows = html! {
        @for change in &changes.rows {
            tr {
                td { (show_clock_time(change.time, &report.zone)) }
                td { (change.sender) }
                td { b { (one_line(&change.policy, MAX_NAME_CHARS)) } " " (change.verb()) }
                td {
                    pre.diff {
                        @for (tag, line) in change.lines() {
                            @match tag {
                                ChangeTag::Delete => del { "− " (visible(line)) },
                                ChangeTag::Insert if !change.first => ins { "+ " (visible(line)) },
                                _ => span { "  " (visible(line)) },
                            }
                        }
                    }
                }
            }
        }
    };
    html! {
        (section("Rules that changed", changes.rows.len(), changes.total, headings, rows))
        @if let Some(time) = changes.compared_since {
            p.wait {
                "Rules were compared only from " (show_clock_time(time, &report.zone))
                " on. A report on an earlier period shows the changes before that."
            }
        }
    }
}

/// The headings are in a `thead`, which a browser repeats on each printed page.
fn section(title: &str, shown: usize, total: u64, headings: Markup, rows: Markup) -> Markup {
    html! {
        section.card {
            h2 { (title) }
            @if total == 0 {
                p.quiet { "None in this period." }
            } @else {
                div.scroll { table { thead { tr { (headings) } } tbody { (rows) } } }
            }
            @if total > shown as u64 { p.quiet { (shown) " of " (total) " are listed; an export has them all." } }
        }
    }
}

fn unused_grants(report: &Report) -> Markup {
    let title = "Unused grants";
    let Some(grants) = &report.unused_grants else {
        let why = match report.filter.pinned_to.is_empty() {
            true => "No router has recorded its policies.",
            false => "A pinned key does not see every call, so it cannot tell.",
        };
        return html! { section.card { h2 { (title) } p.quiet { (why) } } };
    };
    let headings = html! { th { "Policy" } th { "Effect" } th { "Target" } th { "Roles" } };
    let rows = html! {
        @for grant in grants {
            tr { td { (grant.policy) } td { (grant.effect) } td { (grant.target) } td { (grant.roles.join(", ")) } }
        }
    };
    section(title, grants.len(), grants.len() as u64, headings, rows)
}
