//! The hub's connection to Redis. It speaks RESP3, where a subscriber may also send commands.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, sleep_until};

use super::{Hub, Kind};
use crate::protocol::{Protocol, Reply, Request, write_command};
use crate::redis::{Connection, Connector, RedisError, allowance};
use crate::server::local::{KEYSPACE_EVENTS, config_value};

const RETRY_PAUSE: Duration = Duration::from_millis(100);
const BATCH: usize = 256;

/// A node of a Cluster has only its own shard channels, so there they travel as ordinary ones
/// whose names start with this.
const SHARD: &[u8] = b"__respite:shard:";

/// A command that gets exactly one reply or confirmation.
pub struct Question {
    request: Request,
    answer: Option<oneshot::Sender<Reply>>,
}

impl Question {
    pub fn new<A: AsRef<[u8]>>(args: &[A], answer: Option<oneshot::Sender<Reply>>) -> Self {
        Self { request: Request::new(args), answer }
    }

    fn write(&self, hub: &Hub, raw: &mut Vec<u8>) {
        match &self.request.args()[..] {
            [verb @ (b"ssubscribe" | b"sunsubscribe" | b"spublish"), channel, rest @ ..]
                if hub.is_cluster.load(Relaxed) =>
            {
                write_command(raw, &[&[&verb[1..], &[SHARD, channel].concat()], rest].concat());
            }
            _ => raw.extend_from_slice(self.request.raw()),
        }
    }
}

/// Keeps the hub connected, and drops `tried` after the first attempt.
pub async fn run(hub: Arc<Hub>, connector: Connector, tried: oneshot::Sender<()>) {
    let mut tried = Some(tried);
    loop {
        let connection = connect(&hub, &connector).await;
        let attached = connection.map(|connection| (connection, hub.attach()));
        let first = tried.take().is_some();
        match attached {
            Ok((connection, questions)) => {
                let Err(error) = converse(&hub, connection, questions, connector.timeout()).await;
                tracing::warn!(%error, "messages stay in this instance until Redis is back");
            }
            Err(error) if first => {
                tracing::warn!(%error, "messages stay in this instance until Redis is up");
            }
            Err(_) => {}
        }
        sleep(RETRY_PAUSE).await;
    }
}

async fn connect(hub: &Hub, connector: &Connector) -> Result<Connection, RedisError> {
    let mut connection = connector.connect(0, Protocol::Resp3).await?;
    let mut call = async |args: &[&[u8]]| {
        let replies = connection.call(Request::new(args).raw(), 1).await;
        replies.map(|mut replies| replies.pop().unwrap_or(Reply::Nil))
    };
    let hello = call(&[b"HELLO"]).await?;
    let version = config_value(&hello, "version");
    hub.is_cluster
        .store(config_value(&hello, "mode").is_some_and(|mode| mode == "cluster"), Relaxed);
    *hub.redis_version.lock() = version.map(|text| String::from_utf8_lossy(&text).into_owned());
    let wanted = hub.keyspace_events.lock().clone();
    if !wanted.is_empty() {
        let name = KEYSPACE_EVENTS.as_bytes();
        let present = config_value(&call(&[b"CONFIG", b"GET", name]).await?, KEYSPACE_EVENTS);
        let both = [present.unwrap_or_default(), wanted].concat();
        if let Reply::Error(_) = call(&[b"CONFIG", b"SET", name, &both]).await? {
            tracing::warn!("Redis refuses to set {KEYSPACE_EVENTS} as a client had asked");
        }
    }
    Ok(connection)
}

/// Ends only with the connection. Those still waiting then hear that Redis is down.
async fn converse(
    hub: &Hub,
    mut connection: Connection,
    mut questions: mpsc::UnboundedReceiver<Question>,
    time_limit: Duration,
) -> Result<Infallible, RedisError> {
    let (mut batch, mut owed) = (Vec::new(), VecDeque::new());
    let mut last_progress = Instant::now();
    loop {
        let deadline = owed.front().map(|(patience, _)| last_progress + *patience);
        tokio::select! {
            biased;
            _ = questions.recv_many(&mut batch, BATCH) => {
                if owed.is_empty() {
                    last_progress = Instant::now();
                }
                let mut raw = Vec::new();
                batch.iter().for_each(|question| question.write(hub, &mut raw));
                let patience = time_limit + allowance(raw.len(), batch.len());
                owed.extend(batch.drain(..).map(|question| (patience, question.answer)));
                connection.send(&raw).await?;
            }
            reply = connection.receive() => {
                let reply = reply?;
                last_progress = Instant::now();
                if !deliver(hub, &reply) && let Some((_, answer)) = owed.pop_front() {
                    settle(answer, reply);
                }
            }
            () = sleep_until(deadline.unwrap_or(last_progress)), if deadline.is_some() => {
                return Err(RedisError::Lost("no answer in time".into()));
            }
        }
    }
}

fn settle(answer: Option<oneshot::Sender<Reply>>, reply: Reply) {
    match (answer, reply) {
        (Some(answer), reply) => _ = answer.send(reply),
        (None, Reply::Error(_)) => tracing::warn!("Redis refused a subscription; check its ACL"),
        (None, _) => {}
    }
}

/// Delivers a published message. Returns `false` for anything else.
fn deliver(hub: &Hub, reply: &Reply) -> bool {
    let Reply::Push(parts) = reply else { return false };
    let parts: Vec<&[u8]> = parts.iter().filter_map(|part| Some(&part.as_bytes()?[..])).collect();
    match parts[..] {
        [b"message", channel, payload] => match channel.strip_prefix(SHARD) {
            Some(channel) => hub.deliver(Kind::Shard, channel, channel, payload),
            None => hub.deliver(Kind::Channel, channel, channel, payload),
        },
        [b"smessage", channel, payload] => hub.deliver(Kind::Shard, channel, channel, payload),
        [b"pmessage", pattern, channel, payload] => {
            hub.deliver(Kind::Pattern, pattern, channel, payload);
        }
        _ => return false,
    }
    true
}
