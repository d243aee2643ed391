//! A router over scripted tools, whose runs are counted and whose events can be read back.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;
use reach_policy::Source;
use reach_router::connectors::{Connector, Reply, Request};
use reach_router::{Action, Builder, Caller, Code, ConnectorError, Outcome, Router, ToolSpec};
use reach_schemas::ids::new_id;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::Semaphore;

/// One attempt, as a tool saw it.
#[derive(Debug, Clone)]
pub(crate) struct Run {
    pub(crate) tool: String,
    pub(crate) args: Value,
    pub(crate) token: Option<String>,
}

/// Every tool of a rig. It returns its argument `result`, or else all its arguments; `act` picks a misfortune.
pub(crate) struct Upstream {
    pub(crate) runs: Mutex<Vec<Run>>,
    /// `act: hold` waits for a permit.
    pub(crate) gate: Semaphore,
    /// Takes the place of `result`, by tool.
    pub(crate) answers: Mutex<Value>,
}

struct Scripted(String, Arc<Upstream>);

#[async_trait]
impl Connector for Scripted {
    fn kind(&self) -> &'static str {
        "rust"
    }

    async fn call(&self, request: Request<'_>) -> Result<Reply, ConnectorError> {
        let Self(tool, upstream) = self;
        let args = Value::Object(request.args.clone());
        let token = request.callback.map(|callback| callback.token.to_owned());
        upstream.runs.lock().push(Run { tool: tool.clone(), args: args.clone(), token: token.clone() });
        let error = args["error"].as_str().unwrap_or("it broke");
        match args["act"].as_str().unwrap_or_default() {
            "hold" => upstream.gate.acquire().await.unwrap().forget(),
            "slow" => tokio::time::sleep(Duration::from_millis(60)).await,
            "fail" => return Err(ConnectorError::failed(error)),
            "reject" => return Err(ConnectorError::rejected(error)),
            "drop" => return Err(ConnectorError::unknown(error)),
            "unreachable" => return Err(ConnectorError::not_sent(error)),
            "busy" => {
                let retry_after = args["wait_ms"].as_u64().map(Duration::from_millis);
                return Err(ConnectorError { retry_after, ..ConnectorError::not_sent(error) });
            }
            "panic" => panic!("as scripted"),
            _ => {}
        }
        if token.is_some() {
            return Ok(Reply::Pending(json!({"job": "J-1", "echo": token}).into()));
        }
        let answer = upstream.answers.lock().get(tool).cloned();
        Ok(Reply::Done(answer.or(args.get("result").cloned()).unwrap_or(args).into()))
    }
}

pub(crate) struct Rig {
    pub(crate) router: Router,
    pub(crate) upstream: Arc<Upstream>,
    pub(crate) folder: Arc<TempDir>,
    tools: String,
}

pub(crate) const TOOLS: &str = "
- {name: get, namespace: order, risk: read}
- {name: refund, namespace: order, risk: write}";

pub(crate) const ALLOW_ALL: &str =
    "[{name: all, effect: allow, namespace: order, conditions: {role: support}}]";

pub(crate) fn agent() -> Caller {
    Caller::new("bot", "support")
}

pub(crate) fn read(args: Value) -> Action {
    Action::new("order.get", args)
}

/// A refund with a key of its own.
pub(crate) fn write(args: Value) -> Action {
    Action::new("order.refund", args).with_key(new_id())
}

impl Rig {
    pub(crate) async fn plain() -> Self {
        Self::new(TOOLS, ALLOW_ALL, "").await
    }

    /// `tools` and `policies` are YAML lists. A tool that declares no arguments takes any.
    pub(crate) async fn new(tools: &str, policies: &str, settings: &str) -> Self {
        let folder = Arc::new(TempDir::new().unwrap());
        let database = postgres_url(&folder).map(|url| {
            psql(&url, &format!("CREATE SCHEMA {}", schema_of(&folder)));
            format!("state_url: '{url}'")
        });
        std::fs::write(
            folder.path().join("reach.yaml"),
            format!("{settings}\n{}", database.unwrap_or_default()),
        )
        .unwrap();
        std::fs::write(folder.path().join("policies.yaml"), format!("policies: {policies}")).unwrap();
        let upstream =
            Upstream { runs: Mutex::default(), gate: Semaphore::new(0), answers: Mutex::default() };
        Self::open(folder, tools.into(), Arc::new(upstream)).await
    }

    /// Another router on the same folders, as a second process or a restart would be.
    pub(crate) async fn twin(&self) -> Self {
        Self::open(self.folder.clone(), self.tools.clone(), self.upstream.clone()).await
    }

    async fn open(folder: Arc<TempDir>, tools: String, upstream: Arc<Upstream>) -> Self {
        let builder =
            scripted(&tools, &upstream).config_dir(folder.path()).data_dir(folder.path().join("data"));
        let router = builder.event_file(folder.path().join("events.jsonl")).build().await;
        Self { router: router.unwrap_or_else(|error| panic!("{error}")), upstream, folder, tools }
    }

    pub(crate) fn builder(&self) -> Builder {
        scripted(&self.tools, &self.upstream).config_dir(self.folder.path())
    }

    pub(crate) async fn call(&self, action: Action) -> Outcome {
        self.router.call(&agent(), action).await
    }

    pub(crate) async fn expect(&self, code: Code, action: Action) -> Outcome {
        let outcome = self.call(action.clone()).await;
        assert_eq!(outcome.code, code, "{action:?}\n{outcome:?}");
        outcome
    }

    pub(crate) fn runs(&self) -> usize {
        self.upstream.runs.lock().len()
    }

    pub(crate) fn last_run(&self) -> Run {
        self.upstream.runs.lock().last().cloned().unwrap()
    }

    pub(crate) async fn until_runs(&self, count: usize) {
        eventually(async || (self.runs() >= count).then_some(())).await;
    }

    pub(crate) async fn events(&self) -> Vec<Value> {
        self.router.flush().await.unwrap();
        let text = std::fs::read_to_string(self.folder.path().join("events.jsonl")).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub(crate) async fn events_of(&self, outcome: &Outcome) -> Vec<Value> {
        self.events().await.into_iter().filter(|event| event["action_id"] == outcome.action_id).collect()
    }

    pub(crate) async fn last_event_of(&self, outcome: &Outcome) -> Value {
        self.events_of(outcome).await.pop().unwrap()
    }

    /// Writes `policies.yaml`, and waits until the edit is in force or refused.
    pub(crate) async fn edit_policies(&self, policies: &str) {
        let mut changes = self.router.changes();
        changes.mark_unchanged();
        std::fs::write(self.folder.path().join("policies.yaml"), format!("policies: {policies}")).unwrap();
        let had_error = self.router.config_error().is_some();
        let is_over =
            || changes.has_changed().unwrap() || (!had_error && self.router.config_error().is_some());
        eventually(async || is_over().then_some(())).await;
    }

    /// Whether the state store or the spool holds this text.
    pub(crate) fn stores(&self, text: &str) -> bool {
        let rows = postgres_url(&self.folder).map(|url| psql(&url, "TABLE reach_calls; TABLE reach_marks"));
        rows.is_some_and(|rows| rows.contains(text)) || is_on_disk(&self.folder.path().join("data"), text)
    }

    /// How many calls have a row.
    pub(crate) async fn rows(&self) -> i64 {
        let mut connection = self.connect().await;
        sqlx::query_scalar("SELECT count(*) FROM reach_calls").fetch_one(&mut connection).await.unwrap()
    }

    /// A connection of the test's own to the state store.
    pub(crate) async fn connect(&self) -> sqlx::AnyConnection {
        let file = self.folder.path().join("data/router/state.db");
        let url = postgres_url(&self.folder).unwrap_or(format!("sqlite:{}", file.display()));
        <sqlx::AnyConnection as sqlx::Connection>::connect(&url).await.unwrap()
    }

    /// What changes when the state store's files are rewritten.
    pub(crate) fn state_files(&self) -> String {
        match postgres_url(&self.folder) {
            Some(url) => psql(&url, "SELECT pg_relation_filenode('reach_calls')"),
            None => {
                let log = self.folder.path().join("data/router/state.db-wal");
                format!("the log is empty: {}", log.metadata().unwrap().len() == 0)
            }
        }
    }

    /// Waits for a pending call to end.
    pub(crate) async fn end_of(&self, pending: &Outcome) -> Outcome {
        self.router.wait(&agent(), &pending.action_id, TIMEOUT).await.unwrap().unwrap()
    }
}

fn schema_of(folder: &TempDir) -> String {
    format!("rig_{}", hex::encode(folder.path().file_name().unwrap().as_encoded_bytes()))
}

pub(crate) fn postgres_url(folder: &TempDir) -> Option<String> {
    let server = std::env::var("REACH_TEST_POSTGRES").ok()?;
    Some(format!("{server}?options=-csearch_path%3D{}", schema_of(folder)))
}

fn psql(url: &str, sql: &str) -> String {
    let output =
        std::process::Command::new("psql").args([url, "--no-psqlrc", "--command", sql]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn scripted(tools: &str, upstream: &Arc<Upstream>) -> Builder {
    let specs: Vec<ToolSpec> = Source::new("tools", tools).parse().unwrap();
    specs.into_iter().fold(Router::builder(), |builder, mut spec| {
        spec.schema =
            spec.parameters.is_none().then(|| json!({"type": "object", "additionalProperties": true}));
        let connector = Arc::new(Scripted(spec.full_name(), upstream.clone()));
        builder.tool_with(spec, connector)
    })
}

const TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) async fn eventually<T>(mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(answer) = ask().await {
            return answer;
        }
        assert!(began.elapsed() < TIMEOUT, "gave up waiting");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub(crate) fn data(outcome: &Outcome) -> Value {
    outcome.data.as_ref().unwrap().to_value()
}

/// Whether any file beneath a folder holds this text.
pub(crate) fn is_on_disk(folder: &Path, text: &str) -> bool {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).any(|path| match std::fs::read(&path) {
        Ok(bytes) => bytes.windows(text.len()).any(|window| window == text.as_bytes()),
        Err(_) => path.is_dir() && is_on_disk(&path, text),
    })
}
