//! One server of a client's configuration, with its secrets moved out.

use std::collections::BTreeMap;
use std::path::Path;

use reach_policy::connector::McpConfig;
use reach_schemas::{Json, Redactor};
use serde::Deserialize;
use serde_json::Value;

use crate::connectors::CredentialConfig;
use crate::connectors::template::plain;

const SECRET_WORDS: [&str; 7] = ["key", "token", "secret", "pass", "auth", "credential", "cookie"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    #[serde(rename = "type", alias = "transport")]
    kind: String,
    disabled: bool,
    command: Option<String>,
    args: Vec<Value>,
    cwd: Option<String>,
    env: BTreeMap<String, Value>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
    headers: BTreeMap<String, String>,
}

#[derive(Default)]
pub(super) struct Converted {
    /// For tools.yaml.
    pub(super) config: McpConfig,
    /// With its secrets in place, to start it before any file is written.
    pub(super) as_it_was: McpConfig,
    pub(super) credentials: BTreeMap<String, CredentialConfig>,
    pub(super) secret_files: Vec<(String, String)>,
    /// The variables that the client used to fill in.
    pub(super) passed_on: BTreeMap<String, String>,
    pub(super) notes: Vec<String>,
}

pub(super) fn convert(namespace: &str, entry: Value, workspace: &Path) -> Result<Converted, String> {
    let entry = Entry::deserialize(entry).map_err(|_| "its entry is not in a form that is known here")?;
    let fill = |text: &str| text.replace("${workspaceFolder}", &workspace.to_string_lossy());
    let command: Vec<String> = entry
        .command
        .iter()
        .map(|word| fill(word))
        .chain(entry.args.iter().map(|word| fill(&plain(word))))
        .collect();
    let written = || command.iter().chain(&entry.url);
    if entry.disabled {
        return Err("it is disabled".to_owned());
    } else if entry.kind == "sse" {
        return Err("it uses HTTP+SSE, the transport that streamable HTTP replaced".to_owned());
    } else if entry.command.is_some() == entry.url.is_some() {
        return Err("it needs either a command or a URL".to_owned());
    } else if matches!(command.as_slice(), [program, verb, ..] if program.ends_with("reach") && verb == "mcp")
    {
        return Err("it is the router itself".to_owned());
    } else if written().any(|word| word.contains("${")) {
        return Err("its command or URL has a variable, which only the client can fill in".to_owned());
    }

    let mut server = Converted::default();
    let line = written().map(String::as_str).collect::<Vec<_>>().join(" ");
    if Redactor::default().text(&line) != line {
        server.notes.push(format!(
            "the command or URL of {namespace} seems to hold a secret, so keep tools.yaml private"
        ));
    }
    let cwd = entry
        .command
        .as_ref()
        .map(|_| entry.cwd.as_deref().map_or(workspace.into(), |cwd| workspace.join(fill(cwd))));
    server.config = McpConfig { command, cwd, url: entry.url, ..McpConfig::default() };
    server.as_it_was = server.config.clone();
    for (name, value) in entry.env.iter().filter(|(_, value)| entry.command.is_some() && !value.is_null()) {
        let value = fill(&plain(value));
        if is_secret(name, &value) {
            let (alias, secret) = server.keep(namespace, name, &value, None)?;
            server.config.secrets.insert(name.clone(), alias);
            server.as_it_was.env.insert(name.clone(), secret);
        } else {
            server.config.env.insert(name.clone(), value.clone());
            server.as_it_was.env.insert(name.clone(), value);
        }
    }
    for (name, value) in entry.headers {
        if !is_secret(&name, &value) {
            server.config.headers.insert(name.clone(), value.clone());
            server.as_it_was.headers.insert(name, value);
            continue;
        }
        let bearer = value.strip_prefix("Bearer ").filter(|_| name.eq_ignore_ascii_case("authorization"));
        let (alias, secret) = server.keep(
            namespace,
            &name,
            bearer.unwrap_or(&value),
            bearer.is_none().then(|| name.clone()),
        )?;
        if server.config.credentials.replace(alias).is_some() {
            return Err("it sends more than one secret header".to_owned());
        }
        server
            .as_it_was
            .headers
            .insert(name, if bearer.is_some() { format!("Bearer {secret}") } else { secret });
    }
    Ok(server)
}

impl Converted {
    /// Gives a secret an alias, and returns that with the secret as it is now.
    fn keep(
        &mut self,
        namespace: &str,
        name: &str,
        value: &str,
        header: Option<String>,
    ) -> Result<(String, String), String> {
        let alias = format!("{namespace}_{}", heck::ToSnakeCase::to_snake_case(name));
        let mut credential = CredentialConfig { header, ..CredentialConfig::default() };
        let reference = value
            .strip_prefix("${")
            .and_then(|rest| rest.strip_suffix('}'))
            .filter(|inner| !inner.contains('}'));
        let secret = if let Some(reference) = reference {
            let variable = reference.strip_prefix("env:").unwrap_or(reference);
            let is_variable = variable.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
            // Anything else, such as VS Code's `${input:token}`, the client must fill in under a name of ours.
            let variable = if is_variable { variable.to_owned() } else { alias.to_uppercase() };
            self.passed_on.insert(variable.clone(), value.to_owned());
            std::env::var(credential.env.insert(variable)).unwrap_or_default()
        } else if value.contains("${") {
            return Err(format!("{name} mixes text with a variable, which only the client can fill in"));
        } else {
            let file = format!("secrets/{alias}");
            credential.file = Some(file.clone().into());
            self.secret_files.push((file, value.to_owned()));
            value.to_owned()
        };
        self.credentials.insert(alias.clone(), credential);
        Ok((alias, secret))
    }
}

/// It errs towards yes: a harmless value works just as well from a file.
fn is_secret(name: &str, value: &str) -> bool {
    let pair = Json::of(&BTreeMap::from([(name, value)]));
    let mut redacted = pair.clone();
    Redactor::default().json(&mut redacted);
    let is_so_named = SECRET_WORDS.iter().any(|word| name.to_lowercase().contains(word));
    !value.trim().is_empty() && (is_so_named || redacted != pair || value.contains("${"))
}
