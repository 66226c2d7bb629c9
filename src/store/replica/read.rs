//! Reading the members of claimed keys.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::marker::CLAIM;
use super::{Batch, Fault, Replica, malformed};
use crate::engine::{Entry, Key, Kind, Parts, list_member, list_position};
use crate::protocol::{Reply, format_double};

impl Replica {
    /// One entry for each key, as [`crate::table::Table::load`] gives them. Lists start at 0.
    pub async fn read(&mut self, wants: &[(Key, Parts)]) -> Result<Vec<Entry>, Fault> {
        let mut batch = Batch::for_data(self.shards.is_some());
        let mut plans = Vec::with_capacity(wants.len());
        for (key, parts) in wants {
            let mut entry = self.glances.get(key).ok_or_else(malformed)?.entry.clone();
            if entry.kind != Some(Kind::Hash) {
                entry.member_deadlines.clear();
            }
            let (parts, ends) = parts.to_read(entry.kind, entry.len);
            let mut places = request_ends(&mut batch, key, ends);
            places.extend(request(&mut batch, key, &entry, &parts));
            plans.push((entry, places, parts, ends));
        }
        let replies = self.call_under_claim(batch).await?;
        let read = plans.into_iter().map(|(mut entry, places, parts, ends)| {
            let mut replies = places.into_iter().map(|at| &replies[at]);
            if ends > 0 {
                let mut end = || replies.next().map(scored).unwrap_or_default();
                entry.add_ends(end(), end());
            }
            match (entry.kind, &*parts) {
                (None | Some(Kind::Foreign), _) => {}
                (Some(kind), Parts::Members(names)) if kind != Kind::String => {
                    let values = replies.map(|reply| value(kind, reply));
                    entry.members.extend(names.iter().cloned().zip(values));
                }
                (Some(kind), _) => {
                    entry.members = members(kind, replies.next().ok_or_else(malformed)?);
                    entry.complete = true;
                    // Somebody wrote past respite since the claim.
                    if entry.members.len() != entry.len {
                        return Err(Fault::Retry);
                    }
                    entry.member_deadlines.retain(|name, _| entry.members.contains_key(name));
                }
            }
            Ok(entry)
        });
        let mut entries = read.collect::<Result<Vec<_>, _>>()?;
        if self.expires_fields {
            self.add_own_deadlines(wants.iter().map(|(key, _)| key).zip(&mut entries)).await?;
        }
        Ok(entries)
    }

    /// Redis has such deadlines only where a field was given one past the engine.
    async fn add_own_deadlines(
        &mut self,
        entries: impl Iterator<Item = (&Key, &mut Entry)>,
    ) -> Result<(), Fault> {
        let mut batch = Batch::for_data(self.is_sharded());
        let mut asked = Vec::new();
        for (key, entry) in
            entries.filter(|(_, entry)| entry.complete && entry.kind == Some(Kind::Hash))
        {
            let count = entry.members.len().to_string();
            let mut args = vec![&b"HPEXPIRETIME"[..], key.name(), b"FIELDS", count.as_bytes()];
            args.extend(entry.members.keys().map(|name| &name[..]));
            asked.push((batch.add(key.db(), &args), entry));
        }
        let replies = self.call_under_claim(batch).await?;
        for (at, Entry { members, member_deadlines, .. }) in asked {
            for (name, deadline) in members.keys().zip(replies[at].items()) {
                match deadline.as_integer() {
                    Some(-1) => {}
                    Some(at @ 0..) => _ = member_deadlines.insert(name.clone(), at - self.skew),
                    // The field has expired since it was read.
                    _ => return Err(Fault::Retry),
                }
            }
        }
        Ok(())
    }

    /// Redis may have gone back to older data since the claim, which would then be gone too.
    async fn call_under_claim(&mut self, mut batch: Batch) -> Result<Vec<Reply>, Fault> {
        match &mut self.shards {
            _ if batch.count == 0 => return Ok(Vec::new()),
            Some(shards) => return shards.call(batch).await,
            None => {}
        }
        let holder = batch.add(0, &[b"HGET", CLAIM.as_bytes(), b"token"]);
        let replies = self.call(batch).await?;
        if replies[holder] == Reply::bulk(self.token()) { Ok(replies) } else { Err(Fault::Retry) }
    }
}

/// Adds the commands that read `parts`, and says where their replies will be.
fn request(batch: &mut Batch, key: &Key, entry: &Entry, parts: &Parts) -> Vec<usize> {
    let (db, name) = (key.db(), key.name());
    let whole: &[&[u8]] = match (entry.kind, parts) {
        (None | Some(Kind::Foreign), _) => return Vec::new(),
        (Some(Kind::String), _) => &[b"GET", name],
        (Some(kind), Parts::Members(members)) => {
            let one = |member: &Bytes| match kind {
                Kind::List => {
                    // Redis would count a negative index from the end.
                    let index = list_position(member).filter(|at| *at >= 0).unwrap_or(i64::MAX);
                    batch.add(db, &[b"LINDEX", name, index.to_string().as_bytes()])
                }
                Kind::Set => batch.add(db, &[b"SISMEMBER", name, member]),
                Kind::SortedSet => batch.add(db, &[b"ZSCORE", name, member]),
                _ => batch.add(db, &[b"HGET", name, member]),
            };
            return members.iter().map(one).collect();
        }
        (Some(Kind::Hash), _) => &[b"HGETALL", name],
        (Some(Kind::List), _) => &[b"LRANGE", name, b"0", b"-1"],
        (Some(Kind::Set), _) => &[b"SMEMBERS", name],
        (Some(Kind::SortedSet), _) => &[b"ZRANGE", name, b"0", b"-1", b"WITHSCORES"],
    };
    vec![batch.add(db, whole)]
}

fn request_ends(batch: &mut Batch, key: &Key, count: usize) -> Vec<usize> {
    let Some(last) = count.checked_sub(1).map(|last| last.to_string()) else { return Vec::new() };
    let end =
        |command| batch.add(key.db(), &[command, key.name(), b"0", last.as_bytes(), b"WITHSCORES"]);
    [&b"ZRANGE"[..], b"ZREVRANGE"].map(end).into()
}

fn scored(reply: &Reply) -> Vec<(Bytes, Bytes)> {
    let members = members(Kind::SortedSet, reply).into_iter();
    members.filter_map(|(name, score)| Some((name, score?))).collect()
}

fn value(kind: Kind, reply: &Reply) -> Option<Bytes> {
    match (kind, reply) {
        (Kind::Set, Reply::Integer(1)) => Some(Bytes::new()),
        (_, Reply::Double(score)) => Some(format_double(*score).into()),
        (_, other) => other.as_bytes().cloned(),
    }
}

fn members(kind: Kind, reply: &Reply) -> BTreeMap<Bytes, Option<Bytes>> {
    let pair = |name: &Reply, held: &Reply| Some((name.as_bytes()?.clone(), value(kind, held)));
    let items = reply.items().iter();
    match (kind, reply) {
        (_, Reply::Bulk(text)) => [(Bytes::new(), Some(text.clone()))].into(),
        (_, Reply::Map(pairs)) => {
            pairs.iter().filter_map(|(name, held)| pair(name, held)).collect()
        }
        (Kind::List, _) => {
            (0..).map(list_member).zip(items.map(|item| value(kind, item))).collect()
        }
        (Kind::Set, _) => items.filter_map(|name| pair(name, &Reply::Integer(1))).collect(),
        _ => items.filter_map(|item| pair(item.items().first()?, item.items().last()?)).collect(),
    }
}
