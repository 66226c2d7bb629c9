//! The state of an instance, as the page and `respite status` show it.

use serde::{Deserialize, Serialize};

use super::Admin;
use crate::engine::Millis;
use crate::protocol::{Protocol, Reply};
use crate::redis::Connector;
use crate::settings::{DatabaseAddress, Settings};
use crate::store::{Health, Mode, Status};

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub version: String,
    pub instance: String,
    pub started: Millis,
    pub now: Millis,
    pub verdict: Verdict,
    /// The mode in a few words, and what it means for sessions.
    pub headline: String,
    pub explanation: String,
    pub addresses: Stores,
    pub commands: u64,
    pub connections: u64,
    #[serde(flatten)]
    pub status: Status,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Every store that is configured is in use.
    Well,
    Degraded,
    Down,
}

/// Where the stores are, without users or passwords.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stores {
    pub redis: Option<String>,
    pub database: Option<String>,
}

impl Stores {
    pub fn of(settings: &Settings) -> Self {
        let mut database = settings.database.clone();
        if let Some(DatabaseAddress::Sqlite(file)) = &mut database
            && let Ok(absolute) = std::path::absolute(&file)
        {
            *file = absolute;
        }
        Self {
            redis: settings.redis.as_ref().map(ToString::to_string),
            database: database.as_ref().map(ToString::to_string),
        }
    }
}

impl Report {
    pub(super) async fn of(admin: &Admin) -> Self {
        let status = match (&admin.store, &admin.connector) {
            (Some(store), _) => store.status(),
            (None, Some(connector)) => relay_status(connector).await,
            (None, None) => Status::default(),
        };
        let addresses = Stores::of(&admin.settings);
        let (verdict, headline, explanation) = judge(&status, &addresses);
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            instance: admin.settings.instance.clone().unwrap_or_default(),
            started: admin.started.as_millisecond(),
            now: jiff::Timestamp::now().as_millisecond(),
            verdict,
            headline: headline.into(),
            explanation: explanation.into(),
            addresses,
            commands: admin.traffic.commands(),
            connections: admin.traffic.connections(),
            status,
        }
    }
}

/// A relay keeps no watch on Redis, so it is asked now.
async fn relay_status(connector: &Connector) -> Status {
    let ping = async { connector.connect(0, Protocol::Resp2).await?.call(b"PING\r\n", 1).await };
    let redis = match ping.await.as_deref() {
        Ok([Reply::Error(text)]) => Health::Down(String::from_utf8_lossy(text).into_owned()),
        Ok(_) => Health::Up,
        Err(error) => Health::Down(error.to_string()),
    };
    let mode = if redis == Health::Up { Mode::RedisOnly } else { Mode::Unavailable };
    Status { mode, redis, instances: 1, ..Status::default() }
}

fn judge(status: &Status, stores: &Stores) -> (Verdict, &'static str, &'static str) {
    match status.mode {
        Mode::Redis if status.adopting => (
            Verdict::Well,
            "Taking in Redis's keys",
            "New changes are protected already. Older keys are being saved in the database.",
        ),
        Mode::Redis => (
            Verdict::Well,
            "Sessions are protected",
            "Both stores are well. Either can fail without logging anyone out.",
        ),
        Mode::Table if stores.redis.is_none() => (
            Verdict::Well,
            "The database serves alone",
            "No Redis is configured. Sessions are saved in the database, and need it to be up.",
        ),
        Mode::Table => (
            Verdict::Degraded,
            "Serving without Redis",
            "The database answers for every session. Redis will be brought up to date on its return.",
        ),
        Mode::CatchingUp => (
            Verdict::Degraded,
            "Catching up",
            "A store is back, and is getting all that it missed. The other must stay up until then.",
        ),
        Mode::RedisOnly if stores.database.is_none() => (
            Verdict::Well,
            "Relaying to Redis",
            "No database is configured, so sessions are only as safe as Redis keeps them.",
        ),
        Mode::RedisOnly => (
            Verdict::Degraded,
            "Serving without the database",
            "Redis answers for every session. Its changes will be saved when the database returns.",
        ),
        Mode::Unavailable => (
            Verdict::Down,
            "Sessions are unavailable",
            "No store can safely answer. Clients get an error until one can.",
        ),
    }
}
