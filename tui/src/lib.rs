//! The Agent-Reach debugger: replays an agent's decision chain in the terminal.
