//! The commands that talk to the gateway.

mod accept;
mod action_id;
mod actions;
mod approvals;
mod call;
mod tools;

use crate::shared::Exit;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make one call through the gateway
    #[command(
        after_help = "Example:\n  reach call order.refund '{\"order_id\": \"SO-7\", \"amount\": 120}' --key refund-SO-7"
    )]
    Call(Box<call::Arguments>),
    /// List, approve and reject calls that wait for a person
    #[command(subcommand, after_help = "Example:\n  reach approvals list")]
    Approvals(approvals::Command),
    /// List and settle calls whose outcome is unknown or overdue
    #[command(subcommand, after_help = "Example:\n  reach actions list")]
    Actions(actions::Command),
    /// List, import, disable, enable and evaluate tools
    #[command(subcommand, after_help = "Example:\n  reach tools list")]
    Tools(tools::Command),
}

pub(crate) async fn run(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Call(arguments) => call::run(*arguments).await,
        Command::Approvals(command) => approvals::run(command).await,
        Command::Actions(command) => actions::run(command).await,
        Command::Tools(command) => tools::run(command).await,
    }
}
