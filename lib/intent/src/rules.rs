//! The operator's rules: a pattern, and the tool that it leads to.

use std::sync::Arc;

use reach_policy::{Tool, suggest};
use reach_schemas::Object;
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::{RuleSettings, SettingsError};

#[derive(Default)]
pub(super) struct Rules(Vec<(Regex, Arc<Tool>)>);

impl Rules {
    pub(super) fn new(rules: &[RuleSettings], tools: &[Arc<Tool>]) -> Result<Self, SettingsError> {
        let compile = |(index, rule): (usize, &RuleSettings)| {
            let number = index + 1;
            let pattern = RegexBuilder::new(&rule.matches).case_insensitive(true).build();
            let tool = tools.iter().find(|tool| tool.name() == rule.tool).ok_or_else(|| {
                let near = suggest(&rule.tool, tools.iter().map(|tool| tool.name()));
                SettingsError::UnknownTool {
                    rule: number,
                    tool: rule.tool.clone(),
                    near: near.map(String::from),
                }
            })?;
            Ok((pattern.map_err(|error| SettingsError::Pattern { rule: number, error })?, tool.clone()))
        };
        rules.iter().enumerate().map(compile).collect::<Result<_, SettingsError>>().map(Self)
    }

    pub(super) fn first_match(
        &self,
        request: &str,
        is_open: impl Fn(&Tool) -> bool,
    ) -> Option<(&Tool, Object)> {
        self.0.iter().find_map(|(pattern, tool)| {
            let groups = pattern.captures(request).filter(|_| is_open(tool))?;
            let argument = |name: &str| Some((name.into(), typed(tool, name, groups.name(name)?.as_str())));
            Some((tool.as_ref(), pattern.capture_names().flatten().filter_map(argument).collect()))
        })
    }
}

/// The text as a number, if that is what the tool wants.
fn typed(tool: &Tool, name: &str, text: &str) -> Value {
    let wanted = tool.schema()["properties"][name]["type"].as_str();
    let number = text.parse().ok().filter(|_| matches!(wanted, Some("number" | "integer")));
    number.map_or_else(|| text.into(), Value::Number)
}
