//! `reach audit query`.

use jiff::tz::TimeZone;
use reach_schemas::Event;
use reach_schemas::audit::{AuditCounts, AuditFilter, POLICY_TEXT_FIELD, show_time};
use reach_schemas::text::{one_line, visible};

use super::Filter;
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
    if !group_by.is_empty() {
        let counts =
            client.audit_counts(&AuditFilter { group_by: Some(group_by.join(",")), ..filter }).await?;
        return Ok(if json { output::json(&counts) } else { print_counts(counts) }?);
    }
    let page = client.audit(&filter).await?;
    if json {
        return Ok(output::json(&page)?);
    }
    let zone = filter.zone().map_err(anyhow::Error::msg)?;
    for record in &page.records {
        print_record(record, &zone)?;
    }
    outln!("{} of {} records", page.records.len(), page.total)?;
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

    let approval = record.approval.as_ref().and_then(|approval| approval.decode()).and_then(|approval| {
        let state = Some(approval.state.as_str());
        words(&[("", state), (" by ", approval.approver.as_deref()), (": ", approval.reason.as_deref())])
    });
    let who =
        [("", &record.agent_id), (" as ", &record.role), (" for ", &record.user_id), (" in ", &record.scene)];
    let text = |json: Option<&reach_schemas::Json>| json.map(|json| json.to_text().into_owned());
    let lines = [
        ("who", words(&who.map(|(before, part)| (before, part.as_deref())))),
        ("arguments", text(record.input_snapshot.as_ref())),
        ("decision", words(&[("", Some(record.effect().as_str())), (" by ", record.policy().as_deref())])),
        ("rule", text(record.extra.get(POLICY_TEXT_FIELD))),
        ("approval", approval),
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
            "rule" => value.lines().map(|line| visible(line).into_owned()).collect(),
            _ => vec![one_line(&value, MAX_SHOWN_CHARS)],
        };
        outln!("  {label:<11}{}", shown.join(&format!("\n{:13}", "")))?;
    }
    outln!()
}
