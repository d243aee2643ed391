//! The vendors' formats over HTTP, and `reach ask` against a scripted endpoint.

mod ask;
mod tool_calls;

use serde_json::{Value, json};

use crate::policy::{Service, edit, initialised};
use crate::support::Sandbox;

/// The rules of `reach init`, in front of a shop that agrees to everything.
fn shop() -> (Sandbox, Service) {
    let (sandbox, shop) =
        (initialised(), Service::start(|_, before| Some(json!({"receipt": before, "phone": "555"}))));
    edit(&sandbox, "tools.yaml", "http://127.0.0.1:9000", &shop.url);
    (sandbox, shop)
}

/// An OpenAI assistant message whose calls all have one id, as some models write them.
fn calling(calls: &[(&str, &str)]) -> Value {
    let call = |(name, arguments): &(&str, &str)| json!({"id": "call_0", "type": "function", "function": {"name": name, "arguments": arguments}});
    json!({"role": "assistant", "content": null, "tool_calls": calls.iter().map(call).collect::<Value>()})
}

/// The outcome within a tool message.
fn told(message: &Value) -> Value {
    serde_json::from_str(message["content"].as_str().unwrap()).unwrap()
}
