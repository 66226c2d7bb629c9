-- A heartbeat, and with it a claim: the sole right to write the next copy.
-- ARGV[1] is the request as JSON; the rest are keys, each behind its database number.
local ask = cjson.decode(ARGV[1])
ask.beat.token = ask.token
local call = redis.call
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local members, listed = {}, call('HGETALL', '__respite:{0}members')
for i = 1, #listed, 2 do
  members[listed[i]] = cjson.decode(listed[i + 1])
end
local function is_alive(member)
  return member.at + member.lease > now and not member.gone
end

local store = call('GET', '__respite:{0}store')
if ask.store ~= '' and store ~= ask.store then
  for id, member in pairs(members) do
    if store and id ~= ask.id and is_alive(member) then
      return redis.error_reply('OTHERSTORE another store is alive')
    end
  end
  call('SET', '__respite:{0}store', ask.store)
  call('DEL', '__respite:{0}marker', '__respite:{0}members', '__respite:{0}claim')
  members = {}
end

local own = members[ask.id]
if own and own.process == ask.beat.process and own.count > ask.beat.count then
  return redis.error_reply('ERR this heartbeat was held up')
end
ask.beat.at = now
call('HSET', '__respite:{0}members', ask.id, cjson.encode(ask.beat))

local roster = {}
for id, member in pairs(members) do
  if id ~= ask.id then
    if ask.live and not ask.live[id] and member.at + member.lease <= now then
      call('HDEL', '__respite:{0}members', id)
      call('HDEL', '__respite:{0}claim', 'ousted ' .. id)
    else
      local agrees = member.gone or member.agreed[ask.id]
      roster[#roster + 1] = { id, member.loose and 1 or 0, agrees and 1 or 0 }
    end
  end
end

local claim = call('HMGET', '__respite:{0}claim', 'token', 'id', 'tied', 'until', 'ousted ' .. ask.id, 'locked')
if claim[1] and claim[1] ~= ask.token and claim[2] == ask.id then
  -- Left by a turn that failed.
  call('HDEL', '__respite:{0}claim', 'token')
  call('DEL', '__respite:{0}fenced')
  claim[1] = false
end
if ask.take and claim[1] ~= ask.token then
  local holder = members[claim[2]]
  local renewed = holder and holder.token == claim[1] and is_alive(holder)
  -- Who holds the database's lock need not wait for another who held it before. One that was frozen
  -- only thinks that it holds the lock, and its counter says nothing of later commits.
  local is_later = ask.counter and ask.locked >= (tonumber(claim[6]) or 0)
  local free = not claim[1] or (tonumber(claim[4]) <= now and not renewed)
    or (is_later and claim[3] == '1')
  local waiter = call('GET', '__respite:{0}waiter')
  if not free or (waiter and waiter ~= ask.id) then
    call('SET', '__respite:{0}waiter', ask.id, 'NX', 'PX', 50)
    return redis.error_reply('TAKEN another instance has the claim')
  end
  if waiter then call('DEL', '__respite:{0}waiter') end
  if claim[1] then
    call('DEL', '__respite:{0}fenced')
    if is_later then call('HSET', '__respite:{0}claim', 'ousted ' .. claim[2], claim[1] .. ' ' .. ask.counter) end
  end
  call('HSET', '__respite:{0}claim', 'token', ask.token, 'id', ask.id,
    'tied', ask.counter and 1 or 0, 'locked', ask.locked, 'until', now + ask.beat.lease)
end

local marker, intact, selected = call('GET', '__respite:{0}marker'), 1, 0
local function use(db)
  if db ~= selected then call('SELECT', db) end
  selected = db
end
for _, db in ipairs(marker and not ask.sharded and cjson.decode(marker).databases or {}) do
  use(db)
  intact = math.min(intact, call('EXISTS', '__respite:ready'))
end

local remnant = false
for db = 1, (marker or ask.sharded) and 0 or 15 do
  if redis.pcall('SELECT', db).err then break end
  remnant, selected = remnant or call('GET', '__respite:ready'), db
end

local glances = {}
for i = 2, ask.sharded and 0 or #ARGV do
  use(ARGV[i]:byte(1))
  glances[i - 1] = glance(ARGV[i]:sub(2))
  -- This turn may yet save a key that is about to expire, so readers must wait for it.
  local left = glances[i - 1][3] - now
  if left > -now and left < ask.dying and (call('GET', '__respite:ready') or 'no'):match('^%d') then
    call('SET', '__respite:ready', 'no:0')
  end
end
use(0)

local notes = call('ZCARD', '__respite:{0}notes')
local function add(command, key)
  local found = #ARGV > 1 and call('EXISTS', key) == 1 and call(command, key, unpack(ARGV, 2))
  return found or {}
end
local noted, touched = add('ZMSCORE', '__respite:{0}notes'), add('ZMSCORE', '__respite:{0}touched')
local deadlines = add('HMGET', '__respite:{0}deadlines')
if ask.fence and #ARGV > 1 then call('SADD', '__respite:{0}fenced', unpack(ARGV, 2)) end

local due, pending = call('ZRANGE', '__respite:{0}due', 0, 0, 'WITHSCORES'), {}
if ask.pending then
  for i, key in ipairs({ 'notes', 'touched', 'due' }) do
    local up_to = (key == 'notes' or key == 'touched' and ask.is_last) and '+inf' or ask.pending.now
    pending[i] = call('ZRANGEBYSCORE', '__respite:{0}' .. key, '-inf', up_to, 'LIMIT', 0, ask.pending.limits[i])
  end
end

local overdue = call('ZCOUNT', '__respite:{0}touched', '-inf', ask.overdue)

return { now, remnant, marker, intact, roster, claim[5], notes, due[2] or false, overdue, pending,
  glances, noted, touched, deadlines }
