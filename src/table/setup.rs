//! Adding, removing and examining respite's tables and triggers, for the operator's commands.

use std::time::Duration;

use super::connection::{parse_zone, zone_offset};
use super::link::Dialect;
use super::{TableError, TableResult};
use crate::settings::Settings;

/// What [`inspect`] finds.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Facts {
    /// The product and its version.
    pub server: String,
    /// The schema, database or file that holds the tables.
    pub schema: String,
    /// The zone of the times in `Sessions`, and how far it is now ahead of UTC.
    pub time_zone: String,
    pub utc_offset_seconds: i64,
    /// The database's clock, since 1970.
    pub now: Duration,
    /// Whether `Sessions` exists.
    pub sessions: bool,
    /// Whether `Sessions` is the application's own table.
    pub guest: bool,
    /// The format of respite's tables, if they are all there.
    pub format: Option<i64>,
    pub triggers: bool,
    /// Whether `SysLogs` exists.
    pub syslogs: bool,
    /// What this account cannot do although respite needs it, such as `DELETE on Sessions`.
    pub missing_rights: Vec<String>,
}

impl Facts {
    pub fn lacks_tables(&self) -> bool {
        self.format.is_none() || !self.sessions
    }
}

/// Creates what is missing, and lets `grantee` use it. On MySQL that is `user` or `user@host`.
pub async fn install(settings: &Settings, grantee: Option<&str>) -> TableResult<()> {
    dialect(settings)?.install(grantee).await
}

/// Removes respite's own tables and triggers. `Sessions` and its rows stay.
pub async fn uninstall(settings: &Settings) -> TableResult<()> {
    dialect(settings)?.uninstall().await
}

/// The SQL of [`install`], made without connecting: for the schema that the settings name.
pub fn install_script(settings: &Settings, grantee: Option<&str>) -> TableResult<String> {
    Ok(dialect(settings)?.install_script(grantee))
}

pub fn uninstall_script(settings: &Settings) -> TableResult<String> {
    Ok(dialect(settings)?.uninstall_script())
}

/// Looks at the database and changes nothing.
pub async fn inspect(settings: &Settings) -> TableResult<Facts> {
    let mut facts = dialect(settings)?.inspect().await?;
    if let Some(name) = &settings.time_zone {
        facts.utc_offset_seconds = zone_offset(&parse_zone(name)?, facts.now) / 1000;
        facts.time_zone.clone_from(name);
    }
    Ok(facts)
}

fn dialect(settings: &Settings) -> TableResult<Box<dyn Dialect>> {
    super::dialect(settings)
        .ok_or_else(|| TableError::Refused("this needs a database, and --database is none".into()))
}
