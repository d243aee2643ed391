//! Follows what changes by itself: the server's events, a file that is being written, and the local policies.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::StreamExt;
use reach_analysis::read::Reader;
use reach_client::Client;
use tokio::sync::mpsc::Sender;
use tokio::time::{sleep, timeout};

use super::LocalPolicies;
use crate::app::Message;
use crate::request::RequestError;
use crate::source::{Origin, TraceFile, off_thread};

const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
/// A server that has been quiet for this long is asked whether it is there, and has as long to answer.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
const FILE_POLL: Duration = Duration::from_millis(250);
const FORBIDDEN: u16 = 403;

/// A stream that ends is no fault, since the server also ends one that falls behind: only a failure to
/// connect again is.
pub(super) async fn server(client: Client, messages: Sender<Message>) -> Option<()> {
    let link = async |state| messages.send(Message::Link(state)).await.ok();
    loop {
        match timeout(IDLE_TIMEOUT, client.tail()).await {
            Ok(Ok(mut events)) => {
                link(Ok(())).await?;
                loop {
                    match timeout(IDLE_TIMEOUT, events.next()).await {
                        Ok(Some(Ok(event))) => messages.send(Message::Changed(event.trace_id)).await.ok()?,
                        Err(_) if timeout(IDLE_TIMEOUT, client.stats()).await.is_ok() => {}
                        _ => break,
                    }
                }
            }
            // An approver's key may not read events, yet the server is there.
            Ok(Err(error)) if error.status() == Some(FORBIDDEN) => return link(Ok(())).await,
            Ok(Err(error)) => link(Err(error.into())).await?,
            Err(_) => link(Err(RequestError::Timeout { url: client.url().to_string() })).await?,
        }
        sleep(RECONNECT_PAUSE).await;
    }
}

/// Reads the file again whenever it changes. While it cannot be read, as when it is being replaced, the screen stays.
pub(super) async fn file(origin: Origin, messages: Sender<Message>) -> Option<()> {
    let Origin { path, analyser, mut inputs } = origin;
    let mut rest = FILE_POLL;
    loop {
        sleep(rest).await;
        let (began, path, analyser) = (Instant::now(), path.clone(), analyser.clone());
        let read_if_changed = move || {
            let now = Reader::default().inputs(&path).unwrap_or_default();
            let file = (now != inputs).then(|| TraceFile::open(&path, &analyser).ok()).flatten();
            (now, file)
        };
        let file;
        (inputs, file) = off_thread(read_if_changed).await;
        // A large one rests for longer, so that following never takes much of a core.
        rest = FILE_POLL.max(began.elapsed() * 3);
        if let Some(file) = file {
            messages.send(Message::File(Arc::new(file))).await.ok()?;
        }
    }
}

pub(super) async fn policies(local: LocalPolicies, messages: Sender<Message>) -> Option<()> {
    let LocalPolicies { dir, read } = local;
    let mut last_seen = None;
    loop {
        let folder = dir.clone();
        let seen = Some(off_thread(move || stamps(&folder)).await);
        if seen != last_seen {
            last_seen = seen;
            let folder = dir.clone();
            messages
                .send(Message::Rules(off_thread(move || read(&folder).map(Arc::new)).await))
                .await
                .ok()?;
        }
        sleep(FILE_POLL).await;
    }
}

/// What tells that a YAML file of the folder has changed.
fn stamps(folder: &Path) -> Vec<(PathBuf, u64, Option<SystemTime>)> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let yaml = paths.filter(|path| path.extension().is_some_and(|extension| extension == "yaml"));
    yaml.filter_map(|path| fs::metadata(&path).ok().map(|file| (path, file.len(), file.modified().ok())))
        .collect()
}
