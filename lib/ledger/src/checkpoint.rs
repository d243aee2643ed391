//! Checkpoints and their Ed25519 keys, in the C2SP `tlog-checkpoint` and `signed-note` formats.

use std::fmt;
use std::str::FromStr;

use ed25519_dalek::{Signer as _, SigningKey};
use reach_schemas::text::one_line;
use serde::{Deserialize, Serialize};
use signed_note::{Note, Signature, StandardVerifier, Verifier, VerifierList};

use crate::{Hash, Tree};

const KEY_NAME: &str = "agent-reach";
const ORIGIN_PREFIX: &str = "agent-reach/";
const SIGNATURE_PREFIX: &str = "— ";

/// Why a key or a checkpoint cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NoteError {
    /// The text is not a public key.
    #[error("{0:?} is not a public key; `reach audit pubkey` prints one")]
    PublicKey(String),
    /// The text is not a signing key.
    #[error("the signing key is damaged; restore it from a backup")]
    SigningKey,
    /// The text is not a signed checkpoint.
    #[error("line {0} does not begin a whole signed checkpoint; `reach audit checkpoint` prints one")]
    Malformed(usize),
    /// No trusted key signed it.
    #[error("the checkpoint of log {0} is not signed by a trusted key")]
    Untrusted(String),
}

/// The state of one log at one moment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The log.
    pub log: String,
    /// How many leaves it had.
    pub size: u64,
    /// Their Merkle root.
    pub root: Hash,
}

/// A checkpoint with signatures that are not checked yet. As text it is a signed note.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct SignedCheckpoint {
    claimed: Checkpoint,
    note: String,
}

impl SignedCheckpoint {
    /// Reads any number of notes, as a file holds them after an editor, a shell or a mail program had it.
    pub fn parse_all(text: &str) -> Result<Vec<Self>, NoteError> {
        let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}').trim()).zip(1..);
        let mut lines = lines.filter(|(line, _)| !line.is_empty()).peekable();
        let mut notes = Vec::new();
        while let Some(&(_, first_line)) = lines.peek() {
            let mut note = String::new();
            for signatures in [false, true] {
                while let Some((line, _)) =
                    lines.next_if(|(line, _)| line.starts_with(SIGNATURE_PREFIX) == signatures)
                {
                    note.extend([line, "\n"]);
                }
                note.extend((!signatures).then_some('\n'));
            }
            notes.push(Self::try_from(note).map_err(|_| NoteError::Malformed(first_line))?);
        }
        Ok(notes)
    }

    /// What it says, whoever signed it.
    pub fn claimed(&self) -> &Checkpoint {
        &self.claimed
    }

    /// What it says, if one of `trusted` signed it.
    pub fn open(&self, trusted: &[PublicKey]) -> Result<&Checkpoint, NoteError> {
        let is_signed = signed_text(&self.note, trusted).is_some();
        is_signed.then_some(&self.claimed).ok_or_else(|| NoteError::Untrusted(self.claimed.log.clone()))
    }
}

/// The text of a note, if one of `trusted` signed it.
pub(crate) fn signed_text(note: &str, trusted: &[PublicKey]) -> Option<Vec<u8>> {
    let note = Note::from_bytes(note.as_bytes()).ok()?;
    let mut keys = trusted.iter().map(|key| VerifierList::new(vec![Box::new(key.verifier.clone())]));
    keys.any(|key| note.verify(&key).is_ok()).then(|| note.text().into())
}

impl TryFrom<String> for SignedCheckpoint {
    type Error = NoteError;

    fn try_from(note: String) -> Result<Self, NoteError> {
        let read = || {
            let body =
                tlog_tiles::Checkpoint::from_bytes(Note::from_bytes(note.as_bytes()).ok()?.text()).ok()?;
            let log = body.origin().strip_prefix(ORIGIN_PREFIX)?.into();
            Some(Checkpoint { log, size: body.size(), root: Hash(body.hash().0) })
        };
        Ok(Self { claimed: read().ok_or(NoteError::Malformed(1))?, note })
    }
}

impl From<SignedCheckpoint> for String {
    fn from(checkpoint: SignedCheckpoint) -> Self {
        checkpoint.note
    }
}

impl fmt::Display for SignedCheckpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.note)
    }
}

/// The key that checks a collector's checkpoints. As text it is `agent-reach+ID+KEY`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct PublicKey {
    text: String,
    verifier: StandardVerifier,
}

impl FromStr for PublicKey {
    type Err = NoteError;

    fn from_str(text: &str) -> Result<Self, NoteError> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let verifier = StandardVerifier::new(text).map_err(|_| NoteError::PublicKey(one_line(text, 24)))?;
        Ok(Self { text: text.into(), verifier })
    }
}

impl TryFrom<String> for PublicKey {
    type Error = NoteError;

    fn try_from(text: String) -> Result<Self, NoteError> {
        text.parse()
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.text
    }
}

impl PartialEq for PublicKey {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// A collector's signing key.
pub struct Signer {
    secret: SigningKey,
    public: PublicKey,
}

impl Signer {
    /// A new random key.
    pub fn generate() -> Self {
        loop {
            // Every seed gives a key, so this runs once.
            if let Ok(signer) = Self::from_secret(&hex::encode(rand::random::<[u8; 32]>())) {
                return signer;
            }
        }
    }

    /// Reads what [`Self::secret`] gave.
    pub fn from_secret(text: &str) -> Result<Self, NoteError> {
        let seed = hex::FromHex::from_hex(text.trim()).map_err(|_| NoteError::SigningKey)?;
        let secret = SigningKey::from_bytes(&seed);
        let public = signed_note::new_ed25519_verifier_key(KEY_NAME, &secret.verifying_key()).parse()?;
        Ok(Self { secret, public })
    }

    /// The secret as text, for a file that only its owner can read.
    pub fn secret(&self) -> String {
        hex::encode(self.secret.to_bytes())
    }

    /// The key that checks what this one signs.
    pub fn public_key(&self) -> PublicKey {
        self.public.clone()
    }

    /// Signs a tree, all of whose leaves must be on disk. Fails if `log` is not a single line.
    pub fn sign(&self, log: &str, tree: &Tree) -> Result<SignedCheckpoint, NoteError> {
        self.note(&format!("{ORIGIN_PREFIX}{log}\n{}\n{}\n", tree.size(), tree.root()))?.try_into()
    }

    pub(crate) fn note(&self, body: &str) -> Result<String, NoteError> {
        let signature = self.secret.sign(body.as_bytes()).to_bytes().into();
        let line = Signature::new(KEY_NAME.into(), self.public.verifier.key_id(), signature)
            .map_err(|_| NoteError::SigningKey)?
            .to_bytes();
        Ok(format!("{body}\n{}", String::from_utf8_lossy(&line)))
    }
}
