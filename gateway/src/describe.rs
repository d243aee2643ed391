//! The gateway's part of `/openapi.json`.

use reach_schemas::approval::{ApprovalDecision, ApprovalList};
use reach_schemas::gateway::{
    Acceptance, CallbackReport, Settlement, Situation, ToolInfo, ToolList, UnsettledList,
};
use reach_schemas::openapi::{OpenApi, Route};
use reach_schemas::{Action, Outcome};

use super::actions::{Taken, Wait};

const USER: &str = "The user that the agent acts for.";

/// Adds the gateway's routes to a document.
pub fn describe(api: &mut OpenApi) {
    let calling = api.route("POST", "/v1/actions", "Make one call").needs("call").body::<Action>();
    let calling = calling
        .header("Reach-User", USER)
        .header("Reach-User-Token", "That user's own token, for credentials that exchange it.")
        .header("traceparent", "W3C trace context, which gives the trace id if the action has none.");
    with_outcomes(calling).add();
    crate::models::http::describe(api);
    let asking = api.route("GET", "/v1/actions/{id}", "Where a call stands").needs("call");
    with_outcomes(asking.query::<Wait>().header("Reach-User", USER)).add();
    api.route("GET", "/v1/actions", "Calls whose outcome is unknown, or whose result has not come")
        .needs("approve or admin")
        .reply::<UnsettledList>(200, "The oldest thousand.")
        .add();
    api.route("POST", "/v1/actions/{id}/settle", "Record what became of such a call")
        .needs("approve or admin")
        .body::<Settlement>()
        .reply::<Outcome>(200, "Its outcome from now on.")
        .add();
    api.route("POST", "/v1/callbacks", "Report on pending work, with the token that came with it")
        .body::<CallbackReport>()
        .reply::<Taken>(200, "The report was taken.")
        .add();
    api.route("GET", "/v1/approvals", "Calls that wait for an approver")
        .needs("approve or admin")
        .reply::<ApprovalList>(200, "The oldest thousand.")
        .add();
    api.route("POST", "/v1/approvals/{id}", "Approve or reject a call; a second answer gets 409")
        .needs("approve, or the calling agent's own key with Reach-User")
        .header("Reach-User", "Passes on this user's answer, where the policy names `user` as an approver.")
        .body::<ApprovalDecision>()
        .reply::<Outcome>(200, "What the call then came to.")
        .add();
    api.route("GET", "/v1/tools", "The tools that this key can reach now; for a key that cannot call, all")
        .needs("call or admin")
        .query::<Situation>()
        .query::<super::tools::Formatted>()
        .reply::<ToolList>(200, "The tools; with `format`, that vendor's own list.")
        .add();
    api.route(
        "POST",
        "/v1/tools/{name}/accept",
        "Accept an upstream's change to a tool, which is withheld until then",
    )
    .needs("admin")
    .body::<Acceptance>()
    .reply::<ToolInfo>(200, "The tool.")
    .add();
    for (path, summary) in
        [("/v1/tools/{name}/disable", "Stop a tool"), ("/v1/tools/{name}/enable", "Let it run again")]
    {
        api.route("POST", path, summary).needs("admin").reply::<ToolInfo>(200, "The tool.").add();
    }
}

fn with_outcomes(route: Route<'_>) -> Route<'_> {
    let route = route
        .reply::<Outcome>(200, "The tool ran.")
        .reply::<Outcome>(202, "It awaits an approval or a result.");
    // A request that never became a call gets these statuses too, with only `code` and `message`.
    #[derive(schemars::JsonSchema)]
    #[schemars(untagged)]
    #[expect(dead_code)]
    enum Refusal {
        Call(Outcome),
        Request(reach_schemas::api::ErrorReply),
    }
    [
        (403, "Denied, or rejected by an approver."),
        (404, "There is no such tool or call."),
        (409, "The idempotency key was used with other arguments."),
        (422, "The arguments do not fit the tool."),
        (429, "A rate, a budget or the loop guard refused it."),
        (502, "The tool failed."),
        (503, "The tool is being rested, or the router cannot record the call."),
        (504, "The tool did not answer. A write's outcome is then unknown."),
    ]
    .into_iter()
    .fold(route, |route, (status, description)| route.reply::<Refusal>(status, description))
}
