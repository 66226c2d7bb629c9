//! The jobs that the writer has taken on and not yet answered.

use std::collections::VecDeque;

use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::memory::Fate;
use crate::store::job::{Job, Task};

/// About the most commands in one transaction.
const MAX_BATCH: usize = 4096;

pub struct Queue {
    inbox: mpsc::UnboundedReceiver<Job>,
    ready: VecDeque<Job>,
    /// These wait for background work, or for another instance.
    parked: Vec<Job>,
    /// These have verdicts that are in the table, and not yet known to be what everyone reads.
    held: Vec<Job>,
    /// These have verdicts that hold if an unanswered commit has happened.
    unanswered: Vec<Job>,
}

impl Queue {
    pub fn new(inbox: mpsc::UnboundedReceiver<Job>) -> Self {
        let (ready, parked, held, unanswered) = Default::default();
        Self { inbox, ready, parked, held, unanswered }
    }

    /// The jobs for one turn, or none by `deadline`. `None` once no more can come.
    pub async fn take_batch(&mut self, deadline: Instant) -> Option<Vec<Job>> {
        let first = match self.ready.pop_front() {
            Some(job) => job,
            None => match timeout_at(deadline, self.inbox.recv()).await {
                Ok(job) => job?,
                Err(_) => return Some(Vec::new()),
            },
        };
        let mut batch = vec![first];
        self.top_up(&mut batch);
        Some(batch)
    }

    /// Adds the jobs that have come since, as far as they fit.
    pub fn top_up(&mut self, batch: &mut Vec<Job>) {
        self.ready.extend(std::iter::from_fn(|| self.inbox.try_recv().ok()));
        let mut total: usize = batch.iter().map(size).sum();
        let mut fits = |job: &mut Job| {
            total += size(job);
            total <= MAX_BATCH
        };
        batch.extend(std::iter::from_fn(|| self.ready.pop_front_if(&mut fits)));
    }

    /// Ends a turn that went through.
    pub fn finish(&mut self, batch: Vec<Job>, uncopied: bool) {
        for job in batch {
            match job.verdict {
                Some(_) if uncopied => self.held.push(job),
                _ => self.parked.extend(job.finish()),
            }
        }
    }

    /// Ends a turn that did not. Jobs that pass `spoiled` get `error`, and the rest run again.
    pub fn undo(&mut self, batch: Vec<Job>, spoiled: impl Fn(&Job) -> bool, error: &str) {
        for mut job in batch.into_iter().rev() {
            if spoiled(&job) {
                job.fail(error);
            } else {
                if let Some((verdict, sent)) = job.verdict.take().zip(job.sent.as_mut()) {
                    sent.verdict = Some(verdict);
                }
                self.ready.push_front(job);
            }
        }
    }

    pub fn await_fate(&mut self, batch: Vec<Job>) {
        self.unanswered.extend(batch);
    }

    pub fn meet_fate(&mut self, fate: Fate, error: &str) {
        let batch = std::mem::take(&mut self.unanswered);
        match fate {
            Fate::Committed => self.finish(batch, true),
            Fate::Void => self.undo(batch, |_| false, error),
            Fate::Open { .. } | Fate::Unknown => self.undo(batch, Job::writes, error),
        }
    }

    pub fn unpark(&mut self) {
        for job in self.parked.drain(..).rev() {
            self.ready.push_front(job);
        }
    }

    pub fn release_held(&mut self) {
        self.parked.extend(self.held.drain(..).filter_map(Job::finish));
    }

    /// Held writes may or may not stand.
    pub fn doubt_held(&mut self, error: &str) {
        let held = std::mem::take(&mut self.held);
        self.undo(held, Job::writes, error);
    }

    pub fn fail_all(&mut self, error: &str) {
        let waiting = self.ready.drain(..).chain(self.parked.drain(..)).chain(self.held.drain(..));
        waiting.chain(self.unanswered.drain(..)).for_each(|job| job.fail(error));
    }
}

fn size(job: &Job) -> usize {
    match job.task {
        // These have a turn to themselves.
        Task::Chore(..) | Task::Stop => MAX_BATCH,
        _ => job.commands().len().max(1),
    }
}
