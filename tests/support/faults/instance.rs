//! Faults of respite itself, and of one instance's view.

use std::process::Command;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use respite::protocol::Reply;

use crate::support::{Crowd, Link, Respite, Site, output_of, wait_until};

pub fn killed(site: &mut Site, crowd: &Crowd) {
    for round in 0..3 {
        let victim = round % site.instances.len();
        site.instances[victim].restart();
        crowd.carry_on();
    }
}

pub fn killed_in_catch_up(site: &mut Site, crowd: &Crowd) {
    const FILLERS: usize = 3000;
    site.fill(FILLERS);
    site.redis.kill();
    site.ride_out(crowd, "table");
    site.redis.restart();
    let mut redis = site.redis.client();
    wait_until("catch-up to begin", || redis.integer("DBSIZE") > 100);
    site.instances.iter_mut().for_each(|instance| instance.kill());
    site.instances.iter_mut().for_each(|instance| instance.restart());
    site.wait_for_health();
    assert_eq!(redis.sorted("KEYS filler:*").len(), FILLERS);
}

pub fn frozen(site: &mut Site, crowd: &Crowd) {
    let count = site.instances.len();
    crowd.keep_apart();
    crowd.carry_on();
    site.instances[0].freeze();
    match site.instances.get(1) {
        Some(other) => other.wait_for_info("instances", &(count - 1).to_string()),
        None => sleep(Duration::from_secs(4)),
    }
    crowd.carry_on_among(|visitor| visitor % count != 0);
    site.instances[0].thaw();
    crowd.spread_over(&site.addresses());
}

pub fn loses_redis(site: &mut Site, crowd: &Crowd) {
    site.redis_links[0].cut();
    site.instances[0].wait_for_mode("table");
    crowd.carry_on();
    site.redis_links[0].mend();
}

pub fn loses_database(site: &mut Site, crowd: &Crowd) {
    site.database_links[0].cut();
    wait_until("the loss to be noticed", || site.instances[0].info("mode").unwrap() != "redis");
    crowd.carry_on();
    site.database_links[0].mend();
}

pub fn see_different_stores(site: &mut Site, crowd: &Crowd) {
    site.database_links[0].cut();
    site.redis_links[1..].iter().for_each(Link::cut);
    (0..5).for_each(|_| crowd.endure());
    site.redis_links.iter().chain(&site.database_links).for_each(Link::mend);
}

/// The one that is left alone may use its cache, and must give it up when the others return.
pub fn join_and_leave(site: &mut Site, crowd: &Crowd) {
    crowd.spread_over(&site.addresses()[..1]);
    for instance in &mut site.instances[1..] {
        assert!(instance.stop().success());
    }
    site.instances[0].wait_for_info("instances", "1");
    crowd.carry_on();
    site.instances[1..].iter_mut().for_each(|instance| instance.restart());
    crowd.spread_over(&site.addresses());
}

/// No store has failed, so no mode may change.
pub fn on_a_busy_machine(site: &mut Site, crowd: &Crowd) {
    const BLOCK: &str =
        "local function now() local t = redis.call('TIME') return t[1] + t[2] / 1e6 end
        local ends = now() + 0.15 while now() < ends do end";
    let modes = || site.instances.iter().map(Respite::modes).collect::<Vec<_>>();
    let (before, ends) = (modes(), Instant::now() + Duration::from_secs(2));
    thread::scope(|scope| {
        for _ in 0..2 * thread::available_parallelism().unwrap().get() {
            scope.spawn(|| while Instant::now() < ends {});
        }
        for _ in 0..3 {
            assert_eq!(site.redis.client().call(&["EVAL", BLOCK, "0"]), Reply::Nil);
            crowd.carry_on();
        }
    });
    assert_eq!(modes(), before);
}

pub fn clocks_differ(site: &mut Site, crowd: &Crowd) {
    let library =
        output_of(Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]));
    site.while_stopped(crowd, |site| {
        for (instance, offset) in site.instances.iter_mut().zip(["+7m", "-7m"]) {
            let launch = instance.launch.clone().env("LD_PRELOAD", library.trim());
            instance.launch = launch.env("FAKETIME", offset).env("DONT_FAKE_MONOTONIC", 1);
        }
    });
    site.recover(crowd);
    super::redis::killed(site, crowd);
}
