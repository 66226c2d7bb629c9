//! A blocking handle on a table, which changes keys the way the store does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use respite::engine::{Change, Entry, Key, Kind, Millis, Parts, Slot};
use respite::settings::{Account as Role, Settings, Sources};
use respite::table::{self, Commit, Locked, Record, Stored, Swept, Table, TableResult, Version};
use tokio::runtime::{Builder, Runtime};

use crate::support::{Account, Database, Dialect, PATIENCE, Sql, wait_until};

pub const HOUR: Millis = 3_600_000;

pub const ROWS: &str = r#"select "SessionGuid", "Key", "Page", "Value" from "Sessions""#;

pub fn settings(url: &str) -> Settings {
    let mut sources = Sources::default();
    sources.flags.insert("database", url.into());
    let settings = sources.load(Role::User).unwrap().settings;
    Settings { database_timeout: PATIENCE, lease: PATIENCE, ..settings }
}

pub fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

pub fn key(name: impl AsRef<[u8]>) -> Key {
    Key::new(0, name.as_ref())
}

pub fn bytes(data: impl AsRef<[u8]>) -> Bytes {
    Bytes::copy_from_slice(data.as_ref())
}

pub fn hash(fields: &[(&str, &str)]) -> Entry {
    Entry::whole(Kind::Hash, fields.iter().map(|(name, value)| (bytes(name), bytes(value))))
}

pub fn until(deadline: Millis, entry: Entry) -> Entry {
    Entry { deadline: Some(deadline), ..entry }
}

pub struct Handle {
    pub table: Box<dyn Table>,
    pub source: Arc<dyn table::Database>,
    pub runtime: Runtime,
    pub version: Version,
}

impl Handle {
    pub fn open(settings: &Settings) -> TableResult<Self> {
        Self::on(table::open(settings).unwrap())
    }

    pub fn on(source: Arc<dyn table::Database>) -> TableResult<Self> {
        let runtime = runtime();
        Ok(Self { table: runtime.block_on(source.connect())?, source, runtime, version: 0 })
    }

    pub fn try_lock(&mut self) -> TableResult<Locked> {
        self.runtime.block_on(self.table.lock())
    }

    pub fn lock(&mut self) -> Locked {
        self.try_lock().unwrap()
    }

    pub fn unlock(&mut self) {
        self.runtime.block_on(self.table.unlock()).unwrap();
    }

    /// What the lock shows, without doing anything about it.
    pub fn look(&mut self) -> Locked {
        let locked = self.lock();
        self.unlock();
        locked
    }

    pub fn now(&mut self) -> Millis {
        self.look().now.as_millis() as Millis
    }

    pub fn load(&mut self, wants: &[(Key, Parts)]) -> Vec<Stored> {
        self.runtime.block_on(self.table.load(wants)).unwrap()
    }

    pub fn try_commit(&mut self, slots: &BTreeMap<Key, Slot>) -> TableResult<()> {
        let unchanged = Change::default();
        let records: Vec<_> = slots
            .iter()
            .map(|(key, Slot { entry, change })| Record {
                key,
                entry,
                change: change.as_ref().unwrap_or(&unchanged),
            })
            .collect();
        self.version += 1;
        let state = format!("state {}", self.version);
        let commit = Commit { state: &state, version: self.version, records: &records };
        self.runtime.block_on(self.table.commit(&commit))
    }

    /// One transaction, which also saves the keys that the application has edited.
    pub fn try_change(
        &mut self,
        wants: Vec<(Key, Parts)>,
        change: impl FnOnce(&mut BTreeMap<Key, Slot>),
    ) -> TableResult<()> {
        let edited = self.try_lock()?.edits.into_iter().map(|(key, _)| (key, Parts::All));
        let wants: BTreeMap<_, _> = wants.into_iter().chain(edited).collect();
        let wants: Vec<_> = wants.into_iter().collect();
        let stored = self.runtime.block_on(self.table.load(&wants))?;
        let slots = stored.into_iter().map(|s| Slot { entry: s.entry, change: None });
        let mut slots = wants.into_iter().map(|(key, _)| key).zip(slots).collect();
        change(&mut slots);
        self.try_commit(&slots)?;
        self.unlock();
        Ok(())
    }

    pub fn take_edits(&mut self) {
        self.try_change(Vec::new(), |_| {}).unwrap();
    }

    /// A gap in their work is reported until a commit has taken note of it.
    pub fn wait_for_triggers(&mut self) {
        wait_until("the triggers", || {
            self.take_edits();
            self.look().watched
        });
    }

    pub fn put_all(&mut self, entries: &[(Key, Entry)]) {
        let wants = entries.iter().map(|(key, _)| (key.clone(), Parts::NONE)).collect();
        let replace = |slots: &mut BTreeMap<Key, Slot>| {
            for (key, entry) in entries {
                slots.get_mut(key).unwrap().replace(entry.clone());
            }
        };
        self.try_change(wants, replace).unwrap();
    }

    pub fn put(&mut self, name: &str, entry: Entry) {
        self.put_all(&[(key(name), entry)]);
    }

    /// Sets or removes one field of a hash that exists.
    pub fn try_set(&mut self, name: &str, field: &str, value: Option<&[u8]>) -> TableResult<()> {
        self.try_change(vec![(key(name), Parts::of([field]))], |slots| {
            let slot = slots.get_mut(&key(name)).unwrap();
            let existed = slot.entry.present().any(|(name, _)| name == field);
            slot.put(bytes(field), value.map(bytes), existed);
        })
    }

    pub fn set(&mut self, name: &str, field: &str, value: Option<&[u8]>) {
        self.try_set(name, field, value).unwrap();
    }

    pub fn rename(&mut self, old: &str, new: &str) {
        let wants = vec![(key(old), Parts::All), (key(new), Parts::NONE)];
        let rename = |slots: &mut BTreeMap<Key, Slot>| {
            let entry = slots[&key(old)].entry.clone();
            slots.get_mut(&key(old)).unwrap().replace(Entry::ABSENT);
            slots.get_mut(&key(new)).unwrap().replace(entry);
        };
        self.try_change(wants, rename).unwrap();
    }

    pub fn read(&mut self, key: &Key, parts: Parts) -> Stored {
        self.lock();
        let stored = self.load(&[(key.clone(), parts)]).remove(0);
        self.unlock();
        stored
    }

    pub fn get(&mut self, name: &str) -> Entry {
        self.read(&key(name), Parts::All).entry
    }

    /// A whole sweep in small steps, summed up.
    pub fn sweep(&mut self, forget_before: Version) -> Swept {
        let mut total = Swept { more: true, ..Swept::default() };
        while total.more {
            self.lock();
            let step = self.runtime.block_on(self.table.sweep(3, forget_before)).unwrap();
            self.try_commit(&BTreeMap::new()).unwrap();
            self.unlock();
            total = Swept {
                cleaned: total.cleaned + step.cleaned,
                forgotten: total.forgotten.max(step.forgotten),
                more: step.more,
            };
        }
        total
    }
}

/// The application's side of the database.
pub struct Application {
    pub sql: Sql,
    pub database: Database,
}

impl Application {
    /// The local time some hours ago, in SQL.
    pub fn ago(&self, hours: i64) -> String {
        match self.database.dialect {
            Dialect::Sqlite => format!("strftime('%Y-%m-%d %H:%M:%f', 'now', '{} hours')", -hours),
            _ => format!("localtimestamp(3) - interval '{hours}' hour"),
        }
    }

    pub fn insert(&mut self, guid: &str, key: &str, value: &str, hours_ago: i64) {
        let (time, user_area) = (self.ago(hours_ago), key.starts_with("User_"));
        self.sql.run(&format!(
            r#"insert into "Sessions" ("SessionGuid", "Key", "Page", "Value", "UserArea",
                "Creator", "Updator", "CreatedTime", "UpdatedTime")
            values ('{guid}', '{key}', '', '{value}', {user_area}, 7, 7, {time}, {time})"#
        ));
    }

    pub fn rows(&mut self) -> Vec<String> {
        self.sql.lines(ROWS)
    }

    pub fn count(&mut self, table: &str) -> i64 {
        self.sql.number(&format!("select count(*) from {table}"))
    }

    /// Makes it look as if respite had done all that it has done some hours ago.
    pub fn age(&mut self, handle: &mut Handle, hours: i64) {
        let (time, by) = (self.ago(hours + 1), hours * HOUR);
        let columns = ["deadline", "written", "stamped", "parked", "tend"];
        let columns = columns.map(|column| format!("{column} = {column} - {by}")).join(", ");
        handle.take_edits();
        self.sql.run(&format!(
            r#"update "Sessions" set "CreatedTime" = {time}, "UpdatedTime" = {time};
            update respite_keys set {columns}; delete from respite_edits;
            update respite_store set state = 'aged'"#
        ));
    }
}

/// An empty database.
pub fn own(dialect: Dialect) -> (Handle, Application) {
    let database = Database::new(dialect);
    let handle = Handle::open(&settings(&database.url())).unwrap();
    (handle, Application { sql: database.sql(), database })
}

/// A database whose `Sessions` was there first, with Pleasanter's restricted account on servers.
pub fn guest(dialect: Dialect) -> (Handle, Application) {
    let (database, account) = if dialect == Dialect::Sqlite {
        let database = own(dialect).1.database;
        runtime().block_on(table::setup::uninstall(&settings(&database.url()))).unwrap();
        (database, Account::Owner)
    } else {
        let database = Database::pleasanter(dialect);
        let (admin, user) = (settings(&database.url_as(Account::Admin)), Account::User);
        runtime().block_on(table::setup::install(&admin, Some(&database.user(user)))).unwrap();
        (database, user)
    };
    let handle = Handle::open(&settings(&database.url_as(account))).unwrap();
    assert!(handle.table.traits().guest);
    (handle, Application { sql: database.sql_as(account), database })
}

/// Lets the clock pass the millisecond of the last save.
pub fn tick() {
    std::thread::sleep(Duration::from_millis(10));
}
