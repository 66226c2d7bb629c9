//! Going through all keys a page at a time, for clients and for background work.

use serde::{Deserialize, Serialize};

use super::{Fault, Turn};
use crate::engine::{DATABASES, Key, Parts, is_hidden};
use crate::store::cursor::Origin;
use crate::store::scope::is_adoptable;

const INCOMPLETE: &str = "ERR respite: the database is down, and Redis may have evicted keys";

/// A place among all keys of Redis, and after them among all keys of the table.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Walk {
    pub in_table: bool,
    db: u8,
    cursor: u64,
}

impl Turn<'_> {
    /// The next keys, and where to go on. Without `both`, the walk ends with Redis's keys.
    pub(super) async fn step(
        &mut self,
        mut walk: Walk,
        both: bool,
    ) -> Result<(Vec<Key>, Option<Walk>), Fault> {
        loop {
            let (cursor, keys) =
                self.page(walk.in_table, walk.db, walk.cursor, self.memory.page).await?;
            let next = match cursor {
                0 if walk.db + 1 < DATABASES => Some(Walk { db: walk.db + 1, cursor, ..walk }),
                0 => (both && !walk.in_table).then_some(Walk { in_table: true, db: 0, cursor }),
                _ => Some(Walk { cursor, ..walk }),
            };
            match next {
                Some(next) if keys.is_empty() && cursor == 0 && next.in_table == walk.in_table => {
                    walk = next
                }
                _ => return Ok((keys, next)),
            }
        }
    }

    async fn page(
        &mut self,
        in_table: bool,
        db: u8,
        cursor: u64,
        count: usize,
    ) -> Result<(u64, Vec<Key>), Fault> {
        if !in_table {
            return self.replica()?.scan(db, cursor, count).await;
        }
        let (cursor, keys) = self.table()?.names(db, cursor, count).await?;
        Ok((cursor, keys.into_iter().map(|(key, _)| key).collect()))
    }

    /// Those of Redis's keys that the table holds, or is meant to.
    pub(super) async fn ours_among(&mut self, mut keys: Vec<Key>) -> Result<Vec<Key>, Fault> {
        keys.retain(|key| self.shared.protects(key.name()));
        keys.sort_unstable();
        keys.dedup();
        let (patterns, guest) = (&self.shared.settings.keys, self.keyspace.rules.pleasanter);
        let (mut ours, others): (Vec<_>, Vec<_>) =
            keys.into_iter().partition(|key| is_adoptable(patterns, guest, key));
        if !others.is_empty() {
            let wants: Vec<_> = others.into_iter().map(|key| (key, Parts::NONE)).collect();
            let stored = self.table()?.load(&wants).await?;
            let held = wants.into_iter().zip(stored).filter(|(_, stored)| stored.version > 0);
            ours.extend(held.map(|((key, _), _)| key));
        }
        Ok(ours)
    }

    fn lists_from_table(&self) -> bool {
        let evicting = self.marker().is_some_and(|marker| marker.evicting);
        // `SCAN` on a Cluster misses keys that move meanwhile.
        let is_sharded = self.replica.as_ref().is_some_and(|replica| replica.is_sharded());
        self.table.is_some() && (evicting || is_sharded || !self.redis_is_current())
    }

    /// Whether workers may ask Redis for names, as `list` would.
    pub(super) fn redis_lists_all(&self) -> bool {
        !self.lists_from_table() && !self.head.is_unsettled()
    }

    /// A page of names for a client, unless it must wait for keys that are on their way into the
    /// table.
    pub(super) async fn list(
        &mut self,
        db: u8,
        cursor: u64,
        count: usize,
    ) -> Result<Option<Result<(u64, Vec<Key>), String>>, Fault> {
        let in_table = self.lists_from_table();
        let surveying = self.head.is_unsettled() && self.can_settle();
        let adopting =
            self.head.adoption.is_some() && self.replica.is_some() && !self.head.unwatched;
        if self.table.is_some() && (surveying || (in_table && adopting && self.can_catch_up())) {
            return Ok(None);
        }
        let marker = self.marker().filter(|_| !in_table);
        if marker.is_some_and(|marker| marker.evicting) {
            return Ok(Some(Err(INCOMPLETE.to_owned())));
        }
        let origin = marker.map_or(Origin::Table, |marker| Origin::Redis(marker.epoch));
        let (cursor, mut keys) = self.page(in_table, db, origin.accept(cursor), count).await?;
        keys.retain(|key| !is_hidden(key.name()));
        Ok(Some(Ok((origin.issue(cursor), keys))))
    }

    pub(super) async fn load_names(&mut self, db: u8) -> Result<(), Fault> {
        let (mut cursor, mut names) = (0, Vec::new());
        loop {
            let (next, keys) = self.page(self.lists_from_table(), db, cursor, 10_000).await?;
            names.extend(keys);
            cursor = next;
            if cursor == 0 {
                self.keyspace.insert_names(db, names);
                return Ok(());
            }
        }
    }
}
