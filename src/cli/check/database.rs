//! Whether the database is fit to hold the sessions.

use std::fs::{self, File};
use std::path::Path;
use std::time::SystemTime;

use super::{Findings, Level};
use crate::settings::{DatabaseAddress, Settings};
use crate::table::TableError;
use crate::table::setup::{self, Facts};

const INSTALL: &str = "Run respite install with the owner's account, and --grant for this one.";

pub async fn check(settings: &Settings, found: &mut Findings) {
    let Some(address) = &settings.database else {
        return found.warning("database", "none, so respite only relays", "Give --database.");
    };
    if let DatabaseAddress::Sqlite(file) = address
        && let Err(error) = try_writing_beside(file)
    {
        let message = format!("cannot write in the folder of {address}: {error}");
        return found.problem("database", message, remedy(address));
    }
    let asked = SystemTime::now();
    let facts = match setup::inspect(settings).await {
        Ok(facts) => facts,
        // The server has answered, and the message says what to do.
        Err(TableError::Refused(why)) => return found.add("database", Level::Problem, why, None),
        Err(error) => return found.problem("database", error, remedy(address)),
    };
    found.ok("database", format!("{address} is {}", facts.server));
    tables(settings, &facts, found);
    if !facts.missing_rights.is_empty() {
        let missing = facts.missing_rights.join(", ");
        found.problem("database rights", format!("missing: {missing}"), INSTALL);
    } else {
        found.ok("database rights", "enough");
    }
    found.clock("database clock", facts.now, asked);
    let hours = facts.utc_offset_seconds as f64 / 3600.0;
    found.ok("time zone", format!("{} (UTC{hours:+})", facts.time_zone));
}

/// SQLite needs more files than its own.
fn try_writing_beside(file: &Path) -> std::io::Result<()> {
    let probe = file.with_added_extension(format!("check-{}", std::process::id()));
    File::create_new(&probe)?;
    fs::remove_file(probe)
}

fn tables(settings: &Settings, facts: &Facts, found: &mut Findings) {
    let schema = &facts.schema;
    if facts.guest {
        found.ok("tables", format!("the application's own Sessions is in {schema}"));
    } else if settings.pleasanter_service.is_some() {
        let remedy = "Run CodeDefiner first, or give the right --schema.";
        found.problem("tables", format!("Pleasanter's Sessions is not in {schema}"), remedy);
    }
    let Some(format) = facts.format else {
        let message = format!("respite's own are not in {schema} yet");
        // Whoever creates Sessions owns it, and so may add its triggers.
        return if facts.guest || !facts.missing_rights.is_empty() {
            found.warning("tables", message, "Run respite install, and check again.")
        } else {
            found.ok("tables", format!("{message}; its first start creates them"))
        };
    };
    found.ok("tables", format!("respite's own are in {schema}, in format {format}"));
    if facts.triggers {
        found.ok("triggers", "in place");
    } else {
        let remedy = "Run respite install with an account that may create triggers.";
        found.problem("triggers", "missing, so Redis and the cache cannot be used", remedy);
    }
}

fn remedy(address: &DatabaseAddress) -> &'static str {
    match address {
        DatabaseAddress::Sqlite(_) => {
            "Name a file that respite may write, in a folder that exists."
        }
        DatabaseAddress::Postgres(_) | DatabaseAddress::MySql(_) | DatabaseAddress::MsSql(_) => {
            "See that the server runs, and that the address, password and sslmode are right."
        }
    }
}
