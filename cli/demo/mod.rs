//! `reach demo`: a whole server in a scratch folder, scripted agents at work in a shop, and the debugger.

mod agents;
mod guests;
mod moved_house;
mod shop;

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use reach_client::Client;
use reach_collector::Settings;
use reach_schemas::keys::{Grant, Permission};
use reach_tui::{Debugger, Options, Source};

use crate::audit::proof::{print_verification, verify};
use crate::serve::Server;
use crate::shared::logging::{self, LogFormat};
use crate::shared::{Exit, StopSignals, local, output};

const SEARCHABLE_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Keep serving afterwards, until Ctrl-C, for the audit page and other `reach` commands
    #[arg(long)]
    keep: bool,
    /// Print the failed trace as JSON, and open no debugger
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<Exit> {
    // Only the engine's download has anything to say, and nothing may write over the debugger.
    logging::start("off,reach_collector::engine::fetch=info", LogFormat::Text);
    let mut stop = StopSignals::listen()?;
    let folder = tempfile::Builder::new().prefix("reach-demo-").tempdir()?;
    let server = tokio::select! {
        server = start(folder.path()) => server?,
        () = stop.next() => return Ok(Exit::Yes),
    };
    let _announcement = local::announce(&server.url, &server.data_dir);
    let shown = show(&args, &server, folder.path()).await;
    if args.keep && shown.is_ok() {
        note!("Still serving, until Ctrl-C. In another terminal, try `reach traces`.");
        stop.next().await;
    }
    server.shutdown().await;
    shown
}

async fn start(folder: &Path) -> anyhow::Result<Server> {
    let tools = include_str!("tools.yaml").replace("SHOP_URL", &shop::open().await?);
    std::fs::write(folder.join("tools.yaml"), tools)?;
    std::fs::write(folder.join("policies.yaml"), include_str!("policies.yaml"))?;
    let settings = Settings {
        data_dir: Some(folder.join("data")),
        listen: Some("127.0.0.1:0".into()),
        grpc_listen: Some("off".into()),
        ..Settings::default()
    };
    Server::start(folder, settings).await
}

async fn show(args: &Args, server: &Server, config_dir: &Path) -> anyhow::Result<Exit> {
    let admin = Client::new(&server.url, local::admin_key(&server.data_dir).as_deref())?;
    let can = vec![Permission::Read, Permission::Audit, Permission::Approve, Permission::Ingest];
    let you = Grant { name: "you".into(), can, roles: vec!["supervisor".into()], ..Grant::default() };
    let your_key = admin.add_key(&you).await?.key;
    let client = admin.with_key(&your_key)?;

    let agents::Featured { wrong_address: trace_id, denied_refund } = agents::play(&admin, &client).await?;
    server.flush().await?;
    tokio::time::timeout(SEARCHABLE_TIMEOUT, until_searchable(&client))
        .await
        .context("ClickHouse did not take the events")??;
    let audit_page = format!("{}/audit#key={your_key}", server.url);
    note!("Audit page, while the demo runs (`--keep` keeps it up): {audit_page}");

    if args.json {
        output::json(&client.trace(&trace_id).await?)?;
    } else if crate::debug::is_interactive() {
        let what_if = Some(crate::debug::local_policies(config_dir.into()));
        let notice = Some(format!("Audit page: {audit_page}"));
        let options = Options { trace: Some(trace_id), what_if, notice, ..Options::default() };
        Debugger::new(Source::Server(client.clone()), options).run().await?;
    } else {
        for trace_id in [trace_id, denied_refund] {
            outln!("{}", reach_tui::text::story(&client.trace(&trace_id).await?))?;
        }
    }

    let verification = verify(&client, Vec::new(), Vec::new()).await?;
    if !args.json {
        print_verification(&verification)?;
    }
    Ok(verification.ok.into())
}

async fn until_searchable(client: &Client) -> anyhow::Result<()> {
    loop {
        if client.stats().await?.has_caught_up() {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
