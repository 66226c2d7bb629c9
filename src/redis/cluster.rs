//! A Cluster's primaries, and sending commands to whichever of them has a slot.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
pub use redis_protocol::redis_keyslot as slot_of;

use super::{Connection, Connector, RedisError};
use crate::protocol::{Protocol, Reply, write_command};

pub const SLOTS: usize = 16384;

/// How often a command is sent on before the Cluster counts as failing.
const MAX_REDIRECTIONS: usize = 100;

/// Which primary serves each slot.
#[derive(Clone)]
pub struct Topology {
    /// In the order of their addresses.
    pub nodes: Arc<[Node]>,
    owners: Arc<[u16]>,
}

pub struct Node {
    address: (String, u16),
    pub connector: Connector,
}

impl Topology {
    /// Asks any node.
    pub async fn discover(connector: &Connector, any: &mut Connection) -> Result<Self, RedisError> {
        let mut request = Vec::new();
        write_command(&mut request, &["CLUSTER", "SLOTS"]);
        let listed = any.call(&request, 1).await?.pop().unwrap_or(Reply::Nil);
        let topology = Self::read(connector, &listed);
        let topology =
            topology.ok_or_else(|| RedisError::unsent("the Cluster does not serve every slot"))?;
        connector.fall_back_on(topology.nodes.iter().map(|node| &node.connector));
        Ok(topology)
    }

    fn read(connector: &Connector, listed: &Reply) -> Option<Self> {
        let range = |listed: &Reply| {
            let [first, last, primary, ..] = listed.items() else { return None };
            let [host, port, ..] = primary.items() else { return None };
            let host = host.as_bytes().map(|host| String::from_utf8_lossy(host).into_owned());
            let address = (host.unwrap_or_default(), u16::try_from(port.as_integer()?).ok()?);
            Some((
                usize::try_from(first.as_integer()?).ok()?
                    ..=usize::try_from(last.as_integer()?).ok()?,
                address,
            ))
        };
        let ranges: Vec<_> = listed.items().iter().map(range).collect::<Option<_>>()?;
        let mut addresses: Vec<_> = ranges.iter().map(|(_, address)| address.clone()).collect();
        addresses.sort_unstable();
        addresses.dedup();
        let mut owners = vec![None; SLOTS];
        for (slots, address) in ranges {
            owners
                .get_mut(slots)?
                .fill(u16::try_from(addresses.binary_search(&address).ok()?).ok());
        }
        let node = |address: (String, u16)| {
            Some(Node { connector: connector.sibling(&address.0, address.1)?, address })
        };
        Some(Self {
            nodes: addresses.into_iter().map(node).collect::<Option<_>>()?,
            owners: owners.into_iter().collect::<Option<_>>()?,
        })
    }

    pub fn owner(&self, slot: u16) -> usize {
        self.owners[usize::from(slot) % SLOTS].into()
    }
}

/// A node's word that a command belongs elsewhere, or cannot run just now. Nothing has run.
enum Redirection {
    Moved(u16, usize),
    Ask(usize),
    Later,
}

/// Whether a raw reply sends its command elsewhere.
pub fn is_redirection(reply: &[u8]) -> bool {
    [&b"-MOVED "[..], b"-ASK ", b"-TRYAGAIN "].iter().any(|start| reply.starts_with(start))
}

/// The node that a raw reply sends its command to, and whether `ASKING` must come first there.
pub fn redirected_to(connector: &Connector, reply: &[u8]) -> Option<(Connector, bool)> {
    let text = str::from_utf8(reply.strip_prefix(b"-")?).ok()?;
    let (code, _, (host, port)) = read_redirection(text.trim_end())?;
    Some((connector.sibling(&host, port)?, code == "ASK"))
}

/// The code, slot and address of `MOVED` or `ASK`.
fn read_redirection(text: &str) -> Option<(&str, u16, (String, u16))> {
    let (code, rest) = text.split_once(' ').filter(|(code, _)| matches!(*code, "MOVED" | "ASK"))?;
    let (slot, address) = rest.split_once(' ')?;
    let (host, port) = address.rsplit_once(':')?;
    Some((code, slot.parse().ok()?, (host.to_owned(), port.parse().ok()?)))
}

/// A connection to every primary. It fails once the set of primaries changes.
pub struct Cluster {
    pub topology: Topology,
    connections: Vec<Connection>,
}

impl Cluster {
    pub async fn connect(topology: Topology, protocol: Protocol) -> Result<Self, RedisError> {
        let connections =
            try_join_all(topology.nodes.iter().map(|node| node.connector.connect(0, protocol)))
                .await?;
        Ok(Self { topology, connections })
    }

    pub fn take_pushes(&mut self) -> Vec<Reply> {
        self.connections.iter_mut().flat_map(Connection::take_pushes).collect()
    }

    /// Sends each node the commands that `write` adds and counts for it, all at once.
    pub async fn on_each(
        &mut self,
        mut write: impl FnMut(usize, &mut Vec<u8>) -> usize,
    ) -> Result<Vec<Vec<Reply>>, RedisError> {
        let mut requests = vec![(Vec::new(), 0); self.connections.len()];
        for (node, (raw, count)) in requests.iter_mut().enumerate() {
            *count = write(node, raw);
        }
        let mut calls = Vec::new();
        for (connection, (raw, count)) in self.connections.iter_mut().zip(&requests) {
            calls.push(connection.call(raw, *count));
        }
        try_join_all(calls).await
    }

    /// Sends a group of commands for each slot, following `MOVED` and `ASK`, and gives each group's
    /// replies. `write` gets the group and the node, and counts what it adds.
    pub async fn route(
        &mut self,
        slots: &[u16],
        write: impl Fn(usize, usize, &mut Vec<u8>) -> usize,
    ) -> Result<Vec<Vec<Reply>>, RedisError> {
        let mut answers = vec![Vec::new(); slots.len()];
        let mut waiting: Vec<(usize, Option<usize>)> =
            (0..slots.len()).map(|group| (group, None)).collect();
        for round in 0..MAX_REDIRECTIONS {
            if waiting.is_empty() {
                return Ok(answers);
            }
            if round > 2 {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            let mut sent = vec![Vec::new(); self.connections.len()];
            for (group, asked) in waiting.drain(..) {
                sent[asked.unwrap_or(self.topology.owner(slots[group]))].push((
                    group,
                    asked.is_some(),
                    0,
                ));
            }
            let replies = self.on_each(|node, raw| {
                let mut total = 0;
                for (group, asking, count) in &mut sent[node] {
                    if *asking {
                        write_command(raw, &["ASKING"]);
                    }
                    *count = write(*group, node, raw);
                    total += *count + usize::from(*asking);
                }
                total
            });
            for (replies, sent) in replies.await?.into_iter().zip(sent) {
                let mut replies = replies.into_iter();
                for (group, asking, count) in sent {
                    answers[group] = replies.by_ref().skip(asking.into()).take(count).collect();
                    match answers[group]
                        .iter()
                        .find_map(|reply| self.redirection(reply))
                        .transpose()?
                    {
                        Some(Redirection::Moved(slot, node)) => {
                            Arc::make_mut(&mut self.topology.owners)[usize::from(slot) % SLOTS] =
                                node as u16;
                            waiting.push((group, None));
                        }
                        Some(Redirection::Ask(node)) => waiting.push((group, Some(node))),
                        Some(Redirection::Later) => waiting.push((group, None)),
                        None => {}
                    }
                }
            }
        }
        Err(RedisError::lost("the Cluster keeps redirecting"))
    }

    fn redirection(&self, reply: &Reply) -> Option<Result<Redirection, RedisError>> {
        let Reply::Error(text) = reply else { return None };
        let text = str::from_utf8(text).ok()?;
        // A script that has removed its key from a slot that is moving cannot create it again there.
        if text.starts_with("TRYAGAIN") || text.contains("non local key") {
            return Some(Ok(Redirection::Later));
        }
        let (code, slot, address) = read_redirection(text)?;
        Some(match self.topology.nodes.iter().position(|node| node.address == address) {
            Some(node) if code == "ASK" => Ok(Redirection::Ask(node)),
            Some(node) => Ok(Redirection::Moved(slot, node)),
            None => Err(RedisError::lost("the Cluster has a new primary")),
        })
    }
}
