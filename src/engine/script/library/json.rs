//! JSON read straight into Lua values, so that the script's limit on memory holds.

use std::fmt;

use mlua::{IntoLua, Lua, LuaString, Value};
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// The value, or else a complaint for the script to raise.
pub fn parse(lua: &Lua, text: LuaString) -> mlua::Result<(Value, Option<String>)> {
    let text = text.as_bytes();
    let mut reader = serde_json::Deserializer::from_slice(&text);
    match Builder(lua).deserialize(&mut reader).and_then(|value| reader.end().and(Ok(value))) {
        Ok(value) => Ok((value, None)),
        // Only the builder rejects well-formed data, and only for want of memory.
        Err(cause) if cause.is_data() => Err(mlua::Error::MemoryError(cause.to_string())),
        Err(cause) => Ok((Value::Nil, Some(cause.to_string()))),
    }
}

#[derive(Clone, Copy)]
struct Builder<'a>(&'a Lua);

impl<'de> DeserializeSeed<'de> for Builder<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Builder<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::NULL)
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Value, E> {
        Ok(Value::Boolean(truth))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(Value::Number(number as f64))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(Value::Number(number as f64))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(Value::Number(number))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        text.into_lua(self.0).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let table = self.0.create_table().map_err(Error::custom)?;
        while let Some(item) = items.next_element_seed(self)? {
            table.raw_push(item).map_err(Error::custom)?;
        }
        Ok(Value::Table(table))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let table = self.0.create_table().map_err(Error::custom)?;
        while let Some((key, value)) = entries.next_entry_seed(self, self)? {
            table.raw_set(key, value).map_err(Error::custom)?;
        }
        Ok(Value::Table(table))
    }
}
