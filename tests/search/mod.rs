//! The collector's read side and its OTLP door.

mod collectors;
mod grpc;
mod lag;
mod otlp;
mod otlp_logs;
mod parity;
mod queries;
mod spans;
mod traces;
mod verdicts;

use reqwest::Method;
use serde_json::Value;

use crate::support::{ADMIN_KEY, Reply, Server};

/// A `GET` as the admin, with a query string.
fn ask(server: &Server, path: &str, query: &[(&str, &str)]) -> Reply {
    Reply::of(server.request(Method::GET, path, ADMIN_KEY).query(query))
}

/// One text field of each item of a list.
fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}

fn search(server: &Server, words: &str) -> Value {
    ask(server, "/api/search", &[("q", words)]).expect(200)
}

/// The ids of the traces that a filter lists.
fn listed(server: &Server, filter: &[(&str, &str)]) -> Vec<String> {
    let page = ask(server, "/api/traces", filter).expect(200);
    each(&page["traces"], "trace_id").into_iter().map(String::from).collect()
}
