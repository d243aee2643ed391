//! A real `reach serve`, on a port of its own, that ends with its test.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{Run, Sandbox, TIMEOUT, eventually};

pub(crate) const ADMIN_KEY: &str = "the-admin-key-of-this-test";

pub(crate) struct Server {
    /// Its config folder; its data is in `data` beneath.
    pub(crate) sandbox: Sandbox,
    pub(crate) url: String,
    /// Arguments of `reach serve`, used again on a restart.
    pub(crate) args: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    process: Option<Child>,
    http: Client,
}

/// An HTTP reply. A body that is not JSON is a string.
#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) body: Value,
}

impl Reply {
    pub(crate) fn of(request: RequestBuilder) -> Self {
        let response = request.send().unwrap();
        let status = response.status().as_u16();
        let text = response.text().unwrap();
        Self { status, body: serde_json::from_str(&text).unwrap_or(Value::String(text)) }
    }

    #[track_caller]
    pub(crate) fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        self.body
    }
}

impl Server {
    /// A collector with no configuration.
    pub(crate) fn start() -> Self {
        Self::start_in(Sandbox::new(), &[], &[])
    }

    /// A server on the configuration files in `sandbox`. gRPC is off unless `args` names an address.
    pub(crate) fn start_in(sandbox: Sandbox, args: &[&str], env: &[(&str, &str)]) -> Self {
        let mut server = Self {
            sandbox,
            url: String::new(),
            args: args.iter().map(|&arg| arg.into()).collect(),
            env: env.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            process: None,
            http: Client::builder().no_proxy().tls_certs_only([]).timeout(TIMEOUT).build().unwrap(),
        };
        server.restart();
        server
    }

    /// Starts it again on the same data and port, killing it first if it runs.
    pub(crate) fn restart(&mut self) {
        self.kill();
        let notes = self.sandbox.path().join("state/reach/servers");
        let _ = fs::remove_dir_all(&notes);
        let mut command = self.sandbox.command();
        command.args(["serve", "--config-dir", ".", "--data-dir", "data"]).args(&self.args);
        let address = self.url.split_once("//").map_or("127.0.0.1:0", |(_, address)| address);
        for (flag, value) in [("--listen", address), ("--grpc-listen", "off")] {
            if !self.args.iter().any(|arg| arg == flag) {
                command.args([flag, value]);
            }
        }
        let log =
            File::options().create(true).append(true).open(self.sandbox.path().join("serve.log")).unwrap();
        command.env("REACH_ADMIN_KEY", ADMIN_KEY).envs(self.env.iter().cloned()).stderr(log);
        self.process = Some(command.spawn().unwrap());
        // The first start on a machine fetches the engine, which may take any time.
        while !notes.read_dir().is_ok_and(|mut notes| notes.next().is_some()) {
            let ended = self.process.as_mut().unwrap().try_wait().unwrap();
            assert!(ended.is_none(), "the server did not start:\n{}", self.log());
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        self.url = eventually("the server's address", || {
            let note: Value =
                serde_json::from_slice(&fs::read(notes.read_dir().ok()?.next()?.ok()?.path()).ok()?).ok()?;
            note["url"].as_str().map(String::from)
        });
    }

    /// `kill -9`.
    pub(crate) fn kill(&mut self) {
        self.signal(Signal::KILL);
    }

    /// Sends a signal, and waits for the server to end.
    pub(crate) fn signal(&mut self, signal: Signal) -> Option<ExitStatus> {
        let mut process = self.process.take()?;
        let _ = kill_process(Pid::from_child(&process), signal);
        process.wait().ok()
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }

    pub(crate) fn data_dir(&self) -> PathBuf {
        self.sandbox.path().join("data")
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.sandbox.path().join("serve.log")).unwrap_or_default()
    }

    /// `reach`, aimed at this server with this key.
    pub(crate) fn command(&self, key: &str) -> Command {
        let mut command = self.sandbox.command();
        command.env("REACH_URL", &self.url).env("REACH_KEY", key);
        command
    }

    /// Runs `reach` as the admin.
    pub(crate) fn reach(&self, args: &[&str]) -> Run {
        Run::of(self.command(ADMIN_KEY).args(args))
    }

    /// `reach keys add` with these arguments.
    pub(crate) fn add_key(&self, args: &[&str]) -> String {
        self.reach(&[&["keys", "add"], args].concat()).exits(0).stdout.trim().into()
    }

    pub(crate) fn request(&self, method: Method, path: &str, key: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).bearer_auth(key)
    }

    /// A `GET` as the admin, which must succeed.
    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Value {
        Reply::of(self.request(Method::GET, path, ADMIN_KEY)).expect(200)
    }

    pub(crate) fn post(&self, path: &str, key: &str, body: &Value) -> Reply {
        Reply::of(self.request(Method::POST, path, key).json(body))
    }

    /// Sends events as the admin, and waits until they are stored and searchable.
    #[track_caller]
    pub(crate) fn ingest(&self, events: &[Value]) -> Value {
        let reply = self.post("/v1/events", ADMIN_KEY, &events.into()).expect(200);
        self.settle();
        reply
    }

    /// Waits until all that was accepted is stored and searchable, and returns how many events that is.
    #[track_caller]
    pub(crate) fn settle(&self) -> u64 {
        eventually("the followers to catch up", || {
            let stats = Reply::of(self.request(Method::GET, "/api/stats", ADMIN_KEY)).body;
            stats["accepted"].as_u64().filter(|&count| stats["stored"] == count && stats["indexed"] == count)
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the log of {} ---\n{}", self.url, self.log());
        }
        self.kill();
    }
}
