//! Scripts: their replies beside Redis's, their sandbox and their limits.

use std::time::Duration;

use respite::engine::commands::for_redis;
use respite::engine::{Keyspace, Slot};
use respite::protocol::{Protocol, Request};

use crate::model::Model;
use crate::redis::Redis;

const SCRIPTS: &str = r#"
return {1, 2.9, -2.9, 'x', true, false, {KEYS[1], ARGV[1], {}}, nil, 5}
return {redis.call('hset', KEYS[1], 'f', 1.5, 'g', 10), redis.call('hgetall', KEYS[1]), redis.call('get', 'none')}
local v = redis.call('hget', KEYS[1], 'f') redis.call('hdel', KEYS[1], 'f') return v
return {redis.call('set', 's', 'x'), redis.call('ping'), redis.pcall('incr', 's')}
return redis.call('incr', 's')
local a = 1 \n redis.call('lpush', 's', 'x') \n return a
return redis.pcall('incr', 's')
return {pcall(redis.call, 'incr', 's')}
return {xpcall(function() error('x', 0) end, function(e) return e .. '!' end)}
redis.call('set', 'kept', 1) error('boom')
return redis.call('get', 'kept')
error({err = 'MINE custom'})
return redis.call('nosuch')
return redis.call('get')
return redis.call()
return redis.call('get', {})
return redis.call('multi')
return redis.call('blpop', 'l', 0)
return {redis.error_reply('one'), redis.error_reply('-TWO words'), redis.status_reply('FINE')}
return {err = 'plain'}
return redis.sha1hex('abc')
return undefined
leak = 1
redis.call = nil
return (
return 1 + {}
return {double = 1.5}
return {map = {a = 1}}
return {set = {a = true}}
return {big_number = '123'}
redis.setresp(3) return {redis.call('hgetall', KEYS[1]), true, false, redis.call('get', 'none')}
redis.call('zadd', 'z', 1.5, 'm') return redis.call('zrange', 'z', 0, -1, 'withscores')
redis.setresp(3) return redis.call('zrange', 'z', 0, -1, 'withscores')
redis.call('select', 1) return redis.call('exists', 's')
return redis.call('exists', 's')
return cjson.encode({1, 'a/"\\\1', {k = 0.1}, {}, true, cjson.null, 1e15})
local t = cjson.decode('{"a":[1,2.5,null,"\\u00e9"]}') return {t.a[1], tostring(t.a[2]), t.a[3] == cjson.null, t.a[4]}
return {bit.band(12, 10), bit.bor(1, 2, 4), bit.lshift(1, 31), bit.rshift(-1, 28), bit.bnot(0)}
return {unpack({1, 2, 3}, 2), string.format('%05d', 7), ('a,b'):gsub(',', ';'), table.concat({1, 2}, '-')}
return {bit.tohex(255), bit.tohex(-1, 3), bit.tohex(0xabc, -4), bit.tohex(1, 20)}
return {{('a.b'):find('.', 1, true)}, {('abc'):find('', 10)}, {('a\0.'):find('\0.')}, {('abc'):find('(b)()', -2)}, {('abc'):find('x')}}
return {{('k=v'):match('^(%w+)=(.*)$')}, {string.match(12.5, '%d$', '2')}, {('abc'):match('^b', 2)}, {('abc'):match('.', -9)}}
local t = {} for k, v in ('^a=1,^b=2'):gmatch('^(%a)=(%d)') do t[#t + 1] = k .. v end return t
return {{('abc'):gsub('', '-')}, {('abc'):gsub('%w', {a = 1})}, {('aaa'):gsub('^a', string.upper)}, {('abc'):gsub('.', '%0%0', 2)}, {('a'):gsub('a', 5)}}
local t = {3, 1, 2} table.insert(t, 5) table.insert(t, 1, 4) table.remove(t, 2) table.sort(t) return {table.remove(t), t}
return cmsgpack.pack(0, 127, 128, 255, 256, 65535, 65536, 2^32 - 1, 2^32, 2^63, -1, -32, -33, -128, -129, -32768, -32769, -2^31, -2^31 - 1, -2^63)
return cmsgpack.pack(1.5, 0.1, 1 / 0, 1e300, nil, true, false, type, cjson.null, {}, {1, {2}}, {a = {b = 1}}, {[2] = 1}, {1, 2, nil, 4})
local t = {} for _, n in ipairs({0, 15, 16, 31, 32, 255, 256, 65536}) do local a, m = {}, {} for i = 1, n % 65536 do a[i], m[-i] = i, i end t[#t + 1] = redis.sha1hex(cmsgpack.pack(('x'):rep(n), a)) .. cmsgpack.pack(m):sub(1, 1) .. #cmsgpack.pack(m) end return t
local t = {} t[1] = t return cmsgpack.pack(t)
return cjson.encode({cmsgpack.unpack(cmsgpack.pack(200, 2^40, -5, -2^40, 0.1, 1.5, nil, false, ('x'):rep(300), {1, {a = true}}))})
return tostring(cmsgpack.unpack('\207' .. ('\255'):rep(8)))
return {{cmsgpack.unpack_one('\1\2\3')}, {cmsgpack.unpack_one('\1\2\3', 2)}, {cmsgpack.unpack_limit('\1\2\3', 2)}, {cmsgpack.unpack_limit('\1\2', 0)}, {cmsgpack.unpack('')}}
cmsgpack.pack()
cmsgpack.unpack('\146\1')
local a = 1 \n cmsgpack.unpack('\196\1x')
cmsgpack.unpack_one('\1', 2)
cmsgpack.unpack_one('\1', -1)
cmsgpack.unpack({})
return struct.pack('bBhHiIlLT >hi3I2l fd <fd x i16', -1, 255, -2, 513, -3, 2^31, -4, 2^63, 5, 258, -2, 70000, 2^40, 1.5, 0.1, 1.5, 0.1, -2)
return struct.pack('!b i b d !2 b i c2 c0 s', 1, 2, 3, 4, 5, 6, 'abc', 'de', 'f')
local f = '>!4 bHi3 I x Bc0 s c2 fd l' return cjson.encode({struct.unpack(f, 'pre' .. '\0' .. struct.pack(f, -1, 2, -3, 2^32 - 1, 3, 'abc', 'de', 'fg', 1.5, 0.1, -2^40), 5)})
return {struct.size('bhi'), struct.size('!bhbd'), struct.size('c5x>i3'), struct.size('')}
struct.size('s')
struct.size('c0')
struct.pack('?')
struct.pack('i33', 1)
struct.pack('!3')
struct.pack('i', 'x')
struct.pack('c3', 'x')
struct.unpack('i', 'x')
struct.unpack('s', 'x')
struct.unpack('c0', 'x')
struct.unpack('b', 'x', 0)
#!lua flags=no-writes\n redis.call('del', 's')
"#;

#[test]
fn scripts_answer_as_in_redis() {
    let mut differences = Vec::new();
    for (protocol, version) in [(Protocol::Resp2, "2"), (Protocol::Resp3, "3")] {
        let (mut redis, mut model) = (Redis::start(), Model::new());
        model.rules.script_time = Duration::from_secs(60);
        redis.call(&["hello", version]);
        let scripts: Vec<_> =
            SCRIPTS.trim().lines().map(|line| line.replace("\\n", "\n")).collect();
        let sha = "E0E1F9FABFC9D4800C877A703B823AC0578FF8DB";
        let others: [&[&str]; 13] = [
            &["evalsha", sha, "0"],
            &["script", "load", "return 1"],
            &["script", "exists", sha, "x"],
            &["evalsha", sha, "0"],
            &["evalsha_ro", sha, "-1"],
            &["eval", "return 1", "2", "k"],
            &["eval_ro", "return redis.call('del', 's')", "0"],
            &["script", "load"],
            &["script", "what"],
            &["script", "flush"],
            &["evalsha", sha, "0"],
            &["eval", "return 1", "0"],
            &["evalsha", sha, "0"],
        ];
        let evals = scripts.iter().map(|script| vec!["eval", script, "1", "k", "v"]);
        for command in evals.chain(others.map(<[_]>::to_vec)) {
            let (ours, theirs) = (model.call(&command, protocol), redis.call(&command));
            if ours != theirs {
                differences.push(format!(
                    "{command:?}\n  {}\n  {}",
                    ours.escape_ascii(),
                    theirs.escape_ascii()
                ));
            }
        }
    }
    assert!(differences.is_empty(), "command, engine, Redis:\n{}", differences.join("\n"));
}

fn eval(model: &mut Model, script: &str) -> String {
    model.ask(&["eval", script, "0"])
}

#[test]
fn a_script_stopped_by_a_limit_changes_nothing_and_cannot_catch_it() {
    let spin = "function() while true do end end";
    let grow = "function() local s = 'x' while true do s = s .. s end end";
    let write = "function() while true do redis.call('rpush', KEYS[1], ('x'):rep(9999)) end end";
    let catchers = [
        "(F)()",
        "pcall(F)",
        "xpcall(F, F)",
        "xpcall(error, F)",
        "coroutine.resume(coroutine.create(F))",
        "pcall(coroutine.wrap(F))",
    ];
    for (body, limit, millis) in
        [(spin, "time", 20), (grow, "memory", 60_000), (write, "memory", 60_000)]
    {
        for catcher in catchers {
            let mut model = Model::new();
            (model.rules.script_time, model.rules.script_memory) =
                (Duration::from_millis(millis), 4 << 20);
            let script = format!(
                "local F = {body} redis.call('rpush', KEYS[1], 1); while true do {catcher} end"
            );
            let reply = model.ask(&["eval", &script, "1", "list"]);
            assert!(reply.contains(&format!("its {limit} limit")), "{script}: {reply}");
            assert!(model.keys.is_empty());
        }
    }
    let recursive = "local function f() return (('a'):gsub('a', f)) end return f()";
    assert!(eval(&mut Model::new(), recursive).contains("too many nested"));
    let sparse = "redis.call('setrange', 'k', 500e6, 'x')";
    assert!(eval(&mut Model::new(), sparse).contains("its memory limit"));
    for script in [
        "local t, s = {}, ('x'):rep(1e5) for i = 1, 7000 do t[i] = s end redis.call('get', unpack(t))",
        "pcall(cjson.decode, '[' .. ('[],'):rep(1e5) .. '0]')",
    ] {
        let mut model = Model::new();
        (model.rules.script_time, model.rules.script_memory) = (Duration::from_secs(60), 4 << 20);
        assert!(eval(&mut model, script).contains("its memory limit"), "{script}");
    }
    let endless = "local t = {} t[1] = t return t";
    assert_eq!(eval(&mut Model::new(), endless), "-ERR reached lua stack limit");
}

#[test]
fn no_library_call_outlasts_the_time_limit() {
    let mut model = Model::new();
    for (call, complaint) in [
        ("text:find(('a*'):rep(30) .. 'b')", "time limit"),
        ("pcall(string.match, text, ('a?'):rep(80) .. 'b')", "time limit"),
        ("text:gsub('.-.-.-b', '')", "time limit"),
        ("('^' .. text):gmatch('^(a*)%1.*.*b')()", "time limit"),
        ("text:find('%bab.')", "time limit"),
        ("text:gsub('', ('%0'):rep(1e5))", "too many substitutions"),
        ("table.insert({}, -2e9, 1)", "too many elements"),
        ("local t = {} for i = 1, 2e4 do t[i] = text end table.sort(t)", "time limit"),
        ("local t = {} t[1], t[2], t[3], t[4] = t, t, t, t cmsgpack.pack(t)", "time limit"),
    ] {
        // What is refused must be so however slow the machine is.
        model.rules.script_time =
            Duration::from_millis(if complaint == "time limit" { 20 } else { 60_000 });
        let reply = eval(&mut model, &format!("local text = ('a'):rep(5e5); {call}"));
        assert!(reply.contains(complaint), "{call}: {reply}");
    }
    model.rules.script_time = Duration::from_secs(60);
    let plain = "return ('a'):rep(1e7):find(('a'):rep(5e6) .. 'b', 1, true)";
    assert_eq!(eval(&mut model, plain), "$-1");
    assert!(eval(&mut model, r"cmsgpack.unpack(('\145'):rep(1e6))").contains("stack overflow"));
    assert_eq!(eval(&mut model, "return #('a'):rep(999):match(('.'):rep(999))"), ":999");
}

#[test]
fn scripts_reach_no_files_no_hidden_keys_and_not_each_other() {
    let mut model = Model::new();
    for name in
        ["io", "os", "debug", "require", "dofile", "loadfile", "load", "loadstring", "setfenv"]
    {
        assert!(
            eval(&mut model, &format!("return {name}")).contains("nonexistent global"),
            "{name}"
        );
    }
    assert!(eval(&mut model, "\x1bLuaQ").starts_with("-ERR Error compiling"));
    assert!(eval(&mut model, "return redis.call('del', '__respite:scripts')").contains("reserved"));
    assert!(eval(&mut model, "return ('a'):find(('a?'):rep(1e6))").contains("too complex"));
    assert_eq!(eval(&mut model, "rawset(_G, 'x', 1) table.insert(string, 1) return x"), ":1");
    assert_eq!(eval(&mut model, "return {rawget(_G, 'x') or 0, string[1] or 0}"), "*2 :0 :0");
}

#[test]
fn a_script_over_many_undeclared_keys_is_not_run_once_for_each() {
    let mut model = Model::new();
    assert_eq!(
        eval(&mut model, "for i = 1, 50 do redis.call('incr', 'k' .. i) end return 1"),
        ":1"
    );
    assert!(model.runs < 10);
    assert_eq!(model.say("mget k1 k50"), "*2 $1 1 $1 1");
}

#[test]
fn a_script_that_needs_redis_changes_nothing() {
    let mut model = Model::new();
    let script = "redis.call('set', 'k', 1) pcall(redis.call, 'xlen', 's') return 1";
    assert_eq!(eval(&mut model, script), "+RELAYED");
    assert!(model.keys.is_empty());
}

#[test]
fn a_relayed_evalsha_carries_its_script() {
    let mut model = Model::new();
    let digest = model.ask(&["script", "load", "return 1"]).replace("$40 ", "");
    let mut keyspace = Keyspace::new(model.now, model.rules, 0);
    for (key, entry) in model.keys {
        keyspace.insert(key, Slot { entry, change: None });
    }
    let relayed = for_redis(&keyspace, &[b"EVALSHA", digest.as_bytes(), b"1", b"k"]);
    assert_eq!(relayed, Some(Request::new(&["EVAL", "return 1", "1", "k"])));
    assert_eq!(for_redis(&keyspace, &[b"EVAL", b"return 1", b"0"]), None);
}
