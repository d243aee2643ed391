//! Which of a call's fields are masked, even when the call gets the name of its tool or of an argument wrong.

use std::borrow::Cow;

use reach_policy::{fold_name, suggest};
use reach_schemas::json::{TokenKind, tokens};
use reach_schemas::redact::MARKER;
use reach_schemas::{Event, Json};

use super::Call;

/// How many of a call's field names are compared with the sensitive ones.
const MAX_COMPARED: usize = 256;

impl Call {
    /// Masks the secrets and the sensitive fields in one of this call's events.
    pub(super) fn redact(&self, event: &mut Event) {
        let sensitive = self.entry.as_ref().map_or(&self.registry.sensitive, |entry| &entry.sensitive);
        let mut fields = Cow::Borrowed(sensitive.as_slice());
        if let Some(args) = event.input_snapshot.as_ref().filter(|_| !sensitive.is_empty()) {
            fields.to_mut().extend(self.misspelt_fields(args, sensitive));
            // Arguments that came as broken JSON have no fields to go by, and the model's words repeat them.
            let text = args.as_str().map(|text| fold_name(&text));
            if text.is_some_and(|text| sensitive.iter().any(|name| text.contains(fold_name(name).as_str()))) {
                event.input_snapshot = Some(Json::of(MARKER));
                event.model_output = event.model_output.as_ref().map(|_| MARKER.into());
            }
        }
        self.registry.redactor.event_with_fields(event, &fields);
    }

    /// The fields that the tool does not declare, and that may have been meant for a sensitive one.
    fn misspelt_fields(&self, args: &Json, sensitive: &[String]) -> Vec<String> {
        let declared = self.entry.as_ref().map(|entry| entry.tool.argument_names()).unwrap_or_default();
        let fits_schema = self.entry.is_some() && self.event.decision.is_some();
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
}
