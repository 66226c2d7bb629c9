//! Each feature through the wire, what an outage and the sweep cost clients, and how soon SQL shows.
//!
//!     cargo bench --bench features -- [--database postgres] [--cache-size 0] [NAME ...]

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../../tests/support/mod.rs"]
mod support;

mod drive;
mod outage;
mod sessions;
mod sql;
mod steps;
mod sweep;

use clap::Parser;

use support::{Database, Dialect, Launch, SqlServer};

#[derive(Parser)]
struct Options {
    /// Features, `outage`, `sweep` or `sql`. By default, all.
    names: Vec<String>,
    #[arg(long, value_enum, default_value = "sqlite")]
    database: Dialect,
    #[arg(long)]
    cache_size: Option<String>,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn has(&self, name: &str) -> bool {
        self.names.is_empty() || self.names.iter().any(|chosen| chosen == name)
    }

    /// respite with its defaults, on a database of its own.
    fn launch(&self) -> (Launch, Database) {
        let database = Database::with_server(self.database, SqlServer::durable);
        let launch = Launch::with_defaults().set("database", database.url());
        (
            self.cache_size.iter().fold(launch, |launch, size| launch.set("cache_size", size)),
            database,
        )
    }
}

fn main() {
    let options = Options::parse();
    steps::run(&options);
    if options.has("sql") {
        sql::run(&options);
    }
    if options.has("outage") {
        outage::run(&options);
    }
    if options.has("sweep") {
        sweep::run(&options);
    }
}
