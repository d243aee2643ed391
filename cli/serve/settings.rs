//! Reads the server's keys of `reach.yaml`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::bail;
use reach_analysis::{Analyser, ToolTraits};
use reach_collector::Settings;
use reach_policy::{ConfigError, Source, suggest};
use schemars::schema_for;
use serde::de::IgnoredAny;

use crate::shared::input;

/// The settings of a config folder, with paths taken from that folder. No file means the defaults.
pub(crate) fn load(config_dir: &Path) -> anyhow::Result<Settings> {
    if !config_dir.is_dir() {
        bail!("{} is not a folder; `reach init DIR` makes one", config_dir.display());
    }
    // The gateway starts last, after a download perhaps, which is too late to hear of a mistake.
    reach_router::read_settings(config_dir)?;
    let path = config_dir.join("reach.yaml");
    if !path.exists() {
        return Ok(Settings { registry: registry(config_dir), ..Settings::default() });
    }
    let source = input::read_source(&path)?;
    check_keys(&source)?;
    let mut settings = Settings { registry: registry(config_dir), ..source.parse()? };
    let tls_files = settings.tls.iter_mut().flat_map(|tls| [&mut tls.certificate, &mut tls.key]);
    let checkpoint_folder = settings.checkpoints.iter_mut().flat_map(|sent| &mut sent.folder);
    let optional = [&mut settings.data_dir, &mut settings.keys_file, &mut settings.backup_dir];
    for path in tls_files.chain(checkpoint_folder).chain(optional.into_iter().flatten()) {
        *path = resolve(config_dir, path);
    }
    Ok(settings)
}

/// What a folder's `reach.yaml` and `tools.yaml` say of reading recorded runs.
pub(crate) fn analyser(config_dir: &Path) -> anyhow::Result<Analyser> {
    let path = config_dir.join("reach.yaml");
    let settings = if path.exists() { input::read_source(&path)?.parse()? } else { Settings::default() };
    Ok(Settings { registry: registry(config_dir), ..settings }.analyser())
}

/// Each tool under its own name and under the one that models see. A mistake in the file is reported by whatever
/// serves or decides with it, and does not keep a run from being read.
fn registry(config_dir: &Path) -> BTreeMap<String, ToolTraits> {
    let rules =
        config_dir.join("tools.yaml").is_file().then(|| reach_router::read_rules(config_dir).ok()).flatten();
    let tools = rules.iter().flat_map(|rules| rules.catalogue.tools());
    let entries = tools.flat_map(|tool| {
        [tool.name(), tool.vendor_name()]
            .map(|name| (name.into(), ToolTraits { risk: tool.risk(), untrusted: tool.spec().untrusted }))
    });
    entries.collect()
}

fn resolve(config_dir: &Path, path: &Path) -> std::path::PathBuf {
    match (path.strip_prefix("~"), dirs::home_dir()) {
        (Ok(below), Some(home)) => home.join(below),
        _ => config_dir.join(path),
    }
}

/// The collector and the router each pass over the other's keys, so neither can tell that one is misspelt.
fn check_keys(source: &Source) -> Result<(), ConfigError> {
    let schemas = [schema_for!(Settings), schema_for!(reach_router::Settings)];
    let properties = schemas.iter().filter_map(|schema| schema.get("properties")?.as_object());
    let known: Vec<&str> = properties.flat_map(|properties| properties.keys().map(String::as_str)).collect();
    let written: BTreeMap<String, IgnoredAny> = source.parse()?;
    let Some(unknown) = written.keys().find(|key| !known.contains(&key.as_str())) else { return Ok(()) };
    let help = match suggest(unknown, known.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("the keys are {}", known.join(", ")),
    };
    Err(source.error_at(&[unknown], format!("unknown key `{unknown}`")).with_help(help))
}
