//! The protocol is Redis's on every backend: framing, order, errors and transactions.

use std::assert_matches;

use respite::protocol::Reply;

use crate::support::{Client, show};

crate::on_every_backend! {
    inline_commands_are_understood,
    a_request_may_arrive_a_byte_at_a_time,
    a_deep_pipeline_is_answered_in_order,
    a_wrong_argument_count_keeps_the_connection,
    a_malformed_request_ends_only_its_connection,
    a_refused_hello_leaves_resp2_working,
    resp3_has_its_own_types,
    echo_and_ping_return_any_bytes,
    a_script_reply_may_nest_and_mix,
    an_error_while_queueing_aborts_the_transaction,
    a_watched_save_fails_only_after_a_change,
}

fn inline_commands_are_understood(client: &mut Client) {
    client.send_raw("PING\r\n\r\nHSET inline motto \"two words\"\nHGET inline motto\r\n");
    let replies = [(); 3].map(|()| show(&client.receive()));
    assert_eq!(replies, ["PONG", "1", "'two words'"]);
    client.check("EXISTS inline", "1");
}

fn a_request_may_arrive_a_byte_at_a_time(client: &mut Client) {
    for byte in b"*3\r\n$3\r\nSET\r\n$4\r\ndrip\r\n$4\r\na\r\nb\r\n" {
        client.send_raw([*byte]);
    }
    assert_eq!(client.receive(), Reply::OK);
    client.check("GET drip", r"'a\r\nb'");
}

fn a_deep_pipeline_is_answered_in_order(client: &mut Client) {
    const KEYS: usize = 7;
    let round = |n| [format!("HSET deep:{} n {n}", n % KEYS), format!("HGET deep:{} n", n % KEYS)];
    for (n, replies) in client.pipeline((0..300).flat_map(round)).chunks(2).enumerate() {
        assert_eq!(replies, [Reply::from(n < KEYS), Reply::bulk(n.to_string())], "round {n}");
    }
    client.check("HGETALL deep:5", "['n', '299']");
}

fn a_wrong_argument_count_keeps_the_connection(client: &mut Client) {
    client.check("MGET", "-ERR wrong number of arguments for 'mget' command");
    client.check("HSET arity odd", "-ERR wrong number of arguments for 'hset' command");
    client.check("HSET arity a 1 odd", "-ERR wrong number of arguments for 'hset' command");
    client.check("EXISTS arity", "0");
    client.check("PING", "PONG");
}

fn a_malformed_request_ends_only_its_connection(client: &mut Client) {
    for garbage in ["*x\r\n", "*1\r\n$-7\r\n", "*1\r\n:1\r\n", "GET \"open\r\n"] {
        let mut other = Client::connect(client.stream().peer_addr().unwrap());
        other.send_raw(format!("INCR before-garbage\r\n{garbage}"));
        assert_matches!(other.receive(), Reply::Integer(_));
        assert!(show(&other.receive()).starts_with("-ERR Protocol error"), "{garbage:?}");
        assert!(other.is_closed());
    }
    client.check("GET before-garbage", "'4'");
}

fn a_refused_hello_leaves_resp2_working(client: &mut Client) {
    client.check("HELLO 9", "-NOPROTO");
    client.check("PING", "PONG");
    client.check("HGET hello absent", "nil");
    client.check("HGETALL hello", "[]");
}

fn resp3_has_its_own_types(client: &mut Client) {
    assert_eq!(client.map("HELLO 3")["proto"], "3");
    client.pipeline(["HSET resp3:h f v", "SADD resp3:s m", "ZADD resp3:z 1.5 m"]);
    client.check("HGETALL resp3:h", "{'f': 'v'}");
    client.check("HGETALL resp3:none", "{}");
    client.check("SMEMBERS resp3:s", "~['m']");
    client.check("ZSCORE resp3:z m", "1.5");
    client.check("ZRANGE resp3:z 0 -1 WITHSCORES", "[['m', 1.5]]");
    // The same reads, perhaps cached by now, in the other protocol.
    assert_eq!(client.map("HELLO 2")["proto"], "2");
    client.check("HGETALL resp3:h", "['f', 'v']");
    client.check("ZSCORE resp3:z m", "'1.5'");
}

fn echo_and_ping_return_any_bytes(client: &mut Client) {
    let bytes: &[u8] = b"\0\xfe\r\n\x81 tail";
    client.check("SELECT 0", "OK");
    assert_eq!(client.call(&[b"ECHO", bytes]), Reply::bulk(bytes));
    assert_eq!(client.call(&[b"PING", bytes]), Reply::bulk(bytes));
    client.check("PING", "PONG");
}

fn a_script_reply_may_nest_and_mix(client: &mut Client) {
    let nested = "return {'a', {1, {'b', {}}, 2}, 'c'}";
    client.check_call(&["EVAL", nested, "1", "nest"], "['a', [1, ['b', []], 2], 'c']");
    let mixed =
        "return {redis.call('SET', KEYS[1], ARGV[1]), 5, false, {redis.call('GET', KEYS[1])}}";
    client.check_call(&["EVAL", mixed, "1", "nest", "pear"], "[OK, 5, nil, ['pear']]");
    client.check("GET nest", "'pear'");
}

fn an_error_while_queueing_aborts_the_transaction(client: &mut Client) {
    client.check("MULTI", "OK");
    client.check("HSET aborted a 1", "QUEUED");
    client.check("HGET aborted", "-ERR wrong number of arguments");
    client.check("HSET aborted b 2", "QUEUED");
    client.check("EXEC", "-EXECABORT");
    client.check("EXISTS aborted", "0");
    client.check("EXEC", "-ERR EXEC without MULTI");
    client.check("MULTI", "OK");
    client.check("EXEC", "[]");
}

fn a_watched_save_fails_only_after_a_change(client: &mut Client) {
    let mut save = |meanwhile: &str, colour: &str| {
        let write = format!("HMSET watched user ann colour {colour}");
        let lines = ["WATCH watched", meanwhile, "MULTI", &write, "EXPIRE watched 900", "EXEC"];
        show(&client.pipeline(lines)[5])
    };
    assert_eq!(save("HGET watched colour", "red"), "[OK, 1]");
    assert_eq!(save("HSET watched colour green", "blue"), "nil[]");
    client.check("HMGET watched user colour", "['ann', 'green']");
}
