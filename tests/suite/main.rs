//! Black-box tests: the built binary, real servers, and nothing but the wire protocol and SQL.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod access;
mod admin;
mod adoption;
mod bad_input;
mod cli;
mod cluster;
mod commands;
mod faults;
mod format;
mod generated;
mod handshakes;
mod introspection;
mod libraries;
mod limits;
mod names;
mod outages;
mod pleasanter;
mod pubsub;
mod readme;
mod recovery;
mod relay;
mod rig;
mod sentinel;
mod sessions;
mod shortcuts;
mod touches;
mod transactions;
mod wire;
