//! Redis's own tools, and memtier.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::support::{PATIENCE, Process, output_of, scratch};
use crate::{PASSWORD, Scene};

/// `line` is a program and its arguments, parted by spaces.
fn tool(scene: &Scene, line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap());
    command.args(["-p", &scene.port(), "-a", PASSWORD]).args(words);
    command
}

#[test]
fn redis_cli_at_a_terminal() {
    let mut scene = Scene::new();
    let cli = format!("redis-cli -p {} -a {PASSWORD}", scene.port());
    let mut terminal = Command::new("timeout")
        .args([&PATIENCE.as_secs().to_string(), "script", "-qec", &cli, "/dev/null"])
        .envs([("TERM", "dumb"), ("REDISCLI_HISTFILE", "/dev/null")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut keyboard = terminal.stdin.take().unwrap();
    let mut screen = BufReader::new(terminal.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut enter = |line: &str, expected: &str| {
        writeln!(keyboard, "{line}").unwrap();
        assert!(screen.any(|shown| shown.contains(expected)), "no {expected} after {line}");
    };
    enter("help hset", "key field value [field value ...]");
    enter("CLIENT SETNAME typist", "OK");
    let mut visits = 0;
    scene.outage(|scene| {
        visits += 1;
        enter("HINCRBY session visits 1", &format!("(integer) {visits}"));
        enter("CLIENT GETNAME", "\"typist\"");
        let folder = scratch();
        fs::write(folder.path().join("input"), "help hset\nhelp @hash\nhelp @server\n").unwrap();
        let input = File::open(folder.path().join("input")).unwrap();
        let help = output_of(tool(scene, "redis-cli").stdin(input));
        assert!(help.contains("HSET") && !help.contains("(null)"), "{help}");
    });
    writeln!(keyboard, "quit").unwrap();
    assert!(terminal.wait().unwrap().success());
}

#[test]
fn redis_cli_pipes_scans_and_speaks_resp3() {
    let (mut scene, mut names, folder) = (Scene::new(), BTreeSet::new(), scratch());
    let file = folder.path().join("commands");
    scene.outage(|scene| {
        let new: Vec<_> = (0..300).map(|n| format!("session:{}", names.len() + n)).collect();
        let commands = new.iter().map(|name| format!("HSET {name} user ada\r\n"));
        fs::write(&file, commands.collect::<String>()).unwrap();
        names.extend(new);
        let report = output_of(tool(scene, "redis-cli --pipe").stdin(File::open(&file).unwrap()));
        assert!(report.contains("errors: 0, replies: 300"), "{report}");
        let listed = output_of(&mut tool(scene, "redis-cli --scan --pattern session:*"));
        assert_eq!(listed.lines().map(str::to_owned).collect::<BTreeSet<_>>(), names);
        let map = output_of(&mut tool(scene, "redis-cli -3 --no-raw HGETALL session:0"));
        assert_eq!(map, "1# \"user\" => \"ada\"\n");
    });
}

/// Keeps a load that increments `hits1` running through an outage.
fn load_through_an_outage(line: &str, increment: &[&str], mut beside: impl FnMut(&Scene)) {
    let mut scene = Scene::new();
    let mut load = Process::spawn(tool(&scene, line).args(increment));
    scene.outage(|scene| {
        let mut client = scene.client();
        let before = client.integer("INCRBY hits1 0");
        load.wait_for(|_| (client.integer("INCRBY hits1 0") > before + 200).then_some(()));
        beside(scene);
    });
    let log = load.log().to_lowercase();
    assert!(!log.contains("error") && !log.contains("warning"), "{log}");
}

#[test]
fn redis_benchmark() {
    load_through_an_outage("redis-benchmark -q -l -c 8 -P 4", &["INCR", "hits1"], |scene| {
        // It stops at the first error reply.
        let report = output_of(&mut tool(scene, "redis-benchmark --csv -n 20 -c 10"));
        assert!(report.contains("MSET"), "{report}");
    });
}

#[test]
#[ignore = "run scripts/test-clients"]
fn memtier() {
    let load = "memtier_benchmark -t 1 -c 8 --test-time 600 --key-prefix hits --key-minimum 1 --key-maximum 1";
    load_through_an_outage(load, &["--command", "INCR __key__"], |scene| {
        let run = "memtier_benchmark -t 1 -c 4 -n 100 --pipeline 8 --ratio 1:1 -P resp3";
        let output = tool(scene, run).output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !log.contains("error"), "{log}");
    });
}
