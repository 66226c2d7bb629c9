//! What scripts can call. Most is written in Lua, where the limits on time and memory hold.

mod json;
mod numbers;
mod patterns;

use mlua::{Function, Lua, LuaString, Result, Table, Value};

use super::{digest, machine::SOURCE};

/// In the order of loading. Each gets a table of helpers, and one of the libraries for scripts.
const CHUNKS: [(&str, &str); 5] = [
    ("=arguments", include_str!("arguments.lua")),
    ("=cjson", include_str!("cjson.lua")),
    ("=cmsgpack", include_str!("cmsgpack.lua")),
    ("=struct", include_str!("struct.lua")),
    ("=bounds", include_str!("bounds.lua")),
];

/// Builds the sandbox, and gives its globals and the function that runs a script in it.
pub fn install(lua: &Lua) -> Result<(Table, Function)> {
    let (helpers, libraries) = (helpers(lua)?, lua.create_table()?);
    libraries.set("bit", numbers::bit(lua)?)?;
    for (name, code) in CHUNKS {
        lua.load(code).set_name(name).call::<()>((&helpers, &libraries))?;
    }
    lua.load(include_str!("sandbox.lua")).set_name("=sandbox").call((helpers, libraries))
}

/// The helpers that are written in Rust. An error from one of these ends the script.
fn helpers(lua: &Lua) -> Result<Table> {
    let rehearse = |_: &Lua, (text, pattern, at, most): (LuaString, LuaString, f64, f64)| {
        patterns::rehearse(&text.as_bytes(), &pattern.as_bytes(), at as usize, most as usize)
            .ok_or_else(|| mlua::Error::runtime("late"))
    };
    let locate = |_: &Lua, (text, wanted, at): (LuaString, LuaString, f64)| {
        let (text, at) = (text.as_bytes(), at as usize);
        let found = memchr::memmem::find(text.get(at..).unwrap_or_default(), &wanted.as_bytes());
        Ok(found.map(|found| at + found))
    };
    lua.create_table_from([
        ("parse_json", lua.create_function(json::parse)?),
        ("rehearse", lua.create_function(rehearse)?),
        ("locate", lua.create_function(locate)?),
        ("to_bytes", lua.create_function(numbers::to_bytes)?),
        ("from_bytes", lua.create_function(numbers::from_bytes)?),
        ("sha1", lua.create_function(|_, text: LuaString| Ok(digest(&text.as_bytes())))?),
        ("current_line", lua.create_function(|lua, ()| Ok(current_line(lua)))?),
        ("null", lua.create_function(|_, ()| Ok(Value::NULL))?),
    ])
}

/// The line that the script has reached, unless a tail call has taken its frame.
fn current_line(lua: &Lua) -> Option<usize> {
    let in_script = |frame: &mlua::debug::Debug| {
        frame.current_line().filter(|_| frame.source().source.as_deref() == Some(SOURCE))
    };
    (1..16).map_while(|level| lua.inspect_stack(level, in_script)).flatten().next()
}
