//! Redis as the writer uses it: claim keys, read them, and copy state to them.
//!
//! A copy is a transaction that watches the claim. Whoever claims next voids it, so a copy that
//! arrives late does nothing.

mod batch;
mod claim;
mod copy;
mod marker;
mod read;
mod relay;
pub mod script;
mod shards;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use sha1::{Digest, Sha1};
use tokio::time::Instant;

use batch::Batch;
pub use claim::{Ask, Beat, DYING, Glance, NEAR, PENDING_TOUCHES, Peer, View};
pub use copy::Copy;
pub use marker::{CatchUp, Marker, READY, is_bookkeeping, ready_stamp};
pub use shards::Layout;
use shards::Shards;

use super::Shared;
use super::writer::Fault;
use crate::engine::{Key, Millis};
use crate::protocol::{Protocol, Reply};
use crate::redis::{Connection, Connector, Topology, slot_of};

const ANSWERED: &str = "Redis answered: ";

pub struct Replica {
    shared: Arc<Shared>,
    connector: Connector,
    /// To Redis, or to the node of a Cluster that has the bookkeeping.
    connection: Connection,
    shards: Option<Shards>,
    /// Differs once Redis, or any primary of a Cluster, is another process.
    pub identity: u64,
    /// For relayed commands, whose replies must be in the client's protocol.
    relays: [Option<Connection>; 2],
    /// How far Redis's clock is ahead of the store's, in whole seconds.
    pub skew: Millis,
    /// It has deadlines of its own for the fields of hashes, as Redis has from 7.4 on.
    expires_fields: bool,
    tracking: bool,
    ask: Ask,
    claimed: bool,
    /// How long this turn has waited for Redis.
    waited: Duration,
    pub view: View,
    /// The keys under the claim.
    pub glances: BTreeMap<Key, Glance>,
}

impl Replica {
    pub async fn connect(shared: Arc<Shared>, connector: Connector) -> Result<Self, Fault> {
        let mut connection = connector.connect(0, Protocol::Resp3).await?;
        let mut info = Batch::default();
        info.add(0, &[b"INFO", b"server", b"cluster"]);
        let mut infos = connection.call(&info.raw, 1).await?;
        // Older versions take one section at most.
        if infos == [Reply::error("ERR syntax error")] {
            return Err(Fault::Redis("respite needs Redis 7.0 or later".to_owned()));
        }
        infos = succeeded(infos)?;
        let mut shards = None;
        if infos.iter().any(|info| info_field(info, "cluster_enabled") == "1") {
            let topology = Topology::discover(&connector, &mut connection).await?;
            let home = &topology.nodes[topology.owner(slot_of(marker::MARKER.as_bytes()))];
            connection = home.connector.connect(0, Protocol::Resp3).await?;
            infos =
                shards.insert(Shards::connect(topology).await?).broadcast(&info).await?.concat();
        }
        let run_ids: String = infos.iter().map(|info| info_field(info, "run_id")).collect();
        let identity =
            Sha1::digest(run_ids).iter().take(6).fold(0, |sum, byte| sum << 8 | u64::from(*byte));
        let mut replica = Self {
            shared,
            connector,
            connection,
            shards,
            identity,
            relays: [None, None],
            skew: 0,
            expires_fields: false,
            tracking: false,
            ask: Ask::default(),
            claimed: false,
            waited: Duration::ZERO,
            view: View::default(),
            glances: BTreeMap::new(),
        };
        replica.probe().await?;
        replica.learn_abilities().await?;
        Ok(replica)
    }

    async fn learn_abilities(&mut self) -> Result<(), Fault> {
        let mut batch = Batch::default();
        batch.add(0, &[b"SELECT", b"-1"]);
        batch.add(0, &[b"HPEXPIRETIME", marker::PROBE.as_bytes(), b"FIELDS", b"1", b""]);
        let replies = self.exchange(batch).await?;
        if refusal(&replies[0]).is_none() {
            return Err(Fault::Redis(
                "it ignores SELECT, which would mix the databases".to_owned(),
            ));
        }
        self.expires_fields = refusal(&replies[1]).is_none();
        Ok(())
    }

    /// Fails unless Redis takes writes. `PING` would pass on one that is full or read-only.
    pub async fn probe(&mut self) -> Result<(), Fault> {
        let mut batch = Batch::default();
        for script in [&script::CLAIM, &script::TOUCH, &script::GLANCE, &script::GUARDED] {
            batch.add(0, &[b"SCRIPT", b"LOAD", script.source.as_bytes()]);
        }
        if let Some(shards) = &mut self.shards {
            shards.broadcast(&batch).await?;
        }
        batch.add(0, &[b"SET", marker::PROBE.as_bytes(), b"1", b"PX", b"60000"]);
        batch.add(0, &[b"DEL", marker::PROBE.as_bytes()]);
        self.call(batch).await.map(drop)
    }

    /// Starts or stops Redis's reports of writes by others.
    pub async fn track(&mut self, on: bool) -> Result<(), Fault> {
        if std::mem::replace(&mut self.tracking, on) != on {
            let mut batch = Batch::default();
            let start: &[&[u8]] = &[b"CLIENT", b"TRACKING", b"ON", b"BCAST", b"NOLOOP"];
            batch.add(0, if on { start } else { &[b"CLIENT", b"TRACKING", b"OFF"] });
            let done = match &mut self.shards {
                Some(shards) => shards.broadcast(&batch).await.map(drop),
                None => self.call(batch).await.map(drop),
            };
            done.map_err(|fault| match fault {
                Fault::Redis(cause) if cause.starts_with(ANSWERED) => {
                    Fault::Redis(format!("{cause}; without CLIENT TRACKING, set cache_size to 0"))
                }
                other => other,
            })?;
        }
        Ok(())
    }

    /// Starts the time limit anew, and tells workers where keys are if Redis is a Cluster.
    pub fn prepare_turn(&mut self) {
        self.waited = Duration::ZERO;
        *self.shared.layout.lock() = self.shards.as_ref().map(|shards| Arc::new(shards.layout()));
    }

    pub fn is_sharded(&self) -> bool {
        self.shards.is_some()
    }

    /// The keys that others may have written. `None` after a flush.
    pub fn take_invalidated(&mut self) -> Option<Vec<Key>> {
        let pushes = match &mut self.shards {
            Some(shards) => shards.take_pushes(),
            None => self.connection.take_pushes(),
        };
        let mut keys = Vec::new();
        for push in pushes {
            let [_, names @ Reply::Array(_)] = push.items() else { return None };
            for name in names
                .items()
                .iter()
                .filter_map(Reply::as_bytes)
                .filter(|name| !is_bookkeeping(name))
            {
                match &self.shards {
                    Some(_) => keys.push(shards::key_of(name)),
                    // Redis does not say in which database.
                    None => {
                        keys.extend(self.view.marker.databases.iter().map(|db| Key::new(*db, name)))
                    }
                }
            }
        }
        Some(keys)
    }

    /// One step of `SCAN`, without respite's bookkeeping.
    pub async fn scan(
        &mut self,
        db: u8,
        cursor: u64,
        count: usize,
    ) -> Result<(u64, Vec<Key>), Fault> {
        if let Some(shards) = &mut self.shards {
            let is_unused =
                db > 0 && !self.view.marker.databases.contains(&db) && self.view.marker.ready;
            return if is_unused {
                Ok((0, Vec::new()))
            } else {
                shards.scan(db, cursor, count).await
            };
        }
        let mut batch = Batch::default();
        let (cursor, count) = (cursor.to_string(), count.to_string());
        let at = batch.add(db, &[b"SCAN", cursor.as_bytes(), b"COUNT", count.as_bytes()]);
        let replies = self.exchange(batch).await?;
        // Redis may have been set up with fewer than 16 databases.
        if db > 0 && matches!(&replies[0], Reply::Error(text) if text.starts_with(b"ERR")) {
            return Ok((0, Vec::new()));
        }
        let replies = succeeded(replies)?;
        let (cursor, names) = read_scan(&replies[at])?;
        Ok((cursor, names.map(|name| Key::new(db, name)).collect()))
    }

    /// One reply for each command.
    async fn exchange(&mut self, mut batch: Batch) -> Result<Vec<Reply>, Fault> {
        batch.select(0);
        let (limit, started) = (self.shared.settings.redis_timeout, Instant::now());
        // Others wait for the table's lock meanwhile, so a turn has one limit for all its calls.
        let spent =
            if self.ask.holds_up_others { self.waited.min(limit * 3 / 4) } else { Duration::ZERO };
        self.connection.set_time_limit(limit - spent);
        let replies = self.connection.call(&batch.raw, batch.count).await?;
        self.waited += started.elapsed();
        Ok(replies)
    }

    async fn call(&mut self, batch: Batch) -> Result<Vec<Reply>, Fault> {
        succeeded(self.exchange(batch).await?)
    }
}

pub fn read_scan(reply: &Reply) -> Result<(u64, impl Iterator<Item = &Bytes>), Fault> {
    let [cursor, names] = reply.items() else { return Err(malformed()) };
    let names =
        names.items().iter().filter_map(Reply::as_bytes).filter(|name| !is_bookkeeping(name));
    Ok((cursor.as_integer().ok_or_else(malformed)?.unsigned_abs(), names))
}

/// A value in a reply to `INFO`, or nothing.
fn info_field<'a>(info: &'a Reply, name: &str) -> &'a str {
    let text = info.as_bytes().and_then(|text| str::from_utf8(text).ok()).unwrap_or_default();
    let value = text.split_once(&format!("\n{name}:")).and_then(|(_, rest)| rest.lines().next());
    value.unwrap_or_default()
}

fn succeeded(replies: Vec<Reply>) -> Result<Vec<Reply>, Fault> {
    match replies.iter().find_map(refusal) {
        Some(fault) => Err(fault),
        None => Ok(replies),
    }
}

fn refusal(reply: &Reply) -> Option<Fault> {
    let Reply::Error(text) = reply else { return None };
    let text = String::from_utf8_lossy(text);
    // What follows these words may quote a key or a value.
    let cause = text.split(" script: ").next()?.split(", with args").next()?;
    Some(match cause.split(' ').next()? {
        "WRONGTYPE" | "TAKEN" => Fault::Retry,
        "OTHERSTORE" => Fault::OtherStore,
        _ => Fault::Redis(format!("{ANSWERED}{cause}")),
    })
}

fn malformed() -> Fault {
    Fault::Redis("Redis gave a reply of an unexpected shape".to_owned())
}
