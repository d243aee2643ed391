//! Results on standard output, and all else on standard error.
//!
//! A reader that has gone away, as `head` does, is no error here. The command runs on to its own exit code, so
//! a "no" never turns into a "yes" for want of a reader.

use std::io::{self, BufWriter, Write};

use jiff::tz::TimeZone;
use reach_schemas::Timestamp;
use reach_schemas::text::visible;
use reach_schemas::time::describe_period;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

/// Prints a line of results, and returns an `io::Result`.
macro_rules! outln {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        $crate::shared::output::unless_unread(writeln!(std::io::stdout(), $($argument)*))
    }};
}

/// Prints a line for the person, not for the pipe. Where `eprintln!` would panic, it prints nothing.
macro_rules! note {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), $($argument)*);
    }};
}

pub(crate) fn unless_unread(written: io::Result<()>) -> io::Result<()> {
    written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

fn buffered(write: impl FnOnce(&mut BufWriter<io::StdoutLock<'_>>) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    unless_unread(write(&mut out).and_then(|()| out.flush()))
}

/// Prints a value as one line of JSON.
pub(crate) fn json(value: &impl Serialize) -> io::Result<()> {
    buffered(|out| {
        serde_json::to_writer(&mut *out, value)?;
        writeln!(out)
    })
}

/// Prints rows in aligned columns, with control characters made visible.
pub(crate) fn table<const COLUMNS: usize>(
    header: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> io::Result<()> {
    let rows = rows.into_iter().map(|row| row.map(|cell| visible(&cell).into_owned()));
    let rows: Vec<_> = std::iter::once(header.map(String::from)).chain(rows).collect();
    let widths: [usize; COLUMNS] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let pad = |(cell, width): (&String, usize)| format!("{cell}{}", " ".repeat(width - cell.width()));
    let mut lines = rows.iter().map(|row| row.iter().zip(widths).map(pad).collect::<Vec<_>>().join("  "));
    buffered(|out| lines.try_for_each(|line| writeln!(out, "{}", line.trim_end())))
}

/// "1 policy", "2 policies".
pub(crate) fn counted(count: impl TryInto<u64>, one: &str, many: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{count} {}", if count == 1 { one } else { many })
}

/// Says what `--since` and `--until` were taken to mean, if either was given.
pub(crate) fn period(in_words: Option<&str>) {
    if let Some(period) = in_words {
        note!("Period: {period}");
    }
}

/// The same, for a command that works in UTC. A time that cannot be read is left for the query to report.
pub(crate) fn period_of(since: Option<&str>, until: Option<&str>) {
    period(describe_period(since, until, Timestamp::now(), &TimeZone::UTC).ok().flatten().as_deref());
}
