//! How far each store, as a whole, can be trusted at the start of a turn.

use tracing::warn;

use super::{Fault, Turn, Walk};
use crate::store::Shared;
use crate::store::replica::Marker;
use crate::store::writer::head::Head;
use crate::store::writer::memory::Memory;
use crate::table::{Locked, TableError};

pub fn parse(locked: &Locked) -> Result<Option<Head>, Fault> {
    let unreadable = |error| TableError::Refused(format!("respite_store is damaged: {error}"));
    Ok(locked.state.as_deref().map(serde_json::from_str).transpose().map_err(unreadable)?)
}

/// The head to work from: the saved one, unless this instance has seen a later one.
pub fn take_up(shared: &Shared, memory: &mut Memory, saved: Option<Head>, exclusive: bool) -> Head {
    let now = shared.clock.now();
    let mut head = match (saved, &memory.head) {
        (Some(saved), Some(known)) if saved.id != known.id || saved.counter >= known.counter => {
            saved
        }
        (Some(saved), None) => saved,
        (saved, Some(known)) => {
            warn!("the database has lost commits: it was restored or replaced");
            shared.cache.clear();
            match saved {
                // Without Redis nothing knows better than the backup.
                Some(saved) if !shared.has_redis() => saved,
                _ => {
                    let mut head = known.clone();
                    head.restored(known.counter);
                    // Redis is none the worse for lacking a commit that was never answered.
                    head.forgotten = known.forgotten.max(memory.answered);
                    head
                }
            }
        }
        (None, None) => {
            let head = Head::new(
                format!("{:032x}", memory.rng.u128(..)),
                shared.settings.field_format.to_string(),
            );
            Head { swept_at: now, adoption: Some(Walk::default()), ..head }
        }
    };

    let me = &memory.peers.me;
    if exclusive {
        head.members.retain(|id, _| id == me);
    }
    let has_lapsed = !exclusive && head.members.get(me).is_none_or(|member| member.until <= now);
    if has_lapsed && memory.head.as_ref().is_some_and(|known| known.revision != head.revision) {
        shared.cache.discard();
    }
    if memory.peers.joined.is_none() && head.live_members(now).all(|(id, _)| id == me) {
        // Nobody has been watching, so Redis may have been used directly.
        (head.adoption, head.thorough) = (Some(Walk::default()), head.revision > 0);
    }
    if memory.peers.joined.is_none() || !head.members.contains_key(me) {
        memory.peers.joined = Some(head.revision + 1);
    }
    head
}

impl Turn<'_> {
    /// Compares the stores as wholes, and takes Redis out of use if it cannot be trusted.
    pub(super) fn assess(&mut self, locked: &Locked, distrust: Option<&str>) -> Result<(), Fault> {
        let (now, format) =
            (self.shared.clock.now(), self.shared.settings.field_format.to_string());
        if self.head.field_format != format {
            if self.head.live_members(now).any(|(id, _)| *id != self.memory.peers.me) {
                let theirs = &self.head.field_format;
                return Err(TableError::Refused(format!(
                    "running instances use the field_format {theirs}: stop them all to change it"
                ))
                .into());
            }
            self.head.field_format = format;
            self.head.doubt_rows();
            self.fall("the field format has changed");
        }
        if std::mem::replace(&mut self.head.unwatched, !locked.watched) && locked.watched {
            self.head.doubt_rows();
        }
        if !locked.watched {
            self.fall("the triggers on Sessions are missing: run `respite install`");
        }
        if let Some(cause) = distrust {
            self.fall(cause);
        }
        if let Some(marker) = self.marker().cloned() {
            self.assess_redis(&marker);
        }
        if let Some(known) = &self.memory.head {
            self.memory.lost_commits |= self.head.has_lost_commits(known, &self.memory.peers.me);
        }

        let roster = self.replica.as_ref().map(|replica| &replica.view.peers);
        let nobody = Default::default();
        let roster = if self.shared.has_redis() { roster } else { Some(&nobody) };
        self.memory.peers.expel(&mut self.head, roster, now);
        Ok(())
    }

    fn assess_redis(&mut self, marker: &Marker) {
        let is_another = self.identity() != Some(self.head.redis);
        let is_rolled_back = self.memory.finds_rollback(marker);
        let head = &mut self.head;
        if marker.counter > head.copied {
            warn!("the table is behind Redis, and is being rebuilt from it");
            head.restored(marker.counter);
            self.version = self.version.max(head.counter + 1);
            head.copied = marker.counter;
            self.shared.cache.clear();
        }
        if marker.epoch > head.epoch || (head.fallen && marker.ready && marker.epoch == head.epoch)
        {
            head.epoch = marker.epoch + u64::from(head.fallen);
        }
        if !marker.ready {
            self.fall("Redis has lost its data");
        } else if marker.epoch < head.epoch || is_rolled_back || marker.counter < head.forgotten {
            self.fall("Redis has gone back to older data");
        } else if is_another {
            self.fall("Redis has restarted or failed over");
        }
    }

    pub(super) fn fall(&mut self, cause: &str) {
        self.shared.close_gate();
        if self.head.fall() {
            self.outcome.cause = Some(cause.to_owned());
        }
    }
}
