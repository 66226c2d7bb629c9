//! Making one entry of what the table, Redis and the application's SQL each have of a key.

use bytes::Bytes;

use super::judge::{Ruling, same_entry};
use super::{Purpose, Turn};
use crate::engine::{Entry, Key, Kind, Millis, Slot};
use crate::table::Stored;

pub fn foreign() -> Entry {
    Entry { kind: Some(Kind::Foreign), ..Entry::ABSENT }
}

impl Turn<'_> {
    pub(super) fn carry_out(
        &mut self,
        key: &Key,
        stored: Stored,
        ruling: Ruling,
        in_redis: Option<Entry>,
        purpose: Purpose,
    ) -> Slot {
        let Stored { entry, version, edited, updated, is_aged } = stored;
        let glance = self.replica.as_ref().and_then(|replica| replica.glances.get(key));
        let is_foreign = glance.is_some_and(|glance| glance.entry.kind == Some(Kind::Foreign));
        // It would only push out other keys, and perhaps the place of the catch-up.
        let has_no_room = glance.is_some_and(|glance| glance.entry.kind.is_none())
            && self.replica.as_ref().is_some_and(|replica| replica.view.is_full);
        let edits = self.edits.get(key).map_or(&[][..], Vec::as_slice);
        let known = self.known.entry(key.clone()).or_default();
        known.version = version;
        // A key row would make the application's rows win over a Redis that has not been asked.
        let is_new =
            version == 0 && entry.kind.is_some() && (glance.is_some() || !self.shared.has_redis());
        let is_doubted = (1..=self.head.unsure.max(self.head.stale)).contains(&version);
        known.record = is_new || is_doubted || !edits.is_empty();
        known.altered = known.record;

        let mut slot = Slot { entry, change: None };
        match (ruling, in_redis) {
            (Ruling::Drop, _) => {
                slot.replace(Entry::ABSENT);
                known.altered = true;
            }
            (Ruling::Touched, Some(touched)) => {
                let fields = touched.present().filter(|(name, _)| !edits.contains(name));
                apply_touches(&mut slot, fields, touched.deadline);
                known.resend = !edits.is_empty() || purpose == Purpose::Overrule;
            }
            (Ruling::Compare, Some(theirs)) if same_entry(&slot.entry, &theirs) => {}
            (_, Some(theirs)) => {
                let ours = std::mem::replace(&mut slot.entry, theirs);
                let is_noted = glance.is_some_and(|glance| glance.note > 0);
                let is_held = slot.entry.kind.is_some_and(|kind| kind != Kind::Foreign);
                known.read_back = is_held || ours.kind.is_some() || is_noted;
                known.altered = true;
                // A backup's own edits were overtaken long ago, and its rows age unfairly.
                let is_stale = self.head.is_stale(version);
                let is_replayed =
                    is_stale && self.head.replays_edits && updated <= Some(self.head.stale / 1000);
                let counts = |field: &&Bytes| match ours.members.get(*field) {
                    // A login's `UPDATE` moves old rows, which must not replace what only Redis has.
                    Some(Some(_)) => !is_noted && !is_replayed,
                    _ => !(is_stale && is_aged),
                };
                // All its rows have gone, and the report of that is behind those of a larger change.
                if is_noted && !is_stale && edited && ours.kind.is_none() && edits.is_empty() {
                    slot.replace(Entry::ABSENT);
                }
                apply_edits(&mut slot, &ours, edits.iter().filter(counts));
            }
            _ if is_foreign && slot.entry.kind.is_none() => slot.entry = foreign(),
            _ => known.resend = ruling == Ruling::Resend && !has_no_room,
        }
        slot
    }

    /// What the table has no room for stays in Redis alone.
    pub(super) fn storable(&self, key: &Key, entry: Entry) -> Entry {
        let names = entry.members.keys().map(Bytes::len);
        let longest = names.fold(key.name().len().max(entry.packed_size_with(&[])), usize::max);
        let fits = entry.kind.is_none() || longest <= self.keyspace.rules.name_length;
        if fits { entry } else { foreign() }
    }
}

/// A touch changes only what exists, and never shortens a life.
pub fn apply_touches<'a>(
    slot: &mut Slot,
    fields: impl Iterator<Item = (&'a Bytes, &'a Bytes)>,
    deadline: Option<Millis>,
) {
    for (name, value) in fields.filter(|_| slot.entry.kind == Some(Kind::Hash)).collect::<Vec<_>>()
    {
        if matches!(slot.entry.members.get(name), Some(Some(old)) if old != value) {
            slot.put(name.clone(), Some(value.clone()), true);
        }
    }
    if slot.entry.deadline.is_some() && deadline > slot.entry.deadline {
        slot.changing();
        slot.entry.deadline = deadline;
    }
}

/// The application's own changes outrank what was read from Redis.
fn apply_edits<'a>(slot: &mut Slot, rows: &Entry, fields: impl Iterator<Item = &'a Bytes>) {
    for field in fields {
        let value = rows.members.get(field).cloned().flatten();
        match slot.entry.kind {
            Some(Kind::Hash) => {
                let existed = slot.entry.members.get(field).is_some_and(Option::is_some);
                slot.put(field.clone(), value, existed);
            }
            None => {
                let entry = Entry::whole(Kind::Hash, value.map(|value| (field.clone(), value)));
                slot.replace(Entry { deadline: entry.kind.and(rows.deadline), ..entry });
            }
            Some(_) => {}
        }
    }
}
