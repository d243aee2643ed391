//! The debugger itself, driven by keys.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{TOOLS, folder, policies, refunds};
use crate::support::{ADMIN_KEY, Sandbox, Server, Terminal, eventually};

#[test]
fn a_file_opens_on_its_cause_and_what_if_follows_edits() {
    let folder = folder();
    let mut terminal = Terminal::run(folder.command().args([
        "replay",
        "tr_denied",
        "--file",
        "run.jsonl",
        "--config-dir",
        ".",
    ]));
    terminal.shows("amount_lte: wanted 500, saw 900").shows("change 1 step").types("T").shows("Added a case");
    folder.reach(&["policy", "test", "--config-dir", "."]).exits(0);

    folder.write("policies.yaml", "policies: [{name: broken}]");
    terminal.shows("Policies not reloaded");
    folder.write("policies.yaml", policies(500));
    terminal.shows("change no step").types("k").shows("请帮我申请退款 ␛[2J");

    terminal.types("Y").shows("Copied tr_denied");
    assert!(String::from_utf8_lossy(&terminal.output().bytes).contains("\x1b]52;c;dHJfZGVuaWVk"));
    terminal.resize(10, 11).shows("reach").resize(160, 40).types("?").shows("Half a page down");
    terminal.types("q").is_given_back();
}

#[test]
fn a_file_is_followed_as_it_is_written_and_the_place_is_kept() {
    let call = |tool: &str| {
        format!("{}\n", json!({"trace_id": "t", "tool": tool, "output_snapshot": format!("of {tool}")}))
    };
    let folder = Sandbox::new();
    folder.write("run.jsonl", call("first") + &call("second") + r#"{"trace_id": "t", "to"#);
    let mut terminal = Terminal::run(folder.command().args(["replay", "--file", "run.jsonl"]));
    terminal.shows("still being written").types("g").shows("of first");
    folder.write("run.jsonl", ["first", "second", "third"].map(call).concat());
    terminal.shows("third").types("j").shows("of second").types("q").is_given_back();
}

#[test]
fn no_color_is_honoured_and_a_signal_gives_the_terminal_back() {
    let folder = folder();
    let mut terminal =
        Terminal::run(folder.command().args(["replay", "--file", "run.jsonl"]).env("NO_COLOR", "1"));
    terminal.shows("✗ error").shows("q quit");
    let screen = terminal.output().emulator.screen().clone();
    let cells = || {
        (0..30)
            .flat_map(|row| (0..100).map(move |column| (row, column)))
            .filter_map(|(row, column)| screen.cell(row, column))
    };
    assert!(cells().all(|cell| cell.fgcolor() == vt100::Color::Default));
    assert!(cells().filter(|cell| cell.inverse()).count() > 90, "the selected row still shows");
    kill_process(Pid::from_raw(terminal.pid() as i32).unwrap(), Signal::TERM).unwrap();
    terminal.is_given_back();
}

#[test]
fn traces_arrive_live_and_a_lost_server_is_found_again() {
    let mut server = Server::start();
    let mut terminal = Terminal::run(server.command(ADMIN_KEY).arg("tui"));
    terminal.shows("● live").shows("No traces yet");
    server.ingest(&refunds()[..1]);
    terminal.shows("tr_good").types("\r").shows("Replay tr_good").shows("order.get");
    server.ingest(&refunds()[1..2]);
    terminal.shows("order.refund");

    server.kill();
    terminal.shows("Not connected, retrying").shows("order.refund");
    server.restart();
    server.ingest(&refunds()[2..]);
    terminal
        .shows("● live")
        .types("]")
        .shows("Replay tr_denied")
        .types("2")
        .shows("By policy")
        .shows("small_refunds");
    terminal.types("1/退款\r").shows("2 hits").types("q").is_given_back();
}

#[test]
fn an_approver_rejects_a_waiting_call() {
    let sandbox = Sandbox::new();
    sandbox.write("tools.yaml", TOOLS);
    sandbox.write(
        "policies.yaml",
        "policies: [{name: ask, effect: approve, tool: order.refund, conditions: {role: support}}]",
    );
    let server = Server::start_in(sandbox, &[], &[]);
    let agent = server.add_key(&["bot", "--can", "call", "--agent", "bot", "--role", "support"]);
    let approver = server.add_key(&["ana", "--can", "approve"]);
    let refund = json!({"type": "order.refund", "trace_id": "tr_ask", "idempotency_key": "k", "payload": {"order_id": "SO-7", "amount": 900}});
    server.post("/v1/actions", &agent, &refund).expect(202);

    let mut terminal = Terminal::run(server.command(&approver).arg("tui"));
    terminal
        .shows("q quit")
        .types("3")
        .shows("amount: 900")
        .types("Rtoo much\r")
        .shows("Rejected.")
        .shows("No call is waiting");
    eventually("the answer in the trace", || {
        server.reach(&["replay", "tr_ask"]).stdout.contains("rejected by ana: too much").then_some(())
    });
}
