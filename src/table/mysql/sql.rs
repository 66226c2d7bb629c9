//! MySQL's statements. `?n` is cell `n` of a row that goes in.

use std::sync::LazyLock;

use crate::table::key_row::COLUMNS;
use crate::table::link::{DUE_AT_ONCE, EDITS_AT_ONCE, Op};

/// `head`, then `each` for every row with `between` between them, then `tail`.
/// The parameters of `head` and `tail` come from the first row.
#[derive(Debug, Clone, Copy)]
pub struct Statement {
    pub head: &'static str,
    pub each: &'static str,
    pub between: &'static str,
    pub tail: &'static str,
}

const fn once(head: &'static str) -> Statement {
    Statement { head, each: "", between: "", tail: "" }
}

const fn any(head: &'static str, each: &'static str) -> Statement {
    Statement { head, each, between: " OR ", tail: "" }
}

const fn list(head: &'static str, each: &'static str, tail: &'static str) -> Statement {
    Statement { head, each, between: ", ", tail }
}

macro_rules! area {
    () => {
        "((ReadOnce IS TRUE) + 2 * (UserArea IS TRUE))"
    };
}

macro_rules! millis {
    ($time:literal) => {
        concat!("TIMESTAMPDIFF(MICROSECOND, '1970-01-01', ", $time, ") DIV 1000")
    };
}

macro_rules! time {
    ($millis:literal) => {
        concat!("TIMESTAMP '1970-01-01 00:00:00.000' + INTERVAL ", $millis, " * 1000 MICROSECOND")
    };
}

/// The first comparison uses the index, the second is blind to the collation.
#[rustfmt::skip]
macro_rules! exactly {
    ($column:literal, $value:literal) => {
        concat!($column, " = ", $value, " AND CAST(", $column, " AS BINARY) = CAST(", $value, " AS BINARY)")
    };
}

macro_rules! home {
    () => {
        concat!(exactly!("SessionGuid", "?1"), " AND ", area!(), " = ?2")
    };
}

#[rustfmt::skip]
macro_rules! same_row {
    () => {
        concat!(
            exactly!("SessionGuid", "VALUES(SessionGuid)"), " AND ",
            exactly!("`Key`", "VALUES(`Key`)"), " AND ", exactly!("Page", "VALUES(Page)"),
            " AND ", area!(), " = VALUES(ReadOnce) + 2 * VALUES(UserArea)"
        )
    };
}

#[rustfmt::skip]
macro_rules! rows {
    () => {
        concat!(
            "SELECT SessionGuid, ", area!(), ", `Key`, Page, Value, ", millis!("CreatedTime"), ", ",
            millis!("UpdatedTime"), " FROM Sessions FORCE INDEX (PRIMARY) WHERE "
        )
    };
}

const ROW: &str =
    concat!(home!(), " AND ", exactly!("`Key`", "?3"), " AND ", exactly!("Page", "?4"));
const DELETE_ROWS: &str = "DELETE Sessions FROM Sessions FORCE INDEX (PRIMARY) WHERE ";
const MEMBERS: &str =
    "SELECT key_id, id, part, name, value FROM respite_members FORCE INDEX (PRIMARY) WHERE ";
const DELETE_MEMBERS: &str =
    "DELETE respite_members FROM respite_members FORCE INDEX (PRIMARY) WHERE ";

/// The rows whose primary keys are equal by collation. A list is several times quicker than `OR`.
const fn seated(head: &'static str) -> Statement {
    list(head, "(?1, ?3, ?4)", ")")
}

/// The rows that have the primary keys of those of [`Op::PutRows`].
pub const SEATED: Statement = seated(concat!(
    "SELECT SessionGuid, ",
    area!(),
    ", `Key`, Page FROM Sessions FORCE INDEX (PRIMARY) WHERE (SessionGuid, `Key`, Page) IN ("
));

/// Locks the rows of `Sessions` that a statement will change, or fails at once.
pub fn claim(op: Op) -> Option<Statement> {
    const COUNT: &str = "SELECT count(*) FROM Sessions FORCE INDEX (PRIMARY) WHERE ";
    match op {
        Op::PutRows | Op::DropRows => Some(Statement { tail: ") FOR UPDATE NOWAIT", ..SEATED }),
        Op::WipeRows | Op::Restamp => {
            Some(Statement { tail: " FOR UPDATE NOWAIT", ..any(COUNT, home!()) })
        }
        _ => None,
    }
}

static KEYS: LazyLock<[String; 4]> = LazyLock::new(|| {
    let columns = COLUMNS.join(", ");
    let cells: Vec<_> = (1..=COLUMNS.len()).map(|place| format!("?{place}")).collect();
    let updates: Vec<_> = COLUMNS[2..].iter().map(|c| format!("{c} = VALUES({c})")).collect();
    [
        format!("SELECT {columns} FROM respite_keys FORCE INDEX (PRIMARY) WHERE id IN ("),
        format!("INSERT INTO respite_keys ({columns}) VALUES "),
        format!("({})", cells.join(", ")),
        format!(" ON DUPLICATE KEY UPDATE {}", updates.join(", ")),
    ]
});

#[rustfmt::skip]
pub fn statement(op: Op) -> Statement {
    match op {
        Op::Keys => list(&KEYS[0], "?1", ")"),
        Op::Rows => any(rows!(), home!()),
        Op::NamedRows => seated(concat!(rows!(), "(SessionGuid, `Key`, Page) IN (")),
        Op::Newest => list(
            concat!(
                "SELECT CAST(SessionGuid AS BINARY), ", millis!("max(UpdatedTime)"),
                " FROM Sessions FORCE INDEX (PRIMARY) WHERE SessionGuid IN ("
            ),
            "?1",
            ") GROUP BY 1",
        ),
        Op::Members => any(MEMBERS, "key_id = ?1"),
        Op::NamedMembers => any(MEMBERS, "key_id = ?1 AND id = ?2"),
        Op::Lowest =>
            once("SELECT name, value FROM respite_members WHERE key_id = ?1 ORDER BY id LIMIT ?2"),
        Op::Highest =>
            once("SELECT name, value FROM respite_members WHERE key_id = ?1 ORDER BY id DESC LIMIT ?2"),
        Op::Journal => once(
            "SELECT id, name, version FROM respite_keys FORCE INDEX (version)
             WHERE version > ?1 OR version = ?1 AND id > ?2 ORDER BY version, id LIMIT ?3"
        ),
        Op::Names => once(
            "SELECT id, name, version, kind, deadline FROM respite_keys FORCE INDEX (PRIMARY)
             WHERE id >= ?1 AND id < ?2 ORDER BY id LIMIT ?3"
        ),
        Op::Walk => once(concat!(
            "SELECT max(SessionGuid), ", area!(), " AS area, ", millis!("max(UpdatedTime)"), "
             FROM (SELECT DISTINCT guid FROM (SELECT SessionGuid AS guid FROM Sessions
                 WHERE SessionGuid > ?1 ORDER BY SessionGuid LIMIT ?2) AS next_rows) AS guids
             STRAIGHT_JOIN Sessions FORCE INDEX (PRIMARY) ON SessionGuid = guid
             GROUP BY CAST(SessionGuid AS BINARY), area ORDER BY 1"
        )),
        Op::Tend => once(
            "SELECT id, name, len FROM respite_keys FORCE INDEX (tend)
             WHERE tend < ?1 ORDER BY tend LIMIT ?2"
        ),
        Op::Buried => once(
            "SELECT id, version FROM respite_keys FORCE INDEX (buried)
             WHERE buried < ?1 ORDER BY buried LIMIT ?2"
        ),
        Op::WipeRows => any(DELETE_ROWS, concat!(home!(), " AND ", millis!("UpdatedTime"), " <= ?3")),
        Op::DropRows => any(DELETE_ROWS, ROW),
        Op::Restamp => any(
            concat!("UPDATE Sessions FORCE INDEX (PRIMARY) SET UpdatedTime = ", time!("?3"), " WHERE "),
            home!(),
        ),
        Op::WipeMembers => any(DELETE_MEMBERS, "key_id = ?1"),
        Op::DropMembers => any(DELETE_MEMBERS, "key_id = ?1 AND id = ?2"),
        Op::DropKeys =>
            list("DELETE respite_keys FROM respite_keys FORCE INDEX (PRIMARY) WHERE id IN (", "?1", ")"),
        Op::DropEdits =>
            list("DELETE respite_edits FROM respite_edits FORCE INDEX (PRIMARY) WHERE id IN (", "?1", ")"),
        Op::PutRows => list(
            "INSERT INTO Sessions (SessionGuid, `Key`, Page, Value, ReadOnce, UserArea,
                 Creator, Updator, CreatedTime, UpdatedTime) VALUES ",
            concat!("(?1, ?3, ?4, ?5, ?2 & 1, ?2 >> 1, 0, 0, ", time!("?6"), ", ", time!("?6"), ")"),
            concat!(
                " ON DUPLICATE KEY UPDATE Value = IF(", same_row!(), ", VALUES(Value), Value),
                 UpdatedTime = IF(", same_row!(), ", VALUES(UpdatedTime), UpdatedTime)"
            ),
        ),
        Op::PutMembers => list(
            "INSERT INTO respite_members (key_id, id, part, name, value) VALUES ",
            "(?1, ?2, ?3, ?4, ?5)",
            " ON DUPLICATE KEY UPDATE value = VALUES(value)",
        ),
        Op::PutKeys => list(&KEYS[1], &KEYS[2], &KEYS[3]),
        Op::PutState => once("UPDATE respite_store SET state = ?1, gaps = gaps - ?2 WHERE id = 1"),
        Op::Log => once(concat!(
            "INSERT INTO SysLogs (SysLogType, MachineName, ServiceName, Application, ErrMessage,
                 Creator, Updator, CreatedTime, UpdatedTime)
             VALUES (?1, ?2, ?3, 'respite', ?4, 0, 0, ", time!("?5"), ", ", time!("?5"), ")"
        )),
    }
}

/// The parts of an opening but the triggers, each row after its part's number.
pub fn opening() -> String {
    format!(
        "SELECT 0, TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)),
             TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), NOW()) * 1000;
         SELECT 1, format, gaps, state FROM respite_store WHERE id = 1;
         SELECT 3, id, guid, area, name, page FROM respite_edits
             ORDER BY id DESC LIMIT {EDITS_AT_ONCE};
         SELECT 4, id, name, due FROM respite_keys FORCE INDEX (due)
             WHERE due IS NOT NULL AND (deadline IS NULL OR deadline >= {})
             ORDER BY due LIMIT {DUE_AT_ONCE}",
        millis!("UTC_TIMESTAMP(3)")
    )
}
