//! The loads, as `memtier_benchmark` sends them over RESP and `pgbench` as SQL.

use std::net::SocketAddr;
use std::process::{Command, Stdio};
use std::thread;

use respite::protocol::Reply;

use crate::support::{Account, Client, Database, output_of, scratch};

/// With a number of seven digits after it, a GUID as Pleasanter makes them.
const PREFIX: &str = "5E5510A5C0FFEE0123456789A";
const FIRST: usize = 1_000_000;

/// `Key`, `Page` and `Value` of what each session holds.
const ROWS: [[&str; 3]; 5] = [
    ["StartTime", "", "2027-01-04T09:00:00.000+09:00"],
    ["LastAccessTime", "", "2027-01-04T09:30:00.000+09:00"],
    ["Language", "", "ja"],
    ["ViewMode", "", "Index"],
    [
        "View",
        "items/7",
        r#"{"ColumnFilterHash":{"Status":"[100,200]"},"ColumnSorterHash":{"Id":"desc"}}"#,
    ],
];

#[derive(Clone, Copy, PartialEq)]
pub enum Mix {
    /// What one page request sends: four reads, four misses and a touch.
    Page,
    /// One field, which is not a lazy one.
    Write,
    SetGet,
}

pub struct Load {
    pub mix: Mix,
    pub clients: usize,
    pub pipeline: usize,
    pub sessions: usize,
    /// The clients are shared among this many memtier processes, one for each instance.
    pub drivers: usize,
}

pub struct Outcome {
    /// Commands, or SQL transactions.
    pub count: f64,
    /// In the load's unit.
    pub rate: f64,
    /// In milliseconds.
    pub p99: f64,
}

impl Load {
    /// What is counted, and the commands that make one.
    pub fn unit(&self) -> (&'static str, f64) {
        if self.mix == Mix::Page { ("Pages", 10.0) } else { ("Commands", 1.0) }
    }

    pub fn fill(&self, address: SocketAddr) {
        let field = |[key, page, value]: [&str; 3]| {
            format!("{key}{}{page} {value}", if page.is_empty() { "" } else { "_" })
        };
        let fields = ROWS.map(field).join(" ");
        let store =
            |n| [format!("HMSET {PREFIX}{n} {fields}"), format!("EXPIRE {PREFIX}{n} 86400")];
        let mut client = Client::connect(address);
        for batch in (FIRST..FIRST + self.sessions).collect::<Vec<_>>().chunks(500) {
            let replies = client.pipeline(batch.iter().flat_map(store));
            for pair in replies.chunks(2) {
                assert_eq!(pair, [Reply::OK, Reply::Integer(1)]);
            }
        }
    }

    pub fn fill_table(&self, database: &Database) {
        let rows = ROWS.map(|row| format!("('{}')", row.join("', '"))).join(", ");
        database.sql().run(&format!(
            r#"insert into "Sessions" ("SessionGuid", "Key", "Page", "Value", "Creator", "Updator")
            select '{PREFIX}' || n, fields.*, 1, 1
            from generate_series({FIRST}, {}) n, (values {rows}) fields; analyze"#,
            self.last()
        ));
    }

    fn last(&self) -> usize {
        FIRST + self.sessions - 1
    }

    pub fn send_commands(&self, addresses: &[SocketAddr], seconds: u32, tls: bool) -> Outcome {
        let outcomes: Vec<_> = thread::scope(|scope| {
            let drive = |&address| scope.spawn(move || self.memtier(address, seconds, tls));
            let drivers: Vec<_> = addresses.iter().cycle().take(self.drivers).map(drive).collect();
            drivers.into_iter().map(|driver| driver.join().unwrap()).collect()
        });
        Outcome {
            count: outcomes.iter().map(|outcome| outcome.count).sum(),
            rate: outcomes.iter().map(|outcome| outcome.rate).sum(),
            p99: outcomes.iter().map(|outcome| outcome.p99).fold(0.0, f64::max),
        }
    }

    fn memtier(&self, address: SocketAddr, seconds: u32, tls: bool) -> Outcome {
        // A key stands in as the value too: it is text, and differs each time.
        let commands: &[_] = match self.mix {
            Mix::Page => &[
                ("HGETALL __key__", 4),
                ("EXISTS __key___readOnce", 4),
                ("HMSET __key__ LastAccessTime __key__", 1),
                ("EXPIRE __key__ 86400", 1),
            ],
            Mix::Write => &[("HMSET __key__ ViewMode __key__", 1)],
            Mix::SetGet => &[],
        };
        let folder = scratch();
        let mut memtier = Command::new("memtier_benchmark");
        memtier.current_dir(&folder).stdout(Stdio::null()).args([
            format!("--server={}", address.ip()),
            format!("--port={}", address.port()),
            format!("--clients={}", self.clients / self.drivers),
            format!("--pipeline={}", self.pipeline),
            format!("--test-time={seconds}"),
        ]);
        memtier.args([
            "--threads=1",
            "--distinct-client-seed",
            "--randomize",
            "--json-out-file=out",
        ]);
        memtier.args(if tls { &["--tls", "--tls-skip-verify"][..] } else { &[] });
        for (command, ratio) in commands {
            memtier.args([format!("--command={command}"), format!("--command-ratio={ratio}")]);
        }
        if self.mix != Mix::SetGet {
            memtier.args([format!("--key-prefix={PREFIX}"), format!("--key-minimum={FIRST}")]);
            memtier.arg(format!("--key-maximum={}", self.last()));
        }
        let output = memtier.output().expect("memtier_benchmark is not on PATH");
        let printed = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !printed.contains("error"), "{printed:.2000}");

        let report = std::fs::read(folder.path().join("out")).unwrap();
        let report: serde_json::Value = serde_json::from_slice(&report).unwrap();
        let figure = |path| report["ALL STATS"]["Totals"].pointer(path).unwrap().as_f64().unwrap();
        Outcome {
            count: figure("/Count"),
            rate: figure("/Ops~1sec") / self.unit().1,
            p99: figure("/Percentile Latencies/p99.00"),
        }
    }

    /// Pleasanter's statements in table mode, at their best: prepared, and with nothing else. Each
    /// read also deletes the read-once rows, in the same round trip.
    fn statements(&self) -> String {
        let pick = format!("\\set n random({FIRST}, {})\n", self.last());
        let session = format!(r#""SessionGuid" = '{PREFIX}' || :n"#);
        let read = format!(
            r#"{pick}\startpipeline
            select "Key", "Value" from "Sessions"
            where {session} and "UserArea" is not true and "Page" in ('', 'items/7');
            delete from "Sessions" where {session} and "ReadOnce";
            \endpipeline
            "#
        );
        let (reads, key) =
            if self.mix == Mix::Page { (4, "LastAccessTime") } else { (0, "ViewMode") };
        format!(
            r#"{}{pick}with updated as (
                update "Sessions" set "Value" = random()::text, "UpdatedTime" = current_timestamp
                where {session} and "Key" = '{key}' and "Page" = '' returning 1)
            insert into "Sessions" ("SessionGuid", "Key", "Page", "Value", "Creator", "Updator")
            select '{PREFIX}' || :n, '{key}', '', '', 1, 1 where not exists (select from updated);
            "#,
            read.repeat(reads)
        )
    }

    pub fn send_sql(&self, database: &Database, clients: usize, seconds: u32) -> Outcome {
        let folder = scratch();
        std::fs::write(folder.path().join("script"), self.statements()).unwrap();
        let mut pgbench = Command::new("pgbench");
        pgbench
            .current_dir(&folder)
            .env("PGOPTIONS", format!(r#"--search_path="{}""#, database.name));
        pgbench.args(["--no-vacuum", "--protocol=prepared", "--file=script", "--log"]);
        pgbench.args([format!("--client={clients}"), format!("--time={seconds}")]);
        let printed = output_of(pgbench.arg(database.url_as(Account::User)));
        let rate = printed
            .split_once("tps = ")
            .expect(&printed)
            .1
            .split(' ')
            .next()
            .unwrap()
            .parse()
            .unwrap();

        let mut files = folder.path().read_dir().unwrap().flatten();
        let log = files.find(|file| file.file_name() != "script").unwrap();
        let log = std::fs::read_to_string(log.path()).unwrap();
        let microseconds = |line: &str| line.split(' ').nth(2).unwrap().parse().unwrap();
        let mut waits: Vec<u32> = log.lines().map(microseconds).collect();
        waits.sort_unstable();
        Outcome {
            count: waits.len() as f64,
            rate,
            p99: f64::from(waits[waits.len() * 99 / 100]) / 1e3,
        }
    }
}
