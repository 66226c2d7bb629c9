//! Living beside the application's own SQL.

use std::assert_matches;

use respite::engine::{Entry, Parts};
use respite::table::TableError;

use crate::fixture::*;
use crate::support::{Account, Dialect, wait_until};

everywhere!(
    its_edits_are_reported_until_committed,
    its_insert_after_the_lock_counts_as_an_edit,
    its_rows_are_a_hash_that_expires,
    its_row_wins_over_overflow,
    its_insert_starts_an_expired_key_afresh,
    its_updates_keep_a_session_alive,
    its_login_survives_a_parallel_write,
    its_login_survives_a_write_in_the_same_commit,
    its_insert_ends_a_remembered_miss,
    its_login_survives_a_field_named_like_its_own,
    its_licence_is_left_alone,
    missing_triggers_are_reported_and_restored,
);

on_servers!(
    its_locked_row_is_a_conflict,
    its_statements_survive_a_broken_journal,
    its_log_gets_a_row
);

const LOGIN: &str = r#"update "Sessions" set "SessionGuid" = 'NEW' where "SessionGuid" = 'OLD'"#;

fn its_edits_are_reported_until_committed(dialect: Dialect) {
    let (mut table, mut app) = guest(dialect);
    table.put("OLD", hash(&[("A", "1"), ("B", "2")]));
    app.sql.run(r#"delete from "Sessions" where "Key" = 'A'"#);
    app.sql.run(LOGIN);
    let mut locked = table.look();
    locked.edits.sort();
    let edits = [("NEW", "B"), ("OLD", "A"), ("OLD", "B")].map(|(k, f)| (key(k), bytes(f)));
    assert_eq!((locked.watched, locked.edits), (true, edits.into()));
    assert_eq!(table.read(&key("OLD"), Parts::NONE).entry, Entry::ABSENT);

    table.take_edits();
    assert_eq!(table.look().edits, []);
    assert_eq!(table.get("NEW").members, hash(&[("B", "2")]).members);
}

fn its_insert_after_the_lock_counts_as_an_edit(dialect: Dialect) {
    let (mut table, mut app) = guest(dialect);
    table.put("G", Entry::ABSENT);
    assert!(!table.read(&key("G"), Parts::NONE).edited);
    app.insert("G", "Language", "ja", 0);
    app.sql.run("delete from respite_edits");
    assert!(table.read(&key("G"), Parts::NONE).edited);
}

fn its_rows_are_a_hash_that_expires(dialect: Dialect) {
    let (mut table, mut app) = guest(dialect);
    app.insert("G", "Old", "1", 30);
    app.insert("G", "User_x", "2", 2);
    app.insert("@7", "View", "3", 100);
    let stored = table.read(&key("G"), Parts::NONE);
    let deadline = stored.entry.deadline.unwrap();
    assert!((deadline - table.now() - 22 * HOUR).abs() < HOUR / 4);
    assert_eq!((stored.version, &stored.entry), (0, &until(deadline, hash(&[("Old", "1")]))));
    assert_eq!(table.get("__respite:user:G").members, hash(&[("User_x", "2")]).members);
    assert_eq!(table.get("@7"), hash(&[("View", "3")]));

    table.set("G", "New", Some(b"4"));
    assert_eq!(table.get("G"), until(deadline, hash(&[("Old", "1"), ("New", "4")])));
    assert_eq!(app.count(r#""Sessions" where "Creator" = 7"#), 3);
}

fn its_row_wins_over_overflow(dialect: Dialect) {
    let (mut table, mut app) = guest(dialect);
    table.put("G", hash(&[("A", "\0"), ("B", "\0")]));
    app.insert("G", "A", "theirs", 0);
    table.take_edits();
    assert_eq!(table.get("G"), hash(&[("A", "theirs"), ("B", "\0")]));
    app.sql.run(r#"delete from "Sessions""#);
    table.take_edits();
    assert_eq!(table.get("G"), hash(&[("B", "\0")]));
}

fn its_insert_starts_an_expired_key_afresh(dialect: Dialect) {
    let (mut table, mut app) = guest(dialect);
    let deadline = table.now() + HOUR;
    table.put("G", until(deadline, hash(&[("Secret", "1"), ("Binary", "\0")])));
    app.age(&mut table, 2);
    app.insert("G", "LastAccessTime", "now", 0);
    let fresh = table.get("G");
    assert_eq!(fresh.members, hash(&[("LastAccessTime", "now")]).members);
    assert!(!fresh.is_expired(deadline));

    table.take_edits();
    assert_eq!(table.get("G"), fresh);
    assert_eq!((app.rows().len(), app.count("respite_members")), (1, 0));
}

fn its_updates_keep_a_session_alive(dialect: Dialect) {
    let (mut table, mut app) = guest(dialect);
    let deadline = table.now() + HOUR;
    let session = until(deadline, hash(&[("Language", "ja"), ("LastAccessTime", "1")]));
    table.put("G", session.clone());
    let touch = |app: &mut Application, key: &str| {
        let now = app.ago(0);
        app.sql
            .run(&format!(r#"update "Sessions" set "UpdatedTime" = {now} where "Key" = '{key}'"#));
    };
    tick();
    touch(&mut app, "Language");
    assert_eq!(table.get("G"), session);

    app.age(&mut table, 2);
    touch(&mut app, "LastAccessTime");
    table.sweep(0);
    let kept = table.get("G");
    assert!(kept.members == session.members && !kept.is_expired(deadline + 22 * HOUR));
}

fn its_login_survives_a_parallel_write(dialect: Dialect) {
    let (mut table, mut app) = guest(dialect);
    let session = hash(&[("LastAccessTime", "1")]);
    for suffix in ["", "_readOnce"] {
        let entry = if suffix.is_empty() { session.clone() } else { hash(&[("Message", "m")]) };
        table.put(&format!("OLD{suffix}"), entry.clone());
        table.rename(&format!("OLD{suffix}"), &format!("NEW{suffix}"));
        table.put(&format!("OLD{suffix}"), entry);
    }
    table.sweep(i64::MAX);
    app.sql.run(LOGIN);
    assert_eq!((table.get("OLD"), table.get("NEW")), (session.clone(), session.clone()));

    app.age(&mut table, 1);
    table.sweep(0);
    assert_eq!((app.rows().len(), app.count("respite_members")), (4, 0));
    assert_eq!(table.get("OLD"), session);
}

fn its_login_survives_a_write_in_the_same_commit(dialect: Dialect) {
    let (mut table, mut app) = guest(dialect);
    let [before, after] = ["1", "2"].map(|time| hash(&[("LastAccessTime", time)]));
    table.put("OLD", before.clone());
    let steps = [("OLD", &Entry::ABSENT), ("NEW", &before), ("OLD", &after)];
    table.put_all(&steps.map(|(name, entry)| (key(name), entry.clone())));
    app.sql.run(LOGIN);
    assert_eq!((table.get("OLD"), table.get("NEW")), (after, before));
}

fn its_insert_ends_a_remembered_miss(dialect: Dialect) {
    let (mut table, mut app) = guest(dialect);
    let name = "__respite:user:G";
    for taken in [false, true] {
        assert_eq!(table.get(name), Entry::ABSENT);
        app.insert("G", "User_x", "unreported", 0);
        app.sql.run("delete from respite_edits");
        assert_eq!(table.get(name), Entry::ABSENT, "the rows were read again");

        app.sql.run(r#"update "Sessions" set "Value" = '1'"#);
        if taken {
            table.take_edits();
        }
        assert_eq!(table.get(name).members, hash(&[("User_x", "1")]).members);
        table.put(name, Entry::ABSENT);
    }
}

fn its_login_survives_a_field_named_like_its_own(dialect: Dialect) {
    let (mut table, mut app) = guest(dialect);
    app.insert("OLD", "User_x", "theirs", 0);
    table.put("OLD", hash(&[("User_x", "ours")]));
    table.rename("OLD", "NEW");
    app.sql.run(LOGIN);
    table.take_edits();
    assert_eq!(app.rows(), ["NEW|User_x||theirs"]);
    assert_eq!(table.get("NEW"), hash(&[("User_x", "ours")]));
}

fn its_licence_is_left_alone(dialect: Dialect) {
    let (mut table, mut app) = own(dialect);
    app.insert("@TrialLicense", "Key", "licence", 1000);
    assert_eq!(table.look().edits, []);
    for name in ["@TrialLicense", "@triallicense ", "@TrïalLicense"] {
        assert_eq!(table.get(name), Entry::ABSENT);
        table.put(name, hash(&[("Key", "forged"), ("Other", "forged")]));
        table.put(name, Entry::ABSENT);
    }
    table.sweep(0);
    assert_eq!(app.rows(), ["@TrialLicense|Key||licence"]);
}

fn missing_triggers_are_reported_and_restored(dialect: Dialect) {
    let (mut table, mut app) = own(dialect);
    table.put("G", hash(&[("A", "1"), ("B", "2")]));
    let on = if dialect == Dialect::Postgres { r#" on "Sessions""# } else { "" };
    let name = app.database.pick("delete", "delete", "note");
    let drop_trigger = format!("drop trigger respite_{name}{on}");
    app.sql.run(&format!(r#"{drop_trigger}; delete from "Sessions" where "Key" = 'A'"#));
    wait_until("the loss to show", || {
        let watched = table.lock().watched;
        let entry = table.load(&[(key("G"), Parts::NONE)]).remove(0).entry;
        table.unlock();
        assert!(watched || entry == hash(&[("B", "2")]));
        !watched
    });
    table.wait_for_triggers();

    // A gap that another connection has closed is reported all the same.
    app.sql.run(&drop_trigger);
    drop(Handle::on(table.source.clone()).unwrap());
    assert!(!table.look().watched);
    table.take_edits();
    app.sql.run(r#"delete from "Sessions""#);
    let locked = table.look();
    assert_eq!((locked.watched, locked.edits), (true, vec![(key("G"), bytes("B"))]));
}

fn its_locked_row_is_a_conflict(dialect: Dialect) {
    let (mut table, mut app) = guest(dialect);
    table.put("G", hash(&[("A", "1")]));
    app.sql.run(r#"begin; update "Sessions" set "Value" = '2'"#);
    assert_matches!(table.try_set("G", "A", Some(b"3")), Err(TableError::Conflict(_)));
    table.unlock();
    assert_eq!(table.look().state.as_deref(), Some("state 1"));
    app.sql.run("commit");
    table.set("G", "B", Some(b"3"));
    assert_eq!(table.get("G"), hash(&[("A", "2"), ("B", "3")]));
}

fn its_statements_survive_a_broken_journal(dialect: Dialect) {
    let (_table, mut app) = guest(dialect);
    app.database.sql_as(Account::Admin).run("drop table respite_edits");
    app.insert("OLD", "A", "1", 0);
    app.sql.run(LOGIN);
    assert_eq!(app.rows(), ["NEW|A||1"]);
}

fn its_log_gets_a_row(dialect: Dialect) {
    let (mut table, mut app) = guest(dialect);
    table.runtime.block_on(table.table.log(true, &"é".repeat(300))).unwrap();
    let (from, to) = (app.ago(1), app.ago(-1));
    let logged = app.sql.lines(&format!(
        r#"select "SysLogType", "ErrMessage" from "SysLogs" where "CreatedTime" between {from} and {to}"#
    ));
    assert_eq!(logged, [format!("50|{}", "é".repeat(256))]);

    let (mut table, _app) = own(dialect);
    assert_eq!(table.runtime.block_on(table.table.log(false, "nowhere to go")), Ok(()));
}

#[test]
fn its_truncate_is_reported_on_postgres() {
    let (mut table, app) = guest(Dialect::Postgres);
    table.put("G", hash(&[("A", "1")]));
    app.database.sql().run(r#"truncate "Sessions""#);
    assert_eq!(table.look().edits, [(key("G"), bytes("A"))]);
}
