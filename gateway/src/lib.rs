//! The ways into a [`Router`]: HTTP [`routes`], an [MCP server](mcp), and [a model's turns](models).
//!
//! It uses only the router's public API. For an action, the agent and its roles come from the key and from nowhere else.

mod actions;
mod answered;
mod approvals;
mod body;
mod describe;
mod error;
mod host;
pub mod mcp;
pub mod models;
mod settling;
mod tools;

use axum::routing::{get, post};
use reach_http::{Memory, protect};
use reach_keys::Keys;
use reach_router::Router;
use reach_schemas::keys::Permission::{Admin, Approve, Call};

pub use describe::describe;
pub use host::Host;

/// The gateway's routes. All but `/v1/callbacks`, which takes a token, need a key. Calls stay within `memory`.
pub fn routes(router: &Router, keys: &Keys, memory: &Memory) -> axum::Router {
    let known_keys = keys.clone();
    router.check_keys_with(move |key_id| known_keys.is_valid(key_id));
    let route = |path, handler| axum::Router::new().route(path, handler);
    let calling = actions::calling_routes(router, memory)
        .route("/v1/tool-calls", post(models::http::tool_calls).with_state((router.clone(), memory.clone())))
        .merge(mcp::routes(router, memory));
    let settling =
        route("/v1/actions", get(settling::list)).route("/v1/actions/{id}/settle", post(settling::settle));
    let switching = route("/v1/tools/{name}/disable", post(tools::disable))
        .route("/v1/tools/{name}/enable", post(tools::enable))
        .route("/v1/tools/{name}/accept", post(tools::accept));
    route("/v1/callbacks", post(actions::callback).with_state((router.clone(), memory.clone())))
        .merge(protect(keys, &[Call], calling))
        .merge(protect(keys, &[Approve, Admin], settling))
        .merge(protect(keys, &[Approve, Admin], route("/v1/approvals", get(approvals::list))))
        .merge(protect(keys, &[Approve, Call], route("/v1/approvals/{id}", post(approvals::decide))))
        .merge(protect(keys, &[Call, Admin], route("/v1/tools", get(tools::list))))
        .merge(protect(keys, &[Admin], switching))
        .with_state(router.clone())
}
