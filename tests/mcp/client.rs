//! An MCP client that shows each message, and a configuration for it to call.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Sandbox, eventually};

pub(super) const CURRENT: &str = "2026-07-28";
pub(super) const EARLIER: &str = "2025-11-25";
pub(super) const UPSTREAM: &str = include_str!("server.sh");

/// A refund notes its run in the file `runs`, and lasts while the file `hold` is there.
const TOOLS: &str = r#"
tools:
  - {name: get, namespace: order, risk: read, command: [cat], parameters: {id: {type: string}}, grants: [seen]}
  - {name: note, namespace: order, risk: read, command: [cat], requires: [seen]}
  - {name: purge, namespace: admin, command: [cat]}
  - name: refund
    namespace: order
    command: [sh, -c, 'cat >>runs; while [ -e hold ]; do sleep 0.05; done; grep -c . runs']
    timeout_ms: 120000
    parameters: {amount: {type: number, required: true}}"#;

pub(super) const POLICIES: &str = "
policies:
  - {name: orders, effect: allow, namespace: order, conditions: {role: support}}
  - {name: own, effect: approve, tool: order.refund, conditions: {role: support, amount: 100}, approvers: [user]}
  - {name: large, effect: approve, tool: order.refund, conditions: {role: support, amount: 900}, approvers: [supervisor]}
  - {name: huge, effect: deny, tool: order.refund, conditions: {role: support, amount_gt: 1000}}";

pub(super) fn shop() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("tools.yaml", TOOLS);
    sandbox.write("policies.yaml", POLICIES);
    sandbox
}

pub(super) fn file(sandbox: &Sandbox, name: &str) -> String {
    std::fs::read_to_string(sandbox.path().join(name)).unwrap_or_default()
}

pub(super) fn runs(sandbox: &Sandbox) -> usize {
    file(sandbox, "runs").lines().count()
}

/// The first recorded event that fits.
#[track_caller]
pub(super) fn event(sandbox: &Sandbox, fits: impl Fn(&Value) -> bool) -> Value {
    eventually("an event", || {
        file(sandbox, "events.jsonl").lines().flat_map(serde_json::from_str).find(&fits)
    })
}

pub(super) fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {result}"))
}

/// What the current revision puts in every request.
pub(super) fn envelope(capabilities: &Value) -> Value {
    json!({"io.modelcontextprotocol/protocolVersion": CURRENT, "io.modelcontextprotocol/clientCapabilities": capabilities})
}

pub(super) struct Client {
    pub(super) process: Child,
    lines: Receiver<Value>,
    /// What has come and not been asked for yet.
    pub(super) unread: Vec<Value>,
    meta: Value,
    last_id: u64,
}

impl Client {
    /// `reach mcp` on the sandbox's files, as the agent `bot` in the role `support`.
    pub(super) fn command(sandbox: &Sandbox) -> Command {
        let mut command = sandbox.command();
        command.args(["mcp", "--agent", "bot", "--role", "support", "--events", "events.jsonl"]);
        command
    }

    pub(super) fn start(sandbox: &Sandbox, version: &str) -> Self {
        Self::open(&mut Self::command(sandbox), version, json!({}))
    }

    pub(super) fn open(command: &mut Command, version: &str, capabilities: Value) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, lines)) = (BufReader::new(process.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            output
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(serde_json::from_str(&line).unwrap()))
        });
        let meta = if version == CURRENT { envelope(&capabilities) } else { json!({}) };
        let mut client = Self { process, lines, unread: Vec::new(), meta, last_id: 0 };
        if version != CURRENT {
            let hello = json!({"protocolVersion": version, "capabilities": capabilities, "clientInfo": {"name": "test", "version": "1"}});
            assert_eq!(client.ask("initialize", hello)["protocolVersion"], version);
            client.write(json!({"method": "notifications/initialized"}));
        }
        client
    }

    pub(super) fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.process.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    /// Sends a request, and returns its id.
    pub(super) fn send(&mut self, method: &str, mut params: Value) -> u64 {
        for (key, value) in self.meta.as_object().unwrap() {
            params["_meta"][key] = value.clone();
        }
        self.last_id += 1;
        self.write(json!({"id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    #[track_caller]
    pub(super) fn read(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
        while !self.unread.iter().any(&fits) {
            let next = self.lines.recv_timeout(Duration::from_secs(120));
            self.unread.push(next.unwrap_or_else(|error| panic!("{error}; unread: {:?}", self.unread)));
        }
        self.unread.remove(self.unread.iter().position(fits).unwrap())
    }

    /// The result of a request, or its error as `{"error": ...}`.
    #[track_caller]
    pub(super) fn reply(&mut self, id: u64) -> Value {
        let message = self.read(|message| message["id"] == id && message.get("method").is_none());
        message.get("result").cloned().unwrap_or(message)
    }

    #[track_caller]
    pub(super) fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.reply(id)
    }

    #[track_caller]
    pub(super) fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({"name": name, "arguments": arguments}))
    }

    pub(super) fn cancel(&mut self, id: u64) {
        self.write(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
    }

    #[track_caller]
    pub(super) fn names(&mut self, params: Value) -> Vec<String> {
        let listed = self.ask("tools/list", params);
        listed["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().to_owned())
            .collect()
    }

    /// Asks to hear of changes, where the revision wants that.
    pub(super) fn listen(&mut self) {
        if self.meta != json!({}) {
            self.send("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
            self.read(|message| message["method"] == "notifications/subscriptions/acknowledged");
        }
    }

    #[track_caller]
    pub(super) fn hears_of_a_change(&mut self) {
        self.read(|message| message["method"] == "notifications/tools/list_changed");
    }

    /// Closes its input, as a client does, and waits for a clean exit.
    pub(super) fn close(mut self) {
        drop(self.process.stdin.take());
        assert!(eventually("reach mcp to exit", || self.process.try_wait().unwrap()).success());
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
