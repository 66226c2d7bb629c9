//! The lock, and what happens when a database or an instance fails.

use std::assert_matches;
use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use respite::engine::{Entry, Parts};
use respite::settings::Settings;
use respite::table::{Memory, TableError};

use crate::fixture::*;
use crate::support::{Account, Database, Dialect, Link, wait_for};

on_servers!(
    instances_that_start_together_take_turns,
    a_silent_holder_loses_the_lock,
    a_server_that_hangs_or_goes_is_a_failure,
    a_wrong_password_is_a_failure,
    a_large_job_may_be_silent_while_others_wait,
);

cases!([postgres = Postgres, mysql = MySql]:
    a_read_only_server_is_a_failure,
    the_applications_locks_are_not_waited_for,
);

fn instances_that_start_together_take_turns(dialect: Dialect) {
    let database = Database::new(dialect);
    let settings = settings(&database.url());
    let count = || {
        let mut table = Handle::open(&settings).unwrap();
        for _ in 0..25 {
            let state = table.lock().state;
            table.version = state.map_or(0, |state| state["state ".len()..].parse().unwrap());
            table.try_commit(&BTreeMap::new()).unwrap();
            table.unlock();
        }
    };
    thread::scope(|scope| drop([(); 3].map(|()| scope.spawn(count))));
    assert_eq!(database.sql().lines("select state from respite_store"), ["state 75"]);
}

fn a_silent_holder_loses_the_lock(dialect: Dialect) {
    let database = Database::new(dialect);
    let hasty = Settings { lease: Duration::from_millis(700), ..settings(&database.url()) };
    for committed in [false, true] {
        let mut waiter = Handle::open(&hasty).unwrap();
        let mut holder = wait_for("the lock", || {
            let mut holder = Handle::open(&hasty).ok()?;
            holder.try_lock().ok()?;
            (!committed || holder.try_commit(&BTreeMap::new()).is_ok()).then_some(holder)
        });
        waiter.lock();
        assert_matches!(holder.try_commit(&BTreeMap::new()), Err(TableError::Failed(_)));
    }
}

fn a_server_that_hangs_or_goes_is_a_failure(dialect: Dialect) {
    let (_table, app) = own(dialect);
    for fault in [Link::hold, Link::cut] {
        let link = Link::to(app.database.server().address());
        let settings = settings(&app.database.url_through(link.address(), Account::Owner));
        let settings = Settings { database_timeout: Duration::from_millis(200), ..settings };
        let mut table = wait_for("a connection", || Handle::open(&settings).ok());
        fault(&link);
        assert_matches!(table.try_lock(), Err(TableError::Failed(_)));
        assert_matches!(Handle::open(&settings).err(), Some(TableError::Failed(_)));
    }
}

fn a_wrong_password_is_a_failure(dialect: Dialect) {
    let database = Database::new(dialect);
    let url = database.url().replace(Database::PASSWORD, "wrong-one").replace("_Owner", "_Other");
    let error = Handle::open(&settings(&url)).err().unwrap();
    assert_matches!(&error, TableError::Failed(cause) if !cause.contains("wrong-one"));
}

fn a_read_only_server_is_a_failure(dialect: Dialect) {
    let database = Database::private(dialect);
    let settings = settings(&database.url());
    let mut table = Handle::open(&settings).unwrap();
    database.server().admin().run(
        database.either(
            "alter system set default_transaction_read_only = on",
            "set global read_only = 1",
        ),
    );
    database.server().admin().run(database.either("select pg_reload_conf()", "select 1"));
    let error = wait_for("a refused write", || table.try_change(Vec::new(), |_| {}).err());
    for error in [error, Handle::open(&settings).err().unwrap()] {
        assert_matches!(&error, TableError::Failed(why) if why.contains("read-only"));
    }
}

/// A wait of a second, the least that MySQL's settings allow, would end as a failure.
fn the_applications_locks_are_not_waited_for(dialect: Dialect) {
    let (mut table, app) = guest(dialect);
    table.put("G", hash(&[("A", "1")]));
    let database_timeout = Duration::from_millis(800);
    let hasty = Settings { database_timeout, ..settings(&app.database.url_as(Account::User)) };
    let whole =
        app.database.either(r#"begin; lock table "Sessions""#, r#"lock tables "Sessions" write"#);
    for lock in [r#"begin; update "Sessions" set "Value" = '2'"#, whole] {
        for value in [Some(&b"3"[..]), None] {
            wait_for("a conflict", || {
                let (mut table, mut other) = (Handle::open(&hasty).ok()?, app.database.sql());
                other.run(lock);
                matches!(table.try_set("G", "A", value), Err(TableError::Conflict(_))).then_some(())
            });
        }
    }
}

fn a_large_job_may_be_silent_while_others_wait(dialect: Dialect) {
    let (mut table, app) = own(dialect);
    table.put("G", hash(&[("A", &"x".repeat(30 << 20))]));
    let second = Duration::from_secs(1);
    let hasty =
        Settings { lease: second, database_timeout: second, ..settings(&app.database.url()) };
    let [mut holder, mut waiter] =
        [(); 2].map(|()| wait_for("a connection", || Handle::open(&hasty).ok()));
    holder.lock();
    holder.load(&[(key("G"), Parts::All)]);
    let waiting = thread::spawn(move || waiter.look().state);
    thread::sleep(2 * second);
    holder.version = 6;
    holder.try_commit(&BTreeMap::new()).unwrap();
    holder.unlock();
    assert_eq!(waiting.join().unwrap().as_deref(), Some("state 7"));
}

#[test]
fn a_sqlite_file_is_private_and_has_one_respite() {
    let (mut table, app) = own(Dialect::Sqlite);
    table.put("G", hash(&[("A", "1")]));
    let files: Vec<_> = fs::read_dir(app.database.path().parent().unwrap()).unwrap().collect();
    assert_eq!(files.len(), 4);
    for file in files {
        assert_eq!(file.unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    let settings = settings(&app.database.url());
    assert_matches!(Handle::open(&settings).err(), Some(TableError::Refused(_)));
    drop(table);
    let mut table = wait_for("the file", || Handle::open(&settings).ok());
    assert_eq!(table.get("G"), hash(&[("A", "1")]));
}

#[test]
fn a_deleted_sqlite_file_is_noticed_and_made_again() {
    let database = Database::new(Dialect::Sqlite);
    let mut table = Handle::open(&settings(&database.url())).unwrap();
    table.put("G", hash(&[("A", "1")]));
    fs::remove_file(database.path()).unwrap();
    assert_matches!(table.try_lock(), Err(TableError::Failed(_)));
    let source = table.source.clone();
    drop(table);
    let mut table = Handle::on(source).unwrap();
    assert_eq!((table.look().state, table.get("G")), (None, Entry::ABSENT));
}

#[test]
fn a_sqlite_file_that_another_program_has_locked_is_a_failure() {
    let database = Database::new(Dialect::Sqlite);
    let database_timeout = Duration::from_millis(20);
    let mut table =
        Handle::open(&Settings { database_timeout, ..settings(&database.url()) }).unwrap();
    let mut other = database.sql();
    other.run("begin immediate");
    assert_matches!(table.try_lock(), Err(TableError::Failed(cause)) if cause.contains("locked"));
}

#[test]
fn a_file_that_is_no_database_is_refused_untouched() {
    let (database, text) = (Database::new(Dialect::Sqlite), "not a database\n".repeat(100));
    fs::write(database.path(), &text).unwrap();
    assert_matches!(Handle::open(&settings(&database.url())).err(), Some(TableError::Refused(_)));
    assert_eq!(fs::read_to_string(database.path()).unwrap(), text);
}

#[test]
fn the_database_in_memory_goes_back_to_a_snapshot() {
    let memory = Memory::new(&Settings::default(), Arc::new(|| Duration::from_secs(5))).unwrap();
    let [mut first, mut second] = [(); 2].map(|()| Handle::on(Arc::new(memory.clone())).unwrap());
    first.put("G", hash(&[("A", "1"), ("B", "\0")]));
    let snapshot = memory.snapshot().unwrap();
    first.put("G", Entry::ABSENT);
    memory.restore(&snapshot).unwrap();

    assert_eq!(first.lock().now, Duration::from_secs(5));
    assert_eq!(second.get("G"), hash(&[("A", "1"), ("B", "\0")]));
    assert_matches!(first.try_commit(&BTreeMap::new()), Err(TableError::Failed(_)));
}
