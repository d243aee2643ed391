//! Which of a call's fields are masked, even when the call gets the name of its tool or of an argument wrong.

use std::borrow::Cow;

use reach_policy::{fold_name, suggest};
use reach_schemas::json::{TokenKind, tokens};
use reach_schemas::redact::MARKER;
use reach_schemas::{Event, Json};

use crate::registry::{BoundTool, Registry};

/// How many of a call's field names are compared with the sensitive ones.
const MAX_COMPARED: usize = 256;

/// Masks the secrets and the sensitive fields in one of a call's events.
pub(super) fn redact(registry: &Registry, tool: Option<&BoundTool>, event: &mut Event) {
    let sensitive = tool.map_or(&registry.sensitive, |tool| &tool.sensitive);
    let mut fields = Cow::Borrowed(sensitive.as_slice());
    if let Some(args) = event.input_snapshot.as_ref().filter(|_| !sensitive.is_empty()) {
        // Only arguments that fit their schema are decided.
        let fits_schema = tool.is_some() && event.decision.is_some();
        fields.to_mut().extend(misspelt_fields(tool, args, fits_schema, sensitive));
        // Arguments that came as broken JSON have no fields to go by, and the model's words repeat them.
        let text = args.as_str().map(|text| fold_name(&text));
        let is_unnamed = tool.is_some() && args.get().starts_with('[');
        if is_unnamed
            || text.is_some_and(|text| sensitive.iter().any(|name| text.contains(fold_name(name).as_str())))
        {
            event.input_snapshot = Some(Json::of(MARKER));
            event.model_output = event.model_output.as_ref().map(|_| MARKER.into());
        }
    }
    registry.redactor.event_with_fields(event, &fields);
}

/// The fields that the tool does not declare, and that may have been meant for a sensitive one.
fn misspelt_fields(
    tool: Option<&BoundTool>,
    args: &Json,
    fits_schema: bool,
    sensitive: &[String],
) -> Vec<String> {
    let declared = tool.map(|bound| bound.tool.argument_names()).unwrap_or_default();

    let (mut depth, mut compared, mut misspelt) = (0_usize, 0, Vec::new());
    for token in tokens(args.get()) {
        match token.kind {
            TokenKind::Open => depth += 1,
            TokenKind::Close => depth = depth.saturating_sub(1),
            TokenKind::Key if depth == 1 || !fits_schema => {
                let name = token.unquoted();
                if declared.iter().any(|declared| reach_policy::same_name(declared, &name)) {
                    continue;
                }
                compared += 1;
                if compared > MAX_COMPARED {
                    break;
                }
                let is_unknown_argument = depth == 1 && !fits_schema && !declared.is_empty();
                if is_unknown_argument || suggest(&name, sensitive.iter().map(String::as_str)).is_some() {
                    misspelt.push(name.into_owned());
                }
            }
            _ => {}
        }
    }
    misspelt
}
