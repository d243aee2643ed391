//! `+`, `-`, `*` and `/` that give one answer for `5` and `5.0`.
//!
//! JSON has one kind of number and CEL three, which it will not mix. In plain CEL `args.amount * 0.5` fails on a
//! whole amount, `args.amount * 2` on any other, and `5 / 2` is 2: the model's spelling would decide the call.

use cel::common::ast::operators;
use cel::common::types::{CelDouble, CelInt, CelUInt, DYN_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError};

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

/// CEL's name for each, and ours.
const OPERATORS: [(Operator, &str, &str); 4] = [
    (Operator::Add, operators::ADD, "@add"),
    (Operator::Subtract, operators::SUBSTRACT, "@subtract"),
    (Operator::Multiply, operators::MULTIPLY, "@multiply"),
    (Operator::Divide, operators::DIVIDE, "@divide"),
];

/// The function that takes the place of this operator.
pub(super) fn replacement(operator: &str) -> Option<&'static str> {
    OPERATORS.into_iter().find(|(_, plain, _)| *plain == operator).map(|(_, _, ours)| ours)
}

pub(super) fn extension(environment: &mut Env) -> Result<(), DeclarationError> {
    OPERATORS.into_iter().try_for_each(|(operator, _, name)| {
        environment.add_overload_with(name, name, vec![DYN_TYPE, DYN_TYPE], move |args| {
            let sides = args.first().zip(args.get(1));
            let answer = sides.and_then(|(left, right)| calculate(operator, left.as_ref(), right.as_ref()));
            let mismatch = || ExecutionError::UnexpectedType { got: String::new(), want: String::new() };
            answer.map(CowVal::Owned).ok_or_else(mismatch)
        })
    })
}

fn calculate<'v>(
    operator: Operator,
    left: &(dyn Val + 'v),
    right: &(dyn Val + 'v),
) -> Option<Box<dyn Val + 'v>> {
    let stays_whole = whole(left)
        .zip(whole(right))
        .is_some_and(|(left, right)| operator != Operator::Divide || left.checked_rem(right) == Some(0));
    if let (false, Some(left), Some(right)) = (stays_whole, number(left), number(right)) {
        let answer = match operator {
            Operator::Add => left + right,
            Operator::Subtract => left - right,
            Operator::Multiply => left * right,
            Operator::Divide => left / right,
        };
        return if answer.is_finite() { Some(Box::new(CelDouble::from(answer))) } else { None };
    }
    let answer = match operator {
        Operator::Add => left.as_adder()?.add(right),
        Operator::Subtract => left.as_subtractor()?.sub(right),
        Operator::Multiply => left.as_multiplier()?.mul(right),
        Operator::Divide => left.as_divider()?.div(right),
    };
    answer.ok().map(CowVal::into_owned)
}

fn whole(value: &dyn Val) -> Option<i64> {
    value.downcast_ref::<CelInt>().map(|whole| **whole)
}

fn number(value: &dyn Val) -> Option<f64> {
    (value.downcast_ref::<CelDouble>().map(|number| **number))
        .or_else(|| value.downcast_ref::<CelUInt>().map(|number| **number as f64))
        .or_else(|| whole(value).map(|number| number as f64))
}
