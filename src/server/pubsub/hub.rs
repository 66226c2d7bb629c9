//! An instance's subscribers, and its one connection to Redis on their behalf.
//!
//! While that connection is up, every message goes through Redis and is delivered as it comes
//! back. While it is down, messages are delivered directly. So each arrives once.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{broadcast, mpsc, oneshot};
use tokio::task::JoinSet;

use super::upstream::{self, Question};
use super::{Kind, count};
use crate::engine::{glob, is_hidden};
use crate::protocol::{Reply, write_command};
use crate::redis::Connector;
use crate::server::clients::Client;
use crate::store::Store;

#[derive(Default)]
pub struct Hub {
    state: Mutex<State>,
    /// The `notify-keyspace-events` that clients count on. A Redis that restarts gets them again.
    pub keyspace_events: Mutex<Bytes>,
    /// As Redis last gave it.
    pub redis_version: Mutex<Option<String>>,
    pub(super) is_cluster: AtomicBool,
}

#[derive(Default)]
struct State {
    /// By kind, name and client id.
    subscribers: [HashMap<Bytes, Subscribers>; 3],
    upstream: Option<mpsc::UnboundedSender<Question>>,
}

type Subscribers = HashMap<u64, Arc<Client>>;

impl Hub {
    /// Returns once Redis has been tried. The hub works for as long as its tasks are kept.
    pub async fn start(
        connector: Option<Connector>,
        store: Option<&Store>,
    ) -> (Arc<Self>, JoinSet<()>) {
        let (hub, mut tasks) = (Arc::<Self>::default(), JoinSet::new());
        if let Some(store) = store {
            tasks.spawn(hub.clone().publish_for_scripts(store.publications()));
        }
        if let Some(connector) = connector {
            let (tried, first_try) = oneshot::channel();
            tasks.spawn(upstream::run(hub.clone(), connector, tried));
            _ = first_try.await;
        }
        (hub, tasks)
    }

    async fn publish_for_scripts(self: Arc<Self>, mut source: broadcast::Receiver<(Bytes, Bytes)>) {
        loop {
            match source.recv().await {
                Ok((channel, payload)) => _ = self.publish(Kind::Channel, &channel, &payload).await,
                Err(RecvError::Lagged(lost)) => {
                    tracing::warn!(lost, "scripts publish faster than messages can be sent");
                }
                Err(RecvError::Closed) => return,
            }
        }
    }

    /// Starts a new connection's questions with every subscription.
    pub(super) fn attach(&self) -> mpsc::UnboundedReceiver<Question> {
        let (sender, questions) = mpsc::unbounded_channel();
        let mut state = self.state.lock();
        state.upstream = Some(sender);
        for kind in Kind::ALL {
            let names = state.subscribers[kind as usize].keys();
            names.for_each(|name| state.tell(kind, "subscribe", name));
        }
        questions
    }

    pub fn has_redis(&self) -> bool {
        self.state.lock().upstream.as_ref().is_some_and(|upstream| !upstream.is_closed())
    }

    /// Redis's reply, in RESP3, to a quick command. `None` at once while Redis is down.
    pub async fn ask<A: AsRef<[u8]>>(&self, args: &[A]) -> Option<Reply> {
        let (sender, answer) = oneshot::channel();
        let question = Question::new(args, Some(sender));
        self.state.lock().upstream.as_ref()?.send(question).ok()?;
        answer.await.ok()
    }

    /// Whether Redis has a command that respite has not heard of.
    pub async fn redis_knows(&self, name: &[u8]) -> bool {
        let entries = self.ask(&[b"COMMAND", &b"INFO"[..], name]).await;
        entries.is_some_and(|entries| matches!(entries.items(), [Reply::Array(_)]))
    }

    pub fn subscribe(&self, kind: Kind, name: &Bytes, client: &Arc<Client>) {
        let mut state = self.state.lock();
        let subscribers = state.subscribers[kind as usize].entry(name.clone()).or_default();
        subscribers.insert(client.id, client.clone());
        if subscribers.len() == 1 {
            state.tell(kind, "subscribe", name);
        }
    }

    pub fn unsubscribe(&self, kind: Kind, name: &[u8], client: &Client) {
        let mut state = self.state.lock();
        let Some(subscribers) = state.subscribers[kind as usize].get_mut(name) else { return };
        subscribers.remove(&client.id);
        if subscribers.is_empty() {
            state.subscribers[kind as usize].remove(name);
            state.tell(kind, "unsubscribe", name);
        }
    }

    pub fn names(&self, kind: Kind) -> Vec<Bytes> {
        self.state.lock().subscribers[kind as usize].keys().cloned().collect()
    }

    pub fn subscribers(&self, kind: Kind, name: &[u8]) -> usize {
        self.state.lock().subscribers[kind as usize].get(name).map_or(0, HashMap::len)
    }

    /// Replies with the number of receivers, in which another instance counts as one.
    pub async fn publish(&self, kind: Kind, channel: &[u8], payload: &[u8]) -> Reply {
        let in_redis = self.ask(&[kind.word("publish").as_bytes(), channel, payload]).await;
        if let Some(error @ Reply::Error(_)) = in_redis {
            return error;
        }
        let state = self.state.lock();
        let (mut subscriptions, mut receivers) = (0, 0);
        for (kind, name, subscribers) in state.matching(kind, channel) {
            subscriptions += 1;
            receivers += subscribers.len();
            if in_redis.is_none() {
                post(subscribers, kind, name, channel, payload);
            }
        }
        Reply::count(receivers + count(in_redis.as_ref()).saturating_sub(subscriptions))
    }

    /// Delivers what Redis sent for the subscription `name`.
    pub(super) fn deliver(&self, kind: Kind, name: &[u8], channel: &[u8], payload: &[u8]) {
        if !concerns_hidden(channel, payload)
            && let Some(subscribers) = self.state.lock().subscribers[kind as usize].get(name)
        {
            post(subscribers, kind, name, channel, payload);
        }
    }
}

impl State {
    fn tell(&self, kind: Kind, verb: &str, name: &[u8]) {
        if let Some(upstream) = &self.upstream {
            _ = upstream.send(Question::new(&[kind.word(verb).as_bytes(), name], None));
        }
    }

    fn matching(
        &self,
        kind: Kind,
        channel: &[u8],
    ) -> impl Iterator<Item = (Kind, &Bytes, &Subscribers)> {
        let exact = self.subscribers[kind as usize].get_key_value(channel);
        let patterns = self.subscribers[Kind::Pattern as usize]
            .iter()
            .filter(move |(pattern, _)| kind == Kind::Channel && glob::matches(pattern, channel))
            .map(|(pattern, subscribers)| (Kind::Pattern, pattern, subscribers));
        exact.map(|(name, subscribers)| (kind, name, subscribers)).into_iter().chain(patterns)
    }
}

fn post(subscribers: &Subscribers, kind: Kind, name: &[u8], channel: &[u8], payload: &[u8]) {
    let (word, mut message) = (kind.word("message"), Vec::with_capacity(payload.len() + 128));
    match kind {
        Kind::Pattern => write_command(&mut message, &[word.as_bytes(), name, channel, payload]),
        _ => write_command(&mut message, &[word.as_bytes(), channel, payload]),
    }
    let message = Bytes::from(message);
    subscribers.values().for_each(|client| client.post(&message));
}

/// Whether a message is respite's own, or a keyspace notification about one of its keys.
fn concerns_hidden(channel: &[u8], payload: &[u8]) -> bool {
    match channel.strip_prefix(b"__keyspace@") {
        Some(rest) => memchr::memchr(b':', rest).is_some_and(|at| is_hidden(&rest[at + 1..])),
        None if channel.starts_with(b"__keyevent@") => is_hidden(payload),
        None => is_hidden(channel),
    }
}
