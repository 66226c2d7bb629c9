//! `SESSION.*` is the same in every mode and on every store.

use crate::support::{Backend, Case, Client, Dialect, Launch, Stack, show};

const CASES: &[(&str, Case)] = &[
    ("pages", a_page_adds_its_own_values),
    ("hashes", data_is_shared_with_the_hashes),
    ("user area", the_user_area_is_given_only_on_request),
    ("read once", a_read_once_value_is_taken_unless_peeked_at),
    ("one reader", a_read_once_value_goes_to_one_of_many_readers),
    ("pipeline", a_pipeline_keeps_its_order),
    ("rename and clear", rename_and_clear_take_every_part),
    ("expiry", an_expiry_ends_the_session),
    ("mistakes", a_mistake_changes_nothing),
];

fn in_every_mode(dialect: Dialect) {
    let mut backends =
        vec![Backend::Alone(dialect), Backend::WithRedis(dialect), Backend::RedisDown(dialect)];
    if dialect != Dialect::Sqlite {
        backends.push(Backend::DatabaseDown(dialect));
    }
    for backend in backends {
        eprintln!("{backend:?}");
        Stack::start(backend).run_cases(CASES);
    }
}

crate::on_each_dialect!(in_every_mode);

#[test]
fn without_the_cache() {
    let launch = Launch::new().set("cache_size", 0);
    Stack::start_with(Backend::WithRedis(Dialect::Sqlite), launch).run_cases(CASES);
}

fn a_page_adds_its_own_values(client: &mut Client) {
    client.check("SESSION.SET pages Language ja", "OK");
    client.check("SESSION.SET pages TempFile_0A1B permit", "OK");
    client.check("SESSION.SET pages View seven PAGE items/7", "OK");
    client.check("SESSION.SET pages View eight PAGE items/8", "OK");
    client.check_map("SESSION.GET pages", "Language=ja TempFile_0A1B=permit");
    client
        .check_map("SESSION.GET pages PAGE items/7", "Language=ja TempFile_0A1B=permit View=seven");
    client.check_map("session.get pages page items/8 keys View absent", "View=eight");
    client.check("SESSION.REMOVE pages View PAGE items/7", "1");
    client.check("SESSION.REMOVE pages View PAGE items/7", "0");
    client.check_map("SESSION.GET pages PAGE items/7 KEYS View", "");
    client.run("HELLO 3");
    client.check("SESSION.GET pages PAGE items/8 KEYS View", "{'View': 'eight'}");
}

fn data_is_shared_with_the_hashes(client: &mut Client) {
    client.check("HSET shared View_Issues_Source12_items/7 linked", "1");
    client.check("HSET shared_readOnce Message saved", "1");
    client.check("SESSION.SET shared Export csv PAGE api_items", "OK");
    client.check("HGET shared Export_api_items", "'csv'");
    client
        .check_map("SESSION.GET shared PAGE items/7", "Message=saved View_Issues_Source12=linked");
    client.check("EXISTS shared_readOnce", "0");
}

fn the_user_area_is_given_only_on_request(client: &mut Client) {
    client.check("SESSION.SET area Language ja", "OK");
    client.check("SESSION.SET area User_theme dark USERAREA", "OK");
    client.check_map("SESSION.GET area", "Language=ja");
    client.check_map("SESSION.GET area USERAREA", "Language=ja User_theme=dark");
    client.check_map("HGETALL area", "Language=ja");
    client.check("KEYS *area*", "['area']");
    client.check("SESSION.REMOVE area User_theme", "1");
    client.check_map("SESSION.GET area USERAREA", "Language=ja");
}

fn a_read_once_value_is_taken_unless_peeked_at(client: &mut Client) {
    client.check("SESSION.SET once Message saved READONCE", "OK");
    client.check("HGETALL once_readOnce", "['Message', 'saved']");
    client.check_map("SESSION.GET once PEEK", "Message=saved");
    client.check_map("SESSION.GET once KEYS Language", "");
    client.check_map("SESSION.GET once", "Message=saved");
    client.check_map("SESSION.GET once", "");
}

fn a_read_once_value_goes_to_one_of_many_readers(client: &mut Client) {
    let address = client.stream().peer_addr().unwrap();
    let mut readers: Vec<_> = (0..8).map(|_| Client::connect(address)).collect();
    for _ in 0..10 {
        client.check("SESSION.SET raced Message saved READONCE", "OK");
        readers.iter_mut().for_each(|reader| reader.send(&["SESSION.GET", "raced"]));
        let replies: Vec<_> = readers.iter_mut().map(|r| show(&r.receive())).collect();
        let count = |reply: &str| replies.iter().filter(|other| *other == reply).count();
        assert_eq!([count("['Message', 'saved']"), count("[]")], [1, 7], "{replies:?}");
    }
}

fn a_pipeline_keeps_its_order(client: &mut Client) {
    client.check("HSET piped LastAccessTime 0", "1");
    for time in 1..=10 {
        client.check("SESSION.SET piped Message saved READONCE", "OK");
        let (get, touch) = ("SESSION.GET piped", format!("HSET piped LastAccessTime {time}"));
        let replies = client.pipeline([get, &touch, get, "HLEN piped", get]);
        let first = format!("['LastAccessTime', '{}', 'Message', 'saved']", time - 1);
        let later = format!("['LastAccessTime', '{time}']");
        assert_eq!(
            replies.iter().map(show).collect::<Vec<_>>(),
            [&first, "0", &later, "1", &later]
        );
    }
}

fn rename_and_clear_take_every_part(client: &mut Client) {
    client.check("SESSION.SET guest Language ja", "OK");
    client.check("SESSION.SET guest Message hello READONCE", "OK");
    client.check("SESSION.SET guest User_theme dark USERAREA", "OK");
    client.check("SESSION.RENAME guest member", "OK");
    client.check_map("SESSION.GET guest USERAREA", "");
    client
        .check_map("SESSION.GET member USERAREA PEEK", "Language=ja Message=hello User_theme=dark");
    client.run("SESSION.CLEAR member");
    client.check_map("SESSION.GET member USERAREA", "");
    client.check("EXISTS member member_readOnce", "0");
}

fn an_expiry_ends_the_session(client: &mut Client) {
    client.check("SESSION.SET timed Language ja EX 900", "OK");
    assert!((1..=900).contains(&client.integer("TTL timed")));
    client.check("PEXPIRE timed 1", "1");
    client.eventually("SESSION.GET timed", "[]");
}

fn a_mistake_changes_nothing(client: &mut Client) {
    client.check("SESSION.SET wrong Language", "-ERR wrong number of arguments");
    client.check("SESSION.SET wrong Language ja EX soon", "-ERR");
    client.check("SESSION.SET wrong Language ja PAGE", "-ERR");
    client.check("SESSION.GET wrong EVERYTHING", "-ERR");
    client.check("EXISTS wrong", "0");
    client.check("SET wrong text", "OK");
    client.check("SESSION.GET wrong", "-WRONGTYPE");
    client.check("SESSION.GET wrong KEYS Language", "-WRONGTYPE");
}
