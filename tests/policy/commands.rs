use std::fs;

use serde_json::json;

use super::{Service, edit, initialised};
use crate::support::{Run, Sandbox};

fn check_refund(sandbox: &Sandbox, payload: &str, more: &[&str]) -> Run {
    let call =
        ["check", "--agent", "bot", "--role", "support", "--scene", "OrderRefund", "--tool", "order.refund"];
    sandbox.reach(&[&call[..], &["--payload", payload], more].concat())
}

#[test]
fn init_writes_rules_that_pass_their_own_checks_and_overwrites_nothing() {
    let sandbox = initialised();
    sandbox.reach(&["policy", "lint"]).exits(0);
    assert!(sandbox.reach(&["policy", "test"]).exits(0).stdout.ends_with("4 passed, 0 failed.\n"));

    for name in ["reach", "tools", "policies", "policy-tests"] {
        let text = fs::read_to_string(sandbox.path().join(format!("{name}.yaml"))).unwrap();
        let (_, link) = text.lines().next().unwrap().split_once("$schema=").unwrap();
        let schema = fs::read_to_string(sandbox.path().join(link)).unwrap();
        assert!(schema.contains(&format!(r#""title": "{name}.yaml""#)), "{link}");
    }

    let own = sandbox.write("mine/tools.yaml", "tools: [{name: own}]");
    let report = sandbox.reach(&["init", "mine", "--json"]).exits(0).json();
    assert_eq!(report["kept"], json!(["mine/tools.yaml"]));
    assert_eq!(fs::read_to_string(own).unwrap(), "tools: [{name: own}]");
    sandbox.reach(&["policy", "lint", "--config-dir", "mine"]).exits(0);
}

#[test]
fn check_explains_a_call_and_exits_by_its_answer() {
    let sandbox = initialised();
    let allowed =
        check_refund(&sandbox, r#"{"orderId": "SO-7", "amount": 120}"#, &["--json"]).exits(0).json();
    assert_eq!(allowed["policy"], "small_refunds");
    assert_eq!(allowed["matched_conditions"], json!({"role": "support", "amount_lte": 500}));

    let held = check_refund(&sandbox, r#"{"order_id": "SO-7", "amount": 800}"#, &[]).exits(1).stdout;
    for part in ["large_refunds", "supervisor", "small_refunds", "amount_lte", "500", "800"] {
        assert!(held.contains(part), "{part}: {held}");
    }
    let invalid =
        check_refund(&sandbox, r#"{"order_id": "SO-7", "amount": "1"}"#, &["--json"]).exits(1).json();
    assert!(
        invalid["effect"] == "deny" && invalid["reason"].as_str().unwrap().contains("must be of type number")
    );
    let unknown = sandbox.reach(&["check", "--role", "support", "--tool", "order.refnd"]).exits(1);
    assert!(unknown.stdout.contains("order.refund"), "{unknown:?}");

    check_refund(&sandbox, "[1]", &[]).exits(2);
    assert!(check_refund(&Sandbox::new(), "{}", &[]).exits(2).stderr.contains("reach init"));
    edit(&sandbox, "policies.yaml", "amount_gt:", "amout_gt:");
    let refused = check_refund(&sandbox, "{}", &[]).exits(2).stderr;
    assert!(
        refused.contains("policies.yaml:41:7") && refused.contains("did you mean `amount_gt`?"),
        "{refused}"
    );
}

#[test]
fn check_without_a_tool_lists_and_probes_what_the_caller_can_reach() {
    let (sandbox, shop) = (initialised(), Service::start(|_, _| None));
    edit(&sandbox, "tools.yaml", "http://127.0.0.1:9000", &shop.url);
    let list = || {
        sandbox.reach(&["check", "--role", "support", "--scene", "chat", "--json"]).exits(0).json()["tools"]
            .clone()
    };
    let reachable =
        ["order.get", "order.list"].map(|name| json!({"name": name, "risk": "read", "problem": null}));
    assert_eq!(list(), json!(reachable));
    assert!(shop.posts().is_empty());
    sandbox.reach(&["check", "--role", "guest"]).exits(1);

    edit(&sandbox, "tools.yaml", "method: GET", "credentials: absent\n    method: GET");
    assert!(list()[0]["problem"].as_str().unwrap().contains("absent"));
}

#[cfg(unix)]
#[test]
fn check_follows_links_out_of_an_allowed_folder() {
    let sandbox = Sandbox::new();
    sandbox.write("tools.yaml", "tools: [{name: read, risk: read, parameters: {path: {}}, paths: [path]}]");
    sandbox.write(
        "policies.yaml",
        "policies: [{name: p, effect: allow, tool: read, conditions: {role: r, paths_under: in}}]",
    );
    sandbox.write("in/note", "");
    std::os::unix::fs::symlink(sandbox.path(), sandbox.path().join("in/up")).unwrap();
    for (path, code) in
        [("in/note", 0), ("in/up/in/note", 0), ("in/up/tools.yaml", 1), ("in/../tools.yaml", 1)]
    {
        let payload = json!({"path": sandbox.path().join(path)}).to_string();
        sandbox.reach(&["check", "--role", "r", "--tool", "read", "--payload", &payload]).exits(code);
    }
}

#[test]
fn lint_and_test_fail_with_the_line() {
    let sandbox = initialised();
    edit(&sandbox, "policies.yaml", "amount_gt: 500", "amount_lte: 9000");
    let findings = sandbox.reach(&["policy", "lint", "--json"]).exits(1).json()["findings"].clone();
    assert_eq!(
        [&findings[0]["kind"], &findings[0]["policy"], &findings[0]["line"]],
        [&json!("shadowed"), &json!("small_refunds"), &json!(24)]
    );
    let failed = sandbox.reach(&["policy", "test"]).exits(1).stdout;
    assert!(failed.contains("policy-tests.yaml:10:5: expected allow, got approve"), "{failed}");
}

#[test]
fn imported_tools_join_the_file_and_can_be_granted() {
    let sandbox = initialised();
    let list = json!({"tools": [{"name": "track", "inputSchema": {"properties": {"parcel": {"type": "string"}}}}, {"name": "wipe"}]});
    sandbox.write("list.json", list.to_string());
    let import = ["tools", "import", "list.json", "--only", "track", "--namespace", "post"];
    let printed = sandbox.reach(&import).exits(0).stdout;
    assert!(printed.starts_with("tools:\n  - name: track\n") && !printed.contains("wipe"), "{printed}");

    sandbox.reach(&[&import[..], &["--output", "tools.yaml"]].concat()).exits(0);
    let track = ["check", "--role", "support", "--tool", "post.track"];
    sandbox.reach(&track).exits(1);
    edit(&sandbox, "policies.yaml", "tool: order.get ", "tool: [order.get, post.track] ");
    sandbox.reach(&track).exits(0);
}
