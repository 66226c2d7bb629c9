//! Writing keys: each member to its row of `Sessions` if it can have one, else to `respite_members`.

use std::collections::BTreeSet;

use bytes::Bytes;
use foldhash::HashSet;

use super::connection::Connection;
use super::key_row::{Flags, KeyRow};
use super::link::{Batch, Cell, Op, allowance};
use super::load::Loaded;
use super::place::{Home, LARGEST_VALUE, Seat, member_id, value_fits};
use super::{Commit, Record, TableResult, Version, order};
use crate::engine::{Kind, Millis, Parts};

/// How long the fields of a deleted hash stay out of the application's table.
///
/// Pleasanter follows `RENAME old new` with `UPDATE Sessions SET SessionGuid = new`, which breaks
/// the primary key if a parallel request has meanwhile given `old` a row again.
const PARKING: Millis = 120_000;

/// The year 9000: later than any row, and a date in every database.
const END_OF_TIME: i64 = 221_845_392_000_000;

/// A key on its way to the database.
struct Saving<'a> {
    record: &'a Record<'a>,
    loaded: Loaded,
    row: KeyRow,
    /// The most bytes of a value in one row.
    part_size: usize,
}

/// A field that was given a row, which it may turn out not to get.
struct Claim {
    saving: usize,
    home: Home,
    seat: Seat,
    name: Bytes,
    value: Bytes,
}

#[derive(Default)]
struct Plan<'a> {
    batch: Batch,
    savings: Vec<Saving<'a>>,
    claims: Vec<Claim>,
    /// The primary keys of `claims`.
    claimed: HashSet<(Bytes, Seat)>,
    /// Fields of deleted hashes whose rows another area has. If such a hash was renamed, the
    /// application's `UPDATE` is about to bring those rows along.
    displaced: HashSet<Bytes>,
    before: order::Before,
}

impl Connection {
    pub async fn save(&mut self, commit: &Commit<'_>) -> TableResult<()> {
        let unloaded = commit.records.iter().filter(|r| !self.turn.loaded.contains_key(r.key));
        let unloaded: Vec<_> = unloaded.map(|record| (record.key.clone(), Parts::NONE)).collect();
        self.fetch(&unloaded).await?;
        let before = self.scores_before(commit.records).await?;

        let members = || commit.records.iter().flat_map(|record| record.entry.present());
        let bytes = members().map(|(name, value)| name.len() + value.len()).sum();
        self.allow(allowance(commit.records.len() + members().count(), bytes)).await?;

        let chores = std::mem::take(&mut self.turn.chores);
        let tended: Vec<_> = chores.records().collect();
        let mut plan =
            Plan { displaced: self.displaced(commit.records), before, ..Plan::default() };
        for record in commit.records {
            self.plan(&mut plan, record, Some(commit.version));
        }
        for record in &tended {
            self.plan(&mut plan, record, None);
        }

        let batch = &mut plan.batch;
        for id in chores.forgotten.iter().cloned() {
            batch.add(Op::DropKeys, vec![Cell::Blob(id)]);
        }
        for id in self.turn.edit_ids.drain(..) {
            batch.add(Op::DropEdits, vec![Cell::Int(id)]);
        }
        batch.add(Op::PutState, vec![Cell::text(commit.state), Cell::Int(self.turn.gaps)]);
        for saving in &plan.savings {
            saving.put_key(batch);
        }
        for Saving { loaded, row, .. } in self.carry_out(plan).await? {
            self.key_rows.insert(loaded.id, row);
        }
        for id in &chores.forgotten {
            self.key_rows.remove(id);
        }
        commit.state.clone_into(&mut self.last_state);
        Ok(())
    }

    /// Commits, and gives the keys as they were saved.
    async fn carry_out<'a>(&mut self, plan: Plan<'a>) -> TableResult<Vec<Saving<'a>>> {
        let Plan { batch, mut savings, claims, .. } = plan;
        let mut answers = self.link.run(Batch { commit: claims.is_empty(), ..batch }).await?;
        if claims.is_empty() || answers.commit {
            return Ok(savings);
        }
        let mut batch = Batch { commit: true, ..Batch::default() };
        if answers.rows.get(&Op::PutRows).map_or(0, Vec::len) < claims.len() {
            let read = |mut row| (Home::read(&mut row), Seat::read(&mut row));
            let granted: HashSet<_> = answers.take(Op::PutRows).map(read).collect();
            let mut changed = BTreeSet::new();
            for Claim { saving, home, seat, name, value } in claims {
                if !granted.contains(&(home, seat)) {
                    savings[saving].spill(&mut batch, &name, &value);
                    changed.insert(saving);
                }
            }
            for saving in changed {
                savings[saving].put_key(&mut batch);
            }
        }
        self.link.run(batch).await.and(Ok(savings))
    }

    fn displaced(&self, records: &[Record]) -> HashSet<Bytes> {
        let deleted = records.iter().filter(|r| self.rules.pleasanter && was_deleted(r));
        deleted
            .filter_map(|record| self.turn.loaded.get(record.key))
            .filter(|loaded| loaded.home.is_some() && loaded.row.parked.is_none())
            .flat_map(|loaded| loaded.spilled.iter().cloned())
            .collect()
    }

    /// Plans the save of one key. Without a version it is the sweep's, and a client's save of the
    /// same key, planned before, takes its place.
    fn plan<'a>(&mut self, plan: &mut Plan<'a>, record: &'a Record<'a>, version: Option<Version>) {
        let Some(loaded) = self.turn.loaded.remove(record.key) else { return };
        let Record { entry, change, .. } = record;
        let replaced = change.replaced || entry.kind.is_none();
        let row = self.next_row(record, &loaded, version);
        order::plan(&mut plan.batch, record, &loaded.id, &loaded.row, &plan.before);
        let part_size = self.link.traits().largest_cell.min(LARGEST_VALUE);
        let mut saving = Saving { record, loaded, row, part_size };
        if version.is_none() {
            self.tend(&mut saving, &mut plan.batch);
        }
        saving.row.schedule(self.turn.now, self.policy.retention);
        saving.wipe(&mut plan.batch, replaced, version.is_none());

        let names: BTreeSet<_> = match (replaced, saving.loaded.respill) {
            (true, _) => entry.members.keys().cloned().collect(),
            (false, true) => change.members.iter().chain(&saving.loaded.spilled).cloned().collect(),
            (false, false) => change.members.clone(),
        };
        for name in names {
            self.plan_member(plan, &mut saving, name, replaced);
        }
        if saving.row.version != 0 {
            plan.savings.push(saving);
        }
    }

    fn next_row(&self, record: &Record, loaded: &Loaded, version: Option<Version>) -> KeyRow {
        let (Record { key, entry, change }, old, now) = (record, &loaded.row, self.turn.now);
        let guest = self.rules.pleasanter && loaded.home.is_some();
        let restamped = guest
            && entry.kind == Some(Kind::Hash)
            && !self.rules.is_permanent(key.db(), key.name());
        let kept = !change.replaced && entry.kind.is_some();
        // A hash that the application has emptied by SQL was not renamed.
        let emptied = loaded.latest.is_none()
            && loaded.spilled.is_empty()
            && self.turn.edited.contains_key(*key);
        let deleted = was_deleted(record) && !emptied;
        let inherited = old.flags.inherited && entry.deadline == old.deadline;
        let mut flags = if kept { Flags { inherited, ..old.flags } } else { Flags::default() };
        flags.overflow &= !loaded.respill;
        flags.ordered = order::is_ordered(record, old);
        KeyRow {
            version: version.unwrap_or(old.version),
            kind: entry.kind,
            deadline: entry.deadline,
            len: entry.len,
            head: entry.head,
            field_deadlines: entry.packed_deadlines().into(),
            format: self.policy.format,
            flags,
            written: old.written.max(now + self.turn.offset),
            stamped: restamped.then(|| old.stamped.filter(|_| kept).unwrap_or(now)),
            parked: if guest && deleted { Some(now + PARKING) } else { old.parked },
            tend: old.tend,
        }
    }

    fn tend(&self, saving: &mut Saving, batch: &mut Batch) {
        let (row, now) = (&mut saving.row, self.turn.now);
        row.parked = row.parked.filter(|parked| now <= *parked);
        if let Some(home) = &saving.loaded.home
            && row.restamp_at(self.policy.retention).is_some_and(|time| now > time)
        {
            batch.add(Op::Restamp, home.row([Cell::Int(now + self.turn.offset)]));
            batch.reach += row.len;
            row.stamped = Some(now);
        }
    }

    fn plan_member(&self, plan: &mut Plan, saving: &mut Saving, name: Bytes, replaced: bool) {
        let Saving { record: Record { entry, .. }, loaded, row, .. } = &*saving;
        let value = entry.members.get(&name).cloned().flatten();
        let home = loaded.home.as_ref().filter(|_| entry.kind == Some(Kind::Hash));
        let place = home.and_then(|home| Some((home, Seat::of(self.policy.format, &name)?)));
        let barred = row.parked.is_some_and(|parked| self.turn.now <= parked)
            || replaced && plan.displaced.contains(&name);
        let seated = place.as_ref().is_some_and(|(home, seat)| {
            !barred
                && seat.fits()
                && value.as_deref().is_some_and(|value| value_fits(value, saving.part_size))
                && plan.claimed.insert((home.guid.clone(), seat.clone()))
        });

        if !replaced {
            if let Some((home, seat)) = place.as_ref().filter(|_| !seated) {
                plan.batch.add(Op::DropRows, home.row(seat.cells()));
            }
            let Flags { overflow, split, .. } = loaded.row.flags;
            if overflow && (seated || split || value.is_none()) {
                let ids = [loaded.id.clone(), member_id(&name)];
                plan.batch.add(Op::DropMembers, ids.map(Cell::Blob).into());
            }
        }
        match (value, place) {
            (Some(value), Some((home, seat))) if seated => {
                let rest = [Cell::Text(value.clone()), Cell::Int(self.turn.now + self.turn.offset)];
                plan.batch.add(Op::PutRows, home.row(seat.cells().into_iter().chain(rest)));
                let (saving, home) = (plan.savings.len(), home.clone());
                plan.claims.push(Claim { saving, home, seat, name, value });
            }
            (Some(value), _) => saving.spill(&mut plan.batch, &name, &value),
            (None, _) => {}
        }
    }
}

/// Whether the key may be the source of a `RENAME` in this commit.
fn was_deleted(record: &Record) -> bool {
    record.change.removed || record.change.replaced && record.entry.kind.is_none()
}

impl Saving<'_> {
    /// Removes what does not carry over. The sweep spares rows that are newer than those it saw.
    fn wipe(&self, batch: &mut Batch, replaced: bool, sweeping: bool) {
        let Loaded { id, home, row, surveyed, latest, stale, respill, .. } = &self.loaded;
        let until = match (replaced, surveyed) {
            (false, _) => *stale,
            (true, true) if sweeping || latest.is_none() => *latest,
            (true, _) => Some(END_OF_TIME),
        };
        if let Some((home, until)) = home.as_ref().zip(until) {
            batch.add(Op::WipeRows, home.row([Cell::Int(until)]));
        }
        if *respill || replaced && row.flags.overflow {
            batch.add(Op::WipeMembers, vec![Cell::Blob(id.clone())]);
        }
        batch.reach += if replaced { row.len } else { 0 };
    }

    fn spill(&mut self, batch: &mut Batch, name: &Bytes, value: &Bytes) {
        let parts = value.len().div_ceil(self.part_size).max(1);
        self.row.flags.overflow = true;
        self.row.flags.split |= parts > 1;
        for part in 0..parts {
            let start = part * self.part_size;
            let row = vec![
                Cell::Blob(self.loaded.id.clone()),
                Cell::Blob(member_id(name)),
                Cell::count(part),
                Cell::Blob(if part == 0 { name.clone() } else { Bytes::new() }),
                Cell::Blob(value.slice(start..value.len().min(start + self.part_size))),
            ];
            batch.add(Op::PutMembers, row);
        }
    }

    fn put_key(&self, batch: &mut Batch) {
        let Record { key, entry, .. } = self.record;
        let due = entry.first_member_deadline();
        batch.add(Op::PutKeys, self.row.cells(self.loaded.id.clone(), key, due));
    }
}
