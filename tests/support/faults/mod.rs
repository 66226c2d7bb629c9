//! Every fault that respite must survive. Tests, the benchmark and the soak all run this one list.
//!
//! A fault starts from a healthy site with a busy crowd, and leaves its cause mended.

pub mod both;
pub mod database;
pub mod instance;
pub mod redis;

use super::{Crowd, Dialect, Need, Site, Tally};

/// The sites that a fault can strike.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Any,
    Sqlite,
    /// PostgreSQL and MySQL.
    Server,
    /// Those, with several instances.
    Several,
}

/// What clients may see. A revived or miscounted session is never allowed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Harm {
    None,
    Errors,
    ErrorsAndLosses,
}

pub struct Fault {
    /// Such as `redis::killed`.
    pub name: &'static str,
    pub title: &'static str,
    pub scope: Scope,
    pub needs: &'static [Need],
    pub harm: Harm,
    pub strike: fn(&mut Site, &Crowd),
}

/// Hands the list to another macro.
#[macro_export]
macro_rules! with_faults {
    ($then:ident) => {
        $then! {
            redis {
                killed: Any, [], None, "Redis is killed, and returns empty";
                frozen: Any, [Timeouts], None, "Redis is frozen";
                cut_off: Any, [Links, Timeouts], None, "Redis is cut off, and held-up writes arrive late";
                slow: Any, [Links], None, "Redis is slow";
                flapping: Any, [Links], None, "Redis comes and goes";
                from_old_dump: Any, [], None, "Redis returns from an old dump";
                loading: Any, [], None, "Redis is slow to load an old dump";
                flushed: Any, [], None, "Redis is flushed by another program";
                out_of_memory: Any, [], None, "Redis is out of memory";
                evicting: Any, [Eviction], None, "Redis evicts sessions";
                demoted: Any, [], None, "Redis becomes a read-only replica";
                short_of_replicas: Any, [], None, "Redis is short of replicas";
                rolled_back: Any, [], None, "Redis is rolled back by a failback";
                password_changed: Any, [], None, "Redis's password is changed";
                down_at_start: Any, [], None, "Redis is down when respite starts";
            }
            database {
                killed: Server, [OwnServer], None, "The database is killed";
                frozen: Server, [OwnServer, Timeouts], None, "The database is frozen";
                cut_off_in_commit: Server, [Links], None, "The database is cut off during `COMMIT`";
                full: Any, [], None, "The database's disk is full (simulated)";
                read_only: Server, [OwnServer], None, "The database is read-only";
                locked: Any, [Timeouts], None, "Another program locks the table";
                from_old_backup: Server, [OwnServer], None, "The database is restored from an old backup";
                from_old_file: Sqlite, [], None, "The SQLite file is replaced by an old copy";
                file_deleted: Sqlite, [], None, "The SQLite file is deleted";
                down_at_start: Any, [Links, Timeouts], None, "The database is down when respite starts";
            }
            both {
                together: Any, [Links], Errors, "Both stores fail together";
                redis_first: Any, [Links], Errors, "Redis fails, and then the database";
                database_first: Any, [Links], ErrorsAndLosses, "The database fails, and then Redis";
            }
            instance {
                killed: Any, [Timeouts], Errors, "respite is killed under writes";
                killed_in_catch_up: Any, [Timeouts], Errors, "respite is killed during catch-up";
                frozen: Any, [Timeouts], Errors, "respite is frozen for longer than its lease";
                loses_redis: Several, [Links], None, "One instance loses only Redis";
                loses_database: Several, [Links], None, "One instance loses only the database";
                see_different_stores: Several, [Links], Errors, "One instance has only Redis, the others only the database";
                join_and_leave: Several, [], None, "Instances leave and join";
                on_a_busy_machine: Any, [], None, "The machine is busy, and a command blocks Redis for 150 ms";
                clocks_differ: Any, [], None, "Clocks differ by minutes, and Redis is killed";
            }
        }
    };
}

macro_rules! list {
    ($($group:ident { $($name:ident: $scope:ident, [$($need:ident),*], $harm:ident, $title:literal;)+ })+) => {
        pub const ALL: &[Fault] = &[$($(Fault {
            name: concat!(stringify!($group), "::", stringify!($name)),
            title: $title,
            scope: Scope::$scope,
            needs: &[$(Need::$need),*],
            harm: Harm::$harm,
            strike: $group::$name,
        }),+),+];
    };
}
with_faults!(list);

impl Fault {
    pub fn named(name: &str) -> &'static Self {
        ALL.iter().find(|fault| fault.name == name).unwrap()
    }

    pub fn fits(&self, dialect: Dialect, instances: usize) -> bool {
        match self.scope {
            Scope::Any => true,
            Scope::Sqlite => dialect == Dialect::Sqlite,
            Scope::Server => dialect != Dialect::Sqlite,
            Scope::Several => instances > 1,
        }
    }

    /// Strikes, waits for the recovery, and checks every session.
    pub fn run(&self, site: &mut Site, crowd: &Crowd) -> Tally {
        crowd.carry_on();
        (self.strike)(site, crowd);
        site.recover(crowd);
        crowd.audit(site.addresses()[0]);
        crowd.take_tally()
    }

    pub fn allows(&self, tally: &Tally) -> bool {
        (tally.revived, tally.miscounted) == (0, 0)
            && (tally.lost == 0 || self.harm == Harm::ErrorsAndLosses)
            && (tally.errors == 0 || self.harm != Harm::None)
    }
}
