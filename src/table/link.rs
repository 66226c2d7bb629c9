//! What a dialect supplies: the lock, and statements over sets of rows.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use super::setup::Facts;
use super::{TableError, TableResult, Traits};

/// The layout of respite's own tables.
pub const FORMAT: i64 = 1;

/// The most edits, and the most keys with a field due, that one [`Link::lock`] gives.
pub const EDITS_AT_ONCE: usize = 512;
pub const DUE_AT_ONCE: usize = 128;

/// A statement, with the cells of each row that goes in and (after the arrow) that comes out.
///
/// An `area` is `ReadOnce + 2 * UserArea`. The times of `Sessions` are milliseconds since 1970 on
/// the local clock. A lookup may also give rows that are equal only by collation; a change must
/// compare exactly.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Op {
    /// id -> [`super::key_row::COLUMNS`]
    Keys,
    /// guid, area -> guid, area, key, page, value, created, updated
    Rows,
    /// guid, area, key, page -> as `Rows`
    NamedRows,
    /// guid -> guid, latest updated
    Newest,
    /// key id -> key id, member id, part, name, value
    Members,
    /// key id, member id -> as `Members`
    NamedMembers,
    /// key id, limit -> name, value; of the members with the least ids, and with the greatest
    Lowest,
    Highest,
    /// version, id, limit -> id, name, version; those after, in order
    Journal,
    /// first id, end id, limit -> id, name, version, kind, deadline; in the order of ids
    Names,
    /// guid, limit -> guid, area, latest updated; for the sessions of the next rows, in order
    Walk,
    /// now, limit -> id, name, len; where `tend` has passed
    Tend,
    /// version, limit -> id, version; where `buried` is less
    Buried,
    /// guid, area, latest updated
    WipeRows,
    /// guid, area, key, page
    DropRows,
    /// guid, area, time
    Restamp,
    /// key id
    WipeMembers,
    /// key id, member id
    DropMembers,
    /// id
    DropKeys,
    /// id
    DropEdits,
    /// guid, area, key, page, value, time -> guid, area, key, page; those written. A row is not
    /// written if its primary key belongs to one that is not exactly the same.
    PutRows,
    /// key id, member id, part, name, value
    PutMembers,
    /// [`super::key_row::COLUMNS`]
    PutKeys,
    /// state, how much to take off `gaps`
    PutState,
    /// type, machine, service, message, time
    Log,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Cell {
    /// Stands only for a missing number.
    Null,
    Int(i64),
    /// Valid UTF-8 without NUL.
    Text(Bytes),
    Blob(Bytes),
}

impl Cell {
    pub fn text(text: &str) -> Self {
        Self::Text(Bytes::copy_from_slice(text.as_bytes()))
    }

    pub fn count(count: usize) -> Self {
        Self::Int(i64::try_from(count).unwrap_or(i64::MAX))
    }

    pub fn int(&self) -> Option<i64> {
        match self {
            Self::Int(number) => Some(*number),
            _ => None,
        }
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Text(bytes) | Self::Blob(bytes) => bytes,
            Self::Null | Self::Int(_) => b"",
        }
    }
}

impl From<Option<i64>> for Cell {
    fn from(number: Option<i64>) -> Self {
        number.map_or(Self::Null, Self::Int)
    }
}

pub type Row = Vec<Cell>;

/// Reads a row from left to right.
#[derive(Debug)]
pub struct Reader(std::vec::IntoIter<Cell>);

impl Reader {
    pub fn new(row: Row) -> Self {
        Self(row.into_iter())
    }

    pub fn optional(&mut self) -> Option<i64> {
        self.0.next()?.int()
    }

    pub fn int(&mut self) -> i64 {
        self.optional().unwrap_or(0)
    }

    pub fn count(&mut self) -> usize {
        usize::try_from(self.int()).unwrap_or(0)
    }

    pub fn bytes(&mut self) -> Bytes {
        match self.0.next() {
            Some(Cell::Text(bytes) | Cell::Blob(bytes)) => bytes,
            _ => Bytes::new(),
        }
    }

    pub fn text(&mut self) -> String {
        String::from_utf8_lossy(&self.bytes()).into_owned()
    }
}

/// Statements and their rows, or their answers.
///
/// Those before [`Op::PutRows`] run before the rest; within each half the order does not matter.
#[derive(Debug, Default)]
pub struct Batch {
    pub rows: BTreeMap<Op, Vec<Row>>,
    /// About how many rows the statements touch beyond those that they name.
    pub reach: usize,
    /// Whether to commit after the last statement. Without it, a dialect may still commit a batch
    /// whose [`Op::PutRows`] are all written, since nothing more can follow. Answers with this set
    /// say that it has.
    pub commit: bool,
}

impl Batch {
    pub fn of(op: Op, row: Row) -> Self {
        Self { rows: BTreeMap::from([(op, vec![row])]), ..Self::default() }
    }

    pub fn add(&mut self, op: Op, row: Row) {
        self.rows.entry(op).or_default().push(row);
    }

    pub fn take(&mut self, op: Op) -> impl Iterator<Item = Reader> + use<> {
        self.rows.remove(&op).into_iter().flatten().map(Reader::new)
    }

    pub fn allowance(&self) -> Duration {
        let rows = || self.rows.values().flatten();
        let bytes: usize = rows().flatten().map(|cell| cell.bytes().len()).sum();
        allowance(rows().count() + self.reach, bytes)
    }
}

/// The time that the size of a job adds to its limit: 200 µs a row and a second for 5 MB.
pub fn allowance(rows: usize, bytes: usize) -> Duration {
    Duration::from_micros((rows * 200 + bytes / 5) as u64)
}

/// What a dialect reads as it takes the lock.
#[derive(Debug, Default)]
pub struct Opening {
    pub now: Duration,
    /// How far the database's local time is ahead of UTC, in milliseconds.
    pub offset: i64,
    /// format, gaps, state (empty before the first commit)
    pub store: Row,
    pub triggers: bool,
    /// id, guid, area, key, page; the newest first, so that a mass deletion delays no later edit.
    pub edits: Vec<Row>,
    /// id, name, due; of unexpired keys, the earliest first.
    pub due: Vec<Row>,
}

impl Opening {
    /// From numbered rows: 0 is microseconds and the offset, and the fields after those are 1 to 4.
    pub fn of(rows: impl Iterator<Item = (i64, Row)>) -> Self {
        let mut opening = Self::default();
        for (part, row) in rows {
            match part {
                0 => {
                    let mut clock = Reader::new(row);
                    opening.now = Duration::from_micros(clock.int().unsigned_abs());
                    opening.offset = clock.int();
                }
                1 => opening.store = row,
                2 => opening.triggers = row == [Cell::Int(1)],
                3 => opening.edits.push(row),
                _ => opening.due.push(row),
            }
        }
        opening
    }
}

#[async_trait]
pub trait Link: Send {
    fn traits(&self) -> Traits;

    /// Waits for the lock and opens a transaction.
    async fn lock(&mut self) -> TableResult<Opening>;

    async fn run(&mut self, batch: Batch) -> TableResult<Batch>;

    /// As [`super::Table::allow_silence`], where the server itself ends a silent holder soon.
    fn allow_silence(&mut self, _extra: Duration) {}

    /// Lets the holder of the lock be silent this much longer than usual, until `unlock`.
    async fn linger(&mut self, _extra: Duration) -> TableResult<()> {
        Ok(())
    }

    async fn unlock(&mut self) -> TableResult<()>;

    /// Creates the triggers anew and adds one to `gaps`. Runs outside the lock.
    async fn watch(&mut self) -> TableResult<()>;

    /// The time and the local offset as in [`Opening`], if there is a `SysLogs` table to write to.
    async fn log_clock(&mut self) -> TableResult<Option<(Duration, i64)>>;
}

#[async_trait]
pub trait Dialect: Send + Sync {
    /// Connects, and creates what is missing.
    async fn link(&self) -> TableResult<Box<dyn Link>>;

    /// The statements that add respite's tables, triggers and grants. They can be run again.
    fn install_script(&self, grantee: Option<&str>) -> String;

    fn uninstall_script(&self) -> String;

    async fn install(&self, grantee: Option<&str>) -> TableResult<()>;

    async fn uninstall(&self) -> TableResult<()>;

    /// Changes nothing.
    async fn inspect(&self) -> TableResult<Facts>;
}

pub fn check_format(format: i64) -> TableResult<()> {
    if format > FORMAT {
        return Err(TableError::Refused(format!(
            "the store has format {format}, and this respite knows only {FORMAT}: upgrade respite"
        )));
    }
    Ok(())
}

pub fn timed_out(limit: Duration) -> TableError {
    TableError::Failed(format!("the database gave no answer in {} ms", limit.as_millis()))
}
