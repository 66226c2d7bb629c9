//! Time, chance and the network, and what is wrong with them at the moment.

use std::ops::RangeInclusive;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Either, select};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

/// The true time at the start of every run, since 1970.
const START: Duration = Duration::from_secs(1_900_000_000);

/// The milliseconds that a packet may take to a slow store, or from it.
pub const SLOWEST_PACKET: u64 = 120;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Redis,
    Database,
}

/// The number of an instance.
pub type Host = usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Dead(Place),
    Frozen(Place),
    /// Packets are held up: those of one host, or of all.
    Cut(Place, Option<Host>),
    /// Some packets that a cut held up are still on their way.
    Straggling(Place),
    Slow(Place),
    /// Writes get this error.
    Refusing(Place, &'static str),
    /// Redis is near its memory limit.
    Crowded,
    Paused(Host),
}

/// A bug that the simulation must catch, planted in a store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bug {
    /// Redis ignores `WATCH`.
    IgnoredWatch,
    /// The journal leaves out deleted keys.
    HiddenTombstones,
    /// The shared state hides the other instances' leases.
    HiddenLeases,
}

pub struct World {
    pub bug: Option<Bug>,
    started: Instant,
    rng: Mutex<fastrand::Rng>,
    conditions: Mutex<Vec<Condition>>,
    changed: Notify,
}

/// A condition holds until this is dropped.
pub struct Imposed(Arc<World>, Condition);

impl Drop for Imposed {
    fn drop(&mut self) {
        let mut conditions = self.0.conditions.lock();
        let at = conditions.iter().position(|held| *held == self.1).unwrap();
        conditions.remove(at);
        self.0.changed.notify_waiters();
    }
}

impl World {
    pub fn new(seed: u64, bug: Option<Bug>) -> Arc<Self> {
        Arc::new(Self {
            bug,
            started: Instant::now(),
            rng: fastrand::Rng::with_seed(seed).into(),
            conditions: Mutex::default(),
            changed: Notify::new(),
        })
    }

    /// Milliseconds since the start of the run.
    pub fn now(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    /// The time since 1970 on a clock that is some seconds ahead.
    pub fn clock(&self, ahead: u64) -> Duration {
        START + Duration::from_secs(ahead) + self.started.elapsed()
    }

    pub fn number(&self, range: RangeInclusive<u64>) -> u64 {
        self.rng.lock().u64(range)
    }

    pub fn one_in(&self, times: u64) -> bool {
        self.number(1..=times) == 1
    }

    pub fn pick<T: Clone>(&self, items: &[T]) -> T {
        items[self.rng.lock().usize(..items.len())].clone()
    }

    pub async fn wait(&self, millis: RangeInclusive<u64>) {
        match self.number(millis) {
            0 => tokio::task::yield_now().await,
            millis => sleep(Duration::from_millis(millis)).await,
        }
    }

    #[must_use]
    pub fn impose(self: &Arc<Self>, condition: Condition) -> Imposed {
        self.conditions.lock().push(condition);
        self.changed.notify_waiters();
        Imposed(self.clone(), condition)
    }

    pub fn is(&self, condition: Condition) -> bool {
        self.conditions.lock().contains(&condition)
    }

    pub fn refusal(&self, place: Place) -> Option<&'static str> {
        self.conditions.lock().iter().find_map(|condition| match condition {
            Condition::Refusing(at, error) if *at == place => Some(*error),
            _ => None,
        })
    }

    async fn until(&self, holds: impl Fn() -> bool) {
        while !holds() {
            self.changed.notified().await;
        }
    }

    pub async fn outlast(&self, condition: Condition) {
        self.until(|| !self.is(condition)).await;
    }

    /// Does the work, but gives it up as soon as the condition holds.
    pub async fn unless<T>(
        &self,
        condition: Condition,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        match select(pin!(self.until(|| self.is(condition))), pin!(work)).await {
            Either::Left(_) => None,
            Either::Right((result, _)) => Some(result),
        }
    }

    /// Takes as long as a packet between a host and a store.
    pub async fn travel(&self, host: Host, place: Place) {
        let is_cut = || [None, Some(host)].iter().any(|of| self.is(Condition::Cut(place, *of)));
        if self.is(Condition::Slow(place)) {
            self.wait(0..=SLOWEST_PACKET).await;
        } else if self.one_in(3) {
            self.wait(1..=1).await;
        }
        if is_cut() {
            self.until(|| !is_cut()).await;
            if self.one_in(2) {
                self.outlast(Condition::Straggling(place)).await;
            }
        }
    }

    /// Whether the store takes a new connection.
    pub async fn accepts(&self, host: Host, place: Place) -> bool {
        self.outlast(Condition::Paused(host)).await;
        self.travel(host, place).await;
        !self.is(Condition::Dead(place))
    }
}
