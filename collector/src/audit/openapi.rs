//! The audit routes, for `/openapi.json`.

use reach_schemas::audit::{
    AuditCounts, AuditFilter, AuditPage, ErasureReceipt, ErasureRequest, Hold, HoldList, HoldRequest,
    LatestChecks, LogHeads, Rebuilt, RemovalStatus, Verification,
};
use reach_schemas::keys::Permission::{Admin, Audit};
use reach_schemas::openapi::OpenApi;
use reach_schemas::{Chain, Step};
use serde_json::Value;

pub(crate) fn describe(api: &mut OpenApi) {
    let route = api.route("GET", "/api/audit", "Audit records").needs(Audit);
    route.query::<AuditFilter>().reply::<AuditPage>(200, "One page, newest first.").add();
    let route = api.route("GET", "/api/audit/counts", "Audit records, counted by `group_by`").needs(Audit);
    route.query::<AuditFilter>().reply::<AuditCounts>(200, "The groups.").add();
    let route = api.route("GET", "/api/audit/chain", "The whole run that `trace` names").needs(Audit);
    route.query::<AuditFilter>().reply::<Chain>(200, "Its steps.").add();
    let route = api.route("GET", "/api/audit/chain/{index}", "One step of that run").needs(Audit);
    route.query::<AuditFilter>().reply::<Step>(200, "The step, with its payloads.").add();
    let route =
        api.route("GET", "/api/audit/export/{format}", "Export as csv, jsonl, xlsx or parquet").needs(Audit);
    route.query::<AuditFilter>().reply_as("*/*", "The file. `Reach-Manifest` holds its manifest.").add();
    let route = api.route("GET", "/api/audit/report", "The report for a period").needs(Audit);
    route.query::<AuditFilter>().reply_as("text/html", "One page.").add();
    let route = api.route("GET", "/api/audit/report.json", "The same report, for programs").needs(Audit);
    route.query::<AuditFilter>().reply::<Value>(200, "Its figures and records.").add();

    let route = api.route("GET", "/api/audit/checkpoints", "Signed checkpoints").needs(Audit);
    route.reply::<LogHeads>(200, "The newest of each log.").add();
    let route = api.route("GET", "/api/audit/evidence", "What `reach audit verify` reads").needs(Audit);
    route.reply_as("application/octet-stream", "Every row, hash and checkpoint.").add();
    let route = api.route("POST", "/api/audit/verification", "Have the server verify its logs").needs(Audit);
    route.reply::<Verification>(200, "The verdict.").add();
    let route =
        api.route("GET", "/api/audit/verification", "The server's newest check of itself").needs(Audit);
    route.reply::<LatestChecks>(200, "Its result and its time.").add();
    let route =
        api.route("POST", "/api/audit/bundle", "Prove records, and that the log extends these checkpoints");
    route.needs(Audit).query::<AuditFilter>().body::<Vec<Value>>().reply::<Value>(200, "The bundle.").add();

    let route = api.route("POST", "/api/audit/erasures", "Erase a user, a trace or a text").needs(Admin);
    route.body::<ErasureRequest>().reply::<ErasureReceipt>(200, "The data is gone, or would go.").add();
    let route = api.route("GET", "/api/audit/removals", "Unfinished erasures and expiries").needs(Admin);
    route.reply::<RemovalStatus>(200, "Those of this collector.").add();
    let route = api.route("POST", "/api/audit/rebuild", "Mend what `verify` finds misshown").needs(Admin);
    route.reply::<Rebuilt>(200, "Audit queries show what the log holds.").add();
    let route = api.route("GET", "/api/audit/holds", "Legal holds").needs(Audit);
    route.reply::<HoldList>(200, "Those in force.").add();
    let route = api.route("POST", "/api/audit/holds", "Place a legal hold").needs(Admin);
    route.body::<HoldRequest>().reply::<Hold>(200, "It is in force.").add();
    let route = api.route("DELETE", "/api/audit/holds/{id}", "Release a legal hold").needs(Admin);
    route.reply::<Hold>(200, "It has ended.").add();
}
