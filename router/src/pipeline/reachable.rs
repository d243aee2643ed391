//! The tools that a caller could reach now, which are the only ones that a list or a refusal may name.

use std::sync::Arc;

use reach_policy::Tool;
use reach_schemas::Risk;
use reach_schemas::gateway::Situation;

use super::call::{Call, conversation};
use super::pending::PROGRESS;
use crate::caller::Caller;
use crate::core::Core;
use crate::registry::Registry;

/// A situation that the caller may not be in reaches nothing, and neither do grants that cannot be read.
pub(crate) async fn reachable(
    core: &Core,
    registry: &Registry,
    caller: &Caller,
    situation: &Situation,
) -> Vec<Arc<Tool>> {
    let Situation { user, scene, role, session_id, trace_id } = situation;
    let (Ok(role), Ok(user_id), Ok(scene)) =
        (caller.role(role.as_deref()), caller.user(user.as_deref()), caller.scene(scene.as_deref()))
    else {
        return Vec::new();
    };
    let asker = reach_policy::Principal { agent_id: &caller.agent, role, scene, user_id };
    let is_read_only = caller.read_only || core.settings.read_only;
    let is_open = |tool: &&Arc<Tool>| {
        (!is_read_only || tool.risk() == Risk::Read)
            && !core.is_disabled(tool.name())
            && !registry.is_withheld(tool.name())
            && registry.policies.could_reach(tool, &asker)
    };
    let mut tools: Vec<_> = registry.catalogue.tools().filter(is_open).cloned().collect();
    if tools.iter().any(|tool| !tool.spec().requires.is_empty()) {
        let scope = conversation(&caller.agent, user_id, session_id.as_deref(), trace_id.as_deref());
        let granted = core.grants(scope).await.unwrap_or_default();
        tools.retain(|tool| tool.spec().requires.iter().all(|required| granted.contains_key(required)));
    }
    if tools.iter().any(|tool| tool.finishes_later()) {
        tools.extend(PROGRESS.clone());
    }
    tools
}

/// The same, in the situation of a call.
pub(super) async fn reachable_by(call: &Call, caller: &Caller) -> Vec<Arc<Tool>> {
    let identity = &call.identity;
    let situation = Situation {
        user: identity.user.clone(),
        scene: identity.scene.clone(),
        role: identity.role.clone(),
        session_id: identity.session_id.clone(),
        trace_id: call.certain_trace().map(Into::into),
    };
    reachable(&call.core, &call.registry, caller, &situation).await
}
