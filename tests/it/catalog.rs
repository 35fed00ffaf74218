//! What DDL does to the catalog and to the files. The expected rows are those of Hive 2.3.

use crate::support::Sandbox;

/// A folder with the table `t (a int)`, partitioned by `dt`, with the row 1 in `dt=x`.
fn with_table() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sql("create table t (a int) partitioned by (dt string); insert into t partition (dt='x') values (1)").ok();
    sandbox
}

fn trimmed(lines: Vec<String>) -> Vec<String> {
    lines
        .iter()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}

#[test]
fn the_warehouse_is_made_at_the_first_write_and_lasts() {
    let sandbox = Sandbox::new();
    sandbox
        .sql("show tables; select 1; create temporary table s (a int); describe s")
        .ok();
    assert!(!sandbox.path("warehouse").exists());
    sandbox.sql("create database d; create table d.t as select 1 a; create view d.v (b) as select a from d.t").ok();
    assert_eq!(
        sandbox.rows("show tables in d; select b from d.v"),
        ["t", "v", "1"]
    );
    sandbox.sql("drop database d").exits(1).says("CASCADE");
    sandbox.sql("drop database d cascade").ok();
    assert!(!sandbox.path("warehouse/d.db").exists());
}

#[test]
fn a_temporary_table_hides_another_until_the_session_ends() {
    let sandbox = with_table();
    let script =
        "create temporary table t as select 7 a; insert into t values (8); select sum(a) from t";
    assert_eq!(sandbox.rows(script), ["15"]);
    assert_eq!(
        sandbox.rows("create temporary table t (b int); drop table t; select * from t"),
        ["1\tx"]
    );
}

#[test]
fn a_directory_is_no_partition_until_it_is_added() {
    let sandbox = with_table();
    sandbox
        .write("warehouse/t/dt=y/f", "2\n")
        .write("warehouse/t/other/f", "3\n")
        .write("warehouse/t/dt=x/z", "4\n");
    assert_eq!(sandbox.rows("select a from t order by a"), ["1", "4"]);
    assert_eq!(
        sandbox.rows("msck table t"),
        ["Partitions not in metastore:\tt:dt=y"]
    );
    let script = "msck repair table t; alter table t add partition (dt='z') location 'other'; select * from t order by a";
    assert_eq!(sandbox.rows(script), ["1\tx", "2\ty", "3\tz", "4\tx"]);
    sandbox
        .sql("alter table t add partition (dt='z')")
        .exits(1)
        .says("already has");
}

#[test]
fn partition_values_are_spelt_and_compared_by_their_type() {
    let sandbox = Sandbox::new();
    let script = "create table t (a int) partitioned by (dt string, h int);
        alter table t add partition (dt='a', h='01') partition (h=10, dt='a') partition (dt='b', h=2);
        show partitions t; alter table t drop partition (h < 3), partition (dt='none'); show partitions t";
    assert_eq!(
        sandbox.rows(script),
        ["dt=a/h=1", "dt=a/h=10", "dt=b/h=2", "dt=a/h=10"]
    );
    sandbox
        .sql("alter table t add partition (dt='c', h='x')")
        .exits(1)
        .says("of type int");
    sandbox
        .sql("alter table t add partition (dt='c')")
        .exits(1)
        .says("needs a value");
}

#[test]
fn a_managed_table_moves_when_renamed_and_an_external_one_stays() {
    let sandbox = with_table();
    sandbox.sql("alter table t partition (dt='x') rename to partition (dt='y'); alter table t rename to u").ok();
    assert!(!sandbox.path("warehouse/t").exists() && sandbox.path("warehouse/u/dt=y").exists());
    let script = "alter table u set tblproperties ('EXTERNAL'='TRUE'); alter table u rename to v;
        alter table v partition (dt='y') rename to partition (dt='z'); select * from v; drop table v";
    assert_eq!(sandbox.rows(script), ["1\tz"]);
    assert_eq!(
        std::fs::read_dir(sandbox.path("warehouse/u/dt=y"))
            .unwrap()
            .count(),
        1
    );
}

#[test]
fn a_new_location_is_for_new_partitions_only() {
    let sandbox = with_table();
    let script = "alter table t set location 'moved'; insert into t partition (dt='y') values (2); select * from t order by a";
    assert_eq!(sandbox.rows(script), ["1\tx", "2\ty"]);
    assert!(sandbox.path("moved/dt=y").exists() && !sandbox.path("moved/dt=x").exists());
}

#[test]
fn columns_change_only_in_ways_that_old_files_can_follow() {
    let sandbox = with_table();
    let script = "alter table t add columns (b string comment 'new'); alter table t change a n bigint; select n, b from t; describe t";
    let described = [
        "1 NULL",
        "n bigint",
        "b string new",
        "dt string",
        "",
        "# Partition Information",
        "# col_name data_type comment",
        "",
        "dt string",
    ];
    assert_eq!(trimmed(sandbox.rows(script)), described);
    sandbox
        .sql("alter table t change n n int")
        .exits(1)
        .says("cannot take the place");
    sandbox
        .sql("alter table t add columns (dt int)")
        .exits(1)
        .says("two columns");
    sandbox
        .sql("alter table t set fileformat parquet")
        .exits(1)
        .says("not supported");
}

#[test]
fn show_create_table_makes_the_table_again() {
    let sandbox = Sandbox::new();
    let create = r"create external table t (a int comment 'it\'s', m map<string,array<int>>) comment 'c'
        partitioned by (dt string) clustered by (a) into 4 buckets
        row format delimited fields terminated by '\t' collection items terminated by '\002' tblproperties ('k'='v')";
    let shown = sandbox.rows(&format!("{create}; show create table t"));
    assert_eq!(
        shown[..2],
        ["CREATE EXTERNAL TABLE `t`(", r"  `a` int COMMENT 'it\'s', "]
    );
    assert_eq!(
        sandbox.rows(&format!(
            "drop table t; {}; show create table t",
            shown.join("\n")
        )),
        shown
    );
}

#[test]
fn load_copies_local_files_and_moves_others() {
    let sandbox = with_table();
    sandbox
        .write("in/a.txt", "2\n")
        .write("in/b.txt", "3\n")
        .write("in/_SUCCESS", "");
    sandbox.sql("load data local inpath 'in/a.txt' into table t partition (dt='x'); load data local inpath 'in/a*' into table t partition (dt='x')").ok();
    sandbox.write("in/a.txt", "9\n");
    assert_eq!(sandbox.rows("select a from t order by a"), ["1", "2", "2"]);
    assert_eq!(sandbox.read("warehouse/t/dt=x/a_copy_1.txt"), "2\n");

    let script = "load data inpath 'in' overwrite into table t partition (dt='x'); select a from t order by a";
    assert_eq!(sandbox.rows(script), ["3", "9"]);
    assert!(!sandbox.path("in/a.txt").exists());
    sandbox
        .sql("load data inpath 'in' into table t partition (dt='x')")
        .exits(1)
        .says("no file to load");
    let onto_itself = "load data inpath 'warehouse/t/dt=x' overwrite into table t partition (dt='x'); select sum(a) from t";
    assert_eq!(sandbox.rows(onto_itself), ["12"]);
}

#[test]
fn a_view_cannot_read_itself_or_be_dropped_as_a_table() {
    let sandbox = with_table();
    sandbox
        .sql("create view v as select a from t; create view w as select a from v")
        .ok();
    sandbox
        .sql("create or replace view v as select a from w")
        .exits(1)
        .says("read itself");
    sandbox.sql("drop table v").exits(1).says("DROP VIEW");
    assert_eq!(
        sandbox.rows(
            "drop table if exists v; drop table never_made; alter view w rename to x; show views"
        ),
        ["v", "x"]
    );
}

#[test]
fn a_script_may_repeat_a_declaration_but_not_contradict_it() {
    let sandbox = Sandbox::example();
    let add = "alter table tmp_order add partition (dt='20180101') location";
    sandbox
        .sql(&format!(
            "{}; {add} '20180101'; msck repair table tmp_order",
            sandbox.read("sql/tables.sql")
        ))
        .ok();
    for (statement, words) in [
        ("drop table if exists tmp_order", "declares"),
        ("alter table tmp_order rename to other", "declares"),
        ("alter table tmp_order add columns (x int)", "declares"),
        ("create table tmp_order (x int)", "differs in its columns"),
        (
            "alter table tmp_order drop partition (dt='20180101')",
            "never removed",
        ),
        ("truncate table tmp_order", "cannot be truncated"),
        (&format!("{add} '20180102'"), "cannot be at"),
    ] {
        sandbox.sql(statement).exits(1).says(words);
    }
    assert_eq!(sandbox.rows("show partitions tmp_order").len(), 4);
}

#[test]
fn declarations_are_never_executed() {
    let sandbox = Sandbox::example();
    let more = "set x=1; use ods; drop table if exists t; create table t (a int); create view v as select a + 1 b from t";
    sandbox
        .write("sql/more.sql", more)
        .write("warehouse/ods.db/t/f", "1\n");
    assert_eq!(
        trimmed(sandbox.rows("select * from ods.v; describe ods.v")),
        ["2", "b int"]
    );
    assert!(!sandbox.path("warehouse/_lalian").exists());
    sandbox.write(
        "sql/more.sql",
        "create table t (a int);\ninsert into t values (1)",
    );
    let ran = sandbox
        .sql("select 1")
        .says("more.sql:2")
        .says("only declares");
    assert_ne!(ran.code, Some(0));
}

#[test]
fn a_table_over_the_project_can_neither_be_overwritten_nor_dropped() {
    let sandbox = Sandbox::example();
    sandbox.sql("create table greedy (a int) location '.'").ok();
    for statement in [
        "insert overwrite table greedy select 1",
        "truncate table greedy",
        "drop table greedy",
    ] {
        sandbox.sql(statement).exits(2).says("contains the project");
    }
    sandbox
        .sql("alter table greedy set tblproperties ('EXTERNAL'='TRUE'); drop table greedy")
        .ok();
    assert_eq!(sandbox.rows("show partitions tmp_order").len(), 4);
}

#[test]
fn a_url_that_maps_to_nothing_says_how_to_map_it() {
    let sandbox = Sandbox::new();
    sandbox
        .sql("create external table t (a int) location 'oss://bucket/t'")
        .exits(2)
        .says("[locations]");
    assert_eq!(sandbox.rows("show tables"), [""; 0]);
}
