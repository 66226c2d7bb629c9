//! What the dialects of database servers share: setting up, time limits and errors.

use std::marker::PhantomData;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{Stream, StreamExt};
use tokio::time::{Instant, sleep, timeout};

use super::link::{Dialect, Link, Reader, Row, check_format, timed_out};
use super::setup::Facts;
use super::{TableError, TableResult};
use crate::settings::{DatabaseServer, Settings};

/// How long a change to the schema may take.
const SETUP_LIMIT: Duration = Duration::from_secs(30);
const SETUP_PAUSE: Duration = Duration::from_millis(50);

/// respite's own tables, each with one of its columns.
pub const OWN_TABLES: [(&str, &str); 4] = [
    ("respite_edits", "area"),
    ("respite_members", "part"),
    ("respite_keys", "len"),
    ("respite_store", "gaps"),
];

#[derive(Debug, Clone)]
pub struct Target {
    pub server: DatabaseServer,
    pub schema: Option<String>,
    pub service: Option<String>,
    pub timeout: Duration,
    /// How long the holder of the lock may be silent.
    pub silence: Duration,
}

/// The SQL that sets up and examines one kind of server.
pub trait Schema {
    /// The character around a name.
    const QUOTE: char;

    /// Gives one row: server, schema, zone, offset in seconds, microseconds since 1970, whether
    /// there are `Sessions`, `SysLogs` and `respite_store`, and how many of [`OWN_TABLES`].
    const FACTS: &str;

    /// Is refused unless the account may create tables, and leaves none.
    const TRY_CREATE: &str;

    fn tables() -> Vec<String>;

    /// Also adds one to `gaps`.
    fn triggers() -> Vec<String>;

    /// The grants that go with the tables, and those that go with the triggers.
    fn grants(grantee: &str) -> [Vec<String>; 2];

    fn drop_triggers() -> Vec<String>;

    /// An `INSERT` of a table's rows into itself. Only its rights matter.
    fn copy_rows(table: &str, _column: &str) -> String {
        format!("INSERT INTO {table} SELECT * FROM {table}")
    }

    /// Statements as a file for the server's command-line client.
    fn script(target: &Target, statements: &[String]) -> String;
}

/// A connection to one kind of server.
#[async_trait]
pub trait Wire: Link + Schema + Sized + 'static {
    async fn connect(target: &Target) -> TableResult<Self>;

    fn set_guest(&mut self, guest: bool);

    /// Runs statements that have no parameters.
    async fn sql(&mut self, sql: &str, allowance: Duration) -> TableResult<Vec<Row>>;

    async fn has_triggers(&mut self) -> TableResult<bool>;

    /// Takes or frees a lock that keeps two instances from changing the schema at once. While it
    /// is held, statements wait somewhat longer for the tables that they change.
    async fn set_up_alone(&mut self, alone: bool) -> TableResult<()>;
}

pub struct Server<W>(Target, PhantomData<fn() -> W>);

impl<W: Wire> Server<W> {
    pub fn new(server: &DatabaseServer, settings: &Settings) -> Self {
        let target = Target {
            server: server.clone(),
            schema: settings.schema.clone(),
            service: settings.pleasanter_service.clone(),
            timeout: settings.database_timeout,
            silence: settings.lease.mul_f64(0.85),
        };
        Self(target, PhantomData)
    }

    /// Connecting takes several round trips and some hashing, so it has a longer limit.
    async fn connect(&self) -> TableResult<W> {
        let limit = self.0.timeout * 4;
        timeout(limit, W::connect(&self.0)).await.map_err(|_| timed_out(limit))?
    }

    async fn prepare(&self) -> TableResult<W> {
        let mut wire = self.connect().await?;
        let mut found = facts(&mut wire).await?;
        if found.lacks_tables() || !found.triggers {
            wire.set_up_alone(true).await?;
            found = facts(&mut wire).await?;
            if found.guest && !found.sessions {
                return Err(TableError::Failed(
                    "the application's Sessions table is missing".into(),
                ));
            }
            if found.lacks_tables() {
                change(&mut wire, &W::tables()).await.map_err(advise_install)?;
            }
            wire.set_up_alone(false).await?;
            if let Err(failure @ TableError::Failed(_)) = wire.watch().await {
                return Err(failure);
            }
            found = facts(&mut wire).await?;
        }
        let missing = missing_rights(&mut wire, &found).await?;
        if !missing.is_empty() {
            let cause = format!("this account lacks {}", missing.join(", "));
            return Err(advise_install(TableError::Refused(cause)));
        }
        wire.set_guest(found.guest);
        Ok(wire)
    }
}

#[async_trait]
impl<W: Wire> Dialect for Server<W> {
    async fn link(&self) -> TableResult<Box<dyn Link>> {
        let deadline = Instant::now() + self.0.timeout;
        loop {
            match self.prepare().await {
                Ok(wire) => return Ok(Box::new(wire)),
                // Another instance that is starting may be changing the tables.
                Err(TableError::Conflict(_)) if Instant::now() < deadline => {
                    sleep(SETUP_PAUSE).await
                }
                Err(TableError::Conflict(cause)) => return Err(TableError::Failed(cause)),
                Err(error) => return Err(error),
            }
        }
    }

    fn install_script(&self, grantee: Option<&str>) -> String {
        let [tables, triggers] = grantee.map(W::grants).unwrap_or_default();
        W::script(&self.0, &[W::tables(), tables, W::triggers(), triggers].concat())
    }

    fn uninstall_script(&self) -> String {
        W::script(&self.0, &[W::drop_triggers(), drop_tables()].concat())
    }

    async fn install(&self, grantee: Option<&str>) -> TableResult<()> {
        let [tables, triggers] = grantee.map(W::grants).unwrap_or_default();
        let mut wire = self.connect().await?;
        wire.set_up_alone(true).await?;
        let found = facts(&mut wire).await?;
        if found.lacks_tables() {
            change(&mut wire, &W::tables()).await?;
        }
        change(&mut wire, &tables).await?;
        let missing = if found.triggers { Vec::new() } else { W::triggers() };
        change(&mut wire, &[missing, triggers].concat()).await.map_err(|error| match error {
            TableError::Refused(cause) => TableError::Refused(format!(
                "the tables are installed, but the triggers need an account with more rights: {cause}"
            )),
            error => error,
        })
    }

    async fn uninstall(&self) -> TableResult<()> {
        let mut wire = self.connect().await?;
        wire.set_up_alone(true).await?;
        let watched = facts(&mut wire).await?.triggers;
        match change(&mut wire, &W::drop_triggers()).await {
            // An account that could not add the triggers may not drop even those that are absent.
            Err(TableError::Refused(_)) if !watched => {}
            outcome => outcome?,
        }
        change(&mut wire, &drop_tables()).await
    }

    async fn inspect(&self) -> TableResult<Facts> {
        let mut wire = self.connect().await?;
        let found = facts(&mut wire).await?;
        let mut missing_rights = missing_rights(&mut wire, &found).await?;
        // This goes last, for a refusal may leave a transaction open.
        if found.lacks_tables() && is_refused(&mut wire, W::TRY_CREATE).await? {
            missing_rights.push("CREATE TABLE".into());
        }
        Ok(Facts { missing_rights, ..found })
    }
}

fn drop_tables() -> Vec<String> {
    OWN_TABLES.map(|(table, _)| format!("DROP TABLE IF EXISTS {table}")).into()
}

fn advise_install(error: TableError) -> TableError {
    match error {
        TableError::Refused(cause) => TableError::Refused(format!(
            "{cause}; run `respite install --grant USER` with an account that owns the tables"
        )),
        error => error,
    }
}

async fn change(wire: &mut impl Wire, statements: &[String]) -> TableResult<()> {
    if !statements.is_empty() {
        wire.sql(&statements.join(";\n"), SETUP_LIMIT).await?;
    }
    Ok(())
}

/// [`Link::watch`] for any server.
pub async fn watch<W: Wire>(wire: &mut W) -> TableResult<()> {
    wire.set_up_alone(true).await?;
    let outcome = match wire.has_triggers().await? {
        true => Ok(()),
        false => change(wire, &W::triggers()).await,
    };
    if !matches!(outcome, Err(TableError::Failed(_))) {
        wire.set_up_alone(false).await?;
    }
    outcome
}

/// [`Link::log_clock`] for any server.
pub async fn log_clock<W: Wire>(wire: &mut W) -> TableResult<Option<(Duration, i64)>> {
    let found = facts(wire).await?;
    Ok(found.syslogs.then_some((found.now, found.utc_offset_seconds * 1000)))
}

async fn first(wire: &mut impl Wire, sql: &str) -> TableResult<Reader> {
    Ok(Reader::new(wire.sql(sql, Duration::ZERO).await?.pop().unwrap_or_default()))
}

async fn facts<W: Wire>(wire: &mut W) -> TableResult<Facts> {
    let mut row = first(wire, W::FACTS).await?;
    let mut facts = Facts {
        server: row.text(),
        schema: row.text(),
        time_zone: row.text(),
        utc_offset_seconds: row.int(),
        now: Duration::from_micros(row.int().unsigned_abs()),
        sessions: row.int() != 0,
        syslogs: row.int() != 0,
        triggers: wire.has_triggers().await?,
        ..Facts::default()
    };
    facts.guest = facts.sessions;
    let (store, complete) = (row.int() != 0, row.count() == OWN_TABLES.len());
    if !store {
        return Ok(facts);
    }
    let stored = first(wire, "SELECT format FROM respite_store").await;
    if let Some(format) = stored.map_err(advise_install)?.optional() {
        check_format(format)?;
        facts.format = complete.then_some(format);
        facts.guest = first(wire, "SELECT guest FROM respite_store").await?.int() != 0;
    }
    Ok(facts)
}

/// Tries each kind of statement on no rows.
async fn missing_rights<W: Wire>(wire: &mut W, facts: &Facts) -> TableResult<Vec<String>> {
    let sessions = facts.sessions.then_some(("Sessions", "Ver"));
    let own = OWN_TABLES.into_iter().filter(|_| facts.format.is_some());
    let mut missing = Vec::new();
    for (name, column) in sessions.into_iter().chain(own).collect::<Vec<_>>() {
        let [table, column] = [name, column].map(|name| quote(name, W::QUOTE));
        for (right, statement) in [
            ("SELECT", format!("SELECT {column} FROM {table}")),
            ("INSERT", W::copy_rows(&table, &column)),
            ("UPDATE", format!("UPDATE {table} SET {column} = 0")),
            ("DELETE", format!("DELETE FROM {table}")),
        ] {
            if is_refused(wire, &format!("{statement} WHERE 1 = 0")).await? {
                missing.push(format!("{right} on {name}"));
            }
        }
    }
    Ok(missing)
}

async fn is_refused(wire: &mut impl Wire, sql: &str) -> TableResult<bool> {
    match wire.sql(sql, Duration::ZERO).await {
        Err(TableError::Refused(_)) => Ok(true),
        Err(TableError::Conflict(_)) | Ok(_) => Ok(false),
        Err(failure) => Err(failure),
    }
}

pub fn quote(name: &str, mark: char) -> String {
    format!("{mark}{}{mark}", name.replace(mark, &format!("{mark}{mark}")))
}

/// Splits a statement at each `mark` that is followed by a number: that number, and the text after it.
pub fn parameters(sql: &str, mark: char) -> impl Iterator<Item = (Option<usize>, &str)> {
    sql.split(mark).enumerate().map(|(place, piece)| {
        let digits = piece.bytes().take_while(|byte| place > 0 && byte.is_ascii_digit()).count();
        (piece[..digits].parse().ok(), &piece[digits..])
    })
}

/// Reads a result to its end. The limit is on silence, so a long answer is not taken for an outage.
pub async fn drain<T, E: Into<TableError>>(
    mut results: impl Stream<Item = Result<T, E>> + Unpin,
    limit: Duration,
    mut each: impl FnMut(T) -> Result<(), E>,
) -> TableResult<()> {
    while let Some(result) = timeout(limit, results.next()).await.map_err(|_| timed_out(limit))? {
        result.and_then(&mut each).map_err(Into::into)?;
    }
    Ok(())
}

impl From<sqlx::Error> for TableError {
    fn from(error: sqlx::Error) -> Self {
        let error = match error {
            sqlx::Error::Database(error) => error,
            sqlx::Error::Io(error) => {
                return Self::Failed(format!("cannot reach the database: {error}"));
            }
            error => return Self::Failed(format!("cannot use the database: {error}")),
        };
        let state = error.code().unwrap_or_default();
        let mysql = error.try_downcast_ref::<sqlx::mysql::MySqlDatabaseError>();
        // The messages about data and constraints quote values.
        let cause = match state.get(..2) {
            Some("22" | "23") => format!("the database rejected a row (SQLSTATE {state})"),
            _ => format!("the database says: {}", error.message()),
        };
        match (&*state, mysql.map(|error| error.number())) {
            ("55P03" | "40001" | "40P01" | "23505", _) | (_, Some(1062 | 1205 | 3024 | 3572)) => {
                Self::Conflict(cause)
            }
            ("42501" | "3F000", _)
            | (_, Some(1044 | 1142 | 1143 | 1227 | 1305 | 1370 | 1419 | 1449)) => {
                Self::Refused(cause)
            }
            _ => Self::Failed(cause),
        }
    }
}
