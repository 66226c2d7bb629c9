//! Installing, removing and inspecting.

use std::assert_matches;

use respite::settings::Settings;
use respite::table::TableError;
use respite::table::setup::{inspect, install, install_script, uninstall, uninstall_script};

use crate::fixture::*;
use crate::support::{Account, Database, Dialect, wait_until};

everywhere!(a_newer_format_is_refused, uninstalling_leaves_the_rows, the_time_zone_can_be_given);

on_servers!(
    a_restricted_account_is_told_to_install,
    a_rebuilt_table_is_unwatched,
    the_scripts_work
);

fn a_newer_format_is_refused(dialect: Dialect) {
    let (mut table, mut app) = own(dialect);
    app.sql.run("update respite_store set format = 2");
    assert_matches!(table.try_lock(), Err(TableError::Refused(_)));
    drop(table);
    app.sql.run("drop table respite_edits");
    let settings = settings(&app.database.url());
    assert_matches!(Handle::open(&settings).err(), Some(TableError::Refused(_)));
    assert_matches!(runtime().block_on(install(&settings, None)), Err(TableError::Refused(_)));
    assert!(app.sql.try_run("select * from respite_edits").is_err());
}

fn uninstalling_leaves_the_rows(dialect: Dialect) {
    let (mut table, mut app) = own(dialect);
    table.put("G", hash(&[("A", "1")]));
    drop(table);
    let settings = settings(&app.database.url());
    runtime().block_on(uninstall(&settings)).unwrap();
    let facts = runtime().block_on(inspect(&settings)).unwrap();
    assert_eq!((facts.sessions, facts.format, facts.triggers), (true, None, false));
    app.insert("G", "B", "2", 0);
    assert_eq!(app.rows(), ["G|A||1", "G|B||2"]);
}

fn the_time_zone_can_be_given(dialect: Dialect) {
    let database = Database::new(dialect);
    let settings = Settings { time_zone: Some("Etc/GMT+5".into()), ..settings(&database.url()) };
    let mut table = Handle::open(&settings).unwrap();
    table.put("G", hash(&[("A", "1")]));
    let mut app = Application { sql: database.sql(), database };
    let behind = 5 + app.database.hours_ahead();
    let (from, to) = (app.ago(behind + 1), app.ago(behind - 1));
    assert_eq!(app.count(&format!(r#""Sessions" where "UpdatedTime" between {from} and {to}"#)), 1);
}

fn a_restricted_account_is_told_to_install(dialect: Dialect) {
    let database = Database::pleasanter(dialect);
    let user = settings(&database.url_as(Account::User));
    let error = Handle::open(&user).err().unwrap();
    assert!(
        matches!(&error, TableError::Refused(why) if why.contains("respite install")),
        "{error}"
    );

    // On MySQL the owner may not create triggers, and installs all the rest.
    let (owner, grantee) = (settings(&database.url()), database.user(Account::User));
    let triggers = dialect != Dialect::MySql;
    assert_eq!(runtime().block_on(install(&owner, Some(&grantee))).is_ok(), triggers);
    let mut table = Handle::open(&user).unwrap();
    assert_eq!(table.look().watched, triggers);
    table.put("G", hash(&[("A", "1")]));

    let facts = runtime().block_on(inspect(&user)).unwrap();
    assert_eq!(
        (facts.schema.to_lowercase(), facts.utc_offset_seconds),
        (database.name.to_lowercase(), database.hours_ahead() * 3600)
    );
    assert_eq!((facts.guest, facts.syslogs, facts.format), (true, true, Some(1)));
    assert_eq!((facts.triggers, facts.missing_rights), (triggers, vec![]));

    let all = format!(r#""{}".*"#, database.name);
    let scope = database.pick(r#""Sessions""#, &all, r#""Sessions""#);
    let revoke = |scope: &str| format!(r#"revoke delete on {scope} from "{grantee}""#);
    database.sql().run(&[revoke(scope), revoke(r#""Sessions""#)].join(";"));
    assert_eq!(runtime().block_on(inspect(&user)).unwrap().missing_rights, ["DELETE on Sessions"]);
    assert_matches!(Handle::open(&user).err(), Some(TableError::Refused(_)));
    runtime().block_on(uninstall(&owner)).unwrap();
}

fn a_rebuilt_table_is_unwatched(dialect: Dialect) {
    let (mut table, mut app) = guest(dialect);
    table.put("G", hash(&[("A", "1")]));
    let (user, admin) = (Account::User, settings(&app.database.url_as(Account::Admin)));
    app.database.create_sessions("Rebuilt");
    let rename = |from: &str, to: &str| {
        app.database.sql().run(&match dialect {
            Dialect::MsSql => format!("exec sp_rename 'dbo.{from}', '{to}', 'OBJECT'"),
            _ => format!(r#"alter table "{from}" rename to "{to}""#),
        })
    };
    rename("Sessions", "Before");
    assert_matches!(Handle::open(&admin).err(), Some(TableError::Failed(_)));
    rename("Rebuilt", "Sessions");

    wait_until("the loss to show", || !table.look().watched);
    app.insert("G", "B", "2", 0);
    assert_eq!(table.get("G"), hash(&[("B", "2")]));
    runtime().block_on(install(&admin, Some(&app.database.user(user)))).unwrap();
    table.wait_for_triggers();
    app.insert("G", "C", "3", 0);
    assert_eq!(table.look().edits, [(key("G"), bytes("C"))]);
}

fn the_scripts_work(dialect: Dialect) {
    let database = Database::pleasanter(dialect);
    let user = settings(&database.url_as(Account::User));
    // Delimiters are a matter for the command-line client.
    let run = |script: String| {
        let script = script.replace("DELIMITER //", "").replace("//\nDELIMITER ", "");
        database.sql().try_verbatim(&script).unwrap();
    };
    for _ in 0..2 {
        run(install_script(&user, Some(&database.user(Account::User))).unwrap());
    }
    assert!(Handle::open(&user).unwrap().look().watched);
    run(uninstall_script(&user).unwrap());
    let facts = runtime().block_on(inspect(&user)).unwrap();
    assert_eq!((facts.sessions, facts.format, facts.triggers), (true, None, false));
}
