//! Slips of the user's that would give a wrong result without a word, if they were let through.

use crate::support::Sandbox;

#[test]
fn a_setting_that_would_be_ignored_is_refused() {
    let sandbox = Sandbox::new();
    for (setting, complaint) in [
        ("lalian.optimise=false", "did you mean `lalian.optimize`"),
        ("lalian.optimize=0", "true or false"),
        ("hive.exec.default.partition.name=none", "not supported"),
    ] {
        let script = format!("set {setting}; select 1");
        sandbox.sql(&script).exits(1).says(complaint);
    }
    let usual = "set hive.variable.substitute=true; select 1";
    assert_eq!(sandbox.rows(usual), ["1"]);
}

#[test]
fn a_file_with_none_of_the_columns_is_not_read_as_nulls() {
    for format in ["parquet", "orc"] {
        let sandbox = Sandbox::new();
        let tables = format!(
            "create table a stored as {format} as select 1 x;
             create external table b (y int) stored as {format} location 'warehouse/a'"
        );
        sandbox.sql(&tables).ok();
        let refused = sandbox.sql("select y from b").exits(1);
        refused.says("none of the columns");
        let lenient = "set lalian.strict=false; select y from b";
        assert_eq!(sandbox.rows(lenient), ["NULL"]);
    }
}

#[test]
fn a_day_in_the_future_cannot_be_adopted() {
    let sandbox = Sandbox::template("left-join");
    sandbox.lalian(&["run"]).ok();
    sandbox.remove("warehouse/_lalian");
    let refused = sandbox.lalian(&["run", "--adopt", "2924-03-04"]).exits(2);
    refused.says("in the future");
}

#[test]
fn a_day_that_is_corrected_in_sql_needs_no_new_marker() {
    let sandbox = Sandbox::template("left-join");
    sandbox.edit("lalian.toml", "key =", "ready_marker = \"_SUCCESS\"\nkey =");
    for day in sandbox.names("warehouse/user_changes") {
        sandbox.write(format!("warehouse/user_changes/{day}/_SUCCESS"), "");
    }
    sandbox.lalian(&["run"]).ok();
    let correction = "insert overwrite table user_changes partition (dt = '2024-03-04') values ('U9', 'Ife', 'gold')";
    sandbox.sql(correction).ok();
    sandbox.lalian(&["run"]).ok();
    let added = sandbox.rows("select start_date from user_history where user_id = 'U9'");
    assert_eq!(added, ["2024-03-04"]);
}
