//! Who calls, and what the program that hosts the agent adds to a call. Nothing here comes from a model.

use reach_connectors::ProgressSink;
use reach_connectors::TraceContext;
use reach_schemas::keys::Grant;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

/// An agent, as its key or its host program vouches for it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Caller {
    /// The agent.
    pub agent: String,
    /// Its roles; the first is the default.
    pub roles: Vec<String>,
    /// The only users that it may act for. Empty means any; a single one is also the default.
    pub users: Vec<String>,
    /// The only scenes that it may act in. Empty means any; a single one is also the default.
    pub scenes: Vec<String>,
    /// Whether it may only read.
    pub read_only: bool,
}

/// Why a caller or an approver may not do what it asks.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NotPermitted {
    /// It claims to be another agent than this one.
    #[error("actor.id must be {0}, the agent that this key calls as.")]
    Agent(String),
    /// It has only these roles.
    #[error("This caller's roles are only: {}.", .0.join(", "))]
    Role(Vec<String>),
    /// It is pinned to other users.
    #[error("This caller may act only for certain users, and the call names none of them.")]
    User,
    /// It is pinned to these scenes.
    #[error("This caller may act only in these scenes: {}.", .0.join(", "))]
    Scene(Vec<String>),
    /// The approver is the calling agent.
    #[error("An agent cannot approve its own call.")]
    OwnCall,
    /// The call's user has no say.
    #[error("This call needs the answer of someone with an `approve` key.")]
    NeedsApproveKey,
    /// Only these may approve.
    #[error("Only these may decide this call: {}.", .0.join(", "))]
    Approver(Vec<String>),
}

impl Caller {
    /// An agent with one role, which may act for any user in any scene.
    pub fn new(agent: impl Into<String>, role: impl Into<String>) -> Self {
        Self { agent: agent.into(), roles: vec![role.into()], ..Self::default() }
    }

    /// The role to act in, as the caller's own list spells it.
    pub(crate) fn role(&self, wanted: Option<&str>) -> Result<&str, NotPermitted> {
        let role =
            self.roles.iter().find(|role| wanted.is_none_or(|wanted| reach_policy::same_name(role, wanted)));
        match (role, wanted) {
            (Some(role), _) => Ok(role),
            (None, None) => Ok(""),
            (None, Some(_)) => Err(NotPermitted::Role(self.roles.clone())),
        }
    }

    /// The user to act for: the wanted one, or its only one.
    pub fn user<'a>(&'a self, wanted: Option<&'a str>) -> Result<Option<&'a str>, NotPermitted> {
        pinned(&self.users, wanted, |held, wanted| held == wanted).ok_or(NotPermitted::User)
    }

    /// Whether it may see a call that was made for this user, or with the empty name for none.
    pub fn covers(&self, user: &str) -> bool {
        self.users.is_empty() || self.users.iter().any(|pin| pin == user)
    }

    pub(crate) fn scene<'a>(&'a self, wanted: Option<&'a str>) -> Result<Option<&'a str>, NotPermitted> {
        pinned(&self.scenes, wanted, reach_policy::same_name)
            .ok_or_else(|| NotPermitted::Scene(self.scenes.clone()))
    }
}

/// `None` if the pins rule the wanted value out.
fn pinned<'a>(
    pins: &'a [String],
    wanted: Option<&'a str>,
    is_same: fn(&str, &str) -> bool,
) -> Option<Option<&'a str>> {
    match (pins, wanted) {
        ([], _) => Some(wanted),
        ([only], None) => Some(Some(only)),
        (_, Some(name)) => pins.iter().any(|pin| is_same(pin, name)).then_some(wanted),
        (_, None) => None,
    }
}

impl From<&Grant> for Caller {
    fn from(grant: &Grant) -> Self {
        Self {
            agent: grant.agent_id().into(),
            roles: grant.roles.clone(),
            users: grant.users.clone(),
            scenes: grant.scenes.clone(),
            read_only: false,
        }
    }
}

/// What a transport knows about a call beyond its action.
#[derive(Clone, Default)]
pub struct CallOptions {
    /// The caller's `traceparent` and `tracestate`, which are passed on to the tool.
    pub trace_context: Option<TraceContext>,
    /// The user's own token, for credentials that exchange it. It is never stored.
    pub user_token: Option<String>,
    /// Names the API key that the call came with. If the call waits for approval, it runs only if that key
    /// [still works](crate::Router::check_keys_with).
    pub key_id: Option<String>,
    /// Warnings to add to the outcome and the event.
    pub warnings: Vec<String>,
    /// The trace id is a guess: good for display and the loop guard, never for grants or extended approvals.
    pub trace_inferred: bool,
    /// Lets a write come without a key. An identical write then joins this one until
    /// [`Router::delivered`](crate::Router::delivered) is called with its finished outcome. Once it has finished, only its
    /// own conversation joins it, and for ten minutes.
    ///
    /// With a key, it says that the transport made that key up: a write then still joins an identical one that
    /// awaits an approval or a result, or whose outcome is unknown.
    pub keyless: bool,
    /// Cancels a read. It never reaches a write that has started.
    pub cancel: Option<CancellationToken>,
    /// Hears how far the tool has come.
    pub progress: Option<ProgressSink>,
}

/// Who answers a request for approval.
#[derive(Debug, Clone, PartialEq)]
pub enum Approver {
    /// A person, by their own key or as the host vouches for them.
    Person {
        /// The name that the audit log shows.
        name: String,
        /// The agent that their key calls as, if any. Nobody approves that agent's calls with it.
        agent: Option<String>,
        /// Their roles.
        roles: Vec<String>,
    },
    /// The user that the call is made for, whose answer the host passes on. If the call names none, `user`.
    User(String),
}

impl Approver {
    /// A person with one role.
    pub fn person(name: impl Into<String>, role: impl Into<String>) -> Self {
        Self::Person { name: name.into(), agent: None, roles: vec![role.into()] }
    }

    pub(crate) fn name(&self) -> &str {
        let (Self::Person { name, .. } | Self::User(name)) = self;
        name
    }

    /// Whether they may decide a call of this agent for this user, which a policy gives to `approvers`.
    pub(crate) fn check(
        &self,
        approvers: &[String],
        agent_id: &str,
        user_id: Option<&str>,
    ) -> Result<(), NotPermitted> {
        let is_user = |approver: &&String| reach_policy::same_name(approver, "user");
        let is_named = match self {
            Self::Person { name, agent, .. } if name == agent_id || agent.as_deref() == Some(agent_id) => {
                return Err(NotPermitted::OwnCall);
            }
            Self::Person { roles, .. } => {
                let mut wanted = approvers.iter().filter(|approver| !is_user(approver));
                approvers.is_empty()
                    || wanted.any(|wanted| roles.iter().any(|role| reach_policy::same_name(role, wanted)))
            }
            Self::User(user) => {
                user_id.unwrap_or("user") == user && approvers.iter().any(|approver| is_user(&approver))
            }
        };
        match approvers {
            _ if is_named => Ok(()),
            [] => Err(NotPermitted::NeedsApproveKey),
            _ => Err(NotPermitted::Approver(approvers.to_vec())),
        }
    }
}
