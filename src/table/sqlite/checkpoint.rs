//! Copying the log into the file beside the commits, which would otherwise wait for all of it.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use rusqlite::Connection;
use rusqlite::hooks::Wal;

use super::calls;
use crate::table::TableResult;

/// A long log lets one checkpoint stand for many changes of a page.
const LOG_PAGES: i32 = 8000;

/// `helper` is a second connection to the same file. It copies a full log on a thread of its own.
/// The log starts over only once it is copied to its end, so the next commit copies the rest.
pub fn share(db: &mut Connection, helper: Connection) -> TableResult<()> {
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
            let helper = helper.clone();
            let copy = move || drop(calls::query(&helper.lock(), "PRAGMA wal_checkpoint", &[]));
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
