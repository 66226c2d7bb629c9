//! Commands that only Redis can run, on keys that the table must follow.

use std::collections::BTreeSet;

use super::{Fault, Purpose, Turn, each};
use crate::engine::commands::{self, Run};
use crate::engine::{Key, Parts, Slot};
use crate::protocol::Protocol;
use crate::store::job::{Answer, Command, Job, Sent, Task, UNSURE, Verdict};
use crate::store::routing::is_listing;

impl Turn<'_> {
    /// Has Redis run the commands, and takes in what they wrote.
    pub(super) async fn relay(&mut self, job: &mut Job) -> Result<(), Fault> {
        let Task::Transaction { commands, watched, protocol, .. } = &job.task else {
            return Ok(());
        };
        if let Some(sent) = &mut job.sent {
            job.verdict = sent.verdict.take();
            self.confirm(job);
            return Ok(());
        }
        let keys: BTreeSet<Key> = commands.iter().flat_map(Command::keys).collect();
        let protected: Vec<&Key> =
            keys.iter().filter(|key| self.known.contains_key(*key)).collect();
        let is_behind = protected.iter().any(|key| {
            self.known.get(*key).is_some_and(|known| known.resend)
                || self.keyspace.slot(key).is_some_and(|slot| slot.change.is_some())
        });
        if self.replica.is_none()
            || !(self.redis_is_current() || protected.iter().all(|key| self.is_foreign(key)))
        {
            let name = commands
                .iter()
                .find(|command| matches!(command.spec.run, Run::Relay))
                .or(commands.first());
            job.verdict = Some(Err(self
                .shared
                .needs_redis(name.map_or("exec", |command| command.spec.name))));
        } else if let Some(refusal) = commands.iter().find_map(|command| self.refusal(command)) {
            job.verdict = Some(Err(refusal));
        } else if self.has_changed(watched) {
            job.verdict = Some(Ok(Answer::Transaction(None)));
        } else if is_behind || self.restore_evicted(&protected).await? {
            // The next turn finds these changes in Redis, and no new touch in the cache.
            for key in protected {
                let known = self.known.entry(key.clone()).or_default();
                (known.busy, known.altered) = (false, true);
            }
            self.outcome.more = true;
        } else {
            let written =
                commands.iter().filter(|command| command.spec.writes()).flat_map(Command::keys);
            let written: Vec<Key> = written.filter(|key| self.known.contains_key(key)).collect();
            let (commands, protocol) = (commands.clone(), *protocol);
            self.send_to_redis(job, &commands, protocol, written).await?;
        }
        Ok(())
    }

    /// Withdraws Redis's replies unless it still has the writes, or the table has taken them in.
    fn confirm(&self, job: &mut Job) {
        let Some(Sent { epoch, written, stamp, .. }) = &job.sent else { return };
        let is_safe = |key: &Key| {
            let glance = self.replica.as_ref().and_then(|replica| replica.glances.get(key));
            let is_saved = self.known.get(key).is_some_and(|known| known.version > *stamp);
            glance.is_some_and(|glance| glance.note >= *stamp)
                || (is_saved && self.head.epoch == *epoch)
        };
        let stands = |verdict: &Verdict| verdict.is_err() || written.iter().all(is_safe);
        job.verdict = job.verdict.take().filter(stands).or_else(|| Some(Err(UNSURE.to_owned())));
    }

    /// Why Redis would not do with this command what the engine does.
    fn refusal(&self, command: &Command) -> Option<String> {
        let has_deadlines = |key: &Key| {
            self.keyspace.slot(key).is_some_and(|slot| !slot.entry.member_deadlines.is_empty())
        };
        let why = if is_listing(command.spec) {
            "names no keys"
        } else if matches!(command.spec.run, Run::Write(_))
            && command.spec.writes()
            && !matches!(command.spec.name, "del" | "unlink")
            && command.keys().iter().any(has_deadlines)
        {
            "writes a hash whose fields have deadlines"
        } else {
            return None;
        };
        let name = command.spec.name;
        Some(format!("ERR respite: '{name}' {why}, so it cannot run with what only Redis can"))
    }

    /// Says whether Redis lacks any of these keys, which the end of the turn mends.
    async fn restore_evicted(&mut self, keys: &[&Key]) -> Result<bool, Fault> {
        let Some(replica) = &self.replica else { return Ok(false) };
        let is_evicted = |key: &&&Key| {
            replica.glances.get(**key).is_some_and(|glance| glance.entry.kind.is_none())
                && self.keyspace.slot(key).is_some_and(|slot| slot.entry.kind.is_some())
        };
        let evicted: Vec<Key> = keys.iter().filter(is_evicted).map(|key| (*key).clone()).collect();
        self.load(each(evicted.iter().cloned(), &Parts::All), Purpose::Use).await?;
        for key in &evicted {
            self.known.entry(key.clone()).or_default().resend = true;
        }
        Ok(!evicted.is_empty())
    }

    async fn send_to_redis(
        &mut self,
        job: &mut Job,
        commands: &[Command],
        protocol: Protocol,
        written: Vec<Key>,
    ) -> Result<(), Fault> {
        let mut requests = Vec::with_capacity(commands.len());
        for Command { db, request, .. } in commands {
            self.keyspace.db = *db;
            let script = commands::for_redis(&self.keyspace, &request.args());
            requests.push((*db, script.unwrap_or_else(|| request.clone())));
        }
        self.replica()?.claim(std::iter::empty()).await?;
        let stamp = self.stamp();
        let result = self.replica()?.relay(&requests, protocol, &written, stamp).await;
        if !matches!(result, Err(Fault::Retry)) {
            let epoch = self.head.epoch;
            job.sent = Some(Sent { epoch, written: written.clone(), stamp, verdict: None });
            self.memory.disputed.extend(written.iter().cloned());
        }
        job.verdict = Some(result?.map(|replies| Answer::Transaction(Some(replies))));

        self.replica()?.claim(written.iter()).await?;
        self.confirm(job);
        let wants: Vec<_> = written.into_iter().map(|key| (key, Parts::All)).collect();
        let entries = self.replica()?.read(&wants).await?;
        for ((key, _), entry) in wants.into_iter().zip(entries) {
            let known = self.known.entry(key.clone()).or_default();
            (known.read_back, known.altered, known.touches) = (true, true, None);
            let entry = self.storable(&key, entry);
            self.admit(key, Slot { entry, change: None });
        }
        Ok(())
    }
}
