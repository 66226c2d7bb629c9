//! Both stores fail.

use super::database::{give_back, take_away};
use crate::support::{Crowd, Site};

pub fn together(site: &mut Site, crowd: &Crowd) {
    // At rest, so that no write falls between the two.
    crowd.at_rest(|| {
        site.redis.kill();
        take_away(site);
    });
    site.ride_out(crowd, "unavailable");
    give_back(site);
    site.redis.restart();
}

/// Redis is the first to return, with old data that must not be served.
pub fn redis_first(site: &mut Site, crowd: &Crowd) {
    let dump = site.redis.dump();
    site.redis.kill();
    site.ride_out(crowd, "table");
    take_away(site);
    site.ride_out(crowd, "unavailable");
    site.redis.restart_from(&dump, &[]);
    (0..5).for_each(|_| crowd.endure());
    give_back(site);
}

/// What only Redis held is lost, but the table must not bring back those who logged out.
pub fn database_first(site: &mut Site, crowd: &Crowd) {
    take_away(site);
    site.ride_out(crowd, "redis_only");
    site.redis.kill();
    site.ride_out(crowd, "unavailable");
    give_back(site);
    site.ride_out(crowd, "table");
    site.redis.restart();
}
