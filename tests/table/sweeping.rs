//! Cleaning up.

use respite::engine::{Entry, Kind, Parts};

use crate::fixture::*;
use crate::support::Dialect;

everywhere!(expired_keys_become_tombstones, rows_without_a_key_expire, live_rows_are_restamped);

fn expired_keys_become_tombstones(dialect: Dialect) {
    let (mut table, mut app) = own(dialect);
    let soon = table.now() + HOUR;
    let expiring = until(soon, hash(&[("A", "1"), ("B", "\0")]));
    table.put_all(&Vec::from_iter((0..10).map(|n| (key(format!("G{n}")), expiring.clone()))));
    table.put("string", until(soon, Entry::whole(Kind::String, [(bytes(""), bytes("1"))])));
    table.put("live", hash(&[("A", "1")]));
    app.age(&mut table, 30);

    let swept = table.sweep(0);
    assert_eq!((swept.cleaned, swept.forgotten), (21, 0));
    assert_eq!((app.rows(), app.count("respite_members")), (vec!["live|A||1".into()], 0));
    let tombstone = table.read(&key("G3"), Parts::NONE);
    assert_eq!((tombstone.version, tombstone.entry), (1, Entry::ABSENT));

    assert_eq!(table.sweep(2).forgotten, 1);
    assert_eq!(app.count("respite_keys"), 2);
    assert_eq!(table.sweep(2).cleaned, 0);
}

fn rows_without_a_key_expire(dialect: Dialect) {
    let (mut table, mut app) = guest(dialect);
    for number in 0..10 {
        app.insert(&format!("G{number}"), "A", "1", 25);
        app.insert(&format!("G{number}"), "User_x", "1", if number == 4 { 23 } else { 25 });
    }
    app.insert("@7", "View", "1", 1000);
    app.sql.run("delete from respite_edits");
    assert_eq!(table.sweep(0).cleaned, 18);
    assert_eq!(app.rows(), ["@7|View||1", "G4|A||1", "G4|User_x||1"]);
    assert_eq!((app.count("respite_keys"), app.count("respite_edits")), (0, 0));
}

fn live_rows_are_restamped(dialect: Dialect) {
    let (mut table, mut app) = guest(dialect);
    let (fields, deadline) = (hash(&[("A", "1"), ("B", "2")]), table.now() + 100 * HOUR);
    table.put("G", until(deadline, fields.clone()));
    table.put("permanent", fields.clone());
    table.put("@7", fields);
    app.age(&mut table, 13);
    table.set("G", "B", Some(b"3"));
    let before = table.read(&key("G"), Parts::All);

    table.sweep(0);
    let old =
        format!(r#"select "SessionGuid" from "Sessions" where "UpdatedTime" < {}"#, app.ago(1));
    assert_eq!(app.sql.lines(&old), ["@7", "@7"]);
    let after = table.read(&key("G"), Parts::All);
    assert_eq!((after.entry, after.version, after.edited), (before.entry, before.version, false));
    assert_eq!(table.sweep(0).cleaned, 0);
}
