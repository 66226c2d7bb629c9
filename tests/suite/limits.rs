//! What one client can make respite hold, and how connections end.

use std::io::Write;
use std::net::Shutdown;

use respite::protocol::{Reply, Request};

use crate::support::{Backend, Client, Dialect, Launch, Stack, show, wait_until};

const MIB: usize = 1 << 20;

fn relay_with(setting: &str, value: &str) -> Stack {
    Stack::start_with(Backend::Relay, Launch::new().set(setting, value))
}

#[track_caller]
fn assert_ends_with_error(mut client: Client, words: &str) {
    let reply = show(&client.receive());
    assert!(reply.starts_with('-') && reply.contains(words), "{reply}");
    assert!(client.is_closed());
}

#[test]
fn a_declared_length_is_refused_before_its_bytes_arrive() {
    let launch = Launch::new().set("max_request_size", "1MiB").set("max_arguments", 50);
    let stack = Stack::start_with(Backend::Relay, launch.set("password", "quince"));
    for (logged_in, request, complaint) in [
        (true, "*51\r\n", "50 arguments"),
        (true, "*2\r\n$4\r\nECHO\r\n$1048577\r\n", "1048576 bytes"),
        (false, "*11\r\n", "10 arguments"),
        (false, "*2\r\n$4\r\nAUTH\r\n$16385\r\n", "16384 bytes"),
    ] {
        let mut client = stack.client();
        if logged_in {
            client.check("AUTH quince", "OK");
        }
        client.send_raw(request);
        assert_ends_with_error(client, complaint);
    }
}

#[test]
fn by_default_many_of_the_largest_requests_fit_in_a_gibibyte() {
    let stack = Stack::start(Backend::Alone(Dialect::Sqlite));
    let mut client = stack.client();
    client.send_raw(format!("*2\r\n$4\r\nECHO\r\n${}\r\n", 32 * MIB));
    assert_ends_with_error(client, "33554432 bytes");
    let request = Request::new(&["SET", "large", &"x".repeat(32 * MIB - 64), "XX"]);
    std::thread::scope(|scope| {
        for _ in 0..40 {
            scope.spawn(|| {
                let mut client = stack.client();
                client.send_raw(request.raw());
                assert_eq!(client.receive(), Reply::Nil);
            });
        }
    });
    let peak = stack.respite().process.peak_memory();
    assert!(peak < 1024.0, "{peak} MiB");
}

#[test]
fn clients_that_stall_in_large_requests_hold_up_others_only_for_a_while() {
    let stack = Stack::start(Backend::Relay);
    // More than the sockets hold, so each has its place once this is written.
    let unfinished = format!("*2\r\n$4\r\nECHO\r\n${}\r\n{}", 31 * MIB, "x".repeat(30 * MIB));
    let mut stalled = [(); 4].map(|()| stack.client());
    stalled.iter_mut().for_each(|client| client.send_raw(&unfinished));
    stack.client().check("SET small x", "OK");
    stack.client().check_call(&["SET", "large", &"x".repeat(30 * MIB)], "OK");
    assert!(stack.respite().log().contains("stalled in a large request"));
}

#[test]
fn a_short_command_cannot_make_a_string_longer_than_a_request() {
    let respite = Launch::new().set("max_request_size", "1MiB").start();
    let mut client = respite.client();
    client.check("SETRANGE k 1048575 x", "1048576");
    for line in ["APPEND k x", "SETRANGE k 536870000 x"] {
        assert!(show(&client.run(line)).contains("exceeds maximum allowed size"));
    }
}

#[test]
fn a_client_too_many_is_told_so_until_one_leaves() {
    let stack = relay_with("max_clients", "2");
    let [mut first, mut second] = [stack.client(), stack.client()];
    first.check("PING", "PONG");
    second.check("PING", "PONG");
    assert_ends_with_error(stack.client(), "max number of clients reached");
    assert_eq!(first.info("stats", "rejected_connections").unwrap(), "1");
    drop(second);
    wait_until("a free place", || first.info("clients", "connected_clients").unwrap() == "1");
    stack.client().check("PING", "PONG");
}

#[test]
fn a_transaction_that_is_too_long_does_nothing() {
    let stack = relay_with("max_queued_commands", "2");
    let mut client = stack.client();
    assert_eq!(show(&client.pipeline(["MULTI", "INCR n", "INCR n", "EXEC"])[3]), "[1, 2]");
    client.pipeline(["MULTI", "INCR n", "INCR n"]);
    client.check("INCR n", "-ERR the limit is 2 commands");
    client.check("EXEC", "-EXECABORT");
    client.check("GET n", "'2'");
}

#[test]
fn a_whole_pipeline_may_be_sent_before_any_reply_is_read() {
    let stack = Stack::start(Backend::Relay);
    let text = "x".repeat(MIB / 16);
    let replies = stack.client().pipeline(vec![format!("ECHO {text}"); 16 * 48]);
    assert!(replies.iter().all(|reply| *reply == Reply::bulk(&text)));
}

#[test]
fn large_replies_are_fetched_only_as_fast_as_they_are_read() {
    for backend in [Backend::Relay, Backend::WithRedis(Dialect::Sqlite)] {
        let stack = Stack::start(backend);
        let mut client = stack.client();
        client.check_call(&["SET", "large", &"x".repeat(MIB / 2)], "OK");
        let before = stack.respite().process.memory();
        client.send_raw("GET large\r\n".repeat(2000) + "SET reached 1\r\n");
        (0..50).for_each(|_| assert_eq!(client.receive().as_bytes().unwrap().len(), MIB / 2));
        stack.client().check("GET reached", "nil");
        let grown = stack.respite().process.memory() - before;
        assert!(grown < 128.0, "{grown} MiB");
    }
}

#[test]
fn a_client_that_never_reads_is_closed() {
    let stack = relay_with("max_unread_size", "1MiB");
    let client = stack.client();
    let request = format!("ECHO {}\r\n", "x".repeat(MIB / 32));
    let sent = (0..32 * 256).take_while(|_| client.stream().write_all(request.as_bytes()).is_ok());
    assert!(sent.count() < 32 * 256);
    assert!(stack.respite().log().contains("max_unread_size"));
    stack.client().check("PING", "PONG");
}

#[test]
fn a_subscriber_that_never_reads_is_closed() {
    let stack = relay_with("max_unread_size", "1MiB");
    let (mut subscriber, mut publisher) = (stack.client(), stack.client());
    subscriber.run("SUBSCRIBE flood");
    let line = format!("PUBLISH flood {}", "x".repeat(MIB / 4));
    assert!((0..1024).any(|_| publisher.integer(&line) == 0));
    assert!(stack.respite().log().contains("max_unread_size"));
}

#[test]
fn idle_connections_hold_no_buffers() {
    const CLIENTS: usize = 2000;
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let stack = Stack::start(Backend::Alone(Dialect::Sqlite));
    let busy_once = |_| {
        let mut client = stack.client();
        client.pipeline(["GET idle".to_owned(), format!("ECHO {}", "x".repeat(20_000))]);
        client
    };
    let _warm_up: Vec<_> = (0..50).map(busy_once).collect();
    let before = stack.respite().process.memory();
    let _idle: Vec<_> = (0..CLIENTS).map(busy_once).collect();
    let mib_for_10_000 = (stack.respite().process.memory() - before) * 10_000.0 / CLIENTS as f64;
    assert!(mib_for_10_000 < 70.0, "{mib_for_10_000} MiB");
}

#[test]
fn a_client_that_has_stopped_sending_gets_its_replies() {
    for backend in [Backend::Relay, Backend::Alone(Dialect::Sqlite)] {
        let stack = Stack::start(backend);
        let mut client = stack.client();
        client.send_raw("INCR n\r\n".repeat(2000));
        client.stream().shutdown(Shutdown::Write).unwrap();
        (1..=2000).for_each(|n| assert_eq!(client.receive(), Reply::Integer(n)));
        assert!(client.is_closed());
    }
}

#[test]
fn commands_in_the_body_of_an_http_request_do_not_run() {
    let stack = Stack::start(Backend::Relay);
    for head in ["POST / HTTP/1.1", "host: example.org"] {
        let mut browser = stack.client();
        browser.send_raw(format!("{head}\r\n\r\nSET posted 1\r\n"));
        assert!(browser.is_closed());
    }
    stack.client().check("GET posted", "nil");
}

#[test]
fn stopping_answers_what_is_in_flight_and_waits_for_nobody_else() {
    let mut stack = Stack::start(Backend::Relay);
    let [mut idle, mut blocked, mut busy] = [(); 3].map(|()| stack.client());
    blocked.send(&["BLPOP", "never", "0"]);
    let mut redis = stack.redis().client();
    let mut await_blocked = |count: &str| {
        wait_until("blocked clients", || {
            redis.info("clients", "blocked_clients").unwrap() == count
        });
    };
    await_blocked("1");
    stack.redis().client().check("CLIENT PAUSE 60000 WRITE", "OK");
    busy.send(&["INCR", "n"]);
    await_blocked("2");
    idle.check("PING", "PONG");
    stack.respite().process.signal("TERM");
    assert!(idle.is_closed() && blocked.is_closed());
    redis.check("CLIENT UNPAUSE", "OK");
    assert_eq!(busy.receive(), Reply::Integer(1));
    assert!(stack.respite.as_mut().unwrap().process.wait_for_exit().success());
}
