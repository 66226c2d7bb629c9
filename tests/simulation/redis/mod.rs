//! A Redis server on pipes in memory. The engine runs its data commands.

mod data;
mod scripts;

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::{Buf, Bytes, BytesMut};
use parking_lot::Mutex;
use respite::protocol::{Protocol, Reply, Scanner, decode};
use respite::redis::{Dial, Stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tracing::trace;

use data::Caller;
pub use data::Data;
use scripts::Scripts;

use crate::world::Condition::{Dead, Frozen};
use crate::world::{Bug, Host, Place, World};

const HERE: Place = Place::Redis;
const READ_SIZE: usize = 32 << 10;

pub struct Server {
    pub data: Mutex<Data>,
    scripts: Mutex<Scripts>,
    world: Arc<World>,
}

struct Session {
    caller: Caller,
    protocol: Protocol,
    queued: Option<Vec<Vec<Bytes>>>,
    /// A command was refused since `MULTI`.
    doomed: bool,
}

impl Server {
    pub fn new(world: &Arc<World>, ahead: u64) -> Arc<Self> {
        let data = Data::new(world.clone(), ahead).into();
        Arc::new(Self { data, scripts: Scripts::new().unwrap().into(), world: world.clone() })
    }

    /// What a restart loses even if the keys are on disk.
    pub fn restart(&self) {
        self.scripts.lock().forget();
        self.data.lock().restart();
    }

    async fn serve(&self, host: Host, mut stream: DuplexStream) {
        let (world, caller) = (&self.world, self.data.lock().connect());
        let mut session =
            Session { caller, protocol: Protocol::Resp2, queued: None, doomed: false };
        let mut input = BytesMut::with_capacity(READ_SIZE);
        while stream.read_buf(&mut input).await.unwrap() > 0 {
            // A read that is cut short would make a seed's run depend on the sizes of commands.
            input.reserve(READ_SIZE);
            let (mut output, mut is_new_packet) = (Vec::new(), true);
            while let Some(size) = Scanner::default().scan(&input).unwrap() {
                if std::mem::replace(&mut is_new_packet, world.one_in(40)) {
                    world.travel(host, HERE).await;
                    world.outlast(Frozen(HERE)).await;
                }
                let request = decode(&input[..size]).unwrap();
                input.advance(size);
                let args: Vec<_> =
                    request.items().iter().flat_map(Reply::as_bytes).cloned().collect();
                for push in self.data.lock().take_pushes(session.caller) {
                    push.write(&mut output, session.protocol);
                }
                let reply = self.answer(&mut session, &args);
                trace!(host, "Redis {args:?} -> {reply:?}");
                reply.write(&mut output, session.protocol);
            }
            world.travel(host, HERE).await;
            // What a client has sent is run even if the client has gone.
            drop(stream.write_all(&output).await);
        }
        self.data.lock().disconnect(session.caller);
    }

    fn answer(&self, session: &mut Session, args: &[Bytes]) -> Reply {
        let (mut data, caller) = (self.data.lock(), session.caller);
        match (&args[0][..], &mut session.queued) {
            (b"MULTI", _) => (session.queued, session.doomed) = (Some(Vec::new()), false),
            (b"EXEC", _) => {
                let (queued, is_dirty) = (session.queued.take().unwrap(), data.unwatch(caller));
                return if session.doomed || self.world.refusal(HERE).is_some() {
                    Reply::error("EXECABORT Transaction discarded because of previous errors.")
                } else if is_dirty && self.world.bug != Some(Bug::IgnoredWatch) {
                    Reply::NilArray
                } else {
                    let run = |args: &Vec<Bytes>| self.run(&mut data, &mut session.caller, args);
                    Reply::Array(queued.iter().map(run).collect())
                };
            }
            (_, Some(queued)) => {
                queued.push(args.to_vec());
                let refusal = data.refusal(&args[0]);
                session.doomed |= refusal.is_some();
                return refusal.unwrap_or(Reply::status("QUEUED"));
            }
            (b"HELLO", _) => session.protocol = Protocol::Resp3,
            (b"WATCH", _) => data.watch(caller, &args[1..]),
            (b"UNWATCH", _) => _ = data.unwatch(caller),
            (b"CLIENT", _) => data.track(caller, args[2] == "ON"),
            _ => return self.run(&mut data, &mut session.caller, args),
        }
        Reply::OK
    }

    fn run(&self, data: &mut Data, caller: &mut Caller, args: &[Bytes]) -> Reply {
        match &args[0][..] {
            b"SCRIPT" => self.scripts.lock().load(&args[2]),
            b"EVALSHA" => self.scripts.lock().run(data, *caller, &args[1..]),
            _ => data.run(caller, args),
        }
    }
}

/// The server as one instance reaches it.
pub struct Route(pub Arc<Server>, pub Host);

#[async_trait]
impl Dial for Route {
    async fn dial(&self) -> io::Result<Box<dyn Stream>> {
        let (server, host) = (self.0.clone(), self.1);
        if !server.world.accepts(host, HERE).await {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let (near, far) = duplex(1 << 20);
        tokio::spawn(async move { server.world.unless(Dead(HERE), server.serve(host, far)).await });
        Ok(Box::new(near))
    }
}
