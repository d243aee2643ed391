//! An action that gives an intent in words gets its tool here, or ends with the candidates.

use reach_intent::{MAX_INTENT_BYTES, Request, plausible};
use reach_schemas::{Action, Code, Encoded, Json};
use serde_json::Value;

use super::{Call, Ending};
use crate::Caller;
use crate::registry::Registry;

impl Call {
    /// Fills in the action's tool, so that an approval later runs that very tool and routes nothing again.
    pub(super) async fn route(
        &mut self,
        registry: &Registry,
        caller: &Caller,
        action: &mut Action,
        words: &str,
    ) -> Result<(), Ending> {
        if words.len() > MAX_INTENT_BYTES {
            return Err(Ending::invalid(format!(
                "`intent` is longer than {MAX_INTENT_BYTES} bytes. Shorten it."
            )));
        }
        let reachable = self.reachable(registry, caller, action).await;
        let mut args = action.payload.as_object().cloned().unwrap_or_default();
        let namespace = action.reach.as_deref().filter(|namespace| !namespace.is_empty());
        let masked = registry.redactor.text(words);
        let request = Request { words, masked: &masked, args: &args, namespace, reachable: &reachable };
        let found = registry.intents.resolve(&request).await;

        self.handling.intent = Some(words.into());
        self.handling.candidates = found.candidates;
        self.event.warnings.extend(found.warnings);
        self.event.model_output = self.event.model_output.take().or(found.model_output);
        self.event.tokens = self.event.tokens.take().or(found.tokens.as_ref().map(Encoded::new));
        if found.tool.is_none() {
            return Err(self.offer_candidates());
        }
        action.tool = found.tool;
        if matches!(action.payload, Value::Null | Value::Object(_)) {
            for (name, value) in found.args {
                args.entry(name).or_insert(value);
            }
            action.payload = args.into();
        }
        Ok(())
    }

    fn offer_candidates(&self) -> Ending {
        let candidates: Vec<_> = plausible(&self.handling.candidates).collect();
        let names: Vec<&str> = candidates.iter().map(|candidate| candidate.tool.as_str()).collect();
        let message = match names.as_slice() {
            [] => "No tool fits this request, so nothing ran. Answer without one, or name a tool in `type`."
                .into(),
            names => format!(
                "Nothing ran. If you mean one of these tools, name it in `type`: {}.",
                names.join(", ")
            ),
        };
        #[derive(serde::Serialize)]
        struct Offer<T> {
            candidates: T,
        }
        let data = Some(Json::of(&Offer { candidates }));
        Ending::Refused { code: Code::ToolNotFound, message, data, retryable: false }
    }
}
