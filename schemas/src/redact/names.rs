//! Which names of fields, headers, flags and variables announce a secret.

/// What a name announces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SecretKind {
    /// Something that a person chose, which can look like any word or number.
    Password,
    /// Something that a machine made.
    Token,
}

impl SecretKind {
    /// A number under `token` is a count or an index.
    pub(super) fn may_be_number(self) -> bool {
        self == Self::Password
    }
}

const PASSWORD_ENDINGS: &[&str] = &["password", "passwords", "passwd", "passphrase", "passcode"];

#[rustfmt::skip]
const TOKEN_ENDINGS: &[&str] = &[
    "token", "secret", "secrets", "authorization", "cookie", "cookies", "credential", "credentials",
    "apikey", "apikeys", "secretkey", "accesskey", "privatekey", "signingkey", "encryptionkey", "accountkey",
    "authkey", "masterkey", "adminkey", "subscriptionkey", "reachkey",
];

/// Paging cursors and the vocabulary of language models, which a debugger needs to see.
#[rustfmt::skip]
const HARMLESS_ENDINGS: &[&str] = &[
    "pagetoken", "nexttoken", "continuationtoken", "paginationtoken", "cursortoken", "synctoken", "resumetoken",
    "progresstoken", "idempotencytoken", "eostoken", "bostoken", "padtoken", "stoptoken", "firsttoken", "pertoken",
    "maxtoken",
];

pub(super) fn classify(name: &str) -> Option<SecretKind> {
    // The end of the name is folded once. No ending is as long as this.
    let mut end = [0; 24];
    end.iter_mut().rev().zip(letters(name).rev()).for_each(|(slot, letter)| *slot = letter);
    let ends_with_any = |endings: &[&str]| endings.iter().any(|ending| end.ends_with(ending.as_bytes()));
    // `Pwd` is a connection string's password; `PWD` and `pwd` are a shell's folder.
    if name == "Pwd" || ends_with_any(PASSWORD_ENDINGS) {
        return Some(SecretKind::Password);
    }
    (ends_with_any(TOKEN_ENDINGS) && !ends_with_any(HARMLESS_ENDINGS)).then_some(SecretKind::Token)
}

/// Whether `name`, or the last part of a dotted attribute name, is `field` in any style.
pub(super) fn is_field(name: &str, field: &str) -> bool {
    let last_part = name.rsplit('.').next().unwrap_or(name);
    [name, last_part].iter().any(|name| letters(name).eq(letters(field)))
}

fn letters(name: &str) -> impl DoubleEndedIterator<Item = u8> {
    name.bytes()
        .filter(|byte| !matches!(byte, b'_' | b'-' | b'.' | b' '))
        .map(|byte| byte.to_ascii_lowercase())
}
