//! Tools: what each takes, how much harm it can do, and what must be read before it runs.

mod arguments;
mod catalogue;
mod file;
mod lookups;
pub(crate) mod schema;
mod spec;
mod summary;
mod vendor;

use reach_schemas::text::one_line;
use reach_schemas::{Object, Risk};
use serde_json::{Value, json};

use crate::ConfigError;
use crate::config::Origin;
use crate::expression::Expression;
use crate::names::choices;
pub use arguments::InvalidArguments;
pub use catalogue::{Catalogue, UnknownTool};
pub use file::ToolsFile;
pub(crate) use file::ToolsYaml;
pub use lookups::{Fact, LookupError, Poll};
use schema::Shape;
pub use spec::{FactSpec, Parameter, ParameterType, PollSpec, RetryPolicy, Returns, ToolSpec};
pub use summary::{Summary, Top};

const MAX_NAME_BYTES: usize = 256;

/// A tool whose definition has been checked and compiled.
#[derive(Debug)]
pub struct Tool {
    name: String,
    vendor_name: String,
    spec: ToolSpec,
    risk: Risk,
    schema: Value,
    validator: jsonschema::Validator,
    arguments: Vec<String>,
    /// It declares no arguments and refuses none.
    takes_anything: bool,
    facts: Vec<Fact>,
    poll: Option<Poll>,
    error_when: Option<Expression>,
    origin: Origin,
}

impl Tool {
    /// Checks a tool that was defined in code.
    pub fn new(spec: ToolSpec) -> Result<Self, ConfigError> {
        let name = spec.full_name();
        Self::compile(spec, Origin::default())
            .map_err(|error| ConfigError { message: format!("tool `{name}`: {}", error.message), ..error })
    }

    pub(crate) fn compile(spec: ToolSpec, origin: Origin) -> Result<Self, ConfigError> {
        let name = spec.full_name();
        let is_word = |part: &str| !part.is_empty() && !part.contains(|c: char| c.is_control() || c == '*');
        if name.len() > MAX_NAME_BYTES || !name.split('.').all(is_word) {
            let help = format!("give it a `name` of at most {MAX_NAME_BYTES} bytes, such as `refund`");
            return Err(origin.error_at(&["name"], format!("`{name}` cannot name a tool")).with_help(help));
        }
        let schema = schema_of(&spec, &origin)?;
        let validator = jsonschema::options().offline().build(&schema).map_err(|error| {
            let steps: Vec<String> = error.instance_path().segments().map(|step| step.to_string()).collect();
            let (key, skipped) = if spec.parameters.is_some() { ("parameters", 1) } else { ("schema", 0) };
            let path: Vec<&str> =
                [key].into_iter().chain(steps.iter().skip(skipped).map(String::as_str)).collect();
            let problem = one_line(&error.to_string(), 300);
            origin.error_at(&path, format!("not a valid JSON Schema at #/{}: {problem}", steps.join("/")))
        })?;
        let error_when = spec.error_when.as_deref().map(|text| Expression::compile(text, &["result"]));
        let tool = Self {
            vendor_name: vendor::vendor_name(&name),
            risk: spec.risk.unwrap_or_else(|| risk_of_method(spec.method.as_deref())),
            arguments: Shape::of(&schema).fields().map(|(name, _)| name.into()).collect(),
            takes_anything: Shape::of(&schema).is_unspecified(),
            facts: Fact::in_order(&spec.facts, &origin)?,
            poll: spec.poll.as_ref().map(|poll| Poll::compile(poll, &origin)).transpose()?,
            error_when: error_when.transpose().map_err(|error| origin.place(&["error_when"], error))?,
            name,
            spec,
            schema,
            validator,
            origin,
        };
        tool.check_argument_names()?;
        Ok(tool)
    }

    fn check_argument_names(&self) -> Result<(), ConfigError> {
        let in_paths = self.spec.paths.iter().map(|name| (vec!["paths"], name.as_str()));
        let in_facts = (self.facts.iter())
            .flat_map(|fact| fact.reads("args").flatten().map(|name| (vec!["facts", &fact.name], name)));
        match in_paths.chain(in_facts).find(|(_, name)| !self.takes(name)) {
            None => Ok(()),
            Some((path, name)) => Err(self
                .error_at(&path, format!("{} has no argument `{name}`", self.name))
                .with_help(choices(name, self.argument_names()))),
        }
    }

    /// The name that it is called by, such as `order.refund`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its definition, as written.
    pub fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    /// Whether it may accept work and give the result later, by a poll or a callback.
    pub fn finishes_later(&self) -> bool {
        self.poll.is_some() || self.spec.callback || self.spec.subject.is_some()
    }

    /// How much harm it can do.
    pub fn risk(&self) -> Risk {
        self.risk
    }

    /// The JSON Schema of its arguments.
    pub fn schema(&self) -> &Value {
        &self.schema
    }

    /// The arguments that it declares.
    pub fn argument_names(&self) -> Vec<&str> {
        self.arguments.iter().map(String::as_str).collect()
    }

    /// The reads to make before deciding, in the order to make them.
    pub fn facts(&self) -> &[Fact] {
        &self.facts
    }

    /// How to learn that work which it accepted is done.
    pub fn poll(&self) -> Option<&Poll> {
        self.poll.as_ref()
    }

    /// The file paths among a call's arguments, as sent.
    pub fn paths_in<'a>(&self, args: &'a Object) -> Vec<&'a str> {
        let values = self.spec.paths.iter().filter_map(|name| args.get(name));
        values.flat_map(as_list).filter_map(Value::as_str).collect()
    }

    /// Whether `error_when` calls this result a failure.
    pub fn reports_error(&self, result: &Value) -> bool {
        self.error_when.as_ref().is_some_and(|expression| lookups::holds_of_result(expression, result))
    }

    /// Its declared summary of a result, if the result holds a list. Remove hidden fields first.
    pub fn summarise(&self, result: &Value) -> Option<Value> {
        self.spec.summary.as_ref()?.of(result)
    }

    /// A mistake at one of its keys, underlined in its file if it has one.
    pub fn error_at(&self, path: &[&str], message: impl Into<String>) -> ConfigError {
        self.origin.error_at(path, message)
    }

    pub(crate) fn shape(&self) -> Shape<'_> {
        Shape::of(&self.schema)
    }

    pub(crate) fn takes(&self, argument: &str) -> bool {
        self.takes_anything || self.arguments.iter().any(|name| name == argument)
    }

    /// Whether the facts or the paths would be other ones if this argument changed.
    pub(crate) fn looks_up_by(&self, argument: &str) -> bool {
        self.spec.paths.iter().any(|name| name == argument)
            || self
                .facts
                .iter()
                .flat_map(|fact| fact.reads("args"))
                .any(|read| read.is_none_or(|n| n == argument))
    }
}

/// The items of a list, or any other value alone.
pub fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

pub(crate) fn risk_of_method(method: Option<&str>) -> Risk {
    match method.map(str::to_ascii_uppercase).as_deref() {
        Some("GET") => Risk::Read,
        Some("DELETE") => Risk::Dangerous,
        _ => Risk::Write,
    }
}

fn schema_of(spec: &ToolSpec, origin: &Origin) -> Result<Value, ConfigError> {
    let mut schema = match (&spec.parameters, &spec.schema, &spec.schema_ref) {
        (Some(parameters), None, None) => return Ok(schema::from_parameters(parameters)),
        (None, None, None) => json!({}),
        (None, Some(schema), _) => schema.clone(),
        (None, None, Some(_)) => return Err(origin.error_at(&[], "`schema_ref` works only in tools.yaml")),
        (Some(_), ..) => {
            return Err(origin.error_at(&["parameters"], "give `parameters` or a schema, not both"));
        }
    };
    schema::modernise(&mut schema);
    let kind = schema.as_object_mut().map(|keywords| keywords.entry("type").or_insert("object".into()));
    if !kind.is_some_and(|kind| as_list(kind).iter().any(|kind| kind == "object")) {
        return Err(
            origin.error_at(&["schema", "type"], "the schema of the arguments must have `type: object`")
        );
    }
    if schema.get("properties").is_none() {
        // Some model vendors refuse a schema without it.
        schema["properties"] = json!({});
    }
    Ok(schema)
}
