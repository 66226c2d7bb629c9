//! Redis under real Sentinels, with passwords and TLS.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::cluster::assert_no_harm;
use crate::support::certify;
use crate::support::{
    Client, Crowd, Database, Dialect, Launch, Port, Process, Redis, Respite, scratch, show,
    wait_until,
};

struct Sentinel {
    process: Process,
    port: Port,
    _folder: TempDir,
}

impl Sentinel {
    fn watching(primary: &Redis) -> Self {
        Self::with_settings(primary.address().port(), "")
    }

    fn with_settings(watched: u16, more: &str) -> Self {
        let (port, folder) = (Port::reserve(), scratch());
        let own = port.number();
        let settings = format!(
            "bind 127.0.0.1\nport {own}\nrequirepass guard\nsentinel monitor main 127.0.0.1 {watched} 2\n\
             sentinel failover-timeout main 5000\n{more}\n"
        );
        std::fs::write(folder.path().join("sentinel.conf"), settings).unwrap();
        let mut process = Process::spawn(
            Command::new("redis-server").args(["sentinel.conf", "--sentinel"]).current_dir(&folder),
        );
        process.wait_for(|_| Client::try_connect(port.address()).ok()?.try_run("PING").ok());
        Self { process, port, _folder: folder }
    }

    fn client(&self) -> Client {
        logged_in(Client::connect(self.port.address()), "guard")
    }

    fn names(&self, redis: &Redis) -> bool {
        show(&self.client().run("SENTINEL GET-MASTER-ADDR-BY-NAME main"))
            .contains(&redis.address().port().to_string())
    }
}

fn logged_in(mut client: Client, password: &str) -> Client {
    client.check(&format!("AUTH {password}"), "OK");
    client
}

fn launch(sentinels: &[Sentinel], login: &str, database: &Database) -> Launch {
    let hosts: Vec<_> =
        sentinels.iter().map(|sentinel| sentinel.port.address().to_string()).collect();
    let url = format!("redis+sentinel://{login}{}/main?sentinel_password=guard", hosts.join(","));
    Launch::new().set("redis", url).set("database", database.url())
}

#[test]
fn a_failover_to_a_replica_that_is_behind_and_a_failback_harm_nobody() {
    let options = ["--repl-diskless-sync-delay", "0"];
    let (mut first, second) = (Redis::with_options(&options), Redis::with_options(&options));
    let follow = |replica: &Redis, primary: &Redis| {
        replica.client().run(&format!("REPLICAOF 127.0.0.1 {}", primary.address().port()));
        wait_until("the replica", || {
            replica.client().info("replication", "master_link_status").as_deref() == Some("up")
        });
    };
    follow(&second, &first);
    let mut sentinels = [(); 2].map(|()| Sentinel::watching(&first));
    let database = Database::new(Dialect::Postgres);
    let launch = launch(&sentinels, "", &database);
    let instances = [launch.start(), launch.start()];
    let wait_for_mode = |mode| instances.iter().for_each(|instance| instance.wait_for_mode(mode));
    let crowd = Crowd::start(12, &instances.each_ref().map(Respite::address));
    let fail_over = |sentinel: &Sentinel, heir: &Redis| {
        sentinel.client().eventually("SENTINEL FAILOVER main", "OK");
        wait_until("the failover", || sentinel.names(heir));
    };
    let assert_unharmed = |primary: &Redis| {
        wait_for_mode("redis");
        crowd.carry_on();
        crowd.audit(instances[1].address());
        crowd.audit(primary.address());
        assert_no_harm(&crowd);
    };
    assert_unharmed(&first);

    sentinels[0].process.freeze();
    second.client().check("CONFIG SET masteruser nobody masterauth wrong", "OK");
    second.client().check("CLIENT KILL TYPE master", "1");
    crowd.carry_on();
    first.kill();
    wait_for_mode("table");
    fail_over(&sentinels[1], &second);
    assert_unharmed(&second);

    sentinels[0].process.kill();
    first.restart();
    follow(&first, &second);
    fail_over(&sentinels[1], &first);
    // A Sentinel would do the same, but only after some seconds.
    second.client().check_call(&["CONFIG", "SET", "masteruser", "", "masterauth", ""], "OK");
    follow(&second, &first);
    crowd.carry_on();
    assert_unharmed(&first);
}

#[test]
fn redis_and_the_sentinels_may_each_have_a_password() {
    let redis = Redis::with_options(&["--requirepass", "secret"]);
    let sentinels =
        [Sentinel::with_settings(redis.address().port(), "sentinel auth-pass main secret")];
    let database = Database::new(Dialect::Sqlite);
    let respite = launch(&sentinels, ":secret@", &database).start();
    let mut client = logged_in(respite.client(), "secret");
    wait_until("mode redis", || client.info("respite", "mode").as_deref() == Some("redis"));
    client.check("HSET session Language ja", "1");
    logged_in(redis.client(), "secret").check("HGET session Language", "'ja'");
}

#[test]
fn a_failover_is_followed_over_tls_with_passwords() {
    let folder = scratch();
    let [authority, cert, key] = certify(folder.path(), "redis", "IP:127.0.0.1");
    let [stranger, ..] = certify(folder.path(), "other", "IP:127.0.0.1");
    let ports = [(); 3].map(|()| Port::reserve());
    let [first_port, second_port, sentinel_port] = ports.each_ref().map(Port::number);
    let tls = |port| {
        format!(
            "tls-port {port}\ntls-replication yes\ntls-auth-clients no\n\
             tls-ca-cert-file {authority:?}\ntls-cert-file {cert:?}\ntls-key-file {key:?}\n"
        )
    };
    let start = |port, more: &str| {
        let file = folder.path().join(format!("{port}.conf"));
        let common = "requirepass secret\nmasterauth secret\nrepl-diskless-sync-delay 0";
        std::fs::write(&file, format!("{}{common}\n{more}", tls(port))).unwrap();
        Redis::with_options(&["--include", file.to_str().unwrap()])
    };
    let mut first = start(first_port, "");
    let second = start(second_port, &format!("replicaof 127.0.0.1 {first_port}"));
    let mut replica = logged_in(second.client(), "secret");
    wait_until("the replica", || {
        replica.info("replication", "master_link_status").as_deref() == Some("up")
    });
    let settings = tls(sentinel_port) + "sentinel auth-pass main secret";
    let sentinel = Sentinel::with_settings(first_port, &settings);

    let launch = |password: &str, authority: &Path| {
        let place = format!("127.0.0.1:{sentinel_port}/main?sentinel_password={password}");
        Launch::new()
            .set("redis", format!("rediss+sentinel://:secret@{place}"))
            .set("tls_ca", authority.display())
            .set("password", "quince")
    };
    let complaint = |launch: Launch| launch.run(&["check"]).1;
    assert!(complaint(launch("guard", &stranger)).contains("invalid peer certificate"));
    assert!(complaint(launch("wrong", &authority)).contains("a Sentinel refused the password"));

    let respite = launch("guard", &authority).start();
    respite.wait_for_mode("redis");
    let mut client = logged_in(respite.client(), "quince");
    client.check("HSET session Count 1", "1");
    first.kill();
    client.check("HINCRBY session Count 1", "2");
    respite.wait_for_mode("table");
    sentinel.client().eventually("SENTINEL FAILOVER main", "OK");
    respite.wait_for_mode("redis");
    logged_in(second.client(), "secret").check("HGET session Count", "'2'");
}

#[test]
fn instances_that_are_sent_to_different_primaries_use_neither() {
    let (primaries, database) =
        ([Redis::start(), Redis::start()], Database::new(Dialect::Postgres));
    let sentinels = primaries.each_ref().map(Sentinel::watching);
    let mut first = launch(&sentinels[..1], "", &database).start();
    first.wait_for_mode("redis");
    let second = launch(&sentinels[1..], "", &database).start();
    let mut clients = [first.client(), second.client()];
    for count in 1..=20 {
        clients[count % 2].check("HINCRBY session Count 1", &count.to_string());
        clients[1 - count % 2].check("HGET session Count", &format!("'{count}'"));
    }
    first.wait_for_mode("table");
    second.wait_for_mode("table");

    assert!(first.stop().success());
    second.wait_for_mode("redis");
    primaries[1].client().check("HGET session Count", "'20'");
}
