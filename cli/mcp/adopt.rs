//! `reach init --from mcp.json`.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::Context;
use reach_router::connectors::mcp::ClientConfig;
use reach_schemas::private_files::write_private;
use reach_schemas::text::visible;
use serde_json::json;

use crate::shared::local::variable;
use crate::shared::{Exit, input, output};

const ROLE: &str = "assistant";

/// Writes the four files and the secrets into `dir`, and prints the entry that replaces the client's servers.
pub(crate) async fn init_from(source: &Path, dir: &Path, as_json: bool) -> anyhow::Result<Exit> {
    let text = input::read_text(source)?;
    let (source, dir) = (std::path::absolute(source)?, std::path::absolute(dir)?);
    // A client reads `.vscode/mcp.json` or `.cursor/mcp.json`, and starts its servers in the folder above.
    let is_hidden =
        |folder: &&Path| folder.file_name().is_some_and(|name| name == ".vscode" || name == ".cursor");
    let workspace = source.ancestors().skip(1).find(|folder| !is_hidden(folder)).unwrap_or(&dir);
    let config = ClientConfig::read(&text, workspace).with_context(|| source.display().to_string())?;
    let adoption = config.adopt(ROLE).await?;

    let paths = |files: &[(String, String)]| files.iter().map(|(name, _)| dir.join(name)).collect::<Vec<_>>();
    let written = [paths(&adoption.files), paths(&adoption.secrets)].concat();
    if let Some(taken) = written.iter().find(|path| path.exists()) {
        anyhow::bail!(
            "{} is there already, and nothing is overwritten; name another folder",
            taken.display()
        );
    }
    fs::create_dir_all(&dir).with_context(|| format!("cannot make {}", dir.display()))?;
    if !adoption.secrets.is_empty() {
        fs::create_dir_all(dir.join("secrets"))?;
        fs::File::create_new(dir.join("secrets/.gitignore")).and_then(|mut file| file.write_all(b"*\n")).ok();
    }
    // A command line or a URL in tools.yaml may hold a secret too.
    for (name, text) in adoption.secrets.iter().chain(&adoption.files) {
        write_private(&dir.join(name), text.as_bytes()).with_context(|| format!("cannot write {name}"))?;
    }

    let folder = dir.to_string_lossy();
    let mut args = vec!["mcp", "--config-dir", &folder, "--agent", "mcp-client", "--role", ROLE];
    let user = variable("USER");
    args.extend(user.iter().flat_map(|user| ["--user", user]));
    let mut entry = json!({"command": std::env::current_exe()?, "args": args});
    if let Some(entry) = entry.as_object_mut().filter(|_| !adoption.env.is_empty()) {
        entry.insert("env".into(), json!(adoption.env));
    }
    if as_json {
        output::json(
            &json!({"written": written, "replaces": adoption.adopted, "server": entry, "notes": adoption.notes}),
        )?;
        return Ok(Exit::Yes);
    }
    written.iter().for_each(|path| note!("wrote {}", path.display()));
    adoption.notes.iter().for_each(|note| note!("note: {}", visible(note)));
    note!(
        "\nCheck the risks in tools.yaml. Then, in {}, put this in place of {}:\n",
        source.display(),
        visible(&adoption.adopted.join(", "))
    );
    outln!("\"reach\": {entry}")?;
    Ok(Exit::Yes)
}
