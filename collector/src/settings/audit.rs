//! `retention` and `checkpoints` in `reach.yaml`.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use reach_schemas::time::{Edge, parse_bound};
use schemars::JsonSchema;
use serde::Deserialize;

/// How long data is kept, from its receipt. By default, for ever.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RetentionSettings {
    /// Arguments, results, errors and explanations go after this long, such as `90d`.
    pub payloads: Option<Period>,
    /// Whole records go after this long, such as `7y`. Their leaf hashes stay.
    pub records: Option<Period>,
}

/// Where checkpoints are sent, and how often.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("anyOf" = [{"required": ["folder"]}, {"required": ["webhook"]}]))]
pub struct CheckpointSettings {
    /// How often; `1h` by default.
    #[serde(default = "Period::hour")]
    pub every: Period,
    /// A folder that gets a new file each time.
    pub folder: Option<PathBuf>,
    /// A URL that gets a JSON `POST` each time.
    #[schemars(with = "Option<String>")]
    pub webhook: Option<url::Url>,
}

/// A length of time, such as `12h`, `90d`, `6mo` or `7y`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Period(String);

/// Why a text is not a [`Period`].
#[derive(Debug, thiserror::Error)]
pub enum PeriodError {
    /// It ends in `m`.
    #[error("{0:?} could be minutes or months; end it in `min` or `mo`")]
    Ambiguous(String),
    /// It is not a length of a second or more.
    #[error("{0:?} is not a length of time; write it like 12h, 90d, 6mo or 7y")]
    Invalid(String),
}

impl TryFrom<String> for Period {
    type Error = PeriodError;

    fn try_from(text: String) -> Result<Self, PeriodError> {
        // Whoever writes `6m` for retention may well mean months, and what has expired is gone.
        if text.strip_suffix(['m', 'M']).is_some_and(|number| number.trim().parse::<u64>().is_ok()) {
            return Err(PeriodError::Ambiguous(text));
        }
        let is_span = text.parse::<jiff::Span>().is_ok_and(|span| span.is_positive());
        let period = Self(text);
        if is_span && period.roughly() >= Duration::from_secs(1) {
            return Ok(period);
        }
        Err(PeriodError::Invalid(period.0))
    }
}

impl Period {
    fn hour() -> Self {
        Self("1h".into())
    }

    /// The instant this long before `now`, by the calendar.
    pub(crate) fn before(&self, now: Timestamp) -> Timestamp {
        parse_bound(&self.0, Edge::Since, now, &TimeZone::UTC).unwrap_or(Timestamp::MIN)
    }

    pub(crate) fn roughly(&self) -> Duration {
        let now = Timestamp::now();
        now.duration_since(self.before(now)).unsigned_abs()
    }
}

impl std::fmt::Display for Period {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_that_could_be_misread_is_refused() {
        for text in ["6m", "0d", "-3d", "90", "2027-01-01", ""] {
            assert!(Period::try_from(text.to_owned()).is_err(), "{text}");
        }
        let now = "2027-08-31T00:00:00Z".parse().unwrap();
        assert_eq!(
            Period::try_from("6mo".to_owned()).unwrap().before(now).to_string(),
            "2027-02-28T00:00:00Z"
        );
    }
}
