//! Bringing Redis up to date from the journal, which is the key rows in the order of their versions.

use tracing::info;

use super::{Fault, Purpose, Turn, Walk, each};
use crate::engine::{Key, Parts};
use crate::store::replica::CatchUp;
use crate::store::writer::head::Head;
use crate::table::Position;

/// A gap of more keys than this is closed by a catch-up, while the table serves.
const MAX_GAP: usize = 4096;

const LOG_EVERY: u64 = 50_000;

impl Turn<'_> {
    /// An instance that cannot reach this Redis would only fall back again.
    pub(super) fn can_catch_up(&self) -> bool {
        let mut members = self.head.live_members(self.shared.clock.now());
        let all_have_redis = members
            .all(|(id, member)| member.redis == self.identity() || *id == self.memory.peers.me);
        self.replica.is_some() && all_have_redis && !self.head.unwatched
    }

    /// Copies the commits that Redis lacks while it is still in use: their writer lost its claim,
    /// or died. Says whether they were few enough.
    pub(super) async fn close_gap(&mut self, counter: i64) -> Result<bool, Fault> {
        let after = Position { version: counter + 1, id: Vec::new() };
        let gap = self.table()?.journal(&after, MAX_GAP + 1).await?;
        if gap.len() > MAX_GAP {
            return Ok(false);
        }
        self.annul_if_outrun(&gap).await?;
        self.overrule(gap.into_iter().map(|(_, key)| key).collect()).await?;
        Ok(true)
    }

    /// An instance without the table may have written on, not knowing of the last commit. Nobody
    /// has read that commit, so if one of its keys must give way, all do: half a `RENAME` is wrong.
    async fn annul_if_outrun(&mut self, gap: &[(Position, Key)]) -> Result<(), Fault> {
        let Head { counter, stamp, .. } = self.head;
        let last = gap.iter().filter(|(at, _)| at.version == counter).map(|(_, key)| key);
        let replica = self.replica()?;
        replica.claim(last.clone()).await?;
        let newest = last.clone().filter_map(|key| replica.glances.get(key)).map(|seen| seen.note);
        let Some(note) = newest.max().filter(|note| *note > stamp) else { return Ok(()) };
        for key in last {
            replica.glances.entry(key.clone()).and_modify(|glance| glance.note = note);
        }
        Ok(())
    }

    async fn overrule(&mut self, keys: Vec<Key>) -> Result<(), Fault> {
        self.replica()?.claim(std::iter::empty()).await?;
        self.load(each(keys, &Parts::All), Purpose::Overrule).await
    }

    /// One step, of up to `limit` keys. The last puts Redis back in use.
    pub(super) async fn catch_up(&mut self, limit: usize) -> Result<(), Fault> {
        let forgotten = self.head.forgotten;
        let replica = self.replica()?;
        replica.claim(std::iter::empty()).await?;
        let (marker, pending) = (replica.view.marker.clone(), replica.view.pending.clone());
        let start = CatchUp { version: marker.counter + 1, ..CatchUp::default() };
        let mut place = marker.catch_up.clone().unwrap_or(start);
        let lacked = place.version.max(marker.age() + 1);
        if lacked > 1 && lacked <= forgotten && place.purged < forgotten {
            (place.purge, place.purged) = (Some(Walk::default()), forgotten);
        }
        // Tombstones that are gone by now cannot matter to what is copied from now on.
        place.purged = place.purged.max(forgotten);
        if let Some(walk) = place.purge {
            place.purge = self.purge(walk).await?;
        } else if self.copy_page(&mut place, limit, pending, marker.catch_up.is_none()).await? {
            self.resume();
        }
        self.catch_up = Some(place);
        self.outcome.more = true;
        Ok(())
    }

    /// Removes from Redis the keys that the table has deleted and forgotten.
    async fn purge(&mut self, walk: Walk) -> Result<Option<Walk>, Fault> {
        let (keys, next) = self.step(walk, false).await?;
        let wants: Vec<_> =
            self.ours_among(keys).await?.into_iter().map(|key| (key, Parts::NONE)).collect();
        let stored = self.table()?.load(&wants).await?;
        let unknown = wants.into_iter().zip(stored).filter(|(_, stored)| stored.version == 0);
        self.overrule(unknown.map(|((key, _), _)| key).collect()).await?;
        Ok(next)
    }

    /// Says whether that was all.
    async fn copy_page(
        &mut self,
        place: &mut CatchUp,
        limit: usize,
        pending: Vec<Key>,
        first: bool,
    ) -> Result<bool, Fault> {
        let after = Position { version: place.version, id: std::mem::take(&mut place.id) };
        if first || self.memory.backlog == 0 {
            self.memory.backlog = self.table()?.backlog(&after).await?;
            self.memory.caught_up = 0;
        }
        let page = self.table()?.journal(&after, limit).await?;
        let (copied, is_last) =
            (page.len() as u64, page.len() < limit && pending.len() < self.memory.page);
        Position { version: place.version, id: place.id } =
            page.last().map_or(after, |(position, _)| position.clone());
        let edited = self.edits.keys().cloned();
        self.overrule(page.into_iter().map(|(_, key)| key).chain(pending).chain(edited).collect())
            .await?;

        let memory = &mut *self.memory;
        memory.caught_up += copied;
        memory.backlog = if is_last { 0 } else { memory.backlog.saturating_sub(copied).max(1) };
        if (first && !is_last) || memory.caught_up % LOG_EVERY < copied {
            info!(copied = memory.caught_up, left = memory.backlog, "catching up");
        }
        Ok(is_last)
    }

    fn resume(&mut self) {
        (self.head.fallen, self.head.redis) = (false, self.identity().unwrap_or_default());
        // A restarted Redis has new cursors, and may have keys that the table has never seen.
        self.head.adoption = Some(Walk::default());
        self.outcome.cause = Some(format!("Redis has caught up on {} keys", self.memory.caught_up));
    }
}
