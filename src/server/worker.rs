//! A thread that serves its share of the clients.

use std::io;
use std::net::TcpStream;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{JoinSet, LocalSet};

use super::backend::Backends;
use super::{Shared, connection};

/// Each client holds a clone, so the count of references tells how many there are.
type Ticket = Arc<()>;

pub struct Worker {
    streams: mpsc::UnboundedSender<(TcpStream, Ticket)>,
    ticket: Ticket,
    /// The thread ends when this is dropped, and closes it when it ends.
    running: oneshot::Receiver<()>,
}

impl Worker {
    pub fn start(number: usize, shared: Arc<Shared>) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let (streams, incoming) = mpsc::unbounded_channel();
        let (mut wanted, running) = oneshot::channel();
        let runtime = runtime?;
        std::thread::Builder::new().name(format!("worker-{number}")).spawn(move || {
            let tasks = LocalSet::new();
            let serving = tasks.spawn_local(serve(shared, incoming));
            tasks.block_on(&runtime, async {
                tokio::select! {
                    _ = serving => {}
                    () = wanted.closed() => {}
                }
            });
        })?;
        Ok(Self { streams, ticket: Ticket::default(), running })
    }

    pub fn clients(&self) -> usize {
        Arc::strong_count(&self.ticket) - 1
    }

    pub fn give(&self, stream: TcpStream) -> anyhow::Result<()> {
        self.streams
            .send((stream, self.ticket.clone()))
            .map_err(|_| anyhow::anyhow!("a worker thread has died"))
    }

    /// Waits for the last client to leave. Cancelling this cuts off those that remain.
    pub async fn stop(self) {
        drop(self.streams);
        _ = self.running.await;
    }
}

async fn serve(shared: Arc<Shared>, mut incoming: mpsc::UnboundedReceiver<(TcpStream, Ticket)>) {
    let backends = Backends::new(&shared);
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            stream = incoming.recv() => {
                let Some((stream, ticket)) = stream else { break };
                let serving = connection::serve(stream, shared.clone(), backends.open());
                connections.spawn_local(serving.map(|()| drop(ticket)));
            }
            Some(_) = connections.join_next() => {}
        }
    }
    while connections.join_next().await.is_some() {}
}
