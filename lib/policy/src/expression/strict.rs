//! `==`, `!=` and `in` that fail on values of different types.
//!
//! In plain CEL `"true" == true` and `null == "frozen"` are just false, so a wrongly typed fact would slip
//! past a deny. Comparing with the literal `null` keeps its usual meaning.

use cel::common::ast::{Expr, LiteralValue, operators};
use cel::common::types::{CelBool, DYN_TYPE, Kind};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError, IdedExpr};

const EQUAL: &str = "@strictly_equal";
const UNEQUAL: &str = "@strictly_unequal";
const AMONG: &str = "@strictly_among";

type Test = fn(&dyn Val, &dyn Val) -> Option<bool>;

pub(super) fn extension(environment: &mut Env) -> Result<(), DeclarationError> {
    let unequal: Test = |left, right| equal(left, right).map(|same| !same);
    [(EQUAL, equal as Test), (UNEQUAL, unequal), (AMONG, among)].into_iter().try_for_each(|(name, test)| {
        environment.add_overload_with(name, name, vec![DYN_TYPE, DYN_TYPE], move |args| {
            let answer =
                args.first().zip(args.get(1)).and_then(|(left, right)| test(left.as_ref(), right.as_ref()));
            let mismatch = || ExecutionError::UnexpectedType { got: String::new(), want: String::new() };
            answer.map(|answer| CowVal::owned(CelBool::from(answer))).ok_or_else(mismatch)
        })
    })
}

fn equal(left: &dyn Val, right: &dyn Val) -> Option<bool> {
    let kind = |value: &dyn Val| match value.get_type().kind() {
        Kind::Int | Kind::UInt => Kind::Double,
        other => other,
    };
    (kind(left) == kind(right)).then(|| left.equals(right))
}

fn among(value: &dyn Val, collection: &dyn Val) -> Option<bool> {
    let mut items = collection.as_iterable()?.iter();
    let mut answers = std::iter::from_fn(|| items.next()).map(|item| equal(value, item)).peekable();
    if answers.peek().is_none() { Some(false) } else { answers.flatten().max() }
}

/// Replaces the operators throughout an expression.
pub(super) fn apply(expression: &mut IdedExpr) {
    super::for_each_call(expression, |call| {
        let is_about_null = call.args.iter().any(|side| side.expr == Expr::Literal(LiteralValue::Null));
        match call.func_name.as_str() {
            operators::EQUALS if !is_about_null => call.func_name = EQUAL.into(),
            operators::NOT_EQUALS if !is_about_null => call.func_name = UNEQUAL.into(),
            operators::IN if !is_about_null => call.func_name = AMONG.into(),
            // CEL appends to the list that a macro builds in place, if it finds its own `+` there.
            _ if call.args.iter().any(|side| matches!(side.expr, Expr::List(_))) => {}
            other => {
                if let Some(name) = super::arithmetic::replacement(other) {
                    call.func_name = name.into();
                }
            }
        }
    });
}
