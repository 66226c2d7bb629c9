//! What the sweep of a million expired rows costs clients, in alternating rounds.

use std::thread;
use std::time::Duration;

use crate::Options;
use crate::sessions::{self, DAY, LIVE};
use crate::support::Redis;

const ROUNDS: usize = 3;
const RUN: Duration = Duration::from_secs(3);

pub fn run(options: &Options) {
    let ((launch, database), redis) = (options.launch(), Redis::start());
    let launch = launch.set("redis", redis.url());
    let mut respite = launch.clone().set("sweep_interval", "1day").start();
    sessions::store(&mut respite.client(), "old", 0..200_000, 1);
    sessions::store(&mut respite.client(), "live", LIVE, DAY);
    thread::sleep(Duration::from_secs(5));

    let left = r#"select count(*) from "Sessions" where "SessionGuid" like 'old%'"#;
    println!("\n| Sweep | Writes a second; p99 | Pages a second; p99 | Expired rows left |");
    println!("| --- | --- | --- | --- |");
    for (state, interval) in [("off", "1day"), ("on", "1s")].repeat(ROUNDS) {
        respite.stop();
        respite = launch.clone().set("sweep_interval", interval).start();
        respite.wait_for_info("adopting", "0");
        let cells = sessions::measure(respite.address(), RUN);
        println!("| {state} | {cells} | {} |", database.sql().number(left));
    }
}
