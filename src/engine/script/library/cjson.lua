-- JSON as Redis's cjson writes it. Reading is done in Rust.
local helpers, libraries = ...
local null, gsub = helpers.null(), string.gsub

local MAX_DEPTH = 1000

local escapes = {
  ['"'] = '\\"', ['\\'] = '\\\\', ['/'] = '\\/', ['\127'] = '\\u007f',
  ['\b'] = '\\b', ['\f'] = '\\f', ['\n'] = '\\n', ['\r'] = '\\r', ['\t'] = '\\t',
}
for code = 0, 31 do
  local character = string.char(code)
  escapes[character] = escapes[character] or string.format('\\u%04x', code)
end

local function refuse(value, why)
  error('Cannot serialise ' .. type(value) .. ': ' .. why, 0)
end

-- The length of a table whose keys are all indexes, or 0.
local function array_length(value)
  local length, count = 0, 0
  for key in next, value do
    if type(key) ~= 'number' or key < 1 or key % 1 ~= 0 then return 0 end
    length, count = math.max(length, key), count + 1
  end
  if length > 10 and length > 2 * count then refuse(value, 'excessively sparse array') end
  return length
end

local function encode(value, depth)
  local kind = type(value)
  if value == nil or value == null then
    return 'null'
  elseif kind == 'string' then
    return '"' .. gsub(value, '[%c"\\/]', escapes) .. '"'
  elseif kind == 'number' and value - value ~= 0 then
    refuse(value, 'must not be NaN or Inf')
  elseif kind == 'number' or kind == 'boolean' then
    return tostring(value)
  elseif kind ~= 'table' then
    refuse(value, 'type not supported')
  elseif depth > MAX_DEPTH then
    error('Cannot serialise, excessive nesting (' .. depth .. ')', 0)
  end
  local parts, length = {}, array_length(value)
  if length > 0 then
    for index = 1, length do parts[index] = encode(rawget(value, index), depth + 1) end
    return '[' .. table.concat(parts, ',') .. ']'
  end
  for key, item in next, value do
    if type(key) ~= 'string' and type(key) ~= 'number' then
      refuse(key, 'table key must be a number or string')
    end
    parts[#parts + 1] = encode(tostring(key)) .. ':' .. encode(item, depth + 1)
  end
  return '{' .. table.concat(parts, ',') .. '}'
end

local function decode(text)
  local value, complaint = helpers.parse_json(helpers.as_string('decode', 1, text))
  if complaint then helpers.fail(complaint) end
  return value
end

libraries.cjson = {
  null = null,
  decode = decode,
  encode = function(value) return encode(value, 1) end,
}
