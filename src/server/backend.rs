//! Where a client's data commands go: to the store, or straight to Redis.

use std::rc::Rc;
use std::time::Duration;

use super::Shared;
use super::relay::{Pool, Relay};
use super::spin::Spinner;
use crate::engine::commands::Spec;
use crate::protocol::{Protocol, Reply};
use crate::store::{Command, Pipeline, Router, Store, Watched};

const FIRST_WINDOW: usize = 16;
const MAX_WINDOW: usize = 512;
const WINDOW_BYTES: usize = 2 * 1024 * 1024;

/// The database that a client has selected, and the protocol that it speaks.
pub type Scope = (u8, Protocol);

/// Opens backends for the clients of one thread.
pub struct Backends {
    router: Option<Router>,
    pool: Rc<Pool>,
    spinner: Rc<Spinner>,
}

impl Backends {
    pub fn new(shared: &Shared) -> Self {
        let pool = Rc::new(Pool::new(shared.connector.clone()));
        let spinner =
            Spinner::start(Duration::from_micros(shared.settings.spin_microseconds as u64));
        Self { router: shared.store.as_ref().map(Store::router), pool, spinner }
    }

    pub fn open(&self) -> Backend {
        let way = match &self.router {
            Some(router) => Way::Store(router.pipeline(), None),
            None => Way::Relay(Relay::new(self.pool.clone())),
        };
        Backend {
            way,
            window: FIRST_WINDOW,
            pushed: 0,
            watch_failed: false,
            pool: self.pool.clone(),
            spinner: self.spinner.clone(),
        }
    }
}

/// Every command gets one reply, in order; a failure is an error reply. Only `try_push` may be
/// called while commands are queued.
pub struct Backend {
    way: Way,
    /// How many commands go together. All their replies are held at once, so it follows their size.
    window: usize,
    /// The bytes of the commands since the last flush.
    pushed: usize,
    /// `EXEC` may be on its way already, and must not run unguarded.
    watch_failed: bool,
    pub pool: Rc<Pool>,
    spinner: Rc<Spinner>,
}

enum Way {
    Store(Pipeline, Option<Watched>),
    Relay(Relay),
}

impl Backend {
    /// Answers or queues a command, unless it is one that needs `run`.
    #[inline]
    pub fn try_push(
        &mut self,
        scope: Scope,
        spec: &'static Spec,
        args: &[&[u8]],
        raw: &[u8],
        out: &mut Vec<u8>,
    ) -> bool {
        self.pushed += raw.len();
        match &mut self.way {
            Way::Store(pipeline, _) => {
                pipeline.push(scope, spec, args, raw, out);
                true
            }
            Way::Relay(relay) => relay.try_push(scope, spec, args, raw),
        }
    }

    #[inline]
    fn queued(&self) -> usize {
        match &self.way {
            Way::Store(pipeline, _) => pipeline.queued(),
            Way::Relay(relay) => relay.queued(),
        }
    }

    /// Whether it is time to flush, even if more commands have arrived.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.queued() >= self.window || self.pushed >= WINDOW_BYTES
    }

    pub async fn flush(&mut self, out: &mut Vec<u8>) {
        let (count, before) = (self.queued(), out.len());
        if std::mem::take(&mut self.pushed) > 0 && count == 0 {
            self.spinner.note_answer();
        }
        match &mut self.way {
            Way::Store(pipeline, _) => pipeline.flush(out).await,
            Way::Relay(relay) if count > 0 => relay.flush(out).await,
            Way::Relay(_) => {}
        }
        if let Some(affordable) = (WINDOW_BYTES * count).checked_div(out.len() - before) {
            self.window = affordable.clamp(1, self.window.max(count * 2).min(MAX_WINDOW));
        }
    }

    /// Answers one command that does not block.
    pub async fn run(
        &mut self,
        scope: Scope,
        spec: &'static Spec,
        args: &[&[u8]],
        raw: &[u8],
        out: &mut Vec<u8>,
    ) {
        match &mut self.way {
            Way::Store(pipeline, _) => {
                pipeline.push(scope, spec, args, raw, out);
                self.flush(out).await;
            }
            Way::Relay(relay) => relay.run(scope, spec, args, raw, out).await,
        }
    }

    pub fn pipeline(&mut self) -> Option<&mut Pipeline> {
        match &mut self.way {
            Way::Store(pipeline, _) => Some(pipeline),
            Way::Relay(_) => None,
        }
    }

    pub async fn watch(&mut self, scope: Scope, names: &[&[u8]]) -> Result<(), Reply> {
        let outcome = match &mut self.way {
            Way::Store(pipeline, watched) => {
                pipeline.watch(watched.get_or_insert_default(), scope.0, names).await
            }
            Way::Relay(relay) => relay.watch(scope, names).await,
        };
        outcome.inspect_err(|_| self.watch_failed = true)
    }

    pub fn watch_failed(&self) -> bool {
        self.watch_failed
    }

    pub fn unwatch(&mut self) {
        self.watch_failed = false;
        match &mut self.way {
            Way::Store(_, watched) => *watched = None,
            Way::Relay(relay) => relay.unwatch(),
        }
    }

    /// Writes what `EXEC` would for these commands, and ends the watch.
    pub async fn transaction(&mut self, scope: Scope, commands: Vec<Command>, out: &mut Vec<u8>) {
        let reply = match &mut self.way {
            Way::Store(_, None) if commands.is_empty() => Reply::Array(Vec::new()),
            Way::Store(pipeline, watched) => {
                pipeline.transaction(commands, watched.take().unwrap_or_default(), scope.1).await
            }
            Way::Relay(relay) => match relay.transaction(scope, &commands, out).await {
                Ok(()) => return,
                Err(error) => error,
            },
        };
        reply.write(out, scope.1);
    }
}
