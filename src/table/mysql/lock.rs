//! The lock of all instances, and ending a holder that has gone silent.

use std::time::{Duration, Instant};

use super::MySql;
use crate::table::link::{Cell, Reader, Row};
use crate::table::server::Wire;
use crate::table::{TableError, TableResult};

/// How long one wait for the lock lasts.
const SLICE: Duration = Duration::from_millis(100);

/// MySQL would wait a second for a table that another program has locked. After this statement,
/// the transaction has them all.
const CLAIM_TABLES: &str = "SELECT /*+ MAX_EXECUTION_TIME(50) */ 1
    FROM Sessions, respite_store, respite_keys, respite_members, respite_edits
    WHERE FALSE FOR UPDATE;";

/// A holder, the second in which it fell silent, and since when a waiter has seen that.
type Sighting = ([i64; 2], Instant);

/// The server's own limits on silence. They have whole seconds, and back up [`MySql::evict`].
pub fn silence_limit(silence: Duration) -> String {
    format!("SET wait_timeout = {0}, net_write_timeout = {0}", silence.as_secs() + 2)
}

impl MySql {
    /// Waits for the lock, opens a transaction, and gives the rows of the opening.
    pub(super) async fn take_lock(&mut self) -> TableResult<Vec<Row>> {
        let (name, limit) = (&self.name, silence_limit(self.silence));
        // MySQL waits for whole seconds, unless the statement has a shorter limit.
        let (wait, claim) = match self.is_mariadb {
            true => (format!("GET_LOCK('{name}', {})", SLICE.as_secs_f64()), ""),
            false => (
                format!("/*+ MAX_EXECUTION_TIME({}) */ GET_LOCK('{name}', 1)", SLICE.as_millis()),
                CLAIM_TABLES,
            ),
        };
        let sql = format!("{limit}; SELECT {wait}; START TRANSACTION; {claim} {}", self.opening);
        let mut sighting = None;
        loop {
            let mut rows = Vec::new();
            let outcome = self.sql_into(&sql, SLICE, &mut rows).await;
            match outcome {
                _ if rows.first().is_some_and(|granted| *granted == [Cell::Int(1)]) => {
                    return outcome.map(|()| rows.split_off(1));
                }
                Ok(()) | Err(TableError::Conflict(_)) => sighting = self.evict(sighting).await?,
                Err(error) => return Err(error),
            }
        }
    }

    /// Ends the holder of the lock if it has been silent for too long and is not lingering.
    /// MariaDB tells for how long. On MySQL the waiter keeps the time.
    async fn evict(&mut self, last: Option<Sighting>) -> TableResult<Option<Sighting>> {
        let name = &self.name;
        let sql = format!(
            "ROLLBACK; SELECT CAST(id AS SIGNED), CAST(UNIX_TIMESTAMP() - time AS SIGNED),
                 CAST(0 /*M! + time_ms */ AS SIGNED)
             FROM information_schema.processlist WHERE command = 'Sleep'
                 AND id = IS_USED_LOCK('{name}') AND IS_FREE_LOCK('{name} lingers')"
        );
        let found = self.sql(&sql, Duration::ZERO).await?.pop();
        let Some(mut row) = found.map(Reader::new) else { return Ok(None) };
        let holder = [row.int(), row.int()];
        let (_, since) = last.filter(|last| last.0 == holder).unwrap_or((holder, Instant::now()));
        let silent = match self.is_mariadb {
            true => Duration::from_millis(row.int().unsigned_abs()),
            false => since.elapsed(),
        };
        if silent > self.silence {
            // It may have gone already, and a real failure shows in the next wait.
            let _ = self.execute(&format!("KILL {}", holder[0])).await;
        }
        Ok(Some((holder, since)))
    }
}
