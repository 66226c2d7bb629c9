use std::time::Duration;

use secrecy::ExposeSecret;
use tempfile::TempDir;

use super::*;

fn sources(flags: &[(&'static str, &str)], variables: &[(&str, &str)]) -> Sources {
    Sources {
        flags: flags.iter().map(|&(name, text)| (name, text.to_owned())).collect(),
        variables: variables.iter().map(|&(name, text)| (name.into(), text.into())).collect(),
        config: None,
    }
}

fn load(sources: &Sources) -> Result<Settings, String> {
    sources.load(Account::User).map(|loaded| loaded.settings).map_err(|error| format!("{error:#}"))
}

fn load_file(bytes: impl AsRef<[u8]>, sources: Sources) -> Result<Settings, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    load(&Sources { config: Some(file.path().into()), ..sources })
}

fn exposed(password: &Option<SecretString>) -> &str {
    password.as_ref().map_or("", ExposeSecret::expose_secret)
}

fn describe_redis(settings: &Settings) -> String {
    let redis = settings.redis.as_ref().unwrap();
    format!(
        "{redis} {}:{}",
        redis.user.as_deref().unwrap_or_default(),
        exposed(&redis.password.get())
    )
}

fn describe_database(settings: &Settings) -> String {
    match settings.database.as_ref().unwrap() {
        address @ (DatabaseAddress::Postgres(server)
        | DatabaseAddress::MySql(server)
        | DatabaseAddress::MsSql(server)) => {
            format!(
                "{address} {}:{} {:?}",
                server.user,
                exposed(&server.password.get()),
                server.tls
            )
        }
        address @ DatabaseAddress::Sqlite(_) => address.to_string(),
    }
}

#[test]
fn config_toml_lists_every_setting_with_its_default() {
    let text = include_str!("../../config.toml");
    assert_eq!(text, template(), "run: cargo run -- config > config.toml");
    let uncommented = text.replace("\n# ", "\n## ").replace("\n#", "\n");
    assert_eq!(uncommented.parse::<toml::Table>().unwrap().len(), DESCRIPTIONS.len());
    let settings = load_file(uncommented, Sources::default()).unwrap();
    assert_eq!(format!("{settings:?}"), format!("{:?}", Settings::default()));
}

#[test]
fn a_flag_outranks_a_variable_which_outranks_the_file() {
    let variables = [("RESPITE_THREADS", "2"), ("RESPITE_SWEEP_BATCH", "2"), ("RESPITE_PORT", "x")];
    let file = "threads = 3\nsweep_batch = 3\nmax_clients = 3\nkeys = ['a,*', 'b']\nsweep_at = '3:30, 22:00'";
    let settings = load_file(file, sources(&[("threads", "1")], &variables)).unwrap();
    assert_eq!((settings.threads, settings.sweep_batch, settings.max_clients), (1, 2, 3));
    assert_eq!(settings.keys, ["a,*", "b"]);
    assert_eq!(settings.sweep_at, [jiff::civil::time(3, 30, 0, 0), jiff::civil::time(22, 0, 0, 0)]);
}

#[test]
fn files_from_notepad_are_read() {
    let text = "\u{feff}# 保持期間\r\nretention = \"2h\"\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        let settings = load_file(bytes, Sources::default()).unwrap();
        assert_eq!(settings.retention, Duration::from_secs(7200));
    }
    assert!(load_file(b"# \x95\xdb", Sources::default()).unwrap_err().contains("save it as UTF-8"));
}

#[test]
fn mistakes_are_named_with_their_remedy_and_without_the_password() {
    for (file, remedy) in [
        ("cache_szie = 1", "`cache_szie`; did you mean `cache_size`?"),
        ("log_level = 'wran'", "did you mean `warn`?"),
        ("[server]\nthreads = 1", "remove [server]"),
        ("retention = 1440", "a number and a unit"),
        ("retention = '5M'", "months"),
        ("max_clients = 0", "more than 0"),
        ("lease = '400ms'", "longer than redis_timeout"),
        ("tls_cert = \"C:\\tls\"", "single quotes"),
        ("database = 'none'", "give --redis"),
        ("\npassword = hunter2", "line 2"),
        ("redis = 'redis://localhost:6380'", "respite itself"),
        ("redis = 'redis://:hunter2@cache/3'", "database number"),
        ("redis = 'cache,password=hunter2,defaultDatabase=3'", "database number"),
        ("redis = 'redis+sentinel://:hunter2@a:1,b:2'", "name the primary"),
        ("redis = 'cache,password=x,hunter2'", "hosts first"),
        ("redis = 'reddis://:hunter2@cache'", "did you mean redis://"),
        (r"database = 'sqlserver:Server=db\EXPRESS;Database=a;UID=u;PWD=hunter2'", "port"),
        ("database = 'postgress://u:hunter2@db/app'", "did you mean postgres://"),
        ("database = 'postgres://u:12/hunter2@db/app'", "%2F"),
        ("database = 'postgres://u:12#hunter2@db/app'", "%23"),
        ("database = 'postgres://u:hunter2@db/app?sslmode=disbale'", "did you mean disable"),
        ("database = 'Server=db;Database=a;UID=u;PWD=hunter2'", "postgres: or mysql:"),
        ("database = 'mysql:Server=db;PWD=x;hunter2;UID=u'", "in quotes"),
    ] {
        let error = load_file(file, Sources::default()).unwrap_err();
        assert!(error.contains(remedy) && !error.contains("hunter2"), "{file}: {error}");
    }
    let error = load(&sources(&[], &[("RESPITE_PASWORD", "hunter2")])).unwrap_err();
    assert_eq!(error, "unknown variable RESPITE_PASWORD; did you mean RESPITE_PASSWORD?");
}

#[test]
fn redis_addresses_are_read_in_both_forms() {
    for (text, expected) in [
        ("redis://cache", "redis://cache:6379 :"),
        ("rediss://app:p%40ss%2F@[::1]:7000/0", "rediss://[::1]:7000 app:p@ss/"),
        ("cache:7000", "redis://cache:7000 :"),
        ("redis://:x@a,b:7000", "redis://a:6379,b:7000 :x"),
        ("rediss+sentinel://u:x@a,[::1]:1/main", "rediss+sentinel://a:26379,[::1]:1/main u:x"),
        ("a,b:1,serviceName=main,password=x", "redis+sentinel://a:26379,b:1/main :x"),
        ("cache,password=a=b=,ssl=True,abortConnect=False", "rediss://cache:6380 :a=b="),
        ("[::1]:7000, User=app, Password=x", "redis://[::1]:7000 app:x"),
    ] {
        assert_eq!(describe_redis(&load(&sources(&[("redis", text)], &[])).unwrap()), expected);
    }
}

#[test]
fn database_addresses_are_read_in_both_forms_and_remote_ones_verify_tls() {
    for (text, expected) in [
        ("sqlite:///var/lib/a%20b.db", "sqlite:///var/lib/a b.db"),
        ("postgres://u:p%23@db/App.Db", "postgres://db:5432/App.Db u:p# Verified"),
        ("postgresql://u@[::1]:1/a", "postgres://[::1]:1/a u: Disabled"),
        ("postgres:///a?host=/run/pg&user=u", "postgres:///run/pg:5432/a u: Disabled"),
        ("mysql://u@db/a?ssl-mode=REQUIRED", "mysql://db:3306/a u: Unverified"),
        ("mysql://u@localhost/a?sslmode=verify-full", "mysql://localhost:3306/a u: Verified"),
        (
            "Server=db;Port=5432;Database=a;User ID=u;Password='x;''y' ;SSL Mode=Disable;Timeout=3;",
            "postgres://db:5432/a u:x;'y Disabled",
        ),
        ("mysql:server = db:1; database = a; uid=u; pwd=a=b", "mysql://db:1/a u:a=b Verified"),
        ("sqlserver://u:p@db/a", "sqlserver://db:1433/a u:p Verified"),
        ("sqlserver:Server=(local);Database=a;UID=u", "sqlserver://localhost:1433/a u: Disabled"),
        (
            "Server=tcp:db,1433;Database=a;UID=u;Encrypt=False",
            "sqlserver://db:1433/a u: Unverified",
        ),
        (
            r"sqlserver:Data Source=.\EXPRESS, 7;Initial Catalog=a;UID=u;Encrypt=True",
            "sqlserver://localhost:7/a u: Verified",
        ),
        (
            "sqlserver:Server=db;Database=a;UID=u;Encrypt=True;TrustServerCertificate=True",
            "sqlserver://db:1433/a u: Unverified",
        ),
    ] {
        let settings = load(&sources(&[("database", text)], &[])).unwrap();
        assert_eq!(describe_database(&settings), expected);
    }
}

#[test]
fn secrets_come_from_files() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "\u{feff}s3 cret\r\n").unwrap();
    let path = file.path().to_str().unwrap();
    let flags = [
        ("redis", "redis://:old@cache"),
        ("database", "mysql://u@db/a"),
        ("password_file", path),
        ("redis_password_file", path),
        ("database_password_file", path),
    ];
    let settings = load(&sources(&flags, &[])).unwrap();
    assert_eq!(exposed(&settings.password), "s3 cret");
    assert_eq!(describe_redis(&settings), "redis://cache:6379 :s3 cret");
    assert_eq!(describe_database(&settings), "mysql://db:3306/a u:s3 cret Verified");
    std::fs::write(&file, "\n").unwrap();
    assert!(load(&sources(&flags, &[])).unwrap_err().contains("is empty"));
}

fn pleasanter(user_connection: &str, redis: &str) -> TempDir {
    let root = TempDir::new().unwrap();
    let folder = root.path().join("App_Data/Parameters");
    std::fs::create_dir_all(&folder).unwrap();
    let owner = "Server=localhost;Database=#ServiceName#;UID=#ServiceName#_Owner;PWD=o";
    let rds = format!(
        r#""Dbms": "PostgreSQL", "OwnerConnectionString": "{owner}", "UserConnectionString": {user_connection}"#
    );
    for (name, members) in [
        ("Service", r#""Name": "My.App", "EnvironmentName": "Web""#),
        ("Session", "\"RetentionPeriod\": 90, // 分\r\n\"UseKeyValueStore\": true,"),
        ("Rds", &rds),
        ("Kvs", &format!(r#""ConnectionStringForSession": {redis}"#)),
    ] {
        let text = format!("\u{feff}{{\r\n{members}\r\n}}");
        std::fs::write(folder.join(format!("{name}.json")), text).unwrap();
    }
    root
}

#[test]
fn pleasanter_gives_the_stores_and_the_retention() {
    let user = r#""Server=localhost;Database=#ServiceName#;UID=#ServiceName#_User;PWD=u;""#;
    let root = pleasanter(user, r#""cache:6379,password=r,abortConnect=False""#);
    let mut sources = sources(&[("pleasanter", root.path().to_str().unwrap())], &[]);
    let settings = load(&sources).unwrap();
    assert_eq!(
        describe_database(&settings),
        "postgres://localhost:5432/My.App My.App_User:u Disabled"
    );
    assert_eq!(describe_redis(&settings), "redis://cache:6379 :r");
    assert_eq!(settings.retention, Duration::from_secs(90 * 60));
    assert_eq!(settings.pleasanter_service.as_deref(), Some("My.App"));
    let owner = sources.load(Account::Owner).unwrap().settings;
    assert!(describe_database(&owner).contains("My.App_Owner:o"));
    sources.flags.insert("redis", "other".into());
    assert_eq!(describe_redis(&load(&sources).unwrap()), "redis://other:6379 :");
}

#[test]
fn pleasanters_retention_must_be_minutes() {
    let root = pleasanter(r#""Server=db;Database=a;UID=u""#, "null");
    for value in [r#""n/a""#, r#""1h 30""#, "NaN", "null"] {
        let text = format!(r#"{{"RetentionPeriod": {value}}}"#);
        std::fs::write(root.path().join("App_Data/Parameters/Session.json"), text).unwrap();
        let error = load(&sources(&[("pleasanter", root.path().to_str().unwrap())], &[]));
        assert!(error.unwrap_err().contains("Session.json must be a number of minutes"));
    }
}

#[test]
fn pleasanters_null_strings_come_from_its_variables() {
    let root = pleasanter("null", "null");
    let flags = [("pleasanter", root.path().to_str().unwrap())];
    let error = load(&sources(&flags, &[])).unwrap_err();
    assert!(error.contains("My.App_Rds_PostgreSQL_UserConnectionString is not set"), "{error}");
    let variables = [
        ("My.App_Rds_ConnectionString", "Server=second;Database=a;UID=u"),
        ("My.App_Rds_PostgreSQL_UserConnectionString", "Server=first;Database=a;UID=u"),
        ("My.App_Kvs_ConnectionStringForSession", "second"),
        ("Web_Kvs_ConnectionStringForSession", "first"),
    ];
    let settings = load(&sources(&flags, &variables)).unwrap();
    assert_eq!(describe_database(&settings), "postgres://first:5432/a u: Verified");
    assert_eq!(describe_redis(&settings), "redis://first:6379 :");
}

#[test]
fn respite_does_not_take_itself_for_pleasanters_redis() {
    let root = pleasanter(r#""Server=db;Database=a;UID=u""#, r#""localhost:6380""#);
    for listen in ["127.0.0.1:6380", "0.0.0.0:6380"] {
        let flags = [("pleasanter", root.path().to_str().unwrap()), ("listen", listen)];
        let loaded = sources(&flags, &[]).load(Account::User).unwrap();
        assert!(loaded.settings.redis.is_none());
        assert!(loaded.notes[0].contains("respite itself"));
    }
}

#[test]
fn a_reloaded_password_goes_only_to_the_store_and_user_that_it_is_for() {
    let naming = |redis: &str, database: &str| Settings {
        redis: Some(super::address::redis(redis).unwrap()),
        database: super::address::database(database).unwrap(),
        ..Settings::default()
    };
    let running = naming("redis://:old@cache", "mysql://app:old@db/a");
    for (mut newer, expected) in [
        (naming("redis://:new@other", "mysql://app:new@other/a"), ":old"),
        (naming("redis://other:new@cache", "mysql://other:new@db/a"), ":old"),
        (naming("redis://:new@cache", "mysql://app:new@db/a"), ":new"),
    ] {
        newer.keep_stores_of(&running);
        running.take_passwords_of(&newer);
        assert!(
            describe_redis(&running).contains(expected)
                && describe_database(&running).contains(expected)
        );
    }
}
