//! What the sweep of a million expired rows costs clients, in alternating rounds.

use std::thread;
use std::time::Duration;

use crate::Options;
use crate::drive::{Run, drive};
use crate::support::Redis;

const ROUNDS: usize = 3;
const RUN: Duration = Duration::from_secs(3);
const LIVE: u16 = 5000;

pub fn run(options: &Options) {
    let ((launch, database), redis) = (options.launch(), Redis::start());
    let launch = launch.set("redis", redis.url());
    let mut respite = launch.clone().set("sweep_interval", "1day").start();
    let mut client = respite.client();
    let session = |name: String, life: u32| {
        [
            format!("HSET {name} A 1 B 2 C 3 ViewMode 4 LastAccessTime 5"),
            format!("EXPIRE {name} {life}"),
        ]
    };
    for batch in (0..200_000).collect::<Vec<_>>().chunks(1000) {
        client.pipeline(batch.iter().flat_map(|n| session(format!("old{n}"), 1)));
    }
    client.pipeline((0..LIVE).flat_map(|n| session(format!("live{n}"), 86_400)));
    thread::sleep(Duration::from_secs(5));

    let live = || format!("live{}", fastrand::u16(..LIVE));
    let write = || vec![format!("HSET {} ViewMode {}", live(), fastrand::u32(..))];
    let page = || {
        let (key, time) = (live(), fastrand::u32(..));
        vec![format!("HGETALL {key}"), format!("HSET {key} LastAccessTime {time}")]
    };
    let left = r#"select count(*) from "Sessions" where "SessionGuid" like 'old%'"#;
    let show = |run: Run| format!("{:.0}; {:.2}", run.rate(), run.p99());
    println!("\n| Sweep | Writes a second; p99 | Pages a second; p99 | Expired rows left |");
    println!("| --- | --- | --- | --- |");
    for (state, interval) in [("off", "1day"), ("on", "1s")].repeat(ROUNDS) {
        respite.stop();
        respite = launch.clone().set("sweep_interval", interval).start();
        respite.wait_for_info("adopting", "0");
        // As in an instance that has been running, the cache has the live sessions.
        let visit = |n| {
            [
                format!("HGETALL live{n}"),
                format!("HSET live{n} LastAccessTime 6"),
                format!("HGETALL live{n}"),
            ]
        };
        respite.client().pipeline((0..LIVE).flat_map(visit));
        let writes = show(drive(respite.address(), RUN, write));
        let pages = show(drive(respite.address(), RUN, page));
        println!("| {state} | {writes} | {pages} | {} |", database.sql().number(left));
    }
}
