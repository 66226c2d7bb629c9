//! The way back from an outage: it ends, it shows, and it leaves nothing behind.

use respite::protocol::Request;

use crate::support::faults::database::delete;
use crate::support::{
    Backend, Database, Dialect, Launch, Need, Redis, Site, Stack, show, wait_until,
};

#[test]
fn a_replaced_table_has_every_key_again_before_the_mode_is_redis() {
    let mut site = Site::start(Dialect::Sqlite, 1, &[]);
    site.fill(3000);
    let changes = site.instances[0].modes().len();
    delete(&site.database().path());
    wait_until("the table to be mended", || {
        site.instances[0].modes()[changes..].last().is_some_and(|mode| mode == "redis")
    });
    site.redis.kill();
    site.wait_for_mode("table");
    site.instances[0].client().check("DBSIZE", "3000");
}

#[test]
fn the_applications_edits_count_after_a_restore_but_not_from_the_backup() {
    let mut site = Site::start(Dialect::Sqlite, 1, &[]);
    let path = site.database().path();
    let backup = path.with_extension("backup");
    site.instances[0].client().pipeline(["HSET ended Role user", "HSET kept Role user"]);
    assert!(site.instances[0].stop().success());
    site.database().sql().run(r#"update "Sessions" set "Value" = 'admin'"#);
    site.database().sql().run(&format!("vacuum into '{}'", backup.display()));
    site.instances[0].restart();
    let mut client = site.instances[0].client();
    client.eventually("HGET ended Role", "'admin'");
    client.pipeline(["DEL ended", "HSET kept Role guest"]);
    assert!(site.instances[0].stop().success());

    delete(&path);
    std::fs::copy(&backup, &path).unwrap();
    site.database().sql().run(
        r#"insert into "Sessions" ("SessionGuid", "Key", "Page", "Value", "Creator", "Updator")
        values ('later', 'Role', '', 'user', 1, 1)"#,
    );
    site.instances[0].restart();
    site.wait_for_health();
    let mut client = site.instances[0].client();
    client.check("EXISTS ended", "0");
    client.check("HGET kept Role", "'guest'");
    client.check("HGET later Role", "'user'");
}

#[test]
fn the_daily_delete_of_an_old_backups_rows_ends_no_session() {
    let mut site = Site::start(Dialect::Sqlite, 1, &[]);
    site.instances[0].client().check("HSET ticket User ann", "1");
    assert!(site.instances[0].stop().success());
    let path = site.database().path();
    let backup = path.with_extension("backup");
    site.database().sql().run(&format!("vacuum into '{}'", backup.display()));
    site.instances[0].restart();
    site.instances[0].client().check("HSET ticket User bob", "0");
    assert!(site.instances[0].stop().success());

    delete(&path);
    std::fs::copy(&backup, &path).unwrap();
    site.database().sql().run(r#"update respite_keys set stamped = 0; delete from "Sessions""#);
    site.instances[0].restart();
    site.wait_for_health();
    site.instances[0].client().check("HGET ticket User", "'bob'");
}

#[test]
fn a_session_that_sql_ends_in_an_outage_stays_ended_behind_a_mass_deletion() {
    let site = Site::start(Dialect::Postgres, 1, &[Need::Links]);
    let (mut client, mut sql) = (site.instances[0].client(), site.database().sql());
    site.fill(1000);
    client.check("HSET ended User ann", "1");
    site.database_links[0].cut();
    site.wait_for_mode("redis_only");
    client.check("HSET ended Page 7", "1");
    sql.run(r#"delete from "Sessions" where "SessionGuid" = 'ended'"#);
    sql.run(r#"delete from "Sessions""#);
    site.database_links[0].mend();
    site.wait_for_health();
    client.eventually("HEXISTS ended User", "0");
}

#[test]
fn a_catch_up_shows_in_the_log_and_in_info() {
    let mut site = Site::start(Dialect::Sqlite, 1, &[]);
    site.redis.kill();
    site.fill(3000);
    site.redis.restart();
    site.wait_for_health();
    let respite = &site.instances[0];
    respite.wait_for_info("caught_up", "3000");
    respite.wait_for_info("backlog", "0");
    let log = respite.log();
    let line = log.lines().find(|line| line.contains("catching up")).expect(&log);
    let figure = |name| -> u32 {
        line.split_once(name).unwrap().1.split(' ').next().unwrap().parse().unwrap()
    };
    assert_eq!(figure("copied=") + figure("left="), 3000, "{line}");
}

#[test]
fn a_catch_up_ends_although_redis_has_no_room_and_evicts_any_key() {
    let mut site = Site::start(Dialect::Sqlite, 1, &[]);
    site.redis.kill();
    let (mut client, value) = (site.instances[0].client(), "x".repeat(1000));
    client.pipeline((0..8000).map(|n| format!("SET key{n} {value}")));
    let dump = Redis::start().dump();
    site.redis.restart_from(&dump, &["--maxmemory", "4mb", "--maxmemory-policy", "allkeys-random"]);
    site.wait_for_health();
    assert_ne!(site.redis.client().info("stats", "evicted_keys").unwrap(), "0");
    let lengths = client.pipeline((0..8000).step_by(40).map(|n| format!("STRLEN key{n}")));
    assert!(lengths.iter().all(|length| show(length) == "1000"));
}

fn a_long_outage_keeps_the_journal_and_the_tombstones_bounded(dialect: Dialect) {
    let launch = Launch::new().set("retention", "1s").set("sweep_interval", "100ms");
    let mut site = Site::start_with(Database::new(dialect), 1, &[], &launch);
    let (mut client, mut sql) = (site.instances[0].client(), site.database().sql());
    client.pipeline((0..100).map(|n| format!("SET ended{n} 1")));
    let dump = site.redis.dump();
    site.redis.kill();
    client.pipeline((0..1000).map(|n| format!("INCR busy{}", n % 10)));
    assert_eq!(sql.number("select count(*) from respite_keys"), 110);

    client.pipeline((0..100).map(|n| format!("DEL ended{n}")));
    let before = sql.number("select max(version) from respite_keys");
    let (old, mut count) =
        (format!("select count(*) from respite_keys where version <= {before}"), 0);
    wait_until("tombstones to go while other keys expire", || {
        count += 1;
        client.check(&format!("SET brief{count} 1 PX 20"), "OK");
        sql.number(&old) == 10
    });
    site.redis.restart_from(&dump, &[]);
    site.wait_for_health();
    site.redis.client().check("KEYS ended*", "[]");
    wait_until("the other tombstones", || sql.number("select count(*) from respite_keys") == 10);
}

crate::on_each_dialect!(a_long_outage_keeps_the_journal_and_the_tombstones_bounded);

#[test]
fn deadlines_of_fields_that_are_gone_leave_redis() {
    let stack = Stack::start(Backend::WithRedis(Dialect::Sqlite));
    let (mut client, mut redis) = (stack.client(), stack.redis().client());
    client.pipeline(["HSET hash f v", "HEXPIRE hash 600 FIELDS 1 f", "SET bits x"]);
    redis.check("EXISTS __respite:{0}due __respite:{0}deadlines", "2");
    client.check("BITOP OR hash bits", "1");
    redis.check("EXISTS __respite:{0}due __respite:{0}deadlines", "0");
    redis.check_call(&["ZADD", "__respite:{0}due", "1", "\0orphan"], "1");
    redis.eventually("EXISTS __respite:{0}due", "0");
}

#[test]
fn a_relayed_write_that_redis_loses_at_once_is_not_acknowledged() {
    let stack = Stack::start(Backend::WithRedis(Dialect::Sqlite));
    let mut client = stack.client();
    client.check("SET session ann", "OK");
    let script = "redis.call('xlen', 'events') redis.call('del', KEYS[1]) redis.call('flushall')";
    let reply = show(&client.call(&["EVAL", script, "1", "session"]));
    assert!(reply.contains("may or may not"), "{reply}");
}

#[test]
fn a_pipeline_of_slow_commands_takes_several_turns() {
    let launch = Launch::new().set("script_timeout", "120ms");
    let stack = Stack::start_with(Backend::Alone(Dialect::Sqlite), launch);
    let mut client = stack.client();
    let commands = [&["INCR", "first"][..], &["EVAL", "while true do end", "0"], &["INCR", "last"]];
    client.send_raw(commands.map(|command| Request::new(command).raw().to_vec()).concat());
    let [first, slow, last] = commands.map(|_| show(&client.receive()));
    assert_eq!((&*first, &slow[..1], &*last), ("1", "-", "1"));
    assert_eq!(
        stack
            .database()
            .sql()
            .number("select count(distinct version) from respite_keys where len = 1"),
        2
    );
}
