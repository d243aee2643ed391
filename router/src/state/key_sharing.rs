//! One key for all the replicas that share PostgreSQL, which the database and its backups never hold.
//!
//! The database has the key's fingerprint. A replica whose key is another asks for the right one with a public key
//! of its own, and any running replica answers with the key encrypted to that (X25519). So whoever can write to the
//! tables can get the key. Replicas that are given a `state_key_file` neither ask nor answer.

use std::path::Path;
use std::time::Duration;

use aws_lc_rs::agreement::{EphemeralPrivateKey, UnparsedPublicKey, X25519, agree_ephemeral};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::rand::SystemRandom;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep};

use super::cipher::KeyBytes;
use super::{Cipher, Mark, State, StateError, after};

const FINGERPRINT: &str = "state key";
const REQUESTS: &str = "state key requests";
const ANSWERS: &str = "state key answers";
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_PERIOD: Duration = Duration::from_millis(50);

impl State {
    /// Makes sure that this router has the key of the others, which it keeps in `key_file`.
    pub(super) async fn agree_on_key(&mut self, key_file: &Path) -> Result<(), StateError> {
        let own = self.cipher.fingerprint();
        self.mark(Mark { value: &own, ..Mark::lasting(FINGERPRINT, FINGERPRINT) }).await?;
        let agreed = self.marks(FINGERPRINT).await?.remove(FINGERPRINT).unwrap_or_default();
        if agreed == own {
            return Ok(());
        }
        let received = if self.shares_key { self.ask_for_key().await? } else { None };
        self.cipher = received.filter(|cipher| cipher.fingerprint() == agreed).ok_or_else(|| {
            StateError::Failed(format!(
                "it is encrypted under another key than the one in {}. Copy that file from another gateway. If the \
                 key is lost, and stored results with it, run: DELETE FROM reach_marks WHERE scope = '{FINGERPRINT}'",
                key_file.display()
            ))
        })?;
        self.cipher.save(key_file)
    }

    async fn ask_for_key(&self) -> Result<Option<Cipher>, StateError> {
        let (private, public) = key_pair()?;
        self.mark(Mark { due_at: after(ANSWER_TIMEOUT), ..Mark::lasting(REQUESTS, &public) }).await?;
        let deadline = Instant::now() + ANSWER_TIMEOUT;
        while Instant::now() < deadline {
            if let Some(answer) = self.marks(ANSWERS).await?.remove(&public) {
                self.unmark(ANSWERS, &public).await?;
                let (theirs, sealed) = answer.split_once(' ').unwrap_or_default();
                let text = common_cipher(private, theirs)?.open(sealed, &public).unwrap_or_default();
                let mut key_bytes = KeyBytes::default();
                return hex::decode_to_slice(text, &mut key_bytes)
                    .ok()
                    .map(|()| Cipher::new(key_bytes))
                    .transpose();
            }
            sleep(POLL_PERIOD).await;
        }
        Ok(None)
    }

    /// Hands the key to replicas that are starting.
    pub(crate) async fn answer_key_requests(&self) -> Result<(), StateError> {
        if !self.shares_key {
            return Ok(());
        }
        for theirs in self.marks(REQUESTS).await?.into_keys() {
            self.unmark(REQUESTS, &theirs).await?;
            let (private, public) = key_pair()?;
            let sealed =
                common_cipher(private, &theirs)?.seal(&hex::encode(self.cipher.key_bytes), &theirs)?;
            let (value, due_at) = (&format!("{public} {sealed}"), after(ANSWER_TIMEOUT));
            self.mark(Mark { value, due_at, ..Mark::lasting(ANSWERS, &theirs) }).await?;
        }
        Ok(())
    }
}

/// The public half is in hex.
fn key_pair() -> Result<(EphemeralPrivateKey, String), StateError> {
    let private = EphemeralPrivateKey::generate(&X25519, &SystemRandom::new())?;
    let public = hex::encode(private.compute_public_key()?);
    Ok((private, public))
}

fn common_cipher(private: EphemeralPrivateKey, their_public: &str) -> Result<Cipher, StateError> {
    let theirs = UnparsedPublicKey::new(&X25519, hex::decode(their_public).unwrap_or_default());
    Cipher::new(agree_ephemeral(private, theirs, Unspecified, |secret| Ok(Sha256::digest(secret).into()))?)
}
