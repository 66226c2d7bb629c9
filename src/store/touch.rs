//! Touches: the writes of every page request, which may be saved up to a second late.

use crate::engine::Millis;
use crate::engine::commands::Spec;
use crate::protocol::{Reply, parse_integer};

/// Only a deadline that is further away than this may be extended late.
pub const MARGIN: Millis = 60_000;

/// A touch waits at most this long for more of its key. The rest of the second is for saving it.
const WAIT: Millis = 800;

/// The touches of this long a time share a commit.
const STEP: Millis = 100;

/// Once touches are overdue by this much, new ones are ordinary writes, so that clients wait for
/// the table and do not outrun it.
pub const OVERDUE: Millis = 1000 - WAIT;

/// Further than this, the engine decides whether the number is allowed at all.
const LONGEST: Millis = 100 * 365 * 86_400_000;

/// When a touch made at `now` must be saved.
pub fn due(now: Millis) -> Millis {
    now - now.rem_euclid(STEP) + WAIT
}

/// A command that is a touch if its key turns out to be in the right state.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Touch<'a> {
    /// The field must exist.
    Field { name: &'a [u8], value: &'a [u8], counts: bool },
    /// The key must have a deadline beyond [`MARGIN`], and no later than this one.
    Lifetime(Millis),
}

impl<'a> Touch<'a> {
    pub fn of(spec: &Spec, args: &[&'a [u8]], lazy_fields: &[String]) -> Option<Self> {
        let lifetime = |text, unit: Millis| {
            let lifetime = parse_integer(text)?.checked_mul(unit)?;
            (MARGIN..LONGEST).contains(&lifetime).then_some(Self::Lifetime(lifetime))
        };
        match (spec.name, args) {
            ("hset" | "hmset", &[_, _, name, value]) => {
                let is_lazy = lazy_fields.iter().any(|lazy| lazy.as_bytes() == name);
                is_lazy.then_some(Self::Field { name, value, counts: spec.name == "hset" })
            }
            ("expire", &[_, _, seconds]) => lifetime(seconds, 1000),
            ("pexpire", &[_, _, millis]) => lifetime(millis, 1),
            _ => None,
        }
    }

    pub fn reply(self) -> Reply {
        match self {
            Self::Field { counts: true, .. } => Reply::Integer(0),
            Self::Field { counts: false, .. } => Reply::OK,
            Self::Lifetime(_) => Reply::Integer(1),
        }
    }
}
