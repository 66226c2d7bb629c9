//! What workers ask of the writer.

use tokio::sync::oneshot;

use super::writer::Walk;
use super::{Chore, Progress};
use crate::engine::Key;
use crate::engine::commands::{self, Spec};
use crate::protocol::{Protocol, Reply, Request};

#[derive(Clone)]
pub struct Command {
    pub db: u8,
    pub spec: &'static Spec,
    pub request: Request,
}

impl Command {
    pub(super) fn keys(&self) -> Vec<Key> {
        let args = self.request.args();
        let named = self.spec.keys(&args).into_iter().map(|name| Key::new(self.db, name));
        named.chain(commands::destination(self.spec.name, self.db, &args)).collect()
    }
}

/// The keys that a client watches, each with a number that changes when it does.
#[derive(Debug, Clone, Default)]
pub struct Watched(pub(super) Vec<(Key, i64)>);

pub enum Task {
    /// Each on its own, stopping before the first that only Redis can run.
    Run(Vec<Command>),
    /// All as one: on the engine, or else, and then with `relayed` set, on Redis.
    Transaction {
        commands: Vec<Command>,
        watched: Watched,
        protocol: Protocol,
        relayed: bool,
    },
    Watch(Vec<Key>),
    /// Some key names of a database.
    Page {
        db: u8,
        cursor: u64,
        count: usize,
    },
    Chore(Chore, Walk),
    /// Answered once a turn has checked both stores.
    Check,
    Stop,
}

pub enum Answer {
    Replies(Vec<Reply>),
    /// The first replies. The turn had no time for the other commands.
    Interrupted(Vec<Reply>),
    /// `None` if a watched key has changed.
    Transaction(Option<Vec<Reply>>),
    Watched(Watched),
    Page(u64, Vec<Key>),
    /// Where a chore goes on, if it does, and what this step found.
    Step(Option<Walk>, Progress),
    Done,
}

/// The error is the text of a reply.
pub type Verdict = Result<Answer, String>;

pub const UNSURE: &str =
    "ERR respite: this command may or may not have taken effect, for a store failed";

/// Commands that Redis has been sent, and that must not run again.
pub struct Sent {
    pub epoch: u64,
    /// The keys that they write, and the stamp of their notes.
    pub written: Vec<Key>,
    pub stamp: i64,
    /// Waits here for a turn that finds those writes, once another has been undone.
    pub verdict: Option<Verdict>,
}

pub struct Job {
    pub task: Task,
    /// Sent once what led to it is safe.
    pub verdict: Option<Verdict>,
    pub sent: Option<Sent>,
    client: oneshot::Sender<Verdict>,
}

impl Job {
    pub fn new(task: Task) -> (Self, oneshot::Receiver<Verdict>) {
        let (client, verdict) = oneshot::channel();
        (Self { task, verdict: None, sent: None, client }, verdict)
    }

    pub fn commands(&self) -> &[Command] {
        match &self.task {
            Task::Run(commands) | Task::Transaction { commands, .. } => commands,
            _ => &[],
        }
    }

    pub fn writes(&self) -> bool {
        self.commands().iter().any(|command| command.spec.writes())
    }

    /// Sends the verdict, or gives the job back if it has none.
    pub fn finish(mut self) -> Option<Self> {
        let Some(verdict) = self.verdict.take() else { return Some(self) };
        // A client that has left needs no answer.
        drop(self.client.send(verdict));
        None
    }

    pub fn fail(mut self, error: &str) {
        self.verdict = Some(Err(error.to_owned()));
        self.finish();
    }
}
