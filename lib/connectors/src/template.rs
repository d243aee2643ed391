//! Operator's text with `{name}` where an argument goes. Each connector escapes the values its own way.

use std::borrow::Cow;

use reach_schemas::Object;
use reach_schemas::json::exact;
use serde_json::Value;

use super::{ConnectorError, SetupError};

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Template {
    /// Each placeholder's name, after the text that comes before it.
    slots: Vec<(String, String)>,
    tail: String,
}

impl Template {
    /// `{{name}}` is the text `{name}`. Any other brace, and a shell's `${name}`, stands for itself.
    pub(super) fn parse(text: &str, declared: &[&str]) -> Result<Self, SetupError> {
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter))
        };
        let (mut slots, mut literal, mut rest) = (Vec::new(), String::new(), text);
        while let Some((before, opened)) = rest.split_once('{') {
            literal.push_str(before);
            let closed = opened.split_once('}').filter(|(name, _)| is_name(name) || declared.contains(name));
            let Some((name, after)) = closed.filter(|_| !before.ends_with('$')) else {
                literal.push('{');
                rest = opened;
                continue;
            };
            if let Some(after) = after.strip_prefix('}').filter(|_| literal.ends_with('{')) {
                literal.push_str(name);
                literal.push('}');
                rest = after;
                continue;
            }
            check_declared(name, declared)?;
            slots.push((std::mem::take(&mut literal), name.to_owned()));
            rest = after;
        }
        Ok(Self { slots, tail: literal + rest })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.slots.iter().map(|(_, name)| name.as_str())
    }

    /// The text before the first placeholder.
    pub(super) fn head(&self) -> &str {
        self.slots.first().map_or(&self.tail, |(before, _)| before)
    }

    /// Whether the call gives every argument that this names.
    pub(super) fn is_filled_by(&self, args: &Object) -> bool {
        self.names().all(|name| args.get(name).is_some_and(|value| !value.is_null()))
    }

    /// Fills in the arguments. `write` appends one value to the text so far, or says what is wrong with it.
    pub(super) fn render(
        &self,
        args: &Object,
        write: impl Fn(&mut String, &str) -> Result<(), &'static str>,
    ) -> Result<String, ConnectorError> {
        let mut text = String::new();
        for (before, name) in &self.slots {
            text.push_str(before);
            let value = args.get(name).filter(|value| !value.is_null()).ok_or("is required");
            value
                .and_then(|value| write(&mut text, &plain(value)))
                .map_err(|problem| ConnectorError::invalid(format!("the argument `{name}` {problem}")))?;
        }
        Ok(text + &self.tail)
    }
}

pub(super) fn check_declared(name: &str, declared: &[&str]) -> Result<(), SetupError> {
    match declared {
        _ if declared.contains(&name) => Ok(()),
        [] => Err(SetupError::NoParameters(name.into())),
        _ => Err(SetupError::UnknownParameter { name: name.into(), declared: declared.join(", ") }),
    }
}

/// A string's characters, or any other value's JSON.
pub(crate) fn plain(value: &Value) -> Cow<'_, str> {
    let text = exact::digits(value).or(value.as_str());
    text.map_or_else(|| exact::to_json(value).to_string().into(), Cow::Borrowed)
}

/// The items of a list, nothing for null, and any other value alone.
pub(super) fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        single => std::slice::from_ref(single),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_names_in_single_braces_are_replaced() {
        let template = Template::parse(r#"{a}/{{a}} ${HOME} {"n":{b}} { x }"#, &["a", "b"]).unwrap();
        let args = json!({"a": "{b}", "b": 7});
        let text = template.render(args.as_object().unwrap(), |text, value| {
            text.push_str(value);
            Ok(())
        });
        assert_eq!(text.unwrap(), r#"{b}/{a} ${HOME} {"n":7} { x }"#);
    }

    #[test]
    fn a_misspelt_name_lists_the_real_ones() {
        let problem = Template::parse("/orders/{orderid}", &["order_id"]).unwrap_err();
        assert_eq!(problem.to_string(), "`orderid` is not one of its parameters (order_id)");
    }
}
