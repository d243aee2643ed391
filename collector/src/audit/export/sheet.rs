//! CSV and XLSX: one row a record, in which recorded text stays text.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use jiff::tz::TimeZone;
use reach_schemas::approval::Approval;
use reach_schemas::audit::{POLICY_TEXT_FIELD, show_time};
use reach_schemas::text::cut;
use reach_schemas::words::{Standing, dated_ahead};
use reach_schemas::{Event, Json};
use rust_xlsxwriter::{Format, Workbook, XlsxError};

/// Excel's limits: the characters of a cell, taken as bytes to be safe, and the rows below a sheet's header.
const MAX_CELL_BYTES: usize = 32_767;
const MAX_SHEET_ROWS: usize = 1_048_575;

/// Each column's name, and its width in a workbook.
#[rustfmt::skip]
const COLUMNS: [(&str, u8); 32] = [
    ("time", 29), ("agent_id", 16), ("role", 12), ("user_id", 22), ("session_id", 14), ("scene", 16), ("tool", 20),
    ("args", 45), ("effect", 10), ("policy", 18), (POLICY_TEXT_FIELD, 30), ("approval", 10), ("approver", 14),
    ("approval_reason", 20), ("status", 9), ("code", 17), ("result", 45), ("error", 30), ("model_output", 40),
    ("replay_of", 12), ("duration_ms", 12), ("kind", 8), ("trace_id", 20), ("action_id", 20), ("event_id", 20),
    ("sender", 16), ("receipt", 24), ("payload", 10), ("recorded_by", 12), ("claims", 45), ("dated_ahead", 30),
    ("settlement", 45),
];

enum Cell<'a> {
    Text(Cow<'a, str>),
    Number(f64),
}

fn cells<'a>(record: &'a Event, zone: &TimeZone) -> [Cell<'a>; COLUMNS.len()] {
    let text = |text: &'a Option<String>| Cell::Text(text.as_deref().unwrap_or_default().into());
    let json = |json: Option<&'a Json>| Cell::Text(json.map(Json::to_text).unwrap_or_default());
    let owned = |text: Option<String>| Cell::Text(text.unwrap_or_default().into());
    let receipt = record.receipt.as_ref();
    let standing = Standing::of_record(record);
    // Nobody saw a call that is covered by another's approval, so it has no approver and no reason of its own.
    let own_approval = standing.approval.as_ref().and_then(Approval::of_this_call);
    let approval = match own_approval {
        Some(approval) => Some(approval.state.to_string()),
        None => standing.approval_in_words(),
    };
    [
        owned(record.time.or(receipt.map(|receipt| receipt.received_at)).map(|time| show_time(time, zone))),
        text(&record.agent_id),
        text(&record.role),
        text(&record.user_id),
        text(&record.session_id),
        text(&record.scene),
        Cell::Text(record.tool.as_str().into()),
        json(record.input_snapshot.as_ref()),
        json(record.extra.get("effect")),
        text(&record.reach_policy),
        json(record.extra.get(POLICY_TEXT_FIELD)),
        owned(approval),
        owned(own_approval.and_then(|approval| approval.approver.clone())),
        owned(own_approval.and_then(|approval| approval.reason.clone())),
        Cell::Text(record.status.unwrap_or_default().as_str().into()),
        text(&record.code),
        json(record.output_snapshot.as_ref()),
        text(&record.error),
        text(&record.model_output),
        text(&record.replay_of),
        record.duration_ms.map_or(owned(None), Cell::Number),
        Cell::Text(record.kind.as_str().into()),
        Cell::Text(record.trace_id.as_str().into()),
        text(&record.action_id),
        text(&record.event_id),
        owned(receipt.map(|receipt| receipt.sender.clone())),
        owned(receipt.map(|receipt| format!("{} leaf {}", receipt.log, receipt.leaf))),
        Cell::Text(if receipt.is_some_and(|receipt| receipt.erased) { "removed" } else { "kept" }.into()),
        owned(receipt.map(|receipt| receipt.recorded_by.to_string())),
        owned(Some(standing.claims().join("\n"))),
        owned(dated_ahead(record, zone)),
        owned(standing.settlement()),
    ]
}

/// Whether a spreadsheet would run this cell of a CSV file, or change it into a number or a date. One that
/// begins with the guard gets it too, so that taking one guard off always gives the text back.
fn needs_guard(text: &str) -> bool {
    let start = text.trim_start();
    let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        || text.starts_with(['\t', '\r', '\'']);
    let looks_numeric = start.starts_with(|first: char| first.is_ascii_digit() || first == '.')
        && start.chars().all(|character| character.is_ascii_digit() || ".,-+/:%eE ".contains(character));
    let is_small_whole_number =
        text.len() <= 11 && text.parse::<u64>().is_ok_and(|number| number.to_string() == text);
    is_formula || (looks_numeric && !is_small_whole_number)
}

pub(super) fn write_csv(
    file: &mut File,
    records: &mut dyn Iterator<Item = Event>,
    zone: &TimeZone,
) -> io::Result<()> {
    // Without this mark, Excel reads the file in the machine's own code page.
    file.write_all("\u{feff}".as_bytes())?;
    // Some spreadsheets also split at `;` or a tab, which would begin a new, unguarded cell.
    let mut builder = csv::WriterBuilder::new();
    let mut out = builder.quote_style(csv::QuoteStyle::Always).buffer_capacity(256 << 10).from_writer(file);
    out.write_record(COLUMNS.map(|(name, _)| name))?;
    for record in records {
        for cell in cells(&record, zone) {
            match cell {
                Cell::Text(text) if needs_guard(&text) => out.write_field(format!("'{text}"))?,
                Cell::Text(text) => out.write_field(text.as_bytes())?,
                Cell::Number(number) => out.write_field(number.to_string())?,
            }
        }
        out.write_record(None::<&[u8]>)?;
    }
    out.flush()
}

pub(super) fn write_xlsx(
    file: &mut File,
    records: &mut dyn Iterator<Item = Event>,
    zone: &TimeZone,
    scratch: &Path,
) -> io::Result<()> {
    let write = || -> Result<(), XlsxError> {
        let mut workbook = Workbook::new();
        workbook.set_tempdir(scratch)?;
        let (mut records, bold) = (records.peekable(), Format::new().set_bold());
        while workbook.worksheets().is_empty() || records.peek().is_some() {
            let sheet = workbook.add_worksheet_with_constant_memory()?.set_freeze_panes(1, 0)?;
            for (column, (name, width)) in (0..).zip(COLUMNS) {
                sheet.set_column_width(column, width)?.write_string_with_format(0, column, name, &bold)?;
            }
            for (row, record) in (1..).zip(records.by_ref().take(MAX_SHEET_ROWS)) {
                for (column, cell) in (0..).zip(cells(&record, zone)) {
                    match cell {
                        Cell::Text(text) => sheet.write_string(
                            row,
                            column,
                            cut(&text, MAX_CELL_BYTES).map_or(text, Cow::Owned),
                        ),
                        Cell::Number(number) => sheet.write_number(row, column, number),
                    }?;
                }
            }
        }
        workbook.save_to_writer(file)
    };
    write().map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::needs_guard;

    #[test]
    fn only_what_a_spreadsheet_would_change_is_guarded() {
        for text in
            ["=1+1", " =A1", "@x", "-2", "\tx", "'q", "12345678901234567890", "007", "1e5", "3-4", "1.50"]
        {
            assert!(needs_guard(text), "{text}");
        }
        for text in ["", "204", "退款", "u_204", "SO-7", r#"{"a":"=1"}"#, "2027-01-31T09:30:00.000+08:00"] {
            assert!(!needs_guard(text), "{text}");
        }
    }
}
