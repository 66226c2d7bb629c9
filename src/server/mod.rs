//! The clients' side: connections, their state, and the commands that need no store.

mod access;
mod backend;
mod blocking;
mod buffer;
mod clients;
mod connection;
mod intake;
mod lines;
mod local;
mod pubsub;
mod relay;
mod session;
mod socket;
mod spin;
mod traffic;
mod transaction;
mod worker;

use std::net::SocketAddr;
use std::num::NonZero;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

pub use access::Access;
pub use traffic::Traffic;

use crate::redis::Connector;
use crate::settings::Settings;
use crate::store::Store;
use clients::Clients;
use lines::Lines;
use pubsub::Hub;
use traffic::Meters;
use worker::Worker;

/// How long clients get, at shutdown, to receive the replies that they are owed.
const DRAIN_TIME: Duration = Duration::from_secs(5);
/// Clients of one thread share its wake-ups and its writes to Redis, so up to this many cost less
/// there than spread over several.
const BATCHING_CLIENTS: usize = 64;
const ACCEPT_PAUSE: Duration = Duration::from_millis(200);
const ACCEPT_BACKLOG: i32 = 4096;
/// Files for everything but clients: the stores, the HTTP port and the runtimes.
const SPARE_FILES: u64 = 1024;

pub struct Server {
    listener: std::net::TcpListener,
    address: SocketAddr,
    settings: Arc<Settings>,
    connector: Option<Connector>,
    access: Access,
    traffic: Traffic,
}

/// What all the workers of an instance have in common.
struct Shared {
    settings: Arc<Settings>,
    address: SocketAddr,
    started: Instant,
    run_id: String,
    store: Option<Store>,
    connector: Option<Connector>,
    access: Access,
    clients: Clients,
    lines: Lines,
    /// For the clients that are sending large requests.
    places: Arc<Semaphore>,
    hub: Arc<Hub>,
    meters: Meters,
}

impl Server {
    /// Reads the certificates and opens the port. Clients wait there until [`Server::serve`].
    pub fn bind(settings: Arc<Settings>) -> anyhow::Result<Self> {
        let access = Access::new(&settings)?;
        let connector = Connector::new(&settings)?;
        // A relayed client may need a connection to Redis as well as its own.
        let files = (settings.max_clients as u64).saturating_mul(2).saturating_add(SPARE_FILES);
        rlimit::increase_nofile_limit(files).context("cannot raise the limit on open files")?;
        let listener = std::net::TcpListener::bind(settings.listen)
            .with_context(|| format!("cannot listen for clients on {}", settings.listen))?;
        socket2::SockRef::from(&listener).listen(ACCEPT_BACKLOG)?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        Ok(Self { listener, address, settings, connector, access, traffic: Traffic::default() })
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    pub fn traffic(&self) -> Traffic {
        self.traffic.clone()
    }

    /// The handle that reloads the password and the certificate.
    pub fn access(&self) -> Access {
        self.access.clone()
    }

    /// Serves until `shutdown`, then answers what is in flight. Without a store it is a plain
    /// relay. Install the metrics recorder first.
    pub async fn serve(
        self,
        store: Option<Store>,
        shutdown: impl Future<Output = ()>,
    ) -> anyhow::Result<()> {
        let Self { listener, address, settings, connector, access, traffic } = self;
        let listener = TcpListener::from_std(listener)?;
        let threads = NonZero::new(settings.threads).map_or_else(
            || std::thread::available_parallelism().context("cannot count the cores; set threads"),
            Ok,
        )?;
        let (hub, _hub_tasks) = Hub::start(connector.clone(), store.as_ref()).await;
        let shared = Arc::new(Shared {
            settings,
            address,
            started: Instant::now(),
            run_id: (0..40).map(|_| fastrand::digit(16)).collect(),
            store,
            connector,
            access,
            clients: Clients::default(),
            lines: Lines::default(),
            places: intake::places(),
            hub,
            meters: Meters::new(traffic),
        });
        let workers = (0..threads.get()).map(|number| Worker::start(number, shared.clone()));
        let workers: Vec<_> = workers.collect::<Result<_, _>>().context("cannot start a thread")?;
        let outcome = tokio::select! {
            outcome = accept(listener, &workers) => outcome,
            () = shutdown => Ok(()),
        };
        shared.clients.drain();
        let stopped = futures_util::future::join_all(workers.into_iter().map(Worker::stop));
        if tokio::time::timeout(DRAIN_TIME, stopped).await.is_err() {
            tracing::warn!(clients = shared.clients.count(), "stopping with replies unsent");
        }
        outcome
    }
}

/// Fills each worker to [`BATCHING_CLIENTS`], and after that the one that has the fewest.
async fn accept(listener: TcpListener, workers: &[Worker]) -> anyhow::Result<()> {
    loop {
        match listener.accept().await.and_then(|(stream, _)| stream.into_std()) {
            Ok(stream) => {
                let load = |worker: &&Worker| worker.clients().max(BATCHING_CLIENTS - 1);
                workers.iter().min_by_key(load).context("there is no worker")?.give(stream)?;
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a client");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}
