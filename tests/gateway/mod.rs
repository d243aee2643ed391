//! The gateway as agents and operators meet it: the real `reach serve` in front of a shop on loopback.

mod calls;
mod operations;
mod shop;
