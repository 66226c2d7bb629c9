//! Faults of the database. Redis serves meanwhile, and the table catches up afterwards.

use std::path::Path;
use std::process::Command;

use crate::support::{Account, Crowd, Dialect, Link, Site, Sql, output_of, scratch, wait_until};

pub fn killed(site: &mut Site, crowd: &Crowd) {
    site.database().server().kill();
    site.ride_out(crowd, "redis_only");
    site.database().server().start();
}

pub fn frozen(site: &mut Site, crowd: &Crowd) {
    site.database().server().freeze();
    site.ride_out(crowd, "redis_only");
    site.database().server().thaw();
}

pub fn cut_off_in_commit(site: &mut Site, crowd: &Crowd) {
    for _ in 0..3 {
        site.database_links[0].cut_after("commit");
        site.database_links.iter().for_each(Link::cut);
        site.ride_out(crowd, "redis_only");
        site.database_links.iter().for_each(Link::mend);
        site.wait_for_health();
    }
}

/// Cuts a server off, and lets SQLite write nothing.
pub fn take_away(site: &Site) {
    site.database_links.iter().for_each(Link::cut);
    limit_files(site, "16384");
}

pub fn give_back(site: &Site) {
    site.database_links.iter().for_each(Link::mend);
    limit_files(site, "unlimited");
}

fn limit_files(site: &Site, size: &str) {
    if site.database().dialect == Dialect::Sqlite {
        let process = site.instances[0].process.id().to_string();
        output_of(Command::new("prlimit").args(["--pid", &process, &format!("--fsize={size}:")]));
    }
}

/// SQLite meets a limit on file size. A server gives its error for a full disk at every write.
pub fn full(site: &mut Site, crowd: &Crowd) {
    let database = site.database();
    if database.dialect == Dialect::Sqlite {
        take_away(site);
        site.ride_out(crowd, "redis_only");
        return give_back(site);
    }
    let mut sql = database.sql_as(Account::Owner);
    crowd.at_rest(|| plant_full_disk(site, &mut sql));
    // While MariaDB adds a trigger to a table, it may list none of the others.
    site.recover(crowd);
    sql.run("insert into full_disk values (1)");
    site.ride_out(crowd, "redis_only");
    sql.run("delete from full_disk");
}

/// Makes every insert and update fail while the table `full_disk` has a row.
fn plant_full_disk(site: &Site, sql: &mut Sql) {
    let database = site.database();
    let tables = sql.lines(&format!(
        "select table_name from information_schema.tables
        where table_schema = {} and table_name <> 'full_disk'",
        database.pick("current_schema()", "database()", "'dbo'")
    ));
    if database.dialect == Dialect::MsSql {
        sql.run("if object_id('full_disk') is null create table full_disk (n int)");
        for table in tables {
            sql.run(&format!(r#"drop trigger if exists "full_{table}""#));
            sql.run(&format!(
                r#"create trigger "full_{table}" on "{table}" after insert, update as
                if exists (select 1 from full_disk) throw 51105, 'The disk is full', 1"#
            ));
        }
        return;
    }
    sql.run("create table if not exists full_disk (n int)");
    let when_full = "if exists (select 1 from full_disk) then";
    if database.dialect == Dialect::Postgres {
        sql.run(&format!(
            "create or replace function no_space() returns trigger language plpgsql
            set search_path = public as $$ begin
                {when_full} raise disk_full using message = 'No space left on device'; end if;
                return new;
            end $$"
        ));
    }
    let signal = format!(
        "{when_full} signal sqlstate 'HY000'
        set mysql_errno = 1114, message_text = 'The table is full'; end if"
    );
    let action = database.either("execute function no_space()", &signal);
    let create = database.either("create or replace trigger", "create trigger if not exists");
    for (table, event) in tables.iter().flat_map(|table| [(table, "insert"), (table, "update")]) {
        sql.run(&format!(
            r#"{create} "full_{table}_{event}" before {event} on "{table}" for each row {action}"#
        ));
    }
}

pub fn read_only(site: &mut Site, crowd: &Crowd) {
    let mut admin = site.database().server().admin();
    let mut set = |state: &str| {
        if site.database().dialect == Dialect::Postgres {
            admin.run(&format!("alter system set default_transaction_read_only = {state}"));
            admin.run("select pg_reload_conf()");
        } else {
            admin.run(&format!("set global read_only = {state}"));
        }
    };
    set("on");
    site.ride_out(crowd, "redis_only");
    set("off");
}

pub fn locked(site: &mut Site, crowd: &Crowd) {
    let mut other = site.database().sql();
    let lock = match site.database().dialect {
        Dialect::Sqlite => "begin exclusive",
        Dialect::Postgres => r#"begin; lock table "Sessions""#,
        Dialect::MySql => r#"lock tables "Sessions" write"#,
        Dialect::MsSql => r#"begin; select count(*) from "Sessions" with (tablockx, holdlock)"#,
    };
    other.run(lock);
    site.ride_out(crowd, "redis_only");
}

pub fn from_old_backup(site: &mut Site, crowd: &Crowd) {
    let server = site.database().server();
    server.kill();
    let backup = server.back_up();
    server.start();
    site.recover(crowd);
    server.kill();
    server.restore(backup.path());
    site.ride_out(crowd, "redis_only");
    server.start();
}

pub fn from_old_file(site: &mut Site, crowd: &Crowd) {
    let (path, backup) = (site.database().path(), scratch());
    let copy = backup.path().join("copy.db");
    site.database().sql().run(&format!("vacuum into '{}'", copy.display()));
    crowd.carry_on();
    site.while_stopped(crowd, |_| {
        delete(&path);
        std::fs::copy(&copy, &path).unwrap();
    });
}

pub fn file_deleted(site: &mut Site, crowd: &Crowd) {
    let path = site.database().path();
    delete(&path);
    wait_until("a new file", || path.exists());
    site.recover(crowd);
    // What is saved to the deleted file goes when the process does.
    site.while_stopped(crowd, |site| site.redis.restart());
}

pub fn delete(database: &Path) {
    for suffix in ["-wal", "-shm", ""] {
        let _ = std::fs::remove_file(format!("{}{suffix}", database.display()));
    }
}

pub fn down_at_start(site: &mut Site, crowd: &Crowd) {
    let locker = site.while_stopped(crowd, |site| {
        site.database_links.iter().for_each(Link::cut);
        let mut locker = site.database_links.is_empty().then(|| site.database().sql());
        locker.iter_mut().for_each(|locker| drop(locker.run("begin exclusive")));
        locker
    });
    site.ride_out(crowd, "redis_only");
    site.database_links.iter().for_each(Link::mend);
    drop(locker);
}
