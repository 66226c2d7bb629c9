//! Writing state to Redis, with the commands that a client would have used: keyspace
//! notifications depend on them.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::marker::{CLAIM, DEADLINES, DUE, FENCED, MARKER, Marker, NOTES, READY, TOUCHED};
use super::{Batch, Fault, Replica, malformed, refusal};
use crate::engine::{Change, Entry, Key, Kind, Millis, list_member, list_position};
use crate::protocol::Reply;

#[derive(Default)]
pub struct Copy<'a> {
    pub marker: Marker,
    /// Keys and how they have changed. Without a change, all of the entry is sent.
    pub entries: Vec<(&'a Key, &'a Entry, Option<&'a Change>)>,
    /// Keys for which Redis has other deadlines of fields than these.
    pub deadlines: Vec<(&'a Key, &'a Entry)>,
    /// Keys on which the table now lacks nothing that Redis has.
    pub settled: Vec<&'a Key>,
    /// Keys on which the table lacks what Redis has.
    pub notes: Vec<&'a Key>,
}

impl Replica {
    /// Ends the claim with one transaction. Says whether it ran: it does not if the claim is lost.
    pub async fn copy(&mut self, mut copy: Copy<'_>) -> Result<bool, Fault> {
        let mut batch = Batch::default();
        batch.add(0, &[b"MULTI"]);
        self.write_notes(&mut batch, &copy);
        self.claimed = false;
        let known = copy.marker.databases.clone();
        copy.marker.databases.extend(self.glances.keys().map(Key::db).chain([0]));
        if self.is_sharded() {
            if !self.write_to_shards(&copy).await? {
                return Ok(false);
            }
        } else {
            self.write_data(&mut batch, &copy, &known)?;
        }
        let marker = serde_json::to_vec(&copy.marker).map_err(|_| malformed())?;
        batch.add(0, &[b"SET", MARKER.as_bytes(), &marker]);
        batch.add(0, &[b"HDEL", CLAIM.as_bytes(), b"token"]);
        batch.add(0, &[b"DEL", FENCED.as_bytes()]);
        batch.add(0, &[b"EXEC"]);

        let Some(Reply::Array(replies)) = self.call(batch).await?.pop() else {
            return self.voided(&copy);
        };
        if replies.iter().any(|reply| refusal(reply).is_some()) {
            // As when a key is written past respite at that moment.
            self.disown().await?;
            return Err(Fault::Redis("Redis refused a part of a copy".to_owned()));
        }
        let dues = copy.deadlines.iter().filter_map(|(_, entry)| entry.first_member_deadline());
        self.view.next_due = dues.chain(self.view.next_due).min();
        self.view.marker = copy.marker;
        Ok(true)
    }

    fn before(&self, key: &Key) -> Result<&Entry, Fault> {
        Ok(&self.glances.get(key).ok_or_else(malformed)?.entry)
    }

    fn write_data(
        &self,
        batch: &mut Batch,
        copy: &Copy,
        known: &BTreeSet<u8>,
    ) -> Result<(), Fault> {
        for &(key, entry, change) in &copy.entries {
            write_entry(batch, key, self.before(key)?, entry, change, self.skew);
        }
        let ready = copy.marker.ready_value();
        for &db in &copy.marker.databases {
            // A database that was flushed since the claim must not look whole again.
            let args: [&[u8]; 4] = [b"SET", READY.as_bytes(), ready.as_bytes(), b"XX"];
            batch.add(db, &args[..3 + usize::from(known.contains(&db))]);
        }
        Ok(())
    }

    /// Says whether all was written.
    async fn write_to_shards(&mut self, copy: &Copy<'_>) -> Result<bool, Fault> {
        let mut keys = Vec::new();
        for &(key, entry, change) in &copy.entries {
            let (mut batch, before) = (Batch::for_data(true), self.before(key)?);
            write_entry(&mut batch, key, before, entry, change, self.skew);
            let builds_on_old =
                before.kind == entry.kind && change.is_some_and(|change| !change.replaced);
            keys.extend(
                batch
                    .keyed
                    .filter(|commands| !commands.is_empty())
                    .map(|commands| (builds_on_old, commands)),
            );
        }
        if !copy.notes.is_empty() {
            // First, so that no write can be in Redis without its note.
            self.note(copy.notes.iter().copied(), copy.marker.stamp).await?;
        }
        let Some(shards) = &mut self.shards else { return Ok(false) };
        if shards.copy(&keys, &copy.marker).await? { Ok(true) } else { self.voided(copy) }
    }

    pub(super) async fn note(
        &mut self,
        keys: impl Iterator<Item = &Key>,
        stamp: i64,
    ) -> Result<(), Fault> {
        let mut batch = Batch::default();
        write_note(&mut batch, keys, stamp);
        self.call(batch).await.map(drop)
    }

    /// A Cluster may have a part of a copy that did not end. The table can mend that; without the
    /// table, the part stands.
    fn voided(&self, copy: &Copy) -> Result<bool, Fault> {
        let may_stand = self.is_sharded() && !copy.notes.is_empty() && !copy.entries.is_empty();
        if may_stand { Err(Fault::Retry) } else { Ok(false) }
    }

    /// Takes Redis out of every instance's use until it has caught up from the marker last seen.
    pub async fn disown(&mut self) -> Result<(), Fault> {
        let marker = &mut self.view.marker;
        marker.ready = false;
        let mut batch = Batch::default();
        let json = serde_json::to_vec(marker).map_err(|_| malformed())?;
        batch.add(0, &[b"SET", MARKER.as_bytes(), &json]);
        for &db in marker.databases.iter().filter(|_| self.shards.is_none()) {
            batch.add(db, &[b"SET", READY.as_bytes(), marker.ready_value().as_bytes(), b"XX"]);
        }
        self.call(batch).await.map(drop)
    }

    fn write_notes(&self, batch: &mut Batch, copy: &Copy) {
        write_note(batch, copy.notes.iter().copied(), copy.marker.stamp);
        for (key, entry) in &copy.deadlines {
            write_member_deadlines(batch, key, entry);
        }
        let (mut settled, mut touched) = (Vec::new(), Vec::new());
        for (key, glance) in copy.settled.iter().filter_map(|key| self.glances.get_key_value(*key))
        {
            settled.extend((glance.note > 0).then_some(&key.packed()[..]));
            touched.extend(glance.touched.then_some(&key.packed()[..]));
        }
        batch.add_each(0, "ZREM", NOTES.as_bytes(), &settled);
        batch.add_each(0, "ZREM", TOUCHED.as_bytes(), &touched);
    }
}

fn write_entry(
    batch: &mut Batch,
    key: &Key,
    before: &Entry,
    entry: &Entry,
    change: Option<&Change>,
    skew: Millis,
) {
    let (db, name) = (key.db(), key.name());
    let change = change.filter(|change| !change.replaced && before.kind == entry.kind);
    let mut deadline_in_redis = before.deadline;
    match (entry.kind, change) {
        (Some(Kind::Foreign), _) => {}
        (Some(Kind::List), Some(change)) => write_list(batch, key, entry, change),
        (Some(kind), Some(change)) if kind != Kind::String || change.members.is_empty() => {
            let value = |member| entry.members.get(member).and_then(Option::as_ref);
            let kept = change.members.iter().filter_map(|member| Some((member, value(member)?)));
            write_members(batch, key, kind, kept);
            let removed = change.members.iter().filter(|member| value(*member).is_none());
            let command = match kind {
                Kind::Set => "SREM",
                Kind::SortedSet => "ZREM",
                _ => "HDEL",
            };
            batch.add_each(
                db,
                command,
                name,
                &removed.map(|member| &member[..]).collect::<Vec<_>>(),
            );
        }
        // What Redis has evicted stays out until the key is written whole.
        _ if entry.present().count() < entry.len => return,
        (kind, _) => {
            if kind != Some(Kind::String) {
                batch.add(db, &[b"UNLINK", name]);
            }
            if let Some(kind) = kind {
                write_members(batch, key, kind, entry.present());
            }
            deadline_in_redis = None;
        }
    }
    match entry.deadline {
        same if same == deadline_in_redis => {}
        Some(deadline) => {
            let deadline = deadline.saturating_add(skew).to_string();
            batch.add(db, &[b"PEXPIREAT", name, deadline.as_bytes()]);
        }
        None => {
            batch.add(db, &[b"PERSIST", name]);
        }
    }
}

pub(super) fn write_note<'a>(batch: &mut Batch, keys: impl Iterator<Item = &'a Key>, stamp: i64) {
    let stamp = stamp.to_string();
    let notes: Vec<_> = keys.flat_map(|key| [stamp.as_bytes(), key.packed()]).collect();
    batch.add_each(0, "ZADD", NOTES.as_bytes(), &notes);
}

fn write_members<'a>(
    batch: &mut Batch,
    key: &Key,
    kind: Kind,
    members: impl Iterator<Item = (&'a Bytes, &'a Bytes)>,
) {
    let (command, items): (_, Vec<&[u8]>) = match kind {
        Kind::Hash => ("HSET", members.flat_map(|(name, value)| [&name[..], value]).collect()),
        Kind::SortedSet => ("ZADD", members.flat_map(|(name, score)| [&score[..], name]).collect()),
        Kind::Set => ("SADD", members.map(|(name, _)| &name[..]).collect()),
        Kind::List => ("RPUSH", members.map(|(_, value)| &value[..]).collect()),
        Kind::String | Kind::Foreign => ("SET", members.map(|(_, value)| &value[..]).collect()),
    };
    batch.add_each(key.db(), command, key.name(), &items);
}

/// Redis's list has the old positions. It keeps those that are still in use, and grows around them.
fn write_list(batch: &mut Batch, key: &Key, entry: &Entry, change: &Change) {
    let (db, name, old) = (key.db(), key.name(), &change.positions);
    let new = entry.head..entry.head.saturating_add_unsigned(entry.len as u64);
    let kept = old.start.max(new.start)..old.end.min(new.end);
    let value = |position| entry.members.get(&list_member(position))?.as_deref();
    let text = |number: i64| number.to_string().into_bytes();
    let push = |batch: &mut Batch, command, positions: &mut dyn Iterator<Item = i64>| {
        batch.add_each(db, command, name, &positions.filter_map(value).collect::<Vec<_>>());
    };
    if kept.is_empty() {
        // Pushed first, so that the key and its deadline stay.
        push(batch, "RPUSH", &mut new.clone());
        batch.add(db, &[b"LTRIM", name, &text(old.end - old.start), b"-1"]);
        return;
    }
    let changed = change.members.iter().filter_map(|member| list_position(member));
    let changed: Vec<i64> = changed.filter(|position| kept.contains(position)).collect();
    // `LSET` walks the list, so many of them would take quadratic time.
    if changed.len() > 64 && new.clone().all(|position| value(position).is_some()) {
        push(batch, "RPUSH", &mut new.clone());
        batch.add(db, &[b"LTRIM", name, &text(old.end - old.start), b"-1"]);
        return;
    }
    if kept != *old {
        batch.add(
            db,
            &[b"LTRIM", name, &text(kept.start - old.start), &text(kept.end - old.start - 1)],
        );
    }
    for (position, value) in changed.into_iter().filter_map(|at| Some((at, value(at)?))) {
        batch.add(db, &[b"LSET", name, &text(position - kept.start), value]);
    }
    push(batch, "LPUSH", &mut (new.start..kept.start).rev());
    push(batch, "RPUSH", &mut (kept.end..new.end));
}

fn write_member_deadlines(batch: &mut Batch, key: &Key, entry: &Entry) {
    if let Some(first) = entry.first_member_deadline() {
        batch.add(0, &[b"HSET", DEADLINES.as_bytes(), key.packed(), &entry.packed_deadlines()]);
        batch.add(0, &[b"ZADD", DUE.as_bytes(), first.to_string().as_bytes(), key.packed()]);
    } else {
        batch.add(0, &[b"HDEL", DEADLINES.as_bytes(), key.packed()]);
        batch.add(0, &[b"ZREM", DUE.as_bytes(), key.packed()]);
    }
}
