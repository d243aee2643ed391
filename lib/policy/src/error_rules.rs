//! `errors_when` in `reach.yaml`: a team's own shapes of a result that is an error.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde_json::Value;

use crate::config::{ConfigError, Names};
use crate::expression::{Bindings, Expression};

/// One CEL expression on `tool` and `result`, or a list of them.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct ErrorRules(Arc<[Expression]>);

impl ErrorRules {
    /// Whether any of them holds. One that fails does not: `result.code > 0` is asked of results with no `code` too.
    pub fn hold(&self, tool: &str, result: &Value) -> bool {
        let mut bindings = Bindings::new();
        bindings.set_text("tool", tool);
        bindings.set("result", result);
        self.0.iter().any(|rule| rule.test(&bindings).unwrap_or(false))
    }
}

impl TryFrom<Value> for ErrorRules {
    type Error = ConfigError;

    fn try_from(written: Value) -> Result<Self, ConfigError> {
        let texts = match Names::deserialize(written) {
            Ok(Names::One(text)) => vec![text],
            Ok(Names::Many(texts)) => texts,
            Err(_) => {
                return Err(ConfigError::new(
                    "expected an expression such as `result.code != 0`, or a list of them",
                ));
            }
        };
        texts
            .iter()
            .map(|text| Expression::compile(text, &["tool", "result"]))
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl fmt::Debug for ErrorRules {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} rules", self.0.len())
    }
}

impl JsonSchema for ErrorRules {
    fn schema_name() -> Cow<'static, str> {
        "ErrorRules".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<Names>()
    }
}
