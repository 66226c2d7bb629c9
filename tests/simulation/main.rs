//! The real store on a simulated clock, network, Redis and database, under faults drawn from a seed.
//!
//! `SEEDS` names the seeds to run, `FAULTS` keeps the faults whose names contain one of its words,
//! and `TRACE` (`info`, `debug` or `trace`) shows what happens:
//!
//! ```text
//! SEEDS=0..100000 cargo test --release --test simulation promises
//! FAULTS=InCommit,Partitioned cargo test --test simulation promises
//! SEEDS=17 TRACE=debug cargo test --test simulation promises -- --nocapture
//! ```

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod check;
mod clients;
mod database;
mod faults;
mod history;
mod model;
mod redis;
mod run;
mod site;
mod world;

use std::cell::Cell;
use std::ops::Range;
use std::{env, fmt, panic, thread};

use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::Level;
use tracing_subscriber::fmt::format::Writer;

use check::Breach;
use faults::Fault;
use run::run;
use world::{Bug, Place};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const USUAL_SEEDS: Range<u64> = 0..100;

thread_local! {
    /// When this thread's run began, for the trace.
    static START: Cell<Option<Instant>> = const { Cell::new(None) };
}

fn seeds() -> Range<u64> {
    let Ok(text) = env::var("SEEDS") else { return USUAL_SEEDS };
    let number = |text: &str| text.parse().expect("SEEDS is a number, or a range such as 0..1000");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

fn faults() -> Vec<Fault> {
    let words = env::var("FAULTS").unwrap_or_default();
    let is_named = |fault: &Fault| words.split(',').any(|word| format!("{fault:?}").contains(word));
    Fault::all().into_iter().filter(is_named).collect()
}

fn trace() {
    let Ok(level) = env::var("TRACE") else { return };
    let time: fn(&mut Writer) -> fmt::Result =
        |out| write!(out, "{}", START.get().map_or(0, |start| start.elapsed().as_millis()));
    let level: Level = level.parse().expect("TRACE is info, debug or trace");
    tracing_subscriber::fmt()
        .with_max_level(level)
        .with_timer(time)
        .with_target(false)
        .with_ansi(false)
        .init();
}

#[test]
fn the_promises_hold_under_random_faults() {
    trace();
    let (left, failed) = (Mutex::new(seeds()), Mutex::new(Vec::new()));
    let next = || left.lock().next();
    let work = || {
        while let Some(seed) = next() {
            match panic::catch_unwind(|| run(seed, &faults(), None).1) {
                Ok(Ok(())) => continue,
                Ok(Err((breach, story))) => println!("SEEDS={seed} {breach:?}: {story}"),
                Err(_) => println!("SEEDS={seed} panicked"),
            }
            failed.lock().push(seed);
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(work);
        }
    });
    assert_eq!(*failed.lock(), [0; 0], "of the seeds {:?}, these failed", seeds());
}

#[test]
fn a_seed_gives_the_same_history_twice() {
    for seed in 0..2 {
        let (history, _) = run(seed, &Fault::all(), None);
        assert!(history.operations.len() > 20);
        assert_eq!(history, run(seed, &Fault::all(), None).0);
        assert_ne!(history, run(seed + 4, &Fault::all(), None).0);
    }
}

/// Each of these has shown a fault that the usual seeds miss.
#[test]
fn rare_faults_stay_mended() {
    for seed in [1206, 1908, 14183, 14435, 15273, 21971, 45559, 47000, 56446, 58927] {
        assert_eq!(run(seed, &Fault::all(), None).1, Ok(()), "seed {seed}");
    }
}

/// The search starts at a seed that has shown the bug, and goes on in case it no longer does.
fn catches(bug: Bug, fault: Fault, first: u64) {
    let is_wrong = |seed, bug| matches!(run(seed, &[fault], bug).1, Err((Breach::WrongAnswer, _)));
    let seed = (first..first + 200)
        .find(|seed| is_wrong(*seed, Some(bug)))
        .expect("the bug went unnoticed");
    println!("{bug:?} shows with seed {seed}");
    assert!(!is_wrong(seed, None), "seed {seed} fails without the bug too");
}

#[test]
fn a_missing_version_guard_is_caught() {
    catches(Bug::IgnoredWatch, Fault::Partitioned(Place::Redis), 76);
}

#[test]
fn missing_tombstones_are_caught() {
    catches(Bug::HiddenTombstones, Fault::CutOff(Place::Redis), 0);
}

#[test]
fn not_waiting_for_leases_is_caught() {
    catches(Bug::HiddenLeases, Fault::Partitioned(Place::Redis), 2);
}
