//! A real Redis on a Unix socket. `TEST_REDIS_SERVER` names another program to start.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use respite::protocol::{Request, Scanner};
use tempfile::TempDir;

pub struct Redis {
    process: Child,
    stream: UnixStream,
    _directory: TempDir,
}

impl Redis {
    pub fn start() -> Self {
        let directory = TempDir::new().unwrap();
        let socket = directory.path().join("socket");
        let program = std::env::var("TEST_REDIS_SERVER").unwrap_or_else(|_| "redis-server".into());
        let mut process = Command::new(program)
            .args(["--port", "0", "--save", "", "--unixsocket"])
            .arg(&socket)
            .current_dir(&directory)
            .stdout(Stdio::null())
            .spawn()
            .expect("redis-server must be on PATH");
        let stream = loop {
            if let Ok(stream) = UnixStream::connect(&socket) {
                break stream;
            }
            assert!(process.try_wait().unwrap().is_none(), "redis-server did not start");
            std::thread::sleep(Duration::from_millis(10));
        };
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self { process, stream, _directory: directory }
    }

    /// The bytes of the reply.
    pub fn call<A: AsRef<[u8]>>(&mut self, args: &[A]) -> Vec<u8> {
        self.stream.write_all(Request::new(args).raw()).unwrap();
        let (mut reply, mut scanner, mut buffer) = (Vec::new(), Scanner::default(), [0; 4096]);
        while scanner.scan(&reply).unwrap().is_none() {
            let size = self.stream.read(&mut buffer).unwrap();
            assert!(size > 0, "Redis closed the connection");
            reply.extend(&buffer[..size]);
        }
        reply
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}
