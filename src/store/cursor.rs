//! The cursors of `SCAN` as clients hold them. Each names its source, so that one from another
//! source starts over, which repeats keys but misses none.

/// The source is in this many low bits.
const TAG_BITS: u32 = 5;

#[derive(Debug, Clone, Copy)]
pub enum Origin {
    Table,
    /// In this epoch.
    Redis(u64),
}

impl Origin {
    fn tag(self) -> u64 {
        match self {
            Self::Table => 0,
            Self::Redis(epoch) => epoch % 31 + 1,
        }
    }

    /// The source's own cursor for a client's.
    pub fn accept(self, cursor: u64) -> u64 {
        if cursor % (1 << TAG_BITS) == self.tag() { cursor >> TAG_BITS } else { 0 }
    }

    /// The client's cursor for the source's own.
    pub fn issue(self, cursor: u64) -> u64 {
        if cursor == 0 { 0 } else { cursor << TAG_BITS | self.tag() }
    }
}
