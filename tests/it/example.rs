//! The project at the repository's root gives its article's tables, and follows its SQL.

use std::fs;

use crate::support::{Sandbox, repository};
use crate::zipper::builds_nothing;

const MERGE: &str = "sql/order_detail/merge.sql";

fn expected(name: &str) -> Vec<String> {
    let text = fs::read_to_string(repository(format!("tests/example/{name}.tsv"))).unwrap();
    let mut rows: Vec<_> = text.lines().map(str::to_owned).collect();
    rows.sort();
    rows
}

#[track_caller]
fn partition(project: &Sandbox, day: &str) -> Vec<String> {
    project
        .sql(&format!(
            "SELECT * FROM tmp_order_detail WHERE dt = '{day}'"
        ))
        .sorted_rows()
}

/// The partition that `merge.sql` writes.
#[track_caller]
fn merged(project: &Sandbox) -> Vec<String> {
    project.lalian(&["run"]).ok();
    partition(project, "20180104")
}

/// Asserts that one run gives the article's four tables, and that a second does nothing.
pub fn gives_the_four_tables(project: &Sandbox) {
    assert_eq!(merged(project), expected("partition-20180104"));
    assert_eq!(
        partition(project, "20180103"),
        expected("partition-20180103")
    );
    let current = project.lalian(&["snapshot", "tmp_order_detail"]);
    assert_eq!(current.sorted_rows(), expected("current"));
    let earlier = project.lalian(&["snapshot", "tmp_order_detail", "--as-of", "20180103"]);
    assert_eq!(earlier.sorted_rows(), expected("as-of-20180103"));
    builds_nothing(project.lalian(&["run"]));
}

#[test]
fn one_run_gives_the_four_tables_and_a_second_does_nothing() {
    gives_the_four_tables(&Sandbox::example());
}

#[test]
fn lead_in_ascending_order_gives_the_same_rows() {
    let project = Sandbox::example();
    project
        .edit(MERGE, "LAG(", "LEAD(")
        .edit(MERGE, " DESC)", ")");
    assert_eq!(merged(&project), expected("partition-20180104"));
}

#[test]
fn another_sentinel_is_written() {
    let project = Sandbox::example();
    project.lalian(&["run", "--through", "20180103"]).ok();
    project
        .edit(MERGE, "9999-12-31", "2999-12-31")
        .edit("lalian.toml", "99991231", "29991231");
    let rows = expected("partition-20180104");
    let rows: Vec<_> = rows
        .iter()
        .map(|row| row.replace("99991231", "29991231"))
        .collect();
    assert_eq!(merged(&project), rows);
}

#[test]
fn a_filter_on_the_days_rows_leaves_an_order_as_it_was() {
    let project = Sandbox::example();
    project.edit(
        MERGE,
        "WHERE dt = '${dt}'",
        "WHERE dt = '${dt}' AND order_id <> 'EF'",
    );
    let of_order = |name, wanted| {
        expected(name)
            .into_iter()
            .filter(move |row: &String| row.starts_with("EF") == wanted)
    };
    let untouched = of_order("partition-20180103", true)
        .map(|row| format!("{}20180104", row.strip_suffix("20180103").unwrap()));
    let rows: Vec<_> = of_order("partition-20180104", false)
        .chain(untouched)
        .collect();
    assert_eq!(merged(&project), rows);
}

#[test]
fn a_new_column_is_filled_from_the_next_day() {
    let project = Sandbox::example();
    project.lalian(&["run", "--through", "20180103"]).ok();
    project.edit(
        "sql/tables.sql",
        "'失效日期')",
        "'失效日期', `buyer` string)",
    );
    project.edit(MERGE, "AS end_date", "AS end_date, lower(user_id)");
    let with_buyer = |name, buyer: fn(&str) -> String| -> Vec<String> {
        let row = |row: String| {
            let (columns, day) = row.rsplit_once('\t').unwrap();
            format!(
                "{columns}\t{}\t{day}",
                buyer(row.split('\t').nth(2).unwrap())
            )
        };
        expected(name).into_iter().map(row).collect()
    };
    assert_eq!(
        merged(&project),
        with_buyer("partition-20180104", str::to_lowercase)
    );
    assert_eq!(
        partition(&project, "20180103"),
        with_buyer("partition-20180103", |_| "NULL".into())
    );
}
