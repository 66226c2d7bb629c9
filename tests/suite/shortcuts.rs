//! Work that is kept off the writer: reads that workers put to Redis, and SQLite's checkpoints.

use crate::commands::scan;
use crate::support::{Backend, Client, Dialect, Launch, Stack, show, wait_until};

fn uncached() -> (Stack, Client) {
    let launch = Launch::new().set("cache_size", 0);
    let stack = Stack::start_with(Backend::WithRedis(Dialect::Sqlite), launch);
    let mut client = stack.client();
    client.check("SESSION.SET session Language ja", "OK");
    client.check("SESSION.SET session Theme dark USERAREA", "OK");
    (stack, client)
}

#[test]
fn workers_ask_redis_for_sessions_and_names() {
    let (stack, mut client) = uncached();
    let is_asked_by_a_worker = |client: &mut Client, line: &str, expected: &str, sent: &str| {
        let mut monitor = stack.redis().client();
        monitor.check("MONITOR", "OK");
        client.check(line, expected);
        stack.redis().client().check("ECHO the-end", "'the-end'");
        let lines = std::iter::repeat_with(|| show(&monitor.receive()));
        let lines: Vec<_> = lines.take_while(|line| !line.contains("the-end")).collect();
        // The writer runs its script in every turn.
        let senders = |word: &str| -> Vec<_> {
            let lines = lines.iter().filter(|line| line.contains(word));
            lines.filter_map(|line| line.split(['[', ']']).nth(1)).collect()
        };
        senders(sent)
            .iter()
            .any(|sender| !senders("EVALSHA").contains(sender) && !sender.contains("lua"))
    };
    for (line, expected, sent) in [
        ("SESSION.GET session", "['Language', 'ja']", "session_readOnce"),
        ("SCAN 0 COUNT 100", "['0', ['session']]", "SCAN"),
    ] {
        wait_until(line, || is_asked_by_a_worker(&mut client, line, expected, sent));
    }
}

#[test]
fn a_flushed_redis_hides_nothing() {
    let (stack, mut client) = uncached();
    for _ in 0..5 {
        stack.respite().wait_for_mode("redis");
        for _ in 0..20 {
            client.check_map("SESSION.GET session USERAREA", "Language=ja Theme=dark");
        }
        stack.redis().client().check("FLUSHALL", "OK");
        client.send(&["SESSION.GET", "session"]);
        assert_eq!(scan(&mut stack.client()), ["session"]);
        assert_eq!(show(&client.receive()), "['Language', 'ja']");
    }
}

#[test]
fn sqlites_log_starts_over_under_steady_writes_and_loses_none() {
    let mut stack = Stack::start(Backend::Alone(Dialect::Sqlite));
    let file = stack.database().path();
    let size = |suffix: &str| {
        std::fs::metadata(format!("{}{suffix}", file.display())).map_or(0, |file| file.len())
    };
    let value = |number: usize| format!("{number:07}").repeat(1 << 17);
    let (mut client, mut count) = (stack.client(), 0);
    while size("") < 2 * size("-wal") || count == 0 {
        assert!(count < 1000, "the log has {} bytes", size("-wal"));
        client.check_call(&["SET", &format!("key{count}"), &value(count)], "OK");
        count += 1;
    }
    let respite = stack.respite.as_mut().unwrap();
    respite.kill();
    respite.restart();
    let mut client = respite.client();
    for number in 0..count {
        let reply = client.run(&format!("GET key{number}"));
        assert!(reply.as_bytes().is_some_and(|found| *found == value(number)), "key{number}");
    }
}

#[test]
fn a_stop_amid_a_checkpoint_leaves_everything_in_the_file_itself() {
    let mut stack = Stack::start(Backend::Alone(Dialect::Sqlite));
    let log = format!("{}-wal", stack.database().path().display());
    let respite = stack.respite.as_mut().unwrap();
    respite.client().check_call(&["SET", "large", &"v".repeat(30 << 20)], "OK");
    assert!(std::fs::exists(&log).unwrap());
    assert!(respite.stop().success());
    assert!(!std::fs::exists(&log).unwrap());
    respite.restart();
    respite.client().check("STRLEN large", &(30 << 20).to_string());
}
