//! Every setting, and where each comes from: flag, variable, file or default.

mod address;
mod dotnet;
mod file;
mod password;
mod pleasanter;
mod sources;
#[cfg(test)]
mod tests;
mod value;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use secrecy::SecretString;
use tracing::level_filters::LevelFilter;

pub use self::address::{DatabaseAddress, DatabaseServer, DatabaseTls, RedisAddress};
pub use self::file::template;
pub use self::password::Password;
pub use self::pleasanter::Account;
pub use self::sources::{Loaded, Sources};
use self::value::{
    count, duration, field_format, level, list, log_format, name, optional, path, positive, secret,
    size, socket, time_of_day,
};
use crate::engine::FieldFormat;

/// What `--help` and `config.toml` say of one setting.
#[derive(Debug)]
pub struct Description {
    pub name: &'static str,
    pub default: &'static str,
    pub help: &'static str,
}

/// Makes the struct, its descriptions and its reader from one list, so that they cannot differ.
macro_rules! settings {
    ($(#[doc = $help:literal] $name:ident: $type:ty = $default:literal, $parse:expr;)*) => {
        #[derive(Debug, Clone)]
        pub struct Settings {
            $(#[doc = $help] pub $name: $type,)*
        }

        pub const DESCRIPTIONS: &[Description] = &[$(Description {
            name: stringify!($name),
            default: $default,
            help: $help.trim_ascii_start(),
        },)*];

        impl Settings {
            fn read(given: &sources::Given) -> anyhow::Result<Self> {
                Ok(Self { $($name: given.parse(stringify!($name), $default, $parse)?,)* })
            }
        }
    };
}

settings! {
    /// The address that clients connect to. Port 0 takes a free port.
    listen: SocketAddr = "127.0.0.1:6380", socket;
    /// The address of the status page, /metrics, /healthz and /readyz.
    admin: SocketAddr = "127.0.0.1:9380", socket;
    /// Redis: redis://, rediss:// or a StackExchange.Redis string. Without it the table serves alone.
    redis: Option<RedisAddress> = "", optional(address::redis);
    /// The database: sqlite://, postgres://, mysql://, sqlserver://, an ADO.NET string, or none for a relay.
    database: Option<DatabaseAddress> = "sqlite://respite.db", address::database;
    /// Pleasanter's folder. Its parameter files give the database, Redis and the retention.
    pleasanter: Option<PathBuf> = "", optional(path);
    /// The name of the Pleasanter service, if its parameter files are not at hand.
    pleasanter_service: Option<String> = "", optional(name);

    /// The password that clients must give. By default it is Redis's, if Redis has one.
    password: Option<SecretString> = "", optional(secret);
    /// A file that holds the clients' password.
    password_file: Option<PathBuf> = "", optional(path);
    /// A file that holds Redis's password. It replaces the one in the address.
    redis_password_file: Option<PathBuf> = "", optional(path);
    /// A file that holds the database's password. It replaces the one in the address.
    database_password_file: Option<PathBuf> = "", optional(path);
    /// A PEM certificate chain. With it, clients must connect by TLS.
    tls_cert: Option<PathBuf> = "", optional(path);
    /// The PEM private key of tls_cert.
    tls_key: Option<PathBuf> = "", optional(path);
    /// A PEM file of authorities to trust for the certificates of Redis and the database.
    tls_ca: Option<PathBuf> = "", optional(path);

    /// The PostgreSQL schema that holds Sessions. By default respite finds it.
    schema: Option<String> = "", optional(name);
    /// The time zone of the dates in Sessions. By default it is the database's.
    time_zone: Option<String> = "", optional(name);
    /// How long a session that the application wrote by SQL outlives its last change.
    retention: Duration = "24h", duration;
    /// How a field splits into Key and Page: underscore, last_underscore, json or delimiter:CHAR.
    field_format: FieldFormat = "underscore", field_format;
    /// Hash fields whose new values may be saved up to a second late.
    lazy_fields: Vec<String> = "LastAccessTime", list(name);
    /// Glob patterns of the keys to protect. Empty means all.
    keys: Vec<String> = "", list(name);
    /// Memory for cached sessions. 0 turns the cache off.
    cache_size: usize = "64MiB", size;
    /// The time between sweeps of expired rows.
    sweep_interval: Duration = "1m", duration;
    /// Local times of day, such as 03:30, to sweep at instead.
    sweep_at: Vec<jiff::civil::Time> = "", list(time_of_day);
    /// The most rows that one step of a sweep removes.
    sweep_batch: usize = "100", positive(count);

    /// How long Redis may take to answer before respite falls back to the table.
    redis_timeout: Duration = "400ms", duration;
    /// How long the database may take to answer before respite falls back to Redis.
    database_timeout: Duration = "600ms", duration;
    /// How long other instances wait for one that has gone silent. Must exceed redis_timeout.
    lease: Duration = "700ms", duration;
    /// How long a store must be well again before respite returns to it.
    recovery_delay: Duration = "1s", duration;

    /// The longest that a script may run.
    script_timeout: Duration = "400ms", duration;
    /// The most memory that a script may use.
    script_memory: usize = "64MiB", positive(size);
    /// The most clients at once.
    max_clients: usize = "20000", positive(count);
    /// The largest request.
    max_request_size: usize = "32MiB", positive(size);
    /// The most arguments of one command.
    max_arguments: usize = "1048576", positive(count);
    /// The most commands between MULTI and EXEC.
    max_queued_commands: usize = "100000", positive(count);
    /// The most reply data that a client may leave unread.
    max_unread_size: usize = "256MiB", positive(size);

    /// Threads that serve clients. 0 means one for each core. They fill up 64 clients at a time.
    threads: usize = "0", count;
    /// A thread stays awake this long after answers from memory that came this close together.
    spin_microseconds: usize = "100", count;
    /// A name that stays the same over restarts and is unique. By default, host name and address.
    instance: Option<String> = "", optional(name);
    /// off, error, warn, info, debug or trace.
    log_level: LevelFilter = "info", level;
    /// text or json.
    log_format: LogFormat = "text", log_format;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

impl Default for Settings {
    #[expect(clippy::expect_used, reason = "the defaults are constants, and tests read them")]
    fn default() -> Self {
        Self::read(&sources::Given::default()).expect("every default is valid")
    }
}

impl Description {
    pub fn flag(&self) -> String {
        self.name.replace('_', "-")
    }

    pub fn variable(&self) -> String {
        format!("RESPITE_{}", self.name.to_uppercase())
    }
}
