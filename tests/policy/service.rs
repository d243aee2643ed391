//! An HTTP service that answers by a closure, and remembers what it was asked.

use std::sync::{Arc, Mutex};

use axum::Json;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use serde_json::Value;

#[derive(Debug, Clone)]
pub(crate) struct Request {
    /// Such as `POST /orders/SO-7/refunds`.
    pub(crate) line: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Value,
}

pub(crate) struct Service {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Service {
    /// `answer` also gets the number of requests before this one. `None` is a 404.
    pub(crate) fn start(answer: impl Fn(&Request, usize) -> Option<Value> + Send + Sync + 'static) -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (requests, answer) = (Arc::new(Mutex::new(Vec::new())), Arc::new(answer));
        let seen = requests.clone();
        let handle = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            let body = serde_json::from_str(&body).unwrap_or_default();
            let (request, mut seen) =
                (Request { line: format!("{method} {uri}"), headers, body }, seen.lock().unwrap());
            let reply = answer(&request, seen.len());
            seen.push(request);
            reply.map(Json).ok_or(StatusCode::NOT_FOUND)
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(handle)).into_future());
        Self { url, requests, _runtime: runtime }
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub(crate) fn posts(&self) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.line.starts_with("POST")).collect()
    }
}
