//! Bringing keys into a turn from whichever store is right about them.

use super::judge::{Case, Ruling};
use super::reconcile::{apply_touches, foreign};
use super::{Fault, Known, Purpose, Turn, Wants};
use crate::engine::{Entry, Key, Kind, Parts, Slot, Source};
use crate::store::replica::{DYING, Glance, NEAR};
use crate::table::Stored;

impl Turn<'_> {
    pub(super) async fn load(&mut self, wants: Wants, purpose: Purpose) -> Result<(), Fault> {
        let (mut fresh, mut more) = (Vec::new(), Vec::new());
        for (key, parts) in wants {
            match self.keyspace.slot(&key) {
                Some(slot) => more.extend(slot.entry.lacks(&parts).map(|parts| (key, parts))),
                None if self.shared.protects(key.name()) => fresh.push((key, parts)),
                None => self.keyspace.insert(key, Slot { entry: foreign(), change: None }),
            }
        }
        more.retain(|(key, parts)| !self.recall_more(key, parts));
        if !more.is_empty() {
            let entries = match &mut self.table {
                Some(table) => {
                    table.load(&more).await?.into_iter().map(|stored| stored.entry).collect()
                }
                None => self.replica()?.read(&more).await?,
            };
            for ((key, _), entry) in more.iter().zip(entries) {
                self.keyspace.extend(key, entry);
            }
        }
        if fresh.is_empty() {
            return Ok(());
        }
        self.borrow(&mut fresh, purpose);
        if self.trusts_cache(purpose) {
            fresh.retain(|(key, parts)| !self.recall(key, parts));
        }
        self.claim(&mut fresh).await?;
        if fresh.is_empty() {
            return Ok(());
        }
        if self.table.is_some() {
            return self.load_from_both(fresh, purpose).await;
        }
        let entries = self.replica()?.read(&fresh).await?;
        for ((key, _), entry) in fresh.into_iter().zip(entries) {
            self.admit(key, Slot { entry, change: None });
        }
        Ok(())
    }

    /// Takes the keys over from the cache, and widens what is wanted of them.
    fn borrow(&mut self, fresh: &mut [(Key, Parts)], purpose: Purpose) {
        let lazy_fields = &self.memory.lazy_fields;
        for (key, parts) in fresh {
            let busy = purpose == Purpose::Use;
            let touches = self.shared.cache.borrow(key, busy, lazy_fields);
            let whole = matches!(purpose, Purpose::Compare | Purpose::Overrule)
                || self.head.unsure.max(self.head.stale) > 0
                || self.edits.contains_key(key)
                || (self.table.is_some() && self.memory.written.contains_key(key));
            if whole {
                *parts = Parts::All;
            } else if let Some(touches) = &touches {
                parts.add(Parts::Members(
                    touches.fields.iter().map(|(name, _)| name.clone()).collect(),
                ));
            }
            self.known.insert(key.clone(), Known { busy, touches, ..Known::default() });
        }
    }

    /// Whether what the cache holds is what both stores do, but for its touches.
    fn trusts_cache(&self, purpose: Purpose) -> bool {
        let view = self.replica.as_ref().map(|replica| &replica.view);
        self.caches
            && matches!(purpose, Purpose::Use | Purpose::Upkeep)
            && !self.head.is_unsettled()
            && self.memory.written.is_empty()
            && view.is_none_or(|view| view.notes == 0 && !view.crowded && view.pending.is_empty())
    }

    /// Loads a key from the cache, which spares both stores a read. Says whether it could.
    fn recall(&mut self, key: &Key, parts: &Parts) -> bool {
        let is_glanced =
            self.replica.as_ref().is_some_and(|replica| replica.glances.contains_key(key));
        if is_glanced || self.edits.contains_key(key) || self.memory.suspects.contains(key) {
            return false;
        }
        let recalled = self.shared.cache.recall(key, parts);
        let lasts = |(entry, _): &(Entry, _)| !entry.is_expired(self.keyspace.now() + NEAR);
        let (Some((entry, version)), Some(known)) =
            (recalled.filter(lasts), self.known.get_mut(key))
        else {
            return false;
        };
        (known.version, known.recalled) = (version, true);
        let mut in_redis =
            Entry { kind: entry.kind, len: entry.len, deadline: entry.deadline, ..Entry::ABSENT };
        let mut slot = Slot { entry, change: None };
        if let Some(touches) = &known.touches {
            let fields = touches.fields.iter().filter(|_| in_redis.kind == Some(Kind::Hash));
            slot.changing().members.extend(fields.map(|(name, _)| name.clone()));
            // Redis has some earlier deadline.
            in_redis.deadline = in_redis.deadline.map(|_| 0);
        }
        if let Some(replica) = &mut self.replica {
            replica
                .glances
                .insert(key.clone(), Glance { entry: in_redis, note: 0, touched: false });
        }
        self.keyspace.insert(key.clone(), slot);
        true
    }

    fn recall_more(&mut self, key: &Key, parts: &Parts) -> bool {
        let is_kept = self.known.get(key).is_some_and(|known| known.recalled && known.busy);
        let recalled = is_kept.then(|| self.shared.cache.recall(key, parts)).flatten();
        recalled.map(|(entry, _)| self.keyspace.extend(key, entry)).is_some()
    }

    /// Takes the claim in Redis, and looks there at those keys that are new to it.
    async fn claim(&mut self, fresh: &mut [(Key, Parts)]) -> Result<(), Fault> {
        let Some(replica) = &mut self.replica else { return Ok(()) };
        let keys = fresh.iter().map(|(key, _)| key);
        let unclaimed: Vec<_> = keys.filter(|key| !replica.glances.contains_key(*key)).collect();
        replica.claim(unclaimed.into_iter()).await?;
        for (key, parts) in fresh {
            let Some(Glance { entry, touched, .. }) = replica.glances.get(key) else { continue };
            if *touched {
                parts.add(Parts::Members(self.memory.lazy_fields.iter().cloned().collect()));
            }
            // If it expires before the copy, only all of it can be sent.
            if entry.is_expired(self.keyspace.now() + DYING) {
                *parts = Parts::All;
            }
        }
        Ok(())
    }

    async fn load_from_both(
        &mut self,
        fresh: Vec<(Key, Parts)>,
        purpose: Purpose,
    ) -> Result<(), Fault> {
        let stored = self.table()?.load(&fresh).await?;
        let (mut cases, mut reads) = (Vec::with_capacity(fresh.len()), Vec::new());
        for ((key, _), mut stored) in fresh.into_iter().zip(stored) {
            if stored.entry.is_expired(self.keyspace.now()) {
                stored.entry = Entry::ABSENT;
            }
            let ruling = self.judge(&key, &stored, purpose);
            match ruling {
                Ruling::ReadBack | Ruling::Compare => reads.push((key.clone(), Parts::All)),
                Ruling::Touched => reads.push((key.clone(), self.lazy_parts(&stored.entry))),
                Ruling::Table | Ruling::Resend | Ruling::Drop => {}
            }
            cases.push((key, stored, ruling));
        }
        let read = if reads.is_empty() { Vec::new() } else { self.replica()?.read(&reads).await? };
        let mut read = read.into_iter();
        for (key, stored, ruling) in cases {
            let is_read = matches!(ruling, Ruling::ReadBack | Ruling::Compare | Ruling::Touched);
            let in_redis =
                if is_read { read.next().map(|it| self.storable(&key, it)) } else { None };
            let slot = self.carry_out(&key, stored, ruling, in_redis, purpose);
            // The cache will drop the key, so it must take no touch that this commit lacks.
            if let Some(known) = self.known.get_mut(&key).filter(|it| it.altered && !it.busy) {
                known.touches = self.shared.cache.borrow(&key, true, &self.memory.lazy_fields);
            }
            self.admit(key, slot);
        }
        Ok(())
    }

    fn lazy_parts(&self, entry: &Entry) -> Parts {
        let is_hash = entry.kind == Some(Kind::Hash);
        Parts::Members(self.memory.lazy_fields.iter().filter(|_| is_hash).cloned().collect())
    }

    fn judge(&self, key: &Key, stored: &Stored, purpose: Purpose) -> Ruling {
        let redis = self
            .replica
            .as_ref()
            .and_then(|replica| Some((&replica.view.marker, replica.glances.get(key)?)));
        let case = Case {
            head: &self.head,
            stored,
            redis,
            written: self.memory.written.get(key).copied(),
            edited: stored.edited || self.edits.contains_key(key),
            permanent: self.is_permanent(key),
            purpose,
        };
        case.ruling()
    }

    fn is_permanent(&self, key: &Key) -> bool {
        self.keyspace.rules.is_permanent(key.db(), key.name())
    }

    /// Puts a key into the keyspace, with the touches that the cache has for it.
    pub(super) fn admit(&mut self, key: Key, mut slot: Slot) {
        if let Some(touches) = self.known.get(&key).and_then(|known| known.touches.as_ref()) {
            let fields = touches.fields.iter().map(|(name, value)| (name, value));
            apply_touches(&mut slot, fields, touches.deadline);
        }
        // Redis's own deadlines of fields become respite's, and a whole copy clears them there.
        let glance = self.replica.as_ref().and_then(|replica| replica.glances.get(&key));
        if let Some((glance, known)) = glance.zip(self.known.get_mut(&key)) {
            let is_news = |(name, at)| glance.entry.member_deadlines.get(name) != Some(at);
            let is_from_redis = known.read_back || self.table.is_none();
            known.resend |= is_from_redis && slot.entry.member_deadlines.iter().any(is_news);
        }
        let outlives = self.is_permanent(&key) && slot.entry.deadline.is_some();
        if outlives && slot.entry.kind != Some(Kind::Foreign) {
            slot.changing();
            slot.entry.deadline = None;
        }
        self.keyspace.insert(key, slot);
    }
}
