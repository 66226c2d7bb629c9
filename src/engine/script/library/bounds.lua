-- No hook runs while Lua is in one of its functions in C, so each must end soon by itself.
local helpers = ...
local as_string, as_number, as_integer = helpers.as_string, helpers.as_number, helpers.as_integer
local fail, locate = helpers.fail, helpers.locate

-- Matching recurses on the C stack, once for each item of a pattern.
local MAX_PATTERN = 1000
-- Each gsub that is under way holds a large buffer on the C stack.
local MAX_SUBSTITUTIONS = 16
local MAX_UNPACKED = 8000
local MAX_STEPS = 2 ^ 26

local find, match, gmatch, gsub = string.find, string.match, string.gmatch, string.gsub

local function rehearse(text, pattern, skipped, most)
  if #pattern > MAX_PATTERN then fail('pattern too complex') end
  return helpers.rehearse(text, pattern, skipped, most)
end

local function subjects(name, text, pattern)
  return as_string(name, 1, text), as_string(name, 2, pattern)
end

-- How many bytes come before the place at which a search starts.
local function skipped_by(name, text, start)
  start = start == nil and 1 or math.modf(as_number(name, 3, start))
  if start < 0 then start = start + #text + 1 end
  return start > 0 and math.min(start - 1, #text) or 0
end

function string.find(text, pattern, start, plain)
  text, pattern = subjects('find', text, pattern)
  local skipped = skipped_by('find', text, start)
  if plain or (match(pattern, '[%z%^$*+?.([%%-]') or '\0') == '\0' then
    local before = locate(text, pattern, skipped)
    if before then return before + 1, before + #pattern end
    return nil
  end
  rehearse(text, pattern, skipped, 1)
  return find(text, pattern, skipped + 1)
end

function string.match(text, pattern, start)
  text, pattern = subjects('match', text, pattern)
  local skipped = skipped_by('match', text, start)
  rehearse(text, pattern, skipped, 1)
  return match(text, pattern, skipped + 1)
end

function string.gmatch(text, pattern)
  text, pattern = subjects('gmatch', text, pattern)
  -- Here a caret is no anchor.
  rehearse(text, gsub(pattern, '^^', '%%^'), 0, math.huge)
  return gmatch(text, pattern)
end

local substitutions = 0

function string.gsub(text, pattern, replacement, most)
  text, pattern = subjects('gsub', text, pattern)
  most = as_integer('gsub', 4, most, #text + 1)
  local count = rehearse(text, pattern, 0, most)
  if type(replacement) == 'string' then
    if count * #replacement > MAX_STEPS then fail('too many substitutions') end
    return gsub(text, pattern, replacement, most)
  end
  if substitutions >= MAX_SUBSTITUTIONS then fail('too many nested substitutions') end
  substitutions = substitutions + 1
  local succeeded, result = pcall(gsub, text, pattern, replacement, most)
  substitutions = substitutions - 1
  if not succeeded then error(result, 0) end
  return result, count
end

-- A limit can end a script between the two counts above.
function helpers.forget_substitutions() substitutions = 0 end

local rep = string.rep
function string.rep(text, count) return text == '' and '' or rep(text, count) end

-- These move every element from the place to the end, even those that are not there.
for name, arity in pairs({ insert = 2, remove = 1 }) do
  local shift = table[name]
  table[name] = function(list, ...)
    if select('#', ...) >= arity and type(list) == 'table'
      and #list - as_integer(name, 2, (...), #list) > MAX_STEPS / 16 then
      helpers.refuse(name, 2, 'too many elements to move')
    end
    return shift(list, ...)
  end
end

local sort = table.sort
local function ascending(first, second) return first < second end
function table.sort(list, order) return sort(list, order or ascending) end

local spread = unpack
function unpack(list, first, last)
  first, last = as_integer('unpack', 2, first, 1), as_integer('unpack', 3, last, #list)
  if last - first >= MAX_UNPACKED then fail('too many results to unpack') end
  return spread(list, first, last)
end
