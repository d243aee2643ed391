//! `reach tools`.

use reach_schemas::gateway::{Situation, ToolInfo};
use reach_schemas::text::{one_line, visible};

use crate::shared::{Exit, client, output};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show the tools that this key can reach; with an admin key, all
    #[command(after_help = "Example:\n  reach tools list --scene order_refund")]
    List(List),
    /// Write tools.yaml entries from an OpenAPI document, or a model's or an MCP server's list of tools
    #[command(
        after_help = "Example:\n  reach tools import openapi.yaml --only getOrder,refundOrder --namespace order"
    )]
    Import(crate::policy::ImportTools),
    /// Replay sample requests in words, and report how often they find the right tool
    #[command(after_help = "Example:\n  reach tools eval requests.jsonl --tools tools.yaml")]
    Eval(crate::intent::Eval),
    /// Show how an upstream has changed a tool, and serve it again
    #[command(after_help = "Example:\n  reach tools accept files.read_file --config-dir ~/reach")]
    Accept(super::accept::Arguments),
    /// Stop a tool at once
    #[command(after_help = "Example:\n  reach tools disable order.refund")]
    Disable(Switch),
    /// Let a disabled tool run again
    #[command(after_help = "Example:\n  reach tools enable order.refund")]
    Enable(Switch),
}

#[derive(clap::Args)]
pub(crate) struct List {
    /// The scene to act in
    #[arg(long)]
    scene: Option<String>,
    /// The user to act for
    #[arg(long)]
    user: Option<String>,
    /// One of the key's roles [default: its first]
    #[arg(long)]
    role: Option<String>,
    /// The conversation, whose earlier calls may have unlocked tools
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// The run, where there is no conversation
    #[arg(long, value_name = "ID")]
    trace: Option<String>,
    /// Print them as a model vendor takes them
    #[arg(long, value_parser = ["openai", "anthropic", "gemini", "mcp"])]
    format: Option<String>,
    /// With --format: read this folder instead of asking the server; --role narrows it to what that role can reach
    #[arg(long, value_name = "DIR", requires = "format")]
    config_dir: Option<std::path::PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Switch {
    /// The tool, as namespace.name
    tool: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::List(arguments) => list(arguments).await,
        Command::Import(arguments) => crate::policy::import_tools(arguments),
        Command::Eval(arguments) => crate::intent::eval(arguments).await,
        Command::Accept(arguments) => super::accept::run(arguments).await,
        Command::Disable(arguments) => switch(arguments, true).await,
        Command::Enable(arguments) => switch(arguments, false).await,
    }
}

async fn list(
    List { scene, user, role, session, trace, format, config_dir, json }: List,
) -> anyhow::Result<Exit> {
    let situation = Situation { user, scene, role, session_id: session, trace_id: trace };
    if let Some(format) = format {
        return crate::models::list_tools(&format, config_dir.as_deref(), &situation).await;
    }
    let list = client()?.tools(&situation).await?;
    if let Some(error) = &list.config_error {
        note!("The last edit of the configuration is not in force:");
        error.lines().for_each(|line| note!("{}", visible(line)));
    }
    if json {
        output::json(&list)?;
    } else {
        output::table(["TOOL", "RISK", "DESCRIPTION"], list.tools.into_iter().map(row))?;
    }
    Ok(Exit::Yes)
}

fn row(tool: ToolInfo) -> [String; 3] {
    let name = match (tool.disabled, &tool.change) {
        (true, _) => tool.name + " (disabled)",
        (false, Some(_)) => tool.name + " (changed, withheld)",
        (false, None) => tool.name,
    };
    [name, tool.risk.to_string(), one_line(&tool.description, 80)]
}

async fn switch(Switch { tool, json }: Switch, disabled: bool) -> anyhow::Result<Exit> {
    let tool = client()?.set_tool_disabled(&tool, disabled).await?;
    if json {
        output::json(&tool)?;
    } else {
        outln!("{} is {}.", visible(&tool.name), if tool.disabled { "disabled" } else { "enabled" })?;
    }
    Ok(Exit::Yes)
}
