//! A file of traces: an export, or anything that the readers of `reach-analysis` take.

use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use flate2::read::MultiGzDecoder;
use reach_analysis::Analyser;
use reach_analysis::read::{self, ReadError};
use reach_client::ClientError;
use reach_schemas::Chain;
use reach_schemas::files::read_text;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::de::{IoRead, SliceRead};

use super::{not_found, refusal};
use crate::format::count;

const MAX_NAMED: usize = 5;
const MAX_UNPACKED_BYTES: usize = 512 << 20;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// The traces of one file.
#[derive(Debug)]
pub struct TraceFile {
    /// Its path, as the user gave it.
    pub name: String,
    /// Its traces, in order of first appearance.
    pub chains: Vec<Arc<Chain>>,
    /// What was left out because it could not be read, if anything was.
    pub damage: Option<String>,
}

/// Why a file holds no trace that can be shown.
#[derive(Debug, thiserror::Error)]
#[error(
    "cannot read {name}: {cause}\n--file takes reach events, OTLP, a Jaeger or Tempo download, a chat transcript, \
     or a trace saved with --export"
)]
pub struct FileError {
    name: String,
    cause: String,
}

/// What sets a saved chain apart from an event.
#[derive(Deserialize)]
struct SavedChain {
    #[serde(rename = "trace_id")]
    _trace_id: IgnoredAny,
    #[serde(rename = "steps")]
    _steps: Vec<IgnoredAny>,
    tool: Option<IgnoredAny>,
}

fn is_export<'a>(json: impl serde_json::de::Read<'a>) -> bool {
    SavedChain::deserialize(&mut serde_json::Deserializer::new(json)).is_ok_and(|first| first.tool.is_none())
}

impl TraceFile {
    /// Reads a file, whose format is told by its content. Records that cannot be read are left out.
    pub fn open(path: &Path, analyser: &Analyser) -> Result<Self, FileError> {
        let name = path.display().to_string();
        match std::fs::read(path) {
            Ok(bytes) => Self::read(name, &bytes, analyser),
            Err(error) => Err(FileError { name, cause: error.to_string() }),
        }
    }

    /// The same, for a file's content.
    pub fn read(name: String, bytes: &[u8], analyser: &Analyser) -> Result<Self, FileError> {
        let unpacked = || MultiGzDecoder::new(bytes);
        let start = || IoRead::new(BufReader::new(unpacked().take(MAX_UNPACKED_BYTES as u64)));
        if bytes.starts_with(GZIP_MAGIC) && is_export(start()) {
            return match read_text(unpacked(), MAX_UNPACKED_BYTES) {
                Ok(text) => Self::read(name, text.as_bytes(), analyser),
                Err(error) => Err(FileError { name, cause: error.to_string() }),
            };
        }
        let mut faults = Faults::default();
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);

        let chains = if is_export(SliceRead::new(json)) {
            let saved = serde_json::Deserializer::from_slice(json).into_iter::<Chain>();
            saved
                .map_while(|chain| faults.keep(chain.map_err(|error| ReadError::File(error.to_string()))))
                .map(renumbered)
                .collect()
        } else {
            analyser.chains(read::events(bytes).filter_map(|event| faults.keep(event)))
        };
        if chains.is_empty() {
            let cause = faults.first.into_iter().next().unwrap_or_else(|| "it holds no traces".into());
            return Err(FileError { name, cause });
        }
        let damage = (faults.count > 0).then(|| {
            format!(
                "{name}: left out {}: {}",
                count(faults.count, "unreadable record"),
                faults.first.join("; ")
            )
        });
        Ok(Self { name, chains: chains.into_iter().map(Arc::new).collect(), damage })
    }

    pub(super) fn find(&self, id: &str) -> Result<Arc<Chain>, ClientError> {
        let exact = self.chains.iter().find(|chain| chain.trace_id == id);
        let begun: Vec<_> = self.chains.iter().filter(|chain| chain.trace_id.starts_with(id)).collect();
        match (exact, begun.as_slice()) {
            (Some(chain), _) | (None, &[chain]) => Ok(chain.clone()),
            (None, []) => Err(not_found(format!(
                "{} has no trace {id:?}; `reach traces --file` lists those that it has",
                self.name
            ))),
            (None, many) => {
                let named: Vec<&str> =
                    many.iter().take(MAX_NAMED).map(|chain| chain.trace_id.as_str()).collect();
                let message = format!(
                    "{} traces begin with {id:?}; give more of the id: {}",
                    many.len(),
                    named.join(", ")
                );
                Err(refusal(409, "ambiguous_id", message))
            }
        }
    }
}

/// A step's place is its index, whatever an edited file says.
fn renumbered(mut chain: Chain) -> Chain {
    chain.steps.iter_mut().enumerate().for_each(|(index, step)| step.index = index);
    chain
}

#[derive(Default)]
struct Faults {
    count: usize,
    first: Vec<String>,
}

impl Faults {
    fn keep<T>(&mut self, record: Result<T, ReadError>) -> Option<T> {
        if let Err(error) = &record {
            self.count += 1;
            self.first.extend((self.count <= MAX_NAMED).then(|| error.to_string()));
        }
        record.ok()
    }
}
