//! Which call started which sub-agent. A parent and its sub-agents may be in different files, and parents come first.

use foldhash::{HashMap, HashSet};

use crate::fingerprint::{hash, mix};

#[derive(Debug, Default)]
pub(super) struct SubAgents {
    /// By the agent's id: its session, and the `action_id` of the call.
    parents: HashMap<String, (String, String)>,
    /// The calls that no agent has been matched with, by a hash of their session and prompt.
    prompts: HashMap<u64, Vec<String>>,
    read: HashSet<String>,
}

impl SubAgents {
    /// An agent that is resumed stays under the call that first started it.
    pub(super) fn link(&mut self, agent: &str, session: &str, call: String) {
        self.parents.entry(agent.into()).or_insert((session.into(), call));
    }

    pub(super) fn offer_prompt(&mut self, session: &str, prompt: &str, call: String) {
        self.prompts.entry(mix(hash(session), hash(prompt))).or_default().push(call);
    }

    /// For an agent that no call names: links it to the latest call that gave its prompt.
    pub(super) fn link_by_prompt(&mut self, agent: &str, session: &str, prompt: &str) {
        let calls = self.prompts.get_mut(&mix(hash(session), hash(prompt)));
        if let Some(call) = calls.filter(|_| !self.parents.contains_key(agent)).and_then(Vec::pop) {
            self.link(agent, session, call);
        }
    }

    pub(super) fn session_of(&self, agent: &str) -> Option<String> {
        self.parents.get(agent).map(|(session, _)| session.clone())
    }

    /// Notes that the agent's own steps were read, and returns the call that started it.
    pub(super) fn read(&mut self, agent: &str) -> Option<String> {
        self.read.insert(agent.into());
        self.parents.get(agent).map(|(_, call)| call.clone())
    }

    /// How many agents were named by a call, and not read.
    pub(super) fn missing(&self) -> usize {
        self.parents.keys().filter(|agent| !self.read.contains(*agent)).count()
    }
}
