//! The deadlines of hash fields, as in Redis 7.4.

use super::Words;
use super::args::{at_least, integer, invalid_expiry, is, owned};
use super::keys::{Condition, deadline};
use crate::engine::{Keyspace, Kind, Millis, Outcome, Source, Stop};
use crate::protocol::Reply;

const MAX_DEADLINE: Millis = (1 << 46) - 1;

const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;
const NOT_ALLOWED: i64 = 0;
const CHANGED: i64 = 1;
const DELETED: i64 = 2;

/// The complaints about a count of fields that is not positive, and about one that is wrong.
type Complaints = [&'static str; 2];

const OF_EXPIRE: Complaints = [
    "ERR Parameter `numFields` should be greater than 0",
    "ERR The `numfields` parameter must match the number of arguments",
];
const OF_OTHERS: Complaints = ["ERR Number of fields must be a positive integer", OF_EXPIRE[1]];

/// The fields of `FIELDS count field ...`.
fn named<'a>(words: Words<'a>, [not_positive, wrong]: Complaints) -> Outcome<Words<'a>> {
    match words {
        [keyword, count, fields @ ..] if is(keyword, "fields") => {
            let count = at_least(1, count, not_positive)?;
            (count == fields.len()).then_some(fields).ok_or(Stop::error(wrong))
        }
        _ => Err(Stop::error(
            "ERR Mandatory argument FIELDS is missing or not at the right position",
        )),
    }
}

fn answers(fields: Words, mut answer: impl FnMut(&[u8]) -> Outcome<i64>) -> Outcome {
    let answers = fields.iter().map(|field| answer(field).map(Reply::Integer));
    answers.collect::<Outcome<_>>().map(Reply::Array)
}

/// A field's deadline, or the code for why it has none.
fn current(source: &dyn Source, name: &[u8], field: &[u8]) -> Outcome<Result<Millis, i64>> {
    let hash = source.typed(name, Kind::Hash)?;
    let code = if hash.member(field)?.is_some() { NO_DEADLINE } else { NO_FIELD };
    Ok(hash.entry.member_deadlines.get(field).copied().ok_or(code))
}

pub fn expire<const UNIT: i64, const AT: bool>(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let (name, now) = (args[1], keyspace.now());
    keyspace.typed(name, Kind::Hash)?;
    let amount = Some(integer(args[2])?).filter(|&amount| amount >= 0);
    let amount = amount.ok_or(Stop::error("ERR invalid expire time, must be >= 0"))?;
    let new = deadline(now, amount, UNIT, AT).filter(|&new| new <= MAX_DEADLINE);
    let new = new.ok_or_else(|| invalid_expiry(args))?;
    let condition = Condition::parse(&args[3..4]).ok();
    let fields = named(&args[if condition.is_some() { 4 } else { 3 }..], OF_EXPIRE)?;
    if keyspace.rules.name_length < usize::MAX {
        keyspace.rules.admit(keyspace.any(name)?.entry.packed_size_with(fields))?;
    }
    answers(fields, |field| match current(keyspace, name, field)? {
        Err(NO_FIELD) => Ok(NO_FIELD),
        old if !condition.unwrap_or_default().allows(old.ok(), new) => Ok(NOT_ALLOWED),
        _ if new <= now => keyspace.remove_member(name, Kind::Hash, field).and(Ok(DELETED)),
        _ if keyspace.rules.is_permanent(keyspace.db, name) => Ok(CHANGED),
        _ => {
            keyspace.edit(name)?.entry.member_deadlines.insert(owned(field), new);
            Ok(CHANGED)
        }
    })
}

pub fn ttl<const UNIT: i64, const AT: bool>(source: &dyn Source, args: Words) -> Outcome {
    source.typed(args[1], Kind::Hash)?;
    let origin = if AT { 0 } else { source.now() };
    answers(named(&args[2..], OF_OTHERS)?, |field| {
        let deadline = current(source, args[1], field)?;
        Ok(deadline.map_or_else(|code| code, |deadline| (deadline - origin + UNIT - 1) / UNIT))
    })
}

pub fn persist(keyspace: &mut Keyspace, args: Words) -> Outcome {
    keyspace.typed(args[1], Kind::Hash)?;
    answers(named(&args[2..], OF_OTHERS)?, |field| {
        if let Err(code) = current(keyspace, args[1], field)? {
            return Ok(code);
        }
        keyspace.edit(args[1])?.entry.member_deadlines.remove(field);
        Ok(CHANGED)
    })
}
