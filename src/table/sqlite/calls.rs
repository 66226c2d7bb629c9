//! The blocking calls on a SQLite connection, whether to a file or to memory.

use std::time::Duration;

use bytes::Bytes;
use rusqlite::config::DbConfig;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ErrorCode, ToSql, params_from_iter};

use super::sql;
use crate::table::link::{Batch, Cell, Op, Opening, Reader, Row, check_format};
use crate::table::setup::Facts;
use crate::table::{TableError, TableResult};

impl From<rusqlite::Error> for TableError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => Self::Refused(format!("SQLite: {error}")),
            Some(ErrorCode::DatabaseBusy) => {
                Self::Failed("the SQLite file is locked by another program".into())
            }
            _ => Self::Failed(format!("SQLite: {error}")),
        }
    }
}

impl ToSql for Cell {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        let value = match self {
            Self::Null => ValueRef::Null,
            Self::Int(number) => ValueRef::Integer(*number),
            Self::Text(text) => ValueRef::Text(text),
            Self::Blob(blob) => ValueRef::Blob(blob),
        };
        value.to_sql(assign)
    }
}

fn read_row(row: &rusqlite::Row) -> rusqlite::Result<Row> {
    let cell = |column| {
        Ok(match row.get_ref(column)? {
            ValueRef::Integer(number) => Cell::Int(number),
            ValueRef::Text(text) => Cell::Text(Bytes::copy_from_slice(text)),
            ValueRef::Blob(blob) => Cell::Blob(Bytes::copy_from_slice(blob)),
            ValueRef::Null | ValueRef::Real(_) => Cell::Null,
        })
    };
    (0..row.as_ref().column_count()).map(cell).collect()
}

pub fn query(db: &Connection, sql: &str, cells: &[Cell]) -> TableResult<Vec<Row>> {
    let mut statement = db.prepare_cached(sql)?;
    Ok(statement.query_map(params_from_iter(cells), read_row)?.collect::<Result<_, _>>()?)
}

fn first(db: &Connection, sql: &str) -> TableResult<Row> {
    Ok(query(db, sql, &[])?.pop().unwrap_or_default())
}

/// Those facts that the schema shows.
pub fn inspect(db: &Connection) -> TableResult<Facts> {
    let mut present = Reader::new(first(db, sql::PRESENT)?);
    let [sessions, syslogs, store, tables, triggers] = [(); 5].map(|()| present.int() != 0);
    let mut facts = Facts { sessions, syslogs, triggers, guest: sessions, ..Facts::default() };
    if store {
        let format = Reader::new(first(db, "SELECT format FROM respite_store")?).optional();
        format.map(check_format).transpose()?;
        facts.format = format.filter(|_| tables);
        facts.guest = Reader::new(first(db, "SELECT guest FROM respite_store")?).int() != 0;
    }
    Ok(facts)
}

/// Creates what is missing, and says whether `Sessions` is the application's.
pub fn prepare(db: &Connection) -> TableResult<bool> {
    db.set_prepared_statement_cache_capacity(64);
    // This is how the triggers come to ignore respite's own writes.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    let facts = inspect(db)?;
    if facts.format.is_none() || !facts.sessions || !facts.triggers {
        script(db, &(sql::tables() + &sql::triggers()))?;
    }
    Ok(inspect(db)?.guest)
}

pub fn script(db: &Connection, script: &str) -> TableResult<()> {
    let outcome = db.execute_batch(&format!("BEGIN IMMEDIATE;\n{script}COMMIT;"));
    unlock(db)?;
    Ok(outcome?)
}

pub fn lock(db: &Connection, clock: impl FnOnce() -> Duration) -> TableResult<Opening> {
    query(db, "BEGIN IMMEDIATE", &[])?;
    let now = clock();
    Ok(Opening {
        now,
        offset: 0,
        store: first(db, sql::STORE)?,
        triggers: first(db, sql::PRESENT)?.last() == Some(&Cell::Int(1)),
        edits: query(db, &sql::EDITS, &[])?,
        due: query(db, &sql::DUE, &[i64::try_from(now.as_millis()).ok().into()])?,
    })
}

pub fn run(db: &Connection, batch: Batch) -> TableResult<Batch> {
    let mut answers = Batch::default();
    let put = batch.rows.get(&Op::PutRows).map(Vec::len);
    for (op, mut rows) in batch.rows {
        if op == Op::PutKeys {
            rows = unless_changed(db, &sql::RENEW_KEY, rows)?;
        }
        let mut statement = db.prepare_cached(sql::statement(op))?;
        let found = answers.rows.entry(op).or_default();
        for mut row in rows {
            if op != Op::PutRows {
                for answer in statement.query_map(params_from_iter(&row), read_row)? {
                    found.push(answer?);
                }
            } else if statement.execute(params_from_iter(&row))? == 1 {
                row.truncate(4);
                found.push(row);
            }
        }
    }
    let is_all_put = put.is_some() && put == answers.rows.get(&Op::PutRows).map(Vec::len);
    answers.commit = batch.commit || is_all_put;
    if answers.commit {
        query(db, "COMMIT", &[])?;
    }
    Ok(answers)
}

/// Runs a statement for each row, and gives back those for which it changed nothing.
fn unless_changed(db: &Connection, sql: &str, rows: Vec<Row>) -> TableResult<Vec<Row>> {
    let (mut statement, mut left) = (db.prepare_cached(sql)?, Vec::new());
    for row in rows {
        if statement.execute(params_from_iter(&row))? == 0 {
            left.push(row);
        }
    }
    Ok(left)
}

pub fn unlock(db: &Connection) -> TableResult<()> {
    if !db.is_autocommit() {
        query(db, "ROLLBACK", &[])?;
    }
    Ok(())
}
