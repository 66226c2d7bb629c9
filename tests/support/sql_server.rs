//! A real PostgreSQL or MariaDB, whose clock is in Asia/Tokyo, or the given SQL Server.
//!
//! `TEST_MYSQLD` names the program of Oracle's MySQL, to be run in place of MariaDB.

use std::fs::Permissions;
use std::net::SocketAddr;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, OnceLock};

use parking_lot::Mutex;
use tempfile::TempDir;

use super::process::output_of;
use super::{Dialect, Port, Process, Sql, mssql, scratch};

/// Nothing is synced: data then survives `kill -9`, though not a power cut.
const POSTGRES_QUICK: &[&str] =
    &["--fsync=off", "--full_page_writes=off", "--shared_buffers=64MB", "--autovacuum=off"];
const MARIADB_QUICK: &[&str] = &[
    "--innodb-flush-log-at-trx-commit=2",
    "--innodb-flush-method=nosync",
    "--innodb-file-per-table=0",
    "--innodb-log-file-size=16M",
    "--debug-no-sync",
];
const MYSQL_QUICK: &[&str] =
    &["--innodb-flush-log-at-trx-commit=2", "--innodb-flush-method=nosync", "--sync-binlog=0"];
/// With the binary log on, as it is by default, only the last lets an owner create triggers.
const MYSQL: &[&str] =
    &["--mysqlx=off", "--innodb-redo-log-capacity=16M", "--log-bin-trust-function-creators"];

static MYSQLD: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("TEST_MYSQLD").ok());

pub struct SqlServer {
    pub dialect: Dialect,
    process: Mutex<Option<Process>>,
    durable: bool,
    port: Port,
    folder: TempDir,
}

impl SqlServer {
    /// The one server that tests share when they do it no harm.
    pub fn shared(dialect: Dialect) -> Arc<Self> {
        static SERVERS: [OnceLock<Arc<SqlServer>>; 3] = [const { OnceLock::new() }; 3];
        if dialect == Dialect::MsSql {
            let (process, port, folder) = (Mutex::default(), Port::reserve(), scratch());
            return Arc::new(Self { dialect, process, durable: true, port, folder });
        }
        SERVERS[dialect as usize].get_or_init(|| Self::private(dialect)).clone()
    }

    pub fn private(dialect: Dialect) -> Arc<Self> {
        Self::new(dialect, false)
    }

    /// A private server that syncs each commit, as benchmarks need.
    pub fn durable(dialect: Dialect) -> Arc<Self> {
        Self::new(dialect, true)
    }

    fn new(dialect: Dialect, durable: bool) -> Arc<Self> {
        static TEMPLATES: [OnceLock<TempDir>; 3] = [const { OnceLock::new() }; 3];
        assert_ne!(dialect, Dialect::MsSql, "tests cannot start a SQL Server of their own");
        let folder = copy(TEMPLATES[dialect as usize].get_or_init(|| initialise(dialect)).path());
        let port = Port::reserve();
        let server = Self { dialect, process: Mutex::default(), durable, port, folder };
        server.start();
        Arc::new(server)
    }

    pub fn address(&self) -> SocketAddr {
        match self.dialect {
            Dialect::MsSql => mssql::address(&mssql::GIVEN),
            _ => self.port.address(),
        }
    }

    /// The scheme of its URLs, and the name and password of its administrator.
    pub(super) fn names(&self) -> (&'static str, &'static str, &'static str) {
        match self.dialect {
            Dialect::Postgres => ("postgres", "postgres", ""),
            Dialect::MsSql => {
                ("sqlserver", mssql::GIVEN.username(), mssql::GIVEN.password().unwrap())
            }
            _ => ("mysql", "root", ""),
        }
    }

    /// A connection as the administrator, to no database in particular.
    pub fn admin(&self) -> Sql {
        self.try_admin().unwrap()
    }

    fn try_admin(&self) -> anyhow::Result<Sql> {
        let (scheme, user, password) = self.names();
        let database = if self.dialect == Dialect::MsSql { "master" } else { scheme };
        Sql::connect(&format!("{scheme}://{user}:{password}@{}/{database}", self.address()))
    }

    pub fn kill(&self) {
        self.process.lock().take();
    }

    pub fn freeze(&self) {
        self.process.lock().as_ref().unwrap().freeze();
    }

    pub fn thaw(&self) {
        self.process.lock().as_ref().unwrap().thaw();
    }

    /// Starts it after a kill, on the same port and data.
    pub fn start(&self) {
        let port = format!("--port={}", self.port.number());
        let folder = self.folder.path();
        let (mut command, quick);
        if self.dialect == Dialect::Postgres {
            // Killed processes may linger as zombies, which this file would take for a live server.
            let _ = std::fs::remove_file(folder.join("postmaster.pid"));
            (command, quick) =
                (owned(self.dialect, postgres_program("postgres"), folder), POSTGRES_QUICK);
            command.args(["-D", ".", "-h", "127.0.0.1", "-k", "", &port, "--max_connections=300"]);
            command.arg("--dynamic_shared_memory_type=mmap");
        } else {
            let (program, options);
            (program, options, quick) = match MYSQLD.as_deref() {
                Some(mysqld) => (mysqld, MYSQL, MYSQL_QUICK),
                None => ("/usr/sbin/mariadbd", &[][..], MARIADB_QUICK),
            };
            command = owned(self.dialect, program, folder);
            command.args(["--no-defaults", &format!("--datadir={}", folder.display()), &port]);
            command.args(options);
            command.args(["--bind-address=127.0.0.1", "--socket=socket", "--skip-name-resolve"]);
            command.args(["--max-connections=300", "--character-set-server=utf8mb4"]);
            // Connections that a test cuts on purpose would get the host blocked.
            command.arg("--max-connect-errors=1000000");
        }
        let mut process = Process::spawn(command.args(if self.durable { &[] } else { quick }));
        process.wait_for(|_| self.try_admin().ok());
        *self.process.lock() = Some(process);
    }

    /// A copy of the data of a server that has been killed.
    pub fn back_up(&self) -> TempDir {
        copy(self.folder.path())
    }

    /// Replaces the data of a server that has been killed.
    pub fn restore(&self, backup: &Path) {
        std::fs::remove_dir_all(&self.folder).unwrap();
        output_of(Command::new("cp").arg("-aT").args([backup, self.folder.path()]));
    }
}

fn copy(folder: &Path) -> TempDir {
    let copy = scratch();
    output_of(Command::new("cp").arg("-aT").args([folder, copy.path()]));
    copy
}

fn initialise(dialect: Dialect) -> TempDir {
    let folder = scratch();
    if dialect == Dialect::Postgres {
        let mut initdb = owned(dialect, postgres_program("initdb"), folder.path());
        initdb.args(["-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C.UTF-8", "-N"]);
        output_of(initdb.arg(folder.path()));
        let rules = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256";
        std::fs::write(folder.path().join("pg_hba.conf"), rules).unwrap();
    } else if let Some(mysqld) = &*MYSQLD {
        let (script, mut install) = (scratch(), owned(dialect, mysqld, folder.path()));
        std::fs::set_permissions(&script, Permissions::from_mode(0o755)).unwrap();
        let script = script.path().join("root.sql");
        std::fs::write(&script, "rename user root@localhost to root@'127.0.0.1';").unwrap();
        install.args(["--no-defaults", &format!("--datadir={}", folder.path().display())]);
        install.args(["--initialize-insecure", &format!("--init-file={}", script.display())]);
        output_of(install.args(MYSQL).args(MYSQL_QUICK));
    } else {
        let mut install = owned(dialect, "mariadb-install-db", folder.path());
        install.args(["--no-defaults", &format!("--datadir={}", folder.path().display())]);
        install.args(["--auth-root-authentication-method=normal", "--skip-test-db"]);
        output_of(install.args(MARIADB_QUICK));
    }
    folder
}

/// Debian keeps the server's programs off `PATH`, in a folder for each version.
fn postgres_program(name: &str) -> PathBuf {
    let versions = std::fs::read_dir("/usr/lib/postgresql").expect("PostgreSQL is not installed");
    let programs = versions.flatten().map(|version| version.path().join("bin").join(name));
    programs.filter(|program| program.exists()).max().expect("PostgreSQL is not installed")
}

/// A command to run in `folder`. Neither server runs as root, so root hands both to their users.
fn owned(dialect: Dialect, program: impl AsRef<Path>, folder: &Path) -> Command {
    fn id(args: &[&str]) -> u32 {
        output_of(Command::new("id").args(args)).trim().parse().unwrap()
    }
    static IS_ROOT: LazyLock<bool> = LazyLock::new(|| id(&["-u"]) == 0);
    let mut command = Command::new(program.as_ref());
    command.current_dir(folder).env("TZ", "Asia/Tokyo").env("TMPDIR", folder);
    if *IS_ROOT {
        let user = if dialect == Dialect::Postgres { "postgres" } else { "mysql" };
        let (uid, gid) = (id(&["-u", user]), id(&["-g", user]));
        chown(folder, Some(uid), Some(gid)).unwrap();
        command.uid(uid).gid(gid);
    }
    command
}
