//! Whether Redis is fit to be the replica.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};

use super::Findings;
use crate::protocol::{Protocol, Reply, write_command};
use crate::redis::{Connection, Connector, Topology};
use crate::settings::Settings;

/// Redis treats a script with this first line as a write, and refuses it where it would refuse one.
const EMPTY_WRITE: &str = "#!lua\nreturn 1";

pub const NO_RELAY: &str = "Redis is a Cluster, which respite can use only with a database";

/// False also if Redis does not answer.
pub async fn is_cluster(settings: &Settings) -> bool {
    let Ok(Some((_, mut redis))) = connect(settings).await else { return false };
    Info::read(&mut redis, "cluster").await.is_ok_and(|info| info.is_cluster())
}

pub async fn check(settings: &Settings, found: &mut Findings) {
    if let Err(error) = examine(settings, found).await {
        let remedy = "See that Redis runs, and that the address, password and TLS are right.";
        found.problem("redis", format!("{error:#}"), remedy);
    }
}

async fn examine(settings: &Settings, found: &mut Findings) -> Result<()> {
    let (Some(address), Some((connector, mut redis))) = (&settings.redis, connect(settings).await?)
    else {
        found.ok("redis", "none, so the table serves alone");
        return Ok(());
    };
    let server = Info::read(&mut redis, "default").await?;
    if Info::read(&mut redis, "respite").await?.get("mode").is_some() {
        found.problem(
            "redis",
            format!("{address} is a respite"),
            "Give the real Redis as --redis.",
        );
        return Ok(());
    }
    let version = server.get("redis_version").unwrap_or_default();
    found.ok("redis", format!("{address} is Redis {version}"));
    if server.is_cluster() {
        if settings.database.is_none() {
            found.problem("redis", NO_RELAY, "Give a --database.");
        }
        let nodes = Topology::discover(&connector, &mut redis).await?.nodes;
        for node in nodes.iter() {
            redis = node.connector.connect(0, Protocol::Resp2).await?;
        }
        found.ok("cluster", format!("all {} primaries answer", nodes.len()));
    } else if server.get("role") != Some("master") {
        found.problem("redis", "it is a replica", "Give the address of the primary.");
    }
    if settings.database.is_none() {
        return Ok(());
    }
    if version.split('.').next().and_then(|major| major.parse().ok()) < Some(7) {
        found.problem("redis", "it is older than version 7", "Upgrade Redis.");
    } else if let Err(error) = call(&mut redis, &["EVAL", EMPTY_WRITE, "0"]).await {
        found.problem("redis rights", error, "Let respite's account run scripts and write.");
    } else {
        found.ok("redis rights", "takes scripts that write");
    }
    eviction(&server, found);
    let asked = SystemTime::now();
    let time = call(&mut redis, &["TIME"]).await?;
    let seconds = time.items().first().and_then(Reply::as_integer).context("TIME gave no time")?;
    found.clock("redis clock", Duration::from_secs(seconds.unsigned_abs()), asked);
    Ok(())
}

/// Each failure moves the connector on to the next host in the address.
async fn connect(settings: &Settings) -> Result<Option<(Connector, Connection)>> {
    let (Some(address), Some(connector)) = (&settings.redis, Connector::new(settings)?) else {
        return Ok(None);
    };
    let mut redis = connector.connect(0, Protocol::Resp2).await;
    for _ in 1..address.endpoints.len() {
        if redis.is_err() {
            redis = connector.connect(0, Protocol::Resp2).await;
        }
    }
    Ok(Some((connector, redis?)))
}

fn eviction(server: &Info, found: &mut Findings) {
    match (server.get("maxmemory"), server.get("maxmemory_policy")) {
        (Some("0"), _) | (_, Some("noeviction")) => found.ok("eviction", "Redis evicts no keys"),
        (_, policy) => found.warning(
            "eviction",
            format!("Redis may evict sessions, under {}", policy.unwrap_or("an unknown policy")),
            "Set maxmemory-policy to noeviction, so that Redis holds every session.",
        ),
    }
}

async fn call(redis: &mut Connection, command: &[&str]) -> Result<Reply> {
    let mut raw = Vec::new();
    write_command(&mut raw, command);
    match redis.call(&raw, 1).await?.pop().context("Redis gave no reply")? {
        Reply::Error(text) => Err(anyhow!("{}", String::from_utf8_lossy(&text))),
        reply => Ok(reply),
    }
}

struct Info(String);

impl Info {
    async fn read(redis: &mut Connection, section: &str) -> Result<Self> {
        let reply = call(redis, &["INFO", section]).await?;
        Ok(Self(String::from_utf8_lossy(reply.as_bytes().context("INFO gave no text")?).into()))
    }

    fn is_cluster(&self) -> bool {
        self.get("cluster_enabled") == Some("1")
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
    }
}
