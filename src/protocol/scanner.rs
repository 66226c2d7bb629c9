//! Replies as they come from Redis: finding where each ends, and decoding the few that need it.

use bytes::Bytes;

use super::{Reply, parse_integer, short_header};

/// The deepest nesting that `decode` follows. The scanner has no such limit.
const MAX_DEPTH: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the reply is not in Redis's protocol")]
pub struct MalformedReply;

/// Finds the end of a reply without decoding it, going on where it stopped.
#[derive(Debug, Default)]
pub struct Scanner {
    offset: usize,
    /// Values still to come, at any depth: one number, so nesting costs no stack.
    missing: usize,
}

impl Scanner {
    /// The length of the reply at the start of `input`, or `None` if it is not all there.
    #[inline]
    pub fn scan(&mut self, input: &[u8]) -> Result<Option<usize>, MalformedReply> {
        self.missing = self.missing.max(1);
        while self.missing > 0 {
            let Some(token) = token(&input[self.offset..])? else {
                return Ok(None);
            };
            self.offset += token.size;
            self.missing = (self.missing - 1).checked_add(token.children).ok_or(MalformedReply)?;
        }
        Ok(Some(std::mem::take(&mut self.offset)))
    }
}

/// A scalar, or the header of an aggregate.
struct Token<'a> {
    marker: u8,
    /// `None` for a negative length, which is RESP2's null.
    text: Option<&'a [u8]>,
    children: usize,
    size: usize,
}

#[inline(always)]
fn token(input: &[u8]) -> Result<Option<Token<'_>>, MalformedReply> {
    let short = short_header(input);
    let search = || input.iter().position(|&byte| byte == b'\n');
    let Some(line_feed) = short.map(|(_, size)| size - 1).or_else(search) else {
        return Ok(None);
    };
    let [marker, ref line @ .., b'\r'] = input[..line_feed] else {
        return Err(MalformedReply);
    };
    let mut token = Token { marker, text: Some(line), children: 0, size: line_feed + 1 };
    if matches!(marker, b'+' | b'-' | b':' | b'_' | b',' | b'#' | b'(') {
        return Ok(Some(token));
    }
    let length = match short {
        Some((length, _)) => Some(length),
        None => usize::try_from(parse_integer(line).ok_or(MalformedReply)?).ok(),
    };
    match (marker, length) {
        (b'$' | b'*', None) => token.text = None,
        (b'$' | b'=' | b'!', Some(length)) => {
            let end = token.size.saturating_add(length);
            if input.len() < end.saturating_add(2) {
                return Ok(None);
            }
            token.text = Some(&input[token.size..end]);
            token.size = end + 2;
        }
        (b'*' | b'~' | b'>', Some(length)) => token.children = length,
        (b'%', Some(length)) => token.children = length.saturating_mul(2),
        // Attributes come before the value that they describe.
        (b'|', Some(length)) => token.children = length.saturating_mul(2).saturating_add(1),
        _ => return Err(MalformedReply),
    }
    Ok(Some(token))
}

/// Decodes the complete reply at the start of `input`.
pub fn decode(mut input: &[u8]) -> Result<Reply, MalformedReply> {
    decode_next(&mut input, MAX_DEPTH).ok_or(MalformedReply)
}

fn decode_next(input: &mut &[u8], depth: usize) -> Option<Reply> {
    let token = token(input).ok()??;
    *input = &input[token.size..];
    let mut children = Vec::with_capacity(token.children.min(input.len() / 3).min(1024));
    for _ in 0..token.children {
        children.push(decode_next(input, depth.checked_sub(1)?)?);
    }
    let Some(text) = token.text else {
        return Some(if token.marker == b'*' { Reply::NilArray } else { Reply::Nil });
    };
    Some(match token.marker {
        b'+' => Reply::Status(Bytes::copy_from_slice(text)),
        b'-' | b'!' => Reply::Error(Bytes::copy_from_slice(text)),
        b':' => Reply::Integer(parse_integer(text)?),
        b'$' => Reply::bulk(text),
        b'=' => Reply::Verbatim(Bytes::copy_from_slice(text.get(4..)?)),
        b',' => Reply::Double(str::from_utf8(text).ok()?.parse().ok()?),
        b'#' => Reply::Boolean(text == b"t"),
        b'(' => Reply::BigNumber(Bytes::copy_from_slice(text)),
        b'*' => Reply::Array(children),
        b'~' => Reply::Set(children),
        b'>' => Reply::Push(children),
        b'|' => children.pop()?,
        b'%' => {
            let mut halves = children.into_iter();
            Reply::Map(std::iter::from_fn(|| halves.next().zip(halves.next())).collect())
        }
        _ => Reply::Nil,
    })
}
