use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::{calling, shop, told};
use crate::policy::Service;
use crate::support::{ADMIN_KEY, Run, Sandbox, Server, eventually};

/// An OpenAI-compatible endpoint that says these messages in turn, and then "Done." for ever.
fn scripted(messages: Vec<Value>) -> Service {
    Service::start(move |_, turn| {
        let message =
            messages.get(turn).cloned().unwrap_or_else(|| json!({"role": "assistant", "content": "Done."}));
        Some(
            json!({"choices": [{"message": message}], "usage": {"prompt_tokens": 10, "completion_tokens": 2}}),
        )
    })
}

fn asking(mut command: Command, model: &Service, user: &str, request: &str) -> Command {
    command.args(["ask", request, "--user", user, "--json", "--url", &model.url, "--model", "scripted"]);
    command
}

fn ask(sandbox: &Sandbox, model: &Service, more: &[&str]) -> Run {
    let mut command = asking(sandbox.command(), model, "ann", "Refund my order");
    command.args(["--role", "support", "--scene", "order_refund", "--events", "run.jsonl"]);
    Run::of(command.env("REACH_MODEL_KEY", "the-models-own-key").args(more))
}

fn last_message(model: &Service) -> Value {
    model.requests().last().unwrap().body["messages"].as_array().unwrap().last().unwrap().clone()
}

#[test]
fn a_run_corrects_itself_once_and_is_recorded() {
    let (sandbox, shop) = shop();
    let model = scripted(vec![
        calling(&[("order__refund", r#"{"order_id": "SO-7", "amount": "#)]),
        calling(&[("order__refund", r#"{"order_id": "SO-7", "amount": 20}"#)]),
    ]);
    let run = ask(&sandbox, &model, &[]).exits(0).json();
    assert_eq!((&run["answer"], &run["tokens"], shop.posts().len()), (&json!("Done."), &json!(36), 1));

    let second = &model.requests()[1];
    assert_eq!((&*second.line, &second.body["temperature"]), ("POST /v1/chat/completions", &json!(0)));
    assert_eq!(second.headers["authorization"], "Bearer the-models-own-key");
    assert_eq!(second.body["messages"][2]["tool_calls"][0]["function"]["arguments"], "{}");
    assert_eq!(told(&second.body["messages"][3])["code"], "invalid_arguments");

    let chain =
        sandbox.reach(&["replay", run["trace_id"].as_str().unwrap(), "--file", "run.jsonl", "--json"]).json();
    let kinds: Value = chain["steps"].as_array().unwrap().iter().map(|step| step["kind"].clone()).collect();
    assert_eq!(kinds, json!(["agent", "model", "tool", "model", "tool", "model"]));
    assert_eq!((&chain["status"], &chain["tokens"]), (&json!("success"), &json!(36)));
}

#[test]
fn a_model_that_will_not_stop_or_correct_itself_must_conclude() {
    let (sandbox, shop) = shop();
    let read = |n| calling(&[("order__get", &json!({"order_id": format!("SO-{n}")}).to_string())]);
    let endless = scripted((0..9).map(read).collect());
    assert_eq!(ask(&sandbox, &endless, &["--rounds", "3"]).exits(1).json()["turns"], 4);
    assert_eq!((shop.requests().len(), &endless.requests()[3].body["tool_choice"]), (3, &json!("none")));

    let stubborn = scripted(vec![calling(&[("order__get", "{}")]); 9]);
    let run = ask(&sandbox, &stubborn, &[]).exits(1).json();
    assert!(run["turns"] == 3 && run["stopped"].as_str().unwrap().contains("still invalid"), "{run}");

    assert!(ask(&sandbox, &Service::start(|_, _| None), &[]).exits(2).stderr.contains("answered 404"));
}

#[test]
fn it_speaks_to_anthropic_and_leaves_a_roles_approval_pending() {
    let (sandbox, shop) = shop();
    let model = Service::start(|_, turn| {
        let using = json!({"type": "tool_use", "id": "t1", "name": "order__refund", "input": {"order_id": "A", "amount": 900}});
        Some(
            json!({"content": [if turn == 0 { using } else { json!({"type": "text", "text": "It waits."}) }]}),
        )
    });
    let run = ask(&sandbox, &model, &["--api", "anthropic"]).exits(0);
    assert!(run.stderr.contains("waits for supervisor") && shop.posts().is_empty(), "{run:?}");
    let first = &model.requests()[0];
    assert_eq!(
        (&*first.line, first.headers["x-api-key"].to_str().unwrap()),
        ("POST /v1/messages", "the-models-own-key")
    );
    assert_eq!(told(&last_message(&model)["content"][0])["status"], "pending");
}

#[test]
fn an_earlier_run_is_a_hint_for_the_same_user_alone() {
    let (sandbox, _shop) = shop();
    let server = Server::start_in(sandbox, &[], &[]);
    let opening = |user, request, script| {
        let model = scripted(script);
        let mut command = asking(server.command(ADMIN_KEY), &model, user, request);
        let run =
            Run::of(command.args(["--role", "support", "--data-dir"]).arg(server.data_dir())).exits(0).json();
        (
            model.requests()[0].body["messages"][1]["content"].as_str().unwrap().to_owned(),
            run["trace_id"].clone(),
        )
    };
    let (_, trace_id) = opening(
        "ann",
        "Where is my order SO-7?",
        vec![calling(&[("order__get", r#"{"order_id": "SO-7"}"#)])],
    );
    eventually("the run to be stored", || {
        (server.get("/api/traces")["traces"][0]["trace_id"] == trace_id).then_some(())
    });
    server.settle();

    let (hinted, _) = opening("ann", "Where is my order SO-8?", Vec::new());
    assert!(hinted.contains("order__get(order_id)") && !hinted.contains("SO-7"), "{hinted}");
    assert_eq!(opening("bob", "Where is my order SO-7?", Vec::new()).0, "Where is my order SO-7?");
    assert_eq!(opening("ann", "Close my account", Vec::new()).0, "Close my account");
}

#[cfg(unix)]
#[test]
fn the_downloads_example_stays_in_its_folder_overwrites_nothing_and_asks_once() {
    let home = Sandbox::new();
    for file in
        ["Downloads/a.pdf", "Downloads/b c.pdf", "Downloads/d.pdf", "Downloads/old/a.pdf", "diary.txt"]
    {
        home.write(file, file);
    }
    let path = |name: &str| home.path().join("Downloads").join(name);
    let at = |name| json!({"folder": path(name)}).to_string();
    let moving = |from, to| json!({"source": path(from), "target": path(to)}).to_string();
    let moves = [
        ("a.pdf", "pdf/a.pdf"),
        ("b c.pdf", "pdf/b c.pdf"),
        ("old/a.pdf", "pdf/a.pdf"),
        ("d.pdf", "../d.pdf"),
        ("../diary.txt", "x"),
    ];
    let moves = moves.map(|(from, to)| moving(from, to));
    let model = scripted(vec![
        calling(&[("files__list", &at("")), ("files__make_folder", &at("pdf"))]),
        calling(&moves.each_ref().map(|arguments| ("files__move", arguments.as_str()))),
    ]);
    let mut command = asking(home.command(), &model, "ann", "Tidy my downloads");
    command.args([
        "--role",
        "tidier",
        "--config-dir",
        concat!(env!("CARGO_MANIFEST_DIR"), "/examples/downloads"),
    ]);
    let run = Run::of(
        command
            .env("HOME", home.path())
            .stdin(fs::File::open(home.write("answers", "a source target\n")).unwrap()),
    )
    .exits(0);

    assert_eq!(run.stderr.matches("Approve?").count(), 1, "{}", run.stderr);
    let messages = model.requests()[2].body["messages"].as_array().unwrap().clone();
    assert!(told(&messages[3])["data"].to_string().contains("b c.pdf"));
    let codes: Value = messages[6..].iter().map(|message| told(message)["code"].clone()).collect();
    assert_eq!(codes, json!([null, null, "upstream_error", "no_policy", "no_policy"]), "{}", run.stderr);
    for (now, was) in
        [("pdf/a.pdf", "a.pdf"), ("pdf/b c.pdf", "b c.pdf"), ("old/a.pdf", "old/a.pdf"), ("d.pdf", "d.pdf")]
    {
        assert_eq!(fs::read_to_string(path(now)).unwrap(), format!("Downloads/{was}"));
    }
    assert!(!path("a.pdf").exists() && home.path().join("diary.txt").exists());
}
