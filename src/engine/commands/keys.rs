//! Commands for keys of any type.

use super::Words;
use super::args::{NO_SUCH_KEY, SYNTAX, database, error, integer, invalid_expiry, is, quoted};
use crate::engine::{Entry, Key, Keyspace, Kind, Millis, Outcome, Parts, Source, Stop};
use crate::protocol::Reply;

const SAME_OBJECT: Stop = Stop::error("ERR source and destination objects are the same");

pub fn del(keyspace: &mut Keyspace, args: Words) -> Outcome {
    tally(&args[1..], |name| keyspace.delete(name))
}

pub fn exists(source: &dyn Source, args: Words) -> Outcome {
    tally(&args[1..], |name| Ok(source.any(name)?.exists()))
}

/// For how many of `items` the step gives true.
pub fn tally<T>(
    items: impl IntoIterator<Item = T>,
    mut step: impl FnMut(T) -> Outcome<bool>,
) -> Outcome {
    let count = items.into_iter().map(|item| step(item).map(i64::from)).sum::<Outcome<_>>();
    count.map(Reply::Integer)
}

pub fn kind(source: &dyn Source, args: Words) -> Outcome {
    Ok(Reply::status(source.any(args[1])?.entry.kind.map_or("none", Kind::name)))
}

/// A copy of a key with all of its members and deadlines.
pub fn whole(source: &dyn Source, name: &[u8]) -> Outcome<Entry> {
    let value = source.any(name)?;
    value.require(&Parts::All)?;
    let mut entry = value.entry.clone();
    entry.members.retain(|_, value| value.is_some());
    Ok(entry)
}

pub fn rename(keyspace: &mut Keyspace, args: Words) -> Outcome {
    rename_key(keyspace, args[1], args[2], true).and(Ok(Reply::OK))
}

pub fn renamenx(keyspace: &mut Keyspace, args: Words) -> Outcome {
    rename_key(keyspace, args[1], args[2], false).map(Reply::from)
}

fn rename_key(keyspace: &mut Keyspace, old: &[u8], new: &[u8], replace: bool) -> Outcome<bool> {
    if !keyspace.any(old)?.exists() {
        return Err(NO_SUCH_KEY);
    }
    Ok(old != new && copy_key(keyspace, old, keyspace.db, new, replace)? && keyspace.delete(old)?)
}

/// The key that `COPY` or `MOVE` writes, which may be in another database than `db`.
pub fn destination(name: &str, db: u8, args: Words) -> Option<Key> {
    match name {
        "copy" => Some(Key::new(copy_options(db, args).ok()?.0, args[2])),
        "move" => Some(Key::new(database(args[2]).ok()?, args[1])),
        _ => None,
    }
}

/// The database to copy to, and whether to replace a key there.
fn copy_options(mut db: u8, args: Words) -> Outcome<(u8, bool)> {
    let (mut replace, mut options) = (false, args[3..].iter());
    while let Some(option) = options.next() {
        if is(option, "replace") {
            replace = true;
        } else {
            db = database(options.next().filter(|_| is(option, "db")).ok_or(SYNTAX)?)?;
        }
    }
    Ok((db, replace))
}

pub fn copy(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let (db, replace) = copy_options(keyspace.db, args)?;
    if db == keyspace.db && args[1] == args[2] {
        return Err(SAME_OBJECT);
    }
    copy_key(keyspace, args[1], db, args[2], replace).map(Reply::from)
}

pub fn move_to(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let (name, db) = (args[1], database(args[2])?);
    if db == keyspace.db {
        return Err(SAME_OBJECT);
    }
    Ok((copy_key(keyspace, name, db, name, false)? && keyspace.delete(name)?).into())
}

fn copy_key(
    keyspace: &mut Keyspace,
    from: &[u8],
    db: u8,
    to: &[u8],
    replace: bool,
) -> Outcome<bool> {
    let entry = whole(keyspace, from)?;
    keyspace.in_db(db, |keyspace| {
        if entry.kind.is_none() || (!replace && keyspace.any(to)?.exists()) {
            return Ok(false);
        }
        keyspace.replace(to, entry).and(Ok(true))
    })
}

/// When a new deadline may take the place of the present one.
#[derive(Debug, Clone, Copy, Default)]
pub struct Condition {
    nx: bool,
    xx: bool,
    gt: bool,
    lt: bool,
}

impl Condition {
    pub fn parse(options: Words) -> Outcome<Self> {
        let mut it = Self::default();
        for option in options {
            match &option.to_ascii_lowercase()[..] {
                b"nx" => it.nx = true,
                b"xx" => it.xx = true,
                b"gt" => it.gt = true,
                b"lt" => it.lt = true,
                _ => {
                    return Err(error([b"ERR Unsupported option ", quoted(option, 1024)].concat()));
                }
            }
        }
        if it.nx && (it.xx || it.gt || it.lt) {
            Err(Stop::error("ERR NX and XX, GT or LT options at the same time are not compatible"))
        } else if it.gt && it.lt {
            Err(Stop::error("ERR GT and LT options at the same time are not compatible"))
        } else {
            Ok(it)
        }
    }

    pub fn allows(self, old: Option<Millis>, new: Millis) -> bool {
        match old {
            None => !self.xx && !self.gt,
            Some(old) => !self.nx && (!self.gt || new > old) && (!self.lt || new < old),
        }
    }
}

/// The deadline `amount` units of `unit` milliseconds from now, or from 1970 if `absolute`.
pub fn deadline(now: Millis, amount: i64, unit: i64, absolute: bool) -> Option<Millis> {
    amount.checked_mul(unit)?.checked_add(if absolute { 0 } else { now })
}

pub fn expire<const UNIT: i64, const AT: bool>(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let condition = Condition::parse(&args[3..])?;
    let deadline = deadline(keyspace.now(), integer(args[2])?, UNIT, AT);
    let deadline = deadline.ok_or_else(|| invalid_expiry(args))?;
    let value = keyspace.any(args[1])?;
    let allowed = value.exists() && condition.allows(value.entry.deadline, deadline);
    if allowed {
        keyspace.set_deadline(args[1], Some(deadline))?;
    }
    Ok(allowed.into())
}

pub fn ttl<const UNIT: i64, const AT: bool>(source: &dyn Source, args: Words) -> Outcome {
    let value = source.any(args[1])?;
    let origin = if AT { 0 } else { source.now() };
    Ok(Reply::Integer(match value.entry.deadline {
        Some(deadline) => (deadline - origin).saturating_add(UNIT / 2) / UNIT,
        None if value.exists() => -1,
        None => -2,
    }))
}

pub fn persist(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let expires = keyspace.any(args[1])?.entry.deadline.is_some();
    if expires {
        keyspace.set_deadline(args[1], None)?;
    }
    Ok(expires.into())
}
