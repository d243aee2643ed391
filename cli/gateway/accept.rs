//! `reach tools accept`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::Context;
use reach_router::Router;
use reach_schemas::gateway::{Situation, ToolChange, ToolInfo};
use reach_schemas::text::visible;
use similar::TextDiff;

use crate::shared::local::{default_data_dir, variable};
use crate::shared::{Exit, client, output};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The tool, as namespace.name
    tool: String,
    /// For `reach mcp`: start this folder's servers, instead of asking a gateway
    #[arg(long, value_name = "DIR")]
    config_dir: Option<PathBuf>,
    /// With --config-dir: the folder of the state [default: that of `reach serve`]
    #[arg(long, value_name = "DIR", requires = "config_dir")]
    data_dir: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(Arguments { tool, config_dir, data_dir, json }: Arguments) -> anyhow::Result<Exit> {
    let Some(config_dir) = config_dir else {
        let client = client()?;
        let tools = client.tools(&Situation::default()).await?.tools;
        let accept = async |digest: &str| Ok(client.accept_tool(&tool, digest).await?);
        return review(&tool, tools, json, accept).await;
    };
    let data_dir = data_dir.map_or_else(default_data_dir, Ok)?;
    let router = Router::builder().config_dir(config_dir).data_dir(data_dir).build().await?;
    let tools = router.all_tools().iter().map(|tool| router.describe_tool(tool)).collect();
    let by = variable("USER").unwrap_or_else(|| "terminal".into());
    let reviewed = review(&tool, tools, json, async |digest| {
        Ok(router.operator().accept_tool(&tool, digest, &by).await?)
    })
    .await;
    router.shutdown().await;
    reviewed
}

/// Prints the change, asks if there is a person to ask, and accepts exactly what was printed.
async fn review(
    name: &str,
    tools: Vec<ToolInfo>,
    json: bool,
    accept: impl AsyncFnOnce(&str) -> anyhow::Result<ToolInfo>,
) -> anyhow::Result<Exit> {
    let tool = tools.into_iter().find(|tool| tool.name == name);
    let tool = tool.with_context(|| {
        format!("no tool is called {name}; `reach tools list` with an admin key shows all")
    })?;
    let Some(change) = tool.change else {
        note!("{} has no change to accept.", visible(name));
        return Ok(Exit::No);
    };
    if json {
        output::json(&change)?;
    } else {
        difference(&change).lines().try_for_each(|line| outln!("{}", with_hidden_characters(line)))?;
    }
    if !json && io::stdin().is_terminal() {
        note!("Accept this change? [y/N]");
        let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
        if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
            return Ok(Exit::No);
        }
    }
    accept(&change.digest).await?;
    note!("{} is served again.", visible(name));
    Ok(Exit::Yes)
}

fn difference(change: &ToolChange) -> String {
    let (accepted, listed) = (format!("{:#}\n", change.accepted), format!("{:#}\n", change.listed));
    TextDiff::from_lines(&accepted, &listed).unified_diff().header("accepted", "listed now").to_string()
}

/// A model reads what a terminal does not show, such as Unicode's tag characters, so those are written as codes.
fn with_hidden_characters(line: &str) -> String {
    let shown = |character: char| match character.escape_debug().to_string() {
        code if code.starts_with("\\u") => code,
        _ => character.into(),
    };
    visible(line).chars().map(shown).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn hidden_characters_are_shown() {
        assert_eq!(super::with_hidden_characters("\"退款\"\u{200b}\u{e0045}"), r#""退款"\u{200b}\u{e0045}"#);
    }
}
