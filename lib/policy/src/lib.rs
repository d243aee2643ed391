//! Tool definitions, and the policy evaluator that explains its decisions.
//!
//! Text goes in and answers come out: this crate reads no file, clock or network.
//!
//! ```
//! use reach_policy::{Question, Rules};
//! use reach_schemas::Effect;
//!
//! let rules = Rules::from_yaml(
//!     "tools: [{name: refund, namespace: order, parameters: {amount: {type: number}}}]",
//!     "policies: [{name: small, effect: allow, tool: order.refund, conditions: {role: support, amount_lte: 500}}]",
//! )?;
//! let payload = serde_json::from_str(r#"{"amount": 800}"#)?;
//! let question = Question { tool: "order.refund".into(), role: "support".into(), payload, ..Question::default() };
//! let decision = rules.answer(&question, &str::to_owned)?.decision;
//! assert_eq!(decision.effect, Effect::Deny);
//! assert_eq!(decision.considered[0].checks[0].condition, "amount_lte");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod budgets;
mod call;
mod cases;
mod config;
pub mod connector;
mod error_rules;
mod expression;
mod fields;
mod impact;
mod import;
mod lint;
mod names;
mod policies;
mod recorded;
mod redecide;
mod references;
mod review;
mod rules;
mod spending;
mod tools;
mod window;

pub use budgets::recorded_effect;
pub use call::{Principal, ProposedCall};
pub use cases::{CaseResult, add_test_case};
pub use config::{ConfigError, Place, Source};
pub use error_rules::ErrorRules;
pub use impact::{Impact, ImpactTally, Shift, ShiftGroup};
pub use import::{Import, ImportOptions, Skipped};
pub use lint::{Finding, FindingKind};
pub use names::{fold_name, is_within, same_name, suggest};
pub use policies::{Cost, NotAnAmount, Per, PolicySet, ResourceLimits, Ruling, Scoped};
pub use redecide::Redecision;
pub use review::{GrantedTools, Review, UnusedGrant, Usage, review};
pub use rules::{Answer, Question, Rules};
pub use spending::Spending;
pub use tools::{
    Catalogue, Fact, FactSpec, InvalidArguments, LookupError, Parameter, ParameterType, Poll, PollSpec,
    RetryPolicy, Returns, Summary, Tool, ToolSpec, ToolsFile, Top, UnknownTool, as_list,
};
pub use window::Window;

/// The JSON Schema of each YAML file that this crate reads, by the file's name without `.yaml`.
pub fn file_schemas() -> [(&'static str, schemars::Schema); 3] {
    [
        ("tools", schemars::schema_for!(tools::ToolsYaml)),
        ("policies", schemars::schema_for!(policies::spec::PoliciesYaml)),
        ("policy-tests", schemars::schema_for!(cases::TestsYaml)),
    ]
}
