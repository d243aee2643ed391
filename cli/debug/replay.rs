//! `reach replay`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::anyhow;
use reach_schemas::Chain;
use reach_schemas::traces::TraceFilter;
use reach_tui::what_if::{self, Change};
use reach_tui::{Options, Source, text};
use serde::Serialize;

use super::{Origin, WhatIf, debug, is_interactive};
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
    if is_interactive() && !args.json {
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

    let rules = local.map(|local| (local.read)(&local.dir)).transpose().map_err(|why| anyhow!(why))?;
    for (place, chain) in chains().await?.iter().enumerate() {
        let changes = rules.as_ref().map(|rules| what_if::changes(chain, rules));
        if args.json {
            output::json(&Replayed { chain, what_if: changes })?;
        } else {
            let changes =
                changes.map(|changes| format!("\n{}", text::what_if(chain, &changes))).unwrap_or_default();
            write!(io::stdout(), "{}{}{changes}", if place > 0 { "\n" } else { "" }, text::story(chain))?;
        }
    }
    Ok(Exit::Yes)
}
