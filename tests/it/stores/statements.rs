//! What `lalian sql` does to directories, which must be the same on every store.

use std::process::Stdio;

use crate::support::{Ran, Sandbox, Store};

on!([disk, hdfs, s3]:
    partition_values_are_escaped_as_hive_does,
    files_with_odd_names_are_read,
    empty_directories_are_partitions_and_never_data,
    load_copies_local_files_and_moves_others,
    temporary_tables_leave_nothing_in_the_warehouse,
    rename_and_drop_take_the_files_of_managed_tables_only,
    an_overwrite_spares_a_directory_whose_name_only_begins_alike,
    writers_that_start_together_lose_no_rows,
);
on!([hdfs, s3]: tables_on_disk_and_on_a_server_exchange_rows);

const TABLE: &str = "CREATE TABLE t (x string) PARTITIONED BY (p string)";

fn with_table(store: Store) -> Sandbox {
    let project = Sandbox::new().moved_to(store);
    project.sql(TABLE).ok();
    project
}

/// The lines of the data files below `directory`, as another program reads them, sorted.
fn lines(project: &Sandbox, directory: &str) -> Vec<String> {
    let bytes: Vec<_> = project
        .contents(directory)
        .into_values()
        .flatten()
        .collect();
    let text = String::from_utf8(bytes).unwrap();
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

fn partition_values_are_escaped_as_hive_does(store: Store) {
    let cases = [
        ("100%", "p=100%25"),
        ("2024-03-01 10:30", "p=2024-03-01 10%3A30"),
        ("a%20b", "p=a%2520b"),
        ("a+b&c", "p=a+b&c"),
        ("x?y#z", "p=x%3Fy%23z"),
        ("已支付", "p=已支付"),
    ];
    let project = with_table(store);
    let values = cases.map(|(value, _)| format!("('{value}', '{value}')"));
    let insert = format!("INSERT INTO t PARTITION (p) VALUES {}", values.join(","));
    project.sql(&insert).ok();
    assert_eq!(project.names("warehouse/t"), cases.map(|(_, name)| name));
    for (value, name) in cases {
        assert_eq!(lines(&project, &format!("warehouse/t/{name}")), [value]);
    }
    let rows = cases.map(|(value, _)| format!("{value}\t{value}"));
    assert_eq!(project.sql("SELECT * FROM t").sorted_rows(), rows);

    project.remove("warehouse/_lalian");
    let found = project.sql(&format!("{TABLE}; MSCK REPAIR TABLE t; SELECT * FROM t"));
    assert_eq!(found.sorted_rows(), rows);
    project
        .sql("ALTER TABLE t DROP PARTITION (p = '100%')")
        .ok();
    assert_eq!(project.names("warehouse/t").len(), cases.len() - 1);
}

fn files_with_odd_names_are_read(store: Store) {
    let project = Sandbox::new().moved_to(store);
    let names = ["50%", "a b", "a%20b", "a+b", "x?y#z", "订单"];
    for name in names {
        project.write(format!("warehouse/订单 100%/{name}"), name);
    }
    let location = project.location("warehouse/订单 100%");
    let script = format!(
        "CREATE EXTERNAL TABLE t (x string) LOCATION '{location}';
         INSERT INTO t VALUES ('0'); SELECT * FROM t"
    );
    assert_eq!(
        project.sql(&script).sorted_rows(),
        [&["0"][..], &names].concat()
    );
}

fn empty_directories_are_partitions_and_never_data(store: Store) {
    let project = Sandbox::new().moved_to(store);
    for directory in ["t", "t/p=1", "t/p=1/below", "t/p=2"] {
        project.make_dir(format!("warehouse/{directory}"));
    }
    project.write("warehouse/t/p=1/rows", "a\n");
    project.write("warehouse/t/p=1/below/rows", "b\n");
    let script = format!("{TABLE}; MSCK REPAIR TABLE t; SHOW PARTITIONS t");
    assert_eq!(project.rows(&script), ["p=1", "p=2"]);
    assert_eq!(
        project.sql("SELECT * FROM t").sorted_rows(),
        ["a\t1", "b\t1"]
    );

    let script = "INSERT INTO t PARTITION (p = 2) VALUES ('c');
        INSERT OVERWRITE TABLE t PARTITION (p = 1) VALUES ('d');
        ALTER TABLE t ADD PARTITION (p = 3); SELECT * FROM t";
    assert_eq!(project.sql(script).sorted_rows(), ["c\t2", "d\t1"]);
    assert!(!project.exists("warehouse/t/p=1/below"));
    assert_eq!(lines(&project, "warehouse/t"), ["c", "d"]);
    let script = "ALTER TABLE t DROP PARTITION (p = 2); MSCK REPAIR TABLE t; SHOW PARTITIONS t";
    assert_eq!(project.rows(script), ["p=1", "p=3"]);
    project.sql("DROP TABLE t").ok();
    assert_eq!(project.names("warehouse"), ["_lalian"]);
}

fn load_copies_local_files_and_moves_others(store: Store) {
    let project = with_table(store);
    project.write("in/a.txt", "a\n");
    project
        .write("warehouse/landing/b.txt", "b\n")
        .write("warehouse/landing/c.txt", "c\n");
    let landing = project.location("warehouse/landing");
    let script = format!(
        "LOAD DATA LOCAL INPATH 'in/a.txt' INTO TABLE t PARTITION (p = 1);
         LOAD DATA INPATH '{landing}/b*' INTO TABLE t PARTITION (p = 1); SELECT x FROM t"
    );
    assert_eq!(project.sql(&script).sorted_rows(), ["a", "b"]);
    assert_eq!(project.names("in"), ["a.txt"]);
    assert_eq!(project.names("warehouse/landing"), ["c.txt"]);

    let load = format!("LOAD DATA INPATH '{landing}' OVERWRITE INTO TABLE t PARTITION (p = 1)");
    assert_eq!(project.rows(&format!("{load}; SELECT x FROM t")), ["c"]);
    project.sql(&load).exits(1).says("no file to load");
    assert_eq!(lines(&project, "warehouse/t"), ["c"]);
}

fn temporary_tables_leave_nothing_in_the_warehouse(store: Store) {
    let project = with_table(store);
    let script = "INSERT INTO t PARTITION (p = 1) VALUES ('a');
        CREATE TEMPORARY TABLE s AS SELECT upper(x) AS x FROM t;
        INSERT INTO s VALUES ('B');
        INSERT INTO t PARTITION (p = 2) SELECT x FROM s;
        SELECT x FROM s";
    assert_eq!(project.sql(script).sorted_rows(), ["A", "B"]);
    assert_eq!(lines(&project, "warehouse/t/p=2"), ["A", "B"]);
    assert_eq!(project.rows("SHOW TABLES"), ["t"]);
    assert_eq!(project.names("warehouse"), ["_lalian", "t"]);
}

fn rename_and_drop_take_the_files_of_managed_tables_only(store: Store) {
    let project = with_table(store);
    project.write("warehouse/t/p=1/theirs", "a\n");
    let script = "MSCK REPAIR TABLE t; INSERT INTO t PARTITION (p = 1) VALUES ('b');
        ALTER TABLE t PARTITION (p = 1) RENAME TO PARTITION (p = 2);
        ALTER TABLE t RENAME TO u; SELECT * FROM u";
    assert_eq!(project.sql(script).sorted_rows(), ["a\t2", "b\t2"]);
    assert_eq!(project.names("warehouse"), ["_lalian", "u"]);
    assert_eq!(project.names("warehouse/u"), ["p=2"]);

    let script = "CREATE TABLE v AS SELECT x FROM u; TRUNCATE TABLE v; SELECT count(*) FROM v;
        ALTER TABLE u SET TBLPROPERTIES ('EXTERNAL' = 'TRUE'); DROP TABLE u; DROP TABLE v";
    assert_eq!(project.rows(script), ["0"]);
    assert_eq!(project.names("warehouse"), ["_lalian", "u"]);
    assert_eq!(lines(&project, "warehouse/u/p=2"), ["a", "b"]);
}

fn an_overwrite_spares_a_directory_whose_name_only_begins_alike(store: Store) {
    let project = with_table(store);
    project.write("warehouse/t2/rows", "theirs\n");
    let script = "INSERT INTO t PARTITION (p) VALUES ('a', '1'), ('b', '10');
        INSERT OVERWRITE TABLE t PARTITION (p = 1) VALUES ('c'); SELECT * FROM t";
    assert_eq!(project.sql(script).sorted_rows(), ["b\t10", "c\t1"]);
    assert_eq!(lines(&project, "warehouse/t"), ["b", "c"]);
    project.sql("DROP TABLE t").ok();
    assert_eq!(lines(&project, "warehouse/t2"), ["theirs"]);
}

/// Each statement adds the number of rows that it saw, so no two may see the same table.
fn writers_that_start_together_lose_no_rows(store: Store) {
    let project = with_table(store);
    let script = "INSERT INTO t PARTITION (p = 1) SELECT count(*) FROM t;".repeat(3);
    let writers = [(); 3].map(|()| {
        let mut command = project.command(&["sql", "-e", &script]);
        command.stderr(Stdio::piped()).spawn().unwrap()
    });
    for ended in writers.map(|writer| writer.wait_with_output()) {
        Ran::from(ended.unwrap()).ok();
    }
    let counts: Vec<_> = (0..9).map(|count| count.to_string()).collect();
    assert_eq!(project.sql("SELECT x FROM t").sorted_rows(), counts);
    assert_eq!(lines(&project, "warehouse/t"), counts);
}

fn tables_on_disk_and_on_a_server_exchange_rows(store: Store) {
    let project = with_table(store);
    project.write("here/rows", "a\n");
    let script = format!(
        "CREATE EXTERNAL TABLE here (x string) LOCATION '{}';
         INSERT INTO t PARTITION (p = 1) SELECT upper(x) FROM here;
         INSERT INTO here SELECT concat(x, p) FROM t;
         SELECT x FROM here UNION ALL SELECT x FROM t",
        project.location("here")
    );
    assert_eq!(project.sql(&script).sorted_rows(), ["A", "A1", "a"]);
    assert_eq!(lines(&project, "here"), ["A1", "a"]);
}
