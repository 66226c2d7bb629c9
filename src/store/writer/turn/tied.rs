//! A turn under the table's lock, with Redis or without.

use std::time::Duration;

use tokio::time::timeout;

use super::trust::{parse, take_up};
use super::{Agenda, Fault, Outcome, Purpose, Turn, Wants, each, serve};
use crate::engine::{Parts, millis};
use crate::store::clock::micros;
use crate::store::gate::Gate;
use crate::store::replica::Replica;
use crate::store::writer::head::Head;
use crate::store::writer::memory::Memory;
use crate::store::{Mode, Shared};
use crate::table::{Locked, Table, Version};

/// Nobody waits for the lock of a sole instance, so a busy machine need not cost it its connection.
const SILENCE_WHEN_ALONE: Duration = Duration::from_secs(5);

const LONG_WAIT: Duration = Duration::from_millis(100);

/// `distrust` says why Redis must be taken out of use. The caller unlocks the table.
pub async fn with_table<'a>(
    shared: &'a Shared,
    memory: &'a mut Memory,
    table: &'a mut dyn Table,
    mut replica: Option<&'a mut Replica>,
    distrust: Option<&str>,
    mut agenda: Agenda<'_>,
) -> Result<Outcome, Fault> {
    let started = shared.clock.uptime();
    let mut locked = lock(table, replica.as_deref_mut()).await?;
    shared.clock.adjust(locked.now, started);
    let traits = table.traits();
    shared.learn(traits);
    let saved = parse(&locked)?;
    memory.learn_fate(saved.as_ref().map(|saved| saved.counter));
    let head = take_up(shared, memory, saved.clone(), traits.exclusive);
    let absentee = memory.absentee(&head, shared.clock.uptime());
    let is_alone = head.live_members(shared.clock.now()).all(|(id, _)| *id == memory.peers.me);
    table.allow_silence(if is_alone { SILENCE_WHEN_ALONE } else { Duration::ZERO });

    // Others wait for this turn, and a slow Redis may be the cause of the fall.
    let only_follows =
        locked.edits.is_empty() && replica.take_if(|_| memory.must_follow(&head)).is_some();
    let wants = match &mut agenda {
        Agenda::Jobs(jobs, queue) => {
            queue.top_up(jobs);
            serve::wants(jobs, shared.rules())
        }
        Agenda::Upkeep => Default::default(),
    };
    if let Some(replica) = &mut replica {
        let counter = saved.as_ref().map_or(0, |saved| saved.counter);
        let pending = matches!(agenda, Agenda::Upkeep).then_some(memory.page);
        greet(shared, memory, replica, &head, (counter, locked.now), &wants, pending).await?;
    }

    let mut turn = Turn::new(shared, memory, Some(table), replica, head);
    for (key, field) in std::mem::take(&mut locked.edits) {
        turn.edits.entry(key).or_default().push(field);
    }
    turn.outrank_notes();
    let was_fallen = turn.head.fallen;
    turn.assess(&locked, distrust)?;
    turn.head.replays_edits &= !turn.edits.is_empty();
    let is_vouched_for = turn.redis_is_current();
    turn.memory.roll_call.take_if(|call| call.is_optional && is_vouched_for);
    let absentee = absentee.filter(|_| turn.memory.roll_call.is_some());
    turn.steer_cache().await?;
    let gap =
        turn.marker().map(|marker| marker.counter).filter(|counter| *counter < turn.head.counter);
    if let Some(counter) = gap.filter(|_| !turn.head.fallen) {
        if !turn.close_gap(counter).await? {
            turn.fall("Redis lacks recent commits");
        }
        turn.outcome.more = true;
    }
    // A commit that takes Redis out of use carries no client's write: if it went unanswered and
    // Redis served on, that write would later outrank newer ones.
    let is_free = !only_follows && turn.head.fallen == was_fallen && (gap.is_none() || was_fallen);
    let obstacle = turn.obstacle(absentee, only_follows);
    let mut served = false;
    match agenda {
        Agenda::Jobs(list, _) if is_free && obstacle.is_none() => {
            turn.load_edits().await?;
            turn.serve(list, wants).await?;
            turn.count_missed_touches();
            served = true;
        }
        Agenda::Upkeep if is_free && turn.may_work() => turn.upkeep(locked.due).await?,
        _ => turn.outcome.more |= !is_free,
    }
    turn.load_edits().await?;
    turn.outcome.standing = obstacle.map_or_else(|| Ok(turn.mode()), Err);

    turn.save(saved.as_ref(), started, traits.exclusive, served).await?;
    turn.open(started, traits.exclusive);
    Ok(turn.outcome.clone())
}

/// The holder may be waiting for a Redis that hangs. Those in line find that out meanwhile, and
/// not one after the other under the lock.
async fn lock(table: &mut dyn Table, replica: Option<&mut Replica>) -> Result<Locked, Fault> {
    let mut lock = table.lock();
    let Some(replica) = replica else { return Ok(lock.await?) };
    if let Ok(locked) = timeout(LONG_WAIT, &mut lock).await {
        return Ok(locked?);
    }
    let (locked, probed) = tokio::join!(lock, replica.probe());
    let locked = locked?;
    probed.map(|()| locked)
}

/// The heartbeat, and the claim if anything is wanted. `counter` is the table's when it was `locked`.
async fn greet(
    shared: &Shared,
    memory: &mut Memory,
    replica: &mut Replica,
    head: &Head,
    (counter, locked): (Version, Duration),
    wants: &Wants,
    pending: Option<usize>,
) -> Result<(), Fault> {
    let now = shared.clock.now();
    let beat = memory.beat(false, head.fallen);
    let mut ask = memory.ask(&head.id, beat);
    (ask.counter, ask.locked) = (Some(counter.to_string()), millis(locked));
    ask.live = Some(head.live_members(now).map(|(id, _)| (id.clone(), true)).collect());
    ask.holds_up_others = head.members.keys().any(|id| *id != memory.peers.me);
    ask.is_last = memory.stopping && !ask.holds_up_others;
    ask.fence = !shared.cache.is_open(shared.clock.uptime());
    let keys = wants.keys().filter(|key| shared.protects(key.name()) && !shared.cache.has(key));
    replica.begin(ask, (!wants.is_empty()).then(|| keys.cloned().collect()), pending).await?;
    memory.peers.heard(&replica.view.peers, shared.clock.uptime());
    Ok(())
}

impl Turn<'_> {
    fn obstacle(&mut self, absentee: Option<String>, only_follows: bool) -> Option<String> {
        if only_follows {
            self.outcome.is_promising = true;
            return Some("another instance has just taken Redis out of use".to_owned());
        }
        if let Some(id) = absentee {
            self.outcome.is_promising = true;
            return Some(format!("the instance {id} may know of commits that the table has lost"));
        }
        if self.head.stale > 0 && !self.can_settle() {
            return Some("the table comes from a backup, and Redis is down".to_owned());
        }
        let now = self.shared.clock.now();
        let id = self.memory.peers.obstacle(&self.head, now)?;
        self.outcome.is_promising = self.head.live_members(now).any(|(live, _)| live == id);
        Some(format!("the instance {id} may be serving from Redis or from its memory"))
    }

    /// Background work must not change keys that another instance has in its memory, or hide from
    /// it that the table has gone back.
    fn may_work(&self) -> bool {
        let mut others = self.head.live_members(self.shared.clock.now());
        self.memory.roll_call.is_none()
            && !others.any(|(id, member)| member.caches && *id != self.memory.peers.me)
    }

    fn mode(&self) -> Mode {
        match (self.head.fallen, self.can_catch_up()) {
            (false, _) if self.head.stale > 0 || !self.memory.written.is_empty() => {
                Mode::CatchingUp
            }
            (false, _) => Mode::Redis,
            (true, true) => Mode::CatchingUp,
            (true, false) => Mode::Table,
        }
    }

    async fn load_edits(&mut self) -> Result<(), Fault> {
        self.outcome.more |= !self.edits.is_empty();
        self.load(each(self.edits.keys().cloned(), &Parts::All), Purpose::Use).await
    }

    /// Lets workers use the cache and Redis for as long as the lease runs.
    fn open(&mut self, started: i64, exclusive: bool) {
        let shared = self.shared;
        let until = if exclusive {
            started + micros(shared.settings.lease)
        } else {
            self.memory.leased_until
        };
        if !matches!(self.outcome.standing, Ok(Mode::Redis | Mode::Table | Mode::CatchingUp))
            || self.memory.stopping
        {
            shared.cache.close();
            return shared.close_gate();
        }
        if self.caches {
            shared.cache.open_until(until);
        }
        let is_ready = !self.head.fallen && !self.outcome.uncopied;
        let Some(view) = self.replica.as_ref().map(|replica| &replica.view).filter(|_| is_ready)
        else {
            return shared.close_gate();
        };
        self.memory.floor = view.marker.stamp;
        shared.open_gate(Gate {
            until,
            floor: view.marker.stamp,
            epoch: self.head.epoch,
            touches: !self.memory.caching && self.redis_takes_touches() && !view.is_overdue,
            lists: self.redis_lists_all(),
            evicting: view.crowded,
            next_due: view.next_due,
        });
    }
}
