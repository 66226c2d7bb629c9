//! SQL Server's tables and trigger.

use super::MsSql;
use super::sql::{area, micros};
use crate::table::link::FORMAT;
use crate::table::server::{OWN_TABLES, Schema, Target, quote};

#[rustfmt::skip]
const FACTS: &str = concat!(
    "SELECT CAST(N'SQL Server ' + CAST(SERVERPROPERTY('ProductVersion') AS nvarchar(64)) AS nvarchar(80)),
    DB_NAME(), CAST('local' AS nvarchar(8)), DATEPART(tzoffset, SYSDATETIMEOFFSET()) * 60, ", micros!(), ",
    COUNT(OBJECT_ID(N'dbo.Sessions')), COUNT(OBJECT_ID(N'dbo.SysLogs')),
    COUNT(OBJECT_ID(N'dbo.respite_store')),
    COUNT(OBJECT_ID(N'dbo.respite_store')) + COUNT(OBJECT_ID(N'dbo.respite_keys'))
        + COUNT(OBJECT_ID(N'dbo.respite_members')) + COUNT(OBJECT_ID(N'dbo.respite_edits'))"
);

pub const TRIGGERS: &str = "COUNT(*) FROM sys.triggers
    WHERE name = N'respite_note' AND parent_id = OBJECT_ID(N'dbo.Sessions') AND is_disabled = 0";

const STORE: &str = "id int PRIMARY KEY CHECK (id = 1),
    format int NOT NULL,
    guest int NOT NULL,
    gaps bigint NOT NULL,
    state nvarchar(max) NOT NULL,
    era bigint NOT NULL,
    beat bigint NOT NULL,
    busy bigint NOT NULL";

/// Each `varchar` holds bytes in hexadecimal.
const TABLES: [(&str, &str); 4] = [
    (
        "Sessions",
        "SessionGuid nvarchar(32) NOT NULL,
    [Key] nvarchar(256) NOT NULL,
    Page nvarchar(32) NOT NULL,
    Value nvarchar(max) NOT NULL,
    ReadOnce bit NULL,
    UserArea bit NULL,
    Ver int NOT NULL DEFAULT 1,
    Comments nvarchar(max) NULL,
    Creator int NOT NULL,
    Updator int NOT NULL,
    CreatedTime datetime NOT NULL DEFAULT GETDATE(),
    UpdatedTime datetime NOT NULL DEFAULT GETDATE(),
    PRIMARY KEY (SessionGuid, [Key], Page)",
    ),
    (
        "respite_keys",
        "id varchar(34) COLLATE Latin1_General_BIN2 PRIMARY KEY,
    name varchar(max) NOT NULL,
    version bigint NOT NULL,
    kind int NOT NULL,
    deadline bigint NULL,
    len bigint NOT NULL,
    head bigint NOT NULL,
    field_deadlines varchar(max) NOT NULL,
    field_format int NOT NULL,
    flags int NOT NULL,
    written bigint NOT NULL,
    stamped bigint NULL,
    parked bigint NULL,
    due bigint NULL,
    tend bigint NULL,
    buried bigint NULL",
    ),
    (
        "respite_members",
        "key_id varchar(34) COLLATE Latin1_General_BIN2 NOT NULL,
    id varchar(32) COLLATE Latin1_General_BIN2 NOT NULL,
    part int NOT NULL,
    name varchar(max) NOT NULL,
    value varchar(max) NOT NULL,
    PRIMARY KEY (key_id, id, part)",
    ),
    // A reader can skip the application's open transactions only if they lock rows, not pages.
    (
        "respite_edits",
        "id bigint IDENTITY PRIMARY KEY WITH (ALLOW_PAGE_LOCKS = OFF),
    guid nvarchar(64) NULL,
    area int NULL,
    name nvarchar(512) NULL,
    page nvarchar(64) NULL",
    ),
];

const DROP_TRIGGER: &str = "DROP TRIGGER IF EXISTS dbo.respite_note";

/// `NOCOUNT` keeps the trigger's rows out of the application's counts. `CATCH` cannot take the
/// error of a missing table, hence the test. Only an account with some right on it can see it.
#[rustfmt::skip]
const TRIGGER: &str = concat!(
    "CREATE TRIGGER dbo.respite_note ON dbo.Sessions AFTER INSERT, UPDATE, DELETE AS
BEGIN
    SET NOCOUNT ON;
    SET XACT_ABORT OFF;
    IF SESSION_CONTEXT(N'respite') IS NULL AND OBJECT_ID(N'dbo.respite_edits') IS NOT NULL
    BEGIN TRY
        INSERT INTO dbo.respite_edits (guid, area, name, page)
        SELECT SessionGuid, ", area!(), ", [Key], Page
        FROM (SELECT SessionGuid, ReadOnce, UserArea, [Key], Page FROM deleted
            UNION ALL SELECT SessionGuid, ReadOnce, UserArea, [Key], Page FROM inserted) AS s;
    END TRY
    BEGIN CATCH
        RETURN;
    END CATCH
END"
);

fn atomically(statements: impl IntoIterator<Item = String>) -> Vec<String> {
    ["BEGIN TRANSACTION".into()].into_iter().chain(statements).chain(["COMMIT".into()]).collect()
}

/// Brackets mean a name whatever `QUOTED_IDENTIFIER` is.
fn bracket(name: &str) -> String {
    format!("[{}]", name.replace(']', "]]"))
}

impl Schema for MsSql {
    const QUOTE: char = '"';
    const FACTS: &str = FACTS;
    const TRY_CREATE: &str = "BEGIN TRANSACTION; CREATE TABLE dbo.respite_probe (id int); ROLLBACK";

    fn tables() -> Vec<String> {
        let create = |(table, columns): (&str, &str)| {
            let mut statements = vec![format!("CREATE TABLE dbo.{table} (\n    {columns}\n)")];
            if table == "respite_keys" {
                let indexed = ["version", "due", "tend", "buried"];
                let index =
                    |column| format!("CREATE INDEX by_{column} ON dbo.{table} ({column}, id)");
                statements.extend(indexed.map(index));
            }
            format!("IF OBJECT_ID(N'dbo.{table}') IS NULL BEGIN\n{};\nEND", statements.join(";\n"))
        };
        let row = format!(
            "IF NOT EXISTS (SELECT 1 FROM dbo.respite_store) INSERT INTO dbo.respite_store
    SELECT 1, {FORMAT}, COUNT(OBJECT_ID(N'dbo.Sessions')), 0, N'', 0, 0, 0"
        );
        atomically([create(("respite_store", STORE)), row].into_iter().chain(TABLES.map(create)))
    }

    fn triggers() -> Vec<String> {
        atomically([
            "UPDATE dbo.respite_store SET gaps = gaps + 1 WHERE state <> N''".into(),
            "GRANT SELECT (id) ON dbo.respite_edits TO public".into(),
            DROP_TRIGGER.into(),
            // A trigger needs a batch of its own.
            format!("EXEC (N{})", quote(TRIGGER, '\'')),
        ])
    }

    fn grants(grantee: &str) -> [Vec<String>; 2] {
        let tables = OWN_TABLES.iter().map(|(table, _)| *table).chain(["Sessions"]);
        let to = bracket(grantee);
        let grant = |name| format!("GRANT SELECT, INSERT, UPDATE, DELETE ON dbo.{name} TO {to}");
        [tables.map(grant).collect(), Vec::new()]
    }

    fn drop_triggers() -> Vec<String> {
        vec![DROP_TRIGGER.into()]
    }

    /// An identity column takes no value.
    fn copy_rows(table: &str, column: &str) -> String {
        format!("INSERT INTO {table} ({column}) SELECT {column} FROM {table}")
    }

    fn script(target: &Target, statements: &[String]) -> String {
        let database = bracket(&target.server.database);
        format!("USE {database};\nSET XACT_ABORT ON;\n{};\n", statements.join(";\n"))
    }
}
