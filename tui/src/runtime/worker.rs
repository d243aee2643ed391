//! Carries out the screens' requests.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use reach_policy::{Redecision, Rules};
use reach_schemas::approval::Answer;
use reach_schemas::files::replace;
use reach_schemas::{Effect, Status, Step};

use crate::request::{Comparison, Reply, Request, RequestError};
use crate::source::{Source, export, off_thread};
use crate::what_if;

const TESTS_FILE: &str = "policy-tests.yaml";

#[derive(Clone)]
pub(super) struct Worker {
    pub(super) source: Source,
    /// Where the policy tests are.
    pub(super) config_dir: PathBuf,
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
            Request::Search(query) => Reply::Hits(source.search(query).await?),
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
                let compare = || Comparison { diff: reach_analysis::diff(&left, &right), left, right };
                Reply::Comparison(Arc::new(off_thread(compare).await))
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
                off_thread(move || save_test_case(*step, rules.as_deref(), &self.config_dir)).await?,
            ),
        })
    }
}

/// The case expects what the screen shows: the local policies' decision if there is one, else the recorded one.
fn save_test_case(mut step: Step, rules: Option<&Rules>, config_dir: &Path) -> Result<String, RequestError> {
    if let Some(Redecision::Decided(now)) = rules.map(|rules| rules.redecide(&step)) {
        step.decision = reach_schemas::Decision { input: step.decision.input.take(), ..*now };
    }
    let path = config_dir.join(TESTS_FILE);
    let failed = |error| RequestError::TestsFile(path.clone(), error);
    let before = match fs::read_to_string(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        read => read.map_err(failed)?,
    };
    replace(&path, &reach_policy::add_test_case(&before, &step)?).map_err(failed)?;
    let expected = step.decision.effect.max(Effect::Allow);
    Ok(format!("Added a case that expects {expected} to {}. Run it with reach policy test.", path.display()))
}
