//! A file or a folder of traces: exports, or anything that the readers of `reach-analysis` take.

use std::fs::File;
use std::io::{self, Read};
use std::mem::take;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use flate2::read::MultiGzDecoder;
use reach_analysis::Analyser;
use reach_analysis::read::{Input, ReadError, Reader};
use reach_client::ClientError;
use reach_query::search::{OneHitPer, scan};
use reach_query::{Listing, ParamError};
use reach_schemas::files::read_text;
use reach_schemas::traces::{SearchQuery, SearchReply};
use reach_schemas::{Chain, Event};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{ByTrace, not_found, refusal};
use crate::format::count;

const MAX_NAMED: usize = 5;
const MAX_UNPACKED_BYTES: usize = 512 << 20;
/// How much of a file is looked at to tell whether it may be an export.
const HEAD_BYTES: u64 = 64 << 10;
const CHUNK_EVENTS: usize = 4096;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// The traces of one file or folder.
#[derive(Debug, Default)]
pub struct TraceFile {
    /// Its path, as the user gave it.
    pub name: String,
    /// Its traces, in order of first appearance.
    pub chains: Vec<Arc<Chain>>,
    /// What was left out because it could not be read, if anything was.
    pub damage: Option<String>,
    /// What else the user should know, such as which records were passed over.
    pub notes: Vec<String>,
    /// `None` if it cannot be read again, as a pipe cannot.
    pub(crate) origin: Option<Origin>,
    /// One for each chain, made when a list is first asked for.
    pub(crate) listings: OnceLock<Vec<Listing>>,
}

/// What it takes to follow a file as it is written.
#[derive(Debug, Clone)]
pub(crate) struct Origin {
    pub(crate) path: PathBuf,
    pub(crate) analyser: Analyser,
    /// The files, as they were just before they were read.
    pub(crate) inputs: Vec<Input>,
}

/// Why a file holds no trace that can be shown.
#[derive(Debug, thiserror::Error)]
#[error(
    "cannot read {name}: {cause}\n--file takes a file or folder of runs, as `reach import` does, or a trace saved \
     with --export"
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

/// Whether a file that begins with `head` is worth reading whole, to see if it is an export.
fn may_be_export(head: &[u8]) -> bool {
    let mut unpacked = Vec::new();
    // This fails where `head` ends, and keeps what came before.
    let _ = MultiGzDecoder::new(head).take(HEAD_BYTES).read_to_end(&mut unpacked);
    let text = String::from_utf8_lossy(if head.starts_with(GZIP_MAGIC) { &unpacked } else { head });
    let first_value = text.lines().next().filter(|line| line.ends_with('}')).unwrap_or(&text);
    first_value.contains("\"steps\"") || first_value.contains("\"loops\"")
}

/// The text of an export; `None` for any other file.
fn export_in(bytes: &[u8]) -> Option<String> {
    let is_packed = bytes.starts_with(GZIP_MAGIC);
    let source: Box<dyn Read> =
        if is_packed { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) };
    let text = read_text(source, if is_packed { MAX_UNPACKED_BYTES } else { bytes.len() }).ok()?;
    let first = SavedChain::deserialize(&mut serde_json::Deserializer::from_str(&text)).ok()?;
    first.tool.is_none().then_some(text)
}

/// Events in chunks, each of which is freed as the traces are sorted out of it.
#[derive(Default)]
struct Chunks(Vec<Vec<Event>>);

impl Extend<Event> for Chunks {
    fn extend<T: IntoIterator<Item = Event>>(&mut self, events: T) {
        for event in events {
            match self.0.last_mut().filter(|chunk| chunk.len() < CHUNK_EVENTS) {
                Some(chunk) => chunk.push(event),
                None => self.0.push(vec![event]),
            }
        }
    }
}

/// What has been read so far, from one file or several.
#[derive(Default)]
struct Gathered<Events> {
    reader: Reader,
    events: Events,
    saved: Vec<Chain>,
    fault_count: usize,
    first_faults: Vec<String>,
}

impl<Events: Extend<Event> + Default> Gathered<Events> {
    /// Reads a file, or all those in a folder. Before each it reports the bytes that are done and the bytes in all.
    fn open(path: &Path, mut progress: impl FnMut(u64, u64)) -> Result<(Self, Vec<Input>), FileError> {
        let mut gathered = Self::default();
        let unlisted =
            |error: &dyn ToString| FileError { name: path.display().to_string(), cause: error.to_string() };
        let inputs = gathered.reader.inputs(path).map_err(|error| unlisted(&error))?;
        let (mut done, total) = (0, inputs.iter().map(|input| input.bytes).sum());
        for input in &inputs {
            progress(done, total);
            if let Err(error) = File::open(&input.path).and_then(|file| gathered.add(input, file)) {
                gathered.add_fault(input, ReadError::File(error.to_string()));
            }
            done += input.bytes;
        }
        Ok((gathered, inputs))
    }

    fn add(&mut self, input: &Input, mut source: impl Read) -> io::Result<()> {
        let mut head = Vec::new();
        source.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        if may_be_export(&head) {
            source.by_ref().take(MAX_UNPACKED_BYTES as u64).read_to_end(&mut head)?;
            if let Some(text) = export_in(&head) {
                for chain in serde_json::Deserializer::from_str(&text).into_iter() {
                    self.saved.push(renumbered(chain?));
                }
                return Ok(());
            }
        }
        let mut reader = std::mem::take(&mut self.reader);
        reader.allows_unfinished_line = true;
        for event in reader.events(input, io::Cursor::new(head).chain(source)) {
            match event {
                Ok(event) => self.events.extend([event]),
                Err(error) => self.add_fault(input, error),
            }
        }
        self.reader = reader;
        Ok(())
    }

    fn add_fault(&mut self, input: &Input, error: ReadError) {
        self.fault_count += 1;
        let file = if input.is_in_folder { format!("{}: ", input.path.display()) } else { String::new() };
        self.first_faults.extend((self.fault_count <= MAX_NAMED).then(|| format!("{file}{error}")));
    }

    /// Why it gave no trace.
    fn nothing_in(&self, name: String) -> FileError {
        let nothing = || {
            Vec::from_iter(["it holds no traces".into()].into_iter().chain(self.reader.notes())).join("; ")
        };
        FileError { name, cause: self.first_faults.first().cloned().unwrap_or_else(nothing) }
    }

    fn damage(&self, name: &str) -> Option<String> {
        let records = count(self.fault_count, "unreadable record");
        (self.fault_count > 0)
            .then(|| format!("{name}: left out {records}: {}", self.first_faults.join("; ")))
    }
}

impl Gathered<Chunks> {
    fn finish(mut self, name: String, analyser: &Analyser) -> Result<TraceFile, FileError> {
        let folded = analyser.chains(take(&mut self.events).0.into_iter().flatten());
        let chains = Vec::from_iter(take(&mut self.saved).into_iter().chain(folded).map(Arc::new));
        if chains.is_empty() {
            return Err(self.nothing_in(name));
        }
        Ok(TraceFile {
            damage: self.damage(&name),
            name,
            chains,
            notes: self.reader.notes(),
            ..TraceFile::default()
        })
    }
}

/// The traces of a file or folder of any size, to be gone through once.
pub struct LargeFile {
    name: String,
    gathered: Gathered<ByTrace>,
}

impl LargeFile {
    /// As [`TraceFile::open_with_progress`].
    pub fn open(path: &Path, progress: impl FnMut(u64, u64)) -> Result<Self, FileError> {
        Ok(Self { name: path.display().to_string(), gathered: Gathered::open(path, progress)?.0 })
    }

    /// Visits the chains that a [`TraceFile`] would have, and returns its `damage` and `notes`.
    pub fn for_each_chain<E: From<io::Error> + From<FileError>>(
        self,
        analyser: &Analyser,
        mut visit: impl FnMut(Chain) -> Result<(), E>,
    ) -> Result<Vec<String>, E> {
        let (Self { name, mut gathered }, mut is_empty) = (self, true);
        let mut visit = |chain| {
            is_empty = false;
            visit(chain)
        };
        take(&mut gathered.saved).into_iter().try_for_each(&mut visit)?;
        take(&mut gathered.events).for_each_chain(analyser, visit)?;
        if is_empty {
            return Err(gathered.nothing_in(name).into());
        }
        Ok(gathered.damage(&name).into_iter().chain(gathered.reader.notes()).collect())
    }
}

impl TraceFile {
    /// Reads a file, or all those in a folder. Formats are told by content, and bad records are left out.
    pub fn open(path: &Path, analyser: &Analyser) -> Result<Self, FileError> {
        Self::open_with_progress(path, analyser, |_, _| {})
    }

    /// The same, and before each file it reports the bytes that are done and the bytes in all.
    pub fn open_with_progress(
        path: &Path,
        analyser: &Analyser,
        progress: impl FnMut(u64, u64),
    ) -> Result<Self, FileError> {
        let (name, (gathered, inputs)) =
            (path.display().to_string(), Gathered::<Chunks>::open(path, progress)?);
        let can_be_followed = path != Path::new("/dev/stdin") && (path.is_file() || path.is_dir());
        let origin =
            can_be_followed.then(|| Origin { path: path.into(), analyser: analyser.clone(), inputs });
        Ok(Self { origin, ..gathered.finish(name, analyser)? })
    }

    /// The same, for a file's content.
    pub fn read(name: String, bytes: &[u8], analyser: &Analyser) -> Result<Self, FileError> {
        let (input, mut gathered) = (Input::default(), Gathered::<Chunks>::default());
        if let Err(error) = gathered.add(&input, bytes) {
            gathered.add_fault(&input, ReadError::File(error.to_string()));
        }
        gathered.finish(name, analyser)
    }

    pub(super) fn listings(&self) -> &[Listing] {
        self.listings.get_or_init(|| Listing::of_each(self.chains.iter().map(Arc::as_ref)))
    }

    pub(super) fn search(&self, query: &SearchQuery, unit: OneHitPer) -> Result<SearchReply, ParamError> {
        scan(&Vec::from_iter(self.chains.iter().map(Arc::as_ref)), query, unit)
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
