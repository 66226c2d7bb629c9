-- A touch, noted for the writer. Refused unless it changes only what already exists.
-- ARGV: epoch, least stamp, database, when to save it, least time to live, pipeline;
-- then a lifetime, or a field and value.
local call, key = redis.call, KEYS[1]
local epoch, stamp = (call('GET', '__respite:ready') or ''):match('^(%d+):(%d+)')
local left = call('PTTL', key)
local possible = epoch == ARGV[1] and tonumber(stamp) >= tonumber(ARGV[2]) and left ~= -2
if ARGV[8] then
  possible = possible and (left == -1 or left > tonumber(ARGV[5]))
    and redis.pcall('HEXISTS', key, ARGV[7]) == 1
else
  possible = possible and left > tonumber(ARGV[5]) and left <= tonumber(ARGV[7])
end

local packed, elsewhere = string.char(ARGV[3]) .. key, ARGV[3] ~= '0'
if elsewhere then call('SELECT', 0) end
-- What follows a refusal in a pipeline runs again, so it must not run now.
local halted = '__respite:{0}halted:' .. ARGV[6]
if not possible or call('EXISTS', halted) == 1 or call('SISMEMBER', '__respite:{0}fenced', packed) == 1
  or (ARGV[8] and call('HEXISTS', '__respite:{0}deadlines', packed) == 1) then
  call('SET', halted, 1, 'PX', 10000)
  return 0
end
call('ZADD', '__respite:{0}touched', 'NX', ARGV[4], packed)
if elsewhere then call('SELECT', ARGV[3]) end

if ARGV[8] then call('HSET', key, ARGV[7], ARGV[8]) else call('PEXPIRE', key, ARGV[7]) end
return 1
