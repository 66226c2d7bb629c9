//! The end of a turn under the table's lock: commit, then copy.

use std::future::pending;
use std::pin::pin;

use futures_util::future::select;

use super::loose::Rescue;
use super::{Fault, Turn, finish};
use crate::engine::millis;
use crate::store::Mode;
use crate::store::clock::micros;
use crate::store::replica::Marker;
use crate::store::writer::head::{Head, Member};
use crate::store::writer::memory::Fate;
use crate::table::{Commit, TableError};

/// Each key that expires meanwhile can void one try.
const COPY_TRIES: usize = 4;

impl Turn<'_> {
    /// Commits if there is reason to, and then copies to Redis.
    pub(super) async fn save(
        &mut self,
        saved: Option<&Head>,
        started: i64,
        exclusive: bool,
        for_clients: bool,
    ) -> Result<(), Fault> {
        let (shared, lease) = (self.shared, self.shared.settings.lease);
        let changed = self
            .known
            .iter()
            .filter(|(key, known)| finish::record(key, known, &self.keyspace).is_some())
            .count();
        let (base, was_in_use) = (self.head.counter, saved.is_some_and(|saved| !saved.fallen));
        if changed > 0 {
            self.outrank_notes();
            self.head.counter = self.version;
            self.memory.last_version = self.head.counter;
        }
        if !self.head.fallen && self.head.copied != self.head.counter {
            self.head.copied = self.head.counter;
            self.head.stamp = self.marker().map_or(0, |marker| marker.stamp);
        }
        self.describe_self();
        let expiring = !exclusive && self.memory.leased_until - started < micros(lease) / 3 * 2;
        if self.must_commit || expiring || !self.edits.is_empty() || saved != Some(&self.head) {
            self.renew();
            if !exclusive {
                self.pledge();
            }
            let state = serde_json::to_string(&self.head)
                .map_err(|error| TableError::Refused(error.to_string()))?;
            let records: Vec<_> = self
                .known
                .iter()
                .filter_map(|(key, known)| finish::record(key, known, &self.keyspace))
                .collect();
            let commit = Commit { state: &state, version: self.head.counter, records: &records };
            let Some(table) = &mut self.table else { return Ok(()) };
            match table.commit(&commit).await {
                Err(error @ (TableError::Failed(_) | TableError::Refused(_)))
                    if changed > 0 && for_clients =>
                {
                    return self.recover(error, base, was_in_use).await;
                }
                other => other?,
            }
            self.memory.leased_until = started + micros(lease) / 20 * 19;
            shared.metrics.batch_size.record(changed as f64);
        }
        self.note_commit(saved, if for_clients { changed } else { 0 });

        if self.replica.as_ref().is_some_and(|replica| replica.is_claimed()) {
            let copied = self.copy_commit().await;
            if copied != Ok(true) {
                shared.close_gate();
                (self.outcome.uncopied, self.outcome.more) = (true, true);
                self.outcome.fault = copied.err();
            }
        }
        if !self.outcome.uncopied {
            self.memory.answered = self.head.counter;
        }
        self.conclude(self.caches && !self.outcome.uncopied);
        Ok(())
    }

    /// Tries again at once, for clients would otherwise wait for a turn that needs the table again.
    async fn copy_commit(&mut self) -> Result<bool, Fault> {
        let (before, marker) = (self.replica()?.view.marker.clone(), self.next_marker()?);
        for _ in 1..COPY_TRIES {
            if self.copy(marker.clone(), false).await? {
                return Ok(true);
            }
            // A Cluster may have a part of that try.
            if self.replica()?.is_sharded() || !self.look_again(&before).await? {
                return Ok(false);
            }
        }
        self.copy(marker, false).await
    }

    /// After a commit of clients' changes that may or may not have happened.
    async fn recover(
        &mut self,
        error: TableError,
        base: i64,
        was_in_use: bool,
    ) -> Result<(), Fault> {
        self.shared.cache.close();
        let can_rescue = was_in_use && !self.head.fallen && self.replica.is_some();
        let rescue = if can_rescue {
            // An instance that waits for the lock cannot consent.
            let table = self.table.take();
            let unlock = async {
                if let Some(table) = table {
                    drop(table.unlock().await);
                }
                pending().await
            };
            let rescue = self.rescue(base, self.head.counter);
            select(pin!(rescue), pin!(unlock)).await.factor_first().0
        } else {
            self.memory.fate = Some(Fate::Open { base, version: self.head.counter });
            Ok(Rescue::Unknown)
        };
        match rescue {
            Ok(Rescue::Safe) => {
                self.conclude(false);
                self.outcome.standing = Ok(Mode::RedisOnly);
                self.outcome.fault = Some(error.into());
                Ok(())
            }
            Ok(Rescue::Void) => Err(error.into()),
            Ok(Rescue::Unknown) | Err(_) => {
                // Their older touches must not be saved over a commit that has happened.
                let written = self.known.iter().filter(|(_, known)| known.busy);
                written.for_each(|(key, _)| self.shared.cache.remove(key));
                Err(Fault::Unsure(Box::new(error.into())))
            }
        }
    }

    /// Puts what this instance may be doing into its row.
    fn describe_self(&mut self) {
        let memory = &*self.memory;
        let unsettled = memory.written.keys().any(|key| !self.known.contains_key(key));
        let redis = self.identity();
        let member = self.head.members.entry(memory.peers.me.clone()).or_default();
        *member = Member {
            redis,
            reads_redis: !self.head.fallen || unsettled,
            caches: memory.caching,
            ..*member
        };
        if memory.stopping && !memory.caching && !unsettled {
            self.head.members.remove(&memory.peers.me);
        }
    }

    fn renew(&mut self) {
        self.head.revision += 1;
        if let Some(member) = self.head.members.get_mut(&self.memory.peers.me) {
            member.until = self.shared.clock.now() + millis(self.shared.settings.lease);
            member.renewed = self.head.revision;
        }
    }

    /// Others, even those that join later, rely on a row that gives Redis up.
    fn pledge(&mut self) {
        if self.head.members.get(&self.memory.peers.me).is_some_and(|me| !me.reads_redis) {
            self.memory.pledged_epoch = self.head.epoch;
        }
    }

    fn note_commit(&mut self, saved: Option<&Head>, for_clients: usize) {
        let memory = &mut *self.memory;
        memory.pledged_epoch = 0;
        for key in self.known.keys() {
            memory.written.remove(key);
        }
        memory
            .disputed
            .retain(|key| !self.known.contains_key(key) && self.shared.protects(key.name()));
        memory.last_changed = (memory.last_changed + for_clients).min(4096);
        if saved.is_some_and(|saved| saved.epoch > 0 || !saved.fallen)
            && let Some(cause) = &self.outcome.cause
        {
            let news = if self.head.fallen {
                "Sessions are served from the table"
            } else {
                "Sessions are served from Redis again"
            };
            memory.syslog.push((self.head.fallen, format!("{news}: {cause}")));
        }
        let known = memory.head.replace(self.head.clone());
        if known.map(|known| known.counter) != saved.map(|saved| saved.counter) {
            self.shared.changed.send_replace(());
        }
    }

    fn next_marker(&mut self) -> Result<Marker, Fault> {
        let (stamp, epoch, counter, ready) =
            (self.stamp(), self.head.epoch, self.head.counter, !self.head.fallen);
        let replica = self.replica()?;
        let old = Marker { skew: replica.skew, ..replica.view.marker.clone() };
        Ok(match ready {
            true => Marker { stamp, epoch, ready, counter, remnant: 0, catch_up: None, ..old },
            false => Marker {
                stamp,
                epoch,
                ready,
                remnant: if old.age() == 0 { counter } else { old.remnant },
                catch_up: self.catch_up.take().or(old.catch_up),
                ..old
            },
        })
    }
}
