//! Child processes, ports and folders that do not outlive the tests.

use std::fs::{self, File, Permissions};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use tempfile::{NamedTempFile, TempDir};
use tokio::net::TcpSocket;

use super::wait_for;

/// A port that stays ours while its server is down.
///
/// The socket is bound and never listens. Linux then hands the port to nobody else, refuses
/// connections to it, and lets a server that sets `SO_REUSEADDR` listen on it.
pub struct Port(TcpSocket);

impl Port {
    pub fn reserve() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    pub fn number(&self) -> u16 {
        self.address().port()
    }
}

/// A shell that runs `script` once this process has ended, however that comes about.
fn after_exit(script: &str, argument: impl AsRef<std::ffi::OsStr>) -> Child {
    Command::new("sh")
        .args(["-c", &format!("read -r _; {script}"), "sh"])
        .arg(argument)
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
}

fn scratch_root() -> &'static Path {
    static ROOT: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
        let root = TempDir::with_prefix("respite-test-").unwrap().keep();
        // Database servers run as their own users, and must reach their folders.
        fs::set_permissions(&root, Permissions::from_mode(0o711)).unwrap();
        let janitor = after_exit(r#"sleep 1; rm -rf "$1""#, &root);
        (root, janitor)
    });
    &ROOT.0
}

/// An empty folder.
pub fn scratch() -> TempDir {
    // MySQL overlooks its files in a folder whose name starts with a dot.
    TempDir::with_prefix_in("scratch-", scratch_root()).unwrap()
}

/// Runs a command to its end, and gives what it printed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed: {printed}{complaint}");
    printed
}

/// A running program. Its output is kept, and shown if the test fails.
pub struct Process {
    name: String,
    child: Child,
    janitor: Child,
    log: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let words = std::iter::once(command.get_program()).chain(command.get_args().take(2));
        let name = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let log = NamedTempFile::new_in(scratch_root()).unwrap();
        let output = || File::options().append(true).open(log.path()).unwrap();
        let child = command.stdin(Stdio::null()).stdout(output()).stderr(output()).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        let janitor = after_exit(r#"kill -KILL $(pgrep -P "$1") "$1""#, child.id().to_string());
        Self { name, child, janitor, log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The processor time that it has used, in user and kernel mode.
    pub fn cpu_time(&self) -> Duration {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.id())).unwrap();
        let times = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
        Duration::from_millis(10 * times.map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>())
    }

    /// Its resident memory, in MiB.
    pub fn memory(&self) -> f64 {
        self.mebibytes("VmRSS:")
    }

    pub fn peak_memory(&self) -> f64 {
        self.mebibytes("VmHWM:")
    }

    fn mebibytes(&self, label: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let kibibytes = status.split_once(label).unwrap().1.split_whitespace().next();
        kibibytes.unwrap().parse::<f64>().unwrap() / 1024.0
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap_or_default()).into_owned()
    }

    /// Waits for a sign that the program is ready, and fails at once if it ends instead.
    #[track_caller]
    pub fn wait_for<T>(&mut self, mut sign: impl FnMut(&Self) -> Option<T>) -> T {
        wait_for(&format!("{} to start", self.name), || {
            assert_eq!(self.child.try_wait().unwrap(), None, "{} has ended", self.name);
            sign(self)
        })
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_for(&format!("{} to end", self.name), || self.child.try_wait().unwrap())
    }

    /// Sends a signal, such as `TERM`, to the process and then to its children.
    pub fn signal(&self, name: &str) {
        let script = r#"kill -s "$1" "$2" && { kill -s "$1" $(pgrep -P "$2") || true; }"#;
        output_of(Command::new("sh").args(["-c", script, "sh", name, &self.id().to_string()]));
    }

    pub fn freeze(&self) {
        self.signal("STOP");
    }

    pub fn thaw(&self) {
        self.signal("CONT");
    }

    /// `kill -9`, of the children too.
    pub fn kill(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let script = r#"kill -STOP "$1"; kill -KILL $(pgrep -P "$1") "$1""#;
            output_of(Command::new("sh").args(["-c", script, "sh", &self.id().to_string()]));
        }
        // The janitor goes too: the process id may soon be someone else's.
        let _ = self.janitor.kill();
        let _ = (self.janitor.wait(), self.child.wait());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(40)..].join("\n");
            eprintln!("--- {} ({}) ---\n{tail}", self.name, self.id());
        }
    }
}
