//! Child processes, each with a clean environment and a process group of its own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use reach_policy::connector::CommandConfig;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};

use super::{ConnectorError, Credential, Credentials, Request, Secret, SetupError};

/// How to start one program.
pub(crate) struct Launcher {
    program: PathBuf,
    cwd: PathBuf,
    env: BTreeMap<String, String>,
    secrets: Vec<(String, Arc<Credential>)>,
}

pub(crate) struct Process {
    pub(crate) child: Child,
    pub(crate) group: ProcessGroup,
    pub(crate) stdin: ChildStdin,
    pub(crate) stdout: ChildStdout,
    pub(crate) stderr: ChildStderr,
    /// What it was given, to be masked in what it says.
    pub(crate) secrets: Vec<Secret>,
}

/// Kills a child and all its descendants when dropped.
pub(crate) struct ProcessGroup(Pid);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // It fails only when they have all ended.
        kill_process_group(self.0, Signal::KILL).ok();
    }
}

impl Launcher {
    pub(crate) fn new(
        program: &str,
        place: &CommandConfig,
        credentials: &Credentials,
        config_dir: &Path,
    ) -> Result<Self, SetupError> {
        let cwd = config_dir.join(place.cwd.as_deref().unwrap_or(Path::new(".")));
        let cwd = std::path::absolute(cwd).map_err(|error| SetupError::WorkingFolder(error.to_string()))?;
        let mut env = BTreeMap::from([("LANG".to_owned(), "C.UTF-8".to_owned())]);
        env.extend(std::env::var("PATH").map(|path| ("PATH".to_owned(), path)));
        env.extend(place.env.clone());
        let secrets = place.secrets.iter().map(|(name, alias)| Ok((name.clone(), credentials.get(alias)?)));
        Ok(Self {
            program: if program.contains('/') { cwd.join(program) } else { program.into() },
            secrets: secrets.collect::<Result<_, SetupError>>()?,
            cwd,
            env,
        })
    }

    /// Starts the program, with `extra_env` beneath what was configured.
    pub(crate) async fn start(
        &self,
        arguments: &[String],
        extra_env: Vec<(String, String)>,
        request: Request<'_>,
    ) -> Result<Process, ConnectorError> {
        let mut command = tokio::process::Command::new(&self.program);
        command.args(arguments).current_dir(&self.cwd).env_clear().envs(extra_env).envs(&self.env);
        let mut secrets = Vec::new();
        for (name, credential) in &self.secrets {
            let secret = credential.secret_for(request).await?;
            command.env(name, secret.expose());
            secrets.push(secret);
        }
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| match error.kind() {
            std::io::ErrorKind::ArgumentListTooLong => ConnectorError::invalid("the arguments are too long"),
            _ => self.cannot_start(&error),
        })?;
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).map(ProcessGroup);
        match (group, child.stdin.take(), child.stdout.take(), child.stderr.take()) {
            (Some(group), Some(stdin), Some(stdout), Some(stderr)) => {
                Ok(Process { child, group, stdin, stdout, stderr, secrets })
            }
            _ => Err(ConnectorError::unknown("the program started without its pipes")),
        }
    }

    #[cfg(feature = "mcp")]
    pub(crate) fn credentials(&self) -> impl Iterator<Item = &Arc<Credential>> {
        self.secrets.iter().map(|(_, credential)| credential)
    }

    /// Whether the program and its secrets are there.
    pub(crate) async fn check(&self) -> Result<(), ConnectorError> {
        for (_, credential) in &self.secrets {
            credential.stored().await?;
        }
        let folders = std::env::split_paths(self.env.get("PATH").map_or("", String::as_str));
        for folder in folders {
            if tokio::fs::try_exists(folder.join(&self.program)).await.unwrap_or(false) {
                return Ok(());
            }
        }
        Err(self.cannot_start(&"there is no such program"))
    }

    fn cannot_start(&self, why: &dyn std::fmt::Display) -> ConnectorError {
        let (program, cwd) = (self.program.display(), self.cwd.display());
        ConnectorError::not_sent(format!("cannot start {program} in {cwd}: {why}")).lasting()
    }
}
