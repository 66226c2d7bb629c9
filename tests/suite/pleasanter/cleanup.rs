//! Old rows go in the background, and live ones stay.

use std::thread::sleep;
use std::time::Duration;

use super::{Application, Farm, guid};
use crate::support::{Dialect, wait_until};

crate::on_each_server! {
    two_instances_sweep_only_what_has_expired,
    a_request_does_not_sweep,
    a_sweep_runs_at_its_time_of_day,
    the_daily_delete_finds_no_row_of_a_live_session,
    rows_are_stamped_in_the_databases_own_time,
}

fn sweeping(dialect: Dialect, settings: &[(&str, &str)]) -> Farm {
    let mut farm = Farm::before_respite(dialect);
    farm.install();
    farm.add(&settings.iter().fold(farm.launch(), |launch, (name, value)| launch.set(name, value)));
    farm
}

fn expired_session(app: &mut Application) -> String {
    let id = guid();
    app.cache
        .pipeline([format!("HSET {id} Language ja View_users v"), format!("PEXPIRE {id} 200")]);
    app.cache.eventually(&format!("EXISTS {id}"), "0");
    id
}

fn two_instances_sweep_only_what_has_expired(dialect: Dialect) {
    let mut farm = sweeping(dialect, &[("sweep_interval", "100ms"), ("sweep_batch", "3")]);
    farm.add(&farm.instances[0].launch.clone());
    let mut app = farm.application();
    app.save_row("@7", "View", "users", "kept");
    app.age("@7", 1000);
    farm.in_each_state(|_, app| {
        let live = app.arrive();
        let mut expired: Vec<_> = (0..10).map(|_| guid()).collect();
        for id in &expired {
            app.cache.pipeline([format!("HSET {id} Language ja"), format!("PEXPIRE {id} 50")]);
        }
        expired.push(expired_session(app));
        wait_until("the sweep", || expired.iter().all(|id| app.rows(id).is_empty()));
        assert_eq!(app.request_page(&live).unwrap()["Language"], "ja");
        assert_eq!(app.rows("@7"), ["View|users|kept|"]);
    });
}

fn a_request_does_not_sweep(dialect: Dialect) {
    let farm = sweeping(dialect, &[("sweep_interval", "1h")]);
    let mut app = farm.application();
    let id = expired_session(&mut app);
    let login = app.arrive();
    assert!(app.request_page(&login).is_some() && app.read(&id).is_empty());
    assert_eq!(app.rows(&id).len(), 2);
    farm.instances[0].run(&["sweep"]);
    assert!(app.rows(&id).is_empty());
}

fn a_sweep_runs_at_its_time_of_day(dialect: Dialect) {
    let mut farm = sweeping(dialect, &[("sweep_interval", "1h")]);
    let id = expired_session(&mut farm.application());
    // Several times, so that a slow start cannot miss them all.
    let now = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::system()).time();
    let times =
        [2, 5, 15, 40].map(|s| (now + Duration::from_secs(s)).strftime("%H:%M:%S").to_string());
    assert!(farm.instances[0].stop().success());
    let respite = farm.launch().set("sweep_at", times.join(",")).start();
    let mut app = Application::new(respite.client(), &farm.database);
    wait_until("the sweep", || app.rows(&id).is_empty());
}

fn the_daily_delete_finds_no_row_of_a_live_session(dialect: Dialect) {
    let mut farm = sweeping(dialect, &[("sweep_at", "03:30"), ("retention", "3s")]);
    let mut app = farm.application();
    let (login, lasting) = (app.arrive(), guid());
    app.cache.check(&format!("HSET {lasting} Language ja"), "1");
    for redis_is_up in [true, false] {
        if !redis_is_up {
            farm.redis.kill();
        }
        // Only a restamp can leave a row younger than the retention after this.
        sleep(Duration::from_millis(3100));
        let old_rows = format!("select count(*) {}", Application::old_rows(3));
        wait_until("every row to be restamped", || app.sql.number(&old_rows) == 0);
        assert_eq!(app.request_page(&login).unwrap()["Language"], "ja");
        assert_eq!(app.rows(&lasting), ["Language||ja|"]);
    }
}

fn rows_are_stamped_in_the_databases_own_time(dialect: Dialect) {
    Farm::start(dialect).in_each_state(|_, app| {
        let login = app.arrive();
        app.sql.run(&format!("delete {}", Application::old_rows(3600)));
        let early = r#"select count(*) from "Sessions" where "CreatedTime" > current_timestamp + interval '1' hour"#;
        assert_eq!(app.sql.number(early), 0);
        assert_eq!(app.rows(&login.ticket), ["AuthenticationTicket||signed|"]);
    });
}
