//! Listing and counting key rows. Their ids are digests, so any stretch of them is a fair sample.

use super::connection::Connection;
use super::link::{Cell, Op};
use super::place::read_key;
use super::{Position, Table, TableResult, Version};
use crate::engine::{DATABASES, Key};

/// A place is the first six bytes of a key's digest.
const PLACES: u64 = 1 << 48;

/// Counting holds the lock, so beyond this many rows their number is estimated.
const SAMPLE: usize = 4096;

struct Listed {
    place: u64,
    key: Key,
    version: Version,
    is_live: bool,
}

impl Connection {
    /// A cursor is the place of the next key.
    pub async fn list_names(
        &mut self,
        db: u8,
        cursor: u64,
        limit: usize,
    ) -> TableResult<(u64, Vec<(Key, Version)>)> {
        if cursor >= PLACES {
            return Ok((0, Vec::new()));
        }
        // A page holds more keys than can share a cursor.
        let limit = limit.clamp(8, 1 << 20);
        let rows = self.list(db, cursor, limit + 1).await?;
        let next = rows.get(limit).map(|row| row.place);
        let page = rows.into_iter().filter(|row| row.is_live && next.is_none_or(|n| row.place < n));
        Ok((next.unwrap_or(0), page.map(|row| (row.key, row.version)).collect()))
    }

    pub async fn count_after(&mut self, after: &Position) -> TableResult<u64> {
        let least = self.journal(after, SAMPLE).await?.len();
        if least < SAMPLE {
            return Ok(least as u64);
        }
        let mut estimate = 0;
        for db in 0..DATABASES {
            let rows = self.list(db, 0, SAMPLE + 1).await?;
            let covered = rows.get(SAMPLE).map_or(PLACES, |next| next.place.max(1));
            let later = rows.iter().take(SAMPLE).filter(|row| row.version >= after.version);
            estimate += later.count() as u64 * PLACES / covered;
        }
        Ok(estimate.max(least as u64))
    }

    async fn list(&mut self, db: u8, from: u64, limit: usize) -> TableResult<Vec<Listed>> {
        let first = Cell::Blob([&[db], &from.to_be_bytes()[2..]].concat().into());
        let end = Cell::Blob(vec![db.saturating_add(1)].into());
        let rows = self.ask(Op::Names, [first, end, Cell::count(limit)], limit).await?;
        let read = |mut row| {
            let (id, key) = read_key(&mut row);
            let place = id.iter().skip(1).take(6).fold(0, |sum, byte| sum << 8 | u64::from(*byte));
            let (version, exists) = (row.int(), row.int() != 0);
            let is_live = exists && row.optional().is_none_or(|deadline| self.turn.now <= deadline);
            Listed { place, key, version, is_live }
        };
        Ok(rows.map(read).collect())
    }
}
