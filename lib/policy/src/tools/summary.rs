//! A few figures in place of a long list.

use reach_schemas::Object;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What to tell of a result that is a list of records, or holds one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Summary {
    /// The field that holds the list; by default the result itself, or its longest list.
    pub of: Option<String>,
    /// Give the number of records.
    pub count: bool,
    /// Give the total of each of these fields.
    pub sum: Vec<String>,
    /// Give the records with the greatest values of a field.
    pub top: Option<Top>,
}

/// The greatest few records.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Top {
    /// The field to rank by.
    pub by: String,
    /// How many.
    pub n: usize,
}

impl Summary {
    pub(super) fn of(&self, result: &Value) -> Option<Value> {
        let records = match (&self.of, result) {
            (Some(field), _) => field.split('.').try_fold(result, Value::get)?.as_array()?,
            (None, Value::Array(records)) => records,
            (None, _) => {
                result.as_object()?.values().filter_map(Value::as_array).max_by_key(|list| list.len())?
            }
        };
        let mut summary = Object::new();
        if self.count {
            summary.insert("count".into(), records.len().into());
        }
        if !self.sum.is_empty() {
            let totals = self.sum.iter().map(|field| (field.clone(), total(records, field)));
            summary.insert("sum".into(), totals.collect());
        }
        if let Some(Top { by, n }) = &self.top {
            let mut ranked: Vec<_> =
                records.iter().filter_map(|row| Some((number(row.get(by)?)?, row))).collect();
            ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
            summary.insert("top".into(), ranked.into_iter().take(*n).map(|(_, row)| row.clone()).collect());
        }
        Some(summary.into())
    }
}

/// Databases and XML give decimals as text.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

/// Null unless the field is there and every value of it is a number: a partial total would mislead.
fn total(records: &[Value], field: &str) -> Value {
    let values = || records.iter().filter_map(|record| record.get(field)).filter(|value| !value.is_null());
    if values().next().is_none() && !records.is_empty() {
        return Value::Null;
    }
    if let Some(whole) = values().try_fold(0_i64, |sum, value| sum.checked_add(value.as_i64()?)) {
        return whole.into();
    }
    // Twelve digits, so that 0.1 and 0.2 make 0.3.
    let sum = values().map(number).sum::<Option<f64>>();
    sum.and_then(|sum| format!("{sum:.11e}").parse::<f64>().ok()).into()
}
