//! The way of a client's commands: the cache, else Redis, else the writer.

mod forward;
mod listing;
mod peek;
mod router;

use std::ops::Range;

use smallvec::SmallVec;

pub use listing::is_listing;
pub use router::Router;

use super::job::{Answer, Command, Task, Watched};
use super::touch::Touch;
use super::{Shared, Store};
use crate::engine::commands::{self, Run, Spec};
use crate::engine::{Key, is_hidden};
use crate::protocol::{Args, Protocol, Reply, Request};

const RESERVED: &str = "ERR key names that start with '__respite:' are reserved";

/// A command whose bytes are in the pipeline's buffer.
struct Queued {
    spec: &'static Spec,
    raw: Range<usize>,
    args: SmallVec<Range<usize>, 4>,
}

/// One client's data commands, whose replies keep their order.
pub struct Pipeline {
    router: Router,
    session: (u8, Protocol),
    buffer: Vec<u8>,
    queue: Vec<Queued>,
    /// Cache hits that the metric does not have yet.
    hits: u64,
}

impl Pipeline {
    fn new(router: Router) -> Self {
        Self { router, session: Default::default(), buffer: Vec::new(), queue: Vec::new(), hits: 0 }
    }

    fn store(&self) -> &Store {
        &self.router.store
    }

    fn shared(&self) -> &Shared {
        &self.router.store.shared
    }

    /// Answers into `out` at once if it can, and otherwise queues the command for `flush`.
    /// Flush before the database or the protocol changes.
    pub fn push(
        &mut self,
        session: (u8, Protocol),
        spec: &'static Spec,
        args: &[&[u8]],
        raw: &[u8],
        out: &mut Vec<u8>,
    ) {
        self.session = session;
        if self.queue.is_empty() && self.ask_cache(spec, args, out) {
            self.hits += 1;
            return;
        }
        let start = self.buffer.len();
        let within = |arg: &&[u8]| {
            raw.subslice_range(arg).map(|range| start + range.start..start + range.end)
        };
        let Some(ranges) = args.iter().map(within).collect() else {
            let request = Request::new(args);
            return self.push(session, spec, &request.args(), request.raw(), out);
        };
        self.buffer.extend_from_slice(raw);
        self.queue.push(Queued { spec, raw: start..self.buffer.len(), args: ranges });
    }

    /// How many commands wait for `flush`. The caller flushes at a few hundred.
    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    /// Appends one reply for each queued command.
    pub async fn flush(&mut self, out: &mut Vec<u8>) {
        let mut at = 0;
        while at < self.queue.len() {
            at += self.answer_from(at, out).await;
        }
        self.queue.clear();
        self.buffer.clear();
        self.queue.shrink_to(16);
        self.buffer.shrink_to(2048);
        if self.hits > 0 {
            let hits = std::mem::take(&mut self.hits);
            self.shared().metrics.cache_hits.increment(hits);
        }
    }

    /// Answers one or more commands, from the one at `at` on, and says how many.
    async fn answer_from(&mut self, at: usize, out: &mut Vec<u8>) -> usize {
        let (spec, args) = (self.queue[at].spec, self.args(at));
        let reply = if self.ask_cache(spec, &args, out) {
            return 1;
        } else if names_hidden_key(spec, &args) {
            Reply::error(RESERVED)
        } else if listing::is_listing(spec) {
            Box::pin(self.list(spec, &args)).await
        } else {
            let forwarded = self.forward(at, out).await;
            return if forwarded > 0 { forwarded } else { Box::pin(self.submit(at, out)).await };
        };
        reply.write(out, self.session.1);
        1
    }

    fn args(&self, at: usize) -> Args<'_> {
        self.queue[at].args.iter().map(|range| &self.buffer[range.clone()]).collect()
    }

    /// Says whether the cache has answered.
    #[inline]
    fn ask_cache(&self, spec: &Spec, args: &[&[u8]], out: &mut Vec<u8>) -> bool {
        let (shared, (db, protocol)) = (self.shared(), self.session);
        let (cache, uptime) = (&shared.cache, shared.clock.uptime());
        let Some(name) = args.get(1).filter(|name| cache.is_open(uptime) && !is_hidden(name))
        else {
            return false;
        };
        let now = shared.clock.at(uptime);
        if let Run::Read(read) = spec.run {
            return cache.read(
                self.session,
                name,
                now,
                spec.name == "hgetall",
                |source| read(source, args),
                out,
            );
        }
        if peek::can_peek(spec) {
            let reply = self.peek(spec, args, now, |keyspace, wants| cache.fill(keyspace, wants));
            return reply.inspect(|reply| reply.write(out, protocol)).is_some();
        }
        // A permanent key has no deadline, so the cache passes on any `EXPIRE` of it.
        let touch = Touch::of(spec, args, &shared.settings.lazy_fields);
        let applied = touch.filter(|touch| cache.touch(db, name, *touch, uptime, now));
        applied.inspect(|touch| touch.reply().write(out, protocol)).is_some()
    }

    /// Gives the writer the command at `at`, and with it all that follow and that the engine can
    /// run, so that they share a commit.
    async fn submit(&self, at: usize, out: &mut Vec<u8>) -> usize {
        let is_the_engines = |at: &usize| {
            let spec = self.queue[*at].spec;
            !matches!(spec.run, Run::Relay)
                && !listing::is_listing(spec)
                && !names_hidden_key(spec, &self.args(*at))
        };
        let commands: Vec<_> =
            (at..self.queue.len()).take_while(is_the_engines).map(|at| self.command(at)).collect();
        let mut count = commands.len();
        let replies = match commands.is_empty() {
            true => Vec::new(),
            false => match self.store().ask(Task::Run(commands)).await {
                Ok(Answer::Replies(replies)) => replies,
                Ok(Answer::Interrupted(replies)) => {
                    count = replies.len();
                    replies
                }
                Ok(_) => Vec::new(),
                Err(error) => vec![Reply::error(error); count],
            },
        };
        replies.iter().for_each(|reply| reply.write(out, self.session.1));
        if replies.len() == count && count > 0 {
            return count;
        }
        let next = self.command(at + replies.len());
        self.run_alone(next, self.session.1, true).await.write(out, self.session.1);
        replies.len() + 1
    }

    fn command(&self, at: usize) -> Command {
        Command {
            db: self.session.0,
            spec: self.queue[at].spec,
            request: Request::new(&self.args(at)),
        }
    }

    async fn run_alone(&self, command: Command, protocol: Protocol, relayed: bool) -> Reply {
        if command.spec.is_unknown() && !self.shared().has_redis() {
            return commands::unknown_command(&command.request.args());
        }
        let task = Task::Transaction {
            commands: vec![command],
            watched: Watched::default(),
            protocol,
            relayed,
        };
        match self.transact(task).await {
            Reply::Array(mut replies) => replies.pop().unwrap_or(Reply::Nil),
            error => error,
        }
    }

    async fn transact(&self, task: Task) -> Reply {
        match self.store().ask(task).await {
            Ok(Answer::Transaction(Some(replies))) => Reply::Array(replies),
            Ok(_) => Reply::NilArray,
            Err(error) => Reply::error(error),
        }
    }

    /// Runs one command, with nothing queued.
    pub async fn call(&mut self, command: Command, protocol: Protocol) -> Reply {
        if names_hidden_key(command.spec, &command.request.args()) {
            return Reply::error(RESERVED);
        }
        self.run_alone(command, protocol, false).await
    }

    /// Adds keys to those watched. The error is the client's reply.
    pub async fn watch(
        &mut self,
        watched: &mut Watched,
        db: u8,
        names: &[&[u8]],
    ) -> Result<(), Reply> {
        if names.iter().any(|name| is_hidden(name)) {
            return Err(Reply::error(RESERVED));
        }
        let keys = names.iter().map(|name| Key::new(db, name)).collect();
        if let Answer::Watched(more) =
            self.store().ask(Task::Watch(keys)).await.map_err(Reply::error)?
        {
            watched.0.extend(more.0);
        }
        Ok(())
    }

    /// Runs data commands as one: an array of their replies, a nil array if a watched key has
    /// changed, or an error.
    pub async fn transaction(
        &mut self,
        commands: Vec<Command>,
        watched: Watched,
        protocol: Protocol,
    ) -> Reply {
        if commands.iter().any(|command| names_hidden_key(command.spec, &command.request.args())) {
            return Reply::error(RESERVED);
        }
        let relayed = commands.iter().any(|command| matches!(command.spec.run, Run::Relay));
        self.transact(Task::Transaction { commands, watched, protocol, relayed }).await
    }
}

fn names_hidden_key(spec: &Spec, args: &[&[u8]]) -> bool {
    args.iter().any(|arg| is_hidden(arg)) && spec.keys(args).iter().any(|name| is_hidden(name))
}
