//! `reach diff`.

use std::io::{self, Write};

use reach_schemas::chain::Diff;
use reach_tui::{Options, text};
use serde::Serialize;

use super::{Origin, debug, is_interactive};
use crate::shared::{Exit, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The first trace, or a unique prefix of its id
    a: String,
    /// The second. By default, the most alike run that passed the same task, or else that succeeded
    b: Option<String>,
    #[command(flatten)]
    from: Origin,
    /// Print the aligned steps as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Compared<'a> {
    left: &'a str,
    right: &'a str,
    #[serde(flatten)]
    diff: &'a Diff,
}

pub(super) async fn run(args: Args) -> anyhow::Result<Exit> {
    let source = args.from.open(None)?;
    let left = source.trace(&args.a).await?;
    let right = match &args.b {
        Some(id) => source.trace(id).await?,
        None => source.partner(&left).await?,
    };
    if is_interactive() && !args.json {
        let (trace, compare_with) = (Some(left.trace_id.clone()), Some(right.trace_id.clone()));
        return debug(source, Options { trace, compare_with, ..Options::default() }).await;
    }
    let diff = reach_analysis::diff(&left, &right);
    if args.json {
        output::json(&Compared { left: &left.trace_id, right: &right.trace_id, diff: &diff })?;
    } else {
        write!(io::stdout(), "{}", text::diff(&left, &right, &diff))?;
    }
    Ok(Exit::Yes)
}
