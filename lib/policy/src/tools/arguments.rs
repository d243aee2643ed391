//! Arguments put under their declared names and checked, with messages that a model can act on.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use reach_schemas::Object;
use reach_schemas::event::{Change, ChangeKind};
use reach_schemas::text::one_line;
use serde_json::Value;

use super::Tool;
use super::schema::{Shape, type_name};
use crate::names::{choices, fold_name, same_name, suggest};

const MAX_PROBLEMS: usize = 8;
const MAX_NAME_CHARS: usize = 60;

/// Why a call does not fit its tool, and what would.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidArguments(String);

/// Why an argument cannot be put under its declared name.
#[derive(Debug, thiserror::Error)]
enum SpellingError {
    #[error("`{sent}` could mean `{one}` or `{other}`")]
    Ambiguous { sent: String, one: String, other: String },
    #[error("`{0}` is given twice, in different spellings; send it once")]
    GivenTwice(String),
}

impl Tool {
    /// The declared spelling of an operation, or the tool's first if none is asked for.
    pub fn operation(&self, asked: Option<&str>) -> Result<Option<&str>, InvalidArguments> {
        let declared = || self.spec.operations.iter().map(String::as_str);
        let Some(asked) = asked else { return Ok(declared().next()) };
        declared().find(|name| same_name(name, asked)).map(Some).ok_or_else(|| {
            let shown = one_line(asked, MAX_NAME_CHARS);
            InvalidArguments(format!(
                "{} has no operation `{shown}`; {}",
                self.name,
                choices(asked, declared())
            ))
        })
    }

    /// Renames `orderId` and `OrderID` to the declared `order_id`, at any depth, and fills in the defaults
    /// of `parameters`. Two spellings of one argument are refused: policy must see what the tool will get.
    pub fn normalise(&self, args: &mut Object) -> Result<Vec<Change>, InvalidArguments> {
        let mut changes = Vec::new();
        let is_plain = |(name, value): (&String, &Value)| {
            !value.is_object() && !value.is_array() && self.arguments.contains(name)
        };
        if !args.iter().all(is_plain) {
            rename_fields(self.shape(), args, "", &mut changes)
                .map_err(|error| self.invalid(&error.to_string()))?;
        }
        for (name, parameter) in self.spec.parameters.iter().flatten() {
            if let Some(default) = parameter.default.as_ref().filter(|_| !args.contains_key(name)) {
                args.insert(name.clone(), default.clone());
                changes.push(Change { kind: ChangeKind::Defaulted, field: name.clone(), was: None });
            }
        }
        Ok(changes)
    }

    /// Checks arguments against the schema. The message quotes no value, so it leaks none.
    pub fn validate(&self, args: &Object) -> Result<(), InvalidArguments> {
        self.validate_value(&Value::Object(args.clone()))
    }

    /// The same for a caller that already holds the arguments as a value, which saves a copy.
    pub fn validate_value(&self, args: &Value) -> Result<(), InvalidArguments> {
        if self.validator.is_valid(args) {
            return Ok(());
        }
        let problems = self.validator.iter_errors(args).take(MAX_PROBLEMS).map(|error| self.describe(&error));
        Err(self.invalid(&problems.collect::<Vec<_>>().join("; ")))
    }

    fn invalid(&self, problem: &str) -> InvalidArguments {
        let shape = self.shape();
        let signature = shape.fields().map(|(name, field)| {
            let types = Some(field.types().join(" or ")).filter(|types| !types.is_empty());
            let need = if shape.requires(name) { "required" } else { "optional" };
            format!("{name} ({}, {need})", types.as_deref().unwrap_or("any"))
        });
        let signature = one_line(&signature.collect::<Vec<_>>().join(", "), 1000);
        let takes = if signature.is_empty() { "no named arguments" } else { &signature };
        InvalidArguments(format!("Invalid arguments for {}: {problem}. It takes {takes}.", self.name))
    }

    fn describe(&self, error: &ValidationError<'_>) -> String {
        let steps: Vec<String> = error.instance_path().segments().map(|step| step.to_string()).collect();
        let shape =
            steps.iter().try_fold(self.shape(), |shape, step| shape.field(step).or_else(|| shape.items()));
        let named = |field: Option<&str>| {
            let path = steps.iter().map(String::as_str).chain(field).collect::<Vec<_>>().join(".");
            if path.is_empty() {
                "the payload".into()
            } else {
                format!("`{}`", one_line(&path, MAX_NAME_CHARS))
            }
        };
        let types = shape.map(Shape::types).unwrap_or_default().join(" or ");
        match error.kind() {
            ValidationErrorKind::Required { property } => format!("{} is missing", named(property.as_str())),
            ValidationErrorKind::Type { .. } if !types.is_empty() => {
                format!("{} must be of type {types}, not {}", named(None), type_name(error.instance()))
            }
            ValidationErrorKind::Enum { options } => {
                format!("{} must be one of {}", named(None), one_line(&options.to_string(), 400))
            }
            ValidationErrorKind::AdditionalProperties { unexpected } => {
                let unknown = unexpected.iter().take(MAX_PROBLEMS).map(|name| {
                    let declared = shape.into_iter().flat_map(Shape::fields).map(|(name, _)| name);
                    let hint = suggest(name, declared).map(|meant| format!(" (did you mean `{meant}`?)"));
                    format!("{} is not an argument{}", named(Some(name)), hint.unwrap_or_default())
                });
                unknown.collect::<Vec<_>>().join("; ")
            }
            _ => one_line(&error.masked_with(named(None)).to_string(), 400),
        }
    }
}

fn rename_within(
    shape: Shape<'_>,
    value: &mut Value,
    at: &str,
    changes: &mut Vec<Change>,
) -> Result<(), SpellingError> {
    match (value, shape.items()) {
        (Value::Object(fields), _) => rename_fields(shape, fields, at, changes),
        (Value::Array(items), Some(each)) => (items.iter_mut())
            .filter(|item| item.is_object() || item.is_array())
            .try_for_each(|item| rename_within(each, item, at, changes)),
        _ => Ok(()),
    }
}

fn rename_fields(
    shape: Shape<'_>,
    object: &mut Object,
    at: &str,
    changes: &mut Vec<Change>,
) -> Result<(), SpellingError> {
    let declared: Vec<_> = shape.fields().map(|(name, shape)| (name, fold_name(name), shape)).collect();
    if declared.is_empty() {
        return Ok(());
    }
    let mut renamed = Object::with_capacity(object.len());
    for (sent, value) in object.iter_mut() {
        let folded = fold_name(sent);
        let mut alike = declared.iter().filter(|(_, name, _)| *name == folded);
        let exact = declared.iter().find(|(name, ..)| name == sent);
        let Some((name, _, field)) = exact.or_else(|| alike.next()) else {
            renamed.insert(sent.clone(), value.take());
            continue;
        };
        let shown = || one_line(sent, MAX_NAME_CHARS);
        if let Some((other, ..)) = alike.find(|(other, ..)| exact.is_none() && other != name) {
            return Err(SpellingError::Ambiguous {
                sent: shown(),
                one: format!("{at}{name}"),
                other: format!("{at}{other}"),
            });
        }
        let path = format!("{at}{name}");
        rename_within(*field, value, &format!("{path}."), changes)?;
        if renamed.insert((*name).into(), value.take()).is_some() {
            return Err(SpellingError::GivenTwice(path));
        }
        if exact.is_none() && !changes.iter().any(|change| change.field == path) {
            changes.push(Change { kind: ChangeKind::Renamed, field: path, was: Some(shown().into()) });
        }
    }
    *object = renamed;
    Ok(())
}
