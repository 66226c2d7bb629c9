//! Keys that were in Redis before respite become as safe as any other.

use crate::support::{Database, Dialect, Launch, Redis, wait_until};

fn in_front_of(redis: &Redis, database: &Database) -> Launch {
    Launch::new().set("redis", redis.url()).set("database", database.url())
}

fn every_type_is_adopted(dialect: Dialect) {
    let (mut redis, database) = (Redis::start(), Database::new(dialect));
    let mut direct = redis.client();
    direct.pipeline((0..1500).map(|n| format!("HSET old:{n} User {n}")));
    direct.pipeline([
        "EXPIREAT old:7 4000000000",
        "SET text words",
        "RPUSH list a b",
        "SADD set m",
    ]);
    direct.pipeline(["ZADD scores 1.5 m", "SELECT 9", "HSET nine f v"]);
    let respite = in_front_of(&redis, &database).start();
    let mut client = respite.client();
    client.check("HGET old:1499 User", "'1499'");
    respite.run(&["drain-redis"]);

    for mode in ["table", "redis"] {
        if mode == "table" {
            redis.kill()
        } else {
            redis.restart()
        }
        respite.wait_for_mode(mode);
        client.check("SELECT 0", "OK");
        client.check("DBSIZE", "1504");
        client.check("HGETALL old:7", "['User', '7']");
        client.check("EXPIRETIME old:7", "4000000000");
        client.check("GET text", "'words'");
        client.check("LRANGE list 0 -1", "['a', 'b']");
        client.check("SMEMBERS set", "['m']");
        client.check("ZSCORE scores m", "'1.5'");
        client.check("SELECT 9", "OK");
        client.check("HGETALL nine", "['f', 'v']");
    }
}

fn a_write_builds_on_what_redis_holds(dialect: Dialect) {
    let (mut redis, database) = (Redis::start(), Database::new(dialect));
    let keys = (0..3000).map(|n| format!("HSET old:{n} User ann Count 41"));
    redis.client().pipeline(keys);
    let respite = in_front_of(&redis, &database).start();
    let mut client = respite.client();
    client.check("HINCRBY old:1 Count 1", "42");
    client.check("RENAME old:2 new", "OK");
    client.check("DEL old:3", "1");
    redis.kill();
    client.check_map("HGETALL old:1", "Count=42 User=ann");
    client.check_map("HGETALL new", "Count=41 User=ann");
    client.check("EXISTS old:2 old:3", "0");
}

fn the_scan_needs_no_prompting_and_outlives_a_kill(dialect: Dialect) {
    let (redis, database) = (Redis::start(), Database::new(dialect));
    redis.client().pipeline((0..4000).map(|n| format!("HSET old:{n} User {n}")));
    let mut respite = in_front_of(&redis, &database).impatient().start();
    respite.client().check("HSET first f v", "1");
    respite.restart();
    let mut sql = database.sql();
    wait_until("every row", || sql.number(r#"select count(*) from "Sessions""#) == 4001);
}

crate::on_each_dialect! {
    every_type_is_adopted,
    a_write_builds_on_what_redis_holds,
    the_scan_needs_no_prompting_and_outlives_a_kill,
}

#[test]
fn a_type_that_only_redis_knows_is_left_alone() {
    let (redis, database) = (Redis::start(), Database::new(Dialect::Sqlite));
    redis.client().check("XADD events 1-1 f v", "'1-1'");
    let respite = in_front_of(&redis, &database).start();
    respite.wait_for_mode("redis");
    let mut client = respite.client();
    client.check("HSET events f v", "-WRONGTYPE");
    client.check("XADD events 2-1 f v", "'2-1'");
    client.check("RENAME events log", "OK");
    client.check("TYPE log", "stream");
    redis.client().check("XLEN log", "2");
}

#[test]
fn only_the_chosen_keys_are_protected() {
    let (mut redis, database) = (Redis::start(), Database::new(Dialect::Sqlite));
    redis.client().pipeline(["HSET session:old f v", "HSET cache:old f v"]);
    let respite = in_front_of(&redis, &database).set("keys", "session:*").start();
    let mut client = respite.client();
    client.check("HSET session:new f v", "1");
    client.check("HSET cache:new f v", "1");
    client.check("EXISTS cache:old cache:new", "2");
    respite.wait_for_info("adopting", "0");
    let saved = database.sql().lines(r#"select "SessionGuid" from "Sessions""#);
    assert_eq!(saved, ["session:new", "session:old"]);
    redis.kill();
    client.check("EXISTS session:old session:new", "2");
}

#[test]
#[ignore = "needs TEST_REDIS_SERVER to name Redis 7.4"]
fn the_deadlines_that_redis_has_for_fields_are_adopted() {
    let mut redis = Redis::start();
    let mut direct = redis.client();
    direct.pipeline(["HSET s a 1 b 2 c 3", "HEXPIREAT s 4000000000 FIELDS 2 a b"]);
    let respite = Launch::new().set("redis", redis.url()).start();
    let mut client = respite.client();
    client.eventually("HEXPIRETIME s FIELDS 3 a b c", "[4000000000, 4000000000, -1]");
    client.check("HPERSIST s FIELDS 1 b", "[1]");
    direct.check("HEXPIRETIME s FIELDS 1 b", "[-1]");
    direct.check("HEXPIREAT s 4100000000 FIELDS 1 c", "[1]");
    client.eventually("HEXPIRETIME s FIELDS 1 c", "[4100000000]");
    redis.kill();
    client.check("HEXPIRETIME s FIELDS 3 a b c", "[4000000000, -1, 4100000000]");
}
