//! Tools that are programs.
//!
//! No shell reads an argument, and none becomes an option. The program sees only the environment that
//! was configured, and nothing in its process group outlives the call.

use std::path::Path;

use async_trait::async_trait;
use reach_policy::Tool;
use reach_policy::connector::CommandConfig;
use reach_schemas::Object;
use reach_schemas::json::exact;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::field_map::FieldMap;
use super::output::{MAX_REPLY_BYTES, json_or_text, too_large};
use super::process::{Launcher, Process};
use super::template::{Template, items, plain};
use super::{Connector, ConnectorError, Credentials, Reply, Request, Secret, SetupError};

const MAX_STDERR_BYTES: u64 = 64 << 10;
const SHELLS: [&str; 6] = ["sh", "bash", "dash", "zsh", "ksh", "fish"];

pub(super) struct Command {
    launcher: Launcher,
    words: Vec<Template>,
    map: FieldMap,
}

impl Command {
    pub(super) fn new(
        tool: &Tool,
        place: &CommandConfig,
        credentials: &Credentials,
        config_dir: &Path,
    ) -> Result<Self, SetupError> {
        let (program, words) = tool.spec().command.split_first().ok_or(SetupError::Missing("a `command`"))?;
        if Template::parse(program, &tool.argument_names())?.names().next().is_some() {
            return Err(SetupError::ArgumentAsProgram);
        }
        let words = words.iter().map(|word| Template::parse(word, &tool.argument_names()));
        let words = words.collect::<Result<Vec<_>, _>>()?;
        if is_in_shell_script(program, &words) {
            return Err(SetupError::ArgumentInScript);
        }
        let mut place = place.clone();
        place.secrets.extend(tool.spec().credentials.clone().map(|alias| ("REACH_CREDENTIAL".into(), alias)));
        let launcher = Launcher::new(program, &place, credentials, config_dir)?;
        Ok(Self { launcher, words, map: FieldMap::new(&tool.spec().map)? })
    }

    fn arguments(&self, args: &Object) -> Result<Vec<String>, ConnectorError> {
        let mut line: Vec<String> = Vec::new();
        let mut takes_options = true;
        for (position, word) in self.words.iter().enumerate() {
            let write = |text: &mut String, value: &str| {
                let is_negative_number = || value.parse::<serde_json::Number>().is_ok();
                if takes_options && text.is_empty() && value.starts_with('-') && !is_negative_number() {
                    return Err("cannot start with `-`");
                }
                text.push_str(value);
                if value.contains('\0') { Err("cannot hold a NUL character") } else { Ok(()) }
            };
            // Leaving out any other word would move the later ones into its place.
            let is_optional = word.head().starts_with('-') || position + 1 == self.words.len();
            let list =
                word.names().find_map(|name| Some((name, args.get(name).filter(|value| value.is_array())?)));
            if let Some((name, list)) = list {
                let mut one: Object = word
                    .names()
                    .filter_map(|name| Some((name.to_owned(), args.get(name)?.clone())))
                    .collect();
                for item in items(list) {
                    one.insert(name.to_owned(), Value::from(plain(item)));
                    line.push(word.render(&one, write)?);
                }
            } else if word.is_filled_by(args) || !is_optional {
                line.push(word.render(args, write)?);
            }
            takes_options &= !(word.head() == "--" && word.names().next().is_none());
        }
        Ok(line)
    }
}

fn is_in_shell_script(program: &str, words: &[Template]) -> bool {
    let is_shell = |word: &str| word.rsplit('/').next().is_some_and(|name| SHELLS.contains(&name));
    let is_script_flag = |word: &Template| {
        word.head().strip_prefix('-').is_some_and(|flags| !flags.starts_with('-') && flags.contains('c'))
    };
    let mut after_shell = words.iter().skip_while(|word| !is_shell(program) && !is_shell(word.head()));
    let has_script = after_shell.any(is_script_flag);
    let script = after_shell.find(|word| !word.head().starts_with('-'));
    has_script && script.is_some_and(|script| script.names().next().is_some())
}

#[async_trait]
impl Connector for Command {
    fn kind(&self) -> &'static str {
        "command"
    }

    async fn call(&self, request: Request<'_>) -> Result<Reply, ConnectorError> {
        let arguments = self.arguments(request.args_to_send())?;
        let input = format!("{}\n", exact::to_json(&self.map.outward_args(request.args_to_send())?));
        let context =
            request.onward_headers().map(|(name, value)| (name.to_uppercase().replace('-', "_"), value));
        let Process { mut child, group, mut stdin, stdout, mut stderr, secrets } =
            self.launcher.start(&arguments, context.collect(), request).await?;

        let feed = async move {
            // A program that has no use for its input closes the pipe.
            stdin.write_all(input.as_bytes()).await.ok();
            Ok(())
        };
        let exit = async move {
            let status = child.wait().await.map_err(ConnectorError::unknown);
            // What it left running would hold the pipes open.
            drop(group);
            status
        };
        let output = async {
            let output = read_up_to(stdout, MAX_REPLY_BYTES as u64 + 1).await?;
            if output.len() > MAX_REPLY_BYTES { Err(too_large()) } else { Ok(output) }
        };
        let complaint = async {
            let start = read_up_to(&mut stderr, MAX_STDERR_BYTES).await;
            tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await.map_err(ConnectorError::unknown)?;
            start
        };
        let ((), status, output, complaint) = tokio::try_join!(feed, exit, output, complaint)?;

        let text = |bytes| Secret::mask_all(&secrets, String::from_utf8_lossy(bytes));
        if status.success() {
            return Ok(Reply::Done(
                self.map.inward(json_or_text(text(&output).trim_end_matches(['\r', '\n']))),
            ));
        }
        let reason = text(if complaint.trim_ascii().is_empty() { &output } else { &complaint });
        Err(match status.code() {
            Some(code) => ConnectorError::reported(format!("exit code {code}: {}", reason.trim())),
            None => ConnectorError::unknown(format!("the program was ended by {status}: {}", reason.trim())),
        })
    }

    async fn probe(&self) -> Result<(), ConnectorError> {
        self.launcher.check().await
    }
}

async fn read_up_to(pipe: impl AsyncRead + Unpin, max_bytes: u64) -> Result<Vec<u8>, ConnectorError> {
    let mut bytes = Vec::new();
    pipe.take(max_bytes).read_to_end(&mut bytes).await.map_err(ConnectorError::unknown)?;
    Ok(bytes)
}
