//! A connection to Redis with one user.

use std::future::poll_fn;
use std::io;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;

use super::wire::{Wire, allowance, silence};
use super::{RedisError, Stream};
use crate::protocol::{Reply, decode};

/// After an error or a cancelled call it is out of step, and refuses further calls.
pub struct Connection {
    pub(super) wire: Wire,
    pub(super) time_limit: Option<Duration>,
    pushes: Vec<Reply>,
    in_step: bool,
}

impl Connection {
    pub(super) fn new(stream: Box<dyn Stream>, time_limit: Duration) -> Self {
        let wire = Wire::new(stream);
        Self { wire, time_limit: Some(time_limit), pushes: Vec::new(), in_step: true }
    }

    /// Sets how long Redis may stay silent while it owes a reply. A link inherits this.
    #[must_use]
    pub fn with_time_limit(self, time_limit: Option<Duration>) -> Self {
        Self { time_limit, ..self }
    }

    pub fn set_time_limit(&mut self, time_limit: Duration) {
        self.time_limit = Some(time_limit);
    }

    /// Sends the commands in `raw` and waits for `count` replies. Pushes are set aside.
    pub async fn call(&mut self, raw: &[u8], count: usize) -> Result<Vec<Reply>, RedisError> {
        let replies = self.call_raw(raw, count).await?;
        replies.iter().map(|reply| decode(reply).map_err(RedisError::lost)).collect()
    }

    /// Like [`Connection::call`], but leaves each reply as it came.
    pub async fn call_raw(&mut self, raw: &[u8], count: usize) -> Result<Vec<Bytes>, RedisError> {
        if !std::mem::take(&mut self.in_step) {
            return Err(RedisError::unsent("an earlier call on this connection did not finish"));
        }
        // A connection that closed while idle is worth telling apart: sending again is safe.
        if let Some(Err(cause)) = poll_fn(|cx| self.wire.poll_read(cx)).now_or_never() {
            return Err(RedisError::unsent(cause));
        }
        let replies = self.exchange(raw, count).await.map_err(RedisError::lost)?;
        self.in_step = true;
        Ok(replies)
    }

    async fn exchange(&mut self, raw: &[u8], count: usize) -> io::Result<Vec<Bytes>> {
        let limit = self.time_limit.map(|limit| limit + allowance(raw.len(), count));
        let mut replies = Vec::with_capacity(count);
        let (mut written, mut sent) = (0, false);
        while !sent || replies.len() < count {
            let progress = poll_fn(|cx| {
                if !sent && self.wire.poll_write(cx, raw, &mut written)?.is_ready() {
                    sent = true;
                    return Poll::Ready(Ok(()));
                }
                self.wire.poll_read(cx)
            });
            match limit {
                Some(limit) => {
                    tokio::time::timeout(limit, progress).await.map_err(|_| silence(limit))??;
                }
                None => progress.await?,
            }
            while replies.len() < count {
                match self.wire.scan()? {
                    Some(b'>') => self.pushes.push(decode_scanned(&mut self.wire)?),
                    Some(_) => replies.push(self.wire.take()),
                    None => break,
                }
            }
        }
        Ok(replies)
    }

    /// The RESP3 pushes that came before the last reply, oldest first.
    pub fn take_pushes(&mut self) -> Vec<Reply> {
        std::mem::take(&mut self.pushes)
    }

    /// Sends commands whose replies are left for [`Connection::receive`].
    pub async fn send(&mut self, raw: &[u8]) -> Result<(), RedisError> {
        self.call_raw(raw, 0).await.map(drop)
    }

    /// Waits, without a limit, for the next reply or push. Safe to cancel.
    pub async fn receive(&mut self) -> Result<Reply, RedisError> {
        while self.wire.scan().map_err(RedisError::lost)?.is_none() {
            poll_fn(|cx| self.wire.poll_read(cx)).await.map_err(RedisError::lost)?;
        }
        decode_scanned(&mut self.wire).map_err(RedisError::lost)
    }
}

fn decode_scanned(wire: &mut Wire) -> io::Result<Reply> {
    decode(&wire.take()).map_err(io::Error::other)
}
