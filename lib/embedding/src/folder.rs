//! What the small files of a model's folder say. Whatever would change the vectors is honoured or refused.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Error, bert};

pub(crate) const WEIGHTS: &str = "model.safetensors";
pub(crate) const TOKENIZER: &str = "tokenizer.json";
const SUPPORTED: &str = "use a sentence-transformers model of the BERT family, such as all-MiniLM-L6-v2";

/// A folder that holds a supported model. Its weights have not been read yet.
#[derive(Debug, Clone)]
pub struct Folder {
    pub(crate) path: PathBuf,
    pub(crate) shape: bert::Shape,
    pub(crate) pooling: Pooling,
    pub(crate) max_tokens: usize,
    pub(crate) lowercases: bool,
    /// Written before each text of that role.
    pub(crate) query_prompt: String,
    pub(crate) document_prompt: String,
}

/// How the vectors of a text's tokens become one.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Pooling {
    First,
    Max,
    Mean,
}

impl Folder {
    /// Reads the model's settings, and refuses one that it could not run as its makers meant.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let pooling = read_pooling(&pooling_folder(path)?.join("config.json"))?;
        let shape = read_shape(&path.join("config.json"))?;
        if let Some(missing) =
            [WEIGHTS, TOKENIZER].map(|name| path.join(name)).iter().find(|file| !file.is_file())
        {
            return Err(not_there(missing));
        }
        let text: TextSettings = read_if_there(&path.join("sentence_bert_config.json"))?.unwrap_or_default();
        let tokenizer: TokenizerSettings =
            read_if_there(&path.join("tokenizer_config.json"))?.unwrap_or_default();
        let prompts: Prompts =
            read_if_there(&path.join("config_sentence_transformers.json"))?.unwrap_or_default();
        let max_tokens = text.max_seq_length.or(tokenizer.model_max_length.map(|length| length as usize));
        Ok(Self {
            path: path.into(),
            pooling,
            max_tokens: max_tokens.unwrap_or(usize::MAX).min(shape.max_position_embeddings),
            shape,
            lowercases: text.do_lower_case,
            query_prompt: prompts.first_of(&["query"]),
            document_prompt: prompts.first_of(&["document", "passage", "corpus"]),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TextSettings {
    max_seq_length: Option<usize>,
    do_lower_case: bool,
}

#[derive(Default, Deserialize)]
struct TokenizerSettings {
    /// "No limit" is written as 1e30.
    model_max_length: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Prompts {
    prompts: BTreeMap<String, String>,
    default_prompt_name: Option<String>,
}

impl Prompts {
    fn first_of(&self, names: &[&str]) -> String {
        let names = names.iter().copied().chain(self.default_prompt_name.as_deref());
        let mut prompts = names.filter_map(|name| self.prompts.get(name));
        prompts.find(|prompt| !prompt.is_empty()).cloned().unwrap_or_default()
    }
}

fn pooling_folder(folder: &Path) -> Result<PathBuf, Error> {
    #[derive(Deserialize)]
    struct Module {
        path: PathBuf,
        #[serde(rename = "type")]
        class: String,
    }
    let file = folder.join("modules.json");
    let modules: Vec<Module> = read(&file)?;
    let classes: Vec<&str> = modules.iter().filter_map(|module| module.class.rsplit('.').next()).collect();
    match (classes.as_slice(), modules.get(1)) {
        (["Transformer", "Pooling"] | ["Transformer", "Pooling", "Normalize"], Some(pooling)) => {
            Ok(folder.join(&pooling.path))
        }
        _ => Err(unsupported(&file, &format!("a model made of {}", classes.join(", ")))),
    }
}

fn read_pooling(file: &Path) -> Result<Pooling, Error> {
    #[derive(Deserialize)]
    struct Settings {
        /// Newer models name the mode. Older ones have a switch for each.
        pooling_mode: Option<String>,
        include_prompt: Option<bool>,
        #[serde(flatten)]
        switches: BTreeMap<String, serde_json::Value>,
    }
    let settings: Settings = read(file)?;
    if settings.include_prompt == Some(false) {
        return Err(unsupported(file, "pooling that leaves out the prompt"));
    }
    let switched_on = settings.switches.iter().filter(|(_, is_on)| **is_on == true);
    let switched_on = switched_on.filter_map(|(name, _)| name.strip_prefix("pooling_mode_"));
    match settings.pooling_mode.as_deref().into_iter().chain(switched_on).collect::<Vec<_>>().as_slice() {
        ["cls" | "cls_token"] => Ok(Pooling::First),
        ["max" | "max_tokens"] => Ok(Pooling::Max),
        ["mean" | "mean_tokens"] => Ok(Pooling::Mean),
        modes => Err(unsupported(file, &format!("pooling by {modes:?}"))),
    }
}

fn read_shape(file: &Path) -> Result<bert::Shape, Error> {
    #[derive(Deserialize)]
    struct Architecture {
        model_type: String,
        hidden_act: Option<String>,
        position_embedding_type: Option<String>,
    }
    let Architecture { model_type, hidden_act, position_embedding_type } = read(file)?;
    let needs = [
        ("model_type", Some(model_type), "bert"),
        ("hidden_act", hidden_act, "gelu"),
        ("position_embedding_type", position_embedding_type, "absolute"),
    ];
    for (key, found, needed) in needs {
        if let Some(found) = found.filter(|found| found != needed) {
            return Err(unsupported(file, &format!("the {key} {found:?}")));
        }
    }
    let shape: bert::Shape = read(file)?;
    if !shape.hidden_size.get().is_multiple_of(shape.num_attention_heads.get()) {
        return Err(Error::of_file(file, "hidden_size is not a multiple of num_attention_heads"));
    }
    Ok(shape)
}

fn unsupported(file: &Path, what: &str) -> Error {
    Error::of_file(file, format!("{what} is not supported; {SUPPORTED}"))
}

fn not_there(file: &Path) -> Error {
    Error::of_file(file, format!("no such file; {SUPPORTED}, with its JSON files and {WEIGHTS}"))
}

fn read<T: DeserializeOwned>(file: &Path) -> Result<T, Error> {
    read_if_there(file)?.ok_or_else(|| not_there(file))
}

fn read_if_there<T: DeserializeOwned>(file: &Path) -> Result<Option<T>, Error> {
    match std::fs::read_to_string(file) {
        Ok(text) => serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map(Some)
            .map_err(|error| Error::of_file(file, error)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::of_file(file, error)),
    }
}
