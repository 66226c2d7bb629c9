//! A crowd lives through each fault, on each database, with one instance and with three.
//!
//! The full matrix: `scripts/test --test suite -- faults --include-ignored --skip sqlserver`

use crate::support::faults::Fault;
use crate::support::{Crowd, Dialect, Need, Site};

fn survive(name: &str, dialect: Dialect, instances: usize, visitors: usize) {
    let fault = Fault::named(name);
    let mut site = Site::start(dialect, instances, fault.needs);
    let crowd = Crowd::start(visitors, &site.addresses());
    let tally = fault.run(&mut site, &crowd);
    assert!(fault.allows(&tally), "{tally:#?}");

    // Each store alone now holds every session.
    if !fault.needs.contains(&Need::Eviction) {
        crowd.audit(site.redis.address());
        let tally = crowd.take_tally();
        assert!(fault.allows(&tally), "in Redis: {tally:#?}");
    }
    site.redis.kill();
    site.wait_for_mode("table");
    crowd.audit(site.addresses()[instances - 1]);
    let tally = crowd.take_tally();
    assert!(fault.allows(&tally), "in the table: {tally:#?}");
    for instance in &site.instances {
        assert!(!instance.log().contains("panicked"));
    }
}

macro_rules! tests {
    ($($group:ident { $($name:ident: $scope:ident, $needs:tt, $harm:ident, $title:literal;)+ })+) => {
        $(mod $group {$(
            mod $name {
                const FAULT: &str = concat!(stringify!($group), "::", stringify!($name));
                tests!($scope $group);
                tests!(given $scope $needs);
            }
        )+})+
    };
    (Any $group:ident) => { tests!(Sqlite $group); tests!(Server $group); };
    (Sqlite $group:ident) => { tests!(@ sqlite Sqlite 1); };
    // How Redis fails matters little to the dialect, and the simulation has it with several
    // instances. So those runs are left to the full matrix, but for a few below.
    (Server redis) => {
        tests!(@ postgres Postgres 1 #[ignore = "in the full matrix"]);
        tests!(@ mysql MySql 1 #[ignore = "in the full matrix"]);
        tests!(@ three_on_postgres Postgres 3 #[ignore = "in the full matrix"]);
        tests!(@ three_on_mysql MySql 3 #[ignore = "in the full matrix"]);
    };
    (Server $group:ident) => { tests!(@ postgres Postgres 1); tests!(@ mysql MySql 1); tests!(Several $group); };
    (Several $group:ident) => {
        tests!(@ three_on_postgres Postgres 3);
        tests!(@ three_on_mysql MySql 3 #[ignore = "in the full matrix"]);
    };
    // The given SQL Server is not the tests' to kill.
    (given Sqlite $needs:tt) => {};
    (given $scope:ident [OwnServer $($more:tt)*]) => {};
    (given Several $needs:tt) => { tests!(@ three_on_sqlserver MsSql 3 #[ignore = "needs TEST_SQL_SERVER"]); };
    (given $scope:ident $needs:tt) => {
        tests!(@ sqlserver MsSql 1 #[ignore = "needs TEST_SQL_SERVER"]);
        tests!(given Several $needs);
    };
    (@ $test:ident $dialect:ident $instances:literal $(#[$mark:meta])?) => {
        #[test]
        $(#[$mark])?
        fn $test() {
            crate::faults::survive(FAULT, crate::support::Dialect::$dialect, $instances, 12);
        }
    };
}
crate::with_faults!(tests);

#[test]
fn two_hundred_clients_outlive_redis_on_sqlite() {
    survive("redis::killed", Dialect::Sqlite, 1, 200);
}

#[test]
fn two_hundred_clients_outlive_redis_on_postgres() {
    survive("redis::killed", Dialect::Postgres, 1, 200);
}

#[test]
fn three_instances_outlive_a_redis_that_dies_or_goes_back() {
    for fault in ["redis::killed", "redis::cut_off", "redis::rolled_back"] {
        survive(fault, Dialect::Postgres, 3, 12);
    }
}

/// Without this, the tests above could pass because the crowd is blind.
#[test]
fn the_crowd_notices_what_plain_redis_gets_wrong() {
    let mut site = Site::plain_redis(&[], &[]);
    let crowd = Crowd::start(50, &site.addresses());
    crowd.carry_on();
    assert_eq!(crowd.take_tally().examples, [""; 0]);
    let tally = Fault::named("redis::from_old_dump").run(&mut site, &crowd);
    let counts = [tally.errors, tally.lost, tally.revived, tally.miscounted];
    assert!(!counts.contains(&0), "{tally:#?}");
}
