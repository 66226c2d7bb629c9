//! `MULTI` and `EXEC`.

use super::local::database;
use super::relay::check_keys;
use super::session::Session;
use crate::engine::commands::{Run, Spec, unknown_command};
use crate::protocol::{Reply, Request, Scanner};
use crate::store::Command;

pub struct Transaction {
    commands: Vec<Command>,
    size: usize,
    /// The database that the next command will find selected.
    db: u8,
    spoiled: bool,
}

impl Transaction {
    /// Whether a command is queued, rather than run at once.
    pub fn takes(spec: &Spec) -> bool {
        !matches!(spec.name, "exec" | "discard" | "multi" | "watch" | "quit" | "reset")
    }

    pub fn len(&self) -> usize {
        self.commands.len()
    }

    /// Makes `EXEC` fail.
    pub fn spoil(&mut self) {
        (self.commands, self.size, self.spoiled) = (Vec::new(), 0, true);
    }
}

impl Session {
    /// The bytes of the commands that wait for `EXEC`.
    #[inline]
    pub fn queued_size(&self) -> usize {
        self.transaction.as_ref().map_or(0, |transaction| transaction.size)
    }

    pub fn multi(&mut self) -> Result<Reply, Reply> {
        if self.transaction.is_some() {
            return Err(Reply::error("ERR MULTI calls can not be nested"));
        }
        self.transaction =
            Some(Transaction { commands: Vec::new(), size: 0, db: self.db, spoiled: false });
        Ok(Reply::OK)
    }

    pub fn discard(&mut self) -> Result<Reply, Reply> {
        self.transaction.take().ok_or(Reply::error("ERR DISCARD without MULTI"))?;
        self.backend.unwatch();
        Ok(Reply::OK)
    }

    pub async fn watch(&mut self, names: &[&[u8]]) -> Result<Reply, Reply> {
        if self.transaction.is_some() {
            return Err(Reply::error("ERR WATCH inside MULTI is not allowed"));
        }
        self.backend.watch(self.scope(), names).await.map(|()| Reply::OK)
    }

    pub async fn enqueue(&mut self, spec: &'static Spec, args: &[&[u8]], out: &mut Vec<u8>) {
        if spec.is_unknown() && !self.shared.hub.redis_knows(args[0]).await {
            return self.reject(out, &unknown_command(args));
        }
        match self.try_enqueue(spec, args) {
            Ok(()) => self.reply(out, &Reply::status("QUEUED")),
            Err(error) => self.reject(out, &error),
        }
    }

    fn try_enqueue(&mut self, spec: &'static Spec, args: &[&[u8]]) -> Result<(), Reply> {
        check_keys(&spec.keys(args))?;
        let Some(transaction) = self.transaction.as_mut().filter(|open| !open.spoiled) else {
            return Ok(());
        };
        let settings = &self.shared.settings;
        let (most, largest) = (settings.max_queued_commands, settings.max_request_size);
        let request = Request::new(args);
        transaction.size += request.raw().len();
        if transaction.len() >= most || transaction.size > largest {
            return Err(Reply::error(format!(
                "ERR the limit is {most} commands and {largest} bytes in a transaction"
            )));
        }
        transaction.commands.push(Command { db: transaction.db, spec, request });
        if spec.name == "select" {
            transaction.db = database(args[1]).unwrap_or(transaction.db);
        }
        Ok(())
    }

    /// The data commands run first, as one. If they did, the server's own take their places
    /// among the replies.
    pub async fn exec(&mut self, out: &mut Vec<u8>) {
        let Some(Transaction { commands, spoiled, .. }) = self.transaction.take() else {
            return self.reply(out, &Reply::error("ERR EXEC without MULTI"));
        };
        if spoiled || self.backend.watch_failed() {
            self.backend.unwatch();
            let text = "EXECABORT Transaction discarded because of previous errors.";
            return self.reply(out, &Reply::error(text));
        }
        let is_local = |command: &Command| matches!(command.spec.run, Run::Local);
        if !commands.iter().any(is_local) {
            return self.backend.transaction(self.scope(), commands, out).await;
        }
        let data = commands.iter().filter(|command| !is_local(command)).cloned().collect();
        let mut outcome = Vec::new();
        self.backend.transaction(self.scope(), data, &mut outcome).await;
        let Some(mut replies) = split_array(&outcome) else {
            return out.extend_from_slice(&outcome);
        };
        out.extend_from_slice(format!("*{}\r\n", commands.len()).as_bytes());
        for command in &commands {
            if is_local(command) {
                self.run_local(command.spec, &command.request.args(), out).await;
            } else {
                out.extend_from_slice(replies.next().unwrap_or(b"-ERR a reply is missing\r\n"));
            }
        }
    }
}

/// The raw elements of a complete reply, if it is an array that is not nil.
pub fn split_array(reply: &[u8]) -> Option<impl Iterator<Item = &[u8]>> {
    let [b'*', b'0'..=b'9', ..] = reply else { return None };
    let mut rest = &reply[memchr::memchr(b'\n', reply)? + 1..];
    Some(std::iter::from_fn(move || rest.split_off(..Scanner::default().scan(rest).ok()??)))
}
