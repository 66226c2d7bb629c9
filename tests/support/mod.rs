//! Real servers, a client and the built `respite`, for tests and benchmarks.
//!
//! Whatever is started here ends when it is dropped, or at the latest with the test binary.

// Each binary uses its own part of this, and a helper that cannot do its job must fail the test.
#![allow(dead_code, unused_imports, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

pub mod agreement;
mod certificate;
mod client;
mod cluster;
mod crowd;
mod database;
pub mod faults;
pub mod generator;
mod link;
pub mod mssql;
mod process;
mod redis;
mod respite;
mod site;
mod sql;
mod sql_server;
mod stack;
mod visitor;

use std::time::{Duration, Instant};

pub use self::certificate::certify;
pub use self::client::{Client, show, text};
pub use self::cluster::Cluster;
pub use self::crowd::Crowd;
pub use self::database::{Account, Database};
pub use self::link::Link;
pub use self::process::{Port, Process, output_of, scratch};
pub use self::redis::Redis;
pub use self::respite::{Launch, Respite};
pub use self::site::{Need, Site};
pub use self::sql::{Dialect, Sql};
pub use self::sql_server::SqlServer;
pub use self::stack::{Backend, Case, Stack};
pub use self::visitor::Tally;

/// How long anything may take before a test gives up: far longer than on the busiest machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Asks until there is an answer.
#[track_caller]
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = attempt() {
            return answer;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}
