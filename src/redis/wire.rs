//! One stream to Redis, cut into replies.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWrite};

use super::Stream;
use crate::protocol::Scanner;

const READ_SIZE: usize = 64 * 1024;
const MIN_READ_SIZE: usize = 4 * 1024;

pub struct Wire {
    stream: Box<dyn Stream>,
    input: BytesMut,
    scanner: Scanner,
    /// How much of `input` is whole replies.
    scanned: usize,
}

impl Wire {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self { stream, input: BytesMut::new(), scanner: Scanner::default(), scanned: 0 }
    }

    /// Writes `bytes` from `written` on, and counts it up.
    pub fn poll_write(
        &mut self,
        cx: &mut Context,
        bytes: &[u8],
        written: &mut usize,
    ) -> Poll<io::Result<()>> {
        while *written < bytes.len() {
            match ready!(Pin::new(&mut self.stream).poll_write(cx, &bytes[*written..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                size => *written += size,
            }
        }
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    /// Reads at least one more byte. The end of the stream is an error.
    pub fn poll_read(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        if self.input.capacity() - self.input.len() < MIN_READ_SIZE {
            self.input.reserve(READ_SIZE);
        }
        Poll::Ready(match ready!(pin!(self.stream.read_buf(&mut self.input)).poll(cx))? {
            0 => Err(io::Error::other("it closed the connection")),
            _ => Ok(()),
        })
    }

    /// Passes over the next reply, if it is all there, and returns its first byte.
    #[inline]
    pub fn scan(&mut self) -> io::Result<Option<u8>> {
        let rest = &self.input[self.scanned..];
        let size = self.scanner.scan(rest).map_err(io::Error::other)?;
        self.scanned += size.unwrap_or(0);
        Ok(size.map(|_| rest[0]))
    }

    /// The replies scanned since the last call.
    pub fn take(&mut self) -> Bytes {
        let replies = self.input.split_to(std::mem::take(&mut self.scanned)).freeze();
        if replies.len() > READ_SIZE * 16 {
            // Lets go of a buffer that one huge reply has stretched.
            self.input = BytesMut::from(&self.input[..]);
        }
        replies
    }

    pub fn has_input(&self) -> bool {
        !self.input.is_empty()
    }
}

/// The time that Redis gets, beyond the limit, to take in and run this much.
pub fn allowance(bytes: usize, commands: usize) -> Duration {
    Duration::from_micros((bytes / 10 + commands * 20) as u64)
}

pub fn silence(limit: Duration) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {} ms", limit.as_millis()))
}
