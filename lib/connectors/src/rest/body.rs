//! HTTP bodies: arguments written as one, and one read as a result.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use encoding_rs::{Encoding, UTF_8};
use reach_policy::connector::BodyFormat;
use reach_schemas::json::exact;
use reach_schemas::{Json, Object};
use serde::Serializer;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::xml;
use crate::output::{json_or_text, json_values, looks_structured};
use crate::template::{items, plain};
use crate::{ConnectorError, Secret};

const FORM: &str = "application/x-www-form-urlencoded";

/// Arguments, under the names that the upstream knows.
pub(super) type Fields<'a> = [(&'a str, &'a Value)];

/// Fields as a query or a form has them: a list repeats its name, and null is left out.
pub(super) fn pairs<'a>(fields: &'a Fields<'a>) -> impl Iterator<Item = (&'a str, Cow<'a, str>)> {
    fields.iter().flat_map(|(name, value)| items(value).iter().map(|item| (*name, plain(item))))
}

/// The content type and the body.
pub(super) fn write(
    format: BodyFormat,
    xml_root: &str,
    fields: &Fields<'_>,
) -> Result<(&'static str, Vec<u8>), ConnectorError> {
    match format {
        BodyFormat::Json => {
            let mut body = Vec::new();
            let written = serde_json::Serializer::new(&mut body).collect_map(fields.iter().copied());
            written.map_err(ConnectorError::invalid)?;
            Ok(("application/json", exact::unwrap(&String::from_utf8_lossy(&body)).into_owned().into()))
        }
        BodyFormat::Form => {
            let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs(fields)).finish();
            Ok((FORM, form.into()))
        }
        BodyFormat::Xml => {
            let document = xml::write(xml_root, fields)?;
            Ok(("application/xml; charset=utf-8", document.into()))
        }
        BodyFormat::Text => match fields {
            [(_, value)] => Ok(("text/plain; charset=utf-8", plain(value).into_owned().into())),
            _ => Err(ConnectorError::invalid("this tool takes exactly one argument as its text")),
        },
    }
}

/// Reads one reply by its `Content-Type`.
pub(super) struct Reader<'a> {
    media_type: String,
    charset: Option<&'static Encoding>,
    secret: Option<&'a Secret>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(content_type: &str, secret: Option<&'a Secret>) -> Self {
        let content_type = content_type.to_ascii_lowercase();
        let mut parts = content_type.split(';').map(str::trim);
        let media_type = parts.next().unwrap_or_default().to_owned();
        let label = parts.find_map(|part| part.strip_prefix("charset="));
        let charset = label.and_then(|label| Encoding::for_label(label.trim_matches('"').as_bytes()));
        Self { media_type, charset, secret }
    }

    pub(super) fn text<'b>(&self, bytes: &'b [u8]) -> Cow<'b, str> {
        let charset = self.charset.or_else(|| xml::declared_encoding(bytes));
        let (text, ..) = charset.unwrap_or(UTF_8).decode(bytes);
        match self.secret {
            Some(secret) => secret.mask(text),
            None => text,
        }
    }

    /// A reply that claims a structure and lacks it is an error, since `hide` could not be applied to its text.
    pub(super) fn json(&self, bytes: &[u8]) -> Result<Json, ConnectorError> {
        let malformed = |why: &dyn std::fmt::Display| {
            ConnectorError::reported(format!(
                "the tool ran, but its reply is not valid {}: {why}",
                self.media_type
            ))
        };
        if bytes.is_empty() {
            return Ok(Json::default());
        }
        if let Some(binary) = self.binary(bytes) {
            return Ok(binary.into());
        }
        let text = self.text(bytes);
        match self.media_type.as_str() {
            json if json.ends_with("json") => match json_values(&text) {
                Err(error) if looks_structured(&text) => Err(malformed(&error)),
                parsed => Ok(parsed.unwrap_or_else(|_| Json::of(&text))),
            },
            xml if xml.ends_with("xml") && xml != "application/xhtml+xml" => {
                xml::read(&text).map(Json::from).map_err(|error| malformed(&error))
            }
            FORM => {
                let mut fields = Object::new();
                for (name, value) in form_urlencoded::parse(text.trim().as_bytes()) {
                    xml::add_field(&mut fields, &name, value.into());
                }
                Ok(Json::of(&fields))
            }
            _ => Ok(json_or_text(&text)),
        }
    }

    /// Pictures and sound take the form that MCP gives them, so that they reach a model as what they are.
    fn binary(&self, bytes: &[u8]) -> Option<Value> {
        let media_type = &self.media_type;
        let family = media_type.split('/').next().unwrap_or_default();
        let is_text = family == "text" || media_type.ends_with("json") || media_type.ends_with("xml");
        if is_text || self.charset.is_some() {
            return None;
        }
        let data = || BASE64_STANDARD.encode(bytes);
        if matches!(family, "image" | "audio") {
            return Some(json!({"content": [{"type": family, "mimeType": media_type, "data": data()}]}));
        }
        str::from_utf8(bytes).is_err().then(|| json!({"content_type": media_type, "base64": data()}))
    }
}
