//! The commands that one run of a script calls.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::commands::{self, Spec, Words};
use crate::engine::{Key, Keyspace, Outcome, Parts, Stop, Want, is_hidden};
use crate::protocol::{Reply, parse_integer};

pub const OUT_OF_MEMORY: Stop =
    Stop::error("ERR Script exceeded its memory limit and changed nothing");

/// Roughly what the record of one changed member takes, beside its bytes.
const OVERHEAD: usize = 64;

pub struct Calls<'a> {
    keyspace: &'a mut Keyspace,
    writes: bool,
    /// How many more bytes the script may write.
    room: usize,
    missing_keys: BTreeMap<Key, Parts>,
    missing_names: BTreeSet<u8>,
    /// Why the script cannot go on.
    pub stop: Option<Stop>,
}

impl<'a> Calls<'a> {
    pub fn new(keyspace: &'a mut Keyspace, writes: bool) -> Self {
        let room = keyspace.rules.script_memory;
        let (missing_keys, missing_names) = Default::default();
        Self { keyspace, writes, room, missing_keys, missing_names, stop: None }
    }

    /// Whether this run will be taken back, and now serves only to find what else it needs.
    pub fn is_scouting(&self) -> bool {
        !self.missing_keys.is_empty() || !self.missing_names.is_empty()
    }

    /// The command's reply, or `None` if the script must stop. Data that is not loaded reads as
    /// nil, so that a loop over a thousand keys is run twice and not a thousand times.
    pub fn call(&mut self, args: Words) -> Option<Reply> {
        match self.execute(args) {
            Ok(reply) => Some(reply),
            Err(Stop::Missing(wants)) => {
                for want in wants {
                    match want {
                        Want::Key(key, parts) => {
                            self.missing_keys.entry(key).or_insert(Parts::NONE).add(parts);
                        }
                        Want::Names(db) => _ = self.missing_names.insert(db),
                    }
                }
                Some(Reply::Nil)
            }
            Err(stop) => {
                self.stop = Some(stop);
                None
            }
        }
    }

    fn execute(&mut self, args: Words) -> Outcome {
        let refusal = match commands::lookup(args) {
            Err(_) => "ERR Wrong number of args calling Redis command from script",
            Ok(spec) if spec.is_unknown() => "ERR Unknown Redis command called from script",
            Ok(spec) if !spec.scriptable() => "ERR This Redis command is not allowed from script",
            Ok(spec) if spec.writes() && !self.writes => {
                "ERR Write commands are not allowed from read-only scripts."
            }
            Ok(spec) if spec.keys(args).into_iter().any(is_hidden) => {
                "ERR key names that start with '__respite:' are reserved"
            }
            Ok(spec) => {
                if spec.writes() || spec.name == "publish" {
                    self.room =
                        self.room.checked_sub(size_written(spec, args)).ok_or(OUT_OF_MEMORY)?;
                }
                return match commands::execute(self.keyspace, spec, args) {
                    Err(Stop::Error(text)) => Ok(Reply::Error(text)),
                    outcome => outcome,
                };
            }
        };
        Ok(Reply::error(refusal))
    }

    /// How the run ends, given how the script did.
    pub fn finish(self, outcome: Outcome) -> Outcome {
        if self.is_scouting() {
            let keys = self.missing_keys.into_iter().map(|(key, parts)| {
                let parts = super::unless_small(self.keyspace, &key, parts);
                Want::Key(key, parts)
            });
            return Err(Stop::Missing(
                keys.chain(self.missing_names.into_iter().map(Want::Names)).collect(),
            ));
        }
        self.stop.map_or(outcome, Err)
    }
}

/// About how many bytes a command adds: its arguments, and the gap that `SETRANGE` may fill.
fn size_written(spec: &Spec, args: Words) -> usize {
    let gap = (spec.name == "setrange").then(|| parse_integer(args[2])?.try_into().ok()).flatten();
    args.iter().map(|arg| arg.len() + OVERHEAD).fold(gap.unwrap_or(0), usize::saturating_add)
}
