//! `reach import`. One thread reads and packs batches while another sends them, in order.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use backon::Retryable;
use bytes::Bytes;
use indicatif::ProgressBar;
use reach_analysis::read::{self, ReadError};
use reach_client::{Client, ClientError};
use reach_router::connectors::endless_backoff;
use reach_schemas::api::IngestReply;
use reach_schemas::limits::MAX_REQUEST_BYTES;
use reach_schemas::text::visible;
use serde::Serialize;
use tokio::sync::mpsc;

use crate::shared::{self, Exit, output, progress};

const BATCH_BYTES: usize = 4 << 20;
const BATCH_RECORDS: usize = 5000;
/// How many rejected lines are named; the rest are only counted.
const MAX_NAMED: usize = 1000;
const BUSY_PAUSE: Duration = Duration::from_millis(500);
const BUSY_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Load reach events, OTLP, Jaeger downloads or chat transcripts into the server, plain or gzip
    ///
    /// Good lines are kept when others are bad. Exits 1 if any line was rejected.
    #[command(after_help = "Example:\n  reach import traces.jsonl.gz tempo-download.json")]
    Import {
        /// The files, whose formats are told by their content; `-` is standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Default, Serialize)]
struct Report {
    accepted: u64,
    duplicates: u64,
    rejected: Vec<Rejected>,
    rejected_count: u64,
}

#[derive(Serialize)]
struct Rejected {
    file: String,
    line: u64,
    error: String,
}

#[derive(Default)]
struct Batch {
    json_lines: Vec<u8>,
    /// For each of those, its line in the file.
    lines: Vec<u64>,
    unreadable: Vec<ReadError>,
}

pub(crate) async fn run(Command::Import { files, json }: Command) -> anyhow::Result<Exit> {
    // A mistyped name stops the command before anything is stored.
    let sizes = files.iter().map(|path| size(path)).collect::<anyhow::Result<Vec<u64>>>()?;
    let client = shared::client()?;
    let bar = progress::bytes(sizes.iter().sum());
    let mut report = Report::default();
    for path in &files {
        let imported = import(path, &client, &bar, &mut report).await;
        imported.with_context(|| match report.accepted {
            0 => format!("cannot import {}", path.display()),
            kept => format!("stopped in {}, after {kept} events were stored", path.display()),
        })?;
    }
    bar.finish_and_clear();
    let Report { accepted, duplicates, rejected_count, .. } = report;
    if json {
        output::json(&report)?;
    } else {
        let events = output::counted(accepted, "event", "events");
        let duplicates = output::counted(duplicates, "duplicate", "duplicates");
        outln!("Imported {events}; {duplicates}, {rejected_count} rejected.")?;
    }
    Ok(Exit::from(rejected_count == 0))
}

fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

fn size(path: &Path) -> anyhow::Result<u64> {
    if is_standard_input(path) {
        return Ok(0);
    }
    let metadata = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
    if metadata.is_dir() {
        bail!("{0} is a folder; name the files in it, such as {0}/*", path.display());
    }
    Ok(metadata.len())
}

async fn import(path: &Path, client: &Client, bar: &ProgressBar, report: &mut Report) -> anyhow::Result<()> {
    let source: Box<dyn Read + Send> =
        if is_standard_input(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let source = bar.wrap_read(source);
    let (sender, mut batches) = mpsc::channel(2);
    // Not the runtime's own pool, which would hold up the exit while standard input stays open.
    let reader = std::thread::spawn(move || pack(source, &sender));
    let mut is_empty = true;
    while let Some(Batch { json_lines, lines, unreadable }) = batches.recv().await {
        is_empty = false;
        let reply =
            if lines.is_empty() { IngestReply::default() } else { send(client, json_lines.into()).await? };
        report.accepted += reply.accepted;
        report.duplicates += reply.duplicates;
        let refused = reply.rejected.into_iter().map(|rejection| {
            let line = lines.get((rejection.line as usize).saturating_sub(1)).copied().unwrap_or(0);
            ReadError::Record { line, error: rejection.error }
        });
        for error in refused.chain(unreadable) {
            let ReadError::Record { line, error } = error else { return Err(error.into()) };
            report.rejected_count += 1;
            if report.rejected.len() < MAX_NAMED {
                let file = path.display().to_string();
                let message = format!("{file}: line {line}: {error}");
                bar.suspend(|| note!("{}", visible(&message)));
                report.rejected.push(Rejected { file, line, error });
            }
        }
    }
    reader.join().ok().flatten().context("reading stopped early")?;
    if is_empty {
        bar.suspend(|| note!("{} holds no events", visible(&path.display().to_string())));
    }
    Ok(())
}

/// Returns `None` if nobody wants the batches any more.
fn pack(source: impl Read, batches: &mpsc::Sender<Batch>) -> Option<()> {
    let mut events = read::events(source);
    let mut batch = Batch::default();
    while let Some(event) = events.next() {
        match event {
            Ok(mut event) => {
                // A file may hold only some of a router's events, and `verify` would take the rest for lost.
                if let Some(seq) = event.seq.take() {
                    event.extra.insert("source_seq".into(), reach_schemas::Json::of(&seq));
                }
                let mut text = serde_json::to_vec(&event).ok()?;
                if text.len() >= MAX_REQUEST_BYTES {
                    event.cut_to_limits();
                    text = serde_json::to_vec(&event).ok()?;
                }
                if text.len() >= MAX_REQUEST_BYTES {
                    let error = format!("the event is over {} MiB", MAX_REQUEST_BYTES >> 20);
                    batch.unreadable.push(ReadError::Record { line: events.line(), error });
                    continue;
                }
                if batch.json_lines.len() + text.len() > BATCH_BYTES && !batch.lines.is_empty() {
                    batches.blocking_send(std::mem::take(&mut batch)).ok()?;
                }
                batch.json_lines.append(&mut text);
                batch.json_lines.push(b'\n');
                batch.lines.push(events.line());
            }
            Err(error) => batch.unreadable.push(error),
        }
        if batch.lines.len() + batch.unreadable.len() >= BATCH_RECORDS {
            batches.blocking_send(std::mem::take(&mut batch)).ok()?;
        }
    }
    if batch.lines.is_empty() && batch.unreadable.is_empty() {
        return Some(());
    }
    batches.blocking_send(batch).ok()
}

/// Waits out a busy server. A lost reply is never retried: events with no id would be stored twice.
async fn send(client: &Client, json_lines: Bytes) -> Result<IngestReply, ClientError> {
    let began = Instant::now();
    let is_busy = |error: &ClientError| error.status() == Some(503) && began.elapsed() < BUSY_TIMEOUT;
    (|| client.send_events(json_lines.clone()))
        .retry(endless_backoff(BUSY_PAUSE, BUSY_PAUSE))
        .when(is_busy)
        .await
}
