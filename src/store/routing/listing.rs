//! Commands over all keys, done a page at a time so that they hold up no other client.

use std::collections::BTreeSet;

use super::Pipeline;
use crate::engine::commands::{self, ScanOptions, Spec};
use crate::engine::{DATABASES, Key, Stop, glob, is_hidden};
use crate::protocol::{Reply, Request, decode};
use crate::store::cursor::Origin;
use crate::store::job::{Answer, Command, Task};
use crate::store::replica::read_scan;

const PAGE: usize = 1000;

pub fn is_listing(spec: &Spec) -> bool {
    matches!(spec.name, "scan" | "keys" | "dbsize" | "randomkey" | "flushdb" | "flushall")
}

fn name(key: &Key) -> Reply {
    Reply::Bulk(key.packed().slice(1..))
}

impl Pipeline {
    pub(super) async fn list(&self, spec: &Spec, args: &[&[u8]]) -> Reply {
        let db = self.session.0;
        let is_flush_option = |option: &[u8]| {
            [&b"SYNC"[..], b"ASYNC"].iter().any(|known| option.eq_ignore_ascii_case(known))
        };
        let listed = match (spec.name, &args[1..]) {
            ("scan", _) => self.scan(args).await,
            ("keys", [pattern]) => {
                self.all(pattern).await.map(|keys| Reply::Array(keys.iter().map(name).collect()))
            }
            ("dbsize", []) => self.all(b"*").await.map(|keys| Reply::count(keys.len())),
            ("randomkey", []) => self.random().await,
            (_, options)
                if options.len() > 1 || !options.iter().all(|option| is_flush_option(option)) =>
            {
                Err(Reply::error("ERR syntax error"))
            }
            ("flushdb", _) => self.flush_databases(db..db + 1).await,
            _ => self.flush_databases(0..DATABASES).await,
        };
        listed.unwrap_or_else(|error| error)
    }

    async fn page(&self, db: u8, cursor: u64, count: usize) -> Result<(u64, Vec<Key>), Reply> {
        if let Some(page) = self.page_from_redis(db, cursor, count).await {
            return Ok(page);
        }
        match self.store().ask(Task::Page { db, cursor, count }).await.map_err(Reply::error)? {
            Answer::Page(cursor, keys) => Ok((cursor, keys)),
            _ => Ok((0, Vec::new())),
        }
    }

    /// `None` unless Redis has every key, before and after.
    async fn page_from_redis(&self, db: u8, cursor: u64, count: usize) -> Option<(u64, Vec<Key>)> {
        let gate = self.shared().gate().0.filter(|gate| gate.lists && !gate.evicting)?;
        let origin = Origin::Redis(gate.epoch);
        let (cursor, count) = (origin.accept(cursor).to_string(), count.to_string());
        let request = Request::new(&["SCAN", &cursor, "COUNT", &count]);
        let link = self.router.link((db, self.session.1, 0), gate.epoch, None)?;
        let replies = link.send(request.raw(), 1).await.ok().filter(|it| gate.trusts(it))?;
        let reply = decode(&replies.raw).ok()?;
        let (cursor, names) = read_scan(&reply).ok()?;
        let keys = names.filter(|name| !is_hidden(name)).map(|name| Key::new(db, name));
        Some((origin.issue(cursor), keys.collect()))
    }

    /// Runs a command once for each key.
    async fn for_each(&self, command: &str, keys: &[Key]) -> Result<Vec<Reply>, Reply> {
        let mut replies = Vec::with_capacity(keys.len());
        while replies.len() < keys.len() {
            let one = |key: &Key| {
                let request = Request::new(&[command.as_bytes(), key.name()]);
                let spec = commands::lookup(&request.args())?;
                Ok(Command { db: key.db(), spec, request })
            };
            let commands = keys[replies.len()..].iter().map(one).collect::<Result<_, Reply>>()?;
            match self.store().ask(Task::Run(commands)).await.map_err(Reply::error)? {
                Answer::Replies(more) => replies.extend(more),
                Answer::Interrupted(more) => {
                    replies.extend(more);
                    continue;
                }
                _ => {}
            }
            if let Some(foreign) = keys.get(replies.len()) {
                replies.push(self.run_alone(one(foreign)?, self.session.1, true).await);
            }
        }
        match replies.iter().find(|reply| matches!(reply, Reply::Error(_))) {
            Some(error) => Err(error.clone()),
            None => Ok(replies),
        }
    }

    async fn scan(&self, args: &[&[u8]]) -> Result<Reply, Reply> {
        let options = ScanOptions::parse(args).map_err(|stop| match stop {
            Stop::Error(text) => Reply::Error(text),
            _ => Reply::error("ERR syntax error"),
        })?;
        let (cursor, mut keys) =
            self.page(self.session.0, options.cursor, options.count.min(10 * PAGE)).await?;
        keys.retain(|key| options.pattern.is_none_or(|pattern| glob::matches(pattern, key.name())));
        if let Some(kind) = options.kind {
            let mut kinds = self.for_each("TYPE", &keys).await?.into_iter();
            keys.retain(|_| {
                kinds.next().is_some_and(|found| {
                    found.as_bytes().is_some_and(|found| found.eq_ignore_ascii_case(kind))
                })
            });
        }
        Ok(Reply::Array(vec![
            Reply::bulk(cursor.to_string()),
            Reply::Array(keys.iter().map(name).collect()),
        ]))
    }

    async fn all(&self, pattern: &[u8]) -> Result<BTreeSet<Key>, Reply> {
        let (mut cursor, mut found) = (0, BTreeSet::new());
        loop {
            let (next, keys) = self.page(self.session.0, cursor, PAGE).await?;
            found.extend(keys.into_iter().filter(|key| glob::matches(pattern, key.name())));
            cursor = next;
            if cursor == 0 {
                return Ok(found);
            }
        }
    }

    /// One of the first page that has any.
    async fn random(&self) -> Result<Reply, Reply> {
        let mut cursor = 0;
        loop {
            let (next, keys) = self.page(self.session.0, cursor, PAGE).await?;
            if !keys.is_empty() || next == 0 {
                return Ok(fastrand::choice(&keys).map_or(Reply::Nil, name));
            }
            cursor = next;
        }
    }

    async fn flush_databases(&self, databases: std::ops::Range<u8>) -> Result<Reply, Reply> {
        for db in databases {
            let mut cursor = 0;
            loop {
                let (next, keys) = self.page(db, cursor, PAGE).await?;
                self.for_each("UNLINK", &keys).await?;
                cursor = next;
                if cursor == 0 {
                    break;
                }
            }
        }
        Ok(Reply::OK)
    }
}
