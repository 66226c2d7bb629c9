//! Settings from Pleasanter's parameter files. Every other source outranks them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::address::{self, unsaid_if_empty};
use super::file::read_text;
use super::sources::Given;
use super::value;

/// Pleasanter keeps a connection string for each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Account {
    User,
    /// May create tables and grant rights.
    Owner,
}

pub struct Pleasanter<'a> {
    folder: PathBuf,
    service: String,
    /// Another prefix for the names of variables, which is tried first.
    environment: Option<String>,
    variables: &'a BTreeMap<String, String>,
}

/// One parameter file. Pleasanter allows comments and trailing commas, and ignores case in names.
struct Parameters {
    path: PathBuf,
    values: Map<String, Value>,
}

impl<'a> Pleasanter<'a> {
    pub fn open(root: &Path, variables: &'a BTreeMap<String, String>) -> Result<Self> {
        let folder = find_parameters(root)?;
        let service = Parameters::read(&folder, "Service.json")?;
        let (environment, service) = (service.get("EnvironmentName"), service.require("Name")?);
        Ok(Self { folder, service, environment, variables })
    }

    /// Fills the gaps in `given`. Returns a note if the Redis address is passed over.
    pub fn offer(
        &self,
        given: &mut Given,
        account: Account,
        listen: SocketAddr,
    ) -> Result<Option<String>> {
        given.offer("pleasanter_service", self.service.clone(), "Name in Service.json".into());
        if !given.has("database") {
            let (text, origin) = self.database(account)?;
            given.offer("database", text, origin);
        }
        let session = Parameters::read(&self.folder, "Session.json")?;
        let origin = session.origin("RetentionPeriod");
        let minutes = value::count(&session.get("RetentionPeriod").unwrap_or_default());
        let minutes =
            minutes.ok().with_context(|| format!("{origin} must be a number of minutes"))?;
        given.offer("retention", format!("{minutes}m"), origin);
        if given.has("redis") {
            return Ok(None);
        }
        let alone = |why| Ok(Some(format!("{why}, so the table serves alone; --redis adds Redis")));
        // A Redis that Pleasanter does not use holds only stale sessions, which must not win.
        if !session.get("UseKeyValueStore").is_some_and(|text| text.eq_ignore_ascii_case("true")) {
            return alone("UseKeyValueStore in Session.json is not true");
        }
        let kvs = Parameters::read(&self.folder, "Kvs.json")?;
        let name = "ConnectionStringForSession";
        let Some((text, origin)) = self.look_up(&kvs, name, &[format!("Kvs_{name}")], &[]) else {
            return alone("Kvs.json names no Redis");
        };
        if address::redis(&text).is_ok_and(|redis| redis.reaches(listen)) {
            return alone("Kvs.json points at respite itself");
        }
        given.offer("redis", text, origin);
        Ok(None)
    }

    fn database(&self, account: Account) -> Result<(String, String)> {
        let rds = Parameters::read(&self.folder, "Rds.json")?;
        let dbms = rds.require("Dbms")?;
        let scheme = match dbms.to_lowercase().as_str() {
            "postgresql" => "postgres",
            "mysql" => "mysql",
            "sqlserver" => "sqlserver",
            _ => bail!("{} must be SQLServer, PostgreSQL or MySQL", rds.origin("Dbms")),
        };
        let name = match account {
            Account::User => "UserConnectionString",
            Account::Owner => "OwnerConnectionString",
        };
        let general = [format!("Rds_{name}"), "Rds_ConnectionString".to_owned()];
        let specific = [format!("Rds_{dbms}_{name}"), format!("Rds_{dbms}_ConnectionString")];
        let (text, origin) = self.look_up(&rds, name, &general, &specific).with_context(|| {
            let variable = format!("{}_{}", self.service, specific[0]);
            format!("{} is empty, and {variable} is not set", rds.origin(name))
        })?;
        Ok((format!("{scheme}:{}", text.replace("#ServiceName#", &self.service)), origin))
    }

    /// A parameter, or else the first variable that Pleasanter would take for it, and its origin.
    fn look_up(
        &self,
        file: &Parameters,
        name: &str,
        general: &[String],
        specific: &[String],
    ) -> Option<(String, String)> {
        if let Some(text) = file.get(name) {
            return Some((text, file.origin(name)));
        }
        let by_environment = self.environment.iter().flat_map(|prefix| {
            let suffixes = general.iter().map(String::as_str);
            // Some versions leave out `Rds_` here.
            [name].into_iter().chain(suffixes).map(move |suffix| format!("{prefix}_{suffix}"))
        });
        let by_service =
            specific.iter().chain(general).map(|suffix| format!("{}_{suffix}", self.service));
        by_environment.chain(by_service).find_map(|variable| {
            Some((unsaid_if_empty(self.variables.get(&variable)?.clone())?, variable))
        })
    }
}

fn find_parameters(root: &Path) -> Result<PathBuf> {
    let places = ["", "Parameters", "App_Data/Parameters", "Implem.Pleasanter/App_Data/Parameters"];
    let mut folders = places.into_iter().map(|place| root.join(place));
    let found = folders.find(|at| at.join("Service.json").exists() || at.join("Env.json").exists());
    let folder = found.with_context(|| {
        format!("found no App_Data/Parameters/Service.json in {}", root.display())
    })?;
    if !folder.join("Env.json").exists() {
        return Ok(folder);
    }
    Ok(Parameters::read(&folder, "Env.json")?.get("ParametersPath").map_or(folder, PathBuf::from))
}

impl Parameters {
    fn read(folder: &Path, name: &str) -> Result<Self> {
        let path = folder.join(name);
        let text = read_text(&path)?;
        // The parser recurses, and the files that we read are flat.
        let brackets = text.matches(['{', '[']).count();
        ensure!(brackets < 200, "{} is not a parameter file", path.display());
        match json5::from_str(&text) {
            Ok(Value::Object(values)) => Ok(Self { path, values }),
            Ok(_) => bail!("{} is not a JSON object", path.display()),
            Err(error) => bail!("{} is not valid JSON: {error}", path.display()),
        }
    }

    fn get(&self, name: &str) -> Option<String> {
        match self.values.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1 {
            Value::Null => None,
            Value::String(text) => unsaid_if_empty(text.clone()),
            other => Some(other.to_string()),
        }
    }

    fn require(&self, name: &str) -> Result<String> {
        self.get(name).with_context(|| format!("{} is missing", self.origin(name)))
    }

    fn origin(&self, name: &str) -> String {
        format!("{name} in {}", self.path.display())
    }
}
