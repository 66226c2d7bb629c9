//! How soon the application's own SQL shows through respite, beside busy clients.

use std::thread;
use std::time::{Duration, Instant};

use crate::Options;
use crate::drive::drive;
use crate::support::{Redis, Respite, Sql};

const RUN: Duration = Duration::from_secs(5);

pub fn run(options: &Options) {
    let ((launch, database), mut redis) = (options.launch(), Redis::start());
    let respite = launch.set("redis", redis.url()).start();
    println!("\n| Mode | Statements | Median, ms | Longest, ms |\n| --- | --- | --- | --- |");
    for mode in ["redis", "table"] {
        respite.wait_for_mode(mode);
        // Reads alone, for a write would have the writer look at once.
        let load = || vec![format!("HGETALL busy{}", fastrand::u16(..5000))];
        let address = respite.address();
        let mut delays = thread::scope(|scope| {
            let load = scope.spawn(|| drive(address, RUN, load));

            let mut sql = database.sql();
            let mut delays = Vec::new();
            while !load.is_finished() {
                delays.extend(time_edits(&respite, &mut sql));
            }
            delays
        });
        delays.sort_unstable();
        let millis = |at: usize| delays[at].as_secs_f64() * 1e3;
        let count = delays.len();
        println!("| {mode} | {count} | {:.1} | {:.1} |", millis(count / 2), millis(count - 1));
        redis.kill();
    }
}

/// From the return of an `UPDATE`, and of a `DELETE`, to the first reply that has it.
fn time_edits(respite: &Respite, sql: &mut Sql) -> [Duration; 2] {
    let (mut client, guid) = (respite.client(), format!("G{}", fastrand::u64(..)));
    client.check(&format!("HSET {guid} Language ja"), "1");
    let edits =
        [(r#"update "Sessions" set "Value" = 'en'"#, "'en'"), (r#"delete from "Sessions""#, "nil")];
    edits.map(|(statement, expected)| {
        thread::sleep(Duration::from_millis(fastrand::u64(..40)));
        sql.run(&format!(r#"{statement} where "SessionGuid" = '{guid}'"#));
        let began = Instant::now();
        while crate::support::show(&client.run(&format!("HGET {guid} Language"))) != expected {
            thread::sleep(Duration::from_micros(500));
        }
        began.elapsed()
    })
}
