//! Running `SESSION.GET` in a worker, on copies of its hashes from the cache or from Redis.

use bytes::Bytes;

use super::Pipeline;
use crate::engine::commands::{self, Spec};
use crate::engine::{Entry, Key, Keyspace, Kind, Millis, Parts, Slot, Want};
use crate::protocol::{Reply, decode, write_command};

pub fn can_peek(spec: &Spec) -> bool {
    spec.name == "session.get"
}

impl Pipeline {
    pub(super) fn wants(&self, spec: &Spec, args: &[&[u8]]) -> Vec<(Key, Parts)> {
        let wants = spec.wants(self.shared().rules(), self.session.0, args);
        wants.into_iter().filter_map(Want::into_key).collect()
    }

    /// Runs a command on the copies that `fill` makes. The reply counts if it has changed none.
    pub(super) fn peek(
        &self,
        spec: &Spec,
        args: &[&[u8]],
        now: Millis,
        fill: impl FnOnce(&mut Keyspace, Vec<(Key, Parts)>) -> Option<()>,
    ) -> Option<Reply> {
        let mut keyspace = Keyspace::new(now, self.shared().rules(), 0);
        keyspace.db = self.session.0;
        fill(&mut keyspace, self.wants(spec, args))?;
        let reply = commands::execute(&mut keyspace, spec, args).ok()?;
        keyspace.into_slots().values().all(|slot| slot.change.is_none()).then_some(reply)
    }

    /// Answers the command at `at` from the replies that follow `MULTI`'s, and says whether it could.
    pub(super) fn peek_in(
        &self,
        at: usize,
        mut replies: impl Iterator<Item = Bytes>,
        out: &mut Vec<u8>,
    ) -> bool {
        let shared = self.shared();
        let fill = |keyspace: &mut Keyspace, wants: Vec<(Key, Parts)>| {
            wants.iter().all(|(key, _)| shared.protects(key.name())).then_some(())?;
            read_hashes(&replies.find(|reply| *reply != "+QUEUED\r\n")?, keyspace, wants)
        };
        let reply = self.peek(self.queue[at].spec, &self.args(at), shared.clock.now(), fill);
        reply.inspect(|reply| reply.write(out, self.session.1)).is_some()
    }
}

/// Asks Redis for these hashes as they all are at one moment, and says how many replies will come.
pub fn request_hashes(request: &mut Vec<u8>, wants: &[(Key, Parts)]) -> usize {
    let mut count = 0;
    let mut add = |args: &[&[u8]]| {
        write_command(request, args);
        count += 1;
    };
    add(&[b"MULTI"]);
    for (key, parts) in wants {
        if let Parts::Members(fields) = parts {
            add(&[b"HLEN", key.name()]);
            let mut args = vec![&b"HMGET"[..], key.name()];
            args.extend(fields.iter().map(|field| &field[..]));
            add(&args);
        } else {
            add(&[b"HGETALL", key.name()]);
        }
    }
    add(&[b"EXEC"]);
    count
}

/// Takes in the reply to `EXEC`. `None` if Redis has refused any part.
fn read_hashes(reply: &[u8], keyspace: &mut Keyspace, wants: Vec<(Key, Parts)>) -> Option<()> {
    let Ok(Reply::Array(replies)) = decode(reply) else { return None };
    let mut replies = replies.iter();
    for (key, parts) in wants {
        let entry = match (parts, replies.next()?) {
            (Parts::Members(fields), Reply::Integer(len)) => {
                let values = replies.next()?.items().iter().map(|value| value.as_bytes().cloned());
                Entry {
                    kind: (*len > 0).then_some(Kind::Hash),
                    len: usize::try_from(*len).ok()?,
                    members: fields.into_iter().zip(values).collect(),
                    complete: false,
                    ..Entry::ABSENT
                }
            }
            (_, Reply::Map(pairs)) => whole(pairs.iter().map(|(field, value)| [field, value])),
            (_, Reply::Array(items)) => whole(items.as_chunks().0.iter().map(<[_; 2]>::each_ref)),
            _ => return None,
        };
        keyspace.insert(key, Slot { entry, change: None });
    }
    Some(())
}

fn whole<'a>(pairs: impl Iterator<Item = [&'a Reply; 2]>) -> Entry {
    let bytes = |reply: &Reply| -> Option<Bytes> { reply.as_bytes().cloned() };
    Entry::whole(Kind::Hash, pairs.filter_map(|[field, value]| bytes(field).zip(bytes(value))))
}
