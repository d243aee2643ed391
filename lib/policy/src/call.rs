//! A call, as the evaluator sees it.

use std::cell::RefCell;

use compact_str::CompactString;
use reach_schemas::{Object, Timestamp};

use crate::expression::{Bindings, Expression, VARIABLES, Variables};
use crate::names::{fold_name, same_name};
use crate::{Fact, LookupError, Tool};

/// Who is calling. None of it comes from a model.
#[derive(Debug, Clone, Copy, Default)]
pub struct Principal<'a> {
    /// The agent.
    pub agent_id: &'a str,
    /// The role that it acts in.
    pub role: &'a str,
    /// The situation that it is working in.
    pub scene: Option<&'a str>,
    /// The user that it acts for.
    pub user_id: Option<&'a str>,
}

impl<'a> Principal<'a> {
    pub(crate) const FIELDS: [&'static str; 4] = ["user_id", "agent_id", "role", "scene"];

    /// One of [`Self::FIELDS`]. Empty text counts as missing.
    pub(crate) fn field(&self, name: &str) -> Option<&'a str> {
        let value = match name {
            "user_id" => self.user_id,
            "agent_id" => Some(self.agent_id),
            "role" => Some(self.role),
            "scene" => self.scene,
            _ => None,
        };
        value.filter(|text| !text.is_empty())
    }
}

/// The whole input of a decision.
#[derive(Debug, Clone, Copy)]
pub struct ProposedCall<'a> {
    /// The tool.
    pub tool: &'a Tool,
    /// Who is calling.
    pub caller: Principal<'a>,
    /// One of the tool's operations; by default its first.
    pub operation: Option<&'a str>,
    /// The arguments, under their declared names.
    pub args: &'a Object,
    /// The result of each of the tool's facts, by name.
    pub facts: &'a Object,
    /// What [`Tool::paths_in`] found, made absolute and with links followed.
    pub paths: &'a [String],
    /// The time.
    pub now: Timestamp,
}

impl<'a> ProposedCall<'a> {
    pub(crate) fn variables(&self) -> Variables<'a> {
        Variables { args: self.args, facts: self.facts, user_id: self.caller.field("user_id") }
    }
}

/// A call, with what many conditions would otherwise each work out.
pub(crate) struct Input<'a> {
    pub(crate) call: ProposedCall<'a>,
    pub(crate) role: CompactString,
    pub(crate) scene: Option<CompactString>,
    /// CEL's copies of the values, each made when an expression first reads it.
    bound: RefCell<Option<Box<Bound>>>,
}

/// The bindings so far, and which of [`VARIABLES`] are among them.
type Bound = (Bindings, [bool; VARIABLES.len()]);

impl<'a> Input<'a> {
    pub(crate) fn new(call: ProposedCall<'a>) -> Self {
        let scene = call.caller.field("scene").map(fold_name);
        Self { call, role: fold_name(call.caller.role), scene, bound: RefCell::default() }
    }

    pub(crate) fn operation(&self) -> Option<&'a str> {
        self.call.operation.or_else(|| self.call.tool.spec().operations.first().map(String::as_str))
    }

    /// Runs `evaluate` with the variables that the expression reads.
    pub(crate) fn bind<T>(&self, expression: &Expression, evaluate: impl FnOnce(&Bindings) -> T) -> T {
        let mut bound = self.bound.borrow_mut();
        let (bindings, done) =
            &mut **bound.get_or_insert_with(|| Box::new((Bindings::new(), Default::default())));
        for (name, done) in
            VARIABLES.into_iter().zip(done).filter(|(name, done)| !**done && expression.uses(name))
        {
            *done = !matches!(name, "role" | "scene");
            match (name, self.call.caller.field(name)) {
                ("args", _) => bindings.set_object(name, self.call.args),
                ("facts", _) => bindings.set_object(name, self.call.facts),
                ("now", _) => bindings.set_time(name, self.call.now),
                ("role" | "scene", Some(text)) => {
                    // Spelt as this expression spells it, so that `==` ignores case here as everywhere.
                    let literal = expression.literals.iter().find(|literal| same_name(literal, text));
                    bindings.set_text(name, literal.map_or(text, String::as_str));
                }
                (_, Some(text)) => bindings.set_text(name, text),
                (_, None) => {}
            }
        }
        evaluate(bindings)
    }
}

impl Fact {
    /// The arguments to read it with. `call.facts` holds the facts before it.
    pub fn arguments(&self, call: &ProposedCall<'_>) -> Result<Object, LookupError> {
        let input = Input::new(*call);
        self.fill(|expression| input.bind(expression, |bindings| expression.value(bindings)))
    }
}
