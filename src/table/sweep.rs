//! Finding what has expired or needs restamping. The next commit saves it like any other change.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use foldhash::HashMap;

use super::connection::{Connection, last_guid};
use super::link::{Batch, Cell, Op};
use super::place::read_key;
use super::{Record, Stored, Swept, TableResult, Version};
use crate::engine::{Change, Entry, Key, Parts};

#[derive(Debug, Default)]
pub struct Chores {
    keys: BTreeMap<Key, (Entry, Change)>,
    /// The ids of tombstones to remove.
    pub forgotten: Vec<Bytes>,
}

impl Chores {
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        self.keys.iter().map(|(key, (entry, change))| Record { key, entry, change })
    }
}

impl Connection {
    /// Keys whose time has come and old tombstones, and unless there are more of those, the walk
    /// over `Sessions`. A steady trickle of one kind must not hold up the others.
    pub async fn find_chores(&mut self, limit: usize, before: Version) -> TableResult<Swept> {
        let mut batch = Batch::of(Op::Tend, vec![Cell::Int(self.turn.now), Cell::count(limit)]);
        batch.add(Op::Buried, vec![Cell::Int(before), Cell::count(limit)]);
        let mut answers = self.link.run(Batch { reach: limit, ..batch }).await?;
        let mut swept = Swept::default();

        let mut wants = Vec::new();
        let mut room = limit;
        for mut row in answers.take(Op::Tend) {
            let (key, len) = (read_key(&mut row).1, row.count().max(1));
            if len > room && !wants.is_empty() {
                room = 0;
                break;
            }
            room = room.saturating_sub(len);
            wants.push((key, Parts::NONE));
        }
        swept.cleaned = self.tend_keys(wants).await?;

        for mut row in answers.take(Op::Buried) {
            self.turn.chores.forgotten.push(row.bytes());
            swept.forgotten = swept.forgotten.max(row.int());
            swept.cleaned += 1;
        }
        swept.more = room == 0 || self.turn.chores.forgotten.len() == limit;
        if !swept.more {
            swept.cleaned += self.walk_on(limit).await?;
            swept.more = !self.walked.is_empty();
        }
        Ok(swept)
    }

    async fn tend_keys(&mut self, mut wants: Vec<(Key, Parts)>) -> TableResult<u64> {
        let now = self.turn.now;
        let mut stored = self.fetch(&wants).await?;
        let mut unparking = BTreeSet::new();
        for ((key, parts), Stored { entry, .. }) in wants.iter_mut().zip(&stored) {
            let row = self.turn.loaded.get(key).map(|loaded| &loaded.row);
            let parked = row.is_some_and(|row| row.parked.is_some_and(|parked| now > parked));
            if parked && entry.kind.is_some() {
                *parts = Parts::All;
                unparking.insert(key.clone());
            }
        }
        if !unparking.is_empty() {
            stored = self.fetch(&wants).await?;
        }

        let mut cleaned = 0;
        for ((key, _), Stored { mut entry, .. }) in wants.into_iter().zip(stored) {
            cleaned += entry.len as u64;
            let mut change = Change::default();
            if entry.is_expired(now) {
                entry = Entry::ABSENT;
            } else if let Some(loaded) = self.turn.loaded.get(&key)
                && unparking.contains(&key)
            {
                change.members.extend(loaded.spilled.iter().cloned());
            }
            self.turn.chores.keys.insert(key, (entry, change));
        }
        Ok(cleaned)
    }

    /// Looks at the next rows for sessions that have expired without a key row.
    async fn walk_on(&mut self, limit: usize) -> TableResult<u64> {
        let after = std::mem::take(&mut self.walked);
        let homes = self.walk(&after, limit).await?;
        self.walked = last_guid(&homes).unwrap_or_default();

        let mut newest = HashMap::default();
        for (home, updated) in &homes {
            let latest = newest.entry(&home.guid).or_insert(*updated);
            *latest = *updated.max(latest);
        }
        let wants: Vec<_> = homes
            .iter()
            .filter(|(home, _)| self.turn.now > self.lapse(newest[&home.guid]))
            .filter_map(|(home, _)| home.key())
            .filter(|key| !self.rules.is_permanent(key.db(), key.name()))
            .filter(|key| !self.turn.chores.keys.contains_key(key))
            .map(|key| (key, Parts::NONE))
            .collect();

        let mut cleaned = 0;
        let stored = self.fetch(&wants).await?;
        for ((key, _), Stored { entry, .. }) in wants.into_iter().zip(stored) {
            if entry.is_expired(self.turn.now) {
                cleaned += entry.len as u64;
                self.turn.chores.keys.insert(key, (Entry::ABSENT, Change::default()));
            }
        }
        Ok(cleaned)
    }
}
