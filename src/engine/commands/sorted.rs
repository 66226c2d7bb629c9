//! Commands for the members of sorted sets.

use bytes::Bytes;

use super::args::{SYNTAX, count, is};
use super::members::{self, End, MultiPop};
use super::ranking::Ranking;
use super::{Words, float, sets};
use crate::engine::{Entry, Keyspace, Kind, Outcome, Source, Stop};
use crate::protocol::{Reply, format_double};

pub const ENDS: [&str; 2] = ["min", "max"];

pub type Scored = (f64, Bytes);

pub fn score(stored: &[u8]) -> f64 {
    float::parse_loosely(stored).unwrap_or_default()
}

/// The shortest text that reads back exactly. Redis keeps no negative zero in a small set.
fn stored(score: f64) -> Bytes {
    format!("{:?}", score + 0.0).into()
}

fn shown(stored: &Bytes) -> Reply {
    Reply::Double(score(stored))
}

pub fn sort(members: &mut [Scored]) {
    members.sort_by(|a, b| (a.0 + 0.0).total_cmp(&(b.0 + 0.0)).then_with(|| a.1.cmp(&b.1)));
}

pub fn reply(members: Vec<Scored>, with_scores: bool) -> Reply {
    let pairs = members.into_iter().map(|(score, name)| (Reply::Bulk(name), Reply::Double(score)));
    if with_scores {
        Reply::Pairs(pairs.collect())
    } else {
        Reply::Array(pairs.map(|pair| pair.0).collect())
    }
}

pub fn store(keyspace: &mut Keyspace, name: &[u8], members: Vec<Scored>) -> Outcome {
    let members = members.into_iter().map(|(score, name)| (name, stored(score)));
    sets::store(keyspace, name, Entry::whole(Kind::SortedSet, members))
}

pub fn remove_all(keyspace: &mut Keyspace, name: &[u8], members: &[Scored]) -> Outcome {
    super::keys::tally(members, |(_, member)| keyspace.remove_member(name, Kind::SortedSet, member))
}

pub fn zadd(keyspace: &mut Keyspace, args: Words) -> Outcome {
    add(keyspace, args, false)
}

pub fn zincrby(keyspace: &mut Keyspace, args: Words) -> Outcome {
    add(keyspace, args, true)
}

fn add(keyspace: &mut Keyspace, args: Words, increment: bool) -> Outcome {
    const OPTIONS: [&str; 6] = ["nx", "xx", "gt", "lt", "ch", "incr"];
    let given = args[2..].iter().take_while(|word| OPTIONS.iter().any(|option| is(word, option)));
    let (options, rest) = args[2..].split_at(given.count());
    let [nx, xx, gt, lt, ch, incr] =
        OPTIONS.map(|option| options.iter().any(|word| is(word, option)));
    let increment = increment || incr;
    let (pairs @ [_, ..], []) = rest.as_chunks::<2>() else { return Err(SYNTAX) };
    if nx && xx {
        return Err(Stop::error("ERR XX and NX options at the same time are not compatible"));
    } else if (nx && (gt || lt)) || (gt && lt) {
        return Err(Stop::error(
            "ERR GT, LT, and/or NX options at the same time are not compatible",
        ));
    } else if increment && pairs.len() > 1 {
        return Err(Stop::error("ERR INCR option supports a single increment-element pair"));
    }
    let scores: Option<Vec<_>> = pairs.iter().map(|[score, _]| float::parse(score)).collect();
    let (mut counted, mut last) = (0, Reply::Nil);
    for (given, [_, member]) in scores.ok_or(float::NOT_FLOAT)?.into_iter().zip(pairs) {
        let old = keyspace.typed(args[1], Kind::SortedSet)?.member(member)?.map(|old| score(old));
        let new = old.filter(|_| increment).map_or(given, |old| old + given);
        match old {
            None if xx => continue,
            Some(_) if nx => continue,
            _ if new.is_nan() => {
                return Err(Stop::error("ERR resulting score is not a number (NaN)"));
            }
            Some(old) if (gt && new <= old) || (lt && new >= old) => continue,
            _ => last = Reply::Double(new),
        }
        if old != Some(new) {
            let added = keyspace.set_member(args[1], Kind::SortedSet, member, stored(new))?;
            counted += i64::from(added || ch);
        }
    }
    Ok(if increment { last } else { Reply::Integer(counted) })
}

pub fn zrem(keyspace: &mut Keyspace, args: Words) -> Outcome {
    members::remove(keyspace, args, Kind::SortedSet)
}

pub fn zcard(source: &dyn Source, args: Words) -> Outcome {
    members::len(source, args, Kind::SortedSet)
}

pub fn zscore(source: &dyn Source, args: Words) -> Outcome {
    Ok(source.typed(args[1], Kind::SortedSet)?.member(args[2])?.map_or(Reply::Nil, shown))
}

pub fn zmscore(source: &dyn Source, args: Words) -> Outcome {
    members::each(source, args, Kind::SortedSet, |score| score.map_or(Reply::Nil, shown))
}

fn rank(source: &dyn Source, args: Words, reverse: bool) -> Outcome {
    let ranking = Ranking::of(source.typed(args[1], Kind::SortedSet)?, reverse);
    Ok(ranking.place_of(args[2])?.map_or(Reply::Nil, Reply::count))
}

pub fn zrank(source: &dyn Source, args: Words) -> Outcome {
    rank(source, args, false)
}

pub fn zrevrank(source: &dyn Source, args: Words) -> Outcome {
    rank(source, args, true)
}

fn take(keyspace: &mut Keyspace, name: &[u8], end: End, count: usize) -> Outcome<Vec<Scored>> {
    let ranking = Ranking::of(keyspace.typed(name, Kind::SortedSet)?, end == End::Back);
    let members = ranking.at(0..count.min(ranking.len()))?;
    remove_all(keyspace, name, &members).and(Ok(members))
}

fn pair((score, name): Scored) -> Vec<Reply> {
    vec![Reply::Bulk(name), Reply::Double(score)]
}

fn pop(keyspace: &mut Keyspace, args: Words, end: End) -> Outcome {
    match *args {
        [_, name] => {
            Ok(Reply::Array(take(keyspace, name, end, 1)?.into_iter().flat_map(pair).collect()))
        }
        [_, name, amount] => Ok(reply(take(keyspace, name, end, count(amount)?)?, true)),
        _ => Err(SYNTAX),
    }
}

pub fn zpopmin(keyspace: &mut Keyspace, args: Words) -> Outcome {
    pop(keyspace, args, End::Front)
}

pub fn zpopmax(keyspace: &mut Keyspace, args: Words) -> Outcome {
    pop(keyspace, args, End::Back)
}

pub fn zmpop(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let pop = MultiPop::parse(&args[1..], ENDS)?;
    let Some(name) = pop.key(keyspace, Kind::SortedSet)? else { return Ok(Reply::NilArray) };
    let taken = take(keyspace, name, pop.end, pop.count)?.into_iter().map(pair).map(Reply::Array);
    Ok(Reply::Array(vec![Reply::bulk(name), Reply::Array(taken.collect())]))
}

pub fn zrandmember(source: &dyn Source, args: Words) -> Outcome {
    members::random(source, args, Kind::SortedSet, ("withscores", shown))
}

pub fn zscan(source: &dyn Source, args: Words) -> Outcome {
    members::scan(source, args, Kind::SortedSet, |value| {
        Some(Reply::bulk(format_double(score(value))))
    })
}
