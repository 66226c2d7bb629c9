//! How much of a key is needed, or loaded.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use bytes::Bytes;

use super::Kind;

/// Which members of a key are needed. Its type, length and deadlines always come along.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Parts {
    Members(BTreeSet<Bytes>),
    /// These members, and of a sorted set this many from each end.
    Ranked(BTreeSet<Bytes>, usize),
    All,
}

impl Parts {
    pub const NONE: Self = Self::Members(BTreeSet::new());

    pub fn of<M: AsRef<[u8]>>(names: impl IntoIterator<Item = M>) -> Self {
        Self::Members(names.into_iter().map(|name| Bytes::copy_from_slice(name.as_ref())).collect())
    }

    /// Several times as many members from each end as `loaded`.
    pub fn beyond(loaded: &Ends) -> Self {
        Self::Ranked(BTreeSet::new(), loaded.count.saturating_mul(4).max(32))
    }

    pub fn add(&mut self, more: Self) {
        let split = |parts| match parts {
            Self::Members(names) => Some((names, 0)),
            Self::Ranked(names, ends) => Some((names, ends)),
            Self::All => None,
        };
        let both = split(std::mem::replace(self, Self::All)).zip(split(more));
        let Some(((mut names, ends), (more_names, more_ends))) = both else { return };
        names.extend(more_names);
        *self = match ends.max(more_ends) {
            0 => Self::Members(names),
            ends => Self::Ranked(names, ends),
        };
    }

    /// How a store reads this of a key: some members or all, and then so many from each end.
    pub fn to_read(&self, kind: Option<Kind>, len: usize) -> (Cow<'_, Self>, usize) {
        match self {
            Self::Ranked(names, _) if kind != Some(Kind::SortedSet) => {
                (Cow::Owned(Self::Members(names.clone())), 0)
            }
            Self::Ranked(_, ends) if len / 4 <= *ends => (Cow::Owned(Self::All), 0),
            Self::Ranked(names, ends) => (Cow::Owned(Self::Members(names.clone())), *ends),
            _ => (Cow::Borrowed(self), 0),
        }
    }
}

/// How far a sorted set is loaded from its two ends.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ends {
    /// How many members the store gave from each.
    pub count: usize,
    /// Only a member whose score has a [`rank`] in here can be missing.
    pub unread: RangeInclusive<u64>,
}

impl Ends {
    pub const NONE: Self = Self { count: 0, unread: 0..=u64::MAX };

    pub fn widen(&mut self, other: Self) {
        if other.count > self.count {
            *self = other;
        }
    }
}

/// A number that sorts as the score does.
pub fn rank(score: f64) -> u64 {
    let bits = (score + 0.0).to_bits();
    if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }
}

/// The [`rank`] of a score as a sorted set holds it.
pub fn score_rank(stored: &[u8]) -> u64 {
    rank(super::commands::score(stored))
}
