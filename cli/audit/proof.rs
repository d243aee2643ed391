//! `reach audit verify` and `prove`.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use futures_util::TryStreamExt;
use reach_client::Client;
use reach_ledger::{Bundle, PublicKey, SignedCheckpoint, Verifier};
use reach_schemas::audit::{AuditFilter, LogHeads, Verification};
use reach_schemas::text::visible;

use super::{Destination, Filter, notes};
use crate::shared::input::{read_text, read_text_within};
use crate::shared::{self, Exit, output, progress};

/// Room for the largest bundle, with its proofs and its escapes.
const MAX_BUNDLE_FILE_BYTES: usize = 2 << 30;

#[derive(clap::Args)]
pub(crate) struct VerifyArguments {
    /// Checkpoints saved earlier, in a file or a folder. They also catch a rollback or a rewrite
    #[arg(long = "checkpoint", value_name = "FILE")]
    checkpoints: Vec<PathBuf>,
    /// A key to trust, or a file of them [default: the server's own]
    #[arg(long = "public-key", value_name = "KEY")]
    public_keys: Vec<String>,
    /// Check this file from `reach audit prove`, with no server
    #[arg(long, value_name = "FILE", requires = "public_keys")]
    bundle: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct ProveArguments {
    /// A trace, all of whose events go in; or give filters
    #[arg(conflicts_with = "trace")]
    trace_id: Option<String>,
    /// Also prove that the log has only grown since this checkpoint
    #[arg(long = "checkpoint", value_name = "FILE")]
    checkpoints: Vec<PathBuf>,
    /// The file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print JSON, which a bundle always is
    #[arg(long, hide = true)]
    json: bool,
    #[command(flatten)]
    filter: Filter,
}

/// The newest checkpoints, with a warning about any that may be stale.
pub(super) async fn heads() -> anyhow::Result<LogHeads> {
    let heads = shared::client()?.checkpoints().await?;
    for peer in &heads.unanswered {
        note!("{} did not answer, so its last stored checkpoint stands in", visible(peer));
    }
    Ok(heads)
}

/// Recomputes the server's logs here. With no `keys`, it trusts the server's.
pub(crate) async fn verify(
    client: &Client,
    keys: Vec<PublicKey>,
    saved: Vec<SignedCheckpoint>,
) -> anyhow::Result<Verification> {
    let mut verifier = Verifier::new(keys, saved);
    let bar = progress::records();
    let mut evidence = std::pin::pin!(client.audit_evidence().await?);
    while let Some(chunk) = evidence.try_next().await? {
        verifier.feed(chunk.as_ref())?;
        let (checked, signed) = verifier.progress();
        bar.set_length(signed);
        bar.set_position(checked);
    }
    Ok(verifier.finish()?)
}

pub(crate) fn print_verification(verification: &Verification) -> std::io::Result<()> {
    for finding in &verification.findings {
        outln!("{}", visible(&finding.message))?;
    }
    if verification.unlisted > 0 {
        outln!("... and {} more", verification.unlisted)?;
    }
    outln!("{}", verification.verdict())?;
    verification.notes.iter().for_each(|note| note!("{}", visible(note)));
    Ok(())
}

pub(super) async fn run_verify(arguments: VerifyArguments) -> anyhow::Result<Exit> {
    let (keys, saved) = (read_keys(&arguments.public_keys)?, read_checkpoints(&arguments.checkpoints)?);
    let verification = match &arguments.bundle {
        Some(path) => {
            let bundle: Bundle = serde_json::from_str(&read_text_within(path, MAX_BUNDLE_FILE_BYTES)?)
                .with_context(|| format!("{} is not a bundle from `reach audit prove`", path.display()))?;
            bundle.verify(&keys, &saved)
        }
        None => verify(&shared::client()?, keys, saved).await?,
    };
    if arguments.json { output::json(&verification) } else { print_verification(&verification) }?;
    Ok(verification.ok.into())
}

pub(super) async fn run_prove(arguments: ProveArguments) -> anyhow::Result<()> {
    let mut filter = AuditFilter::from(arguments.filter);
    filter.trace = filter.trace.or(arguments.trace_id);
    if filter.trace.is_some() {
        filter.kind.get_or_insert("all".into());
    }
    let earlier = read_checkpoints(&arguments.checkpoints)?;
    let earlier: Vec<_> = earlier.iter().map(SignedCheckpoint::claimed).collect();
    notes::period(&filter);
    let bundle: Bundle = shared::client()?.audit_bundle(&filter, &earlier).await?;
    Destination::write_whole(
        arguments.output.as_deref(),
        (serde_json::to_string_pretty(&bundle)? + "\n").as_bytes(),
    )?;
    let records: usize = bundle.logs.iter().map(|log| log.records.len()).sum();
    note!("The bundle proves {}", output::counted(records, "record", "records"));
    Ok(())
}

/// An empty file is an error, since it would silently turn the check off.
fn read_keys(given: &[String]) -> anyhow::Result<Vec<PublicKey>> {
    let mut keys = Vec::new();
    for key_or_file in given {
        let is_key = key_or_file.contains('+') && !Path::new(key_or_file).exists();
        let text = if is_key { key_or_file.clone() } else { read_text(key_or_file.as_ref())? };
        ensure!(!text.trim().is_empty(), "{key_or_file} holds no key; `reach audit pubkey` prints one");
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
            keys.push(line.parse().with_context(|| format!("--public-key, line {number}"))?);
        }
    }
    Ok(keys)
}

fn read_checkpoints(paths: &[PathBuf]) -> anyhow::Result<Vec<SignedCheckpoint>> {
    let mut notes = Vec::new();
    for path in paths {
        let files = match path.read_dir() {
            Ok(entries) => {
                let files =
                    entries.map(|entry| entry.map(|entry| entry.path())).collect::<Result<Vec<_>, _>>()?;
                files
                    .into_iter()
                    .filter(|file| file.extension().is_some_and(|end| end == "checkpoint"))
                    .collect()
            }
            Err(_) => vec![path.clone()],
        };
        let before = notes.len();
        for file in files {
            notes.extend(
                SignedCheckpoint::parse_all(&read_text(&file)?)
                    .with_context(|| file.display().to_string())?,
            );
        }
        ensure!(
            notes.len() > before,
            "{} holds no checkpoint; `reach audit checkpoint` prints one",
            path.display()
        );
    }
    Ok(notes)
}
