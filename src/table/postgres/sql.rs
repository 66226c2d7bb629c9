//! PostgreSQL's statements. Parameter `$n` is an array: cell `n` of every row that goes in.

use std::sync::LazyLock;

use crate::table::key_row::COLUMNS;
use crate::table::link::{DUE_AT_ONCE, EDITS_AT_ONCE, Op};

macro_rules! area {
    () => {
        r#"((s."ReadOnce" IS TRUE)::int + 2 * (s."UserArea" IS TRUE)::int)"#
    };
}

macro_rules! millis {
    ($time:literal) => {
        concat!("(date_part('epoch', ", $time, ") * 1000)::int8")
    };
}

macro_rules! time {
    ($millis:literal) => {
        concat!("timestamp 'epoch' + ", $millis, " * interval '1 millisecond'")
    };
}

macro_rules! home {
    () => {
        concat!(r#" WHERE s."SessionGuid" = w.guid AND "#, area!(), " = w.area")
    };
}

/// `OFFSET 0` makes this a lookup for each row that goes in, whatever the statistics say.
#[rustfmt::skip]
macro_rules! rows {
    ($input:literal, $condition:literal) => {
        concat!(
            "SELECT w.guid, w.area, r.* FROM ", $input, r#", LATERAL (SELECT "Key", "Page", "Value", "#,
            millis!(r#""CreatedTime""#), " created, ", millis!(r#""UpdatedTime""#),
            r#" updated FROM "Sessions" s"#, home!(), $condition, " OFFSET 0) r"
        )
    };
}

static KEYS: LazyLock<String> =
    LazyLock::new(|| format!("SELECT {} FROM respite_keys WHERE id = ANY($1)", COLUMNS.join(", ")));

static PUT_KEYS: LazyLock<String> = LazyLock::new(|| {
    let arrays: Vec<_> = (1..=COLUMNS.len()).map(|place| format!("${place}")).collect();
    let updates: Vec<_> = COLUMNS[2..].iter().map(|c| format!("{c} = excluded.{c}")).collect();
    format!(
        "INSERT INTO respite_keys ({}) SELECT * FROM unnest({}) ON CONFLICT (id) DO UPDATE SET {}",
        COLUMNS.join(", "),
        arrays.join(", "),
        updates.join(", ")
    )
});

#[rustfmt::skip]
pub fn statement(op: Op) -> &'static str {
    match op {
        Op::Keys => &KEYS,
        Op::Rows => rows!("unnest($1, $2) w(guid, area)", ""),
        Op::NamedRows => rows!(
            "unnest($1, $2, $3, $4) w(guid, area, key, page)",
            r#" AND "Key" = w.key AND "Page" = w.page"#
        ),
        Op::Newest => concat!(
            "SELECT guid, (SELECT ", millis!(r#"max("UpdatedTime")"#),
            r#" FROM "Sessions" WHERE "SessionGuid" = guid) FROM unnest($1) guid"#
        ),
        Op::Members =>
            "SELECT key_id, id, part, name, value FROM respite_members WHERE key_id = ANY($1)",
        Op::NamedMembers =>
            "SELECT w.*, m.* FROM unnest($1, $2) w(key_id, id), LATERAL (SELECT part, name, value
             FROM respite_members WHERE key_id = w.key_id AND id = w.id OFFSET 0) m",
        Op::Lowest =>
            "SELECT name, value FROM respite_members WHERE key_id = $1[1] ORDER BY id LIMIT $2[1]",
        Op::Highest =>
            "SELECT name, value FROM respite_members WHERE key_id = $1[1] ORDER BY id DESC LIMIT $2[1]",
        Op::Journal =>
            "SELECT id, name, version FROM respite_keys WHERE (version, id) > ($1[1], $2[1])
             ORDER BY version, id LIMIT $3[1]",
        Op::Names =>
            "SELECT id, name, version, kind, deadline FROM respite_keys
             WHERE id >= $1[1] AND id < $2[1] ORDER BY id LIMIT $3[1]",
        Op::Walk => concat!(
            r#"SELECT "SessionGuid", "#, area!(), " area, ", millis!(r#"max("UpdatedTime")"#),
            r#" FROM "Sessions" s WHERE "SessionGuid" > $1[1] AND "SessionGuid" <=
                 (SELECT max("SessionGuid") FROM (SELECT "SessionGuid" FROM "Sessions"
                  WHERE "SessionGuid" > $1[1] ORDER BY 1 LIMIT $2[1]) page)
             GROUP BY 1, 2 ORDER BY 1"#
        ),
        Op::Tend =>
            "SELECT id, name, len FROM respite_keys WHERE tend < $1[1] ORDER BY tend LIMIT $2[1]",
        Op::Buried =>
            "SELECT id, version FROM respite_keys WHERE buried < $1[1] ORDER BY buried LIMIT $2[1]",
        Op::WipeRows => concat!(
            r#"DELETE FROM "Sessions" s USING unnest($1, $2, $3) w(guid, area, until)"#, home!(),
            " AND ", millis!(r#""UpdatedTime""#), " <= w.until"
        ),
        Op::DropRows => concat!(
            r#"DELETE FROM "Sessions" s USING unnest($1, $2, $3, $4) w(guid, area, key, page)"#,
            home!(), r#" AND "Key" = w.key AND "Page" = w.page"#
        ),
        Op::Restamp => concat!(
            r#"UPDATE "Sessions" s SET "UpdatedTime" = "#, time!("w.stamp"),
            " FROM unnest($1, $2, $3) w(guid, area, stamp)", home!()
        ),
        Op::WipeMembers => "DELETE FROM respite_members WHERE key_id = ANY($1)",
        Op::DropMembers =>
            "DELETE FROM respite_members m USING unnest($1, $2) w(key_id, id)
             WHERE m.key_id = w.key_id AND m.id = w.id",
        Op::DropKeys => "DELETE FROM respite_keys WHERE id = ANY($1)",
        Op::DropEdits => "DELETE FROM respite_edits WHERE id = ANY($1)",
        Op::PutRows => concat!(
            r#"INSERT INTO "Sessions" AS s ("SessionGuid", "Key", "Page", "Value", "ReadOnce",
                 "UserArea", "Creator", "Updator", "CreatedTime", "UpdatedTime")
             SELECT guid, key, page, value, area & 1 = 1, area & 2 = 2, 0, 0, "#,
                 time!("stamp"), ", ", time!("stamp"), r#"
             FROM unnest($1, $2, $3, $4, $5, $6) w(guid, area, key, page, value, stamp)
             ON CONFLICT ("SessionGuid", "Key", "Page") DO UPDATE
             SET "Value" = excluded."Value", "UpdatedTime" = excluded."UpdatedTime"
             WHERE (s."ReadOnce" IS TRUE) = excluded."ReadOnce"
                 AND (s."UserArea" IS TRUE) = excluded."UserArea"
             RETURNING "SessionGuid", "#, area!(), r#", "Key", "Page""#
        ),
        Op::PutMembers =>
            "INSERT INTO respite_members (key_id, id, part, name, value)
             SELECT * FROM unnest($1, $2, $3, $4, $5)
             ON CONFLICT (key_id, id, part) DO UPDATE SET value = excluded.value",
        Op::PutKeys => &PUT_KEYS,
        Op::PutState => "UPDATE respite_store SET state = $1[1], gaps = gaps - $2[1] WHERE id = 1",
        Op::Log => concat!(
            r#"INSERT INTO "SysLogs" ("SysLogType", "MachineName", "ServiceName", "Application",
                 "ErrMessage", "Creator", "Updator", "CreatedTime", "UpdatedTime")
             VALUES ($1[1], $2[1], $3[1], 'respite', $4[1], 0, 0, "#,
                 time!("$5[1]"), ", ", time!("$5[1]"), ")"
        ),
    }
}

pub const TRIGGERS: &str = r#"SELECT (count(*) = 4)::int FROM pg_trigger
    WHERE tgrelid = to_regclass('"Sessions"') AND tgname::text LIKE 'respite\_%'
        AND tgenabled IN ('O', 'A')"#;

/// The parts of an opening: the clock, the store's row, the triggers, edits, and keys that are due.
pub fn opening() -> [String; 5] {
    [
        "SELECT (date_part('epoch', t) * 1e6)::int8, date_part('timezone', t)::int8 * 1000
         FROM clock_timestamp() t"
            .into(),
        "SELECT format, gaps, state FROM respite_store WHERE id = 1".into(),
        TRIGGERS.into(),
        format!(
            "SELECT id, guid, area, name, page FROM respite_edits
             ORDER BY id DESC LIMIT {EDITS_AT_ONCE}"
        ),
        format!(
            "SELECT id, name, due FROM respite_keys
             WHERE due IS NOT NULL AND (deadline IS NULL OR deadline >= {})
             ORDER BY due LIMIT {DUE_AT_ONCE}",
            millis!("clock_timestamp()")
        ),
    ]
}
