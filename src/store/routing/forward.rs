//! Sending reads and touches straight to Redis, as the bytes that came.

use bytes::Bytes;
use smallvec::SmallVec;

use super::{Pipeline, listing, peek};
use crate::engine::commands::{Run, Spec};
use crate::engine::is_hidden;
use crate::protocol::{Scanner, write_command};
use crate::redis::{RedisError, Replies, is_redirection};
use crate::store::gate::Gate;
use crate::store::replica::{Layout, script};
use crate::store::touch::Touch;

/// A key whose reply is larger than this is not worth caching.
const CACHEABLE_REPLY: usize = 256 * 1024;

#[derive(Clone, Copy)]
enum Way<'a> {
    /// On protected keys: the reply counts only if Redis is still complete.
    Read,
    /// The same, followed by `EXISTS`, for Redis may have evicted the key.
    ReadIfPresent,
    /// As reads of the hashes that the engine needs to answer it.
    Peek,
    Touch(Touch<'a>),
    /// On no protected key: Redis's reply is the only one there is.
    Relay,
}

/// The commands for one node, and then their replies.
#[derive(Default)]
struct Parcel {
    node: usize,
    request: Vec<u8>,
    count: usize,
    has_touch: bool,
    replies: Replies,
    /// Redis was complete and current when it gave them.
    is_trusted: bool,
}

/// How each command goes, and in which parcel.
type Ways<'a> = SmallVec<(Way<'a>, usize), 4>;
type Parcels = SmallVec<Parcel, 1>;

impl Parcel {
    /// How many replies count whatever came after them. A touch checks Redis as it runs, and one
    /// that has taken effect must not be repeated.
    fn vouched(&self, ways: &Ways) -> usize {
        if !self.has_touch || (self.is_trusted && !self.replies.has_error) {
            return 0;
        }
        let mut raw = self.replies.raw.clone();
        let replies = std::iter::from_fn(|| next_reply(&mut raw));
        let touched = |((way, _), reply): (&(Way, usize), Bytes)| {
            matches!(way, Way::Touch(_)) && reply == script::YES
        };
        let touched: Vec<bool> = ways.iter().zip(replies).map(touched).collect();
        touched.iter().rposition(|touched| *touched).map_or(0, |last| last + 1)
    }
}

fn next_reply(raw: &mut Bytes) -> Option<Bytes> {
    Some(raw.split_to(Scanner::default().scan(raw).ok()??))
}

impl Pipeline {
    /// Answers as many commands as it can from `start` on, and says how many.
    pub(super) async fn forward(&self, start: usize, out: &mut Vec<u8>) -> usize {
        let (shared, (db, protocol)) = (self.shared(), self.session);
        let layout = shared.layout.lock().clone();
        if !shared.has_redis() || (layout.is_some() && db != 0) {
            return 0;
        }
        let ((gate, _touching), epoch) = (shared.gate(), shared.epoch());
        let (ways, mut parcels) = self.pack(start, gate, layout.as_deref());
        let send = |parcel: &Parcel| {
            let link = self.router.link((db, protocol, parcel.node), epoch, layout.as_ref())?;
            Some(link.send(&parcel.request, parcel.count))
        };
        let sent: SmallVec<_, 1> = parcels.iter().map(send).collect();
        for (parcel, sent) in parcels.iter_mut().zip(sent) {
            let Some(sent) = sent else { continue };
            match sent.await {
                Ok(replies) => parcel.replies = replies,
                Err(error @ RedisError::Lost(_)) if parcel.has_touch => {
                    *shared.suspicion.lock() = Some((epoch, format!("Redis failed: {error}")));
                }
                Err(_) => {}
            }
            parcel.is_trusted = gate.is_some_and(|gate| gate.trusts(&parcel.replies));
        }

        let written = out.len();
        let answered = match parcels.as_slice() {
            [Parcel { is_trusted: true, replies, .. }]
                if !replies.has_error && ways.iter().all(|(way, _)| matches!(way, Way::Read)) =>
            {
                out.extend_from_slice(&replies.raw);
                ways.len()
            }
            _ => {
                let vouched = parcels.first().map_or(0, |parcel| parcel.vouched(&ways));
                let passes = |(at, (way, place)): &(usize, &(Way, usize))| {
                    self.pass_on(start + at, *way, &mut parcels[*place], *at < vouched, out)
                };
                ways.iter().enumerate().take_while(passes).count()
            }
        };
        if out.len() - written <= CACHEABLE_REPLY {
            self.offer_to_cache(start..start + answered);
        }
        answered
    }

    /// Takes commands up to the first that must go to the writer.
    fn pack(
        &self,
        start: usize,
        gate: Option<Gate>,
        layout: Option<&Layout>,
    ) -> (Ways<'_>, Parcels) {
        let (mut ways, mut parcels) = (Ways::new(), Parcels::new());
        let (id, mut may_miss) = (fastrand::u64(..), false);
        for (at, queued) in self.queue.iter().enumerate().skip(start) {
            let args = self.args(at);
            let keys = queued.spec.keys(&args);
            let Some(way) = self.way(queued.spec, &args, &keys, gate) else { break };
            // A touch behind a read that misses would run twice.
            if may_miss && matches!(way, Way::Touch(_)) {
                break;
            }
            let Some(node) = layout.map_or(Some(0), |layout| layout.node_of(&keys)) else { break };
            let place =
                parcels.iter().position(|parcel| parcel.node == node).unwrap_or_else(|| {
                    parcels.push(Parcel { node, ..Parcel::default() });
                    parcels.len() - 1
                });
            let Parcel { request, count, has_touch, .. } = &mut parcels[place];
            if let (Way::Touch(touch), Some(gate)) = (way, gate) {
                let now = self.shared().clock.now();
                script::write_touch(request, self.session.0, args[1], touch, gate, id, now);
                *has_touch = true;
            } else if let Way::Peek = way {
                let reads = peek::request_hashes(request, &self.wants(queued.spec, &args));
                (*count, may_miss) = (*count + reads - 1, true);
            } else {
                request.extend_from_slice(&self.buffer[queued.raw.clone()]);
            }
            if let Way::ReadIfPresent = way {
                write_command(request, &[b"EXISTS", args[1]]);
                (*count, may_miss) = (*count + 1, true);
            }
            *count += 1;
            ways.push((way, place));
        }
        (ways, parcels)
    }

    fn way<'a>(
        &self,
        spec: &Spec,
        args: &[&'a [u8]],
        keys: &[&[u8]],
        gate: Option<Gate>,
    ) -> Option<Way<'a>> {
        let (shared, db) = (self.shared(), self.session.0);
        if listing::is_listing(spec) || keys.iter().any(|name| is_hidden(name)) {
            return None;
        }
        let is_relayed = matches!(spec.run, Run::Relay);
        let is_read = spec.forwards() || (is_relayed && !spec.writes());
        if is_read
            && !keys.iter().any(|name| shared.protects(name))
            && (is_relayed || !keys.is_empty())
        {
            return Some(Way::Relay);
        }
        let gate = gate?;
        if peek::can_peek(spec) {
            // Where touches go, there is one Redis and no cache that is ahead of it.
            return (gate.touches && !gate.evicting).then_some(Way::Peek);
        }
        if !is_read {
            let touch =
                Touch::of(spec, args, &shared.settings.lazy_fields).filter(|_| gate.touches)?;
            return shared.protects(args[1]).then_some(Way::Touch(touch));
        }
        if !gate.touches && keys.iter().any(|name| shared.cache.is_ahead(db, name)) {
            return None;
        }
        match keys {
            _ if !gate.evicting => Some(Way::Read),
            [name] if args.get(1) == Some(name) => Some(Way::ReadIfPresent),
            _ => None,
        }
    }

    /// Answers the command at `at` from the parcel's next replies, unless they cannot be trusted.
    fn pass_on(
        &self,
        at: usize,
        way: Way,
        parcel: &mut Parcel,
        is_vouched: bool,
        out: &mut Vec<u8>,
    ) -> bool {
        let mut next = || next_reply(&mut parcel.replies.raw);
        let Some(reply) = next() else { return false };
        let is_sound = is_vouched || (parcel.is_trusted && !reply.starts_with(b"-"));
        let is_passed = match way {
            Way::Relay => !is_redirection(&reply),
            Way::Read => is_sound,
            Way::ReadIfPresent => is_sound && next().is_some_and(|exists| exists == script::YES),
            Way::Peek => return is_sound && self.peek_in(at, std::iter::from_fn(next), out),
            Way::Touch(_) => is_sound && reply == script::YES,
        };
        match way {
            Way::Touch(touch) if is_passed => touch.reply().write(out, self.session.1),
            _ if is_passed => out.extend_from_slice(&reply),
            _ => {}
        }
        is_passed
    }

    fn offer_to_cache(&self, answered: std::ops::Range<usize>) {
        let shared = self.shared();
        if !shared.cache.is_open(shared.clock.uptime()) {
            return;
        }
        let reads = answered
            .filter(|at| matches!(self.queue[*at].spec.run, Run::Read(_)) && shared.cache.admits());
        shared.cache.want(reads.flat_map(|at| self.wants(self.queue[at].spec, &self.args(at))));
    }
}
