//! PostgreSQL. The statements of a batch become the parts of one `WITH`, to share a round trip.

mod schema;
mod sql;

use std::fmt::Write;
use std::time::Duration;

use async_trait::async_trait;
use bytes::{Buf, Bytes};
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use sqlx::postgres::{PgArguments, PgConnectOptions, PgConnection, PgRow, PgSslMode};
use sqlx::{Arguments, AssertSqlSafe, Column, ConnectOptions, Row as _, TypeInfo};

use super::link::{Batch, Cell, Link, Op, Opening, Reader, Row};
use super::server::{self, Target, Wire, drain, parameters};
use super::{TableError, TableResult, Traits};
use crate::settings::DatabaseTls;

/// Far below `deadlock_timeout`, so that respite gives way before the application is made to.
const ROW_WAIT: &str = "20ms";

const SETTINGS: [(&str, &str); 11] = [
    ("respite.own", "on"),
    ("default_transaction_isolation", "read committed"),
    ("statement_timeout", "0"),
    ("bytea_output", "hex"),
    // Every statement has one good plan: through an index, for each row that goes in.
    ("plan_cache_mode", "force_generic_plan"),
    ("enable_seqscan", "off"),
    ("enable_bitmapscan", "off"),
    ("enable_hashjoin", "off"),
    ("enable_mergejoin", "off"),
    ("enable_material", "off"),
    ("jit", "off"),
];

pub struct Postgres {
    connection: PgConnection,
    timeout: Duration,
    silence: Duration,
    extra_silence: Duration,
    /// The advisory lock of this schema. The next number is the lock for setting up.
    lock: u64,
    guest: bool,
    prepared: bool,
}

impl Postgres {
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

    async fn execute(&mut self, sql: &str) -> TableResult<()> {
        self.sql(sql, Duration::ZERO).await.map(drop)
    }

    async fn run_together(
        &mut self,
        calls: Vec<(&Op, &Vec<Row>)>,
        limit: Duration,
        answers: &mut Batch,
    ) -> TableResult<()> {
        let (mut arguments, mut parts) = (PgArguments::default(), Vec::new());
        for (op, rows) in &calls {
            let mut part = String::new();
            for (number, text) in parameters(sql::statement(**op), '$') {
                let _ = number.map(|number| write!(part, "${}", number + arguments.len()));
                part.push_str(text);
            }
            parts.push(part);
            bind(&mut arguments, rows).map_err(sqlx::Error::Encode)?;
        }
        let query = sqlx::query_with(AssertSqlSafe(together(&parts)), arguments);
        drain(query.fetch(&mut self.connection), limit, |row| {
            if let Some((op, _)) = calls.get(row.try_get::<i32, _>(0)?.unsigned_abs() as usize) {
                answers.add(**op, read_record(Bytes::copy_from_slice(row.try_get(1)?)));
            }
            Ok(())
        })
        .await
    }
}

/// One statement that gives each row of each part as the part's number and a binary record.
fn together(parts: &[String]) -> String {
    let named = parts.iter().enumerate().map(|(place, part)| format!("p{place} AS ({part})"));
    let mut sql = format!("WITH {} ", named.collect::<Vec<_>>().join(", "));
    for (place, part) in parts.iter().enumerate() {
        if part.starts_with("SELECT") || part.contains("RETURNING") {
            let _ = write!(sql, "SELECT {place}, record_send(p{place}) FROM p{place} UNION ALL ");
        }
    }
    sql + "SELECT 0, '' WHERE false"
}

fn bind(arguments: &mut PgArguments, rows: &[Row]) -> Result<(), sqlx::error::BoxDynError> {
    for (column, first) in rows.first().into_iter().flatten().enumerate() {
        let cells = rows.iter().map(|row| &row[column]);
        match first {
            Cell::Null | Cell::Int(_) => arguments.add(cells.map(Cell::int).collect::<Vec<_>>())?,
            Cell::Blob(_) => arguments.add(cells.map(Cell::bytes).collect::<Vec<_>>())?,
            Cell::Text(_) => {
                let texts = cells.map(|cell| str::from_utf8(cell.bytes()));
                arguments.add(texts.collect::<Result<Vec<_>, _>>()?)?;
            }
        }
    }
    Ok(())
}

/// A record is a count, then the type, length and bytes of each column.
fn read_record(mut record: Bytes) -> Row {
    const INT8: u32 = 20;
    const INT4: u32 = 23;
    let count = record.try_get_u32().unwrap_or(0);
    let mut cell = || {
        let kind = record.try_get_u32().ok()?;
        let length = usize::try_from(record.try_get_i32().ok()?).ok()?;
        let mut bytes = record.split_to(length.min(record.len()));
        match kind {
            INT8 | INT4 => bytes.try_get_int(length.min(8)).ok().map(Cell::Int),
            _ => Some(Cell::Blob(bytes)),
        }
    };
    (0..count).map(|_| cell().unwrap_or(Cell::Null)).collect()
}

fn read_row(row: &PgRow) -> sqlx::Result<Row> {
    let cells = row.columns().iter().map(|column| {
        let place = column.ordinal();
        Ok(match column.type_info().name() {
            "INT4" | "INT8" => row.try_get_unchecked::<Option<i64>, _>(place)?.into(),
            "BYTEA" => Cell::Blob(row.try_get::<Vec<u8>, _>(place)?.into()),
            _ => Cell::text(row.try_get_unchecked::<Option<&str>, _>(place)?.unwrap_or("")),
        })
    });
    cells.collect()
}

#[async_trait]
impl Wire for Postgres {
    async fn connect(target: &Target) -> TableResult<Self> {
        let Target { server, timeout, silence, .. } = target;
        let mut options = PgConnectOptions::new_without_pgpass()
            .host(&server.host)
            .port(server.port)
            .username(&server.user)
            .database(&server.database)
            .application_name("respite")
            .ssl_mode(match server.tls {
                DatabaseTls::Disabled => PgSslMode::Disable,
                DatabaseTls::Unverified => PgSslMode::Require,
                DatabaseTls::Verified => PgSslMode::VerifyFull,
            })
            .disable_statement_logging();
        if let Some(password) = server.password.get() {
            options = options.password(password.expose_secret());
        }
        if let Some(path) = &server.tls_ca {
            options = options.ssl_root_cert(path);
        }
        let mut wire = Self {
            connection: options.connect().await?,
            timeout: *timeout,
            silence: *silence,
            extra_silence: Duration::ZERO,
            lock: 0,
            guest: false,
            prepared: false,
        };
        let settings = SETTINGS.map(|(name, value)| format!("SET {name} = '{value}';")).concat();
        let (silence, path) = (silence_limit(*silence), schema::set_schema(target));
        let sql = format!(
            "{settings} SET lock_timeout = '{ROW_WAIT}'; {silence}; {}; {path}",
            schema::SET_ZONE
        );
        let path = Reader::new(wire.sql(&sql, *timeout).await?.pop().unwrap_or_default()).bytes();
        wire.lock = (&Sha256::digest([b"respite ", &path[..]].concat())[..]).get_u64() >> 2 << 1;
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
        Ok(self.sql(sql::TRIGGERS, Duration::ZERO).await? == [[Cell::Int(1)]])
    }

    async fn set_up_alone(&mut self, alone: bool) -> TableResult<()> {
        let lock = self.lock + 1;
        let sql = match alone {
            true => format!(
                "SET lock_timeout = '5s'; SELECT pg_advisory_lock({lock}); SET lock_timeout = '300ms'"
            ),
            false => format!("SELECT pg_advisory_unlock_all(); SET lock_timeout = '{ROW_WAIT}'"),
        };
        self.sql(&sql, Duration::from_secs(5)).await.map(drop)
    }
}

/// The holder of the lock is always in a transaction, so the server ends it if it goes silent, or
/// stops reading in the middle of an answer.
fn silence_limit(silence: Duration) -> String {
    let millis = silence.as_millis().clamp(1, 1 << 28);
    format!(
        "SET idle_in_transaction_session_timeout = {millis}; SET tcp_user_timeout = {}",
        millis * 4
    )
}

#[async_trait]
impl Link for Postgres {
    fn traits(&self) -> Traits {
        Traits { guest: self.guest, ..Traits::SERVER }
    }

    async fn lock(&mut self) -> TableResult<Opening> {
        if !self.prepared {
            self.execute(&format!("PREPARE opening AS {}", together(&sql::opening()))).await?;
            self.prepared = true;
        }
        let slice = self.timeout / 2;
        let sql = format!(
            "BEGIN; {}; SET LOCAL lock_timeout = {}; SELECT pg_advisory_lock({});
             SET LOCAL lock_timeout = '{ROW_WAIT}'; EXECUTE opening",
            silence_limit(self.silence + self.extra_silence),
            slice.as_millis().clamp(1, 1 << 28),
            self.lock
        );
        let mut rows = Vec::new();
        loop {
            match self.sql_into(&sql, slice / 2, &mut rows).await {
                Err(TableError::Conflict(_)) if rows.is_empty() => self.unlock().await?,
                outcome => break outcome?,
            }
        }
        let parts = rows.into_iter().skip(1).map(Reader::new);
        Ok(Opening::of(parts.map(|mut row| (row.int(), read_record(row.bytes())))))
    }

    async fn run(&mut self, batch: Batch) -> TableResult<Batch> {
        let (mut answers, allowance) = (Batch::default(), batch.allowance());
        let (first, second) =
            batch.rows.iter().partition::<Vec<_>, _>(|(op, _)| **op < Op::PutRows);
        for calls in [first, second] {
            if !calls.is_empty() {
                self.run_together(calls, self.timeout + allowance, &mut answers).await?;
            }
        }
        if batch.commit {
            self.sql("COMMIT AND CHAIN", allowance).await?;
        }
        Ok(answers)
    }

    fn allow_silence(&mut self, extra: Duration) {
        self.extra_silence = extra;
    }

    async fn linger(&mut self, extra: Duration) -> TableResult<()> {
        self.execute(&silence_limit(self.silence + self.extra_silence + extra)).await
    }

    async fn unlock(&mut self) -> TableResult<()> {
        self.execute("ROLLBACK; SELECT pg_advisory_unlock_all()").await
    }

    async fn watch(&mut self) -> TableResult<()> {
        server::watch(self).await
    }

    async fn log_clock(&mut self) -> TableResult<Option<(Duration, i64)>> {
        server::log_clock(self).await
    }
}
