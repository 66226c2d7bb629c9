//! A real Redis Cluster.

use std::process::Command;

use super::{Port, Redis, output_of, show, text, wait_until};

const SLOTS: usize = 16384;

pub struct Cluster {
    /// The primaries in the order of their slots, and then any others.
    pub nodes: Vec<Redis>,
    buses: Vec<Port>,
}

impl Cluster {
    pub fn start(primaries: usize) -> Self {
        let mut cluster = Self { nodes: Vec::new(), buses: Vec::new() };
        for at in 0..primaries {
            let (first, last) = (SLOTS * at / primaries, SLOTS * (at + 1) / primaries - 1);
            let mut node = cluster.launch().client();
            node.check(&format!("CLUSTER SET-CONFIG-EPOCH {}", at + 1), "OK");
            node.check(&format!("CLUSTER ADDSLOTSRANGE {first} {last}"), "OK");
        }
        cluster.gather();
        cluster
    }

    pub fn url(&self) -> String {
        self.nodes[0].url()
    }

    pub fn id(&self, node: usize) -> String {
        text(&self.nodes[node].client().run("CLUSTER MYID"))
    }

    /// Adds a primary without slots.
    pub fn add_node(&mut self) -> usize {
        self.launch();
        self.gather();
        self.nodes.len() - 1
    }

    pub fn add_replica_of(&mut self, primary: usize) -> usize {
        let node = self.add_node();
        let mut replica = self.nodes[node].client();
        replica.eventually(&format!("CLUSTER REPLICATE {}", self.id(primary)), "OK");
        wait_until("the replica", || {
            replica.info("replication", "master_link_status").as_deref() == Some("up")
        });
        node
    }

    /// Moves the lowest slots of a node as an operator would.
    pub fn reshard(&self, from: usize, to: usize, slots: usize) {
        output_of(
            Command::new("redis-cli")
                .args([
                    "--cluster",
                    "reshard",
                    &self.nodes[0].address().to_string(),
                    "--cluster-yes",
                ])
                .args(["--cluster-from", &self.id(from), "--cluster-to", &self.id(to)])
                .args(["--cluster-slots", &slots.to_string()]),
        );
    }

    pub fn move_slot(&self, slot: i64, from: usize, to: usize) {
        let (mut source, mut target) = (self.nodes[from].client(), self.nodes[to].client());
        target.check(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", self.id(from)), "OK");
        source.check(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", self.id(to)), "OK");
        let port = self.nodes[to].address().port();
        while let [key] = source.run(&format!("CLUSTER GETKEYSINSLOT {slot} 1")).items() {
            source.run(&format!("MIGRATE 127.0.0.1 {port} {} 0 60000 REPLACE", text(key)));
        }
        for node in [&mut target, &mut source] {
            node.check(&format!("CLUSTER SETSLOT {slot} NODE {}", self.id(to)), "OK");
        }
    }

    fn launch(&mut self) -> &Redis {
        let bus = Port::reserve();
        let number = bus.number().to_string();
        let options = [
            "--cluster-enabled",
            "yes",
            "--cluster-port",
            &number,
            "--repl-diskless-sync-delay",
            "0",
        ];
        self.nodes.push(Redis::with_options(&options));
        self.buses.push(bus);
        self.nodes.last().unwrap()
    }

    /// Introduces all nodes to each other, and waits until they agree.
    fn gather(&self) {
        for node in &self.nodes {
            for (other, bus) in self
                .nodes
                .iter()
                .zip(&self.buses)
                .filter(|(other, _)| other.address() < node.address())
            {
                node.client().check(
                    &format!("CLUSTER MEET 127.0.0.1 {} {}", other.address().port(), bus.number()),
                    "OK",
                );
            }
        }
        wait_until("the Cluster to agree", || {
            self.nodes.iter().all(|node| {
                let mut client = node.client();
                let known = text(&client.run("CLUSTER NODES"));
                show(&client.run("CLUSTER INFO")).contains("cluster_state:ok")
                    && known.lines().count() == self.nodes.len()
                    && !known.contains("handshake")
            })
        });
    }
}
