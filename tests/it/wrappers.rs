//! SQL that was cut from a shell wrapper into a pipeline.

use crate::support::Sandbox;

const MERGE: &str = "sql/order_detail/merge.sql";

#[test]
fn a_shell_variable_stops_the_day_instead_of_emptying_it() {
    let project = Sandbox::example();
    project.edit(MERGE, "WHERE dt = '${dt}'", "WHERE dt = '$do_date'");
    for command in ["check", "run"] {
        project.lalian(&[command]).exits(1).says("write ${do_date}");
    }
    let partitions = project.rows("SHOW PARTITIONS tmp_order_detail");
    assert_eq!(partitions, ["dt=20180103"]);
}

#[test]
fn a_shell_variable_does_not_make_an_audit_pass() {
    let project = Sandbox::example();
    let audit = "SELECT * FROM tmp_order_detail WHERE dt = \"$dt\"";
    project.write("sql/order_detail/audits/none.sql", audit);
    project.lalian(&["run"]).exits(1).says("write ${dt}");
}

#[test]
fn other_dollar_signs_are_text() {
    let project = Sandbox::example();
    let filter = r"-- it's $day
        WHERE dt = '${dt}' AND user_id NOT IN ('\$none', 'US$m', '$1', '$.a', '^a$')";
    project.edit(MERGE, "WHERE dt = '${dt}'", filter);
    project.lalian(&["run"]).ok();
    let count = project.rows("SELECT count(*) FROM tmp_order_detail WHERE dt = '20180104'");
    assert_eq!(count, ["9"]);
}
