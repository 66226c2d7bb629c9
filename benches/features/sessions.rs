//! Sessions of five fields, and the load on a few thousand that are live.

use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use crate::drive::drive;
use crate::support::Client;

pub const DAY: u32 = 86_400;
pub const LIVE: Range<u32> = 0..5000;

/// Stores sessions that are named `prefix` and a number, and live for `seconds`.
pub fn store(client: &mut Client, prefix: &str, numbers: Range<u32>, seconds: u32) {
    let session = |number| {
        [
            format!("HSET {prefix}{number} A 1 B 2 C 3 ViewMode 4 LastAccessTime 5"),
            format!("EXPIRE {prefix}{number} {seconds}"),
        ]
    };
    for batch in numbers.collect::<Vec<_>>().chunks(1000) {
        client.pipeline(batch.iter().flat_map(session));
    }
}

/// Writes, and then reads with a touch, on the sessions named `live`: two cells of a table.
pub fn measure(address: SocketAddr, time: Duration) -> String {
    let read = |number| format!("HGETALL live{number}");
    let touch = |number| format!("HSET live{number} LastAccessTime {}", fastrand::u32(..));
    // As in an instance that has been running, the cache has them.
    Client::connect(address).pipeline(LIVE.flat_map(|n| [read(n), touch(n), read(n)]));
    let page = |number| vec![read(number), touch(number)];
    let write = || vec![format!("HSET live{} ViewMode {}", fastrand::u32(LIVE), fastrand::u32(..))];
    let writes = drive(address, time, write);
    format!("{writes} | {}", drive(address, time, || page(fastrand::u32(LIVE))))
}
