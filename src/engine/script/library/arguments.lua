-- Checks of arguments, with the errors that a function in C would give.
local helpers = ...

function helpers.fail(text)
  error('user_script:' .. (helpers.current_line() or 1) .. ': ' .. text, 0)
end

function helpers.refuse(name, place, why)
  helpers.fail('bad argument #' .. place .. " to '" .. name .. "' (" .. why .. ')')
end

function helpers.as_string(name, place, value)
  if type(value) == 'string' or type(value) == 'number' then return tostring(value) end
  helpers.refuse(name, place, 'string expected, got ' .. type(value))
end

function helpers.as_number(name, place, value)
  return tonumber(value) or helpers.refuse(name, place, 'number expected, got ' .. type(value))
end

-- What C would take for an int. A number beyond that range is refused, for C may wrap it around.
function helpers.as_integer(name, place, value, default)
  if value == nil and default then return default end
  local number = math.modf(helpers.as_number(name, place, value))
  return math.abs(number) < 2 ^ 31 and number or helpers.refuse(name, place, 'out of range')
end
