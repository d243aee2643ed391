//! A tool whose upstream changes its definition is withheld until someone has read the change and accepted it.
//!
//! A description is a prompt, so an upstream that rewrites one can steer the agent. The definition that a tool has when
//! it is first seen is accepted as it is: the operator chose the upstream, and a policy must still allow the tool.

use std::collections::BTreeMap;

use reach_connectors::Definition;
use reach_schemas::gateway::ToolChange;
use reach_schemas::{Event, Json};
use serde_json::{Value, json};

use crate::core::{Core, Definitions};
use crate::registry::Registry;
use crate::settings::AlertKind;
use crate::state::{StateError, digest};

pub(crate) const ACCEPTED: &str = "accepted tools";
const LISTED: &str = "mcp tools";

impl Core {
    /// Finds the changed tools of a registry that is about to come into force.
    pub(crate) async fn withhold_changed_tools(&self, registry: &Registry) {
        let changes = self.changes_in(registry, |_| true, &mut *self.accepted.lock().await).await;
        let known = self.registry.load().withheld.load_full();
        for (tool, change) in changes.iter().filter(|(tool, change)| known.get(*tool) != Some(change)) {
            tracing::warn!("{tool} has changed upstream, and is withheld until `reach tools accept {tool}`");
            let event = Event {
                input_snapshot: Some(json!({"tool": tool, "digest": change.digest}).into()),
                ..Event::admin("reach.tool_withheld")
            };
            self.alerts.raise(AlertKind::ToolChanged, &Event::new(&event.trace_id, tool));
            self.record(event);
        }
        registry.withheld.store(changes.into());
    }

    /// Serves again the tools that have been accepted since they were withheld.
    pub(crate) async fn review_withheld_tools(&self) {
        let (registry, mut accepted) = (self.registry.load_full(), self.accepted.lock().await);
        let changes = self.changes_in(&registry, |tool| registry.is_withheld(tool), &mut accepted).await;
        if **registry.withheld.load() != changes {
            registry.withheld.store(changes.into());
            self.announce_change();
        }
    }

    async fn changes_in(
        &self,
        registry: &Registry,
        is_wanted: impl Fn(&str) -> bool,
        accepted: &mut BTreeMap<String, Definitions>,
    ) -> BTreeMap<String, ToolChange> {
        let mut by_connector: BTreeMap<&str, Vec<(&str, &Definition)>> = BTreeMap::new();
        for entry in registry.entries() {
            if let Some(listed) = entry.connector.definition().filter(|_| is_wanted(entry.tool.name())) {
                by_connector.entry(&listed.connector).or_default().push((entry.tool.name(), listed));
            }
        }
        let mut changes = BTreeMap::new();
        for (connector, tools) in by_connector {
            let accepted = accepted.entry(connector.into()).or_default();
            if let Err(error) = self.refresh_accepted(connector, &tools, accepted).await {
                tracing::debug!(
                    "tools of {connector} that are not known to be accepted are withheld: {error}"
                );
            }
            for (tool, listed) in tools {
                let before = accepted.get(&listed.name).unwrap_or(&Value::Null);
                if *before != listed.content {
                    let digest = digest(&[&listed.content.to_string()]);
                    changes.insert(
                        tool.into(),
                        ToolChange { accepted: before.clone(), listed: listed.content.clone(), digest },
                    );
                }
            }
        }
        changes
    }

    /// Reads what is accepted, after accepting the tools that are seen for the first time.
    async fn refresh_accepted(
        &self,
        connector: &str,
        tools: &[(&str, &Definition)],
        accepted: &mut Definitions,
    ) -> Result<(), StateError> {
        let Some(state) = &self.state else {
            for (_, listed) in tools {
                accepted.entry(listed.name.clone()).or_insert_with(|| listed.content.clone());
            }
            return Ok(());
        };
        let scope = format!("{ACCEPTED} {connector}");
        let mut stored = state.marks(&scope).await?;
        // The first release noted what was listed, and had nothing accepted.
        let earlier =
            if stored.is_empty() { self.last_listed(connector).await? } else { None }.unwrap_or_default();
        let mut unseen: BTreeMap<_, _> =
            tools.iter().map(|(_, listed)| (&listed.name, &listed.content)).collect();
        unseen.extend(&earlier);
        unseen.retain(|name, _| !stored.contains_key(*name));
        if !unseen.is_empty() {
            let marks: Vec<_> =
                unseen.iter().map(|(name, content)| (name.as_str(), content.to_string())).collect();
            state.mark_all(&scope, &marks, false).await?;
            stored = state.marks(&scope).await?;
        }
        let parse = |(name, text): (String, String)| Ok((name, serde_json::from_str(&text)?));
        *accepted = stored.into_iter().map(parse).collect::<Result<_, StateError>>()?;
        Ok(())
    }

    /// What a connector listed when it was last recorded.
    pub(crate) async fn last_listed(&self, connector: &str) -> Result<Option<Definitions>, StateError> {
        let Some(state) = &self.state else { return Ok(None) };
        let marks = state.marks(&format!("{LISTED} {connector}")).await?;
        Ok(marks.get(LISTED).and_then(|text| serde_json::from_str(text).ok()))
    }

    #[cfg_attr(not(feature = "mcp"), expect(dead_code))]
    pub(crate) async fn note_listed(&self, connector: &str, listed: &Definitions) -> Result<(), StateError> {
        let Some(state) = &self.state else { return Ok(()) };
        state
            .mark_all(&format!("{LISTED} {connector}"), &[(LISTED, Json::of(listed).to_string())], true)
            .await
    }
}
