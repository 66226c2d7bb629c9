//! Noticing a cache that does more harm than good. While it is in use, a touch of a key that it
//! lacks waits for a commit; without it, Redis takes every touch at once.

/// In microseconds, as uptimes are.
const WINDOW: i64 = 1_000_000;
const REST: i64 = 600_000_000;

/// Fewer misses in a window are no burden.
const LEAST_MISSES: usize = 500;

/// Counts the touched keys of a full cache.
#[derive(Debug, Default)]
pub struct Thrash {
    hits: usize,
    misses: usize,
    window_ends: i64,
    rest_ends: i64,
}

impl Thrash {
    pub fn note_hits(&mut self, keys: usize) {
        self.hits += keys;
    }

    /// Says whether these begin a rest.
    pub fn note_misses(&mut self, keys: usize, uptime: i64) -> bool {
        let mut begins = false;
        if uptime >= self.window_ends {
            // A page request that misses makes a hit too, with its second touch.
            begins = self.misses >= LEAST_MISSES.max(self.hits / 2) && !self.is_resting(uptime);
            (self.hits, self.misses, self.window_ends) = (0, 0, uptime + WINDOW);
        }
        self.misses += keys;
        self.rest_ends = if begins { uptime + REST } else { self.rest_ends };
        begins
    }

    pub fn is_resting(&self, uptime: i64) -> bool {
        uptime < self.rest_ends
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_a_window(hits: usize, misses: usize) -> Thrash {
        let mut thrash = Thrash::default();
        assert!(!thrash.note_misses(misses, 0));
        thrash.note_hits(hits);
        assert_eq!(thrash.note_misses(1, WINDOW), thrash.is_resting(WINDOW));
        thrash
    }

    #[test]
    fn the_cache_rests_for_a_while_if_many_and_most_touches_miss() {
        assert!(!after_a_window(0, 499).is_resting(WINDOW));
        assert!(!after_a_window(9000, 1000).is_resting(WINDOW));
        let thrash = after_a_window(1000, 1000);
        assert!(thrash.is_resting(REST) && !thrash.is_resting(WINDOW + REST));
    }
}
