//! Reads the server's keys of `reach.yaml`.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, bail};
use reach_collector::Settings;

/// The settings of a config folder, with paths taken from that folder. No file means the defaults.
pub(super) fn load(config_dir: &Path) -> anyhow::Result<Settings> {
    if !config_dir.is_dir() {
        bail!("{} is not a folder; `reach init DIR` makes one", config_dir.display());
    }
    let path = config_dir.join("reach.yaml");
    let text = match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Settings::default()),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let settings: Option<Settings> =
        serde_saphyr::from_str(&text).with_context(|| path.display().to_string())?;
    let mut settings = settings.unwrap_or_default();
    let tls_files = settings.tls.iter_mut().flat_map(|tls| [&mut tls.certificate, &mut tls.key]);
    let checkpoint_folder = settings.checkpoints.iter_mut().flat_map(|sent| &mut sent.folder);
    for path in
        tls_files.chain(checkpoint_folder).chain(&mut settings.data_dir).chain(&mut settings.keys_file)
    {
        *path = config_dir.join(&path);
    }
    Ok(settings)
}
