//! Touches, whether the cache or Redis takes them.

use crate::support::{Backend, Dialect, Launch, Stack, show, text, wait_until};

fn with_cache(size: &str) -> Stack {
    Stack::start_with(Backend::WithRedis(Dialect::Sqlite), Launch::new().set("cache_size", size))
}

fn rows_with(stack: &Stack, value: &str) -> i64 {
    let count = format!(r#"select count(*) from "Sessions" where "Value" = '{value}'"#);
    stack.database().sql().number(&count)
}

#[test]
fn the_last_instance_saves_the_touches_in_redis_as_it_stops() {
    let mut stack = with_cache("0");
    let mut client = stack.client();
    for value in 1..=3 {
        client.pipeline((0..300).map(|n| format!("HSET session{n} LastAccessTime {value}")));
    }
    assert!(stack.respite.as_mut().unwrap().stop().success());
    assert_eq!(rows_with(&stack, "3"), 300);
}

#[test]
fn a_touch_in_redis_runs_once_and_after_the_reads_before_it() {
    let stack = with_cache("0");
    let mut client = stack.client();
    client.check("HSET session LastAccessTime 0", "1");
    for time in 1..=50 {
        let touch = format!("HSET session LastAccessTime {time}");
        let failing = ["GET session", "XPENDING events group"][time % 2];
        let replies = client.pipeline([failing, "HGET session LastAccessTime", &touch]);
        assert!(show(&replies[0]).starts_with(["-WRONGTYPE", "-NOGROUP"][time % 2]));
        assert_eq!(text(&replies[1]), (time - 1).to_string());
    }
}

#[test]
fn while_many_touches_are_overdue_a_new_one_waits_for_the_table() {
    let stack = with_cache("0");
    let mut client = stack.client();
    client.check("HSET session LastAccessTime 0", "1");
    let overdue = "for n = 1, 200000 do redis.call('ZADD', KEYS[1], 0, '\\0key' .. n) end";
    stack.redis().client().call(&["EVAL", overdue, "1", "__respite:{0}touched"]);
    client.check("INCR turn", "1");
    client.check("HSET session LastAccessTime saved", "0");
    assert_eq!(rows_with(&stack, "saved"), 1);
}

#[test]
fn a_cache_that_most_touches_miss_gives_way_to_redis() {
    let stack = with_cache("256KiB");
    let mut client = stack.client();
    let mut touch_all = |value: &str| {
        client.pipeline((0..2000).map(|n| format!("HSET session{n} LastAccessTime {value}")));
    };
    let mut round = 0;
    wait_until("the cache to rest", || {
        round += 1;
        touch_all(&round.to_string());
        stack.respite().log().contains("the cache rests")
    });
    stack.respite().wait_for_info("cache_entries", "0");
    touch_all("last");
    stack.client().check("HGET session7 LastAccessTime", "'last'");
    wait_until("the touches to be saved", || rows_with(&stack, "last") == 2000);
}
