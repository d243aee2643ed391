//! `tools/call`: an action through the one pipeline.
//!
//! A write with no key joins an identical one until a finished outcome has been delivered. So an outcome is
//! called delivered only if the client still waits for it, and before the client can send its next call.

use std::sync::Arc;

use reach_connectors::Progress;
use reach_connectors::mcp::to_result;
use reach_router::CallOptions;
use reach_router::PROGRESS_TOOL;
use reach_schemas::{Action, Actor, Outcome, Risk, Status};
use rmcp::ErrorData;
use rmcp::model::{CallToolRequestParams, CallToolResponse, CallToolResult, ProgressNotificationParam};
use tokio::sync::mpsc;

use super::{InferredTraces, Visit, protocol_error};

/// Progress beyond this, waiting for a slow client, is skipped.
const MAX_WAITING_PROGRESS: usize = 64;

impl Visit<'_> {
    pub(super) async fn call(
        &self,
        request: CallToolRequestParams,
        traces: &InferredTraces,
    ) -> Result<CallToolResponse, ErrorData> {
        if let Some(action_id) = &request.request_state {
            return Box::pin(self.resume(action_id, request.input_responses)).await;
        }
        let situation = self.situation()?;
        let options = CallOptions {
            trace_context: self.trace_context(),
            trace_inferred: situation.trace_id.is_none(),
            keyless: true,
            cancel: Some(self.context.ct.clone()),
            ..self.client.options.clone()
        };
        let trace_id = situation.trace_id.unwrap_or_else(|| {
            let (client, program) = (&self.client, self.context.client_info().map(|program| program.name));
            let marks =
                [&situation.user, &situation.session_id, &client.connection, &program].map(Option::as_deref);
            traces.next(&[&[Some(client.caller.agent.as_str())], marks.as_slice()].concat())
        });
        let tool = self.router.tool_by_vendor_name(&request.name);
        let asks_after = tool.as_ref().filter(|tool| tool.name() == PROGRESS_TOOL);
        let asks_after =
            asks_after.and_then(|_| Some(request.arguments.as_ref()?.get("action_id")?.as_str()?.to_owned()));
        let action = Action {
            trace_id: Some(trace_id),
            session_id: situation.session_id,
            scene: situation.scene,
            role: situation.role,
            actor: situation.user.map(|user| Actor { delegated_by: Some(user), ..Actor::default() }),
            idempotency_key: self.meta("idempotency_key")?,
            user_said: self.meta("user_said")?,
            ..Action::new(
                tool.as_ref().map_or(&*request.name, |tool| tool.name()),
                request.arguments.unwrap_or_default().into(),
            )
        };
        let outcome = self.run(action, options).await;
        if let Some(action_id) = asks_after.filter(|_| tells_of_an_end(&outcome)) {
            self.deliver(&self.own_outcome(&action_id).await?).await?;
        }
        match outcome.status {
            Status::Pending => Box::pin(self.follow(outcome)).await,
            // A plain read is not kept, so there is nothing to mark.
            _ if tool.is_none_or(|tool| tool.risk() == Risk::Read) => Ok(to_result(&outcome).into()),
            _ => self.deliver(&outcome).await.map(Into::into),
        }
    }

    async fn run(&self, action: Action, mut options: CallOptions) -> Outcome {
        let Some(token) = self.context.meta.get_progress_token() else {
            return self.router.call_with(&self.client.caller, action, options).await;
        };
        let (heard, mut waiting) = mpsc::channel::<Progress>(MAX_WAITING_PROGRESS);
        options.progress = Some(Arc::new(move |progress| drop(heard.try_send(progress))));
        let pass_on = async |progress: Progress| {
            let mut told = ProgressNotificationParam::new(token.clone(), progress.done);
            told.total = progress.total;
            told.message = progress.message.map(|text| self.router.redact(&text).into_owned());
            self.context.peer.notify_progress(told).await.ok();
        };
        let (finished, on_finish) = tokio::sync::oneshot::channel::<()>();
        let calling = async {
            let _finished = finished;
            self.router.call_with(&self.client.caller, action, options).await
        };
        let passing_on = async {
            let mut on_finish = on_finish;
            loop {
                tokio::select! {
                    biased;
                    Some(progress) = waiting.recv() => pass_on(progress).await,
                    _ = &mut on_finish => return,
                }
            }
        };
        tokio::join!(calling, passing_on).0
    }

    pub(super) async fn deliver(&self, outcome: &Outcome) -> Result<CallToolResult, ErrorData> {
        if self.is_awaited() {
            self.router.delivered(outcome).await.map_err(protocol_error)?;
        }
        Ok(to_result(outcome))
    }
}

/// Whether the progress tool has answered with a finished outcome, which is then as good as a reply.
fn tells_of_an_end(progress: &Outcome) -> bool {
    #[derive(serde::Deserialize)]
    struct Told {
        status: Status,
    }
    let told = progress.data.as_ref().and_then(|data| data.decode::<Told>().ok());
    told.is_some_and(|told| told.status != Status::Pending)
}
