//! Zones and periods mean what people mean by them, and are said back.

use serde_json::{Value, json};

use super::{ids, refund, with};
use crate::support::Server;

#[test]
fn utc_plus_eight_is_east_and_each_command_says_its_period() {
    let server = Server::start();
    server.ingest(&[
        with(refund("east", "ann", 1), json!({"time": "2026-02-28T17:00:00Z"})),
        with(refund("west", "ann", 1), json!({"time": "2026-03-02T01:00:00Z"})),
    ]);
    let day = ["--since", "2026-03-01", "--until", "2026-03-01"];
    for (zone, expected) in [("UTC+8", "east"), ("GMT+7", "east"), ("UTC-5:30", "west")] {
        assert_eq!(ids(&server, &[&day[..], &["--tz", zone]].concat()), [expected], "{zone}");
    }
    assert_eq!(ids(&server, &["--until", "2026-03-01 01:00 UTC+8"]), ["east"]);
    let page = server.get("/api/audit?since=2026-03-01&until=2026-03-01&tz=UTC+8");
    assert_eq!(page["records"][0]["in_words"]["time"], "2026-03-01 01:00:00 UTC+8");
    assert_eq!(page["period"], "from 2026-03-01 00:00:00 UTC+8 to 2026-03-01 23:59:59 UTC+8");

    let understood = "(6 minutes ago; for months, write 6mo) to now";
    let commands: [&[&str]; 6] = [
        &["audit", "query"],
        &["audit", "export", "-o", "recent.csv"],
        &["audit", "report"],
        &["audit", "prove"],
        &["traces"],
        &["search", "SO-east"],
    ];
    for command in commands {
        let run = server.reach(&[command, &["--since", "6m"]].concat());
        assert!(run.stderr.contains(understood), "{run:?}");
    }
    assert!(server.reach(&["audit", "report", "--since", "6m"]).stdout.contains(understood));
    let piped = server.reach(&["audit", "export", "--since", "6m"]).exits(0);
    let manifest: Value = serde_json::from_str(&piped.stderr).unwrap();
    assert!(manifest["period"].as_str().unwrap().ends_with(understood));
}
