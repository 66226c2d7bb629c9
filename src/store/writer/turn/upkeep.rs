//! Background work, a bounded step in each turn, the most urgent first.

use jiff::{Timestamp, tz::TimeZone};

use super::{Fault, Purpose, Turn, Wants, add_want, each};
use crate::engine::{Key, Millis, Parts, millis};
use crate::store::clock::micros;
use crate::store::replica::PENDING_TOUCHES;
use crate::table::{Position, Swept, parse_zone};

/// The most keys whose touches one turn saves.
const TOUCHES_AT_ONCE: usize = 1000;

/// A sweep rests this many times as long as it searches, and at least until the next tick.
const SWEEP_REST: i64 = 9;
const LEAST_REST: Millis = 30;

impl Turn<'_> {
    pub(super) async fn upkeep(&mut self, due: Vec<Key>) -> Result<(), Fault> {
        let changed = std::mem::take(&mut self.memory.last_changed);
        // An instance that is still loose may know of writes that Redis has lost.
        let catching_up =
            self.head.fallen && self.can_catch_up() && !self.memory.peers.awaits_loose(&self.head);
        // Before any other loading, for the last step must copy whole all that it has loaded.
        let is_settled = self.memory.disputed.is_empty() && self.memory.written.is_empty();
        if catching_up && is_settled && !self.head.is_unsettled() {
            self.catch_up(self.memory.page + 2 * changed).await?;
            return if self.head.fallen { self.save_touches().await } else { Ok(()) };
        }
        self.take_in_suspects().await?;
        self.settle(due).await?;
        self.save_touches().await?;
        if self.caches {
            let wanted = self.shared.cache.take_wanted(self.memory.page);
            self.outcome.more |= wanted.len() == self.memory.page;
            let mut wants = Wants::new();
            wanted.into_iter().for_each(|(key, parts)| add_want(&mut wants, key, parts));
            self.load(wants, Purpose::Use).await?;
        }
        if self.head.is_unsettled() && self.can_settle() {
            self.outcome.more = true;
            self.settle_table().await
        } else if !self.is_foreman() {
            Ok(())
        } else if self.head.adoption.is_some() && self.redis_is_current() {
            self.outcome.more = true;
            self.adopt().await
        } else {
            self.sweep_if_due().await
        }
    }

    /// The first instance by name does the work that needs only one.
    fn is_foreman(&self) -> bool {
        let first = self.head.live_members(self.shared.clock.now()).next();
        first.is_none_or(|(id, _)| *id >= self.memory.peers.me)
    }

    pub(super) async fn save_touches(&mut self) -> Result<(), Fault> {
        let cache = &self.shared.cache;
        let is_open = cache.is_open(self.shared.clock.uptime());
        let due = cache
            .take_due(if is_open { self.shared.clock.now() } else { Millis::MAX }, TOUCHES_AT_ONCE);
        self.outcome.more |= due.len() == TOUCHES_AT_ONCE;
        self.memory.thrash.note_hits(due.len());
        let loaded = self.load(each(due.iter().cloned(), &Parts::NONE), Purpose::Upkeep).await;
        if loaded.is_err() {
            due.iter().for_each(|key| cache.requeue(key));
        }
        loaded
    }

    async fn take_in_suspects(&mut self) -> Result<(), Fault> {
        let suspects: Vec<_> =
            self.memory.suspects.iter().take(self.memory.page).cloned().collect();
        self.outcome.more |= self.memory.suspects.len() > suspects.len();
        let ours = self.ours_among(suspects.clone()).await?;
        self.load(each(ours, &Parts::All), Purpose::Compare).await?;
        for key in &suspects {
            self.memory.suspects.remove(key);
        }
        Ok(())
    }

    /// Takes in what was written without the table, and removes the fields that have expired.
    async fn settle(&mut self, due: Vec<Key>) -> Result<(), Fault> {
        let page = self.memory.page;
        let mut keys: Vec<Key> = self.memory.written.keys().take(page).cloned().collect();
        if let Some(replica) = self.replica.as_ref().filter(|_| !self.head.fallen) {
            keys.extend(replica.view.pending.iter().cloned());
            self.memory.backlog = replica.view.notes;
            self.outcome.more |= replica.view.touches == PENDING_TOUCHES;
        }
        self.outcome.more |= keys.len() >= page;
        self.load(each(keys, &Parts::NONE), Purpose::Upkeep).await?;

        let disputed = self.memory.disputed.iter().cloned();
        let keys: Vec<Key> = due.into_iter().chain(disputed).collect();
        self.load(each(keys.iter().cloned(), &Parts::NONE), Purpose::Upkeep).await?;
        self.record(&keys);
        Ok(())
    }

    fn record(&mut self, keys: &[Key]) {
        for key in keys {
            if let Some(known) = self.known.get_mut(key) {
                known.record = true;
            }
        }
    }

    /// Redis, if there is one, has a say in which rows count.
    pub(super) fn can_settle(&self) -> bool {
        self.replica.is_some() || !self.shared.has_redis()
    }

    /// Gives key rows to the application's rows, and then renews the key rows that are in doubt.
    async fn settle_table(&mut self) -> Result<(), Fault> {
        let (page, doubted) = (self.memory.page, self.head.stale.max(self.head.unsure));
        if let Some(after) = self.head.survey.clone() {
            let (next, keys) = self.table()?.survey(&after, 4 * page).await?;
            self.head.survey = next;
            return self.load(each(keys, &Parts::NONE), Purpose::Upkeep).await;
        }
        // Keys that are newer than a backup have no row to renew.
        if self.head.stale > 0 && self.head.adoption.is_some() && self.replica.is_some() {
            return self.adopt().await;
        }
        let after = Position { version: self.head.renewed.0, id: self.head.renewed.1.clone() };
        let mut oldest = self.table()?.journal(&after, page).await?;
        oldest.retain(|(position, _)| position.version <= doubted);
        let next = oldest
            .last()
            .filter(|_| oldest.len() == page)
            .map(|(at, _)| (at.version, at.id.clone()));
        self.load(each(oldest.into_iter().map(|(_, key)| key), &Parts::All), Purpose::Upkeep)
            .await?;
        self.head.renewed = next.clone().unwrap_or_default();
        if next.is_none() {
            (self.head.stale, self.head.unsure) = (0, 0);
        }
        Ok(())
    }

    async fn adopt(&mut self) -> Result<(), Fault> {
        let Some(walk) = self.head.adoption else { return Ok(()) };
        let (keys, next) = self.step(walk, self.head.thorough).await?;
        let wants: Wants = each(self.ours_among(keys).await?, &Parts::NONE);
        // The table's half of the walk only looks for keys that Redis lacks.
        let compare = self.head.thorough && !walk.in_table;
        self.load(wants, if compare { Purpose::Compare } else { Purpose::Upkeep }).await?;
        self.head.adoption = next;
        self.head.thorough &= next.is_some();
        Ok(())
    }

    async fn sweep_if_due(&mut self) -> Result<(), Fault> {
        let (clock, settings) = (&self.shared.clock, &self.shared.settings);
        let now = clock.now();
        let mut due = match settings.sweep_at.as_slice() {
            [] => self.head.swept_at.saturating_add(millis(settings.sweep_interval)),
            times => next_time_of_day(self.head.swept_at, times, settings.time_zone.as_deref()),
        };
        // Rows are renewed after half of `retention`, and the application deletes them after all of it.
        if self.keyspace.rules.pleasanter {
            due = due.min(self.head.swept_at.saturating_add(millis(settings.retention) / 4));
        }
        if now < due.max(self.memory.sweep_resumes) || !self.can_sweep() {
            return Ok(());
        }
        let started = clock.uptime();
        let swept = self.sweep().await?;
        if swept.more {
            self.memory.sweep_resumes =
                clock.now() + LEAST_REST.max((clock.uptime() - started) * SWEEP_REST / 1000);
        } else {
            (self.head.swept_at, self.memory.sweep_resumes) = (now, 0);
        }
        Ok(())
    }

    /// The table's deadlines must be the true ones.
    pub(super) fn can_sweep(&self) -> bool {
        let noted = self.replica.as_ref().is_some_and(|replica| replica.view.notes > 0);
        !noted && self.head.stale == 0 && !self.memory.peers.any_loose()
    }

    pub(super) async fn sweep(&mut self) -> Result<Swept, Fault> {
        let settings = &self.shared.settings;
        let horizon = self.shared.clock.precise() - micros(settings.retention);
        let swept = self.table()?.sweep(settings.sweep_batch, horizon).await?;
        self.head.forgotten = self.head.forgotten.max(swept.forgotten);
        self.must_commit = true;
        Ok(swept)
    }
}

/// The first of these times of day after `after`.
fn next_time_of_day(after: Millis, times: &[jiff::civil::Time], zone: Option<&str>) -> Millis {
    let zone = zone.and_then(|name| parse_zone(name).ok()).unwrap_or_else(TimeZone::system);
    let today = zone.to_datetime(Timestamp::from_millisecond(after).unwrap_or_default()).date();
    let days = [Some(today), today.tomorrow().ok()].into_iter().flatten();
    let moments = days.flat_map(|day| times.iter().map(move |time| day.to_datetime(*time)));
    let moments =
        moments.filter_map(|moment| Some(zone.to_timestamp(moment).ok()?.as_millisecond()));
    moments.filter(|moment| *moment > after).min().unwrap_or(Millis::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_sweep_is_at_the_next_listed_time_in_the_zone() {
        let times = [jiff::civil::time(3, 0, 0, 0), jiff::civil::time(15, 30, 0, 0)];
        let at = |text: &str| text.parse::<Timestamp>().unwrap().as_millisecond();
        let next = |text| next_time_of_day(at(text), &times, Some("Asia/Tokyo"));
        assert_eq!(next("2030-01-01T03:00+09:00"), at("2030-01-01T15:30+09:00"));
        assert_eq!(next("2030-01-01T16:00+09:00"), at("2030-01-02T03:00+09:00"));
    }
}
