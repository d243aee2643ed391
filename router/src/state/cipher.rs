//! Encryption of what a row holds unredacted: its outcome, and arguments that wait for an approver or a poll.
//!
//! A sealed value is base64 of a version byte, a random nonce and AES-256-GCM-SIV ciphertext. It is bound to its
//! action's id, so it cannot be moved to another row.

use std::io::{self, Write};
use std::marker::PhantomData;
use std::path::Path;

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reach_schemas::Json;
use reach_schemas::private_files::PrivateFile;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{StateError, digest};

const VERSION: u8 = 1;

pub(super) type KeyBytes = [u8; 32];

pub(crate) struct Cipher {
    key: LessSafeKey,
    pub(super) key_bytes: KeyBytes,
}

/// A `T` inside the `call` column: a sealed string, or the value itself where the first release wrote it.
#[derive(Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub(crate) struct Sealed<T>(Json, #[serde(skip)] PhantomData<fn() -> T>);

impl<T: Serialize + DeserializeOwned> Sealed<T> {
    pub(crate) fn new(value: &T, action_id: &str, cipher: &Cipher) -> Result<Self, StateError> {
        Ok(Self(Json::of(&cipher.seal(Json::of(value).get(), action_id)?), PhantomData))
    }

    /// `None` if it was sealed under another key, as in a restored backup.
    pub(crate) fn open(&self, action_id: &str, cipher: &Cipher) -> Option<T> {
        match self.0.as_str() {
            Some(sealed) => serde_json::from_str(&cipher.open(&sealed, action_id)?).ok(),
            None => self.0.decode().ok(),
        }
    }

    /// Seals it if it is still in clear.
    pub(crate) fn reseal(&mut self, action_id: &str, cipher: &Cipher) -> Result<(), StateError> {
        if self.0.as_str().is_none() {
            self.0 = Json::of(&cipher.seal(self.0.get(), action_id)?);
        }
        Ok(())
    }
}

impl Cipher {
    pub(super) fn new(key_bytes: KeyBytes) -> Result<Self, StateError> {
        Ok(Self { key: LessSafeKey::new(UnboundKey::new(&AES_256_GCM_SIV, &key_bytes)?), key_bytes })
    }

    /// With a new random key.
    pub(super) fn random() -> Result<Self, StateError> {
        let mut key_bytes = KeyBytes::default();
        aws_lc_rs::rand::fill(&mut key_bytes)?;
        Self::new(key_bytes)
    }

    /// Reads the key from a file, which is made if it is not there.
    pub(super) fn of_file(path: &Path) -> Result<Self, StateError> {
        if !path.exists() {
            // Of processes that start together, the first to link its file wins.
            Self::random()?.write(path, PrivateFile::persist_new).or_else(|error| match path.exists() {
                true => Ok(()),
                false => Err(error),
            })?;
        }
        let text = std::fs::read_to_string(path).map_err(|error| key_file_error(path, error))?;
        let mut key_bytes = KeyBytes::default();
        hex::decode_to_slice(text.trim(), &mut key_bytes)
            .map_err(|_| key_file_error(path, io::Error::other("it must hold 64 hexadecimal digits")))?;
        Self::new(key_bytes)
    }

    /// Puts its key in the place of the one in a file.
    pub(super) fn save(&self, path: &Path) -> Result<(), StateError> {
        self.write(path, PrivateFile::persist)
    }

    fn write(&self, path: &Path, persist: fn(PrivateFile) -> io::Result<()>) -> Result<(), StateError> {
        let writing = || {
            let mut file = PrivateFile::new(path)?;
            writeln!(file, "{}", hex::encode(self.key_bytes))?;
            persist(file)
        };
        writing().map_err(|error| key_file_error(path, error))
    }

    /// Tells two keys apart, and says nothing else of them.
    pub(super) fn fingerprint(&self) -> String {
        digest(&["state key", &hex::encode(self.key_bytes)])
    }

    pub(super) fn seal(&self, text: &str, bound_to: &str) -> Result<String, StateError> {
        let (mut nonce, mut body) = ([0; NONCE_LEN], text.as_bytes().to_vec());
        aws_lc_rs::rand::fill(&mut nonce)?;
        self.key.seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::from(bound_to),
            &mut body,
        )?;
        Ok(BASE64_STANDARD.encode([&[VERSION][..], &nonce, &body].concat()))
    }

    pub(super) fn open(&self, sealed: &str, bound_to: &str) -> Option<String> {
        let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let ([VERSION], rest) = bytes.split_first_chunk_mut()? else { return None };
        let (nonce, body) = rest.split_first_chunk_mut::<NONCE_LEN>()?;
        let text =
            self.key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(bound_to), body).ok()?;
        String::from_utf8(text.to_vec()).ok()
    }
}

fn key_file_error(path: &Path, error: io::Error) -> StateError {
    StateError::Failed(format!("cannot use the key file {}: {error}", path.display()))
}

impl From<aws_lc_rs::error::Unspecified> for StateError {
    fn from(_: aws_lc_rs::error::Unspecified) -> Self {
        Self::Failed("encryption failed".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_opens_only_with_its_key_and_in_its_row() {
        let cipher = Cipher::random().unwrap();
        let sealed = cipher.seal("078-05-1120", "a-1").unwrap();
        assert_eq!(cipher.open(&sealed, "a-1").as_deref(), Some("078-05-1120"));
        assert_eq!(
            (cipher.open(&sealed, "a-2"), Cipher::random().unwrap().open(&sealed, "a-1")),
            (None, None)
        );
        assert!((0..sealed.len()).all(|end| cipher.open(sealed.get(..end).unwrap(), "a-1").is_none()));
    }
}
