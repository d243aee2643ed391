//! SQL in which users' text is always a parameter.
//!
//! Parameters are filled in here, and not by ClickHouse. The client sends a query that has server-side
//! parameters as a form, and ClickHouse holds each field of a form, the SQL included, to 128 KiB.

use clickhouse::Client;
use clickhouse::query::Query;
use reach_schemas::Json;

use crate::store::{any_of, leaf_is_in, spilling, string_literal};

/// The payload, in a form that ClickHouse's JSON functions can read. They take one number beyond 64 bits, or
/// half a surrogate pair, as a fault of the whole document, which would hide its record from every filter.
pub(super) const JSON: &str = r#"if(isValidJSON(payload), payload, arrayStringConcat(arrayMap(
    token -> if(match(token, '^[-0-9]([0-9]{18,}$|.*[eE])'), concat('"', token, '"'),
        replaceRegexpAll(token, '\\\\u[dD][89a-fA-F]', '\\\\uFF')),
    extractAll(payload, '("([^"\\\\]|\\\\.)*"|[-0-9][-+.0-9eE]*|[^-"0-9]+)'))))"#;

/// The parameters of one or more statements. Each method returns the SQL that stands for its value.
#[derive(Debug, Clone, Default)]
pub(super) struct Params {
    texts: Vec<String>,
}

impl Params {
    pub(super) fn text(&mut self, text: impl Into<String>) -> String {
        self.texts.push(text.into());
        format!("{{p{}:String}}", self.texts.len() - 1)
    }

    /// An array of texts.
    pub(super) fn list(&mut self, texts: &[String]) -> String {
        format!("JSONExtract({}, 'Array(String)')", self.text(Json::of(texts).get()))
    }

    /// A SQL predicate for the rows with these leaves of these logs.
    pub(super) fn leaves(&mut self, by_log: impl IntoIterator<Item = (String, Vec<u64>)>) -> String {
        any_of(by_log.into_iter().map(|(log, mut leaves)| {
            leaves.sort_unstable();
            format!("(log = {} AND {})", self.text(log), leaf_is_in(&leaves.into_iter().collect()))
        }))
    }

    /// The text at a path in the payload: a string's characters, or any other value's JSON. Empty if absent.
    pub(super) fn value_at(&mut self, path: &[impl AsRef<str>]) -> String {
        let steps = path.iter().map(|step| {
            let step = step.as_ref();
            match step.strip_prefix('[').and_then(|index| index.strip_suffix(']')?.parse::<u32>().ok()) {
                Some(index) => (u64::from(index) + 1).to_string(),
                None => self.text(step),
            }
        });
        format!("JSONExtractString({JSON}, {})", steps.collect::<Vec<_>>().join(", "))
    }

    pub(super) fn query(&self, client: &Client, sql: &str) -> Query {
        spilling(client.query(&self.fill_in(sql)))
            // Lists of leaves are written out.
            .with_setting("max_query_size", "1073741824")
            .with_setting("max_ast_elements", "10000000")
            .with_setting("max_expanded_ast_elements", "10000000")
    }

    /// Replaces each placeholder with its text. What has been filled in is never read again.
    fn fill_in(&self, sql: &str) -> String {
        let mut pieces = sql.split("{p");
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let parameter = piece
                .split_once(":String}")
                .and_then(|(index, rest)| Some((self.texts.get(index.parse::<usize>().ok()?)?, rest)));
            match parameter {
                Some((text, rest)) => filled.extend([&string_literal(text), rest]),
                None => filled.extend(["{p", piece]),
            }
        }
        filled
    }
}

/// A SQL predicate for the rows that have this user or session, and for those of their traces that have none: a span
/// often leaves that to its root.
pub(super) fn belongs_to(column: &str, value: &str) -> String {
    format!("({} AND {})", in_traces_of(column, value), names_this_or_no(column, value))
}

pub(super) fn names_this_or_no(column: &str, value: &str) -> String {
    format!("({column} = {value} OR {})", names_no(column))
}

pub(super) fn in_traces_of(column: &str, value: &str) -> String {
    format!("trace_id GLOBAL IN (SELECT trace_id FROM events WHERE {column} = {value})")
}

/// A SQL predicate for the rows that never had a user or session, unlike those that lost theirs to an erasure.
pub(super) fn names_no(column: &str) -> String {
    format!("({column} = '' AND length(identity_seal) = 16)")
}

/// An instant, held within what the columns can store.
pub(super) fn instant(time: reach_schemas::Timestamp) -> String {
    format!("fromUnixTimestamp64Nano(toInt64({}), 'UTC')", time.as_nanosecond().clamp(0, i64::MAX.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_never_read_as_sql_or_as_a_placeholder() {
        let mut params = Params::default();
        let sql = format!("{} {{page}} {}", params.text("{p1:String}"), params.text("a'\\?é"));
        assert_eq!(params.fill_in(&sql), r"'\x7Bp1\x3AString\x7D' {page} 'a\x27\x5C\x3F\xC3\xA9'");
    }
}
