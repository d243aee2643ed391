//! `reach tools eval`.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use reach_analysis::read::{RecordError, records_by_line};
use reach_policy::{Catalogue, Source, Tool, ToolSpec, ToolsFile, suggest};
use reach_router::Risk;
use reach_router::connectors::Connectors;
use reach_router::intent::{Case, EmbeddingSettings, Evaluation, Resolver};
use reach_schemas::text::one_line;

use crate::shared::{Exit, input, output};

const SHOWN_CONFUSIONS: usize = 10;

#[derive(clap::Args)]
pub(crate) struct Eval {
    /// Lines of {"query": ..., "tool": ...}, plain or gzip; a null tool means that nothing should run
    cases: PathBuf,
    /// A tools.yaml, or just {name: description}, whose tools count as reads [default: the folder's tools.yaml]
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// The folder of tools.yaml, and of reach.yaml with its `intent` settings
    #[arg(long, default_value = ".", value_name = "DIR")]
    config_dir: PathBuf,
    /// A sentence-transformers model to run, in place of reach.yaml's embeddings
    #[arg(long, value_name = "DIR", conflicts_with = "embeddings_url")]
    embeddings_folder: Option<PathBuf>,
    /// An OpenAI-compatible embeddings endpoint that needs no key, in place of reach.yaml's
    #[arg(long, value_name = "URL", requires = "embeddings_model")]
    embeddings_url: Option<String>,
    /// Its model
    #[arg(long, value_name = "NAME", requires = "embeddings_url")]
    embeddings_model: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn eval(args: Eval) -> anyhow::Result<Exit> {
    let mut settings = reach_router::read_settings(&args.config_dir)?;
    let folder = args.embeddings_folder.map(std::path::absolute).transpose()?;
    if folder.is_some() || args.embeddings_url.is_some() {
        let (url, model) = (args.embeddings_url, args.embeddings_model);
        settings.intent.embeddings = Some(EmbeddingSettings { folder, url, model, credentials: None });
    }
    let catalogue = read_tools(&args.tools.unwrap_or_else(|| args.config_dir.join("tools.yaml")))?;
    let tools: Vec<Arc<Tool>> = catalogue.tools().cloned().collect();
    let cases = read_cases(&args.cases, &tools)?;
    // A rule for a tool that is not in this file can match no case of it.
    settings.intent.rules.retain(|rule| catalogue.get(&rule.tool).is_some());
    let binder = Connectors::new(&args.config_dir).configure(&settings.credentials, &BTreeMap::new())?;
    let resolver = Resolver::new(&settings.intent, tools, &binder)?;
    let evaluation = resolver.evaluate(&cases).await?;
    if args.json {
        output::json(&evaluation)?;
    } else {
        print(evaluation)?;
    }
    Ok(Exit::Yes)
}

fn read_tools(path: &Path) -> anyhow::Result<Catalogue> {
    let text = input::read_text(path)?;
    let source = Source::new(path.to_string_lossy(), text.as_str());
    let described = serde_json::from_str(&text).or_else(|_| source.parse::<BTreeMap<String, String>>());
    let tools = match described {
        Ok(described) => {
            let as_read = |(name, description): (String, String)| {
                Tool::new(ToolSpec { description, risk: Some(Risk::Read), ..ToolSpec::named(&name) })
                    .map(Arc::new)
            };
            described.into_iter().map(as_read).collect::<Result<_, _>>()?
        }
        Err(_) => {
            let beside = |name: &str| {
                input::read_text(&path.with_file_name(name))
                    .map_err(|error| std::io::Error::other(error.root_cause().to_string()))
            };
            ToolsFile::parse(&source, &beside)?.tools
        }
    };
    Ok(Catalogue::new(tools, Vec::new())?)
}

fn read_cases(path: &Path, tools: &[Arc<Tool>]) -> anyhow::Result<Vec<Case>> {
    let known: HashSet<&str> = tools.iter().map(|tool| tool.name()).collect();
    let parse = |text: Result<&str, RecordError>| {
        let case: Case = serde_json::from_str(text?)
            .map_err(|_| anyhow!(r#"not a case; write {{"query": "...", "tool": "..."}}"#))?;
        if let Some(tool) = case.tool.as_deref().filter(|tool| !known.contains(tool)) {
            let near = suggest(tool, tools.iter().map(|tool| tool.name()));
            bail!(
                "there is no tool `{tool}`{}",
                near.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
            );
        }
        Ok(case)
    };
    let text = input::read_text(path)?;
    let cases: Vec<Case> = records_by_line(text.as_bytes())
        .map(|(line, text)| parse(text).with_context(|| format!("{}: line {line}", path.display())))
        .collect::<anyhow::Result<_>>()?;
    if cases.is_empty() {
        bail!("{} holds no cases", path.display());
    }
    Ok(cases)
}

fn print(
    Evaluation { cases, first, shortlisted, routed, wrong, confused }: Evaluation,
) -> std::io::Result<()> {
    let share = |part: usize, whole: usize| {
        format!("{part} of {whole} ({:.1}%)", 100.0 * part as f64 / whole.max(1) as f64)
    };
    outln!("Right tool first:  {}", share(first, cases))?;
    outln!("In the best five:  {}", share(shortlisted, cases))?;
    outln!("Routed unaided:    {}", share(routed, cases))?;
    outln!("Of those, wrong:   {}", share(wrong, routed))?;
    if confused.is_empty() {
        return Ok(());
    }
    outln!()?;
    let rows = confused.into_iter().take(SHOWN_CONFUSIONS).map(|pair| {
        [
            pair.count.to_string(),
            pair.wanted.unwrap_or("(none)".into()),
            pair.got,
            one_line(&pair.example, 60),
        ]
    });
    output::table(["TIMES", "WANTED", "GOT", "FOR EXAMPLE"], rows)
}
