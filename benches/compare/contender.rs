//! respite and its peers, each with stores of its own and with its default settings.

use std::fmt;
use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use crate::load::Load;
use crate::support::{
    Client, Cluster, Database, Dialect, Launch, Port, Process, Redis, Respite, SqlServer, certify,
    scratch, show, wait_until,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// This many instances of respite.
    WithRedis(Dialect, usize),
    Alone(Dialect),
    /// These three are on SQLite.
    WithCluster,
    WithRedisDown,
    WithTls,
    Relay,
    Twemproxy,
    HaProxy,
    Predixy,
    Redis,
    SyncedRedis,
    /// Pleasanter's own SQL, from this many connections.
    Pgbench(usize),
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::WithRedis(..) | Self::Alone(_) | Self::Relay => "respite",
            Self::WithCluster => "respite on a Cluster",
            Self::WithRedisDown => "respite with Redis down",
            Self::WithTls => "respite with TLS",
            Self::Twemproxy => "twemproxy",
            Self::HaProxy => "HAProxy",
            Self::Predixy => "Predixy",
            Self::Redis => "Redis",
            Self::SyncedRedis => "Redis, `appendfsync always`",
            Self::Pgbench(clients) => return write!(f, "Pleasanter's SQL, {clients} connections"),
        })
    }
}

#[derive(Clone)]
pub struct Figures {
    pub rate: f64,
    /// Milliseconds for a command, or for all the SQL of a page.
    pub p99: f64,
    /// Microseconds a command, and MiB, of the processes that clients talk to. 0 for SQL.
    pub cpu: f64,
    pub memory: f64,
}

pub struct Contender {
    kind: Kind,
    instances: Vec<Respite>,
    proxy: Option<(Process, Port)>,
    redis: Option<Redis>,
    _cluster: Option<Cluster>,
    database: Option<Database>,
}

impl Contender {
    pub fn start(kind: Kind, load: &Load) -> Self {
        let redis = match kind {
            Kind::Alone(_) | Kind::Pgbench(_) | Kind::WithCluster => None,
            Kind::SyncedRedis => {
                Some(Redis::with_options(&["--appendonly", "yes", "--appendfsync", "always"]))
            }
            _ => Some(Redis::start()),
        };
        let pleasanter = || Database::pleasanter_with_server(Dialect::Postgres, SqlServer::durable);
        let database = match kind {
            Kind::Pgbench(_) | Kind::Alone(Dialect::Postgres) => Some(pleasanter()),
            Kind::WithRedis(dialect, _) | Kind::Alone(dialect) => {
                Some(Database::with_server(dialect, SqlServer::durable))
            }
            Kind::WithCluster | Kind::WithRedisDown | Kind::WithTls => {
                Some(Database::new(Dialect::Sqlite))
            }
            _ => None,
        };
        let cluster = (kind == Kind::WithCluster).then(|| Cluster::start(3));
        let url = database.as_ref().map_or("none".into(), Database::url);
        let mut launch = Launch::with_defaults().set("database", url);
        if let Some(url) = redis.as_ref().map(Redis::url).or(cluster.as_ref().map(Cluster::url)) {
            launch = launch.set("redis", url);
        }
        let instances = match kind {
            Kind::WithRedis(_, count) => (0..count).map(|_| launch.start()).collect(),
            Kind::Pgbench(_) => Vec::new(),
            _ if database.is_some() || kind == Kind::Relay => vec![launch.start()],
            _ => Vec::new(),
        };
        let proxy = redis.as_ref().and_then(|redis| start_proxy(kind, redis.address()));
        let mut contender = Self { kind, instances, proxy, redis, _cluster: cluster, database };
        contender.settle();
        match (kind, &contender.database) {
            (Kind::Pgbench(_), Some(database)) => load.fill_table(database),
            _ => load.fill(contender.fronts()[0].1),
        }
        match (kind, &mut contender.instances[..]) {
            (Kind::WithRedisDown, _) => contender.redis = None,
            (Kind::WithTls, [respite]) => turn_on_tls(respite),
            _ => {}
        }
        contender
    }

    fn settle(&self) {
        let mode = match self.kind {
            Kind::Relay => return,
            Kind::WithCluster => "redis",
            _ if self.redis.is_some() => "redis",
            _ => "table",
        };
        for instance in &self.instances {
            wait_until(mode, || instance.modes().last().is_some_and(|last| last == mode));
        }
    }

    /// The processes that clients talk to, and their addresses.
    fn fronts(&self) -> Vec<(&Process, SocketAddr)> {
        match (&self.proxy, &self.redis) {
            (Some((process, port)), _) => vec![(process, port.address())],
            (_, Some(redis)) if self.instances.is_empty() => {
                vec![(&redis.process, redis.address())]
            }
            _ => self.instances.iter().map(|one| (&one.process, one.address())).collect(),
        }
    }

    pub fn measure(&self, load: &Load, seconds: u32) -> Figures {
        self.settle();
        let (processes, addresses): (Vec<_>, Vec<_>) = self.fronts().into_iter().unzip();
        let cpu_time = || processes.iter().map(|process| process.cpu_time()).sum::<Duration>();
        let modes = || self.instances.iter().map(Respite::modes).collect::<Vec<_>>();
        let (cpu_before, modes_before) = (cpu_time(), modes());
        let outcome = match (self.kind, &self.database) {
            (Kind::Pgbench(clients), Some(database)) => load.send_sql(database, clients, seconds),
            _ => load.send_commands(&addresses, seconds, self.kind == Kind::WithTls),
        };
        // Work that was put off, such as saving touches, is charged here and not to the next in turn.
        std::thread::sleep(Duration::from_secs(1));
        if modes() != modes_before {
            println!("The mode changed under load: {:?}\n", modes());
        }
        Figures {
            rate: outcome.rate,
            p99: outcome.p99,
            cpu: (cpu_time() - cpu_before).as_secs_f64() * 1e6 / outcome.count,
            memory: processes.iter().map(|process| process.memory()).sum(),
        }
    }
}

fn turn_on_tls(respite: &mut Respite) {
    let folder = scratch();
    let [_, cert, key] = certify(folder.path(), "respite", "IP:127.0.0.1");
    respite.stop();
    respite.launch =
        respite.launch.clone().set("tls_cert", cert.display()).set("tls_key", key.display());
    respite.restart();
}

fn start_proxy(kind: Kind, redis: SocketAddr) -> Option<(Process, Port)> {
    let (port, statistics, folder) = (Port::reserve(), Port::reserve(), scratch());
    let (listen, statistics_port) = (port.address(), statistics.number().to_string());
    let (args, settings): (&[&str], _) = match kind {
        Kind::Twemproxy => (
            &["nutcracker", "-a", "127.0.0.1", "-s", &statistics_port, "-c"],
            format!("pool:\n  listen: {listen}\n  redis: true\n  servers:\n    - {redis}:1\n"),
        ),
        Kind::HaProxy => (
            &["haproxy", "-f"],
            format!(
                "global\n maxconn 1000\nlisten redis\n mode tcp\n bind {listen}\n server one {redis}\n"
            ),
        ),
        Kind::Predixy => (
            &["predixy"],
            format!(
                "Bind {listen}\nStandaloneServerPool {{\n RefreshMethod fixed\n Group one {{\n + {redis}\n }}\n}}\n"
            ),
        ),
        _ => return None,
    };
    let file = folder.path().join("settings");
    std::fs::write(&file, settings).unwrap();
    let mut process = Process::spawn(Command::new(args[0]).args(&args[1..]).arg(file));
    process.wait_for(|_| {
        let reply = Client::try_connect(listen).ok()?.try_run("EXISTS key").ok()?;
        (show(&reply) == "0").then_some(())
    });
    Some((process, port))
}
