//! `respite check`: tries everything that serving needs, and changes nothing.

mod database;
mod redis;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::Serialize;

pub use self::redis::{NO_RELAY, is_cluster};
use super::Outcome;
use crate::server::Server;
use crate::settings::{Account, Loaded, Settings, Sources};

/// Beyond this, two clocks are not being kept in step.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Ok,
    Warning,
    Problem,
}

#[derive(Serialize)]
struct Finding {
    subject: &'static str,
    level: Level,
    message: String,
    remedy: Option<String>,
}

#[derive(Default, Serialize)]
struct Findings {
    findings: Vec<Finding>,
}

pub async fn run(sources: &Sources) -> Result<Outcome> {
    let Loaded { settings, notes } = sources.load(Account::User)?;
    let mut found = Findings::default();
    found.ok("settings", "valid");
    for note in notes {
        found.add("settings", Level::Warning, note, None);
    }
    clients(&settings, &mut found);
    redis::check(&settings, &mut found).await;
    database::check(&settings, &mut found).await;
    let ok = found.findings.iter().all(|finding| finding.level != Level::Problem);
    Ok(Outcome::new(ok, found.findings.iter().map(Finding::describe).collect(), &found))
}

fn clients(settings: &Settings, found: &mut Findings) {
    // On a spare port, for respite may be running on its own.
    let listen = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
    if let Err(error) = Server::bind(Arc::new(Settings { listen, ..settings.clone() })) {
        found.add("settings", Level::Problem, format!("{error:#}"), None);
    }
    let redis_password = settings.redis.as_ref().and_then(|redis| redis.password.get());
    if !settings.listen.ip().is_loopback()
        && settings.password.as_ref().or(redis_password.as_ref()).is_none()
    {
        let message = "without a password, clients of other machines are turned away";
        found.warning("clients", message, "Set RESPITE_PASSWORD or password_file.");
    }
}

impl Findings {
    fn ok(&mut self, subject: &'static str, message: impl ToString) {
        self.add(subject, Level::Ok, message.to_string(), None);
    }

    fn warning(&mut self, subject: &'static str, message: impl ToString, remedy: &str) {
        self.add(subject, Level::Warning, message.to_string(), Some(remedy));
    }

    fn problem(&mut self, subject: &'static str, message: impl ToString, remedy: &str) {
        self.add(subject, Level::Problem, message.to_string(), Some(remedy));
    }

    fn add(&mut self, subject: &'static str, level: Level, message: String, remedy: Option<&str>) {
        self.findings.push(Finding { subject, level, message, remedy: remedy.map(Into::into) });
    }

    /// Judges a server's clock, which it read at some moment between `asked` and now.
    fn clock(&mut self, subject: &'static str, since_1970: Duration, asked: SystemTime) {
        let ours =
            |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let ahead = since_1970.saturating_sub(ours(SystemTime::now()));
        let apart = ahead.max(ours(asked).saturating_sub(since_1970));
        if apart <= CLOCK_TOLERANCE {
            return self.ok(subject, "agrees with this machine's");
        }
        let message = format!("{} s away from this machine's", apart.as_secs());
        self.problem(subject, message, "Run NTP on every machine, so that keys expire on time.");
    }
}

impl Finding {
    fn describe(&self) -> String {
        let level = match self.level {
            Level::Ok => "ok",
            Level::Warning => "warning",
            Level::Problem => "PROBLEM",
        };
        let remedy = self.remedy.as_ref().map(|remedy| format!("{:25}{remedy}\n", ""));
        format!("{level:<9}{:<16}{}\n{}", self.subject, self.message, remedy.unwrap_or_default())
    }
}
