//! A rehearsal of Lua's pattern matching that can be stopped.
//!
//! Lua's own matcher may backtrack for years, and no hook runs meanwhile. So each search is first
//! walked here, step for step. Once that has ended in time, Lua's will too.

use std::ops::Range;

use smallvec::SmallVec;

use crate::engine::script::machine::is_late;

/// How much work is done between two looks at the clock.
const STRIDE: usize = 1 << 16;

/// Why a search has ended early.
enum Halt {
    Late,
    /// Lua stops at the same place, with an error.
    Malformed,
}

/// Where a match ends, if there is one.
type Found = Result<Option<usize>, Halt>;

/// How many matches, up to `most`, Lua will find from `at` on. `None` if the time has run out.
pub fn rehearse(text: &[u8], pattern: &[u8], mut at: usize, most: usize) -> Option<usize> {
    let pattern = pattern.split(|&byte| byte == 0).next().unwrap_or_default();
    let anchored = pattern.strip_prefix(b"^");
    let (mut search, mut count) = (Search { text, captures: SmallVec::new(), work: 0 }, 0);
    while at <= text.len() && count < most {
        search.captures.clear();
        match search.walk(at, anchored.unwrap_or(pattern)) {
            Ok(Some(end)) => (count, at) = (count + 1, end.max(at + 1)),
            Ok(None) => at += 1,
            Err(Halt::Malformed) => break,
            Err(Halt::Late) => return None,
        }
        if anchored.is_some() {
            break;
        }
    }
    Some(count)
}

#[derive(Clone)]
enum Capture {
    Open(usize),
    Closed(Range<usize>),
    Position,
}

struct Search<'a> {
    text: &'a [u8],
    captures: SmallVec<Capture, 8>,
    work: usize,
}

impl Search<'_> {
    fn spend(&mut self, work: usize) -> Result<(), Halt> {
        self.work += work;
        if self.work < STRIDE {
            return Ok(());
        }
        self.work = 0;
        if is_late() { Err(Halt::Late) } else { Ok(()) }
    }

    fn walk(&mut self, at: usize, pattern: &[u8]) -> Found {
        self.spend(1)?;
        let ahead = &self.text[at..];
        let (taken, rest) = match pattern {
            [] => return Ok(Some(at)),
            [b'$'] => return Ok(ahead.is_empty().then_some(at)),
            [b'(', b')', rest @ ..] => return self.open(Capture::Position, at, rest),
            [b'(', rest @ ..] => return self.open(Capture::Open(at), at, rest),
            [b')', rest @ ..] => return self.close(at, rest),
            [b'%', b'b', open, close, rest @ ..] => (self.balanced(at, *open, *close)?, rest),
            [b'%', b'f', b'[', ..] => {
                let (set, rest) = split_class(&pattern[2..])?;
                self.spend(set.len())?;
                let holds = |byte: Option<&u8>| takes(set, byte.copied().unwrap_or(0));
                ((!holds(self.text[..at].last()) && holds(ahead.first())).then_some(0), rest)
            }
            [b'%', b'b' | b'f', ..] => return Err(Halt::Malformed),
            [b'%', digit @ b'0'..=b'9', rest @ ..] => (self.repeated(at, *digit)?, rest),
            _ => return self.item(at, pattern),
        };
        taken.map_or(Ok(None), |taken| self.walk(at + taken, rest))
    }

    /// A class, which may be repeated, and what follows it.
    fn item(&mut self, at: usize, pattern: &[u8]) -> Found {
        let (class, rest) = split_class(pattern)?;
        let (least, most, rest) = match rest {
            [b'?', rest @ ..] => (0, 1, rest),
            [b'*', rest @ ..] => (0, usize::MAX, rest),
            [b'+', rest @ ..] => (1, usize::MAX, rest),
            [b'-', rest @ ..] => return self.fewest(at, class, rest),
            _ => (1, 1, rest),
        };
        let mut count = 0;
        while count < most && self.takes_at(at + count, class)? {
            count += 1;
        }
        for count in (least..=count).rev() {
            if let Some(end) = self.walk(at + count, rest)? {
                return Ok(Some(end));
            }
        }
        Ok(None)
    }

    fn fewest(&mut self, mut at: usize, class: &[u8], rest: &[u8]) -> Found {
        loop {
            let found = self.walk(at, rest)?;
            if found.is_some() || !self.takes_at(at, class)? {
                return Ok(found);
            }
            at += 1;
        }
    }

    fn takes_at(&mut self, at: usize, class: &[u8]) -> Result<bool, Halt> {
        self.spend(class.len())?;
        Ok(self.text.get(at).is_some_and(|&byte| takes(class, byte)))
    }

    fn open(&mut self, capture: Capture, at: usize, rest: &[u8]) -> Found {
        self.captures.push(capture);
        let found = self.walk(at, rest);
        self.captures.pop();
        found
    }

    fn close(&mut self, at: usize, rest: &[u8]) -> Found {
        let open = |(index, capture): (usize, &Capture)| match capture {
            Capture::Open(start) => Some((index, *start)),
            _ => None,
        };
        let innermost = self.captures.iter().enumerate().rev().find_map(open);
        let (index, start) = innermost.ok_or(Halt::Malformed)?;
        self.captures[index] = Capture::Closed(start..at);
        let found = self.walk(at, rest);
        self.captures[index] = Capture::Open(start);
        found
    }

    /// The length of the bracketed text at `at`.
    fn balanced(&mut self, at: usize, open: u8, close: u8) -> Found {
        let Some(inside) = self.text[at..].strip_prefix(&[open]) else { return Ok(None) };
        let mut depth = 1;
        let last = inside.iter().position(|&byte| {
            depth += if byte == close { -1 } else { i64::from(byte == open) };
            depth == 0
        });
        self.spend(last.unwrap_or(inside.len()))?;
        Ok(last.map(|last| last + 2))
    }

    /// The length of an earlier capture, if its text comes again at `at`.
    fn repeated(&mut self, at: usize, digit: u8) -> Found {
        match self.captures.get(usize::from(digit.wrapping_sub(b'1'))).cloned() {
            Some(Capture::Closed(range)) => {
                self.spend(range.len())?;
                Ok(self.text[at..].starts_with(&self.text[range.clone()]).then_some(range.len()))
            }
            Some(Capture::Position) => Ok(None),
            _ => Err(Halt::Malformed),
        }
    }
}

/// The class that a pattern starts with, such as `a`, `%d` or `[^%s,]`, and the rest.
fn split_class(pattern: &[u8]) -> Result<(&[u8], &[u8]), Halt> {
    let width = |at: usize| 1 + usize::from(pattern.get(at) == Some(&b'%'));
    let mut end = width(0);
    if pattern.starts_with(b"[") {
        end += usize::from(pattern.starts_with(b"[^"));
        // The first member may be the bracket itself.
        end += width(end);
        while pattern.get(end).is_some_and(|&byte| byte != b']') {
            end += width(end);
        }
        end += 1;
    }
    pattern.split_at_checked(end).ok_or(Halt::Malformed)
}

fn takes(class: &[u8], byte: u8) -> bool {
    match class {
        [b'.'] => true,
        [b'%', letter] => is_named(*letter, byte),
        [b'[', b'^', members @ .., b']'] => !is_member(members, byte),
        [b'[', members @ .., b']'] => is_member(members, byte),
        literal => literal == [byte],
    }
}

fn is_member(mut members: &[u8], byte: u8) -> bool {
    loop {
        let (found, rest) = match members {
            [] => return false,
            // What a range leaves of an escape takes the closing bracket for its letter.
            [b'%'] => return byte == b']',
            [b'%', letter, rest @ ..] => (is_named(*letter, byte), rest),
            [first, b'-', last, rest @ ..] => ((*first..=*last).contains(&byte), rest),
            [only, rest @ ..] => (*only == byte, rest),
        };
        if found {
            return true;
        }
        members = rest;
    }
}

fn is_named(letter: u8, byte: u8) -> bool {
    let found = match letter.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => matches!(byte, b' ' | b'\t'..=b'\r'),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return letter == byte,
    };
    found == letter.is_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rehearsal_finds_as_many_matches_as_lua() {
        let lua = mlua::Lua::new();
        let count = "local text, pattern = ... return select(2, text:gsub(pattern, ''))";
        let count = lua.load(count).into_function().unwrap();
        let pieces: Vec<_> =
            "a b . . %a %D %s %p [ab] [^a] [a-c] []%]] [ ] ^ $ * + - ? ( ) (.) (a*) () \
             %1 %2 %b() %f[%w] % \0"
                .split(' ')
                .collect();
        let (mut rng, mut compared) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..30_000 {
            let mut draw = |from: &[&str], most| -> String {
                (0..rng.usize(..most)).map(|_| from[rng.usize(..from.len())]).collect()
            };
            let text = draw(&["a", "a", "b", "1", " ", "\x0b", "(", ")", "]", "-", "\0"], 12);
            let pattern = draw(&pieces, 6);
            let ours = rehearse(text.as_bytes(), pattern.as_bytes(), 0, usize::MAX);
            if let Ok(theirs) = count.call((&text[..], &pattern[..])) {
                assert_eq!(ours, Some(theirs), "{pattern:?} in {text:?}");
                compared += 1;
            }
        }
        assert!(compared > 15_000, "{compared}");
    }
}
