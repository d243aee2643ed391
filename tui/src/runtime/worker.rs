//! Carries out the screens' requests.

use std::path::PathBuf;
use std::sync::Arc;

use reach_schemas::Status;
use reach_schemas::approval::Answer;

use super::save_test;
use crate::request::{Comparison, Reply, Request, RequestError, Uses};
use crate::source::{Source, export, off_thread};
use crate::{describe, what_if};

#[derive(Clone)]
pub(crate) struct Worker {
    pub(super) source: Source,
    /// Where the policy tests are.
    pub(super) config_dir: PathBuf,
    pub(crate) fixtures_dir: PathBuf,
}

impl Worker {
    pub(super) async fn perform(self, request: Request) -> Result<Reply, RequestError> {
        let source = &self.source;
        let server = || match source {
            Source::Server(client) => Ok(client),
            Source::File(_) => Err(RequestError::NoServer),
        };
        Ok(match request {
            Request::Traces(filter) => Reply::Traces(source.traces(*filter).await?),
            Request::Search(query) => Reply::Hits(source.search_runs(query).await?),
            Request::Trace { id, whole: true } => Reply::Trace(source.trace(&id).await?),
            Request::Trace { id, whole: false } => Reply::Trace(source.quick_trace(&id).await?),
            Request::Step { trace_id, index } => Reply::Step(Arc::new(source.step(&trace_id, index).await?)),
            Request::Session(session) => Reply::Session(source.session(&session).await?),
            Request::Overview(query) => Reply::Overview(source.overview(query).await?),
            Request::Compare { trace_id, other } => {
                let left = source.trace(&trace_id).await?;
                let right = match other {
                    Some(other) => source.trace(&other).await?,
                    None => source.partner(&left).await?,
                };
                let compare = || {
                    let diff = reach_analysis::diff(&left, &right);
                    Comparison {
                        shown_rows: describe::diff::shown_rows(&diff, &left, &right),
                        diff,
                        left,
                        right,
                    }
                };
                Reply::Comparison(Arc::new(off_thread(compare).await))
            }
            Request::Uses { chain, value, from } => {
                let lacks_payloads = chain.steps.iter().any(|step| step.deferred);
                let chain = if lacks_payloads { source.trace(&chain.trace_id).await? } else { chain };
                let find = move || {
                    let uses = reach_analysis::origins::uses(&chain, &value).into_iter();
                    let mut steps: Vec<_> = uses.map(|(step, _)| step).filter(|step| *step >= from).collect();
                    steps.dedup();
                    Uses { value, steps }
                };
                Reply::Uses(off_thread(find).await)
            }
            Request::Failures(filter, by) => Reply::Failures(source.failures(*filter, by).await?),
            Request::Verdict(verdict) => {
                let word = if verdict.passed == Some(true) { "passed" } else { "failed" };
                source.give_verdict(verdict).await?;
                Reply::Done(format!("Recorded that the run {word}."))
            }
            Request::Approvals => Reply::Approvals(server()?.approvals().await?.approvals),
            Request::Decide { action_id, decision } => {
                let outcome = server()?.decide_approval(&action_id, &decision).await?;
                Reply::Done(match (decision.decision, outcome.status) {
                    (Answer::Reject, _) => "Rejected. The call will not run.".into(),
                    (Answer::Approve, Status::Success) => "Approved, and the call succeeded.".into(),
                    (Answer::Approve, Status::Pending) => format!("Approved. {}", outcome.message),
                    (Answer::Approve, Status::Error) => {
                        return Err(RequestError::ApprovedCallFailed {
                            code: outcome.code,
                            message: outcome.message,
                        });
                    }
                })
            }
            Request::WhatIf(chain, rules) => {
                let effects = move || {
                    what_if::changes(&chain, &rules)
                        .iter()
                        .map(|(step, change)| (*step, change.effect()))
                        .collect()
                };
                Reply::WhatIf(off_thread(effects).await)
            }
            Request::Export { trace_id, path } => {
                let chain = source.trace(&trace_id).await?;
                let done = format!("Saved {}. It opens with reach replay --file.", path.display());
                off_thread(move || export(&[chain], &path)).await.map_err(RequestError::Export)?;
                Reply::Done(done)
            }
            Request::SaveTestCase(step, rules) => Reply::Done(
                off_thread(move || save_test::policy_test(*step, rules.as_deref(), &self.config_dir)).await?,
            ),
            Request::SaveFixture { trace_id } => {
                let run = source.trace(&trace_id).await?;
                let like = match run.nearest_passing.as_ref().filter(|_| run.status == Status::Error) {
                    Some(passing) => Some(source.trace(passing).await?),
                    None => None,
                };
                off_thread(move || save_test::fixture(run, like, &self.fixtures_dir)).await?
            }
        })
    }
}
