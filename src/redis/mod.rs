//! Getting bytes to Redis and back. What they mean is the caller's business.

mod cluster;
mod connection;
mod connector;
mod link;
mod sentinel;
mod tcp;
mod wire;

pub use cluster::{Cluster, SLOTS, Topology, is_redirection, redirected_to, slot_of};
pub use connection::Connection;
pub use connector::{Connector, Dial, Stream};
pub use link::{Link, Replies};
pub use tcp::{Tcp, tls_provider};
pub use wire::allowance;

/// Why Redis gave no reply. The variant says whether sending again is safe.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RedisError {
    /// Nothing was sent.
    #[error("cannot reach Redis: {0}")]
    Unsent(String),
    /// The commands may have been applied, or may yet be.
    #[error("lost the connection to Redis: {0}")]
    Lost(String),
}

impl RedisError {
    fn unsent(cause: impl ToString) -> Self {
        Self::Unsent(cause.to_string())
    }

    fn lost(cause: impl ToString) -> Self {
        Self::Lost(cause.to_string())
    }
}

#[cfg(test)]
mod tests;
