use serde_json::{Value, json};

use crate::policy::Service;
use crate::support::{Sandbox, Server};

/// A shop, an embeddings model that knows one synonym, and a chat model that follows a script.
fn services() -> Service {
    Service::start(|request, _| match request.line.as_str() {
        "POST /v1/embeddings" => {
            let vector = |(index, text): (usize, &Value)| {
                let is_weather = ["umbrella", "forecast"].iter().any(|word| text.to_string().contains(word));
                let is_request = !text.to_string().contains(':');
                json!({"index": index, "embedding": [u8::from(is_weather), u8::from(!is_weather && is_request), u8::from(!is_weather && !is_request)]})
            };
            Some(
                json!({"data": request.body["input"].as_array()?.iter().enumerate().rev().map(vector).collect::<Value>()}),
            )
        }
        "POST /v1/chat/completions" => {
            let is_refund = request.body["messages"][1]["content"].as_str()?.contains("refund");
            let name = if is_refund { "order__refund" } else { "order__delete" };
            let function = json!({"name": name, "arguments": r#"{"order_id": "SO-1", "amount": 120}"#});
            Some(
                json!({"choices": [{"message": {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]}}]}),
            )
        }
        line => line.contains("/shop/").then(|| json!({"ok": true})),
    })
}

fn configured(services: &Service, intent: Value) -> Sandbox {
    let tool = |namespace: &str, name: &str, method: &str, description: &str| {
        let endpoint = format!("{}/shop/{name}", services.url);
        let parameters = json!({"order_id": {"type": "string"}, "amount": {"type": "number"}});
        json!({"namespace": namespace, "name": name, "method": method, "description": description, "endpoint": endpoint, "parameters": parameters})
    };
    let mut tools = [
        tool("order", "delete", "POST", "Delete an order record."),
        tool("order", "get", "GET", "Look up the status of an order."),
        tool("order", "refund", "POST", "Refund a paid order."),
        tool("weather", "forecast", "GET", "The weather in a city."),
        tool("payroll", "salary", "GET", "Look up a salary."),
    ];
    tools[0]["never_for"] = json!(["cancel"]);
    let allow = |namespace: &str| json!({"name": namespace, "effect": "allow", "namespace": namespace, "conditions": {"role": "support"}});
    let sandbox = Sandbox::new();
    sandbox.write("tools.yaml", json!({"tools": tools}).to_string());
    sandbox.write("policies.yaml", json!({"policies": [allow("order"), allow("weather")]}).to_string());
    sandbox.write("reach.yaml", json!({"intent": intent}).to_string());
    sandbox
}

fn gateway(services: &Service, intent: Value) -> (Server, String) {
    let server = Server::start_in(configured(services, intent), &[], &[]);
    let key = server.add_key(&["bot", "--can", "call", "--role", "support"]);
    (server, key)
}

fn asked(services: &Service, start: &str) -> Vec<Value> {
    let requests = services.requests().into_iter().filter(|request| request.line.starts_with(start));
    requests.map(|request| request.body).collect()
}

#[test]
fn words_run_only_a_clear_read_and_the_candidates_are_recorded() {
    let services = services();
    let embeddings = json!({"url": format!("{}/down", services.url), "model": "m"});
    let rule = json!({"matches": "^pay back (?<amount>\\d+)$", "tool": "order.refund"});
    let (server, key) = gateway(&services, json!({"embeddings": embeddings, "rules": [rule]}));
    let ask = |words: &str| {
        server.post("/v1/actions", &key, &json!({"intent": words, "trace_id": "t", "idempotency_key": words}))
    };

    let found = ask("What is the status of my order?").expect(200);
    assert!(found["warnings"][0].as_str().unwrap().contains("words alone"), "{found}");
    assert_eq!(ask("delete the order record").expect(404)["data"]["candidates"][0]["tool"], "order.delete");
    assert!(!ask("cancel the order").expect(404).to_string().contains("order.delete"));
    assert!(!ask("look up a salary, salary, salary").body.to_string().contains("payroll"));
    assert_eq!(ask("hello!").expect(404)["data"]["candidates"], json!([]));
    ask("payroll.salary").expect(403);
    assert_eq!(asked(&services, "POST /shop"), [] as [Value; 0]);
    ask("Pay back 20").expect(200);
    assert_eq!(asked(&services, "POST /shop/refund"), [json!({"amount": 20})]);

    let step = crate::support::eventually("the trace", || {
        let run = server.reach(&["replay", "t", "--json"]);
        (run.code == 0).then(|| run.json()["steps"][0].clone())
    });
    assert_eq!(
        (&step["tool"], &step["handling"]["candidates"][0]["tool"]),
        (&json!("order.get"), &json!("order.get"))
    );
}

#[test]
fn embeddings_find_a_synonym_and_a_model_picks_only_among_the_candidates() {
    let services = services();
    let endpoint = json!({"url": services.url, "model": "m"});
    let (server, key) = gateway(&services, json!({"embeddings": endpoint, "model": endpoint}));
    let ask = |words: &str| {
        let action = json!({"intent": words, "payload": {"order_id": "SO-7"}, "idempotency_key": words});
        server.post("/v1/actions", &key, &action)
    };
    ask("Do I need an umbrella?").expect(200);
    assert_eq!(
        (asked(&services, "GET /shop/forecast").len(), asked(&services, "POST /v1/chat").len()),
        (1, 0)
    );
    ask("refund 120 of the order").expect(200);
    assert_eq!(asked(&services, "POST /shop/refund"), [json!({"order_id": "SO-7", "amount": 120})]);
    ask("cancel the order").expect(404);
    assert_eq!(
        (asked(&services, "POST /v1/chat").len(), asked(&services, "POST /shop/delete").len()),
        (2, 0)
    );
    assert_eq!(asked(&services, "POST /v1/embeddings").len(), 4, "the tools once, and each request");
}

#[test]
fn eval_counts_and_names_the_confused_pairs() {
    let sandbox = Sandbox::new();
    let tools = json!({"weather": "The forecast for a city.", "stocks": "Share prices.", "PDF&URL": "Read a document."});
    sandbox.write("tools.json", tools.to_string());
    let cases = [
        json!({"query": "weather forecast", "tool": "weather"}),
        json!({"query": "share prices", "tool": "stocks"}),
        json!({"query": "read a document", "tool": "stocks"}),
        json!({"query": "hello", "tool": null}),
    ];
    sandbox.write("cases.jsonl", cases.map(|case| format!("{case}\r\n")).concat());
    let report =
        sandbox.reach(&["tools", "eval", "cases.jsonl", "--tools", "tools.json", "--json"]).exits(0).json();
    assert_eq!(
        ["cases", "first", "routed", "wrong"].map(|count| report[count].as_u64().unwrap()),
        [4, 3, 3, 1]
    );
    assert_eq!(
        (&report["confused"][0]["wanted"], &report["confused"][0]["got"]),
        (&json!("stocks"), &json!("PDF&URL"))
    );

    sandbox.write("typo.jsonl", r#"{"query": "rain", "tool": "wether"}"#);
    let run = sandbox.reach(&["tools", "eval", "typo.jsonl", "--tools", "tools.json"]).exits(2);
    assert!(run.stderr.contains("line 1") && run.stderr.contains("did you mean `weather`"), "{}", run.stderr);
}

#[test]
fn eval_reads_the_folders_tools_and_never_routes_a_write() {
    let sandbox = configured(&services(), json!({}));
    sandbox.write("cases.jsonl", r#"{"query": "refund a paid order", "tool": "order.refund"}"#);
    let printed = sandbox.reach(&["tools", "eval", "cases.jsonl"]).exits(0).stdout;
    assert!(printed.contains("first:  1 of 1") && printed.contains("unaided:    0 of 1"), "{printed}");
}
