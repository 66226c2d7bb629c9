//! A pipelined connection to Redis that all the clients of one thread share.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::oneshot;
use tokio::time::{Instant, Sleep};

use super::wire::{Wire, allowance, silence};
use super::{Connection, RedisError};

const KEPT_CAPACITY: usize = 1024 * 1024;
const CLOSED: &str = "the connection was closed";

/// The replies to one [`Link::send`].
#[derive(Debug, Default)]
pub struct Replies {
    pub raw: Bytes,
    pub has_error: bool,
    /// The reply to the link's check, which Redis ran after these commands.
    pub check: Option<Bytes>,
}

/// Commands run in the order of the calls to `send`. None may block, subscribe or leave state on
/// the connection. A link that has failed stays closed.
#[derive(Clone)]
pub struct Link(Rc<Handle>);

struct Handle(Rc<RefCell<Queue>>);

/// What senders have queued and the driver has not yet begun to write.
#[derive(Default)]
struct Queue {
    bytes: Vec<u8>,
    waiters: Vec<Waiter>,
    driver: Option<Waker>,
    /// Why the link is closed.
    closed: Option<String>,
    /// No handle is left, so the driver ends with the last reply.
    abandoned: bool,
}

struct Waiter {
    missing: usize,
    allowance: Duration,
    has_error: bool,
    /// `None` for the check.
    sender: Option<Sender>,
}

type Sender = oneshot::Sender<Result<Replies, RedisError>>;

impl Link {
    /// Must be called in a `LocalSet`. `check` is one command, sent at the end of every write.
    /// The time limit is the connection's.
    pub fn new(connection: Connection, check: Option<Bytes>) -> Self {
        let queue = Rc::<RefCell<Queue>>::default();
        let driver = Driver {
            queue: queue.clone(),
            wire: connection.wire,
            time_limit: connection.time_limit,
            check,
            output: Vec::new(),
            written: 0,
            waiters: VecDeque::new(),
            unchecked: Vec::new(),
            last_progress: Instant::now(),
        };
        tokio::task::spawn_local(driver.run());
        Self(Rc::new(Handle(queue)))
    }

    pub fn is_closed(&self) -> bool {
        self.0.0.borrow().closed.is_some()
    }

    /// Fails everyone who is waiting.
    pub fn close(&self) {
        let mut queue = self.0.0.borrow_mut();
        queue.closed.get_or_insert_with(|| CLOSED.to_owned());
        queue.wake_driver();
    }

    /// Queues `count` commands at once. They are sent even if the future is dropped.
    pub fn send(
        &self,
        raw: &[u8],
        count: usize,
    ) -> impl Future<Output = Result<Replies, RedisError>> + Unpin + use<> {
        let (sender, mut receiver) = oneshot::channel();
        let mut queue = self.0.0.borrow_mut();
        if let Some(cause) = &queue.closed {
            _ = sender.send(Err(RedisError::unsent(cause)));
        } else {
            queue.bytes.extend_from_slice(raw);
            queue.waiters.push(Waiter::new(raw, count, Some(sender)));
            // The driver runs after every task that is already awake, so their commands join in.
            queue.wake_driver();
        }
        poll_fn(move |cx| {
            let answer = ready!(Pin::new(&mut receiver).poll(cx));
            Poll::Ready(answer.unwrap_or_else(|_| Err(RedisError::lost(CLOSED))))
        })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let mut queue = self.0.borrow_mut();
        queue.abandoned = true;
        queue.wake_driver();
    }
}

impl Queue {
    fn wake_driver(&mut self) {
        if let Some(driver) = self.driver.take() {
            driver.wake();
        }
    }
}

impl Waiter {
    fn new(raw: &[u8], count: usize, sender: Option<Sender>) -> Self {
        Self { missing: count, allowance: allowance(raw.len(), count), has_error: false, sender }
    }
}

struct Driver {
    queue: Rc<RefCell<Queue>>,
    wire: Wire,
    time_limit: Option<Duration>,
    check: Option<Bytes>,
    output: Vec<u8>,
    written: usize,
    /// Those whose commands are written or being written, oldest first.
    waiters: VecDeque<Waiter>,
    /// Those who have their replies and wait for the check's.
    unchecked: Vec<(Sender, Replies)>,
    /// Writes do not count: the kernel takes them from us while Redis hangs.
    last_progress: Instant,
}

impl Driver {
    async fn run(mut self) {
        let mut timer = pin!(tokio::time::sleep(Duration::ZERO));
        let cause = match poll_fn(|cx| self.poll(cx, timer.as_mut())).await {
            Ok(()) => CLOSED.to_owned(),
            Err(error) => error.to_string(),
        };
        let sent = self.waiters.into_iter().filter_map(|waiter| waiter.sender);
        for sender in self.unchecked.into_iter().map(|(sender, _)| sender).chain(sent) {
            _ = sender.send(Err(RedisError::lost(&cause)));
        }
        let closed = Queue { closed: Some(cause.clone()), ..Queue::default() };
        for sender in self.queue.replace(closed).waiters.into_iter().filter_map(|w| w.sender) {
            _ = sender.send(Err(RedisError::unsent(&cause)));
        }
    }

    fn poll(&mut self, cx: &mut Context, timer: Pin<&mut Sleep>) -> Poll<io::Result<()>> {
        if self.queue.borrow().closed.is_some() {
            return Poll::Ready(Ok(()));
        }
        // Reading comes first, so that nothing is sent to a Redis that is known to have gone.
        while self.wire.poll_read(cx)?.is_ready() {
            self.note_progress();
            self.hand_out()?;
        }
        while self.poll_write(cx)?.is_ready() && self.take_queue() {}
        self.hand_out()?;
        let mut queue = self.queue.borrow_mut();
        if queue.abandoned && self.waiters.is_empty() {
            return Poll::Ready(Ok(()));
        }
        queue.driver.get_or_insert_with(|| cx.waker().clone());
        drop(queue);
        self.poll_silence(cx, timer).map(Err)
    }

    fn poll_write(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        if !self.output.is_empty() {
            ready!(self.wire.poll_write(cx, &self.output, &mut self.written))?;
            self.output.clear();
            self.output.shrink_to(KEPT_CAPACITY);
            self.written = 0;
        }
        Poll::Ready(Ok(()))
    }

    /// Makes the next write of everything queued, if there is anything.
    fn take_queue(&mut self) -> bool {
        if self.queue.borrow().waiters.is_empty() {
            return false;
        }
        if self.waiters.is_empty() {
            self.note_progress();
        }
        let mut queue = self.queue.borrow_mut();
        std::mem::swap(&mut self.output, &mut queue.bytes);
        self.waiters.extend(queue.waiters.drain(..));
        if let Some(check) = &self.check {
            self.output.extend_from_slice(check);
            self.waiters.push_back(Waiter::new(check, 1, None));
        }
        true
    }

    fn hand_out(&mut self) -> io::Result<()> {
        while let Some(waiter) = self.waiters.front_mut() {
            while waiter.missing > 0 {
                let Some(marker) = self.wire.scan()? else {
                    return Ok(());
                };
                waiter.has_error |= marker == b'-';
                waiter.missing -= 1;
            }
            let replies =
                Replies { raw: self.wire.take(), has_error: waiter.has_error, check: None };
            match self.waiters.pop_front().and_then(|waiter| waiter.sender) {
                Some(sender) if self.check.is_some() => self.unchecked.push((sender, replies)),
                Some(sender) => _ = sender.send(Ok(replies)),
                None => {
                    for (sender, checked) in self.unchecked.drain(..) {
                        _ = sender
                            .send(Ok(Replies { check: Some(replies.raw.clone()), ..checked }));
                    }
                }
            }
        }
        if self.wire.has_input() {
            return Err(io::Error::other("it sent a reply that nothing had asked for"));
        }
        Ok(())
    }

    fn note_progress(&mut self) {
        if self.time_limit.is_some() {
            self.last_progress = Instant::now();
        }
    }

    /// The timer is moved only when it is late or has fired, which keeps it off the hot path.
    fn poll_silence(&mut self, cx: &mut Context, mut timer: Pin<&mut Sleep>) -> Poll<io::Error> {
        let (Some(limit), Some(oldest)) = (self.time_limit, self.waiters.front()) else {
            return Poll::Pending;
        };
        let deadline = self.last_progress + limit + oldest.allowance;
        if timer.deadline() > deadline {
            timer.as_mut().reset(deadline);
        }
        loop {
            ready!(timer.as_mut().poll(cx));
            if timer.deadline() >= deadline {
                return Poll::Ready(silence(limit));
            }
            timer.as_mut().reset(deadline);
        }
    }
}
