//! A few clients that repeat a step as fast as they can.

use std::fmt;
use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use respite::protocol::Reply;

use crate::support::Client;

pub const CLIENTS: usize = 8;

pub struct Run {
    /// The time that each step took, sorted.
    waits: Vec<Duration>,
    time: Duration,
}

/// Steps a second, and their p99 in milliseconds.
impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let rate = self.waits.len() as f64 / self.time.as_secs_f64();
        let p99 = self.waits[self.waits.len() * 99 / 100].as_secs_f64() * 1e3;
        write!(f, "{rate:.0}; {p99:.2}")
    }
}

pub fn drive(address: SocketAddr, time: Duration, step: impl Fn() -> Vec<String> + Sync) -> Run {
    let began = Instant::now();
    let one_client = || {
        let (mut client, mut waits) = (Client::connect(address), Vec::new());
        while began.elapsed() < time {
            let (lines, sent) = (step(), Instant::now());
            let replies = client.pipeline(lines);
            waits.push(sent.elapsed());
            assert!(!replies.iter().any(|reply| matches!(reply, Reply::Error(_))), "{replies:?}");
        }
        waits
    };
    let mut waits: Vec<_> = thread::scope(|scope| {
        let clients = [(); CLIENTS].map(|()| scope.spawn(one_client));
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    waits.sort_unstable();
    Run { waits, time: began.elapsed() }
}
