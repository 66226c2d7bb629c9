//! Both stores, the instances and their clients.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use respite::redis::Connector;
use respite::settings::Settings;
use respite::store::{Store, Surroundings};
use tokio::task::{JoinHandle, LocalSet, spawn_local};
use tracing::{Instrument, info, info_span};

use crate::clients::Clients;
use crate::world::Condition::{Cut, Paused};
use crate::world::{Host, Place, World};
use crate::{database, redis};

const CLIENTS_EACH: usize = 3;

pub struct Site {
    pub world: Arc<World>,
    pub redis: Arc<redis::Server>,
    pub database: Arc<database::Server>,
    pub clients: Rc<Clients>,
    settings: Settings,
    instances: RefCell<BTreeMap<Host, (Store, JoinHandle<()>)>>,
}

impl Site {
    pub fn new(world: Arc<World>) -> Self {
        let mut settings = Settings::default();
        if world.one_in(5) {
            settings.cache_size = 0;
        }
        if world.one_in(4) {
            // Tombstones are forgotten within an outage.
            settings.sweep_interval = Duration::from_millis(300);
            settings.retention = Duration::from_millis(500);
        }
        Self {
            redis: redis::Server::new(&world, world.number(0..=600)),
            database: database::Server::new(&world, &settings, world.number(0..=600)),
            clients: Clients::new(world.clone()),
            instances: RefCell::default(),
            settings,
            world,
        }
    }

    pub fn note(&self, note: String) {
        info!("{note}");
        self.clients.history.borrow_mut().notes.push((self.world.now(), note));
    }

    pub fn stores(&self) -> Vec<(Host, Store)> {
        self.instances.borrow().iter().map(|(host, (store, _))| (*host, store.clone())).collect()
    }

    pub fn start(&self, host: Host) {
        let (world, clients) = (self.world.clone(), self.clients.clone());
        if world.is(Cut(Place::Redis, Some(host))) {
            // Only now do the others lose Redis too.
            clients.history.borrow_mut().strikes.push(world.now());
        }
        let settings = Settings { instance: Some(host.to_string()), ..self.settings.clone() };
        let dial = Arc::new(redis::Route(self.redis.clone(), host));
        let surroundings = Surroundings {
            database: Arc::new(database::Route(self.database.clone(), host)),
            redis: Some(Connector::with_dial(dial, settings.redis_timeout)),
            now: world.clock(world.number(0..=600)),
            seed: world.number(0..=u64::MAX),
        };
        let (store, mut writer) = Store::new(Arc::new(settings), surroundings);
        let (router, mut process) = (store.router(), LocalSet::new());
        let observed = store.clone();
        let main = async move {
            writer.start().await.unwrap();
            for _ in 0..CLIENTS_EACH {
                spawn_local(clients.clone().visit(host, router.pipeline()));
            }
            spawn_local(clients.rush_at_switches(observed));
            writer.run().await;
        };
        process.spawn_local(main.instrument(info_span!("instance", host)));
        let schedule = async move {
            while world.unless(Paused(host), &mut process).await.is_none() {
                world.outlast(Paused(host)).await;
            }
        };
        self.kill(host);
        self.instances.borrow_mut().insert(host, (store, spawn_local(schedule)));
    }

    /// Ends every task of an instance at whichever `await` it has reached.
    pub fn kill(&self, host: Host) {
        if let Some((_, process)) = self.instances.borrow_mut().remove(&host) {
            process.abort();
        }
    }

    pub async fn stop(&self, host: Host) {
        let instance = self.instances.borrow_mut().remove(&host);
        if let Some((store, process)) = instance {
            store.shutdown().await;
            process.abort();
        }
    }
}
