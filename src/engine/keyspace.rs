//! The loaded keys, and the record of what commands have changed in them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;

use super::{
    Area, Entry, FieldFormat, Key, Kind, Millis, Outcome, Parts, Stop, Value, Want, is_hidden,
};

static ABSENT: Entry = Entry::ABSENT;

/// The settings that change what commands do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rules {
    pub format: FieldFormat,
    /// The table is Pleasanter's, where sessions named `@...` never expire.
    pub pleasanter: bool,
    /// How long one run of a script may take.
    pub script_time: Duration,
    /// How many bytes a script may hold, and how many it may write.
    pub script_memory: usize,
    /// How long `APPEND` and `SETRANGE` may make a string.
    pub string_length: usize,
    /// The most bytes that the table takes for a name, or for the deadlines of one hash's fields.
    pub name_length: usize,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            format: FieldFormat::default(),
            pleasanter: false,
            script_time: Duration::from_secs(1),
            script_memory: 256 << 20,
            string_length: 512 << 20,
            name_length: usize::MAX,
        }
    }
}

impl Rules {
    pub fn is_permanent(self, db: u8, name: &[u8]) -> bool {
        self.pleasanter && db == 0 && Area::of(name).0.starts_with(b"@")
    }

    /// Refuses a name, or the deadlines of a hash's fields, of this many bytes.
    pub fn admit(self, length: usize) -> Outcome<()> {
        let limit = self.name_length;
        (length <= limit).ok_or_else(|| {
            Stop::Error(
                format!(
                    "ERR respite: a name, or all names of a hash's fields with deadlines, may take \
                     {limit} bytes: raise the database's max_allowed_packet"
                )
                .into(),
            )
        })
    }
}

/// Where a reading command finds its keys.
pub trait Source {
    fn now(&self) -> Millis;

    fn db(&self) -> u8;

    fn entry(&self, name: &[u8]) -> Option<&Entry>;

    /// A number below `bound`, which must not be 0.
    fn random(&self, bound: usize) -> usize;

    /// A key of any type.
    fn any<'a>(&'a self, name: &'a [u8]) -> Outcome<Value<'a>> {
        let db = self.db();
        match self.entry(name) {
            None => Err(Stop::missing(db, name, Parts::NONE)),
            Some(entry) if entry.kind == Some(Kind::Foreign) => Err(Stop::Unsupported),
            Some(entry) if entry.is_expired(self.now()) => Ok(Value { db, name, entry: &ABSENT }),
            Some(entry) => Ok(Value { db, name, entry }),
        }
    }

    /// A key that must be of `kind` or not exist.
    fn typed<'a>(&'a self, name: &'a [u8], kind: Kind) -> Outcome<Value<'a>> {
        let value = self.any(name)?;
        if value.entry.kind.is_some_and(|actual| actual != kind) {
            return Err(Stop::WRONG_TYPE);
        }
        Ok(value)
    }
}

/// How an entry differs from what was loaded. Its deadlines may differ in any change.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Change {
    /// Nothing that was loaded remains, and the entry is complete.
    pub replaced: bool,
    /// The key existed and was removed, though it may have been created again since.
    pub removed: bool,
    /// The members that were set or removed, unless `replaced`.
    pub members: BTreeSet<Bytes>,
    /// The positions that a list had when it was loaded.
    pub positions: Range<i64>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Slot {
    pub entry: Entry,
    pub change: Option<Change>,
}

impl Slot {
    /// The record of changes, opened if this is the first.
    pub fn changing(&mut self) -> &mut Change {
        let Entry { head, len, .. } = self.entry;
        let positions = head..head.saturating_add_unsigned(len as u64);
        self.change.get_or_insert_with(|| Change { positions, ..Change::default() })
    }

    pub fn replace(&mut self, entry: Entry) {
        let removes = self.entry.kind.is_some() && entry.kind.is_none();
        let change = self.changing();
        *change =
            Change { replaced: true, removed: change.removed || removes, ..Change::default() };
        self.entry = entry;
    }

    /// Sets or removes a member. `existed` says whether it was there, for it may not be loaded.
    pub fn put(&mut self, name: Bytes, value: Option<Bytes>, existed: bool) {
        let change = self.changing();
        if !change.replaced {
            change.members.insert(name.clone());
        }
        let entry = &mut self.entry;
        entry.len = (entry.len + usize::from(value.is_some())).saturating_sub(existed.into());
        if value.is_none() {
            entry.member_deadlines.remove(&name);
        }
        if value.is_none() && entry.complete {
            entry.members.remove(&name);
        } else {
            entry.members.insert(name, value);
        }
        if entry.len == 0 {
            self.replace(Entry::ABSENT);
        }
    }

    /// Treats an expired key as absent, leaving its rows to the sweeper, and drops expired fields.
    fn expire(&mut self, now: Millis) {
        if self.entry.is_expired(now) {
            self.entry = Entry::ABSENT;
            if self.change.is_some() {
                self.replace(Entry::ABSENT);
            }
        }
        let expired = self.entry.member_deadlines.iter().filter(|(_, deadline)| now > **deadline);
        for name in expired.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.put(name, None, true);
        }
    }
}

/// A command reads all that it needs before its first change, or runs in [`Keyspace::atomically`].
#[derive(Debug)]
pub struct Keyspace {
    now: Millis,
    pub db: u8,
    pub rules: Rules,
    /// Channels and messages to publish once the changes are safe.
    pub publications: Vec<(Bytes, Bytes)>,
    slots: BTreeMap<Key, Slot>,
    names: BTreeMap<u8, Vec<Key>>,
    /// The keys as they were before the running atomic step changed them.
    undo: Option<BTreeMap<Key, Slot>>,
    rng: parking_lot::Mutex<fastrand::Rng>,
}

impl Source for Keyspace {
    fn now(&self) -> Millis {
        self.now
    }

    fn db(&self) -> u8 {
        self.db
    }

    fn entry(&self, name: &[u8]) -> Option<&Entry> {
        self.slots.get(&Key::pack(self.db, name)[..]).map(|slot| &slot.entry)
    }

    fn random(&self, bound: usize) -> usize {
        self.rng.lock().usize(..bound.max(1))
    }
}

/// What the caller uses to fill the keyspace and to collect the changes.
impl Keyspace {
    pub fn new(now: Millis, rules: Rules, seed: u64) -> Self {
        Self {
            now,
            db: 0,
            rules,
            publications: Vec::new(),
            slots: BTreeMap::new(),
            names: BTreeMap::new(),
            undo: None,
            rng: fastrand::Rng::with_seed(seed).into(),
        }
    }

    pub fn slot(&self, key: &Key) -> Option<&Slot> {
        self.slots.get(key)
    }

    pub fn slot_mut(&mut self, key: &Key) -> Option<&mut Slot> {
        self.slots.get_mut(key)
    }

    pub fn insert(&mut self, key: Key, mut slot: Slot) {
        slot.expire(self.now);
        self.slots.insert(key, slot);
    }

    /// Adds more members of a key as the store has them. What commands have changed stays.
    pub fn extend(&mut self, key: &Key, stored: Entry) {
        let Some(Slot { entry, .. }) = self.slots.get_mut(key).filter(|slot| !slot.entry.complete)
        else {
            return;
        };
        for (name, value) in stored.members {
            entry.members.entry(name).or_insert(value);
        }
        entry.complete = stored.complete;
        entry.ends.widen(stored.ends);
    }

    pub fn insert_names(&mut self, db: u8, keys: Vec<Key>) {
        self.names.insert(db, keys);
    }

    pub fn has_names(&self, db: u8) -> bool {
        self.names.contains_key(&db)
    }

    pub fn into_slots(self) -> BTreeMap<Key, Slot> {
        self.slots
    }
}

/// What commands use. Each works on the selected database.
impl Keyspace {
    /// Runs several steps, and takes all of them back if one stops for data or for Redis.
    pub fn atomically<T>(&mut self, steps: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        self.all_or_nothing(|keyspace| match steps(keyspace) {
            Err(Stop::Error(text)) => Ok(Err(Stop::Error(text))),
            outcome => outcome.map(Ok),
        })?
    }

    /// Runs several steps, and takes all of them back if they stop for any reason.
    pub fn all_or_nothing<T>(&mut self, steps: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        let (db, published) = (self.db, self.publications.len());
        let outer = self.undo.replace(BTreeMap::new());
        let outcome = steps(self);
        let undo = std::mem::replace(&mut self.undo, outer).unwrap_or_default();
        if outcome.is_err() {
            self.slots.extend(undo);
            self.publications.truncate(published);
            self.db = db;
        } else if let Some(outer) = &mut self.undo {
            for (key, slot) in undo {
                outer.entry(key).or_insert(slot);
            }
        }
        outcome
    }

    /// Runs a step in another database.
    pub fn in_db<T>(&mut self, db: u8, step: impl FnOnce(&mut Self) -> T) -> T {
        let selected = std::mem::replace(&mut self.db, db);
        let result = step(self);
        self.db = selected;
        result
    }

    /// The names of the keys that exist, in order.
    pub fn names(&self) -> Outcome<Vec<Bytes>> {
        let stored = self.names.get(&self.db).ok_or(Stop::Missing(vec![Want::Names(self.db)]))?;
        let unloaded = stored.iter().filter(|key| !self.slots.contains_key(*key));
        let loaded = self
            .slots
            .iter()
            .filter(|(key, slot)| key.db() == self.db && slot.entry.kind.is_some());
        let keys = unloaded.chain(loaded.map(|(key, _)| key)).filter(|key| !is_hidden(key.name()));
        Ok(keys.map(|key| key.packed().slice(1..)).collect::<BTreeSet<_>>().into_iter().collect())
    }

    /// Replaces a key of any type with a complete entry.
    pub fn replace(&mut self, name: &[u8], mut entry: Entry) -> Outcome<()> {
        if self.rules.is_permanent(self.db, name) {
            entry.deadline = None;
        }
        self.edit(name)?.replace(entry);
        Ok(())
    }

    /// Removes a key, and says whether it existed.
    pub fn delete(&mut self, name: &[u8]) -> Outcome<bool> {
        let existed = self.any(name)?.exists();
        if existed {
            self.replace(name, Entry::ABSENT)?;
        }
        Ok(existed)
    }

    /// Sets a member, creating the key if need be, and says whether the member is new.
    /// The member keeps its deadline.
    pub fn set_member(
        &mut self,
        name: &[u8],
        kind: Kind,
        member: &[u8],
        value: Bytes,
    ) -> Outcome<bool> {
        let existed = self.typed(name, kind)?.member(member)?.is_some();
        self.create(name, kind)?.put(Bytes::copy_from_slice(member), Some(value), existed);
        Ok(!existed)
    }

    /// Removes a member, and the key with its last one, and says whether the member existed.
    pub fn remove_member(&mut self, name: &[u8], kind: Kind, member: &[u8]) -> Outcome<bool> {
        let existed = self.typed(name, kind)?.member(member)?.is_some();
        if existed {
            self.edit(name)?.put(Bytes::copy_from_slice(member), None, true);
        }
        Ok(existed)
    }

    /// Sets or clears the deadline of a key that exists. One that has come deletes the key.
    pub fn set_deadline(&mut self, name: &[u8], deadline: Option<Millis>) -> Outcome<()> {
        let value = self.any(name)?;
        if deadline.is_some_and(|deadline| deadline <= self.now) {
            self.delete(name)?;
        } else if value.exists() && !self.rules.is_permanent(self.db, name) {
            self.edit(name)?.entry.deadline = deadline;
        }
        Ok(())
    }

    /// A key of `kind` to change directly, created empty if need be. The caller must add a member.
    pub fn create(&mut self, name: &[u8], kind: Kind) -> Outcome<&mut Slot> {
        let exists = self.typed(name, kind)?.exists();
        let slot = self.edit(name)?;
        if !exists {
            slot.replace(Entry { kind: Some(kind), ..Entry::ABSENT });
        }
        Ok(slot)
    }

    /// A key to change directly. From here on it counts as changed.
    pub fn edit(&mut self, name: &[u8]) -> Outcome<&mut Slot> {
        self.any(name)?;
        self.open(name)
    }

    /// Removes a key, even one of a type that only Redis knows.
    pub fn discard(&mut self, name: &[u8]) -> Outcome<()> {
        self.open(name).map(|slot| slot.replace(Entry::ABSENT))
    }

    fn open(&mut self, name: &[u8]) -> Outcome<&mut Slot> {
        let packed = Key::pack(self.db, name);
        let missing = || Stop::missing(self.db, name, Parts::NONE);
        let slot = self.slots.get_mut(&packed[..]).ok_or_else(missing)?;
        if let Some(undo) = self.undo.as_mut().filter(|undo| !undo.contains_key(&packed[..])) {
            undo.insert(Key::new(self.db, name), slot.clone());
        }
        slot.changing();
        Ok(slot)
    }
}
