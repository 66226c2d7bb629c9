//! A row of `respite_keys`: all that is known of a key but its members.

use bytes::Bytes;

use super::Version;
use super::link::{Cell, Reader, Row};
use crate::engine::{Entry, FieldFormat, Key, Kind, Millis};

/// The last three exist to be indexed.
pub const COLUMNS: [&str; 16] = [
    "id",
    "name",
    "version",
    "kind",
    "deadline",
    "len",
    "head",
    "field_deadlines",
    "field_format",
    "flags",
    "written",
    "stamped",
    "parked",
    "due",
    "tend",
    "buried",
];

/// A kind is stored as its place here.
const KINDS: [Option<Kind>; 7] = [
    None,
    Some(Kind::String),
    Some(Kind::Hash),
    Some(Kind::List),
    Some(Kind::Set),
    Some(Kind::SortedSet),
    Some(Kind::Foreign),
];

/// Likewise a field format. A delimiter is stored as -1 less its code point.
const FORMATS: [FieldFormat; 3] =
    [FieldFormat::Underscore, FieldFormat::LastUnderscore, FieldFormat::Json];

#[derive(Debug, Clone, Copy, Default)]
pub struct Flags {
    /// Some member may be in `respite_members`.
    pub overflow: bool,
    /// Some member there may have several parts.
    pub split: bool,
    /// The deadline came from the application's rows, not from a client.
    pub inherited: bool,
    /// It is a sorted set whose members are listed in order too.
    pub ordered: bool,
}

/// The default is that of a key without a row.
#[derive(Debug, Clone, Default)]
pub struct KeyRow {
    pub version: Version,
    pub kind: Option<Kind>,
    pub deadline: Option<Millis>,
    pub len: usize,
    pub head: i64,
    pub field_deadlines: Bytes,
    pub format: FieldFormat,
    pub flags: Flags,
    /// The local time of the last save. A row updated later is the application's work.
    pub written: i64,
    /// No row of the key has an earlier `UpdatedTime`. `None` if its rows need no restamping.
    pub stamped: Option<Millis>,
    /// Until then, fields stay out of `Sessions`. The sweep clears it.
    pub parked: Option<Millis>,
    /// When the sweep looks at the key next, which may be before it must.
    pub tend: Option<Millis>,
}

impl KeyRow {
    /// Gives its id too. Neither keeps the rest of an answer in memory.
    pub fn read(mut row: Reader) -> (Bytes, Self) {
        let (id, _name) = (Bytes::copy_from_slice(&row.bytes()), row.bytes());
        let read = Self {
            version: row.int(),
            kind: KINDS.get(row.count()).copied().flatten(),
            deadline: row.optional(),
            len: row.count(),
            head: row.int(),
            field_deadlines: Bytes::copy_from_slice(&row.bytes()),
            format: read_format(row.int()),
            flags: read_flags(row.int()),
            written: row.int(),
            stamped: row.optional(),
            parked: row.optional(),
            tend: [(); 2].map(|()| row.optional())[1],
        };
        (id, read)
    }

    pub fn cells(&self, id: Bytes, key: &Key, due: Option<Millis>) -> Row {
        let Flags { overflow, split, inherited, ordered } = self.flags;
        let flags = [ordered, inherited, split, overflow];
        vec![
            Cell::Blob(id),
            Cell::Blob(key.packed().slice(1..)),
            Cell::Int(self.version),
            Cell::count(KINDS.iter().position(|kind| *kind == self.kind).unwrap_or(0)),
            self.deadline.into(),
            Cell::count(self.len),
            Cell::Int(self.head),
            Cell::Blob(self.field_deadlines.clone()),
            match self.format {
                FieldFormat::Delimiter(delimiter) => {
                    Cell::Int(-1 - i64::from(u32::from(delimiter)))
                }
                format => Cell::count(FORMATS.iter().position(|f| *f == format).unwrap_or(0)),
            },
            Cell::Int(flags.into_iter().fold(0, |bits, flag| bits << 1 | i64::from(flag))),
            Cell::Int(self.written),
            self.stamped.into(),
            self.parked.into(),
            due.into(),
            self.tend.into(),
            (self.kind.is_none() && self.parked.is_none()).then_some(self.version).into(),
        ]
    }

    /// Keeps an earlier time that is still to come, so that a touch need not move it in the index.
    pub fn schedule(&mut self, now: Millis, retention: Millis) {
        let must = [self.deadline, self.restamp_at(retention), self.parked].into_iter().flatten();
        let kept = self.tend.filter(|tend| *tend > now);
        self.tend = must.min().map(|must| kept.map_or(must, |kept| kept.min(must)));
    }

    pub fn restamp_at(&self, retention: Millis) -> Option<Millis> {
        self.stamped.map(|stamped| stamped.saturating_add(retention / 2))
    }

    pub fn is_live(&self, now: Millis) -> bool {
        self.kind.is_some() && self.deadline.is_none_or(|deadline| now <= deadline)
    }

    /// The entry, with no member loaded.
    pub fn entry(&self) -> Entry {
        Entry {
            kind: self.kind,
            deadline: self.deadline,
            len: self.len,
            head: self.head,
            member_deadlines: Entry::unpack_deadlines(&self.field_deadlines),
            complete: false,
            ..Entry::ABSENT
        }
    }
}

fn read_format(code: i64) -> FieldFormat {
    match usize::try_from(code) {
        Ok(place) => FORMATS.get(place).copied(),
        Err(_) => {
            u32::try_from(-1 - code).ok().and_then(char::from_u32).map(FieldFormat::Delimiter)
        }
    }
    .unwrap_or_default()
}

fn read_flags(bits: i64) -> Flags {
    let [overflow, split, inherited, ordered] = [1, 2, 4, 8].map(|bit| bits & bit != 0);
    Flags { overflow, split, inherited, ordered }
}
