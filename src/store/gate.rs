//! The writer's permission for workers to go to Redis without it.

use super::replica::ready_stamp;
use crate::engine::Millis;
use crate::redis::Replies;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Gate {
    /// The uptime at which the permission ends.
    pub until: i64,
    /// A Redis whose stamp is below this has been rolled back.
    pub floor: i64,
    /// Touches carry this, so that one which is held up until after a fallback does nothing.
    pub epoch: u64,
    /// Whether touches may go straight to Redis.
    pub touches: bool,
    /// Whether `SCAN` may go straight to Redis.
    pub lists: bool,
    /// Redis may have dropped a key, so a miss there proves nothing.
    pub evicting: bool,
    /// When the next hash field expires, which Redis does not know.
    pub next_due: Option<Millis>,
}

impl Gate {
    pub fn is_open(&self, uptime: i64, now: Millis) -> bool {
        uptime < self.until && self.next_due.is_none_or(|due| now <= due)
    }

    /// Whether Redis was complete and current when it gave these.
    pub fn trusts(&self, replies: &Replies) -> bool {
        replies.check.as_deref().and_then(ready_stamp) >= Some(self.floor)
    }
}
