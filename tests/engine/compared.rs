//! Generated commands get the replies that a real Redis gives.

use std::collections::BTreeSet;

use respite::engine::commands::{self, Run};
use respite::protocol::Protocol;

use crate::agreement::agree;
use crate::generator;
use crate::model::{Model, clock};
use crate::redis::Redis;

/// `GT` and `LT` come only with dates, for the two clocks differ.
const FIELD_DEADLINES: &str = "
hset|hmset <hash> <member> <small> <member>~<small>?
hset <hash> a 1 b 2 c 3
hexpire|hpexpire <hash> <life> nx|XX|bad? <fields>
hexpireat|hpexpireat <hash> <date>|5000000000|70368744177663|70368744177664 nx|xx|gt|LT? <fields>
hpexpireat <hash> <date> nx|xx|gt|lt? <fields>
httl|hpttl|hexpiretime|hpexpiretime <hash> <fields>
hpersist <hash> <fields>
hsetnx|hincrby <hash> <member> <small>
hincrbyfloat <hash> <member> 0.5
hdel|hexists <hash> <member>
hgetall|hlen|exists|ttl|persist <hash>
rename|renamenx|copy|del <hash> <hash>
move|expire <hash> 0|1000000
rpush l1 a
";

/// Gives the number of different commands that were compared.
fn compare(
    protocol: Protocol,
    seeds: std::ops::Range<u64>,
    generate: fn(&mut fastrand::Rng) -> Vec<Vec<u8>>,
) -> usize {
    let mut redis = Redis::start();
    redis.call(&["hello", if protocol == Protocol::Resp3 { "3" } else { "2" }]);
    let (mut differences, mut used) = (Vec::new(), BTreeSet::new());
    for seed in seeds {
        redis.call(&["flushall"]);
        redis.call(&["select", "0"]);
        let (mut model, mut rng) = (Model::new(), fastrand::Rng::with_seed(seed));
        for _ in 0..1000 {
            let command = generate(&mut rng);
            let spec = commands::find(&command[0]).unwrap();
            used.insert(spec.name);
            if spec.name == "dbsize" {
                // Redis counts expired keys until something looks at them.
                redis.call(&["scan", "0", "count", "1000"]);
            }
            model.now = clock();
            let ours = model.call(&command, protocol);
            // In a transaction Redis, like the engine, does not wait.
            let theirs = if matches!(spec.run, Run::Blocking) {
                let replies = [redis.call(&["multi"]), redis.call(&command), redis.call(&["exec"])];
                replies[2].strip_prefix(b"*1\r\n").unwrap_or(&replies[1]).to_vec()
            } else {
                redis.call(&command)
            };
            if !agree(spec.name, &ours, &theirs) {
                let shown =
                    [command.join(&b' '), ours, theirs].map(|text| text.escape_ascii().to_string());
                differences.push(format!("seed {seed}: {}", shown.join("\n    ")));
                break;
            }
        }
    }
    assert!(differences.is_empty(), "command, engine, Redis:\n{}", differences.join("\n"));
    used.len()
}

#[test]
fn replies_are_those_of_redis_in_resp2() {
    assert!(compare(Protocol::Resp2, 0..40, generator::command) > 130);
}

#[test]
fn replies_are_those_of_redis_in_resp3() {
    assert!(compare(Protocol::Resp3, 40..80, generator::command) > 130);
}

#[test]
#[ignore = "needs TEST_REDIS_SERVER to name Redis 7.4"]
fn field_deadlines_are_those_of_redis_7_4() {
    for (protocol, seeds) in [(Protocol::Resp2, 0..50), (Protocol::Resp3, 50..100)] {
        assert!(compare(protocol, seeds, |rng| generator::command_from(FIELD_DEADLINES, rng)) > 25);
    }
}

#[test]
fn decimal_sums_and_unknown_commands_read_as_in_redis() {
    let (mut redis, mut model) = (Redis::start(), Model::new());
    for amount in ["0.1", "0.2", "-0.3", "1e3", "9007199254740993", "-9007199254741993", "1e-5"] {
        let command = ["incrbyfloat", "sum", amount];
        assert_eq!(model.call(&command, Protocol::Resp2), redis.call(&command), "{amount}");
    }
    let command: [&[u8]; 4] = [b"no\r\nsuch", b"a\0b", &[b'x'; 200], b"c"];
    let mut ours = Vec::new();
    commands::unknown_command(&command).write(&mut ours, Protocol::Resp2);
    assert_eq!(ours, redis.call(&command));
}
