//! `reach verdict`.

use reach_client::ClientError;
use reach_schemas::text::visible;
use reach_schemas::verdict::NewVerdict;

use crate::shared::{Exit, client};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("judgement").args(["passed", "failed", "score"]).required(true).multiple(true))]
pub(crate) struct Args {
    /// The trace, or a unique prefix of its id
    trace_id: String,
    /// It did its task
    #[arg(long, conflicts_with = "failed")]
    passed: bool,
    /// It did not
    #[arg(long)]
    failed: bool,
    /// A score on your own scale
    #[arg(long, allow_negative_numbers = true, value_parser = finite)]
    score: Option<f64>,
    /// Why
    #[arg(long)]
    note: Option<String>,
    /// The name that runs of the same task share. Without one, runs with the same first request are of one task
    #[arg(long)]
    task: Option<String>,
}

fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|score: &f64| score.is_finite()).ok_or("give a number, such as 0.8")
}

pub(super) async fn run(args: Args) -> anyhow::Result<Exit> {
    let Args { trace_id, passed, failed, score, note, task } = args;
    let client = client()?;
    let trace_id = match client.trace(&trace_id).await {
        Ok(chain) => chain.trace_id,
        Err(ClientError::Refused { status: 403, .. }) => {
            note!("reach: this key cannot read traces, so the id is taken to be whole");
            trace_id
        }
        Err(error) => return Err(error.into()),
    };
    let passed = (passed || failed).then_some(passed);
    client.give_verdict(&NewVerdict { trace_id: trace_id.clone(), passed, score, note, task }).await?;
    let judged = passed.map_or("was scored", |passed| if passed { "passed" } else { "failed" });
    note!("Recorded that {} {judged}.", visible(&trace_id));
    Ok(Exit::Yes)
}
