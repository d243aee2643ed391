//! A secret in hand, ready to be sent.

use std::borrow::Cow;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue};
use reach_schemas::redact::MARKER;
use secrecy::{ExposeSecret, SecretString};

use crate::ConnectorError;

/// Shorter text turns up by chance, and masking it would spoil results.
const MIN_MASKED_BYTES: usize = 8;

/// A token or a password. `Debug` never shows it.
#[derive(Debug, Clone)]
pub struct Secret(Arc<Parts>);

#[derive(Debug)]
struct Parts {
    value: SecretString,
    username: Option<String>,
    /// `username:value` as HTTP Basic writes it.
    basic: Option<SecretString>,
    header: Option<HeaderName>,
    is_masked: bool,
}

impl Secret {
    pub(super) fn new(value: &str, username: Option<&str>, header: Option<&HeaderName>) -> Self {
        Self(Arc::new(Parts {
            value: value.into(),
            username: username.map(str::to_owned),
            basic: username.map(|username| BASE64_STANDARD.encode(format!("{username}:{value}")).into()),
            header: header.cloned(),
            is_masked: true,
        }))
    }

    /// The same, for a value that is private and no secret. Call it before any clone is made.
    pub(super) fn unmasked(mut self) -> Self {
        if let Some(parts) = Arc::get_mut(&mut self.0) {
            parts.is_masked = false;
        }
        self
    }

    /// The secret itself.
    pub fn expose(&self) -> &str {
        self.0.value.expose_secret()
    }

    /// The user whose password this is.
    pub fn username(&self) -> Option<&str> {
        self.0.username.as_deref()
    }

    /// The HTTP header that carries it.
    pub fn header(&self) -> Result<(HeaderName, HeaderValue), ConnectorError> {
        let text = match (&self.0.basic, &self.0.header) {
            (Some(basic), _) => format!("Basic {}", basic.expose_secret()),
            (None, Some(_)) => self.expose().to_owned(),
            (None, None) => format!("Bearer {}", self.expose()),
        };
        Ok((self.0.header.clone().unwrap_or(AUTHORIZATION), header_value(&text)?))
    }

    /// As [`mask`](Self::mask), for each of several.
    pub(crate) fn mask_all<'a>(secrets: &[Self], text: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
        secrets.iter().fold(text.into(), |text, secret| secret.mask(text))
    }

    /// Takes the secret out of what an upstream sent back. The redactor knows the secrets that were
    /// there at load, but not a token that was issued or rotated since.
    pub fn mask<'a>(&self, text: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
        let forms = self.0.basic.iter().chain([&self.0.value]).map(ExposeSecret::expose_secret);
        forms.fold(text.into(), |text, form: &str| {
            let is_there = self.0.is_masked && form.len() >= MIN_MASKED_BYTES && text.contains(form);
            if is_there { text.replace(form, MARKER).into() } else { text }
        })
    }
}

/// A secret as a header's value, which logs leave out.
pub(crate) fn header_value(secret: &str) -> Result<HeaderValue, ConnectorError> {
    let mut value = HeaderValue::try_from(secret).map_err(|_| {
        ConnectorError::not_sent("the credential cannot go in a header: it is not one line").lasting()
    })?;
    value.set_sensitive(true);
    Ok(value)
}
