//! A recorded call, decided again under other rules.
//!
//! An answer is given only when it cannot turn on a value that was redacted, cut, erased or never recorded.

use std::collections::BTreeMap;
use std::sync::Arc;

use reach_schemas::decision::DecisionInput;

use reach_schemas::{Code, Decision, Effect, Object, Step, StepKind};

use crate::budgets::{Budgets, Verdict, recorded_effect};
use crate::call::Input;
use crate::policies::condition::{Condition, Kind};
use crate::policies::policy::Policy;
use crate::recorded::{arguments_of, as_sent, is_lost, is_marked};
use crate::{Principal, ProposedCall, Rules, Ruling, Tool, ToolSpec};

/// What other rules would have made of a step.
#[derive(Debug, Clone, PartialEq)]
pub enum Redecision {
    /// Their decision.
    Decided(Box<Decision>),
    /// It turns on something that the record lacks, which this names.
    CannotTell(String),
    /// The step is not a tool call, or was refused before any policy saw it.
    NotACall,
}

/// A [`Redecision`] before its explanation is written.
pub(crate) enum Again<T> {
    Ruled(T),
    NoSuchTool,
    CannotTell(String),
    NotACall,
}

impl Rules {
    /// Decides a recorded step again, by itself: counts and sums are left out. No tool is called: facts and paths
    /// are those recorded.
    pub fn redecide(&self, step: &Step) -> Redecision {
        self.redecide_unless(step, None).unwrap_or(Redecision::NotACall)
    }

    /// Decides one of a trace's steps again, with the counts and sums that the others would have left it.
    pub fn redecide_among(&self, step: &Step, steps: &[Step]) -> Redecision {
        self.stopped_by_budgets(steps).remove(&step.index).unwrap_or_else(|| self.redecide(step))
    }

    /// Decides a trace's steps again, counts and sums included, and gives by index those that would or might go
    /// otherwise. An unchecked call ran, so allowing it is no change.
    pub fn redecide_trace(&self, steps: &[Step]) -> BTreeMap<usize, Redecision> {
        let mut stopped = self.stopped_by_budgets(steps);
        let changed = steps.iter().filter_map(|step| {
            let before = recorded_effect(step).max(Effect::Allow);
            match stopped.remove(&step.index).or_else(|| self.redecide_unless(step, Some(before)))? {
                Redecision::Decided(now) if now.effect == before => None,
                Redecision::NotACall => None,
                change => Some((step.index, change)),
            }
        });
        changed.collect()
    }

    /// By index, the steps that a count or a sum would or might refuse.
    fn stopped_by_budgets(&self, steps: &[Step]) -> BTreeMap<usize, Redecision> {
        if self.policies.limits().all(|limits| limits.window.is_none()) {
            return BTreeMap::new();
        }
        // Other traces draw on the same budgets.
        let mut budgets = Budgets::new(true);
        for step in steps {
            if let Again::Ruled(Some(claim)) = self.rule_again(step, |ruling| budgets.claim_of(step, ruling))
            {
                budgets.push(claim, Some(step.index));
            }
        }
        let stopped = budgets.judge().filter_map(|(index, verdict)| match verdict {
            Verdict::Fits => None,
            Verdict::CannotTell(why) => Some((index, Redecision::CannotTell(why))),
            Verdict::Refused { policy, why } => {
                let reason = Some(format!("`{policy}` permits it, but it is {why}"));
                Some((
                    index,
                    Redecision::Decided(Box::new(Decision {
                        effect: Effect::Deny,
                        reason,
                        ..Decision::default()
                    })),
                ))
            }
        });
        stopped.collect()
    }

    /// `None` if the effect would be `expected`, which saves putting it into words.
    fn redecide_unless(&self, step: &Step, expected: Option<Effect>) -> Option<Redecision> {
        let is_news = |effect| Some(effect) != expected;
        let decision =
            match self.rule_again(step, |ruling| is_news(ruling.effect()).then(|| ruling.decision())) {
                Again::Ruled(decision) => decision,
                Again::NoSuchTool => is_news(Effect::Deny).then(|| Decision {
                    effect: Effect::Deny,
                    reason: Some(format!("tools.yaml has no tool {}", step.tool)),
                    ..Decision::default()
                }),
                Again::CannotTell(why) => return Some(Redecision::CannotTell(why)),
                Again::NotACall => return Some(Redecision::NotACall),
            };
        Some(Redecision::Decided(Box::new(decision?)))
    }

    pub(crate) fn rule_again<T>(&self, step: &Step, read: impl FnOnce(&Ruling<'_>) -> T) -> Again<T> {
        let never_decided = [Code::InvalidArguments, Code::ToolNotFound].map(|code| Some(code.as_str()));
        let was_turned_away =
            step.decision.effect == Effect::Unchecked && never_decided.contains(&step.code.as_deref());
        // As when its tool was disabled, or a fact could not be fetched: no policy would have changed that.
        let Decision { effect, policy, reason, considered, .. } = &step.decision;
        let was_refused =
            *effect == Effect::Deny && policy.is_none() && reason.is_some() && considered.is_empty();
        if step.kind != StepKind::Tool || was_turned_away || was_refused {
            return Again::NotACall;
        }
        let nothing = DecisionInput::default();
        let recorded = step.decision.input.as_ref().unwrap_or(&nothing);
        let Some(tool) = self.tool_of(step, recorded) else { return Again::NoSuchTool };
        let recorded_args = arguments_of(step);
        let mut args = as_sent(step, recorded_args.clone().unwrap_or_default());
        let is_readable = tool.normalise(&mut args).is_ok() && recorded_args.is_some();
        let time = recorded.time.or(step.time);
        let caller = Principal {
            agent_id: step.agent_id.as_deref().unwrap_or_default(),
            role: step.role.as_deref().unwrap_or_default(),
            scene: step.scene.as_deref(),
            user_id: step.user_id.as_deref(),
        };
        let call = ProposedCall {
            tool: &tool,
            caller,
            operation: step.operation.as_deref().filter(|_| !tool.spec().operations.is_empty()),
            args: &args,
            facts: &recorded.facts,
            paths: &recorded.paths,
            now: time.unwrap_or_default(),
        };
        let scoped = self.policies.scope(&call);
        let call = ProposedCall { args: scoped.as_ref().map_or(&args, |scoped| &scoped.args), ..call };

        let differs =
            |name: &String| recorded_args.as_ref().and_then(|args| args.get(name)) != call.args.get(name);
        let mut names = call.args.keys().chain(recorded_args.iter().flat_map(Object::keys));
        let lookups_stand = !names.any(|name| tool.looks_up_by(name) && differs(name));
        let record = RecordedCall { call, is_readable, lookups_stand, has_time: time.is_some() };
        if let Some(gap) = self.deciding_gap(&record) {
            return Again::CannotTell(gap);
        }
        Again::Ruled(read(&self.policies.decide(call)))
    }

    /// Transcripts and spans name a tool without its namespace.
    fn tool_of(&self, step: &Step, recorded: &DecisionInput) -> Option<Arc<Tool>> {
        let version = step.handling.as_ref().and_then(|handling| handling.version.as_deref());
        let same_version =
            version.and_then(|version| self.catalogue.resolve(&step.tool, Some(version), 0).ok());
        let by_short_name = || {
            let mut alike = self.catalogue.with_short_name(&step.tool);
            alike.next().filter(|_| alike.next().is_none())
        };
        let known = || ToolSpec {
            risk: recorded.risk,
            permission_tags: recorded.tags.clone(),
            ..ToolSpec::default()
        };
        let assumed = || {
            self.catalogue.is_open(&step.tool).then(|| self.catalogue.get_or_assume(&step.tool, known).ok())
        };
        let listed = same_version.or_else(|| self.catalogue.get(&step.tool)).or_else(by_short_name);
        listed.cloned().or_else(|| assumed().flatten())
    }

    /// What the record lacks that the decision could turn on.
    fn deciding_gap(&self, record: &RecordedCall<'_>) -> Option<String> {
        let call = &record.call;
        let input = Input::new(*call);
        let is_unknown = |condition: &Condition| record.gap(condition).is_some();
        let role = call.caller.field("role").map(|_| input.role.as_str());
        let is_open = |policy: &Policy| policy.fit_if_known(&input, &is_unknown).is_none();
        let open = self.policies.find(call.tool, role, is_open)?;
        if self.policies.certain_deny(call, &is_unknown).is_some() {
            return None;
        }
        let gap = open.conditions.iter().find_map(|condition| record.gap(condition))?;
        Some(format!("`{}` needs {gap}", open.name()))
    }
}

/// A call as far as it was recorded.
struct RecordedCall<'a> {
    call: ProposedCall<'a>,
    is_readable: bool,
    /// Whether the recorded facts and paths were looked up for the values now in `call.args`.
    lookups_stand: bool,
    has_time: bool,
}

impl RecordedCall<'_> {
    fn gap(&self, condition: &Condition) -> Option<String> {
        let ProposedCall { tool, caller, paths, .. } = self.call;
        match &condition.kind {
            Kind::Role(roles) => {
                (caller.role.is_empty() && !roles.is_any()).then(|| "the role, which was not recorded".into())
            }
            Kind::Argument(path, _) => self.gap_in_arguments(path),
            Kind::PathsUnder(_) => {
                let are_unlisted = self.call.tool.spec().paths.is_empty() && !paths.is_empty();
                let are_absent =
                    paths.is_empty() && (!self.is_readable || !tool.paths_in(self.call.args).is_empty());
                (are_unlisted
                    || are_absent
                    || !self.lookups_stand
                    || paths.iter().any(|path| is_marked(path)))
                .then(|| "the resolved paths, which the record does not hold".into())
            }
            Kind::When(expression) => {
                expression.reads.iter().filter_map(|path| path.split_first()).find_map(|(variable, path)| {
                    match variable.as_str() {
                        "args" => self.gap_in_arguments(path),
                        "facts" => self.gap_in_facts(path),
                        "now" => (!self.has_time).then(|| "the time, which was not recorded".into()),
                        field => {
                            (caller.field(field).map_or(field != "scene" && self.is_erased(field), is_marked))
                                .then(|| format!("`{field}`, which the record does not hold"))
                        }
                    }
                })
            }
            Kind::Scene(_) | Kind::Operation(_) | Kind::MaxRisk(_) | Kind::Scopable(_) => None,
        }
    }

    /// The router always records an agent and a role. A user is absent if there was none, or with all else.
    fn is_erased(&self, field: &str) -> bool {
        field != "user_id" || !self.is_readable
    }

    fn gap_in_arguments(&self, path: &[String]) -> Option<String> {
        if !self.is_readable {
            return Some("the arguments, which were erased, cut or not recorded".into());
        }
        is_lost(self.call.args, path).then(|| format!("`args.{}`, which was redacted or cut", path.join(".")))
    }

    fn gap_in_facts(&self, path: &[String]) -> Option<String> {
        let is_wanted = |name: &String| path.first().is_none_or(|wanted| wanted == name);
        let mut wanted = self.call.tool.facts().iter().map(|fact| &fact.name).filter(|name| is_wanted(name));
        if let Some(name) = wanted.find(|name| !self.lookups_stand || !self.call.facts.contains_key(*name)) {
            return Some(format!("the fact `{name}`, which was not fetched for these arguments"));
        }
        is_lost(self.call.facts, path)
            .then(|| format!("`facts.{}`, which was redacted or cut", path.join(".")))
    }
}
