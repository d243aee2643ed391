//! One server of a client's configuration, with the values of its `env` and `headers` moved out.

use std::collections::BTreeMap;
use std::path::Path;

use reach_policy::connector::McpConfig;
use reach_schemas::Redactor;
use serde::Deserialize;
use serde_json::Value;

use crate::CredentialConfig;
use crate::template::plain;

const SECRET_WORDS: [&str; 11] =
    ["key", "token", "secret", "pass", "pw", "auth", "credential", "cookie", "dsn", "pin", "otp"];
/// Text this short, or a word this long with no digit, turns up in results by chance.
const MAX_SHORT_BYTES: usize = 7;
const MAX_WORD_BYTES: usize = 16;

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServerEntry {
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

/// Why a server cannot be put behind the router.
#[derive(Debug, thiserror::Error)]
pub(super) enum SkipReason {
    #[error("its entry is not in a form that is known here")]
    UnknownForm,
    #[error("it is disabled")]
    Disabled,
    #[error("it uses HTTP+SSE, the transport that streamable HTTP replaced")]
    Sse,
    #[error("it needs either a command or a URL")]
    NeedsCommandOrUrl,
    #[error("it is the router itself")]
    TheRouter,
    #[error("its command or URL has a variable, which only the client can fill in")]
    VariableInAddress,
    #[error("{0} mixes text with a variable, which only the client can fill in")]
    VariableInValue(String),
}

pub(super) fn convert(namespace: &str, entry: Value, workspace: &Path) -> Result<Converted, SkipReason> {
    let entry = ServerEntry::deserialize(entry).map_err(|_| SkipReason::UnknownForm)?;
    let fill = |text: &str| text.replace("${workspaceFolder}", &workspace.to_string_lossy());
    let command: Vec<String> = entry
        .command
        .iter()
        .map(|word| fill(word))
        .chain(entry.args.iter().map(|word| fill(&plain(word))))
        .collect();
    let written = || command.iter().chain(&entry.url);
    if entry.disabled {
        return Err(SkipReason::Disabled);
    } else if entry.kind == "sse" {
        return Err(SkipReason::Sse);
    } else if entry.command.is_some() == entry.url.is_some() {
        return Err(SkipReason::NeedsCommandOrUrl);
    } else if matches!(command.as_slice(), [program, verb, ..] if program.ends_with("reach") && verb == "mcp")
    {
        return Err(SkipReason::TheRouter);
    } else if written().any(|word| word.contains("${")) {
        return Err(SkipReason::VariableInAddress);
    }

    let mut server = Converted::default();
    let line = written().map(String::as_str).collect::<Vec<_>>().join(" ");
    if Redactor::default().text(&line) != line {
        server.notes.push(format!(
            "the command or URL of {namespace} seems to hold a secret, so do not share tools.yaml"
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
        let current = server.keep(namespace, name, &value)?;
        server.config.env.extend(current.is_none().then(|| (name.clone(), value.clone())));
        server.as_it_was.env.insert(name.clone(), current.unwrap_or(value));
    }
    for (name, value) in entry.headers.into_iter().filter(|_| entry.command.is_none()) {
        let bearer = value.strip_prefix("Bearer ").filter(|_| name.eq_ignore_ascii_case("authorization"));
        let current = server.keep(namespace, &name, bearer.unwrap_or(&value))?.unwrap_or_default();
        if bearer.is_some() {
            server.config.credentials = server.config.secrets.remove(&name);
        }
        server
            .as_it_was
            .headers
            .insert(name, if bearer.is_some() { format!("Bearer {current}") } else { current });
    }
    Ok(server)
}

impl Converted {
    /// Moves a value out of tools.yaml, under an alias, and returns it as it is now. A blank one is not moved.
    fn keep(&mut self, namespace: &str, name: &str, value: &str) -> Result<Option<String>, SkipReason> {
        if value.trim().is_empty() {
            return Ok(None);
        }
        // `HTTP_PROXY` and `http_proxy` often come together.
        let mut alias = format!("{namespace}_{}", heck::ToSnakeCase::to_snake_case(name));
        while self.credentials.contains_key(&alias) {
            alias.push('_');
        }
        let mask = is_plain_setting(name, value).then_some(false);
        let mut credential = CredentialConfig { mask, ..CredentialConfig::default() };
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
            return Err(SkipReason::VariableInValue(name.into()));
        } else {
            let file = format!("secrets/{alias}");
            credential.file = Some(file.clone().into());
            self.secret_files.push((file, value.to_owned()));
            value.to_owned()
        };
        self.credentials.insert(alias.clone(), credential);
        self.config.secrets.insert(name.into(), alias);
        Ok(Some(secret))
    }
}

/// Whether a value is a port, a switch, a folder or a plain address, which would spoil results if it were masked.
fn is_plain_setting(name: &str, value: &str) -> bool {
    let is_so_named = SECRET_WORDS.iter().any(|word| name.to_lowercase().contains(word));
    let is_word = value.len() <= MAX_WORD_BYTES && !value.contains(|letter: char| letter.is_ascii_digit());
    let is_short = value.len() <= MAX_SHORT_BYTES;
    let is_folder = value.starts_with(['/', '~', '.']);
    let is_origin = url::Url::parse(value)
        .is_ok_and(|url| url.origin().ascii_serialization() == value.trim_end_matches('/'));
    let is_address = value.parse::<std::net::IpAddr>().is_ok();
    let has_parts = value.contains(['=', '$']) || Redactor::default().text(value) != value;
    !is_so_named && !has_parts && (is_word || is_short || is_folder || is_origin || is_address)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_value_stays_in_the_configuration_and_only_plain_settings_are_unmasked() {
        let env = json!({"DB_DSN": "host=db pw=hunter22", "PORT": 80, "port": 81, "ROOT": "/srv/files", "PIN_KEY": "12"});
        let headers =
            json!({"Authorization": "Bearer first-token", "X-Tenant": "f3a9c1d07be2", "X-Mode": "hunter"});
        for (entry, masked) in [
            (json!({"command": "db", "env": env}), ["db_db_dsn", "db_pin_key"]),
            (json!({"url": "https://db.test/mcp", "headers": headers}), ["db_authorization", "db_x_tenant"]),
        ] {
            let server = convert("db", entry, Path::new("/")).unwrap();
            assert!(server.config.env.is_empty() && server.config.headers.is_empty());
            assert_eq!(
                server.secret_files.len(),
                server.as_it_was.env.len() + server.as_it_was.headers.len()
            );
            let is_masked = |alias: &&String| server.credentials[*alias].mask.is_none();
            assert_eq!(server.credentials.keys().filter(is_masked).collect::<Vec<_>>(), masked);
        }
    }
}
