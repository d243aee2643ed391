use reqwest::Method;
use serde_json::{Value, json};

use super::{calling, shop, told};
use crate::support::{Reply, Run, Server, eventually};

const REFUND: &str = "order__refund";

#[test]
fn a_models_message_goes_in_and_its_tool_messages_come_out() {
    let (sandbox, shop) = shop();
    let server = Server::start_in(sandbox, &[], &[]);
    let key = server.add_key(&["bot", "--can", "call", "--role", "support"]);
    let send = |query: &str, message: &Value| {
        let path = format!("/v1/tool-calls?scene=order_refund&{query}");
        Reply::of(server.request(Method::POST, &path, &key).header("Reach-User", "ann").json(message))
    };
    let openai =
        |trace: &str, message: &Value| send(&format!("format=openai&trace_id={trace}"), message).expect(200);

    let listed =
        Run::of(server.command(&key).args(["tools", "list", "--format", "openai", "--scene", "chat"]))
            .exits(0)
            .json();
    assert_eq!(listed.as_array().unwrap().len(), 2, "refunds need the scene");
    assert_eq!(listed[0]["function"]["name"], "order__get");
    assert!(
        listed[0]["function"]["description"].as_str().unwrap().contains(r#"for example: {"order_id":"SO-7""#)
    );

    // Two different calls with one id both run. The same turn again runs nothing; a later turn does.
    let two = calling(&[
        (REFUND, r#"{"order_id": "A", "amount": 1}"#),
        (REFUND, r#"{"order_id": "B", "amount": 1}"#),
    ]);
    let first = openai("same-id", &two);
    assert_eq!((&first[1]["role"], &first[1]["tool_call_id"]), (&json!("tool"), &json!("call_0")));
    assert_eq!(told(&openai("same-id", &two)[1])["data"], told(&first[1])["data"]);
    assert_eq!(shop.posts().len(), 2);
    openai("same-id&turn=2", &two);
    assert_eq!(shop.posts().len(), 4);

    let broken = calling(&[
        (REFUND, "```json\n{'order_id': 'C', 'amount': 2,}\n```"),
        (REFUND, r#"{"order_id": "D", "amount": 2"#),
        ("order__nothing", "{}"),
    ]);
    let answers = openai("broken", &broken);
    assert!(told(&answers[0])["warnings"][0].as_str().unwrap().contains("repaired"));
    assert!(told(&answers[1])["message"].as_str().unwrap().contains("cut off"));
    assert_eq!(told(&answers[2])["code"], "tool_not_found");
    assert_eq!(shop.posts().len(), 5);
    let steps = eventually("the trace", || {
        let chain =
            Reply::of(server.request(Method::GET, "/api/traces/broken", crate::support::ADMIN_KEY)).body;
        chain["steps"].as_array().filter(|steps| steps.len() == 3).cloned()
    });
    assert!(
        steps[1]["code"] == "invalid_arguments"
            && steps[1]["model_output"].as_str().unwrap().contains("\"D\"")
    );

    // A write that waits for approval is joined by a later turn, not asked for twice.
    let large = calling(&[(REFUND, r#"{"order_id": "E", "amount": 900}"#)]);
    let [asked, again] = ["large&turn=1", "large&turn=2"].map(|trace| told(&openai(trace, &large)[0]));
    assert_eq!((&asked["code"], &asked["action_id"]), (&json!("approval_required"), &again["action_id"]));

    let using = |name, input| json!({"type": "tool_use", "id": "toolu_1", "name": name, "input": input});
    let content = [
        using("order__list", json!({"customer_id": "bob"})),
        using(REFUND, json!({"order_id": "F", "amount": 1})),
    ];
    let claude = json!({"role": "assistant", "content": content, "stop_reason": "max_tokens"});
    let blocks = send("format=anthropic", &claude).expect(200)[0]["content"].clone();
    assert_eq!([&blocks[0]["is_error"], &blocks[1]["is_error"]], [false, true]);
    assert_eq!(told(&blocks[0])["data"].get("phone"), None);
    assert_eq!(shop.requests().last().unwrap().line, "GET /orders?customer_id=ann");

    let part = json!({"functionCall": {"name": REFUND, "args": {"order_id": "G", "amount": 1}}});
    let gemini = json!({"candidates": [{"content": {"role": "model", "parts": [part, part]}}]});
    let parts = send("format=gemini", &gemini).expect(200)[0]["parts"].clone();
    assert_eq!(parts[1]["functionResponse"]["response"]["output"]["status"], "success");
    assert_eq!(shop.posts().len(), 7);

    assert_eq!(openai("words", &json!({"role": "assistant", "content": "Done."})), json!([]));
    for (format, message) in [("openai", &claude), ("anthropic", &two), ("gemini", &two), ("cohere", &two)] {
        send(&format!("format={format}"), message).expect(400);
    }
    server.post("/v1/tool-calls?format=openai", "no-such-key", &two).expect(401);
}
