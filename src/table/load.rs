//! Reading keys: first their key rows, then just the members that are needed.

use std::collections::BTreeMap;

use bytes::Bytes;
use foldhash::HashMap;

use super::connection::Connection;
use super::key_row::{Flags, KeyRow};
use super::link::{Batch, Cell, Op, Reader};
use super::place::{Home, Seat, key_id, member_id};
use super::{Stored, TableResult, order};
use crate::engine::{Entry, Key, Kind, Millis, Parts};

/// How many key rows, and how many keys without rows, a connection remembers.
const KEPT_KEY_ROWS: usize = 16_384;
const VACANT_KEYS: usize = 4096;

/// What a load found out, for the save that may follow.
#[derive(Debug, Default)]
pub struct Loaded {
    pub id: Bytes,
    pub home: Option<Home>,
    /// The key row, corrected by what the rows of `Sessions` show.
    pub row: KeyRow,
    /// What follows is known only of a key whose rows were all read.
    pub surveyed: bool,
    /// The local time of the latest row.
    pub latest: Option<i64>,
    /// Rows up to this local time belong to an expired key that the application has begun again.
    pub stale: Option<i64>,
    /// The fields that come from `respite_members`.
    pub spilled: Vec<Bytes>,
    /// `respite_members` holds more than `spilled`, or holds them under other names.
    pub respill: bool,
}

#[derive(Debug)]
struct SessionRow {
    field: Bytes,
    value: Bytes,
    created: i64,
    updated: i64,
}

type Members = BTreeMap<Bytes, Bytes>;

impl Connection {
    pub async fn fetch(&mut self, wants: &[(Key, Parts)]) -> TableResult<Vec<Stored>> {
        let mut keys = self.key_rows(wants).await?;
        let mut batch = Batch::default();
        for ((key, parts), loaded) in wants.iter().zip(&mut keys) {
            self.request(key, &order::to_read(parts, &loaded.row).0, loaded, &mut batch);
        }
        let mut answers = self.query(batch).await?;
        self.allow(answers.allowance()).await?;
        let mut rows = self.session_rows(&mut answers);
        let mut members = members(&mut answers);
        let newest = self.newest(&keys, &rows).await?;

        let mut stored = Vec::with_capacity(wants.len());
        for ((key, parts), mut loaded) in wants.iter().zip(keys) {
            let rows = loaded.home.as_ref().and_then(|home| rows.remove(home)).unwrap_or_default();
            if rows.is_empty() {
                self.note_vacant(key, &loaded);
            }
            let members = members.remove(&loaded.id).unwrap_or_default();
            let (parts, ends) = order::to_read(parts, &loaded.row);
            let recorded = (loaded.row.kind, loaded.row.len);
            let lapse =
                loaded.row.stamped.map(|oldest| oldest.saturating_add(self.policy.retention));
            let is_aged = lapse.is_some_and(|lapse| lapse < self.turn.now);
            let mut entry = if loaded.surveyed {
                let newest = loaded.home.as_ref().and_then(|home| newest.get(&home.guid));
                self.reconcile(key, &parts, &mut loaded, rows, members, newest.copied())
            } else {
                let fields = rows.into_iter().map(|row| (row.field, row.value));
                as_asked(&loaded.row, &parts, members.into_iter().chain(fields))
            };
            if ends > 0 && entry.kind == Some(Kind::SortedSet) {
                self.add_ends(&loaded.id, ends, &mut entry).await?;
            }
            let edited = loaded.surveyed && recorded != (entry.kind, entry.len);
            let updated = loaded.latest.map(|latest| latest.saturating_sub(self.turn.offset));
            stored.push(Stored { entry, version: loaded.row.version, edited, updated, is_aged });
            if loaded.surveyed || !self.turn.loaded.contains_key(key) {
                self.turn.loaded.insert(key.clone(), loaded);
            }
        }
        Ok(stored)
    }

    /// No index tells the areas of a session apart, so finding no row of `G_readOnce` takes a pass
    /// over those of `G`. The finding holds until there is an edit or a new version.
    fn note_vacant(&mut self, key: &Key, Loaded { home, row, .. }: &Loaded) {
        let is_aside = home.as_ref().is_some_and(|home| home.area.read_once || home.area.user);
        if is_aside && row.kind.is_none() && self.turn.informed {
            if self.vacant.len() == VACANT_KEYS {
                self.vacant.clear();
            }
            self.vacant.insert(key.clone(), row.version);
        }
    }

    async fn query(&mut self, batch: Batch) -> TableResult<Batch> {
        if batch.rows.is_empty() { Ok(batch) } else { self.link.run(batch).await }
    }

    async fn key_rows(&mut self, wants: &[(Key, Parts)]) -> TableResult<Vec<Loaded>> {
        let ids: Vec<_> = wants.iter().map(|(key, _)| key_id(key)).collect();
        if self.key_rows.len() + ids.len() > KEPT_KEY_ROWS {
            self.key_rows.clear();
        }
        let mut batch = Batch::default();
        for id in ids.iter().filter(|id| !self.key_rows.contains_key(*id)) {
            batch.add(Op::Keys, vec![Cell::Blob(id.clone())]);
        }
        let found = self.query(batch).await?.take(Op::Keys).map(KeyRow::read);
        self.key_rows.extend(found);
        let loaded = wants.iter().zip(ids).map(|((key, _), id)| Loaded {
            home: Home::of(key),
            row: self.key_rows.entry(id.clone()).or_default().clone(),
            id,
            ..Loaded::default()
        });
        Ok(loaded.collect())
    }

    fn request(&self, key: &Key, parts: &Parts, loaded: &mut Loaded, batch: &mut Batch) {
        let Loaded { id, home, row, .. } = &*loaded;
        let hash = row.kind == Some(Kind::Hash);
        let doubtful = home.is_some() && !self.turn.informed || self.turn.edited.contains_key(key);
        let misnamed = row.format != self.policy.format;
        let whole = hash && (doubtful || misnamed || *parts == Parts::All);
        let surveyed =
            whole || !row.is_live(self.turn.now) && (home.is_some() || row.kind.is_none());
        let id = || Cell::Blob(id.clone());

        let vacant = row.kind.is_none() && self.vacant.get(key) == Some(&row.version);
        if let Some(home) = home.as_ref().filter(|_| surveyed && !vacant) {
            batch.add(Op::Rows, home.row([]));
        }
        match parts {
            Parts::Members(names) if !(hash && surveyed) => {
                for name in names {
                    if let Some(home) = home.as_ref().filter(|_| hash)
                        && let Some(seat) = Seat::of(self.policy.format, name)
                    {
                        batch.add(Op::NamedRows, home.row(seat.cells()));
                    }
                    if row.flags.overflow {
                        batch.add(Op::NamedMembers, vec![id(), Cell::Blob(member_id(name))]);
                    }
                }
            }
            _ => {
                batch.reach += row.len;
                if row.flags.overflow {
                    batch.add(Op::Members, vec![id()]);
                }
            }
        }
        loaded.surveyed = surveyed;
    }

    fn session_rows(&self, answers: &mut Batch) -> HashMap<Home, Vec<SessionRow>> {
        let mut rows = HashMap::<_, Vec<_>>::default();
        for mut row in answers.take(Op::Rows).chain(answers.take(Op::NamedRows)) {
            let (home, seat) = (Home::read(&mut row), Seat::read(&mut row));
            rows.entry(home).or_default().push(SessionRow {
                field: seat.field(self.policy.format),
                value: row.bytes(),
                created: row.int(),
                updated: row.int(),
            });
        }
        rows
    }

    /// The latest local time in any area, for the sessions whose rows have no key row to go by.
    async fn newest(
        &mut self,
        keys: &[Loaded],
        rows: &HashMap<Home, Vec<SessionRow>>,
    ) -> TableResult<HashMap<Bytes, i64>> {
        let mut batch = Batch::default();
        let unowned = keys.iter().filter(|loaded| loaded.row.kind.is_none());
        for home in unowned.filter_map(|loaded| loaded.home.as_ref()) {
            if let Some(rows) = rows.get(home) {
                batch.add(Op::Newest, vec![Cell::Text(home.guid.clone())]);
                batch.reach += rows.len();
            }
        }
        let read = |mut row: Reader| (row.bytes(), row.int());
        Ok(self.query(batch).await?.take(Op::Newest).map(read).collect())
    }

    /// The entry of a key whose rows were all read, which outrank its key row.
    fn reconcile(
        &self,
        key: &Key,
        parts: &Parts,
        loaded: &mut Loaded,
        mut rows: Vec<SessionRow>,
        mut members: Members,
        newest: Option<i64>,
    ) -> Entry {
        loaded.latest = rows.iter().map(|row| row.updated).max();
        self.follow(loaded, &rows);
        if !loaded.row.is_live(self.turn.now) {
            let KeyRow { kind, deadline, written, version, parked, flags, .. } = loaded.row;
            let ended = deadline.filter(|_| kind.is_some());
            let ended =
                ended.map(|deadline| written.max(deadline.saturating_add(self.turn.offset)));
            let is_fresh = |row: &SessionRow| ended.is_none_or(|ended| row.updated > ended);
            if rows.iter().any(is_fresh) {
                loaded.stale = ended;
                loaded.respill = flags.overflow;
                rows.retain(is_fresh);
                members.clear();
                let permanent = self.rules.is_permanent(key.db(), key.name());
                loaded.row = KeyRow {
                    kind: Some(Kind::Hash),
                    deadline: newest
                        .max(loaded.latest)
                        .filter(|_| !permanent)
                        .map(|t| self.lapse(t)),
                    format: self.policy.format,
                    flags: Flags { inherited: true, ordered: flags.ordered, ..Flags::default() },
                    version,
                    written,
                    parked,
                    ..KeyRow::default()
                };
            }
        }
        match loaded.row.kind {
            None => Entry::ABSENT,
            Some(Kind::Hash) => self.whole_hash(key, loaded, rows, members),
            Some(_) => as_asked(&loaded.row, parts, members.into_iter()),
        }
    }

    /// When rows last updated at this local time expire.
    pub fn lapse(&self, updated: i64) -> Millis {
        updated.saturating_sub(self.turn.offset).saturating_add(self.policy.retention)
    }

    /// Extends the deadline of a hash that the application keeps alive through SQL.
    fn follow(&self, loaded: &mut Loaded, rows: &[SessionRow]) {
        let KeyRow { kind: Some(Kind::Hash), deadline: Some(deadline), written, flags, .. } =
            loaded.row
        else {
            return;
        };
        let theirs = flags.inherited || loaded.home.as_ref().is_some_and(|home| home.area.user);
        let is_lazy = |row: &SessionRow| {
            self.policy.lazy_fields.iter().any(|lazy| lazy.as_bytes() == row.field)
        };
        let signs = rows.iter().filter(|row| {
            let in_time = row.created.saturating_sub(self.turn.offset) <= deadline;
            row.updated > written && in_time && (theirs || is_lazy(row))
        });
        loaded.row.deadline = signs.map(|row| self.lapse(row.updated)).chain([deadline]).max();
    }

    fn whole_hash(
        &self,
        key: &Key,
        loaded: &mut Loaded,
        rows: Vec<SessionRow>,
        members: Members,
    ) -> Entry {
        let (format, old) = (self.policy.format, loaded.row.format);
        let rename =
            |name: Bytes| if old == format { name } else { format.translate(old, &name).into() };
        let oldest = rows.iter().map(|row| row.updated).min();
        loaded.row.stamped = oldest.map(|oldest| oldest.saturating_sub(self.turn.offset));

        let mut fields: Members = rows.into_iter().map(|row| (row.field, row.value)).collect();
        loaded.row.len = fields.len() + members.len();

        let edited = self.turn.edited.get(key);
        loaded.respill |= old != format && !members.is_empty();
        for (name, value) in members {
            let name = rename(name);
            if fields.contains_key(&name) || edited.is_some_and(|edited| edited.contains(&name)) {
                loaded.respill = true;
            } else {
                loaded.spilled.push(name.clone());
                fields.insert(name, value);
            }
        }

        let mut entry = Entry::whole(Kind::Hash, fields);
        if entry.kind.is_some() {
            entry.deadline = loaded.row.deadline;
            entry.member_deadlines = Entry::unpack_deadlines(&loaded.row.field_deadlines)
                .into_iter()
                .map(|(name, deadline)| (rename(name), deadline))
                .filter(|(name, _)| entry.members.contains_key(name))
                .collect();
        }
        entry
    }
}

/// The entry that a key row describes. Of two members with one name, the later counts.
fn as_asked(row: &KeyRow, parts: &Parts, found: impl Iterator<Item = (Bytes, Bytes)>) -> Entry {
    let mut entry = row.entry();
    if let Parts::Members(names) = parts {
        entry.members.extend(names.iter().map(|name| (name.clone(), None)));
    }
    entry.members.extend(found.map(|(name, value)| (name, Some(value))));
    if *parts == Parts::All {
        (entry.complete, entry.len) = (true, entry.members.len());
    }
    entry
}

/// The members of each key id, with their parts joined.
fn members(answers: &mut Batch) -> HashMap<Bytes, Members> {
    let read = |mut row: Reader| ((row.bytes(), row.bytes()), row.int(), row.bytes(), row.bytes());
    let parts = answers.take(Op::Members).chain(answers.take(Op::NamedMembers));
    let mut parts: Vec<_> = parts.map(read).collect();
    parts.sort_unstable_by(|a, b| (&a.0, a.1).cmp(&(&b.0, b.1)));
    let mut members = HashMap::<_, Members>::default();
    for parts in parts.chunk_by(|a, b| a.0 == b.0) {
        let ((id, _), _, name, first) = &parts[0];
        let value = match parts.len() {
            1 => first.clone(),
            _ => parts.iter().map(|part| &part.3[..]).collect::<Vec<_>>().concat().into(),
        };
        members.entry(id.clone()).or_default().insert(name.clone(), value);
    }
    members
}
