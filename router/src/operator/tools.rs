//! The switch that stops a tool, and the acceptance of one that has changed.

use std::collections::BTreeMap;

use reach_schemas::gateway::ToolInfo;
use serde_json::json;

use super::Operator;
use crate::core::DISABLED;
use crate::definitions::ACCEPTED;
use crate::error::ControlError;
use crate::state::Mark;

impl Operator<'_> {
    /// Stops a tool, or lets it run again: here at once, and within a second in all that share this state.
    pub async fn set_disabled(&self, name: &str, disabled: bool, by: &str) -> Result<ToolInfo, ControlError> {
        let tool = self
            .core
            .registry
            .load()
            .find(name, None, 0)
            .map_err(|unknown| ControlError::NotFound(unknown.to_string()))?
            .tool
            .clone();
        match &self.core.state {
            Some(state) if disabled => state.mark(Mark::lasting(DISABLED, name)).await?,
            Some(state) => state.unmark(DISABLED, name).await?,
            None => {}
        }
        self.core.disabled.rcu(|known| {
            let others = known.keys().filter(|other| *other != name).cloned();
            others
                .chain(disabled.then(|| name.into()))
                .map(|name| (name, String::new()))
                .collect::<BTreeMap<_, _>>()
        });
        self.core.announce_change();
        let operation = if disabled { "reach.tool_disabled" } else { "reach.tool_enabled" };
        self.core.record_admin(operation, Some(by), &json!({"tool": name}), None);
        Ok(self.router.describe_tool(&tool))
    }

    /// Serves a withheld tool again. `digest` is that of the [change](ToolInfo::change) which the person `by` has read.
    pub async fn accept_tool(&self, name: &str, digest: &str, by: &str) -> Result<ToolInfo, ControlError> {
        let registry = self.core.registry.load_full();
        let entry =
            registry.find(name, None, 0).map_err(|unknown| ControlError::NotFound(unknown.to_string()))?;
        let change = registry.withheld.load().get(name).cloned().zip(entry.connector.definition());
        let (change, listed) =
            change.ok_or_else(|| ControlError::Conflict(format!("{name} has no change to accept.")))?;
        if change.digest != digest {
            return Err(ControlError::Conflict(format!(
                "{name} has changed again. Read the new difference."
            )));
        }
        self.core.check_room()?;
        if let Some(state) = &self.core.state {
            let mark = (listed.name.as_str(), listed.content.to_string());
            state.mark_all(&format!("{ACCEPTED} {}", listed.connector), &[mark], true).await?;
        }
        let mut accepted = self.core.accepted.lock().await;
        accepted
            .entry(listed.connector.clone())
            .or_default()
            .insert(listed.name.clone(), listed.content.clone());
        drop(accepted);
        let what = json!({"tool": name, "before": change.accepted, "after": change.listed});
        self.core.record_admin("reach.tool_accepted", Some(by), &what, None);
        self.core.review_withheld_tools().await;
        Ok(self.router.describe_tool(&entry.tool))
    }
}
