//! Commands made up from templates. `<name>` draws from a pool, `a|b` is a choice, `~` is a space
//! inside a choice, and a final `?` makes a word optional.

use fastrand::Rng;

const TEMPLATES: &str = "
del|unlink|exists|touch <any> <any>?
type|ttl|pttl|expiretime|pexpiretime|persist <any>
rename|renamenx <any> <any>
copy <any> <any> replace? db~<db>?
move <any> <db>
expire|pexpire <any> <life> nx|xx|bad?
expireat|pexpireat <any> <date> nx|xx|gt|lt? xx|gt|lt?
keys <glob>
scan 0|x count~1000 match~<glob>? type~hash|type~LIST|count~0?
dbsize|randomkey
set <str> <value> nx|XX? get? ex~<life>|px~<life>|exat~<date>|pxat~<date>|keepttl|nx?
setex|psetex <str> <life> <value>
getex <str> persist|ex~<life>|pxat~<date>|keepttl?
get|getdel|strlen|incr|decr <str>
getset|setnx|append <str> <value>
incrby|decrby <str> <int>
incrbyfloat float|<hash> <float>
mget <str> <str> <any>?
mset|msetnx <str> <value> <str>~<value>?
getrange|substr <str> <int> <int>
setrange <str> <int> <value>
hset|hmset <hash> <member> <value> <member>~<value>?
hsetnx <hash> <member> <value>
hdel|hmget <hash> <member> <member>?
hget|hexists|hstrlen <hash> <member>
hgetall|hkeys|hvals|hlen <hash>
hincrby <hash> <member> <int>
hincrbyfloat <hash> float <float>
hrandfield <hash> <small>? withvalues?
hscan <hash> 0|x match~<glob>? count~1000|type~hash?
lpush|rpush|lpushx|rpushx <list> <member> <member>? <member>?
rpush <list> <member> <member> <member>
lpop|rpop <list> <int>?
llen <list>
lindex <list> <int>
lset|lrem <list> <int> <member>
lrange|ltrim <list> <int> <int>
lrange <list> 0 -1
linsert <list> before|AFTER|x <member> <member>
lpos <list> <member> rank~<int>? count~<int>? maxlen~<int>?
lmove <list> <list> left|right left|right|x
rpoplpush <list> <list>
lmpop 2|2|0|3 <list> <list> left|right count~<int>?
blpop|brpop <list> <list>? <timeout>
blmove <list> <list> left|right left|right|x <timeout>
brpoplpush <list> <list> <timeout>
blmpop <timeout> 2|2|0 <list> <list> left|right count~<int>?
sadd|srem|smismember <set> <member> <member>?
sadd <set> <member> <member> <member>
scard|smembers <set>
sismember <set> <member>
smove <set> <set> <member>
spop <set> 0|100|-1|x
srandmember <set> <small>?
sscan <set> 0 count~1000 match~<glob>?
sunion|sinter|sdiff <set> <set>? <set>?
sunionstore|sinterstore|sdiffstore <set> <set> <set>?
sintercard 2|2|0|9 <set> <set> limit~<int>?
zadd <zset> nx|xx? gt|lt? ch? incr? <score> <member> <score>~<member>?
zadd <zset> <score> <member> <score> <member> <score> <member>
zincrby <zset> <score> <member>
zrem|zmscore <zset> <member> <member>?
zscore|zrank|zrevrank <zset> <member>
zcard <zset>
zpopmin|zpopmax <zset> <int>?
zmpop 2|2|0 <zset> <zset> min|max count~<int>?
bzpopmin|bzpopmax <zset> <zset>? <timeout>
bzmpop <timeout> 1 <zset> min|max|x count~<int>?
zrandmember <zset> <small>? withscores?
zscan <zset> 0 match~<glob>?
zrange|zrevrange <zset> <int> <int> rev? withscores? limit~<int>~<int>?
zrange <zset> <bound> <bound> byscore rev? withscores? limit~<int>~<int>?
zrangebyscore|zrevrangebyscore <zset> <bound> <bound> withscores? limit~<int>~<int>?
zcount|zremrangebyscore <zset> <bound> <bound>
zremrangebyrank <zset> <int> <int>
zrangestore <zset> <zset> <int>~<int>|<bound>~<bound>~byscore rev? withscores?
zadd lex 0 <member> 0 <member>
zrange lex <lex> <lex> bylex rev? withscores? limit~<int>~<int>?
zrangebylex|zrevrangebylex lex <lex> <lex> limit~<int>~<int>?
zlexcount|zremrangebylex lex <lex> <lex>
zunion|zinter|zdiff 2|2|2|0|9 <zset> <zset>|<set> weights~2~0.5|weights~1~x? aggregate~min|aggregate~max? withscores?
zunionstore|zinterstore|zdiffstore <zset> 2 <zset> <zset>|<set> weights~2~1? aggregate~sum|withscores?
zintercard 2|2|0 <zset> <zset> limit~<int>?
";

/// Rare, for they undo what the others have built.
const RESETS: &str = "flushdb|flushall|select~<db>|select~0|flushdb~x|flushall~async";

fn pool(name: &str) -> &'static str {
    match name {
        "any" => "<str>|<hash>|<list>|<set>|<zset>",
        "str" => "s1|s1|s1|s2|s2|s2||h1",
        "hash" => "h1|h1|h1|h2|h2|h2|\u{0}\u{ff}|l1",
        "list" => "l1|l1|l1|l1|l2|l2|l2|t1",
        "set" => "t1|t1|t1|t1|t2|t2|t2|z1",
        "zset" => "z1|z1|z1|z1|z2|z2|z2|s1",
        "member" => "a|b|c|d|A||10|\u{0}\u{fe}\r",
        "value" => "<member>|<int>|text",
        "small" => "0|1|2|3|-1|-2|-5|7|x",
        "int" => {
            "<small>|<small>|<small>|<small>|1|2|-1|01|9223372036854775807|-9223372036854775807"
        }
        "float" => "1|-2|0.5|-0.25|1.5e1|.125|x|inf|",
        "score" => "0|1|1|2|-3|2.5|0.1|1e20|3|4|inf|-inf|nan|1e999",
        "bound" => "-inf|+inf|-inf|+inf|1|(1|2.5|(3|0|x|(",
        "lex" => "-|+|-|+|[a|(a|[c|(d|[|a",
        "life" => "100000000|200000000|100000000|0|-1|x|9223372036854775807",
        "date" => "5000000000000|5000000000499|6000000000500|1|0|-1|x",
        "fields" => "fields~1~<member>|FIELDS~2~<member>~<member>|fields~3~a~b~c|<count>",
        "count" => "fields~1~a|fields~2~a~a|fields~<int>~a|fields~1~a~b|field~1~a",
        "timeout" => "0|0|1|0.5|2|-1|x",
        "db" => "0|0|1|1|16|-1|x",
        "glob" => "*|?|*1|[a-c]|[^a]*|h[12]|\\a|*[|[b-a|?*?|**",
        _ => panic!("no pool {name}"),
    }
}

fn expand(rng: &mut Rng, template: &str, words: &mut Vec<Vec<u8>>) {
    let choices: Vec<_> = template.split('|').collect();
    for word in choices[rng.usize(..choices.len())].split('~') {
        match word.strip_prefix('<').and_then(|word| word.strip_suffix('>')) {
            Some(name) => expand(rng, pool(name), words),
            None => words.push(word.chars().map(|character| character as u8).collect()),
        }
    }
}

pub fn command(rng: &mut Rng) -> Vec<Vec<u8>> {
    command_from(TEMPLATES, rng)
}

pub fn command_from(templates: &str, rng: &mut Rng) -> Vec<Vec<u8>> {
    let templates: Vec<_> = templates.trim().lines().collect();
    let template =
        if rng.u16(..400) == 0 { RESETS } else { templates[rng.usize(..templates.len())] };
    let mut words = Vec::new();
    for word in template.split(' ') {
        match word.strip_suffix('?') {
            Some(_) if rng.u8(..5) < 3 => {}
            optional => expand(rng, optional.unwrap_or(word), &mut words),
        }
    }
    match rng.u8(..60) {
        0 if words.len() > 1 && words[0] != b"spop" => _ = words.pop(),
        1 => words.push(b"extra".to_vec()),
        _ => {}
    }
    words
}
