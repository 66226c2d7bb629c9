//! How long clients wait for an instance that cannot serve, before they get an error.

use std::time::Duration;

use tokio::time::Instant;

use super::TICK;
use crate::settings::Settings;

#[derive(Debug, Default)]
pub struct Patience {
    /// Since when the instance has been unable to serve.
    stalled: Option<Instant>,
    /// Since when that has been so without another failure of a store.
    blocked: Option<Instant>,
}

impl Patience {
    /// A turn that began at `started` has been given up.
    pub fn lose_turn(&mut self, started: Instant, settings: &Settings) {
        // A process that was frozen has not been waiting for a store all that time.
        self.stall(started, settings.database_timeout.max(settings.redis_timeout));
    }

    pub fn lose_store(&mut self) {
        self.blocked = None;
    }

    /// After a turn that began at `started` and could not serve. `is_promising` if what is in the
    /// way is about to end.
    pub fn runs_out(&mut self, started: Instant, is_promising: bool, settings: &Settings) -> bool {
        // An instance in line for the lock takes a quarter longer to notice that the database hangs.
        let noticed = settings.database_timeout.mul_f64(1.25);
        let patience = settings.lease.max(noticed) + settings.database_timeout / 3;
        // A long wait for the lock must leave the other instance some time to step aside.
        let since = self.stall(started, settings.database_timeout);
        self.blocked.get_or_insert_with(Instant::now);
        since.elapsed() > patience * if self.is_stuck() && !is_promising { 1 } else { 3 }
    }

    /// Whether the other instances have had time to step aside, and it still cannot serve.
    pub fn is_stuck(&self) -> bool {
        self.blocked.is_some_and(|since| since.elapsed() >= 3 * TICK)
    }

    /// Counts at most `longest` of the turn, and says since when the instance has been stalled.
    fn stall(&mut self, started: Instant, longest: Duration) -> Instant {
        let earliest = Instant::now().checked_sub(longest).unwrap_or(started);
        *self.stalled.get_or_insert(started.max(earliest))
    }
}
