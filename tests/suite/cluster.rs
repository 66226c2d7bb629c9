//! A Cluster in Redis's place. The tests on every backend run on one too.

use crate::support::{
    Account, Backend, Cluster, Crowd, Database, Dialect, Launch, Link, Port, Respite, Stack, show,
    wait_until,
};

struct Site {
    instances: Vec<Respite>,
    cluster: Cluster,
    database_link: Link,
    database: Database,
}

impl Site {
    /// With two instances nothing is cached, so reads go to the nodes.
    fn start(cluster: Cluster) -> Self {
        let database = Database::new(Dialect::Postgres);
        let database_link = Link::to(database.server().address());
        let url = database.url_through(database_link.address(), Account::Owner);
        let launch = Launch::new().set("redis", cluster.url()).set("database", url);
        let instances = vec![launch.start(), launch.start()];
        let site = Self { instances, cluster, database_link, database };
        site.wait_for_mode("redis");
        site
    }

    fn wait_for_mode(&self, mode: &str) {
        self.instances.iter().for_each(|instance| instance.wait_for_mode(mode));
    }

    fn crowd(&self) -> Crowd {
        let crowd =
            Crowd::start(12, &self.instances.iter().map(Respite::address).collect::<Vec<_>>());
        crowd.carry_on();
        crowd
    }

    fn assert_unharmed(&self, crowd: &Crowd) {
        crowd.carry_on();
        self.wait_for_mode("redis");
        crowd.carry_on();
        crowd.audit(self.instances[0].address());
        assert_no_harm(crowd);
    }
}

#[track_caller]
pub fn assert_no_harm(crowd: &Crowd) {
    let tally = crowd.take_tally();
    assert_eq!([tally.errors, tally.lost, tally.revived, tally.miscounted], [0; 4], "{tally:#?}");
}

#[test]
fn a_login_works_across_slots_and_keys_are_adopted() {
    let cluster = Cluster::start(3);
    // These names are in the first node's slots and the last's.
    cluster.nodes[0].client().check("HSET b Language ja", "1");
    cluster.nodes[0].client().check("RENAME b a", "-CROSSSLOT");
    let site = Site::start(cluster);
    let mut client = site.instances[0].client();
    client.check("RENAME b a", "OK");
    client.check("EXISTS a b", "1");
    site.cluster.nodes[2].client().check("HGET a Language", "'ja'");
    site.cluster.nodes[0].client().check("EXISTS b", "0");

    client.check("XADD stream 1-1 field value", "'1-1'");
    client.check("XLEN stream", "1");
    client.check("SETBIT bits 1 1", "0");
    site.instances[1].client().check("GET bits", "'@'");
    client.check("BITOP NOT a bits", "-CROSSSLOT");
    client.check("SELECT 3", "OK");
    client.check(
        "XLEN stream",
        "-ERR on a Cluster, commands that Redis itself runs work only in database 0",
    );
}

#[test]
fn commands_span_slots_and_databases_with_or_without_the_table() {
    let site = Site::start(Cluster::start(3));
    let [mut writer, mut reader] = [0, 1].map(|at| site.instances[at].client());
    // `a`, `b` and `c` are on three nodes.
    let mut exercise = || {
        writer.check("MSET a 1 b 2 c 3", "OK");
        reader.check("MGET a b c", "['1', '2', '3']");
        let replies = writer.pipeline(["MULTI", "INCR a", "INCR b", "EXEC"]);
        assert_eq!(show(&replies[3]), "[2, 3]");
        let script = "return redis.call('INCRBY', KEYS[1], redis.call('GET', KEYS[2]))";
        writer.check_call(&["EVAL", script, "2", "c", "a"], "5");
        assert_eq!(crate::commands::scan(&mut reader), ["a", "b", "c"]);

        writer.pipeline(["SELECT 3", "SET a elsewhere", "SELECT 0"]);
        let replies = reader.pipeline(["SELECT 3", "GET a", "DEL a b", "SELECT 0", "GET a"]);
        assert_eq!([1, 2, 4].map(|at| show(&replies[at])), ["'elsewhere'", "1", "'2'"]);

        writer.check("DEL a b c", "3");
        writer.check("SESSION.SET b Message hello READONCE", "OK");
        writer.check("SESSION.SET b Language ja", "OK");
        reader.check_map("SESSION.GET b", "Language=ja Message=hello");
        writer.check("DEL b b_readOnce", "1");
    };
    exercise();
    site.database_link.cut();
    site.wait_for_mode("redis_only");
    exercise();
}

#[test]
fn with_several_instances_a_touch_is_saved_at_once() {
    let site = Site::start(Cluster::start(3));
    let (mut client, mut sql) = (site.instances[0].client(), site.database.sql());
    for time in ["1", "2", "3"] {
        client.check(&format!("HMSET session LastAccessTime {time}"), "OK");
        assert_eq!(sql.lines(r#"select "Value" from "Sessions""#), [time]);
    }
}

#[test]
fn any_live_node_in_the_address_will_do_and_a_relay_is_refused() {
    let (cluster, dead) = (Cluster::start(3), Port::reserve());
    let mut nodes: Vec<_> = cluster.nodes.iter().map(|node| node.client()).collect();
    for node in &mut nodes {
        node.check("CONFIG SET requirepass secret", "OK");
    }
    let url = format!("redis://:secret@{},{}", dead.address(), cluster.nodes[0].address());
    let launch = Launch::new().set("redis", url).set("password", "quince");
    let refusal = launch.clone().set("database", "none").refusal();
    assert!(refusal.contains("Redis is a Cluster"), "{refusal}");
    let (status, printed) = launch.run(&["check"]);
    assert!(status.success() && printed.contains("all 3 primaries answer"), "{printed}");

    let respite = launch.start();
    respite.wait_for_mode("redis");
    respite.client().pipeline(["AUTH quince", "SET a 1"]);
    nodes[2].check("GET a", "'1'");
}

#[test]
fn a_sole_instance_follows_the_clients_that_still_go_to_the_nodes() {
    let stack = Stack::start(Backend::WithCluster(Dialect::Sqlite));
    let (mut client, mut sql) = (stack.client(), stack.database().sql());
    for (node, key) in stack.cluster.as_ref().unwrap().nodes.iter().zip(["b", "c", "a"]) {
        client.check(&format!("HSET {key} Language ja"), "1");
        client.check(&format!("HGET {key} Language"), "'ja'");
        node.client().check(&format!("HSET {key} Language en"), "0");
        client.eventually(&format!("HGET {key} Language"), "'en'");
    }
    wait_until("the rows", || sql.lines(r#"select "Value" from "Sessions""#) == ["en"; 3]);
}

#[test]
fn keyspace_notifications_come_from_one_node() {
    let stack = Stack::start(Backend::WithCluster(Dialect::Sqlite));
    let (mut client, mut subscriber) = (stack.client(), stack.client());
    for node in &stack.cluster.as_ref().unwrap().nodes {
        node.client().check("CONFIG SET notify-keyspace-events Eh", "OK");
    }
    subscriber.run("SUBSCRIBE __keyevent@0__:hset");
    // Only `b` is on the node in the address.
    client.pipeline(["PUBLISH ordering only", "HSET a f v", "HSET c f v", "HSET b f v"]);
    assert_eq!(show(&subscriber.receive()), "['message', '__keyevent@0__:hset', 'b']");
}

#[test]
fn a_slot_that_is_moving_is_followed_without_a_fallback() {
    let site = Site::start(Cluster::start(3));
    let (source, target) = (&site.cluster.nodes[0], &site.cluster.nodes[1]);
    let mut client = site.instances[0].client();
    for key in ["moved", "staying", "replaced"] {
        client.check(&format!("HSET {{b}}{key} Count 1"), "1");
    }
    let slot = source.client().integer("CLUSTER KEYSLOT b");
    target
        .client()
        .check(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", site.cluster.id(0)), "OK");
    source
        .client()
        .check(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", site.cluster.id(1)), "OK");
    let migrate = |key| format!("MIGRATE 127.0.0.1 {} {{b}}{key} 0 60000", target.address().port());
    source.client().check(&migrate("moved"), "OK");

    client.check("HINCRBY {b}moved Count 1", "2");
    client.check("HINCRBY {b}staying Count 1", "2");
    client.check("HINCRBY {b}new Count 2", "2");
    client.check("COPY {b}moved {b}replaced REPLACE", "1");
    let read_all = || {
        for (instance, key) in site
            .instances
            .iter()
            .flat_map(|i| ["moved", "staying", "new", "replaced"].map(|k| (i, k)))
        {
            instance.client().check(&format!("HGET {{b}}{key} Count"), "'2'");
        }
    };
    read_all();
    source.client().check(&migrate("staying"), "OK");
    for node in [target, source] {
        node.client().check(&format!("CLUSTER SETSLOT {slot} NODE {}", site.cluster.id(1)), "OK");
    }
    read_all();
    target.client().check("HGET {b}replaced Count", "'2'");
    assert_eq!(site.instances[0].modes().iter().filter(|mode| *mode == "table").count(), 0);
}

#[test]
fn resharding_under_load_harms_nobody() {
    let mut site = Site::start(Cluster::start(3));
    let crowd = site.crowd();
    site.cluster.reshard(0, 1, 300);
    let new = site.cluster.add_node();
    site.cluster.reshard(2, new, 300);
    site.assert_unharmed(&crowd);
}

#[test]
fn the_slots_of_respites_own_keys_may_move() {
    let site = Site::start(Cluster::start(3));
    let crowd = site.crowd();
    let home = site.cluster.nodes[0].client().integer("CLUSTER KEYSLOT {0}");
    site.cluster.move_slot(home, 2, 0);
    site.assert_unharmed(&crowd);
    // A node's witness is in its highest slot.
    site.cluster.move_slot(16383, 2, 1);
    site.assert_unharmed(&crowd);
}

#[test]
fn the_cluster_serves_while_the_database_is_down_and_slots_move() {
    let mut site = Site::start(Cluster::start(3));
    let crowd = site.crowd();
    site.database_link.cut();
    site.wait_for_mode("redis_only");
    crowd.carry_on();
    site.cluster.reshard(0, 1, 300);
    crowd.carry_on();
    site.database_link.mend();
    site.assert_unharmed(&crowd);

    // What was written meanwhile must now be in the table.
    site.instances[0].run(&["drain-redis"]);
    site.cluster.nodes.iter_mut().for_each(|node| node.kill());
    site.wait_for_mode("table");
    crowd.audit(site.instances[1].address());
    assert_no_harm(&crowd);
}

#[test]
fn any_node_may_die_and_return_empty() {
    let mut site = Site::start(Cluster::start(3));
    let crowd = site.crowd();
    for node in 0..3 {
        site.cluster.nodes[node].kill();
        site.wait_for_mode("table");
        crowd.carry_on();
        site.cluster.nodes[node].restart();
        site.assert_unharmed(&crowd);
    }
}

#[test]
fn a_flushed_node_harms_nobody() {
    let site = Site::start(Cluster::start(3));
    let crowd = site.crowd();
    site.cluster.nodes[1].client().check("FLUSHALL", "OK");
    site.assert_unharmed(&crowd);
}

#[test]
fn a_replica_that_is_behind_takes_over_from_the_node_in_the_address() {
    let mut cluster = Cluster::start(3);
    let replica = cluster.add_replica_of(0);
    let mut site = Site::start(cluster);
    let crowd = site.crowd();
    let mut heir = site.cluster.nodes[replica].client();
    heir.check("CONFIG SET masteruser nobody masterauth wrong", "OK");
    heir.check("CLIENT KILL TYPE master", "1");
    crowd.carry_on();
    site.cluster.nodes[0].kill();
    site.wait_for_mode("table");
    heir.check("CLUSTER FAILOVER TAKEOVER", "OK");
    wait_until("the takeover", || heir.info("replication", "role").as_deref() == Some("master"));
    site.assert_unharmed(&crowd);
}

#[test]
fn shard_channels_and_blocking_reads_work_whichever_node_has_them() {
    let site = Site::start(Cluster::start(3));
    let (mut listener, mut speaker) = (site.instances[0].client(), site.instances[1].client());
    // These fall to different nodes.
    for name in ["a", "b", "c"] {
        listener.check(&format!("SSUBSCRIBE {name}"), &format!("['ssubscribe', '{name}', 1]"));
        speaker.integer(&format!("SPUBLISH {name} news"));
        assert_eq!(show(&listener.receive()), format!("['smessage', '{name}', 'news']"));
        listener.run("SUNSUBSCRIBE");

        speaker.check(&format!("XADD {name} 1-1 f v"), "'1-1'");
        let expected = format!("[['{name}', [['1-1', ['f', 'v']]]]]");
        speaker.check(&format!("XREAD BLOCK 0 STREAMS {name} 0"), &expected);
    }
}
