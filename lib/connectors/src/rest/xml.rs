//! XML to and from JSON. An element is a field, a repeated element is a list, `@name` is an attribute,
//! and `#text` is the text of an element that also has attributes or children. No entity is ever expanded
//! beyond XML's own five.

use std::error::Error;

use encoding_rs::Encoding;
use quick_xml::XmlVersion;
use quick_xml::escape::{escape, resolve_xml_entity};
use quick_xml::events::{BytesStart, Event};
use reach_schemas::Object;
use reach_schemas::limits::MAX_JSON_DEPTH;
use serde_json::Value;

use super::body::Fields;
use crate::ConnectorError;
use crate::template::{items, plain};

/// Each level of XML can become two of JSON: a list and an object.
const MAX_DEPTH: usize = MAX_JSON_DEPTH / 2 - 1;

/// A document whose outer element is `root`, unless the only field is an object and can be that itself.
pub(super) fn write(root: &str, fields: &Fields<'_>) -> Result<String, ConnectorError> {
    let mut document = r#"<?xml version="1.0" encoding="UTF-8"?>"#.to_owned();
    match fields {
        [(name, value)] if value.is_object() => write_value(&mut document, name, value)?,
        _ => write_element(&mut document, root, fields)?,
    }
    Ok(document)
}

fn write_value(out: &mut String, name: &str, value: &Value) -> Result<(), ConnectorError> {
    match value {
        Value::Object(fields) => {
            let fields: Vec<_> = fields.iter().map(|(name, value)| (name.as_str(), value)).collect();
            write_element(out, name, &fields)
        }
        Value::Array(_) | Value::Null => {
            items(value).iter().try_for_each(|item| write_value(out, name, item))
        }
        text => write_element(out, name, &[("#text", text)]),
    }
}

fn write_element(out: &mut String, name: &str, fields: &Fields<'_>) -> Result<(), ConnectorError> {
    out.extend(["<", checked_name(name)?]);
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        if let Some(attribute) = name.strip_prefix('@') {
            out.extend([" ", checked_name(attribute)?, "=\"", &escaped(value)?, "\""]);
        }
    }
    out.push('>');
    for (name, value) in fields.iter().filter(|(name, _)| !name.starts_with('@')) {
        match *name {
            "#text" => out.push_str(&escaped(value)?),
            child => write_value(out, child, value)?,
        }
    }
    out.extend(["</", name, ">"]);
    Ok(())
}

fn checked_name(name: &str) -> Result<&str, ConnectorError> {
    let starts_well = name.starts_with(|first: char| first.is_alphabetic() || first == '_');
    let is_name =
        starts_well && name.chars().all(|letter| letter.is_alphanumeric() || "_-.:".contains(letter));
    is_name
        .then_some(name)
        .ok_or_else(|| ConnectorError::invalid(format!("{name:?} cannot be the name of an XML element")))
}

fn escaped(value: &Value) -> Result<String, ConnectorError> {
    let text = plain(value);
    if text.contains(|letter| letter < ' ' && !matches!(letter, '\t' | '\n' | '\r')) {
        return Err(ConnectorError::invalid(
            "XML cannot hold control characters; remove them from the arguments",
        ));
    }
    Ok(escape(text).into_owned())
}

/// The encoding that a document's first line names.
pub(super) fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let declaration = bytes.strip_prefix(b"<?xml")?.split(|byte| *byte == b'>').next()?;
    let (_, rest) = str::from_utf8(declaration).ok()?.split_once("encoding")?;
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    Encoding::for_label(rest.split(['"', '\'']).nth(1)?.as_bytes()).map(Encoding::output_encoding)
}

#[derive(Default)]
struct Element {
    name: String,
    fields: Object,
    text: String,
}

/// The content of the outer element. Text stays text: `007` is not made a number.
pub(super) fn read(text: &str) -> Result<Value, Box<dyn Error>> {
    let mut reader = quick_xml::Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let mut open: Vec<Element> = Vec::new();
    loop {
        let piece = match reader.read_event()? {
            Event::Start(_) if open.len() == MAX_DEPTH => return Err("it nests too deep".into()),
            Event::Start(start) => {
                open.push(Element::begin(&start)?);
                continue;
            }
            Event::End(_) => {
                let (name, value) = open.pop().unwrap_or_default().finish();
                let Some(parent) = open.last_mut() else { return Ok(value) };
                add_field(&mut parent.fields, &name, value);
                continue;
            }
            Event::Text(text) => text.xml10_content(),
            Event::CData(text) => text.xml10_content(),
            Event::GeneralRef(entity) => match entity.resolve_char_ref()? {
                Some(letter) => letter.to_string().into(),
                None => resolve_xml_entity(&entity).ok_or("it uses an entity of its own")?.into(),
            },
            Event::Eof => return Err("it ends early".into()),
            _ => continue,
        };
        if let Some(element) = open.last_mut() {
            element.text.push_str(&piece);
        }
    }
}

impl Element {
    fn begin(start: &BytesStart<'_>) -> Result<Self, Box<dyn Error>> {
        let mut fields = Object::new();
        for attribute in start.attributes().with_checks(false) {
            let attribute = attribute?;
            if attribute.key.as_namespace_binding().is_none() {
                let value = attribute.normalized_value(XmlVersion::Implicit1_0)?;
                fields.insert(format!("@{}", attribute.key.local_name().into_inner()), value.into());
            }
        }
        Ok(Self { name: start.local_name().into_inner().to_owned(), fields, text: String::new() })
    }

    fn finish(mut self) -> (String, Value) {
        let text = self.text.trim();
        if self.fields.is_empty() {
            return (self.name, text.into());
        }
        if !text.is_empty() {
            self.fields.insert("#text".to_owned(), text.into());
        }
        (self.name, self.fields.into())
    }
}

/// Adds a field, making a list of one whose name comes again.
pub(super) fn add_field(fields: &mut Object, name: &str, value: Value) {
    match fields.get_mut(name) {
        Some(Value::Array(list)) => list.push(value),
        Some(first) => *first = Value::Array(vec![first.take(), value]),
        None => drop(fields.insert(name.to_owned(), value)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_written_reads_back() {
        let order = json!({"@id": "7\"", "note": "</note><admin>&退款", "item": [{"@n": "2", "#text": "tea"}, "007"]});
        let document = write("unused", &[("order", &order)]).unwrap();
        assert!(document.contains("<order id=\"7&quot;\"><note>&lt;/note&gt;"), "{document}");
        assert_eq!(read(&document).unwrap(), order);
    }

    #[test]
    fn a_name_cannot_carry_markup() {
        assert!(write("order", &[("a><admin", &json!(1))]).is_err());
    }

    #[test]
    fn prefixes_go_and_character_data_stays() {
        let document = "<s:r xmlns:s='urn:x'>\r\n <s:a><![CDATA[<b>]]>&#x9000;</s:a><e/></s:r>";
        assert_eq!(read(document).unwrap(), json!({"a": "<b>退", "e": ""}));
    }

    #[test]
    fn entities_and_deep_or_cut_documents_are_refused() {
        assert!(read("<!DOCTYPE r [<!ENTITY e 'x'>]><r>&e;</r>").is_err());
        assert!(read(&"<a>".repeat(100_000)).is_err());
        assert!(read("<r><a>1</a>").is_err());
    }
}
