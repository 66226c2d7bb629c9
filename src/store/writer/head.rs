//! The state that all instances share, saved with every commit.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Walk;
use crate::engine::Millis;
use crate::table::Version;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    /// Names the store, so that two of them cannot share a Redis.
    pub id: String,
    /// Counts all commits.
    pub revision: u64,
    /// The last commit that changed a key: microseconds since 1970, so that a table restored
    /// from a backup uses no number twice.
    pub counter: Version,
    /// The last commit that may have reached Redis, other than by catch-up.
    pub copied: Version,
    /// Redis's stamp at that commit. A note above it is newer than the commit.
    pub stamp: i64,
    /// Redis is behind, and nobody may read from it.
    pub fallen: bool,
    /// The identity of the Redis that is in use. After a failover, instances may reach two.
    pub redis: u64,
    /// Counts the falls.
    pub epoch: u64,
    /// A Redis that lacks this commit may hold keys whose tombstones are gone.
    pub forgotten: Version,
    /// Keys up to this version come from a backup. Redis knows better.
    pub stale: Version,
    /// The edits that wait may be the backup's own.
    pub replays_edits: bool,
    /// Counts the times that the table was found to come from a backup.
    pub restorations: u64,
    /// Keys up to this version may have changed unnoticed.
    pub unsure: Version,
    /// The place in the journal up to which such keys have been renewed.
    pub renewed: (Version, Vec<u8>),
    /// The GUID after which `Sessions` may have rows that respite has not seen.
    pub survey: Option<String>,
    /// The triggers were missing at the last look.
    pub unwatched: bool,
    /// The search for keys that only Redis has.
    pub adoption: Option<Walk>,
    /// Redis may have been used without respite, so the search compares values too.
    pub thorough: bool,
    pub field_format: String,
    pub swept_at: Millis,
    pub members: BTreeMap<String, Member>,
}

/// An instance's lease, and what it may be doing under it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Member {
    pub until: Millis,
    /// The revision that last renewed it.
    pub renewed: u64,
    /// The identity of the Redis that it reaches.
    pub redis: Option<u64>,
    pub reads_redis: bool,
    pub caches: bool,
}

impl Head {
    pub fn new(id: String, field_format: String) -> Self {
        Self {
            id,
            field_format,
            // Above the counter of a Redis without a marker.
            counter: 1,
            fallen: true,
            survey: Some(String::new()),
            ..Self::default()
        }
    }

    /// Stops the use of Redis, and says whether that is news.
    pub fn fall(&mut self) -> bool {
        let news = !std::mem::replace(&mut self.fallen, true);
        self.epoch += u64::from(news);
        news
    }

    /// The table has lost the commits up to `counter`.
    pub fn restored(&mut self, counter: Version) {
        self.restorations += 1;
        self.replays_edits = true;
        self.stale = self.stale.max(counter);
        self.forgotten = self.forgotten.max(counter);
        self.counter = self.counter.max(counter);
        (self.survey, self.renewed) = (Some(String::new()), Default::default());
        self.adoption = Some(Walk::default());
    }

    /// Whether a key row of this version, or the lack of one, comes from a backup.
    pub fn is_stale(&self, version: Version) -> bool {
        self.stale > 0 && version <= self.stale
    }

    /// Whether the table has gone back since the instance `id` saw it as `earlier`.
    pub fn has_lost_commits(&self, earlier: &Self, id: &str) -> bool {
        let renewals = self.members.get(id).zip(earlier.members.get(id));
        self.restorations != earlier.restorations
            || renewals.is_some_and(|(now, before)| now.renewed < before.renewed)
    }

    /// Any row may have changed unnoticed, or stand for another field than it did.
    pub fn doubt_rows(&mut self) {
        self.unsure = self.counter;
        (self.survey, self.renewed) = (Some(String::new()), Default::default());
    }

    /// Whether the table itself still needs work before it can be copied.
    pub fn is_unsettled(&self) -> bool {
        self.survey.is_some() || self.stale > 0 || self.unsure > 0
    }

    pub fn live_members(&self, now: Millis) -> impl Iterator<Item = (&String, &Member)> {
        self.members.iter().filter(move |(_, member)| member.until > now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lost_commits_show_after_another_instance_has_gone_on() {
        let with_renewal = |renewed| {
            let members = [("me".to_owned(), Member { renewed, ..Member::default() })].into();
            Head { members, counter: 100, ..Head::default() }
        };
        let (known, mut mended) = (with_renewal(5), with_renewal(5));
        assert!(!Head { counter: 200, ..with_renewal(5) }.has_lost_commits(&known, "me"));
        assert!(Head { counter: 200, ..with_renewal(4) }.has_lost_commits(&known, "me"));
        mended.restored(100);
        mended.stale = 0;
        assert!(mended.has_lost_commits(&known, "me"));
    }
}
