//! Both stores as one: where each command goes, and what happens when a store fails.
//!
//! Workers answer reads from the `cache` or from Redis while the `gate` is open (`routing`). All
//! else is a `job` for the `writer`, which alone talks to the table and to the `replica`.

mod cache;
mod clock;
mod cursor;
mod gate;
mod job;
mod metrics;
mod replica;
mod routing;
mod scope;
mod shared;
mod status;
mod touch;
mod writer;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, anyhow};
use bytes::Bytes;
use tokio::sync::{broadcast, mpsc, oneshot, watch};

use job::{Answer, Job, Task, Verdict};
pub use job::{Command, Watched};
pub use routing::{Pipeline, Router};
use shared::Shared;
pub use status::{Chore, Health, Mode, Progress, Status, Switch};
use writer::Walk;
pub use writer::Writer;

use crate::redis::Connector;
use crate::settings::Settings;
use crate::table::{self, Database};

const STOPPED: &str = "ERR respite is shutting down";

/// All that a store takes from the world, so that a simulation can supply it.
pub struct Surroundings {
    pub database: Arc<dyn Database>,
    pub redis: Option<Connector>,
    /// Since 1970.
    pub now: Duration,
    pub seed: u64,
}

#[derive(Clone)]
pub struct Store {
    shared: Arc<Shared>,
    jobs: mpsc::UnboundedSender<Job>,
}

impl Store {
    /// Starts the writer on a thread of its own, and returns once it has tried both stores.
    /// `None` is `--database none`. A store that is down is no failure.
    pub async fn start(settings: Arc<Settings>) -> anyhow::Result<Option<Self>> {
        let Some(database) = table::open(&settings) else { return Ok(None) };
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let redis = Connector::new(&settings)?;
        let (store, mut writer) =
            Self::new(settings, Surroundings { database, redis, now, seed: fastrand::u64(..) });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (report, started) = oneshot::channel();
        let work = move || async move {
            let outcome = writer.start().await;
            let is_running = outcome.is_ok();
            if report.send(outcome).is_ok() && is_running {
                writer.run().await;
            }
        };
        std::thread::Builder::new()
            .name("writer".to_owned())
            .spawn(move || runtime.block_on(work()))?;
        started.await.context("the writer has stopped")??;
        Ok(Some(store))
    }

    /// A store whose writer the caller starts and runs.
    pub fn new(settings: Arc<Settings>, world: Surroundings) -> (Self, Writer) {
        let shared = Arc::new(Shared::new(settings, world.redis, world.now));
        let (jobs, inbox) = mpsc::unbounded_channel();
        let writer = Writer::new(shared.clone(), inbox, world.database, world.seed);
        (Self { shared, jobs }, writer)
    }

    /// Saves pending touches and gives up the lease.
    pub async fn shutdown(&self) {
        drop(self.ask(Task::Stop).await);
    }

    pub fn status(&self) -> Status {
        self.shared.status.lock().clone()
    }

    pub fn mode(&self) -> Mode {
        self.shared.status.lock().mode
    }

    /// Channels and messages that scripts have published.
    pub fn publications(&self) -> broadcast::Receiver<(Bytes, Bytes)> {
        self.shared.publications.subscribe()
    }

    /// Changes whenever a list or sorted set may have got a member, through any instance.
    pub fn changed(&self) -> watch::Receiver<()> {
        self.shared.changed.subscribe()
    }

    /// Does a chore in small steps, beside clients' work.
    pub async fn maintain(
        &self,
        chore: Chore,
        mut report: impl FnMut(Progress) + Send,
    ) -> anyhow::Result<Progress> {
        let (mut next, mut progress) = (Some(Walk::default()), Progress::default());
        while let Some(walk) = next {
            let verdict =
                self.ask(Task::Chore(chore, walk)).await.map_err(|error| anyhow!(error))?;
            let Answer::Step(after, step) = verdict else { break };
            progress.done += step.done;
            progress.different += step.different;
            progress.unprotected += step.unprotected;
            progress.total = progress.total.max(step.total);
            report(progress);
            next = after;
        }
        Ok(progress)
    }

    /// One for each worker thread, inside its `LocalSet`.
    pub fn router(&self) -> Router {
        Router::new(self.clone())
    }

    async fn ask(&self, task: Task) -> Verdict {
        let (job, verdict) = Job::new(task);
        // If the writer has stopped, the job is dropped and the wait ends at once.
        drop(self.jobs.send(job));
        verdict.await.unwrap_or_else(|_| Err(STOPPED.to_owned()))
    }
}
