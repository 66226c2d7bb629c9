//! What is saved is loaded again, wherever it was placed.

use std::collections::{BTreeMap, BTreeSet};

use respite::engine::{Entry, FieldFormat, Key, Kind, Parts, list_member};
use respite::settings::Settings;
use respite::table::Position;

use crate::fixture::*;
use crate::support::Dialect;

everywhere!(
    fields_are_rows,
    any_bytes_come_back,
    names_that_a_collation_merges_stay_apart,
    a_field_moves_between_row_and_overflow,
    values_larger_than_a_packet_come_back,
    random_changes_match_a_model,
    a_long_backlog_is_estimated,
    the_journal_and_the_names_list_every_key,
    a_large_sorted_set_gives_its_ends,
    due_fields_are_reported,
    another_field_format_keeps_the_sessions,
);

fn fields_are_rows(dialect: Dialect) {
    let (mut table, mut app) = own(dialect);
    assert!(!table.table.traits().guest);
    assert_eq!(table.look().state, None);
    let session = until(table.now() + HOUR, hash(&[("Language", "ja"), ("View_items/7", "{}")]));
    table.put("G", session.clone());
    table.put("G_readOnce", hash(&[("Message", "saved")]));

    assert_eq!(app.rows(), ["G|Language||ja", "G|Message||saved", "G|View|items/7|{}"]);
    assert_eq!(
        app.sql.lines(r#"select "Key" from "Sessions" where "ReadOnce" = true"#),
        ["Message"]
    );
    let local =
        format!(r#""Sessions" where "UpdatedTime" between {} and {}"#, app.ago(1), app.ago(-1));
    assert_eq!(app.count(&local), 3);
    assert_eq!((app.count("respite_members"), app.count("respite_edits")), (0, 0));
    assert_eq!(table.get("G"), session);
    assert_eq!(table.look().state.as_deref(), Some("state 2"));

    let part = table.read(&key("G"), Parts::of(["Language", "Message"]));
    let members = [(bytes("Language"), Some(bytes("ja"))), (bytes("Message"), None)].into();
    assert_eq!((part.version, part.entry), (1, Entry { members, complete: false, ..session }));

    table.put("G", Entry::ABSENT);
    assert_eq!(app.rows(), ["G|Message||saved"]);
    let tombstone = table.read(&key("G"), Parts::NONE);
    assert_eq!((tombstone.version, tombstone.entry), (3, Entry::ABSENT));
}

fn any_bytes_come_back(dialect: Dialect) {
    let (mut table, _app) = own(dialect);
    let long = "長".repeat(300);
    let odd: [&[u8]; 8] = [
        b"",
        b" ",
        b"a\0b",
        b"\xff\xfe",
        b"'; drop table \"Sessions\"; --\\",
        "😀".as_bytes(),
        b"007",
        long.as_bytes(),
    ];
    let members =
        || odd.iter().zip(odd.iter().rev()).map(|(name, value)| (bytes(name), bytes(value)));
    let mut entries: Vec<_> =
        odd.iter().map(|name| (key(name), Entry::whole(Kind::Hash, members()))).collect();
    let list = Entry::whole(Kind::List, (-2..3).map(|at| (list_member(at), bytes("item"))));
    entries.extend([
        (Key::new(15, b"007"), hash(&[("other", "database")])),
        (key("string"), Entry::whole(Kind::String, [(bytes(""), bytes(""))])),
        (key("set"), Entry::whole(Kind::Set, members())),
        (key("list"), Entry { head: -2, ..list }),
        (key("stream"), Entry { kind: Some(Kind::Foreign), ..Entry::ABSENT }),
    ]);
    table.put_all(&entries);
    for (key, entry) in entries {
        assert_eq!(table.read(&key, Parts::All).entry, entry);
        assert_eq!(table.read(&key, Parts::of(entry.members.keys())).entry.members, entry.members);
    }
}

fn names_that_a_collation_merges_stay_apart(dialect: Dialect) {
    let (mut table, _app) = own(dialect);
    let entry = |value| hash(&[("a", value), ("A", "upper"), ("a ", "padded"), ("ä", "accent")]);
    let names = ["g", "G", "g ", "g_readOnce"];
    table.put_all(&[(key("g"), entry("g")), (key("g_readOnce"), entry("g_readOnce"))]);
    names[1..3].iter().for_each(|name| table.put(name, entry(name)));
    for name in names {
        assert_eq!(table.get(name), entry(name));
    }
    table.set("G", "a", Some(b"new"));
    table.set("g ", "A", None);
    table.put("g_readOnce", Entry::ABSENT);
    assert_eq!(
        (table.get("g"), table.get("G"), table.get("g ").len),
        (entry("g"), entry("new"), 3)
    );
}

fn a_field_moves_between_row_and_overflow(dialect: Dialect) {
    let (mut table, mut app) = own(dialect);
    table.put("G", hash(&[("A", "1"), ("B", "2")]));
    table.set("G", "A", Some(b"\0"));
    assert_eq!((app.rows(), app.count("respite_members")), (vec!["G|B||2".into()], 1));
    table.set("G", "A", Some(b"text"));
    assert_eq!((app.rows().len(), app.count("respite_members")), (2, 0));
    assert_eq!(table.get("G"), hash(&[("A", "text"), ("B", "2")]));
}

fn values_larger_than_a_packet_come_back(dialect: Dialect) {
    let (mut table, _app) = own(dialect);
    let large = "0123456".repeat(2_500_000);
    table.put("G", hash(&[("A", &large)]));
    assert!(table.get("G") == hash(&[("A", &large)]));
    table.set("G", "A", Some(b"\0"));
    assert!(table.get("G") == hash(&[("A", "\0")]));
}

fn random_changes_match_a_model(dialect: Dialect) {
    let (mut table, _app) = guest(dialect);
    let mut random = fastrand::Rng::with_seed(7);
    let names = ["g", "G", "g_readOnce", "__respite:user:g", "h"];
    let fields = ["a", "A", "a_items/1", "b", "\0"];
    let mut model: BTreeMap<_, _> = names.map(|name| (name, Entry::ABSENT)).into();
    for step in 0..250 {
        let [name, other] = [(); 2].map(|()| random.choice(names).unwrap());
        let field = random.choice(fields).unwrap();
        let value = format!("{step}{}", random.choice(["", "", "\0"]).unwrap());
        let mut members = model[name].members.clone();
        match random.u8(..12) {
            _ if members.is_empty() => {
                table.put(name, hash(&[(field, &value)]));
                members.insert(bytes(field), Some(bytes(&value)));
            }
            0 if name != other => {
                table.rename(name, other);
                model.insert(other, model[name].clone());
                members.clear();
            }
            1..4 => {
                table.set(name, field, None);
                members.remove(field.as_bytes());
            }
            _ => {
                table.set(name, field, Some(value.as_bytes()));
                members.insert(bytes(field), Some(bytes(&value)));
            }
        }
        let members = members.into_iter().map(|(name, value)| (name, value.unwrap()));
        model.insert(name, Entry::whole(Kind::Hash, members));
        assert_eq!(table.get(other), model[other], "step {step}");
        let part = table.read(&key(name), Parts::of(fields)).entry;
        assert!(
            part.len == model[name].len && part.present().eq(model[name].present()),
            "step {step}"
        );
    }
}

fn a_long_backlog_is_estimated(dialect: Dialect) {
    let (mut table, _app) = own(dialect);
    let entries: Vec<_> = (0..9000).map(|n| (key(format!("G{n}")), hash(&[("A", "1")]))).collect();
    table.put_all(&entries);
    table.lock();
    let Handle { table, runtime, .. } = &mut table;
    let backlog = runtime.block_on(table.backlog(&Position::default())).unwrap();
    assert!((8500..9500).contains(&backlog), "{backlog}");
}

fn the_journal_and_the_names_list_every_key(dialect: Dialect) {
    let (mut table, _app) = own(dialect);
    let entries: Vec<_> = (0..300).map(|n| (key(format!("G{n}")), hash(&[("A", "1")]))).collect();
    table.put_all(&entries);
    table.put("G0", Entry::ABSENT);
    table.put("G1", until(1, hash(&[("A", "1")])));
    table.put_all(&[(Key::new(1, b"elsewhere"), hash(&[("A", "1")]))]);
    table.lock();
    let Handle { table, runtime, .. } = &mut table;
    runtime.block_on(async {
        let (mut position, mut journal) = (Position::default(), Vec::new());
        while let page @ [.., (last, _)] = &table.journal(&position, 7).await.unwrap()[..] {
            position = last.clone();
            journal.extend(page.iter().map(|(_, key)| key.clone()));
            assert_eq!(table.backlog(&position).await.unwrap(), 301 - journal.len() as u64);
        }
        assert_eq!(journal[298..], [key("G0"), key("G1"), Key::new(1, b"elsewhere")]);

        let (mut cursor, mut names) = table.names(0, 0, 10).await.unwrap();
        while cursor != 0 {
            let (next, page) = table.names(0, cursor, 10).await.unwrap();
            cursor = next;
            names.extend(page);
        }
        names.sort();
        let live: BTreeSet<_> = entries[2..].iter().map(|(key, _)| (key.clone(), 1)).collect();
        assert_eq!(names, Vec::from_iter(live));

        let (mut after, mut surveyed) = (Some(String::new()), Vec::new());
        while let Some(guid) = after {
            let (next, page) = table.survey(&guid, 7).await.unwrap();
            after = next;
            surveyed.extend(page);
        }
        assert_eq!(surveyed.len(), 299);
    });
}

fn a_large_sorted_set_gives_its_ends(dialect: Dialect) {
    let (mut table, app) = own(dialect);
    let set = |len: i32| {
        let member = |n: i32| (bytes(format!("m{n}")), bytes((n - 50).to_string()));
        Entry::whole(Kind::SortedSet, (0..len).map(member))
    };
    let ends = |table: &mut Handle| {
        let entry = table.read(&key("Z"), Parts::Ranked(BTreeSet::new(), 2)).entry;
        entry.present().map(|(name, _)| name.escape_ascii().to_string()).collect::<Vec<_>>()
    };
    table.put("Z", set(128));
    assert_eq!(ends(&mut table).len(), 128);
    table.set("Z", "top", Some(b"inf"));
    assert_eq!(ends(&mut table), ["m0", "m1", "m127", "top"]);
    table.set("Z", "m0", None);
    table.set("Z", "top", Some(b"-inf"));
    assert_eq!(ends(&mut table), ["m1", "m126", "m127", "top"]);
    table.put("Z", until(2, set(200)));
    table.sweep(0);
    assert_eq!(app.database.sql().number("select count(*) from respite_members"), 0);
}

fn due_fields_are_reported(dialect: Dialect) {
    let (mut table, _app) = own(dialect);
    let now = table.now();
    let due_at =
        |time| Entry { member_deadlines: [(bytes("A"), time)].into(), ..hash(&[("A", "1")]) };
    table.put("later", due_at(now + HOUR));
    table.put("expired", until(2, due_at(1)));
    assert_eq!(table.look().due, []);
    table.put("past", due_at(now - 1));
    assert_eq!(table.look().due, [key("past")]);
    assert_eq!(table.get("later"), due_at(now + HOUR));
}

fn another_field_format_keeps_the_sessions(dialect: Dialect) {
    let (mut table, mut app) = own(dialect);
    let deadline = table.now() + HOUR;
    let session = |view: &str, export: &str| Entry {
        member_deadlines: [(bytes(view), deadline)].into(),
        ..hash(&[(view, "row"), (export, "\0"), ("Language", "ja")])
    };
    table.put("G", session("View_items/7", "Export_items/7"));
    let rows = app.rows();
    drop(table);

    let field_format = FieldFormat::Delimiter('|');
    let settings = Settings { field_format, ..settings(&app.database.url()) };
    let mut table = Handle::open(&settings).unwrap();
    assert_eq!(table.get("G"), session("View|items/7", "Export|items/7"));
    table.set("G", "Language", Some(b"ja"));
    assert_eq!(table.get("G"), session("View|items/7", "Export|items/7"));
    assert_eq!(table.read(&key("G"), Parts::of(["Export|items/7"])).entry.present().count(), 1);
    assert_eq!(app.rows(), rows);
}
