//! `where`: conditions on recorded values, such as `args.amount>500 and result.state=paid`.

use reach_schemas::text::one_line;

use crate::audit::FilterError;
use crate::audit::sql::Params;

const MAX_CONDITIONS: usize = 16;
const MAX_PATH_STEPS: usize = 16;

/// Where a path may begin, and the place in the payload that it means.
const ROOTS: [(&str, &[&str]); 3] = [
    ("args", &["input_snapshot"]),
    ("result", &["output_snapshot"]),
    ("facts", &["decision", "input", "facts"]),
];

/// Each stands before any other that it begins with.
const OPERATORS: [&str; 8] = [">=", "<=", "!=", "==", "=", ">", "<", "~"];

#[derive(Debug, PartialEq)]
struct Condition<'a> {
    path: Vec<String>,
    operator: &'a str,
    value: &'a str,
    is_quoted: bool,
}

/// The place in the payload of `args.items[0].sku`.
pub(super) fn path_of(text: &str) -> Option<Vec<String>> {
    let text = text.replace('[', ".[");
    let mut steps = text.split('.');
    let first = steps.next()?;
    let (_, root) = ROOTS.iter().find(|(name, _)| *name == first)?;
    let path: Vec<String> = root.iter().copied().chain(steps).map(Into::into).collect();
    (path.len() <= MAX_PATH_STEPS && path.iter().all(|step| !step.is_empty())).then_some(path)
}

/// Takes one condition off the front of `text`.
fn take<'a>(text: &mut &'a str) -> Option<Condition<'a>> {
    let (path, rest) = text.split_at_checked(text.find(['>', '<', '!', '=', '~'])?)?;
    let operator = *OPERATORS.iter().find(|operator| rest.starts_with(**operator))?;
    let rest = rest.strip_prefix(operator)?.trim_start();
    let quote = rest.chars().next().filter(|first| matches!(first, '"' | '\''));
    let (value, rest) = match quote {
        Some(quote) => rest.strip_prefix(quote)?.split_once(quote)?,
        None => rest.split_at_checked(rest.to_ascii_lowercase().find(" and ").unwrap_or(rest.len()))?,
    };
    let rest = rest.trim_start();
    *text = match rest.split_at_checked(4) {
        Some((and, rest)) if and.eq_ignore_ascii_case("and ") => rest,
        _ => Some(rest).filter(|rest| rest.is_empty())?,
    };
    let value = if quote.is_some() { value } else { value.trim() };
    // Left alone, a slip such as `>>5` or `5 or args.b=6` would quietly compare text and match nothing.
    let is_plain = !value.is_empty() && !value.contains(['<', '>']) && !value.starts_with('=');
    let is_plain = is_plain && !ROOTS.iter().any(|(root, _)| value.contains(&format!(" {root}.")));
    let is_quoted = quote.is_some();
    (is_quoted || is_plain).then_some(Condition { path: path_of(path.trim())?, operator, value, is_quoted })
}

fn parse(text: &str) -> Result<Vec<Condition<'_>>, FilterError> {
    let (mut rest, mut conditions) = (text.trim(), Vec::new());
    while !rest.is_empty() {
        let shown = one_line(rest, 80);
        let condition = take(&mut rest)
            .filter(|_| conditions.len() < MAX_CONDITIONS)
            .ok_or(FilterError::Condition { text: shown, limit: MAX_CONDITIONS })?;
        conditions.push(condition);
    }
    Ok(conditions)
}

pub(super) fn to_sql(text: &str, params: &mut Params) -> Result<Vec<String>, FilterError> {
    parse(text)?.iter().map(|condition| condition.to_sql(params)).collect()
}

impl Condition<'_> {
    fn to_sql(&self, params: &mut Params) -> Result<String, FilterError> {
        let (seen, wanted) = (params.value_at(&self.path), params.text(self.value));
        let is_number = !self.is_quoted && self.value.parse::<f64>().is_ok_and(f64::is_finite);
        // An id with leading zeros, or more digits than a float holds, is equal only as text.
        let is_id = self.value.len() > 15 || (self.value.starts_with('0') && !self.value.starts_with("0."));
        let as_numbers =
            |operator| format!("ifNull(toFloat64OrNull({seen}) {operator} toFloat64({wanted}), 0)");
        let equal = if is_number && (!is_id || self.value == "0") {
            as_numbers("=")
        } else {
            format!("{seen} = {wanted}")
        };
        let is_date = self.value.get(..10).is_some_and(|day| day.parse::<jiff::civil::Date>().is_ok());
        Ok(match self.operator {
            "=" | "==" => equal,
            "!=" => format!("({seen} != '' AND NOT ({equal}))"),
            "~" => format!("positionCaseInsensitiveUTF8({seen}, {wanted}) > 0"),
            order if is_number => as_numbers(order),
            order if self.is_quoted || is_date => format!("({seen} != '' AND {seen} {order} {wanted})"),
            order => {
                let value = one_line(self.value, 40);
                return Err(FilterError::NotOrdered { operator: order.into(), value });
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conditions_are_read_as_people_write_them() {
        let read =
            parse(r#"args.items[0].qty >= 2 AND result.name = "Tom and Jerry" and args~退款"#).unwrap();
        let read: Vec<_> = read.iter().map(|one| (one.path.join("/"), one.operator, one.value)).collect();
        let expected = [
            ("input_snapshot/items/[0]/qty".into(), ">=", "2"),
            ("output_snapshot/name".into(), "=", "Tom and Jerry"),
            ("input_snapshot".into(), "~", "退款"),
        ];
        assert_eq!(read, expected);
    }

    #[test]
    fn slips_are_refused() {
        let slips = [
            "amount>5",
            "args.a",
            "args.a>",
            "args.a>>5",
            "args.a=>5",
            "args..a=1",
            "args.a='x",
            "args.a>1,000",
            "args.a=1 or args.b=2",
            "args.a=Tom and Jerry",
        ];
        for slip in slips {
            assert!(to_sql(slip, &mut Params::default()).is_err(), "{slip}");
        }
    }
}
