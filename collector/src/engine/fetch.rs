//! Finds the engine's library, downloading it the first time.
//!
//! A file gets its name in the cache only after its hash has been checked, so one that is there is good.

use std::env::consts::{ARCH, OS};
use std::error::Error;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reach_schemas::root_cause;
use reach_schemas::text::one_line;
use sha2::{Digest, Sha256};

use super::EngineError;

pub(super) const VERSION: &str = "26.7.3";
const FILE_NAME: &str = "libchdb.so";
const PACKAGE: &str = "@chdb/lib-linux-x64-gnu@26.7.3-stable.1";
const RELEASE: &str =
    "https://github.com/chdb-io/chdb-core/releases/download/v26.7.3/linux-x86_64-libchdb.tar.gz";
const SHA256: &str = "36ad4e999882821ef13cf2d0f52c93f48e6ee1b4498b35a201c23ce4b8d15bf5";
/// About the size of either download.
const ARCHIVE_BYTES: u64 = 178_000_000;
const TICK: Duration = Duration::from_millis(200);

type Failure = Box<dyn Error + Send + Sync>;

/// The path of the engine's library: `REACH_ENGINE`, or else the user's cache, after a download if need be.
pub async fn library() -> Result<PathBuf, EngineError> {
    match installed()? {
        Some(library) => Ok(library),
        None => download(&cache_folder()?).await.map_err(|error| EngineError::Fetch(error.to_string())),
    }
}

/// The same path, or `None` if the library has yet to be downloaded.
pub fn installed() -> Result<Option<PathBuf>, EngineError> {
    if let Some(path) = std::env::var_os("REACH_ENGINE").filter(|path| !path.is_empty()).map(PathBuf::from) {
        // The loader would look for a bare file name among the system's libraries.
        let path = std::path::absolute(&path).unwrap_or(path);
        return if path.is_file() { Ok(Some(path)) } else { Err(EngineError::Missing(path)) };
    }
    Ok(Some(cache_folder()?.join(FILE_NAME)).filter(|library| library.is_file()))
}

fn cache_folder() -> Result<PathBuf, EngineError> {
    if (OS, ARCH) != ("linux", "x86_64") {
        return Err(EngineError::Fetch(format!("no checked build is known for {OS} on {ARCH}")));
    }
    let cache =
        dirs::cache_dir().ok_or_else(|| EngineError::Fetch("this user has no cache folder".into()))?;
    Ok(cache.join("agent-reach").join(format!("engine-{VERSION}")))
}

async fn download(folder: &Path) -> Result<PathBuf, Failure> {
    let library = folder.join(FILE_NAME);
    let lock = fs::create_dir_all(folder).and_then(|()| File::create(folder.join("lock")));
    let lock = lock.map_err(|cause| format!("{}: {cause}", folder.display()))?;
    let _held = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
    if !library.is_file() {
        // One fixed name, so that an interrupted download is cleared by the next.
        let scratch = folder.join("download");
        let fetched = fetch(&scratch, &library).await;
        let cleared = fs::remove_dir_all(scratch);
        fetched.and(cleared.map_err(Into::into))?;
    }
    Ok(library)
}

async fn fetch(scratch: &Path, library: &Path) -> Result<(), Failure> {
    fs::create_dir_all(scratch)?;
    tracing::info!("fetching the ClickHouse engine (180 MB, once) to {}", library.display());
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes} of {total_bytes}, {elapsed}")?;
    let progress = ProgressBar::new(ARCHIVE_BYTES).with_style(style).with_finish(ProgressFinish::AndClear);
    progress.enable_steady_tick(TICK);
    progress.set_message("Downloading ClickHouse");
    let archive = match from_npm(scratch, &progress).await? {
        Some(archive) => archive,
        None => from_release(scratch, &progress).await.map_err(|error| {
            format!("npm is not installed, and {RELEASE} failed: {}", root_cause(&*error))
        })?,
    };
    progress.set_message("Unpacking and checking ClickHouse");
    let (unchecked, library) = (scratch.join(FILE_NAME), library.to_owned());
    tokio::task::spawn_blocking(move || {
        progress.set_length(fs::metadata(&archive)?.len());
        progress.set_position(0);
        unpack(progress.wrap_read(File::open(archive)?), &unchecked, SHA256)?;
        Ok(fs::rename(unchecked, library)?)
    })
    .await?
}

/// Runs `npm` itself, so that the user's registry settings apply. `None` if it is not installed.
async fn from_npm(scratch: &Path, progress: &ProgressBar) -> Result<Option<PathBuf>, Failure> {
    let mut npm = tokio::process::Command::new("npm");
    npm.args(["pack", "--loglevel=error", "--ignore-scripts", "--fetch-retry-mintimeout=1000"]);
    npm.args(["--fetch-retry-maxtimeout=3000", PACKAGE]);
    // A cache of its own shows how much has come, and leaves no second copy in the user's.
    npm.args(["--cache", "cache"]).current_dir(scratch).stdin(Stdio::null()).kill_on_drop(true);
    let mut packing = std::pin::pin!(npm.output());
    let packed = loop {
        match tokio::time::timeout(TICK, &mut packing).await {
            Ok(packed) => break packed,
            Err(_) => progress.set_position(bytes_under(scratch).min(ARCHIVE_BYTES)),
        }
    };
    let output = match packed {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        output => output?,
    };
    let printed = String::from_utf8_lossy(&output.stdout);
    match printed.lines().next_back().filter(|_| output.status.success()) {
        Some(name) => Ok(Some(scratch.join(name.trim()))),
        None => {
            let said = one_line(&String::from_utf8_lossy(&output.stderr), 300);
            Err(format!("`npm pack {PACKAGE}` failed ({said})").into())
        }
    }
}

fn bytes_under(folder: &Path) -> u64 {
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => bytes_under(&entry.path()),
        metadata => metadata.map_or(0, |metadata| metadata.len()),
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(size).sum()
}

async fn from_release(scratch: &Path, progress: &ProgressBar) -> Result<PathBuf, Failure> {
    let timeout = Duration::from_secs(30);
    let client = reqwest::Client::builder().connect_timeout(timeout).read_timeout(timeout).build()?;
    let mut response = client.get(RELEASE).send().await?.error_for_status()?;
    progress.set_length(response.content_length().unwrap_or(ARCHIVE_BYTES));
    let path = scratch.join("release.tar.gz");
    let mut archive = File::create(&path)?;
    while let Some(chunk) = response.chunk().await? {
        archive.write_all(&chunk)?;
        progress.inc(chunk.len() as u64);
    }
    Ok(path)
}

fn unpack(archive: impl Read, target: &Path, sha256: &str) -> Result<(), Failure> {
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(archive)).entries()? {
        let mut entry = entry?;
        if !entry.path()?.ends_with(FILE_NAME) {
            continue;
        }
        let (mut file, mut hash, mut chunk) = (File::create(target)?, Sha256::new(), Vec::new());
        while entry.by_ref().take(1 << 20).read_to_end(&mut chunk)? > 0 {
            hash.update(&chunk);
            file.write_all(&chunk)?;
            chunk.clear();
        }
        let found = hex::encode(hash.finalize());
        if found != sha256 {
            return Err(format!("the download has SHA-256 {found}, not {sha256}, and was discarded").into());
        }
        return Ok(file.sync_all()?);
    }
    Err(format!("the download holds no {FILE_NAME}").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_expected_bytes_pass() {
        let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        let mut header = tar::Header::new_gnu();
        header.set_size(6);
        archive.append_data(&mut header, "package/libchdb.so", &b"engine"[..]).unwrap();
        let archive = archive.into_inner().unwrap().finish().unwrap();
        let target = tempfile::NamedTempFile::new().unwrap();

        unpack(&archive[..], target.path(), &hex::encode(Sha256::digest("engine"))).unwrap();
        assert_eq!(fs::read(target.path()).unwrap(), b"engine");
        let refusal = unpack(&archive[..], target.path(), SHA256).unwrap_err();
        assert!(refusal.to_string().contains("was discarded"), "{refusal}");
    }
}
