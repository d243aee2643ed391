//! The files of a configuration folder, and whether they have changed since they were read.

use std::cell::RefCell;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use reach_policy::{Catalogue, ConfigError, PolicySet, Rules, Source, ToolsFile};
use reach_schemas::files::read_text;
use reach_schemas::limits::MAX_FILE_BYTES;

use crate::paths::resolve_path;
use crate::settings::Settings;

/// How often a file is read before it is given up as being rewritten without pause.
const MAX_READS: usize = 20;

/// A file's time, size and inode, of which an edit changes at least one.
type Stamp = (SystemTime, u64, u64);

/// The stamp of each file that was read, or looked for.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Stamps(Vec<(PathBuf, Option<Stamp>)>);

impl Stamps {
    /// The same files, as they are now.
    pub(crate) fn refreshed(&self) -> Self {
        Self(self.0.iter().map(|(path, _)| (path.clone(), stamp(path))).collect())
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    stamp_of(fs::metadata(path))
}

fn stamp_of(metadata: io::Result<fs::Metadata>) -> Option<Stamp> {
    let metadata = metadata.ok()?;
    Some((metadata.modified().ok()?, metadata.len(), metadata.ino()))
}

/// Configuration that a program gives as text, in place of a file.
#[derive(Default)]
pub(crate) struct Texts {
    pub(crate) tools: Option<String>,
    pub(crate) policies: Option<String>,
}

pub(super) struct Folder<'a> {
    path: Option<&'a Path>,
    stamps: RefCell<Stamps>,
}

impl<'a> Folder<'a> {
    pub(super) fn new(path: Option<&'a Path>) -> Self {
        Self { path, stamps: RefCell::default() }
    }

    pub(super) fn into_stamps(self) -> Stamps {
        self.stamps.into_inner()
    }

    fn watch(&self, path: PathBuf) {
        self.stamps.borrow_mut().0.push((path.clone(), stamp(&path)));
    }

    /// `None` if there is neither the text nor the file.
    pub(super) fn source(&self, name: &str, text: Option<&str>) -> Result<Option<Source>, ConfigError> {
        let (None, Some(folder)) = (text, self.path) else {
            return Ok(text.map(|text| Source::new(name, text)));
        };
        let path = folder.join(name);
        match self.read(&path) {
            Ok(text) => {
                Ok(Some(Source::new(path.strip_prefix(".").unwrap_or(&path).to_string_lossy(), text)))
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound && folder.is_dir() => Ok(None),
            Err(error) => Err(ConfigError::new(format!("cannot read {}: {error}", path.display()))),
        }
    }

    pub(super) fn tools(&self, text: Option<&str>) -> Result<Option<ToolsFile>, ConfigError> {
        let folder = self.path.unwrap_or(Path::new("."));
        let read = |name: &str| self.read(&folder.join(name));
        self.source("tools.yaml", text)?.map(|source| ToolsFile::parse(&source, &read)).transpose()
    }

    pub(super) fn policies(
        &self,
        text: Option<&str>,
        catalogue: &Catalogue,
    ) -> Result<PolicySet, ConfigError> {
        let source = self.source("policies.yaml", text)?.unwrap_or_else(|| Source::new("policies.yaml", ""));
        // Unlike a call's path, a policy's folder has one meaning: `~` is this user's home, and `.` this folder.
        let resolve_folder = |written: &str| {
            let full = match Path::new(written).strip_prefix("~") {
                Ok(rest) => std::env::home_dir().map(|home| home.join(rest)),
                Err(_) if written.starts_with(['~', '$']) => None,
                Err(_) => {
                    self.path.and_then(|folder| folder.canonicalize().ok()).map(|folder| folder.join(written))
                }
            };
            resolve_path(full.as_deref().and_then(Path::to_str).unwrap_or(written))
        };
        PolicySet::parse_resolving(&source, catalogue, &resolve_folder)
    }

    pub(super) fn settings(&self) -> Result<Settings, ConfigError> {
        self.source("reach.yaml", None)?.map_or_else(|| Ok(Settings::default()), |source| source.parse())
    }

    fn read(&self, path: &Path) -> io::Result<String> {
        // Stamped first, so that an edit during the read shows as a change.
        self.watch(path.into());
        for _ in 0..MAX_READS {
            let file = fs::File::open(path)?;
            let before = stamp_of(file.metadata());
            let text = read_text(&file, MAX_FILE_BYTES);
            // Half of one version could lack a deny.
            if stamp_of(file.metadata()) == before {
                return text;
            }
        }
        Err(io::Error::other("it changes while it is being read"))
    }
}

/// Reads a folder's tools and policies, to decide calls without making them. It needs no secret and no network.
///
/// Names that only an MCP server could confirm are taken on trust, and so are all names if there is no `tools.yaml`.
pub fn read_rules(config_dir: &Path) -> Result<Rules, ConfigError> {
    let folder = Folder::new(Some(config_dir));
    let catalogue = match folder.tools(None)? {
        Some(file) => file.offline_catalogue()?,
        None => Catalogue::new(Vec::new(), vec![String::new()])?,
    };
    Ok(Rules { policies: folder.policies(None, &catalogue)?, catalogue })
}

/// Reads the router's keys of a folder's `reach.yaml`, which need not exist.
pub fn read_settings(config_dir: &Path) -> Result<Settings, ConfigError> {
    Folder::new(Some(config_dir)).settings()
}
