//! [`Table`] over any dialect: the transaction, and the plain queries.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use foldhash::HashMap;
use jiff::Timestamp;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;

use super::key_row::KeyRow;
use super::link::{Batch, Cell, Dialect, EDITS_AT_ONCE, Link, Op, Opening, Reader, check_format};
use super::load::Loaded;
use super::place::{Home, Seat, read_key};
use super::sweep::Chores;
use super::{
    Commit, Database, Locked, Position, Stored, Swept, Table, TableError, TableResult, Traits,
    Version,
};
use crate::engine::{FieldFormat, Key, Millis, Parts, Rules, millis};
use crate::settings::Settings;

/// How long to wait between attempts to restore the triggers.
const WATCH_PAUSE: Millis = 2_000;

const LONG_JOB: Duration = Duration::from_millis(500);

#[derive(Debug, Clone)]
pub struct Policy {
    pub format: FieldFormat,
    pub retention: Millis,
    pub lazy_fields: Vec<String>,
    time_zone: Option<String>,
    service: String,
}

pub struct Connector {
    dialect: Box<dyn Dialect>,
    policy: Policy,
}

impl Connector {
    pub fn new(dialect: Box<dyn Dialect>, settings: &Settings) -> Self {
        Self { dialect, policy: Policy::new(settings) }
    }
}

#[async_trait]
impl Database for Connector {
    async fn connect(&self) -> TableResult<Box<dyn Table>> {
        self.policy.connection(self.dialect.link().await?)
    }
}

impl Policy {
    pub fn new(settings: &Settings) -> Self {
        Self {
            format: settings.field_format,
            retention: millis(settings.retention),
            lazy_fields: settings.lazy_fields.clone(),
            time_zone: settings.time_zone.clone(),
            service: settings.pleasanter_service.clone().unwrap_or_else(|| "respite".into()),
        }
    }

    pub fn connection(&self, link: Box<dyn Link>) -> TableResult<Box<dyn Table>> {
        Ok(Box::new(Connection {
            rules: Rules {
                format: self.format,
                pleasanter: link.traits().guest,
                ..Rules::default()
            },
            link,
            zone: self.time_zone.as_deref().map(parse_zone).transpose()?,
            policy: self.clone(),
            turn: Turn::default(),
            walked: String::new(),
            vacant: HashMap::default(),
            key_rows: HashMap::default(),
            last_state: String::new(),
            triggers_missing: false,
            next_watch: 0,
        }))
    }
}

pub fn parse_zone(name: &str) -> TableResult<TimeZone> {
    DateTimeParser::new()
        .parse_time_zone(name)
        .map_err(|error| TableError::Refused(format!("time_zone is not known: {error}")))
}

pub fn zone_offset(zone: &TimeZone, now: Duration) -> Millis {
    let now = Timestamp::from_millisecond(millis(now)).unwrap_or_default();
    i64::from(zone.to_offset(now).seconds()) * 1000
}

/// What is known while the lock is held.
#[derive(Debug, Default)]
pub struct Turn {
    pub now: Millis,
    /// Local time less UTC.
    pub offset: Millis,
    /// Whether `edited` holds all that the application has changed since the key rows were saved.
    pub informed: bool,
    pub edited: HashMap<Key, BTreeSet<Bytes>>,
    pub edit_ids: Vec<i64>,
    /// How many times the triggers were restored since a commit last took note of it.
    pub gaps: i64,
    pub loaded: HashMap<Key, Loaded>,
    pub chores: Chores,
    allowed: Duration,
}

pub struct Connection {
    pub link: Box<dyn Link>,
    pub policy: Policy,
    pub rules: Rules,
    pub turn: Turn,
    /// The GUID after which the sweep goes on.
    pub walked: String,
    /// Keys that were found to have no rows, each with the version that it then had.
    pub vacant: HashMap<Key, Version>,
    /// Key rows by their ids. They hold while the store's state is `last_state`.
    pub key_rows: HashMap<Bytes, KeyRow>,
    pub last_state: String,
    zone: Option<TimeZone>,
    triggers_missing: bool,
    next_watch: Millis,
}

impl Connection {
    pub async fn ask<const N: usize>(
        &mut self,
        op: Op,
        row: [Cell; N],
        reach: usize,
    ) -> TableResult<impl Iterator<Item = Reader> + use<N>> {
        Ok(self.link.run(Batch { reach, ..Batch::of(op, row.into()) }).await?.take(op))
    }

    /// The areas of the sessions that the next rows belong to, each with its latest local time.
    pub async fn walk(&mut self, after: &str, limit: usize) -> TableResult<Vec<(Home, i64)>> {
        let rows =
            self.ask(Op::Walk, [Cell::text(after), Cell::count(limit.max(1))], limit).await?;
        Ok(rows.map(|mut row| (Home::read(&mut row), row.int())).collect())
    }

    /// Keeps a long job on this side from looking like a frozen instance.
    pub async fn allow(&mut self, allowance: Duration) -> TableResult<()> {
        if allowance > LONG_JOB.max(self.turn.allowed) {
            self.turn.allowed = allowance;
            self.link.linger(allowance).await?;
        }
        Ok(())
    }

    fn offset(&self, now: Duration, found: Millis) -> Millis {
        self.zone.as_ref().map_or(found, |zone| zone_offset(zone, now))
    }

    async fn restore_triggers(&mut self) -> TableResult<()> {
        if !self.triggers_missing || self.turn.now < self.next_watch {
            return Ok(());
        }
        self.next_watch = self.turn.now + WATCH_PAUSE;
        match self.link.watch().await {
            // Each refusal is a line in the server's log.
            Err(TableError::Refused(_)) => self.next_watch += 15 * WATCH_PAUSE,
            Err(TableError::Conflict(_)) | Ok(()) => {}
            Err(failure) => return Err(failure),
        }
        Ok(())
    }

    fn begin(&mut self, opening: Opening) -> TableResult<Locked> {
        let mut store = Reader::new(opening.store);
        match store.optional() {
            Some(format) => check_format(format)?,
            None => return Err(TableError::Failed("respite_store has lost its row".into())),
        }
        let (gaps, state) = (store.int(), store.text());
        let now = millis(opening.now);
        let watched = opening.triggers && gaps == 0;
        self.triggers_missing = !opening.triggers;
        self.turn = Turn {
            now,
            offset: self.offset(opening.now, opening.offset),
            informed: watched && opening.edits.len() < EDITS_AT_ONCE,
            gaps,
            ..Turn::default()
        };

        if !self.turn.informed {
            self.vacant.clear();
        }
        if state != self.last_state {
            self.key_rows.clear();
            self.last_state.clone_from(&state);
        }

        let mut edits = Vec::new();
        for mut row in opening.edits.into_iter().map(Reader::new) {
            self.turn.edit_ids.push(row.int());
            let Some(key) = Home::read(&mut row).key() else { continue };
            self.vacant.remove(&key);
            let field = Seat::read(&mut row).field(self.policy.format);
            if self.turn.edited.entry(key.clone()).or_default().insert(field.clone()) {
                edits.push((key, field));
            }
        }
        let due = opening.due.into_iter().map(Reader::new).filter_map(|mut row| {
            let (_, key) = read_key(&mut row);
            (now > row.int()).then_some(key)
        });
        Ok(Locked {
            now: opening.now,
            state: (!state.is_empty()).then_some(state),
            edits,
            watched,
            due: due.collect(),
        })
    }
}

#[async_trait]
impl Table for Connection {
    fn traits(&self) -> Traits {
        self.link.traits()
    }

    async fn lock(&mut self) -> TableResult<Locked> {
        self.restore_triggers().await?;
        let opening = self.link.lock().await?;
        self.begin(opening)
    }

    fn allow_silence(&mut self, extra: Duration) {
        self.link.allow_silence(extra);
    }

    async fn load(&mut self, wants: &[(Key, Parts)]) -> TableResult<Vec<Stored>> {
        self.fetch(wants).await
    }

    async fn journal(
        &mut self,
        after: &Position,
        limit: usize,
    ) -> TableResult<Vec<(Position, Key)>> {
        let (version, id) = (Cell::Int(after.version), Cell::Blob(after.id.clone().into()));
        let rows = self.ask(Op::Journal, [version, id, Cell::count(limit)], limit).await?;
        let read = |mut row| {
            let (id, key) = read_key(&mut row);
            (Position { version: row.int(), id: id.into() }, key)
        };
        Ok(rows.map(read).collect())
    }

    async fn backlog(&mut self, after: &Position) -> TableResult<u64> {
        self.count_after(after).await
    }

    async fn names(
        &mut self,
        db: u8,
        cursor: u64,
        limit: usize,
    ) -> TableResult<(u64, Vec<(Key, Version)>)> {
        self.list_names(db, cursor, limit).await
    }

    async fn survey(
        &mut self,
        after: &str,
        limit: usize,
    ) -> TableResult<(Option<String>, Vec<Key>)> {
        let homes = self.walk(after, limit).await?;
        Ok((last_guid(&homes), homes.iter().filter_map(|(home, _)| home.key()).collect()))
    }

    async fn sweep(&mut self, limit: usize, forget_before: Version) -> TableResult<Swept> {
        self.find_chores(limit.max(1), forget_before).await
    }

    async fn commit(&mut self, commit: &Commit<'_>) -> TableResult<()> {
        self.save(commit).await
    }

    async fn unlock(&mut self) -> TableResult<()> {
        self.turn = Turn { now: self.turn.now, ..Turn::default() };
        self.link.unlock().await
    }

    async fn log(&mut self, warning: bool, message: &str) -> TableResult<()> {
        let Some((now, offset)) = self.link.log_clock().await? else { return Ok(()) };
        let column = |text: &str, width| {
            Cell::text(&text.chars().filter(|c| *c != '\0').take(width).collect::<String>())
        };
        let row = [
            Cell::Int(if warning { 50 } else { 10 }),
            column(&gethostname::gethostname().to_string_lossy(), 64),
            column(&self.policy.service, 64),
            column(message, 256),
            Cell::Int(millis(now) + self.offset(now, offset)),
        ];
        self.ask(Op::Log, row, 0).await.map(drop)
    }
}

pub fn last_guid(homes: &[(Home, i64)]) -> Option<String> {
    homes.last().map(|(home, _)| String::from_utf8_lossy(&home.guid).into_owned())
}
