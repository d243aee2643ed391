//! A file and a server give the same answers about the same events.

use std::sync::Arc;

use reach_schemas::traces::{OverviewQuery, SearchQuery};
use reach_tui::{Source, TraceFile};
use serde_json::{Value, json};

use super::{ask, each};
use crate::support::runs::{refund, verdict};
use crate::support::{ADMIN_KEY, Server};

const REQUESTS: [&str; 3] = ["Please refund SO-7.", "Ärger: my Lamp is broken", "a late parcel, 请退款"];

/// Run `n` begins at minute `n`. Every fourth passed, the one after it failed, and the next ends in an error.
fn events() -> Vec<Value> {
    let run = |n: u32| {
        let id = format!("run-{n:02}");
        let labels = json!({
            "agent_id": (!n.is_multiple_of(7)).then(|| ["bot", "Clerk"][n as usize % 2]), "user_id": format!("u{}", n % 3),
            "session_id": format!("s{}", n / 10), "scene": "OrderRefund", "version": (n > 1).then(|| format!("v{}", n / 12)),
            "environment": (["prod", "staging"][n as usize % 2]), "tags": [format!("t{}", n % 5), "all"],
            "task": n.is_multiple_of(3).then_some("refund-7"),
        });
        let card = if n % 4 == 1 { "visa_22" } else { "visa_11" };
        let mut events = refund(&id, n, REQUESTS[n as usize % 3], card, &labels);
        match n % 4 {
            0 | 1 => events.push(verdict(&id, n.is_multiple_of(4))),
            2 => events[2]["error"] = format!("card declined after {n} tries").into(),
            _ => events[1]["reach_policy"] = "reads".into(),
        }
        events
    };
    (0..24).flat_map(run).collect()
}

struct Both(Server);

impl Both {
    fn start() -> Self {
        let (server, events) = (Server::start(), events());
        server
            .sandbox
            .write("runs.jsonl", String::from_iter(events.iter().map(|event| format!("{event}\n"))));
        // The runs that passed come after those that are compared with them.
        let has_passed = |event: &Value| {
            event["trace_id"].as_str().unwrap().trim_start_matches("run-").parse::<u32>().unwrap() % 4 == 0
        };
        let (late, early): (Vec<_>, Vec<_>) = events.into_iter().partition(has_passed);
        for batch in [early, late] {
            server.ingest(&batch);
            server.get("/api/traces");
        }
        Self(server)
    }

    /// What the server prints, and what the file does.
    fn print(&self, args: &[&str]) -> [String; 2] {
        [self.0.reach(args), self.0.sandbox.reach(&[args, &["--file", "runs.jsonl"]].concat())].map(|run| {
            assert!(run.code <= 1, "{args:?}: {run:?}");
            run.stdout
        })
    }

    #[track_caller]
    fn same(&self, args: &[&str]) -> Value {
        let [server, file] = self.print(&[args, &["--json"]].concat()).map(|text| {
            let mut values: Vec<Value> =
                text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
            if values.len() == 1 { values.remove(0) } else { values.into() }
        });
        assert_eq!(server, file, "{args:?}");
        server
    }
}

#[test]
fn filters_orders_and_pages() {
    let both = Both::start();
    for (filter, count) in [
        (&["--status", "failed"][..], 12),
        (&["--status", "OK"], 12),
        (&["--verdict", "passed"], 6),
        (&["--verdict", "failed"], 6),
        (&["--verdict", "none"], 12),
        (&["--looping", "false"], 24),
        (&["--agent", "Cl*"], 10),
        (&["--agent", "*"], 20),
        (&["--user", "u1"], 8),
        (&["--session", "s*"], 24),
        (&["--scene", "order_ref*"], 24),
        (&["--tool", "order.ref*"], 24),
        (&["--tool", "order"], 0),
        (&["--tool", "small"], 0),
        (&["--policy", "reads"], 6),
        (&["--version", "v0"], 10),
        (&["--version", "*"], 22),
        (&["--environment", "stag*"], 12),
        (&["--tag", "t4"], 4),
        (&["--task", "refund-*", "--verdict", "failed"], 2),
        (&["--text", "äRGER lamp"], 8),
        (&["--text", "DECLINED clerk"], 0),
        (&["--text", "run-1 退款"], 3),
        (&["--since", "2026-05-01T10:03:01Z", "--until", "2026-05-01T10:05:00Z"], 3),
    ] {
        let page = both.same(&[&["traces"], filter].concat());
        assert_eq!(page["traces"].as_array().unwrap().len(), count, "{filter:?}");
    }
    for column in reach_schemas::traces::SortBy::NAMES {
        let sorted = |reverse| {
            let order = ["traces", "--sort", column, "--reverse", reverse];
            let first = both.same(&[&order[..], &["--limit", "7"]].concat());
            let rest = both.same(&[&order[..], &["--cursor", first["next"].as_str().unwrap()]].concat());
            let ids = [each(&first["traces"], "trace_id"), each(&rest["traces"], "trace_id")].concat();
            Vec::from_iter(ids.into_iter().map(String::from))
        };
        let (forwards, mut backwards) = (sorted("false"), sorted("true"));
        backwards.reverse();
        assert_eq!((forwards.len(), &forwards), (24, &backwards), "{column}");
    }
    assert_eq!(both.same(&["traces", "--sort", "tokens"])["traces"][0]["trace_id"], "run-23");
    assert_eq!(both.same(&["traces", "--sort", "request"])["traces"][0]["request"], REQUESTS[2]);
    assert_eq!(
        ask(&both.0, "/api/traces", &[("status", "failed")]).expect(200)["traces"][0]["status"],
        "error"
    );
    for refused in [("status", "broken"), ("sort", "colour"), ("cursor", "7"), ("text", &"a ".repeat(33))] {
        ask(&both.0, "/api/traces", &[refused]).expect(400);
    }
}

#[test]
fn failures_chains_and_search() {
    let both = Both::start();
    let failures = both.same(&["failures", "--by", "version"]);
    assert_eq!([&failures["runs"], &failures["failed"]], [24, 12]);
    let names = failures["splits"].as_array().unwrap().iter().map(|split| &split["name"]);
    assert_eq!(json!(Vec::from_iter(names)), json!([null, "v0", "v1"]));
    let groups = failures["groups"].as_array().unwrap();
    let wrong_card =
        groups.iter().find(|group| group["summary"].as_str().unwrap().contains("differs")).unwrap();
    assert_eq!((groups.len(), &wrong_card["split_counts"]), (2, &json!([1, 2, 3])));
    assert_eq!(wrong_card["examples"], json!(["run-21", "run-17", "run-13"]));
    let listed = both.same(&["traces", "--failure", wrong_card["summary"].as_str().unwrap()]);
    assert_eq!(listed["traces"].as_array().unwrap().len(), 6);
    for more in [&[][..], &["--by", "agent"], &["--by", "environment", "--tag", "t1"], &["--user", "nobody"]]
    {
        both.same(&[&["failures"], more].concat());
    }
    let [from_server, from_file] = both.print(&["failures"]);
    assert!(from_server.starts_with("12 of 24 runs failed") && from_server == from_file, "{from_server}");
    for refused in [("by", "colour"), ("colour", "red")] {
        ask(&both.0, "/api/failures", &[refused]).expect(400);
    }

    let session = both.same(&["replay", "--session", "s1"]);
    assert_eq!(each(&session, "trace_id"), Vec::from_iter((10..20).map(|n| format!("run-{n}"))));
    assert_eq!(session[3], both.same(&["replay", "run-13"]));
    assert_eq!((&session[3]["nearest_passing"], &session[3]["cause"]["step"]), (&json!("run-04"), &json!(2)));
    assert_eq!(both.same(&["diff", "run-13"])["right"], "run-04");
    let openings = both.0.get("/api/audit?kind=admin&tool=reach.audit.trace")["total"].clone();
    assert_eq!(openings, 11, "each trace of the session, and the partner");

    for (words, total) in [
        ("\"card declined\"", 6),
        ("\"declined card\"", 0),
        ("decl* status:failed tool:order.ref*", 6),
        ("visa_22 NOT tool:order.get", 6),
        ("(lamp OR 退款) kind:model user:u1", 8),
        ("policy:* kind:call", 6),
    ] {
        assert_eq!(both.same(&["search", words])["total"], total, "{words}");
    }
    let [from_server, from_file] = both.print(&["search", "SO-7", "--limit", "20"]);
    assert_eq!((from_server.matches("run-").count(), &from_server), (20, &from_file));
}

#[tokio::main(flavor = "current_thread")]
async fn ask_as_the_debugger(source: Source) {
    let (since, until) = (Some("2026-05-01T10:02:00Z".into()), Some("2026-05-01T10:04:30Z".into()));
    let overview = source.overview(OverviewQuery { since, until, buckets: None }).await.unwrap();
    let spent = |turns, tokens, cost| json!({"turns": turns, "tokens": tokens, "cost_usd": cost});
    assert_eq!(
        json!(overview.by_model),
        json!([["small", spent(2, 614, 0.75)], ["large", spent(1, 307, 0.375)]])
    );
    assert_eq!(
        json!(overview.by_agent),
        json!([["bot", spent(2, 614, 0.75)], ["Clerk", spent(1, 307, 0.375)]])
    );

    // A run's hits lie on both sides of the end of a page.
    let mut query = SearchQuery { q: "SO-7".into(), limit: Some(2), ..SearchQuery::default() };
    let mut runs = Vec::new();
    while runs.is_empty() || query.cursor.is_some() {
        let page = source.search_runs(query.clone()).await.unwrap();
        assert_eq!((page.total, page.hits.len()), (56, 2));
        runs.extend(page.hits.into_iter().map(|hit| hit.trace_id));
        query.cursor = page.next;
    }
    assert_eq!(runs, Vec::from_iter((0..24).rev().map(|n| format!("run-{n:02}"))));
}

#[test]
fn tokens_cost_and_pages_of_runs() {
    let Both(server) = Both::start();
    let file = TraceFile::open(&server.sandbox.path().join("runs.jsonl"), &Default::default()).unwrap();
    ask_as_the_debugger(Source::File(Arc::new(file)));
    ask_as_the_debugger(Source::Server(reach_client::Client::new(&server.url, Some(ADMIN_KEY)).unwrap()));

    let tokens = || server.get("/api/overview")["by_model"][0][1]["tokens"].as_u64().unwrap();
    let before = tokens();
    server.ingest(&refund("one-more", 1, "Hello", "visa_11", &json!({})));
    assert_eq!(tokens(), before + 107, "a day's sums are added up again");
}
