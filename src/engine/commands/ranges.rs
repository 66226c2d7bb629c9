//! Commands for ranges of a sorted set: by rank, by score or by name.

use std::ops::{Bound, RangeBounds};

use super::args::{SYNTAX, integer, is, span};
use super::ranking::Ranking;
use super::sorted::{self, Scored};
use super::{Words, float};
use crate::engine::{Keyspace, Kind, Outcome, Source, Stop};
use crate::protocol::Reply;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum By {
    Rank,
    Score,
    Name,
}

/// A name, or one of the two that are before and after all others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Name<'a> {
    Least,
    Given(&'a [u8]),
    Greatest,
}

fn score_bound(text: &[u8]) -> Outcome<Bound<f64>> {
    let number = |text: &[u8]| if text.is_empty() { Some(0.0) } else { float::parse_loosely(text) };
    let bound = match text {
        [b'(', rest @ ..] => number(rest).map(Bound::Excluded),
        _ => number(text).map(Bound::Included),
    };
    bound.ok_or(Stop::error("ERR min or max is not a float"))
}

fn name_bound(text: &[u8]) -> Outcome<Bound<Name<'_>>> {
    match text {
        b"-" => Ok(Bound::Excluded(Name::Least)),
        b"+" => Ok(Bound::Excluded(Name::Greatest)),
        [b'(', name @ ..] => Ok(Bound::Excluded(Name::Given(name))),
        [b'[', name @ ..] => Ok(Bound::Included(Name::Given(name))),
        _ => Err(Stop::error("ERR min or max not valid string range item")),
    }
}

/// The members that `words`, a key and two ends, select: at least the first `wanted` of them.
/// In reverse the higher end comes first.
fn select(
    source: &dyn Source,
    words: Words,
    (by, reverse): (By, bool),
    wanted: usize,
) -> Outcome<Vec<Scored>> {
    let ranking = || source.typed(words[0], Kind::SortedSet).map(|set| Ranking::of(set, reverse));
    let (low, high) = if reverse { (words[2], words[1]) } else { (words[1], words[2]) };
    match by {
        By::Rank => {
            let (start, stop, ranking) = (integer(words[1])?, integer(words[2])?, ranking()?);
            ranking.at(span(start, stop, ranking.len()))
        }
        By::Score => {
            let scores = (score_bound(low)?, score_bound(high)?);
            ranking()?.scoring(scores, wanted)
        }
        By::Name => {
            let names = (name_bound(low)?, name_bound(high)?);
            let all = ranking()?.all()?.into_iter();
            Ok(all.filter(|(_, name)| names.contains(&Name::Given(name))).collect())
        }
    }
}

fn select_all(source: &dyn Source, args: Words, by: By) -> Outcome<Vec<Scored>> {
    select(source, &args[1..], (by, false), usize::MAX)
}

/// The members that a key, two ends and options ask for, and whether to show their scores.
/// `fixed` is the kind and direction of a command that has them in its name.
fn query(
    source: &dyn Source,
    words: Words,
    fixed: Option<(By, bool)>,
    storing: bool,
) -> Outcome<(Vec<Scored>, bool)> {
    let (mut by, mut reverse) = fixed.unzip();
    let (mut with_scores, mut offset, mut limit) = (false, 0, -1);
    let mut options = words[3..].iter();
    while let Some(option) = options.next() {
        match options.as_slice() {
            _ if !storing && is(option, "withscores") => with_scores = true,
            [first, count, rest @ ..] if is(option, "limit") => {
                (offset, limit, options) = (integer(first)?, integer(count)?, rest.iter());
            }
            _ if reverse.is_none() && is(option, "rev") => reverse = Some(true),
            _ if by.is_none() && is(option, "byscore") => by = Some(By::Score),
            _ if by.is_none() && is(option, "bylex") => by = Some(By::Name),
            _ => return Err(SYNTAX),
        }
    }
    let by = by.unwrap_or(By::Rank);
    if by == By::Rank && limit != -1 {
        return Err(Stop::error(
            "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
        ));
    } else if by == By::Name && with_scores {
        return Err(Stop::error(
            "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
        ));
    }
    let or_all = |number: i64| usize::try_from(number).unwrap_or(usize::MAX);
    let skipped = if by == By::Rank { 0 } else { or_all(offset) };
    let wanted = skipped.saturating_add(or_all(limit));
    let members = select(source, words, (by, reverse.unwrap_or(false)), wanted)?;
    Ok((members.into_iter().skip(skipped).take(or_all(limit)).collect(), with_scores))
}

fn show(source: &dyn Source, args: Words, fixed: Option<(By, bool)>) -> Outcome {
    let (members, with_scores) = query(source, &args[1..], fixed, false)?;
    Ok(sorted::reply(members, with_scores))
}

pub fn zrange(source: &dyn Source, args: Words) -> Outcome {
    show(source, args, None)
}

pub fn zrevrange(source: &dyn Source, args: Words) -> Outcome {
    show(source, args, Some((By::Rank, true)))
}

pub fn zrangebyscore(source: &dyn Source, args: Words) -> Outcome {
    show(source, args, Some((By::Score, false)))
}

pub fn zrevrangebyscore(source: &dyn Source, args: Words) -> Outcome {
    show(source, args, Some((By::Score, true)))
}

pub fn zrangebylex(source: &dyn Source, args: Words) -> Outcome {
    show(source, args, Some((By::Name, false)))
}

pub fn zrevrangebylex(source: &dyn Source, args: Words) -> Outcome {
    show(source, args, Some((By::Name, true)))
}

pub fn zrangestore(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let (members, _) = query(keyspace, &args[2..], None, true)?;
    sorted::store(keyspace, args[1], members)
}

pub fn zcount(source: &dyn Source, args: Words) -> Outcome {
    Ok(Reply::count(select_all(source, args, By::Score)?.len()))
}

pub fn zlexcount(source: &dyn Source, args: Words) -> Outcome {
    Ok(Reply::count(select_all(source, args, By::Name)?.len()))
}

fn remove(keyspace: &mut Keyspace, args: Words, by: By) -> Outcome {
    let members = select_all(keyspace, args, by)?;
    sorted::remove_all(keyspace, args[1], &members)
}

pub fn zremrangebyrank(keyspace: &mut Keyspace, args: Words) -> Outcome {
    remove(keyspace, args, By::Rank)
}

pub fn zremrangebyscore(keyspace: &mut Keyspace, args: Words) -> Outcome {
    remove(keyspace, args, By::Score)
}

pub fn zremrangebylex(keyspace: &mut Keyspace, args: Words) -> Outcome {
    remove(keyspace, args, By::Name)
}
