//! The server's life: validate, bind, serve, reload and drain.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use tokio::net::TcpListener;

use super::Signals;
use super::check::{NO_RELAY, is_cluster};
use super::logging::{Destination, Log};
use crate::admin::{self, Admin};
use crate::server::{Access, Server};
use crate::settings::{Account, Loaded, Settings, Sources};
use crate::store::Store;

pub enum Signal {
    Reload,
    Stop,
}

pub async fn run(sources: &Sources, mut signals: Signals, log: Destination) -> Result<()> {
    let Loaded { settings, notes } = sources.load(Account::User)?;
    let log = Log::start(settings.log_level, settings.log_format, log)?;
    notes.iter().for_each(|note| tracing::warn!("{note}"));
    if settings.database.is_none() && is_cluster(&settings).await {
        bail!("{NO_RELAY}; give a --database other than none");
    }
    let metrics = admin::install_recorder()?;

    let server = Server::bind(Arc::new(settings.clone()))?;
    let http = TcpListener::bind(settings.admin).await;
    let http = http.with_context(|| format!("cannot listen for HTTP on {}", settings.admin))?;
    let (clients, admin) = (server.local_addr(), http.local_addr()?);
    let instance = settings.instance.clone().or_else(|| Some(instance_name(clients)));
    let settings = Arc::new(Settings { instance, ..settings });

    let store = Store::start(settings.clone()).await?;
    let pages = Admin::new(settings.clone(), store.clone(), server.traffic(), metrics)?;
    let pages = tokio::spawn(pages.serve(http));
    tracing::info!(%clients, %admin, "listening");
    signals.ready();

    let access = server.access();
    let stop = async {
        while let Signal::Reload = signals.next().await {
            match reload(sources, &settings, &access, &log) {
                Ok(()) => {
                    tracing::info!("reloaded the passwords, the certificate and the log level")
                }
                Err(error) => tracing::error!("cannot reload, so nothing has changed: {error:#}"),
            }
        }
        tracing::info!("stopping");
        pages.abort();
    };
    let outcome = server.serve(store.clone(), stop).await;
    if let Some(store) = store {
        store.shutdown().await;
    }
    outcome
}

/// `detail` tells the instances of one host apart.
pub fn instance_name(detail: impl std::fmt::Display) -> String {
    format!("{}/{detail}", gethostname::gethostname().to_string_lossy())
}

fn reload(sources: &Sources, running: &Settings, access: &Access, log: &Log) -> Result<()> {
    let mut settings = sources.load(Account::User)?.settings;
    settings.keep_stores_of(running);
    access.reload(&settings)?;
    running.take_passwords_of(&settings);
    log.set_level(settings.log_level)
}
