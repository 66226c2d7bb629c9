//! A sorted set in order. Of a large one only the ends are loaded, as far as a command reaches.

use std::ops::{Bound, Range, RangeBounds};

use super::sorted::{self, Scored};
use crate::engine::{Outcome, Parts, Value, rank};

pub struct Ranking<'a> {
    set: Value<'a>,
    /// The members that come before any that is not loaded, and those that come after all such.
    first: Vec<Scored>,
    last: Vec<Scored>,
}

impl<'a> Ranking<'a> {
    /// From the lowest score up, or in reverse.
    pub fn of(set: Value<'a>, reverse: bool) -> Self {
        let (is_whole, unread) = (set.entry.complete, &set.entry.ends.unread);
        let scored = set.entry.present().map(|(name, value)| (sorted::score(value), name.clone()));
        let mut first: Vec<_> =
            scored.filter(|(score, _)| is_whole || !unread.contains(&rank(*score))).collect();
        sorted::sort(&mut first);
        let is_low = |(score, _): &Scored| rank(*score) < *unread.start();
        let mut last = first.split_off(first.partition_point(is_low));
        if reverse {
            first.reverse();
            last.reverse();
            std::mem::swap(&mut first, &mut last);
        }
        if is_whole {
            first.append(&mut last);
        }
        Self { set, first, last }
    }

    pub fn len(&self) -> usize {
        self.set.entry.len
    }

    pub fn all(self) -> Outcome<Vec<Scored>> {
        self.set.require(&Parts::All).and(Ok(self.first))
    }

    pub fn at(&self, places: Range<usize>) -> Outcome<Vec<Scored>> {
        let from_last = |place: usize| place.checked_sub(self.last_start());
        let in_last = || self.last.get(from_last(places.start)?..from_last(places.end)?);
        let found = self.first.get(places.clone()).or_else(in_last);
        self.or_more(found.or(places.is_empty().then_some(&[])).map(<[_]>::to_vec))
    }

    /// The members with these scores. Beyond the first `wanted`, some may be left out.
    pub fn scoring(&self, scores: (Bound<f64>, Bound<f64>), wanted: usize) -> Outcome<Vec<Scored>> {
        let matching = |members: &[Scored]| -> Vec<_> {
            members.iter().filter(|(score, _)| scores.contains(score)).cloned().collect()
        };
        let or = |bound: Bound<f64>, end| match bound {
            Bound::Included(score) | Bound::Excluded(score) => rank(score),
            Bound::Unbounded => end,
        };
        let (low, high, unread) =
            (or(scores.0, 0), or(scores.1, u64::MAX), &self.set.entry.ends.unread);
        let is_loaded =
            self.set.entry.complete || low.max(*unread.start()) > high.min(*unread.end());
        let mut found = matching(&self.first);
        if is_loaded {
            found.extend(matching(&self.last));
        }
        self.or_more((is_loaded || found.len() >= wanted).then_some(found))
    }

    pub fn place_of(&self, name: &[u8]) -> Outcome<Option<usize>> {
        if self.set.member(name)?.is_none() {
            return Ok(None);
        }
        let find = |members: &[Scored]| members.iter().position(|(_, member)| member == name);
        let place = find(&self.first).or_else(|| Some(self.last_start() + find(&self.last)?));
        self.or_more(place).map(Some)
    }

    fn last_start(&self) -> usize {
        self.len().saturating_sub(self.last.len())
    }

    fn or_more<T>(&self, found: Option<T>) -> Outcome<T> {
        found.ok_or_else(|| self.set.lacking(Parts::beyond(&self.set.entry.ends)))
    }
}
