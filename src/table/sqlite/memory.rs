//! A database in memory whose calls run inline, for simulations on a paused clock.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use rusqlite::Connection;

use super::calls;
use crate::settings::Settings;
use crate::table::connection::Policy;
use crate::table::link::{Batch, Link, Opening, Row};
use crate::table::{Database, Table, TableError, TableResult, Traits};

const TABLES: [&str; 5] =
    ["Sessions", "respite_store", "respite_keys", "respite_members", "respite_edits"];

/// The time since 1970.
pub type Clock = Arc<dyn Fn() -> Duration + Send + Sync>;

/// Clones share the contents. `lock` never waits: it takes the lock from whoever holds it, whose
/// calls then fail. The caller decides whose turn it is.
#[derive(Clone)]
pub struct Memory {
    shared: Arc<Mutex<Shared>>,
    clock: Clock,
    policy: Policy,
}

struct Shared {
    db: Connection,
    /// Counts the times that the lock has changed hands.
    turn: u64,
}

impl Shared {
    fn end_turn(&mut self) -> TableResult<()> {
        self.turn += 1;
        calls::unlock(&self.db)
    }
}

/// The committed contents at one moment.
#[derive(Debug, Clone)]
pub struct Snapshot(Vec<Vec<Row>>);

impl Memory {
    pub fn new(settings: &Settings, clock: Clock) -> TableResult<Self> {
        let db = Connection::open_in_memory()?;
        calls::prepare(&db)?;
        let shared = Arc::new(Mutex::new(Shared { db, turn: 0 }));
        Ok(Self { shared, clock, policy: Policy::new(settings) })
    }

    pub fn snapshot(&self) -> TableResult<Snapshot> {
        let shared = self.shared.lock();
        let dump = |table| calls::query(&shared.db, &format!("SELECT * FROM {table}"), &[]);
        TABLES.iter().map(dump).collect::<Result<_, _>>().map(Snapshot)
    }

    /// Goes back to a snapshot. Whoever holds the lock loses it.
    pub fn restore(&self, snapshot: &Snapshot) -> TableResult<()> {
        let mut shared = self.shared.lock();
        shared.end_turn()?;
        for (table, rows) in TABLES.iter().zip(&snapshot.0) {
            calls::query(&shared.db, &format!("DELETE FROM {table}"), &[])?;
            for row in rows {
                let marks = vec!["?"; row.len()].join(", ");
                calls::query(&shared.db, &format!("INSERT INTO {table} VALUES ({marks})"), row)?;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Database for Memory {
    async fn connect(&self) -> TableResult<Box<dyn Table>> {
        self.policy.connection(Box::new(MemoryLink { memory: self.clone(), turn: None }))
    }
}

struct MemoryLink {
    memory: Memory,
    turn: Option<u64>,
}

impl MemoryLink {
    fn held(&self) -> TableResult<MutexGuard<'_, Shared>> {
        Some(self.memory.shared.lock())
            .filter(|shared| Some(shared.turn) == self.turn)
            .ok_or_else(|| TableError::Failed("the lock was lost".into()))
    }
}

impl Drop for MemoryLink {
    fn drop(&mut self) {
        let _ = self.held().and_then(|mut shared| shared.end_turn());
    }
}

#[async_trait]
impl Link for MemoryLink {
    fn traits(&self) -> Traits {
        Traits::SERVER
    }

    async fn lock(&mut self) -> TableResult<Opening> {
        let mut shared = self.memory.shared.lock();
        shared.end_turn()?;
        self.turn = Some(shared.turn);
        calls::lock(&shared.db, &*self.memory.clock)
    }

    async fn run(&mut self, batch: Batch) -> TableResult<Batch> {
        calls::run(&self.held()?.db, batch)
    }

    async fn unlock(&mut self) -> TableResult<()> {
        self.held()?.end_turn()
    }

    async fn watch(&mut self) -> TableResult<()> {
        Ok(())
    }

    async fn log_clock(&mut self) -> TableResult<Option<(Duration, i64)>> {
        Ok(None)
    }
}
