//! Queries that Hive 2.3 cannot run, with the answers of standard SQL, and statements at the limits.

use crate::support::Sandbox;

const TABLE: &str = "with t as (values (1, 'a', 10), (2, 'a', 10), (3, 'b', 10), (4, null, 40)),
                     boats (id, port, size) as (select * from t)";

#[track_caller]
fn assert_rows(query: &str, expected: &[&str]) {
    assert_eq!(Sandbox::new().rows(&format!("{TABLE} {query}")), expected);
}

#[test]
fn intersect_and_except_count_copies_with_all() {
    let sizes = |operator: &str| {
        format!("select size from boats {operator} (select 10 union all select 10) order by 1")
    };
    assert_rows(&sizes("intersect all"), &["10", "10"]);
    assert_rows(&sizes("intersect"), &["10"]);
    assert_rows(&sizes("except all"), &["10", "40"]);
    assert_rows(&sizes("minus"), &["40"]);
    assert_rows("select port from boats intersect select null", &["NULL"]);
}

#[test]
fn using_merges_its_columns() {
    assert_rows(
        "select * from (select port, id from boats where id < 3) a
         full join (select id + 1 id, size from boats where id < 3) b using (id) order by id",
        &["1\ta\tNULL", "2\ta\t10", "3\tNULL\t10"],
    );
}

#[test]
fn a_scalar_subquery_may_be_correlated() {
    assert_rows(
        "select id from boats where size > (select avg(size) from boats)",
        &["4"],
    );
    assert_rows(
        "select id, (select max(o.id) from boats o where o.port = b.port) from boats b order by id",
        &["1\t2", "2\t2", "3\t3", "4\tNULL"],
    );
}

#[test]
fn a_sort_key_need_not_be_selected() {
    assert_rows(
        "select port from boats order by id desc limit 3",
        &["NULL", "b", "a"],
    );
    assert_rows(
        "select nvl(port, '-') port from boats b order by b.port desc limit 2, 2",
        &["a", "-"],
    );
    assert_rows(
        "select port from boats group by port order by sum(size)",
        &["b", "a", "NULL"],
    );
    assert_rows(
        "select collect_list(id) from (select id from boats order by -id) q",
        &["[4,3,2,1]"],
    );
}

#[test]
fn a_lateral_view_may_stand_on_either_side_of_a_join() {
    assert_rows(
        "select a.id, b.id from boats a lateral view explode(array(2, 3)) x as n
         join boats b lateral view explode(array(b.id)) y as m on n = m where a.id = 1 order by 2",
        &["1\t2", "1\t3"],
    );
}

#[test]
fn statements_just_within_the_limits_run() {
    let sandbox = Sandbox::new();
    let script = [
        format!("select id{} from boats where id = 1", " + id".repeat(199)),
        format!(
            "select count(*) from (select 1{}) q",
            " union all select 1".repeat(300)
        ),
        format!(
            "select max(id) from {}boats{}",
            "(select id + 1 id from ".repeat(90),
            ") q".repeat(90)
        ),
    ];
    sandbox.write(
        "large.sql",
        script.map(|query| format!("{TABLE} {query};")).concat(),
    );
    assert_eq!(
        sandbox.lalian(&["sql", "-f", "large.sql"]).rows(),
        ["200", "301", "94"]
    );
}

#[test]
fn a_refusal_stops_the_script_at_its_line() {
    let ran = Sandbox::new()
        .sql("select 1;\n\ndelete from t;\nselect 2")
        .exits(1);
    assert_eq!(
        ran.says("DELETE is not supported").says(":3:1").stdout,
        "1\n"
    );
}

#[test]
fn not_in_minds_nulls_wherever_it_stands() {
    let ids = |condition: &str| format!("select id from boats b where {condition} order by id");
    assert_rows(
        &ids("id = 1 or port not in (select port from boats where id > 2)"),
        &["1"],
    );
    assert_rows(
        &ids("id = 3 or port not in (select port from boats where id = 3)"),
        &["1", "2", "3"],
    );
    assert_rows(
        &ids("not (id > 1 and port in (select port from boats where id = 4))"),
        &["1"],
    );
    assert_rows(&ids("'z' not in (select port from boats)"), &[]);
    assert_rows(
        &ids("port not in (select o.port from boats o where o.id = b.id + 1)"),
        &["2", "4"],
    );
}

#[test]
fn a_pasted_default_of_lag_may_hold_a_no_break_space() {
    assert_rows(
        "select lag(date '2024-02-29', 1, '9999-12-31\u{a0}00:00:00') over (order by id) from boats where id = 1",
        &["9999-12-31"],
    );
}

#[test]
fn a_virtual_column_is_refused_by_name() {
    Sandbox::new()
        .sql(&format!("{TABLE} select input__file__name from boats"))
        .exits(1)
        .says("the virtual column `input__file__name` is not supported");
}
