//! What a team's own settings add to a chain.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use reach_schemas::failure::reports_failure;
use reach_schemas::{Code, Json, Status, Step, StepKind};

use crate::fingerprint::unwrapped;
use crate::prices::Price;
use crate::risk::ToolTraits;
use crate::steps::has_code;

const ONLY_THE_RESULT: &str = "It was recorded as a success, but its result says that it failed.";

/// Says whether this result of this tool is an error.
pub type ErrorRule = Arc<dyn Fn(&str, &Json) -> bool + Send + Sync>;

/// Builds chains. The default knows only the built-in prices and shapes of errors.
#[derive(Clone, Default)]
pub struct Analyser {
    /// By model. These come before the built-in ones.
    pub prices: BTreeMap<String, Price>,
    /// More results that are errors.
    pub errors_when: Option<ErrorRule>,
    /// What the registry says of each tool, by name. Any other tool is judged by its hints and its name.
    pub tools: BTreeMap<String, ToolTraits>,
}

impl fmt::Debug for Analyser {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Analyser").field("prices", &self.prices).finish_non_exhaustive()
    }
}

impl Analyser {
    /// Marks the calls that failed though nobody recorded them so. A router's `ok` only says that the tool answered.
    pub(super) fn judge_results(&self, steps: &mut [Step]) {
        for step in
            steps.iter_mut().filter(|step| step.kind == StepKind::Tool && step.status == Status::Success)
        {
            let Some(result) = &step.result else { continue };
            let has_failed = (has_code(step, Code::Ok)
                && reports_failure(&step.tool, step.args.as_ref(), result))
                || self.errors_when.as_ref().is_some_and(|rule| rule(&step.tool, &unwrapped(result.clone())));
            if has_failed {
                step.status = Status::Error;
                step.warnings.push(ONLY_THE_RESULT.into());
            }
        }
    }
}
