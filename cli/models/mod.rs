//! `reach ask` and `reach tools list --format`.

mod terminal;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use reach_gateway::models::{Agent, Api, ModelSettings, recall, tool_list};
use reach_router::connectors::CredentialConfig;
use reach_router::{Caller, Router, Settings, Situation};
use reach_schemas::text::visible;

use crate::shared::local::{default_data_dir, has_server, variable};
use crate::shared::{Exit, client, output};

const KEY_VARIABLE: &str = "REACH_MODEL_KEY";
/// A hint is not worth a long wait.
const HINT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Let a model carry out a request with your tools, under your policies
    #[command(after_help = "The model's key, if it needs one, is read from REACH_MODEL_KEY.\n\nExample:\n  \
        reach ask --role support --user u_204 --url http://127.0.0.1:8080/v1 --model local \"Where is order SO-7?\"")]
    Ask(Box<Ask>),
}

#[derive(clap::Args)]
pub(crate) struct Ask {
    /// What you want done
    request: String,
    /// The agent's name
    #[arg(long, default_value = "reach-ask")]
    agent: String,
    /// Its role
    #[arg(long)]
    role: String,
    /// The scene that it acts in
    #[arg(long)]
    scene: Option<String>,
    /// The user that it acts for
    #[arg(long)]
    user: Option<String>,
    /// The conversation that this run belongs to
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// The model's API, such as https://api.openai.com/v1 [default: `model` in reach.yaml]
    #[arg(long, env = "REACH_MODEL_URL")]
    url: Option<String>,
    /// The model's name
    #[arg(long, env = "REACH_MODEL")]
    model: Option<String>,
    /// The protocol of that API [default: openai]
    #[arg(long, value_parser = ["openai", "anthropic"])]
    api: Option<String>,
    /// The turns in which it may call tools, after which it must conclude
    #[arg(long, default_value_t = 10)]
    rounds: u32,
    /// Do not offer it the steps of an earlier run
    #[arg(long)]
    no_memory: bool,
    /// The folder that holds tools.yaml and policies.yaml
    #[arg(long, value_name = "DIR", default_value = ".")]
    config_dir: PathBuf,
    /// The folder of idempotency keys and waiting events [default: that of `reach serve`]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Append the events to this file, for `reach replay --file`
    #[arg(long, value_name = "FILE")]
    events: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(Command::Ask(ask): Command) -> anyhow::Result<Exit> {
    let mut settings = reach_router::read_settings(&ask.config_dir)?;
    let model = ask.model_settings(&mut settings)?;
    let data_dir = ask.data_dir.clone().map_or_else(default_data_dir, Ok)?;
    let builder = Router::builder().config_dir(&ask.config_dir).settings(settings).data_dir(data_dir);
    let router = ask.events.iter().fold(builder, |builder, file| builder.event_file(file)).build().await?;
    let finished = ask.run(&router, &model).await;
    router.shutdown().await;
    finished
}

pub(crate) async fn list_tools(
    format: &str,
    config_dir: Option<&Path>,
    situation: &Situation,
) -> anyhow::Result<Exit> {
    let Some(config_dir) = config_dir else {
        output::json(&client()?.tools_as(format, situation).await?)?;
        return Ok(Exit::Yes);
    };
    let rules = reach_router::read_rules(config_dir)?;
    let (scene, user_id) = (situation.scene.as_deref(), situation.user.as_deref());
    let caller =
        situation.role.as_deref().map(|role| reach_policy::Principal { agent_id: "", role, scene, user_id });
    // Only an MCP server knows its own tools' schemas.
    let shown = rules
        .catalogue
        .tools()
        .filter(|tool| !rules.catalogue.is_open(tool.name()))
        .filter(|tool| caller.is_none_or(|caller| rules.policies.could_reach(tool, &caller)));
    output::json(&tool_list(format.parse()?, &shown.cloned().collect::<Vec<_>>()))?;
    Ok(Exit::Yes)
}

impl Ask {
    /// The key goes in as a credential, so that the redactor knows it.
    fn model_settings(&self, settings: &mut Settings) -> anyhow::Result<ModelSettings> {
        // The file's key is for the file's address, and goes to no other.
        let written =
            settings.model.clone().filter(|model| self.url.as_ref().is_none_or(|url| *url == model.url));
        let given = || {
            Some(ModelSettings {
                url: self.url.clone()?,
                model: self.model.clone()?,
                ..ModelSettings::default()
            })
        };
        let mut model = written
            .or_else(given)
            .context("name a model with --url and --model, or under `model` in reach.yaml")?;
        model.model = self.model.clone().unwrap_or(model.model);
        model.api = self
            .api
            .as_ref()
            .map_or(model.api, |api| if api == "openai" { Api::OpenAi } else { Api::Anthropic });
        if model.credentials.is_none() && variable(KEY_VARIABLE).is_some() {
            let credential =
                CredentialConfig { env: Some(KEY_VARIABLE.into()), ..CredentialConfig::default() };
            settings.credentials.insert(KEY_VARIABLE.into(), credential);
            model.credentials = Some(KEY_VARIABLE.into());
        }
        Ok(model)
    }

    async fn run(&self, router: &Router, model: &ModelSettings) -> anyhow::Result<Exit> {
        let caller = Caller::new(&self.agent, &self.role);
        let (user, scene, session_id) = (self.user.clone(), self.scene.clone(), self.session.clone());
        let situation = Situation { user, scene, session_id, ..Situation::default() };
        if router.tools(&caller, &situation).await.is_empty() {
            note!("note: this role and scene can reach no tool; `reach check` says why");
        }
        let mut agent = Agent::new(router, caller, model)?;
        (agent.situation, agent.max_rounds, agent.hint) = (situation, self.rounds, self.hint().await);
        let run = agent.run(&self.request, &mut terminal::Terminal).await;

        if self.json {
            output::json(&run)?;
        } else {
            run.answer.lines().try_for_each(|line| outln!("{}", visible(line)))?;
            run.stopped.iter().for_each(|why| note!("The model was stopped: {}.", visible(why)));
            outln!("trace {}", run.trace_id)?;
        }
        run.error.map_or(Ok(run.stopped.is_none().into()), |error| Err(anyhow::anyhow!(error)))
    }

    /// With no server to read, there is nothing to remember.
    async fn hint(&self) -> Option<String> {
        let collector = (has_server() && !self.no_memory).then(client)?.ok()?;
        let recalling = recall(&collector, &self.agent, self.user.as_deref(), &self.request);
        tokio::time::timeout(HINT_TIMEOUT, recalling).await.ok()?.ok()?
    }
}
