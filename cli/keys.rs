//! `reach keys`.

use reach_schemas::keys::{Grant, Permission};

use crate::shared::{self, Exit, output};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make a key, and print it. It is stored hashed, so this is the only time it is shown
    #[command(after_help = "Example:\n  reach keys add support-bot --can call --role support")]
    Add {
        /// The name that the audit log shows as the sender
        name: String,
        /// What it may do: call, ingest, route, read, audit, approve, admin
        #[arg(long, required = true, value_delimiter = ',')]
        can: Vec<Permission>,
        /// The agent that it calls as [default: its name], and pin what it reads to this agent
        #[arg(long)]
        agent: Option<String>,
        /// A role that it holds; the first is the default
        #[arg(long = "role", value_name = "ROLE")]
        roles: Vec<String>,
        /// Pin it to this user: it acts for, and reads the records of, no other
        #[arg(long = "user", value_name = "USER")]
        users: Vec<String>,
        /// Pin it to this scene, likewise
        #[arg(long = "scene", value_name = "SCENE")]
        scenes: Vec<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the keys that were added
    #[command(after_help = "Example:\n  reach keys list")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// End a key at once
    #[command(after_help = "Example:\n  reach keys revoke support-bot")]
    Revoke {
        /// The key's name
        name: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub(crate) async fn run(command: Command) -> anyhow::Result<Exit> {
    let client = shared::client()?;
    match command {
        Command::Add { name, can, agent, roles, users, scenes, json } => {
            let made = client.add_key(&Grant { name, can, agent, roles, users, scenes }).await?;
            if json { output::json(&made)? } else { outln!("{}", made.key)? }
        }
        Command::List { json: true } => output::json(&client.keys().await?)?,
        Command::List { json: false } => {
            let rows = client.keys().await?.into_iter().map(|key| {
                let can: Vec<_> = key.grant.can.iter().map(|permission| permission.as_str()).collect();
                let Grant { name, agent, roles, users, scenes, .. } = key.grant;
                let made = format!("{:.0}", key.created_at);
                [
                    name,
                    can.join(","),
                    agent.unwrap_or_default(),
                    roles.join(","),
                    users.join(","),
                    scenes.join(","),
                    made,
                ]
            });
            output::table(["NAME", "CAN", "AGENT", "ROLES", "USERS", "SCENES", "MADE"], rows)?;
        }
        Command::Revoke { name, json } => {
            let grant = client.revoke_key(&name).await?;
            if json { output::json(&grant)? } else { outln!("revoked {}", grant.name)? }
        }
    }
    Ok(Exit::Yes)
}
