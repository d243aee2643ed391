//! `/api/search`.

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};

use super::{ask, each, search};
use crate::support::{ADMIN_KEY, Reply, Server, eventually};

fn numbered(numbers: std::ops::Range<u32>) -> Vec<Value> {
    let event = |number| {
        json!({"trace_id": format!("tr_{}", number % 3), "event_id": format!("e{number}"), "tool": "note.add",
               "time": format!("2026-03-{:02}T12:00:00Z", number + 1), "output_snapshot": "a quince"})
    };
    numbers.map(event).collect()
}

#[test]
fn search_finds_what_people_paste_and_pages_through_it() {
    let server = Server::start();
    let hash = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08";
    let pasted = r#"ValueError: bad "amount" (expected [0..500]): got {x: 7"#;
    let lines = [
        r#"{"trace_id": "escaped", "tool": "chat", "input_snapshot": {"text": "\u8bf7\u5e2e\u6211\u7533\u8bf7\u9000\u6b3e"}}"#.into(),
        json!({"trace_id": "japanese", "tool": "chat", "model_output": "返金をお願いします"}).to_string(),
        json!({"trace_id": "hash", "tool": "sum", "output_snapshot": {"sha256": hash}}).to_string(),
        json!({"trace_id": "order", "tool": "get", "output_snapshot": ["SO-7731-004", "/srv/app/main.py"]}).to_string(),
        json!({"trace_id": "near", "tool": "get", "output_snapshot": "SO-7731-005 SO-1-004 ann@shop.test lee"}).to_string(),
        json!({"trace_id": "mail", "tool": "send", "recipient": "Ann.Lee@shop.test"}).to_string(),
        json!({"trace_id": "pasted", "tool": "refund", "error": pasted}).to_string(),
    ];
    Reply::of(server.request(Method::POST, "/v1/events", ADMIN_KEY).body(lines.join("\n"))).expect(200);
    server.ingest(&numbered(0..10));
    for (words, trace, marked) in [
        ("退款", "escaped", "退款"),
        ("お願い", "japanese", "お願い"),
        (hash, "hash", hash),
        ("9f86d08*", "hash", hash),
        ("SO-7731-004", "order", "SO-7731-004"),
        ("app/main.py", "order", "app/main.py"),
        ("ann.lee@shop.test", "mail", "Ann.Lee@shop.test"),
        (pasted, "pasted", "ValueError"),
        ("amount tool:refund status:error", "pasted", "amount"),
    ] {
        let found = search(&server, words);
        assert_eq!((&found["total"], each(&found["hits"], "trace_id")), (&json!(1), vec![trace]), "{words}");
        let hit: reach_schemas::traces::Hit = serde_json::from_value(found["hits"][0].clone()).unwrap();
        assert_eq!(hit.snippet.get(hit.highlights[0].0..hit.highlights[0].1), Some(marked), "{hit:?}");
    }

    let range = [("q", "quince"), ("since", "2026-03-03"), ("until", "2026-03-07"), ("limit", "3")];
    let first = ask(&server, "/api/search", &range).expect(200);
    assert_eq!((&first["total"], each(&first["hits"], "event_id")), (&json!(5), vec!["e6", "e5", "e4"]));
    let onward = [&range[..], &[("cursor", first["next"].as_str().unwrap())]].concat();
    let second = ask(&server, "/api/search", &onward).expect(200);
    assert_eq!((each(&second["hits"], "event_id"), &second["next"]), (vec!["e3", "e2"], &Value::Null));

    for bad in [("cursor", "x"), ("since", "soon"), ("q", &"word ".repeat(5000))] {
        assert_eq!(ask(&server, "/api/search", &[bad]).expect(400)["code"], "bad_request");
    }
    let sender = server.add_key(&["sender", "--can", "ingest"]);
    server.settle();
    assert_eq!(search(&server, "sender OR kind:admin")["total"], 0, "admin events are the audit log's");
    for path in
        ["search", "traces", "traces/hash", "traces/hash/events", "traces/hash/steps/0", "overview", "tail"]
    {
        Reply::of(server.request(Method::GET, &format!("/api/{path}"), &sender)).expect(403);
        Reply::of(server.request(Method::GET, &format!("/api/{path}"), "wrong")).expect(401);
    }
}

#[test]
fn a_lost_or_damaged_index_is_rebuilt() {
    let mut server = Server::start();
    let index = server.data_dir().join("index");
    let split = || fs::read_dir(&index).unwrap().next().unwrap().unwrap().path();
    let flip_a_bit_in_each_dictionary = || {
        let files = fs::read_dir(split()).unwrap().map(|file| file.unwrap().path());
        for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "term")) {
            let mut bytes = fs::read(&file).unwrap();
            bytes[40] ^= 1;
            fs::write(file, bytes).unwrap();
        }
    };
    let harms: [&dyn Fn(); 4] = [
        &|| (),
        &|| fs::remove_dir_all(&index).unwrap(),
        &|| fs::write(split().join("meta.json"), "{").unwrap(),
        &flip_a_bit_in_each_dictionary,
    ];
    for (round, harm) in (0..).zip(harms) {
        server.ingest(&numbered(round * 5..round * 5 + 5));
        server.kill();
        harm();
        server.restart();
        eventually("a rebuild", || {
            (server.log().matches("rebuilding").count() == round as usize).then_some(())
        });
        server.settle();
        let found = search(&server, "quince");
        assert_eq!(found["total"], round * 5 + 5);
        assert!(each(&found["hits"], "snippet").iter().all(|snippet| *snippet == "a quince"));
    }
}
