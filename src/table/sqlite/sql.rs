//! SQLite's statements. Each runs once for every row that goes in.

use std::ops::Range;
use std::sync::LazyLock;

use crate::table::key_row::COLUMNS;
use crate::table::link::{DUE_AT_ONCE, EDITS_AT_ONCE, FORMAT, Op};

macro_rules! area {
    () => {
        "(coalesce(ReadOnce, 0) <> 0) + 2 * (coalesce(UserArea, 0) <> 0)"
    };
}

macro_rules! millis {
    ($time:literal) => {
        concat!("CAST(round(unixepoch(", $time, ", 'subsec') * 1000) AS INTEGER)")
    };
}

macro_rules! time {
    ($millis:literal) => {
        concat!("datetime(", $millis, " / 1000.0, 'unixepoch', 'subsec')")
    };
}

/// The rows of one hash. The first comparison finds them, the second is exact.
macro_rules! home {
    () => {
        concat!(
            " WHERE SessionGuid = ?1 AND SessionGuid = ?1 COLLATE BINARY AND ",
            area!(),
            " = ?2"
        )
    };
}

#[rustfmt::skip]
macro_rules! rows {
    () => {
        concat!(
            "SELECT SessionGuid, ", area!(), ", Key, Page, CAST(Value AS TEXT), ",
            millis!("CreatedTime"), ", ", millis!("UpdatedTime"), " FROM Sessions", home!()
        )
    };
}

static KEYS: LazyLock<String> =
    LazyLock::new(|| format!("SELECT {} FROM respite_keys WHERE id = ?1", COLUMNS.join(", ")));

static PUT_KEYS: LazyLock<String> = LazyLock::new(|| {
    let updates: Vec<_> = COLUMNS[2..].iter().map(|c| format!("{c} = excluded.{c}")).collect();
    format!(
        "INSERT INTO respite_keys ({}) VALUES ({}) ON CONFLICT (id) DO UPDATE SET {}",
        COLUMNS.join(", "),
        COLUMNS.map(|_| "?").join(", "),
        updates.join(", ")
    )
});

/// Tried before [`Op::PutKeys`], which writes to the index of every column that it names.
pub static RENEW_KEY: LazyLock<String> = LazyLock::new(|| {
    let each = |places: Range<usize>, sign: &str| -> Vec<_> {
        places.map(|at| format!("{} {sign} ?{}", COLUMNS[at], at + 1)).collect()
    };
    let indexed = COLUMNS.len() - 3;
    format!(
        "UPDATE respite_keys SET {} WHERE id = ?1 AND {}",
        each(2..indexed, "=").join(", "),
        each(indexed..COLUMNS.len(), "IS").join(" AND ")
    )
});

#[rustfmt::skip]
pub fn statement(op: Op) -> &'static str {
    match op {
        Op::Keys => &KEYS,
        Op::Rows => rows!(),
        Op::NamedRows => concat!(rows!(), " AND Key = ?3 AND Page = ?4"),
        Op::Newest => concat!(
            "SELECT ?1, max(", millis!("UpdatedTime"), ") FROM Sessions WHERE SessionGuid = ?1"
        ),
        Op::Members => "SELECT key_id, id, part, name, value FROM respite_members WHERE key_id = ?1",
        Op::NamedMembers =>
            "SELECT key_id, id, part, name, value FROM respite_members WHERE key_id = ?1 AND id = ?2",
        Op::Lowest =>
            "SELECT name, value FROM respite_members WHERE key_id = ?1 ORDER BY id LIMIT ?2",
        Op::Highest =>
            "SELECT name, value FROM respite_members WHERE key_id = ?1 ORDER BY id DESC LIMIT ?2",
        Op::Journal =>
            "SELECT id, name, version FROM respite_keys WHERE (version, id) > (?1, ?2)
             ORDER BY version, id LIMIT ?3",
        Op::Names =>
            "SELECT id, name, version, kind, deadline FROM respite_keys WHERE id >= ?1 AND id < ?2
             ORDER BY id LIMIT ?3",
        Op::Walk => concat!(
            "SELECT SessionGuid, ", area!(), ", max(", millis!("UpdatedTime"), ") FROM Sessions
             WHERE SessionGuid > ?1 AND SessionGuid <= (SELECT max(SessionGuid) FROM
                 (SELECT SessionGuid FROM Sessions WHERE SessionGuid > ?1 ORDER BY 1 LIMIT ?2))
             GROUP BY 1, 2 ORDER BY 1"
        ),
        Op::Tend => "SELECT id, name, len FROM respite_keys WHERE tend < ?1 ORDER BY tend LIMIT ?2",
        Op::Buried =>
            "SELECT id, version FROM respite_keys WHERE buried < ?1 ORDER BY buried LIMIT ?2",
        Op::WipeRows => concat!(
            "DELETE FROM Sessions", home!(), " AND coalesce(", millis!("UpdatedTime"), ", 0) <= ?3"
        ),
        Op::DropRows => concat!(
            "DELETE FROM Sessions", home!(), " AND Key = ?3 AND Page = ?4
             AND Key = ?3 COLLATE BINARY AND Page = ?4 COLLATE BINARY"
        ),
        Op::Restamp => concat!("UPDATE Sessions SET UpdatedTime = ", time!("?3"), home!()),
        Op::WipeMembers => "DELETE FROM respite_members WHERE key_id = ?1",
        Op::DropMembers => "DELETE FROM respite_members WHERE key_id = ?1 AND id = ?2",
        Op::DropKeys => "DELETE FROM respite_keys WHERE id = ?1",
        Op::DropEdits => "DELETE FROM respite_edits WHERE id = ?1",
        Op::PutRows => concat!(
            "INSERT INTO Sessions (SessionGuid, Key, Page, Value, ReadOnce, UserArea,
                 Creator, Updator, CreatedTime, UpdatedTime)
             VALUES (?1, ?3, ?4, ?5, ?2 & 1, ?2 >> 1, 0, 0, ", time!("?6"), ", ", time!("?6"), ")
             ON CONFLICT DO UPDATE SET Value = ?5, UpdatedTime = excluded.UpdatedTime", home!(), "
                 AND Key = ?3 COLLATE BINARY AND Page = ?4 COLLATE BINARY"
        ),
        Op::PutMembers =>
            "INSERT INTO respite_members (key_id, id, part, name, value) VALUES (?, ?, ?, ?, ?)
             ON CONFLICT DO UPDATE SET value = excluded.value",
        Op::PutKeys => &PUT_KEYS,
        Op::PutState => "UPDATE respite_store SET state = ?1, gaps = gaps - ?2",
        Op::Log => concat!(
            "INSERT INTO SysLogs (SysLogType, MachineName, ServiceName, Application, ErrMessage,
                 Creator, Updator, CreatedTime, UpdatedTime)
             VALUES (?1, ?2, ?3, 'respite', ?4, 0, 0, ", time!("?5"), ", ", time!("?5"), ")"
        ),
    }
}

pub const STORE: &str = "SELECT format, gaps, state FROM respite_store";

pub static EDITS: LazyLock<String> = LazyLock::new(|| {
    format!(
        "SELECT id, guid, area, name, page FROM respite_edits ORDER BY id DESC LIMIT {EDITS_AT_ONCE}"
    )
});

pub static DUE: LazyLock<String> = LazyLock::new(|| {
    format!(
        "SELECT id, name, due FROM respite_keys
         WHERE due IS NOT NULL AND (deadline IS NULL OR deadline >= ?1)
         ORDER BY due LIMIT {DUE_AT_ONCE}"
    )
});

/// Whether there are `Sessions`, `SysLogs`, `respite_store`, all four own tables, and the triggers.
pub const PRESENT: &str = "SELECT
    count(*) FILTER (WHERE type = 'table' AND name = 'Sessions' COLLATE NOCASE),
    count(*) FILTER (WHERE type = 'table' AND name = 'SysLogs' COLLATE NOCASE),
    count(*) FILTER (WHERE name = 'respite_store'),
    count(*) FILTER (WHERE type = 'table' AND name GLOB 'respite_*') >= 4,
    count(*) FILTER (WHERE type = 'trigger' AND name GLOB 'respite_*'
        AND tbl_name = 'Sessions' COLLATE NOCASE) = 3
    FROM sqlite_schema";

pub fn tables() -> String {
    format!(
        "CREATE TABLE IF NOT EXISTS respite_store (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    format INTEGER NOT NULL,
    guest INTEGER NOT NULL,
    gaps INTEGER NOT NULL,
    state TEXT NOT NULL
);
INSERT OR IGNORE INTO respite_store SELECT 1, {FORMAT}, count(*), 0, ''
    FROM sqlite_schema WHERE type = 'table' AND name = 'Sessions' COLLATE NOCASE;
CREATE TABLE IF NOT EXISTS Sessions (
    SessionGuid varchar(32) NOT NULL,
    Key varchar(256) NOT NULL,
    Page varchar(32) NOT NULL,
    Value text NOT NULL,
    ReadOnce boolean,
    UserArea boolean,
    Ver int NOT NULL DEFAULT 1,
    Comments text,
    Creator int NOT NULL,
    Updator int NOT NULL,
    CreatedTime text NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now')),
    UpdatedTime text NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now')),
    PRIMARY KEY (SessionGuid, Key, Page)
);
CREATE TABLE IF NOT EXISTS respite_keys (
    id BLOB PRIMARY KEY,
    name BLOB NOT NULL,
    version INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    deadline INTEGER,
    len INTEGER NOT NULL,
    head INTEGER NOT NULL,
    field_deadlines BLOB NOT NULL,
    field_format INTEGER NOT NULL,
    flags INTEGER NOT NULL,
    written INTEGER NOT NULL,
    stamped INTEGER,
    parked INTEGER,
    due INTEGER,
    tend INTEGER,
    buried INTEGER
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS respite_keys_version ON respite_keys (version, id);
CREATE INDEX IF NOT EXISTS respite_keys_due ON respite_keys (due) WHERE due IS NOT NULL;
CREATE INDEX IF NOT EXISTS respite_keys_tend ON respite_keys (tend) WHERE tend IS NOT NULL;
CREATE INDEX IF NOT EXISTS respite_keys_buried ON respite_keys (buried) WHERE buried IS NOT NULL;
CREATE TABLE IF NOT EXISTS respite_members (
    key_id BLOB NOT NULL,
    id BLOB NOT NULL,
    part INTEGER NOT NULL,
    name BLOB NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (key_id, id, part)
);
CREATE TABLE IF NOT EXISTS respite_edits (
    id INTEGER PRIMARY KEY,
    guid TEXT,
    area INTEGER,
    name TEXT,
    page TEXT
);
"
    )
}

const EVENTS: [(&str, &[&str]); 3] =
    [("insert", &["NEW"]), ("update", &["OLD", "NEW"]), ("delete", &["OLD"])];

fn drop_triggers() -> String {
    EVENTS.map(|(event, _)| format!("DROP TRIGGER IF EXISTS respite_{event};\n")).concat()
}

pub fn triggers() -> String {
    let edit = |row: &&str| {
        let area = area!().replace("coalesce(", &format!("coalesce({row}."));
        format!("SELECT {row}.SessionGuid, {area}, {row}.Key, {row}.Page")
    };
    let create = EVENTS.map(|(event, rows)| {
        format!(
            "CREATE TRIGGER respite_{event} AFTER {} ON Sessions BEGIN
    INSERT INTO respite_edits (guid, area, name, page)
    {};
END;\n",
            event.to_uppercase(),
            rows.iter().map(edit).collect::<Vec<_>>().join("\n    UNION ")
        )
    });
    drop_triggers()
        + &create.concat()
        + "UPDATE respite_store SET gaps = gaps + 1 WHERE state <> '';\n"
}

pub fn uninstall() -> String {
    let tables = ["edits", "members", "keys", "store"];
    drop_triggers() + &tables.map(|name| format!("DROP TABLE IF EXISTS respite_{name};\n")).concat()
}
