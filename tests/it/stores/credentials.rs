//! S3's keys open the bucket, and reach no message and no file of lalian's.

use crate::support::remote::{curl, setting};
use crate::support::{Ran, Sandbox, Store};
use crate::zipper::{LEFT_JOIN, Zipper};

#[track_caller]
fn keeps(secrets: &[&str], ran: Ran) -> Ran {
    for secret in secrets {
        let is_shown = ran.stdout.contains(secret) || ran.stderr.contains(secret);
        assert!(!is_shown, "{secret} is in {ran:#?}");
    }
    ran
}

#[track_caller]
fn stores_none(secrets: &[&str], project: &Sandbox) {
    let files = project.contents("warehouse");
    assert!(
        files
            .keys()
            .any(|file| file.iter().any(|name| name == "_lalian"))
    );
    for (file, bytes) in files {
        let text = String::from_utf8_lossy(&bytes);
        assert!(
            !secrets.iter().any(|secret| text.contains(secret)),
            "{file:?}"
        );
    }
}

#[test]
#[ignore = "needs tests/servers/with"]
fn a_wrong_key_is_an_error_that_does_not_show_it() {
    let zipper = Zipper::on(Store::S3, LEFT_JOIN, &["1:A"]);
    let [key, secret] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(setting);
    let secrets = [&key, &secret, "not-the-right-one"];
    for name in [
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
    ] {
        for args in [
            &["run"][..],
            &["run", "--log-format", "json"],
            &["status"],
            &["sql", "-e", "SELECT * FROM user_changes"],
        ] {
            let ran = keeps(&secrets, zipper.lalian_with(&[(name, secrets[2])], args));
            assert!(matches!(ran.code, Some(1 | 2)), "{ran:?}");
            ran.says("s3://lalian");
        }
    }
    keeps(&secrets, zipper.run(&[])).ok();
    stores_none(&secrets, &zipper);
}

#[test]
#[ignore = "needs tests/servers/with"]
fn a_session_token_is_sent_and_kept_nowhere() {
    let session = curl(
        "sts",
        "",
        &["--data", "Action=AssumeRole&Version=2011-06-15"],
    );
    let field = |name| {
        let (_, rest) = session.split_once(&format!("<{name}>")).unwrap();
        rest.split_once('<').unwrap().0
    };
    let variables = [
        ("AWS_ACCESS_KEY_ID", field("AccessKeyId")),
        ("AWS_SECRET_ACCESS_KEY", field("SecretAccessKey")),
        ("AWS_SESSION_TOKEN", field("SessionToken")),
    ];
    let secrets = variables.map(|(_, value)| value);
    let zipper = Zipper::on(Store::S3, LEFT_JOIN, &["1:A", "1:B"]);
    let without_token = keeps(&secrets, zipper.lalian_with(&variables[..2], &["run"]));
    assert_ne!(without_token.code, Some(0));
    for args in [
        &["run", "--log-format", "json"][..],
        &["status"],
        &["explain"],
        &["sql", "-e", "SET"],
    ] {
        keeps(&secrets, zipper.lalian_with(&variables, args)).ok();
    }
    zipper.holds(&["1:A 1-1", "1:B 2-"]);
    stores_none(&secrets, &zipper);
}

#[test]
#[ignore = "needs tests/servers/with"]
fn a_key_in_a_url_is_refused_and_not_repeated() {
    for secret in ["hunter2", "hunter2/and+more"] {
        let url = format!("s3a://key:{secret}@lalian/tests/never");
        let refused = |ran| {
            let ran = keeps(&["hunter2", "and+more"], ran);
            assert!(matches!(ran.code, Some(1 | 2)), "{ran:?}");
        };
        let project = Sandbox::new().moved_to(Store::S3);
        project
            .sql("CREATE TABLE t (x int) PARTITIONED BY (p int)")
            .ok();
        for statement in [
            "CREATE TABLE u (x int) LOCATION 'URL'",
            "CREATE EXTERNAL TABLE u (x strng) LOCATION 'URL'",
            "CREATE DATABASE d LOCATION 'URL'",
            "ALTER TABLE t SET LOCATION 'URL'",
            "ALTER TABLE t ADD PARTITION (p = 1) LOCATION 'URL'",
            "LOAD DATA INPATH 'URL' INTO TABLE t PARTITION (p = 1)",
            "LOAD DATA LOCAL INPATH 'URL' INTO TABLE t PARTITION (p = 1)",
        ] {
            let statement = statement.replace("URL", &url);
            refused(project.sql(&statement));
            refused(project.lalian(&["sql", "--log-format", "json", "-e", &statement]));
        }
        stores_none(&["hunter2"], &project);

        project.write(
            "sql/tables.sql",
            format!("CREATE TABLE d (x int) LOCATION '{url}'"),
        );
        refused(project.sql("SELECT * FROM d"));
        refused(project.sql("DESCRIBE FORMATTED d"));
        project.write(
            "sql/tables.sql",
            "CREATE TABLE d (x int) LOCATION '/data/d'",
        );
        for config in [
            "warehouse = 'URL'",
            "warehous = 'URL'",
            "[locations]\n'/data' = 'URL'",
        ] {
            project.write("lalian.toml", config.replace("URL", &url));
            refused(project.sql("SELECT * FROM d"));
        }
    }
}
