//! Whether an instance uses its cache, and keeping that true.

use tracing::info;

use super::{Fault, Turn};

/// Beyond this many, keys that others write in Redis wait for the next client or scan.
const MAX_SUSPECTS: usize = 100_000;

impl Turn<'_> {
    fn may_cache(&self) -> bool {
        let mut members = self.head.live_members(self.shared.clock.now());
        let is_sole = members.all(|(id, _)| *id == self.memory.peers.me);
        let is_quiet =
            !self.head.unwatched && !self.memory.stopping && !self.memory.peers.any_loose();
        let is_resting =
            self.memory.thrash.is_resting(self.shared.clock.uptime()) && self.redis_takes_touches();
        is_sole && is_quiet && !is_resting && self.shared.settings.cache_size > 0
    }

    pub(super) fn redis_takes_touches(&self) -> bool {
        !self.head.fallen && self.replica.as_ref().is_some_and(|replica| !replica.is_sharded())
    }

    /// After clients' jobs have run.
    pub(super) fn count_missed_touches(&mut self) {
        if !(self.caches && self.shared.cache.is_full() && self.redis_takes_touches()) {
            return;
        }
        let is_changed = |key| self.keyspace.slot(key).is_some_and(|slot| slot.change.is_some());
        let uncached = self.known.iter().filter(|(_, known)| !known.recalled).map(|(key, _)| key);
        let missed = uncached.filter(|key| is_changed(*key) && !self.is_altered(key)).count();
        if self.memory.thrash.note_misses(missed, self.shared.clock.uptime()) {
            info!("more sessions are busy than cache_size holds, so the cache rests for a while");
        }
    }

    /// Starts or stops caching, and drops what others have written in Redis.
    pub(super) async fn steer_cache(&mut self) -> Result<(), Fault> {
        let (cache, wanted) = (&self.shared.cache, self.may_cache());
        self.caches = wanted && cache.was_opened();
        let mut is_ready = true;
        if !self.caches {
            cache.close();
            // A touch that reached Redis later would leave the cache behind.
            is_ready = cache.clear() & (!wanted || self.shared.stop_touches());
            self.caches = wanted && is_ready;
            self.outcome.more |= !is_ready;
        }
        self.memory.caching = self.caches || !is_ready;
        let Some(replica) = &mut self.replica else { return Ok(()) };
        replica.track(wanted).await?;
        let Some(keys) = replica.take_invalidated() else {
            cache.clear();
            return Ok(());
        };
        for key in keys.into_iter().filter(|key| self.shared.protects(key.name())) {
            cache.remove_if_saved(&key);
            if self.memory.suspects.len() < MAX_SUSPECTS {
                self.memory.suspects.insert(key);
            }
        }
        Ok(())
    }
}
