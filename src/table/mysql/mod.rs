//! MySQL and MariaDB.

mod lock;
mod schema;
mod sql;

use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use foldhash::HashSet;
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use sqlx::mysql::{MySqlArguments, MySqlConnectOptions, MySqlConnection, MySqlRow, MySqlSslMode};
use sqlx::{Arguments, AssertSqlSafe, Column, ConnectOptions, Row as _, TypeInfo};

use super::link::{Batch, Cell, Link, Op, Opening, Reader, Row};
use super::place::LARGEST_VALUE;
use super::server::{self, Target, Wire, drain, parameters};
use super::{TableError, TableResult, Traits};
use crate::settings::DatabaseTls;
use lock::silence_limit;
use sql::Statement;

/// The most rows in one statement.
const CHUNK: usize = 128;

/// What a packet holds besides the cells: their types and lengths.
const PACKET_OVERHEAD: usize = 32 << 10;

/// A smaller one may not hold a chunk of short rows.
const LEAST_PACKET: usize = 1 << 20;

/// Looking for the triggers is slow, so an answer is used for this long.
const TRIGGER_CHECK: Duration = Duration::from_millis(70);

/// InnoDB may end a deadlock by failing the application, so respite never waits for a row.
/// MySQL raises each 0 to a second, so there tables and rows are claimed before they are changed.
const NO_WAITING: &str = "SET innodb_lock_wait_timeout = 0, lock_wait_timeout = 0";

pub struct MySql {
    connection: MySqlConnection,
    timeout: Duration,
    silence: Duration,
    is_mariadb: bool,
    /// The name of the lock. Two others begin with it.
    name: String,
    opening: String,
    guest: bool,
    largest_cell: usize,
    triggers_seen: Option<Instant>,
}

impl MySql {
    async fn execute(&mut self, sql: &str) -> TableResult<()> {
        self.sql(sql, Duration::ZERO).await.map(drop)
    }

    /// Keeps the rows that came before an error.
    async fn sql_into(
        &mut self,
        sql: &str,
        wait: Duration,
        rows: &mut Vec<Row>,
    ) -> TableResult<()> {
        let results = sqlx::raw_sql(AssertSqlSafe(sql)).fetch(&mut self.connection);
        drain(results, self.timeout + wait, |row| read_row(&row).map(|row| rows.push(row))).await
    }

    async fn query(
        &mut self,
        statement: Statement,
        rows: &[Row],
        limit: Duration,
    ) -> TableResult<Vec<Row>> {
        let (sql, arguments) = expand(statement, rows).map_err(sqlx::Error::Encode)?;
        let results = sqlx::query_with(AssertSqlSafe(sql), arguments).fetch(&mut self.connection);
        let mut found = Vec::new();
        drain(results, limit, |row| read_row(&row).map(|row| found.push(row))).await?;
        Ok(found)
    }

    async fn run_chunk(&mut self, op: Op, rows: &[Row], limit: Duration) -> TableResult<Vec<Row>> {
        let claimed = match sql::claim(op).filter(|_| !self.is_mariadb) {
            Some(claim) => exactly(rows, self.query(claim, rows, limit).await?),
            None => Vec::new(),
        };
        let found = self.query(sql::statement(op), rows, limit).await?;
        match op {
            // Rows that were there under these very names have been written.
            Op::PutRows if claimed.len() == rows.len() => Ok(claimed),
            Op::PutRows => Ok(exactly(rows, self.query(sql::SEATED, rows, limit).await?)),
            Op::NamedRows => Ok(exactly(rows, found)),
            _ => Ok(found),
        }
    }
}

/// Those found whose GUID, area, key and page were asked for, byte for byte.
fn exactly(asked: &[Row], mut found: Vec<Row>) -> Vec<Row> {
    fn place(row: &Row) -> Option<([&[u8]; 3], i64)> {
        let [guid, area, key, page, ..] = &row[..] else { return None };
        Some(([guid, key, page].map(Cell::bytes), area.int()?))
    }
    let asked: HashSet<_> = asked.iter().filter_map(place).collect();
    found.retain(|row| place(row).is_some_and(|place| asked.contains(&place)));
    found
}

fn size(row: &Row) -> usize {
    row.iter().map(|cell| cell.bytes().len()).sum()
}

/// As many of the first rows as fit one packet, even if each cell is sent twice.
fn chunk(rows: &[Row], largest_cell: usize) -> &[Row] {
    let mut total = 0;
    let fitting = rows.iter().take(CHUNK).take_while(|row| {
        total += size(row);
        total <= LARGEST_VALUE.min(largest_cell / 2)
    });
    &rows[..fitting.count().max(1)]
}

/// Repeats a small last row up to a power of two, so that few statements need preparing.
fn expand(
    statement: Statement,
    rows: &[Row],
) -> Result<(String, MySqlArguments), sqlx::error::BoxDynError> {
    let (mut sql, mut arguments) = (String::new(), MySqlArguments::default());
    let filler = rows.last().filter(|row| size(row) <= 1024).into_iter().cycle();
    let padded = rows.iter().chain(filler).take(rows.len().next_power_of_two());
    let mut pieces = vec![(statement.head, &rows[0])];
    pieces.extend(padded.flat_map(|row| [(statement.each, row), (statement.between, row)]));
    pieces.pop();
    pieces.push((statement.tail, &rows[0]));
    for (piece, row) in pieces {
        for (number, text) in parameters(piece, '?') {
            if let Some(number) = number {
                sql.push('?');
                match &row[number - 1] {
                    Cell::Text(text) => arguments.add(str::from_utf8(text)?)?,
                    Cell::Blob(blob) => arguments.add(&blob[..])?,
                    number => arguments.add(number.int())?,
                }
            }
            sql.push_str(text);
        }
    }
    Ok((sql, arguments))
}

fn read_row(row: &MySqlRow) -> sqlx::Result<Row> {
    let cells = row.columns().iter().map(|column| {
        let (place, kind) = (column.ordinal(), column.type_info().name());
        Ok(if kind.contains("INT") || kind == "BOOLEAN" {
            row.try_get_unchecked::<Option<i64>, _>(place)?.into()
        } else {
            let bytes = row.try_get_unchecked::<Option<&[u8]>, _>(place)?;
            Cell::Blob(Bytes::copy_from_slice(bytes.unwrap_or_default()))
        })
    });
    cells.collect()
}

#[async_trait]
impl Wire for MySql {
    async fn connect(target: &Target) -> TableResult<Self> {
        let Target { server, timeout, silence, .. } = target;
        let mut options = MySqlConnectOptions::new()
            .port(server.port)
            .username(&server.user)
            .database(&server.database)
            .timezone(None)
            .statement_cache_capacity(200)
            .ssl_mode(match server.tls {
                DatabaseTls::Disabled => MySqlSslMode::Disabled,
                DatabaseTls::Unverified => MySqlSslMode::Required,
                DatabaseTls::Verified => MySqlSslMode::VerifyIdentity,
            })
            .disable_statement_logging();
        options = match server.host.starts_with('/') {
            true => options.socket(&server.host),
            false => options.host(&server.host),
        };
        if let Some(password) = server.password.get() {
            options = options.password(password.expose_secret());
        }
        if let Some(path) = &server.tls_ca {
            options = options.ssl_ca(path);
        }
        let mut wire = Self {
            connection: options.connect().await.map_err(|error| match error.into() {
                TableError::Refused(cause) => TableError::Failed(cause),
                error => error,
            })?,
            timeout: *timeout,
            silence: *silence,
            is_mariadb: false,
            name: format!("respite {}", hex::encode(&Sha256::digest(&server.database)[..16])),
            opening: sql::opening(),
            guest: false,
            largest_cell: 0,
            triggers_seen: None,
        };
        let sql = format!(
            "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED; {NO_WAITING};
             SET @respite_own = 1, autocommit = 1, sql_safe_updates = 0, completion_type = 0;
             SELECT VERSION() LIKE '%MariaDB%', CAST(@@max_allowed_packet AS SIGNED)"
        );
        let mut facts =
            Reader::new(wire.sql(&sql, Duration::ZERO).await?.pop().unwrap_or_default());
        wire.is_mariadb = facts.int() == 1;
        let packet = facts.count();
        if packet < LEAST_PACKET {
            let cause =
                format!("max_allowed_packet is {packet}, and must be {LEAST_PACKET} or more");
            return Err(TableError::Refused(cause));
        }
        wire.largest_cell = (packet - PACKET_OVERHEAD) / 2;
        Ok(wire)
    }

    fn set_guest(&mut self, guest: bool) {
        self.guest = guest;
    }

    async fn sql(&mut self, sql: &str, allowance: Duration) -> TableResult<Vec<Row>> {
        let mut rows = Vec::new();
        self.sql_into(sql, allowance, &mut rows).await?;
        Ok(rows)
    }

    async fn has_triggers(&mut self) -> TableResult<bool> {
        match self.sql("CALL respite_watched()", Duration::ZERO).await {
            Err(TableError::Refused(_) | TableError::Conflict(_)) => Ok(false),
            rows => Ok(rows? == [[Cell::Int(1)]]),
        }
    }

    async fn set_up_alone(&mut self, alone: bool) -> TableResult<()> {
        let name = format!("'{} setup'", self.name);
        if !alone {
            return self.execute(&format!("DO RELEASE_LOCK({name}); {NO_WAITING}")).await;
        }
        let sql = format!("SELECT GET_LOCK({name}, 5)");
        if self.sql(&sql, Duration::from_secs(5)).await? != [[Cell::Int(1)]] {
            return Err(TableError::Conflict("another instance is changing the tables".into()));
        }
        self.execute("SET innodb_lock_wait_timeout = 1, lock_wait_timeout = 1").await
    }
}

#[async_trait]
impl Link for MySql {
    fn traits(&self) -> Traits {
        Traits { guest: self.guest, largest_cell: self.largest_cell, ..Traits::SERVER }
    }

    async fn lock(&mut self) -> TableResult<Opening> {
        let rows = self.take_lock().await?;
        let parts = rows.into_iter().map(|mut row| (row.remove(0).int().unwrap_or(0), row));
        let opening = Opening::of(parts);
        if self.triggers_seen.is_none_or(|seen| seen.elapsed() > TRIGGER_CHECK) {
            self.triggers_seen = self.has_triggers().await?.then(Instant::now);
        }
        Ok(Opening { triggers: self.triggers_seen.is_some(), ..opening })
    }

    async fn run(&mut self, batch: Batch) -> TableResult<Batch> {
        let (mut answers, allowance) = (Batch::default(), batch.allowance());
        let limit = self.timeout + allowance;
        for (op, rows) in &batch.rows {
            let (found, mut rest) = (answers.rows.entry(*op).or_default(), &rows[..]);
            while !rest.is_empty() {
                let rows = chunk(rest, self.largest_cell);
                rest = &rest[rows.len()..];
                found.extend(self.run_chunk(*op, rows, limit).await?);
            }
        }
        if batch.commit {
            self.sql("COMMIT", allowance).await?;
        }
        Ok(answers)
    }

    async fn linger(&mut self, extra: Duration) -> TableResult<()> {
        let limit = silence_limit(self.silence + extra);
        self.execute(&format!("DO GET_LOCK('{} lingers', 0); {limit}", self.name)).await
    }

    async fn unlock(&mut self) -> TableResult<()> {
        self.execute(
            "ROLLBACK; DO RELEASE_ALL_LOCKS(); SET wait_timeout = DEFAULT, net_write_timeout = DEFAULT",
        )
        .await
    }

    async fn watch(&mut self) -> TableResult<()> {
        server::watch(self).await
    }

    async fn log_clock(&mut self) -> TableResult<Option<(Duration, i64)>> {
        server::log_clock(self).await
    }
}
