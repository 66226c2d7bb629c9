//! Each thread's Lua state, with its compiled scripts and its limits.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use mlua::chunk::ChunkMode;
use mlua::{Function, HookTriggers, Lua, LuaOptions, MultiValue, StdLib, Table, Value, VmState};

use super::calls::{Calls, OUT_OF_MEMORY};
use super::{Script, convert, library};
use crate::engine::commands::{Words, error};
use crate::engine::{Keyspace, Outcome, Rules, Source, Stop};
use crate::protocol::Reply;

pub const SOURCE: &str = "@user_script";

/// How long a script may go on after it has met data that is not loaded.
const SCOUTING: Duration = Duration::from_millis(50);

/// A state that has grown beyond this is dropped, and with it the compiled scripts.
const MAX_IDLE_MEMORY: usize = 16 << 20;

thread_local! {
    static MACHINE: RefCell<Option<Machine>> = const { RefCell::new(None) };
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

struct Machine {
    lua: Lua,
    /// The read-only globals that scripts see.
    environment: Table,
    runner: Function,
    compiled: HashMap<String, Function>,
}

pub fn is_late() -> bool {
    DEADLINE.get().is_some_and(|deadline| Instant::now() > deadline)
}

/// Compiles a script, and gives the error if it has one.
pub fn check(script: &Script, rules: Rules) -> Outcome<()> {
    with_machine(rules, |machine| machine.compile(script).map(drop))
}

/// Runs a script. Its own errors are replies; if it stops in any other way it has changed nothing.
pub fn run(
    keyspace: &mut Keyspace,
    script: &Script,
    inputs: (Words, Words),
    writes: bool,
) -> Outcome {
    let (rules, db, seed) = (keyspace.rules, keyspace.db, keyspace.random(1 << 30));
    let writes = writes && !split_shebang(script.body)?.0;
    keyspace.all_or_nothing(|keyspace| {
        keyspace.in_db(db, |keyspace| {
            let mut calls = Calls::new(keyspace, writes);
            let outcome = with_machine(rules, |machine| {
                let function = machine.compile(script)?;
                DEADLINE.set(Instant::now().checked_add(rules.script_time));
                let call = (function, script.digest, seed);
                machine.call(call, inputs, &mut calls, rules.script_memory).map_err(stopped)
            });
            calls.finish(outcome)
        })
    })
}

fn with_machine<T>(rules: Rules, work: impl FnOnce(&mut Machine) -> Outcome<T>) -> Outcome<T> {
    DEADLINE.set(None);
    let mut machine = MACHINE.take().map_or_else(Machine::new, Ok).map_err(stopped)?;
    let limit = machine.lua.used_memory().saturating_add(rules.script_memory);
    machine.lua.set_memory_limit(limit).map_err(stopped)?;
    let outcome = work(&mut machine);
    MACHINE.set(Some(machine).filter(|machine| machine.lua.used_memory() < MAX_IDLE_MEMORY));
    outcome
}

fn stopped(cause: mlua::Error) -> Stop {
    match cause {
        _ if is_late() => Stop::error("ERR Script exceeded its time limit and changed nothing"),
        mlua::Error::CallbackError { cause, .. } => stopped((*cause).clone()),
        mlua::Error::MemoryError(_) => OUT_OF_MEMORY,
        mlua::Error::SyntaxError { message, .. } => {
            error(format!("ERR Error compiling script (new function): {message}"))
        }
        mlua::Error::RuntimeError(text) if text.contains("not enough memory") => OUT_OF_MEMORY,
        mlua::Error::RuntimeError(text) => {
            error(format!("ERR {}", text.lines().next().unwrap_or_default()))
        }
        other => error(format!("ERR {other}")),
    }
}

/// Whether a first line such as `#!lua flags=no-writes` forbids writes, and the code after it.
fn split_shebang(body: &[u8]) -> Outcome<(bool, &[u8])> {
    if !body.starts_with(b"#!") {
        return Ok((false, body));
    }
    let end = memchr::memchr(b'\n', body).ok_or(Stop::error("ERR Invalid script shebang"))?;
    let (line, code) = body.split_at(end);
    let mut words = line.split(|byte| b" \r=,".contains(byte));
    match words.next().unwrap_or_default() {
        b"#!lua" => Ok((words.any(|word| word == b"no-writes"), code)),
        engine => Err(error([b"ERR Unexpected engine in script shebang: ", engine].concat())),
    }
}

impl Machine {
    fn new() -> mlua::Result<Self> {
        let lua = Lua::new_with(StdLib::TABLE | StdLib::STRING | StdLib::MATH, LuaOptions::new())?;
        let (environment, runner) = library::install(&lua)?;
        lua.set_global_hook(HookTriggers::new().every_nth_instruction(200), |_, _| {
            if is_late() { Err(mlua::Error::runtime("late")) } else { Ok(VmState::Continue) }
        })?;
        Ok(Self { lua, environment, runner, compiled: HashMap::default() })
    }

    fn compile(&mut self, script: &Script) -> Outcome<Function> {
        if let Some(function) = self.compiled.get(script.digest) {
            return Ok(function.clone());
        }
        let chunk = self.lua.load(split_shebang(script.body)?.1).set_name(SOURCE);
        let chunk = chunk.set_mode(ChunkMode::Text).set_environment(self.environment.clone());
        let function = chunk.into_function().map_err(stopped)?;
        if self.compiled.len() >= super::MAX_KEPT {
            self.compiled.clear();
        }
        self.compiled.insert(script.digest.to_owned(), function.clone());
        Ok(function)
    }

    fn call(
        &self,
        (function, digest, seed): (Function, &str, usize),
        (keys, argv): (Words, Words),
        calls: &mut Calls,
        room: usize,
    ) -> mlua::Result<Reply> {
        let lua = &self.lua;
        let strings =
            |words: Words| lua.create_sequence_from(words.iter().map(mlua::LuaString::wrap));
        let (value, resp3): (Value, bool) = lua.scope(|scope| {
            let call = scope.create_function_mut(|lua, (resp3, args): (bool, MultiValue)| {
                if convert::size(&args) > room {
                    return Err(mlua::Error::MemoryError(String::new()));
                }
                let reply = match convert::arguments(&args) {
                    Ok(args) => calls.call(&args.iter().map(Vec::as_slice).collect::<Vec<_>>()),
                    Err(complaint) => Some(Reply::error(complaint)),
                };
                if calls.is_scouting() {
                    let soon = Instant::now() + SCOUTING;
                    DEADLINE.set(Some(DEADLINE.get().map_or(soon, |deadline| deadline.min(soon))));
                }
                let reply =
                    reply.filter(|_| !is_late()).ok_or_else(|| mlua::Error::runtime("stopped"))?;
                Ok((matches!(reply, Reply::Error(_)), convert::to_lua(lua, &reply, resp3)?))
            })?;
            self.runner.call((function, digest, seed, call, strings(keys)?, strings(argv)?))
        })?;
        convert::ToReply { resp3, room }.convert(&value, 0)
    }
}
