//! Redis's keys, and who watches and tracks them.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use respite::engine::{Entry, Key, Keyspace, Millis, Rules, Slot, Stop, Want, commands, is_hidden};
use respite::protocol::{Reply, parse_integer};

use crate::world::{Condition, Place, World};

/// Far fewer than are asked for, so that every scan takes several steps.
const SCAN_PAGE: usize = 6;

pub type Dump = BTreeMap<Key, Entry>;

#[derive(Clone, Copy)]
pub struct Caller {
    id: u64,
    db: u8,
}

#[derive(Default)]
struct Client {
    watched: Vec<Key>,
    is_dirty: bool,
    /// `None` without tracking.
    pushes: Option<Vec<Reply>>,
}

pub struct Data {
    evicted: u64,
    restarts: u64,
    keys: Dump,
    clients: BTreeMap<u64, Client>,
    connections: u64,
    world: Arc<World>,
    ahead: u64,
}

/// What faults do.
impl Data {
    pub fn restart(&mut self) {
        (self.evicted, self.restarts) = (0, self.restarts + 1);
    }

    pub fn dump(&self) -> Dump {
        self.keys.clone()
    }

    /// As after a flush or a full resynchronisation.
    pub fn replace(&mut self, keys: Dump) {
        let old = std::mem::replace(&mut self.keys, keys);
        for client in self.clients.values_mut() {
            client.is_dirty |= client.watched.iter().any(|key| old.get(key) != self.keys.get(key));
            client.pushes.iter_mut().for_each(|pushes| pushes.push(invalidation(Reply::Nil)));
        }
    }

    /// respite's own keys are in constant use, so they are not the ones to go.
    pub fn evict(&mut self) {
        let keys: Vec<_> = self.keys.keys().filter(|key| !is_hidden(key.name())).cloned().collect();
        if !keys.is_empty() {
            self.evicted += 1;
            self.set(self.world.pick(&keys), Entry::ABSENT, None);
        }
    }
}

/// What connections do.
impl Data {
    pub fn new(world: Arc<World>, ahead: u64) -> Self {
        Self {
            evicted: 0,
            restarts: 0,
            keys: Dump::new(),
            clients: BTreeMap::new(),
            connections: 0,
            world,
            ahead,
        }
    }

    pub fn connect(&mut self) -> Caller {
        self.connections += 1;
        Caller { id: self.connections, db: 0 }
    }

    pub fn disconnect(&mut self, caller: Caller) {
        self.clients.remove(&caller.id);
    }

    fn client(&mut self, caller: Caller) -> &mut Client {
        self.clients.entry(caller.id).or_default()
    }

    pub fn watch(&mut self, caller: Caller, names: &[Bytes]) {
        self.expire();
        self.client(caller).watched.extend(names.iter().map(|name| Key::new(caller.db, name)));
    }

    /// Says whether a watched key has changed.
    pub fn unwatch(&mut self, caller: Caller) -> bool {
        self.expire();
        self.client(caller).watched.clear();
        std::mem::take(&mut self.client(caller).is_dirty)
    }

    pub fn track(&mut self, caller: Caller, on: bool) {
        self.client(caller).pushes = on.then(Vec::new);
    }

    pub fn take_pushes(&mut self, caller: Caller) -> Vec<Reply> {
        self.client(caller).pushes.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub fn refusal(&self, command: &[u8]) -> Option<Reply> {
        let error = self.world.refusal(Place::Redis)?;
        let spec = commands::find(command)?;
        (spec.writes() || error.starts_with("LOADING")).then(|| Reply::error(error))
    }

    pub fn run(&mut self, caller: &mut Caller, args: &[Bytes]) -> Reply {
        match (&args[0][..], self.refusal(&args[0])) {
            (b"SELECT", _) if args[1] == "-1" => Reply::error("ERR DB index is out of range"),
            (b"SELECT", _) => {
                caller.db = parse_integer(&args[1]).unwrap() as u8;
                Reply::OK
            }
            (b"INFO", _) => {
                let limit = u8::from(self.world.is(Condition::Crowded));
                let memory =
                    format!("maxmemory:{}\r\nused_memory:{}", limit * 100, self.evicted * 20);
                let process = format!("run_id:{}\r\nevicted_keys:{}", self.restarts, self.evicted);
                Reply::bulk(format!("#\r\n{memory}\r\n{process}\r\n"))
            }
            (_, Some(refusal)) => refusal,
            (b"SCAN", _) => self.scan(caller.db, parse_integer(&args[1]).unwrap() as u32),
            _ => self.execute(*caller, &args.iter().map(|arg| &arg[..]).collect::<Vec<_>>()),
        }
    }

    fn now(&self) -> Millis {
        self.world.clock(self.ahead).as_millis() as Millis
    }

    fn execute(&mut self, caller: Caller, args: &[&[u8]]) -> Reply {
        let (spec, now) = (commands::lookup(args).unwrap(), self.now());
        let mut keyspace = Keyspace::new(now, Rules::default(), 0);
        keyspace.db = caller.db;
        for want in spec.wants(keyspace.rules, caller.db, args) {
            let Want::Key(key, _) = want else { panic!("{} is not simulated", spec.name) };
            let entry = self.keys.get(&key).cloned().unwrap_or(Entry::ABSENT);
            keyspace.insert(key, Slot { entry, change: None });
        }
        let reply = match commands::execute(&mut keyspace, spec, args) {
            Ok(reply) => reply,
            Err(Stop::Error(text)) => Reply::Error(text),
            Err(stop) => panic!("{} is not simulated: {stop:?}", spec.name),
        };
        for (key, slot) in keyspace.into_slots() {
            if slot.change.is_some() {
                self.set(key, slot.entry, Some(caller.id));
            }
        }
        reply
    }

    fn expire(&mut self) {
        let now = self.now();
        let expired = self.keys.iter().filter(|(_, entry)| entry.is_expired(now));
        for key in expired.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.set(key, Entry::ABSENT, None);
        }
    }

    fn set(&mut self, key: Key, entry: Entry, author: Option<u64>) {
        for (id, client) in &mut self.clients {
            client.is_dirty |= client.watched.contains(&key);
            if let Some(pushes) = client.pushes.as_mut().filter(|_| author != Some(*id)) {
                pushes.push(invalidation(Reply::Array(vec![Reply::bulk(key.name())])));
            }
        }
        match entry.kind {
            Some(_) => self.keys.insert(key, entry),
            None => self.keys.remove(&key),
        };
    }

    /// The cursor is a hash of the next name, so it holds while keys come and go.
    fn scan(&mut self, db: u8, cursor: u32) -> Reply {
        self.expire();
        let mix = |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
        let names = self.keys.keys().filter(|key| key.db() == db).map(Key::name);
        let places = names.map(|name| (name.iter().fold(1, mix), name));
        let left: BTreeMap<_, _> = places.filter(|(place, _)| *place >= cursor).collect();
        Reply::Array(vec![
            Reply::bulk(left.keys().nth(SCAN_PAGE).unwrap_or(&0).to_string()),
            Reply::Array(left.values().take(SCAN_PAGE).map(Reply::bulk).collect()),
        ])
    }
}

fn invalidation(names: Reply) -> Reply {
    Reply::Push(vec![Reply::bulk("invalidate"), names])
}
