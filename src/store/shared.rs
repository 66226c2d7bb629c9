//! What the writer and the workers have in common.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{broadcast, watch};

use super::cache::Cache;
use super::clock::Clock;
use super::gate::Gate;
use super::metrics::Metrics;
use super::replica::Layout;
use super::{Health, Status, scope};
use crate::engine::Rules;
use crate::redis::Connector;
use crate::settings::Settings;
use crate::table::Traits;

pub struct Shared {
    pub settings: Arc<Settings>,
    pub connector: Option<Connector>,
    pub clock: Clock,
    pub cache: Cache,
    pub metrics: Metrics,
    pub status: Mutex<Status>,
    /// Why a worker wants Redis taken out of use: a touch that it sent in this epoch may yet arrive.
    pub suspicion: Mutex<Option<(u64, String)>>,
    /// Where keys are, if Redis is a Cluster.
    pub layout: Mutex<Option<Arc<Layout>>>,
    pub publications: broadcast::Sender<(Bytes, Bytes)>,
    pub changed: watch::Sender<()>,
    gate: Mutex<Gate>,
    /// A worker holds a clone while it may have touches on their way to Redis.
    touching: Arc<()>,
    guest: AtomicBool,
    largest_cell: AtomicUsize,
}

impl Shared {
    pub fn new(settings: Arc<Settings>, connector: Option<Connector>, now: Duration) -> Self {
        Self {
            connector,
            clock: Clock::new(now),
            cache: Cache::new(settings.cache_size),
            metrics: Metrics::new(),
            status: Mutex::default(),
            suspicion: Mutex::default(),
            layout: Mutex::default(),
            publications: broadcast::Sender::new(4096),
            changed: watch::Sender::new(()),
            gate: Mutex::default(),
            touching: Arc::default(),
            guest: settings.pleasanter_service.is_some().into(),
            largest_cell: usize::MAX.into(),
            settings,
        }
    }

    pub fn has_redis(&self) -> bool {
        self.connector.is_some()
    }

    pub fn protects(&self, name: &[u8]) -> bool {
        // Even a tombstone holds the name, in a row that has room for two cells.
        name.len() / 2 < self.largest_cell.load(Relaxed)
            && scope::is_protected(&self.settings.keys, name)
    }

    pub fn rules(&self) -> Rules {
        Rules {
            format: self.settings.field_format,
            pleasanter: self.guest.load(Relaxed),
            script_time: self.settings.script_timeout,
            script_memory: self.settings.script_memory,
            string_length: self.settings.max_request_size,
            name_length: self.largest_cell.load(Relaxed),
        }
    }

    pub fn learn(&self, traits: Traits) {
        self.guest.store(traits.guest, Relaxed);
        self.largest_cell.store(traits.largest_cell, Relaxed);
    }

    /// The gate, if it is open, and what to hold until the touches sent through it are answered.
    pub fn gate(&self) -> (Option<Gate>, Option<Arc<()>>) {
        let uptime = self.clock.uptime();
        let locked = self.gate.lock();
        let gate = locked.is_open(uptime, self.clock.at(uptime)).then_some(*locked);
        (gate, gate.filter(|gate| gate.touches).map(|_| self.touching.clone()))
    }

    /// Lets no more touches go to Redis, and says whether all earlier ones have arrived.
    pub fn stop_touches(&self) -> bool {
        self.gate.lock().touches = false;
        Arc::strong_count(&self.touching) == 1
    }

    /// The epoch in which the gate was last open.
    pub fn epoch(&self) -> u64 {
        self.gate.lock().epoch
    }

    pub fn open_gate(&self, gate: Gate) {
        *self.gate.lock() = gate;
    }

    pub fn close_gate(&self) {
        self.gate.lock().until = 0;
    }

    /// The error for a command that only Redis can run.
    pub fn needs_redis(&self, command: &str) -> String {
        let reason = match &self.status.lock().redis {
            Health::NotConfigured => "respite runs without Redis".to_owned(),
            Health::Down(cause) => format!("Redis is down ({cause})"),
            Health::Up => "Redis is not in use at the moment".to_owned(),
        };
        format!("ERR '{command}' needs Redis here, and {reason}")
    }
}
