//! The connection: logging in, time limits, cells and errors.

use std::time::Duration;

use secrecy::ExposeSecret;
use tiberius::error::Error;
use tiberius::{AuthMethod, ColumnData, ColumnType, Config, EncryptionLevel};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::rustls::crypto::ring;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

use super::request::Request;
use crate::settings::{DatabaseServer, DatabaseTls};
use crate::table::link::{Cell, Row, timed_out};
use crate::table::server::drain;
use crate::table::{TableError, TableResult};

/// The number of respite's own `THROW`.
const THROWN: u32 = 50_000;

pub struct Client(tiberius::Client<Compat<TcpStream>>);

/// The rows of each `SELECT`, up to the last that has any.
pub type Results = Vec<Vec<Row>>;

impl Client {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is what sqlx uses")]
    pub async fn connect(server: &DatabaseServer) -> TableResult<Self> {
        // tiberius takes the process's provider. A second installation fails, and changes nothing.
        let _ = ring::default_provider().install_default();
        let client = match log_in(server, &server.host, server.port).await {
            Err(Error::Routing { host, port }) => log_in(server, &host, port).await,
            client => client,
        };
        Ok(Self(client?))
    }

    /// Runs SQL whose `SET` statements outlast it.
    pub async fn batch(&mut self, sql: &str, limit: Duration) -> TableResult<Results> {
        let results = read(self.0.simple_query(sql), limit).await;
        self.settle(results, limit).await
    }

    pub async fn send(&mut self, request: Request, limit: Duration) -> TableResult<Results> {
        let results = read(request.into_query().query(&mut self.0), limit).await;
        self.settle(results, limit).await
    }

    /// Not every error ends the transaction, and a connection that stays must hold no row.
    async fn settle(
        &mut self,
        results: TableResult<Results>,
        limit: Duration,
    ) -> TableResult<Results> {
        if let Err(TableError::Conflict(_) | TableError::Refused(_)) = results {
            read(self.0.simple_query("IF @@TRANCOUNT > 0 ROLLBACK"), limit).await?;
        }
        results
    }
}

async fn log_in(
    server: &DatabaseServer,
    host: &str,
    port: u16,
) -> tiberius::Result<tiberius::Client<Compat<TcpStream>>> {
    let mut config = Config::new();
    config.host(host);
    config.port(port);
    config.database(&server.database);
    config.application_name("respite");
    let password = server.password.get();
    let password = password.as_ref().map_or("", ExposeSecret::expose_secret);
    config.authentication(AuthMethod::sql_server(&server.user, password));
    config.command_timeout(None);
    config.lossy_utf16_decoding(true);
    config.encryption(match server.tls {
        DatabaseTls::Disabled => EncryptionLevel::NotSupported,
        DatabaseTls::Unverified | DatabaseTls::Verified => EncryptionLevel::Required,
    });
    if server.tls != DatabaseTls::Verified {
        config.trust_cert();
    } else if let Some(path) = &server.tls_ca {
        config.trust_cert_ca(path.display());
    }
    let stream = TcpStream::connect((host, port)).await?;
    stream.set_nodelay(true)?;
    tiberius::Client::connect(config, stream.compat_write()).await
}

async fn read<'a>(
    answer: impl Future<Output = tiberius::Result<tiberius::QueryStream<'a>>>,
    limit: Duration,
) -> TableResult<Results> {
    let rows = timeout(limit, answer).await.map_err(|_| timed_out(limit))??.into_row_stream();
    let mut results = Results::new();
    drain(rows, limit, |row| {
        let place = row.result_index();
        results.resize_with(place + 1, Vec::new);
        let cells = row.cells().map(|(column, data)| cell(column.column_type(), data));
        results[place].push(cells.collect::<tiberius::Result<_>>()?);
        Ok(())
    })
    .await?;
    Ok(results)
}

/// Text is `nvarchar`, and bytes are `varchar`.
fn cell(kind: ColumnType, data: &ColumnData) -> tiberius::Result<Cell> {
    Ok(match data {
        ColumnData::I32(number) => number.map(i64::from).into(),
        ColumnData::I64(number) => (*number).into(),
        ColumnData::String(Some(digits)) if kind == ColumnType::BigVarChar => {
            let damaged = |_| Error::Conversion("a stored value is not hexadecimal".into());
            Cell::Blob(hex::decode(&**digits).map_err(damaged)?.into())
        }
        ColumnData::String(Some(text)) => Cell::text(text),
        _ => Cell::Null,
    })
}

impl From<Error> for TableError {
    fn from(error: Error) -> Self {
        let error = match error {
            Error::Server(error) => error,
            Error::Io { message, .. } => {
                return Self::Failed(format!("cannot reach the database: {message}"));
            }
            // The later sentences are advice for programmers.
            Error::Tls(message) => {
                let cause = message.split(". ").next().unwrap_or_default();
                return Self::Failed(format!("cannot use TLS: {cause}; see tls_ca and sslmode"));
            }
            error => return Self::Failed(format!("cannot use the database: {error}")),
        };
        let said = format!("the database says: {}", error.message());
        // Many messages quote values, so only those that are known not to are passed on.
        let numbered = format!("the database gave error {}", error.code());
        match error.code() {
            // A deadlock or a locked row; a duplicate key.
            1205 | 1222 => Self::Conflict(said),
            2601 | 2627 => Self::Conflict(numbered),
            // Missing rights.
            229 | 230 | 262 | 297 | 1088 | 2104 | 2760 | 3701 | 4613 | 8197 | 15151 | 15247 => {
                Self::Refused(said)
            }
            // A statement that an old server does not know, or a missing table or column.
            102 | 156 | 195 | 207 | 208 | 319 | 2812 => Self::Failed(said),
            // No space, read-only, no way into the database, or an expired password.
            1105 | 9002 | 3906 | 4060 | 18487 | 18488 => Self::Failed(said),
            // The server does not say why a login failed.
            18456 => Self::Failed(format!("{said} Check the user and the password")),
            THROWN => Self::Failed(error.message().into()),
            _ => Self::Failed(numbered),
        }
    }
}
