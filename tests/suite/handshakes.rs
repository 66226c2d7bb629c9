//! What client libraries send on connecting gets the replies that they need, whatever is down.

use std::assert_matches;

use respite::protocol::Reply;

use crate::support::{
    Account, Backend, Case, Client, Database, Dialect, Launch, Link, Port, Stack, show,
};

const CLIENTS: &[(&str, Case)] = &[
    ("StackExchange.Redis 2", stackexchange_2),
    ("StackExchange.Redis 2, second socket", stackexchange_2_subscriber),
    ("StackExchange.Redis 3", stackexchange_3),
    ("redis-py and node-redis", redis_py_and_node_redis),
    ("ioredis", ioredis),
    ("redis-cli", redis_cli),
];

crate::on_every_backend! {
    stackexchange_2, stackexchange_2_subscriber, stackexchange_3,
    redis_py_and_node_redis, ioredis, redis_cli,
}

#[test]
fn with_both_stores_down_from_the_start() {
    let port = Port::reserve();
    let nobody = port.address();
    for database in
        [format!("postgres://ann@{nobody}/db"), format!("mysql://ann@{nobody}/db"), "none".into()]
    {
        let launch = Launch::new().set("redis", format!("redis://{nobody}"));
        let respite = Some(launch.set("database", database).start());
        Stack { respite, redis: None, cluster: None, link: None, database: None }
            .run_cases(CLIENTS);
    }
}

#[test]
fn with_both_stores_lost() {
    let mut stack = Stack::start(Backend::DatabaseDown(Dialect::Postgres));
    stack.redis_mut().kill();
    stack.respite().wait_for_mode("unavailable");
    stack.run_cases(CLIENTS);
}

#[test]
fn with_the_only_store_hanging() {
    let database = Database::new(Dialect::Postgres);
    let link = Link::to(database.server().address());
    let url = database.url_through(link.address(), Account::Owner);
    let respite = Launch::new().impatient().set("database", url).start();
    respite.wait_for_mode("table");
    link.hold();
    Stack { respite: Some(respite), cluster: None, redis: None, link: Some(link), database: None }
        .run_cases(CLIENTS);
}

/// Commands that Redis 7.0 lacks: a refusal is as good as an `OK`.
fn optional(client: &mut Client, lines: &[&str]) {
    for reply in client.pipeline(lines).iter().map(show) {
        assert!(reply == "OK" || reply.starts_with("-ERR"), "{lines:?} gave {reply}");
    }
}

fn echo(client: &mut Client, length: usize) {
    let bytes: Vec<u8> = b"\r\n\0\xff$*".iter().copied().cycle().take(length).collect();
    assert_eq!(client.call(&[b"ECHO", &bytes[..]]), Reply::bulk(&bytes));
}

fn hello(client: &mut Client, line: &str) {
    let facts = client.map(line);
    assert_eq!([&facts["proto"], &facts["mode"], &facts["role"]], ["3", "standalone", "master"]);
}

fn introduce(client: &mut Client) {
    client.check("CLIENT SETNAME WEB01(SE.Redis-v2.13.17)", "OK");
    optional(client, &["CLIENT SETINFO lib-name SE.Redis", "CLIENT SETINFO lib-ver 2.13.17"]);
    assert!(client.integer("CLIENT ID") > 0);
}

fn survey(client: &mut Client, read_only: &str) {
    introduce(client);
    assert_eq!(client.map(&format!("CONFIG GET {read_only}")).len(), 1);
    client.check_map("CONFIG GET databases", "databases=16");
    client.check("SENTINEL MASTERS", "-ERR");
    assert_eq!(client.info("replication", "role").unwrap(), "master");
    let mode = client.info("server", "redis_mode").or_else(|| client.info("server", "server_mode"));
    assert_eq!(mode.unwrap(), "standalone");
    let version = client.info("server", "redis_version").unwrap();
    let version: Vec<u32> = version.split('.').map(|part| part.parse().unwrap()).collect();
    assert!(version.len() == 3 && version[0] >= 4, "{version:?}");
    client.check("CLUSTER NODES", "-ERR");
    client.check("GET __Booksleeve_TieBreak", "nil");
    echo(client, 16);
    client.check("PING", "PONG");
}

fn stackexchange_2(client: &mut Client) {
    survey(client, "slave-read-only");
}

fn stackexchange_2_subscriber(client: &mut Client) {
    introduce(client);
    echo(client, 16);
    let channel = "__Booksleeve_MasterChanged";
    client.check(&format!("SUBSCRIBE {channel}"), &format!("['subscribe', '{channel}', 1]"));
    client.check("PING", "['pong', '']");
}

fn stackexchange_3(client: &mut Client) {
    hello(client, "HELLO 3");
    survey(client, "replica-read-only");
}

fn redis_py_and_node_redis(client: &mut Client) {
    hello(client, "HELLO 3");
    optional(client, &["CLIENT MAINT_NOTIFICATIONS ON moving-endpoint-type internal-ip"]);
    optional(client, &["CLIENT SETINFO LIB-NAME redis-py", "CLIENT SETINFO LIB-VER 8.2.1"]);
    client.check("PING", "PONG");
}

fn ioredis(client: &mut Client) {
    hello(client, "hello 3");
    optional(client, &["client SETINFO LIB-VER 6.2.0", "client SETINFO LIB-NAME ioredis"]);
    optional(client, &["client MAINT_NOTIFICATIONS ON moving-endpoint-type internal-ip"]);
    let info = show(&client.run("info"));
    assert!(info.contains("redis_version:") && !info.contains(r"\nloading:1"), "{info}");
}

fn redis_cli(client: &mut Client) {
    assert_matches!(client.run("COMMAND DOCS"), Reply::Array(_));
    // How `--pipe` ends its input.
    client.send_raw("\r\n");
    echo(client, 20);
}
