//! Client libraries and session layers, each driven by a small program.
//!
//! A driver logs in at `REDIS_URL` and visits until there is a file named `stop`. Each visit
//! checks that the session has counted all visits so far, and prints `visit`.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Process, scratch};
use crate::{PASSWORD, Scene};

const DRIVERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/drivers");

/// Where `scripts/test-clients` installs.
fn installed(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("target/clients").join(path)
}

fn drive(command: &mut Command) {
    let (mut scene, folder) = (Scene::new(), scratch());
    let url = format!("redis://:{PASSWORD}@{}", scene.0.address());
    let mut driver = Process::spawn(command.env("REDIS_URL", url).current_dir(&folder));
    let visits = |driver: &Process| driver.log().lines().filter(|line| *line == "visit").count();
    scene.outage(|_| {
        let before = visits(&driver);
        driver.wait_for(|driver| (visits(driver) > before + 5).then_some(()));
    });
    std::fs::write(folder.path().join("stop"), "").unwrap();
    assert!(driver.wait_for_exit().success());
}

fn script(interpreter: impl AsRef<Path>, name: &str) -> Command {
    let mut command = Command::new(interpreter.as_ref());
    command.arg(Path::new(DRIVERS).join(name));
    command
}

fn python(name: &str) -> Command {
    script(installed("python/bin/python"), name)
}

fn node(name: &str) -> Command {
    let mut command = Command::new("node");
    command.arg(installed("node").join(name));
    command
}

#[test]
fn php_sessions() {
    drive(&mut script("php", "php_sessions.php"));
}

#[test]
fn redis_py_of_debian() {
    drive(&mut script("/usr/bin/python3", "redis_py.py"));
}

#[test]
#[ignore = "run scripts/test-clients"]
fn redis_py() {
    drive(python("redis_py.py").arg("2"));
    drive(python("redis_py.py").arg("3"));
}

#[test]
#[ignore = "run scripts/test-clients"]
fn django_sessions() {
    drive(&mut python("django_sessions.py"));
}

#[test]
#[ignore = "run scripts/test-clients"]
fn ioredis() {
    drive(&mut node("ioredis.js"));
}

#[test]
#[ignore = "run scripts/test-clients"]
fn node_redis() {
    drive(node("node_redis.js").arg("2"));
    drive(node("node_redis.js").arg("3"));
}

#[test]
#[ignore = "run scripts/test-clients"]
fn express_sessions() {
    drive(&mut node("express_sessions.js"));
}

#[test]
#[ignore = "run scripts/test-clients"]
fn redis_rs() {
    for protocol in ["resp2", "resp3"] {
        drive(Command::new(installed("rust/debug/redis-rs-driver")).arg(protocol));
    }
}
