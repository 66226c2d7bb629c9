//! What a turn has to give to the table, to Redis and to the cache.

use std::collections::BTreeSet;

use super::{Fault, Known, Turn};
use crate::engine::{Change, Entry, Key, Keyspace, Kind, Slot, Source};
use crate::store::replica::{Copy, Marker};
use crate::store::touch::MARGIN;
use crate::table::Record;

static ABSENT: Entry = Entry::ABSENT;
static UNCHANGED: Change =
    Change { replaced: false, removed: false, members: BTreeSet::new(), positions: 0..0 };
static REPLACED: Change =
    Change { replaced: true, removed: false, members: BTreeSet::new(), positions: 0..0 };

/// A step of background work aims at this many bytes, within these numbers of keys.
const PAGE_BYTES: usize = 2 << 20;
const PAGE_KEYS: (usize, usize) = (4, 512);

pub fn record<'a>(key: &'a Key, known: &Known, keyspace: &'a Keyspace) -> Option<Record<'a>> {
    let Slot { entry, change } = keyspace.slot(key)?;
    let entry = if entry.kind == Some(Kind::Foreign) { &ABSENT } else { entry };
    let is_needed = known.record || known.read_back || change.is_some();
    let change = match change {
        Some(change) if change.removed => change,
        _ if known.read_back || entry.kind.is_none() => &REPLACED,
        Some(change) => change,
        None => &UNCHANGED,
    };
    is_needed.then_some(Record { key, entry, change })
}

impl Turn<'_> {
    /// The stamp of the turn's copy. The claim must be held.
    ///
    /// Stamps and versions each outrank all that came before, so they can be compared. Both follow
    /// the database's clock, which an instance that has never reached it does not know.
    pub(super) fn stamp(&mut self) -> i64 {
        let in_redis = self.marker().map_or(0, |marker| marker.stamp.max(marker.counter));
        let last =
            in_redis.max(self.head.counter).max(self.memory.floor).max(self.memory.last_version);
        let knows_time = self.table.is_some() || self.memory.head.is_some();
        let now = if knows_time { self.shared.clock.precise() } else { 0 };
        *self.stamp.get_or_insert(now.max(last + 1))
    }

    /// Sends the changes to Redis under a new marker. Says whether they arrived.
    pub(super) async fn copy(&mut self, marker: Marker, noted: bool) -> Result<bool, Fault> {
        let Some(replica) = &mut self.replica else { return Ok(false) };
        let mut copy = Copy { marker, ..Copy::default() };
        for (key, known) in &self.known {
            let Some(Slot { entry, change }) = self.keyspace.slot(key) else { continue };
            let is_current = copy.marker.ready || known.resend || known.read_back;
            if is_current && (known.resend || change.is_some()) {
                copy.entries.push((key, entry, change.as_ref().filter(|_| !known.resend)));
                copy.notes.extend(noted.then_some(key));
            }
            let before = replica.glances.get(key).map(|glance| &glance.entry.member_deadlines);
            let differs = before.is_some_and(|before| *before != entry.member_deadlines);
            if is_current && (differs || replica.view.due.contains(key)) {
                copy.deadlines.push((key, entry));
            }
            if is_current && !noted {
                copy.settled.push(key);
            }
        }
        replica.copy(copy).await
    }

    /// Keeps in mind the keys that only Redis has, lest they be set back if Redis is lost.
    pub(super) fn remember(&mut self, stamp: i64) {
        for key in self.known.keys() {
            if self.is_altered(key) {
                self.memory.written.insert(key.clone(), stamp);
            }
        }
    }

    /// Whether the turn has done more to a key than touch it.
    pub(super) fn is_altered(&self, key: &Key) -> bool {
        let glance = self.replica.as_ref().and_then(|replica| replica.glances.get(key));
        let (Some(Slot { entry, change: Some(change) }), Some(glance)) =
            (self.keyspace.slot(key), glance)
        else {
            return false;
        };
        let before = &glance.entry;
        let is_extended = |old| self.keyspace.now() + MARGIN < old && Some(old) < entry.deadline;
        let lives_on =
            before.deadline == entry.deadline || before.deadline.is_some_and(is_extended);
        let only_lazy =
            change.members.iter().all(|member| self.memory.lazy_fields.contains(member));
        change.replaced || before.len != entry.len || !lives_on || !only_lazy
    }

    /// Ends a turn whose changes are safe. Only with `keep` may the cache have the results.
    pub(super) fn conclude(&mut self, keep: bool) {
        let (shared, now) = (self.shared, self.shared.clock.now());
        let mut keyspace =
            std::mem::replace(&mut self.keyspace, Keyspace::new(now, shared.rules(), 0));
        for publication in std::mem::take(&mut keyspace.publications) {
            // Nobody need be listening.
            drop(shared.publications.send(publication));
        }
        let (mut bytes, mut wakes) = (0, false);
        let count = self.known.len();
        for (key, slot) in keyspace.into_slots() {
            let Some(known) = self.known.remove(&key) else { continue };
            bytes += slot
                .entry
                .present()
                .map(|(name, value)| name.len() + value.len() + 64)
                .sum::<usize>();
            let is_changed = slot.change.is_some() || known.read_back;
            wakes |= is_changed && matches!(slot.entry.kind, Some(Kind::List | Kind::SortedSet));
            let version = if is_changed || known.record { self.version } else { known.version };
            if keep && known.busy {
                shared.cache.store(key, slot, version);
            } else if known.busy || known.altered {
                shared.cache.remove(&key);
            } else {
                shared.cache.give_back(&key, known.touches.as_ref().map(|saved| (saved, version)));
            }
        }
        shared.cache.trim();
        if wakes {
            shared.changed.send_replace(());
        }
        if count >= self.memory.page / 2 {
            let fitting = (PAGE_BYTES * count / bytes.max(1)).min(2 * self.memory.page);
            // A client may wait for a step of every instance, so they share the most.
            let most = PAGE_KEYS.1 / self.head.members.len().clamp(1, 8);
            self.memory.page = fitting.clamp(PAGE_KEYS.0, most);
        }
    }
}
