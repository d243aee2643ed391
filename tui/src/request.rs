//! What the screens ask of the world, and what it answers. They do no I/O themselves.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use reach_client::ClientError;
use reach_policy::{ConfigError, Rules};
use reach_schemas::approval::{ApprovalDecision, ApprovalRequest};
use reach_schemas::chain::{Diff, DiffRow};
use reach_schemas::failures::{Failures, SplitBy};
use reach_schemas::traces::{Overview, OverviewQuery, SearchQuery, SearchReply, TraceFilter, TracePage};
use reach_schemas::verdict::NewVerdict;
use reach_schemas::{Chain, Code, Effect, Step};

/// Pairs a reply with its request.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Ticket(pub(crate) u64);

pub(crate) enum Request {
    Traces(Box<TraceFilter>),
    Search(SearchQuery),
    /// Unless `whole`, a large trace comes without its payloads.
    Trace {
        id: String,
        whole: bool,
    },
    Step {
        trace_id: String,
        index: usize,
    },
    /// The ids of a session's traces, oldest first.
    Session(String),
    /// With no `other`, against the most alike of the runs that went well.
    Compare {
        trace_id: String,
        other: Option<String>,
    },
    /// The calls, from the step `from` on, whose arguments have a value.
    Uses {
        chain: Arc<Chain>,
        value: String,
        from: usize,
    },
    Overview(OverviewQuery),
    Failures(Box<TraceFilter>, Option<SplitBy>),
    Verdict(NewVerdict),
    Approvals,
    Decide {
        action_id: String,
        decision: ApprovalDecision,
    },
    WhatIf(Arc<Chain>, Arc<Rules>),
    Export {
        trace_id: String,
        path: PathBuf,
    },
    /// Adds a case to the policy tests.
    SaveTestCase(Box<Step>, Option<Arc<Rules>>),
    /// Saves a run for `reach rerun`.
    SaveFixture {
        trace_id: String,
    },
}

pub(crate) enum Reply {
    Traces(TracePage),
    Hits(SearchReply),
    Trace(Arc<Chain>),
    Step(Arc<Step>),
    Session(Vec<String>),
    Comparison(Arc<Comparison>),
    Uses(Uses),
    Overview(Overview),
    Failures(Failures),
    Approvals(Vec<ApprovalRequest>),
    WhatIf(Changes),
    /// Something was done; this says what.
    Done(String),
    /// The same, with the command to run next.
    Prepared {
        what: String,
        command: String,
    },
}

/// Why a request got no reply.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RequestError {
    #[error(transparent)]
    Source(#[from] ClientError),
    #[error("{url} does not answer")]
    Timeout { url: String },
    #[error("approvals need a server")]
    NoServer,
    #[error("Approved, but the call failed ({code}): {message}")]
    ApprovedCallFailed { code: Code, message: String },
    #[error(transparent)]
    Export(io::Error),
    #[error(transparent)]
    TestCase(#[from] ConfigError),
    #[error("cannot update {0}: {1}")]
    TestsFile(PathBuf, io::Error),
}

/// A reply, or why there is none.
pub(crate) type Answer = Result<Reply, RequestError>;

/// The steps that local policies decide otherwise, with the new effect; `None` where they cannot tell.
pub(crate) type Changes = BTreeMap<usize, Option<Effect>>;

pub(crate) struct Comparison {
    pub(crate) left: Arc<Chain>,
    pub(crate) right: Arc<Chain>,
    pub(crate) diff: Diff,
    /// The indexes of the diff's rows that are worth reading.
    pub(crate) shown_rows: Vec<usize>,
}

impl Comparison {
    pub(crate) fn row(&self, shown: usize) -> Option<&DiffRow> {
        self.diff.rows.get(*self.shown_rows.get(shown)?)
    }
}

pub(crate) struct Uses {
    pub(crate) value: String,
    pub(crate) steps: Vec<usize>,
}
