//! Generated pipelines get Redis's replies, and leave each store with what Redis would have.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use fastrand::Rng;
use respite::engine::commands::{self, Run};
use respite::protocol::{Protocol, Reply};

use crate::support::Backend::{self, *};
use crate::support::Dialect::*;
use crate::support::agreement::agree;
use crate::support::{Client, Launch, Redis, Stack, generator, show, text, wait_until};

type Pipeline = Vec<Vec<Vec<u8>>>;

/// How to make pipelines, how many, and whether Redis has each write by the time of its reply.
type Load = (fn(&mut Rng) -> Pipeline, usize, bool);
const ANYTHING: Load = (anything, 300, true);
const LARGE_KEYS: Load = (on_large_keys, 60, true);
const TOUCHES: Load = (around_touches, 400, false);

fn words(line: &str) -> Vec<Vec<u8>> {
    line.split(' ').map(Vec::from).collect()
}

/// Keys of which the store loads a part. `#` is a score, `%` a member, and `@` a small number.
fn on_large_keys(rng: &mut Rng) -> Pipeline {
    const LINES: &str = "zadd z *;zadd z *;zadd y *;zadd z # %;zadd z -# %;zincrby z # %;zrem z % %;\
        zpopmin z @;zpopmax z @;zpopmin z;zmpop 2 y z max count @;zrange z 0 @ withscores;\
        zrange z -@ -1;zrevrange z @ 1@;zrank z %;zrevrank z %;zcount z -inf #;zcard z;\
        zrangebyscore z (# +inf limit @ @;zrevrangebyscore z # -inf limit 0 @;zrangebyscore z # #;\
        zrevrangebyscore z +inf # limit @ @;zremrangebyscore z -inf (@;zremrangebyrank z -3 -2;\
        copy y z replace;del y;hset h *;hset h # %;eval TAKE 1 h #;eval CHASE 1 h % @";
    const TAKE: &str = "local v = redis.call('hget', KEYS[1], ARGV[1])
        redis.call('hdel', KEYS[1], ARGV[1]) return v";
    const CHASE: &str = "local at = ARGV[1]
        for _ = 1, ARGV[2] do at = (redis.call('hget', KEYS[1], at:sub(2)) or 'm1') end return at";
    let lines: Vec<_> = LINES.split(';').collect();
    let command = |_| {
        let line = rng.choice(&lines).unwrap().replace('*', &["# %"; 250].join(" "));
        let fill = |sign| match sign {
            '#' => rng.u16(..1000).to_string(),
            '%' => format!("m{}", rng.u16(..1000)),
            '@' => rng.u8(1..50).to_string(),
            other => other.to_string(),
        };
        let script = |word: Vec<u8>| match &word[..] {
            b"TAKE" => TAKE.into(),
            b"CHASE" => CHASE.into(),
            _ => word,
        };
        words(&line.chars().map(fill).collect::<String>()).into_iter().map(script).collect()
    };
    (0..6).map(command).collect()
}

/// Touches, among the reads that could see them too early and the writes that make them none.
fn around_touches(rng: &mut Rng) -> Pipeline {
    const TOUCHING: &str = "hset % LastAccessTime #;hmset % LastAccessTime #;expire % #0000;\
        hget % LastAccessTime;hgetall %;ttl %;exists % %;get %;hget %;lrange % 0 -1";
    const WRITING: &str = "hset % LastAccessTime # f #;hdel % LastAccessTime;del %;rename % %;\
        persist %;set % #;hincrby % LastAccessTime 1;copy % % replace;select 0;select 1";
    let [touching, writing] = [TOUCHING, WRITING].map(|lines| lines.split(';').collect::<Vec<_>>());
    let count = rng.usize(1..12);
    let command = |_| {
        let lines = if rng.u8(..8) == 0 { &writing } else { &touching };
        let line = rng.choice(lines).unwrap();
        let fill = |sign| match sign {
            '#' => rng.u16(1..1000).to_string(),
            '%' => format!("session{}", rng.u8(..3)),
            other => other.to_string(),
        };
        words(&line.chars().map(fill).collect::<String>())
    };
    (0..count).map(command).collect()
}

fn anything(rng: &mut Rng) -> Pipeline {
    let mut commands = Vec::new();
    for _ in 0..rng.usize(1..16) {
        let command = generator::command(rng);
        match commands::find(&command[0]).unwrap() {
            // In a transaction these do not wait.
            spec if matches!(spec.run, Run::Blocking) => {
                commands.extend([words("multi"), command, words("exec")])
            }
            // Redis counts expired keys until something looks at them.
            spec if spec.name == "dbsize" => commands.extend([words("keys *"), command]),
            _ => commands.push(command),
        }
    }
    commands
}

/// Every key of the databases that generated commands use.
fn contents(address: SocketAddr) -> BTreeMap<String, String> {
    let (mut client, mut contents) = (Client::connect(address), BTreeMap::new());
    for db in 0..2 {
        client.check(&format!("SELECT {db}"), "OK");
        for name in
            client.run("KEYS *").items().iter().filter(|name| !text(name).starts_with("__respite:"))
        {
            let key = &name.as_bytes().unwrap()[..];
            let kind = text(&client.call(&[b"TYPE", key]));
            let read = |client: &mut Client, args: &[&[u8]], width| {
                let reply = client.call(args);
                let mut groups: Vec<_> =
                    reply.items().chunks(width).map(|group| format!("{group:?}")).collect();
                groups.sort();
                groups.concat()
            };
            let value = match kind.as_str() {
                "hash" => read(&mut client, &[b"HGETALL", key], 2),
                "set" => read(&mut client, &[b"SMEMBERS", key], 1),
                "list" => show(&client.call(&[b"LRANGE", key, b"0", b"-1"])),
                "zset" => show(&client.call(&[b"ZRANGE", key, b"0", b"-1", b"WITHSCORES"])),
                _ => show(&client.call(&[b"GET", key])),
            };
            let expires = client.call(&[b"TTL", key]) != Reply::Integer(-1);
            contents.insert(format!("{db} {}", show(name)), format!("{kind} {value} {expires}"));
        }
    }
    contents
}

fn compare(backend: Backend, cache_size: &str, (pipeline, rounds, is_prompt): Load, seed: u64) {
    let mut stack = Stack::start_with(backend, Launch::new().set("cache_size", cache_size));
    let (oracle, mut rng) = (Redis::start(), Rng::with_seed(seed));
    let mut clients = [stack.client(), oracle.client()];
    for round in 0..rounds {
        let commands = pipeline(&mut rng);
        for client in &mut clients {
            commands.iter().for_each(|command| client.send(command));
        }
        for command in &commands {
            let [ours, theirs] = clients.each_mut().map(|client| {
                let mut raw = Vec::new();
                client.receive().write(&mut raw, Protocol::Resp2);
                raw
            });
            let shown =
                [&command.join(&b' '), &ours, &theirs].map(|text| text.escape_ascii().to_string());
            assert!(
                agree(&String::from_utf8_lossy(&command[0]), &ours, &theirs),
                "seed {seed}, round {round}: {shown:#?}"
            );
        }
        if is_prompt && round % 10 == 0 && matches!(backend, WithRedis(_) | DatabaseDown(_)) {
            assert_eq!(
                contents(stack.redis().address()),
                contents(oracle.address()),
                "in Redis, round {round}"
            );
        }
    }

    // The store that missed all this catches up, and then serves alone.
    let expected = contents(oracle.address());
    match backend {
        RedisDown(_) => {
            stack.redis_mut().restart();
            stack.respite().wait_for_mode("redis");
            let in_redis = || contents(stack.redis().address());
            wait_until("Redis to have the touches", || is_prompt || in_redis() == expected);
            assert_eq!(in_redis(), expected);
        }
        DatabaseDown(_) => {
            stack.link.as_ref().unwrap().mend();
            stack.respite().wait_for_mode("redis");
            stack.respite().wait_for_info("backlog", "0");
        }
        _ => {}
    }
    let respite = stack.respite.as_mut().unwrap();
    assert!(respite.stop().success());
    (stack.redis, stack.cluster) = (None, None);
    respite.restart();
    assert_eq!(contents(stack.address()), expected, "in the table");
}

macro_rules! tests {
    ($($name:ident: $backend:expr, $cache_size:literal, $seed:literal;)+) => {$(
        mod $name {
            use super::*;

            #[test]
            fn any_commands() {
                compare($backend, $cache_size, ANYTHING, $seed);
            }

            #[test]
            fn large_keys() {
                compare($backend, $cache_size, LARGE_KEYS, $seed);
            }

            #[test]
            fn touches() {
                compare($backend, $cache_size, TOUCHES, $seed);
            }
        }
    )+};
}

tests! {
    sqlite_alone: Alone(Sqlite), "64MiB", 1;
    sqlite_with_redis: WithRedis(Sqlite), "64MiB", 2;
    sqlite_with_cluster: WithCluster(Sqlite), "0", 3;
    postgres_with_redis: WithRedis(Postgres), "0", 4;
    postgres_down: DatabaseDown(Postgres), "64MiB", 5;
    mysql_with_redis_down: RedisDown(MySql), "0", 6;
}
