//! One turn of the writer: load, run, save, copy. Either store may be missing.

mod caching;
mod catch_up;
mod chores;
mod commit;
mod finish;
mod judge;
mod load;
mod loose;
mod reconcile;
mod relay;
mod serve;
mod tied;
mod trust;
mod upkeep;
mod walk;

use std::collections::BTreeMap;

use bytes::Bytes;

pub use loose::without_table;
pub use tied::with_table;
pub use walk::Walk;

use super::Fault;
use super::head::Head;
use super::memory::Memory;
use super::queue::Queue;
use crate::engine::{Key, Keyspace, Parts};
use crate::store::cache::Unsaved;
use crate::store::job::Job;
use crate::store::replica::{CatchUp, Marker, Replica};
use crate::store::{Mode, Shared};
use crate::table::{Table, TableError, Version};

type Wants = BTreeMap<Key, Parts>;

/// What a turn is for.
pub enum Agenda<'a> {
    /// These, and any that reach the queue while the turn waits for the lock.
    Jobs(&'a mut Vec<Job>, &'a mut Queue),
    /// A step of whatever background work is due.
    Upkeep,
}

/// How a turn ended.
#[derive(Debug, Clone)]
pub struct Outcome {
    /// The mode in which the instance can serve, or why it cannot.
    pub standing: Result<Mode, String>,
    /// It cannot because of another instance, and that is about to end.
    pub is_promising: bool,
    /// Why the mode is what it is, if this turn knows.
    pub cause: Option<String>,
    /// Background work is waiting.
    pub more: bool,
    /// The turn's verdicts are in the table but not in Redis, so they are not yet safe to send.
    pub uncopied: bool,
    /// A store that failed without undoing the turn.
    pub fault: Option<Fault>,
}

/// Why keys are loaded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// For a client or for the cache, which keeps the result.
    Use,
    Upkeep,
    /// To take in any difference that Redis has, down to the values.
    Compare,
    /// To give Redis the table's side.
    Overrule,
}

/// How a loaded key stands in the two stores, apart from what commands change.
#[derive(Default)]
struct Known {
    version: Version,
    /// The table needs all of the entry.
    read_back: bool,
    /// Redis needs all of the entry.
    resend: bool,
    /// The key row is to be written even if nothing changes.
    record: bool,
    /// The cache has marked the key busy, and gets the result.
    busy: bool,
    /// It came from the cache, which may have more of it.
    recalled: bool,
    /// Something besides touches has changed it.
    altered: bool,
    touches: Option<Unsaved>,
}

struct Turn<'a> {
    shared: &'a Shared,
    memory: &'a mut Memory,
    table: Option<&'a mut dyn Table>,
    replica: Option<&'a mut Replica>,
    head: Head,
    keyspace: Keyspace,
    known: BTreeMap<Key, Known>,
    /// The fields that the application has changed by SQL.
    edits: BTreeMap<Key, Vec<Bytes>>,
    /// The version of the commit, if the turn changes a key.
    version: Version,
    /// The stamp of the copy, once it has been needed.
    stamp: Option<i64>,
    /// Where the catch-up stands after this turn's step.
    catch_up: Option<CatchUp>,
    /// A sweep has work to commit.
    must_commit: bool,
    /// The cache is in use and agrees with the stores.
    caches: bool,
    outcome: Outcome,
}

impl<'a> Turn<'a> {
    fn new(
        shared: &'a Shared,
        memory: &'a mut Memory,
        table: Option<&'a mut dyn Table>,
        replica: Option<&'a mut Replica>,
        head: Head,
    ) -> Self {
        Self {
            keyspace: Keyspace::new(shared.clock.now(), shared.rules(), memory.rng.u64(..)),
            version: shared.clock.precise().max(head.counter.max(memory.last_version) + 1),
            shared,
            memory,
            table,
            replica,
            head,
            known: BTreeMap::new(),
            edits: BTreeMap::new(),
            stamp: None,
            catch_up: None,
            caches: false,
            must_commit: false,
            outcome: Outcome::new(Ok(Mode::Table)),
        }
    }

    fn table(&mut self) -> Result<&mut (dyn Table + 'a), Fault> {
        let missing = || TableError::Failed("the database is down".to_owned()).into();
        self.table.as_deref_mut().ok_or_else(missing)
    }

    fn replica(&mut self) -> Result<&mut Replica, Fault> {
        self.replica.as_deref_mut().ok_or_else(|| Fault::Redis("Redis is down".to_owned()))
    }

    fn marker(&self) -> Option<&Marker> {
        self.replica.as_ref().map(|replica| &replica.view.marker)
    }

    /// A commit that takes in a noted write has a greater version than that write's stamp.
    fn outrank_notes(&mut self) {
        self.version = self.version.max(self.marker().map_or(0, |marker| marker.stamp + 1));
    }

    fn identity(&self) -> Option<u64> {
        self.replica.as_ref().map(|replica| replica.identity)
    }

    /// Whether Redis has every key as it now is, but for evictions.
    fn redis_is_current(&self) -> bool {
        self.replica.is_some() && (self.table.is_none() || !self.head.fallen)
    }
}

impl Outcome {
    pub fn new(standing: Result<Mode, String>) -> Self {
        Self {
            standing,
            is_promising: false,
            cause: None,
            more: false,
            uncopied: false,
            fault: None,
        }
    }
}

impl Drop for Turn<'_> {
    /// A turn that ends early leaves the cache as it found it.
    fn drop(&mut self) {
        for key in self.known.keys() {
            self.shared.cache.give_back(key, None);
        }
    }
}

fn add_want(wants: &mut Wants, key: Key, parts: Parts) {
    wants.entry(key).or_insert(Parts::NONE).add(parts);
}

fn each(keys: impl IntoIterator<Item = Key>, parts: &Parts) -> Wants {
    keys.into_iter().map(|key| (key, parts.clone())).collect()
}
