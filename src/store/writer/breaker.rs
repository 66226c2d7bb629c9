//! How long a store that failed must stay well before it is used again.

use std::time::Duration;

use tokio::time::Instant;

/// Each relapse doubles the wait, up to this many times.
const MAX_RELAPSES: u32 = 5;

/// A failure counts as a relapse if it comes within this many waits of the recovery.
const PROBATION: u32 = 10;

#[derive(Debug, Clone, Copy)]
pub struct Breaker {
    delay: Duration,
    relapses: u32,
    recovered: Option<Instant>,
}

impl Breaker {
    pub fn new(delay: Duration) -> Self {
        Self { delay, relapses: 0, recovered: None }
    }

    /// The store has failed. Gives the time for which it must now be well.
    pub fn trip(&mut self, now: Instant) -> Duration {
        let relapsed = self.recovered.take().is_some_and(|at| now - at < self.wait() * PROBATION);
        self.relapses = if relapsed { (self.relapses + 1).min(MAX_RELAPSES) } else { 0 };
        self.wait()
    }

    pub fn close(&mut self, now: Instant) {
        self.recovered = Some(now);
    }

    /// The last failure was none of the store's.
    pub fn pardon(&mut self) {
        (self.relapses, self.recovered) = (0, None);
    }

    fn wait(&self) -> Duration {
        self.delay * (1 << self.relapses)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relapses_lengthen_the_wait_and_a_quiet_spell_resets_it() {
        let (mut breaker, mut now) = (Breaker::new(Duration::from_secs(1)), Instant::now());
        let mut waits = Vec::new();
        for quiet in [1, 1, 1, 1, 1, 1, 1000, 1] {
            waits.push(breaker.trip(now).as_secs());
            breaker.close(now);
            now += Duration::from_secs(quiet);
        }
        assert_eq!(waits, [1, 2, 4, 8, 16, 32, 32, 1]);
    }
}
