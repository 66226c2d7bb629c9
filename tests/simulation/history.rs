//! What clients asked and saw, and which faults there were meanwhile.

use std::fmt;

use crate::faults::Fault;
use crate::model::{Command, Seen, Side};
use crate::world::{Host, Place, SLOWEST_PACKET};

/// The time within which a touch is saved.
const TOUCH_DELAY: u64 = 1000;

const LEASE: u64 = 700;

/// Orders events within one millisecond too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    pub millis: u64,
    pub order: u64,
}

/// One command, or several between `MULTI` and `EXEC`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Operation {
    pub host: Host,
    pub group: usize,
    pub commands: Vec<(Command, Side)>,
    pub start: Stamp,
    /// `None` if its instance ended first. Then, as after an error, it may take effect at any time.
    pub end: Option<(Stamp, Result<Vec<Seen>, String>)>,
}

/// From the first of some faults until all is well again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Episode {
    pub faults: Vec<(Fault, Host)>,
    pub start: u64,
    pub end: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct History {
    pub operations: Vec<Operation>,
    pub episodes: Vec<Episode>,
    /// When something broke.
    pub strikes: Vec<u64>,
    /// When Redis went back under live connections.
    pub rollbacks: Vec<u64>,
    /// How many start the run.
    pub instances: usize,
    pub notes: Vec<(u64, String)>,
    events: u64,
}

impl Operation {
    pub fn answer(&self) -> Option<(Stamp, &[Seen])> {
        let (end, result) = self.end.as_ref()?;
        Some((*end, result.as_ref().ok()?))
    }

    pub fn writes(&self) -> bool {
        self.commands.iter().any(|(command, _)| command.writes())
    }

    /// The latest that it can have taken effect.
    pub fn latest(&self) -> u64 {
        self.answer().map_or(u64::MAX, |(end, _)| end.millis)
    }
}

impl Episode {
    pub fn covers(&self, operation: &Operation) -> bool {
        let end = operation.end.as_ref().map_or(u64::MAX, |(end, _)| end.millis);
        operation.start.millis <= self.end && end >= self.start
    }

    pub fn fails_both_stores(&self) -> bool {
        let mut places = self.faults.iter().filter_map(|(fault, _)| fault.place());
        places.next().is_some_and(|first| places.any(|place| place != first))
    }
}

impl History {
    pub fn stamp(&mut self, millis: u64) -> Stamp {
        self.events += 1;
        Stamp { millis, order: self.events }
    }

    /// The exception of promise 3: when both stores fail, a session may be lost.
    pub fn may_lose_keys(&self, operation: &Operation) -> bool {
        self.episodes.iter().any(|episode| episode.fails_both_stores() && episode.covers(operation))
    }

    /// The exception of promise 2: a touch within a second of a failure may be lost.
    pub fn may_lose_touch(&self, operation: &Operation) -> bool {
        let near = operation.start.millis.saturating_sub(TOUCH_DELAY)
            ..=operation.latest().saturating_add(TOUCH_DELAY);
        self.may_lose_keys(operation) || self.strikes.iter().any(|strike| near.contains(strike))
    }

    /// A stated limit: an instance whose turns are held up by another fault may read from a Redis
    /// that has lost only others' writes, until its lease ends.
    pub fn may_miss_rollback(&self, operation: &Operation) -> bool {
        let is_held_up = |episode: &Episode| episode.faults.len() > 1 && episode.covers(operation);
        let is_near = |at: &u64| operation.latest() >= *at && operation.start.millis <= at + LEASE;
        self.instances > 1
            && self.rollbacks.iter().any(is_near)
            && self.episodes.iter().any(is_held_up)
    }

    /// Instances learn the database's clock over the network, so deadlines are as exact as the
    /// quickest round trip since an instance started.
    pub fn clock_error(&self, operation: &Operation) -> u64 {
        let starts_slowly = |episode: &&Episode| {
            let mut faults = episode.faults.iter().map(|(fault, _)| *fault);
            faults.clone().any(Fault::ends_an_instance)
                && faults.any(|fault| fault == Fault::Slow(Place::Database))
        };
        let mut episodes = self.episodes.iter().filter(starts_slowly);
        if episodes.any(|episode| episode.covers(operation)) { 2 * SLOWEST_PACKET } else { 5 }
    }

    /// The notes, with these operations among them.
    pub fn excerpt<'a>(&self, operations: impl Iterator<Item = &'a Operation>) -> String {
        let notes = self.notes.iter().map(|(at, note)| (*at, format!("-- {note}")));
        let operations =
            operations.map(|operation| (operation.start.millis, operation.to_string()));
        let mut lines: Vec<_> = notes.chain(operations).collect();
        lines.sort_by_key(|(at, _)| *at);
        lines.iter().map(|(at, line)| format!("{at:>7} {line}\n")).collect()
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let texts = self.commands.iter().map(|(command, side)| command.text(self.group, *side));
        write!(out, "instance {}: {} -> ", self.host, texts.collect::<Vec<_>>().join("; "))?;
        let word = |item: &Option<u64>| item.map_or("nil".to_owned(), |number| number.to_string());
        match &self.end {
            None => write!(out, "no answer"),
            Some((end, Err(error))) => write!(out, "{error} (at {})", end.millis),
            Some((end, Ok(replies))) => {
                let words: Vec<_> = replies.iter().flatten().map(word).collect();
                write!(out, "{} (at {})", words.join(" "), end.millis)
            }
        }
    }
}
