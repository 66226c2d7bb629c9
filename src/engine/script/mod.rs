//! Lua scripts: the commands, and where their bodies are kept.

mod calls;
mod convert;
mod library;
mod machine;

use bytes::Bytes;
use sha1::{Digest, Sha1};

use super::commands::{Spec, Words, arity_error, error, find, integer, is, quoted};
use super::{Key, Keyspace, Kind, Outcome, Parts, Rules, Source, Stop, Want};
use crate::protocol::{Reply, Request};

/// A hash in database 0, from digest to body.
const SCRIPTS: &[u8] = b"__respite:scripts";

/// `EVAL` keeps its script only below these bounds. `SCRIPT LOAD` always does.
const MAX_KEPT: usize = 2000;
const MAX_KEPT_BYTES: usize = 128 << 10;

const SMALL_KEY: usize = 64;
const MAX_GUESSES: usize = 8;
const MAX_GUESSED_BYTES: usize = 256;

const NO_SCRIPT: Stop = Stop::error("NOSCRIPT No matching script. Please use EVAL.");

struct Script<'a> {
    digest: &'a str,
    body: &'a [u8],
}

fn digest(body: &[u8]) -> String {
    hex::encode(Sha1::digest(body))
}

fn by_digest(args: Words) -> bool {
    is(args[0], "evalsha") || is(args[0], "evalsha_ro")
}

/// The scripts that a command names, and the keys that it declares.
pub(super) fn wants(_: Rules, db: u8, args: Words) -> Vec<Want> {
    let scripts = match args {
        [name, _, rest @ ..] if is(name, "script") && is(args[1], "load") => {
            Parts::of(rest.iter().map(|body| digest(body)))
        }
        [name, _, rest @ ..] if is(name, "script") => {
            Parts::of(rest.iter().map(|sha| sha.to_ascii_lowercase()))
        }
        _ if by_digest(args) => Parts::of([args[1].to_ascii_lowercase()]),
        _ => Parts::of([digest(args[1])]),
    };
    let keys = find(args[0]).map(|spec| spec.keys(args)).unwrap_or_default();
    let keys = keys.into_iter().map(|name| Want::Key(Key::new(db, name), Parts::NONE));
    keys.chain([Want::Key(Key::new(0, SCRIPTS), scripts)]).collect()
}

/// What a script will probably read: all of a small key, and of a large one what its `ARGV` name.
pub fn guesses(keyspace: &Keyspace, db: u8, spec: &Spec, args: Words) -> Vec<Want> {
    let Some((keys, argv)) = spec.name.starts_with("eval").then(|| inputs(args).ok()).flatten()
    else {
        return Vec::new();
    };
    let named = argv.iter().filter(|word| word.len() <= MAX_GUESSED_BYTES).take(MAX_GUESSES);
    let want = |name: &&[u8]| {
        let key = Key::new(db, name);
        let parts = unless_small(keyspace, &key, Parts::of(named.clone()));
        Want::Key(key, parts)
    };
    keys.iter().map(want).collect()
}

/// A small key is loaded whole, which spares the script a run for each member that it comes to.
fn unless_small(keyspace: &Keyspace, key: &Key, parts: Parts) -> Parts {
    match keyspace.slot(key) {
        Some(slot) if slot.entry.len <= SMALL_KEY => Parts::All,
        _ => parts,
    }
}

fn body(keyspace: &Keyspace, digest: &[u8]) -> Option<Bytes> {
    let scripts = &keyspace.slot(&Key::new(0, SCRIPTS))?.entry;
    scripts.members.get(&digest.to_ascii_lowercase()[..])?.clone()
}

/// Stores a script if it is new and fewer than `limit` are stored.
fn keep(keyspace: &mut Keyspace, script: &Script, limit: usize) -> Outcome<()> {
    keyspace.in_db(0, |keyspace| {
        let (scripts, digest) = (keyspace.any(SCRIPTS)?, script.digest.as_bytes());
        if scripts.entry.len < limit && scripts.member(digest)?.is_none() {
            keyspace.set_member(
                SCRIPTS,
                Kind::Hash,
                digest,
                Bytes::copy_from_slice(script.body),
            )?;
        }
        Ok(())
    })
}

/// A script's `KEYS` and `ARGV`.
fn inputs<'a>(args: Words<'a>) -> Outcome<(Words<'a>, Words<'a>)> {
    let count = usize::try_from(integer(args[2])?);
    let count = count.map_err(|_| Stop::error("ERR Number of keys can't be negative"))?;
    let inputs = args[3..].split_at_checked(count);
    inputs.ok_or(Stop::error("ERR Number of keys can't be greater than number of args"))
}

/// A script that fails keeps what it has written, as in Redis.
fn finish(reply: Reply) -> Outcome {
    match reply {
        Reply::Error(text) => Err(Stop::Error(text)),
        reply => Ok(reply),
    }
}

pub(super) fn eval<const WRITES: bool>(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let script = Script { digest: &digest(args[1]), body: args[1] };
    let reply = machine::run(keyspace, &script, inputs(args)?, WRITES)?;
    if WRITES && script.body.len() <= MAX_KEPT_BYTES {
        keep(keyspace, &script, MAX_KEPT)?;
    }
    finish(reply)
}

pub(super) fn evalsha<const WRITES: bool>(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let digest = Some(args[1]).filter(|digest| digest.len() == 40).ok_or(NO_SCRIPT)?;
    let inputs = inputs(args)?;
    let body = body(keyspace, digest).ok_or(NO_SCRIPT)?;
    let digest = String::from_utf8_lossy(digest).to_ascii_lowercase();
    finish(machine::run(keyspace, &Script { digest: &digest, body: &body }, inputs, WRITES)?)
}

/// `SCRIPT` and its subcommands.
pub(super) fn manage(keyspace: &mut Keyspace, args: Words) -> Outcome {
    let subcommand = String::from_utf8_lossy(args[1]).to_ascii_lowercase();
    match (&subcommand[..], &args[2..]) {
        ("load", [body]) => {
            let script = Script { digest: &digest(body), body };
            machine::check(&script, keyspace.rules)?;
            keep(keyspace, &script, usize::MAX).and(Ok(Reply::bulk(script.digest)))
        }
        ("exists", digests @ [_, ..]) => {
            let known = digests.iter().map(|digest| body(keyspace, digest).is_some().into());
            Ok(Reply::Array(known.collect()))
        }
        ("flush", modes) => match modes {
            [] | [_] if modes.iter().all(|mode| is(mode, "sync") || is(mode, "async")) => {
                keyspace.in_db(0, |keyspace| keyspace.delete(SCRIPTS)).and(Ok(Reply::OK))
            }
            _ => Err(Stop::error("ERR SCRIPT FLUSH only support SYNC|ASYNC option")),
        },
        ("kill", []) => Err(Stop::error("NOTBUSY No scripts in execution right now.")),
        ("load" | "exists" | "kill", _) => Err(arity_error(&format!("script|{subcommand}"))),
        _ => Err(error(
            [b"ERR unknown subcommand '", quoted(args[1], 128), b"'. Try SCRIPT HELP."].concat(),
        )),
    }
}

/// The `EVAL` to relay in place of an `EVALSHA`, since Redis may never have seen its script.
/// `None` for any other command, and for a script that is not loaded in `keyspace`.
pub fn for_redis(keyspace: &Keyspace, args: &[&[u8]]) -> Option<Request> {
    let [name, digest, rest @ ..] = args else { return None };
    let body = by_digest(args).then(|| body(keyspace, digest))??;
    let name: &[u8] = if is(name, "evalsha") { b"EVAL" } else { b"EVAL_RO" };
    Some(Request::new(&[&[name, &body], rest].concat()))
}
