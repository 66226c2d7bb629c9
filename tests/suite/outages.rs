//! What one client, and an operator, see around an outage.

use std::thread::sleep;
use std::time::Duration;

use crate::support::{
    Backend, Crowd, Database, Dialect, Launch, Link, Need, Site, Stack, show, text, wait_until,
};

#[test]
fn each_change_of_mode_is_logged_once_with_its_cause() {
    let mut site = Site::start(Dialect::Sqlite, 1, &[]);
    let before = site.instances[0].modes().len();
    let mut client = site.instances[0].client();
    site.redis.kill();
    for count in 1..=50 {
        client.check("HINCRBY secret-id Count 1", &count.to_string());
    }
    site.wait_for_mode("table");
    site.redis.restart();
    site.wait_for_mode("redis");
    wait_until("the last line", || site.instances[0].modes().last().unwrap() == "redis");
    // A catch-up of one step is over before it can be seen.
    let modes = site.instances[0].modes()[before..].join(" ");
    assert!(["table redis", "table catching_up redis"].contains(&&*modes), "{modes}");
    let log = site.instances[0].log();
    assert!(log.lines().all(|line| !line.contains("mode changed") || line.contains("cause=")));
    assert!(!log.contains("secret-id"));
}

#[test]
fn with_both_stores_gone_data_commands_name_the_cause() {
    let mut stack = Stack::start(Backend::DatabaseDown(Dialect::Postgres));
    let mut client = stack.client();
    client.check("HSET session User ann", "1");
    stack.redis_mut().kill();
    stack.respite().wait_for_mode("unavailable");
    for line in ["HGETALL session", "EXISTS other", "HSET session f v", "KEYS *", "DBSIZE"] {
        let reply = show(&client.run(line)).to_lowercase();
        let names_both = reply.contains("redis") && reply.contains("database");
        assert!(reply.starts_with('-') && names_both, "{line} gave {reply}");
    }
}

#[test]
fn a_relayed_command_says_that_it_needs_redis() {
    for backend in [Backend::Alone(Dialect::Sqlite), Backend::RedisDown(Dialect::Sqlite)] {
        let reply = show(&Stack::start(backend).client().run("XADD events * f v"));
        assert!(reply.starts_with('-') && reply.contains("Redis"), "{reply}");
    }
}

#[test]
fn a_slow_redis_is_no_outage() {
    let mut site = Site::start(Dialect::Sqlite, 1, &[Need::Links]);
    let before = site.instances[0].modes();
    let crowd = Crowd::start(12, &site.addresses());
    crate::support::faults::redis::slow(&mut site, &crowd);
    assert_eq!(site.instances[0].modes(), before);
}

#[test]
fn a_flapping_redis_does_not_make_the_mode_flap() {
    let launch = Launch::new().set("recovery_delay", "5s");
    let site = Site::start_with(Database::new(Dialect::Sqlite), 1, &[Need::Links], &launch);
    let before = site.instances[0].modes().len();
    let mut client = site.instances[0].client();
    for count in 1..=20 {
        [Link::mend, Link::cut][count % 2](&site.redis_links[0]);
        client.check("INCR visits", &count.to_string());
        sleep(Duration::from_millis(100));
    }
    site.wait_for_health();
    let modes = &site.instances[0].modes()[before..];
    assert_eq!(modes.iter().filter(|mode| *mode == "table").count(), 1, "{modes:?}");
}

fn an_old_dump_revives_nothing_that_expired_or_was_deleted(dialect: Dialect) {
    let mut site = Site::start(dialect, 1, &[]);
    let mut client = site.instances[0].client();
    client.pipeline([
        "HSET expired f v",
        "HSET deleted f v",
        "HSET trimmed f v g w",
        "RPUSH list a",
    ]);
    let dump = site.redis.dump();
    client.pipeline(["PEXPIRE expired 1", "DEL deleted", "HDEL trimmed g", "RPUSH list b"]);
    client.eventually("EXISTS expired", "0");
    site.redis.restart_from(&dump, &[]);
    client.check("INCR noticed", "1");
    site.redis.client().eventually("GET noticed", "'1'");
    site.wait_for_health();
    for client in [&mut client, &mut site.redis.client()] {
        client.check("EXISTS expired deleted", "0");
        client.check("HGETALL trimmed", "['f', 'v']");
        client.check("LRANGE list 0 -1", "['a', 'b']");
    }
}

/// The tombstone is gone by the time that Redis returns, and so is Redis's marker.
#[test]
fn a_flush_of_one_database_hides_no_old_keys_in_another() {
    for (flushed, spared) in [(0, 1), (1, 0)] {
        let launch = Launch::new().set("retention", "1s").set("sweep_interval", "100ms");
        let site = Site::start_with(Database::new(Dialect::Sqlite), 1, &[Need::Links], &launch);
        let (mut client, mut direct) = (site.instances[0].client(), site.redis.client());
        for db in [flushed, spared] {
            client.pipeline([format!("SELECT {db}"), "MSET revoked 1 kept 1".into()]);
        }
        site.redis_links[0].cut();
        client.check("DEL revoked", "1");
        let mut sql = site.database().sql();
        wait_until("the sweep", || sql.number("select count(*) from respite_keys") == 3);
        direct.pipeline([
            format!("SELECT {flushed}"),
            "FLUSHDB".into(),
            format!("SELECT {spared}"),
        ]);
        site.redis_links[0].mend();
        site.wait_for_health();
        for client in [&mut client, &mut direct] {
            client.check("MGET revoked kept", "[nil, '1']");
        }
    }
}

#[test]
fn a_lost_connection_to_the_database_is_no_outage() {
    let launch = Launch::new().impatient().set("database_timeout", "10m");
    let site = Site::start_with(Database::private(Dialect::Postgres), 1, &[], &launch);
    let (before, mut client) = (site.instances[0].modes(), site.instances[0].client());
    let ours = "from pg_stat_activity where application_name = 'respite'";
    let mut admin = site.database().server().admin();
    let old = admin.number(&format!("select pid {ours}"));
    // The loss of a connection younger than half a lease counts as an outage.
    sleep(Duration::from_secs(2));
    admin.run(&format!("select pg_terminate_backend({old})"));
    wait_until("a new connection", || {
        admin.number(&format!("select count(*) {ours} and pid <> {old}")) == 1
    });
    client.check("INCR visits", "1");
    assert_eq!(site.instances[0].modes(), before);
}

fn a_touch_reaches_the_table_by_itself(dialect: Dialect) {
    let mut site = Site::start(dialect, 1, &[]);
    let mut client = site.instances[0].client();
    client.pipeline(["HSET session LastAccessTime 1", "EXPIRE session 900"]);
    client.pipeline(["EXPIREAT session 4000000000", "HMSET session LastAccessTime 2"]);
    let mut sql = site.database().sql();
    wait_until("the touch", || sql.lines(r#"select "Value" from "Sessions""#) == ["2"]);
    site.redis.kill();
    site.instances[0].restart();
    site.instances[0].client().check("EXPIRETIME session", "4000000000");
}

fn the_table_alone_keeps_what_was_acknowledged_before_a_kill(dialect: Dialect) {
    let mut stack = Stack::start_with(Backend::Alone(dialect), Launch::new().impatient());
    let crowd = Crowd::start(12, &[stack.address()]);
    for _ in 0..2 {
        crowd.carry_on();
        stack.respite.as_mut().unwrap().restart();
    }
    crowd.carry_on();
    crowd.audit(stack.address());
    let tally = crowd.take_tally();
    assert_eq!([tally.lost, tally.revived, tally.miscounted], [0; 3], "{tally:#?}");
}

fn a_relayed_write_reaches_the_table(dialect: Dialect) {
    let mut site = Site::start(dialect, 1, &[]);
    let mut client = site.instances[0].client();
    client.check("SET letters a", "OK");
    client.check("BITFIELD letters SET u8 8 98", "[0]");
    client.check("APPEND letters c", "3");
    site.redis.kill();
    client.check("GET letters", "'abc'");
}

crate::on_each_dialect! {
    an_old_dump_revives_nothing_that_expired_or_was_deleted,
    a_touch_reaches_the_table_by_itself,
    the_table_alone_keeps_what_was_acknowledged_before_a_kill,
    a_relayed_write_reaches_the_table,
}

#[test]
fn scripts_and_field_expiries_outlive_redis() {
    let mut site = Site::start(Dialect::Sqlite, 1, &[]);
    let mut client = site.instances[0].client();
    let digest = text(&client.call(&["SCRIPT", "LOAD", "return redis.call('INCR', KEYS[1])"]));
    client.check("HSET session brief 1 lasting 2", "2");
    client.check("HEXPIREAT session 4000000000 FIELDS 1 lasting", "[1]");
    client.check("HPEXPIRE session 200 FIELDS 1 brief", "[1]");
    for (count, mode) in [("1", "table"), ("2", "redis")] {
        if mode == "table" {
            site.redis.kill()
        } else {
            site.redis.restart()
        }
        site.wait_for_mode(mode);
        client.check(&format!("EVALSHA {digest} 1 runs"), count);
        client.eventually("HGETALL session", "['lasting', '2']");
        client.check("HEXPIRETIME session FIELDS 2 brief lasting", "[-2, 4000000000]");
    }
}

#[test]
fn a_write_made_directly_to_redis_shows_through_the_cache() {
    let site = Site::start(Dialect::Sqlite, 1, &[]);
    let mut client = site.instances[0].client();
    client.check("HSET session User ann", "1");
    for _ in 0..3 {
        client.check("HGETALL session", "['User', 'ann']");
        client.check("EXISTS other", "0");
    }
    site.redis.client().pipeline(["HSET session User bob", "SET other 1"]);
    client.eventually("HGETALL session", "['User', 'bob']");
    client.eventually("EXISTS other", "1");
}
