//! Commands.

use crate::shared::Exit;

#[derive(clap::Subcommand)]
pub(crate) enum Command {}

pub(crate) async fn run(command: Command) -> anyhow::Result<Exit> {
    match command {}
}
