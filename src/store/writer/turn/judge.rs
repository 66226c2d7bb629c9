//! Which store is right about a key.

use super::Purpose;
use crate::engine::{Entry, Kind};
use crate::store::replica::{Glance, Marker};
use crate::store::writer::head::Head;
use crate::table::Stored;

/// Deadlines this close are the same: the clocks are compared in whole seconds.
const DEADLINE_TOLERANCE: u64 = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ruling {
    /// The table's entry stands, and Redis needs nothing now.
    Table,
    /// The table's entry stands, but Redis has a later deadline or later lazy fields.
    Touched,
    /// The table's entry stands, and Redis needs it.
    Resend,
    /// Redis's entry stands, and the table needs it.
    ReadBack,
    /// The same, unless the two turn out equal.
    Compare,
    /// Both may be behind. Losing the key is safer than setting it back.
    Drop,
}

pub struct Case<'a> {
    pub head: &'a Head,
    /// With an absent entry if it has expired.
    pub stored: &'a Stored,
    /// `None` while Redis cannot be reached.
    pub redis: Option<(&'a Marker, &'a Glance)>,
    /// The stamp of a write that this instance has made without the table.
    pub written: Option<i64>,
    /// The application has just changed its rows.
    pub edited: bool,
    /// It holds what the application cannot do without, so an old value beats none.
    pub permanent: bool,
    pub purpose: Purpose,
}

impl Case<'_> {
    pub fn ruling(&self) -> Ruling {
        let Self { head, stored, .. } = *self;
        let note = self.redis.map_or(0, |(_, glance)| glance.note);
        let write_is_lost =
            self.written.is_some_and(|stamp| note < stamp && stored.version <= stamp);
        let is_stale = head.is_stale(stored.version);
        let give_up = if self.permanent { Ruling::Resend } else { Ruling::Drop };
        let Some((marker, glance)) = self.redis else {
            return if write_is_lost || is_stale { give_up } else { Ruling::Table };
        };

        let in_redis = glance.entry.kind.is_some();
        let redis_is_behind = stored.version > marker.counter;
        // A Redis this old may hold keys that were deleted since.
        let redis_is_ancient = (1..head.forgotten).contains(&marker.age());
        let note_is_newer =
            stored.version <= marker.age() || (stored.version <= head.copied && note > head.stamp);
        if write_is_lost {
            give_up
        } else if is_stale {
            let is_lost =
                redis_is_ancient || (!in_redis && (marker.counter == 0 || marker.evicting));
            if is_lost { give_up } else { Ruling::ReadBack }
        } else if redis_is_ancient && stored.version == 0 {
            Ruling::Resend
        } else if note > 0 && note_is_newer {
            Ruling::ReadBack
        } else if stored.version == 0 {
            match (in_redis, stored.entry.kind) {
                (true, _) => Ruling::ReadBack,
                (false, Some(_)) => Ruling::Resend,
                (false, None) => Ruling::Table,
            }
        } else if head.fallen || redis_is_behind {
            let wanted = self.purpose == Purpose::Overrule;
            if wanted { Ruling::Resend } else { Ruling::Table }
        } else {
            self.ruling_in_step(marker, glance)
        }
    }

    /// Redis has had the key's last commit, so a difference was made in Redis since.
    fn ruling_in_step(&self, marker: &Marker, glance: &Glance) -> Ruling {
        let (ours, theirs) = (&self.stored.entry, &glance.entry);
        let differs = (ours.kind, ours.len) != (theirs.kind, theirs.len);
        if self.edited || self.purpose == Purpose::Overrule {
            if glance.touched { Ruling::Touched } else { Ruling::Resend }
        } else if theirs.kind.is_none() && marker.evicting {
            Ruling::Table
        } else if differs || (!glance.touched && !same_deadline(ours, theirs)) {
            Ruling::ReadBack
        } else if self.purpose == Purpose::Compare {
            Ruling::Compare
        } else if glance.touched {
            Ruling::Touched
        } else {
            Ruling::Table
        }
    }
}

fn same_deadline(a: &Entry, b: &Entry) -> bool {
    match (a.deadline, b.deadline) {
        (Some(a), Some(b)) => a.abs_diff(b) <= DEADLINE_TOLERANCE,
        (a, b) => a == b,
    }
}

/// Whether two complete entries hold the same, wherever a list starts and however a score is written.
pub fn same_entry(a: &Entry, b: &Entry) -> bool {
    let score = |text| str::from_utf8(text).ok()?.parse::<f64>().ok();
    let mut pairs = a.present().zip(b.present());
    (a.kind, a.len) == (b.kind, b.len)
        && same_deadline(a, b)
        && a.member_deadlines.keys().eq(b.member_deadlines.keys())
        && pairs.all(|(left, right)| match a.kind {
            Some(Kind::List) => left.1 == right.1,
            Some(Kind::SortedSet) => left.0 == right.0 && score(left.1) == score(right.1),
            _ => left == right,
        })
}
