//! Decides every tool call of an AI agent by policy, runs it safely and records why.
