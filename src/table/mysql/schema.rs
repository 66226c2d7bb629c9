//! MySQL's tables and triggers.

use super::MySql;
use crate::table::link::FORMAT;
use crate::table::server::{OWN_TABLES, Schema, Target, quote};

const FACTS: &str = "SELECT
    CONCAT(IF(VERSION() LIKE '%MariaDB%', 'MariaDB ', 'MySQL '), SUBSTRING_INDEX(VERSION(), '-', 1)),
    DATABASE(), IF(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone),
    TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), NOW()),
    TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)),
    count(IF(LOWER(table_name) = 'sessions', 1, NULL)),
    count(IF(LOWER(table_name) = 'syslogs', 1, NULL)),
    count(IF(table_name = 'respite_store', 1, NULL)),
    count(IF(table_name IN
        ('respite_store', 'respite_keys', 'respite_members', 'respite_edits'), 1, NULL))
    FROM information_schema.tables WHERE table_schema = DATABASE()";

const TABLES: [&str; 4] = [
    "Sessions (
    SessionGuid varchar(32) NOT NULL,
    `Key` varchar(256) NOT NULL,
    Page varchar(32) NOT NULL,
    Value longtext NOT NULL,
    ReadOnce tinyint(1),
    UserArea tinyint(1),
    Ver int NOT NULL DEFAULT 1,
    Comments longtext,
    Creator int NOT NULL,
    Updator int NOT NULL,
    CreatedTime datetime(3) NOT NULL DEFAULT current_timestamp(3),
    UpdatedTime datetime(3) NOT NULL DEFAULT current_timestamp(3),
    PRIMARY KEY (SessionGuid, `Key`, Page)
)",
    "respite_keys (
    id varbinary(17) PRIMARY KEY,
    name longblob NOT NULL,
    version bigint NOT NULL,
    kind int NOT NULL,
    deadline bigint,
    len bigint NOT NULL,
    head bigint NOT NULL,
    field_deadlines longblob NOT NULL,
    field_format int NOT NULL,
    flags int NOT NULL,
    written bigint NOT NULL,
    stamped bigint,
    parked bigint,
    due bigint,
    tend bigint,
    buried bigint,
    INDEX version (version, id),
    INDEX due (due),
    INDEX tend (tend),
    INDEX buried (buried)
)",
    "respite_members (
    key_id varbinary(17),
    id varbinary(16),
    part int,
    name longblob NOT NULL,
    value longblob NOT NULL,
    PRIMARY KEY (key_id, id, part)
)",
    "respite_edits (
    id bigint AUTO_INCREMENT PRIMARY KEY,
    guid text,
    area int,
    name text,
    page text
)",
];

const EVENTS: [(&str, &[&str]); 3] =
    [("insert", &["NEW"]), ("update", &["OLD", "NEW"]), ("delete", &["OLD"])];

/// Only an account that may create triggers can see them, so a procedure looks with its rights.
const WATCHED: &str = "CREATE PROCEDURE IF NOT EXISTS respite_watched() SQL SECURITY DEFINER
    SELECT count(*) = 3 FROM information_schema.triggers
    WHERE event_object_schema = DATABASE() AND event_object_table = 'Sessions'
        AND trigger_name IN ('respite_insert', 'respite_update', 'respite_delete')";

fn drop_each() -> [String; 3] {
    EVENTS.map(|(event, _)| format!("DROP TRIGGER IF EXISTS respite_{event}"))
}

impl Schema for MySql {
    const QUOTE: char = '`';
    const FACTS: &str = FACTS;
    /// MySQL cannot take a `CREATE` back, but checks the right as it prepares one.
    const TRY_CREATE: &str = "PREPARE probe FROM 'CREATE TABLE respite_store (id int)'";

    fn tables() -> Vec<String> {
        let create = |table: &str| {
            format!(
                "CREATE TABLE IF NOT EXISTS {table} \
                 ENGINE InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci"
            )
        };
        let store = create(
            "respite_store (
    id int PRIMARY KEY CHECK (id = 1),
    format int NOT NULL,
    guest int NOT NULL,
    gaps bigint NOT NULL,
    state mediumtext NOT NULL
)",
        );
        let row = format!(
            "INSERT IGNORE INTO respite_store SELECT 1, {FORMAT}, count(*), 0, ''
    FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'Sessions'"
        );
        [store, row].into_iter().chain(TABLES.map(create)).collect()
    }

    fn triggers() -> Vec<String> {
        let edit = |row: &&str| {
            let area = format!("({row}.ReadOnce IS TRUE) + 2 * ({row}.UserArea IS TRUE)");
            format!("\n            ({row}.SessionGuid, {area}, {row}.`Key`, {row}.Page)")
        };
        let create = EVENTS.map(|(event, rows)| {
            format!(
                "CREATE TRIGGER respite_{event} AFTER {} ON Sessions FOR EACH ROW
BEGIN
    DECLARE CONTINUE HANDLER FOR SQLEXCEPTION BEGIN END;
    IF @respite_own IS NULL THEN
        INSERT INTO respite_edits (guid, area, name, page) VALUES{};
    END IF;
END",
                event.to_uppercase(),
                rows.iter().map(edit).collect::<Vec<_>>().join(",")
            )
        });
        let rest = [WATCHED, "UPDATE respite_store SET gaps = gaps + 1 WHERE state <> ''"];
        drop_each().into_iter().chain(create).chain(rest.map(String::from)).collect()
    }

    fn grants(grantee: &str) -> [Vec<String>; 2] {
        let (user, host) = grantee.rsplit_once('@').unwrap_or((grantee, "%"));
        let to = format!("TO {}@{}", quote(user, '`'), quote(host, '`'));
        let tables = OWN_TABLES.iter().map(|(table, _)| *table).chain(["Sessions"]);
        [
            tables
                .map(|name| format!("GRANT SELECT, INSERT, UPDATE, DELETE ON {name} {to}"))
                .collect(),
            vec![format!("GRANT EXECUTE ON PROCEDURE respite_watched {to}")],
        ]
    }

    fn drop_triggers() -> Vec<String> {
        [&drop_each()[..], &["DROP PROCEDURE IF EXISTS respite_watched".into()]].concat()
    }

    fn script(target: &Target, statements: &[String]) -> String {
        let end = |statement: &String| match statement.contains(';') {
            true => format!("DELIMITER //\n{statement}//\nDELIMITER ;\n"),
            false => format!("{statement};\n"),
        };
        let statements: String = statements.iter().map(end).collect();
        format!("USE {};\n{statements}", quote(&target.server.database, '`'))
    }
}
