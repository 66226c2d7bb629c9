//! Key names, and the ones that have a meaning for respite.

use std::borrow::Borrow;

use bytes::Bytes;
use smallvec::SmallVec;

pub const DATABASES: u8 = 16;

/// Starts the name of every key that respite keeps for itself. Clients can neither see nor name them.
pub const HIDDEN_PREFIX: &str = "__respite:";

const USER_AREA_PREFIX: &[u8] = b"__respite:user:";
const READ_ONCE_SUFFIX: &[u8] = b"_readOnce";

pub fn is_hidden(name: &[u8]) -> bool {
    name.starts_with(HIDDEN_PREFIX.as_bytes())
}

/// A database number followed by a name, in one buffer so that maps can be searched by a slice.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Bytes);

impl Key {
    pub fn new(db: u8, name: &[u8]) -> Self {
        Self([&[db], name].concat().into())
    }

    /// The bytes of [`Key::packed`], without allocating for a short name.
    #[inline]
    pub fn pack(db: u8, name: &[u8]) -> SmallVec<u8, 96> {
        let mut packed = SmallVec::with_capacity(name.len() + 1);
        packed.push(db);
        packed.extend_from_slice_copy(name);
        packed
    }

    pub fn unpack(packed: Bytes) -> Option<Self> {
        (*packed.first()? < DATABASES).then_some(Self(packed))
    }

    pub fn packed(&self) -> &Bytes {
        &self.0
    }

    pub fn db(&self) -> u8 {
        self.0[0]
    }

    pub fn name(&self) -> &[u8] {
        &self.0[1..]
    }
}

impl Borrow<[u8]> for Key {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

/// Which of a session's four hashes holds a value: the `ReadOnce` and `UserArea` of its row.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Area {
    pub read_once: bool,
    pub user: bool,
}

impl Area {
    pub const PLAIN: Self = Self { read_once: false, user: false };

    pub const ALL: [Self; 4] = [
        Self::PLAIN,
        Self { read_once: true, user: false },
        Self { read_once: false, user: true },
        Self { read_once: true, user: true },
    ];

    /// The name of this area's hash in a session.
    pub fn key_name(self, guid: &[u8]) -> Vec<u8> {
        let prefix = if self.user { USER_AREA_PREFIX } else { b"" };
        let suffix = if self.read_once { READ_ONCE_SUFFIX } else { b"" };
        [prefix, guid, suffix].concat()
    }

    /// The session and area that a key name stands for: the inverse of [`Area::key_name`].
    pub fn of(name: &[u8]) -> (&[u8], Self) {
        let unprefixed = name.strip_prefix(USER_AREA_PREFIX);
        let name = unprefixed.unwrap_or(name);
        let guid = name.strip_suffix(READ_ONCE_SUFFIX);
        (guid.unwrap_or(name), Self { read_once: guid.is_some(), user: unprefixed.is_some() })
    }
}
