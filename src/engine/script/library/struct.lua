-- Redis's struct library.
local helpers, libraries = ...
local as_string, as_number, as_integer = helpers.as_string, helpers.as_number, helpers.as_integer
local fail, refuse, locate = helpers.fail, helpers.refuse, helpers.locate
local match, band = string.match, libraries.bit.band

local MAX_INTEGER_SIZE = 32

-- For each letter, the kind of its value and its size.
local LETTERS = {
  b = { 'i', 1 }, h = { 'i', 2 }, i = { 'i', 4 }, l = { 'i', 8 },
  B = { 'u', 1 }, H = { 'u', 2 }, I = { 'u', 4 }, L = { 'u', 8 }, T = { 'u', 8 },
  f = { 'f', 4 }, d = { 'f', 8 }, x = { 'x', 1 }, c = { 'c', 1 }, s = { 's', 0 },
}

-- Calls visit(kind, size, offset, padding, order) for each item of a format, and gives the offset
-- after the last. order turns bytes around if they are little-endian. visit gives the size it took.
local function walk(name, format, offset, visit)
  format = as_string(name, 1, format)
  local at, alignment, order = 1, 1, string.reverse
  while at <= #format do
    local letter = format:sub(at, at)
    local digits = match(letter, '[iIc!]') and match(format, '^%d*', at + 1) or ''
    at = at + 1 + #digits
    if letter == '<' or letter == '>' then
      order = letter == '<' and string.reverse or tostring
    elseif letter == '!' then
      alignment = tonumber(digits) or 8
      if math.frexp(alignment) ~= 0.5 then
        fail('alignment ' .. alignment .. ' is not a power of 2')
      end
    elseif letter ~= ' ' then
      local item = LETTERS[letter] or refuse(name, 1, "invalid format option '" .. letter .. "'")
      local kind, size = item[1], tonumber(digits) or item[2]
      if kind ~= 'c' and size > MAX_INTEGER_SIZE then
        fail('integral size ' .. size .. ' is larger than limit of ' .. MAX_INTEGER_SIZE)
      end
      local mask = (kind == 'c' or size == 0) and 0 or math.min(size, alignment) - 1
      local padding = band(mask + 1 - band(offset, mask), mask)
      offset = offset + padding + visit(kind, size, offset + padding, padding, order)
    end
  end
  return offset
end

local struct = {}

function struct.pack(format, ...)
  local values, place, parts = { ... }, 1, {}
  walk('pack', format, 0, function(kind, size, _, padding, order)
    local bytes = '\0'
    if kind ~= 'x' then place = place + 1 end
    if kind == 's' then
      bytes = as_string('pack', place, values[place - 1]) .. '\0'
    elseif kind == 'c' then
      bytes = as_string('pack', place, values[place - 1])
      if #bytes < size then refuse('pack', place + 1, 'string too short') end
      if size > 0 then bytes = bytes:sub(1, size) end
    elseif kind ~= 'x' then
      bytes = order(helpers.to_bytes(kind, size, as_number('pack', place, values[place - 1])))
    end
    parts[#parts + 1] = ('\0'):rep(padding) .. bytes
    return #bytes
  end)
  return table.concat(parts)
end

function struct.unpack(format, data, start)
  data, start = as_string('unpack', 2, data), as_integer('unpack', 3, start, 1)
  if start < 1 then refuse('unpack', 3, 'offset must be 1 or greater') end
  local values = {}
  local last = walk('unpack', format, start - 1, function(kind, size, offset, _, order)
    if kind == 'c' and size == 0 then
      size = math.modf(tonumber(values[#values]) or fail("format 'c0' needs a previous size"))
      values[#values] = nil
    end
    if not (size >= 0 and offset + size <= #data) then
      refuse('unpack', 2, 'data string too short')
    end
    if kind == 's' then
      size = (locate(data, '\0', offset) or fail('unfinished string in data')) - offset
    end
    local bytes = data:sub(offset + 1, offset + size)
    if kind == 'c' or kind == 's' then
      values[#values + 1] = bytes
    elseif kind ~= 'x' then
      values[#values + 1] = helpers.from_bytes(kind, order(bytes))
    end
    return kind == 's' and size + 1 or size
  end)
  values[#values + 1] = last + 1
  return unpack(values)
end

function struct.size(format)
  return walk('size', format, 0, function(kind, size)
    if kind == 's' then refuse('size', 1, "option 's' has no fixed size") end
    if kind == 'c' and size == 0 then refuse('size', 1, "option 'c0' has no fixed size") end
    return size
  end)
end

libraries.struct = struct
