//! Questions at the edges of a version, and text that must stay text.

use crate::support::{Sandbox, Store};
use crate::zipper::{LEFT_JOIN, Zipper, d};

#[test]
fn as_of_gives_one_row_at_each_edge_with_both_kinds_of_end() {
    for (inclusive, days_before) in [("true", "1)"), ("false", "0)")] {
        let zipper = Zipper::new(LEFT_JOIN, &["1:A", "", "1:B"]);
        zipper.edit(zipper.script("merge"), "1)", days_before);
        zipper.set("end_inclusive", inclusive).run(&[]).ok();
        for (day, version) in [(1, "1\tA"), (2, "1\tA"), (3, "1\tB")] {
            let rows = zipper
                .lalian(&["snapshot", "user_history", "--as-of", &d(day)])
                .rows();
            assert!(
                matches!(&rows[..], [row] if row.starts_with(version)),
                "{day}: {rows:?}"
            );
        }
    }
}

#[test]
fn as_of_a_day_that_is_not_built_is_an_error() {
    let zipper = Zipper::built(LEFT_JOIN, &["1:A"]);
    let ran = zipper
        .lalian(&["snapshot", "user_history", "--as-of", &d(2)])
        .says(&d(1));
    assert!(ran.code != Some(0) && ran.stdout.is_empty(), "{ran:?}");
}

#[test]
fn the_last_second_of_9999_survives_in_a_timestamp() {
    const OPEN: &str = "9999-12-31 23:59:59";
    let zipper = Zipper::new(LEFT_JOIN, &["1:A", "1:B", "2:C"]);
    zipper.edit("sql/tables.sql", "string COMMENT", "timestamp COMMENT");
    for file in [
        "lalian.toml".to_owned(),
        zipper.script("init"),
        zipper.script("merge"),
    ] {
        zipper.edit(file, "9999-12-31", OPEN);
    }
    let new_rows = format!("cast(dt AS timestamp), cast('{OPEN}' AS timestamp)");
    zipper.edit(
        zipper.script("merge"),
        &format!("dt AS start_date, '{OPEN}' AS end_date"),
        &new_rows,
    );
    zipper.edit(
        zipper.script("merge"),
        "date_sub('${dt}', 1)",
        "cast('${dt}' AS timestamp)",
    );
    zipper.set("end_inclusive", "false").run(&[]).ok();
    let current = zipper.lalian(&["snapshot", "user_history"]).sorted_rows();
    let row = |row: &str, day| format!("{row}\tbasic\t{} 00:00:00\t{OPEN}", d(day));
    assert_eq!(current, [row("1\tB", 2), row("2\tC", 3)]);
}

#[test]
fn a_partition_value_that_looks_like_a_path_stays_text() {
    let project = Sandbox::new().moved_to(Store::chosen());
    project
        .sql("CREATE TABLE t (x int) PARTITIONED BY (p string)")
        .ok();
    project
        .sql("INSERT INTO t PARTITION (p) SELECT 1, '../x'")
        .ok();
    assert_eq!(project.rows("SELECT * FROM t"), ["1\t../x"]);
    assert_eq!(project.names("warehouse/t"), ["p=..%2Fx"]);
}

#[test]
fn a_key_that_looks_like_sql_stays_text() {
    const KEY: &str = "' OR 1=1";
    let zipper = Zipper::new(LEFT_JOIN, &["1:A"]);
    zipper.write(
        zipper.source_day(1).join("more"),
        format!("{KEY}\tB\tbasic\n"),
    );
    zipper.run(&[]).ok();
    let rows = zipper.lalian(&["history", "user_history", KEY]).rows();
    assert_eq!(rows, [format!("{KEY}\tB\tbasic\t{}\t9999-12-31", d(1))]);
}
