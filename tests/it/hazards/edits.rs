//! Mistakes and changes in the SQL and in `lalian.toml`.

use crate::zipper::{LAG, LEFT_JOIN, Zipper, builds_nothing, d};

#[test]
fn an_open_end_that_the_configuration_does_not_know_fails_the_first_build() {
    let zipper = Zipper::new(LEFT_JOIN, &["1:A"]);
    zipper.edit("lalian.toml", "open_end", "# open_end");
    zipper.run(&[]).exits(3).says("open_end");
    zipper.holds(&[]);
}

#[test]
fn drop_table_among_the_declarations_removes_nothing() {
    let zipper = Zipper::built(LEFT_JOIN, &["1:A"]);
    zipper.edit(
        "sql/tables.sql",
        "CREATE EXTERNAL",
        "DROP TABLE user_changes;\nCREATE EXTERNAL",
    );
    zipper.edit(
        "sql/tables.sql",
        "CREATE TABLE",
        "DROP TABLE IF EXISTS user_history;\nCREATE TABLE",
    );
    zipper.deliver(2, "1:B").run(&[]).ok();
    zipper.holds(&["1:A 1-1", "1:B 2-"]);
    assert!(zipper.exists(zipper.source_day(1).join("rows")));
}

#[test]
fn an_edit_applies_from_the_next_day_and_a_rebuild_mentions_it() {
    let zipper = Zipper::built(LEFT_JOIN, &["1:a", "1:b"]);
    zipper.expire(1).edit(
        zipper.script("merge"),
        "SELECT user_id, name",
        "SELECT user_id, upper(name)",
    );
    builds_nothing(zipper.run(&[]));
    zipper.deliver(3, "1:c").run(&[]).ok();
    zipper.holds(&["1:a 1-1", "1:b 2-2", "1:C 3-"]);
    zipper
        .run(&["--from", &d(2)])
        .ok()
        .says(&format!("first ran for {};", d(2)));
    zipper.holds(&["1:a 1-1", "1:B 2-2", "1:C 3-"]);
}

#[test]
fn a_merge_that_forgets_the_earlier_partition_is_stopped() {
    let zipper = Zipper::built(LAG, &["1:A 2:A"]);
    zipper.edit(zipper.script("merge"), "${prev_dt}", "${dt}");
    zipper
        .deliver(2, "1:B 2:B")
        .run(&[])
        .exits(3)
        .says("vanish");
    zipper.holds(&["1:A 1-", "2:A 1-"]);
    zipper.set("allow_purge", "true").run(&[]).ok();
    zipper.holds(&["1:B 2-", "2:B 2-"]);
}

#[test]
fn a_new_column_is_null_in_old_versions() {
    let zipper = Zipper::built(LEFT_JOIN, &["1:A 2:A"]);
    zipper.edit(
        "sql/tables.sql",
        "tier    string)",
        "tier string, city string)",
    );
    zipper.edit(
        "sql/tables.sql",
        "it is current')",
        "it is current', city string)",
    );
    zipper.edit(
        zipper.script("merge"),
        "END AS end_date",
        "END AS end_date, h.city",
    );
    zipper.edit(
        zipper.script("merge"),
        "31' AS end_date",
        "31' AS end_date, city",
    );
    zipper.write(zipper.source_day(2).join("rows"), "1\tB\tbasic\tOslo\n");
    zipper.run(&[]).ok();
    let rows = zipper
        .sql("SELECT user_id, name, city FROM user_history")
        .sorted_rows();
    assert_eq!(rows, ["1\tA\tNULL", "1\tB\tOslo", "2\tA\tNULL"]);
}

#[test]
fn vars_may_use_the_day_and_yield_to_the_command_line() {
    let zipper = Zipper::new(LEFT_JOIN, &["1:A"]);
    let vars = "[vars]\ndo_date = '${dt}'\nsuffix = 'x'\n";
    zipper.write("lalian.toml", zipper.read("lalian.toml") + vars);
    zipper.edit(zipper.script("init"), "${dt}", "${do_date}");
    zipper.edit(zipper.script("init"), "name,", "concat(name, '${suffix}'),");
    zipper
        .run(&["--hivevar", "suffix=y", "--hivevar", "dt=2024-01-01"])
        .ok()
        .says("--through");
    zipper.holds(&["1:Ay 1-"]);
}

#[test]
fn check_finds_every_error_in_every_file_and_writes_nothing() {
    let zipper = Zipper::new(LEFT_JOIN, &["not enough fields"]);
    zipper.write("sql/more.sql", "CREATE TABLE a (x strng);\nSELECT 1;\n");
    zipper.edit(zipper.script("init"), "name, tier,", "name,");
    let scratch =
        "CREATE TABLE s AS SELECT * FROM user_changes;\nSELECT nmae FROM s;\nSELECT ${nothing};\n";
    zipper.write(
        zipper.script("merge"),
        format!("{scratch}{}", zipper.read(zipper.script("merge"))),
    );
    zipper.write(zipper.script("audits/a"), "SELECT * FROM user_histroy");
    let before = zipper.tables();
    let said = zipper.lalian(&["check"]).exits(1).stderr;
    for words in [
        "more.sql:1",
        "more.sql:2",
        "init.sql:",
        "merge.sql:2:8",
        "merge.sql:3",
        "`user_history`",
    ] {
        assert!(said.contains(words), "no {words} in {said}");
    }
    assert_eq!(zipper.tables(), before);
    assert!(!zipper.exists("warehouse/_lalian"));
}

#[test]
fn check_warns_of_sql_that_a_rebuild_would_not_repeat() {
    let zipper = Zipper::new(LEFT_JOIN, &[]);
    zipper.write("sql/tiers.sql", "CREATE TABLE tiers (tier string)");
    zipper.edit(zipper.script("init"), "name, tier,", "name, current_date,");
    zipper.edit(
        zipper.script("merge"),
        "FROM user_history h",
        "FROM user_history h CROSS JOIN tiers",
    );
    zipper
        .lalian(&["check"])
        .ok()
        .says("current_date")
        .says("tiers is neither");
}

#[test]
fn check_finds_a_varying_function_behind_a_view_or_a_variable() {
    let zipper = Zipper::new(LEFT_JOIN, &[]);
    zipper.write("sql/views.sql", "CREATE VIEW draw AS SELECT rand() AS x");
    let before = "SET hivevar:now=current_timestamp;
        CREATE TEMPORARY TABLE t AS SELECT ${now} AS stamp, x, 1 AS uuid FROM draw;";
    let merge = zipper.script("merge");
    zipper.write(&merge, format!("{before}{}", zipper.read(&merge)));
    let checked = zipper.lalian(&["check"]).ok().says("2 warnings");
    checked.says("current_timestamp gives").says("rand gives");
}

#[test]
fn a_merge_that_overwrites_an_earlier_partition_cannot_be_accepted() {
    let zipper = Zipper::built(LAG, &["1:A"]);
    zipper.edit(
        zipper.script("merge"),
        "(dt = '${dt}')",
        "(dt = '${prev_dt}')",
    );
    let before = zipper.deliver(2, "1:B").tables();
    zipper
        .run(&["--accept", &d(2)])
        .exits(2)
        .says("only its own");
    assert_eq!(zipper.tables(), before);
}

#[test]
fn a_script_that_leaves_the_target_alone_uses_up_no_day() {
    for script in ["init", "merge"] {
        let zipper = Zipper::new(LEFT_JOIN, &["1:A", "1:B"]);
        let (path, text) = (zipper.script(script), zipper.read(zipper.script(script)));
        zipper.write(&path, "-- to do");
        zipper.run(&[]).exits(2).says("does not write");
        zipper.write(&path, text);
        zipper.run(&[]).ok();
        zipper.holds(&["1:A 1-1", "1:B 2-"]);
    }
}
