//! Commands for strings.

use bytes::Bytes;

use super::args::{SYNTAX, arity_error, integer, invalid_expiry, is, owned};
use super::{Words, float, keys};
use crate::engine::{
    Entry, Key, Keyspace, Kind, Millis, Outcome, Parts, Rules, Source, Stop, Want,
};
use crate::protocol::Reply;

fn text<'a>(source: &'a dyn Source, name: &'a [u8]) -> Outcome<Option<&'a Bytes>> {
    source.typed(name, Kind::String)?.member(b"")
}

/// Changes a string's value, and keeps its deadline.
fn update(keyspace: &mut Keyspace, name: &[u8], value: Bytes) -> Outcome<bool> {
    keyspace.set_member(name, Kind::String, b"", value)
}

fn store(keyspace: &mut Keyspace, name: &[u8], value: &[u8], deadline: Option<Millis>) -> Outcome {
    let entry = Entry { deadline, ..Entry::whole(Kind::String, [(Bytes::new(), owned(value))]) };
    let expired =
        entry.is_expired(keyspace.now()) && !keyspace.rules.is_permanent(keyspace.db, name);
    keyspace.replace(name, if expired { Entry::ABSENT } else { entry }).and(Ok(Reply::OK))
}

/// The deadline that a positive number of units stands for.
pub fn expiry(
    now: Millis,
    args: Words,
    amount: &[u8],
    unit: i64,
    absolute: bool,
) -> Outcome<Millis> {
    let amount = Some(integer(amount)?).filter(|&amount| amount > 0);
    let deadline = amount.and_then(|amount| keys::deadline(now, amount, unit, absolute));
    deadline.ok_or_else(|| invalid_expiry(args))
}

/// The options of `SET` and `GETEX`. One may be repeated, but not joined by its rival.
#[derive(Default)]
struct Options<'a> {
    condition: Option<&'static str>,
    get: bool,
    timing: Option<&'static str>,
    amount: Option<&'a [u8]>,
}

impl<'a> Options<'a> {
    const OF_SET: &'static [&'static str] =
        &["nx", "xx", "get", "keepttl", "ex", "px", "exat", "pxat"];
    const OF_GETEX: &'static [&'static str] = &["persist", "ex", "px", "exat", "pxat"];

    fn parse(words: Words<'a>, known: &[&'static str]) -> Outcome<Self> {
        let (mut options, mut words) = (Self::default(), words.iter());
        while let Some(word) = words.next() {
            let option = *known.iter().find(|option| is(word, option)).ok_or(SYNTAX)?;
            let earlier = match option {
                "get" => {
                    options.get = true;
                    None
                }
                "nx" | "xx" => options.condition.replace(option),
                "keepttl" | "persist" => options.timing.replace(option),
                _ => {
                    options.amount = Some(words.next().ok_or(SYNTAX)?);
                    options.timing.replace(option)
                }
            };
            if earlier.is_some_and(|earlier| earlier != option) {
                return Err(SYNTAX);
            }
        }
        Ok(options)
    }

    fn deadline(&self, now: Millis, args: Words) -> Outcome<Option<Millis>> {
        let Some((timing, amount)) = self.timing.zip(self.amount) else { return Ok(None) };
        let unit = if timing.starts_with('p') { 1 } else { 1000 };
        expiry(now, args, amount, unit, timing.ends_with("at")).map(Some)
    }
}

pub fn set_wants(_: Rules, db: u8, args: Words) -> Vec<Want> {
    let old_value = args.iter().skip(3).any(|option| is(option, "get")).then_some(b"");
    vec![Want::Key(Key::new(db, args[1]), Parts::of(old_value))]
}

pub fn set(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let options = Options::parse(&args[3..], Options::OF_SET)?;
    let deadline = options.deadline(keyspace.now(), args)?;
    let old = options.get.then(|| get(keyspace, args)).transpose()?;
    let value = keyspace.any(args[1])?;
    if options.condition == Some(if value.exists() { "nx" } else { "xx" }) {
        return Ok(old.unwrap_or(Reply::Nil));
    }
    let deadline = if options.timing == Some("keepttl") { value.entry.deadline } else { deadline };
    store(keyspace, args[1], args[2], deadline).map(|ok| old.unwrap_or(ok))
}

pub fn setex<const UNIT: i64>(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let deadline = expiry(keyspace.now(), args, args[2], UNIT, false)?;
    store(keyspace, args[1], args[3], Some(deadline))
}

pub fn get(source: &dyn Source, args: Words) -> Outcome {
    Ok(text(source, args[1])?.into())
}

pub fn getset(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let old = get(keyspace, args)?;
    store(keyspace, args[1], args[2], None).and(Ok(old))
}

pub fn getdel(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let old = get(keyspace, args)?;
    keyspace.delete(args[1]).and(Ok(old))
}

pub fn getex(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let options = Options::parse(&args[2..], Options::OF_GETEX)?;
    let value = get(keyspace, args)?;
    if value != Reply::Nil && options.timing.is_some() {
        keyspace.set_deadline(args[1], options.deadline(keyspace.now(), args)?)?;
    }
    Ok(value)
}

pub fn mget(source: &dyn Source, args: Words) -> Outcome {
    let value = |name: &&[u8]| match text(source, name) {
        Err(Stop::Error(_)) => Ok(Reply::Nil),
        outcome => outcome.map(Reply::from),
    };
    args[1..].iter().map(value).collect::<Outcome<_>>().map(Reply::Array)
}

fn pairs<'a>(args: Words<'a>, name: &str) -> Outcome<&'a [[&'a [u8]; 2]]> {
    match args[1..].as_chunks() {
        (pairs, []) => Ok(pairs),
        _ => Err(arity_error(name)),
    }
}

pub fn mset(keyspace: &mut Keyspace, args: Words) -> Outcome {
    for [name, value] in pairs(args, "mset")? {
        store(keyspace, name, value, None)?;
    }
    Ok(Reply::OK)
}

pub fn msetnx(keyspace: &mut Keyspace, args: Words) -> Outcome {
    for [name, _] in pairs(args, "msetnx")? {
        if keyspace.any(name)?.exists() {
            return Ok(false.into());
        }
    }
    mset(keyspace, args).and(Ok(true.into()))
}

/// The amount of `INCRBY` or `DECRBY`, or the 1 of `INCR` or `DECR`.
fn amount(args: Words) -> Outcome<i64> {
    args.get(2).map_or(Ok(1), |amount| integer(amount))
}

pub fn incrby(keyspace: &mut Keyspace, args: Words) -> Outcome {
    add(keyspace, args[1], amount(args)?)
}

pub fn decrby(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let amount = amount(args)?.checked_neg().ok_or(Stop::error("ERR decrement would overflow"))?;
    add(keyspace, args[1], amount)
}

pub const OVERFLOW: Stop = Stop::error("ERR increment or decrement would overflow");

fn add(keyspace: &mut Keyspace, name: &[u8], amount: i64) -> Outcome {
    let old = text(keyspace, name)?.map_or(Ok(0), |old| integer(old))?;
    let sum = old.checked_add(amount).ok_or(OVERFLOW)?;
    update(keyspace, name, sum.to_string().into()).and(Ok(Reply::Integer(sum)))
}

pub fn incrbyfloat(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let sum = float::add(text(keyspace, args[1])?.map_or(b"0", |old| old), args[2])?;
    update(keyspace, args[1], sum.clone()).and(Ok(Reply::Bulk(sum)))
}

pub fn strlen(source: &dyn Source, args: Words) -> Outcome {
    Ok(Reply::count(text(source, args[1])?.map_or(0, Bytes::len)))
}

pub fn append(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let end = text(keyspace, args[1])?.map_or(0, Bytes::len);
    overwrite(keyspace, args[1], end, args[2])
}

pub fn setrange(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let offset =
        integer(args[2])?.try_into().map_err(|_| Stop::error("ERR offset is out of range"))?;
    if args[3].is_empty() {
        strlen(keyspace, args)
    } else {
        overwrite(keyspace, args[1], offset, args[3])
    }
}

fn overwrite(keyspace: &mut Keyspace, name: &[u8], offset: usize, part: &[u8]) -> Outcome {
    let old = text(keyspace, name)?.map_or(&[][..], |old| old);
    let end = offset.saturating_add(part.len());
    if end > keyspace.rules.string_length {
        return Err(Stop::error("ERR string exceeds maximum allowed size (proto-max-bulk-len)"));
    }
    let length = end.max(old.len());
    let mut value = vec![0; length];
    value[..old.len()].copy_from_slice(old);
    value[offset..end].copy_from_slice(part);
    update(keyspace, name, value.into()).and(Ok(Reply::count(length)))
}

pub fn getrange(source: &dyn Source, args: Words) -> Outcome {
    let (start, end) = (integer(args[2])?, integer(args[3])?);
    let value = text(source, args[1])?.cloned().unwrap_or_default();
    let length = value.len() as i64;
    let resolve = |index: i64| if index < 0 { (index + length).max(0) } else { index };
    let (first, last) = (resolve(start), resolve(end).min(length - 1));
    let empty = first > last || (start < 0 && start > end);
    Ok(Reply::Bulk(if empty { Bytes::new() } else { value.slice(first as usize..=last as usize) }))
}
