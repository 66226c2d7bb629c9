//! Passwords and TLS, towards clients and towards Redis.

use std::path::Path;
use std::process::Command;

use crate::support::{
    Account, Backend, Database, Dialect, Launch, Link, Port, Redis, Respite, Stack, certify,
    scratch, show, wait_until,
};

fn relay_to(url: &str) -> Launch {
    Launch::new().set("database", "none").set("redis", url)
}

#[test]
fn nothing_but_logging_in_works_without_the_password() {
    let stack = Stack::start_with(Backend::Relay, Launch::new().set("password", "quince"));
    let mut client = stack.client();
    for line in ["GET k", "PING", "MULTI", "SUBSCRIBE c", "INFO", "BLPOP k 0", "HELLO 3"] {
        client.check(line, "-NOAUTH");
    }
    for line in ["AUTH quinc", "AUTH quince!", "AUTH root quince", "HELLO 3 AUTH default fig"] {
        client.check(line, "-WRONGPASS");
    }
    let replies = client.pipeline(["SET k early", "AUTH quince", "GET k"]);
    assert_eq!(replies[1..].iter().map(show).collect::<Vec<_>>(), ["OK", "nil"]);
    client.check("RESET", "RESET");
    client.check("GET k", "-NOAUTH");
    assert_eq!(client.map("HELLO 3 AUTH default quince SETNAME web")["proto"], "3");
    client.check("CLIENT GETNAME", "'web'");
    assert!(!stack.respite().log().contains("quinc"));
}

#[test]
fn auth_without_a_password_is_answered_as_redis_does() {
    for backend in [Backend::PlainRedis, Backend::Relay] {
        let stack = Stack::start(backend);
        let mut client = stack.client();
        client.check("AUTH any", "-ERR AUTH <password> called without any password");
        client.check("AUTH default any", "OK");
        client.check("AUTH other any", "-WRONGPASS");
    }
}

#[test]
fn the_password_of_redis_guards_respite_unless_it_has_its_own() {
    let redis = Redis::with_options(&["--requirepass", "medlar"]);
    let launch = relay_to(&format!("redis://:medlar@{}", redis.address()));
    let respite = launch.start();
    let mut client = respite.client();
    client.check("SET k v", "-NOAUTH");
    client.check("AUTH medlar", "OK");
    client.check("SET k v", "OK");

    let respite = launch.set("password", "quince").start();
    let mut client = respite.client();
    client.check("AUTH medlar", "-WRONGPASS");
    client.check("AUTH quince", "OK");
    client.check("GET k", "'v'");
    assert!(!show(&client.run("CONFIG GET *")).contains("medlar"));
}

#[test]
fn a_wrong_password_for_redis_is_reported_and_not_shown() {
    let redis = Redis::with_options(&["--requirepass", "medlar"]);
    let respite = relay_to(&format!("redis://:sloe@{}", redis.address())).start();
    let reply = show(&respite.client().pipeline(["AUTH sloe", "GET k"])[1]);
    assert!(reply.starts_with("-ERR cannot reach Redis") && reply.contains("WRONGPASS"), "{reply}");
    assert!(!(reply + &respite.log()).contains("sloe"));
}

#[test]
fn a_new_password_is_loaded_without_dropping_a_client() {
    let folder = scratch();
    let file = folder.path().join("config.toml");
    std::fs::write(&file, "password = 'before'").unwrap();
    let redis = Redis::start();
    let respite = relay_to(&redis.url()).args(&["--config", file.to_str().unwrap()]).start();
    let mut client = respite.client();
    client.check("AUTH before", "OK");
    std::fs::write(&file, "password = 'after'").unwrap();
    respite.process.signal("HUP");
    respite.client().eventually("AUTH after", "OK");
    respite.client().check("AUTH before", "-WRONGPASS");
    client.check("SET k v", "OK");
}

crate::on_each_server!(new_connections_to_the_stores_use_reloaded_passwords);

fn new_connections_to_the_stores_use_reloaded_passwords(dialect: Dialect) {
    let (folder, database) = (scratch(), Database::new(dialect));
    let file = folder.path().join("password");
    std::fs::write(&file, Database::PASSWORD).unwrap();
    let redis = Redis::with_options(&["--requirepass", Database::PASSWORD]);
    let link = Link::to(database.server().address());
    let respite = Launch::new()
        .set("password", "quince")
        .set("redis", redis.url())
        .set("redis_password_file", file.display())
        .set("database", database.url_through(link.address(), Account::Owner))
        .set("database_password_file", file.display())
        .start();
    respite.wait_for_mode("redis");
    let (mut client, mut direct) = (respite.client(), redis.client());
    client.check("AUTH quince", "OK");

    direct.check_call(&["AUTH", Database::PASSWORD], "OK");
    direct.check("CONFIG SET requirepass Rotated-2", "OK");
    database.set_password(Account::Owner, "Rotated-2");
    std::fs::write(&file, "Rotated-2").unwrap();
    respite.process.signal("HUP");
    wait_until("the reload", || respite.log().contains("reloaded"));

    link.cut();
    respite.wait_for_mode("redis_only");
    link.mend();
    respite.wait_for_mode("redis");
    direct.run("CLIENT KILL TYPE normal");
    client.check("SET k v", "OK");
    direct.eventually("GET k", "'v'");
}

/// What `redis-cli` prints, over TLS.
fn ask_securely(respite: &Respite, authority: &Path, args: &[&str]) -> String {
    let mut command = Command::new("redis-cli");
    command.args(["--tls", "-p", &respite.address().port().to_string(), "--cacert"]);
    let output = command.arg(authority).args(args).output().unwrap();
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

#[test]
fn clients_get_tls_and_a_renewed_certificate() {
    let (folder, redis) = (scratch(), Redis::start());
    let [authority, cert, key] = certify(folder.path(), "old", "IP:127.0.0.1");
    let [new_authority, new_cert, new_key] = certify(folder.path(), "new", "IP:127.0.0.1");
    let launch = relay_to(&redis.url()).set("tls_cert", cert.display());
    let refusal = launch.clone().set("tls_key", new_key.display()).refusal();
    assert!(refusal.contains("old.pem") && refusal.contains("new.key"), "{refusal}");

    let respite = launch.set("tls_key", key.display()).start();
    assert_eq!(ask_securely(&respite, &authority, &["SETRANGE", "k", "3000000", "z"]), "3000001");
    assert_eq!(ask_securely(&respite, &authority, &["GET", "k"]).len(), 3_000_001);
    assert!(respite.client().try_run("PING").is_err());

    std::fs::rename(new_cert, cert).unwrap();
    std::fs::rename(new_key, key).unwrap();
    respite.process.signal("HUP");
    wait_until("the new certificate", || {
        ask_securely(&respite, &new_authority, &["PING"]) == "PONG"
    });
}

#[test]
fn the_certificate_of_redis_is_verified() {
    let (folder, port) = (scratch(), Port::reserve());
    let [authority, cert, key] = certify(folder.path(), "redis", "DNS:localhost");
    let [stranger, ..] = certify(folder.path(), "other", "DNS:localhost");
    let _redis = Redis::with_options(&[
        "--tls-port",
        &port.number().to_string(),
        "--tls-cert-file",
        cert.to_str().unwrap(),
        "--tls-key-file",
        key.to_str().unwrap(),
        "--tls-auth-clients",
        "no",
    ]);
    let write = |host: &str, authority: &Path| {
        let launch = relay_to(&format!("rediss://{host}:{}", port.number()));
        let respite = launch.set("tls_ca", authority.display()).start();
        show(&respite.client().call(&["APPEND", "k", &"v".repeat(3_000_000)]))
    };
    assert!(write("localhost", &stranger).contains("invalid peer certificate"));
    assert!(write("127.0.0.1", &authority).contains("invalid peer certificate"));
    assert_eq!(write("localhost", &authority), "3000000");
}
