//! CEL expressions. Their names are checked when they load, because CEL itself would wait until they run.

mod arithmetic;
mod shortcut;
mod strict;
mod zones;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::{Context, Env, ExecutionError, IdedExpr, RuntimeOptions, extensions};
use reach_schemas::text::one_line;
use reach_schemas::{Object, Timestamp};
use serde_json::Value;

use crate::ConfigError;
use crate::names::choices;
use shortcut::Shortcut;
pub(crate) use shortcut::Variables;

/// What a policy's `when` and a fact's arguments may read.
pub(crate) const VARIABLES: [&str; 7] = ["args", "facts", "user_id", "agent_id", "role", "scene", "now"];

const MAX_BYTES: usize = 4096;
const MAX_ITERATIONS: u64 = 100_000;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    environment.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    for extension in
        [extensions::strings, extensions::lists, strict::extension, arithmetic::extension, zones::extension]
    {
        let added = environment.add_extension(extension);
        debug_assert!(added.is_ok(), "the extensions are made for the standard library");
    }
    Arc::new(environment)
});

/// Why an expression has no value. The CEL library's own errors quote values, which may be another user's.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum EvaluationError {
    #[error("`{0}` is missing")]
    Missing(String),
    #[error("it took over {0} steps")]
    TooManySteps(u64),
    #[error("`{function}` cannot take that value")]
    BadArgument { function: String },
    #[error("a value has the wrong type or is out of range")]
    BadValue,
    #[error("it gave a {0}, not true or false")]
    NotBoolean(String),
    #[error("its value is not JSON")]
    NotJson,
}

/// A compiled expression, with what it reads.
#[derive(Debug)]
pub(crate) struct Expression {
    tree: IdedExpr,
    shortcut: Option<Shortcut>,
    /// Each variable with the fields selected from it, as in `["facts", "order", "customer"]`.
    pub(crate) reads: BTreeSet<Vec<String>>,
    /// Its string literals.
    pub(crate) literals: Vec<String>,
}

impl Expression {
    pub(crate) fn compile(text: &str, variables: &[&str]) -> Result<Self, ConfigError> {
        if text.len() > MAX_BYTES {
            return Err(ConfigError::new(format!("the expression is longer than {MAX_BYTES} bytes")));
        }
        let program = ENVIRONMENT.compile(text).map_err(|errors| {
            let first = errors.errors.first().map_or("", |error| &error.msg);
            if first.contains("Recursion limit") {
                return ConfigError::new("the expression nests deeper than 96 levels");
            }
            ConfigError::new(format!("this is not a CEL expression: {}", one_line(first, 160)))
        })?;
        let (mut tree, mut survey) = (program.expression().clone(), Survey::default());
        survey.visit(&tree.expr)?;
        zones::apply(&mut tree);
        let Survey { reads, literals, .. } = survey;
        match reads.iter().filter_map(|path| path.first()).find(|name| !variables.contains(&name.as_str())) {
            Some(name) => {
                let known = choices(name, variables.iter().copied());
                Err(ConfigError::new(format!("unknown name `{name}`; {known}")))
            }
            None => Ok(Self { shortcut: Shortcut::of(&tree.expr), tree, reads, literals }),
        }
    }

    /// Makes comparing values of different types an error, and all numbers one type, as a policy's condition needs.
    pub(crate) fn strict(mut self) -> Self {
        strict::apply(&mut self.tree);
        self
    }

    pub(crate) fn uses(&self, variable: &str) -> bool {
        self.fields_of(variable).next().is_some()
    }

    /// The fields that it selects from a variable. `None` stands for the variable as a whole.
    pub(crate) fn fields_of<'a>(&'a self, variable: &'a str) -> impl Iterator<Item = Option<&'a str>> {
        let own = self.reads.iter().filter(move |path| path.first().is_some_and(|name| name == variable));
        own.map(|path| path.get(1).map(String::as_str))
    }

    /// The answer, if it can be had without CEL.
    pub(crate) fn test_quickly(&self, variables: Variables<'_>) -> Option<bool> {
        self.shortcut.as_ref()?.test(variables)
    }

    pub(crate) fn test(&self, bindings: &Bindings) -> Result<bool, EvaluationError> {
        match self.run(bindings)? {
            cel::Value::Bool(answer) => Ok(answer),
            other => Err(EvaluationError::NotBoolean(other.type_of().to_string())),
        }
    }

    pub(crate) fn value(&self, bindings: &Bindings) -> Result<Value, EvaluationError> {
        self.run(bindings)?.json().map_err(|_| EvaluationError::NotJson)
    }

    fn run(&self, bindings: &Bindings) -> Result<cel::Value, EvaluationError> {
        bindings.0.resolve(&self.tree).map_err(|error| match error {
            ExecutionError::NoSuchKey(name) | ExecutionError::UndeclaredReference(name) => {
                EvaluationError::Missing(one_line(&name, 60))
            }
            ExecutionError::IterationBudgetExceeded { limit } => EvaluationError::TooManySteps(limit),
            ExecutionError::FunctionError { function, .. } => EvaluationError::BadArgument { function },
            _ => EvaluationError::BadValue,
        })
    }
}

#[derive(Default)]
struct Survey {
    reads: BTreeSet<Vec<String>>,
    literals: Vec<String>,
    locals: Vec<String>,
}

impl Survey {
    fn visit(&mut self, expression: &Expr) -> Result<(), ConfigError> {
        const TYPES: [&str; 9] =
            ["int", "uint", "double", "bool", "string", "bytes", "list", "map", "null_type"];
        if let Some(path) = path_of(expression) {
            if path.first().is_some_and(|name| !self.locals.contains(name) && !TYPES.contains(&name.as_str()))
            {
                self.reads.insert(path);
            }
            return Ok(());
        }
        match expression {
            Expr::Literal(LiteralValue::String(text)) => self.literals.push(String::from(&**text)),
            Expr::Select(select) => self.visit(&select.operand.expr)?,
            Expr::List(list) => list.elements.iter().try_for_each(|item| self.visit(&item.expr))?,
            Expr::Call(call) => {
                let name = call.func_name.as_str();
                let is_operator = !name.starts_with(|first: char| first.is_ascii_alphabetic());
                if !is_operator && ENVIRONMENT.function(name).is_none() {
                    return Err(ConfigError::new(format!("CEL has no function `{name}`")));
                }
                call.target
                    .as_deref()
                    .into_iter()
                    .chain(&call.args)
                    .try_for_each(|part| self.visit(&part.expr))?;
            }
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        self.visit(&entry.key.expr)?;
                        self.visit(&entry.value.expr)?;
                    }
                }
            }
            Expr::Comprehension(each) => {
                self.visit(&each.iter_range.expr)?;
                let outer = self.locals.len();
                self.locals
                    .extend([&each.iter_var, &each.accu_var].into_iter().chain(&each.iter_var2).cloned());
                for part in [&each.accu_init, &each.loop_cond, &each.loop_step, &each.result] {
                    self.visit(&part.expr)?;
                }
                self.locals.truncate(outer);
            }
            Expr::Literal(_) | Expr::Ident(_) | Expr::Struct(_) | Expr::Unspecified => {}
        }
        Ok(())
    }
}

/// Rewrites every call of a function or an operator in an expression, innermost first.
fn for_each_call(expression: &mut IdedExpr, rewrite: fn(&mut CallExpr)) {
    let visit = |part: &mut IdedExpr| for_each_call(part, rewrite);
    match &mut expression.expr {
        Expr::Call(call) => {
            call.target.as_deref_mut().into_iter().chain(&mut call.args).for_each(visit);
            rewrite(call);
        }
        Expr::Select(select) => visit(&mut select.operand),
        Expr::List(list) => list.elements.iter_mut().for_each(visit),
        Expr::Comprehension(each) => [&mut each.iter_range, &mut each.loop_step].into_iter().for_each(visit),
        Expr::Map(map) => map.entries.iter_mut().for_each(|entry| {
            if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                visit(&mut entry.value);
            }
        }),
        Expr::Literal(_) | Expr::Ident(_) | Expr::Struct(_) | Expr::Unspecified => {}
    }
}

/// The names in `a.b["c"]`.
fn path_of(expression: &Expr) -> Option<Vec<String>> {
    let (parent, field) = match expression {
        Expr::Ident(name) => return Some(vec![name.clone()]),
        Expr::Select(select) => (&select.operand.expr, select.field.as_str()),
        Expr::Call(call) if call.func_name == operators::INDEX => match &call.args.get(1)?.expr {
            Expr::Literal(LiteralValue::String(field)) => (&call.args.first()?.expr, &**field),
            _ => return None,
        },
        _ => return None,
    };
    let mut path = path_of(parent)?;
    path.push(field.into());
    Some(path)
}

/// The values of an expression's variables. One that is left unset makes the expression fail.
pub(crate) struct Bindings(Context<'static, 'static>);

impl Bindings {
    pub(crate) fn new() -> Self {
        Self(Context::with_env(ENVIRONMENT.clone()))
    }

    pub(crate) fn set(&mut self, name: &str, value: &Value) {
        self.0.add_variable_from_value(name, to_cel(value));
    }

    pub(crate) fn set_object(&mut self, name: &str, object: &Object) {
        self.0.add_variable_from_value(name, object_to_cel(object));
    }

    pub(crate) fn set_text(&mut self, name: &str, text: &str) {
        self.0.add_variable_from_value(name, text);
    }

    pub(crate) fn set_time(&mut self, name: &str, time: Timestamp) {
        if let Ok(time) = time.to_string().parse() {
            self.0.add_variable_from_value(name, cel::Value::Timestamp(time));
        }
    }
}

/// Whole numbers become CEL's `int`. Through serde they would be `uint`, and `args.count + 1` an error.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Number(number) => (number.as_i64().map(cel::Value::Int))
            .or_else(|| number.as_u64().map(cel::Value::UInt))
            .or_else(|| number.as_f64().map(cel::Value::Float))
            .unwrap_or(cel::Value::Null),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(object) => object_to_cel(object),
    }
}

fn object_to_cel(object: &Object) -> cel::Value {
    object.iter().map(|(key, value)| (key.as_str(), to_cel(value))).collect::<HashMap<_, _>>().into()
}
