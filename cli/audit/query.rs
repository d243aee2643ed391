//! `reach audit query`.

use jiff::tz::TimeZone;
use reach_schemas::audit::{AuditCounts, AuditFilter, POLICY_TEXT_FIELD, show_time};
use reach_schemas::text::{one_line, visible};
use reach_schemas::words::Words;
use reach_schemas::{Effect, Event};

use super::{Filter, notes};
use crate::shared::{self, output};

/// The most of one value that the text form shows; `--json` has all of it.
const MAX_SHOWN_CHARS: usize = 400;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Count by these fields, such as agent,tool or day or args.order_id
    #[arg(long, value_name = "FIELDS", value_delimiter = ',')]
    group_by: Vec<String>,
    /// How many records or groups to show [default: 100]
    #[arg(long)]
    limit: Option<u32>,
    /// Go on from an earlier page
    #[arg(long)]
    cursor: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: Filter,
}

pub(super) async fn run(
    Arguments { group_by, limit, cursor, json, filter }: Arguments,
) -> anyhow::Result<()> {
    let client = shared::client()?;
    let filter = AuditFilter { limit, cursor, ..filter.into() };
    notes::period(&filter);
    if !group_by.is_empty() {
        let grouped = AuditFilter { group_by: Some(group_by.join(",")), ..filter.clone() };
        let counts = client.audit_counts(&grouped).await?;
        if counts.total == 0 {
            notes::why_empty(&client, &filter).await;
        }
        return Ok(if json { output::json(&counts) } else { print_counts(counts) }?);
    }
    let page = client.audit(&filter).await?;
    if json {
        return Ok(output::json(&page)?);
    }
    let zone = filter.zone()?;
    for record in &page.records {
        print_record(record, &zone)?;
    }
    outln!("{} of {} records", page.records.len(), page.total)?;
    notes::hints(&page.hints);
    if let Some(next) = page.next {
        note!("For the next page, add --cursor {next}");
    }
    Ok(())
}

fn print_counts(counts: AuditCounts) -> std::io::Result<()> {
    let shown = counts.groups.len();
    let rows = counts.groups.into_iter().map(|group| {
        let values =
            group.values.iter().map(|value| if value.is_empty() { "-".into() } else { one_line(value, 60) });
        [group.count.to_string(), group.replays.to_string(), values.collect::<Vec<_>>().join(" / ")]
    });
    output::table(["RECORDS", "OF THEM REPLAYS", &counts.fields.join(" / ").to_uppercase()], rows)?;
    outln!("{} records; {shown} of {} groups", counts.total, counts.total_groups)
}

fn print_record(record: &Event, zone: &TimeZone) -> std::io::Result<()> {
    let receipt = record.receipt.clone().unwrap_or_default();
    let words = |parts: &[(&str, Option<&str>)]| {
        let present = parts.iter().filter_map(|(before, part)| Some(format!("{before}{}", (*part)?)));
        Some(present.collect::<String>()).filter(|words| !words.is_empty())
    };
    let time = show_time(record.time.unwrap_or(receipt.received_at), zone);
    let code = record.code.as_deref().filter(|&code| code != "ok");
    let outcome = words(&[("", Some(record.effective_status().as_str())), (": ", code)]).unwrap_or_default();
    outln!("{time}  {}  {}", one_line(&record.tool, 80), one_line(&outcome, 80))?;

    let in_words = Words::of_record(record, zone);
    let link = if record.effect() == Effect::Approve || record.is_claim() { " under " } else { " by " };
    // What an allowed call's conditions were is in its rule.
    let why = in_words.why.iter().filter(|_| record.effect() == Effect::Deny);
    let why = why.map(|line| line.iter().map(|phrase| phrase.text.as_str()).collect::<String>());
    let paragraph = |lines: Vec<String>| Some(lines.join("\n")).filter(|text| !text.is_empty());
    let who =
        [("", &record.agent_id), (" as ", &record.role), (" for ", &record.user_id), (" in ", &record.scene)];
    let text = |json: Option<&reach_schemas::Json>| json.map(|json| json.to_text().into_owned());
    let lines = [
        ("time", in_words.dated_ahead),
        ("who", words(&who.map(|(before, part)| (before, part.as_deref())))),
        ("arguments", text(record.input_snapshot.as_ref())),
        ("decision", words(&[("", Some(&in_words.decision.text)), (link, record.policy().as_deref())])),
        ("why", paragraph(why.collect())),
        ("rule", text(record.extra.get(POLICY_TEXT_FIELD))),
        ("approval", in_words.approval),
        ("outcome", in_words.settlement),
        ("claims", paragraph(in_words.claims)),
        ("result", text(record.output_snapshot.as_ref())),
        ("error", record.error.clone()),
        ("model said", record.model_output.clone()),
        (
            "replay of",
            record.replay_of.as_ref().map(|action| format!("{action}; the tool did not run again")),
        ),
        ("payload", receipt.erased.then(|| "erased or expired".into())),
        ("trace", Some(format!("{}, sent by {}", record.trace_id, receipt.sender))),
    ];
    for (label, value) in lines {
        let Some(value) = value else { continue };
        // A rule is YAML, whose comments would swallow what follows them on one line.
        let shown: Vec<_> = match label {
            "rule" | "why" | "claims" => value.lines().map(|line| visible(line).into_owned()).collect(),
            "approval" | "outcome" => vec![one_line(&value, usize::MAX)],
            _ => vec![one_line(&value, MAX_SHOWN_CHARS)],
        };
        outln!("  {label:<11}{}", shown.join(&format!("\n{:13}", "")))?;
    }
    outln!()
}
