//! A real ClickHouse that stands for a user's own server, and proxies that lose its replies or hold up its queries.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use reqwest::blocking::Client;

use crate::support::{Sandbox, eventually};

const PASSWORD: &str = "password-of-this-test";

pub(super) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub(super) struct ClickHouse {
    folder: Sandbox,
    pub(super) port: u16,
    process: Option<Child>,
}

impl ClickHouse {
    pub(super) fn start() -> Self {
        let [only] = Self::shards();
        only
    }

    /// With the query log on, as it is on a server that was installed from packages.
    pub(super) fn with_query_log() -> Self {
        let [only] =
            Self::configured("<query_log><database>system</database><table>query_log</table></query_log>");
        only
    }

    /// The shards of a cluster named `main`.
    pub(super) fn shards<const COUNT: usize>() -> [Self; COUNT] {
        Self::configured("")
    }

    fn configured<const COUNT: usize>(more_config: &str) -> [Self; COUNT] {
        let native_ports = [(); COUNT].map(|()| free_port());
        let shards = native_ports.map(|port| {
            format!(
                "<shard><replica><host>127.0.0.1</host><port>{port}</port>
                 <user>reach</user><password>{PASSWORD}</password></replica></shard>"
            )
        });
        native_ports.map(|native_port| {
            let mut node = Self { folder: Sandbox::new(), port: free_port(), process: None };
            let config = format!(
                "<clickhouse><listen_host>127.0.0.1</listen_host><users_config>users.xml</users_config>
                 <http_port>{}</http_port><tcp_port>{native_port}</tcp_port>
                 <remote_servers><main>{}</main></remote_servers>{more_config}</clickhouse>",
                node.port,
                shards.concat()
            );
            let users = format!(
                "<clickhouse><profiles><default/></profiles><users>
                 <default><password/><profile>default</profile><grants><query>GRANT SYSTEM LISTEN ON *.*</query></grants></default>
                 <reach><password>{PASSWORD}</password><profile>default</profile></reach></users></clickhouse>"
            );
            node.folder.write("config.xml", config);
            node.folder.write("users.xml", users);
            node.folder.write("start.sql", "SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP;");
            node.restart();
            node
        })
    }

    pub(super) fn restart(&mut self) {
        self.kill();
        let library = self.folder.reach(&["engine", "fetch"]).exits(0).stdout;
        let mut command = self.folder.command();
        command.args(["engine", "run", library.trim(), "."]).stdin(Stdio::piped());
        self.process = Some(command.spawn().unwrap());
        eventually("ClickHouse to answer", || self.try_sql("SELECT 1").ok());
    }

    pub(super) fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    pub(super) fn pid(&self) -> rustix::process::Pid {
        rustix::process::Pid::from_child(self.process.as_ref().unwrap())
    }

    /// The value for `--clickhouse`.
    pub(super) fn url(&self) -> String {
        login_at(self.port)
    }

    #[track_caller]
    pub(super) fn sql(&self, statement: &str) -> String {
        self.try_sql(statement).unwrap().trim().into()
    }

    fn try_sql(&self, statement: &str) -> reqwest::Result<String> {
        let http = Client::builder().no_proxy().tls_certs_only([]).build()?;
        http.post(self.url()).body(statement.to_owned()).send()?.error_for_status()?.text()
    }
}

impl Drop for ClickHouse {
    fn drop(&mut self) {
        self.kill();
    }
}

pub(super) fn login_at(port: u16) -> String {
    format!("http://reach:{PASSWORD}@127.0.0.1:{port}")
}

/// Passes everything on, but hangs up in place of the reply to some inserts of events.
pub(super) struct LossyProxy {
    pub(super) port: u16,
    /// How many more replies to lose.
    pub(super) to_lose: Arc<AtomicUsize>,
}

impl LossyProxy {
    pub(super) fn before(server: &ClickHouse) -> Self {
        let to_lose = Arc::<AtomicUsize>::default();
        let shared = to_lose.clone();
        let port = proxy(server, move |client, server| {
            let is_insert = Arc::new(AtomicBool::new(false));
            let (noted, to_lose) = (is_insert.clone(), shared.clone());
            pump(client.try_clone().unwrap(), server.try_clone().unwrap(), move |request| {
                noted.fetch_or(String::from_utf8_lossy(request).contains("query_id=reach-insert-"), SeqCst);
                true
            });
            pump(server, client, move |_| {
                !is_insert.swap(false, SeqCst)
                    || to_lose.try_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_err()
            });
        });
        Self { port, to_lose }
    }
}

/// Passes everything on, but can hold up the next query that has some text.
pub(super) struct PausingProxy {
    pub(super) port: u16,
    pause_at: Arc<Mutex<Option<&'static str>>>,
    is_paused: Arc<AtomicBool>,
}

impl PausingProxy {
    pub(super) fn before(server: &ClickHouse) -> Self {
        let (pause_at, is_paused) = (Arc::<Mutex<Option<&str>>>::default(), Arc::<AtomicBool>::default());
        let shared = (pause_at.clone(), is_paused.clone());
        let port = proxy(server, move |client, server| {
            let (pause_at, is_paused) = shared.clone();
            pump(client.try_clone().unwrap(), server.try_clone().unwrap(), move |request| {
                let request = String::from_utf8_lossy(request);
                if pause_at.lock().unwrap().take_if(|text| request.contains(*text)).is_some() {
                    is_paused.store(true, SeqCst);
                    eventually("the test to go on", || (!is_paused.load(SeqCst)).then_some(()));
                }
                true
            });
            pump(server, client, |_| true);
        });
        Self { port, pause_at, is_paused }
    }

    pub(super) fn pause_at(&self, text: &'static str) {
        *self.pause_at.lock().unwrap() = Some(text);
    }

    pub(super) fn wait_until_paused(&self) {
        eventually("the query", || self.is_paused.load(SeqCst).then_some(()));
    }

    pub(super) fn resume(&self) {
        self.is_paused.store(false, SeqCst);
    }
}

/// Listens on a new port, and hands over each client with a connection to the server.
fn proxy(server: &ClickHouse, join: impl Fn(TcpStream, TcpStream) + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, target) = (listener.local_addr().unwrap().port(), server.port);
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(("127.0.0.1", target)) else { return };
            join(client, server);
        }
    });
    port
}

fn pump(mut from: TcpStream, mut to: TcpStream, passes: impl Fn(&[u8]) -> bool + Send + 'static) {
    thread::spawn(move || {
        let mut buffer = [0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if !passes(&buffer[..length]) || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}
