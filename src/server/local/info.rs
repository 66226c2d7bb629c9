//! `INFO`: about this instance, but for Redis's memory and the number of keys.

use super::{Answer, since_epoch, word};
use crate::engine::{DATABASES, commands};
use crate::protocol::{Protocol, Reply, Request, decode};
use crate::server::Shared;
use crate::server::pubsub::Kind;
use crate::server::session::Session;
use crate::store::Health;

/// The Redis whose replies the engine gives.
const REDIS_VERSION: &str = "7.0.15";

type Fields = Vec<(&'static str, String)>;
type Section = (&'static str, fn(&Shared) -> Fields);

macro_rules! fields {
    ($($name:ident: $value:expr),* $(,)?) => { vec![$((stringify!($name), $value.to_string())),*] };
}

const SECTIONS: [Section; 7] = [
    ("Server", server),
    ("Clients", clients),
    ("Persistence", |_| fields![loading: 0, async_loading: 0]),
    ("Stats", stats),
    ("Replication", |_| fields![role: "master", connected_slaves: 0]),
    ("Cluster", |_| fields![cluster_enabled: 0]),
    ("Respite", respite),
];

impl Session {
    pub(super) async fn info(&mut self, names: &[&[u8]]) -> Answer {
        let names: Vec<_> = names.iter().map(|name| word(name)).collect();
        let named = |title: &str| names.iter().any(|name| name.eq_ignore_ascii_case(title));
        let all = names.is_empty() || ["all", "default", "everything"].into_iter().any(named);
        let wanted = SECTIONS.iter().filter(|(title, _)| all || named(title));
        let mut sections: Vec<_> =
            wanted.map(|(title, fields)| section(title, fields(&self.shared))).collect();
        if all || named("memory") {
            sections.extend(memory(&self.shared).await);
        }
        // Counting walks over all keys, and clients send a plain `INFO` as they connect.
        if named("keyspace") {
            sections.push(self.keyspace().await?);
        }
        Ok(Reply::Verbatim(sections.join("\r\n").into()))
    }

    async fn keyspace(&mut self) -> Result<String, Reply> {
        let request = Request::new(&["DBSIZE"]);
        let (args, mut text) = (request.args(), section("Keyspace", Vec::new()));
        let spec = commands::lookup(&args)?;
        for db in 0..DATABASES {
            let mut reply = Vec::new();
            self.backend.run((db, Protocol::Resp2), spec, &args, request.raw(), &mut reply).await;
            match decode(&reply) {
                Ok(Reply::Integer(keys @ 1..)) => text += &format!("db{db}:keys={keys}\r\n"),
                Ok(error @ Reply::Error(_)) => return Err(error),
                _ => {}
            }
        }
        Ok(text)
    }
}

fn section(title: &str, fields: Fields) -> String {
    let line =
        |(name, value): (_, String)| format!("{name}:{}\r\n", value.replace(['\r', '\n'], " "));
    format!("# {title}\r\n{}", fields.into_iter().map(line).collect::<String>())
}

/// Redis's own section, while Redis is up.
async fn memory(shared: &Shared) -> Option<String> {
    match shared.hub.ask(&["INFO", "memory"]).await? {
        Reply::Verbatim(text) | Reply::Bulk(text) => Some(String::from_utf8_lossy(&text).into()),
        _ => None,
    }
}

/// A relay offers what its Redis does.
pub fn redis_version(shared: &Shared) -> String {
    let relayed = shared.hub.redis_version.lock().clone().filter(|_| shared.store.is_none());
    relayed.unwrap_or_else(|| REDIS_VERSION.to_owned())
}

fn server(shared: &Shared) -> Fields {
    let uptime = shared.started.elapsed().as_secs();
    fields![
        redis_version: redis_version(shared),
        respite_version: env!("CARGO_PKG_VERSION"),
        redis_mode: "standalone",
        os: std::env::consts::OS,
        arch_bits: usize::BITS,
        process_id: std::process::id(),
        run_id: shared.run_id,
        tcp_port: shared.address.port(),
        server_time_usec: since_epoch().as_micros(),
        uptime_in_seconds: uptime,
        uptime_in_days: uptime / (24 * 60 * 60),
    ]
}

fn clients(shared: &Shared) -> Fields {
    let clients = shared.clients.all();
    fields![
        connected_clients: clients.len(),
        maxclients: shared.settings.max_clients,
        blocked_clients: clients.iter().filter(|client| client.details.lock().blocked).count(),
    ]
}

fn stats(shared: &Shared) -> Fields {
    let traffic = &shared.meters.traffic;
    fields![
        total_connections_received: traffic.accepted(),
        total_commands_processed: traffic.commands(),
        rejected_connections: traffic.rejected(),
        pubsub_channels: shared.hub.names(Kind::Channel).len(),
        pubsub_patterns: shared.hub.names(Kind::Pattern).len(),
        pubsubshard_channels: shared.hub.names(Kind::Shard).len(),
    ]
}

fn respite(shared: &Shared) -> Fields {
    let Some(store) = &shared.store else {
        let redis = if shared.hub.has_redis() { "up" } else { "down" };
        return fields![mode: "relay", instances: 1, redis: redis, database: "none"];
    };
    let status = store.status();
    let health = |health: &Health| match health {
        Health::NotConfigured => "none",
        Health::Up => "up",
        Health::Down(_) => "down",
    };
    fields![
        mode: status.mode,
        instances: status.instances,
        redis: health(&status.redis),
        database: health(&status.database),
        backlog: status.backlog,
        caught_up: status.caught_up,
        adopting: u8::from(status.adopting),
        triggers: u8::from(status.triggers),
        cache_entries: status.cache_entries,
        cache_bytes: status.cache_bytes,
        cause: status.switches.last().map_or("", |switch| &switch.cause),
    ]
}
