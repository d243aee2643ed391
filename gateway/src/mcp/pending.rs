//! A call that is not finished: ask the user, hand out a task, or wait a little and say so.
//!
//! Nothing is kept here. A task's id and a request's state are the id of an action, which the router
//! shows only to the caller that made it.

use std::time::Duration;

use reach_policy::same_name;
use reach_router::WITHDRAWN;
use reach_router::{Approver, ControlError};
use reach_schemas::approval::{Answer, ApprovalDecision, ApprovalRequest};
use reach_schemas::{Code, Json, Outcome, Status, Timestamp};
use rmcp::ErrorData;
use rmcp::model::{
    CallToolResponse, ClientResult, CreateTaskResult, DetailedTask, ElicitRequest, ElicitRequestParams,
    ElicitResult, ElicitationAction, ElicitationSchema, GetTaskResult, InputRequest, InputRequiredResult,
    InputResponses, ServerRequest, Task, TaskPayload, TaskStatus,
};
use serde::Deserialize;

use super::{Visit, protocol_error};

/// How long a client without tasks is kept waiting before it is told that the call is pending.
const PENDING_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL_MS: u64 = 1000;
/// The name of the one question, and of its one field.
const QUESTION: &str = "approve";

impl Visit<'_> {
    pub(super) async fn follow(&self, outcome: Outcome) -> Result<CallToolResponse, ErrorData> {
        let Some(request) = self.request_for_user(&outcome).await else {
            return self.hand_over(outcome).await;
        };
        let question = question(&request);
        if self.context.protocol_version().is_some_and(|version| !version.has_initialize()) {
            let questions = [(QUESTION.to_owned(), InputRequest::Elicitation(question))].into();
            return Ok(InputRequiredResult::new(Some(questions), Some(outcome.action_id)).into());
        }
        let asking = self.context.peer.send_request(ServerRequest::ElicitRequest(question));
        let answer = match self.context.ct.run_until_cancelled(asking).await {
            Some(Ok(ClientResult::ElicitResult(answer))) => Some(answer),
            _ => None,
        };
        self.take_answer(outcome, answer).await
    }

    /// The second half of a question, in revisions where the client sends the call again with the answer.
    pub(super) async fn resume(
        &self,
        action_id: &str,
        answers: Option<InputResponses>,
    ) -> Result<CallToolResponse, ErrorData> {
        let outcome = self.own_outcome(action_id).await?;
        let answer = answers.and_then(|answers| ElicitResult::deserialize(answers.get(QUESTION)?).ok());
        self.take_answer(outcome, answer).await
    }

    /// The request, if it is this client's user who is to answer it and the client can ask.
    async fn request_for_user(&self, outcome: &Outcome) -> Option<ApprovalRequest> {
        let can_ask = self.context.client_capabilities()?.elicitation?.supports_form();
        if !can_ask || outcome.code != Code::ApprovalRequired {
            return None;
        }
        let request = self.router.operator().approval(&outcome.action_id).await.ok()?;
        request.approvers.iter().any(|approver| same_name(approver, "user")).then_some(request)
    }

    /// A dismissed question is no answer: the request stays open.
    async fn take_answer(
        &self,
        outcome: Outcome,
        answer: Option<ElicitResult>,
    ) -> Result<CallToolResponse, ErrorData> {
        let decision = answer.and_then(|answer| match answer.action {
            ElicitationAction::Accept => answer.content?.get(QUESTION)?.as_bool(),
            ElicitationAction::Decline => Some(false),
            _ => None,
        });
        let Some(is_approved) = decision else { return self.hand_over(outcome).await };
        let user = self.client.caller.user(self.client.situation.user.as_deref()).ok().flatten();
        let decision = ApprovalDecision {
            decision: if is_approved { Answer::Approve } else { Answer::Reject },
            reason: Some("Answered in the MCP client.".to_owned()),
            extend: false,
            any: Vec::new(),
        };
        let approver = Approver::User(user.unwrap_or("user").to_owned());
        match self.router.operator().decide(&outcome.action_id, &approver, decision).await {
            // On a conflict someone else answered first, and that answer stands.
            Ok(_) | Err(ControlError::Conflict(_)) => {
                self.hand_over(self.own_outcome(&outcome.action_id).await?).await
            }
            Err(error) => Err(protocol_error(error)),
        }
    }

    async fn hand_over(&self, mut outcome: Outcome) -> Result<CallToolResponse, ErrorData> {
        if outcome.status == Status::Pending {
            if self.context.client_capabilities().is_some_and(|capabilities| capabilities.supports_tasks()) {
                let task_id = format!("{}@{}", outcome.action_id, Timestamp::now().as_millisecond());
                return Ok(CreateTaskResult::new(self.task_of(&task_id, &outcome)).into());
            }
            let waiting = self.router.wait(&self.client.caller, &outcome.action_id, PENDING_TIMEOUT);
            if let Some(Ok(Some(later))) = self.context.ct.run_until_cancelled(waiting).await {
                outcome = later;
            }
        }
        self.deliver(&outcome).await.map(Into::into)
    }

    pub(super) async fn task(&self, task_id: &str) -> Result<GetTaskResult, ErrorData> {
        let outcome = self.task_outcome(task_id).await?;
        let payload = match outcome.status {
            Status::Pending => TaskPayload::Working,
            Status::Error if outcome.message.starts_with(WITHDRAWN) => TaskPayload::Cancelled,
            _ => TaskPayload::Completed {
                result: Json::of(&self.deliver(&outcome).await?).decode().unwrap_or_default(),
            },
        };
        Ok(GetTaskResult::new(DetailedTask::new(self.task_of(task_id, &outcome), payload)))
    }

    /// A task's id ends in the time at which it was handed out. It lives as long as its call's outcome is kept.
    fn task_of(&self, task_id: &str, outcome: &Outcome) -> Task {
        let now = Timestamp::now();
        let created = task_id
            .rsplit_once('@')
            .and_then(|(_, time)| Timestamp::from_millisecond(time.parse().ok()?).ok());
        let created = created.unwrap_or(now);
        let (age, kept) =
            (now.duration_since(created).unsigned_abs(), self.router.settings().guards.keep_keys.0);
        let (updated, life) = match outcome.status {
            Status::Pending => (created, age.saturating_add(kept)),
            _ => (now, age.max(kept)),
        };
        Task::new(task_id, TaskStatus::Working, created.to_string(), updated.to_string())
            .with_status_message(&outcome.message)
            .with_poll_interval_ms(POLL_INTERVAL_MS)
            .with_ttl_ms(life.as_millis().try_into().unwrap_or(u64::MAX))
    }

    /// Takes back a request for approval. Work that has started goes on.
    pub(super) async fn cancel_task(&self, task_id: &str) -> Result<(), ErrorData> {
        let outcome = self.task_outcome(task_id).await?;
        match self.router.withdraw(&self.client.caller, &outcome.action_id).await {
            Ok(()) | Err(ControlError::Conflict(_)) => Ok(()),
            Err(error) => Err(protocol_error(error)),
        }
    }

    pub(super) async fn task_outcome(&self, task_id: &str) -> Result<Outcome, ErrorData> {
        self.own_outcome(task_id.rsplit_once('@').map_or(task_id, |(action_id, _)| action_id)).await
    }

    pub(super) async fn own_outcome(&self, action_id: &str) -> Result<Outcome, ErrorData> {
        let mut caller = self.client.caller.clone();
        // A key that serves many users sees only the calls of the one that this request is for.
        if let Ok(Some(user)) = self.client.caller.user(self.client.situation.user.as_deref()) {
            caller.users = vec![user.to_owned()];
        }
        let outcome = self.router.outcome(&caller, action_id).await.map_err(protocol_error)?;
        outcome
            .ok_or_else(|| ErrorData::invalid_params("this caller has no such call, or it has expired", None))
    }
}

fn question(request: &ApprovalRequest) -> ElicitRequest {
    let ApprovalRequest { agent_id, tool, args, .. } = request;
    let message = format!(
        "{agent_id} wants to run {tool} with these arguments:\n{}",
        reach_schemas::text::visible(args.get())
    );
    let form =
        ElicitationSchema::builder().required_bool_with(QUESTION, |field| field.title("Run this call"));
    ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
        meta: None,
        message,
        requested_schema: form.build_unchecked(),
    })
}
