//! What the store tells operators about itself.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::engine::Millis;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Both stores are well and agree.
    Redis,
    /// The table serves, for Redis is down or there is none.
    Table,
    /// A store is back, and is being brought up to date from the other.
    CatchingUp,
    /// Redis serves, for the database is down.
    RedisOnly,
    #[default]
    Unavailable,
}

impl Mode {
    pub const ALL: [Self; 5] =
        [Self::Redis, Self::Table, Self::CatchingUp, Self::RedisOnly, Self::Unavailable];

    pub fn name(self) -> &'static str {
        match self {
            Self::Redis => "redis",
            Self::Table => "table",
            Self::CatchingUp => "catching_up",
            Self::RedisOnly => "redis_only",
            Self::Unavailable => "unavailable",
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "state", content = "cause")]
pub enum Health {
    #[default]
    NotConfigured,
    Up,
    Down(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Switch {
    pub at: Millis,
    pub mode: Mode,
    pub cause: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub mode: Mode,
    pub redis: Health,
    pub database: Health,
    pub instances: usize,
    /// Keys that one store has still to get from the other.
    pub backlog: u64,
    /// Keys copied so far by the running catch-up, or by the last.
    pub caught_up: u64,
    /// Whether the scan that takes Redis's keys into the table is still running.
    pub adopting: bool,
    /// Whether the triggers that report the application's SQL are in place.
    pub triggers: bool,
    pub cache_entries: usize,
    pub cache_bytes: usize,
    /// The latest changes of mode, the newest last.
    pub switches: Vec<Switch>,
}

/// Work that an operator can ask for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Chore {
    /// Compares every key in both stores.
    Verify,
    /// The same, and gives Redis the table's side of each difference.
    Repair,
    Sweep,
    /// Saves in the table all that Redis has.
    Drain,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// Keys looked at, or for a sweep rows removed or restamped.
    pub done: u64,
    /// An estimate of `done` at the end, or 0 if there is none.
    pub total: u64,
    /// Keys on which the stores differed.
    pub different: u64,
    /// Keys that only Redis can hold: streams, and those outside the `keys` setting.
    pub unprotected: u64,
}
