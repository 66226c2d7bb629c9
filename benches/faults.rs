//! What clients see under faults, with respite's default time limits.
//!
//!     cargo bench --bench faults -- table|soak|catch-up

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../tests/support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{Parser, Subcommand};

use support::faults::{ALL, Fault};
use support::{Crowd, Database, Dialect, Launch, Need, Site, SqlServer, Tally};

#[derive(Parser)]
struct Options {
    #[command(subcommand)]
    job: Option<Job>,
    #[arg(long, global = true, value_enum, default_value = "postgres")]
    database: Dialect,
    #[arg(long, global = true, default_value_t = 1)]
    instances: usize,
    #[arg(long, global = true, default_value_t = 200)]
    clients: usize,
    /// Cargo passes this.
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Job {
    /// Each fault through respite and on plain Redis, as a Markdown table. The default.
    Table {
        /// Only the faults whose names contain one of these, such as `redis::killed`.
        faults: Vec<String>,
    },
    /// Random faults, one after another, on one site.
    Soak {
        #[arg(long, default_value = "30m", value_parser = humantime::parse_duration)]
        time: Duration,
        /// Repeats the order of faults of an earlier soak.
        #[arg(long)]
        seed: Option<u64>,
    },
    /// The time and memory that catch-up takes beside live traffic.
    CatchUp {
        #[arg(default_values_t = [100_000, 1_000_000])]
        sessions: Vec<usize>,
    },
}

fn main() -> ExitCode {
    let options = Options::parse();
    let kept = match &options.job {
        None => table(&options, &[]),
        Some(Job::Table { faults }) => table(&options, faults),
        Some(Job::Soak { time, seed }) => soak(&options, *time, seed.unwrap_or(fastrand::u64(..))),
        Some(Job::CatchUp { sessions }) => catch_up(&options, sessions),
    };
    if kept { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn start(dialect: Dialect, instances: usize, needs: &[Need]) -> Site {
    let database = Database::with_server(dialect, SqlServer::durable);
    Site::start_with(database, instances, needs, &Launch::with_defaults())
}

fn describe(tally: &Tally) -> String {
    let counts = [
        (tally.errors, "errors"),
        (tally.lost, "lost"),
        (tally.revived, "revived"),
        (tally.miscounted, "miscounted"),
    ];
    let harms = counts.iter().filter(|(count, _)| *count > 0);
    let harms: Vec<_> = harms.map(|(count, what)| format!("{count} {what}")).collect();
    let harms = if harms.is_empty() { "no harm".into() } else { harms.join(", ") };
    format!("{harms}; {} ms", tally.longest_wait.as_millis())
}

fn table(options: &Options, names: &[String]) -> bool {
    println!("What {} clients saw, and their longest wait.\n", options.clients);
    println!("| Fault | Set-up | respite | Plain Redis | Redis with its append-only file |");
    println!("| --- | --- | --- | --- | --- |");
    let mut kept = true;
    for fault in ALL.iter().filter(|f| names.is_empty() || names.iter().any(|n| f.name.contains(n)))
    {
        let strike = |mut site: Site| {
            let crowd = Crowd::start(options.clients, &site.addresses());
            fault.run(&mut site, &crowd)
        };
        // A fault that cannot strike the chosen set-up gets the nearest that it can.
        let chosen = (options.database, options.instances);
        let set_ups =
            [chosen, (Dialect::Postgres, 1), (Dialect::Postgres, 3), (Dialect::Sqlite, 1)];
        let (dialect, instances) = set_ups.into_iter().find(|&(d, n)| fault.fits(d, n)).unwrap();
        let ours =
            catch_unwind(AssertUnwindSafe(|| strike(start(dialect, instances, fault.needs))));
        if !ours.as_ref().is_ok_and(|tally| fault.allows(tally)) {
            eprintln!("{}: {ours:#?}", fault.name);
            kept = false;
        }
        let ours = ours.map_or("did not finish".into(), |tally| describe(&tally));
        let [plain, with_file] = ["no", "yes"].map(|append_only| {
            let site = || Site::plain_redis(&["--appendonly", append_only], fault.needs);
            if fault.name.starts_with("redis::") {
                describe(&strike(site()))
            } else {
                String::new()
            }
        });
        println!(
            "| {} | {dialect:?} × {instances} | {ours} | {plain} | {with_file} |",
            fault.title
        );
    }
    kept
}

fn soak(options: &Options, time: Duration, seed: u64) -> bool {
    let fits = |fault: &&Fault| {
        fault.fits(options.database, options.instances) && !fault.needs.contains(&Need::Eviction)
    };
    let faults: Vec<_> = ALL.iter().filter(fits).collect();
    let mut site = start(options.database, options.instances, &[Need::Links]);
    let crowd = Crowd::start(options.clients, &site.addresses());
    let (mut random, began) = (fastrand::Rng::with_seed(seed), Instant::now());
    let (mut struck, mut broken, mut commands) = (0, 0, 0);
    let mut waits = BTreeMap::<_, Vec<_>>::new();
    println!("seed {seed}");
    while began.elapsed() < time {
        let fault = faults[random.usize(..faults.len())];
        eprint!("{:>5} s  {}: ", began.elapsed().as_secs(), fault.title);
        let tally = fault.run(&mut site, &crowd);
        eprintln!("{}", describe(&tally));
        if !fault.allows(&tally) {
            eprintln!("{:#?}", tally.examples);
            broken += 1;
        }
        (struck, commands) = (struck + 1, commands + tally.commands);
        waits.entry(fault.title).or_default().push(tally.longest_wait.as_millis());
    }
    println!("| Fault | Times | Longest wait |\n| --- | --- | --- |");
    for (title, waits) in waits {
        println!("| {title} | {} | {} ms |", waits.len(), waits.iter().max().unwrap());
    }
    let memory: Vec<_> = site.instances.iter().map(|one| one.process.memory().round()).collect();
    println!("{struck} faults, {commands} commands, {broken} broken promises, {memory:?} MiB");
    broken == 0
}

fn catch_up(options: &Options, sizes: &[usize]) -> bool {
    println!(
        "| Sessions | From Redis's return to mode `redis` | Memory before, and at most | Clients saw |"
    );
    println!("| --- | --- | --- | --- |");
    let mut kept = true;
    for &sessions in sizes {
        let mut site = start(options.database, options.instances, &[]);
        site.redis.kill();
        site.wait_for_mode("table");
        site.fill(sessions);
        let crowd = Crowd::start(options.clients, &site.addresses());
        crowd.carry_on();
        site.redis.restart();
        let (began, respite) = (Instant::now(), &site.instances[0]);
        let before = respite.process.memory();
        let mut most = before;
        while respite.info("mode").unwrap() != "redis" {
            most = most.max(respite.process.memory());
            std::thread::sleep(Duration::from_millis(20));
        }
        let seconds = began.elapsed().as_secs_f64();
        assert!(site.redis.client().integer("DBSIZE") >= sessions as i64);
        crowd.audit(respite.address());
        let tally = crowd.take_tally();
        kept &= Fault::named("redis::killed").allows(&tally);
        println!(
            "| {sessions} | {seconds:.1} s | {before:.0} and {most:.0} MiB | {} |",
            describe(&tally)
        );
    }
    kept
}
