//! A connection to one store, and its return after a failure.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::Fault;
use super::breaker::Breaker;
use crate::redis::Connector;
use crate::store::replica::Replica;
use crate::store::{Health, Shared};
use crate::table::{Commit, Database, Table, TableError};

const PROBE_INTERVAL: Duration = Duration::from_millis(100);

#[async_trait]
pub trait Opener: Clone + Send + Sync + 'static {
    type Connection: Send + 'static;

    async fn open(&self) -> Result<Self::Connection, Fault>;

    /// Fails unless the store takes writes.
    async fn probe(connection: &mut Self::Connection) -> Result<(), Fault>;
}

#[async_trait]
impl Opener for (Arc<Shared>, Connector) {
    type Connection = Replica;

    async fn open(&self) -> Result<Replica, Fault> {
        Replica::connect(self.0.clone(), self.1.clone()).await
    }

    async fn probe(replica: &mut Replica) -> Result<(), Fault> {
        replica.probe().await
    }
}

#[async_trait]
impl Opener for Arc<dyn Database> {
    type Connection = Box<dyn Table>;

    async fn open(&self) -> Result<Box<dyn Table>, Fault> {
        Ok(self.connect().await?)
    }

    async fn probe(table: &mut Box<dyn Table>) -> Result<(), Fault> {
        let locked = table.lock().await?;
        // A commit would clear the edits, and the writer must be the one to see missing triggers.
        if let Some(state) = locked.state.filter(|_| locked.edits.is_empty() && locked.watched) {
            match table.commit(&Commit { state: &state, version: 1, records: &[] }).await {
                Ok(()) | Err(TableError::Conflict(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(table.unlock().await?)
    }
}

/// What the writer and the task that waits for the store tell each other.
#[derive(Default)]
struct Vigil {
    /// Why the last try failed. `None` if it did not, or is still under way.
    failure: Mutex<Option<String>>,
    /// Nothing else can serve, so there is no time to make sure.
    urgent: AtomicBool,
}

pub struct Backend<O: Opener> {
    opener: O,
    pub connection: Option<O::Connection>,
    /// When the last connection came into use.
    connected: Instant,
    cause: String,
    breaker: Breaker,
    vigil: Arc<Vigil>,
    waiting: JoinSet<O::Connection>,
}

impl<O: Opener> Backend<O> {
    pub fn new(opener: O, recovery_delay: Duration) -> Self {
        Self {
            opener,
            connection: None,
            connected: Instant::now(),
            cause: String::new(),
            breaker: Breaker::new(recovery_delay),
            vigil: Arc::default(),
            waiting: JoinSet::new(),
        }
    }

    pub async fn open(&mut self) -> Result<(), Fault> {
        self.connection = Some(self.opener.open().await?);
        Ok(())
    }

    /// Drops the connection, and waits for a new one in the background.
    pub fn fail(&mut self, cause: String) {
        (self.connection, self.cause, self.vigil) = (None, cause, Arc::default());
        let wait = self.breaker.trip(Instant::now());
        self.waiting = JoinSet::new();
        self.waiting.spawn(await_recovery(self.opener.clone(), wait, self.vigil.clone()));
    }

    /// Takes the new connection if it is there, and says whether it just came.
    pub fn revive(&mut self, urgent: bool) -> bool {
        self.vigil.urgent.store(urgent, Relaxed);
        let Some(Some(Ok(connection))) = self.waiting.join_next().now_or_never() else {
            return false;
        };
        (self.connection, self.connected) = (Some(connection), Instant::now());
        self.breaker.close(self.connected);
        true
    }

    /// Takes the store back within `limit` if only the connection was at fault, as after a pause of
    /// this process. Not if that one was younger than `least_age`: then the store keeps failing.
    pub async fn reconnect(&mut self, limit: Duration, least_age: Duration) {
        let until = Instant::now() + limit;
        if self.connected.elapsed() < least_age {
            return;
        }
        while !self.is_gone() && Instant::now() < until {
            if self.revive(true) {
                return self.breaker.pardon();
            }
            sleep(Duration::from_millis(1)).await;
        }
    }

    /// Whether it has failed and a second try has failed too.
    pub fn is_gone(&self) -> bool {
        self.connection.is_none() && self.vigil.failure.lock().is_some()
    }

    /// Why it is down, or was last.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    pub fn health(&self) -> Health {
        match self.connection {
            Some(_) => Health::Up,
            None => Health::Down(self.vigil.failure.lock().clone().unwrap_or(self.cause.clone())),
        }
    }
}

async fn await_recovery<O: Opener>(opener: O, wait: Duration, vigil: Arc<Vigil>) -> O::Connection {
    loop {
        match stay_well(&opener, wait, &vigil).await {
            Ok(connection) => return connection,
            Err(fault) => *vigil.failure.lock() = Some(fault.to_string()),
        }
        sleep(PROBE_INTERVAL).await;
    }
}

async fn stay_well<O: Opener>(
    opener: &O,
    wait: Duration,
    vigil: &Vigil,
) -> Result<O::Connection, Fault> {
    let mut connection = opener.open().await?;
    let since = Instant::now();
    loop {
        O::probe(&mut connection).await?;
        *vigil.failure.lock() = None;
        if since.elapsed() >= wait || vigil.urgent.load(Relaxed) {
            return Ok(connection);
        }
        sleep(PROBE_INTERVAL.min(wait)).await;
    }
}
