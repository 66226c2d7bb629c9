//! What the table says of one command.

use std::time::Duration;

use smallvec::SmallVec;

use super::{GROUPS, Words, blocking, is};
use crate::engine::{Ends, Key, Keyspace, Outcome, Parts, Rules, Source, Stop, Want};
use crate::protocol::{Reply, parse_integer};

/// Who answers a command. The arguments include its name.
#[derive(Debug, Clone, Copy)]
pub enum Run {
    /// Needs only keys: neither the [`Rules`] nor a database's names.
    Read(fn(&dyn Source, &[&[u8]]) -> Outcome),
    /// Needs a whole [`Keyspace`]. [`Spec::writes`] says whether it may change it.
    /// Run it through [`execute`](super::execute), which first checks that its keys are loaded.
    Write(fn(&mut Keyspace, &[&[u8]]) -> Outcome),
    /// The server answers.
    Local,
    /// The engine tries it, and the server tries again until its timeout.
    Blocking,
    Relay,
    /// Why respite does not offer it.
    Refused(&'static str),
}

/// Where a command's keys are.
#[derive(Debug, Clone, Copy)]
pub(super) enum Keys {
    None,
    /// First, last and step. A negative last counts from the end.
    Range(usize, i8, usize),
    /// Counted by the argument at this index.
    Counted(usize),
    /// A destination, then a count and the sources.
    Combined,
    /// The first half of what follows `STREAMS`.
    Streams,
    /// The first argument, and a destination after `STORE` among the options from this index on.
    Storing(usize),
}

/// What a command needs of each of its keys, as far as its arguments tell.
#[derive(Debug, Clone, Copy)]
pub(super) enum Load {
    Header,
    /// A string's value.
    Text,
    /// The member named at this index.
    Member(usize),
    /// The members named from this index on, at this step.
    Members(usize, usize),
    /// The members of score and member pairs, which end the command.
    Scored,
    /// The first few from each end of a sorted set.
    Ends,
    Whole,
    /// The first key whole; the other is overwritten.
    Origin,
    /// The first key is overwritten; the others whole.
    Sources,
    Names,
    Custom(fn(Rules, u8, Words) -> Vec<Want>),
}

#[derive(Debug)]
pub struct Spec {
    /// In lower case.
    pub name: &'static str,
    /// How many words it has, name included; if negative, at least how many.
    pub arity: i16,
    pub run: Run,
    keys: Keys,
    load: Load,
    writes: bool,
    forwards: bool,
    scriptable: bool,
}

/// How the table is written.
impl Spec {
    pub(super) const fn new(name: &'static str, arity: i16, run: Run) -> Self {
        let served = !matches!(run, Run::Local | Run::Refused(_));
        Self {
            name,
            arity,
            run,
            keys: if served { Keys::Range(1, 1, 1) } else { Keys::None },
            load: Load::Header,
            writes: served && !matches!(run, Run::Read(_)),
            forwards: matches!(run, Run::Read(_)),
            scriptable: served,
        }
    }

    pub(super) const fn on(self, keys: Keys) -> Self {
        Self { keys, ..self }
    }

    pub(super) const fn needs(self, load: Load) -> Self {
        Self { load, ..self }
    }

    pub(super) const fn read_only(self) -> Self {
        Self { writes: false, ..self }
    }

    pub(super) const fn never_forwarded(self) -> Self {
        Self { forwards: false, ..self }
    }

    pub(super) const fn in_scripts(self, scriptable: bool) -> Self {
        Self { scriptable, ..self }
    }
}

impl Spec {
    pub fn is_unknown(&self) -> bool {
        self.name.is_empty()
    }

    /// Whether it may change data.
    pub fn writes(&self) -> bool {
        self.writes
    }

    /// Whether it is a [`Run::Read`] that Redis 7.0 answers in the same way.
    pub fn forwards(&self) -> bool {
        self.forwards
    }

    pub fn scriptable(&self) -> bool {
        self.scriptable
    }

    pub(super) fn takes(&self, words: usize) -> bool {
        let arity = usize::from(self.arity.unsigned_abs());
        words == arity || (self.arity < 0 && words > arity)
    }

    /// Whether it may keep its client waiting.
    pub fn blocks(&self, args: &[&[u8]]) -> bool {
        match self.keys {
            Keys::Streams => stream_options(args).0,
            _ => matches!(self.run, Run::Blocking) || self.name == "wait",
        }
    }

    /// How long a [`Run::Blocking`] command may wait. `None` is for ever.
    pub fn timeout(&self, args: &[&[u8]]) -> Result<Option<Duration>, Reply> {
        blocking::timeout(self.name, args).map_err(|stop| match stop {
            Stop::Error(text) => Reply::Error(text),
            _ => Reply::NilArray,
        })
    }

    /// The keys that `args` name. A `SESSION` command gives its GUIDs.
    #[inline]
    pub fn keys<'a>(&self, args: &[&'a [u8]]) -> SmallVec<&'a [u8], 4> {
        let from = |index: usize| args.iter().skip(index).copied();
        let counted = |index: usize| {
            let count = args.get(index).and_then(|count| parse_integer(count)?.try_into().ok());
            from(index + 1).take(count.unwrap_or(0))
        };
        match self.keys {
            Keys::None => SmallVec::new(),
            Keys::Range(first, last, step) => {
                let from_end = |_| args.len().saturating_add_signed(last.into());
                let last = usize::try_from(last).unwrap_or_else(from_end);
                from(first).take((last + 1).saturating_sub(first)).step_by(step).collect()
            }
            Keys::Counted(index) => counted(index).collect(),
            Keys::Combined => from(1).take(1).chain(counted(2)).collect(),
            Keys::Streams => {
                let (_, streams) = stream_options(args);
                streams[..streams.len() / 2].into()
            }
            Keys::Storing(options) => {
                let pairs = args.windows(2).skip(options);
                let stores = pairs.filter(|pair| is(pair[0], "store") || is(pair[0], "storedist"));
                from(1).take(1).chain(stores.map(|pair| pair[1])).collect()
            }
        }
    }

    /// What to load before the first run. Of a command that only Redis runs, nothing.
    pub fn wants(&self, rules: Rules, db: u8, args: &[&[u8]]) -> Vec<Want> {
        match (self.run, self.load) {
            (Run::Local | Run::Relay | Run::Refused(_), _) => Vec::new(),
            (_, Load::Custom(wants)) => wants(rules, db, args),
            (_, Load::Names) => vec![Want::Names(db)],
            (_, load) => {
                let want = |(index, name)| Want::Key(Key::new(db, name), load.parts(index, args));
                self.keys(args).into_iter().enumerate().map(want).collect()
            }
        }
    }

    /// The first key, last key and step, as `COMMAND` gives them.
    pub fn key_positions(&self) -> (i64, i64, i64) {
        match self.keys {
            Keys::Range(first, last, step) => (first as i64, last.into(), step as i64),
            Keys::Combined | Keys::Storing(_) => (1, 1, 1),
            Keys::None | Keys::Counted(_) | Keys::Streams => (0, 0, 0),
        }
    }

    /// Its flags, as `COMMAND` names them.
    pub fn flags(&self) -> impl Iterator<Item = &'static str> {
        let flags = [
            ("write", self.writes),
            ("readonly", !self.writes && !matches!(self.run, Run::Local | Run::Refused(_))),
            ("pubsub", self.group() == "pubsub"),
            ("noscript", !self.scriptable),
            ("blocking", matches!((self.run, self.keys), (Run::Blocking, _) | (_, Keys::Streams))),
            ("movablekeys", !matches!(self.keys, Keys::None | Keys::Range(..))),
        ];
        flags.into_iter().filter_map(|(flag, set)| set.then_some(flag))
    }

    /// Its group, as `COMMAND DOCS` names it.
    pub fn group(&self) -> &'static str {
        let group =
            GROUPS.iter().find(|(_, specs)| specs.iter().any(|spec| spec.name == self.name));
        group.map_or("module", |(name, _)| name)
    }
}

impl Load {
    /// The parts needed of the command's key number `index`.
    fn parts(self, index: usize, args: Words) -> Parts {
        match self {
            Self::Text => Parts::of([b""]),
            Self::Member(at) => Parts::of(args.get(at)),
            Self::Members(first, step) => Parts::of(args.iter().skip(first).step_by(step)),
            Self::Scored => Parts::of(args.iter().skip(3).rev().step_by(2)),
            Self::Ends => Parts::beyond(&Ends::NONE),
            Self::Whole => Parts::All,
            Self::Origin if index == 0 => Parts::All,
            Self::Sources if index > 0 => Parts::All,
            _ => Parts::NONE,
        }
    }
}

/// Whether `XREAD` or `XREADGROUP` has `BLOCK`, and the words after its `STREAMS`.
fn stream_options<'a, 'b>(args: &'b [&'a [u8]]) -> (bool, &'b [&'a [u8]]) {
    let (mut blocks, mut rest) = (false, args.get(1..).unwrap_or_default());
    loop {
        rest = match rest {
            [option, streams @ ..] if is(option, "streams") => return (blocks, streams),
            [option, _, _, rest @ ..] if is(option, "group") => rest,
            [option, rest @ ..] if is(option, "noack") => rest,
            [option, _, rest @ ..] => {
                blocks |= is(option, "block");
                rest
            }
            _ => return (blocks, &[]),
        };
    }
}
