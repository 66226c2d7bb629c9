//! One thread's connections to Redis: links that its clients share, and private ones to lend.

use std::cell::RefCell;
use std::rc::Rc;

use bytes::Bytes;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::engine::commands::Spec;
use crate::engine::{DATABASES, HIDDEN_PREFIX};
use crate::protocol::{Protocol, Reply, Request, write_command};
use crate::redis::{Connection, Connector, Link, RedisError, Replies, redirected_to};
use crate::server::backend::Scope;

const MAX_REDIRECTIONS: usize = 4;
const MAX_IDLE: usize = 64;

pub struct Pool {
    connector: Option<Connector>,
    /// By database, then by protocol.
    slots: [[Slot; 2]; DATABASES as usize],
    idle: RefCell<Vec<Private>>,
}

#[derive(Default)]
struct Slot {
    link: RefCell<Option<Link>>,
    /// Locked while connecting.
    last_failure: Mutex<Option<(Instant, RedisError)>>,
}

/// A connection for one client at a time. A call consumes it, so only a clean one is ever kept.
pub struct Private {
    connection: Connection,
    scope: Scope,
}

impl Pool {
    pub fn new(connector: Option<Connector>) -> Self {
        Self { connector, slots: Default::default(), idle: RefCell::default() }
    }

    /// These connections have no time limit: a slow command is the client's own business.
    async fn connect(&self, (db, protocol): Scope) -> Result<Connection, RedisError> {
        let connector = self.connector.as_ref();
        let connector = connector.ok_or_else(|| RedisError::Unsent("none is configured".into()))?;
        Ok(connector.connect(db, protocol).await?.with_time_limit(None))
    }

    /// Runs commands on the shared link, or on a new one if that turns out to have closed.
    pub async fn send(
        &self,
        scope: Scope,
        raw: &[u8],
        count: usize,
    ) -> Result<Replies, RedisError> {
        let slot = &self.slots[usize::from(scope.0)][usize::from(scope.1 == Protocol::Resp3)];
        let replies = slot.link.borrow().as_ref().map(|link| link.send(raw, count));
        if let Some(replies) = replies {
            match replies.await {
                Err(RedisError::Unsent(_)) => {}
                outcome => return outcome,
            }
        }
        Box::pin(self.relink(slot, scope)).await?.send(raw, count).await
    }

    /// One caller connects, and those who wait meanwhile share the outcome.
    async fn relink(&self, slot: &Slot, scope: Scope) -> Result<Link, RedisError> {
        let asked = Instant::now();
        let mut last_failure = slot.last_failure.lock().await;
        match (slot.open_link(), &*last_failure) {
            (Some(link), _) => return Ok(link),
            (None, Some((failed, error))) if *failed > asked => return Err(error.clone()),
            _ => {}
        }
        let connection = self.connect(scope).await;
        *last_failure = connection.as_ref().err().map(|error| (Instant::now(), error.clone()));
        let link = Link::new(connection?, None);
        slot.link.replace(Some(link.clone()));
        Ok(link)
    }

    /// Runs commands on a private connection, and returns it with the last reply.
    pub async fn call(
        &self,
        scope: Scope,
        raw: &[u8],
        count: usize,
    ) -> Result<(Private, Bytes), RedisError> {
        while let Some(private) = self.take_idle() {
            match private.call(scope, raw, count).await {
                Err(RedisError::Unsent(_)) => {}
                outcome => return outcome,
            }
        }
        Private { connection: self.connect(scope).await?, scope }.call(scope, raw, count).await
    }

    /// Runs a command that may block.
    pub async fn call_alone(&self, scope: Scope, spec: &Spec, raw: &[u8]) -> Result<Bytes, Reply> {
        let outcome = if spec.name == "wait" {
            // `WAIT` covers the writes of its own connection. This one comes after the client's.
            let mut both = Vec::new();
            write_command(&mut both, &["PUBLISH", HIDDEN_PREFIX, ""]);
            both.extend_from_slice(raw);
            self.call(scope, &both, 2).await
        } else {
            self.call(scope, raw, 1).await
        };
        let (private, reply) = outcome.map_err(error_reply)?;
        // What an unknown command has done to its connection is unknown too.
        if !spec.is_unknown() || reply.starts_with(b"-ERR unknown command") {
            self.keep(private);
        }
        self.follow(scope, raw, reply).await.map_err(error_reply)
    }

    /// In a Cluster, takes a command on to the node that has its keys.
    async fn follow(
        &self,
        scope: Scope,
        raw: &[u8],
        mut reply: Bytes,
    ) -> Result<Bytes, RedisError> {
        for _ in 0..MAX_REDIRECTIONS {
            let next = self.connector.as_ref().and_then(|first| redirected_to(first, &reply));
            let Some((node, is_asking)) = next else { break };
            let mut connection = node.connect(scope.0, scope.1).await?.with_time_limit(None);
            if is_asking {
                connection.call_raw(Request::new(&["ASKING"]).raw(), 1).await?;
            }
            reply = connection.call_raw(raw, 1).await?.pop().unwrap_or_default();
        }
        Ok(reply)
    }

    fn take_idle(&self) -> Option<Private> {
        self.idle.borrow_mut().pop()
    }

    pub fn keep(&self, private: Private) {
        let mut idle = self.idle.borrow_mut();
        if idle.len() < MAX_IDLE {
            idle.push(private);
        }
    }

    pub fn keep_after_unwatch(self: &Rc<Self>, private: Private) {
        let (pool, scope) = (self.clone(), private.scope);
        tokio::task::spawn_local(async move {
            if let Ok((private, reply)) = private.call(scope, b"*1\r\n$7\r\nUNWATCH\r\n", 1).await
                && reply.starts_with(b"+")
            {
                pool.keep(private);
            }
        });
    }
}

impl Slot {
    fn open_link(&self) -> Option<Link> {
        self.link.borrow().clone().filter(|link| !link.is_closed())
    }
}

impl Private {
    pub async fn call(
        mut self,
        scope: Scope,
        raw: &[u8],
        count: usize,
    ) -> Result<(Self, Bytes), RedisError> {
        if self.scope != scope {
            self.enter(scope).await?;
        }
        let reply = self.connection.call_raw(raw, count).await?.pop();
        Ok((self, reply.unwrap_or_default()))
    }

    /// A round trip of its own, so that nothing runs in the wrong database if Redis refuses.
    async fn enter(&mut self, scope: Scope) -> Result<(), RedisError> {
        let mut raw = Vec::new();
        write_command(&mut raw, &["HELLO", if scope.1 == Protocol::Resp3 { "3" } else { "2" }]);
        write_command(&mut raw, &["SELECT", &scope.0.to_string()]);
        let replies = self.connection.call_raw(&raw, 2).await;
        if !replies.is_ok_and(|replies| replies.iter().all(|reply| !reply.starts_with(b"-"))) {
            return Err(RedisError::Unsent("it did not accept HELLO and SELECT".into()));
        }
        self.scope = scope;
        Ok(())
    }
}

pub fn error_reply(error: RedisError) -> Reply {
    Reply::error(format!("ERR {error}"))
}
