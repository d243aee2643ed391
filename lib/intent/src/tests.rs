use serde_json::{Value, json};

use super::*;

const TOOLS: &str = "
tools:
  - {name: get, namespace: order, risk: read, description: 'Look up an order: its status, items and delivery.'}
  - {name: delete, namespace: order, risk: dangerous, description: Delete an order record., never_for: [cancel, 取消]}
  - name: refund
    namespace: order
    risk: write
    description: Refund part or all of a paid order.
    parameters: {order_id: {type: string}, amount: {type: number}}
  - {name: check, namespace: stock, risk: read, description: 查询商品库存, examples: [how many units are left]}
  - {name: forecast, namespace: weather, risk: read, description: The weather forecast for a city.}
  - {name: search, namespace: docs, risk: read, description: Search the handbook.}
  - {name: search, namespace: wiki, risk: read, description: Search the handbook.}
";

fn resolver(settings: Value) -> Result<Resolver, String> {
    let rules = reach_policy::Rules::from_yaml(TOOLS, "").unwrap();
    let tools = rules.catalogue.tools().cloned().collect();
    let binder =
        reach_connectors::Connectors::new("").configure(&Default::default(), &Default::default()).unwrap();
    Resolver::new(&serde_json::from_value(settings).unwrap(), tools, &binder)
        .map_err(|error| error.to_string())
}

async fn ask_within(resolver: &Resolver, words: &str, namespace: Option<&str>) -> Resolution {
    resolver
        .resolve(&Request {
            words,
            masked: words,
            args: &Object::new(),
            namespace,
            reachable: &resolver.tools,
        })
        .await
}

async fn ask(words: &str) -> Resolution {
    ask_within(&resolver(json!({})).unwrap(), words, None).await
}

fn offered(resolution: &Resolution) -> Vec<&str> {
    plausible(&resolution.candidates).map(|candidate| candidate.tool.as_str()).collect()
}

#[test]
fn names_split_into_words() {
    assert_eq!(
        terms::split("order.getPDFExport_v2 URLs 库存"),
        ["order", "get", "PDF", "Export", "v2", "URLs", "库", "存"]
    );
}

#[tokio::test]
async fn a_clear_read_runs() {
    for (words, tool) in [
        ("What is the status of order SO-7?", "order.get"),
        ("look up order SO-7", "order.get"),
        ("weather in Paris", "weather.forecast"),
        ("wether forcast", "weather.forecast"),
        ("请帮我查一下库存", "stock.check"),
        ("How many units of A-1 are left?", "stock.check"),
    ] {
        let found = ask(words).await;
        assert_eq!(found.tool.as_deref(), Some(tool), "{words}: {found:?}");
    }
}

#[tokio::test]
async fn a_write_is_only_ever_offered() {
    let found = ask("Delete an order record").await;
    assert_eq!((found.tool.as_deref(), offered(&found)[0]), (None, "order.delete"));
}

#[tokio::test]
async fn a_veto_removes_a_tool_and_no_read_stands_in() {
    for words in ["cancel the order", "Please cancel the order and its delivery", "取消 order"] {
        let found = ask(words).await;
        assert!(found.tool.is_none() && !offered(&found).contains(&"order.delete"), "{found:?}");
    }
    assert!(!offered(&ask("delete the cancelled order").await).contains(&"order.delete"));
}

#[tokio::test]
async fn small_talk_and_close_matches_run_nothing() {
    for words in ["Hello, how are you?", "谢谢你", "tell me a joke", "?!"] {
        let found = ask(words).await;
        assert!(found.tool.is_none() && offered(&found).is_empty(), "{words}: {found:?}");
    }
    let close = ask("search the handbook").await;
    assert_eq!((close.tool.as_deref(), offered(&close).len()), (None, 2));
}

#[tokio::test]
async fn a_name_or_a_namespace_comes_first() {
    let resolver = resolver(json!({"rules": [{"matches": ".", "tool": "order.get"}]})).unwrap();
    let ask = |words, namespace| ask_within(&resolver, words, namespace);
    assert_eq!(ask("order.refund", None).await.tool.as_deref(), Some("order.refund"));
    assert_eq!(ask("refund", Some("order")).await.tool.as_deref(), Some("order.refund"));
    assert_eq!(ask("weather", None).await.tool.as_deref(), Some("weather.forecast"));
    assert_eq!(offered(&ask("order", None).await).len(), 3);
    assert_eq!(ask("search the handbook", Some("wiki")).await.tool.as_deref(), Some("wiki.search"));
}

#[tokio::test]
async fn only_reachable_tools_are_candidates() {
    let resolver = resolver(json!({})).unwrap();
    let reachable: Vec<_> =
        resolver.tools.iter().filter(|tool| tool.name() != "docs.search").cloned().collect();
    let request = Request {
        words: "search the handbook",
        masked: "",
        args: &Object::new(),
        namespace: None,
        reachable: &reachable,
    };
    assert_eq!(offered(&resolver.resolve(&request).await), ["wiki.search"]);
}

#[tokio::test]
async fn a_rule_fills_in_arguments_and_yields_to_a_veto() {
    let refund = json!({"matches": r"^refund (?<amount>\d+) on (?<order_id>\d+)$", "tool": "order.refund"});
    let resolver =
        resolver(json!({"rules": [refund, {"matches": "record", "tool": "order.delete"}]})).unwrap();
    let found = ask_within(&resolver, "Refund 120 on 77", None).await;
    assert_eq!(
        (found.tool.as_deref(), found.args.into()),
        (Some("order.refund"), json!({"amount": 120, "order_id": "77"}))
    );
    assert_eq!(ask_within(&resolver, "cancel the record", None).await.tool, None);
}

#[test]
fn wrong_settings_are_refused_with_the_way_out() {
    for (settings, hint) in [
        (json!({"rules": [{"matches": "a", "tool": "order.gte"}]}), "did you mean `order.get`"),
        (json!({"rules": [{"matches": "(", "tool": "order.get"}]}), "rule 1"),
        (json!({"min_score": 25}), "from 0 to 1"),
        (json!({"embeddings": {"url": "nowhere", "model": "m"}}), "intent.embeddings"),
        (json!({"embeddings": {"url": "http://127.0.0.1:1"}}), "`url` and `model`"),
        (json!({"embeddings": {"folder": "no-such-model"}}), "intent.embeddings"),
    ] {
        let error = resolver(settings).err().unwrap();
        assert!(error.contains(hint), "{error}");
    }
}
