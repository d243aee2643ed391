//! Two collectors on one ClickHouse.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use reqwest::Method;
use serde_json::{Value, json};

use super::{ask, each, listed, search};
use crate::support::{ADMIN_KEY, Sandbox, Server};

fn two_collectors() -> (Server, Server) {
    let sockets = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [first, second] = sockets.map(|socket| socket.local_addr().unwrap().to_string());
    let start = |args: &[&str]| {
        let sandbox = Sandbox::new();
        sandbox.write("reach.yaml", format!("peers: [\"http://{first}\", \"http://{second}\"]\n"));
        Server::start_in(sandbox, args, &[])
    };
    let host = start(&["--listen", &first]);
    let clickhouse = std::fs::read_to_string(host.data_dir().join("clickhouse/url")).unwrap();
    let guest = start(&["--listen", &second, "--clickhouse", clickhouse.trim()]);
    (host, guest)
}

fn check(number: u32) -> Value {
    json!({"trace_id": "shared", "event_id": format!("e{number}"), "tool": "stock.check", "tokens": 10,
           "time": format!("2026-05-01T10:00:00.{number:03}Z"), "input_snapshot": 1, "output_snapshot": "damson"})
}

#[test]
fn either_collector_answers_for_both() {
    let (host, mut guest) = two_collectors();
    let tail = BufReader::new(host.request(Method::GET, "/api/tail", ADMIN_KEY).send().unwrap());
    guest.ingest(&[1, 3].map(check));
    assert_eq!(listed(&host, &[("looping", "false")]), ["shared"]);
    host.ingest(&[0, 2, 4, 5, 6, 7].map(check));
    guest.ingest(&[0, 8, 9].map(check));
    host.ingest(&[9].map(check));

    for server in [&host, &guest] {
        let lines = server.get("/api/traces")["traces"].clone();
        assert_eq!(each(&lines, "trace_id"), ["shared"]);
        let line = &lines[0];
        assert_eq!(json!([line["looping"], line["steps"], line["tokens"]]), json!([true, 10, 100]));
        assert_eq!(server.get("/api/overview")["total"]["calls"], 10);

        let (mut found, mut cursor) = (Vec::new(), None::<String>);
        loop {
            let mut query = vec![("q", "damson"), ("limit", "3")];
            query.extend(cursor.as_deref().map(|cursor| ("cursor", cursor)));
            let page = ask(server, "/api/search", &query).expect(200);
            assert_eq!(page["total"], 10);
            found.extend(each(&page["hits"], "event_id").into_iter().map(String::from));
            cursor = page["next"].as_str().map(String::from);
            if cursor.is_none() {
                break;
            }
        }
        assert_eq!(found, (0..10).rev().map(|number| format!("e{number}")).collect::<Vec<_>>());
    }

    let mut announced = tail.lines().map(Result::unwrap).filter(|line| line.starts_with("data:"));
    let announcements: String = announced.by_ref().take(12).collect();
    assert!((0..10).all(|number| announcements.contains(&format!("\"e{number}\""))), "{announcements}");

    guest.kill();
    assert_eq!(announced.next(), None, "a tail that would miss events ends instead");
    let partial = search(&host, "damson");
    assert_eq!((&partial["total"], &partial["unanswered"]), (&json!(6), &json!([guest.url])));
    assert_eq!(listed(&host, &[]), ["shared"]);
}
