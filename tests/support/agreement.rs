//! Whether two raw replies to one command are the same, as far as Redis defines them.

use respite::protocol::{Reply, decode};

/// Sorts the groups of `width` elements, of a reply whose order Redis does not define.
fn sorted(reply: Reply, width: usize) -> Reply {
    let sort = |items: Vec<Reply>| {
        let mut groups: Vec<_> = items.chunks(width).collect();
        groups.sort_by_key(|group| format!("{group:?}"));
        groups.concat()
    };
    match reply {
        Reply::Array(items) => Reply::Array(sort(items)),
        Reply::Set(items) => Reply::Set(sort(items)),
        Reply::Map(mut pairs) => {
            pairs.sort_by_key(|pair| format!("{pair:?}"));
            Reply::Map(pairs)
        }
        other => other,
    }
}

/// Only the shape of a reply whose content is random.
fn shape(reply: Reply) -> Reply {
    match reply {
        Reply::Bulk(_) => Reply::bulk(""),
        Reply::Double(_) => Reply::Double(0.0),
        Reply::Array(items) => Reply::Array(items.into_iter().map(shape).collect()),
        other => other,
    }
}

pub fn agree(name: &str, ours: &[u8], theirs: &[u8]) -> bool {
    let (first, second) = (decode(ours).unwrap(), decode(theirs).unwrap());
    let page = |reply: &Reply, width| reply.items().last().map(|page| sorted(page.clone(), width));
    match (name, &first, &second) {
        _ if ours == theirs => true,
        (_, Reply::Error(_), _) | (_, _, Reply::Error(_)) => false,
        // The two clocks are read at different moments.
        ("ttl" | "expiretime", Reply::Integer(a @ 1..), Reply::Integer(b @ 1..)) => {
            a.abs_diff(*b) < 600
        }
        ("pttl" | "pexpiretime", Reply::Integer(a @ 1..), Reply::Integer(b @ 1..)) => {
            a.abs_diff(*b) < 600_000
        }
        ("httl" | "hexpiretime" | "hpttl" | "hpexpiretime", Reply::Array(a), Reply::Array(b)) => {
            let raw = |reply: &Reply| format!(":{}\r\n", reply.as_integer().unwrap());
            a.len() == b.len()
                && a.iter()
                    .zip(b)
                    .all(|(a, b)| agree(&name[1..], raw(a).as_bytes(), raw(b).as_bytes()))
        }
        ("randomkey" | "hrandfield" | "srandmember" | "zrandmember", ..) => {
            shape(first) == shape(second)
        }
        ("scan" | "sscan", ..) => page(&first, 1) == page(&second, 1),
        ("hscan" | "zscan", ..) => page(&first, 2) == page(&second, 2),
        ("hgetall", ..) => sorted(first, 2) == sorted(second, 2),
        ("keys" | "hkeys" | "hvals" | "smembers" | "spop" | "sunion" | "sinter" | "sdiff", ..) => {
            sorted(first, 1) == sorted(second, 1)
        }
        _ => false,
    }
}
