//! Telling operators: the status, the metrics and the log.

use tracing::{info, warn};

use super::Writer;
use crate::store::{Health, Mode, Switch};

const SWITCHES_KEPT: usize = 20;

impl Writer {
    /// Why the instance is in `mode`, when no turn has said.
    pub(super) fn usual_cause(&self, mode: Mode) -> String {
        let is_unwatched = self.memory.head.as_ref().is_some_and(|head| head.unwatched);
        match (mode, &self.redis) {
            (Mode::RedisOnly, _) => format!("the database failed: {}", self.database.cause()),
            (Mode::Redis, _) => "both stores are up to date".to_owned(),
            (Mode::CatchingUp, _) if self.memory.head.as_ref().is_some_and(|head| !head.fallen) => {
                "the database is up, and lacks some of Redis's keys".to_owned()
            }
            (Mode::CatchingUp, _) => "Redis is up, and lacks some of the table's keys".to_owned(),
            (_, None) => "there is no Redis".to_owned(),
            (_, Some(redis)) if redis.connection.is_none() => {
                format!("Redis failed: {}", redis.cause())
            }
            _ if is_unwatched => {
                "the triggers on Sessions are missing: run `respite install`".to_owned()
            }
            _ => "another instance cannot use Redis".to_owned(),
        }
    }

    pub(super) fn switch_to(&mut self, mode: Mode, cause: Option<String>) {
        if self.mode == Some(mode) {
            return;
        }
        let cause = cause.unwrap_or_else(|| self.usual_cause(mode));
        let is_well = mode == Mode::Redis || (mode == Mode::Table && self.redis.is_none());
        if is_well || mode == Mode::CatchingUp {
            info!(%mode, %cause, "mode changed");
        } else {
            warn!(%mode, %cause, "mode changed");
        }
        self.shared.metrics.show_mode(mode, self.mode.is_some());
        match (self.mode.replace(mode), mode) {
            (_, Mode::RedisOnly) => self
                .memory
                .syslog
                .push((true, format!("Sessions are served from Redis alone: {cause}"))),
            (Some(Mode::RedisOnly), Mode::Redis | Mode::CatchingUp) => {
                self.memory.syslog.push((false, "Sessions are saved in the table again".to_owned()))
            }
            _ => {}
        }

        let mut status = self.shared.status.lock();
        status.mode = mode;
        if status.switches.len() == SWITCHES_KEPT {
            status.switches.remove(0);
        }
        status.switches.push(Switch { at: self.shared.clock.now(), mode, cause });
    }

    pub(super) fn publish_status(&self) {
        let (head, memory, cache) = (self.memory.head.as_ref(), &self.memory, &self.shared.cache);
        let replica = self.redis.as_ref().and_then(|redis| redis.connection.as_ref());
        let mut status = self.shared.status.lock();
        status.redis = self.redis.as_ref().map_or(Health::NotConfigured, |redis| redis.health());
        status.database = self.database.health();
        status.instances = match (&self.database.connection, head, replica) {
            (Some(_), Some(head), _) => head.live_members(self.shared.clock.now()).count().max(1),
            (.., replica) => {
                1 + replica.map_or(0, |replica| {
                    replica.view.peers.values().filter(|peer| peer.loose).count()
                })
            }
        };
        (status.backlog, status.caught_up) = (memory.backlog, memory.caught_up);
        status.adopting = self.redis.is_some() && head.is_some_and(|head| head.adoption.is_some());
        status.triggers = head.is_some_and(|head| !head.unwatched);
        (status.cache_entries, status.cache_bytes) = (cache.len(), cache.size());
        self.shared.metrics.show(&status);
    }

    /// A row that cannot be written is dropped: the log must harm no request.
    pub(super) async fn write_syslog(&mut self) {
        let Some(table) = &mut self.database.connection else {
            return self.memory.syslog.truncate(SWITCHES_KEPT);
        };
        for (warning, message) in std::mem::take(&mut self.memory.syslog) {
            if let Err(cause) = table.log(warning, &message).await {
                return warn!(%cause, "could not write to SysLogs");
            }
        }
    }
}
