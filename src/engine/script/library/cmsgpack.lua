-- MessagePack as Redis's cmsgpack reads and writes it: without binary or extension types.
local helpers, libraries = ...
local to_bytes, from_bytes, fail = helpers.to_bytes, helpers.from_bytes, helpers.fail
local char = string.char

-- A table below this depth is written as nil.
local MAX_DEPTH = 16

-- For each family, the range of first bytes that hold a small count themselves, and the first
-- bytes that are followed by 1, 2, 4 or 8 more.
local FAMILIES = {
  unsigned = { kind = 'u', small = { 0x00, 0x7f }, [1] = 0xcc, [2] = 0xcd, [4] = 0xce, [8] = 0xcf },
  signed = { kind = 'i', [1] = 0xd0, [2] = 0xd1, [4] = 0xd2, [8] = 0xd3 },
  float = { kind = 'f', [4] = 0xca, [8] = 0xcb },
  string = { kind = 'u', small = { 0xa0, 0xbf }, [1] = 0xd9, [2] = 0xda, [4] = 0xdb },
  array = { kind = 'u', small = { 0x90, 0x9f }, [2] = 0xdc, [4] = 0xdd },
  map = { kind = 'u', small = { 0x80, 0x8f }, [2] = 0xde, [4] = 0xdf },
}
local SIZES = { 1, 2, 4, 8 }
local NIL, FALSE, TRUE, NEGATIVE = 0xc0, 0xc2, 0xc3, 0xe0

local function fits(kind, size, number)
  if kind == 'f' then return from_bytes(kind, to_bytes(kind, size, number)) == number end
  return number < 256 ^ size and number >= -256 ^ size / 2
end

-- The shortest form of a number in a family.
local function header(name, number)
  local family = FAMILIES[name]
  local small = family.small
  if small and number <= small[2] - small[1] then return char(small[1] + number) end
  for _, size in ipairs(SIZES) do
    if family[size] and (size == 8 or fits(family.kind, size, number)) then
      return char(family[size]) .. to_bytes(family.kind, size, number)
    end
  end
end

local function encode_number(number)
  if not (number % 1 == 0 and number >= -2 ^ 63 and number < 2 ^ 63) then
    return header('float', number)
  end
  if number >= 0 then return header('unsigned', number) end
  return number >= NEGATIVE - 256 and char(number + 256) or header('signed', number)
end

local function encode(value, depth)
  local kind = type(value)
  if kind == 'string' then return header('string', #value) .. value end
  if kind == 'number' then return encode_number(value) end
  if kind == 'boolean' then return char(value and TRUE or FALSE) end
  if kind ~= 'table' or depth == MAX_DEPTH then return char(NIL) end
  local count, indexed, parts = 0, 0, {}
  for _ in next, value do
    count = count + 1
    if rawget(value, count) ~= nil then indexed = indexed + 1 end
  end
  if indexed == count then
    for index = 1, count do parts[index] = encode(value[index], depth + 1) end
    return header('array', count) .. table.concat(parts)
  end
  for key, item in next, value do
    parts[#parts + 1] = encode(key, depth + 1) .. encode(item, depth + 1)
  end
  return header('map', count) .. table.concat(parts)
end

-- For each first byte, its family, and either its number or how many bytes hold that.
local MEANINGS = {}
for name, family in pairs(FAMILIES) do
  for _, size in ipairs(SIZES) do
    if family[size] then MEANINGS[family[size]] = { name, size = size } end
  end
  local small = family.small or { 1, 0 }
  for first = small[1], small[2] do MEANINGS[first] = { name, number = first - small[1] } end
end
for first = NEGATIVE, 0xff do MEANINGS[first] = { 'signed', number = first - 256 } end

local function take(data, offset, size)
  if offset + size > #data then fail('Missing bytes in input.') end
  return data:sub(offset + 1, offset + size), offset + size
end

-- The value at an offset, and the offset after it.
local function decode(data, offset)
  local first = take(data, offset, 1):byte()
  offset = offset + 1
  if first == NIL then return nil, offset end
  if first == FALSE or first == TRUE then return first == TRUE, offset end
  local meaning = MEANINGS[first] or fail('Bad data format in input.')
  local name, number = meaning[1], meaning.number
  if not number then
    local bytes = take(data, offset, meaning.size)
    -- Redis reads 64 bits as signed, whatever the first byte says.
    local kind = first == FAMILIES.unsigned[8] and 'i' or FAMILIES[name].kind
    number, offset = from_bytes(kind, bytes), offset + meaning.size
  end
  if name == 'string' then return take(data, offset, number) end
  if name ~= 'array' and name ~= 'map' then return number, offset end
  local items = {}
  for index = 1, number do
    local key = index
    if name == 'map' then key, offset = decode(data, offset) end
    items[key], offset = decode(data, offset)
  end
  return items, offset
end

-- Up to limit values, after the offset of the next, which is -1 at the end.
local function decode_some(name, data, limit, offset)
  data = helpers.as_string(name, 1, data)
  if limit < 0 or offset < 0 then
    fail('Invalid request to unpack with offset of ' .. offset .. ' and limit of ' .. #data .. '.')
  elseif offset > #data then
    fail('Start offset ' .. offset .. ' greater than input length ' .. #data .. '.')
  end
  local values, count, is_all = {}, 0, limit == 0 and offset == 0
  while offset < #data and (is_all or count < limit) do
    count = count + 1
    values[count], offset = decode(data, offset)
  end
  values[0] = offset == #data and -1 or offset
  return unpack(values, is_all and 1 or 0, count)
end

local cmsgpack = {}

function cmsgpack.pack(...)
  local values, count = { ... }, select('#', ...)
  if count == 0 then helpers.refuse('pack', 0, 'MessagePack pack needs input.') end
  for index = 1, count do values[index] = encode(values[index], 0) end
  return table.concat(values)
end

function cmsgpack.unpack(data) return decode_some('unpack', data, 0, 0) end

function cmsgpack.unpack_one(data, offset)
  return decode_some('unpack_one', data, 1, helpers.as_integer('unpack_one', 2, offset, 0))
end

function cmsgpack.unpack_limit(data, limit, offset)
  local name, as_integer = 'unpack_limit', helpers.as_integer
  return decode_some(name, data, as_integer(name, 2, limit), as_integer(name, 3, offset, 0))
end

libraries.cmsgpack = cmsgpack
