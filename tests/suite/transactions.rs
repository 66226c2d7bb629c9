//! Transactions and blocking commands, which keep state for one client among many.

use crate::support::{Backend, Client, Dialect, Launch, Stack, show, wait_until};

crate::on_every_backend! {
    the_servers_own_commands_keep_their_places,
    select_holds_inside_and_after_a_transaction,
    misplaced_commands_get_the_errors_of_redis,
    an_unknown_command_aborts_the_transaction,
    a_watch_sees_another_client_until_it_is_ended,
    a_blocking_command_does_not_wait_in_a_transaction,
    a_blocked_client_holds_up_nobody_else,
    each_member_goes_to_one_waiting_client,
    a_wait_ends_at_its_timeout,
    nothing_is_taken_for_a_client_that_has_left,
}

fn another(client: &Client) -> Client {
    Client::connect(client.stream().peer_addr().unwrap())
}

/// The reply to `EXEC` after these commands.
fn exec(client: &mut Client, lines: &[&str]) -> String {
    let replies = client.pipeline(["MULTI"].iter().chain(lines).chain(&["EXEC"]));
    show(replies.last().unwrap())
}

fn await_blocked(client: &mut Client, count: usize) {
    let count = count.to_string();
    wait_until("blocked clients", || client.info("clients", "blocked_clients").unwrap() == count);
}

fn the_servers_own_commands_keep_their_places(client: &mut Client) {
    let lines = ["PING", "INCR places", "ECHO between", "HGET places f", "INCR places", "UNWATCH"];
    let wrong_type = "-WRONGTYPE Operation against a key holding the wrong kind of value";
    assert_eq!(exec(client, &lines), format!("[PONG, 1, 'between', {wrong_type}, 2, OK]"));
}

fn select_holds_inside_and_after_a_transaction(client: &mut Client) {
    let lines = ["SET where 0", "SELECT 3", "SELECT 16", "SET where 3"];
    assert_eq!(exec(client, &lines), "[OK, OK, -ERR DB index is out of range, OK]");
    client.check("GET where", "'3'");
    assert_eq!(exec(client, &["GET where"]), "['3']");
    assert_eq!(exec(&mut another(client), &["GET where"]), "['0']");
}

fn misplaced_commands_get_the_errors_of_redis(client: &mut Client) {
    client.check("DISCARD", "-ERR DISCARD without MULTI");
    client.check("MULTI", "OK");
    client.check("MULTI", "-ERR MULTI calls can not be nested");
    client.check("WATCH misplaced", "-ERR WATCH inside MULTI is not allowed");
    client.check("SET misplaced 1", "QUEUED");
    client.check("DISCARD", "OK");
    client.check("GET misplaced", "nil");
}

fn an_unknown_command_aborts_the_transaction(client: &mut Client) {
    assert!(exec(client, &["SET unknown 1", "FROBNICATE"]).starts_with("-EXECABORT"));
    client.check("GET unknown", "nil");
}

#[test]
fn a_transaction_does_not_run_after_its_watch_has_failed() {
    for backend in [Backend::Relay, Backend::Alone(Dialect::Sqlite)] {
        let stack = Stack::start(backend);
        let mut client = stack.client();
        let replies = client.pipeline(["WATCH __respite:own", "MULTI", "INCR unguarded", "EXEC"]);
        assert!(show(&replies[3]).starts_with("-EXECABORT"));
        assert_eq!(exec(&mut client, &["INCR unguarded"]), "[1]");
    }
}

fn a_watch_sees_another_client_until_it_is_ended(client: &mut Client) {
    let mut other = another(client);
    client.check("WATCH guarded", "OK");
    other.check("SET guarded theirs", "OK");
    assert_eq!(exec(client, &["SELECT 1", "SET guarded mine"]), "nil[]");
    client.check("GET guarded", "'theirs'");
    for ending in [&["UNWATCH"][..], &["MULTI", "DISCARD"], &["RESET"]] {
        client.check("WATCH guarded", "OK");
        client.pipeline(ending);
        other.run("APPEND guarded !");
        assert_eq!(exec(client, &["EXISTS guarded"]), "[1]", "after {ending:?}");
    }
}

fn a_blocking_command_does_not_wait_in_a_transaction(client: &mut Client) {
    let lines = ["BLPOP instant 0", "RPUSH instant a", "BLPOP instant 0"];
    assert_eq!(exec(client, &lines), "[nil[], 1, ['instant', 'a']]");
}

fn a_blocked_client_holds_up_nobody_else(client: &mut Client) {
    let mut waiter = another(client);
    waiter.send_raw("ECHO before\r\nBLPOP jobs:none jobs 0\r\nLLEN jobs\r\n");
    assert_eq!(show(&waiter.receive()), "'before'");
    client.check("RPUSH jobs a b", "2");
    assert_eq!([(); 2].map(|()| show(&waiter.receive())), ["['jobs', 'a']", "1"]);
}

fn each_member_goes_to_one_waiting_client(client: &mut Client) {
    await_blocked(client, 0);
    let mut waiters = [(); 5].map(|()| another(client));
    waiters
        .iter_mut()
        .for_each(|waiter| waiter.send(&["BLMOVE", "in", "out", "LEFT", "LEFT", "0"]));
    await_blocked(client, 5);
    client.check("RPUSH in 1 2 3 4 5 6", "6");
    let mut taken = waiters.map(|mut waiter| waiter.receive().as_integer().unwrap());
    taken.sort_unstable();
    assert_eq!(taken, [1, 2, 3, 4, 5]);
    client.check("LRANGE in 0 -1", "['6']");
}

fn a_wait_ends_at_its_timeout(client: &mut Client) {
    client.check("BLPOP empty 0.05", "nil[]");
    client.check("BRPOPLPUSH empty other 0.05", "nil[]");
    client.check("BZPOPMIN empty -1", "-ERR timeout is negative");
}

fn nothing_is_taken_for_a_client_that_has_left(client: &mut Client) {
    await_blocked(client, 0);
    let mut leaver = another(client);
    leaver.send(&["BLPOP", "unclaimed", "0"]);
    await_blocked(client, 1);
    drop(leaver);
    await_blocked(client, 0);
    client.check("RPUSH unclaimed a", "1");
    client.check("LRANGE unclaimed 0 -1", "['a']");
}

#[test]
fn the_client_that_has_waited_longest_is_served_first() {
    for backend in [Backend::PlainRedis, Backend::WithRedis(Dialect::Sqlite)] {
        let stack = Stack::start_with(backend, Launch::new().set("threads", 1));
        let mut client = stack.client();
        let mut waiters = Vec::from([1, 2, 3, 4, 5, 6].map(|count| {
            let mut waiter = stack.client();
            waiter.send(&["BLPOP", "line", "0"]);
            await_blocked(&mut client, count);
            waiter
        }));
        client.check("BLPOP line 0.05", "nil[]");
        waiters.remove(2);
        waiters.remove(0);
        await_blocked(&mut client, 4);
        client.check("RPUSH line a b c d", "4");
        for (waiter, member) in waiters.iter_mut().zip(["a", "b", "c", "d"]) {
            assert_eq!(show(&waiter.receive()), format!("['line', '{member}']"));
        }
    }
}

#[test]
fn a_transaction_that_redis_runs_saves_keys_in_other_databases() {
    let launch = Launch::new().set("cache_size", 0);
    let mut stack = Stack::start_with(Backend::WithRedis(Dialect::Sqlite), launch);
    let mut client = stack.client();
    client.check("SET name v", "OK");
    let lines = ["COPY name copy DB 2", "MOVE name 1", "XADD events 1-1 f v"];
    assert_eq!(exec(&mut client, &lines), "[1, 1, '1-1']");
    stack.redis_mut().kill();
    let lines = ["GET name", "SELECT 1", "GET name", "SELECT 2", "GET copy"];
    assert_eq!(exec(&mut client, &lines), "[nil, OK, 'v', OK, 'v']");
}

#[test]
fn a_transaction_that_redis_would_run_wrongly_is_refused() {
    let stack = Stack::start(Backend::WithRedis(Dialect::Sqlite));
    let mut client = stack.client();
    client.pipeline(["HSET hash f old", "HEXPIRE hash 600 FIELDS 1 f"]);
    for line in ["FLUSHDB", "KEYS *", "HSET hash f new", "RENAME hash other"] {
        let reply = exec(&mut client, &[line, "XADD events * f v"]);
        assert!(reply.starts_with("-ERR respite") && reply.contains("only Redis"), "{reply}");
    }
    assert_eq!(exec(&mut client, &["HGET hash f", "XLEN events"]), "['old', 0]");
    client.check("XADD events 1-1 f v", "'1-1'");
    client.check("DEL hash events", "2");
}
