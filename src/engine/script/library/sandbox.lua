-- What scripts see, and the function that runs one.
local helpers, libraries = ...

local RANDOM_MODULUS = 2147483647

-- The state of the running script.
local send, resp3, seed

-- Scripts see every shared table through an empty one, which is emptied again for each run.
local views = {}
local function read_only(shared)
  local function refuse() error('Attempt to modify a readonly table', 2) end
  local view = setmetatable({}, { __index = shared, __newindex = refuse, __metatable = false })
  views[#views + 1] = view
  return view
end

-- A limit, or a stop that comes from Rust. No script may catch one.
local function is_fatal(failure)
  return type(failure) == 'userdata'
    or type(failure) == 'string' and failure:sub(-17) == 'not enough memory'
end

local function caught(succeeded, ...)
  if succeeded then return true, ... end
  local failure = ...
  if is_fatal(failure) then error(failure, 0) end
  return false, type(failure) == 'table' and rawget(failure, 'err') or failure
end

-- The handler runs after the stack has unwound, where the time limit still holds.
local function handled(handler, succeeded, ...)
  if succeeded then return true, ... end
  return false, (handler(...))
end

local resume = coroutine.resume
string.dump, string.gfind = nil, nil
getmetatable('').__metatable = false
coroutine.resume = function(...) return caught(resume(...)) end

function math.randomseed(number) seed = math.floor(number) % (RANDOM_MODULUS - 1) + 1 end

function math.random(low, high)
  seed = seed * 48271 % RANDOM_MODULUS
  local fraction = seed / RANDOM_MODULUS
  if not low then return fraction end
  if not high then low, high = 1, low end
  if high - low < 0 then error("bad argument to 'random' (interval is empty)", 2) end
  return math.floor(low + fraction * (high - low + 1))
end

local function nothing() end

local redis = {
  LOG_DEBUG = 0, LOG_VERBOSE = 1, LOG_NOTICE = 2, LOG_WARNING = 3,
  REPL_NONE = 0, REPL_AOF = 1, REPL_SLAVE = 2, REPL_REPLICA = 2, REPL_ALL = 3,
  REDIS_VERSION = '7.0.15', REDIS_VERSION_NUM = 0x0007000f,
  -- A script's messages may hold sessions, which never go to the log.
  log = nothing,
  set_repl = nothing,
  replicate_commands = function() return true end,
}

function redis.call(...)
  local failed, reply = send(resp3, ...)
  if failed then error(reply) end
  return reply
end

function redis.pcall(...)
  local _, reply = send(resp3, ...)
  return reply
end

function redis.sha1hex(...)
  if select('#', ...) ~= 1 then error({ err = 'ERR wrong number of arguments' }) end
  local text = ...
  return helpers.sha1((type(text) == 'string' or type(text) == 'number') and text or '')
end

function redis.setresp(version)
  if version ~= 2 and version ~= 3 then error({ err = 'ERR RESP version must be 2 or 3.' }) end
  resp3 = version == 3
end

local BAD_REPLY = 'ERR wrong number or type of arguments'

function redis.status_reply(text)
  return type(text) == 'string' and { ok = text } or { err = BAD_REPLY }
end

function redis.error_reply(text)
  if type(text) ~= 'string' then return { err = BAD_REPLY } end
  text = text:gsub('^%-', '')
  return { err = text:find(' ', 1, true) and text or 'ERR ' .. text }
end

local globals = {
  pcall = function(...) return caught(pcall(...)) end,
  xpcall = function(body, handler) return handled(handler, caught(pcall(body))) end,
  collectgarbage = function(what) return collectgarbage(what == 'count' and what or 'step') end,
}
for name in ([[
  _VERSION assert error gcinfo getmetatable ipairs next pairs rawequal rawget rawset select
  setmetatable tonumber tostring type unpack
]]):gmatch('%S+') do
  globals[name] = _G[name]
end
libraries.redis, libraries.server = redis, redis
for name in ('coroutine math string table'):gmatch('%S+') do libraries[name] = _G[name] end
for name, library in pairs(libraries) do globals[name] = read_only(library) end
globals._G = read_only(globals)
setmetatable(globals, {
  __index = function(_, name)
    error("Script attempted to access nonexistent global variable '" .. tostring(name) .. "'", 2)
  end,
})

local function run(script, digest, first_seed, call, keys, argv)
  for _, view in ipairs(views) do
    for key in next, view do rawset(view, key, nil) end
  end
  send, resp3, seed = call, false, first_seed + 1
  helpers.forget_substitutions()
  globals.KEYS, globals.ARGV = keys, argv
  local line
  local succeeded, result = xpcall(script, function(failure)
    line = not is_fatal(failure) and helpers.current_line()
    return failure
  end)
  if succeeded then return result, resp3 end
  if is_fatal(result) then error(result, 0) end
  local text = type(result) ~= 'table' and 'ERR ' .. tostring(result) or rawget(result, 'err')
  text = type(text) == 'string' and text or 'ERR unknown error'
  return { err = text .. ' script: ' .. digest .. ', on @user_script:' .. (line or 1) .. '.' }, false
end

return globals._G, run
