//! The commands beside the server.

use serde_json::Value;

use crate::support::{
    Account, Backend, Database, Dialect, Launch, Port, Redis, Respite, Stack, scratch, wait_until,
};

/// Runs a command, which must end with `code` and print `expected`.
#[track_caller]
fn expect(launch: &Launch, args: &[&str], code: i32, expected: &str) -> String {
    let (status, printed) = launch.run(args);
    assert!(status.code() == Some(code) && printed.contains(expected), "{status}: {printed}");
    assert!(!printed.contains("hunter2"), "{printed}");
    printed
}

/// Knows nothing but where the instance's HTTP port is.
fn beside(respite: &Respite) -> Launch {
    Launch::new().set("admin", respite.admin)
}

/// Finds no running instance while `nobody` is held.
fn alone(nobody: &Port) -> Launch {
    Launch::new().set("admin", nobody.address())
}

#[test]
fn help_completions_and_misuse() {
    let launch = Launch::new();
    for command in ["check", "install", "uninstall", "status", "verify", "sweep", "drain-redis"] {
        expect(&launch, &[command, "--help"], 0, &format!("\n  respite {command}"));
    }
    expect(&launch, &["completions", "bash"], 0, "--cache-size");
    expect(&launch, &["config"], 0, include_str!("../../config.toml"));
    expect(&launch, &["--reddis", "x"], 2, "--redis");
    expect(&launch, &["check", "--json", "--lease", "soon"], 1, r#""ok": false"#);
    assert!(launch.set("cache_size", "lots").refusal().contains("RESPITE_CACHE_SIZE"));
}

#[test]
fn a_busy_http_port_is_named() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let refusal = Launch::new().set("admin", address).refusal();
    assert!(refusal.contains(&format!("cannot listen for HTTP on {address}")), "{refusal}");
}

#[test]
fn status_follows_the_stores() {
    let mut stack = Stack::start(Backend::WithRedis(Dialect::Sqlite));
    let launch = beside(stack.respite());
    wait_until("protection", || launch.run(&["status"]).1.contains("Sessions are protected"));
    expect(&launch, &["status"], 0, "Mode         redis");
    stack.redis_mut().kill();
    stack.respite().wait_for_mode("table");
    expect(&launch, &["status"], 1, "Last switch  to table");
    let json = expect(&launch, &["status", "--ready", "--json"], 0, "");
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!((&json["mode"], &json["instances"]), (&"table".into(), &1.into()));
    let nobody = Port::reserve();
    expect(&alone(&nobody), &["status"], 1, "no respite answers");
}

#[test]
fn verify_finds_and_repairs_a_difference_through_the_running_instance() {
    let stack = Stack::start(Backend::WithRedis(Dialect::Sqlite));
    let launch = beside(stack.respite());
    stack.client().pipeline((0..20).map(|n| format!("HSET s{n} Language ja")));
    expect(&launch, &["verify"], 0, "agree");
    // An edit that leaves no trace for respite to follow.
    stack.database().sql().run(
        "begin immediate; update Sessions set Value = 'en' where SessionGuid = 's7';
        delete from respite_edits; commit",
    );
    expect(&launch, &["verify"], 1, "Different: 1.");
    expect(&launch, &["verify", "--repair", "--json"], 0, r#""different": 1"#);
    stack.redis().client().check("HGET s7 Language", "'en'");
    expect(&launch, &["verify"], 0, "agree");
}

#[test]
fn drain_redis_saves_what_it_can_and_says_what_it_cannot() {
    let (mut redis, nobody) = (Redis::start(), Port::reserve());
    redis.client().pipeline((0..300).map(|n| format!("HSET s{n} Language ja")));
    let launch = alone(&nobody);
    expect(&launch, &["drain-redis"], 1, "give --redis");
    expect(&launch, &["drain-redis", "--redis", &redis.url()], 0, "can be switched off");
    redis.client().check("XADD events 1-1 a b", "'1-1'");
    expect(&launch, &["drain-redis", "--redis", &redis.url()], 1, "1 would be lost");
    redis.kill();
    launch.start().client().check("HGET s299 Language", "'ja'");
}

#[test]
fn sweep_removes_expired_rows_and_creates_no_database() {
    let (database, nobody) = (Database::new(Dialect::Sqlite), Port::reserve());
    let launch = alone(&nobody).set("database", database.url()).set("sweep_interval", "1h");
    expect(&launch, &["sweep"], 1, "there is no");
    assert!(!database.path().exists());
    let mut respite = launch.start();
    let mut client = respite.client();
    client.pipeline(["HSET old Language ja", "HSET live Language ja", "PEXPIRE old 50"]);
    client.eventually("EXISTS old", "0");
    assert!(respite.stop().success());
    expect(&launch, &["sweep"], 0, "Swept");
    assert_eq!(database.sql().lines(r#"select "SessionGuid" from "Sessions""#), ["live"]);
}

#[test]
fn check_says_what_is_wrong_with_redis() {
    let mut redis = Redis::start();
    let launch = Launch::new().set("redis", redis.url());
    expect(&launch, &["check"], 0, "Redis evicts no keys");
    redis.client().check("CONFIG SET maxmemory 1gb maxmemory-policy allkeys-lru", "OK");
    expect(&launch, &["check"], 0, "Set maxmemory-policy to noeviction");
    redis.client().check("CONFIG SET min-replicas-to-write 1", "OK");
    expect(&launch, &["check"], 1, "NOREPLICAS");
    let respite = Launch::new().start();
    expect(&launch, &["check", "--redis", &respite.address().to_string()], 1, "is a respite");
    expect(&launch, &["check", "--tls-cert", "no.pem", "--tls-key", "no.key"], 1, "no.pem");
    let password = format!("{},password=hunter2", redis.address());
    expect(&launch, &["check", "--redis", &password], 1, "refused the connection");
    redis.kill();
    expect(&launch, &["check", "--json"], 1, "cannot reach Redis");
}

#[test]
fn check_says_what_is_wrong_with_the_database() {
    let (launch, nobody) = (Launch::new(), Port::reserve());
    expect(&launch, &["check"], 0, "its first start creates them");
    expect(&launch, &["check", "--database", "sqlite://no/such.db"], 1, "a folder that exists");
    let absent = format!("postgres://app:hunter2@{}/app", nobody.address());
    expect(&launch, &["check", "--database", &absent], 1, "See that the server runs");
}

crate::on_each_server!(check_tries_the_right_to_create_the_tables);

fn check_tries_the_right_to_create_the_tables(dialect: Dialect) {
    let database = Database::pleasanter(dialect);
    let launch = |account| Launch::new().set("database", database.url_as(account));
    expect(&launch(Account::User), &["check"], 1, "missing: CREATE TABLE");
    expect(&launch(Account::Owner), &["check"], 0, "database rights enough");
    expect(&launch(Account::User), &["install"], 1, "--print gives the SQL");
    for table in ["respite_store", "respite_probe"] {
        assert!(database.sql().try_run(&format!("select * from {table}")).is_err());
    }
}

fn install_and_leave_beside_pleasanter(dialect: Dialect) {
    let (database, folder, nobody) = (Database::pleasanter(dialect), scratch(), Port::reserve());
    let connection = |account| {
        let (port, password) = (database.server().address().port(), Database::PASSWORD);
        let user = format!("UID=#ServiceName#_{account};PWD={password}");
        format!("Server=127.0.0.1;Port={port};Database=#ServiceName#;{user};")
    };
    let rds = serde_json::json!({
        "Dbms": database.either("PostgreSQL", "MySQL"),
        "OwnerConnectionString": connection("Owner"),
        "UserConnectionString": connection("User"),
    });
    let service = serde_json::json!({ "Name": database.name });
    let session = serde_json::json!({ "RetentionPeriod": 1440, "UseKeyValueStore": false });
    for (name, json) in [("Rds.json", rds), ("Service.json", service), ("Session.json", session)] {
        std::fs::write(folder.path().join(name), format!("\u{feff}{json:#}")).unwrap();
    }
    let launch = alone(&nobody).set("pleasanter", folder.path().display());
    let (user, admin) = (database.user(Account::User), database.url_as(Account::Admin));
    // On MySQL, Pleasanter's owner may not create triggers.
    let privileged =
        database.either(&[][..], &["--database", &admin, "--grant", &user][..]).to_vec();

    expect(&launch, &["check"], 1, "respite install");
    expect(&launch, &["install", "--print"], 0, &user);
    expect(&launch, &[&["install"], &privileged[..]].concat(), 0, "may use them");
    expect(&launch, &["check"], 0, "(UTC+9)");

    let mut respite = launch.start();
    respite.client().check("HSET ABC Language ja", "1");
    expect(&launch, &["uninstall", "--admin", &respite.admin.to_string()], 1, "stop it first");
    assert!(respite.stop().success());
    expect(&launch, &[&["uninstall"], &privileged[..privileged.len() / 2]].concat(), 0, "gone");
    expect(&launch, &["check"], 1, "respite install");
    let mut application = database.sql_as(Account::User);
    application.run(r#"update "Sessions" set "Ver" = 2"#);
    assert_eq!(application.lines(r#"select "Value" from "Sessions""#), ["ja"]);
}

#[test]
fn install_and_leave_on_postgres() {
    install_and_leave_beside_pleasanter(Dialect::Postgres);
}

#[test]
fn install_and_leave_on_mysql() {
    install_and_leave_beside_pleasanter(Dialect::MySql);
}
