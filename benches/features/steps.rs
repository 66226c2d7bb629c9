//! Each feature through the wire, on a small input and a large one.

use std::net::SocketAddr;
use std::time::Duration;

use crate::Options;
use crate::drive::{CLIENTS, drive};
use crate::support::{self, Client, Redis};

const RUN: Duration = Duration::from_millis(700);

/// In commands, `;` parts a pipeline, `#` is a number that differs each time, `%` is a member's
/// number, and `$` a value of the input's size.
struct Feature {
    name: &'static str,
    /// What the two sizes count.
    unit: &'static str,
    sizes: [usize; 2],
    /// Run once for each member.
    fill: &'static str,
    step: &'static str,
}

const fn feature(
    name: &'static str,
    (unit, sizes): (&'static str, [usize; 2]),
    fill: &'static str,
    step: &'static str,
) -> Feature {
    Feature { name, unit, sizes, fill, step }
}

const BYTES: (&str, [usize; 2]) = ("bytes", [10, 1 << 20]);
const MEMBERS: (&str, [usize; 2]) = ("members", [10, 100_000]);
const KEYS: (&str, [usize; 2]) = ("keys", [1000, 100_000]);

#[rustfmt::skip]
const FEATURES: &[Feature] = &[
    feature("login", ("bytes", [10, 10_000]), "", "HMSET a# Ticket $;EXPIRE a# 600;RENAME a# b#;EXPIRE b# 600;UNLINK b#"),
    feature("set", BYTES, "", "SET value $"),
    feature("get", BYTES, "SET value $", "GET value"),
    feature("hget", MEMBERS, "HSET k f% v", "HGET k f%"),
    feature("hget-resp3", MEMBERS, "HSET k f% v", "HELLO 3;HGET k f%"),
    feature("hmget", MEMBERS, "HSET k f% v", "HMGET k f% f1 none"),
    feature("hset", MEMBERS, "HSET k f% v", "HSET k f% #"),
    feature("session-get", MEMBERS, "HSET k f% v", "SESSION.GET k KEYS f%"),
    feature("session-set", MEMBERS, "HSET k f% v", "SESSION.SET k f% #"),
    feature("multi", MEMBERS, "HSET k f% v", "MULTI;HSET k f% #;PEXPIRE k 600000;EXEC"),
    feature("script", MEMBERS, "HSET k f% v", "EVAL return(redis.call('HSET',KEYS[1],ARGV[1],ARGV[2])) 1 k f% #"),
    feature("list", MEMBERS, "RPUSH k %", "RPUSH k #;LPOP k"),
    feature("zadd", MEMBERS, "ZADD k % m%", "ZADD k # m%"),
    feature("zrange", MEMBERS, "ZADD k % m%", "ZRANGE k 0 9"),
    feature("zpopmin", MEMBERS, "ZADD k % m%", "ZADD k # n#;ZPOPMIN k"),
    feature("scan", KEYS, "SET k% v", "SCAN 0 COUNT 100"),
];

pub fn run(options: &Options) {
    let database = options.database;
    println!("Steps a second from {CLIENTS} clients, and their p99 in ms.\n");
    println!("| Feature | Size | Redis and {database:?} | {database:?} alone | Plain Redis |");
    println!("| --- | --- | --- | --- | --- |");
    for feature in FEATURES.iter().filter(|feature| options.has(feature.name)) {
        for size in feature.sizes {
            let (replica, plain) = (Redis::start(), Redis::start());
            let [(first, _one), (second, _other)] = [(); 2].map(|()| options.launch());
            let instances = [first.set("redis", replica.url()).start(), second.start()];
            let addresses = [instances[0].address(), instances[1].address(), plain.address()];
            let cells = addresses.map(|address| feature.measure(address, size).unwrap_or_default());
            println!("| {} | {size} {} | {} |", feature.name, feature.unit, cells.join(" | "));
        }
    }
}

impl Feature {
    /// `None` where the commands do not exist.
    fn measure(&self, address: SocketAddr, size: usize) -> Option<String> {
        let (members, bytes) = if self.unit == "bytes" { (1, size) } else { (size, 0) };
        let value = "v".repeat(bytes);
        let expand = |text: &str, member: usize| {
            let text =
                text.replace('%', &member.to_string()).replace('#', &fastrand::u32(..).to_string());
            text.split_terminator(';').map(|line| line.replace('$', &value)).collect::<Vec<_>>()
        };
        let mut client = Client::connect(address);
        let mut for_each_member = |text: &str| {
            for batch in (0..members).collect::<Vec<_>>().chunks(2000) {
                client.pipeline(batch.iter().flat_map(|member| expand(text, *member)));
            }
        };
        for_each_member(self.fill);
        if self.unit == MEMBERS.0 && self.reads() {
            // As in a store that has been running: the cache has seen what is read.
            for_each_member(self.step);
        }
        let step = || expand(self.step, fastrand::usize(..members));
        let is_unknown = support::show(&client.pipeline(step())[0]).contains("unknown command");
        (!is_unknown).then(|| drive(address, RUN, step).to_string())
    }

    fn reads(&self) -> bool {
        !self.step.contains('#')
    }
}
