//! Every command, once. Unless a line says otherwise, its one key is its first argument.

use super::spec::Keys::{self, Combined, Counted, Storing, Streams};
use super::spec::Load::{
    Custom, Ends, Member, Members, Names, Origin, Scored, Sources, Text, Whole,
};
use super::{Run, Spec};
use super::{fields, hashes, keys, lists, names, ranges, sessions, sets, sorted, strings, unions};
use crate::engine::{Keyspace, Outcome, Source, script};

const NO_KEY: Keys = Keys::None;
const SECOND: Keys = Keys::Range(2, 2, 1);
const TWO: Keys = Keys::Range(1, 2, 1);
const EVERY: Keys = Keys::Range(1, -1, 1);
const PAIRS: Keys = Keys::Range(1, -1, 2);
const BUT_LAST: Keys = Keys::Range(1, -2, 1);

const fn read(name: &'static str, arity: i16, run: fn(&dyn Source, &[&[u8]]) -> Outcome) -> Spec {
    Spec::new(name, arity, Run::Read(run))
}

type Write = fn(&mut Keyspace, &[&[u8]]) -> Outcome;

const fn write(name: &'static str, arity: i16, run: Write) -> Spec {
    Spec::new(name, arity, Run::Write(run))
}

const fn listing(name: &'static str, arity: i16, run: Write) -> Spec {
    write(name, arity, run).on(NO_KEY).needs(Names).read_only()
}

const fn eval(name: &'static str, run: Write) -> Spec {
    write(name, -3, run).on(Counted(2)).needs(Custom(script::wants)).in_scripts(false)
}

const fn blocking(name: &'static str, arity: i16, keys: Keys) -> Spec {
    Spec::new(name, arity, Run::Blocking).on(keys).in_scripts(matches!(keys, Counted(_)))
}

const fn local(name: &'static str, arity: i16) -> Spec {
    Spec::new(name, arity, Run::Local)
}

const fn relay_write(name: &'static str, arity: i16) -> Spec {
    Spec::new(name, arity, Run::Relay)
}

const fn relay_read(name: &'static str, arity: i16) -> Spec {
    relay_write(name, arity).read_only()
}

const fn relay_admin(name: &'static str, arity: i16) -> Spec {
    relay_read(name, arity).on(NO_KEY).in_scripts(false)
}

const fn refused(name: &'static str, arity: i16, why: &'static str) -> Spec {
    Spec::new(name, arity, Run::Refused(why))
}

/// A module's command most likely changes the key that it names first.
pub static UNKNOWN: Spec = relay_write("", -1);

/// The commands by group, named as in `COMMAND DOCS`.
pub static GROUPS: &[(&str, &[Spec])] = &[
    ("generic", GENERIC),
    ("string", STRING),
    ("hash", HASH),
    ("list", LIST),
    ("set", SET),
    ("sorted-set", SORTED_SET),
    ("session", SESSION),
    ("scripting", SCRIPTING),
    ("transactions", TRANSACTIONS),
    ("pubsub", PUBSUB),
    ("connection", CONNECTION),
    ("server", SERVER),
    ("cluster", CLUSTER),
    ("bitmap", BITMAP),
    ("hyperloglog", HYPERLOGLOG),
    ("geo", GEO),
    ("stream", STREAM),
];

const GENERIC: &[Spec] = &[
    write("copy", -3, keys::copy).on(TWO).needs(Origin),
    write("del", -2, keys::del).on(EVERY),
    relay_read("dump", 2),
    read("exists", -2, keys::exists).on(EVERY),
    write("expire", -3, keys::expire::<1000, false>),
    write("expireat", -3, keys::expire::<1000, true>),
    read("expiretime", 2, keys::ttl::<1000, true>),
    listing("keys", 2, names::keys),
    refused("migrate", -6, "it would move keys out of the table's sight"),
    write("move", 3, keys::move_to).needs(Whole),
    relay_read("object", -2).on(SECOND),
    write("persist", 2, keys::persist),
    write("pexpire", -3, keys::expire::<1, false>),
    write("pexpireat", -3, keys::expire::<1, true>),
    read("pexpiretime", 2, keys::ttl::<1, true>),
    read("pttl", 2, keys::ttl::<1, false>),
    listing("randomkey", 1, names::randomkey),
    write("rename", 3, keys::rename).on(TWO).needs(Origin),
    write("renamenx", 3, keys::renamenx).on(TWO).needs(Origin),
    relay_write("restore", -4),
    listing("scan", -2, names::scan),
    relay_write("sort", -2).on(Storing(2)),
    relay_read("sort_ro", -2),
    read("touch", -2, keys::exists).on(EVERY),
    read("ttl", 2, keys::ttl::<1000, false>),
    read("type", 2, keys::kind),
    write("unlink", -2, keys::del).on(EVERY),
    relay_admin("wait", 3),
];

const STRING: &[Spec] = &[
    write("append", 3, strings::append).needs(Text),
    write("decr", 2, strings::decrby).needs(Text),
    write("decrby", 3, strings::decrby).needs(Text),
    read("get", 2, strings::get).needs(Text),
    write("getdel", 2, strings::getdel).needs(Text),
    write("getex", -2, strings::getex).needs(Text),
    read("getrange", 4, strings::getrange).needs(Text),
    write("getset", 3, strings::getset).needs(Text),
    write("incr", 2, strings::incrby).needs(Text),
    write("incrby", 3, strings::incrby).needs(Text),
    write("incrbyfloat", 3, strings::incrbyfloat).needs(Text),
    relay_read("lcs", -3).on(TWO),
    read("mget", -2, strings::mget).on(EVERY).needs(Text),
    write("mset", -3, strings::mset).on(PAIRS),
    write("msetnx", -3, strings::msetnx).on(PAIRS),
    write("psetex", 4, strings::setex::<1>),
    write("set", -3, strings::set).needs(Custom(strings::set_wants)),
    write("setex", 4, strings::setex::<1000>),
    write("setnx", 3, strings::msetnx),
    write("setrange", 4, strings::setrange).needs(Text),
    read("strlen", 2, strings::strlen).needs(Text),
    read("substr", 4, strings::getrange).needs(Text),
];

const HASH: &[Spec] = &[
    write("hdel", -3, hashes::hdel).needs(Members(2, 1)),
    read("hexists", 3, hashes::hexists).needs(Member(2)),
    write("hexpire", -6, fields::expire::<1000, false>).needs(Members(5, 1)),
    write("hexpireat", -6, fields::expire::<1000, true>).needs(Members(5, 1)),
    read("hexpiretime", -5, fields::ttl::<1000, true>).needs(Members(4, 1)).never_forwarded(),
    read("hget", 3, hashes::hget).needs(Member(2)),
    read("hgetall", 2, hashes::hgetall).needs(Whole),
    write("hincrby", 4, hashes::hincrby).needs(Member(2)),
    write("hincrbyfloat", 4, hashes::hincrbyfloat).needs(Member(2)),
    read("hkeys", 2, hashes::hkeys).needs(Whole),
    read("hlen", 2, hashes::hlen),
    read("hmget", -3, hashes::hmget).needs(Members(2, 1)),
    write("hmset", -4, hashes::hmset).needs(Members(2, 2)),
    write("hpersist", -5, fields::persist).needs(Members(4, 1)),
    write("hpexpire", -6, fields::expire::<1, false>).needs(Members(5, 1)),
    write("hpexpireat", -6, fields::expire::<1, true>).needs(Members(5, 1)),
    read("hpexpiretime", -5, fields::ttl::<1, true>).needs(Members(4, 1)).never_forwarded(),
    read("hpttl", -5, fields::ttl::<1, false>).needs(Members(4, 1)).never_forwarded(),
    read("hrandfield", -2, hashes::hrandfield).needs(Whole),
    read("hscan", -3, hashes::hscan).needs(Whole).never_forwarded(),
    write("hset", -4, hashes::hset).needs(Members(2, 2)),
    write("hsetnx", 4, hashes::hsetnx).needs(Member(2)),
    read("hstrlen", 3, hashes::hstrlen).needs(Member(2)),
    read("httl", -5, fields::ttl::<1000, false>).needs(Members(4, 1)).never_forwarded(),
    read("hvals", 2, hashes::hvals).needs(Whole),
];

const LIST: &[Spec] = &[
    blocking("blmove", 6, TWO),
    blocking("blmpop", -5, Counted(2)),
    blocking("blpop", -3, BUT_LAST),
    blocking("brpop", -3, BUT_LAST),
    blocking("brpoplpush", 4, TWO),
    read("lindex", 3, lists::lindex),
    write("linsert", 5, lists::linsert).needs(Whole),
    read("llen", 2, lists::llen),
    write("lmove", 5, lists::lmove).on(TWO),
    write("lmpop", -4, lists::lmpop).on(Counted(1)),
    write("lpop", -2, lists::lpop),
    read("lpos", -3, lists::lpos).needs(Whole),
    write("lpush", -3, lists::lpush),
    write("lpushx", -3, lists::lpushx),
    read("lrange", 4, lists::lrange).needs(Custom(lists::lrange_wants)),
    write("lrem", 4, lists::lrem).needs(Whole),
    write("lset", 4, lists::lset),
    write("ltrim", 4, lists::ltrim),
    write("rpop", -2, lists::rpop),
    write("rpoplpush", 3, lists::rpoplpush).on(TWO),
    write("rpush", -3, lists::rpush),
    write("rpushx", -3, lists::rpushx),
];

const SET: &[Spec] = &[
    write("sadd", -3, sets::sadd).needs(Members(2, 1)),
    read("scard", 2, sets::scard),
    read("sdiff", -2, sets::sdiff).on(EVERY).needs(Whole),
    write("sdiffstore", -3, sets::sdiffstore).on(EVERY).needs(Sources),
    read("sinter", -2, sets::sinter).on(EVERY).needs(Whole),
    read("sintercard", -3, sets::sintercard).on(Counted(1)).needs(Whole),
    write("sinterstore", -3, sets::sinterstore).on(EVERY).needs(Sources),
    read("sismember", 3, sets::sismember).needs(Member(2)),
    read("smembers", 2, sets::smembers).needs(Whole),
    read("smismember", -3, sets::smismember).needs(Members(2, 1)),
    write("smove", 4, sets::smove).on(TWO).needs(Member(3)),
    write("spop", -2, sets::spop).needs(Whole),
    read("srandmember", -2, sets::srandmember).needs(Whole),
    write("srem", -3, sets::srem).needs(Members(2, 1)),
    read("sscan", -3, sets::sscan).needs(Whole).never_forwarded(),
    read("sunion", -2, sets::sunion).on(EVERY).needs(Whole),
    write("sunionstore", -3, sets::sunionstore).on(EVERY).needs(Sources),
];

const SORTED_SET: &[Spec] = &[
    blocking("bzmpop", -5, Counted(2)).needs(Ends),
    blocking("bzpopmax", -3, BUT_LAST).needs(Ends),
    blocking("bzpopmin", -3, BUT_LAST).needs(Ends),
    write("zadd", -4, sorted::zadd).needs(Scored),
    read("zcard", 2, sorted::zcard),
    read("zcount", 4, ranges::zcount).needs(Ends),
    read("zdiff", -3, unions::zdiff).on(Counted(1)).needs(Whole),
    write("zdiffstore", -4, unions::zdiffstore).on(Combined).needs(Sources),
    write("zincrby", 4, sorted::zincrby).needs(Member(3)),
    read("zinter", -3, unions::zinter).on(Counted(1)).needs(Whole),
    read("zintercard", -3, unions::zintercard).on(Counted(1)).needs(Whole),
    write("zinterstore", -4, unions::zinterstore).on(Combined).needs(Sources),
    read("zlexcount", 4, ranges::zlexcount).needs(Whole),
    write("zmpop", -4, sorted::zmpop).on(Counted(1)).needs(Ends),
    read("zmscore", -3, sorted::zmscore).needs(Members(2, 1)),
    write("zpopmax", -2, sorted::zpopmax).needs(Ends),
    write("zpopmin", -2, sorted::zpopmin).needs(Ends),
    read("zrandmember", -2, sorted::zrandmember).needs(Whole),
    read("zrange", -4, ranges::zrange).needs(Ends),
    read("zrangebylex", -4, ranges::zrangebylex).needs(Whole),
    read("zrangebyscore", -4, ranges::zrangebyscore).needs(Ends),
    write("zrangestore", -5, ranges::zrangestore).on(TWO).needs(Sources),
    read("zrank", 3, sorted::zrank).needs(Ends),
    write("zrem", -3, sorted::zrem).needs(Members(2, 1)),
    write("zremrangebylex", 4, ranges::zremrangebylex).needs(Whole),
    write("zremrangebyrank", 4, ranges::zremrangebyrank).needs(Ends),
    write("zremrangebyscore", 4, ranges::zremrangebyscore).needs(Ends),
    read("zrevrange", -4, ranges::zrevrange).needs(Ends),
    read("zrevrangebylex", -4, ranges::zrevrangebylex).needs(Whole),
    read("zrevrangebyscore", -4, ranges::zrevrangebyscore).needs(Ends),
    read("zrevrank", 3, sorted::zrevrank).needs(Ends),
    read("zscan", -3, sorted::zscan).needs(Whole).never_forwarded(),
    read("zscore", 3, sorted::zscore).needs(Member(2)),
    read("zunion", -3, unions::zunion).on(Counted(1)).needs(Whole),
    write("zunionstore", -4, unions::zunionstore).on(Combined).needs(Sources),
];

const SESSION: &[Spec] = &[
    write("session.clear", 2, sessions::clear).needs(Custom(sessions::clear_wants)),
    write("session.get", -2, sessions::get).needs(Custom(sessions::get_wants)),
    write("session.remove", -3, sessions::remove).needs(Custom(sessions::remove_wants)),
    write("session.rename", 3, sessions::rename).on(TWO).needs(Custom(sessions::rename_wants)),
    write("session.set", -4, sessions::set).needs(Custom(sessions::set_wants)),
];

const SCRIPTING: &[Spec] = &[
    eval("eval", script::eval::<true>),
    eval("eval_ro", script::eval::<false>).read_only(),
    eval("evalsha", script::evalsha::<true>),
    eval("evalsha_ro", script::evalsha::<false>).read_only(),
    relay_write("fcall", -3).on(Counted(2)).in_scripts(false),
    relay_read("fcall_ro", -3).on(Counted(2)).in_scripts(false),
    relay_admin("function", -2),
    write("script", -2, script::manage).on(NO_KEY).needs(Custom(script::wants)).in_scripts(false),
];

const TRANSACTIONS: &[Spec] = &[
    local("discard", 1),
    local("exec", 1),
    local("multi", 1),
    local("unwatch", 1),
    local("watch", -2).on(EVERY),
];

const PUBSUB: &[Spec] = &[
    local("psubscribe", -2),
    local("publish", 3).in_scripts(true),
    local("pubsub", -2),
    local("punsubscribe", -1),
    local("spublish", 3),
    local("ssubscribe", -2),
    local("subscribe", -2),
    local("sunsubscribe", -1),
    local("unsubscribe", -1),
];

const CONNECTION: &[Spec] = &[
    local("auth", -2),
    local("client", -2),
    local("echo", 2).in_scripts(true),
    local("hello", -1),
    local("ping", -1).in_scripts(true),
    local("quit", -1),
    local("reset", 1),
    local("select", 2).in_scripts(true),
];

const REPLICATION: &str = "replication is set up on Redis itself";
const ADMINISTRATION: &str = "Redis is administered on its own port";
const OTHERS_COMMANDS: &str = "it would show the commands of other clients and of respite";

const SERVER: &[Spec] = &[
    refused("acl", -2, ADMINISTRATION),
    relay_admin("bgrewriteaof", 1),
    relay_admin("bgsave", -1),
    local("command", -1),
    local("config", -2),
    listing("dbsize", 1, names::dbsize),
    refused("debug", -2, ADMINISTRATION),
    refused("failover", -1, REPLICATION),
    write("flushall", -1, names::flushall).on(NO_KEY).needs(Custom(names::flushall_wants)),
    write("flushdb", -1, names::flushdb).on(NO_KEY).needs(Names),
    local("info", -1),
    relay_admin("lastsave", 1),
    relay_admin("latency", -2),
    relay_admin("lolwut", -1),
    relay_read("memory", -2).on(SECOND),
    refused("module", -2, ADMINISTRATION),
    refused("monitor", 1, OTHERS_COMMANDS),
    refused("psync", -3, REPLICATION),
    refused("replconf", -1, REPLICATION),
    refused("replicaof", 3, REPLICATION),
    refused("restore-asking", -4, ADMINISTRATION),
    local("role", 1),
    refused("save", 1, "it would stall Redis for every client; use BGSAVE"),
    refused("shutdown", -1, ADMINISTRATION),
    refused("slaveof", 3, REPLICATION),
    refused("slowlog", -2, OTHERS_COMMANDS),
    refused("swapdb", 3, "Redis would no longer agree with the table"),
    refused("sync", 1, REPLICATION),
    local("time", 1).in_scripts(true),
];

const CLUSTER: &[Spec] =
    &[local("asking", 1), local("cluster", -2), local("readonly", 1), local("readwrite", 1)];

const BITMAP: &[Spec] = &[
    relay_read("bitcount", -2),
    relay_write("bitfield", -2),
    relay_read("bitfield_ro", -2),
    relay_write("bitop", -4).on(Keys::Range(2, -1, 1)),
    relay_read("bitpos", -3),
    relay_read("getbit", 3),
    relay_write("setbit", 4),
];

const HYPERLOGLOG: &[Spec] = &[
    relay_write("pfadd", -2),
    relay_read("pfcount", -2).on(EVERY),
    refused("pfdebug", 3, ADMINISTRATION),
    relay_write("pfmerge", -2).on(EVERY),
    refused("pfselftest", 1, ADMINISTRATION),
];

const GEO: &[Spec] = &[
    relay_write("geoadd", -5),
    relay_read("geodist", -4),
    relay_read("geohash", -2),
    relay_read("geopos", -2),
    relay_write("georadius", -6).on(Storing(6)),
    relay_read("georadius_ro", -6),
    relay_write("georadiusbymember", -5).on(Storing(5)),
    relay_read("georadiusbymember_ro", -5),
    relay_read("geosearch", -7),
    relay_write("geosearchstore", -8).on(TWO),
];

const STREAM: &[Spec] = &[
    relay_write("xack", -4),
    relay_write("xadd", -5),
    relay_write("xautoclaim", -6),
    relay_write("xclaim", -6),
    relay_write("xdel", -3),
    relay_write("xgroup", -2).on(SECOND),
    relay_read("xinfo", -2).on(SECOND),
    relay_read("xlen", 2),
    relay_read("xpending", -3),
    relay_read("xrange", -4),
    relay_read("xread", -4).on(Streams),
    relay_write("xreadgroup", -7).on(Streams),
    relay_read("xrevrange", -4),
    relay_write("xsetid", -3),
    relay_write("xtrim", -4),
];
