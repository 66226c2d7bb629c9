//! The heartbeat, the claim, and what they tell of Redis and of single keys.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use serde::Serialize;

use super::marker::{CLAIM, MARKER, Marker, READY};
use super::{Batch, Fault, Replica, info_field, malformed, script, succeeded};
use crate::engine::{Entry, Key, Kind, Millis};
use crate::protocol::Reply;
use crate::store::touch;

/// The most keys in one run of the script, during which Redis serves nobody else.
const KEYS_AT_ONCE: usize = 500;

/// A client whose touch finds its key claimed waits for the turn, so turns save few at a time.
pub const PENDING_TOUCHES: usize = 128;

/// A key that could expire before the copy arrives is watched, lest the copy build on nothing.
pub const NEAR: Millis = 10_000;

/// A key with less than this to live may expire during a healthy turn, so readers wait for the turn.
pub const DYING: Millis = 100;

/// What an instance tells the others through Redis.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Beat {
    /// With `count`, tells a heartbeat that was held up from a new one.
    pub process: u32,
    pub count: u64,
    pub lease: Millis,
    /// It serves without the table, or has done and the table still lacks some of that.
    pub loose: bool,
    /// It has stopped, and agrees to everything.
    pub gone: bool,
    /// The instances that it lets serve without the table.
    pub agreed: BTreeMap<String, bool>,
}

/// The request that `claim.lua` reads. Long numbers are text, for Lua's are too short.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Ask {
    /// Empty if the table has never been seen.
    pub store: String,
    pub id: String,
    pub beat: Beat,
    /// Names this turn.
    pub token: String,
    /// Whether other instances may be sending touches.
    pub fence: bool,
    /// The table's counter, from the holder of its lock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counter: Option<String>,
    /// When that lock was granted, or 0.
    pub locked: Millis,
    /// Others may be in line for that lock, and their leases may have run out there.
    #[serde(skip)]
    pub holds_up_others: bool,
    /// The last instance is stopping, so all touches are due.
    pub is_last: bool,
    /// The instances with a lease. Others leave the roster once they fall silent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live: Option<BTreeMap<String, bool>>,
}

#[derive(Serialize)]
struct Request<'a> {
    #[serde(flatten)]
    ask: &'a Ask,
    take: bool,
    sharded: bool,
    dying: Millis,
    /// Touches that were due by then are overdue.
    overdue: Millis,
    #[serde(skip_serializing_if = "Option::is_none")]
    pending: Option<Pending>,
}

#[derive(Serialize)]
struct Pending {
    now: Millis,
    /// Of keys with notes, with touches, and with expired fields.
    limits: [usize; 3],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Peer {
    pub loose: bool,
    /// It lets this instance serve without the table.
    pub agrees: bool,
}

#[derive(Debug, Clone, Default)]
pub struct View {
    /// Blank if any database has been flushed.
    pub marker: Marker,
    pub peers: BTreeMap<String, Peer>,
    /// The last claim that was taken from this instance, and the table's counter at that time.
    pub ousted: Option<(String, i64)>,
    pub notes: u64,
    pub next_due: Option<Millis>,
    /// Keys with notes, with touches that are due, or with fields that have expired.
    pub pending: Vec<Key>,
    /// The last of those kinds alone.
    pub due: BTreeSet<Key>,
    /// How many keys `pending` lists for their touches.
    pub touches: usize,
    /// More touches are overdue than one turn saves.
    pub is_overdue: bool,
    /// Redis has evicted keys, or may at any moment.
    pub crowded: bool,
    /// It has evicted keys, and is near its limit.
    pub is_full: bool,
}

#[derive(Debug, Clone)]
pub struct Glance {
    /// The key without its members.
    pub entry: Entry,
    /// The stamp of its last write without the table, or 0.
    pub note: i64,
    pub touched: bool,
}

impl Replica {
    /// Starts a turn with a heartbeat, and with `keys` takes the claim too. With a limit, also asks
    /// for that many keys of each kind that wait for the writer.
    pub async fn begin(
        &mut self,
        ask: Ask,
        keys: Option<Vec<Key>>,
        pending: Option<usize>,
    ) -> Result<(), Fault> {
        (self.ask, self.claimed) = (ask, false);
        self.glances.clear();
        let (take, keys) = (keys.is_some(), keys.unwrap_or_default());
        let (first, rest) = keys.split_at(keys.len().min(KEYS_AT_ONCE));
        self.view = self.send(first, take, pending).await?;
        if rest.is_empty() { Ok(()) } else { self.claim(rest.iter()).await }
    }

    /// Repeats the heartbeat of the turn as `beat`, keeping whatever claim it has.
    pub async fn beat(&mut self, beat: Beat) -> Result<(), Fault> {
        (self.ask.beat, self.ask.counter, self.ask.live) = (beat, None, None);
        self.ask.holds_up_others = false;
        self.view = self.send(&[], false, None).await?;
        Ok(())
    }

    /// Takes the claim again, and forgets whatever would have voided its copy.
    pub async fn claim_anew(&mut self, keys: impl Iterator<Item = &Key>) -> Result<(), Fault> {
        self.claimed = false;
        self.claim(keys).await
    }

    pub fn is_claimed(&self) -> bool {
        self.claimed
    }

    pub fn token(&self) -> &str {
        &self.ask.token
    }

    /// Takes the claim, if it is not yet held, and looks at these keys afresh.
    pub async fn claim(&mut self, keys: impl Iterator<Item = &Key>) -> Result<(), Fault> {
        let keys: Vec<Key> = keys.cloned().collect();
        let nothing = (keys.is_empty() && !self.claimed).then_some(&[][..]);
        for keys in keys.chunks(KEYS_AT_ONCE).chain(nothing) {
            let (had_claim, old) = (self.claimed, self.view.marker.clone());
            let seen = self.send(keys, true, None).await?.marker;
            // Until the claim is held, an instance without the table may write.
            let moved = if had_claim { seen.stamp != old.stamp } else { seen.stamp < old.stamp };
            if moved
                || (seen.counter, seen.ready, &seen.catch_up)
                    != (old.counter, old.ready, &old.catch_up)
            {
                return Err(Fault::Retry);
            }
            self.view.marker = seen;
        }
        Ok(())
    }

    async fn send(
        &mut self,
        keys: &[Key],
        take: bool,
        pending: Option<usize>,
    ) -> Result<View, Fault> {
        let asked = self.shared.clock.now();
        let (batch, at) = self.request(keys, take, pending)?;
        let replies = succeeded(self.exchange(batch).await?)?;
        let Some([report, memory, rest @ ..]) = replies.get(at..) else { return Err(malformed()) };
        let is_mine = |holder: &Reply| *holder == Reply::bulk(&self.ask.token);
        if take && !rest.last().is_some_and(is_mine) {
            return Err(Fault::Retry);
        }
        self.claimed |= take;
        let glances = match &mut self.shards {
            Some(shards) if !keys.is_empty() => Some(shards.glance(keys).await?),
            _ => None,
        };
        let mut view =
            self.read_report(report, keys, glances.as_deref(), asked).ok_or_else(malformed)?;
        let infos = match &mut self.shards {
            Some(shards) => shards.inspect(&mut view.marker, self.identity).await?,
            None => vec![memory.clone()],
        };
        view.marker.evicting |= infos.iter().any(|info| info_number(info, "evicted_keys") > 0);
        view.crowded = view.marker.evicting || infos.iter().any(may_evict);
        view.is_full = view.marker.evicting && infos.iter().any(is_nearly_full);
        if !self.is_sharded() {
            self.watch_fragile(keys, view.crowded).await?;
        }
        Ok(view)
    }

    /// The commands, and the place of the script among them.
    fn request(
        &self,
        keys: &[Key],
        take: bool,
        pending: Option<usize>,
    ) -> Result<(Batch, usize), Fault> {
        let pending = pending.map(|limit| Pending {
            now: self.shared.clock.now() - 1,
            limits: [limit, limit.min(PENDING_TOUCHES), limit],
        });
        let (sharded, overdue) = (self.is_sharded(), self.shared.clock.now() - touch::OVERDUE);
        let request = Request { ask: &self.ask, take, sharded, dying: DYING, overdue, pending };
        let request = serde_json::to_vec(&request).map_err(|_| malformed())?;
        let mut args = vec![&b"EVALSHA"[..], script::CLAIM.sha.as_bytes(), b"0", &request];
        args.extend(keys.iter().map(|key| &key.packed()[..]));
        let mut batch = Batch::default();
        let is_new = take && !self.claimed;
        if is_new {
            batch.add(0, &[b"UNWATCH"]);
            // A flush of another database must void the copy too, or it would build on nothing.
            for &db in self.view.marker.databases.range(1..).filter(|_| !self.is_sharded()) {
                batch.add(db, &[b"WATCH", READY.as_bytes()]);
            }
        }
        let report = batch.add(0, &args);
        batch.add(0, &[b"INFO", b"memory", b"stats"]);
        if is_new {
            batch.add(0, &[b"WATCH", CLAIM.as_bytes(), MARKER.as_bytes()]);
        }
        if take {
            batch.add(0, &[b"HGET", CLAIM.as_bytes(), b"token"]);
        }
        Ok((batch, report))
    }

    /// Voids the copy if one of these keys expires or is evicted before it.
    async fn watch_fragile(&mut self, keys: &[Key], evicting: bool) -> Result<(), Fault> {
        let soon = self.shared.clock.now() + NEAR;
        let mut batch = Batch::default();
        let mut checks = Vec::new();
        for key in keys {
            let Some(Glance { entry, .. }) = self.glances.get(key) else { continue };
            if entry.kind.is_some() && (evicting || entry.deadline.is_some_and(|at| at < soon)) {
                batch.add(key.db(), &[b"WATCH", key.name()]);
                checks.push(batch.add(key.db(), &[b"EXISTS", key.name()]));
            }
        }
        if checks.is_empty() {
            return Ok(());
        }
        let replies = self.call(batch).await?;
        let gone = checks.iter().any(|&at| replies[at] == Reply::Integer(0));
        if gone { Err(Fault::Retry) } else { Ok(()) }
    }

    fn read_report(
        &mut self,
        report: &Reply,
        keys: &[Key],
        sharded: Option<&[Reply]>,
        asked: Millis,
    ) -> Option<View> {
        let [
            time,
            remnant,
            marker,
            intact,
            roster,
            ousted,
            notes,
            due,
            overdue,
            pending,
            glances,
            noted,
            touched,
            deadlines,
        ] = report.items()
        else {
            return None;
        };
        let mut marker: Marker = match marker.as_bytes() {
            Some(json) => serde_json::from_slice(json).ok()?,
            None => remnant.as_bytes().map(|ready| Marker::of_remnant(ready)).unwrap_or_default(),
        };
        self.measure_skew(time.as_integer()?, asked, marker.skew);
        let now = self.shared.clock.now();
        for (at, (key, glance)) in keys.iter().zip(sharded.unwrap_or(glances.items())).enumerate() {
            let [kind, len, deadline] = glance.items() else { return None };
            let found = |list: &Reply| list.items().get(at).and_then(Reply::as_bytes).cloned();
            let mut entry = Entry {
                kind: Kind::from_name(kind.as_bytes()?),
                len: usize::try_from(len.as_integer()?).ok()?,
                deadline: deadline
                    .as_integer()
                    .filter(|at| *at >= 0)
                    .map(|at| at.saturating_sub(self.skew)),
                complete: false,
                ..Entry::ABSENT
            };
            if entry.kind.is_none() || entry.is_expired(now) {
                entry = Entry::ABSENT;
            }
            entry.member_deadlines = Entry::unpack_deadlines(&found(deadlines).unwrap_or_default());
            let note = found(noted).as_ref().and_then(score).unwrap_or(0);
            self.glances
                .insert(key.clone(), Glance { entry, note, touched: found(touched).is_some() });
        }

        if intact.as_integer()? == 0 {
            marker = marker.flushed();
        }
        let ousted = ousted.as_bytes().and_then(|text| {
            let (token, counter) = str::from_utf8(text).ok()?.split_once(' ')?;
            Some((token.to_owned(), counter.parse().ok()?))
        });
        let keys = |lists: &[Reply]| {
            let listed = lists.iter().flat_map(Reply::items);
            listed.filter_map(|key| Key::unpack(key.as_bytes()?.clone())).collect::<Vec<_>>()
        };
        Some(View {
            marker,
            peers: roster.items().iter().map(peer).collect::<Option<_>>()?,
            ousted,
            notes: notes.as_integer()?.unsigned_abs(),
            next_due: due.as_bytes().and_then(score),
            pending: keys(pending.items()),
            due: keys(pending.items().get(2..).unwrap_or_default()).into_iter().collect(),
            touches: pending.items().get(1).map_or(0, |keys| keys.items().len()),
            is_overdue: overdue.as_integer()? > PENDING_TOUCHES as i64,
            crowded: false,
            is_full: false,
        })
    }

    /// Whole seconds, and what the marker has unless that is clearly wrong, so that a deadline reads
    /// as whichever instance wrote it.
    fn measure_skew(&mut self, redis_now: Millis, asked: Millis, in_marker: Millis) {
        let (least, most) = (redis_now - self.shared.clock.now(), redis_now - asked);
        let fitting = [in_marker, self.skew]
            .into_iter()
            .find(|skew| (least - 600..=most + 600).contains(skew));
        self.skew = fitting.unwrap_or((least.midpoint(most) + 500).div_euclid(1000) * 1000);
    }
}

fn peer(listed: &Reply) -> Option<(String, Peer)> {
    let [id, loose, agrees] = listed.items() else { return None };
    let peer = Peer { loose: loose.as_integer()? == 1, agrees: agrees.as_integer()? == 1 };
    Some((String::from_utf8_lossy(id.as_bytes()?).into_owned(), peer))
}

fn score(text: &Bytes) -> Option<i64> {
    Some(str::from_utf8(text).ok()?.parse::<f64>().ok()? as i64)
}

fn info_number(info: &Reply, name: &str) -> u64 {
    info_field(info, name).parse().unwrap_or(0)
}

fn may_evict(info: &Reply) -> bool {
    info_number(info, "maxmemory") > 0 && info_field(info, "maxmemory_policy") != "noeviction"
}

fn is_nearly_full(info: &Reply) -> bool {
    may_evict(info) && info_number(info, "used_memory") >= info_number(info, "maxmemory") / 10 * 8
}
