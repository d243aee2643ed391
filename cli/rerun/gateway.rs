//! A gateway on a loopback port of its own, whose only connector is a recording.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use reach_http::Listener;
use reach_keys::Keys;
use reach_router::{Router, Settings};
use reach_schemas::event::LoopMode;
use reach_schemas::ids::new_id;
use reach_schemas::keys::{Grant, Permission};
use reach_schemas::{Chain, Decision, Event};
use tokio_util::sync::CancellationToken;

use super::tools::{self, Playback};

const DEFAULT_ROLE: &str = "agent";

pub(super) struct PrivateGateway {
    pub(super) url: String,
    pub(super) key: String,
    router: Router,
    playback: Arc<Playback>,
    stop: CancellationToken,
}

/// What the agent did this time.
pub(super) struct Rerun {
    pub(super) chain: Chain,
    /// The steps that the recording had no answer for.
    pub(super) unrecorded: BTreeSet<usize>,
}

impl PrivateGateway {
    /// `runs` answer the calls, and the key is that of the agent of `recorded`.
    pub(super) async fn start(
        runs: &[&Chain],
        recorded: &Chain,
        config_dir: &Path,
        folder: &Path,
    ) -> anyhow::Result<Self> {
        let playback = Arc::new(Playback::new(runs));
        let mut settings = Settings::default();
        // A guard that stopped the agent now would hide what it does.
        settings.guards.loops = LoopMode::Off;
        if recorded.steps.iter().all(|step| step.decision.policy_set.is_none()) {
            settings.guards.max_result_bytes = usize::MAX;
        }
        let builder =
            tools::add_all(Router::builder().in_memory().settings(settings), &playback, config_dir)?;
        let router = builder.build().await?;

        let mut roles: Vec<String> = Vec::new();
        for role in recorded.steps.iter().filter_map(|step| step.role.as_deref()).chain([DEFAULT_ROLE]) {
            roles.extend((!roles.iter().any(|known| known == role)).then(|| role.into()));
        }
        let keys = Keys::open(folder.join("keys.json"), &new_id())?;
        let grant = Grant { name: "rerun".into(), can: vec![Permission::Call], roles, ..Grant::default() };
        // A span may name its agent in a way that no key can.
        let key = keys
            .add(Grant { agent: recorded.agent_id.clone(), ..grant.clone() })
            .or_else(|_| keys.add(grant))?
            .key;

        let (listener, stop) = (Listener::bind("127.0.0.1:0", None).await?, CancellationToken::new());
        let url = listener.url();
        tokio::spawn(
            listener
                .serve(reach_gateway::routes(&router, &keys, &reach_http::Memory::default()), stop.clone()),
        );
        Ok(Self { url, key, router, playback, stop })
    }

    /// A call that was answered is shown as it was recorded, so that it differs in nothing.
    pub(super) async fn finish(self) -> Rerun {
        self.stop.cancel();
        self.router.shutdown().await;
        let in_one_trace = |event| Event { trace_id: "rerun".into(), ..event };
        let mut chain =
            reach_analysis::chain(self.router.recorded_events().into_iter().map(in_one_trace).collect());
        let (mut unrecorded, mut answered) = (BTreeSet::new(), self.playback.take_answered());
        for step in &mut chain.steps {
            match step.id.as_ref().and_then(|id| answered.remove(id)) {
                Some(recorded) => {
                    *step = reach_schemas::Step {
                        index: step.index,
                        parent: step.parent,
                        turn: None,
                        ..recorded
                    };
                }
                None => {
                    (step.decision, step.writes) = (Decision::default(), self.playback.writes(&step.tool));
                    unrecorded.extend(step.replay_of.is_none().then_some(step.index));
                }
            }
        }
        Rerun { chain: Chain { cause: None, ..chain }, unrecorded }
    }
}
