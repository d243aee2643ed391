//! One value against what a condition wants.

use std::cmp::Ordering;

use regex::Regex;
use serde_json::{Number, Value};

use crate::ConfigError;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operator {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
    Matches,
}

impl Operator {
    pub(super) const SUFFIXES: [(&str, Self); 7] = [
        ("_ne", Self::NotEqual),
        ("_lt", Self::Less),
        ("_lte", Self::AtMost),
        ("_gt", Self::Greater),
        ("_gte", Self::AtLeast),
        ("_in", Self::In),
        ("_matches", Self::Matches),
    ];

    pub(crate) fn is_upper_bound(self) -> bool {
        matches!(self, Self::Less | Self::AtMost)
    }

    pub(crate) fn is_lower_bound(self) -> bool {
        matches!(self, Self::Greater | Self::AtLeast)
    }
}

#[derive(Debug)]
pub(crate) struct Comparison {
    pub(crate) operator: Operator,
    pub(crate) wanted: Value,
    pattern: Option<Regex>,
}

impl Comparison {
    pub(super) fn new(operator: Operator, wanted: &Value) -> Result<Self, ConfigError> {
        let is_bound = operator.is_upper_bound() || operator.is_lower_bound();
        let pattern = match (operator, wanted) {
            (_, Value::Null) => return Err(ConfigError::new("this condition has no value")),
            (Operator::In, Value::Array(options)) if !options.is_empty() => None,
            (Operator::In, _) => return Err(ConfigError::new("expected a list with at least one value")),
            (Operator::Matches, Value::String(pattern)) => Some(Regex::new(pattern).map_err(|error| {
                let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
                ConfigError::new(format!("not a regular expression: {cause}"))
            })?),
            (Operator::Matches, _) => return Err(ConfigError::new("expected a regular expression")),
            (_, Value::Number(_)) => None,
            // As text, "1000" would be less than "500".
            (_, Value::String(text)) if is_bound && is_date(text) => None,
            _ if is_bound => {
                return Err(ConfigError::new("expected a plain number, or a date such as 2027-01-31"));
            }
            _ => None,
        };
        Ok(Self { operator, wanted: wanted.clone(), pattern })
    }

    /// `None` if the value is of a type that cannot be compared.
    pub(crate) fn test(&self, seen: &Value) -> Option<bool> {
        match self.operator {
            Operator::Equal => equal(seen, &self.wanted),
            Operator::NotEqual => equal(seen, &self.wanted).map(|same| !same),
            Operator::Less => order(seen, &self.wanted).map(Ordering::is_lt),
            Operator::AtMost => order(seen, &self.wanted).map(Ordering::is_le),
            Operator::Greater => order(seen, &self.wanted).map(Ordering::is_gt),
            Operator::AtLeast => order(seen, &self.wanted).map(Ordering::is_ge),
            Operator::In => self.wanted.as_array()?.iter().filter_map(|option| equal(seen, option)).max(),
            Operator::Matches => Some(self.pattern.as_ref()?.is_match(seen.as_str()?)),
        }
    }

    /// The values that it names.
    pub(crate) fn operands(&self) -> &[Value] {
        match (self.operator, &self.wanted) {
            (Operator::In, Value::Array(options)) => options,
            (_, wanted) => std::slice::from_ref(wanted),
        }
    }
}

fn is_date(text: &str) -> bool {
    text.len() == "2027-01-31".len() && text.parse::<jiff::civil::Date>().is_ok()
}

pub(super) fn equal(left: &Value, right: &Value) -> Option<bool> {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => order_numbers(left, right).map(Ordering::is_eq),
        _ => (std::mem::discriminant(left) == std::mem::discriminant(right)).then(|| left == right),
    }
}

pub(super) fn order(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => order_numbers(left, right),
        (Value::String(left), Value::String(right)) if is_date(left) => Some(left.cmp(right)),
        _ => None,
    }
}

/// Whole numbers are compared exactly: ids above 2^53 differ though their floats do not. Beyond 64 bits only
/// the floats are known, so two that look the same may not be, and cannot be compared.
fn order_numbers(left: &Number, right: &Number) -> Option<Ordering> {
    match (left.as_i128(), right.as_i128()) {
        (Some(left), Some(right)) => Some(left.cmp(&right)),
        _ => {
            let (left, right) = (left.as_f64()?, right.as_f64()?);
            left.partial_cmp(&right).filter(|order| order.is_ne() || left.abs() < u64::MAX as f64)
        }
    }
}
