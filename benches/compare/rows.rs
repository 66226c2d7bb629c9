//! What is compared with what, and under which load.

use crate::contender::Kind::{self, *};
use crate::load::{Load, Mix};
use crate::support::Dialect::{MySql, Postgres, Sqlite};

pub struct Row {
    pub name: &'static str,
    pub title: &'static str,
    /// respite, then its rivals, then any that are shown only for scale.
    pub contenders: &'static [Kind],
    pub rivals: usize,
    pub load: Load,
    pub goal: Goal,
}

/// A ratio to the best rival.
pub enum Goal {
    Rate(f64),
    Cpu(f64),
    None,
}

const WITH_SQLITE: &[Kind] = &[WithRedis(Sqlite, 1), Twemproxy, HaProxy, Predixy, Redis];
const RELAYS: &[Kind] = &[Relay, Twemproxy, Predixy, HaProxy, Redis];
const ON_POSTGRES: &[Kind] = &[Alone(Postgres), Pgbench(8), Pgbench(50), Redis];
const BESIDE_REDIS: &[Kind] = &[WithRedis(Sqlite, 1), Redis];

const PAGES: Load = Load { mix: Mix::Page, clients: 50, pipeline: 1, sessions: 5000, drivers: 1 };
const WRITES: Load = Load { mix: Mix::Write, ..PAGES };

const fn row(
    name: &'static str,
    title: &'static str,
    (contenders, rivals): (&'static [Kind], usize),
    load: Load,
    goal: Goal,
) -> Row {
    Row { name, title, contenders, rivals, load, goal }
}

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row("one-client", "Redis and SQLite, page mix, 1 client",
        (WITH_SQLITE, 3), Load { clients: 1, ..PAGES }, Goal::Rate(1.8)),
    row("fifty-clients", "Redis and SQLite, page mix, 50 clients",
        (WITH_SQLITE, 3), PAGES, Goal::Rate(1.1)),
    row("pipelined", "Redis and SQLite, page mix, 4 clients, pipeline 16",
        (WITH_SQLITE, 3), Load { clients: 4, pipeline: 16, ..PAGES }, Goal::Rate(2.0)),
    row("two-instances", "Redis and PostgreSQL, two instances, page mix, 50 clients",
        (&[WithRedis(Postgres, 2), Twemproxy, HaProxy, Predixy, Redis], 3),
        Load { drivers: 2, ..PAGES }, Goal::Rate(1.0)),
    row("relay-pipelined", "No database, page mix, 4 clients, pipeline 128",
        (RELAYS, 2), Load { clients: 4, pipeline: 128, ..PAGES }, Goal::Cpu(0.5)),
    row("relay", "No database, page mix, 50 clients",
        (RELAYS, 2), PAGES, Goal::Cpu(1.0)),
    row("postgres-pages", "PostgreSQL alone, page mix, 50 clients",
        (ON_POSTGRES, 2), PAGES, Goal::Rate(3.0)),
    row("postgres-writes", "PostgreSQL alone, durable one-field writes, 50 clients",
        (ON_POSTGRES, 2), WRITES, Goal::Rate(2.0)),
    row("sqlite-writes", "SQLite alone, durable one-field writes, 50 clients",
        (&[Alone(Sqlite), SyncedRedis], 1), WRITES, Goal::Rate(1.0)),
    row("writes", "Redis and SQLite, durable one-field writes, 50 clients",
        (&[WithRedis(Sqlite, 1), Redis, SyncedRedis], 1), WRITES, Goal::None),
    row("one-writer", "Redis and SQLite, durable one-field writes, 1 client",
        (&[WithRedis(Sqlite, 1), Redis, SyncedRedis], 1), Load { clients: 1, ..WRITES }, Goal::None),
    row("set-get", "Redis and SQLite, memtier's own SET and GET load, 200 clients",
        (BESIDE_REDIS, 1), Load { mix: Mix::SetGet, clients: 200, ..PAGES }, Goal::None),
    row("mysql", "Redis and MySQL, page mix, 50 clients",
        (&[WithRedis(MySql, 1), Redis], 1), PAGES, Goal::None),
    row("cluster", "A Cluster of three and SQLite, page mix, 50 clients",
        (&[WithCluster, WithRedis(Sqlite, 1)], 1), PAGES, Goal::Cpu(1.3)),
    row("cluster-writes", "A Cluster of three and SQLite, durable one-field writes, 50 clients",
        (&[WithCluster, WithRedis(Sqlite, 1)], 1), WRITES, Goal::Cpu(1.3)),
    row("fallback", "SQLite with Redis down, page mix, 50 clients",
        (&[WithRedisDown, WithRedis(Sqlite, 1)], 1), PAGES, Goal::None),
    row("tls", "Redis and SQLite, page mix over TLS, 50 clients",
        (&[WithTls, WithRedis(Sqlite, 1)], 1), PAGES, Goal::None),
    row("many-clients", "Redis and SQLite, page mix, 5,000 clients",
        (BESIDE_REDIS, 1), Load { clients: 5000, ..PAGES }, Goal::None),
    row("many-sessions", "Redis and SQLite, page mix over a million sessions, 50 clients",
        (BESIDE_REDIS, 1), Load { sessions: 1_000_000, ..PAGES }, Goal::None),
];
