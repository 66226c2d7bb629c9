//! Numbers as bits and bytes, which Lua 5.1 cannot do itself.

use mlua::{Lua, LuaString, Result, Table, Variadic};

/// A number's bytes, the highest first. The kinds are `f` for a float, `i` for a signed integer and
/// `u` for an unsigned one.
pub fn to_bytes(lua: &Lua, (kind, size, number): (char, usize, f64)) -> Result<LuaString> {
    let bits: u64 = match kind {
        'f' if size == 4 => (number as f32).to_bits().into(),
        'f' => number.to_bits(),
        _ => number as i128 as u64,
    };
    let byte = |place: usize| bits.to_le_bytes().get(place).copied().unwrap_or(0);
    lua.create_string((0..size).rev().map(byte).collect::<Vec<_>>())
}

/// The inverse of [`to_bytes`].
pub fn from_bytes(_: &Lua, (kind, bytes): (char, LuaString)) -> Result<f64> {
    let bytes = bytes.as_bytes();
    let is_negative = kind == 'i' && bytes.first().is_some_and(|&byte| byte >= 0x80);
    let sign = if is_negative { u64::MAX } else { 0 };
    let bits = bytes.iter().fold(sign, |bits, &byte| bits << 8 | u64::from(byte));
    Ok(match kind {
        'f' if bytes.len() == 4 => f32::from_bits(bits as u32).into(),
        'f' => f64::from_bits(bits),
        'i' => bits.cast_signed() as f64,
        _ => bits as f64,
    })
}

/// Operations on the lowest 32 bits of numbers.
pub fn bit(lua: &Lua) -> Result<Table> {
    type Operation = fn(i32, i32) -> i32;
    let bits = |number: f64| number.round_ties_even() as i64 as i32;
    let operations: [(&str, Operation); 9] = [
        ("tobit", |a, _| a),
        ("band", |a, b| a & b),
        ("bor", |a, b| a | b),
        ("bxor", |a, b| a ^ b),
        ("lshift", |a, b| a.wrapping_shl(b as u32)),
        ("rshift", |a, b| (a as u32).wrapping_shr(b as u32) as i32),
        ("arshift", |a, b| a.wrapping_shr(b as u32)),
        ("rol", |a, b| a.rotate_left(b as u32)),
        ("ror", |a, b| a.rotate_right(b as u32)),
    ];
    let table = lua.create_table()?;
    for (name, operation) in operations {
        let function = move |_: &Lua, (first, rest): (f64, Variadic<f64>)| {
            Ok(rest.into_iter().map(bits).fold(bits(first), operation))
        };
        table.set(name, lua.create_function(function)?)?;
    }
    table.set("bnot", lua.create_function(move |_, number| Ok(!bits(number)))?)?;
    table.set("bswap", lua.create_function(move |_, number| Ok(bits(number).swap_bytes()))?)?;
    let hex = move |_: &Lua, (number, digits): (f64, Option<f64>)| {
        let (text, digits) = (format!("{:08x}", bits(number)), digits.map_or(8, bits));
        let text = &text[8 - digits.unsigned_abs().min(8) as usize..];
        Ok(if digits < 0 { text.to_uppercase() } else { text.to_owned() })
    };
    table.set("tohex", lua.create_function(hex)?)?;
    Ok(table)
}
