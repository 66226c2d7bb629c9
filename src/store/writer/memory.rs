//! What an instance carries from one turn to the next.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::head::Head;
use super::peers::Peers;
use super::roll_call::RollCall;
use super::thrash::Thrash;
use crate::engine::{Key, Millis, millis};
use crate::settings::Settings;
use crate::store::clock::micros;
use crate::store::replica::{Ask, Beat, Marker};
use crate::table::Version;

/// What became of a commit that went unanswered while there was no Redis to turn to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// The table's counter will tell.
    Open {
        base: Version,
        version: Version,
    },
    Committed,
    Void,
    Unknown,
}

pub struct Memory {
    /// As of the last commit seen.
    pub head: Option<Head>,
    pub peers: Peers,
    pub rng: fastrand::Rng,
    pub lazy_fields: Vec<Bytes>,
    /// The greatest stamp seen on a Redis that was in use.
    pub floor: i64,
    /// The last commit of which a client may have been told.
    pub answered: Version,
    /// The uptime at which the lease in the table ends.
    pub leased_until: i64,
    /// The greatest version that was sent to the table, whether or not it arrived.
    pub last_version: Version,
    /// The epoch and stamp of the last write without the table.
    pub last_write: Option<(u64, i64)>,
    /// The epoch of a fall that this instance has followed in a commit that may have happened.
    pub pledged_epoch: u64,
    pub fate: Option<Fate>,
    pub roll_call: Option<RollCall>,
    /// The table has lost commits, among which may be those whose verdicts are held.
    pub lost_commits: bool,
    /// A worker's touch went unanswered, and may arrive yet unless the epoch changes.
    pub stray_touch: bool,
    /// Writes that only Redis has, with the stamps of their notes. If Redis loses one, the key is
    /// dropped rather than set back. A key row whose version is above the stamp has taken it in.
    pub written: BTreeMap<Key, i64>,
    /// Keys that others have written in Redis.
    pub suspects: BTreeSet<Key>,
    /// Keys of relayed commands that ended in an error: the table's side stands.
    pub disputed: BTreeSet<Key>,
    /// Whether the cache holds, or may hold, anything.
    pub caching: bool,
    pub thrash: Thrash,
    pub stopping: bool,
    /// How many keys a step of background work takes, fitted to their size.
    pub page: usize,
    /// Keys changed for clients since the last upkeep, which a catch-up must outrun.
    pub last_changed: usize,
    pub backlog: u64,
    pub caught_up: u64,
    /// When the running sweep may take its next step.
    pub sweep_resumes: Millis,
    /// Rows for `SysLogs`, each a warning or not.
    pub syslog: Vec<(bool, String)>,
    beat: Beat,
}

impl Memory {
    pub fn new(settings: &Settings, seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let name = settings.instance.clone().unwrap_or_else(|| format!("{:016x}", rng.u64(..)));
        Self {
            head: None,
            peers: Peers::new(name, micros(settings.lease)),
            beat: Beat { process: rng.u32(..), lease: millis(settings.lease), ..Beat::default() },
            rng,
            lazy_fields: settings.lazy_fields.iter().cloned().map(Bytes::from).collect(),
            floor: 0,
            answered: 0,
            leased_until: 0,
            last_version: 0,
            last_write: None,
            pledged_epoch: 0,
            fate: None,
            roll_call: None,
            lost_commits: false,
            stray_touch: false,
            written: BTreeMap::new(),
            suspects: BTreeSet::new(),
            disputed: BTreeSet::new(),
            caching: false,
            thrash: Thrash::default(),
            stopping: false,
            page: 64,
            last_changed: 0,
            backlog: 0,
            caught_up: 0,
            sweep_resumes: 0,
            syslog: Vec::new(),
        }
    }

    /// Whether Redis has gone back to before something that this instance has seen or written.
    pub fn finds_rollback(&mut self, marker: &Marker) -> bool {
        let in_redis = marker.writes.get(&self.peers.me).copied();
        let is_lost = |(epoch, stamp)| match in_redis {
            Some(last) => last < stamp,
            None => marker.ready && epoch == marker.epoch && marker.departed < stamp,
        };
        if !self.written.is_empty() && self.last_write.is_some_and(is_lost) {
            // Notes that others have made since prove nothing about these keys.
            self.written.values_mut().for_each(|stamp| *stamp = i64::MAX);
            return true;
        }
        marker.stamp < self.floor
    }

    /// With the lock in hand, an earlier commit has either happened or never will.
    pub fn learn_fate(&mut self, counter: Option<Version>) {
        if let Some(Fate::Open { base, version }) = self.fate {
            self.fate = Some(match counter {
                Some(counter) if counter == version => Fate::Committed,
                Some(counter) if counter == base => Fate::Void,
                _ => Fate::Unknown,
            });
        }
    }

    /// One that must see the table before this instance uses it. The roll call ends with none.
    pub fn absentee(&mut self, head: &Head, uptime: i64) -> Option<String> {
        let absentee = self.roll_call.as_mut()?.absentee(head, &self.peers.me, uptime);
        self.roll_call.take_if(|_| absentee.is_none());
        absentee
    }

    /// Whether another instance has committed a fall, and this one has only to say that it knows.
    pub fn must_follow(&self, head: &Head) -> bool {
        let reads_redis = head.members.get(&self.peers.me).is_some_and(|me| me.reads_redis);
        head.fallen && reads_redis && self.written.is_empty()
    }

    /// The next heartbeat.
    pub fn beat(&mut self, loose: bool, fallen: bool) -> Beat {
        self.beat.count += 1;
        let loose = loose || !self.written.is_empty();
        Beat { loose, agreed: self.peers.consent(fallen || self.caching), ..self.beat.clone() }
    }

    /// The opening of a turn in Redis, for an instance without the table.
    pub fn ask(&self, store: &str, beat: Beat) -> Ask {
        Ask {
            store: store.to_owned(),
            id: self.peers.me.clone(),
            token: format!("{}.{}", beat.process, beat.count),
            beat,
            fence: true,
            ..Ask::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_is_lost_only_if_the_marker_has_never_had_it() {
        let finds_rollback = |writes: &[i64], departed| {
            let mut memory = Memory::new(&Settings::default(), 0);
            memory.written.insert(Key::new(0, b"session"), 50);
            memory.last_write = Some((3, 50));
            let writes = writes.iter().map(|stamp| (memory.peers.me.clone(), *stamp)).collect();
            let marker = Marker { ready: true, epoch: 3, stamp: 90, ..Marker::default() };
            memory.finds_rollback(&Marker { writes, departed, ..marker })
        };
        assert!(finds_rollback(&[49], 0) && finds_rollback(&[], 49));
        assert!(!finds_rollback(&[50], 0) && !finds_rollback(&[], 50));
    }
}
