//! One client from its first byte to its last: read, run, reply.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use super::Shared;
use super::backend::Backend;
use super::clients::Addresses;
use super::session::{Next, Session};
use super::socket::Socket;
use crate::protocol::{Parser, Protocol, Reply};
use crate::redis::Stream;

const TLS_HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// How long a client that holds much memory may go without reading or sending.
pub const STUCK_TIME: Duration = Duration::from_secs(5);
/// One batch in this many is timed.
const SAMPLING: u32 = 16;

const TOO_MANY: &str = "ERR max number of clients reached";
const PROTECTED: &str = "DENIED respite has no password, so it serves only clients on the \
    loopback interface. Set RESPITE_PASSWORD to serve others.";

pub async fn serve(stream: std::net::TcpStream, shared: Arc<Shared>, backend: Backend) {
    let outcome = match Box::pin(Connection::open(stream, shared, backend)).await {
        Ok(Some(mut connection)) => connection.run().await,
        other => other.map(drop),
    };
    if let Err(error) = outcome {
        tracing::debug!(%error, "a client's connection ended");
    }
}

pub struct Connection {
    pub socket: Socket,
    pub session: Session,
    /// Held while a large request arrives and runs.
    pub place: Option<OwnedSemaphorePermit>,
    parser: Parser,
    batches: u32,
}

impl Connection {
    /// `None` if the client has been turned away.
    async fn open(
        stream: std::net::TcpStream,
        shared: Arc<Shared>,
        backend: Backend,
    ) -> io::Result<Option<Box<Self>>> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        let keepalive = socket2::TcpKeepalive::new().with_time(Duration::from_secs(300));
        socket2::SockRef::from(&stream).set_tcp_keepalive(&keepalive)?;
        let addresses = Addresses { peer: stream.peer_addr()?, local: stream.local_addr()? };
        let stream = TcpStream::from_std(stream)?;
        let session = if shared.access.admits(addresses.peer.ip()) {
            Session::open(&shared, addresses, backend).ok_or(TOO_MANY)
        } else {
            Err(PROTECTED)
        };
        let stream: Box<dyn Stream> = match shared.access.tls() {
            Some(tls) => Box::new(timeout(TLS_HANDSHAKE_TIME, tls.accept(stream)).await??),
            None => Box::new(stream),
        };
        let mut socket = Socket::new(stream);
        match session {
            Ok(session) => {
                let parser = Parser::default();
                Ok(Some(Box::new(Self { socket, session, place: None, parser, batches: 0 })))
            }
            Err(refusal) => {
                shared.meters.rejected();
                Reply::error(refusal).write(socket.output.tail(), Protocol::Resp2);
                socket.close().await.map(|()| None)
            }
        }
    }

    async fn run(&mut self) -> io::Result<()> {
        loop {
            match self.run_batch().await {
                Next::Close => break,
                Next::Block(command) => {
                    if !Box::pin(self.block(*command)).await? {
                        break;
                    }
                }
                Next::Continue if self.socket.is_congested() => {
                    self.place = None;
                    Box::pin(self.wait_for_reader()).await?;
                }
                Next::Continue if self.is_over() => break,
                Next::Continue if self.is_amid_large_request() => {
                    Box::pin(self.wait_for_large_input()).await?;
                }
                Next::Continue => poll_fn(|cx| self.poll_input(cx)).await?,
            }
        }
        self.place = None;
        Box::pin(self.close()).await
    }

    /// Runs the requests that have arrived, or as many as the client has room for.
    async fn run_batch(&mut self) -> Next {
        let Self { socket, session, parser, .. } = self;
        if socket.input.is_empty() || socket.is_congested() {
            return Next::Continue;
        }
        let started = Instant::now();
        let (mut commands, mut next) = (0, Next::Continue);
        while matches!(next, Next::Continue) && !socket.is_congested() {
            let out = socket.output.tail();
            let request = match parser.parse(socket.input.pending(), session.limits()) {
                Ok(Some(request)) => request,
                Ok(None) => break,
                Err(error) => {
                    session.backend.flush(out).await;
                    session.reply(out, &Reply::error(format!("ERR Protocol error: {error}")));
                    next = Next::Close;
                    break;
                }
            };
            if !request.args.is_empty() {
                commands += 1;
                if !session.try_push(&request.args, request.raw, out) {
                    next = Box::pin(session.run(&request.args, request.raw, out)).await;
                }
            }
            let consumed = { request }.consumed;
            socket.input.advance(consumed);
            if session.backend.is_full() {
                socket.input.tidy();
                session.backend.flush(out).await;
            }
        }
        socket.input.tidy();
        session.backend.flush(socket.output.tail()).await;
        session.note_activity(started, commands);
        if self.batches.is_multiple_of(SAMPLING) {
            session.shared.meters.duration.record(started.elapsed());
        }
        self.batches = self.batches.wrapping_add(1);
        let has_finished = commands > 0 && self.session.queued_size() == 0;
        if has_finished || !self.is_amid_large_request() {
            self.place = None;
        }
        next
    }

    /// Whether no more requests will be taken.
    pub fn is_over(&self) -> bool {
        self.socket.ended || self.session.client.is_draining()
    }

    /// Sends replies and messages until more input comes, or it is over.
    pub fn poll_input(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        self.send(cx)?;
        if self.socket.read(cx) || self.is_over() { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    /// Waits for a slow reader to take something. Its requests are stored meanwhile, because
    /// many clients read nothing until they have sent their whole pipeline.
    async fn wait_for_reader(&mut self) -> io::Result<()> {
        let (could_store, authenticated) = (self.can_store_input(), self.session.authenticated);
        let progress = poll_fn(|cx| {
            let wrote = self.send(cx)?;
            self.store_input(cx);
            if wrote || self.can_store_input() != could_store {
                return Poll::Ready(Ok(()));
            }
            Poll::Pending
        });
        if could_store && authenticated {
            return progress.await;
        }
        timeout(STUCK_TIME, progress).await.inspect_err(|_| {
            let client = self.session.client.id;
            tracing::warn!(
                client,
                "closing a client that reads nothing: max_unread_size is reached"
            );
        })?
    }

    pub fn can_store_input(&self) -> bool {
        self.socket.input.len() < self.session.unread_limit()
    }

    pub fn store_input(&mut self, cx: &mut Context) {
        while self.can_store_input() && self.socket.read(cx) {}
    }

    /// Writes what the client will take, and says whether that was anything.
    pub fn send(&mut self, cx: &mut Context) -> io::Result<bool> {
        let Self { socket, session: Session { client, protocol, .. }, .. } = self;
        client.waker.register(cx.waker());
        if client.is_killed() {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        let mut wrote = socket.write(cx)?;
        while client.has_mail() && !socket.is_congested() {
            client.write_mail(socket.output.tail(), *protocol);
            wrote |= socket.write(cx)?;
        }
        Ok(wrote)
    }

    async fn close(&mut self) -> io::Result<()> {
        let client = &self.session.client;
        let killed = poll_fn(|cx| {
            client.waker.register(cx.waker());
            if client.is_killed() { Poll::Ready(Ok(())) } else { Poll::Pending }
        });
        tokio::select! {
            biased;
            outcome = killed => outcome,
            outcome = self.socket.close() => outcome,
        }
    }
}
