//! SQL Server's statements. `?0` is the table `w` of the rows that go in. A statement that takes
//! one row has its cell `n` as `?n`.

use std::sync::LazyLock;

use crate::table::key_row::COLUMNS;
use crate::table::link::{DUE_AT_ONCE, EDITS_AT_ONCE, Op};

#[derive(Debug, Clone, Copy)]
pub struct Statement {
    /// The names of the columns of `w`.
    pub columns: &'static [&'static str],
    pub sql: &'static str,
}

macro_rules! area {
    () => {
        "(ISNULL(CAST(s.ReadOnce AS int), 0) + 2 * ISNULL(CAST(s.UserArea AS int), 0))"
    };
}

macro_rules! micros {
    () => {
        "DATEDIFF_BIG(microsecond, CAST('19700101' AS datetime2), SYSUTCDATETIME())"
    };
}

pub(super) use {area, micros};

macro_rules! millis {
    ($time:literal) => {
        concat!("DATEDIFF_BIG(millisecond, CAST('19700101' AS datetime), ", $time, ")")
    };
}

/// `datetime` rounds to 1/300 s, and a row rounded up would pass for a later one of the
/// application's. Whole hundredths are exact.
#[rustfmt::skip]
macro_rules! time {
    ($millis:literal) => {
        concat!(
            "DATEADD(millisecond, CAST(", $millis, " % 60000 / 10 * 10 AS int), ",
            "DATEADD(minute, CAST(", $millis, " / 60000 AS int), CAST('19700101' AS datetime)))"
        )
    };
}

/// The first comparison uses the index. The others see what it overlooks: case and padding.
#[rustfmt::skip]
macro_rules! exactly {
    ($column:literal, $value:literal) => {
        concat!(
            $column, " = ", $value, " AND ", $column, " = ", $value, " COLLATE Latin1_General_BIN2",
            " AND DATALENGTH(", $column, ") = DATALENGTH(", $value, ")"
        )
    };
}

/// Compares an id in `table` with that in `w`.
macro_rules! same {
    ($table:literal, $id:literal) => {
        concat!($table, ".", $id, " = w.", $id, " COLLATE Latin1_General_BIN2")
    };
}

macro_rules! home {
    () => {
        concat!(" ON ", exactly!("s.SessionGuid", "w.guid"), " AND ", area!(), " = w.area")
    };
}

#[rustfmt::skip]
macro_rules! seat {
    () => {
        concat!(home!(), " AND ", exactly!("s.[Key]", "w.label"), " AND ", exactly!("s.Page", "w.page"))
    };
}

/// Makes a join a lookup for each row that goes in, whatever the statistics say.
macro_rules! lookup {
    ($($piece:expr),+) => {
        concat!($($piece),+, " OPTION (LOOP JOIN, FORCE ORDER)")
    };
}

#[rustfmt::skip]
macro_rules! rows {
    ($on:expr) => {
        lookup!(
            "SELECT w.guid, w.area, s.[Key], s.Page, s.Value, ", millis!("s.CreatedTime"), ", ",
            millis!("s.UpdatedTime"), " FROM ?0 JOIN dbo.Sessions AS s", $on
        )
    };
}

macro_rules! members {
    ($verb:literal $(, $and:expr)*) => {
        lookup!($verb, " FROM ?0 JOIN dbo.respite_members AS m ON ", same!("m", "key_id") $(, " AND ", $and)*)
    };
}

const SEAT: &[&str] = &["guid", "area", "label", "page"];
const ROW: &[&str] = &["guid", "area", "label", "page", "content", "stamp"];

pub fn column_type(column: &str) -> &'static str {
    match column {
        "guid" | "page" => "nvarchar(64)",
        "label" => "nvarchar(512)",
        "content" => "nvarchar(max)",
        "id" | "key_id" => "varchar(34)",
        "name" | "value" | "field_deadlines" => "varchar(max)",
        _ => "bigint",
    }
}

/// The range locks of the update keep the application from inserting before the insert does.
/// Of new rows that the collation takes for one, only one is inserted.
#[rustfmt::skip]
const PUT_ROWS: &str = concat!(
    lookup!(
        "UPDATE s SET Value = w.content, UpdatedTime = ", time!("w.stamp"),
        " FROM ?0 JOIN dbo.Sessions AS s WITH (UPDLOCK, HOLDLOCK)", seat!()
    ),
    "; SET @written = @@ROWCOUNT;\n",
    lookup!(
        "INSERT INTO dbo.Sessions (SessionGuid, [Key], Page, Value, ReadOnce, UserArea,
             Creator, Updator, CreatedTime, UpdatedTime)
         SELECT guid, label, page, content, CAST(area % 2 AS bit), CAST(area / 2 AS bit), 0, 0, ",
             time!("stamp"), ", ", time!("stamp"), "
         FROM (SELECT w.*, ROW_NUMBER() OVER (PARTITION BY guid, label, page ORDER BY area) AS place
             FROM ?0) AS n
         WHERE place = 1 AND NOT EXISTS (SELECT 1 FROM dbo.Sessions AS s WITH (UPDLOCK, HOLDLOCK)
             WHERE s.SessionGuid = n.guid AND s.[Key] = n.label AND s.Page = n.page)"
    ),
    "; SET @written = @written + @@ROWCOUNT"
);

/// Takes the transaction back, and gives the rows of [`Op::PutRows`] that it had written.
#[rustfmt::skip]
pub const TAKE_BACK: &str = concat!(
    "DECLARE @seated TABLE (guid nvarchar(64), area int, label nvarchar(512), page nvarchar(64));\n",
    lookup!(
        "INSERT INTO @seated SELECT w.guid, w.area, w.label, w.page FROM ?0 JOIN dbo.Sessions AS s",
        seat!()
    ),
    "; ROLLBACK; SELECT guid, area, label, page FROM @seated"
);

#[rustfmt::skip]
const PUT_MEMBERS: &str = concat!(
    members!("UPDATE m SET value = w.value", same!("m", "id"), "m.part = w.part"), ";\n",
    lookup!(
        "INSERT INTO dbo.respite_members (key_id, id, part, name, value)
         SELECT w.* FROM ?0 WHERE NOT EXISTS (SELECT 1 FROM dbo.respite_members AS m
             WHERE ", same!("m", "key_id"), " AND ", same!("m", "id"), " AND m.part = w.part)"
    )
);

static KEYS: LazyLock<[String; 2]> = LazyLock::new(|| {
    const JOIN: &str = lookup!("FROM ?0 JOIN dbo.respite_keys AS k ON ", same!("k", "id"));
    const NEW: &str = lookup!(
        "FROM ?0 WHERE NOT EXISTS (SELECT 1 FROM dbo.respite_keys AS k WHERE ",
        same!("k", "id"),
        ")"
    );
    let updates: Vec<_> = COLUMNS[2..].iter().map(|c| format!("{c} = w.{c}")).collect();
    [
        format!("SELECT k.{} {JOIN}", COLUMNS.join(", k.")),
        format!(
            "UPDATE k SET {} {JOIN};\nINSERT INTO dbo.respite_keys ({}) SELECT w.* {NEW}",
            updates.join(", "),
            COLUMNS.join(", ")
        ),
    ]
});

#[rustfmt::skip]
pub fn statement(op: Op) -> Statement {
    let (columns, sql): (&[&str], &str) = match op {
        Op::Keys => (&["id"], &KEYS[0]),
        Op::Rows => (&["guid", "area"], rows!(home!())),
        Op::NamedRows => (SEAT, rows!(seat!())),
        Op::Newest => (&["guid"], lookup!(
            "SELECT w.guid, (SELECT ", millis!("MAX(s.UpdatedTime)"),
            " FROM dbo.Sessions AS s WHERE s.SessionGuid = w.guid) FROM ?0"
        )),
        Op::Members => (&["key_id"], members!("SELECT m.key_id, m.id, m.part, m.name, m.value")),
        Op::NamedMembers => (
            &["key_id", "id"],
            members!("SELECT m.key_id, m.id, m.part, m.name, m.value", same!("m", "id")),
        ),
        Op::Lowest => (&[],
            "SELECT TOP (?2) name, value FROM dbo.respite_members
             WHERE key_id = CAST(?1 AS varchar(34)) ORDER BY id"),
        Op::Highest => (&[],
            "SELECT TOP (?2) name, value FROM dbo.respite_members
             WHERE key_id = CAST(?1 AS varchar(34)) ORDER BY id DESC"),
        Op::Journal => (&[],
            "SELECT TOP (?3) id, name, version FROM dbo.respite_keys
             WHERE version >= ?1 AND (version > ?1 OR id > CAST(?2 AS varchar(34))) ORDER BY version, id"),
        Op::Names => (&[],
            "SELECT TOP (?3) id, name, version, kind, deadline FROM dbo.respite_keys
             WHERE id >= CAST(?1 AS varchar(34)) AND id < CAST(?2 AS varchar(34)) ORDER BY id"),
        Op::Walk => (&[], concat!(
            "SELECT guid, area, ", millis!("MAX(updated)"), " FROM (
                 SELECT s.SessionGuid AS guid, ", area!(), " AS area, s.UpdatedTime AS updated
                 FROM dbo.Sessions AS s WHERE s.SessionGuid > ?1 AND s.SessionGuid <=
                     (SELECT MAX(SessionGuid) FROM (SELECT TOP (?2) SessionGuid FROM dbo.Sessions
                      WHERE SessionGuid > ?1 ORDER BY SessionGuid) AS next_rows)) AS walked
             GROUP BY guid, guid COLLATE Latin1_General_BIN2, DATALENGTH(guid), area ORDER BY guid"
        )),
        Op::Tend => (&[],
            "SELECT TOP (?2) id, name, len FROM dbo.respite_keys WHERE tend < ?1 ORDER BY tend"),
        Op::Buried => (&[],
            "SELECT TOP (?2) id, version FROM dbo.respite_keys WHERE buried < ?1 ORDER BY buried"),
        Op::WipeRows => (&["guid", "area", "stamp"], lookup!(
            "DELETE s FROM ?0 JOIN dbo.Sessions AS s", home!(), " AND ", millis!("s.UpdatedTime"),
            " <= w.stamp"
        )),
        Op::DropRows => (SEAT, lookup!("DELETE s FROM ?0 JOIN dbo.Sessions AS s", seat!())),
        Op::Restamp => (&["guid", "area", "stamp"], lookup!(
            "UPDATE s SET UpdatedTime = ", time!("w.stamp"), " FROM ?0 JOIN dbo.Sessions AS s", home!()
        )),
        Op::WipeMembers => (&["key_id"], members!("DELETE m")),
        Op::DropMembers => (&["key_id", "id"], members!("DELETE m", same!("m", "id"))),
        Op::DropKeys => (&["id"], lookup!("DELETE k FROM ?0 JOIN dbo.respite_keys AS k ON ", same!("k", "id"))),
        Op::DropEdits =>
            (&["edit"], lookup!("DELETE e FROM ?0 JOIN dbo.respite_edits AS e ON e.id = w.edit")),
        Op::PutRows => (ROW, PUT_ROWS),
        Op::PutMembers => (&["key_id", "id", "part", "name", "value"], PUT_MEMBERS),
        Op::PutKeys => (&COLUMNS, &KEYS[1]),
        Op::PutState => (&[], "UPDATE dbo.respite_store SET state = ?1, gaps = gaps - ?2 WHERE id = 1"),
        Op::Log => (&[], concat!(
            "INSERT INTO dbo.SysLogs (SysLogType, MachineName, ServiceName, Application, ErrMessage,
                 Creator, Updator, CreatedTime, UpdatedTime)
             VALUES (?1, CAST(?2 AS nvarchar(64)), CAST(?3 AS nvarchar(64)), N'respite',
                 CAST(?4 AS nvarchar(256)), 0, 0, ", time!("?5"), ", ", time!("?5"), ")"
        )),
    };
    Statement { columns, sql }
}

/// The parts of an opening, each row after its part's number.
pub fn opening() -> String {
    format!(
        "SELECT 0, {now}, DATEPART(tzoffset, SYSDATETIMEOFFSET()) * 60000;
         SELECT 1, format, gaps, state FROM dbo.respite_store WHERE id = 1;
         SELECT 2, {triggers};
         SELECT TOP ({EDITS_AT_ONCE}) 3, id, guid, area, name, page
             FROM dbo.respite_edits WITH (READCOMMITTEDLOCK, READPAST) ORDER BY id DESC;
         SELECT TOP ({DUE_AT_ONCE}) 4, id, name, due FROM dbo.respite_keys
             WHERE due IS NOT NULL AND (deadline IS NULL OR deadline >= {now} / 1000) ORDER BY due",
        now = micros!(),
        triggers = super::schema::TRIGGERS,
    )
}
