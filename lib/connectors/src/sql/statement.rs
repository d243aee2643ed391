//! One SQL statement with `:name` where an argument is bound.

use reach_schemas::Object;
use serde_json::Value;

use crate::SetupError;
use crate::template::check_declared;

pub(super) struct Statement {
    /// The text before each placeholder, and which of `names` that is.
    slots: Vec<(String, usize)>,
    tail: String,
    names: Vec<String>,
}

impl Statement {
    pub(super) fn parse(sql: &str, declared: &[&str]) -> Result<Self, SetupError> {
        let mut statement = Self { slots: Vec::new(), tail: String::new(), names: Vec::new() };
        let (mut rest, mut has_ended) = (sql, false);
        while !rest.is_empty() {
            let length = token_length(rest).ok_or(SetupError::UnclosedSql)?;
            let (token, after) = rest.split_at_checked(length).unwrap_or((rest, ""));
            rest = after;
            if token.starts_with("--") || token.starts_with("/*") || token.trim().is_empty() {
                statement.tail.push(' ');
            } else if token == ";" {
                has_ended = true;
            } else if has_ended {
                return Err(SetupError::SeveralStatements);
            } else if let Some(name) = token.strip_prefix(':').filter(|name| name.starts_with(starts_name)) {
                check_declared(name, declared)?;
                statement.add_slot(name);
            } else if is_foreign_placeholder(token, rest, declared) {
                return Err(SetupError::ForeignPlaceholder);
            } else {
                statement.tail.push_str(token);
            }
        }
        Ok(statement)
    }

    fn add_slot(&mut self, name: &str) {
        let index = self.names.iter().position(|known| known == name).unwrap_or(self.names.len());
        if index == self.names.len() {
            self.names.push(name.to_owned());
        }
        self.slots.push((std::mem::take(&mut self.tail), index));
    }

    /// The statement, with each placeholder as `placeholder` writes it from its number, counted from 1.
    pub(super) fn text(&self, placeholder: impl Fn(usize) -> String) -> String {
        let slots = self.slots.iter().map(|(before, index)| format!("{before}{}", placeholder(index + 1)));
        slots.chain([self.tail.clone()]).collect()
    }

    /// The values to bind, in order. An argument that was left out is NULL.
    pub(super) fn values<'a>(&'a self, args: &'a Object) -> impl Iterator<Item = &'a Value> {
        self.names.iter().map(|name| args.get(name).unwrap_or(&Value::Null))
    }
}

fn starts_name(letter: char) -> bool {
    letter.is_alphabetic() || letter == '_'
}

/// `$1`, `{name}` and `':name'` would each run without the argument, and give a wrong answer in silence.
fn is_foreign_placeholder(token: &str, rest: &str, declared: &[&str]) -> bool {
    let is_numbered = token == "$" && rest.starts_with(|next: char| next.is_ascii_digit());
    let in_braces = token == "{" && rest.split_once('}').is_some_and(|(name, _)| declared.contains(&name));
    let quoted = token.strip_prefix('\'').map(|text| text.trim_matches(['\'', '%']));
    let in_quotes =
        quoted.and_then(|text| text.strip_prefix(':').or_else(|| text.strip_prefix('{')?.strip_suffix('}')));
    is_numbered || in_braces || in_quotes.is_some_and(|name| declared.contains(&name))
}

/// The length of the word, placeholder, quoted text, comment or single character that starts `sql`.
fn token_length(sql: &str) -> Option<usize> {
    let word = |text: &str| {
        text.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(text.len())
    };
    let closed_by = |from: usize, end: &str| Some(from + sql.get(from..)?.find(end)? + end.len());
    let first = sql.chars().next()?;
    let after_first = sql.get(first.len_utf8()..)?;
    match first {
        '-' if after_first.starts_with('-') => closed_by(2, "\n").or(Some(sql.len())),
        '/' if after_first.starts_with('*') => closed_by(2, "*/"),
        '\'' | '"' | '`' => closed_by(1, sql.get(..1)?),
        'e' | 'E' if after_first.starts_with('\'') => {
            let mut is_escaped = false;
            let is_end = |byte| {
                let was_escaped = is_escaped;
                is_escaped = byte == b'\\' && !was_escaped;
                byte == b'\'' && !was_escaped
            };
            Some(sql.bytes().skip(2).position(is_end)? + 3)
        }
        ':' if after_first.starts_with(':') => Some(2),
        ':' => Some(1 + word(after_first)),
        '$' => match sql.get(..word(after_first) + 2).filter(|tag| tag.ends_with('$')) {
            Some(tag) => closed_by(tag.len(), tag),
            None => Some(1),
        },
        _ => Some(word(sql).max(first.len_utf8())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbered(sql: &str) -> Result<String, SetupError> {
        Statement::parse(sql, &["id", "备注"]).map(|statement| statement.text(|number| format!("${number}")))
    }

    #[test]
    fn only_real_placeholders_are_numbered() {
        let sql = r#"select :备注, :id::int, 'it''s :x;', E'\':x', ":x", $q$ :x; $q$, a[1:2] /* :x */ where b = :id; -- :x"#;
        let expected =
            r#"select $1, $2::int, 'it''s :x;', E'\':x', ":x", $q$ :x; $q$, a[1:2]   where b = $2"#;
        assert_eq!(numbered(sql).unwrap().trim_end(), expected);
    }

    #[test]
    fn mistakes_are_found_at_load() {
        for (sql, problem) in [
            ("select 1; drop table t", "more than one"),
            ("select :ids", "not one of its parameters"),
            ("select $1", "written :name"),
            ("select {id}", "written :name"),
            ("select a like '%:id%'", "written :name"),
            ("select 'open", "never closes"),
        ] {
            assert!(numbered(sql).unwrap_err().to_string().contains(problem), "{sql}");
        }
    }
}
