//! The store's clock, which is the database's, so that all instances agree on deadlines.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;

use crate::engine::Millis;

pub fn micros(duration: Duration) -> i64 {
    i64::try_from(duration.as_micros()).unwrap_or(i64::MAX)
}

pub struct Clock {
    started: Instant,
    /// Microseconds since 1970 at `started`.
    origin: AtomicI64,
}

impl Clock {
    /// `now` serves until the database has been asked.
    pub fn new(now: Duration) -> Self {
        Self { started: Instant::now(), origin: micros(now).into() }
    }

    /// Microseconds since the start. Leases are measured on this, which never jumps.
    pub fn uptime(&self) -> i64 {
        micros(self.started.elapsed())
    }

    /// Microseconds since 1970.
    pub fn precise(&self) -> i64 {
        self.origin.load(Relaxed) + self.uptime()
    }

    pub fn at(&self, uptime: i64) -> Millis {
        (self.origin.load(Relaxed) + uptime) / 1000
    }

    pub fn now(&self) -> Millis {
        self.at(self.uptime())
    }

    /// Moves as little as fits a reading that the database took since the uptime `asked`.
    pub fn adjust(&self, reading: Duration, asked: i64) {
        // A reading may be cut to whole milliseconds.
        let (earliest, latest) = (micros(reading) - self.uptime(), micros(reading) + 1000 - asked);
        self.origin.store(self.origin.load(Relaxed).min(latest).max(earliest), Relaxed);
    }
}
