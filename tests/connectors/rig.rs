//! Tools bound from YAML, and an HTTP upstream that answers as a test tells it to.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, Uri};
use axum::response::{IntoResponse, Response};
use reach_policy::{Source, ToolsFile};
use reach_router::connectors::{Connector, ConnectorError, Connectors, Reply, Request};
use serde_json::Value;

use crate::support::Sandbox;

pub(super) struct Rig {
    pub(super) sandbox: Sandbox,
    connectors: Connectors,
    /// The `credentials:` of reach.yaml.
    pub(super) credentials: String,
    /// The `connectors:` of tools.yaml.
    pub(super) services: String,
}

pub(super) struct Tool(pub(super) Arc<dyn Connector>);

impl Rig {
    pub(super) fn new() -> Self {
        let sandbox = Sandbox::new();
        Self {
            connectors: Connectors::new(sandbox.path()),
            sandbox,
            credentials: "{}".into(),
            services: "{}".into(),
        }
    }

    /// Binds a tool with these keys, whose parameters are `id`, `name` and `tags`.
    pub(super) fn bind(&self, keys: &str) -> Result<Tool, String> {
        let parameters = "{type: object, properties: {id: {}, name: {}, tags: {}}}";
        let text =
            format!("connectors: {}\ntools: [{{name: refund, schema: {parameters}, {keys}}}]", self.services);
        let file =
            ToolsFile::parse(&Source::new("tools.yaml", text), &|_| Err(std::io::ErrorKind::NotFound.into()))
                .unwrap();
        let credentials = serde_saphyr::from_str(&self.credentials).unwrap();
        let binder =
            self.connectors.configure(&credentials, &file.connectors).map_err(|error| error.to_string())?;
        binder.bind(&file.tools[0]).map(Tool).map_err(|error| error.to_string())
    }

    #[track_caller]
    pub(super) fn tool(&self, keys: &str) -> Tool {
        self.bind(keys).unwrap()
    }

    #[track_caller]
    pub(super) fn refuses(&self, keys: &str, because: &str) {
        let problem = self.bind(keys).err().unwrap_or_else(|| panic!("{keys} was bound"));
        assert!(problem.contains(because), "{problem}");
    }
}

impl Tool {
    pub(super) async fn call(&self, args: Value) -> Result<Value, ConnectorError> {
        self.send(Request::new(args.as_object().unwrap())).await
    }

    pub(super) async fn send(&self, request: Request<'_>) -> Result<Value, ConnectorError> {
        self.0.call(request).await.map(|reply| match reply {
            Reply::Done(result) => result.to_value(),
            Reply::Pending(receipt) => serde_json::json!({"pending": receipt}),
        })
    }
}

#[derive(Clone)]
pub(super) struct Seen {
    /// Such as `GET /orders?page=2`.
    pub(super) line: String,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
}

impl Seen {
    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub(super) fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }
}

pub(super) struct Upstream {
    pub(super) url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Upstream {
    /// `answer` gets each request, and how many came before it.
    pub(super) async fn start<R: IntoResponse>(
        answer: impl Fn(&Seen, usize) -> R + Send + Sync + 'static,
    ) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let upstream =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let (seen, answer) = (upstream.seen.clone(), Arc::new(answer));
        let handle = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| -> Response {
            let mut seen = seen.lock().unwrap();
            let request = Seen { line: format!("{method} {uri}"), headers, body };
            let response = answer(&request, seen.len()).into_response();
            seen.push(request);
            response
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handle)).into_future());
        upstream
    }

    pub(super) fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub(super) fn last(&self) -> Seen {
        self.seen().pop().unwrap()
    }
}
