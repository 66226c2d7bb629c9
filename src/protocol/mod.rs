//! RESP on bytes: requests in, replies out. Nothing here knows a socket.

mod inline;
mod reply;
mod request;
mod scanner;

pub use reply::{Protocol, Reply, format_double};
pub use request::{Args, Limits, Parsed, Parser, ProtocolError, Request, write_command};
pub use scanner::{MalformedReply, Scanner, decode};

/// Reads an integer as strictly as Redis does: no sign but `-`, no spaces, no leading zeros.
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        b"0" => return Some(0),
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    if !matches!(digits.first(), Some(b'1'..=b'9')) {
        return None;
    }
    // Summed below zero, where the range is one wider.
    let below_zero = digits.iter().try_fold(0i64, |sum, &digit| {
        let digit = digit.is_ascii_digit().then(|| i64::from(digit - b'0'))?;
        sum.checked_mul(10)?.checked_sub(digit)
    })?;
    if negative { Some(below_zero) } else { below_zero.checked_neg() }
}

/// The number and the size of a line such as `$12\r\n` at the start of `input`, if the number is
/// below 100. Most are, and they need no search for the line's end.
#[inline]
fn short_header(input: &[u8]) -> Option<(usize, usize)> {
    let value = |digit: u8| usize::from(digit - b'0');
    match *input {
        [_, ones @ b'0'..=b'9', b'\r', b'\n', ..] => Some((value(ones), 4)),
        [_, tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', ..] => {
            Some((value(tens) * 10 + value(ones), 5))
        }
        _ => None,
    }
}

/// Writes a line such as `*3` or `$12`.
fn write_header(out: &mut Vec<u8>, marker: u8, number: impl itoa::Integer) {
    out.push(marker);
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    out.extend_from_slice(b"\r\n");
}

fn write_bulk(out: &mut Vec<u8>, bytes: &[u8]) {
    write_header(out, b'$', bytes.len());
    out.extend_from_slice(bytes);
    out.extend_from_slice(b"\r\n");
}
