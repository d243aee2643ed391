//! The files that the engine starts from.

use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use sha2::{Digest, Sha256};

/// ClickHouse counts the pages of its own code against its limit, though the kernel can drop them at any time.
const CODE_BYTES: usize = 240 << 20;
/// What a merge may need for each of its parts, if they have events of the largest size. One that does not fit is tried
/// again for ever.
const MERGE_BYTES_PER_PART: usize = 80 << 20;

/// Writes the configuration for one start, and the `url` file that local tools can connect with.
pub(super) fn write(folder: &Path, port: u16, password: &str, memory_bytes: usize) -> io::Result<String> {
    let url = format!("http://reach:{password}@127.0.0.1:{port}");
    let most_parts = (memory_bytes / MERGE_BYTES_PER_PART).clamp(4, 100);
    let config = include_str!("config.xml")
        .replace("{port}", &port.to_string())
        .replace("{memory}", &(memory_bytes + CODE_BYTES).to_string())
        .replace("{most_parts}", &most_parts.to_string())
        .replace("{usual_parts}", &(most_parts - 1).min(10).to_string())
        .replace("{merge_memory}", &(memory_bytes / 4).to_string())
        .replace("{mark_cache}", &(memory_bytes / 16).min(128 << 20).to_string())
        .replace("{index_mark_cache}", &(memory_bytes / 64).min(32 << 20).to_string());
    let users =
        include_str!("users.xml").replace("{password_sha256}", &hex::encode(Sha256::digest(password)));
    let start = "SYSTEM START LISTEN HTTP;\n";
    for (name, text) in [("config.xml", &*config), ("users.xml", &users), ("start.sql", start), ("url", &url)]
    {
        let mut options = std::fs::File::options();
        let mut file = options.write(true).create(true).truncate(true).mode(0o600).open(folder.join(name))?;
        io::Write::write_all(&mut file, text.as_bytes())?;
    }
    Ok(url)
}
