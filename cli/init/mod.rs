//! `reach init`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use schemars::JsonSchema;
use serde_json::json;

use crate::shared::{Exit, output};

const STARTER: [(&str, &str); 4] = [
    ("reach.yaml", include_str!("starter/reach.yaml")),
    ("tools.yaml", include_str!("starter/tools.yaml")),
    ("policies.yaml", include_str!("starter/policies.yaml")),
    ("policy-tests.yaml", include_str!("starter/policy-tests.yaml")),
];

/// The JSON Schemas that the first line of each file points editors to.
const SCHEMA_FOLDER: &str = ".schemas";

/// Settings of `reach serve`.
#[derive(JsonSchema)]
// A file of nothing but comments, as the sample is, reads as null.
#[schemars(title = "reach.yaml", deny_unknown_fields, extend("type" = ["object", "null"]))]
#[expect(dead_code, reason = "only its schema is wanted")]
struct ReachYaml {
    #[schemars(flatten)]
    collector: reach_collector::Settings,
    #[schemars(flatten)]
    router: reach_router::Settings,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to write; it is made if need be, and no file in it is overwritten
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Put the servers of an MCP client's configuration behind the router. Each is started once, to list its tools
    #[arg(long, value_name = "MCP_JSON")]
    from: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(Args { dir, from, json }: Args) -> anyhow::Result<Exit> {
    if let Some(source) = from {
        return crate::mcp::init_from(&source, &dir, json).await;
    }
    fs::create_dir_all(&dir).with_context(|| format!("cannot make {}", dir.display()))?;
    // The sample policies name the sample tools, and the sample cases both: beside the user's own they would not load.
    let has_own_rules = ["tools.yaml", "policies.yaml"].iter().any(|name| {
        let sample = STARTER.iter().find(|(sample, _)| sample == name).map(|(_, text)| *text);
        dir.join(name).exists() && fs::read_to_string(dir.join(name)).ok().as_deref() != sample
    });
    let (mut written, mut kept) = (Vec::new(), Vec::new());
    for (name, text) in STARTER {
        let path = dir.join(name);
        let text = if has_own_rules { commented_out(text) } else { text.into() };
        if write_new(&path, &text)? { written.push(path) } else { kept.push(path) }
    }
    write_schemas(&dir.join(SCHEMA_FOLDER))?;
    if json {
        output::json(&json!({"written": written, "kept": kept}))?;
        return Ok(Exit::Yes);
    }
    written.iter().try_for_each(|path| outln!("wrote {}", path.display()))?;
    kept.iter().try_for_each(|path| outln!("kept  {}, which was there already", path.display()))?;
    note!("\nNext, in that folder:\n  reach policy test\n  reach serve");
    Ok(Exit::Yes)
}

fn write_schemas(folder: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    for (name, schema) in
        reach_policy::file_schemas().into_iter().chain([("reach", schemars::schema_for!(ReachYaml))])
    {
        write_new(&folder.join(format!("{name}.json")), &format!("{:#}\n", schema.as_value()))?;
    }
    Ok(())
}

/// False if the file was there already.
fn write_new(path: &Path, text: &str) -> anyhow::Result<bool> {
    match fs::File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes())) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(error).context(format!("cannot write {}", path.display())),
    }
}

fn commented_out(text: &str) -> String {
    text.lines()
        .map(|line| if line.starts_with(' ') { format!("# {line}\n") } else { format!("{line}\n") })
        .collect()
}
