//! The vocabulary of Agent-Reach: actions, outcomes, events, decisions and chains.
