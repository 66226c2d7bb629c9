//! Running clients' jobs in a turn.

use super::{Fault, Purpose, Turn, Wants, add_want, finish};
use crate::engine::commands::{self, Run};
use crate::engine::{Key, Keyspace, Kind, Outcome, Parts, Rules, Stop, Want};
use crate::protocol::Reply;
use crate::store::job::{Answer, Command, Job, Task, Verdict, Watched};

/// After this many microseconds the rest waits for another turn, so that leases are renewed.
const LONGEST_RUN: i64 = 100_000;

/// A script that goes from member to member would run once for each, so after this many runs
/// keys are loaded whole.
const PARTIAL_RUNS: usize = 8;

const MAY_BE_EVICTED: &str =
    "ERR respite: the database is down, and Redis may have evicted this key";
const CANNOT_WATCH: &str = "ERR respite: WATCH works only on protected keys";

/// What the jobs will need, as far as that shows before they run.
pub fn wants(jobs: &[Job], rules: Rules) -> Wants {
    let mut wants = Wants::new();
    for job in jobs {
        add_wants(&mut wants, job, rules);
    }
    wants
}

fn add_wants(wants: &mut Wants, job: &Job, rules: Rules) {
    let mut named = match &job.task {
        Task::Watch(keys) => keys.clone(),
        Task::Transaction { watched, .. } => watched.0.iter().map(|(key, _)| key.clone()).collect(),
        _ => Vec::new(),
    };
    for command in job.commands() {
        if matches!(job.task, Task::Transaction { relayed: true, .. }) {
            named.extend(command.keys());
            continue;
        }
        add_keys(wants, command.spec.wants(rules, command.db, &command.request.args()));
    }
    named.into_iter().for_each(|key| add_want(wants, key, Parts::NONE));
}

/// What the jobs' scripts will probably need, now that the sizes of their keys are known.
fn guesses(jobs: &[Job], keyspace: &Keyspace) -> Wants {
    let mut wants = Wants::new();
    let is_ours = |job: &&Job| !matches!(job.task, Task::Transaction { relayed: true, .. });
    for Command { db, spec, request } in jobs.iter().filter(is_ours).flat_map(Job::commands) {
        add_keys(&mut wants, commands::guesses(keyspace, *db, spec, &request.args()));
    }
    wants
}

fn add_keys(wants: &mut Wants, more: Vec<Want>) {
    for (key, parts) in more.into_iter().filter_map(Want::into_key) {
        add_want(wants, key, parts);
    }
}

impl Turn<'_> {
    /// Gives each job a verdict, unless it must wait for a later turn.
    pub(super) async fn serve(&mut self, jobs: &mut [Job], wants: Wants) -> Result<(), Fault> {
        self.load(wants, Purpose::Use).await?;
        self.load(guesses(jobs, &self.keyspace), Purpose::Use).await?;
        // Redis must have all that the turn has changed when it runs a command, and a watch must
        // see all of it.
        jobs.sort_by_key(|job| match job.task {
            Task::Transaction { relayed: true, .. } => 0,
            Task::Watch(_) => 2,
            _ => 1,
        });
        let until = self.shared.clock.uptime() + LONGEST_RUN;
        for job in jobs {
            if self.shared.clock.uptime() > until {
                self.outcome.more = true;
                break;
            }
            if self.may_be_evicted(job) {
                job.verdict = Some(Err(MAY_BE_EVICTED.to_owned()));
            } else if matches!(job.task, Task::Transaction { relayed: true, .. }) {
                self.relay(job).await?;
            } else {
                job.verdict = self.run(&mut job.task, until).await?;
            }
            self.mark_written(job.commands());
        }
        Ok(())
    }

    async fn run(&mut self, task: &mut Task, until: i64) -> Result<Option<Verdict>, Fault> {
        let answer = match task {
            Task::Run(commands) => {
                let mut replies = Vec::with_capacity(commands.len());
                for command in commands.iter() {
                    if !replies.is_empty() && self.shared.clock.uptime() > until {
                        return Ok(Some(Ok(Answer::Interrupted(replies))));
                    }
                    let Some(reply) = self.execute(|keyspace| reply(keyspace, command)).await?
                    else {
                        break;
                    };
                    replies.push(reply);
                }
                Answer::Replies(replies)
            }
            Task::Transaction { watched, .. } if self.has_changed(watched) => {
                Answer::Transaction(None)
            }
            Task::Transaction { commands, relayed, .. } => {
                let all = |keyspace: &mut Keyspace| {
                    commands.iter().map(|command| reply(keyspace, command)).collect()
                };
                let replies = self.execute(|keyspace| keyspace.atomically(all)).await?;
                *relayed = replies.is_none();
                self.outcome.more |= *relayed;
                return Ok(replies.map(|replies| Ok(Answer::Transaction(Some(replies)))));
            }
            Task::Watch(keys) => return Ok(Some(self.watch(keys))),
            Task::Page { db, cursor, count } => {
                let page = self.list(*db, *cursor, *count).await?;
                return Ok(page.map(|page| page.map(|(cursor, keys)| Answer::Page(cursor, keys))));
            }
            Task::Chore(chore, walk) => return self.do_chore(*chore, *walk).await,
            Task::Check | Task::Stop => Answer::Done,
        };
        Ok(Some(Ok(answer)))
    }

    /// Runs the engine until it has all that it needs. `None` if only Redis can do this.
    async fn execute<T>(
        &mut self,
        step: impl Fn(&mut Keyspace) -> Outcome<T>,
    ) -> Result<Option<T>, Fault> {
        let (mut last, mut runs) = (Vec::new(), 0);
        loop {
            runs += 1;
            let missing = match step(&mut self.keyspace) {
                Ok(result) => return Ok(Some(result)),
                Err(Stop::Missing(missing)) if missing != last => missing,
                Err(_) => return Ok(None),
            };
            let mut wants = Wants::new();
            for want in missing.iter().cloned() {
                match want {
                    Want::Key(key, _) if runs > PARTIAL_RUNS => {
                        add_want(&mut wants, key, Parts::All)
                    }
                    Want::Key(key, parts) => add_want(&mut wants, key, parts),
                    Want::Names(db) => self.load_names(db).await?,
                }
            }
            self.load(wants, Purpose::Use).await?;
            last = missing;
        }
    }

    /// Redis cannot be asked whether it has these keys, so even a write that changes nothing in
    /// the table must outrank it later: a logout, above all.
    fn mark_written(&mut self, commands: &[Command]) {
        if !self.shared.has_redis() || self.replica.is_some() {
            return;
        }
        let is_ours =
            |command: &&Command| command.spec.writes() && matches!(command.spec.run, Run::Write(_));
        for key in commands.iter().filter(is_ours).flat_map(Command::keys) {
            if let Some(known) = self.known.get_mut(&key) {
                known.record = true;
            }
        }
    }

    fn may_be_evicted(&self, job: &Job) -> bool {
        let Some(replica) = self.replica.as_ref().filter(|_| self.table.is_none()) else {
            return false;
        };
        let mut wants = Wants::new();
        if replica.view.marker.evicting && job.sent.is_none() {
            add_wants(&mut wants, job, self.keyspace.rules);
        }
        wants
            .keys()
            .filter_map(|key| replica.glances.get(key))
            .any(|glance| glance.entry.kind.is_none())
    }

    /// A number that differs once the key has changed, and whether this turn has changed it.
    fn mark(&mut self, key: &Key) -> Option<(i64, bool)> {
        let stamp = self.stamp();
        let (slot, known) = (self.keyspace.slot(key)?, self.known.get(key)?);
        let is_changed = finish::record(key, known, &self.keyspace).is_some();
        let version = match (&self.table, &self.replica) {
            (None, Some(_)) if is_changed => -stamp,
            (None, Some(replica)) => {
                -replica.glances.get(key)?.note.max(replica.view.marker.counter)
            }
            _ if is_changed => self.version,
            _ => known.version,
        };
        Some((version.wrapping_mul(2) + i64::from(slot.entry.kind.is_some()), is_changed))
    }

    pub(super) fn has_changed(&mut self, watched: &Watched) -> bool {
        watched.0.iter().any(|(key, mark)| self.mark(key) != Some((*mark, false)))
    }

    fn watch(&mut self, keys: &[Key]) -> Verdict {
        let mark =
            |key: &Key| Some((key.clone(), self.mark(key).filter(|_| !self.is_foreign(key))?.0));
        let marks = keys.iter().map(mark).collect::<Option<_>>().ok_or(CANNOT_WATCH)?;
        Ok(Answer::Watched(Watched(marks)))
    }

    pub(super) fn is_foreign(&self, key: &Key) -> bool {
        self.keyspace.slot(key).is_some_and(|slot| slot.entry.kind == Some(Kind::Foreign))
    }
}

fn reply(keyspace: &mut Keyspace, command: &Command) -> Outcome {
    keyspace.db = command.db;
    match commands::execute(keyspace, command.spec, &command.request.args()) {
        Err(Stop::Error(text)) => Ok(Reply::Error(text)),
        other => other,
    }
}
