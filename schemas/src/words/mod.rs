//! How decisions, approvals and claims are put into words. The command line, the debugger, the audit page, the
//! spreadsheets and the report all take them from here, so that they cannot disagree.

mod reasons;
mod standing;

use jiff::tz::TimeZone;
use serde::Serialize;

use crate::time::show_clock_time;
use crate::{Decision, Event, Step};
pub use reasons::reasons;
pub use standing::Standing;

/// The warning of a step that is [dated ahead](dated_ahead).
pub const DATED_AHEAD: &str = "Its time was still in the future when it arrived; check the sender's clock.";

named_enum! {
    /// How a phrase should look. Each screen has its own colours for these.
    pub enum Tone {
        /// Ordinary text.
        Plain = "plain",
        /// A label, or something that is only claimed.
        Quiet = "quiet",
        /// A name.
        Strong = "strong",
        /// Allowed, or passed.
        Good = "good",
        /// Not settled.
        Wait = "wait",
        /// Refused, or failed.
        Bad = "bad",
        /// The value that made a condition fail.
        Culprit = "culprit",
    }
}

/// A few words in one tone.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Phrase {
    /// The words.
    pub text: String,
    /// How they should look.
    pub tone: Tone,
}

impl Tone {
    fn says(self, text: impl Into<String>) -> Phrase {
        Phrase { text: text.into(), tone: self }
    }
}

/// All the words for one record or step.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Words {
    /// Its own time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    /// See [`dated_ahead`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dated_ahead: Option<String>,
    /// See [`Standing::decision`].
    pub decision: Phrase,
    /// See [`reasons`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub why: Vec<Vec<Phrase>>,
    /// See [`Standing::approval_in_words`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    /// See [`Standing::settlement`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settlement: Option<String>,
    /// See [`Standing::claims`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<String>,
}

impl Words {
    /// For an audit record, with times in `zone`.
    pub fn of_record(record: &Event, zone: &TimeZone) -> Self {
        Self {
            time: record.time.or(record.listed_at()).map(|time| show_clock_time(time, zone)),
            dated_ahead: dated_ahead(record, zone),
            ..Self::untimed(&Standing::of_record(record), &record.full_decision())
        }
    }

    /// For a step of a chain, with times in `zone`.
    pub fn of_step(step: &Step, zone: &TimeZone) -> Self {
        let time = step.time.map(|time| show_clock_time(time, zone));
        Self { time, ..Self::untimed(&Standing::of_step(step), &step.decision) }
    }

    fn untimed(standing: &Standing<'_>, decision: &Decision) -> Self {
        Self {
            time: None,
            dated_ahead: None,
            decision: standing.decision(),
            why: reasons(decision),
            approval: standing.approval_in_words(),
            settlement: standing.settlement(),
            claims: standing.claims(),
        }
    }
}

/// The mark of an event whose own time was still in the future when it arrived.
pub fn dated_ahead(event: &Event, zone: &TimeZone) -> Option<String> {
    let receipt = event.receipt.as_ref().filter(|receipt| receipt.dated_ahead)?;
    Some(format!("dated ahead; received {}", show_clock_time(receipt.received_at, zone)))
}
