//! Whether a history keeps the promises.

use std::collections::HashSet;

use crate::clients::GROUPS;
use crate::history::{History, Operation};
use crate::model::{Command, Moment, State, Value};

const REDIS_TIMEOUT: u64 = 400;

/// How many operations a report shows before the one at fault.
const SHOWN: usize = 14;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Breach {
    /// No order of the commands explains their replies.
    WrongAnswer,
    Error,
    LongWait,
    NoRecovery,
    StoresDiffer,
}

pub type Verdict = Result<(), (Breach, String)>;

/// Promises 1 to 5.
pub fn linearizable(history: &History) -> Verdict {
    let first_tries: Vec<_> = history.operations.iter().filter_map(first_try).collect();
    for group in 0..GROUPS {
        let counts = |operation: &&Operation| {
            let is_telling = operation.answer().is_some() && !history.may_miss_rollback(operation);
            operation.group == group && (operation.writes() || is_telling)
        };
        let mut operations: Vec<_> =
            history.operations.iter().chain(&first_tries).filter(counts).collect();
        operations.sort_by_key(|operation| operation.start);
        let placed = vec![false; operations.len()];
        let mut search =
            Search { history, operations, placed, dead_ends: HashSet::new(), furthest: 0 };
        if !search.completes(&State::default()) {
            let Search { operations, furthest, .. } = search;
            let stuck = operations[furthest];
            let shown = operations.iter().enumerate().filter(|(at, operation)| {
                let is_near = at + SHOWN >= furthest || operation.latest() >= stuck.start.millis;
                is_near && operation.start.millis <= stuck.latest()
            });
            let excerpt = history.excerpt(shown.map(|(_, operation)| *operation));
            return Err((Breach::WrongAnswer, format!("{stuck}\n{excerpt}")));
        }
    }
    Ok(())
}

/// The exception of promise 4: a touch that Redis left unanswered is repeated, having run or not.
fn first_try(operation: &Operation) -> Option<Operation> {
    let waited = operation.answer()?.0.millis - operation.start.millis;
    let is_touch = matches!(operation.commands[..], [(Command::Touch(_), _)]);
    (is_touch && waited >= REDIS_TIMEOUT).then(|| Operation { end: None, ..operation.clone() })
}

/// Promise 6, for all but the times of overlapping faults.
pub fn quick(history: &History) -> Verdict {
    for operation in &history.operations {
        let Some((end, result)) = &operation.end else { continue };
        let episodes = history.episodes.iter().filter(|episode| episode.covers(operation));
        let faults: Vec<_> = episodes.clone().flat_map(|episode| &episode.faults).collect();
        if episodes.clone().any(|episode| episode.faults.len() > 1)
            || faults.iter().any(|(fault, host)| fault.place().is_none() && *host == operation.host)
        {
            continue;
        }
        let limit = faults.iter().map(|(fault, _)| fault.longest_wait()).max().unwrap_or(250);
        let breach = match result {
            Err(_) => Breach::Error,
            Ok(_) if end.millis - operation.start.millis > limit => Breach::LongWait,
            Ok(_) => continue,
        };
        return Err((breach, format!("{operation}\n{}", history.excerpt([operation].into_iter()))));
    }
    Ok(())
}

/// Wing and Gong's search for an order, over the operations of one group by their start.
struct Search<'a> {
    history: &'a History,
    operations: Vec<&'a Operation>,
    placed: Vec<bool>,
    dead_ends: HashSet<(Vec<bool>, State)>,
    /// The operation that no order gets past.
    furthest: usize,
}

impl Search<'_> {
    fn completes(&mut self, state: &State) -> bool {
        let left = (0..self.operations.len()).filter(|at| !self.placed[*at]);
        let ends = left.clone().filter_map(|at| Some((self.operations[at].answer()?.0, at)));
        let Some((first_end, first)) = ends.min() else { return true };
        if Some(first_end) > self.operations[self.furthest].answer().map(|(end, _)| end) {
            self.furthest = first;
        }
        let here = (self.placed.clone(), state.clone());
        if self.dead_ends.contains(&here) {
            return false;
        }
        let mut next: Vec<_> =
            left.take_while(|at| self.operations[*at].start < first_end).collect();
        // A first try cannot come after its repetition.
        next.retain(|at| {
            let before = at.checked_sub(1).filter(|before| self.placed[*before]);
            before.is_none_or(|before| self.operations[before].start != self.operations[*at].start)
        });
        next.sort_by_key(|at| self.operations[*at].latest());
        for at in next {
            self.placed[at] = true;
            let outcomes = self.outcomes(self.operations[at], state, first_end.millis);
            if outcomes.iter().any(|state| self.completes(state)) {
                return true;
            }
            self.placed[at] = false;
        }
        self.dead_ends.insert(here);
        false
    }

    /// The states that an operation can leave if it takes effect next, and so by `latest`.
    fn outcomes(&self, operation: &Operation, state: &State, latest: u64) -> Vec<State> {
        let clock_error = self.history.clock_error(operation);
        let moment = Moment {
            earliest: operation.start.millis.saturating_sub(clock_error),
            latest: latest + clock_error,
            is_fragile: self.history.may_lose_touch(operation),
        };
        let may_lose = self.history.may_lose_keys(operation);
        let fates = |value: &Value| {
            let (earliest, latest) = value.deadline.unwrap_or((u64::MAX, u64::MAX));
            let stays = (moment.earliest <= latest).then(|| value.clone());
            let goes = value.exists() && (may_lose || moment.latest >= earliest);
            stays.into_iter().chain(goes.then(Value::default)).collect::<Vec<_>>()
        };
        let replies = operation.answer().map(|(_, replies)| replies);
        let mut outcomes = Vec::new();
        for first in fates(&state[0]) {
            for second in fates(&state[1]) {
                let mut state = [first.clone(), second];
                let mut commands = operation.commands.iter().enumerate();
                if commands.all(|(at, (command, side))| {
                    command.apply(&mut state, *side, moment, replies.map(|replies| &replies[at]))
                }) {
                    outcomes.push(state);
                }
            }
        }
        outcomes
    }
}
