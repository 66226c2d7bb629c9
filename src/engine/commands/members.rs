//! What the commands for hashes, lists, sets and sorted sets have in common.

use bytes::Bytes;

use super::args::{SYNTAX, at_least, is, last_page, signed};
use super::{ScanOptions, Words, keys};
use crate::engine::{Keyspace, Kind, Outcome, Source, Stop, Value};
use crate::protocol::Reply;

pub type Member<'a> = (&'a Bytes, &'a Bytes);

/// The most bytes that members which repeat may take.
const MAX_SAMPLE: usize = 32 << 20;

const OUT_OF_RANGE: Stop = Stop::error("ERR value is out of range");

pub fn len(source: &dyn Source, args: Words, kind: Kind) -> Outcome {
    Ok(Reply::count(source.typed(args[1], kind)?.entry.len))
}

pub fn remove(keyspace: &mut Keyspace, args: Words, kind: Kind) -> Outcome {
    keys::tally(&args[2..], |member| keyspace.remove_member(args[1], kind, member))
}

/// An array with one answer for each member that the command names.
pub fn each(
    source: &dyn Source,
    args: Words,
    kind: Kind,
    answer: fn(Option<&Bytes>) -> Reply,
) -> Outcome {
    let value = source.typed(args[1], kind)?;
    let answers = args[2..].iter().map(|member| value.member(member).map(answer));
    answers.collect::<Outcome<_>>().map(Reply::Array)
}

pub fn names<'a>(members: impl IntoIterator<Item = Member<'a>>) -> Vec<Reply> {
    members.into_iter().map(|(name, _)| Reply::Bulk(name.clone())).collect()
}

/// Every matching member in one page, each followed by what `shown` makes of its value.
pub fn scan(
    source: &dyn Source,
    args: Words,
    kind: Kind,
    shown: fn(&Bytes) -> Option<Reply>,
) -> Outcome {
    let options = ScanOptions::at(args[2])?;
    let value = source.typed(args[1], kind)?;
    let options = if value.exists() { options.with(&args[3..], false)? } else { options };
    let members = value.members()?.filter(|(name, _)| options.matches(name));
    let items = members.flat_map(|(name, value)| [Some(Reply::Bulk(name.clone())), shown(value)]);
    Ok(last_page(items.flatten().collect()))
}

/// `count` different members at random; if it is negative, so many that may repeat.
pub fn sample<'a>(source: &dyn Source, value: Value<'a>, count: i64) -> Outcome<Vec<Member<'a>>> {
    let mut members: Vec<_> = value.members()?.collect();
    let wanted = usize::try_from(count.unsigned_abs()).map_err(|_| OUT_OF_RANGE)?;
    if count < 0 && !members.is_empty() {
        let largest = members.iter().map(|(name, value)| name.len() + value.len()).max();
        if wanted.saturating_mul(largest.unwrap_or(0) + 4 * size_of::<Reply>()) > MAX_SAMPLE {
            return Err(OUT_OF_RANGE);
        }
        return Ok((0..wanted).map(|_| members[source.random(members.len())]).collect());
    }
    while members.len() > wanted {
        members.swap_remove(source.random(members.len()));
    }
    Ok(members)
}

/// `HRANDFIELD` and its kin. `with` is the option that asks for values, and how they are shown.
pub fn random(
    source: &dyn Source,
    args: Words,
    kind: Kind,
    with: (&str, fn(&Bytes) -> Reply),
) -> Outcome {
    let count = args.get(2).map(|count| signed(count)).transpose()?;
    let with_values = match args[2..] {
        [] | [_] => false,
        [_, option] if is(option, with.0) => true,
        _ => return Err(SYNTAX),
    };
    if with_values && count.is_some_and(|count| count.abs() > i64::MAX / 2) {
        return Err(OUT_OF_RANGE);
    }
    let picked = sample(source, source.typed(args[1], kind)?, count.unwrap_or(1))?;
    let pair = |(name, value): Member| (Reply::Bulk(name.clone()), with.1(value));
    Ok(match count {
        None => picked.first().map(|(name, _)| *name).into(),
        Some(_) if with_values => Reply::Pairs(picked.into_iter().map(pair).collect()),
        Some(_) => Reply::Array(names(picked)),
    })
}

/// The left of a list is its front, as is the lowest score of a sorted set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

impl End {
    pub fn parse(word: &[u8], [front, back]: [&str; 2]) -> Outcome<Self> {
        is(word, front)
            .then_some(Self::Front)
            .or(is(word, back).then_some(Self::Back))
            .ok_or(SYNTAX)
    }
}

pub const NUMKEYS: &str = "ERR numkeys should be greater than 0";

/// The arguments of `LMPOP` and its kin, from the number of keys on.
pub struct MultiPop<'a> {
    keys: Words<'a>,
    pub end: End,
    pub count: usize,
}

impl<'a> MultiPop<'a> {
    pub fn parse(words: Words<'a>, ends: [&str; 2]) -> Outcome<Self> {
        let keys = at_least(1, words[0], NUMKEYS)?;
        let Some((keys, [end, options @ ..])) = words[1..].split_at_checked(keys) else {
            return Err(SYNTAX);
        };
        let end = End::parse(end, ends)?;
        let count = match options {
            [] => 1,
            [option, count, rest @ ..] if is(option, "count") => {
                let count = at_least(1, count, "ERR count should be greater than 0")?;
                rest.is_empty().then_some(count).ok_or(SYNTAX)?
            }
            _ => return Err(SYNTAX),
        };
        Ok(Self { keys, end, count })
    }

    pub fn key(&self, source: &dyn Source, kind: Kind) -> Outcome<Option<&'a [u8]>> {
        first_existing(source, self.keys, kind)
    }
}

pub fn first_existing<'a>(
    source: &dyn Source,
    keys: Words<'a>,
    kind: Kind,
) -> Outcome<Option<&'a [u8]>> {
    for key in keys {
        if source.typed(key, kind)?.exists() {
            return Ok(Some(key));
        }
    }
    Ok(None)
}

/// The size of an intersection, cut to a `LIMIT` among `options`. 0 is no limit.
pub fn limit(options: Words) -> Outcome<usize> {
    options.chunks(2).try_fold(usize::MAX, |_, option| match option {
        [name, limit] if is(name, "limit") => {
            let limit = at_least(0, limit, "ERR LIMIT can't be negative")?;
            Ok(if limit == 0 { usize::MAX } else { limit })
        }
        _ => Err(SYNTAX),
    })
}
