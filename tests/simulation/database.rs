//! A database server around the table in memory: a fair lock, time limits and faults.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use parking_lot::Mutex;
use respite::engine::{Key, Parts};
use respite::settings::Settings;
use respite::table::{
    Commit, Database, Locked, Memory, Position, Record, Stored, Swept, Table, TableError,
    TableResult, Traits, Version,
};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tracing::debug;

use crate::world::Condition::{Dead, Frozen, Paused};
use crate::world::{Bug, Host, Place, World};

const HERE: Place = Place::Database;

pub struct Server {
    pub memory: Memory,
    world: Arc<World>,
    lock: Arc<tokio::sync::Mutex<()>>,
    time_limit: Duration,
    /// A holder of the lock that is silent for this long loses its connection.
    silence: Duration,
    /// The next commit that gets no answer, whether it is applied, and whom to tell.
    trap: Mutex<Option<(Cargo, bool, oneshot::Sender<()>)>>,
}

/// What a commit carries.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cargo {
    /// Its instance leaves Redis, or returns to it.
    Switch,
    Keys,
    Lease,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Lock,
    Commit(Cargo),
    Unlock,
    Other,
}

/// Sends a result to the client.
type Answer = Box<dyn FnOnce() + Send>;

/// Runs on the table, or is told why it may not.
type Call = Box<dyn FnOnce(TableResult<&mut dyn Table>) -> Answer + Send>;

impl Server {
    pub fn new(world: &Arc<World>, settings: &Settings, ahead: u64) -> Arc<Self> {
        let clock = world.clone();
        Arc::new(Self {
            memory: Memory::new(settings, Arc::new(move || clock.clock(ahead))).unwrap(),
            world: world.clone(),
            lock: Arc::default(),
            time_limit: settings.database_timeout,
            silence: settings.lease.mul_f64(0.85),
            trap: Mutex::default(),
        })
    }

    /// Waits for a commit, and leaves it unanswered.
    pub async fn swallow_commit(&self) {
        let (tell, sprung) = oneshot::channel();
        let cargo = self.world.pick(&[Cargo::Keys, Cargo::Keys, Cargo::Switch]);
        *self.trap.lock() = Some((cargo, self.world.one_in(2), tell));
        drop(timeout(Duration::from_secs(1), sprung).await);
        *self.trap.lock() = None;
    }

    /// Waits until nobody is in a transaction.
    pub async fn quiet(&self) {
        drop(self.lock.lock().await);
    }

    async fn serve(&self, host: Host, mut calls: mpsc::UnboundedReceiver<(Step, Call)>) {
        let world = &self.world;
        let mut table = self.memory.connect().await.unwrap();
        let (mut held, mut answer) = (None, None::<Answer>);
        loop {
            let exchange = async {
                if let Some(answer) = answer.take() {
                    world.travel(host, HERE).await;
                    answer();
                }
                let call = calls.recv().await;
                world.travel(host, HERE).await;
                call
            };
            let call = match held {
                Some(_) => timeout(self.silence, exchange).await.ok().flatten(),
                None => exchange.await,
            };
            let Some((step, call)) = call else { break };
            if step == Step::Lock && held.is_none() {
                held = timeout(self.time_limit / 2, self.lock.clone().lock_owned()).await.ok();
            }
            world.outlast(Frozen(HERE)).await;
            let refusal = match step {
                Step::Lock if held.is_none() => Some(TableError::Conflict("busy".into())),
                Step::Commit(_) => world.refusal(HERE).map(failed),
                _ => None,
            };
            let trap = self.trap.lock().take_if(|(cargo, ..)| step == Step::Commit(*cargo));
            if let Some((_, apply, tell)) = trap {
                let unsent = call(if apply { Ok(&mut *table) } else { Err(failed("lost")) });
                debug!(host, apply, "the database leaves a commit unanswered");
                _ = tell.send(());
                sleep(self.silence).await;
                drop(unsent);
                break;
            }
            answer = Some(call(refusal.map_or(Ok(&mut *table), Err)));
            held.take_if(|_| step == Step::Unlock);
        }
        // The client learns of the end only if the network lets it.
        drop((table, held));
        world.travel(host, HERE).await;
    }
}

fn failed(cause: &str) -> TableError {
    TableError::Failed(cause.to_owned())
}

/// The table in memory never waits.
fn at_once<T>(call: impl Future<Output = T>) -> T {
    call.now_or_never().unwrap()
}

/// The server as one instance reaches it.
pub struct Route(pub Arc<Server>, pub Host);

#[async_trait]
impl Database for Route {
    async fn connect(&self) -> TableResult<Box<dyn Table>> {
        let (server, host) = (self.0.clone(), self.1);
        match timeout(server.time_limit * 4, server.world.accepts(host, HERE)).await {
            Ok(true) => {}
            Ok(false) => return Err(failed("connection refused")),
            Err(_) => return Err(failed("no answer")),
        }
        let (calls, inbox) = mpsc::unbounded_channel();
        let client = Client { server: server.clone(), host, calls, is_fallen: false };
        tokio::spawn(
            async move { server.world.unless(Dead(HERE), server.serve(host, inbox)).await },
        );
        Ok(Box::new(client))
    }
}

struct Client {
    server: Arc<Server>,
    host: Host,
    calls: mpsc::UnboundedSender<(Step, Call)>,
    /// As of its last commit.
    is_fallen: bool,
}

impl Client {
    async fn call<T: Send + 'static>(
        &self,
        step: Step,
        work: impl FnOnce(&mut dyn Table) -> TableResult<T> + Send + 'static,
    ) -> TableResult<T> {
        self.server.world.outlast(Paused(self.host)).await;
        let (tell, told) = oneshot::channel();
        let call: Call = Box::new(move |table| {
            let result = table.and_then(work);
            Box::new(move || drop(tell.send(result)))
        });
        drop(self.calls.send((step, call)));
        // As with PostgreSQL, where the wait for the lock comes in slices.
        let limit = self.server.time_limit.mul_f64(if step == Step::Lock { 1.25 } else { 1.0 });
        let answer = timeout(limit, told).await.map_err(|_| failed("no answer"))?;
        answer.map_err(|_| failed("the connection was closed"))?
    }
}

fn hide_leases(state: &str, host: Host) -> String {
    let mut state: serde_json::Value = serde_json::from_str(state).unwrap();
    state["members"].as_object_mut().unwrap().retain(|name, _| *name == host.to_string());
    state.to_string()
}

#[async_trait]
impl Table for Client {
    fn traits(&self) -> Traits {
        Traits::SERVER
    }

    async fn lock(&mut self) -> TableResult<Locked> {
        let mut locked = loop {
            match self.call(Step::Lock, |table| at_once(table.lock())).await {
                Err(TableError::Conflict(_)) => {}
                other => break other?,
            }
        };
        if self.server.world.bug == Some(Bug::HiddenLeases) {
            locked.state = locked.state.map(|state| hide_leases(&state, self.host));
        }
        Ok(locked)
    }

    async fn load(&mut self, wants: &[(Key, Parts)]) -> TableResult<Vec<Stored>> {
        let wants = wants.to_vec();
        self.call(Step::Other, move |table| at_once(table.load(&wants))).await
    }

    async fn journal(
        &mut self,
        after: &Position,
        limit: usize,
    ) -> TableResult<Vec<(Position, Key)>> {
        let after = after.clone();
        let mut page = self.call(Step::Other, move |t| at_once(t.journal(&after, limit))).await?;
        if self.server.world.bug == Some(Bug::HiddenTombstones) {
            let wants: Vec<_> = page.iter().map(|(_, key)| (key.clone(), Parts::NONE)).collect();
            let mut stored = self.load(&wants).await?.into_iter();
            page.retain(|_| stored.next().unwrap().entry.kind.is_some());
        }
        Ok(page)
    }

    async fn backlog(&mut self, after: &Position) -> TableResult<u64> {
        let after = after.clone();
        self.call(Step::Other, move |table| at_once(table.backlog(&after))).await
    }

    async fn names(
        &mut self,
        db: u8,
        cursor: u64,
        limit: usize,
    ) -> TableResult<(u64, Vec<(Key, Version)>)> {
        self.call(Step::Other, move |table| at_once(table.names(db, cursor, limit))).await
    }

    async fn survey(
        &mut self,
        after: &str,
        limit: usize,
    ) -> TableResult<(Option<String>, Vec<Key>)> {
        let after = after.to_owned();
        self.call(Step::Other, move |table| at_once(table.survey(&after, limit))).await
    }

    async fn sweep(&mut self, limit: usize, forget_before: Version) -> TableResult<Swept> {
        self.call(Step::Other, move |table| at_once(table.sweep(limit, forget_before))).await
    }

    async fn commit(&mut self, commit: &Commit<'_>) -> TableResult<()> {
        let (state, version, host) = (commit.state.to_owned(), commit.version, self.host);
        let own =
            |record: &Record| (record.key.clone(), record.entry.clone(), record.change.clone());
        let owned: Vec<_> = commit.records.iter().map(own).collect();
        let is_fallen = state.contains(r#""fallen":true"#);
        let step = Step::Commit(match std::mem::replace(&mut self.is_fallen, is_fallen) {
            was_fallen if was_fallen != is_fallen => Cargo::Switch,
            _ if owned.is_empty() => Cargo::Lease,
            _ => Cargo::Keys,
        });
        let save = move |table: &mut dyn Table| {
            let records: Vec<_> =
                owned.iter().map(|(key, entry, change)| Record { key, entry, change }).collect();
            debug!(host, "commit {state}");
            for Record { key, entry, .. } in &records {
                debug!(host, "commit {key:?} {:?} {:?}", entry.members, entry.deadline);
            }
            at_once(table.commit(&Commit { state: &state, version, records: &records }))
        };
        self.call(step, save).await
    }

    async fn unlock(&mut self) -> TableResult<()> {
        self.call(Step::Unlock, |table| at_once(table.unlock())).await
    }

    async fn log(&mut self, warning: bool, message: &str) -> TableResult<()> {
        let message = message.to_owned();
        self.call(Step::Other, move |table| at_once(table.log(warning, &message))).await
    }
}
