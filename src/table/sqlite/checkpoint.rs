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

/// `helper` is a second connection to `file`. It copies a full log on a thread of its own.
/// The log starts over only once it is copied to its end, so the next commit copies the rest.
pub fn share(db: &mut Connection, helper: Connection, file: Arc<File>) -> TableResult<()> {
    // This opens the log now: later its name may belong to another file.
    calls::inspect(&helper)?;
    let helper = Arc::new(Mutex::new(helper));
    let mut copying: Option<JoinHandle<()>> = None;
    let after_commit = move |log: &mut Wal, pages| {
        if pages < LOG_PAGES {
            copying = None;
            return Ok(());
        }
        if copying.is_none() {
            let (helper, file) = (helper.clone(), file.clone());
            let copy = move || copy_ahead(&helper.lock(), &file);
            copying = thread::Builder::new().name("checkpoint".into()).spawn(copy).ok();
        }
        if copying.as_ref().is_none_or(JoinHandle::is_finished) {
            // The commit stands even if this fails, and the next one tries again.
            drop(log.checkpoint());
        }
        Ok(())
    };
    Ok(db.wal_hook(Some(after_commit))?)
}

/// The second pass takes what was logged during the first. A failure shows in the commit's own pass.
fn copy_ahead(db: &Connection, file: &File) {
    for _ in 0..2 {
        drop(calls::query(db, "PRAGMA wal_checkpoint", &[]));
        // SQLite syncs the file only after a pass that reaches the end of the log.
        drop(file.sync_data());
    }
}
