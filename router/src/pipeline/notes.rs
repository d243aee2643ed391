//! What the stages have learnt of a call, and the event that is built from it.

use std::collections::BTreeMap;
use std::sync::Arc;

use reach_analysis::loops;
use reach_schemas::approval::Approval;
use reach_schemas::event::{Attempt, Handling, LimitState, Tokens};
use reach_schemas::json::exact;
use reach_schemas::{Action, Code, Decision, Effect, Encoded, Event, EventKind, Json, Status};

use super::call::{Call, CallIdentity};
use super::sensitive::redact;
use crate::registry::BoundTool;

#[derive(Clone, Default)]
pub(super) struct Notes {
    /// As it was asked for, and its own name once it is found.
    pub(super) tool_name: String,
    pub(super) tool: Option<Arc<BoundTool>>,
    pub(super) connector: Option<String>,
    pub(super) operation: Option<String>,
    /// The arguments that the tool gets, or as far as they were read.
    pub(super) args: Option<Json>,
    pub(super) decided: Option<Decided>,
    /// `None` while the call waits for an approver, or before it is decided.
    pub(super) allowed: Option<bool>,
    pub(super) approval: Option<Encoded<Approval>>,
    pub(super) model_output: Option<String>,
    pub(super) tokens: Option<Encoded<Tokens>>,
    pub(super) handling: Handling,
    pub(super) attempts: Vec<Attempt>,
    pub(super) warnings: Vec<String>,
    pub(super) replay_of: Option<String>,
    /// Takes the place of the call's id in its record, if another call turns out to have that.
    pub(super) own_action_id: Option<String>,
    pub(super) extra: BTreeMap<String, Json>,
    /// Set once the loop guard has looked at the call.
    pub(super) fingerprint: Option<loops::Call>,
}

/// A decision, as it is recorded.
#[derive(Clone)]
pub(super) struct Decided {
    pub(super) effect: Effect,
    pub(super) policy: Option<String>,
    pub(super) matched_conditions: Option<Json>,
    pub(super) explanation: Encoded<Decision>,
}

impl Decided {
    pub(super) fn decision(&self) -> Decision {
        let Self { matched_conditions, explanation, .. } = self.clone();
        Event { matched_conditions, decision: Some(explanation), ..Event::default() }.full_decision()
    }
}

/// How a call ended, whole, as its event tells it.
#[derive(Clone)]
pub(super) struct Conclusion {
    pub(super) status: Status,
    pub(super) code: Code,
    pub(super) error: Option<String>,
    pub(super) result: Option<Json>,
    pub(super) duration_ms: f64,
}

impl Notes {
    pub(super) fn policy(&self) -> Option<&str> {
        self.decided.as_ref()?.policy.as_deref()
    }

    pub(super) fn note_limit(
        &mut self,
        name: &str,
        policy: Option<&str>,
        used: f64,
        max: f64,
        exceeded: bool,
    ) {
        let (limit, policy) = (name.into(), policy.map(Into::into));
        self.handling.limits.push(LimitState { limit, policy, used, max, exceeded });
    }

    /// Keeps the arguments as they were sent, for a call that ends before they are normalised.
    pub(super) fn keep_unread_payload(&mut self, call: &Call, action: &Action) {
        self.args = Some(exact::to_json(&action.payload));
        if let Some(name) = action.tool.as_deref().filter(|_| self.tool.is_none()) {
            // So that its sensitive fields are masked all the same.
            self.tool = call.registry.find_within(action.reach.as_deref(), name, None, 0).ok().cloned();
        }
    }

    /// The event of a call that goes on.
    pub(super) fn to_event(&self, call: &Call, kind: EventKind) -> Event {
        Event { kind, ..self.clone().into_event(call, None) }
    }

    /// The call's event, redacted and fit to store.
    pub(super) fn into_event(self, call: &Call, conclusion: Option<Conclusion>) -> Event {
        let identity = &call.identity;
        let mut event = Event {
            time: Some(identity.began_at),
            agent_id: Some(identity.agent.clone()),
            role: identity.role.clone(),
            user_id: identity.user.clone(),
            scene: identity.scene.clone(),
            session_id: identity.session_id.clone(),
            action_id: Some(self.own_action_id.unwrap_or_else(|| identity.action_id.clone())),
            parent_id: identity.parent_id.clone(),
            idempotency_key: identity.idempotency_key.clone(),
            connector: self.connector,
            operation: self.operation,
            input_snapshot: self.args,
            allowed: self.allowed,
            approval: self.approval,
            model_output: self.model_output,
            tokens: self.tokens,
            handling: (self.handling != Handling::default()).then(|| Encoded::new(&self.handling)),
            attempts: (!self.attempts.is_empty()).then(|| Encoded::new(&self.attempts)),
            warnings: self.warnings,
            replay_of: self.replay_of,
            extra: self.extra,
            ..Event::new(identity.trace_id.clone(), self.tool_name)
        };
        if let Some(decided) = self.decided {
            event.reach_policy = decided.policy;
            event.matched_conditions = decided.matched_conditions;
            event.decision = Some(decided.explanation);
        }
        if let Some(conclusion) = conclusion {
            event.status = Some(conclusion.status);
            event.code = Some(conclusion.code.as_str().into());
            event.error = conclusion.error;
            event.output_snapshot = conclusion.result;
            event.duration_ms = Some(conclusion.duration_ms);
        }
        redact(&call.registry, self.tool.as_deref(), &mut event);
        event.cut_to_limits();
        event
    }

    /// Reads back the event that a row keeps. It is redacted, so whatever must be exact has to come from elsewhere.
    pub(super) fn from_event(event: Event) -> (CallIdentity, Self) {
        let effect = event.effect();
        let identity = CallIdentity {
            agent: event.agent_id.unwrap_or_default(),
            role: event.role,
            user: event.user_id,
            scene: event.scene,
            session_id: event.session_id,
            trace_id: event.trace_id,
            action_id: event.action_id.unwrap_or_default(),
            parent_id: event.parent_id,
            idempotency_key: event.idempotency_key,
            began_at: event.time.unwrap_or_default(),
            ..CallIdentity::default()
        };
        let (policy, matched_conditions) = (event.reach_policy, event.matched_conditions);
        let notes = Self {
            tool_name: event.tool,
            connector: event.connector,
            operation: event.operation,
            args: event.input_snapshot,
            decided: event.decision.map(|explanation| Decided {
                effect,
                policy,
                matched_conditions,
                explanation,
            }),
            allowed: event.allowed,
            approval: event.approval,
            model_output: event.model_output,
            tokens: event.tokens,
            handling: event.handling.and_then(|handling| handling.decode()).unwrap_or_default(),
            attempts: event.attempts.and_then(|attempts| attempts.decode()).unwrap_or_default(),
            warnings: event.warnings,
            replay_of: event.replay_of,
            extra: event.extra,
            ..Self::default()
        };
        (identity, notes)
    }
}
