//! The durable truth: keys as rows of `Sessions` and of respite's own tables.
//!
//! Loading, saving and sweeping are written once, over the statements that `link` lists. A dialect
//! supplies those statements and the lock.

mod census;
mod connection;
mod key_row;
mod link;
mod load;
mod mssql;
mod mysql;
mod order;
mod place;
mod postgres;
mod save;
mod server;
pub mod setup;
mod sqlite;
mod sweep;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use crate::engine::{Change, Entry, Key, Millis, Parts};
use crate::settings::{DatabaseAddress, Settings};

use connection::Connector;
pub use connection::parse_zone;
use link::Dialect;
use mssql::MsSql;
use mysql::MySql;
use postgres::Postgres;
use server::Server;
pub use sqlite::{Clock, Memory, Snapshot};

/// The database that the settings name, if any. Nothing is opened before [`Database::connect`].
pub fn open(settings: &Settings) -> Option<Arc<dyn Database>> {
    Some(Arc::new(Connector::new(dialect(settings)?, settings)))
}

fn dialect(settings: &Settings) -> Option<Box<dyn Dialect>> {
    Some(match settings.database.as_ref()? {
        DatabaseAddress::Sqlite(path) => Box::new(sqlite::File::new(path, settings)),
        DatabaseAddress::Postgres(at) => Box::new(Server::<Postgres>::new(at, settings)),
        DatabaseAddress::MySql(at) => Box::new(Server::<MySql>::new(at, settings)),
        DatabaseAddress::MsSql(at) => Box::new(Server::<MsSql>::new(at, settings)),
    })
}

/// The number of a commit. Each is greater than the last, and none is 0.
pub type Version = i64;

/// The message names the cause, and never holds a password, key or value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TableError {
    /// The database is down, cut off, full or read-only. Of a commit, the outcome is unknown.
    #[error("{0}")]
    Failed(String),
    /// Nothing was committed, and trying again soon may work: a row was locked, for example.
    #[error("{0}")]
    Conflict(String),
    /// Only an operator can help: missing rights, a newer format, a file that is no database.
    #[error("{0}")]
    Refused(String),
}

pub type TableResult<T> = Result<T, TableError>;

/// Where connections come from.
#[async_trait]
pub trait Database: Send + Sync {
    /// Connects, and creates the tables and triggers that are missing.
    async fn connect(&self) -> TableResult<Box<dyn Table>>;
}

/// One connection. Work goes `lock`, any reads, at most one `commit`, `unlock`.
///
/// Every call has a time limit of its own, scaled to its size. After any error but
/// [`TableError::Conflict`] the caller drops the connection; after that one it calls `unlock`.
#[async_trait]
pub trait Table: Send {
    fn traits(&self) -> Traits;

    /// Takes the one lock that all instances share, in turn, and opens a transaction.
    /// A holder that has gone silent loses the lock, and can then no longer commit.
    async fn lock(&mut self) -> TableResult<Locked>;

    /// Lengthens the silence that a holder of the lock is allowed, from the next `lock` on.
    fn allow_silence(&mut self, _extra: Duration) {}

    /// One answer for each of the distinct keys, in order. Expired keys are given as they are.
    async fn load(&mut self, wants: &[(Key, Parts)]) -> TableResult<Vec<Stored>>;

    /// Key rows, tombstones too, in the order of their last change.
    async fn journal(
        &mut self,
        after: &Position,
        limit: usize,
    ) -> TableResult<Vec<(Position, Key)>>;

    /// How many key rows `journal` would give in all. Beyond a few thousand it is an estimate.
    async fn backlog(&mut self, after: &Position) -> TableResult<u64>;

    /// About `limit` unexpired keys of a database with their versions, and the next cursor.
    /// Cursors start and end at 0, stay below 2^48, and hold across connections and changes.
    async fn names(
        &mut self,
        db: u8,
        cursor: u64,
        limit: usize,
    ) -> TableResult<(u64, Vec<(Key, Version)>)>;

    /// The keys that the next rows of `Sessions` belong to, and the GUID to go on after, if any.
    /// The walk starts after the empty string.
    async fn survey(
        &mut self,
        after: &str,
        limit: usize,
    ) -> TableResult<(Option<String>, Vec<Key>)>;

    /// One bounded step of cleaning, which takes effect with the next `commit`. It changes no
    /// version, and nothing that a reader can see.
    async fn sweep(&mut self, limit: usize, forget_before: Version) -> TableResult<Swept>;

    /// Saves all of this durably or none of it, clears the edits that `lock` gave, and keeps the lock.
    async fn commit(&mut self, commit: &Commit<'_>) -> TableResult<()>;

    /// Takes back what is not committed, and frees the lock.
    async fn unlock(&mut self) -> TableResult<()>;

    /// Writes a row to `SysLogs`, where that table exists. Needs no lock.
    async fn log(&mut self, warning: bool, message: &str) -> TableResult<()>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Traits {
    /// No other instance can use this database while this one lives.
    pub exclusive: bool,
    /// `Sessions` is the application's own table, not one that respite created.
    pub guest: bool,
    /// The most bytes in one cell. A row may have two such.
    pub largest_cell: usize,
}

impl Traits {
    /// Of a server that limits no cell.
    pub const SERVER: Self = Self { exclusive: false, guest: false, largest_cell: usize::MAX };
}

/// What holds at the start of a transaction.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Locked {
    /// The database's clock, since 1970.
    pub now: Duration,
    /// [`Commit::state`] of the last commit, if there was one.
    pub state: Option<String>,
    /// Fields whose rows the application has inserted, updated or deleted; a bounded number.
    /// The caller loads their keys whole, and saves a [`Record`] of each if it commits.
    pub edits: Vec<(Key, Bytes)>,
    /// Whether the triggers that report those edits have been in place since the last commit.
    pub watched: bool,
    /// A bounded number of keys where the deadline of a field has passed.
    pub due: Vec<Key>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stored {
    /// Has the members asked for, as `Some` or `None`; or is complete, with `len` counted afresh.
    pub entry: Entry,
    /// 0 without a key row. Then the entry is complete: the application's rows, or absent.
    pub version: Version,
    /// The application has added or removed rows, perhaps too late for [`Locked::edits`].
    pub edited: bool,
    /// When a row of `Sessions` was last written, if they were all read.
    pub updated: Option<Millis>,
    /// It had rows that the application's own cleaning takes for expired.
    pub is_aged: bool,
}

/// A place in the journal.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub version: Version,
    /// Orders the keys of one version. Empty is before them all.
    pub id: Vec<u8>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Swept {
    /// Rows removed or restamped. A step may find none although the sweep is not over.
    pub cleaned: u64,
    /// Whether the sweep needs another step.
    pub more: bool,
    /// The greatest version among the tombstones removed, or 0.
    pub forgotten: Version,
}

#[derive(Debug)]
pub struct Commit<'a> {
    /// The instances' shared state, which must be new if anything else is. A connection that finds
    /// it unchanged takes the key rows for unchanged too.
    pub state: &'a str,
    /// The version of every record.
    pub version: Version,
    pub records: &'a [Record<'a>],
}

/// A key that was loaded in this transaction. Its key row is written, as a tombstone if it is
/// absent, and of its members only those that `change` names, or all if it was replaced.
#[derive(Debug)]
pub struct Record<'a> {
    pub key: &'a Key,
    pub entry: &'a Entry,
    pub change: &'a Change,
}
