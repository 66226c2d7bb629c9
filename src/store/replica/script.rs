//! The scripts that respite runs inside Redis.

use std::sync::LazyLock;

use sha1::{Digest, Sha1};

use crate::engine::Millis;
use crate::protocol::write_command;
use crate::store::gate::Gate;
use crate::store::touch::{self, Touch};

pub struct Script {
    pub source: &'static str,
    pub sha: String,
}

impl Script {
    fn new(source: &'static str) -> Self {
        Self { source, sha: hex::encode(Sha1::digest(source)) }
    }
}

pub static CLAIM: LazyLock<Script> =
    LazyLock::new(|| Script::new(concat!(include_str!("glance.lua"), include_str!("claim.lua"))));
pub static GLANCE: LazyLock<Script> =
    LazyLock::new(|| Script::new(concat!(include_str!("glance.lua"), "return glance(KEYS[1])")));
pub static GUARDED: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("guarded.lua")));
pub static TOUCH: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("touch.lua")));

/// The reply to a touch that took effect, and to `EXISTS` of a key that does.
pub const YES: &[u8] = b":1\r\n";

pub fn write_touch(
    out: &mut Vec<u8>,
    db: u8,
    key: &[u8],
    touch: Touch,
    gate: Gate,
    pipeline: u64,
    now: Millis,
) {
    let [mut a, mut b, mut c, mut d, mut e, mut f, mut g] = [itoa::Buffer::new(); 7];
    let mut args: smallvec::SmallVec<&[u8], 12> = smallvec::SmallVec::from([
        &b"EVALSHA"[..],
        TOUCH.sha.as_bytes(),
        b"1",
        key,
        a.format(gate.epoch).as_bytes(),
        b.format(gate.floor).as_bytes(),
        c.format(db).as_bytes(),
        d.format(touch::due(now)).as_bytes(),
        e.format(touch::MARGIN).as_bytes(),
        f.format(pipeline).as_bytes(),
    ]);
    match touch {
        Touch::Field { name, value, .. } => args.extend([name, value]),
        Touch::Lifetime(lifetime) => args.push(g.format(lifetime).as_bytes()),
    }
    write_command(out, &args);
}
