//! The command table, and the commands that the engine runs.

mod args;
mod blocking;
mod fields;
mod float;
mod hashes;
mod keys;
mod lists;
mod local;
mod members;
mod names;
mod ranges;
mod ranking;
mod sessions;
mod sets;
mod sorted;
mod spec;
mod strings;
mod table;
mod unions;

use std::sync::LazyLock;

use foldhash::HashMap;

pub use super::script::{for_redis, guesses};
pub use args::{ScanOptions, database};
pub(super) use args::{arity_error, error, integer, is, quoted};
pub use keys::destination;
pub(super) use sorted::score;
pub use spec::{Run, Spec};
pub use table::GROUPS;

use super::{Keyspace, Kind, Outcome, Parts, Stop, Want};
use crate::protocol::Reply;

/// A command's words, its name first. There are as many as its arity asks for.
pub(super) type Words<'a> = &'a [&'a [u8]];

/// Longer than the name of any command.
const MAX_NAME: usize = 24;

static BY_NAME: LazyLock<HashMap<&[u8], &Spec>> =
    LazyLock::new(|| all().map(|spec| (spec.name.as_bytes(), spec)).collect());

pub fn all() -> impl Iterator<Item = &'static Spec> {
    GROUPS.iter().flat_map(|(_, specs)| *specs)
}

/// The command of this name, in any case.
#[inline]
pub fn find(name: &[u8]) -> Option<&'static Spec> {
    let mut buffer = [0; MAX_NAME];
    let lower = buffer.get_mut(..name.len())?;
    lower.copy_from_slice(name);
    lower.make_ascii_lowercase();
    BY_NAME.get(&*lower).copied()
}

/// The command that `args` name, or the error for a wrong number of them. A name that is not in
/// the table may be a module's: it gets a spec that is relayed and [`Spec::is_unknown`].
#[inline]
pub fn lookup(args: &[&[u8]]) -> Result<&'static Spec, Reply> {
    let spec = args.first().and_then(|name| find(name)).unwrap_or(&table::UNKNOWN);
    if spec.takes(args.len()) { Ok(spec) } else { Err(wrong_arity(spec.name)) }
}

/// Redis's reply to a wrong number of arguments. A subcommand is named like `client|list`.
pub fn wrong_arity(name: &str) -> Reply {
    Reply::error(format!("ERR wrong number of arguments for '{name}' command"))
}

/// Redis's reply to a command that it does not know.
pub fn unknown_command(args: &[&[u8]]) -> Reply {
    let mut shown = Vec::new();
    for arg in args.iter().skip(1) {
        let Some(room @ 1..) = 128usize.checked_sub(shown.len()) else { break };
        shown.extend([b"'", quoted(arg, room), b"' "].concat());
    }
    let name = quoted(args.first().copied().unwrap_or_default(), 128);
    Reply::error(
        [b"ERR unknown command '", name, b"', with args beginning with: ", &shown].concat(),
    )
}

/// Runs a command that [`lookup`] has accepted. If it stops for data or for Redis, nothing has changed.
///
/// A blocking command tries once, and gives nil if it would wait. Of the server's own commands,
/// `PING`, `ECHO`, `TIME`, `SELECT` and `PUBLISH` run here too, for transactions and scripts.
pub fn execute(keyspace: &mut Keyspace, spec: &Spec, args: &[&[u8]]) -> Outcome {
    let wants = spec.wants(keyspace.rules, keyspace.db, args);
    if spec.writes() {
        keyspace.rules.admit(wants.iter().map(longest_name).max().unwrap_or(0))?;
    }
    require(keyspace, wants)?;
    match spec.run {
        Run::Read(read) => read(keyspace, args),
        Run::Write(write) => write(keyspace, args),
        Run::Blocking => blocking::attempt(keyspace, spec.name, args),
        Run::Local => local::run(keyspace, spec.name, args),
        Run::Relay => Err(Stop::Unsupported),
        Run::Refused(why) => Err(error(format!("ERR '{}' is not available: {why}", spec.name))),
    }
}

fn longest_name(want: &Want) -> usize {
    match want {
        Want::Key(key, Parts::Members(names) | Parts::Ranked(names, _)) => {
            names.iter().map(|name| name.len()).fold(key.name().len(), usize::max)
        }
        Want::Key(key, Parts::All) => key.name().len(),
        Want::Names(_) => 0,
    }
}

/// Stops with all that is not loaded, so that a command never stops between two of its changes.
fn require(keyspace: &Keyspace, mut wants: Vec<Want>) -> Outcome<()> {
    let mut foreign = false;
    wants.retain_mut(|want| match want {
        Want::Names(db) => !keyspace.has_names(*db),
        Want::Key(key, parts) => keyspace.slot(key).is_none_or(|slot| {
            foreign |= slot.entry.kind == Some(Kind::Foreign);
            slot.entry.lacks(parts).map(|lacking| *parts = lacking).is_some()
        }),
    });
    match (foreign, wants.is_empty()) {
        (true, _) => Err(Stop::Unsupported),
        (false, true) => Ok(()),
        (false, false) => Err(Stop::Missing(wants)),
    }
}
