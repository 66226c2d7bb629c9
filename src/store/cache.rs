//! The memory of a sole instance: keys as the writer last saw them, and touches not yet saved.
//!
//! Only the writer fills and empties it. An entry with an unsaved touch is never dropped.

use std::collections::VecDeque;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize};

use bytes::Bytes;
use dashmap::DashMap;
use parking_lot::Mutex;

use super::touch::{self, Touch};
use crate::engine::{Entry, Key, Keyspace, Kind, Millis, Outcome, Parts, Slot, Source, Stop};
use crate::protocol::{Protocol, Reply};
use crate::table::Version;

/// What the maps and allocations take beside the bytes themselves.
const KEY_OVERHEAD: usize = 330;
const MAP_OVERHEAD: usize = 750;
const MEMBER_OVERHEAD: usize = 170;

/// Each range sorts the members, so a sorted set with more than this is quicker to ask for.
const MAX_RANKED: usize = 256;

/// The most keys that may wait to be filled in.
const MAX_WANTED: usize = 2048;

struct Cached {
    entry: Entry,
    /// The reply to `HGETALL`, which is most of what sessions are asked. One copy from one place
    /// is several times quicker than gathering the fields.
    rendered: OnceLock<(Protocol, Box<[u8]>)>,
    version: Version,
    size: usize,
    /// The writer may be changing this key.
    busy: bool,
    used: AtomicBool,
    touches: u32,
    saved_touches: u32,
    queued: bool,
}

impl Cached {
    fn is_unsaved(&self) -> bool {
        self.touches != self.saved_touches
    }

    /// A copy with at least `parts`, if they are here.
    fn part(&self, parts: &Parts) -> Option<Entry> {
        let Entry { kind, deadline, len, head, ref members, .. } = self.entry;
        self.entry.lacks(parts).is_none().then(|| match parts {
            Parts::Members(names) if kind.is_some() && len > names.len() => {
                let member = |name: &Bytes| (name.clone(), members.get(name).cloned().flatten());
                let members = names.iter().map(member).collect();
                Entry { kind, deadline, len, head, members, complete: false, ..Entry::ABSENT }
            }
            _ => self.entry.clone(),
        })
    }
}

/// A key's touches up to some moment.
pub struct Unsaved {
    count: u32,
    pub deadline: Option<Millis>,
    pub fields: Vec<(Bytes, Bytes)>,
}

pub struct Cache {
    entries: DashMap<Key, Cached, foldhash::fast::RandomState>,
    capacity: usize,
    size: AtomicUsize,
    /// Counts the entries stored, so that a reader of several can tell that none came between.
    stored: AtomicUsize,
    /// The uptime until which the entries hold.
    until: AtomicI64,
    /// Touched keys, each with the time by which to save it.
    touched: Mutex<VecDeque<(Millis, Key)>>,
    is_overdue: AtomicBool,
    wanted: Mutex<Vec<(Key, Parts)>>,
}

/// What workers use.
impl Cache {
    pub fn new(capacity: usize) -> Self {
        Self {
            entries: DashMap::default(),
            capacity,
            size: 0.into(),
            stored: 0.into(),
            until: 0.into(),
            touched: Mutex::default(),
            is_overdue: false.into(),
            wanted: Mutex::default(),
        }
    }

    #[inline]
    pub fn is_open(&self, uptime: i64) -> bool {
        uptime < self.until.load(Relaxed)
    }

    /// Answers a command that reads one key, and says whether it could. `is_whole` marks `HGETALL`.
    #[inline]
    pub fn read(
        &self,
        (db, protocol): (u8, Protocol),
        name: &[u8],
        now: Millis,
        is_whole: bool,
        run: impl FnOnce(&dyn Source) -> Outcome,
        out: &mut Vec<u8>,
    ) -> bool {
        let Some(cached) = self.entries.get(&Key::pack(db, name)[..]).filter(|cached| !cached.busy)
        else {
            return false;
        };
        cached.used.store(true, Relaxed);
        let is_lasting = is_whole && !cached.entry.is_expired(now);
        if let Some((_, reply)) =
            cached.rendered.get().filter(|(kept, _)| is_lasting && *kept == protocol)
        {
            out.extend_from_slice(reply);
            return true;
        }
        let start = out.len();
        match run(&OneKey { db, name, now, entry: &cached.entry }) {
            Ok(reply) => reply.write(out, protocol),
            Err(Stop::Error(text)) => Reply::Error(text).write(out, protocol),
            Err(_) => return false,
        }
        if is_lasting && cached.entry.kind == Some(Kind::Hash) {
            cached.rendered.get_or_init(|| (protocol, out[start..].into()));
        }
        true
    }

    /// Copies these keys as they all were at one moment, if it has them.
    pub fn fill(&self, keyspace: &mut Keyspace, wants: Vec<(Key, Parts)>) -> Option<()> {
        let stored = self.stored.load(SeqCst);
        let copy = |(key, parts): (Key, Parts)| {
            let cached = self.entries.get(&key).filter(|cached| !cached.busy)?;
            cached.used.store(true, Relaxed);
            keyspace.insert(key, Slot { entry: cached.part(&parts)?, change: None });
            Some(())
        };
        wants.into_iter().try_for_each(copy).filter(|()| stored == self.stored.load(SeqCst))
    }

    /// Whether Redis may be behind on this key.
    pub fn is_ahead(&self, db: u8, name: &[u8]) -> bool {
        self.entries.get(&Key::pack(db, name)[..]).is_some_and(|cached| cached.is_unsaved())
    }

    /// Applies a touch if it is one, and says so.
    #[inline]
    pub fn touch(&self, db: u8, name: &[u8], touch: Touch, uptime: i64, now: Millis) -> bool {
        let Some(mut guard) = self.entries.get_mut(&Key::pack(db, name)[..]) else { return false };
        let (key, cached) = guard.pair_mut();
        // Checked under the entry's lock, so that `close` and then `clear` miss no touch.
        if cached.busy || !self.is_open(uptime) || (!cached.queued && self.is_overdue.load(Relaxed))
        {
            return false;
        }
        let entry = &mut cached.entry;
        if entry.deadline.is_some_and(|deadline| deadline <= now + touch::MARGIN) {
            return false;
        }
        match touch {
            Touch::Field { name, value, .. } => match entry.members.get_mut(name) {
                Some(Some(old)) if entry.kind == Some(Kind::Hash) && old == value => return true,
                // A value that grows much goes to the writer, which keeps count of the size.
                Some(Some(old)) if entry.kind == Some(Kind::Hash) && value.len() <= 128 => {
                    *old = Bytes::copy_from_slice(value);
                    cached.rendered.take();
                }
                _ => return false,
            },
            Touch::Lifetime(lifetime) => match &mut entry.deadline {
                Some(deadline) if *deadline <= now + lifetime => *deadline = now + lifetime,
                _ => return false,
            },
        }
        cached.touches = cached.touches.wrapping_add(1);
        if !std::mem::replace(&mut cached.queued, true) {
            self.touched.lock().push_back((touch::due(now), key.clone()));
        }
        true
    }

    /// Whether to ask for a key that was missed. A full cache takes few, so that a load larger
    /// than it does not keep the writer busy.
    pub fn admits(&self) -> bool {
        !self.is_full() || fastrand::u8(..) == 0
    }

    pub fn is_full(&self) -> bool {
        self.size() >= self.capacity / 10 * 8
    }

    pub fn want(&self, keys: impl Iterator<Item = (Key, Parts)>) {
        let mut wanted = self.wanted.lock();
        let room = MAX_WANTED.saturating_sub(wanted.len());
        wanted.extend(keys.take(room));
    }
}

/// What the writer uses.
impl Cache {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn size(&self) -> usize {
        self.size.load(Relaxed)
    }

    pub fn open_until(&self, uptime: i64) {
        self.until.store(uptime, Relaxed);
    }

    /// Whether it has stayed in use since it was last empty, even if its time has run out.
    pub fn was_opened(&self) -> bool {
        self.until.load(Relaxed) != 0
    }

    pub fn close(&self) {
        self.open_until(0);
    }

    pub fn take_wanted(&self, limit: usize) -> Vec<(Key, Parts)> {
        let mut wanted = self.wanted.lock();
        let keep = wanted.len().saturating_sub(limit);
        wanted.split_off(keep)
    }

    /// Keys whose touches must be saved by `now`.
    pub fn take_due(&self, now: Millis, limit: usize) -> Vec<Key> {
        let mut touched = self.touched.lock();
        let due = touched.iter().take(limit).take_while(|(due, _)| *due <= now).count();
        let is_overdue = touched.get(due).is_some_and(|(next, _)| *next < now - touch::OVERDUE);
        self.is_overdue.store(is_overdue, Relaxed);
        let keys: Vec<Key> = touched.drain(..due).map(|(_, key)| key).collect();
        drop(touched);
        for mut cached in keys.iter().filter_map(|key| self.entries.get_mut(key)) {
            cached.queued = false;
        }
        keys
    }

    /// The touches to save with a key that is being loaded. `busy` keeps workers off the key.
    pub fn borrow(&self, key: &Key, busy: bool, lazy_fields: &[Bytes]) -> Option<Unsaved> {
        let mut cached = self.entries.get_mut(key)?;
        cached.busy |= busy;
        cached.queued = false;
        let field = |name: &Bytes| Some((name.clone(), cached.entry.members.get(name)?.clone()?));
        cached.is_unsaved().then(|| Unsaved {
            count: cached.touches,
            deadline: cached.entry.deadline,
            fields: lazy_fields.iter().filter_map(field).collect(),
        })
    }

    pub fn has(&self, key: &Key) -> bool {
        self.entries.contains_key(key)
    }

    /// A borrowed key with its touches, and its version, if all of `parts` are cached.
    pub fn recall(&self, key: &Key, parts: &Parts) -> Option<(Entry, Version)> {
        let cached = self.entries.get(key)?;
        Some((cached.part(parts)?, cached.version))
    }

    /// Puts back a key that `take_due` gave, if its touches could not be saved.
    pub fn requeue(&self, key: &Key) {
        self.touched.lock().push_front((0, key.clone()));
    }

    /// Ends a borrowing that changed nothing but to save the touches `saved`.
    pub fn give_back(&self, key: &Key, saved: Option<(&Unsaved, Version)>) {
        let Some(mut cached) = self.entries.get_mut(key) else { return };
        cached.busy = false;
        if let Some((saved, version)) = saved {
            (cached.saved_touches, cached.version) = (saved.count, version);
        }
        if cached.is_unsaved() && !std::mem::replace(&mut cached.queued, true) {
            self.touched.lock().push_front((0, key.clone()));
        }
    }

    /// Ends a borrowing with the key as it now is in both stores. Unless the key was replaced,
    /// members that this slot lacks stay cached.
    pub fn store(&self, key: Key, Slot { mut entry, change }: Slot, version: Version) {
        let old = self.take(&key).filter(|_| !change.is_some_and(|change| change.replaced));
        let mut size = KEY_OVERHEAD + key.name().len();
        match old {
            Some(old) if !entry.complete && old.entry.kind == entry.kind => {
                let newer = std::mem::replace(&mut entry.members, old.entry.members);
                (entry.complete, size) = (old.entry.complete, old.size);
                entry.ends.widen(old.entry.ends);
                for (name, value) in newer {
                    size += member_size((&name, &value));
                    let older = entry.members.insert(name.clone(), value);
                    size = size.saturating_sub(older.map_or(0, |old| member_size((&name, &old))));
                }
            }
            _ if entry.kind.is_none() => {}
            _ => size += MAP_OVERHEAD + entry.members.iter().map(member_size).sum::<usize>(),
        }
        let is_slow = entry.kind == Some(Kind::SortedSet) && entry.members.len() > MAX_RANKED;
        let fits = size <= self.capacity / 3 && !is_slow;
        if fits && entry.kind != Some(Kind::Foreign) && entry.member_deadlines.is_empty() {
            self.size.fetch_add(size, Relaxed);
            let used = true.into();
            let (busy, touches, saved_touches, queued) = (false, 0, 0, false);
            let cached = Cached {
                entry,
                rendered: OnceLock::new(),
                version,
                size,
                busy,
                used,
                touches,
                saved_touches,
                queued,
            };
            self.stored.fetch_add(1, SeqCst);
            self.entries.insert(key, cached);
        }
    }

    /// Drops a key, with any touches.
    pub fn remove(&self, key: &Key) {
        self.take(key);
    }

    pub fn remove_if_saved(&self, key: &Key) {
        if let Some((_, cached)) = self.entries.remove_if(key, |_, cached| !cached.is_unsaved()) {
            self.size.fetch_sub(cached.size, Relaxed);
        }
    }

    fn take(&self, key: &Key) -> Option<Cached> {
        let (_, cached) = self.entries.remove(key)?;
        self.size.fetch_sub(cached.size, Relaxed);
        Some(cached)
    }

    /// Makes room, first from keys that nobody has read since the last time.
    pub fn trim(&self) {
        let goal = self.capacity / 10 * 9;
        for _ in 0..2 {
            if self.size() > self.capacity {
                self.drop_saved(|cached| self.size() > goal && !cached.used.swap(false, Relaxed));
            }
        }
    }

    /// Drops all that is saved, and says whether that was everything.
    pub fn clear(&self) -> bool {
        self.drop_saved(|_| true);
        self.entries.is_empty()
    }

    /// Drops everything, touches too.
    pub fn discard(&self) {
        self.close();
        self.entries.clear();
        self.touched.lock().clear();
        self.size.store(0, Relaxed);
    }

    fn drop_saved(&self, unwanted: impl Fn(&Cached) -> bool) {
        self.entries.retain(|_, cached| {
            let dropped = !cached.is_unsaved() && unwanted(cached);
            if dropped {
                self.size.fetch_sub(cached.size, Relaxed);
            }
            !dropped
        });
    }
}

/// Twice, for it may be rendered too.
fn member_size((name, value): (&Bytes, &Option<Bytes>)) -> usize {
    MEMBER_OVERHEAD + 2 * (name.len() + value.as_ref().map_or(0, Bytes::len))
}

struct OneKey<'a> {
    db: u8,
    name: &'a [u8],
    now: Millis,
    entry: &'a Entry,
}

impl Source for OneKey<'_> {
    fn now(&self) -> Millis {
        self.now
    }

    fn db(&self) -> u8 {
        self.db
    }

    fn entry(&self, name: &[u8]) -> Option<&Entry> {
        (name == self.name).then_some(self.entry)
    }

    fn random(&self, bound: usize) -> usize {
        fastrand::usize(..bound.max(1))
    }
}
