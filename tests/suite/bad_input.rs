//! A wrong start gets a clear error, and loses nothing.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use respite::protocol::Reply;

use crate::support::{Backend, Database, Dialect, Launch, Site, Stack, show};

#[track_caller]
fn assert_names(message: &str, word: &str) {
    assert!(message.to_lowercase().contains(&word.to_lowercase()), "no {word:?} in: {message}");
}

#[test]
fn a_wrong_url_is_named_without_its_password() {
    for (setting, url) in [
        ("redis", "http://:hunter2@127.0.0.1"),
        ("redis", "redis://:hunter2@127.0.0.1:99999"),
        ("database", "oracle://ann:hunter2@127.0.0.1/db"),
        ("database", "postgres://ann:hunter2@127.0.0.1:port/db"),
    ] {
        let message = Launch::new().set(setting, url).refusal();
        assert_names(&message, setting);
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn a_relay_needs_a_redis() {
    assert_names(&Launch::new().set("database", "none").refusal(), "redis");
}

#[test]
fn a_busy_port_is_named() {
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = holder.local_addr().unwrap().to_string();
    for setting in ["listen", "admin"] {
        assert_names(&Launch::new().set(setting, &address).refusal(), &address);
    }
}

#[test]
fn a_file_that_is_no_database_is_left_as_it_is() {
    let database = Database::new(Dialect::Sqlite);
    let letter = "Dear Ann,\n".repeat(500);
    std::fs::write(database.path(), &letter).unwrap();
    assert_names(&Launch::new().set("database", database.url()).refusal(), "respite.db");
    assert_eq!(std::fs::read_to_string(database.path()).unwrap(), letter);
}

#[test]
fn a_file_that_cannot_be_opened_is_named() {
    let database = Database::new(Dialect::Sqlite);
    std::fs::create_dir(database.path()).unwrap();
    for url in [database.url(), database.url() + "/missing/sessions.db"] {
        assert_names(&Launch::new().set("database", url).refusal(), "respite.db");
    }
}

#[test]
fn only_its_owner_can_read_the_sqlite_file() {
    let stack = Stack::start(Backend::Alone(Dialect::Sqlite));
    stack.client().check("HSET session User ann", "1");
    let path = stack.database().path();
    assert!(path.exists());
    for file in path.parent().unwrap().read_dir().unwrap().flatten() {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{file:?}");
    }
}

#[test]
fn a_second_respite_on_one_file_is_refused() {
    let stack = Stack::start(Backend::Alone(Dialect::Sqlite));
    let mut client = stack.client();
    client.check("INCR visits", "1");
    assert_names(&stack.respite().launch.refusal(), "respite.db");
    client.check("INCR visits", "2");
}

fn a_wrong_database_password_is_reported_and_not_shown(dialect: Dialect) {
    let database = Database::new(dialect);
    let url = database.url().replace(Database::PASSWORD, "wrong-hunter2");
    let respite = Launch::new().set("database", url).start();
    for message in [show(&respite.client().run("HGETALL session")), respite.log()] {
        assert_names(&message, "password");
        assert!(!message.contains("hunter2"), "{message}");
    }
}

crate::on_each_server!(a_wrong_database_password_is_reported_and_not_shown);

fn a_second_database_on_one_redis_is_refused(dialect: Dialect) {
    let site = Site::start(dialect, 1, &[]);
    let mut client = site.instances[0].client();
    client.check("HSET session User ann", "1");
    let other = Database::new(dialect);
    let message = site.instances[0].launch.clone().set("database", other.url()).refusal();
    assert_names(&message, "redis");
    client.check("HINCRBY session Count 1", "1");
    site.redis.client().check_map("HGETALL session", "Count=1 User=ann");
    assert_eq!(site.instances[0].info("mode").unwrap(), "redis");
}

crate::on_each_dialect!(a_second_database_on_one_redis_is_refused);

#[test]
fn what_exceeds_mysqls_packet_is_stored_in_parts_or_refused_and_is_no_outage() {
    let database = Database::private(Dialect::MySql);
    database.server().admin().run("SET GLOBAL max_allowed_packet = 1048576");
    let mut site = Site::start_with(database, 1, &[], &Launch::new());
    let (modes, mut client) = (site.instances[0].modes(), site.instances[0].client());
    let (long, fitting) = ("x".repeat(1_500_000), "y".repeat(500_000));

    client.check_call(&["HSET", "hash", "long", &long, &fitting, &long, &fitting[1..], "v"], "3");
    client.check_call(&["HEXPIRE", "hash", "600", "FIELDS", "1", &fitting], "[1]");
    for refused in [
        &["SET", &long, "v"][..],
        &["RENAME", "hash", &long],
        &["SADD", "set", "short", &long],
        &["ZADD", "sorted", "1", &long],
        &["SESSION.SET", "session", &long, "v"],
        &["HEXPIRE", "hash", "600", "FIELDS", "1", &fitting[1..]],
        &["EVAL", "return redis.call('sadd', 'set', string.rep('x', 1500000))", "0"],
    ] {
        assert_names(&show(&client.call(refused)), "max_allowed_packet");
    }
    client.check_call(&["HEXISTS", "hash", &long], "0");
    client.check("EXISTS set sorted session", "0");

    site.redis.client().check_call(&["SADD", "direct", &long], "1");
    site.redis.client().check_call(&["SET", &long, "v"], "OK");
    client.check("SADD direct short", "1");
    client.check("SCARD direct", "2");
    client.check_call(&["GET", &long], "'v'");
    assert_eq!(site.instances[0].modes(), modes);

    site.redis.kill();
    site.instances[0].restart();
    let mut client = site.instances[0].client();
    client.check_call(&["HEXISTS", "hash", &long], "0");
    assert!(
        client.call(&["HMGET", "hash", "long", &fitting]).items()
            == [(); 2].map(|()| Reply::bulk(&long))
    );
}
