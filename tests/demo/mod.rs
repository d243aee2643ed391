//! `reach demo`, in a pipe and on a terminal.

use serde_json::{Value, json};

use crate::support::{Run, Sandbox, Terminal};

#[test]
fn in_a_pipe_it_explains_two_failed_runs_and_verifies_the_log() {
    let sandbox = Sandbox::new();
    let scratch = sandbox.write("scratch/kept", "").with_file_name("");
    let run = Run::of(sandbox.command().arg("demo").env("TMPDIR", &scratch)).exits(0);
    for told in [
        "address is 28 Old Mill Road, not 7 New Quay",
        "which step 5 had replaced",
        "small_refunds",
        "amount_lte: wanted 500, saw 900",
        "records are intact",
    ] {
        assert!(run.stdout.contains(told), "no {told:?} in {run:?}");
    }
    assert!(run.stderr.contains("/audit#key="), "{run:?}");
    assert_eq!(scratch.read_dir().unwrap().count(), 1, "the scratch folder is removed");
}

#[test]
fn on_a_terminal_it_opens_the_failed_trace_and_serves_every_scene() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::run(sandbox.command().arg("demo"));
    terminal.shows("shipping.replace differs").shows("Audit page");

    let traces = |filter: &[&str]| -> Vec<Value> {
        let listed = sandbox.reach(&[&["traces", "--json"], filter].concat()).exits(0).json();
        listed["traces"].as_array().unwrap().clone()
    };
    let scenes = |filter: &[&str]| {
        let mut scenes: Vec<_> = traces(filter).iter().map(|trace| trace["scene"].to_string()).collect();
        scenes.sort();
        scenes.join(" ").replace('"', "")
    };
    assert_eq!(
        scenes(&["--status", "success"]),
        "mcp_helpdesk order_cancel order_refund order_refund order_replacement otlp_faq stock_by_intent"
    );
    assert_eq!(scenes(&["--status", "error"]), "order_refund order_replacement order_tracking restock");
    assert_eq!(scenes(&["--status", "pending"]), "order_cancel");

    let steps = |scene: &str, pointer: &str| {
        let trace = traces(&[]).into_iter().find(|trace| trace["scene"] == scene).unwrap();
        let chain = sandbox.reach(&["replay", trace["trace_id"].as_str().unwrap(), "--json"]).json();
        chain["steps"]
            .as_array()
            .unwrap()
            .iter()
            .map(|step| step.pointer(pointer).cloned())
            .collect::<Value>()
    };
    assert_eq!(steps("stock_by_intent", "/code"), json!(["ok", "tool_not_found", "ok"]));
    assert_eq!(
        steps("stock_by_intent", "/handling/candidates/0/tool"),
        json!(["stock.check", "purchase.create", null])
    );
    assert_eq!(steps("mcp_helpdesk", "/decision/policy"), json!(["read_orders", "answer_the_customer"]));
    assert_eq!(steps("otlp_faq", "/kind"), json!(["agent", "tool", "model"]));

    let circling = &traces(&["--looping"])[0]["trace_id"];
    let chain = sandbox.reach(&["replay", circling.as_str().unwrap(), "--json"]).json();
    assert_eq!(chain["loops"][0]["kind"], "cycle");
    assert_eq!(chain["steps"].as_array().unwrap().last().unwrap()["code"], "loop_detected");
    assert!(sandbox.reach(&["search", "申请退款"]).exits(0).stdout.contains("请帮我申请退款"));

    terminal.types("q").is_given_back();
}
