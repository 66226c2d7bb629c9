//! Large requests are taken in a few at a time, so that their number does not decide the memory.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::connection::{Connection, STUCK_TIME};

/// With this much of an unfinished request or transaction, a client needs a place to send more.
const LARGE: usize = 256 * 1024;
const PLACES: usize = 4;

pub fn places() -> Arc<Semaphore> {
    Arc::new(Semaphore::new(PLACES))
}

impl Connection {
    #[inline]
    pub fn is_amid_large_request(&self) -> bool {
        self.socket.input.len() + self.session.queued_size() >= LARGE
    }

    /// Waits for a place, unless the client has one, and then for more input.
    pub async fn wait_for_large_input(&mut self) -> io::Result<()> {
        let places = self.session.shared.places.clone();
        if self.place.is_none() {
            tokio::select! {
                biased;
                place = places.clone().acquire_owned() => self.place = place.ok(),
                over = poll_fn(|cx| self.poll_end(cx)) => return over,
            }
        }
        loop {
            match timeout(STUCK_TIME, poll_fn(|cx| self.poll_input(cx))).await {
                Ok(outcome) => return outcome,
                Err(_) if places.available_permits() > 0 => {}
                Err(stalled) => {
                    let client = self.session.client.id;
                    tracing::warn!(client, "closing a client that has stalled in a large request");
                    return Err(stalled.into());
                }
            }
        }
    }

    /// Sends replies and messages, and reads nothing, until it is over.
    fn poll_end(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        self.send(cx)?;
        if self.is_over() { Poll::Ready(Ok(())) } else { Poll::Pending }
    }
}
