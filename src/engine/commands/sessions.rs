//! The `SESSION` commands, over the four hashes of a session.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::args::{NO_SUCH_KEY, SYNTAX, is};
use super::{Words, hashes, keys, strings};
use crate::engine::{Area, Entry, Key, Keyspace, Kind, Outcome, Parts, Rules, Source, Want};
use crate::protocol::Reply;

#[derive(Default)]
struct Options<'a> {
    page: &'a [u8],
    area: Area,
    peek: bool,
    seconds: Option<&'a [u8]>,
    keys: Option<Words<'a>>,
}

impl<'a> Options<'a> {
    fn of_get(args: Words<'a>) -> Outcome<Self> {
        Self::parse(&args[2..], &["page", "userarea", "peek", "keys"])
    }

    fn of_set(args: Words<'a>) -> Outcome<Self> {
        Self::parse(&args[4..], &["page", "userarea", "readonce", "ex"])
    }

    fn of_remove(args: Words<'a>) -> Outcome<Self> {
        Self::parse(&args[3..], &["page"])
    }

    fn parse(words: Words<'a>, known: &[&str]) -> Outcome<Self> {
        let (mut options, mut words) = (Self::default(), words.iter());
        while let Some(word) = words.next() {
            match *known.iter().find(|option| is(word, option)).ok_or(SYNTAX)? {
                "page" => options.page = words.next().ok_or(SYNTAX)?,
                "ex" => options.seconds = Some(words.next().ok_or(SYNTAX)?),
                "userarea" => options.area.user = true,
                "readonce" => options.area.read_once = true,
                "peek" => options.peek = true,
                _ if words.len() == 0 => return Err(SYNTAX),
                _ => return Ok(Self { keys: Some(words.as_slice()), ..options }),
            }
        }
        Ok(options)
    }

    /// The areas that `SESSION.GET` reads.
    fn areas(&self) -> impl Iterator<Item = Area> {
        Area::ALL.into_iter().filter(|area| self.area.user || !area.user)
    }

    /// The fields that `SESSION.GET` reads.
    fn parts(&self, rules: Rules) -> Parts {
        let fields = |key: &&[u8]| [rules.format.join(key, b""), rules.format.join(key, self.page)];
        self.keys.map_or(Parts::All, |keys| Parts::of(keys.iter().flat_map(fields)))
    }
}

fn wants(db: u8, guid: &[u8], areas: impl IntoIterator<Item = Area>, parts: &Parts) -> Vec<Want> {
    let want = |area: Area| Want::Key(Key::new(db, &area.key_name(guid)), parts.clone());
    areas.into_iter().map(want).collect()
}

fn field_wants(rules: Rules, db: u8, args: Words, options: Outcome<Options>) -> Vec<Want> {
    let Ok(options) = options else { return Vec::new() };
    wants(db, args[1], Area::ALL, &Parts::of([rules.format.join(args[2], options.page)]))
}

/// The names of a session's hashes, none of which is a key of another type.
fn hashes_of(source: &dyn Source, guid: &[u8]) -> Outcome<[Vec<u8>; 4]> {
    let names = Area::ALL.map(|area| area.key_name(guid));
    names.iter().try_for_each(|name| source.typed(name, Kind::Hash).map(drop))?;
    Ok(names)
}

pub fn get_wants(rules: Rules, db: u8, args: Words) -> Vec<Want> {
    let Ok(options) = Options::of_get(args) else { return Vec::new() };
    wants(db, args[1], options.areas(), &options.parts(rules))
}

/// Of two values for one key, the page's own is given. A read-once value that loses stays.
pub fn get(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let options = Options::of_get(args)?;
    let parts = options.parts(keyspace.rules);
    let mut found = BTreeMap::<Vec<u8>, (bool, Area, Bytes, Bytes)>::new();
    for area in options.areas() {
        let name = area.key_name(args[1]);
        let hash = keyspace.typed(&name, Kind::Hash)?;
        let fields: Vec<_> = match &parts {
            Parts::Members(fields) => fields.iter().collect(),
            _ => hash.members()?.map(|(field, _)| field).collect(),
        };
        for field in fields {
            let (key, page) = keyspace.rules.format.split(field);
            let general = page.is_empty() && !matches!(found.get(&key), Some((true, ..)));
            let own = !page.is_empty() && page == options.page;
            if let Some(value) = hash.member(field)?.filter(|_| general || own) {
                found.insert(key, (own, area, field.clone(), value.clone()));
            }
        }
    }
    let mut values = Vec::with_capacity(found.len());
    for (key, (_, area, field, value)) in found {
        if area.read_once && !options.peek {
            keyspace.remove_member(&area.key_name(args[1]), Kind::Hash, &field)?;
        }
        values.push((Reply::Bulk(key.into()), Reply::Bulk(value)));
    }
    Ok(Reply::Map(values))
}

pub fn set_wants(rules: Rules, db: u8, args: Words) -> Vec<Want> {
    field_wants(rules, db, args, Options::of_set(args))
}

/// `EX` is the life of the whole session. Without it, a new hash lives as long as the others.
pub fn set(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let options = Options::of_set(args)?;
    let expiry = |seconds| strings::expiry(keyspace.now(), args, seconds, 1000, false);
    let deadline = options.seconds.map(expiry).transpose()?;
    let field = keyspace.rules.format.join(args[2], options.page);
    let (names, home) = (hashes_of(keyspace, args[1])?, options.area.key_name(args[1]));
    let is_new = !keyspace.any(&home)?.exists();
    let living = names.iter().filter_map(|name| keyspace.any(name).ok()).find(|hash| hash.exists());
    let inherited = living.and_then(|hash| hash.entry.deadline);
    hashes::put(keyspace, &home, &field, args[3])?;
    if is_new {
        keyspace.edit(&home)?.entry.deadline = inherited;
    }
    for name in &names {
        if *name != home {
            keyspace.remove_member(name, Kind::Hash, &field)?;
        }
        if deadline.is_some() {
            keyspace.set_deadline(name, deadline)?;
        }
    }
    Ok(Reply::OK)
}

pub fn remove_wants(rules: Rules, db: u8, args: Words) -> Vec<Want> {
    field_wants(rules, db, args, Options::of_remove(args))
}

pub fn remove(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let field = keyspace.rules.format.join(args[2], Options::of_remove(args)?.page);
    let mut removed = false;
    for name in hashes_of(keyspace, args[1])? {
        removed |= keyspace.remove_member(&name, Kind::Hash, &field)?;
    }
    Ok(removed.into())
}

pub fn clear_wants(_: Rules, db: u8, args: Words) -> Vec<Want> {
    wants(db, args[1], Area::ALL, &Parts::NONE)
}

pub fn clear(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let mut existed = false;
    for name in hashes_of(keyspace, args[1])? {
        existed |= keyspace.delete(&name)?;
    }
    Ok(existed.into())
}

pub fn rename_wants(_: Rules, db: u8, args: Words) -> Vec<Want> {
    [wants(db, args[1], Area::ALL, &Parts::All), wants(db, args[2], Area::ALL, &Parts::NONE)]
        .concat()
}

pub fn rename(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let (old, new) = (hashes_of(keyspace, args[1])?, hashes_of(keyspace, args[2])?);
    let entries =
        old.iter().map(|name| keys::whole(keyspace, name)).collect::<Outcome<Vec<Entry>>>()?;
    if entries.iter().all(|entry| entry.kind.is_none()) {
        return Err(NO_SUCH_KEY);
    }
    for name in old.iter().chain(&new) {
        keyspace.delete(name)?;
    }
    for (name, entry) in new.iter().zip(entries).filter(|(_, entry)| entry.kind.is_some()) {
        keyspace.replace(name, entry)?;
    }
    Ok(Reply::OK)
}
