use std::assert_matches;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::task::LocalSet;

use super::{Connection, Link, RedisError};
use crate::protocol::Reply;

const LIMIT: Duration = Duration::from_millis(500);

fn pair(capacity: usize) -> (Connection, DuplexStream) {
    let (near, far) = tokio::io::duplex(capacity);
    (Connection::new(Box::new(near), LIMIT), far)
}

async fn expect(redis: &mut DuplexStream, bytes: &[u8]) {
    let mut read = vec![0; bytes.len()];
    redis.read_exact(&mut read).await.unwrap();
    assert_eq!(read, bytes);
}

#[tokio::test(start_paused = true)]
async fn one_turn_makes_one_write_with_one_check() {
    let test = async {
        let (connection, mut redis) = pair(1024);
        let link = Link::new(connection, Some(Bytes::from("check;")));
        let (first, second) = (link.send(b"a;b;", 2), link.send(b"c;", 1));
        expect(&mut redis, b"a;b;c;check;").await;
        redis.write_all(b":1\r\n*1\r\n:2\r\n-NO\r\n+fine\r\n").await.unwrap();
        let (first, second) = (first.await.unwrap(), second.await.unwrap());
        assert_eq!((first.raw, first.has_error), (":1\r\n*1\r\n:2\r\n".into(), false));
        assert_eq!((second.raw, second.has_error), ("-NO\r\n".into(), true));
        assert_eq!([first.check.unwrap(), second.check.unwrap()], ["+fine\r\n"; 2]);
    };
    LocalSet::new().run_until(test).await;
}

#[tokio::test(start_paused = true)]
async fn more_writes_do_not_keep_a_silent_link_alive() {
    let test = async {
        let (connection, _redis) = pair(1024);
        let link = Link::new(connection, None);
        tokio::time::sleep(LIMIT * 9).await;
        let first = link.send(b"a;", 1);
        tokio::time::sleep(LIMIT * 3 / 4).await;
        assert!(!link.is_closed());
        let second = link.send(b"b;", 1);
        tokio::time::sleep(LIMIT / 2).await;
        assert!(link.is_closed());
        assert_matches!(first.await, Err(RedisError::Lost(_)));
        assert_matches!(second.await, Err(RedisError::Lost(_)));
        assert_matches!(link.send(b"c;", 1).await, Err(RedisError::Unsent(_)));
    };
    LocalSet::new().run_until(test).await;
}

#[tokio::test(start_paused = true)]
async fn closing_a_link_tells_sent_from_unsent() {
    let test = async {
        let (connection, mut redis) = pair(1024);
        let link = Link::new(connection, None);
        let sent = link.send(b"a;", 1);
        expect(&mut redis, b"a;").await;
        let unsent = link.send(b"b;", 1);
        link.close();
        assert_matches!(sent.await, Err(RedisError::Lost(_)));
        assert_matches!(unsent.await, Err(RedisError::Unsent(_)));
    };
    LocalSet::new().run_until(test).await;
}

#[tokio::test(start_paused = true)]
async fn a_call_reads_while_it_writes_and_sets_pushes_aside() {
    let (mut connection, redis) = pair(8);
    let (mut heard, mut said) = tokio::io::split(redis);
    tokio::spawn(async move { tokio::io::copy(&mut heard, &mut said).await });
    let echoed = [">1\r\n:0\r\n", &":7\r\n".repeat(100)].concat();
    let replies = connection.call(echoed.as_bytes(), 100).await.unwrap();
    assert_eq!(replies, vec![Reply::Integer(7); 100]);
    assert_eq!(connection.take_pushes(), [Reply::Push(vec![Reply::Integer(0)])]);
}

#[tokio::test(start_paused = true)]
async fn a_late_reply_is_not_given_to_the_next_call() {
    let (mut connection, mut redis) = pair(1024);
    assert_matches!(connection.call(b"a;", 1).await, Err(RedisError::Lost(_)));
    redis.write_all(b"+late\r\n").await.unwrap();
    assert_matches!(connection.call(b"b;", 1).await, Err(RedisError::Unsent(_)));
}
