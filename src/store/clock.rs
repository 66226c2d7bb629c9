//! The store's clock, which is the database's, so that all instances agree on deadlines.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;

use crate::engine::Millis;

/// The most microseconds that a reading is taken to have travelled, by a clock that is ahead.
const WAY_BACK: i64 = 5000;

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

    /// Moves only if it does not fit a reading that the database took since the uptime `asked`.
    pub fn adjust(&self, reading: Duration, asked: i64) {
        // A reading may be cut to whole milliseconds.
        let (earliest, latest) = (micros(reading) - self.uptime(), micros(reading) + 1000 - asked);
        let origin = self.origin.load(Relaxed);
        // A long wait was for the lock, and so came before the reading.
        let fitting = if origin > latest { latest.min(earliest + WAY_BACK) } else { origin };
        self.origin.store(fitting.max(earliest), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_wait_for_the_lock_does_not_leave_the_clock_ahead() {
        let clock = Clock::new(Duration::from_secs(2000));
        tokio::time::sleep(Duration::from_millis(550)).await;
        clock.adjust(Duration::from_secs(1000), 0);
        assert!((1_000_000..=1_000_005).contains(&clock.now()), "{}", clock.now());
    }
}
