//! tools.yaml entries from an OpenAPI document, or from a model's or an MCP server's list of tools.

mod list;
mod openapi;

use std::collections::BTreeSet;

use reach_schemas::Json;
use reach_schemas::json::tokens;
use reach_schemas::limits::MAX_FILE_BYTES;
use serde::Serialize;
use serde_json::{Value, json};

use crate::config::{MAX_VALUES, Origin, append_items, to_yaml};
use crate::names::{choices, same_name};
use crate::references::ReferenceError;
use crate::tools::ToolsYaml;
use crate::{ConfigError, Source, Tool, ToolSpec};

/// Which tools to import, and where to put them.
#[derive(Debug, Clone, Default)]
pub struct ImportOptions {
    /// Names, operation ids, or routes such as `GET /orders/{id}`. None means all.
    pub only: Vec<String>,
    /// The namespace that they join.
    pub namespace: Option<String>,
    /// The service's address, in place of the one that an OpenAPI document gives.
    pub base_url: Option<String>,
}

/// The tools that were chosen.
#[derive(Debug, Clone, Default)]
pub struct Import {
    /// Those that load.
    pub tools: Vec<ToolSpec>,
    /// Those that do not.
    pub skipped: Vec<Skipped>,
}

/// A tool that cannot be imported.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Skipped {
    /// Its name.
    pub tool: String,
    /// What is wrong with it.
    pub problem: String,
}

/// Why a tool cannot be imported.
#[derive(Debug, thiserror::Error)]
enum SkipReason {
    #[error("it has no name")]
    Unnamed,
    #[error("an earlier tool has this name")]
    NameTaken,
    #[error("the document gives no full address; pass --base-url")]
    NoAddress,
    #[error("a parameter has no name")]
    UnnamedParameter,
    #[error("the {location} parameter `{name}` cannot be sent")]
    UnsendableParameter { location: String, name: String },
    #[error("`{0}` is both in the query and in the body")]
    InQueryAndBody(String),
    #[error("its request body is not JSON, a form, XML or text sent by POST, PUT or PATCH")]
    UnsupportedBody,
    #[error("its request body is not an object with named fields")]
    BodyWithoutFields,
    #[error(transparent)]
    Reference(#[from] ReferenceError),
    #[error("{}", .0.message)]
    Invalid(ConfigError),
}

/// A tool as its document has it, converted only if it is chosen.
struct ImportCandidate<'a> {
    /// What `only` may call it. The first is its full name.
    names: Vec<String>,
    convert: Box<dyn FnOnce() -> Result<ToolSpec, SkipReason> + 'a>,
}

impl Import {
    /// Reads a document in JSON or YAML. Its content says which kind it is.
    pub fn read(source: &Source, options: &ImportOptions) -> Result<Self, ConfigError> {
        let document = source.document()?;
        let is_openapi = document.get("openapi").or_else(|| document.get("swagger")).is_some();
        let found = if is_openapi {
            openapi::candidates(&document, options)
        } else {
            list::candidates(&document, options)
        };
        let mut candidates = found.filter(|candidates| !candidates.is_empty()).ok_or_else(|| {
            (source.error_at(&[], "this file holds no tools")).with_help(
                "give an OpenAPI document with `paths`, or an OpenAI, Anthropic or MCP list of tools",
            )
        })?;
        let answers_to = |candidate: &ImportCandidate<'_>, wanted: &str| {
            candidate.names.iter().any(|name| same_name(name, wanted))
        };
        if let Some(unknown) =
            options.only.iter().find(|name| !candidates.iter().any(|candidate| answers_to(candidate, name)))
        {
            let known = candidates.iter().filter_map(|candidate| candidate.names.first()).map(String::as_str);
            return Err(ConfigError::new(format!("the file has no tool `{unknown}`"))
                .with_help(choices(unknown, known)));
        }
        candidates.retain(|candidate| {
            options.only.is_empty() || options.only.iter().any(|name| answers_to(candidate, name))
        });

        let (mut import, mut taken) = (Self::default(), BTreeSet::new());
        let (mut values, mut bytes) = (0, 0);
        for ImportCandidate { names, convert } in candidates {
            let loaded = convert().and_then(|spec| match Tool::compile(spec.clone(), Origin::default()) {
                Err(error) => Err(SkipReason::Invalid(error)),
                Ok(tool) if !taken.insert(tool.name().to_owned()) => Err(SkipReason::NameTaken),
                Ok(_) => Ok(spec),
            });
            // Many operations may refer to one large schema, and each gets a copy.
            if let Some(schema) = loaded.as_ref().ok().and_then(|spec| spec.schema.as_ref()).map(Json::of) {
                values += tokens(schema.get()).filter(|token| token.is_value_or_key()).count();
                bytes += schema.get().len();
            }
            if values > MAX_VALUES || bytes > MAX_FILE_BYTES {
                let error = ConfigError::new("these tools are more than one tools.yaml can hold");
                return Err(error.with_help("choose those that agents need with --only"));
            }
            match loaded {
                Ok(spec) => import.tools.push(spec),
                Err(problem) => import.skipped.push(Skipped {
                    tool: names.into_iter().next().unwrap_or_default(),
                    problem: problem.to_string(),
                }),
            }
        }
        Ok(import)
    }

    /// The text of a tools.yaml, which may be empty, with these tools added.
    pub fn add_to(&self, file_text: &str) -> Result<String, ConfigError> {
        let without_default_body = |spec| {
            let mut entry = json!(spec);
            if entry["body"] == "json" {
                entry["body"] = Value::Null;
            }
            entry
        };
        let read = |text: &str| Source::new("tools.yaml", text).parse::<ToolsYaml>().map(|file| file.tools);
        let before = read(file_text)?;
        let taken: BTreeSet<String> = before.iter().map(ToolSpec::full_name).collect();
        if let Some(name) = self.tools.iter().map(ToolSpec::full_name).find(|name| taken.contains(name)) {
            let error = ConfigError::new(format!("the file already has a tool `{name}`"));
            return Err(error.with_help("leave it out with --only, or choose another --namespace"));
        }
        if self.tools.is_empty() {
            return Ok(file_text.into());
        }
        let entries: Vec<Value> = self.tools.iter().map(without_default_body).collect();
        let extended = append_items(file_text, "tools", &to_yaml(&entries));
        match read(&extended) {
            Ok(after) if after.len() == before.len() + entries.len() => Ok(extended),
            Err(error) if file_text.is_empty() => Err(ConfigError { place: None, ..error }),
            _ => Err(ConfigError::new("tools can be added only where `tools:` lists them one below another")),
        }
    }
}

fn text_at(value: &Value, key: &str) -> Option<String> {
    value.get(key)?.as_str().map(str::trim).filter(|text| !text.is_empty()).map(String::from)
}
