//! Tools and policies together, asked about calls that are not made.

use reach_schemas::event::Change;
use reach_schemas::{Decision, Effect, Object, Timestamp};

use crate::{
    Catalogue, ConfigError, PolicySet, Principal, ProposedCall, ResourceLimits, Source, Tool, ToolSpec,
    ToolsFile,
};

/// The tools, and the policies that were checked against them.
#[derive(Debug, Default)]
pub struct Rules {
    /// The tools.
    pub catalogue: Catalogue,
    /// The policies.
    pub policies: PolicySet,
}

/// A call to decide without making it.
#[derive(Debug, Clone, Default)]
pub struct Question {
    /// The tool's full name.
    pub tool: String,
    /// The agent.
    pub agent: String,
    /// Its role.
    pub role: String,
    /// The scene.
    pub scene: Option<String>,
    /// The user.
    pub user: Option<String>,
    /// The operation.
    pub operation: Option<String>,
    /// The arguments, as a model would send them.
    pub payload: Object,
    /// What the tool's facts would be.
    pub facts: Object,
    /// What conditions see as `now`.
    pub time: Timestamp,
}

impl Question {
    /// Who is asking.
    pub fn caller(&self) -> Principal<'_> {
        Principal {
            agent_id: &self.agent,
            role: &self.role,
            scene: self.scene.as_deref(),
            user_id: self.user.as_deref(),
        }
    }
}

/// What the router would do with a call.
#[derive(Debug, Clone, Default)]
pub struct Answer {
    /// The decision. A call that does not fit its tool is denied, with that as the reason.
    pub decision: Decision,
    /// Whether the call fits its tool.
    pub is_valid: bool,
    /// The arguments that the tool would get.
    pub args: Object,
    /// How they differ from the payload.
    pub changes: Vec<Change>,
    /// The fields that would be removed from the result.
    pub hidden: Vec<String>,
    /// Who could approve.
    pub approvers: Vec<String>,
    /// The limits that would apply, each with its policy's name.
    pub limits: Vec<(String, ResourceLimits)>,
}

impl Rules {
    /// Reads the text of tools.yaml and policies.yaml, where they refer to no other file.
    pub fn from_yaml(tools: &str, policies: &str) -> Result<Self, ConfigError> {
        let file = ToolsFile::parse(&Source::new("tools.yaml", tools), &|_| {
            Err(std::io::Error::other("there is no folder"))
        })?;
        let catalogue = file.offline_catalogue()?;
        Ok(Self {
            policies: PolicySet::parse(&Source::new("policies.yaml", policies), &catalogue)?,
            catalogue,
        })
    }

    /// Takes a call through the router's own steps as far as the decision. It fails if there is no such tool.
    pub fn answer(
        &self,
        question: &Question,
        resolve_path: &dyn Fn(&str) -> String,
    ) -> Result<Answer, ConfigError> {
        let tool = self.catalogue.get_or_assume(&question.tool, ToolSpec::default)?;
        let tool: &Tool = &tool;
        let mut args = question.payload.clone();
        let normalised = tool.normalise(&mut args);
        if normalised.is_err() {
            args.clone_from(&question.payload);
        }
        let operation = tool.operation(question.operation.as_deref());
        let call = ProposedCall {
            tool,
            caller: question.caller(),
            operation: operation.clone().unwrap_or(question.operation.as_deref()),
            args: &args,
            facts: &question.facts,
            paths: &[],
            now: question.time,
        };
        let scoped = self.policies.scope(&call);
        let args = scoped.as_ref().map_or(&args, |scoped| &scoped.args);
        let paths: Vec<String> = tool.paths_in(args).into_iter().map(resolve_path).collect();
        let ruling = self.policies.decide(ProposedCall { args, paths: &paths, ..call });

        let checked =
            operation.and(normalised).and_then(|normalised| tool.validate(args).map(|()| normalised));
        let mut decision = ruling.decision();
        let mut changes = match checked {
            Ok(normalised) => normalised,
            Err(invalid) if decision.effect == Effect::Deny => {
                decision.reason = Some(invalid.to_string());
                return Ok(Answer { decision, ..Answer::default() });
            }
            Err(invalid) => {
                let decision = self.policies.refuse(call, invalid.to_string()).decision();
                return Ok(Answer { decision, ..Answer::default() });
            }
        };
        changes.extend(scoped.iter().flat_map(|scoped| &scoped.changes).chain(ruling.changes()).cloned());
        Ok(Answer {
            decision,
            is_valid: true,
            args: ruling.args().clone(),
            changes,
            hidden: ruling.hidden().into_iter().map(String::from).collect(),
            approvers: ruling.approvers(),
            limits: ruling.limits().map(|(policy, limits)| (policy.into(), limits.clone())).collect(),
        })
    }
}
