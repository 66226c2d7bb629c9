//! A store in memory that loads only what is asked for, and saves only what is recorded as changed.

use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

use respite::engine::{
    Ends, Entry, Key, Keyspace, Kind, Millis, Outcome, Parts, Rules, Slot, Stop, Want, commands,
    score_rank,
};
use respite::protocol::{Protocol, Reply};

#[derive(Default)]
pub struct Model {
    pub keys: BTreeMap<Key, Entry>,
    pub now: Millis,
    pub rules: Rules,
    /// How many times the last command ran, and how many members were loaded for it.
    pub runs: usize,
    pub loaded: usize,
    db: u8,
}

pub fn clock() -> Millis {
    UNIX_EPOCH.elapsed().unwrap().as_millis() as Millis
}

impl Model {
    pub fn new() -> Self {
        Self { now: clock(), ..Self::default() }
    }

    /// Runs words that are divided by spaces, and gives the RESP2 reply with spaces for line ends.
    pub fn say(&mut self, line: &str) -> String {
        self.ask(&line.split(' ').collect::<Vec<_>>())
    }

    pub fn ask(&mut self, args: &[&str]) -> String {
        let reply = String::from_utf8(self.call(args, Protocol::Resp2)).unwrap();
        reply.trim_end().replace("\r\n", " ")
    }

    pub fn call<A: AsRef<[u8]>>(&mut self, args: &[A], protocol: Protocol) -> Vec<u8> {
        let reply = match self.run(&args.iter().map(A::as_ref).collect::<Vec<_>>()) {
            Ok(reply) => reply,
            Err(Stop::Error(text)) => Reply::Error(text),
            Err(_) => Reply::status("RELAYED"),
        };
        let mut bytes = Vec::new();
        reply.write(&mut bytes, protocol);
        bytes
    }

    fn run(&mut self, args: &[&[u8]]) -> Outcome {
        let spec = match commands::lookup(args) {
            Ok(spec) => spec,
            Err(reply) => return Ok(reply),
        };
        let mut keyspace = Keyspace::new(self.now, self.rules, 1);
        (keyspace.db, self.runs, self.loaded) = (self.db, 0, 0);
        let mut wants = spec.wants(self.rules, self.db, args);
        loop {
            wants.into_iter().for_each(|want| self.load(&mut keyspace, want));
            self.runs += 1;
            assert!(self.runs < 10, "{} keeps asking for more", spec.name);
            let slots = |keyspace: &Keyspace| -> Vec<_> {
                self.keys.keys().map(|key| keyspace.slot(key).cloned()).collect()
            };
            let before = slots(&keyspace);
            let outcome = commands::execute(&mut keyspace, spec, args);
            if !spec.writes() || matches!(outcome, Err(Stop::Missing(_) | Stop::Unsupported)) {
                assert_eq!(before, slots(&keyspace), "{} changed a key", spec.name);
            }
            match outcome {
                Err(Stop::Missing(more)) => wants = more,
                outcome => {
                    self.db = keyspace.db;
                    keyspace.into_slots().into_iter().for_each(|(key, slot)| self.save(key, slot));
                    return outcome;
                }
            }
        }
    }

    fn load(&mut self, keyspace: &mut Keyspace, want: Want) {
        let (key, parts) = match want {
            Want::Key(key, parts) => (key, parts),
            Want::Names(db) => {
                let live = self
                    .keys
                    .iter()
                    .filter(|(key, entry)| key.db() == db && !entry.is_expired(self.now));
                return keyspace.insert_names(db, live.map(|(key, _)| key.clone()).collect());
            }
        };
        let mut entry = self.keys.get(&key).cloned().unwrap_or(Entry::ABSENT);
        let (parts, ends) = parts.to_read(entry.kind, entry.len);
        if let (Parts::Members(names), Some(_)) = (parts.into_owned(), entry.kind) {
            let mut ranked: Vec<_> =
                entry.present().map(|(name, score)| (name.clone(), score.clone())).collect();
            let stored = std::mem::take(&mut entry.members);
            entry.members = names
                .into_iter()
                .map(|name| (name.clone(), stored.get(&name).cloned().flatten()))
                .collect();
            entry.complete = false;
            if ends > 0 {
                ranked.sort_by_key(|(_, score)| score_rank(score));
                entry.add_ends(ranked[..ends].to_vec(), ranked[entry.len - ends..].to_vec());
            }
        }
        self.loaded += entry.present().count();
        if keyspace.slot(&key).is_some() {
            keyspace.extend(&key, entry);
        } else {
            keyspace.insert(key, Slot { entry, change: None });
        }
    }

    fn save(&mut self, key: Key, Slot { entry, change }: Slot) {
        let Some(change) = change else { return };
        let old = self.keys.remove(&key).filter(|_| !change.replaced);
        let mut members = match old {
            None => entry.members.clone(),
            Some(old) => {
                if old.kind == Some(Kind::List) {
                    assert_eq!(change.positions, old.head..old.head + old.len as i64);
                }
                let value = |name: bytes::Bytes| {
                    (name.clone(), entry.members.get(&name).cloned().flatten())
                };
                old.members.into_iter().chain(change.members.into_iter().map(value)).collect()
            }
        };
        members.retain(|_, value| value.is_some());
        assert_eq!(members.len(), entry.len);
        assert_eq!(members.is_empty(), entry.kind.is_none());
        if entry.kind.is_some() {
            self.keys.insert(key, Entry { members, complete: true, ends: Ends::NONE, ..entry });
        }
    }
}
