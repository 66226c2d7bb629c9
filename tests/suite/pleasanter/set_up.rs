//! Installing beside the application, and living through its upgrades.

use super::{Application, Farm, guid};
use crate::support::{Account, Database, Dialect, Launch, scratch, wait_until};

crate::on_each_server! {
    without_the_rights_start_up_names_the_command,
    uninstall_leaves_what_install_found,
    the_printed_sql_is_all_that_a_dba_needs,
    the_parameter_files_are_enough,
    answers_stay_right_after_the_table_is_rebuilt,
    the_applications_sql_does_not_wait_for_a_dead_respite,
}

/// The tables, the triggers, and the columns and indexes of `Sessions`.
fn shape(database: &Database) -> [Vec<String>; 4] {
    let (mut sql, name) = (database.sql(), &database.name);
    let indexes = database.pick(
        "select indexname from pg_indexes where tablename = 'Sessions' and schemaname",
        "select index_name from information_schema.statistics
        where table_name = 'Sessions' and table_schema",
        "select name from sys.indexes where object_id = object_id('Sessions') and schema_name()",
    );
    let triggers = "select trigger_name from information_schema.triggers where trigger_schema";
    let triggers =
        database.pick(triggers, triggers, "select name from sys.triggers where schema_name()");
    let name = database.pick(&**name, name, "dbo");
    [
        "select table_name from information_schema.tables where table_schema",
        triggers,
        "select column_name from information_schema.columns
        where table_name = 'Sessions' and table_schema",
        indexes,
    ]
    .map(|query| sql.lines(&format!("{query} = '{name}'")))
}

fn sql_shows(app: &mut Application) {
    let id = guid();
    app.write(&id, "Language", "ja");
    app.write(&id, "Responsive", "true");
    assert_eq!(app.read(&id).len(), 2);
    app.remove(&id, "Responsive");
    app.cache.eventually(&format!("HGETALL {id}"), "['Language', 'ja']");
}

fn without_the_rights_start_up_names_the_command(dialect: Dialect) {
    let message = Farm::before_respite(dialect).launch().refusal();
    assert!(message.contains("respite install"), "{message}");
}

fn uninstall_leaves_what_install_found(dialect: Dialect) {
    let farm = Farm::before_respite(dialect);
    let mut app = farm.application();
    app.save_row("@1", "View", "users", "mine");
    let before = shape(&farm.database);
    farm.install();
    farm.install();
    let installed = shape(&farm.database);
    assert!(installed[0].len() > before[0].len() && !installed[1].is_empty(), "{installed:?}");
    assert_eq!(installed[2..], before[2..]);
    farm.run_as(farm.installer(), &["uninstall"]);
    assert_eq!(shape(&farm.database), before);
    app.save_row("@1", "View", "users", "still mine");
    assert_eq!(app.rows("@1"), ["View|users|still mine|"]);
}

fn the_printed_sql_is_all_that_a_dba_needs(dialect: Dialect) {
    let mut farm = Farm::before_respite(dialect);
    let before = shape(&farm.database);
    let user = farm.database.user(Account::User);
    let script = farm.run_as(Account::Owner, &["install", "--print", "--grant", &user]);
    assert_eq!(shape(&farm.database), before);
    farm.database.run_script(&script);
    farm.add(&farm.launch());
    sql_shows(&mut farm.application());
}

fn the_parameter_files_are_enough(dialect: Dialect) {
    let (mut farm, root) = (Farm::before_respite(dialect), scratch());
    let (database, password) = (&farm.database, Database::PASSWORD);
    let (host, port) = (database.server().address().ip(), database.server().address().port());
    let tls = database.pick("", "", ";Encrypt=False");
    let connection = |account| {
        format!(
            "Server={host};Port={port};Database=#ServiceName#;UID=#ServiceName#_{account};PWD={password}{tls}"
        )
    };
    let rds = serde_json::json!({
        "Dbms": database.pick("PostgreSQL", "MySQL", "SQLServer"),
        "OwnerConnectionString": connection("Owner"),
        "UserConnectionString": connection("User"),
    });
    let folder = root.path().join("App_Data/Parameters");
    std::fs::create_dir_all(&folder).unwrap();
    for (file, content) in [
        ("Rds", rds),
        ("Service", serde_json::json!({"Name": database.name})),
        ("Session", serde_json::json!({"RetentionPeriod": 120, "UseKeyValueStore": true})),
        (
            "Kvs",
            serde_json::json!({"ConnectionStringForSession": farm.redis.address().to_string()}),
        ),
    ] {
        let saved = format!("\u{feff}{content:#}").replace('\n', "\r\n");
        std::fs::write(folder.join(format!("{file}.json")), saved).unwrap();
    }
    let id = guid();
    farm.application().save_row(&id, "Language", "", "ja");

    let launch = Launch::new().set("pleasanter", root.path().display());
    let (status, printed) = launch.run(&["install"]);
    if dialect == Dialect::MySql {
        assert!(printed.to_lowercase().contains("trigger"), "{printed}");
        farm.install();
    } else {
        assert!(status.success(), "{printed}");
    }
    farm.add(&launch);
    let mut app = farm.application();
    assert!((6600..=7200).contains(&app.cache.integer(&format!("TTL {id}"))));
    sql_shows(&mut app);
}

/// As CodeDefiner does it: by copy and rename, which leaves the triggers behind.
fn rebuild_sessions(database: &Database) {
    database.create_sessions("Sessions_new");
    let swap = database.pick(
        r#"alter table "Sessions" rename to "Sessions_old";
        alter table "Sessions_new" rename to "Sessions""#,
        r#"rename table "Sessions" to "Sessions_old", "Sessions_new" to "Sessions""#,
        "exec sp_rename 'dbo.Sessions', 'Sessions_old', 'OBJECT';
        exec sp_rename 'dbo.Sessions_new', 'Sessions', 'OBJECT'",
    );
    let mut owner = database.sql_as(Account::Owner);
    owner.run(r#"insert into "Sessions_new" select * from "Sessions""#);
    database.sql().run(swap);
}

fn answers_stay_right_after_the_table_is_rebuilt(dialect: Dialect) {
    let mut farm = Farm::start(dialect);
    let mut app = farm.application();
    let (stays, leaves) = (app.arrive(), app.arrive());
    assert!(app.read(&leaves.ticket).contains_key("AuthenticationTicket"));
    rebuild_sessions(&farm.database);
    app.remove(&leaves.ticket, "AuthenticationTicket");
    app.cache.eventually(&format!("EXISTS {}", leaves.ticket), "0");
    sql_shows(&mut app);
    wait_until("a word about the triggers", || farm.instances[0].log().contains("trigger"));

    farm.install();
    farm.wait_for_mode("redis");
    farm.in_each_state(|_, app| {
        assert!(app.request_page(&stays).is_some() && app.request_page(&leaves).is_none());
        sql_shows(app);
    });
}

fn the_applications_sql_does_not_wait_for_a_dead_respite(dialect: Dialect) {
    let mut farm = Farm::start(dialect);
    let mut app = farm.application();
    let login = app.arrive();
    farm.instances[0].kill();
    app.remove(&login.ticket, "AuthenticationTicket");
    farm.instances[0].restart();
    farm.application().cache.eventually(&format!("EXISTS {}", login.ticket), "0");

    // Nor does it fail once someone has dropped the tables that the triggers write to.
    farm.instances[0].kill();
    let [tables, ..] = shape(&farm.database);
    for table in tables.iter().filter(|table| !["Sessions", "SysLogs"].contains(&table.as_str())) {
        farm.database.sql().run(&format!(r#"drop table "{table}" cascade"#));
    }
    app.save_row(&login.session, "Language", "", "en");
    app.save_row(&login.session, "View", "users", "new");
    app.abandon(&login.session);
    assert!(app.rows(&login.session).is_empty());
}

#[test]
fn the_table_is_found_in_the_public_schema() {
    let mut farm = Farm::before_respite(Dialect::Postgres);
    farm.database.sql().run(&format!(
        r#"alter table "Sessions" set schema public; drop schema "{}" cascade"#,
        farm.database.name
    ));
    farm.install();
    farm.add(&farm.launch());
    farm.in_each_state(|_, app| sql_shows(app));
}

#[test]
fn without_triggers_the_table_serves() {
    let farm = Farm::before_respite(Dialect::MySql);
    let respite = farm.launch().set("database", farm.database.url_as(Account::Owner)).start();
    sql_shows(&mut Application::new(respite.client(), &farm.database));
    assert_eq!(respite.info("mode").unwrap(), "table");
    wait_until("a word about the triggers", || respite.log().contains("trigger"));
}
