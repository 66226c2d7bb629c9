//! Every fault, from its onset until it is mended.

use std::collections::BTreeMap;

use crate::site::Site;
use crate::world::Condition::{self, Crowded, Dead, Paused, Refusing, Straggling};
use crate::world::Host;
use crate::world::Place::{self, Database, Redis};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Killed(Place),
    Frozen(Place),
    /// Silently, with held-up packets arriving later.
    CutOff(Place),
    /// The same, for one instance.
    Partitioned(Place),
    Slow(Place),
    Flapping(Place),
    RefusingWrites(Place),
    BackFromBackup(Place),
    RedisBackEmpty,
    RedisFlushed,
    RedisEvicting,
    /// Under the same connections.
    RedisRolledBack,
    KilledInCommit,
    CutOffInCommit,
    InstanceKilled,
    InstanceFrozen,
    InstanceLeaves,
    InstanceJoins,
}

use Fault::*;

const REFUSALS: [&str; 3] = [
    "OOM command not allowed when used memory > 'maxmemory'.",
    "READONLY You can't write against a read only replica.",
    "LOADING Redis is loading the dataset in memory",
];

impl Fault {
    pub fn all() -> Vec<Self> {
        let of_either =
            [Killed, Frozen, CutOff, Partitioned, Slow, Flapping, RefusingWrites, BackFromBackup];
        let mut all: Vec<_> = of_either.iter().flat_map(|of| [of(Redis), of(Database)]).collect();
        all.extend([RedisBackEmpty, RedisFlushed, RedisEvicting, RedisRolledBack]);
        all.extend([KilledInCommit, CutOffInCommit]);
        all.extend([InstanceKilled, InstanceFrozen, InstanceLeaves, InstanceJoins]);
        all
    }

    /// The store that fails, if it is not an instance.
    pub fn place(self) -> Option<Place> {
        match self {
            Killed(place)
            | Frozen(place)
            | CutOff(place)
            | Partitioned(place)
            | Slow(place)
            | Flapping(place)
            | RefusingWrites(place)
            | BackFromBackup(place) => Some(place),
            RedisBackEmpty | RedisFlushed | RedisEvicting | RedisRolledBack => Some(Redis),
            KilledInCommit | CutOffInCommit => Some(Database),
            InstanceKilled | InstanceFrozen | InstanceLeaves | InstanceJoins => None,
        }
    }

    pub fn ends_an_instance(self) -> bool {
        matches!(self, InstanceKilled | InstanceLeaves | InstanceJoins)
    }

    /// The milliseconds that promise 6 allows.
    pub fn longest_wait(self) -> u64 {
        match self {
            Slow(_) => u64::MAX,
            Frozen(_) | CutOff(_) | Partitioned(_) | CutOffInCommit => 1000,
            _ if self.place().is_none() => 1000,
            _ => 250,
        }
    }

    /// `host` is the instance that suffers, if only one does.
    pub async fn inflict(self, site: &Site, host: Host) {
        let (world, blow) = (&site.world, Blow { site, fault: self, host });
        let dump = site.redis.data.lock().dump();
        let mut backup = None;
        if self == BackFromBackup(Database) {
            site.database.quiet().await;
            backup = site.database.memory.snapshot().ok();
        }
        if matches!(self, BackFromBackup(_) | RedisRolledBack) {
            world.wait(100..=600).await;
        }
        site.clients.rush();
        world.wait(0..=40).await;

        match self {
            Killed(place) => blow.kill(place, || {}).await,
            Frozen(place) => blow.hold(Condition::Frozen(place)).await,
            CutOff(place) => blow.cut(place, None).await,
            Partitioned(place) => blow.cut(place, Some(host)).await,
            Slow(place) => blow.hold(Condition::Slow(place)).await,
            Flapping(place) => {
                for _ in 0..3 {
                    let dead = world.impose(Dead(place));
                    blow.strike();
                    world.wait(1..=200).await;
                    drop(dead);
                    world.wait(1..=1300).await;
                }
            }
            RefusingWrites(Redis) => blow.hold(Refusing(Redis, world.pick(&REFUSALS))).await,
            RefusingWrites(Database) => blow.hold(Refusing(Database, "read-only")).await,
            BackFromBackup(Redis) => {
                blow.kill(Redis, || site.redis.data.lock().replace(dump)).await
            }
            BackFromBackup(Database) => {
                blow.kill(Database, || site.database.memory.restore(&backup.unwrap()).unwrap())
                    .await
            }
            RedisBackEmpty => blow.empty_redis().await,
            RedisFlushed => {
                let spared = world.pick(&[None, Some(0), Some(1)]);
                let mut keys = site.redis.data.lock().dump();
                keys.retain(|key, _| Some(key.db()) == spared);
                blow.strike();
                site.redis.data.lock().replace(keys);
            }
            RedisEvicting => {
                let _crowded = world.impose(Crowded);
                // A change of Redis's policy takes effect in respite within a lease.
                world.wait(800..=900).await;
                for _ in 0..10 {
                    blow.strike();
                    site.redis.data.lock().evict();
                    world.wait(0..=100).await;
                }
                // Only a restart makes its misses final again.
                blow.empty_redis().await;
            }
            RedisRolledBack => {
                blow.strike();
                site.clients.history.borrow_mut().rollbacks.push(world.now());
                site.redis.data.lock().replace(dump);
            }
            KilledInCommit => {
                site.database.swallow_commit().await;
                blow.kill(Database, || {}).await;
            }
            CutOffInCommit => {
                site.database.swallow_commit().await;
                blow.cut(Database, world.pick(&[None, Some(host)])).await;
            }
            InstanceKilled => {
                blow.strike();
                site.kill(host);
                blow.last().await;
                site.start(host);
            }
            InstanceFrozen => {
                blow.hold(Paused(host)).await;
                // It may wake without a store, which the others then lose too.
                site.clients.history.borrow_mut().strikes.push(world.now());
            }
            InstanceLeaves => {
                site.note(format!("instance {host} leaves"));
                site.stop(host).await;
                blow.last().await;
                site.start(host);
            }
            InstanceJoins => {
                site.note(format!("instance {host} joins"));
                site.start(host);
                blow.last().await;
                site.stop(host).await;
            }
        }
        site.note(format!("{self:?} is over"));
    }
}

struct Blow<'a> {
    site: &'a Site,
    fault: Fault,
    host: Host,
}

impl Blow<'_> {
    fn strike(&self) {
        self.site.note(format!("{:?} strikes (instance {})", self.fault, self.host));
        self.site.clients.history.borrow_mut().strikes.push(self.site.world.now());
    }

    /// Often about as long as a time limit or a lease.
    async fn last(&self) {
        let world = &self.site.world;
        world.wait(world.pick(&[1..=100, 300..=900, 300..=900, 900..=1800])).await;
        self.site.clients.rush();
    }

    async fn hold(&self, condition: Condition) {
        let _imposed = self.site.world.impose(condition);
        self.strike();
        self.last().await;
    }

    async fn kill(&self, place: Place, before_return: impl FnOnce()) {
        self.hold(Dead(place)).await;
        if place == Redis {
            self.site.redis.restart();
        }
        before_return();
    }

    async fn empty_redis(&self) {
        self.kill(Redis, || self.site.redis.data.lock().replace(BTreeMap::new())).await;
    }

    async fn cut(&self, place: Place, host: Option<Host>) {
        let _straggling = self.site.world.impose(Straggling(place));
        self.hold(Condition::Cut(place, host)).await;
        self.site.note(format!("{place:?} can be reached again"));
        self.site.world.wait(0..=1600).await;
    }
}
