//! A thread for blocking calls. It is always the same one, unlike a pool's, so its core still has
//! the pages of the last call. One that hangs is left behind.

use std::sync::mpsc;
use std::time::Duration;

use tokio::sync::oneshot;

use crate::table::link::timed_out;
use crate::table::{TableError, TableResult};

pub struct Thread(mpsc::Sender<Box<dyn FnOnce() + Send>>);

impl Thread {
    /// It ends when this is dropped.
    pub fn start() -> TableResult<Self> {
        let (calls, waiting) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        let work = move || waiting.into_iter().for_each(|call| call());
        std::thread::Builder::new().name("sqlite".into()).spawn(work).map_err(failed)?;
        Ok(Self(calls))
    }

    pub async fn run<T: Send + 'static>(
        &self,
        limit: Duration,
        work: impl FnOnce() -> TableResult<T> + Send + 'static,
    ) -> TableResult<T> {
        let (report, outcome) = oneshot::channel();
        self.0.send(Box::new(move || drop(report.send(work())))).map_err(failed)?;
        tokio::time::timeout(limit, outcome).await.map_err(|_| timed_out(limit))?.map_err(failed)?
    }
}

fn failed(error: impl std::fmt::Display) -> TableError {
    TableError::Failed(format!("SQLite: {error}"))
}
