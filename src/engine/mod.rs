//! What commands mean: state and a command in, a reply and changes out. No socket and no SQL.
//!
//! The engine works on the part of the data that its caller has loaded into a [`Keyspace`]. A
//! command that needs more stops with [`Stop::Missing`], having changed nothing; the caller loads
//! that part and runs the command again.

pub mod commands;
mod entry;
mod field;
pub mod glob;
mod key;
mod keyspace;
mod parts;
pub mod script;

use bytes::Bytes;

pub use entry::{Entry, Kind, Value, list_member, list_position};
pub use field::{FieldFormat, UnknownFormat};
pub use key::{Area, DATABASES, HIDDEN_PREFIX, Key, is_hidden};
pub use keyspace::{Change, Keyspace, Rules, Slot, Source};
pub use parts::{Ends, Parts, rank, score_rank};

use crate::protocol::Reply;

/// Milliseconds since 1970, on the store's clock.
pub type Millis = i64;

pub fn millis(duration: std::time::Duration) -> Millis {
    Millis::try_from(duration.as_millis()).unwrap_or(Millis::MAX)
}

/// Data that a command needs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Want {
    Key(Key, Parts),
    /// The name of every key in a database.
    Names(u8),
}

impl Want {
    pub fn into_key(self) -> Option<(Key, Parts)> {
        match self {
            Self::Key(key, parts) => Some((key, parts)),
            Self::Names(_) => None,
        }
    }
}

/// Why a command gave no ordinary reply.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Stop {
    /// The client gets this error text.
    Error(Bytes),
    Missing(Vec<Want>),
    /// Only Redis can run this: the command, or the type of one of its keys, is not the engine's.
    Unsupported,
}

impl Stop {
    pub const WRONG_TYPE: Self =
        Self::error("WRONGTYPE Operation against a key holding the wrong kind of value");

    pub const fn error(text: &'static str) -> Self {
        Self::Error(Bytes::from_static(text.as_bytes()))
    }

    fn missing(db: u8, name: &[u8], parts: Parts) -> Self {
        Self::Missing(vec![Want::Key(Key::new(db, name), parts)])
    }
}

pub type Outcome<T = Reply> = Result<T, Stop>;
