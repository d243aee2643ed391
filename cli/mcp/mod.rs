//! `reach mcp`, and `reach init --from`.

mod adopt;
mod traces;

use std::path::PathBuf;

use anyhow::Context;
use reach_gateway::mcp::{Bridge, bridge_stdio, serve_stdio};
use reach_router::{Caller, Router};
use reach_schemas::gateway::Situation;

use crate::shared::local::{default_data_dir, variable};
use crate::shared::logging::{self, LogFormat};
use crate::shared::{Exit, StopSignals};
pub(crate) use adopt::init_from;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Serve the tools to an MCP client, on standard input and output
    ///
    /// Any number may run at once. Their events wait in the spool until a `reach serve` on the same data folder
    /// takes them. With REACH_URL and REACH_KEY, this is only a bridge to that gateway.
    #[command(after_help = "Example, as the command of a server in the client's configuration:\n  \
        reach mcp --config-dir /home/ann/reach --agent desktop --role assistant\n\n\
        To let your own assistant read the recorded runs instead:\n  reach mcp --traces")]
    Mcp(Mcp),
}

#[derive(clap::Args)]
pub(crate) struct Mcp {
    /// The folder of tools.yaml, policies.yaml and reach.yaml
    #[arg(long, default_value = ".")]
    config_dir: PathBuf,
    /// The folder for the spool and the state [default: that of `reach serve`]
    #[arg(long)]
    data_dir: Option<PathBuf>,
    /// The agent to call as. Through a gateway, the key decides and this must agree
    #[arg(long)]
    agent: Option<String>,
    /// The role to call in
    #[arg(long)]
    role: Option<String>,
    /// The user that the agent acts for
    #[arg(long)]
    user: Option<String>,
    /// The scene that the agent works in
    #[arg(long)]
    scene: Option<String>,
    /// The conversation, for clients that name none. Tools that `require` another need one
    #[arg(long)]
    session: Option<String>,
    /// Append the events to this file, for `reach replay --file`
    #[arg(long, value_name = "FILE")]
    events: Option<PathBuf>,
    /// Serve read-only tools over the recorded runs of the server, or of --file, and no others
    #[arg(long, conflicts_with_all = ["data_dir", "agent", "role", "user", "scene", "session", "events"])]
    traces: bool,
    /// With --traces, read this file or folder of runs, with no server
    #[arg(long, requires = "traces")]
    file: Option<PathBuf>,
}

pub(crate) async fn run(Command::Mcp(mcp): Command) -> anyhow::Result<Exit> {
    let Mcp { config_dir, data_dir, agent, role, user, scene, session, events, traces, file } = mcp;
    logging::start("warn,rmcp=off", LogFormat::Text);
    if traces {
        anyhow::ensure!(
            file.as_deref() != Some("-".as_ref()),
            "standard input carries MCP here; name a file"
        );
        traces::serve(crate::debug::Origin { file }.open(Some(&config_dir))?).await?;
        return Ok(Exit::Yes);
    }
    let situation = Situation { user, scene, role, session_id: session, trace_id: None };
    if let Some(url) = variable("REACH_URL") {
        anyhow::ensure!(
            events.is_none(),
            "with REACH_URL the gateway records the events; leave out --events"
        );
        let key = variable("REACH_KEY").context("with REACH_URL, set REACH_KEY to a key that can `call`")?;
        bridge_stdio(Bridge { url, key, agent, situation }).await?;
        return Ok(Exit::Yes);
    }
    let caller = agent.zip(situation.role.clone()).map(|(agent, role)| Caller::new(agent, role));
    let caller =
        caller.context("give --agent and --role, or set REACH_URL and REACH_KEY to use a gateway")?;
    let tools = config_dir.join("tools.yaml");
    anyhow::ensure!(
        tools.exists(),
        "there is no {}; give --config-dir, or run `reach init`",
        tools.display()
    );

    let mut stop = StopSignals::listen()?;
    let builder =
        Router::builder().config_dir(config_dir).data_dir(data_dir.map_or_else(default_data_dir, Ok)?);
    let router = events.into_iter().fold(builder, |builder, file| builder.event_file(file)).build().await?;
    let served = tokio::select! {
        served = serve_stdio(&router, caller, situation) => served,
        () = stop.next() => Ok(()),
    };
    router.shutdown().await;
    served?;
    Ok(Exit::Yes)
}
