//! The one task of an instance that writes to the stores, and that decides which of them serve.
//!
//! It works in turns. Clients' jobs share a turn, and so a commit. Between their turns, and at
//! every tick, one turn checks both stores and does a step of background work.

mod backend;
mod breaker;
mod fault;
mod head;
mod memory;
mod patience;
mod peers;
mod queue;
mod report;
mod roll_call;
mod thrash;
mod turn;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use backend::Backend;
pub use fault::Fault;
use memory::{Fate, Memory};
use patience::Patience;
use queue::Queue;
use roll_call::RollCall;
pub use turn::Walk;
use turn::{Agenda, Outcome};

use super::clock::micros;
use super::job::{Answer, Job, Task, UNSURE};
use super::replica::{Beat, View};
use super::{Mode, STOPPED, Shared};
use crate::redis::Connector;
use crate::settings::Settings;
use crate::table::{Database, TableError};

/// The application's SQL, and other instances' news, show within this and one turn.
const TICK: Duration = Duration::from_millis(40);

/// The tick while clients wait for another instance.
const QUICK_TICK: Duration = Duration::from_millis(4);

/// After a step of a long job, clients get as much time, up to this, unless they pause for `LULL`.
const CLIENTS_SHARE: Duration = Duration::from_millis(20);
const LULL: Duration = Duration::from_millis(1);

/// The most that starting waits for a catch-up, and stopping for touches to be saved.
const GRACE: Duration = Duration::from_secs(2);

pub struct Writer {
    shared: Arc<Shared>,
    queue: Queue,
    database: Backend<Arc<dyn Database>>,
    redis: Option<Backend<(Arc<Shared>, Connector)>>,
    memory: Memory,
    /// `None` until the start is over.
    mode: Option<Mode>,
    /// Why Redis must be taken out of use, until a commit has done so.
    distrust: Option<String>,
    /// Why the mode is about to change.
    cause: Option<String>,
    patience: Patience,
    /// Since when turns for jobs, and for upkeep, have had to be repeated.
    repeating: [Option<Instant>; 2],
    next_upkeep: Instant,
    /// A stamp of Redis from before the oldest held verdict.
    held_since: Option<i64>,
    /// The last turn took the table's lock, or tried to.
    locked: bool,
    /// The database has just failed, and a new connection may be all that it needs.
    may_reconnect: bool,
}

impl Writer {
    pub(super) fn new(
        shared: Arc<Shared>,
        inbox: mpsc::UnboundedReceiver<Job>,
        database: Arc<dyn Database>,
        seed: u64,
    ) -> Self {
        let delay = shared.settings.recovery_delay;
        Self {
            queue: Queue::new(inbox),
            database: Backend::new(database, delay),
            redis: shared
                .connector
                .clone()
                .map(|connector| Backend::new((shared.clone(), connector), delay)),
            memory: Memory::new(&shared.settings, seed),
            mode: None,
            distrust: None,
            cause: None,
            patience: Patience::default(),
            repeating: [None; 2],
            next_upkeep: Instant::now(),
            held_since: None,
            locked: false,
            may_reconnect: false,
            shared,
        }
    }

    /// Tries both stores. Fails only for what an operator must mend.
    pub async fn start(&mut self) -> anyhow::Result<()> {
        let redis = async { self.redis.as_mut()?.open().await.err() };
        let (database, redis) = tokio::join!(self.database.open(), redis);
        for fault in database.err().into_iter().chain(redis) {
            self.suffer(unless_fatal(fault)?);
        }
        // Clients are waiting, so a long catch-up goes on beside them.
        let deadline = Instant::now() + GRACE.min(self.shared.settings.lease);
        loop {
            let outcome = match self.turn(&mut Vec::new()).await {
                Ok(outcome) => outcome,
                Err(fault) => {
                    Outcome { fault: Some(fault), more: true, ..Outcome::new(Err(self.outage())) }
                }
            };
            let is_settled = outcome.fault.is_none()
                && !outcome.more
                && (outcome.standing.is_ok() || self.is_hopeless());
            if let Some(fault) = outcome.fault {
                self.suffer(unless_fatal(fault)?);
            }
            self.release().await;
            if is_settled || Instant::now() > deadline {
                let cause = outcome.standing.clone().err();
                self.switch_to(outcome.standing.unwrap_or(Mode::Unavailable), cause);
                self.publish_status();
                return Ok(());
            }
            sleep(if outcome.more { Duration::ZERO } else { QUICK_TICK }).await;
        }
    }

    pub async fn run(mut self) {
        let mut clients_until = Instant::now();
        while let Some(mut batch) = self.queue.take_batch(self.next_upkeep).await {
            if let Some(stop) = batch.pop_if(|job| matches!(job.task, Task::Stop)) {
                return self.stop(stop).await;
            }
            if !batch.is_empty() {
                self.work(batch).await;
                self.next_upkeep = self.next_upkeep.max(clients_until.min(Instant::now() + LULL));
            }
            let started = Instant::now();
            if started >= self.next_upkeep {
                self.next_upkeep = started + TICK;
                self.work(Vec::new()).await;
                if self.has_long_job() {
                    clients_until = Instant::now() + started.elapsed().min(CLIENTS_SHARE);
                }
                self.queue.unpark();
                self.write_syslog().await;
                self.publish_status();
            }
        }
    }

    async fn stop(mut self, mut stop: Job) {
        self.memory.stopping = true;
        let deadline = Instant::now() + GRACE;
        self.work(Vec::new()).await;
        while self.has_touches() && Instant::now() < deadline && !self.is_hopeless() {
            self.work(Vec::new()).await;
            sleep(QUICK_TICK).await;
        }
        self.work(Vec::new()).await;
        self.shared.close_gate();
        let head = self.memory.head.clone().unwrap_or_default();
        // After a fall, those who know nothing of it must not be free to serve from Redis.
        if let Some(replica) =
            self.redis.as_mut().and_then(|redis| redis.connection.as_mut()).filter(|_| !head.fallen)
        {
            let beat = Beat { gone: true, loose: false, ..self.memory.beat(false, false) };
            drop(replica.begin(self.memory.ask(&head.id, beat), None, None).await);
        }
        self.queue.fail_all(STOPPED);
        drop(self);
        stop.verdict = Some(Ok(Answer::Done));
        stop.finish();
    }

    /// One turn for these jobs, or for upkeep if there are none, and all that follows from it.
    async fn work(&mut self, mut batch: Vec<Job>) {
        let (started, kind) = (Instant::now(), usize::from(batch.is_empty()));
        let ended = self.turn(&mut batch).await;
        if std::mem::take(&mut self.memory.lost_commits) {
            self.queue.doubt_held(UNSURE);
        }
        let is_waiting = !matches!(ended, Ok(Outcome { standing: Ok(Mode::RedisOnly), .. }));
        if let Some(fate) =
            self.memory.fate.take_if(|fate| !(is_waiting && matches!(fate, Fate::Open { .. })))
        {
            self.queue.meet_fate(fate, UNSURE);
        }
        let mut outcome = match ended {
            Ok(outcome) => outcome,
            Err(fault) => {
                let is_passing = fault.is_passing();
                self.abandon(batch, fault, started, kind);
                self.release().await;
                if is_passing {
                    sleep(Duration::from_millis(1)).await;
                }
                return;
            }
        };
        self.repeating[kind] = None;
        if let Some(fault) = outcome.fault.take() {
            self.suffer(fault);
        }
        self.cause = outcome.cause.or(self.cause.take());
        let mut refusal = None;
        match outcome.standing {
            Ok(mode) if !outcome.uncopied => {
                self.patience = Patience::default();
                let cause = self.cause.take();
                self.switch_to(mode, cause);
                // A write without the table may have replaced what was held.
                let stamps = self.held_since.take().zip(self.view());
                let is_outrun =
                    stamps.is_some_and(|(since, view)| view.marker.last_write() > since);
                if mode == Mode::RedisOnly || is_outrun {
                    self.queue.doubt_held(UNSURE);
                }
                self.queue.release_held();
            }
            Ok(_) => {
                self.held_since = self
                    .held_since
                    .or(self.view().map(|view| view.marker.stamp))
                    .or(Some(self.memory.floor))
            }
            Err(cause) => refusal = self.stall(started, outcome.is_promising, cause),
        }
        self.queue.finish(batch, outcome.uncopied);
        if outcome.more {
            self.next_upkeep = Instant::now();
        }
        if let Some(refusal) = refusal {
            self.queue.fail_all(&refusal);
        }
        self.release().await;
    }

    async fn turn(&mut self, batch: &mut Vec<Job>) -> Result<Outcome, Fault> {
        let epoch = self.memory.head.as_ref().map_or(0, |head| head.epoch);
        if let Some((_, cause)) =
            self.shared.suspicion.lock().take().filter(|(sent_in, _)| *sent_in >= epoch)
        {
            self.distrust.get_or_insert(cause);
            self.memory.stray_touch = true;
        }
        self.revive_stores().await;
        let outage = self.outage();
        let absence = self.usual_cause(Mode::Table);
        let mut replica = self.redis.as_mut().and_then(|redis| redis.connection.as_mut());
        let (shared, memory) = (&*self.shared, &mut self.memory);
        if let Some(replica) = &mut replica {
            replica.prepare_turn();
        }
        let agenda = match batch.is_empty() {
            true => Agenda::Upkeep,
            false => Agenda::Jobs(batch, &mut self.queue),
        };
        match (&mut self.database.connection, replica) {
            (Some(table), replica) => {
                self.locked = true;
                let distrust =
                    if replica.is_none() { Some(&absence) } else { self.distrust.as_ref() };
                let outcome = turn::with_table(
                    shared,
                    memory,
                    &mut **table,
                    replica,
                    distrust.map(String::as_str),
                    agenda,
                )
                .await?;
                (self.distrust, self.memory.stray_touch) = (None, false);
                Ok(outcome)
            }
            (None, Some(replica)) => {
                let mut outcome = turn::without_table(shared, memory, replica, agenda).await?;
                outcome.standing =
                    outcome.standing.map_err(|objection| format!("{outage}, and {objection}"));
                Ok(outcome)
            }
            (None, None) => Ok(Outcome::new(Err(outage))),
        }
    }

    /// Takes back the stores that are well again.
    async fn revive_stores(&mut self) {
        let was_down = self.database.connection.is_none();
        if std::mem::take(&mut self.may_reconnect) {
            let Settings { database_timeout, lease, .. } = *self.shared.settings;
            self.database.reconnect(database_timeout / 10, lease / 2).await;
        }
        // With nothing else to serve from, a store is used as soon as it answers.
        let is_unavailable = self.mode == Some(Mode::Unavailable);
        let has_replica = self.redis.as_ref().is_some_and(|redis| redis.connection.is_some());
        let is_fallen = self.memory.head.as_ref().is_some_and(|head| head.fallen);
        self.database
            .revive(is_unavailable || self.patience.is_stuck() || !has_replica || is_fallen);
        let is_back = was_down && self.database.connection.is_some();
        if is_back && self.redis.is_some() {
            let until = self.shared.clock.uptime() + micros(self.shared.settings.lease);
            let is_pending = self.memory.roll_call.as_ref().is_some_and(|call| !call.is_optional);
            let is_optional = !(is_unavailable || is_fallen || is_pending);
            self.memory.roll_call =
                Some(RollCall::new(until, self.memory.head.as_ref(), is_optional));
        }
        let is_urgent = is_unavailable || self.database.connection.is_none();
        if self.redis.as_mut().is_some_and(|redis| redis.revive(is_urgent)) {
            // It may have keys that were cached as missing.
            self.shared.cache.clear();
            self.memory.peers.redis_returned(self.shared.clock.uptime());
        }
    }

    /// Frees the table's lock. Clients have their answers by now.
    async fn release(&mut self) {
        if std::mem::take(&mut self.locked)
            && let Some(table) = &mut self.database.connection
            && let Err(error) = table.unlock().await
        {
            self.suffer(error.into());
        }
    }

    fn abandon(&mut self, batch: Vec<Job>, fault: Fault, started: Instant, kind: usize) {
        let settings = &self.shared.settings;
        let repeated = self.repeating[kind].get_or_insert(started).elapsed();
        let is_conflict = matches!(fault, Fault::Table(TableError::Conflict(_)));
        let (fault, is_unsure) = match fault {
            Fault::Unsure(fault) => (*fault, true),
            Fault::Table(TableError::Conflict(cause)) if repeated > settings.database_timeout => {
                (TableError::Failed(cause).into(), false)
            }
            Fault::Retry if repeated > 4 * settings.lease => {
                (Fault::Redis(Fault::Retry.to_string()), false)
            }
            other => (other, false),
        };
        let redis_failed = matches!(fault, Fault::Redis(_) | Fault::OtherStore);
        let spoiled =
            |job: &Job| (is_unsure && job.writes()) || (job.sent.is_some() && redis_failed);
        if is_unsure && !redis_failed && matches!(self.memory.fate, Some(Fate::Open { .. })) {
            self.queue.await_fate(batch);
        } else {
            self.queue.undo(batch, spoiled, &format!("{UNSURE}: {fault}"));
        }
        if !fault.is_passing() {
            self.repeating = [None; 2];
            self.patience.lose_turn(started, settings);
        }
        self.suffer(fault);
        self.may_reconnect &= !is_conflict;
    }

    /// Takes a store that has failed out of use.
    fn suffer(&mut self, fault: Fault) {
        self.next_upkeep = self.next_upkeep.min(Instant::now() + Duration::from_millis(1));
        match fault {
            Fault::Retry | Fault::Table(TableError::Conflict(_)) => return,
            Fault::Unsure(fault) => return self.suffer(*fault),
            Fault::Table(error) => {
                self.shared.cache.close();
                self.database.fail(error.to_string());
                self.may_reconnect = true;
            }
            Fault::Redis(_) | Fault::OtherStore => {
                self.redis.iter_mut().for_each(|redis| redis.fail(fault.to_string()));
            }
        }
        self.patience.lose_store();
        self.shared.close_gate();
    }

    /// Clients wait while there is hope of serving them soon. After that they get this error.
    fn stall(&mut self, started: Instant, is_promising: bool, cause: String) -> Option<String> {
        let is_over = self.patience.runs_out(started, is_promising, &self.shared.settings);
        if !is_over && !self.is_hopeless() {
            self.next_upkeep = self.next_upkeep.min(Instant::now() + QUICK_TICK);
            return None;
        }
        let refusal = format!("ERR respite cannot serve: {cause}");
        self.switch_to(Mode::Unavailable, Some(cause));
        Some(refusal)
    }

    /// Whether one step of background work follows another, as through all keys.
    fn has_long_job(&self) -> bool {
        let is_adopting = self.memory.head.as_ref().is_some_and(|head| head.adoption.is_some());
        self.mode == Some(Mode::CatchingUp) || (is_adopting && self.mode == Some(Mode::Redis))
    }

    /// Whether the cache or Redis may have touches that this instance is to save.
    fn has_touches(&self) -> bool {
        let in_redis = self.view().is_some_and(|view| view.touches > 0);
        self.memory.caching || (in_redis && self.mode == Some(Mode::Redis))
    }

    fn view(&self) -> Option<&View> {
        Some(&self.redis.as_ref()?.connection.as_ref()?.view)
    }

    fn is_hopeless(&self) -> bool {
        self.database.is_gone() && self.redis.as_ref().is_none_or(Backend::is_gone)
    }

    fn outage(&self) -> String {
        let database = format!("the database is down ({})", self.database.cause());
        match self.redis.as_ref().filter(|redis| redis.connection.is_none()) {
            Some(redis) => format!("{database}, and so is Redis ({})", redis.cause()),
            None => database,
        }
    }
}

fn unless_fatal(fault: Fault) -> Result<Fault, Fault> {
    match fault {
        Fault::Table(TableError::Refused(_)) | Fault::OtherStore => Err(fault),
        passing => Ok(passing),
    }
}
