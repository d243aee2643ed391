//! The text files that people edit: reading one whole, and writing one back.

use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;

/// Reads a file that a person saved, without its byte order mark. An error says what to do about it.
pub fn read_text(source: impl Read, max_bytes: usize) -> io::Result<String> {
    let mut bytes = Vec::new();
    source.take((max_bytes as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() > max_bytes {
        return Err(io::Error::other(format!("it is larger than {} MiB", max_bytes >> 20)));
    }
    let mut text = String::from_utf8(bytes).map_err(|error| {
        let valid = error.as_bytes().iter().take(error.utf8_error().valid_up_to());
        let line = valid.filter(|byte| **byte == b'\n').count() + 1;
        io::Error::other(format!("line {line} is not UTF-8; save the file as UTF-8"))
    })?;
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    Ok(text)
}

/// Leaves the old file whole until the new one is on disk. A link to it, and its permissions, stay.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    let permissions = fs::OpenOptions::new().create(true).append(true).open(path)?.metadata()?.permissions();
    let path = path.canonicalize()?;
    let draft = path.with_added_extension(crate::ids::new_id());
    let write = |mut file: fs::File| {
        file.set_permissions(permissions)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(&draft, &path)
    };
    write(fs::File::create_new(&draft)?).inspect_err(|_| drop(fs::remove_file(&draft)))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_saved_file_is_read_or_its_fault_is_named() {
        let read = |bytes: &[u8]| read_text(bytes, 1 << 20).map_err(|error| error.to_string());
        assert_eq!(read(b"\xef\xbb\xbfa\n"), Ok("a\n".into()));
        assert_eq!(read(b"a\ncaf\xe9"), Err("line 2 is not UTF-8; save the file as UTF-8".into()));
        assert_eq!(read(&vec![b'a'; (1 << 20) + 1]), Err("it is larger than 1 MiB".into()));
    }

    #[test]
    fn a_replaced_file_keeps_its_link_and_permissions_and_readers_see_the_old_one_whole() {
        let folder = tempfile::tempdir().unwrap();
        let (real, link) = (folder.path().join("real"), folder.path().join("link"));
        fs::write(&real, "old").unwrap();
        fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
        symlink(&real, &link).unwrap();
        let reader = fs::File::open(&link).unwrap();
        replace(&link, "new").unwrap();
        assert_eq!(io::read_to_string(reader).unwrap(), "old");
        assert_eq!(fs::read_to_string(&real).unwrap(), "new");
        assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    }
}
