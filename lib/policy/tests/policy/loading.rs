use std::path::Path;

use reach_policy::{Rules, Source, ToolsFile};

use crate::{TOOLS, policies_yaml};

const POLICY: &str = "\
policies:
  # Refunds.
  - name: small
    effect: allow
    tool: order.refund
    conditions:
      role: support   # the help desk
      amount_lte: 500

  # Reads.
  - name: reads
    effect: allow
    tool: order.get
    conditions: {role: '*'}
";

fn refusal(tools: &str, policies: &str) -> String {
    Rules::from_yaml(tools, policies).unwrap_err().to_string()
}

#[test]
fn a_mistake_is_underlined_with_a_suggestion() {
    let expected = "\
policies.yaml:8:7: `amout_lte` is neither a condition nor an argument of order.refund
  line 8 |       amout_lte: 500
         |       ^^^^^^^^^
  help: did you mean `amount_lte`?";
    assert_eq!(refusal(TOOLS, &POLICY.replace("amount", "amout")), expected);

    for (from, to, line, says) in [
        ("effect: allow", "efect: allow", 4, "did you mean `effect`?"),
        ("effect: allow", "effect: alow", 4, "did you mean `allow`?"),
        ("order.refund", "order.refnd", 5, "did you mean `order.refund`?"),
        ("order.refund", "refund", 5, "did you mean `order.refund`?"),
        ("order.refund", "order.*", 5, "write `namespace: order`"),
        ("tool: order.refund", "namespace: orders", 5, "did you mean `order`?"),
        ("      role: support   # the help desk\n", "", 6, "has no role"),
        ("role: support", "roles: support", 7, "has no role"),
        ("name: reads", "name: small", 11, "duplicate policy name"),
        ("amount_lte: 500", "role: other", 8, "role"),
        ("'*'", "*", 14, ""),
        ("effect: allow", "effect:", 4, "has no value"),
        ("    effect", "\teffect", 4, "tab"),
        ("effect: allow", "resource_limits: {max_calls: 5k}", 4, "whole number"),
    ] {
        let message = refusal(TOOLS, &POLICY.replacen(from, to, 1));
        assert!(
            message.starts_with(&format!("policies.yaml:{line}:")) && message.contains(says),
            "{to}: {message}"
        );
    }
}

#[test]
fn a_policy_that_can_never_match_or_bind_is_refused() {
    for (rest, says) in [
        ("conditions: {role: a, amount_gt: 500, amount_lte: 500}", "no value satisfies both"),
        ("conditions: {role: a, amount_in: [1, 2], amount_gt: 2}", "no value satisfies both"),
        ("conditions: {role: a, amount_in: []}", "at least one value"),
        ("conditions: {role: []}", "can never match"),
        ("conditions: {role: 'a, b'}", "write a list"),
        ("conditions: {role: a}, scene: ", "expected a name"),
        ("conditions: {role: a}, overrides: q", "unknown policy `q`"),
        ("conditions: {role: a, amount_lte: '500'}", "plain number"),
        ("conditions: {role: a, order_id: 7}", "of type string"),
        ("conditions: {role: a, operation: bach}", "did you mean `batch`?"),
        ("conditions: {role: a, order_id_matches: '('}", "not a regular expression"),
        ("conditions: {role: a, paths_under: /data}", "declares no `paths`"),
        ("conditions: {role: a, when: 1 > 2}", "never true"),
        ("conditions: {role: a, when: args.amount >}", "not a CEL expression"),
        ("conditions: {role: a, when: args.amont > 1}", "did you mean `amount`?"),
        ("conditions: {role: a, when: facts.ordr.x == 1}", "did you mean `order`?"),
        ("conditions: {role: a, when: userid == 'x'}", "did you mean `user_id`?"),
        ("conditions: {role: a, when: len(role) == 1}", "no function `len`"),
        ("conditions: {role: a}, max_risk: read", "riskier than read"),
        ("conditions: {role: a}, data: {scope: {customer: user_id}}", "did you mean `customer_id`?"),
        ("conditions: {role: a}, data: {scope: {customer_id: userId}}", "did you mean `user_id`?"),
        ("conditions: {role: a}, resource_limits: {max_calls: 3}", "need a `window`"),
        ("conditions: {role: a}, resource_limits: {max_calls: 3, window: soon}", "not a span"),
        ("conditions: {role: a}, overrides: [q]", "unknown policy"),
        ("conditions: {role: a}, overrides: [p]", "not more specific"),
    ] {
        let message =
            refusal(TOOLS, &policies_yaml(&format!("name: p, effect: allow, tool: order.refund, {rest}")));
        assert!(message.starts_with("policies.yaml:2:") && message.contains(says), "{rest}: {message}");
    }
}

#[test]
fn ordinary_cel_loads() {
    for when in [
        "has(args.amount) && facts.order.lines.all(line, line.sku.startsWith('A') || line.n in [1, 2])",
        "args['order_id'].lowerAscii().matches('^so') ? size(role) > 1 : type(args.amount) == int",
        "now - timestamp(facts.order.at) < duration('24h') && now.getHours() < 18 && double(args.amount) > 1.5",
        "facts.order.lines.filter(l, l.open).map(l, l.n).exists_one(n, n == 1) && dyn(1) == 1",
        "args.?pin.orValue('') == ''",
    ] {
        crate::rules(&format!(
            "name: p, effect: allow, tool: order.refund, conditions: {{role: a, when: \"{when}\"}}"
        ));
    }
    let deep = format!("{}true{}", "(".repeat(2000), ")".repeat(2000));
    for when in [deep, vec!["1"; 2000].join("+"), format!("args{}", ".a".repeat(2000))] {
        let policy =
            format!("name: p, effect: allow, tool: order.refund, conditions: {{role: a, when: '{when}'}}");
        assert!(Rules::from_yaml(TOOLS, &policies_yaml(&policy)).is_err());
    }
}

#[test]
fn each_policys_own_text_is_recorded_however_the_file_was_saved() {
    let record = Rules::from_yaml(TOOLS, POLICY).unwrap().policies.record();
    let small = "- name: small\n  effect: allow\n  tool: order.refund\n  conditions:\n    role: support   # the help desk\n    amount_lte: 500";
    assert_eq!(record.policies["small"], small);
    let from_windows = format!("\u{feff}\r\n{}", POLICY.replace('\n', " \r\n"));
    assert_eq!(Rules::from_yaml(TOOLS, &from_windows).unwrap().policies.record(), record);

    let wrapped = "- name: p\n  conditions: {role: [a,\nb]}\n  effect: deny\n  tool: order.get";
    let record = Rules::from_yaml(TOOLS, &format!("policies:\n{wrapped}\n...\n")).unwrap().policies.record();
    assert_eq!(record.policies["p"], wrapped);

    let on_one_line = "policies: [{name: p, effect: deny, tool: order.get, conditions: {role: a}}]";
    let text = &Rules::from_yaml(TOOLS, on_one_line).unwrap().policies.record().policies["p"];
    assert!(text.starts_with("- name: p\n  effect: deny"), "{text}");
    for empty in ["", "# nothing yet\n", "policies:\n", "policies: []"] {
        assert!(Rules::from_yaml("", empty).unwrap().policies.is_empty());
    }
}

#[test]
fn mistakes_in_tools_are_refused() {
    for (tools, says) in [
        ("{name: a}, {name: a}", "duplicate tool `a`"),
        ("{description: x}", "cannot name a tool"),
        ("{name: a, paramters: {}}", "did you mean `parameters`?"),
        ("{name: a, parameters: {x: {type: strng}}}", "did you mean `string`?"),
        ("{name: a, schema: {properties: {x: {type: text}}}}", "#/properties/x/type"),
        ("{name: a, schema: {$ref: 'other.json'}}", "not a valid JSON Schema"),
        ("{name: a, parameters: {path: {}}, paths: [pth]}", "did you mean `path`?"),
        ("{name: a, facts: {f: {tool: a}}}", "only a read"),
        ("{name: a, risk: read, facts: {f: {tool: a, args: {x: facts.f.x}}}}", "in a circle"),
        ("{name: a, connector: db}", "no entry `db`"),
        ("{name: a, error_when: reslt.bad}", "did you mean `result`?"),
        ("{name: a, version: 1}, {name: a, version: 2}", "default: true"),
    ] {
        let message = refusal(&format!("tools: [{tools}]"), "");
        assert!(message.starts_with("tools.yaml:1:") && message.contains(says), "{tools}: {message}");
    }
}

#[test]
fn policies_may_name_the_tools_of_an_mcp_server_that_is_not_running() {
    let tools = "connectors: {fs: {mcp: {command: [server]}}}";
    let policy = |tool| {
        policies_yaml(&format!("name: p, effect: allow, tool: {tool}, conditions: {{role: a, size_lte: 9}}"))
    };
    assert!(Rules::from_yaml(tools, &policy("fs.write_file")).is_ok());
    assert!(refusal(tools, &policy("fx.write_file")).contains("unknown tool"));
}

#[test]
fn the_operators_rating_of_an_mcp_tool_holds_offline() {
    let tools = "connectors: {fs: {mcp: {command: [server], tools: {read: {risk: read, paths: [path]}}}}}";
    let policy = "name: p, effect: allow, namespace: fs, max_risk: read, conditions: {role: support, paths_under: /in}";
    let rules = Rules::from_yaml(tools, &policies_yaml(policy)).unwrap();
    let effect =
        |tool, path| crate::effect(&rules, &crate::call(tool, serde_json::json!({"path": path}))).as_str();
    assert_eq!(
        [effect("fs.read", "/in/a"), effect("fs.read", "/a"), effect("fs.other", "/in/a")],
        ["allow", "deny", "deny"]
    );
}

#[test]
fn versions_run_side_by_side() {
    let tools = "tools: [{name: a, version: 1, retired: true}, {name: a, version: 3, share: 10}, {name: a, version: 2}]";
    let catalogue = Rules::from_yaml(tools, "").unwrap().catalogue;
    let version = |asked, bucket| {
        catalogue.resolve("a", asked, bucket).map(|tool| tool.spec().version.clone().unwrap())
    };
    assert_eq!((0..1000).filter(|bucket| version(None, *bucket).unwrap() == "3").count(), 100);
    assert_eq!((version(None, 50).unwrap(), version(Some("3"), 50).unwrap()), ("2".into(), "3".into()));
    assert!(version(Some("1"), 0).unwrap_err().to_string().contains("is retired"));
}

#[test]
fn a_schema_may_live_in_another_file() {
    let source = Source::new("tools.yaml", "tools: [{name: a, schema_ref: 'api.json#/Refund'}]");
    let document =
        r##"{"Refund": {"properties": {"amount": {"$ref": "#/Money"}}}, "Money": {"type": "number"}}"##;
    let file = ToolsFile::parse(&source, &|_| Ok(document.into())).unwrap();
    assert_eq!(file.tools[0].schema()["properties"]["amount"]["type"], "number");
    assert!(
        ToolsFile::parse(&source, &|_| Err(std::io::Error::other("gone")))
            .unwrap_err()
            .message
            .contains("api.json: gone")
    );
}

#[test]
fn the_schema_files_are_current() {
    for (name, schema) in reach_policy::file_schemas() {
        let path =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../schemas/json/{name}.schema.json"));
        let generated = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        if std::env::var_os("REACH_UPDATE").is_some() {
            std::fs::write(&path, &generated).unwrap();
        }
        let is_current = std::fs::read_to_string(&path).is_ok_and(|on_disk| on_disk == generated);
        assert!(is_current, "{name}.schema.json is stale; run `REACH_UPDATE=1 cargo test -p reach-policy`");
    }
}

#[test]
fn one_name_needs_no_brackets_and_slips_that_would_leak_are_refused() {
    let with = |keys: &str| {
        policies_yaml(&format!(
            "name: a, effect: approve, tool: order.refund, conditions: {{role: r}}, {keys}"
        ))
    };
    let tools = TOOLS.replace("[pin]", "pin");
    let rules = Rules::from_yaml(&tools, &with("approvers: boss, data: {hide: phone}")).unwrap();
    assert_eq!(rules.catalogue.get("order.refund").unwrap().spec().sensitive, ["pin"]);
    let question =
        reach_policy::Question { role: "r".into(), ..crate::call("order.refund", serde_json::json!({})) };
    let answer = crate::ask(&rules, &question);
    assert_eq!([answer.approvers, answer.hidden], [["boss"], ["phone"]]);

    for (keys, says) in [
        ("data: {hide: 'phone, email'}", "write a list in brackets"),
        ("approvers: ", "a list such as [a, b]"),
        ("data: {scope: {customer_id: user}}", "did you mean `user_id`?"),
    ] {
        let message = refusal(TOOLS, &with(keys));
        assert!(message.starts_with("policies.yaml:2:") && message.contains(says), "{message}");
    }
}

#[test]
fn a_thousand_policies_may_share_one_anchor_but_aliases_may_not_multiply() {
    let policy = |number| format!("name: p{number}, effect: allow, tool: order.get, conditions: *staff\n");
    let policies = policies_yaml(&(0..1000).map(policy).collect::<String>());
    let shared = Rules::from_yaml(TOOLS, &policies.replacen("*staff", "&staff {role: support}", 1));
    assert_eq!(shared.unwrap().policies.len(), 1000);

    let level = |number| format!("  - &l{} [{}]\n", number + 1, format!("*l{number}, ").repeat(10));
    let levels: String = (0..20).map(level).collect();
    let tools = format!("tools:\n- name: a\n  schema:\n  - &l0 x\n{levels}");
    assert!(refusal(&tools, "").contains("1000000 values"));
}

#[test]
fn a_test_case_takes_any_spelling_of_a_time_and_a_numeric_user() {
    let when = "now == timestamp('2027-01-31T09:30:00Z') && user_id == '204'";
    let rules = crate::rules(&format!(
        "name: p, effect: allow, tool: mail.send, conditions: {{role: a, when: {when:?}}}"
    ));
    for time in ["2027-01-31 09:30", "2027/01/31 17:30:00 +0800", "1801387800"] {
        let case =
            format!("tests: [{{name: a, tool: mail.send, role: a, user: 204, time: {time}, expect: allow}}]");
        let results = rules.test(&Source::new("tests", case), Default::default(), &str::to_owned).unwrap();
        assert_eq!(results[0].failure, None, "{time}");
    }
}

#[test]
fn many_references_to_one_schema_do_not_multiply() {
    let references = "{$ref: '#/$defs/a'}, ".repeat(5000);
    let schema = format!(
        "{{allOf: [{references}], $defs: {{a: {{properties: {{id: {{}}}}, anyOf: [{references}]}}}}}}"
    );
    let rules = Rules::from_yaml(&format!("tools: [{{name: a, schema: {schema}}}]"), "").unwrap();
    assert!(rules.catalogue.get("a").unwrap().argument_names().len() <= 2);
}
