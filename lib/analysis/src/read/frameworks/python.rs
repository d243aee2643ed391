//! Python's `repr` of plain data, such as `{'paid': True}`, as JSON.

use std::iter::Peekable;
use std::str::Chars;

use reach_schemas::Json;

/// The dictionary or list that the whole text is. `None` if it holds anything but literals.
pub(super) fn to_json(text: &str) -> Option<Json> {
    let text = text.trim();
    if !matches!(text.as_bytes(), [b'{', .., b'}'] | [b'[', .., b']']) {
        return None;
    }
    let (mut json, mut rest) = (String::with_capacity(text.len()), text.chars().peekable());
    while let Some(letter) = rest.next() {
        match letter {
            ' ' | '\n' => {}
            '\'' | '"' => json.push_str(Json::of(&string(letter, &mut rest)?).get()),
            '(' => json.push('['),
            // A tuple of one ends in a comma.
            ')' if json.ends_with(',') => json.replace_range(json.len() - 1.., "]"),
            ')' => json.push(']'),
            '{' | '}' | '[' | ']' | ',' | ':' => json.push(letter),
            _ => {
                let mut word = String::from(letter);
                let is_in_word = |letter: &char| letter.is_ascii_alphanumeric() || ".+-".contains(*letter);
                word.extend(std::iter::from_fn(|| rest.next_if(is_in_word)));
                let scalar = match word.as_str() {
                    "True" => "true",
                    "False" => "false",
                    "None" => "null",
                    number => number.parse::<f64>().ok().map(|_| number)?,
                };
                let quote = if rest.peek() == Some(&':') { "\"" } else { "" };
                // The space keeps two words in a row from reading as one.
                json.extend([
                    if json.ends_with(char::is_alphanumeric) { " " } else { "" },
                    quote,
                    scalar,
                    quote,
                ]);
            }
        }
    }
    Json::parse(&json).ok()
}

/// The string literal that a text begins with, and the text after it.
pub(super) fn leading_string(text: &str) -> Option<(String, String)> {
    let mut rest = text.chars().peekable();
    let quote = rest.next().filter(|quote| ['\'', '"'].contains(quote))?;
    Some((string(quote, &mut rest)?, rest.collect()))
}

/// Reads up to the closing quote.
fn string(quote: char, rest: &mut Peekable<Chars<'_>>) -> Option<String> {
    let mut text = String::new();
    loop {
        text.push(match rest.next()? {
            '\\' => match rest.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'x' => code_point(rest, 2)?,
                'u' => code_point(rest, 4)?,
                'U' => code_point(rest, 8)?,
                escaped @ ('\\' | '\'' | '"') => escaped,
                _ => return None,
            },
            letter if letter == quote => return Some(text),
            letter => letter,
        });
    }
}

fn code_point(rest: &mut Peekable<Chars<'_>>, digits: usize) -> Option<char> {
    let number = u32::from_str_radix(&rest.take(digits).collect::<String>(), 16).ok()?;
    Some(char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literals_become_json() {
        let python =
            r#"{'a': [True, None, -1.5e+20], 7: ("it's", ('\x07退\n',)), 'big': 12345678901234567890123}"#;
        let json = r#"{"a":[true,null,-1.5e+20],"7":["it's",["\u0007退\n"]],"big":12345678901234567890123}"#;
        assert_eq!(to_json(python).unwrap().get(), json);
    }

    #[test]
    fn anything_else_stays_text() {
        for text in [
            "{'at': datetime(2027, 1, 1)}",
            "[INFO] done [ok]",
            "{'a', 'b'}",
            "[1 2]",
            "[nan]",
            "{'a}",
            "'a'",
        ] {
            assert_eq!(to_json(text), None, "{text}");
        }
    }
}
