//! The person who runs `reach ask`: told of each call, and asked for approvals.

use std::io::{self, Write};

use reach_gateway::models::{Answered, Attendant, ToolCall};
use reach_policy::same_name;
use reach_router::{Approver, Outcome, Status};
use reach_schemas::approval::{Answer, ApprovalDecision, ApprovalRequest};
use reach_schemas::text::{one_line, visible};

use crate::shared::local::variable;

pub(super) struct Terminal;

#[async_trait::async_trait]
impl Attendant for Terminal {
    async fn consider(&mut self, request: &ApprovalRequest) -> Option<Answered> {
        let (tool, id) = (visible(&request.tool), visible(&request.action_id));
        let Some(approver) = approver_of(request) else {
            let approvers = visible(&request.approvers.join(" or ")).into_owned();
            writeln!(io::stderr(), "{tool} waits for {approvers}: reach approvals approve {id}").ok();
            return None;
        };
        // Whole, however long: nobody should approve what they were not shown.
        writeln!(io::stderr(), "{tool} needs approval, with {}", visible(request.args.get())).ok()?;
        Some(Answered { approver, decision: tokio::task::spawn_blocking(prompt).await.ok()?? })
    }

    fn observe(&mut self, call: &ToolCall, outcome: &Outcome) {
        let (mark, why) = match outcome.status {
            Status::Success => ("✓", ""),
            Status::Pending => ("…", outcome.message.as_str()),
            Status::Error => ("✗", outcome.message.as_str()),
        };
        let line = format!(
            "{mark} {} {} {}",
            one_line(&call.name, 64),
            one_line(&call.raw, 120),
            one_line(why, 240)
        );
        writeln!(io::stderr(), "{}", line.trim_end()).ok();
    }
}

/// A terminal vouches for no role.
fn approver_of(request: &ApprovalRequest) -> Option<Approver> {
    if request.approvers.is_empty() {
        let name = variable("USER").unwrap_or_else(|| "terminal".into());
        return Some(Approver::Person { name, agent: None, roles: Vec::new() });
    }
    let is_users_to_give = request.approvers.iter().any(|approver| same_name(approver, "user"));
    request.user_id.clone().filter(|_| is_users_to_give).map(Approver::User)
}

/// `None` when the input has ended.
fn prompt() -> Option<ApprovalDecision> {
    let answer = |decision| ApprovalDecision::new(decision, Some("answered at the terminal".into()));
    loop {
        write!(
            io::stderr(),
            "Approve? [y]es, [n]o, or [a]ll like it in this run (then name the arguments that may differ): "
        )
        .ok()?;
        let line = io::stdin().lines().next()?.ok()?;
        let mut words = line.split([' ', ',']).filter(|word| !word.is_empty());
        match words.next().unwrap_or_default().to_lowercase().as_str() {
            "y" | "yes" => return Some(answer(Answer::Approve)),
            "n" | "no" => return Some(answer(Answer::Reject)),
            "a" | "all" => {
                let any = words.map(Into::into).collect();
                return Some(ApprovalDecision { extend: true, any, ..answer(Answer::Approve) });
            }
            _ => {}
        }
    }
}
