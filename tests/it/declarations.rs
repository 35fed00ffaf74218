//! Targets whose declarations would have their files misread, by lalian or by Hive.

use crate::support::Sandbox;
use crate::zipper::{LEFT_JOIN, Zipper, d};

const TABLES: &str = "sql/tables.sql";
const TIER: &str = "tier       string";

/// Two built days of a target that is stored as `format`, and a third that is due.
fn stored_as(format: &str) -> Zipper {
    let zipper = Zipper::new(LEFT_JOIN, &["1:A 2:A", "1:B"]);
    zipper.edit(TABLES, "PARQUET", format);
    zipper.run(&[]).ok();
    zipper.deliver(3, "1:C");
    zipper
}

/// [`stored_as`], with the target's `tier` then called `plan`.
fn renamed(format: &str) -> Zipper {
    let zipper = stored_as(format);
    zipper.edit(TABLES, TIER, "plan string");
    zipper.edit(zipper.script("merge"), "h.tier", "h.plan");
    zipper
}

fn plans(zipper: &Zipper) -> Vec<String> {
    zipper.rows("SELECT plan FROM user_history ORDER BY start_date")
}

#[test]
fn a_renamed_column_stops_the_run_until_the_history_is_rebuilt() {
    for format in ["PARQUET", "ORC", "JSONFILE"] {
        let zipper = renamed(format);
        let before = zipper.tables();
        let refused = zipper.run(&[]).exits(2);
        refused
            .says("`tier` is gone and `plan` is new")
            .says(&format!("--from {}", d(1)));
        zipper.run(&["--from", &d(2)]).exits(2);
        zipper.lalian(&["check"]).exits(1).says("`tier` is gone");
        assert_eq!(zipper.tables(), before);
        zipper.run(&["--from", &d(1)]).ok();
        assert_eq!(plans(&zipper), ["basic"; 4]);
    }
}

#[test]
fn a_column_is_renamed_by_way_of_a_day_with_both() {
    let zipper = stored_as("PARQUET");
    let (merge, text) = (zipper.script("merge"), zipper.read(zipper.script("merge")));
    zipper.edit(TABLES, TIER, "tier string, plan string");
    zipper.write(
        &merge,
        text.replace("h.tier", "h.tier, h.tier plan")
            .replace(" tier,", " tier, tier plan,"),
    );
    zipper.run(&[]).ok();
    zipper.edit(TABLES, "tier string, plan", "plan");
    zipper.write(&merge, text.replace("h.tier", "h.plan"));
    zipper.deliver(4, "1:D").run(&[]).ok();
    assert_eq!(plans(&zipper), ["basic"; 5]);
}

#[test]
fn the_loss_of_a_column_may_be_accepted() {
    let zipper = renamed("PARQUET");
    zipper.run(&["--accept", &d(3)]).ok();
    zipper.deliver(4, "1:D").run(&[]).ok();
    assert_eq!(plans(&zipper), ["NULL", "NULL", "NULL", "basic", "basic"]);
}

#[test]
fn a_renamed_member_of_a_struct_stops_the_run() {
    let zipper = Zipper::new(LEFT_JOIN, &["1:A"]);
    zipper.edit(TABLES, TIER, "tier array<struct<level:string>>");
    zipper.edit(
        zipper.script("init"),
        "tier,",
        "array(named_struct('level', tier)),",
    );
    zipper.run(&[]).ok();
    zipper.edit(TABLES, "level", "grade");
    zipper
        .deliver(2, "1:B")
        .run(&[])
        .exits(2)
        .says("in `tier`, `level` is gone");
}

#[test]
fn in_text_a_column_may_be_renamed_but_not_moved() {
    let zipper = renamed("TEXTFILE");
    zipper.run(&[]).ok();
    assert_eq!(plans(&zipper), ["basic"; 4]);
    zipper.edit(
        TABLES,
        "name       string,\n  plan string",
        "plan string, name string",
    );
    zipper
        .deliver(4, "1:D")
        .run(&[])
        .exits(2)
        .says("`name` has moved");
}

#[test]
fn check_names_what_cannot_be_written() {
    for (storage, cause) in [
        (
            "STORED AS PARQUET TBLPROPERTIES ('parquet.compression' = 'lzo')",
            "parquet.compression=LZO",
        ),
        (
            "STORED AS ORC TBLPROPERTIES ('orc.compress' = 'lzo')",
            "orc.compress=LZO",
        ),
        (
            "CLUSTERED BY (user_id) INTO 2 BUCKETS STORED AS ORC",
            "NOT CLUSTERED",
        ),
    ] {
        let zipper = Zipper::new(LEFT_JOIN, &["1:A"]);
        zipper.edit(TABLES, "STORED AS PARQUET", storage);
        zipper.lalian(&["check"]).exits(1).says(cause);
        zipper.run(&[]).exits(1).says(cause);
        zipper.holds(&[]);
    }
}

/// Over the files `1 2` and `3 4`, Hive 2.3 sums the first of two buckets to 2 where it should be 6.
#[test]
fn a_bucketed_table_is_written_only_where_hive_cannot_know_it() {
    let sandbox = Sandbox::new();
    sandbox.write("theirs/000000_0", "2\n");
    let clustered = "(n int) CLUSTERED BY (n) INTO 2 BUCKETS";
    let rows = sandbox.rows(&format!(
        "CREATE EXTERNAL TABLE theirs {clustered} LOCATION 'theirs'; CREATE TABLE ours {clustered};
         INSERT INTO ours SELECT n + 1 FROM theirs; SELECT * FROM ours"
    ));
    assert_eq!(rows, ["3"]);
    sandbox
        .sql("INSERT INTO theirs SELECT * FROM ours")
        .exits(1)
        .says("CLUSTERED BY");
    assert_eq!(sandbox.rows("SELECT * FROM theirs"), ["2"]);
}
