use std::sync::Arc;

use reach_policy::{Rules, Tool};
use serde_json::{Value, json};

use crate::object;

fn tool(keys: &str) -> Arc<Tool> {
    let rules = Rules::from_yaml(&format!("tools: [{{name: t, {keys}}}]"), "").unwrap();
    rules.catalogue.get("t").unwrap().clone()
}

fn normalised(tool: &Tool, args: Value) -> Result<Value, String> {
    let mut args = object(args);
    tool.normalise(&mut args).map(|_| args.into()).map_err(|error| error.to_string())
}

#[test]
fn other_spellings_become_the_declared_name_at_any_depth() {
    let tool = tool(
        "schema: {properties: {order_id: {}, lines: {items: {$ref: '#/$defs/line'}}}, \
         $defs: {line: {properties: {unitPrice: {}}}}}",
    );
    for spelling in ["orderId", "OrderID", "order-id", "order_id"] {
        let sent = json!({spelling: 1, "Lines": [{"unit_price": 2}], "other": 3});
        assert_eq!(
            normalised(&tool, sent),
            Ok(json!({"order_id": 1, "lines": [{"unitPrice": 2}], "other": 3}))
        );
    }
    let changes = tool.normalise(&mut object(json!({"orderId": 1}))).unwrap();
    assert_eq!(json!(changes), json!([{"kind": "renamed", "field": "order_id", "was": "orderId"}]));
}

#[test]
fn an_ambiguous_spelling_is_refused() {
    let tool = tool("parameters: {amount: {}, user_id: {}, userId: {}, limit: {default: 20}}");
    assert!(normalised(&tool, json!({"amount": 1, "Amount": 9000})).unwrap_err().contains("given twice"));
    assert!(
        normalised(&tool, json!({"UserID": 1})).unwrap_err().contains("could mean `user_id` or `userId`")
    );
    assert_eq!(normalised(&tool, json!({"userId": 1})), Ok(json!({"userId": 1, "limit": 20})));
}

#[test]
fn a_model_is_told_everything_that_is_wrong_and_what_would_be_right() {
    let tool = tool(
        "parameters: {order_id: {type: string, required: true}, amount: {type: number}, \
         state: {enum: [open, paid]}, count: {type: integer, maximum: 5}}",
    );
    let sent = json!({"ordr_id": "1", "amount": "hunter2", "state": "shut", "count": 9});
    let message = tool.validate(&object(sent)).unwrap_err().to_string();
    for part in [
        "`order_id` is missing",
        "`ordr_id` is not an argument (did you mean `order_id`?)",
        "`amount` must be of type number, not string",
        r#"`state` must be one of ["open","paid"]"#,
        "`count` is greater than the maximum of 5",
        "It takes order_id (string, required), amount (number, optional)",
    ] {
        assert!(message.contains(part), "{part}: {message}");
    }
    assert!(!message.contains("hunter2"));
}

#[test]
fn results_are_judged_and_summarised() {
    let tool = tool(
        "error_when: result.code != 0, summary: {count: true, sum: [total, n, none], top: {by: total, n: 1}}",
    );
    assert_eq!(
        [json!({"code": 7}), json!({"code": 0}), json!([])].map(|r| tool.reports_error(&r)),
        [true, false, false]
    );
    let result = json!({"tags": [], "rows": [{"total": 0.1, "n": 1}, {"total": "0.2", "n": 2}]});
    let expected =
        json!({"count": 2, "sum": {"total": 0.3, "n": 3, "none": null}, "top": [{"total": "0.2", "n": 2}]});
    assert_eq!(tool.summarise(&result), Some(expected));
}
