//! `reach replay`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::anyhow;
use reach_schemas::Chain;
use reach_schemas::traces::TraceFilter;
use reach_tui::what_if::{self, Change};
use reach_tui::{LargeFile, LocalPolicies, Options, Source, text};
use serde::Serialize;

use super::{Origin, WhatIf, analyser, debug, file_at, is_interactive, show_note, show_progress};
use crate::shared::{Exit, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The trace, or a unique prefix of its id. By default the newest, or all those of --file
    trace_id: Option<String>,
    /// Replay a whole conversation, oldest trace first
    #[arg(long, value_name = "ID", conflicts_with = "trace_id")]
    session: Option<String>,
    #[command(flatten)]
    from: Origin,
    #[command(flatten)]
    what_if: WhatIf,
    /// Save it, with the text of its policies, as a new file that --file opens
    #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "config_dir"])]
    export: Option<PathBuf>,
    /// Print each trace as one line of JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Replayed<'a> {
    #[serde(flatten)]
    chain: &'a Chain,
    #[serde(skip_serializing_if = "Option::is_none")]
    what_if: Option<BTreeMap<usize, Change>>,
}

pub(super) async fn run(args: Args) -> anyhow::Result<Exit> {
    let prints = args.export.is_none() && (args.json || !is_interactive());
    if let Some(path) =
        args.from.file.as_ref().filter(|_| prints && args.trace_id.is_none() && args.session.is_none())
    {
        let analyser = analyser(args.what_if.config_dir.as_deref())?;
        let file = LargeFile::open(file_at(path), show_progress())?;
        let mut print = printer(args.what_if.local_policies()?, args.json)?;
        file.for_each_chain(&analyser, |chain| print(&chain))?.iter().for_each(|note| show_note(note));
        return Ok(Exit::Yes);
    }
    let source = args.from.open(args.what_if.config_dir.as_deref())?;
    let local = args.what_if.local_policies()?;
    let id = match (args.trace_id, &args.session, &source) {
        (Some(id), ..) => Some(id),
        (None, Some(_), _) | (None, None, Source::File(_)) => None,
        (None, None, Source::Server(_)) => {
            let mut page = source.list(TraceFilter::default(), 1).await?;
            super::lists::note_lag(page.behind, &page.unanswered);
            let Some(newest) = page.traces.pop() else {
                note!("reach: there are no traces yet; `reach import FILE` loads some");
                return Ok(Exit::No);
            };
            Some(newest.trace_id)
        }
    };
    let chains = async || -> anyhow::Result<Vec<Arc<Chain>>> {
        match (&id, &args.session, &source) {
            (Some(id), ..) => Ok(vec![source.trace(id).await?]),
            (None, Some(session), _) => Ok(source.session_traces(session).await?),
            (None, None, Source::File(file)) => Ok(file.chains.clone()),
            (None, None, Source::Server(_)) => Ok(Vec::new()),
        }
    };

    if let Some(path) = args.export {
        reach_tui::export(&chains().await?, &path)?;
        note!("Saved {}. It opens with `reach replay --file`.", path.display());
        return Ok(Exit::Yes);
    }
    if !prints {
        let trace = match (&args.session, &source) {
            (Some(session), _) => source.session(session).await?.into_iter().next(),
            (None, Source::File(_)) => match chains().await?.as_slice() {
                [only] => Some(only.trace_id.clone()),
                _ => None,
            },
            (None, Source::Server(_)) => id,
        };
        let filter = TraceFilter { session: args.session, ..TraceFilter::default() };
        return debug(source, Options { trace, filter, what_if: local, ..Options::default() }).await;
    }

    let mut print = printer(local, args.json)?;
    chains().await?.iter().try_for_each(|chain| print(chain))?;
    Ok(Exit::Yes)
}

/// A function that prints one trace after another, with what the local policies make of each.
fn printer(
    local: Option<LocalPolicies>,
    as_json: bool,
) -> anyhow::Result<impl FnMut(&Chain) -> anyhow::Result<()>> {
    let rules = local.map(|local| (local.read)(&local.dir)).transpose().map_err(|why| anyhow!(why))?;
    let mut gap = "";
    Ok(move |chain: &Chain| {
        let changes = rules.as_ref().map(|rules| what_if::changes(chain, rules));
        if as_json {
            return Ok(output::json(&Replayed { chain, what_if: changes })?);
        }
        let changes =
            changes.map(|changes| format!("\n{}", text::what_if(chain, &changes))).unwrap_or_default();
        Ok(write!(io::stdout(), "{}{}{changes}", std::mem::replace(&mut gap, "\n"), text::story(chain))?)
    })
}
