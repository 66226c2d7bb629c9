//! Copying the log into the file beside the commits, which would otherwise wait for all of it.

use std::fs::File;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use rusqlite::Connection;
use rusqlite::hooks::Wal;

use super::calls;
use crate::table::TableResult;

/// A long log lets one checkpoint stand for many changes of a page.
const LOG_PAGES: i32 = 8000;

struct Checkpoints {
    helper: Arc<Mutex<Option<Connection>>>,
    file: Arc<File>,
    /// The thread that copies this round of the log, or has.
    copying: Option<JoinHandle<()>>,
}

/// `helper` is a second connection to `file`. It copies a full log on a thread of its own.
pub fn share(db: &mut Connection, helper: Connection, file: Arc<File>) -> TableResult<()> {
    // This opens the log now: later its name may belong to another file.
    calls::inspect(&helper)?;
    let helper = Arc::new(Mutex::new(Some(helper)));
    let mut checkpoints = Checkpoints { helper, file, copying: None };
    Ok(db.wal_hook(Some(move |log: &mut Wal, pages| {
        checkpoints.after_commit(log, pages);
        Ok(())
    }))?)
}

impl Checkpoints {
    fn after_commit(&mut self, log: &mut Wal, pages: i32) {
        if pages < LOG_PAGES {
            self.copying = None;
            return;
        }
        if self.copying.is_none() {
            let (helper, file) = (self.helper.clone(), self.file.clone());
            let copy = move || helper.lock().iter().for_each(|db| copy_ahead(db, &file));
            self.copying = thread::Builder::new().name("checkpoint".into()).spawn(copy).ok();
        }
        // The log starts over only once it is copied to its end, so a commit copies the rest.
        if self.copying.as_ref().is_none_or(JoinHandle::is_finished) {
            // The commit stands even if this fails, and the next one tries again.
            drop(log.checkpoint());
        }
    }
}

impl Drop for Checkpoints {
    /// Waits for the helper. Only the last connection to close leaves all data in the file itself.
    fn drop(&mut self) {
        self.helper.lock().take();
    }
}

/// The second pass takes what was logged during the first. A failure shows in the commit's own pass.
fn copy_ahead(db: &Connection, file: &File) {
    for _ in 0..2 {
        drop(calls::query(db, "PRAGMA wal_checkpoint", &[]));
        // SQLite syncs the file only after a pass that reaches the end of the log.
        drop(file.sync_data());
    }
}
