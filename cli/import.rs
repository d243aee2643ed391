//! `reach import`. One thread reads and packs batches while another sends them, in order.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;
use backon::Retryable;
use bytes::Bytes;
use indicatif::ProgressBar;
use reach_analysis::read::{Input, ReadError, Reader};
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
    /// Load events, spans, coding agents' histories, evaluation logs or chat transcripts into the server
    ///
    /// Good lines are kept when others are bad. Exits 1 if any line was rejected.
    #[command(after_help = "Example:\n  reach import traces.jsonl.gz tempo-download.json")]
    Import {
        /// The files or folders, whose formats are told by their content; `-` is standard input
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
    /// What was passed over, which is no error.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Rejected {
    file: String,
    line: u64,
    error: String,
}

#[derive(Default)]
struct Batch {
    /// The place of its file among the inputs.
    input: usize,
    json_lines: Vec<u8>,
    /// For each of those, its line in the file.
    lines: Vec<u64>,
    unreadable: Vec<ReadError>,
}

pub(crate) async fn run(Command::Import { files, json }: Command) -> anyhow::Result<Exit> {
    // A mistyped name stops the command before anything is stored.
    let (mut reader, mut inputs) = (Reader::default(), Vec::new());
    for path in files {
        match is_standard_input(&path) {
            true => inputs.push(Input { path, ..Input::default() }),
            false => inputs
                .extend(reader.inputs(&path).with_context(|| format!("cannot read {}", path.display()))?),
        }
    }
    let client = shared::client()?;
    let bar = progress::bytes(inputs.iter().map(|input| input.bytes).sum());
    let (sender, mut batches) = mpsc::channel(2);
    // Not the runtime's own pool, which would hold up the exit while standard input stays open.
    let packer = std::thread::spawn({
        let (inputs, bar) = (inputs.clone(), bar.clone());
        move || {
            let pack_one = |(place, input)| pack(&mut reader, input, place, &bar, &sender);
            inputs.iter().enumerate().try_for_each(pack_one).map(|()| reader.notes())
        }
    });
    let mut report = Report::default();
    while let Some(batch) = batches.recv().await {
        let input = &inputs[batch.input];
        let imported = import(input, batch, &client, &bar, &mut report).await;
        imported.with_context(|| match report.accepted {
            0 => format!("cannot import {}", input.path.display()),
            kept => format!("stopped in {}, after {kept} events were stored", input.path.display()),
        })?;
    }
    report.notes = packer.join().ok().flatten().context("reading stopped early")?;
    bar.finish_and_clear();
    report.notes.iter().for_each(|note| note!("reach: {}", visible(note)));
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

async fn import(
    input: &Input,
    batch: Batch,
    client: &Client,
    bar: &ProgressBar,
    report: &mut Report,
) -> anyhow::Result<()> {
    let (Batch { json_lines, lines, unreadable, .. }, file) = (batch, input.path.display().to_string());
    if lines.is_empty() && unreadable.is_empty() {
        bar.suspend(|| note!("{} holds no events", visible(&file)));
    }
    let reply =
        if lines.is_empty() { IngestReply::default() } else { send(client, json_lines.into()).await? };
    report.accepted += reply.accepted;
    report.duplicates += reply.duplicates;
    let refused = reply.rejected.into_iter().map(|rejection| {
        let line = lines.get((rejection.line as usize).saturating_sub(1)).copied().unwrap_or(0);
        ReadError::Record { line, error: rejection.error }
    });
    for error in refused.chain(unreadable) {
        let message = format!("{file}: {error}");
        let (line, error) = match error {
            ReadError::Record { line, error } => (line, error),
            // One damaged file does not stop the rest of its folder.
            ReadError::File(error) if input.is_in_folder => (0, error),
            error => return Err(error.into()),
        };
        report.rejected_count += 1;
        if report.rejected.len() < MAX_NAMED {
            bar.suspend(|| note!("{}", visible(&message)));
            report.rejected.push(Rejected { file: file.clone(), line, error });
        }
    }
    Ok(())
}

/// Returns `None` if nobody wants the batches any more. A file that was named gives at least one, which may be empty.
fn pack(
    reader: &mut Reader,
    input: &Input,
    place: usize,
    bar: &ProgressBar,
    batches: &mpsc::Sender<Batch>,
) -> Option<()> {
    let send = |batch| batches.blocking_send(Batch { input: place, ..batch }).ok();
    let source: Box<dyn Read> = match (!is_standard_input(&input.path)).then(|| File::open(&input.path)) {
        None => Box::new(io::stdin()),
        Some(Ok(file)) => Box::new(file),
        Some(Err(error)) => return send(Batch { unreadable: vec![error.into()], ..Batch::default() }),
    };
    let mut events = reader.events(input, bar.wrap_read(source));
    let (mut batch, mut is_empty) = (Batch::default(), true);
    while let Some(event) = events.next() {
        is_empty = false;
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
                    send(std::mem::take(&mut batch))?;
                }
                batch.json_lines.append(&mut text);
                batch.json_lines.push(b'\n');
                batch.lines.push(events.line());
            }
            Err(error) => batch.unreadable.push(error),
        }
        if batch.lines.len() + batch.unreadable.len() >= BATCH_RECORDS {
            send(std::mem::take(&mut batch))?;
        }
    }
    let has_rest = !batch.lines.is_empty() || !batch.unreadable.is_empty();
    if has_rest || (is_empty && !input.is_in_folder) { send(batch) } else { Some(()) }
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
