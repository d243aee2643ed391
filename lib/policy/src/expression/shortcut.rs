//! Answers the commonest expressions, plain comparisons, without copying a call's values into CEL.
//!
//! It answers only where CEL's answer is beyond doubt. Anything missing, mixed or unusual is left to CEL.

use std::cmp::Ordering;

use cel::common::ast::{Expr, LiteralValue, operators};
use reach_schemas::Object;
use serde_json::Value;

use super::path_of;

use crate::fields::value_at;

/// The variables that a shortcut can read.
#[derive(Clone, Copy)]
pub(crate) struct Variables<'a> {
    pub(crate) args: &'a Object,
    pub(crate) facts: &'a Object,
    pub(crate) user_id: Option<&'a str>,
}

#[derive(Debug)]
pub(super) enum Shortcut {
    Compare(Operand, fn(Ordering) -> bool, Operand),
    Both(Box<[Self; 2]>),
    Either(Box<[Self; 2]>),
}

#[derive(Debug)]
pub(super) enum Operand {
    Literal(Value),
    Argument(Vec<String>),
    Fact(Vec<String>),
    User,
}

enum Scalar<'a> {
    Number(f64),
    Text(&'a str),
}

impl Shortcut {
    pub(super) fn of(expression: &Expr) -> Option<Self> {
        let Expr::Call(call) = expression else { return None };
        let [left, right] = call.args.as_slice() else { return None };
        let sides = || Some(Box::new([Self::of(&left.expr)?, Self::of(&right.expr)?]));
        let test = match call.func_name.as_str() {
            operators::LOGICAL_AND => return sides().map(Self::Both),
            operators::LOGICAL_OR => return sides().map(Self::Either),
            operators::EQUALS => Ordering::is_eq,
            operators::NOT_EQUALS => Ordering::is_ne,
            operators::LESS => Ordering::is_lt,
            operators::LESS_EQUALS => Ordering::is_le,
            operators::GREATER => Ordering::is_gt,
            operators::GREATER_EQUALS => Ordering::is_ge,
            _ => return None,
        };
        Some(Self::Compare(Operand::of(&left.expr)?, test, Operand::of(&right.expr)?))
    }

    pub(super) fn test(&self, variables: Variables<'_>) -> Option<bool> {
        match self {
            Self::Both(sides) => Some(sides[0].test(variables)? && sides[1].test(variables)?),
            Self::Either(sides) => Some(sides[0].test(variables)? || sides[1].test(variables)?),
            Self::Compare(left, test, right) => match (left.read(variables)?, right.read(variables)?) {
                (Scalar::Number(left), Scalar::Number(right)) => left.partial_cmp(&right).map(test),
                (Scalar::Text(left), Scalar::Text(right)) => Some(test(left.cmp(right))),
                _ => None,
            },
        }
    }
}

impl Operand {
    fn of(expression: &Expr) -> Option<Self> {
        match expression {
            Expr::Literal(LiteralValue::Int(number)) => Some(Self::Literal((**number).into())),
            Expr::Literal(LiteralValue::Double(number)) => Some(Self::Literal((**number).into())),
            Expr::Literal(LiteralValue::String(text)) => Some(Self::Literal((**text).into())),
            // This is `has(a.b)`, not `a.b`.
            Expr::Select(select) if select.test => None,
            _ => match path_of(expression)?.split_first()? {
                (name, fields) if name == "args" => Some(Self::Argument(fields.into())),
                (name, fields) if name == "facts" => Some(Self::Fact(fields.into())),
                (name, []) if name == "user_id" => Some(Self::User),
                _ => None,
            },
        }
    }

    fn read<'a>(&'a self, variables: Variables<'a>) -> Option<Scalar<'a>> {
        /// Below this, every whole number is exactly a float.
        const EXACT: f64 = (1_u64 << 53) as f64;
        let value = match self {
            Self::Literal(value) => value,
            Self::Argument(path) => value_at(variables.args, path)?,
            Self::Fact(path) => value_at(variables.facts, path)?,
            Self::User => return variables.user_id.map(Scalar::Text),
        };
        let number = || value.as_f64().filter(|number| number.abs() < EXACT).map(Scalar::Number);
        value.as_str().map(Scalar::Text).or_else(number)
    }
}

#[cfg(test)]
mod tests {
    use reach_schemas::Timestamp;
    use serde_json::json;

    use super::super::{Expression, VARIABLES};
    use super::*;
    use crate::call::Input;
    use crate::{Principal, ProposedCall, Tool, ToolSpec};

    #[test]
    fn whenever_it_answers_cel_says_the_same() {
        let tool = Tool::new(ToolSpec::named("t")).unwrap();
        let values = json!([
            5,
            5.0,
            5.5,
            -0.0,
            0,
            "5",
            "ann",
            "退",
            null,
            true,
            [5],
            9007199254740993_u64,
            9007199254740992.0
        ]);
        let values = values.as_array().unwrap();
        let mut answered = 0;
        for operator in ["==", "!=", "<", "<=", ">", ">="] {
            for form in [
                "args.a ? facts.f.b",
                "args['a'] ? 5 || facts.f.b ? 5.5",
                "user_id ? args.a && facts.f.b ? '5'",
                "has(args.a) ? 5",
            ] {
                let expression =
                    Expression::compile(&form.replace('?', operator), &VARIABLES).unwrap().strict();
                for (a, b) in values.iter().flat_map(|a| values.iter().map(move |b| (a, b))) {
                    let args = &Object::from_iter([("a".into(), a.clone())]);
                    let facts = &Object::from_iter([("f".into(), json!({"b": b}))]);
                    let caller = Principal { user_id: Some("ann"), ..Principal::default() };
                    let call = ProposedCall {
                        tool: &tool,
                        caller,
                        operation: None,
                        args,
                        facts,
                        paths: &[],
                        now: Timestamp::UNIX_EPOCH,
                    };
                    let Some(quick) = expression.test_quickly(call.variables()) else { continue };
                    let full = Input::new(call).bind(&expression, |bindings| expression.test(bindings));
                    assert_eq!(Ok(quick), full, "{form} with {operator}, {a} and {b}");
                    answered += 1;
                }
            }
        }
        assert!(answered > 400, "{answered}");
    }
}
