//! Audit queries, exports, verification, erasure and holds, and their replies.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::event::CLAIMED_APPROVAL_FIELD;
use crate::event::RecordedBy;
use crate::keys::Pins;
use crate::time::{ZoneError, describe_period, parse_zone};
use crate::{Effect, Event, Status, Timestamp};

/// The query of `GET /api/audit`. Times are RFC 3339, a date, or a span such as `7d`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AuditFilter {
    /// The user that the agent acted for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The scene.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scene: Option<String>,
    /// The policy that decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// What policy said.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
    /// How the call ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    /// The conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// The run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<String>,
    /// The name of the key that sent the record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
    /// Whose word the record is: a router's, or only its sender's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recorded_by: Option<RecordedBy>,
    /// Who approved or rejected the call, or the call whose approval covers it, as a router recorded it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approver: Option<String>,
    /// Conditions on recorded values, joined by `and`, such as `args.amount>500`.
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    pub conditions: Option<String>,
    /// A kind of event, or `all`. By default, one record an action.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// From this time on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<String>,
    /// Up to this time. A bare date includes that day.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
    /// The zone of bare dates and of the times in exports, such as `Asia/Shanghai` or `UTC+8`. Default UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tz: Option<String>,
    /// A full-text search.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub q: Option<String>,
    /// The fields to count by, joined by commas. Only for `/api/audit/counts`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group_by: Option<String>,
    /// How many records or groups to return.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<u32>,
    /// The `next` of the page before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    /// What the asking key is pinned to. The server sets it, and a manifest or a bundle shows it.
    #[serde(skip_serializing_if = "Pins::is_empty")]
    #[schemars(skip)]
    pub pinned_to: Pins,
}

impl AuditFilter {
    /// The zone that `tz` names.
    pub fn zone(&self) -> Result<TimeZone, ZoneError> {
        self.tz.as_deref().map_or(Ok(TimeZone::UTC), parse_zone)
    }

    /// What `since` and `until` mean at the time `now`, in words. `None` if neither is given, or one is not a time.
    pub fn period(&self, now: Timestamp) -> Option<String> {
        describe_period(self.since.as_deref(), self.until.as_deref(), now, &self.zone().ok()?).ok()?
    }
}

/// A time as audit shows it: RFC 3339 to the millisecond, with the offset of `zone`.
pub fn show_time(time: Timestamp, zone: &TimeZone) -> String {
    format!("{:.3}", time.display_with_offset(zone.to_offset(time)))
}

/// The reply of `GET /api/audit`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AuditPage {
    /// How many records match, exactly.
    pub total: u64,
    /// This page of them, newest first. Each also has `effect`, `in_words`, and `policy_text` where that was recorded.
    pub records: Vec<Event>,
    /// The cursor of the next page; null on the last.
    pub next: Option<String>,
    /// What `since` and `until` were taken to mean.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub period: Option<String>,
    /// If nothing matches, the likely causes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<Hint>,
}

/// A likely cause of a query's finding nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hint {
    /// The cause, in a sentence or two.
    pub message: String,
    /// A change that finds records: the new value of each filter, or null to leave it out. Empty if none is known.
    pub change: BTreeMap<String, Option<String>>,
}

/// The field of a record of `GET /api/audit`, or of a step's `extra`, that holds its [`Words`](crate::words::Words).
pub const WORDS_FIELD: &str = "in_words";
/// The field in which a router records who settled a call by hand: `by`, `finding` and `reason`.
pub const SETTLEMENT_FIELD: &str = "settlement";

/// The field of an audit record that holds the deciding policy, as it was written at the time.
pub const POLICY_TEXT_FIELD: &str = "policy_text";

/// The field of an audit record that lists, as audit records, what other senders said of the same action.
pub const CLAIMS_FIELD: &str = "claims";

/// The field of a step's `extra` that names the key, if the step has a decision or an approval that no router recorded.
pub const CLAIMED_BY_FIELD: &str = "claimed_by";

/// The reply of `GET /api/audit/counts`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AuditCounts {
    /// How many records match, exactly.
    pub total: u64,
    /// The fields that they are grouped by.
    pub fields: Vec<String>,
    /// How many groups there are, listed or not.
    pub total_groups: u64,
    /// The groups, largest first.
    pub groups: Vec<AuditGroup>,
}

/// Records that have the same values.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AuditGroup {
    /// The value of each field; empty where the records have none.
    pub values: Vec<String>,
    /// How many records.
    pub count: u64,
    /// How many of them are idempotent replays, which ran nothing.
    pub replays: u64,
}

named_enum! {
    /// The file format of an export.
    pub enum ExportFormat {
        /// Comma-separated values, guarded for spreadsheets.
        Csv = "csv",
        /// One whole record a line.
        Jsonl = "jsonl",
        /// An Excel workbook.
        Xlsx = "xlsx",
        /// Apache Parquet.
        Parquet = "parquet",
    }
}

/// The header of an export that holds its [`Manifest`], as percent-encoded JSON.
pub const MANIFEST_HEADER: &str = "reach-manifest";

/// What an export holds. The log records the same.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    /// The query.
    pub query: AuditFilter,
    /// The format.
    pub format: ExportFormat,
    /// How many records the file has.
    pub count: u64,
    /// Its length.
    pub bytes: u64,
    /// Its SHA-256, in hex.
    pub sha256: String,
    /// When it was made. Spans such as `7d` in the query count back from here.
    #[schemars(with = "String")]
    pub exported_at: Timestamp,
    /// What the query's `since` and `until` were taken to mean.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub period: Option<String>,
    /// A signed note for each log, covering every record of the file.
    pub checkpoint: String,
}

named_enum! {
    /// What verification found wrong.
    pub enum FindingKind {
        /// A row no longer matches its leaf.
        Changed = "changed",
        /// A row is gone, and no expiry accounts for it.
        Deleted = "deleted",
        /// A row is not a leaf of any signed log.
        Added = "added",
        /// A leaf is stored more than once.
        Doubled = "doubled",
        /// A row stands in another's place.
        Reordered = "reordered",
        /// A payload or an identity is gone, and no erasure or expiry accounts for it.
        Removed = "removed",
        /// An erasure or expiry was recorded over an hour ago, and the data is still there.
        Unfinished = "unfinished",
        /// An event that a router numbered never arrived.
        Gap = "gap",
        /// A log is shorter than a checkpoint says, or missing.
        RolledBack = "rolled_back",
        /// The leaves are not the ones that a checkpoint signed.
        Rewritten = "rewritten",
        /// A checkpoint is damaged, or signed by an unknown key.
        Untrusted = "untrusted",
        /// The table that audit queries select from is not what the log's events give.
        Misshown = "misshown",
    }
}

/// One thing that verification found wrong.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// What kind of thing.
    pub kind: FindingKind,
    /// The log, or for a gap the router's `source_id`.
    pub log: String,
    /// The leaves, or for a gap the missing numbers.
    pub leaves: Option<RangeInclusive<u64>>,
    /// The same in words.
    pub message: String,
}

/// One log that was verified.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LogSummary {
    /// Its id.
    pub log: String,
    /// How many leaves its newest checkpoint signs.
    pub size: u64,
    /// The records that were checked against it.
    pub records: u64,
    /// Those of them whose payload was erased or has expired.
    pub without_payload: u64,
    /// Those of them that still hold data whose erasure or expiry is recorded.
    #[serde(default)]
    pub awaiting_removal: u64,
}

/// The result of verifying the logs, or a bundle.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verification {
    /// Whether nothing was found wrong.
    pub ok: bool,
    /// The logs.
    pub logs: Vec<LogSummary>,
    /// What was found wrong.
    pub findings: Vec<Finding>,
    /// How many more findings there are than are listed.
    pub unlisted: u64,
    /// What this result rests on, and what it leaves open.
    pub notes: Vec<String>,
}

impl Verification {
    /// The result in one sentence.
    pub fn verdict(&self) -> String {
        let sum = |count: fn(&LogSummary) -> u64| self.logs.iter().map(count).sum::<u64>();
        if !self.ok {
            return format!("Verification FAILED. Findings: {}.", self.findings.len() as u64 + self.unlisted);
        }
        let bare = match sum(|log| log.without_payload) {
            0 => String::new(),
            count => format!(" {count} of them have no payload, having been erased or expired."),
        };
        let waiting = match sum(|log| log.awaiting_removal) {
            0 => String::new(),
            count => format!(" An erasure or expiry is unfinished: {count} still hold data that it names."),
        };
        format!("Verified: {} records are intact, as signed.{bare}{waiting}", sum(|log| log.records))
    }

    /// What the result proves, in one sentence, when the server checked itself.
    pub fn meaning(&self) -> &'static str {
        if self.ok {
            "By the server's own check, no record was changed, added or lost since it was signed, erasure and \
             expiry aside; that does not show that what a sender reported is true."
        } else {
            "Some records are missing, or are not as the server signed them, so answers from this log may be wrong \
             or incomplete."
        }
    }

    /// The finding that names the row of this record, if one does.
    pub fn damage_to(&self, record: &Event) -> Option<&Finding> {
        let receipt = record.receipt.as_ref()?;
        self.findings.iter().find(|finding| {
            let names_leaf = finding.leaves.as_ref().is_some_and(|leaves| leaves.contains(&receipt.leaf));
            finding.kind != FindingKind::Gap && finding.log == receipt.log && names_leaf
        })
    }
}

/// The reply of `GET /api/audit/verification`: what the server knows of its checks of itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LatestChecks {
    /// The newest check that reached a result; null if none is known.
    pub finished: Option<FinishedCheck>,
    /// The newest attempt since then that reached none.
    pub unfinished: Option<UnfinishedCheck>,
}

/// A check that reached a result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FinishedCheck {
    /// When it ended.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// What it found.
    pub result: Verification,
    /// What that proves, in one sentence.
    pub meaning: String,
}

/// An attempt at a check that reached no result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnfinishedCheck {
    /// When it ended.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// Why.
    pub error: String,
}

/// The reply of `POST /api/audit/rebuild`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rebuilt {
    /// The traces that audit queries showed wrongly, and now show as the log holds them.
    pub traces: u64,
}

/// Whose data an erasure or a hold is about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// A user's events, and the events of their traces that name no user; also their name as an approver.
    User(String),
    /// Every event of one trace.
    Trace(String),
    /// Every event whose payload, user or session holds this text, in any case; also any approver's name that does.
    Match(String),
}

impl Subject {
    /// The user, the trace or the text.
    pub fn text(&self) -> &str {
        let (Self::User(text) | Self::Trace(text) | Self::Match(text)) = self;
        text
    }
}

/// The body of `POST /api/audit/erasures`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ErasureRequest {
    /// What to erase.
    pub subject: Subject,
    /// Why. It is kept for ever, so it should name a ticket and not a person.
    pub reason: String,
    /// Only say what would be erased.
    #[serde(default)]
    pub dry_run: bool,
}

/// What an erasure removed, or would remove.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ErasureReceipt {
    /// The id under which the log records it; null for a dry run.
    pub erasure_id: Option<String>,
    /// The events whose payload and identity it covers.
    pub events: u64,
    /// The traces that they belong to.
    pub traces: u64,
    /// The recorded audit reads that named the subject, which it covers too.
    pub audit_reads: u64,
    /// The events that lose their approver's name, because that person is erased.
    #[serde(default)]
    pub approvers: u64,
    /// Those of `events` that still say who approved. The approver's reason goes with the payload.
    #[serde(default)]
    pub approvers_kept: u64,
    /// Those of `events`, in stored format 1, whose approver's name is part of the payload and goes with it.
    #[serde(default)]
    pub approvers_in_payloads: u64,
    /// Those of `events` that name no user, and that the audit lists under another user of their trace.
    #[serde(default)]
    pub listed_under_others: u64,
    /// The calls among them that still wait for an approver. Their requests end.
    #[serde(default)]
    pub waiting: u64,
    /// How many other events mention the subject. They stay.
    pub mentions: u64,
    /// Some of the traces of those.
    pub mentioned_in: Vec<String>,
    /// The legal holds that block it.
    pub blocked_by: Vec<Hold>,
    /// Where copies may remain.
    pub out_of_reach: Vec<String>,
}

/// The reply of `GET /api/audit/removals`: the erasures and expiries that one collector has not finished.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RemovalStatus {
    /// How many there are, running or failed.
    pub unfinished: u64,
    /// For each whose last try failed, why.
    pub failures: Vec<String>,
    /// What is being done now.
    pub progress: Option<RemovalProgress>,
}

/// How far the running erasure or expiry is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RemovalProgress {
    /// What it is doing.
    pub stage: RemovalStage,
    /// How many rows or traces of this stage are done.
    pub done: u64,
    /// How many there are; 0 where they cannot be counted.
    pub total: u64,
}

named_enum! {
    /// The stages of an erasure or an expiry, in order.
    pub enum RemovalStage {
        /// Finding the rows, and erasing the gateway's copies.
        Finding = "finding",
        /// Rewriting rows in ClickHouse.
        Rows = "rows",
        /// Rewriting the search index.
        Index = "index",
        /// Working out again what is derived from each trace.
        Traces = "traces",
        /// Waiting for the replaced files to be deleted.
        Files = "files",
    }
}

/// The body of `POST /api/audit/holds`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HoldRequest {
    /// What to keep; null for everything.
    pub subject: Option<Subject>,
    /// Why.
    pub reason: String,
}

/// A legal hold, which blocks erasure and expiry.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hold {
    /// Its id.
    pub id: String,
    /// What it keeps; null for everything.
    pub subject: Option<Subject>,
    /// Why.
    pub reason: String,
    /// The key that placed it.
    pub placed_by: String,
    /// When.
    #[schemars(with = "String")]
    pub placed_at: Timestamp,
}

/// The reply of `GET /api/audit/holds`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HoldList {
    /// The holds in force, oldest first.
    pub holds: Vec<Hold>,
}

/// The newest checkpoint of one log.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LogHead {
    /// The log.
    pub log: String,
    /// How many leaves it has.
    pub size: u64,
    /// The checkpoint, as a signed note.
    pub note: String,
    /// The key that signed it.
    pub public_key: String,
    /// Whether its collector just signed it. If not, it is the last that the database holds.
    pub live: bool,
}

/// The reply of `GET /api/audit/checkpoints`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LogHeads {
    /// One for each log.
    pub checkpoints: Vec<LogHead>,
    /// The collectors that did not answer.
    pub unanswered: Vec<String>,
}

impl LogHeads {
    /// All the notes, as a checkpoint file holds them.
    pub fn notes(&self) -> String {
        self.checkpoints.iter().map(|head| head.note.as_str()).collect::<Vec<_>>().join("\n")
    }
}
