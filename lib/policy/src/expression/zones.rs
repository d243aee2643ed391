//! Zones such as `UTC+8` in `now.getHours(zone)` and its relatives. CEL itself takes only a name or `+08:00`.

use cel::common::ast::{CallExpr, Expr};
use cel::common::types::{CelString, DYN_TYPE};
use cel::common::value::CowVal;
use cel::{DeclarationError, Env, ExecutionError, IdedExpr};
use reach_schemas::time::parse_offset;

const AS_CEL_ZONE: &str = "@zone";

/// The methods of a timestamp whose one argument is a zone.
#[rustfmt::skip]
const METHODS: [&str; 10] = [
    "getFullYear", "getMonth", "getDayOfYear", "getDayOfMonth", "getDate", "getDayOfWeek", "getHours", "getMinutes",
    "getSeconds", "getMilliseconds",
];

pub(super) fn extension(environment: &mut Env) -> Result<(), DeclarationError> {
    environment.add_overload_with(AS_CEL_ZONE, AS_CEL_ZONE, vec![DYN_TYPE], |args| {
        let zone = args.first().and_then(|zone| zone.downcast_ref::<CelString>());
        let zone = zone.ok_or_else(|| ExecutionError::function_error("timezone", "it is not text"))?.inner();
        let as_offset = parse_offset(zone).map(|offset| {
            let (sign, minutes) = (if offset.is_negative() { '-' } else { '+' }, offset.seconds().abs() / 60);
            format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60)
        });
        Ok(CowVal::owned(CelString::from(as_offset.unwrap_or_else(|| zone.to_owned()))))
    })
}

/// Has each zone in an expression translated when it runs, since it may come from a fact.
pub(super) fn apply(expression: &mut IdedExpr) {
    super::for_each_call(expression, |call| {
        if let (true, [zone]) = (METHODS.contains(&call.func_name.as_str()), call.args.as_mut_slice()) {
            let args = vec![zone.clone()];
            zone.expr = Expr::Call(CallExpr { func_name: AS_CEL_ZONE.into(), target: None, args });
        }
    });
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::expression::{Bindings, Expression};

    #[test]
    fn a_zone_means_what_people_mean_by_it() {
        let hour = |zone: &str| {
            let mut bindings = Bindings::new();
            bindings.set_text("zone", zone);
            let text = "timestamp('2027-01-31T12:00:00Z').getHours(zone)";
            Expression::compile(text, &["zone"]).unwrap().strict().value(&bindings).ok()
        };
        let hours = ["UTC+8", "GMT+1", "UTC-5:30", "+08:00", "Asia/Shanghai", "UTC"].map(hour);
        assert_eq!(hours, [20, 13, 6, 20, 20, 12].map(|hour| Some(json!(hour))));
        assert_eq!(hour("Mars"), None);
    }
}
