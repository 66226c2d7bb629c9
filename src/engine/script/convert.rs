//! Replies as Lua values, and Lua values as replies and arguments.

use bytes::Bytes;
use mlua::{IntoLua, Lua, MultiValue, Result, Table, Value};

use crate::protocol::{Reply, format_double};

const MAX_DEPTH: usize = 100;

/// The words of `redis.call`, or what is wrong with them.
pub fn arguments(values: &MultiValue) -> std::result::Result<Vec<Vec<u8>>, &'static str> {
    if values.is_empty() {
        return Err("ERR Please specify at least one argument for this redis lib call");
    }
    let word = |value: &Value| match value {
        Value::String(text) => Some(text.as_bytes().to_vec()),
        other => number(other).map(|number| format_double(number).into_bytes()),
    };
    let words = values.iter().map(word).collect::<Option<_>>();
    words.ok_or("ERR Lua redis lib command arguments must be strings or integers")
}

/// The bytes of the strings among these values. One string may be named thousands of times.
pub fn size(values: &MultiValue) -> usize {
    values.iter().filter_map(Value::as_string).map(|text| text.as_bytes().len()).sum()
}

fn number(value: &Value) -> Option<f64> {
    match *value {
        Value::Integer(number) => Some(number as f64),
        Value::Number(number) => Some(number),
        _ => None,
    }
}

pub fn to_lua(lua: &Lua, reply: &Reply, resp3: bool) -> Result<Value> {
    let string = |bytes: &[u8]| lua.create_string(bytes).map(Value::String);
    let tagged = |tag: &str, value: Value| lua.create_table_from([(tag, value)]).map(Value::Table);
    let convert = |reply: &Reply| to_lua(lua, reply, resp3);
    let table = |pairs: &mut dyn Iterator<Item = (Result<Value>, Result<Value>)>| {
        let table = lua.create_table()?;
        for (key, value) in pairs {
            table.raw_set(key?, value?)?;
        }
        Ok(Value::Table(table))
    };
    let sequence = |items: &mut dyn Iterator<Item = Result<Value>>| {
        table(&mut (1..).map(|index| Ok(Value::Integer(index))).zip(items))
    };
    match reply {
        Reply::Status(text) => tagged("ok", string(text)?),
        Reply::Error(text) => tagged("err", string(text)?),
        Reply::Integer(number) => Ok(Value::Number(*number as f64)),
        Reply::Bulk(bytes) | Reply::Verbatim(bytes) | Reply::BigNumber(bytes) => string(bytes),
        Reply::Double(number) if resp3 => tagged("double", Value::Number(*number)),
        Reply::Double(number) => format_double(*number).into_lua(lua),
        Reply::Boolean(truth) => Ok(Value::Boolean(*truth)),
        Reply::Nil | Reply::NilArray => Ok(if resp3 { Value::Nil } else { Value::Boolean(false) }),
        Reply::Set(items) if resp3 => tagged(
            "set",
            table(&mut items.iter().map(|item| (convert(item), Ok(Value::Boolean(true)))))?,
        ),
        Reply::Map(pairs) if resp3 => tagged(
            "map",
            table(&mut pairs.iter().map(|(key, value)| (convert(key), convert(value))))?,
        ),
        Reply::Pairs(pairs) if resp3 => {
            sequence(&mut pairs.iter().map(|(a, b)| sequence(&mut [a, b].into_iter().map(convert))))
        }
        Reply::Map(pairs) | Reply::Pairs(pairs) => {
            sequence(&mut pairs.iter().flat_map(|(a, b)| [a, b]).map(convert))
        }
        Reply::Array(items) | Reply::Set(items) | Reply::Push(items) => {
            sequence(&mut items.iter().map(convert))
        }
    }
}

/// Turns what a script returns into a reply. A table may contain itself, so the size is bounded.
pub struct ToReply {
    pub resp3: bool,
    pub room: usize,
}

impl ToReply {
    pub fn convert(&mut self, value: &Value, depth: usize) -> Result<Reply> {
        self.spend(4 * size_of::<Reply>())?;
        Ok(match value {
            Value::String(_) => self.text(value)?.map_or(Reply::Nil, Reply::Bulk),
            Value::Boolean(truth) if self.resp3 => Reply::Boolean(*truth),
            Value::Boolean(true) => Reply::Integer(1),
            Value::Table(_) if depth == MAX_DEPTH => {
                return Err(mlua::Error::runtime("reached lua stack limit"));
            }
            Value::Table(table) => self.table(table, depth + 1)?,
            other => number(other).map_or(Reply::Nil, |number| Reply::Integer(number as i64)),
        })
    }

    fn spend(&mut self, size: usize) -> Result<()> {
        let room = self.room.checked_sub(size);
        self.room = room.ok_or_else(|| mlua::Error::MemoryError(String::new()))?;
        Ok(())
    }

    fn text(&mut self, value: &Value) -> Result<Option<Bytes>> {
        let Value::String(text) = value else { return Ok(None) };
        self.spend(text.as_bytes().len())?;
        Ok(Some(Bytes::copy_from_slice(&text.as_bytes())))
    }

    fn table(&mut self, table: &Table, depth: usize) -> Result<Reply> {
        let lines: [(_, fn(_) -> _); 3] =
            [("err", Reply::Error), ("ok", Reply::Status), ("big_number", Reply::BigNumber)];
        for (tag, reply) in lines {
            if let Some(text) = self.text(&table.raw_get(tag)?)? {
                return Ok(reply(text));
            }
        }
        if let Some(number) = number(&table.raw_get("double")?) {
            return Ok(Reply::Double(number));
        }
        if let Value::Table(verbatim) = table.raw_get("verbatim_string")?
            && let Some(text) = self.text(&verbatim.raw_get("string")?)?
        {
            return Ok(Reply::Verbatim(text));
        }
        let mut convert = |value: &Value| self.convert(value, depth);
        if let Value::Table(map) = table.raw_get("map")? {
            let pairs = map
                .pairs()
                .map(|pair| pair.and_then(|(key, value)| Ok((convert(&key)?, convert(&value)?))));
            return pairs.collect::<Result<_>>().map(Reply::Map);
        }
        if let Value::Table(set) = table.raw_get("set")? {
            let members = set.pairs::<Value, Value>().map(|pair| convert(&pair?.0));
            return members.collect::<Result<_>>().map(Reply::Set);
        }
        table.sequence_values().map(|item| convert(&item?)).collect::<Result<_>>().map(Reply::Array)
    }
}
