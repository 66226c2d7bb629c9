//! Requests, and the parser that finds them in a stream.

use bytes::Bytes;
use smallvec::SmallVec;

use super::{inline, parse_integer, short_header, write_bulk, write_header};

/// A command's words, its name first.
pub type Args<'a> = SmallVec<&'a [u8], 6>;

type Spans = SmallVec<(usize, usize), 4>;

/// The longest inline command or length line, as in Redis.
const MAX_LINE: usize = 64 * 1024;

/// A command that owns its bytes, for work that outlives the read buffer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Request {
    raw: Bytes,
    spans: Spans,
}

impl Request {
    pub fn new<A: AsRef<[u8]>>(args: &[A]) -> Self {
        let size: usize = args.iter().map(|arg| arg.as_ref().len() + 16).sum();
        let mut raw = Vec::with_capacity(size + 8);
        write_header(&mut raw, b'*', args.len());
        let mut spans = Spans::with_capacity(args.len());
        for arg in args {
            write_bulk(&mut raw, arg.as_ref());
            spans.push((raw.len() - 2 - arg.as_ref().len(), raw.len() - 2));
        }
        Self { raw: raw.into(), spans }
    }

    pub fn args(&self) -> Args<'_> {
        self.spans.iter().map(|&(start, end)| &self.raw[start..end]).collect()
    }

    /// The command as a RESP array.
    pub fn raw(&self) -> &[u8] {
        &self.raw
    }
}

/// Appends a command to `out` as a RESP array.
pub fn write_command<A: AsRef<[u8]>>(out: &mut Vec<u8>, args: &[A]) {
    write_header(out, b'*', args.len());
    for arg in args {
        write_bulk(out, arg.as_ref());
    }
}

/// Bounds on one request. They are checked against declared lengths, before any byte arrives.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub bytes: usize,
    pub arguments: usize,
}

/// A request that cannot be read. The stream is out of step, so the connection must close.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("invalid multibulk length")]
    ArgumentCount,
    #[error("invalid bulk length")]
    BulkLength,
    #[error("expected '$', got '{}'", char::from(*.0))]
    ExpectedBulk(u8),
    #[error("expected CRLF after a bulk string")]
    ExpectedLineEnd,
    #[error("too big inline request")]
    LongInline,
    #[error("too big mbulk count string")]
    LongArgumentCount,
    #[error("too big bulk count string")]
    LongBulkLength,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("invalid multibulk length: the limit is {0} arguments")]
    TooManyArguments(usize),
    #[error("invalid bulk length: the limit is {0} bytes in a request")]
    TooLarge(usize),
}

/// One request found in the input.
#[derive(Debug)]
pub struct Parsed<'a> {
    /// How many bytes of the input it took.
    pub consumed: usize,
    /// Empty for a blank line or an empty array, which get no reply.
    pub args: Args<'a>,
    /// The command as a RESP array: the bytes received, unless it came inline.
    pub raw: &'a [u8],
}

/// Finds requests. Given the same bytes again with more behind them, it goes on where it stopped.
#[derive(Debug, Default)]
pub struct Parser {
    /// Where the unread part of the current request starts.
    offset: usize,
    /// How many bytes of the current line are known to hold no line feed.
    searched: usize,
    missing_arguments: usize,
    inline: Option<Request>,
}

impl Parser {
    /// Reads the request at the start of `input`, or returns `None` if it is not all there.
    #[inline]
    pub fn parse<'a>(
        &'a mut self,
        input: &'a [u8],
        limits: Limits,
    ) -> Result<Option<Parsed<'a>>, ProtocolError> {
        match input.first() {
            None => Ok(None),
            Some(b'*') => self.parse_array(input, limits),
            Some(_) => self.parse_inline(input),
        }
    }

    #[inline]
    fn parse_array<'a>(
        &mut self,
        input: &'a [u8],
        limits: Limits,
    ) -> Result<Option<Parsed<'a>>, ProtocolError> {
        // A request that comes in pieces is read once more when it is whole, to gather its words.
        if self.offset > 0 && self.walk(input, limits, |_| {})?.is_none() {
            return Ok(None);
        }
        let mut args = Args::new();
        let consumed = self.walk(input, limits, |arg| args.push(arg))?;
        Ok(consumed.map(|consumed| Parsed { consumed, args, raw: &input[..consumed] }))
    }

    /// Goes on through an array, and gives its size if it is all there.
    #[inline]
    fn walk<'a>(
        &mut self,
        input: &'a [u8],
        limits: Limits,
        mut each: impl FnMut(&'a [u8]),
    ) -> Result<Option<usize>, ProtocolError> {
        if self.offset == 0 {
            let Some((count, size)) = self.header(input, ProtocolError::LongArgumentCount)? else {
                return Ok(None);
            };
            let count = count.filter(|&count| count <= i64::from(i32::MAX));
            let count = count.ok_or(ProtocolError::ArgumentCount)?;
            self.missing_arguments = usize::try_from(count).unwrap_or(0);
            if self.missing_arguments > limits.arguments {
                return Err(ProtocolError::TooManyArguments(limits.arguments));
            }
            self.offset = size;
        }
        while self.missing_arguments > 0 {
            let Some((length, size)) = self.header(input, ProtocolError::LongBulkLength)? else {
                return Ok(None);
            };
            if input[self.offset] != b'$' {
                return Err(ProtocolError::ExpectedBulk(input[self.offset]));
            }
            let length = length.and_then(|length| usize::try_from(length).ok());
            let start = self.offset + size;
            let end = start.saturating_add(length.ok_or(ProtocolError::BulkLength)?);
            if end > limits.bytes {
                return Err(ProtocolError::TooLarge(limits.bytes));
            }
            match input.get(start..end + 2) {
                None => return Ok(None),
                Some([arg @ .., b'\r', b'\n']) => each(arg),
                Some(_) => return Err(ProtocolError::ExpectedLineEnd),
            }
            self.offset = end + 2;
            self.missing_arguments -= 1;
        }
        Ok(Some(std::mem::take(&mut self.offset)))
    }

    /// The number in the line at `offset`, such as `$12\r\n`, and the size of that line.
    #[inline(always)]
    fn header(
        &mut self,
        input: &[u8],
        too_long: ProtocolError,
    ) -> Result<Option<(Option<i64>, usize)>, ProtocolError> {
        let rest = &input[self.offset..];
        if let Some((number, size)) = short_header(rest).filter(|_| rest[0] != b'\n') {
            self.searched = 0;
            return Ok(Some((i64::try_from(number).ok(), size)));
        }
        Ok(self.line(input, too_long)?.map(|line| match line {
            [_, digits @ .., b'\r', b'\n'] => (parse_integer(digits), line.len()),
            _ => (None, line.len()),
        }))
    }

    fn parse_inline<'a>(&'a mut self, input: &[u8]) -> Result<Option<Parsed<'a>>, ProtocolError> {
        let Some(line) = self.line(input, ProtocolError::LongInline)? else {
            return Ok(None);
        };
        let words = inline::split(line).ok_or(ProtocolError::UnbalancedQuotes)?;
        let request = self.inline.insert(Request::new(&words));
        Ok(Some(Parsed { consumed: line.len(), args: request.args(), raw: request.raw() }))
    }

    /// The line at `offset`, with its line feed.
    fn line<'a>(
        &mut self,
        input: &'a [u8],
        too_long: ProtocolError,
    ) -> Result<Option<&'a [u8]>, ProtocolError> {
        let rest = &input[self.offset..];
        let window = &rest[self.searched..rest.len().min(MAX_LINE)];
        match window.iter().position(|&byte| byte == b'\n') {
            Some(at) => Ok(Some(&rest[..=std::mem::take(&mut self.searched) + at])),
            None if rest.len() >= MAX_LINE => Err(too_long),
            None => {
                self.searched = rest.len();
                Ok(None)
            }
        }
    }
}
