//! Sends checkpoints, on a timer, to places that the server's operator cannot rewrite.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use reach_schemas::Timestamp;
use reach_schemas::private_files::write_private;
use reach_schemas::root_cause;
use serde_json::json;

use crate::audit::AuditError;
use crate::audit::checkpoints::Checkpoints;
use crate::settings::CheckpointSettings;

const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
enum DeliveryError {
    #[error(transparent)]
    Checkpoints(#[from] AuditError),
    #[error("cannot write {}: {cause}", path.display())]
    Folder { path: PathBuf, cause: std::io::Error },
    #[error("the webhook failed: {}", root_cause(.0))]
    Webhook(reqwest::Error),
}

pub(crate) async fn keep_sending(checkpoints: Arc<Checkpoints>, settings: CheckpointSettings) {
    let every = settings.every.roughly();
    loop {
        let sent = send(&checkpoints, &settings).await;
        if let Err(cause) = &sent {
            tracing::warn!("a checkpoint was not delivered, and will be tried again: {cause}");
        }
        tokio::time::sleep(if sent.is_ok() { every } else { every.min(RETRY_AFTER) }).await;
    }
}

/// Tries both the folder and the webhook, even if one fails.
async fn send(checkpoints: &Checkpoints, settings: &CheckpointSettings) -> Result<(), DeliveryError> {
    let heads = checkpoints.heads().await?;
    let notes = heads.notes();
    let mut written = Ok(());
    if let Some(folder) = settings.folder.clone() {
        let name =
            format!("{}-{}.checkpoint", Timestamp::now().strftime("%Y%m%dT%H%M%SZ"), checkpoints.log.id());
        let (path, notes) = (folder.join(name), notes.clone());
        let write = move || {
            let written = std::fs::create_dir_all(&folder)
                .and_then(|()| write_private(&path, notes.as_bytes()))
                // A checkpoint is no secret, and is there for others to read.
                .and_then(|()| std::fs::set_permissions(&path, PermissionsExt::from_mode(0o644)));
            written.map_err(|cause| DeliveryError::Folder { path, cause })
        };
        written = crate::blocking(write).await;
    }
    if let Some(webhook) = &settings.webhook {
        let post = async {
            let client = reqwest::Client::builder().timeout(WEBHOOK_TIMEOUT).build()?;
            let body = json!({"text": notes, "checkpoints": heads.checkpoints});
            client.post(webhook.clone()).json(&body).send().await?.error_for_status()
        };
        // A webhook's URL is often its secret.
        post.await.map_err(|error| DeliveryError::Webhook(error.without_url()))?;
    }
    written
}
