//! An action that gives an intent in words gets its tool here, or ends with the candidates.

use reach_intent::{MAX_INTENT_BYTES, Request, plausible};
use reach_schemas::{Action, Code, Encoded, Json};
use serde_json::Value;

use super::call::Call;
use super::ending::Ending;
use super::notes::Notes;
use super::reachable::reachable_by;
use crate::caller::Caller;

/// Fills in the action's tool, so that an approval later runs that very tool and routes nothing again.
pub(super) async fn route(
    call: &Call,
    notes: &mut Notes,
    caller: &Caller,
    action: &mut Action,
    words: &str,
) -> Result<(), Ending> {
    if words.len() > MAX_INTENT_BYTES {
        return Err(Ending::invalid(format!(
            "`intent` is longer than {MAX_INTENT_BYTES} bytes. Shorten it."
        )));
    }
    let reachable = reachable_by(call, caller).await;
    let mut args = action.payload.as_object().cloned().unwrap_or_default();
    let namespace = action.reach.as_deref().filter(|namespace| !namespace.is_empty());
    let masked = call.registry.redactor.text(words);
    let request = Request { words, masked: &masked, args: &args, namespace, reachable: &reachable };
    let found = call.registry.intents.resolve(&request).await;

    notes.handling.intent = Some(words.into());
    notes.handling.candidates = found.candidates;
    notes.warnings.extend(found.warnings);
    notes.model_output = notes.model_output.take().or(found.model_output);
    notes.tokens = notes.tokens.take().or(found.tokens.as_ref().map(Encoded::new));
    if found.tool.is_none() {
        return Err(offer_candidates(notes));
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

fn offer_candidates(notes: &Notes) -> Ending {
    let candidates: Vec<_> = plausible(&notes.handling.candidates).collect();
    let names: Vec<&str> = candidates.iter().map(|candidate| candidate.tool.as_str()).collect();
    let message = match names.as_slice() {
        [] => {
            "No tool fits this request, so nothing ran. Answer without one, or name a tool in `type`.".into()
        }
        names => {
            format!("Nothing ran. If you mean one of these tools, name it in `type`: {}.", names.join(", "))
        }
    };
    #[derive(serde::Serialize)]
    struct Offer<T> {
        candidates: T,
    }
    let data = Some(Json::of(&Offer { candidates }));
    Ending::Refused { code: Code::ToolNotFound, message, data, retryable: false }
}
