//! The order of a large sorted set: a second row for each member, whose id sorts as its score does.

use std::borrow::Cow;

use bytes::Bytes;
use foldhash::HashMap;

use super::connection::Connection;
use super::key_row::KeyRow;
use super::link::{Batch, Cell, Op, Reader, Row};
use super::place::member_id;
use super::{Record, TableResult};
use crate::engine::{Entry, Key, Kind, Parts, score_rank};

/// A sorted set gets its order once it has more members than this.
const LARGE: usize = 128;

/// Sorted sets as the table has them before a commit, as far as their orders need that.
pub type Before = HashMap<Key, Entry>;

/// The members to read of a key, and how many from each end besides.
pub fn to_read<'a>(parts: &'a Parts, row: &KeyRow) -> (Cow<'a, Parts>, usize) {
    match parts.to_read(row.kind, row.len) {
        (_, 1..) if !row.flags.ordered => (Cow::Owned(Parts::All), 0),
        reading => reading,
    }
}

/// Whether a key has an order after this change.
pub fn is_ordered(Record { entry, change, .. }: &Record, old: &KeyRow) -> bool {
    let stays = old.flags.ordered && !change.replaced;
    let grows = entry.len > LARGE && (change.replaced || !change.members.is_empty());
    entry.kind == Some(Kind::SortedSet) && (stays || grows)
}

impl Connection {
    pub async fn add_ends(
        &mut self,
        id: &[u8],
        count: usize,
        entry: &mut Entry,
    ) -> TableResult<()> {
        let row = vec![order_id(id), Cell::count(count)];
        let mut batch = Batch { reach: 2 * count, ..Batch::of(Op::Lowest, row.clone()) };
        batch.add(Op::Highest, row);
        let mut answers = self.link.run(batch).await?;
        let mut end =
            |op| answers.take(op).map(|mut row: Reader| (row.bytes(), row.bytes())).collect();
        entry.add_ends(end(Op::Lowest), end(Op::Highest));
        // Rows that someone has removed by hand must not have the engine ask for ever.
        entry.ends.count = count;
        Ok(())
    }

    /// The keys must have been loaded.
    pub async fn scores_before(&mut self, records: &[Record<'_>]) -> TableResult<Before> {
        let want = |record: &Record| {
            let old = &self.turn.loaded.get(record.key)?.row;
            let changed = || Parts::Members(record.change.members.clone());
            (is_ordered(record, old) && !record.change.replaced).then(|| {
                (record.key.clone(), if old.flags.ordered { changed() } else { Parts::All })
            })
        };
        let wants: Vec<_> = records.iter().filter_map(want).collect();
        let stored = self.fetch(&wants).await?.into_iter().map(|stored| stored.entry);
        Ok(wants.into_iter().map(|(key, _)| key).zip(stored).collect())
    }
}

/// Adds the statements that bring a key's order up to date.
pub fn plan(batch: &mut Batch, record: &Record, id: &[u8], old: &KeyRow, before: &Before) {
    let Record { key, entry, change } = record;
    let is_ordered = is_ordered(record, old);
    let is_kept = is_ordered && old.flags.ordered && !change.replaced;
    if !is_kept && (is_ordered || old.flags.ordered) {
        batch.add(Op::WipeMembers, vec![order_id(id)]);
        batch.reach += old.len;
    }
    if !is_ordered {
        return;
    }
    let is_changed = |name: &Bytes| change.replaced || change.members.contains(name);
    let put = |(name, score): (&Bytes, &Bytes)| {
        let rest = [Cell::Int(0), Cell::Blob(name.clone()), Cell::Blob(score.clone())];
        [place(id, name, score), rest.into()].concat()
    };
    for member @ (name, score) in before.get(*key).into_iter().flat_map(Entry::present) {
        if is_kept {
            batch.add(Op::DropMembers, place(id, name, score));
        } else if !is_changed(name) {
            batch.add(Op::PutMembers, put(member));
        }
    }
    for member in entry.present().filter(|(name, _)| is_changed(name)) {
        batch.add(Op::PutMembers, put(member));
    }
}

/// No key has this id, for no database has such a number.
fn order_id(key_id: &[u8]) -> Cell {
    let mark = |(at, byte): (usize, &u8)| if at == 0 { byte | 0x80 } else { *byte };
    Cell::Blob(key_id.iter().enumerate().map(mark).collect())
}

fn place(key_id: &[u8], name: &[u8], score: &[u8]) -> Row {
    let id = [&score_rank(score).to_be_bytes()[..], &member_id(name)[..8]].concat();
    vec![order_id(key_id), Cell::Blob(id.into())]
}
