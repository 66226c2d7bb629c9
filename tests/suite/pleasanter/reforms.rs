//! Each fault of Pleasanter's sessions that a proxy can mend.

use std::thread;

use respite::protocol::Reply;

use super::{Farm, guid};
use crate::support::{Account, Dialect, Launch, Link, wait_until};

crate::on_each_server! {
    a_visit_goes_from_login_to_logout,
    the_applications_sql_shows_and_hdel_removes_the_row,
    a_field_is_split_into_key_and_page,
    a_new_field_format_keeps_the_sessions,
    the_user_area_is_read_only_by_session_get,
    racing_writers_meet_no_error_and_leave_no_duplicate,
    only_the_rows_asked_for_are_read,
    permanent_data_never_expires,
    the_trial_licence_is_never_shown_or_touched,
    a_fallback_and_a_recovery_each_write_to_syslogs,
    a_failure_to_log_harms_no_request,
    take_and_the_data_protection_list_work,
}

fn a_visit_goes_from_login_to_logout(dialect: Dialect) {
    Farm::start(dialect).in_each_state(|_, app| {
        let login = app.arrive();
        let first = app.request_page(&login).unwrap();
        assert_eq!([&first["Language"], &first["Message"]], ["ja", "welcome"]);
        let second = app.request_page(&login).unwrap();
        assert_eq!(second.keys().collect::<Vec<_>>(), ["Language", "LastAccessTime"]);
        app.log_out(&login);
        assert_eq!(app.request_page(&login), None);
        assert!(app.read(&login.session).is_empty() && app.rows(&login.session).is_empty());
    });
}

fn the_applications_sql_shows_and_hdel_removes_the_row(dialect: Dialect) {
    Farm::start(dialect).in_each_state(|_, app| {
        let id = guid();
        let read = format!("HMGET {id} Language View_users SwitchLoginId");
        for field in ["Language", "View_users", "SwitchLoginId"] {
            app.write(&id, field, "old");
        }
        app.cache.check(&read, "['old', 'old', 'old']");
        app.remove(&id, "View");
        app.cache.eventually(&read, "['old', nil, 'old']");
        app.save_row(&id, "Language", "", "new");
        app.cache.eventually(&read, "['new', nil, 'old']");
        app.cache.check(&format!("HDEL {id} SwitchLoginId"), "1");
        assert_eq!(app.rows(&id), ["Language||new|"]);
        app.cache.check(&format!("HLEN {id}"), "1");
        app.abandon(&id);
        app.cache.eventually(&format!("EXISTS {id}"), "0");
        app.save_row(&id, "Language", "", "again");
        app.cache.eventually(&read, "['again', nil, nil]");
    });
}

fn a_field_is_split_into_key_and_page(dialect: Dialect) {
    Farm::start(dialect).in_each_state(|_, app| {
        for (key, page) in [
            ("Language", ""),
            ("View", "items/7/trashbox"),
            ("View_Issues_Source12", "items/7"),
            ("Export", "api_items"),
            ("UserSettings", "users/3"),
            ("TempFile_0A1B2C3D", ""),
            ("Passkeys_fido2.assertionOptions", ""),
            ("TableExclusive_SiteId=3", ""),
        ] {
            let field = if page.is_empty() { key.into() } else { format!("{key}_{page}") };
            let (by_redis, by_sql) = (guid(), guid());
            app.write(&by_redis, &field, "v");
            assert_eq!(app.rows(&by_redis), [format!("{key}|{page}|v|")]);
            app.save_row(&by_sql, key, page, "v");
            app.cache.eventually(&format!("HKEYS {by_sql}"), &format!("['{field}']"));
        }
        let id = guid();
        app.write(&format!("{id}_readOnce"), "Message", "v");
        assert_eq!(app.rows(&id), ["Message||v|once"]);
    });
}

fn a_new_field_format_keeps_the_sessions(dialect: Dialect) {
    let (mut farm, id) = (Farm::start(dialect), guid());
    farm.application().write(&id, "View_Issues_Source12_items/7", "v");
    for format in ["delimiter:|", "json", "last_underscore", "underscore"] {
        let respite = &mut farm.instances[0];
        assert!(respite.stop().success());
        respite.launch = respite.launch.clone().set("field_format", format);
        respite.restart();
        farm.wait_for_mode("redis");
        let mut app = farm.application();
        app.cache.check_map(&format!("SESSION.GET {id} PAGE items/7"), "View_Issues_Source12=v");
        let fields = app.cache.sorted(&format!("HKEYS {id}"));
        let expected = match format {
            "json" => r#""items/7""#,
            "delimiter:|" => "View_Issues_Source12|items/7",
            _ => "View_Issues_Source12_items/7",
        };
        assert!(fields.len() == 1 && fields[0].contains(expected), "{format}: {fields:?}");
        app.write(&id, &fields[0], "v");
        assert_eq!(app.rows(&id), ["View_Issues_Source12|items/7|v|"]);
    }
}

fn the_user_area_is_read_only_by_session_get(dialect: Dialect) {
    Farm::start(dialect).in_each_state(|_, app| {
        let id = guid();
        app.write(&id, "Language", "ja");
        app.save_row(&id, "User_theme", "", "dark");
        app.cache.eventually(
            &format!("SESSION.GET {id} USERAREA KEYS User_theme"),
            "['User_theme', 'dark']",
        );
        app.cache.check_map(&format!("SESSION.GET {id}"), "Language=ja");
        app.cache.check_map(&format!("HGETALL {id}"), "Language=ja");
        app.cache.check(&format!("HGET {id} User_theme"), "nil");
        app.cache.check(&format!("SESSION.SET {id} User_font large USERAREA"), "OK");
        app.cache.check(&format!("UNLINK {id}"), "1");
        assert_eq!(app.rows(&id), ["User_font||large|user", "User_theme||dark|user"]);
    });
}

fn racing_writers_meet_no_error_and_leave_no_duplicate(dialect: Dialect) {
    let mut farm = Farm::start(dialect);
    farm.add(&farm.launch());
    farm.in_each_state(|farm, app| {
        let ids = [(); 4].map(|()| guid());
        let race = |writer: usize| {
            let mut client = farm.instances[writer % 2].client();
            let mut order = ids.clone();
            fastrand::shuffle(&mut order);
            let mut write = |id: &String| {
                client.integer(&format!("HINCRBY {id} Count 1"));
                client.integer(&format!("HSET {id} Language ja View_users v"))
            };
            order.iter().map(&mut write).sum::<i64>()
        };
        let created: i64 = thread::scope(|scope| {
            let writers: Vec<_> = (0..64).map(|writer| scope.spawn(move || race(writer))).collect();
            writers.into_iter().map(|writer| writer.join().unwrap()).sum()
        });
        assert_eq!(created, 8);
        for id in &ids {
            assert_eq!(app.rows(id), ["Count||64|", "Language||ja|", "View|users|v|"]);
        }
    });
}

fn only_the_rows_asked_for_are_read(dialect: Dialect) {
    const VALUE: usize = 4000;
    const FIELDS: usize = 1000;
    let (farm, id) = (Farm::before_respite(dialect), guid());
    farm.install();
    let link = Link::to(farm.database.server().address());
    let url = farm.database.url_through(link.address(), Account::User);
    let alone = Launch::new().set("database", url).set("cache_size", 0);
    let with_redis = alone.clone().set("redis", farm.redis.url());
    for (launch, mode) in [(alone, "table"), (with_redis, "redis")] {
        let mut respite = launch.start();
        respite.wait_for_mode(mode);
        let mut client = respite.client();
        let fields: String = (0..FIELDS).map(|n| format!(" f{n} {}", "v".repeat(VALUE))).collect();
        client.check(&format!("HMSET {id}{fields}"), "OK");
        let before = link.carried();
        client.check(&format!("HSET {id} f7 new"), "0");
        client.check(&format!("HGET {id} f7"), "'new'");
        client.check(&format!("HMGET {id} f7 absent"), "['new', nil]");
        client.check_map(&format!("SESSION.GET {id} KEYS f7"), "f7=new");
        let take = "local v = redis.call('HGET', KEYS[1], ARGV[1]) redis.call('HDEL', KEYS[1], ARGV[1]) return v";
        client.check_call(&["EVAL", take, "1", &id, "f7"], "'new'");
        let carried = link.carried() - before;
        assert!(carried < VALUE * FIELDS / 4, "{carried} bytes");
        assert!(respite.stop().success());
    }
}

fn permanent_data_never_expires(dialect: Dialect) {
    let mut farm = Farm::before_respite(dialect);
    farm.install();
    let link = Link::to(farm.database.server().address());
    let url = farm.database.url_through(link.address(), Account::User);
    farm.add(&farm.launch().set("database", url).set("sweep_interval", "100ms"));
    let check = |_: &Farm, app: &mut super::Application| {
        let (keys, mortal) = (["@12", "@AspNetCoreDataProtectionKeys"], guid());
        for key in keys.into_iter().chain([&*mortal]) {
            app.write(key, "View_users", "kept");
            app.cache.check(&format!("PEXPIRE {key} 20"), "1");
        }
        app.cache.eventually(&format!("EXISTS {mortal}"), "0");
        for key in keys {
            app.cache.check(&format!("HGET {key} View_users"), "'kept'");
            assert_eq!(app.cache.integer(&format!("TTL {key}")), -1);
            assert_eq!(app.rows(key), ["View|users|kept|"]);
        }
    };
    farm.in_each_state(check);
    link.cut();
    farm.wait_for_mode("redis_only");
    check(&farm, &mut farm.application());
}

fn the_trial_licence_is_never_shown_or_touched(dialect: Dialect) {
    let mut farm = Farm::before_respite(dialect);
    farm.application().save_row("@TrialLicense", "Licence", "", "genuine");
    farm.install();
    farm.add(&farm.launch());
    farm.in_each_state(|_, app| {
        let id = guid();
        app.write(&id, "Language", "ja");
        app.save_row(&id, "User_theme", "", "dark");
        app.save_row("@TrialLicense", "Licence", "", "genuine");
        for name in ["@TrialLicense", "@triallicense"] {
            let attempts = [
                format!("HGETALL {name}"),
                format!("SESSION.GET {name} USERAREA"),
                format!("HSET {name} Licence forged"),
                format!("SESSION.RENAME {name} stolen"),
                format!("SESSION.CLEAR {name}"),
                format!("DEL {name}"),
                "HGETALL stolen".into(),
            ];
            let replies = format!("{:?}", app.cache.pipeline(attempts));
            assert!(!replies.contains("genuine"), "{replies}");
        }
        app.cache.check("KEYS @T*", "[]");
        app.cache.check("FLUSHALL", "OK");
        assert_eq!(app.rows("@TrialLicense"), ["Licence||genuine|"]);
        assert_eq!(app.rows(&id), ["User_theme||dark|user"]);
    });
}

fn a_fallback_and_a_recovery_each_write_to_syslogs(dialect: Dialect) {
    let mut farm = Farm::start(dialect);
    let mut sql = farm.database.sql();
    let mut types =
        || sql.run(r#"select "SysLogType" from "SysLogs" order by "SysLogId""#).concat();
    farm.redis.kill();
    wait_until("a row", || !types().is_empty());
    farm.redis.restart();
    farm.wait_for_mode("redis");
    wait_until("another row", || types().len() > 1);
    assert!(farm.instances[0].stop().success());
    assert_eq!(types(), ["50", "10"]);
}

fn a_failure_to_log_harms_no_request(dialect: Dialect) {
    let mut farm = Farm::start(dialect);
    farm.database.sql().run(r#"alter table "SysLogs" drop column "Creator""#);
    let login = farm.application().arrive();
    farm.in_each_state(|_, app| assert!(app.request_page(&login).is_some()));
}

fn take_and_the_data_protection_list_work(dialect: Dialect) {
    Farm::start(dialect).in_each_state(|_, app| {
        let id = guid();
        app.write(&id, "Passkeys_fido2.assertionOptions", "challenge");
        assert_eq!(app.take(&id, "Passkeys_fido2.assertionOptions"), Reply::bulk("challenge"));
        assert_eq!(app.take(&id, "Passkeys_fido2.assertionOptions"), Reply::Nil);
        assert!(app.rows(&id).is_empty());

        let list = "Implem.Pleasanter:DataProtection-Keys";
        let mut keys = app.cache.run(&format!("LRANGE {list} 0 -1")).items().to_vec();
        keys.push(Reply::bulk(&id));
        app.cache.check(&format!("RPUSH {list} {id}"), &keys.len().to_string());
        assert_eq!(app.cache.run(&format!("LRANGE {list} 0 -1")).items(), keys);
    });
}
