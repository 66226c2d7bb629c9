//! SQLite, in a file that one respite has to itself.

mod calls;
mod checkpoint;
mod memory;
mod sql;
mod thread;

use std::fs::{self, File as Handle, OpenOptions, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags};
use tokio::sync::OwnedMutexGuard;

use super::link::{Batch, Dialect, Link, Opening};
use super::setup::Facts;
use super::{TableError, TableResult, Traits};
use crate::settings::Settings;
use thread::Thread;

pub use memory::{Clock, Memory, Snapshot};

/// Added to the time limit of a call: a busy disk can take seconds over one sync.
const DISK_PATIENCE: Duration = Duration::from_secs(10);

/// A commit logs each page that it changes, and most change one short row: so pages are small.
const PRAGMAS: &str = "PRAGMA page_size = 2048; PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL; PRAGMA cache_size = -8192";

#[derive(Clone)]
pub struct File(Arc<Shared>);

struct Shared {
    path: PathBuf,
    timeout: Duration,
    /// The locked side file that keeps a second respite out.
    claim: Mutex<Option<Handle>>,
    /// The database file. Closing any descriptor of it would drop SQLite's locks, so this one stays.
    file: Mutex<Option<Arc<Handle>>>,
    /// Makes this process's connections take turns, also between commit and unlock.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl File {
    pub fn new(path: &Path, settings: &Settings) -> Self {
        Self(Arc::new(Shared {
            path: path.to_owned(),
            timeout: settings.database_timeout,
            claim: Mutex::default(),
            file: Mutex::default(),
            turn: Arc::default(),
        }))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        thread: &Thread,
        allowance: Duration,
        work: impl FnOnce(&Shared) -> TableResult<T> + Send + 'static,
    ) -> TableResult<T> {
        let (shared, limit) = (self.0.clone(), self.0.timeout + DISK_PATIENCE + allowance);
        thread.run(limit, move || work(&shared)).await
    }
}

impl Shared {
    fn beside(&self, suffix: &str) -> PathBuf {
        let mut path = self.path.clone().into_os_string();
        path.push(suffix);
        path.into()
    }

    fn claim(&self) -> TableResult<()> {
        let (mut claim, path) = (self.claim.lock(), self.beside("-lock"));
        if claim.as_ref().is_some_and(|handle| is_at(handle, &path)) {
            return Ok(());
        }
        let handle = open_private(&path)?;
        handle.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => TableError::Refused(format!(
                "another respite is using {}; instances can share only PostgreSQL or MySQL",
                self.path.display()
            )),
            TryLockError::Error(error) => unusable(&path, &error),
        })?;
        *claim = Some(handle);
        Ok(())
    }

    fn file(&self) -> TableResult<Arc<Handle>> {
        let mut file = self.file.lock();
        match &*file {
            Some(handle) if is_at(handle, &self.path) => return Ok(handle.clone()),
            // The log of the file that has gone must not be played into its successor.
            Some(_) => {
                ["-wal", "-shm"].iter().for_each(|log| drop(fs::remove_file(self.beside(log))))
            }
            None => {}
        }
        Ok(file.insert(Arc::new(open_private(&self.path)?)).clone())
    }

    fn connect(&self) -> TableResult<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let db = Connection::open_with_flags(&self.path, flags)?;
        db.busy_timeout(self.timeout.min(Duration::from_secs(3600)))?;
        Ok(db)
    }

    fn open(&self) -> TableResult<Opened> {
        self.claim()?;
        let file = self.file()?;
        let mut db = self.connect()?;
        calls::inspect(&db).map_err(|error| match error {
            TableError::Refused(cause) => {
                TableError::Refused(format!("cannot use {}: {cause}", self.path.display()))
            }
            error => error,
        })?;
        db.execute_batch(PRAGMAS)?;
        checkpoint::share(&mut db, self.connect()?, file.clone())?;
        Ok(Opened { guest: calls::prepare(&db)?, db: Mutex::new(db), file })
    }
}

impl Drop for Shared {
    /// Closing would not free the lock while a child process that is starting has the descriptor.
    fn drop(&mut self) {
        self.claim.get_mut().iter().for_each(|handle| drop(handle.unlock()));
    }
}

/// Opens or creates a file for its owner alone. SQLite gives its logs the same mode.
fn open_private(path: &Path) -> TableResult<Handle> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).truncate(false);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.open(path).map_err(|error| unusable(path, &error))
}

fn unusable(path: &Path, error: &std::io::Error) -> TableError {
    use std::io::ErrorKind::{IsADirectory, NotADirectory, NotFound, PermissionDenied};
    let message = format!("cannot open {}: {error}", path.display());
    match error.kind() {
        IsADirectory | NotADirectory | NotFound | PermissionDenied => TableError::Refused(message),
        _ => TableError::Failed(message),
    }
}

#[cfg(unix)]
fn is_at(handle: &Handle, path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let identity = |file: fs::Metadata| (file.dev(), file.ino());
    fs::metadata(path).map(identity).ok() == handle.metadata().map(identity).ok()
}

/// Elsewhere an open file cannot be replaced.
#[cfg(not(unix))]
fn is_at(_: &Handle, path: &Path) -> bool {
    path.exists()
}

fn wall_clock() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

#[async_trait]
impl Dialect for File {
    async fn link(&self) -> TableResult<Box<dyn Link>> {
        let thread = Thread::start()?;
        let opened = Arc::new(self.blocking(&thread, Duration::ZERO, Shared::open).await?);
        Ok(Box::new(FileLink { opened, thread, file: self.clone(), turn: None }))
    }

    fn install_script(&self, _: Option<&str>) -> String {
        sql::tables() + &sql::triggers()
    }

    fn uninstall_script(&self) -> String {
        sql::uninstall()
    }

    async fn install(&self, _: Option<&str>) -> TableResult<()> {
        self.link().await.map(drop)
    }

    async fn uninstall(&self) -> TableResult<()> {
        self.blocking(&Thread::start()?, Duration::from_mins(10), |shared| {
            let db = shared.connect()?;
            shared.claim()?;
            calls::inspect(&db)?;
            calls::script(&db, &sql::uninstall())
        })
        .await
    }

    async fn inspect(&self) -> TableResult<Facts> {
        self.blocking(&Thread::start()?, Duration::ZERO, |shared| {
            let mut facts = Facts::default();
            if shared.path.exists() {
                let db = shared.connect()?;
                facts = calls::inspect(&db)?;
                if db.is_readonly("main")? {
                    facts.missing_rights.push("writing to the file".into());
                }
            }
            Ok(Facts {
                server: format!("SQLite {}", rusqlite::version()),
                schema: shared.path.display().to_string(),
                time_zone: "UTC".into(),
                now: wall_clock(),
                ..facts
            })
        })
        .await
    }
}

struct Opened {
    db: Mutex<Connection>,
    file: Arc<Handle>,
    guest: bool,
}

struct FileLink {
    opened: Arc<Opened>,
    thread: Thread,
    file: File,
    turn: Option<OwnedMutexGuard<()>>,
}

impl FileLink {
    /// Fails if the file has gone by the end, since what was written has then gone with it.
    async fn call<T: Send + 'static>(
        &mut self,
        allowance: Duration,
        work: impl FnOnce(&Connection) -> TableResult<T> + Send + 'static,
    ) -> TableResult<T> {
        let opened = self.opened.clone();
        let work = move |shared: &Shared| {
            let outcome = work(&opened.db.lock());
            if !is_at(&opened.file, &shared.path) {
                let path = shared.path.display();
                return Err(TableError::Failed(format!("{path} was deleted or replaced")));
            }
            outcome
        };
        self.file.blocking(&self.thread, allowance, work).await
    }
}

#[async_trait]
impl Link for FileLink {
    fn traits(&self) -> Traits {
        Traits { exclusive: true, guest: self.opened.guest, largest_cell: usize::MAX }
    }

    async fn lock(&mut self) -> TableResult<Opening> {
        self.turn = None;
        self.turn = Some(self.file.0.turn.clone().lock_owned().await);
        self.call(Duration::ZERO, |db| calls::lock(db, wall_clock)).await
    }

    async fn run(&mut self, batch: Batch) -> TableResult<Batch> {
        self.call(batch.allowance(), |db| calls::run(db, batch)).await
    }

    async fn unlock(&mut self) -> TableResult<()> {
        // Ending a transaction in WAL mode never waits for the disk, so it needs no thread.
        let outcome = calls::unlock(&self.opened.db.lock());
        self.turn = None;
        outcome
    }

    async fn watch(&mut self) -> TableResult<()> {
        self.call(Duration::ZERO, |db| calls::prepare(db).map(drop)).await
    }

    async fn log_clock(&mut self) -> TableResult<Option<(Duration, i64)>> {
        let facts = self.call(Duration::ZERO, calls::inspect).await?;
        Ok(facts.syslogs.then(|| (wall_clock(), 0)))
    }
}
