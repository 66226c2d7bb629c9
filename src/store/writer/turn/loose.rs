//! A turn without the table: Redis serves, and notes what the table will have to read back.

use std::time::Duration;

use tokio::time::sleep;

use super::{Agenda, Fault, Outcome, Purpose, Turn, each, serve};
use crate::engine::{Key, Parts, Slot, millis};
use crate::store::clock::micros;
use crate::store::gate::Gate;
use crate::store::replica::{Copy, Glance, Marker, Replica};
use crate::store::writer::head::Head;
use crate::store::writer::memory::Memory;
use crate::store::{Mode, Shared};
use crate::table::Version;

pub async fn without_table(
    shared: &Shared,
    memory: &mut Memory,
    replica: &mut Replica,
    agenda: Agenda<'_>,
) -> Result<Outcome, Fault> {
    let started = shared.clock.uptime();
    let head = memory.head.clone().unwrap_or_default();
    let is_behind = flaw(replica, &head, memory).is_some();
    let beat = memory.beat(!is_behind, is_behind);
    let pending = matches!(agenda, Agenda::Upkeep).then_some(memory.page);
    replica.begin(memory.ask(&head.id, beat), None, pending).await?;
    memory.peers.heard(&replica.view.peers, started);
    // The other may hold the claim until it has this consent.
    if memory.peers.owes_consent() {
        replica.beat(memory.beat(!is_behind, is_behind)).await?;
        memory.peers.heard(&replica.view.peers, started);
    }

    // The others may not have seen what was lost.
    if memory.finds_rollback(&replica.view.marker) && replica.view.marker.ready {
        replica.disown().await?;
    }

    let mut turn = Turn::new(shared, memory, None, Some(replica), head);
    if let Some(objection) = turn.objection() {
        shared.close_gate();
        return Ok(Outcome::new(Err(objection)));
    }
    match agenda {
        Agenda::Jobs(jobs, _) => {
            let wants = serve::wants(jobs, shared.rules());
            turn.serve(jobs, wants).await?;
        }
        Agenda::Upkeep => {
            let due = turn.replica()?.view.due.clone();
            turn.load(each(due, &Parts::NONE), Purpose::Upkeep).await?;
            turn.save_touches().await?;
        }
    }
    if turn.replica()?.is_claimed() && !turn.copy_noted().await? {
        return Err(Fault::Retry);
    }
    turn.conclude(false);
    turn.memory.caching &= !shared.cache.clear();
    turn.open_loosely(started);
    turn.outcome.standing = Ok(Mode::RedisOnly);
    Ok(turn.outcome.clone())
}

/// Why Redis, as last seen, cannot stand in for the table.
fn flaw(replica: &Replica, head: &Head, memory: &Memory) -> Option<&'static str> {
    let marker = &replica.view.marker;
    let epoch = head.epoch.max(memory.pledged_epoch);
    if !marker.ready || marker.epoch < epoch || marker.stamp < memory.floor {
        return Some("Redis is not up to date");
    }
    let is_another = !head.id.is_empty() && replica.identity != head.redis;
    is_another.then_some("Redis has restarted or failed over")
}

/// What became of changes whose commit went unanswered.
pub enum Rescue {
    /// They are in Redis.
    Safe,
    /// They are nowhere.
    Void,
    Unknown,
}

impl Turn<'_> {
    /// Why this instance may not serve from Redis alone.
    fn objection(&self) -> Option<String> {
        let replica = self.replica.as_deref()?;
        if let Some(flaw) = flaw(replica, &self.head, self.memory) {
            return Some(flaw.to_owned());
        }
        let dissenter = self.memory.peers.dissenter(&self.head, &replica.view.peers)?;
        Some(format!("the instance {dissenter} may be serving from the table"))
    }

    async fn copy_noted(&mut self) -> Result<bool, Fault> {
        let stamp = self.stamp();
        let view = self.replica()?.view.clone();
        let epoch = view.marker.epoch + u64::from(self.memory.stray_touch);
        let mut marker = Marker { stamp, epoch, ..view.marker };
        let is_changed = |key| self.keyspace.slot(key).is_some_and(|slot| slot.change.is_some());
        let writes = !self.memory.disputed.is_empty() || self.known.keys().any(is_changed);
        let me = self.memory.peers.me.clone();
        let gone = marker.writes.extract_if(.., |id, _| *id != me && !view.peers.contains_key(id));
        marker.departed = gone.map(|(_, stamp)| stamp).fold(marker.departed, i64::max);
        marker.writes.extend(writes.then_some((me, stamp)));
        // Relayed commands have their notes already.
        for key in std::mem::take(&mut self.memory.disputed) {
            let stamp = self.replica()?.glances.get(&key).map_or(stamp, |glance| glance.note);
            self.memory.written.insert(key, stamp);
        }
        let copied = self.copy(marker, true).await;
        self.memory.stray_touch &= copied != Ok(true);
        if writes && copied == Ok(true) {
            self.memory.last_write = Some((epoch, stamp));
            self.memory.floor = stamp;
        }
        if copied != Ok(false) {
            self.remember(stamp);
        }
        match copied {
            Err(fault) => Err(Fault::Unsure(Box::new(fault))),
            other => other,
        }
    }

    fn open_loosely(&mut self, started: i64) {
        let Some(view) = self.replica.as_ref().map(|replica| &replica.view) else { return };
        self.memory.floor = view.marker.stamp;
        self.memory.backlog = view.notes;
        self.shared.open_gate(Gate {
            until: started + micros(self.shared.settings.lease) / 10 * 9,
            floor: view.marker.stamp,
            epoch: view.marker.epoch,
            touches: false,
            lists: false,
            evicting: view.crowded,
            next_due: view.next_due,
        });
        if !view.peers.is_empty() {
            self.shared.changed.send_replace(());
        }
    }

    /// The commit of `version`, which followed `base`, may or may not have happened. While the
    /// claim holds, the changes can go to Redis with notes, which is right either way. Whoever
    /// took the claim since had the table, and has left word of its counter.
    pub(super) async fn rescue(
        &mut self,
        base: Version,
        version: Version,
    ) -> Result<Rescue, Fault> {
        self.stamp = None;
        let patience = self.shared.clock.now() + millis(self.shared.settings.lease);
        let (before, mut was_voided) = (self.replica()?.view.marker.clone(), false);
        while self.shared.clock.now() < patience {
            let beat = self.memory.beat(true, false);
            let Some(replica) = &mut self.replica else { break };
            replica.beat(beat).await?;
            self.memory.peers.heard(&replica.view.peers, self.shared.clock.uptime());
            let ousted = replica.view.ousted.as_ref().filter(|(token, _)| token == replica.token());
            let (ousted, marker) =
                (ousted.map(|(_, counter)| *counter), replica.view.marker.clone());
            match ousted {
                // A table that is further back comes from a backup.
                Some(counter) if counter <= base => return Ok(Rescue::Void),
                Some(counter) if counter != version => break,
                Some(_) if marker.counter >= version => return Ok(Rescue::Safe),
                // That one has lost the table too, before copying the commit.
                Some(_) if self.objection().is_none() => match self.annul(version).await {
                    Ok(true) => return Ok(Rescue::Void),
                    Ok(false) | Err(Fault::Retry) => {}
                    Err(fault) => return Err(fault),
                },
                Some(_) => {}
                None if marker == before && self.objection().is_none() => {
                    if was_voided && !self.look_again(&before).await? {
                        let is_annulled = self.annul(version).await?;
                        return Ok(if is_annulled { Rescue::Void } else { Rescue::Unknown });
                    }
                    if self.copy_noted().await? {
                        return Ok(Rescue::Safe);
                    }
                    was_voided = true;
                }
                // The claim has gone and left no word, as after a long pause of this process.
                None if marker.stamp != before.stamp => break,
                None => {}
            }
            sleep(Duration::from_millis(3)).await;
        }
        Ok(Rescue::Unknown)
    }

    /// Notes the keys of a commit that Redis lacks, so that Redis's side of them will replace it.
    /// Nobody has read that commit. Says whether this came first.
    async fn annul(&mut self, version: Version) -> Result<bool, Fault> {
        self.replica()?.claim_anew(std::iter::empty()).await?;
        self.stamp = None;
        let stamp = self.stamp();
        let Some(replica) = &mut self.replica else { return Ok(false) };
        let marker = Marker { stamp, ..replica.view.marker.clone() };
        let is_first = marker.counter < version;
        let notes = self.known.keys().filter(|_| is_first).collect();
        Ok(replica.copy(Copy { marker, notes, ..Copy::default() }).await? && is_first)
    }

    /// A key that expires after the claim voids the copy. Says whether it can be sent again.
    pub(super) async fn look_again(&mut self, before: &Marker) -> Result<bool, Fault> {
        let Some(replica) = &mut self.replica else { return Ok(false) };
        match replica.claim(self.known.keys()).await {
            // The key may have expired during this look, and would void the next copy too.
            Err(Fault::Retry) if replica.is_claimed() => {
                replica.claim_anew(self.known.keys()).await?
            }
            other => other?,
        }
        let now = self.shared.clock.now();
        let can_copy = |(key, glance): (&Key, &Glance)| {
            self.keyspace.slot(key).is_none_or(|Slot { entry, change }| {
                let needs_no_base = change.is_none() || entry.complete || entry.is_expired(now);
                needs_no_base || glance.entry.kind.is_some()
            })
        };
        // What has been written since must still look new to the verdicts that are held.
        let is_same = std::mem::replace(&mut replica.view.marker, before.clone()) == *before;
        Ok(is_same && replica.glances.iter().all(can_copy))
    }
}
