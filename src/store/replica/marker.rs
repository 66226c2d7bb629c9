//! respite's own keys in Redis, and the marker that says how far Redis can be trusted.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::engine::{HIDDEN_PREFIX, Millis};
use crate::protocol::parse_integer;
use crate::store::writer::Walk;
use crate::table::Version;

// The hash tag keeps these in one slot of a Cluster.
pub const MARKER: &str = "__respite:{0}marker";
/// In each database in use: `epoch:stamp` while Redis is complete. Readers ask for it.
pub const READY: &str = "__respite:ready";
pub const CLAIM: &str = "__respite:{0}claim";
/// Keys that were written without the table, by stamp.
pub const NOTES: &str = "__respite:{0}notes";
/// Keys with touches that the table lacks, by when to save them.
pub const TOUCHED: &str = "__respite:{0}touched";
/// Keys under the current claim, which take no touches.
pub const FENCED: &str = "__respite:{0}fenced";
/// The deadlines of hash fields, and the keys by the first of them.
pub const DEADLINES: &str = "__respite:{0}deadlines";
pub const DUE: &str = "__respite:{0}due";
pub const PROBE: &str = "__respite:{0}probe";

/// Hidden keys that hold clients' data, and are stored like any other.
const DATA: [&[u8]; 3] = [b"user:", b"scripts", b"db"];

pub fn is_bookkeeping(name: &[u8]) -> bool {
    let rest = name.strip_prefix(HIDDEN_PREFIX.as_bytes());
    rest.is_some_and(|rest| !DATA.iter().any(|data| rest.starts_with(data)))
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Marker {
    /// Redis has every commit up to this one.
    pub counter: Version,
    /// After a flush, and until Redis is complete again: what it does hold is as new as this.
    pub remnant: Version,
    pub epoch: u64,
    /// Grows with every copy, so a rollback shows.
    pub stamp: i64,
    pub ready: bool,
    /// The databases that have a [`READY`] key. One that has lost it was flushed.
    pub databases: BTreeSet<u8>,
    /// Each instance's last write without the table. Another's later stamp cannot hide its loss.
    pub writes: BTreeMap<String, i64>,
    /// The last such write of all instances that have left, or only seem to have.
    pub departed: i64,
    /// Keys may be missing since the last full copy.
    pub evicting: bool,
    /// What is added to the deadlines in Redis, for its clock is that far ahead.
    pub skew: Millis,
    pub catch_up: Option<CatchUp>,
    /// Of a Cluster: which processes its primaries are, and the slots of their witnesses.
    pub identity: u64,
    pub witnesses: Vec<u16>,
}

/// How far a catch-up has come. It lives beside the data, so both are lost together.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CatchUp {
    pub version: Version,
    pub id: Vec<u8>,
    /// The search for keys whose tombstones are gone, and the newest of those that it covers.
    pub purge: Option<Walk>,
    pub purged: Version,
}

impl Marker {
    /// Redis holds nothing that was out of date at this commit. 0 if respite has not used it.
    pub fn age(&self) -> Version {
        self.counter.max(self.remnant)
    }

    /// The stamp of the last write without the table.
    pub fn last_write(&self) -> i64 {
        self.writes.values().copied().fold(self.departed, i64::max)
    }

    /// What is left of this marker once some of Redis has been flushed.
    pub fn flushed(&self) -> Self {
        Self { stamp: self.stamp, remnant: self.age(), ..Self::default() }
    }

    /// In place of a marker that was flushed, from the value of [`READY`] in another database.
    pub fn of_remnant(ready: &[u8]) -> Self {
        let stamp = stamp_of(ready).filter(|_| !ready.starts_with(b"no"));
        Self { remnant: stamp.unwrap_or(1), ..Self::default() }
    }

    pub fn ready_value(&self) -> String {
        if self.ready { format!("{}:{}", self.epoch, self.stamp) } else { self.unready_value() }
    }

    pub fn unready_value(&self) -> String {
        format!("no:{}", self.stamp)
    }
}

/// The stamp in a value of [`READY`].
pub fn stamp_of(value: &[u8]) -> Option<i64> {
    parse_integer(value.get(memchr::memchr(b':', value)? + 1..)?)
}

/// The stamp in the raw reply to `GET` of [`READY`], if Redis is ready.
pub fn ready_stamp(reply: &[u8]) -> Option<i64> {
    let value = reply.strip_prefix(b"$")?.strip_suffix(b"\r\n")?;
    stamp_of(value).filter(|_| !value.contains(&b'n'))
}
