//! The router's tools as an MCP server, for every revision of the protocol that rmcp speaks.

mod bridge;
mod call;
mod http;
mod list;
mod pending;
mod stdio;
mod traces;
mod visit;

use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CancelTaskParams, GetTaskParams, GetTaskResult, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, SubscriptionFilter, UpdateTaskParams,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio_util::task::AbortOnDropHandle;

pub use bridge::{Bridge, bridge_stdio};
pub(crate) use http::routes;
pub use reach_connectors::mcp::McpError;
use reach_router::{ControlError, Router};
pub use stdio::serve_stdio;
use traces::InferredTraces;
use visit::{Client, Visit};

type Context = RequestContext<RoleServer>;

/// Serves one connection: a process's standard streams, an HTTP session, or a single request.
struct Server {
    router: Router,
    traces: Arc<InferredTraces>,
    /// Over HTTP, each request brings its own.
    client: Option<Arc<Client>>,
    announcer: Mutex<Option<AbortOnDropHandle<()>>>,
}

impl Server {
    fn new(router: Router, traces: Arc<InferredTraces>, client: Option<Client>) -> Self {
        Self { router, traces, client: client.map(Arc::new), announcer: Mutex::default() }
    }

    fn client(&self, extensions: &rmcp::model::Extensions) -> Result<Arc<Client>, ErrorData> {
        let of_request =
            || extensions.get::<::http::request::Parts>()?.extensions.get::<Arc<Client>>().cloned();
        self.client
            .clone()
            .or_else(of_request)
            .ok_or_else(|| ErrorData::internal_error("the caller is not known", None))
    }

    fn visit<'a>(&'a self, context: &'a Context) -> Result<Visit<'a>, ErrorData> {
        Ok(Visit { router: &self.router, client: self.client(&context.extensions)?, context })
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities =
            ServerCapabilities::builder().enable_tools().enable_tool_list_changed().enable_tasks();
        ServerConfig::new(capabilities.build()).with_server_info(reach_connectors::mcp::implementation())
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        if page.is_some_and(|page| page.cursor.is_some()) {
            return Err(ErrorData::invalid_params("the list has one page, and so no cursor", None));
        }
        self.visit(&context)?.list().await
    }

    /// rmcp asks at each call, to check that the headers which mirror arguments agree with them. Few tools have any.
    fn get_tool(&self, name: &str) -> Option<rmcp::model::Tool> {
        let tool = self.router.tool_by_vendor_name(name)?;
        has_mirrored_field(tool.schema()).then(|| list::describe(&tool))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        // rmcp copies each request's future several times over, so the large ones are boxed.
        Box::pin(self.visit(&context)?.call(request, &self.traces)).await
    }

    async fn get_task(&self, request: GetTaskParams, context: Context) -> Result<GetTaskResult, ErrorData> {
        self.visit(&context)?.task(&request.task_id).await
    }

    /// No task asks for input, so there is nothing to take.
    async fn update_task(&self, request: UpdateTaskParams, context: Context) -> Result<(), ErrorData> {
        self.visit(&context)?.task_outcome(&request.task_id).await.map(drop)
    }

    async fn cancel_task(&self, request: CancelTaskParams, context: Context) -> Result<(), ErrorData> {
        Box::pin(self.visit(&context)?.cancel_task(&request.task_id)).await
    }

    /// A client with a session hears of changes without asking.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let Ok(client) = self.client(&context.extensions) else { return };
        let mut changes =
            list::Changes::from_now(self.router.clone(), client.caller.clone(), client.situation.clone());
        let announcing = tokio::spawn(async move {
            while changes.next().await && context.peer.notify_tool_list_changed().await.is_ok() {}
        });
        *self.announcer.lock() = Some(AbortOnDropHandle::new(announcing));
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let visit = self.visit(context.request_context())?;
        let mut changes =
            list::Changes::from_now(self.router.clone(), visit.client.caller.clone(), visit.situation()?);
        let announcing = async {
            while changes.next().await {
                // It fails for a client that asked only for other news, whose stream stays open all the same.
                context.sink().notify_tool_list_changed().await.ok();
            }
        };
        visit.context.ct.run_until_cancelled(visit.client.done.run_until_cancelled(announcing)).await;
        Ok(())
    }
}

fn has_mirrored_field(schema: &serde_json::Value) -> bool {
    let mut fields = schema["properties"].as_object().into_iter().flat_map(|fields| fields.values());
    fields.any(|field| field.get("x-mcp-header").is_some() || has_mirrored_field(field))
}

fn protocol_error(error: ControlError) -> ErrorData {
    match error {
        ControlError::Unavailable(message) => ErrorData::internal_error(message, None),
        other => ErrorData::invalid_params(other.to_string(), None),
    }
}
