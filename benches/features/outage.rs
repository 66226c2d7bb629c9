//! What clients get before an outage of Redis, during it, and while Redis catches up.

use std::time::Duration;

use crate::Options;
use crate::sessions::{self, DAY, LIVE};
use crate::support::Redis;

const RUN: Duration = Duration::from_secs(1);

/// Enough that their catch-up outlasts the runs.
const IDLE: u32 = 200_000;

pub fn run(options: &Options) {
    let ((launch, _database), mut redis) = (options.launch(), Redis::start());
    let respite = launch.set("redis", redis.url()).start();
    sessions::store(&mut respite.client(), "idle", 0..IDLE, DAY);
    sessions::store(&mut respite.client(), "live", LIVE, DAY);
    println!("\n| Mode | Writes a second; p99 | Pages a second; p99 | Mode at the end |");
    println!("| --- | --- | --- | --- |");
    let measure = |mode| {
        respite.wait_for_mode(mode);
        let cells = sessions::measure(respite.address(), RUN);
        println!("| {mode} | {cells} | {} |", respite.info("mode").unwrap());
    };
    measure("redis");
    redis.kill();
    measure("table");
    redis.restart();
    measure("catching_up");
}
