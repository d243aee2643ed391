use reach_policy::{Principal, ProposedCall, Question};
use reach_schemas::Effect::{Allow, Approve, Deny};
use reach_schemas::decision::Verdict;
use reach_schemas::{Code, Object, Timestamp};
use serde_json::{Value, json};

use crate::{ask, call, effect, object, rules};

const SMALL: &str =
    "name: small, effect: allow, tool: order.refund, conditions: {role: support, amount_lte: 500}";

fn refund(amount: impl Into<Value>) -> Question {
    call("order.refund", json!({"order_id": "SO-7", "amount": amount.into()}))
}

#[test]
fn a_miss_names_the_nearest_policy_with_what_it_wanted_and_saw() {
    let rules = rules(&format!(
        "{SMALL}
         name: tiny, effect: allow, tool: order.refund, conditions: {{role: support, amount_lte: 5}}
         name: boss, effect: allow, tool: order.refund, conditions: {{role: manager}}"
    ));
    let allowed = ask(&rules, &refund(500)).decision;
    assert_eq!(allowed.matched_conditions, object(json!({"role": "support", "amount_lte": 500})));

    let denied = ask(&rules, &refund(500.01)).decision;
    assert_eq!((denied.effect, &denied.policy), (Deny, &None));
    assert_eq!(denied.considered[0].policy, "small");
    let check = json!([{"condition": "amount_lte", "wanted": 500, "seen": 500.01, "passed": false}]);
    assert_eq!(json!(denied.considered[0].checks), check);

    let other_role = ask(&rules, &Question { role: "manger".into(), ..refund(900) }).decision;
    assert_eq!(other_role.considered[0].policy, "boss");
    let other_tool = ask(&rules, &call("order.get", json!({"order_id": "1"}))).decision;
    assert_eq!(other_tool.considered[0].checks[0].condition, "tool");
}

#[test]
fn scenes_and_roles_match_however_they_are_spelt() {
    let rules = rules(
        "name: a_review, effect: allow, namespace: order, scene: order_review, conditions: {role: sales_rep}
         name: quotes, effect: allow, namespace: order, scene: QuoteCreation, conditions: {role: sales_rep}
         name: in_cel, effect: allow, tool: mail.send, conditions: {role: '*', when: \"scene == 'Quote-Creation'\"}",
    );
    let within =
        |scene: &str, question| Question { role: "Sales-Rep".into(), scene: Some(scene.into()), ..question };
    assert_eq!(effect(&rules, &within("quote_creation", refund(1))), Allow);
    assert_eq!(effect(&rules, &within("quote_creation", call("mail.send", json!({})))), Allow);
    assert_eq!(ask(&rules, &within("quote_creaton", refund(1))).decision.considered[0].policy, "quotes");
}

#[test]
fn an_emergency_deny_stops_everything_and_says_how_to_make_an_exception() {
    let stop = "name: stop, effect: deny, namespace: order, conditions: {role: '*'}";
    let stopped = rules(&format!(
        "{SMALL}\n{stop}\nname: p, effect: allow, tool: order.admin.purge, conditions: {{role: support}}"
    ));
    let decision = ask(&stopped, &refund(5)).decision;
    assert_eq!((decision.effect, decision.policy.as_deref()), (Deny, Some("stop")));
    assert!(decision.considered[0].why.as_ref().unwrap().contains("add `overrides: [stop]`"));
    assert_eq!(effect(&stopped, &call("order.admin.purge", json!({}))), Deny);

    let excepted = rules(&format!("{SMALL}, overrides: [stop]\n{stop}"));
    let decision = ask(&excepted, &refund(5)).decision;
    assert_eq!((decision.effect, decision.considered[0].verdict), (Allow, Verdict::Overridden));
    assert_eq!(effect(&excepted, &refund(501)), Deny);
}

#[test]
fn what_is_missing_or_wrongly_typed_never_slips_past_a_deny() {
    let rules = rules(
        "name: all, effect: allow, namespace: order, conditions: {role: support}
         name: large, effect: deny, namespace: order, conditions: {role: '*', amount_gt: 500}
         name: ask, effect: approve, tool: order.refund, overrides: [large], conditions: {role: support, amount_gt: 500, amount_lt: 900}",
    );
    for amount in [json!(null), json!("9000"), json!([1]), json!([]), json!({"n": 1}), json!(true)] {
        assert_eq!(
            ask(&rules, &refund(amount.clone())).decision.policy.as_deref(),
            Some("large"),
            "{amount}"
        );
    }
    assert_eq!(effect(&rules, &call("order.refund", json!({}))), Deny);
    assert_eq!(effect(&rules, &refund(600)), Approve);
    assert_eq!(effect(&rules, &call("order.get", json!({"order_id": "1"}))), Allow, "it declares no amount");
}

#[test]
fn another_users_order_is_denied_through_a_fact_that_the_model_is_not_told() {
    let rules = rules(
        "name: own, effect: allow, tool: order.refund, conditions: {role: support, when: facts.order.customer == user_id}",
    );
    let of = |customer| Question { facts: object(json!({"order": {"customer": customer}})), ..refund(5) };
    assert_eq!(effect(&rules, &of("ann")), Allow);
    assert_eq!(effect(&rules, &Question { user: None, ..of("ann") }), Deny);
    assert_eq!(effect(&rules, &refund(5)), Deny);
    let theirs = of("bob");
    let seen = &ask(&rules, &theirs).decision.considered[0].checks[0].seen;
    assert_eq!(*seen, json!({"facts.order.customer": "bob", "user_id": "ann"}));

    let tool = rules.catalogue.get("order.refund").unwrap();
    let (args, facts) = (&theirs.payload, &theirs.facts);
    let call = ProposedCall {
        tool,
        caller: theirs.caller(),
        operation: None,
        args,
        facts,
        paths: &[],
        now: theirs.time,
    };
    assert_eq!(tool.facts()[0].arguments(&call), Ok(object(json!({"order_id": "SO-7"}))));
    let ruling = rules.policies.decide(call);
    assert_eq!(ruling.code(), Code::NoPolicy);
    assert!(ruling.message().contains("`own`") && !ruling.message().contains("bob"), "{}", ruling.message());
}

#[test]
fn a_wrongly_typed_fact_never_slips_past_a_deny() {
    for (when, innocent, guilty) in [
        ("facts.order.x == true", json!(false), json!(true)),
        ("facts.order.x in ['held', 'lost']", json!("open"), json!("lost")),
        ("[facts.order.x].exists(x, x != 1)", json!(1.0), json!(2)),
    ] {
        let rules = rules(&format!(
            "{SMALL}\nname: stop, effect: deny, tool: order.refund, conditions: {{role: '*', when: \"{when}\"}}"
        ));
        let with =
            |x: &Value| effect(&rules, &Question { facts: object(json!({"order": {"x": x}})), ..refund(1) });
        assert_eq!(
            [&innocent, &guilty, &json!(null), &json!([1])].map(with),
            [Allow, Deny, Deny, Deny],
            "{when}"
        );
    }
    let when = "facts.order.x == null && 'x' in facts.order && !(1 in [])";
    let rules = rules(&format!(
        "name: p, effect: allow, tool: order.refund, conditions: {{role: '*', when: \"{when}\"}}"
    ));
    assert_eq!(
        effect(&rules, &Question { facts: object(json!({"order": {"x": null}})), ..refund(1) }),
        Allow
    );
}

#[test]
fn expressions_do_sums_and_tell_the_time() {
    let when = "args.amount + 1 <= 10 && now < timestamp('2027-01-01T00:00:00Z')";
    let rules = rules(&format!(
        "name: p, effect: allow, tool: order.refund, conditions: {{role: support, when: \"{when}\"}}"
    ));
    assert_eq!([9, 10].map(|amount| effect(&rules, &refund(amount))), [Allow, Deny]);
    assert_eq!(
        effect(&rules, &Question { time: "2027-06-01T00:00:00Z".parse().unwrap(), ..refund(1) }),
        Deny
    );
}

#[test]
fn every_path_must_be_inside_the_folder() {
    for (written, granted) in [("allow", Allow), ("approve", Approve)] {
        let rules = rules(&format!(
            "name: p, effect: {written}, tool: files.move, conditions: {{role: support, paths_under: /data/in}}
             name: keys, effect: deny, tool: files.move, conditions: {{role: support, paths_under: [/data/in/keys]}}"
        ));
        let moving =
            |from: Value, to: &str| effect(&rules, &call("files.move", json!({"from": from, "to": to})));
        assert_eq!(moving(json!(["/data/in/a", "/data/in/b"]), "/data/in/c"), granted);
        for outside in ["/etc/x", "/data/inbox", "/data/in/../x", "~/x", "x", "", "/data/in/keys/k"] {
            assert_eq!(moving(json!(["/data/in/a"]), outside), Deny, "{written} to {outside}");
            assert_eq!(
                moving(json!(["/data/in/a", outside]), "/data/in/c"),
                Deny,
                "{written} from {outside}"
            );
        }
        assert_eq!(moving(json!([7]), "/data/in/c"), Deny);
    }
}

#[test]
fn a_condition_on_a_list_is_about_every_recipient() {
    let rules = rules(
        r"name: inside, effect: allow, tool: mail.send, conditions: {role: support, to_matches: '@shop\.example$', check_in: x}
          name: board, effect: approve, tool: mail.send, conditions: {role: support, to_in: [board@shop.example]}",
    );
    let sending = |to: Value| effect(&rules, &call("mail.send", json!({"to": to, "check_in": "x"})));
    assert_eq!(sending(json!(["a@shop.example", "b@shop.example"])), Allow);
    assert_eq!(sending(json!(["a@shop.example", "board@shop.example"])), Approve);
    assert_eq!(sending(json!(["a@shop.example", "b@other.example"])), Deny);
    assert_eq!(sending(json!(["board@shop.example", "b@other.example"])), Deny);
}

#[test]
fn the_scope_is_set_whatever_the_model_sent_and_the_final_arguments_are_decided() {
    let scoped = "name: own, effect: allow, tool: order.list, conditions: {role: support}, data: {scope: {customer_id: user_id}, hide: [phone]}";
    let rules = rules(&format!(
        "{scoped}
         name: wide, effect: allow, namespace: order, conditions: {{role: '*'}}, data: {{hide: [card]}}, resource_limits: {{max_records: 5}}
         name: vip, effect: deny, tool: order.list, conditions: {{role: '*', customer_id: vip}}"
    ));
    for payload in
        [json!({}), json!({"customerId": "bob"}), json!({"customer_id": "vip"}), json!({"customer_id": 7})]
    {
        let answer = ask(&rules, &call("order.list", payload));
        assert_eq!((answer.decision.effect, answer.args), (Allow, object(json!({"customer_id": "ann"}))));
        assert_eq!(answer.hidden, ["card", "phone"]);
        assert_eq!(answer.limits[0].0, "wide");
    }
    let as_user = |user: Option<&str>| Question {
        user: user.map(Into::into),
        ..call("order.list", json!({"customer_id": "bob"}))
    };
    assert_eq!(effect(&rules, &as_user(Some("vip"))), Deny);
    assert_eq!(effect(&rules, &as_user(None)), Deny, "leaving the user out must not lift the scope");
}

#[test]
fn scopes_that_conflict_deny_and_an_exception_lifts_one() {
    let own = "name: own, effect: allow, tool: order.list, conditions: {role: '*'}, data: {scope: {customer_id: user_id}}";
    let other = "name: other, effect: allow, tool: order.list, conditions: {role: support}";
    let question = call("order.list", json!({"customer_id": "bob"}));
    let conflicting = rules(&format!("{own}\n{other}, data: {{scope: {{customer_id: agent_id}}}}"));
    let decision = ask(&conflicting, &question).decision;
    assert!(decision.effect == Deny && decision.reason.unwrap().contains("conflict on `customer_id`"));
    assert_eq!(
        ask(&rules(&format!("{own}\n{other}, overrides: [own]")), &question).args["customer_id"],
        "bob"
    );
}

#[test]
fn a_scope_comes_before_the_facts_that_read_it_and_never_covers_a_tool_without_it() {
    let rules = rules(
        "name: p, effect: allow, namespace: order, conditions: {role: support}, data: {scope: {customer_id: user_id}}",
    );
    assert_eq!(effect(&rules, &call("order.get", json!({"order_id": "1"}))), Deny);

    let rules = crate::rules(
        "name: p, effect: allow, tool: order.refund, conditions: {role: support, when: facts.order.open}, data: {scope: {order_id: scene}}",
    );
    let (tool, args, facts) =
        (rules.catalogue.get("order.refund").unwrap(), &refund(1).payload, &Object::new());
    let caller = Principal { role: "support", scene: Some("SO-1"), ..Principal::default() };
    let call =
        ProposedCall { tool, caller, operation: None, args, facts, paths: &[], now: Timestamp::UNIX_EPOCH };
    assert_eq!(rules.policies.scope(&call).unwrap().args["order_id"], "SO-1");
    let facts = &object(json!({"order": {"open": true}}));
    assert_eq!(
        rules.policies.decide(ProposedCall { facts, ..call }).effect(),
        Deny,
        "these facts are of another order"
    );
}

#[test]
fn risk_raises_the_bar() {
    let wide = "name: wide, effect: allow, tool: '*', conditions: {role: support}";
    let reboot = call("host.reboot", json!({}));
    assert_eq!(effect(&rules(wide), &call("order.admin.purge", json!({}))), Approve);
    assert_eq!(effect(&rules(wide), &reboot), Deny);
    assert_eq!(
        effect(&rules("name: p, effect: allow, tool: host.reboot, conditions: {role: support}"), &reboot),
        Approve
    );
    for reads in [format!("{wide}, max_risk: read"), wide.replace("support", "support, max_risk: read")] {
        assert_eq!(effect(&rules(&reads), &refund(1)), Deny);
        assert_eq!(effect(&rules(&reads), &call("order.get", json!({"order_id": "1"}))), Allow);
    }
}

#[test]
fn the_tighter_bound_names_the_approvers() {
    let rules = rules(
        "name: a, effect: approve, tool: order.refund, conditions: {role: support, amount_gt: 500}, approvers: [lead]
         name: b, effect: approve, tool: order.refund, conditions: {role: support, amount_gt: 5000}, approvers: [finance]",
    );
    assert_eq!([600, 6000].map(|amount| ask(&rules, &refund(amount)).approvers), [["lead"], ["finance"]]);
}

#[test]
fn a_users_consent_never_replaces_another_approver() {
    let approvers = |large: &str, chat: &str, amount: u32, scene: Option<&str>| {
        let rules = rules(&format!(
            "name: large, effect: approve, tool: order.refund, conditions: {{role: support, amount_gt: 500}}, approvers: {large}
             name: chat, effect: approve, tool: order.refund, scene: chat, conditions: {{role: support}}, approvers: {chat}"
        ));
        ask(&rules, &Question { scene: scene.map(Into::into), ..refund(amount) }).approvers.join(" ")
    };
    assert_eq!(approvers("[boss]", "[user]", 9, Some("chat")), "user");
    assert_eq!(approvers("[boss]", "[user]", 900, Some("chat")), "boss");
    assert_eq!(approvers("[]", "[user]", 900, Some("chat")), "");
    assert_eq!(approvers("[boss, lead]", "[user, clerk, lead]", 900, Some("chat")), "lead");
    assert_eq!(approvers("[boss]", "[clerk]", 900, None), "boss");
}

#[test]
fn an_explanation_shows_no_sensitive_value() {
    let rules = rules(
        "name: p, effect: allow, tool: order.refund, conditions: {role: support, pin_matches: '^9', when: size(args.pin) == 4}",
    );
    for pin in ["9731", "1731"] {
        let decision = ask(&rules, &call("order.refund", json!({"pin": pin}))).decision;
        let checks = json!([decision.checks, decision.considered]).to_string();
        assert!(checks.contains("[REDACTED]") && !checks.contains("731"), "{checks}");
    }
}

#[test]
fn a_caller_is_shown_what_it_could_reach() {
    let rules = rules(&format!(
        "{SMALL}
         name: reads, effect: allow, tool: '*', max_risk: read, scene: help, conditions: {{role: support}}
         name: no_lists, effect: deny, tool: order.list, conditions: {{role: '*'}}
         name: no_batches, effect: deny, tool: order.refund, conditions: {{role: '*', operation: single}}"
    ));
    let reach = |role, scene| -> Vec<&str> {
        let caller = Principal { role, scene, ..Principal::default() };
        rules
            .catalogue
            .tools()
            .filter(|tool| rules.policies.could_reach(tool, &caller))
            .map(|tool| tool.name())
            .collect()
    };
    assert_eq!(reach("support", Some("help")), ["order.get", "order.refund"]);
    assert_eq!(reach("support", None), ["order.refund"]);
    assert!(reach("guest", Some("help")).is_empty());
}

#[test]
fn a_call_too_small_for_approval_is_not_told_to_ask_for_more() {
    let rules = rules(
        "name: own, effect: allow, tool: order.refund, conditions: {role: support, amount_lte: 500, when: facts.order.customer == user_id}
         name: large, effect: approve, tool: order.refund, conditions: {role: support, amount_gt: 500}",
    );
    for amount in [1, 500] {
        let question = Question { facts: object(json!({"order": {"customer": "bob"}})), ..refund(amount) };
        assert_eq!(ask(&rules, &question).decision.considered[0].policy, "own");
    }
}

#[test]
fn arithmetic_gives_one_answer_however_a_number_is_spelt() {
    for (when, expected) in [
        ("args.amount * 0.5 == 2.5", Allow),
        ("args.amount * 2 == 10", Allow),
        ("args.amount / 2 > 2", Allow),
        ("args.amount + 0.5 - 1 == 4.5", Allow),
        ("[1, 2].map(n, n * args.amount)[4 / 2 - 1] == 10", Allow),
        ("[5, 6].exists_one(n, n == args.amount)", Allow),
        ("args.order_id + '!' == 'SO-7!' && now - duration('1h') < now", Allow),
        ("args.amount / 0 > 1", Deny),
        ("args.amount + args.order_id != 1", Deny),
    ] {
        let rules = rules(&format!(
            "name: sum, effect: allow, tool: order.refund, conditions: {{role: support, when: \"{when}\"}}"
        ));
        for amount in [json!(5), json!(5.0)] {
            assert_eq!(effect(&rules, &refund(amount.clone())), expected, "{when} with {amount}");
        }
    }
}
