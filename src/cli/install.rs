//! `respite install` and `respite uninstall`.

use anyhow::{Result, anyhow, bail};
use serde_json::json;

use super::Outcome;
use crate::admin::{Client, Stores};
use crate::settings::{Account, DatabaseAddress, Settings, Sources};
use crate::table::{TableError, setup};

pub async fn install(sources: &Sources, grant: Option<String>, print: bool) -> Result<Outcome> {
    let settings = sources.load(Account::Owner)?.settings;
    // The two differ only where Pleasanter's files supply them.
    let everyday = sources.load(Account::User)?.settings;
    let grantee =
        grant.as_deref().or(user(&everyday).filter(|&name| Some(name) != user(&settings)));
    if print {
        return Ok(Outcome::text(setup::install_script(&settings, grantee)?));
    }
    setup::install(&settings, grantee).await.map_err(advise)?;
    let database = Stores::of(&settings).database.unwrap_or_default();
    let granted = grantee.map(|name| format!(" {name} may use them.")).unwrap_or_default();
    let text = format!("respite's tables and triggers are in {database}.{granted}\n");
    Ok(Outcome::new(true, text, json!({ "database": database, "grantee": grantee })))
}

pub async fn uninstall(sources: &Sources, print: bool) -> Result<Outcome> {
    let settings = sources.load(Account::Owner)?.settings;
    if print {
        return Ok(Outcome::text(setup::uninstall_script(&settings)?));
    }
    let database = Stores::of(&settings).database;
    let running = Client::new(settings.admin).report().await;
    if running.is_ok_and(|report| database.is_some() && report.addresses.database == database) {
        bail!("the respite at {} still uses this database; stop it first", settings.admin);
    }
    setup::uninstall(&settings).await.map_err(advise)?;
    let database = database.unwrap_or_default();
    let text = format!("respite's tables and triggers are gone from {database}. Sessions stays.\n");
    Ok(Outcome::new(true, text, json!({ "database": database })))
}

fn advise(error: TableError) -> anyhow::Error {
    match error {
        TableError::Refused(why) => {
            anyhow!(
                "{why}\nIf this account lacks the rights, --print gives the SQL for one that has them."
            )
        }
        error => error.into(),
    }
}

fn user(settings: &Settings) -> Option<&str> {
    match settings.database.as_ref()? {
        DatabaseAddress::Postgres(server)
        | DatabaseAddress::MySql(server)
        | DatabaseAddress::MsSql(server) => Some(&server.user),
        DatabaseAddress::Sqlite(_) => None,
    }
}
