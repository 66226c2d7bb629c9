//! One key's state, of which only a part may be loaded.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut, Bytes};

use super::{Ends, Millis, Outcome, Parts, Stop, score_rank};

/// Every type is a map of members, so that one piece of code stores and copies them all.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// One member, with an empty name.
    String,
    Hash,
    /// Members are named by [`list_member`], from `head` up.
    List,
    /// Members have empty values.
    Set,
    /// A member's value is its score, as text that `f64` and Redis both parse exactly.
    SortedSet,
    /// A type that lives only in Redis, such as a stream.
    Foreign,
}

impl Kind {
    const KNOWN: [Self; 5] = [Self::String, Self::Hash, Self::List, Self::Set, Self::SortedSet];

    /// As `TYPE` gives it.
    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Hash => "hash",
            Self::List => "list",
            Self::Set => "set",
            Self::SortedSet => "zset",
            Self::Foreign => "foreign",
        }
    }

    pub fn from_name(name: &[u8]) -> Option<Self> {
        let known = Self::KNOWN.into_iter().find(|kind| kind.name().as_bytes() == name);
        (name != b"none").then(|| known.unwrap_or(Self::Foreign))
    }
}

/// The name of the list member at a position. Names sort as positions do.
pub fn list_member(position: i64) -> Bytes {
    Bytes::copy_from_slice(&(position ^ i64::MIN).to_be_bytes())
}

pub fn list_position(member: &[u8]) -> Option<i64> {
    Some(i64::from_be_bytes(member.try_into().ok()?) ^ i64::MIN)
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// `None` if the key does not exist.
    pub kind: Option<Kind>,
    pub deadline: Option<Millis>,
    /// How many members there are, loaded or not.
    pub len: usize,
    /// The position of a list's first member.
    pub head: i64,
    /// The deadlines of hash fields, always all of them.
    pub member_deadlines: BTreeMap<Bytes, Millis>,
    /// The members that were looked up. `None` is one known not to exist.
    pub members: BTreeMap<Bytes, Option<Bytes>>,
    /// Whether a name that is not in `members` is known not to exist.
    pub complete: bool,
    pub ends: Ends,
}

impl Entry {
    pub const ABSENT: Self = Self {
        kind: None,
        deadline: None,
        len: 0,
        head: 0,
        member_deadlines: BTreeMap::new(),
        members: BTreeMap::new(),
        complete: true,
        ends: Ends::NONE,
    };

    /// An entry with all of its members and no deadline; without members, an absent one.
    pub fn whole(kind: Kind, members: impl IntoIterator<Item = (Bytes, Bytes)>) -> Self {
        let members: BTreeMap<_, _> =
            members.into_iter().map(|(name, value)| (name, Some(value))).collect();
        Self {
            kind: (!members.is_empty()).then_some(kind),
            len: members.len(),
            members,
            ..Self::ABSENT
        }
    }

    /// The loaded members that exist, in the order of their names.
    pub fn present(&self) -> impl DoubleEndedIterator<Item = (&Bytes, &Bytes)> {
        self.members.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)))
    }

    pub fn is_expired(&self, now: Millis) -> bool {
        self.deadline.is_some_and(|deadline| now > deadline)
    }

    pub fn first_member_deadline(&self) -> Option<Millis> {
        self.member_deadlines.values().copied().min()
    }

    /// The deadlines of the fields as both stores keep them: deadline, length and name of each.
    pub fn packed_deadlines(&self) -> Vec<u8> {
        let mut packed = Vec::new();
        for (name, deadline) in &self.member_deadlines {
            packed.put_i64(*deadline);
            packed.put_u64(name.len() as u64);
            packed.put_slice(name);
        }
        packed
    }

    /// The most that [`Self::packed_deadlines`] takes once these fields have deadlines too.
    pub fn packed_size_with(&self, fields: &[&[u8]]) -> usize {
        let new = fields.iter().filter(|field| !self.member_deadlines.contains_key(**field));
        let lengths = self.member_deadlines.keys().map(Bytes::len).chain(new.map(|new| new.len()));
        lengths.map(|length| 16 + length).sum()
    }

    pub fn unpack_deadlines(mut packed: &[u8]) -> BTreeMap<Bytes, Millis> {
        std::iter::from_fn(|| {
            let deadline = packed.try_get_i64().ok()?;
            let length = usize::try_from(packed.try_get_u64().ok()?).ok()?;
            Some((Bytes::copy_from_slice(packed.split_off(..length)?), deadline))
        })
        .collect()
    }

    /// Those of `parts` that are still to be loaded, if any.
    pub fn lacks(&self, parts: &Parts) -> Option<Parts> {
        let (names, ends) = match parts {
            _ if self.complete => return None,
            Parts::All => return Some(Parts::All),
            Parts::Members(names) => (names, 0),
            Parts::Ranked(names, ends) => (names, *ends),
        };
        let unknown = names.iter().filter(|name| !self.members.contains_key(*name)).cloned();
        if self.kind == Some(Kind::SortedSet) && ends > self.ends.count {
            return Some(Parts::Ranked(unknown.collect(), ends));
        }
        Some(Parts::Members(unknown.collect())).filter(|parts| *parts != Parts::NONE)
    }

    /// Takes in as many members from each end of a sorted set, with their scores.
    pub fn add_ends(&mut self, lowest: Vec<(Bytes, Bytes)>, highest: Vec<(Bytes, Bytes)>) {
        let rank = |(_, score): &(Bytes, Bytes)| score_rank(score);
        self.ends = Ends {
            count: lowest.len().min(highest.len()),
            unread: lowest.iter().map(rank).max().unwrap_or(0)
                ..=highest.iter().map(rank).min().unwrap_or(u64::MAX),
        };
        let members = lowest.into_iter().chain(highest);
        self.members.extend(members.map(|(name, score)| (name, Some(score))));
    }
}

/// A key as a command reads it. A key that does not exist reads as one without members.
#[derive(Debug, Clone, Copy)]
pub struct Value<'a> {
    pub(super) db: u8,
    pub(super) name: &'a [u8],
    pub entry: &'a Entry,
}

impl<'a> Value<'a> {
    pub fn exists(self) -> bool {
        self.entry.kind.is_some()
    }

    pub fn member(self, name: &[u8]) -> Outcome<Option<&'a Bytes>> {
        match self.entry.members.get(name) {
            Some(value) => Ok(value.as_ref()),
            None if self.entry.complete => Ok(None),
            None => Err(self.lacking(Parts::of([name]))),
        }
    }

    /// Stops unless all of `parts` are loaded: one trip to the store instead of one a member.
    pub fn require(self, parts: &Parts) -> Outcome<()> {
        self.entry.lacks(parts).map_or(Ok(()), |parts| Err(self.lacking(parts)))
    }

    pub fn lacking(self, parts: Parts) -> Stop {
        Stop::missing(self.db, self.name, parts)
    }

    /// Every member, in the order of their names.
    pub fn members(self) -> Outcome<impl DoubleEndedIterator<Item = (&'a Bytes, &'a Bytes)>> {
        self.require(&Parts::All)?;
        Ok(self.entry.present())
    }
}
