//! Each family of commands gives Redis's replies on every backend.

use std::thread::sleep;
use std::time::Duration;

use crate::support::{Client, text};

crate::on_every_backend! {
    hashes,
    strings,
    lists_sets_and_sorted_sets,
    a_key_has_one_type,
    a_repeated_field_is_deleted_once,
    the_last_field_takes_the_key_and_its_expiry,
    set_takes_conditions_with_an_expiry_in_any_case,
    rename_and_copy_carry_the_expiry,
    rename_replaces_all_of_its_target,
    a_key_may_be_renamed_to_itself,
    an_expired_key_stays_dead,
    a_write_to_an_expired_key_starts_afresh,
    an_expiry_may_be_far_ahead_or_past,
    databases_are_apart_and_can_be_listed,
    // Last, since it takes the others' keys too.
    flushall_empties_every_database,
}

fn hashes(client: &mut Client) {
    client.check("HSET hash a 1 b 2", "2");
    client.check("HMSET hash b 3 c word", "OK");
    client.check("HSETNX hash a 9", "0");
    client.check("HINCRBY hash a 41", "42");
    client.check("HINCRBY hash c 1", "-ERR hash value is not an integer");
    client.check("HINCRBYFLOAT hash b 0.5", "'3.5'");
    client.check("HSTRLEN hash c", "4");
    client.check_map("HGETALL hash", "a=42 b=3.5 c=word");
    assert_eq!(client.sorted("HKEYS hash"), ["a", "b", "c"]);
    assert_eq!(client.sorted("HVALS hash"), ["3.5", "42", "word"]);
    assert_eq!(client.sorted("HRANDFIELD hash 5"), ["a", "b", "c"]);
    client.check("HSCAN hash 0 MATCH c COUNT 100", "['0', ['c', 'word']]");
}

fn strings(client: &mut Client) {
    client.check("MSET string:a 10 string:b x", "OK");
    client.check("MSETNX string:b y string:c z", "0");
    client.check("INCRBY string:a 5", "15");
    client.check("DECR string:a", "14");
    client.check("INCR string:b", "-ERR value is not an integer or out of range");
    client.check("APPEND string:b yz", "3");
    client.check("STRLEN string:b", "3");
    client.check("GETEX string:b EX 900", "'xyz'");
    client.check("SET string:b new KEEPTTL GET", "'xyz'");
    client.check("PERSIST string:b", "1");
    client.check("GETDEL string:a", "'14'");
    client.check("MGET string:a string:b string:c", "[nil, 'new', nil]");
}

fn lists_sets_and_sorted_sets(client: &mut Client) {
    client.check("RPUSH list b c c", "3");
    client.check("LPUSH list a", "4");
    client.check("LREM list -1 c", "1");
    client.check("LMOVE list list:other RIGHT LEFT", "'c'");
    client.check("LRANGE list 0 -1", "['a', 'b']");
    client.check("SADD set a b b", "2");
    client.check("SMOVE set set:other a", "1");
    assert_eq!(client.sorted("SUNION set set:other"), ["a", "b"]);
    client.check("ZADD scores 2 b 1 a 3 c", "3");
    client.check("ZINCRBY scores 2.5 a", "'3.5'");
    client.check("ZREMRANGEBYSCORE scores -inf 2", "1");
    client.check("ZRANGE scores 0 -1 WITHSCORES", "['c', '3', 'a', '3.5']");
}

fn a_key_has_one_type(client: &mut Client) {
    client.check("HSET typed f v", "1");
    client.check("GET typed", "-WRONGTYPE");
    client.check("RPUSH typed x", "-WRONGTYPE");
    client.check("SET typed text", "OK");
    client.check("TYPE typed", "string");
    client.check("HGETALL typed", "-WRONGTYPE");
    client.check("UNLINK typed typed", "1");
    client.check("HSET typed g w", "1");
    client.check("HGETALL typed", "['g', 'w']");
}

fn a_repeated_field_is_deleted_once(client: &mut Client) {
    client.check("HSET repeated a 1 b 2 c 3 a 4", "3");
    client.check("HDEL repeated a b a absent b", "2");
    client.check("HLEN repeated", "1");
    client.check("HGETALL repeated", "['c', '3']");
}

fn the_last_field_takes_the_key_and_its_expiry(client: &mut Client) {
    client.pipeline(["HSET last only 1", "EXPIRE last 900"]);
    client.check("HDEL last only", "1");
    client.check("EXISTS last", "0");
    client.check("TYPE last", "none");
    assert_eq!(client.integer("TTL last"), -2);
    client.check("EXPIRE last 900", "0");
    client.check("HSET last again 2", "1");
    assert_eq!(client.integer("TTL last"), -1);
}

fn set_takes_conditions_with_an_expiry_in_any_case(client: &mut Client) {
    client.check("SET mutex first NX PX 900000", "OK");
    client.check("set mutex second px 900000 nx", "nil");
    client.check("GET mutex", "'first'");
    client.check("Set mutex third Xx Ex 900", "OK");
    client.check("SET mutex:none fourth XX", "nil");
    client.check("MGET mutex mutex:none", "['third', nil]");
    client.check("PERSIST mutex", "1");
}

fn rename_and_copy_carry_the_expiry(client: &mut Client) {
    client.pipeline(["HSET move:a user ann", "EXPIREAT move:a 4000000000"]);
    client.check("RENAME move:a move:b", "OK");
    client.check("COPY move:b move:c", "1");
    client.check("EXISTS move:a", "0");
    for key in ["move:b", "move:c"] {
        client.check(&format!("HGETALL {key}"), "['user', 'ann']");
        client.check(&format!("EXPIRETIME {key}"), "4000000000");
    }
    let replies = client.pipeline(["MULTI", "PEXPIRE move:b 300", "RENAME move:b move:d", "EXEC"]);
    assert_eq!(text(&replies[3]), "[1, OK]");
    client.eventually("EXISTS move:d", "0");
}

fn rename_replaces_all_of_its_target(client: &mut Client) {
    client.pipeline(["HSET over:a f new", "HSET over:b f old g old", "EXPIRE over:b 900"]);
    client.check("RENAMENX over:a over:b", "0");
    client.check("RENAME over:a over:b", "OK");
    client.check("HGETALL over:b", "['f', 'new']");
    client.check("PERSIST over:b", "0");
}

fn a_key_may_be_renamed_to_itself(client: &mut Client) {
    client.pipeline(["HSET self user ann", "EXPIRE self 900"]);
    client.check("RENAME self self", "OK");
    client.check("RENAMENX self self", "0");
    client.check("HGETALL self", "['user', 'ann']");
    client.check("PERSIST self", "1");
    client.check("RENAME self:none self:none", "-ERR no such key");
}

/// Sleeps instead of asking, since a question might be what removes the keys.
fn let_expire(client: &mut Client, keys: &[&str]) {
    for key in keys {
        client.check(&format!("HSET {key} user ann cart full"), "2");
        client.check(&format!("PEXPIRE {key} 30"), "1");
    }
    sleep(Duration::from_millis(200));
}

fn an_expired_key_stays_dead(client: &mut Client) {
    let_expire(client, &["dead:a", "dead:b", "dead:c", "dead:d"]);
    client.check("EXPIRE dead:a 900", "0");
    client.check("PERSIST dead:b", "0");
    client.check("DEL dead:c", "0");
    client.check("RENAME dead:d dead:e", "-ERR no such key");
    client.check("HGETALL dead:a", "[]");
    assert_eq!(client.integer("TTL dead:a"), -2);
    client.check("EXISTS dead:a dead:b dead:c dead:d", "0");
    client.check("KEYS dead:*", "[]");
}

fn a_write_to_an_expired_key_starts_afresh(client: &mut Client) {
    let_expire(client, &["afresh"]);
    client.check("HSET afresh cart empty", "1");
    client.check("HGETALL afresh", "['cart', 'empty']");
    client.check("HGET afresh user", "nil");
    assert_eq!(client.integer("TTL afresh"), -1);
}

fn an_expiry_may_be_far_ahead_or_past(client: &mut Client) {
    client.check("HSET far f 1", "1");
    for command in ["EXPIRE far 3200000000", "EXPIREAT far 5000000000", "EXPIREAT far 900000000000"]
    {
        client.check(command, "1");
        client.check("HGET far f", "'1'");
        client.check("PERSIST far", "1");
    }
    client.check("EXPIRE far -30", "1");
    client.check("EXISTS far", "0");
}

fn databases_are_apart_and_can_be_listed(client: &mut Client) {
    client.check("HSET listed:0 f zero", "1");
    client.check("SELECT 16", "-ERR DB index is out of range");
    client.check("SELECT 15", "OK");
    let mut keys: Vec<_> = (0..120).map(|n| format!("listed:{n}")).collect();
    client.pipeline(keys.iter().map(|key| format!("HSET {key} f fifteen")));
    keys.sort();
    client.check("DBSIZE", "120");
    assert_eq!(client.sorted("KEYS *"), keys);
    assert_eq!(scan(client), keys);
    client.check("FLUSHDB", "OK");
    client.check("DBSIZE", "0");
    client.check("SELECT 0", "OK");
    client.check("HGETALL listed:0", "['f', 'zero']");
}

pub fn scan(client: &mut Client) -> Vec<String> {
    let (mut keys, mut cursor) = (std::collections::BTreeSet::new(), "0".to_owned());
    loop {
        let reply = client.run(&format!("SCAN {cursor} COUNT 25"));
        keys.extend(reply.items()[1].items().iter().map(text));
        cursor = text(&reply.items()[0]);
        if cursor == "0" {
            return keys.into_iter().collect();
        }
    }
}

fn flushall_empties_every_database(client: &mut Client) {
    client.pipeline(["SET flushed 0", "SELECT 3", "HSET flushed f 3"]);
    client.check("FLUSHALL", "OK");
    for select in ["SELECT 3", "SELECT 0"] {
        client.check(select, "OK");
        client.check("EXISTS flushed", "0");
        // respite's own keys never show.
        client.check("DBSIZE", "0");
        client.check("KEYS *", "[]");
        assert_eq!(scan(client), [""; 0]);
    }
    client.check("SET flushed again", "OK");
    client.check("GET flushed", "'again'");
}
