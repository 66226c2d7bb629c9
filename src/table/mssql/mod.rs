//! Microsoft SQL Server 2016 and later.
//!
//! Nothing there ends the transaction of a frozen client, so each transaction is one request.

mod client;
mod lock;
mod request;
mod schema;
mod sql;

use std::time::Duration;

use async_trait::async_trait;

use super::link::{Batch, Cell, Link, Op, Opening, Row};
use super::server::{self, Target, Wire};
use super::{TableError, TableResult, Traits};
use client::{Client, Results};
use request::Request;

/// How long a statement waits for a row. Reads wait too, unless the database keeps row versions.
const ROW_WAIT: Duration = Duration::from_millis(50);

const SETUP_WAIT: Duration = Duration::from_secs(5);

/// In a deadlock it is respite that gives way.
const SETTINGS: &str = "SET NOCOUNT ON; SET XACT_ABORT ON; SET IMPLICIT_TRANSACTIONS OFF;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET DEADLOCK_PRIORITY LOW;
    EXEC sp_set_session_context N'respite', 1";

pub struct MsSql {
    client: Client,
    database: String,
    timeout: Duration,
    silence: Duration,
    guest: bool,
    era: i64,
    hold: Option<lock::Hold>,
    /// Writes that were taken back, without the rows that they could not write.
    postponed: Option<Batch>,
}

impl MsSql {
    async fn send(&mut self, request: Request, allowance: Duration) -> TableResult<Results> {
        self.client.send(request, self.timeout + allowance).await
    }

    async fn execute(
        &mut self,
        sql: &str,
        cells: &[Cell],
        wait: Duration,
    ) -> TableResult<Vec<Row>> {
        let mut request = Request::default();
        request.add(sql, cells);
        Ok(self.send(request, wait).await?.concat())
    }

    async fn wait_for_rows(&mut self, wait: Duration) -> TableResult<()> {
        self.sql(&format!("SET LOCK_TIMEOUT {}", wait.as_millis()), Duration::ZERO).await.map(drop)
    }

    async fn read(&mut self, batch: Batch) -> TableResult<Batch> {
        let (mut request, allowance) = (Request::default(), batch.allowance());
        for (op, rows) in &batch.rows {
            request.statement(sql::statement(*op), rows);
        }
        if self.hold.is_some() {
            request.add(lock::CHECK, &[Cell::Int(self.era)]);
        }
        self.ask_for(allowance).await?;
        let results = self.send(request, allowance).await?;
        Ok(Batch { rows: batch.rows.into_keys().zip(results).collect(), ..Batch::default() })
    }

    /// Commits if every row of [`Op::PutRows`] is written. Else it gives those that could be.
    async fn try_commit(&mut self, batches: &[&Batch]) -> TableResult<Option<Vec<Row>>> {
        let (mut request, mut claims) = (Request::default(), None);
        request.add("DECLARE @written bigint; BEGIN TRANSACTION", &[]);
        request.add(lock::FENCE, &[Cell::Int(self.era)]);
        let statements = batches.iter().flat_map(|batch| &batch.rows);
        for (op, rows) in statements.filter(|(_, rows)| !rows.is_empty()) {
            let table = request.statement(sql::statement(*op), rows);
            if *op == Op::PutRows {
                claims = Some((table, Cell::count(rows.len())));
            }
        }
        if let Some((table, count)) = claims {
            let end = format!("IF @written < ?1 BEGIN {}; RETURN END", sql::TAKE_BACK);
            request.add_over(&table, &end, &[count]);
        }
        request.add("COMMIT; SELECT 1", &[]);

        let allowance = batches.iter().map(|batch| batch.allowance()).sum();
        self.ask_for(allowance).await?;
        let rows = self.send(request, allowance).await?.concat();
        Ok((rows != [[Cell::Int(1)]]).then_some(rows))
    }

    /// The first half of a save, which is most often all of it.
    async fn claim(&mut self, mut batch: Batch) -> TableResult<Batch> {
        let written = self.try_commit(&[&batch]).await?;
        let mut claims = batch.rows.remove(&Op::PutRows).unwrap_or_default();
        if let Some(written) = written {
            let written: foldhash::HashSet<_> = written.iter().map(Vec::as_slice).collect();
            claims.retain(|row| written.contains(&row[..4]));
            batch.rows.insert(Op::PutRows, claims.clone());
            self.postponed = Some(batch);
        }
        Ok(Batch { rows: [(Op::PutRows, claims)].into(), ..Batch::default() })
    }

    async fn commit(&mut self, batch: Batch) -> TableResult<Batch> {
        let postponed = self.postponed.take();
        let batches: Vec<_> = postponed.iter().chain([&batch]).collect();
        if batches.iter().any(|batch| !batch.rows.is_empty())
            && self.try_commit(&batches).await?.is_some()
        {
            return Err(TableError::Conflict("the application has just taken a row".into()));
        }
        Ok(Batch::default())
    }
}

#[async_trait]
impl Wire for MsSql {
    async fn connect(target: &Target) -> TableResult<Self> {
        let mut wire = Self {
            client: Client::connect(&target.server).await?,
            database: target.server.database.clone(),
            timeout: target.timeout,
            silence: target.silence,
            guest: false,
            era: 0,
            hold: None,
            postponed: None,
        };
        wire.sql(SETTINGS, Duration::ZERO).await?;
        wire.wait_for_rows(ROW_WAIT).await?;
        Ok(wire)
    }

    fn set_guest(&mut self, guest: bool) {
        self.guest = guest;
    }

    async fn sql(&mut self, sql: &str, allowance: Duration) -> TableResult<Vec<Row>> {
        Ok(self.client.batch(sql, self.timeout + allowance).await?.concat())
    }

    async fn has_triggers(&mut self) -> TableResult<bool> {
        let sql = format!("SELECT {}", schema::TRIGGERS);
        Ok(self.sql(&sql, Duration::ZERO).await? == [[Cell::Int(1)]])
    }

    async fn set_up_alone(&mut self, alone: bool) -> TableResult<()> {
        let name = Cell::text(&format!("respite setup {}", self.database));
        if !alone {
            self.execute(lock::RELEASE, &[name], Duration::ZERO).await?;
            return self.wait_for_rows(ROW_WAIT).await;
        }
        let sql = format!("{}; SELECT 1 WHERE @status >= 0", lock::ACQUIRE);
        let cells = [name, Cell::count(SETUP_WAIT.as_millis() as usize)];
        if self.execute(&sql, &cells, SETUP_WAIT).await?.is_empty() {
            return Err(TableError::Conflict("another instance is changing the tables".into()));
        }
        self.wait_for_rows(6 * ROW_WAIT).await
    }
}

#[async_trait]
impl Link for MsSql {
    fn traits(&self) -> Traits {
        Traits { guest: self.guest, ..Traits::SERVER }
    }

    async fn lock(&mut self) -> TableResult<Opening> {
        self.take_lock().await
    }

    async fn run(&mut self, batch: Batch) -> TableResult<Batch> {
        if batch.commit {
            self.commit(batch).await
        } else if batch.rows.contains_key(&Op::PutRows) {
            self.claim(batch).await
        } else {
            self.read(batch).await
        }
    }

    async fn linger(&mut self, extra: Duration) -> TableResult<()> {
        self.ask_for(extra).await
    }

    async fn unlock(&mut self) -> TableResult<()> {
        self.postponed = None;
        self.free_lock().await
    }

    async fn watch(&mut self) -> TableResult<()> {
        server::watch(self).await
    }

    async fn log_clock(&mut self) -> TableResult<Option<(Duration, i64)>> {
        server::log_clock(self).await
    }
}
