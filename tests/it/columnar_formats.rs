//! Parquet and ORC: the files of Hive, DuckDB and pandas in `tests/columnar`, and our own.

use std::fs;

use crate::support::{Ran, Sandbox, copy, repository};

fn with_fixtures() -> Sandbox {
    let sandbox = Sandbox::new();
    copy(&repository("tests/columnar"), &sandbox.path("files"));
    sandbox
}

fn in_shanghai(sandbox: &Sandbox, script: &str) -> Vec<String> {
    let dir = format!("dir={}", sandbox.path("files").display());
    let mut command = sandbox.command(&["sql", "--hivevar", &dir, "-e", script]);
    unpadded(
        &Ran::from(command.env("TZ", "Asia/Shanghai").output().unwrap())
            .ok()
            .stdout,
    )
}

fn printed_by_hive(sandbox: &Sandbox) -> Vec<String> {
    unpadded(&sandbox.read("files/printed.txt"))
}

/// The lines of `printed`, without the spaces that pad the CHAR column.
fn unpadded(printed: &str) -> Vec<String> {
    const CHAR: usize = 13;
    let line = |line: &str| {
        let mut fields: Vec<&str> = line.split('\t').collect();
        fields[CHAR] = fields[CHAR].trim_end();
        fields.join("\t")
    };
    printed.lines().map(line).collect()
}

/// Runs `query` on a table `t` of `columns` over a folder of fixtures.
fn over(folder: &str, columns: &str, query: &str) -> Ran {
    with_fixtures().sql(&format!(
        "CREATE EXTERNAL TABLE t ({columns}) STORED AS PARQUET LOCATION 'files/{folder}'; {query}"
    ))
}

fn files_in(sandbox: &Sandbox, folder: &str) -> usize {
    let entries = fs::read_dir(sandbox.path(folder)).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| !name.starts_with(['.', '_'])).count()
}

#[test]
fn the_files_of_hive_print_as_in_hive() {
    let sandbox = with_fixtures();
    let script = sandbox.read("files/types.sql");
    let start = script.find("CREATE EXTERNAL TABLE source").unwrap();
    let source = &script[start..script.find("ROW FORMAT").unwrap()];
    let printed = ["parquet", "orc"].map(|format| {
        let table = source.replace("source", &format!("in_{format}"));
        let location = format!("STORED AS {format} LOCATION '${{dir}}/{format}'");
        in_shanghai(
            &sandbox,
            &format!("{table} {location}; SELECT * FROM in_{format}"),
        )
    });
    assert_eq!(printed.concat(), printed_by_hive(&sandbox));
}

#[test]
fn our_own_files_print_as_those_of_hive() {
    let sandbox = with_fixtures();
    fs::remove_dir_all(sandbox.path("files/parquet")).unwrap();
    fs::remove_dir_all(sandbox.path("files/orc")).unwrap();
    let printed = in_shanghai(&sandbox, &sandbox.read("files/types.sql"));
    assert_eq!(printed, printed_by_hive(&sandbox));
}

#[test]
fn instants_are_read_in_the_zone_of_the_session() {
    let in_zone = |query| format!("SET hive.local.time.zone=Asia/Shanghai; {query}");
    let query = in_zone("SELECT id, moment FROM t WHERE moment = '1969-12-31 23:59:58.25'");
    let of_hive = over("parquet", "id int, moment timestamp", &query).rows();
    assert_eq!(of_hive, ["2\t1969-12-31 23:59:58.25"]);
    let query = in_zone("SELECT instant FROM t WHERE id = 1");
    let of_duckdb = over("duckdb", "id int, instant timestamp", &query).rows();
    assert_eq!(of_duckdb, ["2020-01-01 08:00:00"]);

    // Our own files hold the wall clock, so no zone shifts them.
    let sandbox = Sandbox::new();
    let noon = "CREATE TABLE t STORED AS PARQUET AS SELECT TIMESTAMP '2024-03-01 12:00:00' AS noon";
    sandbox.sql(&in_zone(noon)).ok();
    assert_eq!(sandbox.rows("SELECT * FROM t"), ["2024-03-01 12:00:00"]);
}

#[test]
fn old_bounds_of_text_prune_nothing_wrongly() {
    // Hive 2.3 orders bytes as signed, so its least value of `words` is the greatest.
    let query = "SELECT id FROM t WHERE words > 'z'; SELECT id FROM t WHERE words < 'a'";
    assert_eq!(
        over("parquet", "id int, words string", query).rows(),
        ["1", "2"]
    );
}

#[test]
fn columns_are_found_by_name_and_widened() {
    let columns = "pair struct<a:string,b:bigint,c:int>, name string, added date, id bigint, \
                   price decimal(10,3), until timestamp, instant timestamp, items array<double>, \
                   pairs map<string,int>, large bigint";
    assert_eq!(
        over(
            "duckdb",
            columns,
            "SELECT * FROM t WHERE added IS NULL AND id = 1"
        )
        .rows(),
        [
            "{\"a\":\"x\",\"b\":3,\"c\":null}\té\tNULL\t1\t1.250\t9999-12-31 23:59:59\t\
          2020-01-01 00:00:00\t[1.0,null]\t{\"k\":2}\t3000000000"
        ]
    );
}

#[test]
fn the_habits_of_pandas_are_understood() {
    let columns = "id int, kind string, day date, nothing string";
    let rows = over("pandas", columns, "SELECT * FROM t").rows();
    assert_eq!(rows, ["1\ta\t2020-01-02\tNULL", "NULL\tb\tNULL\tNULL"]);
}

#[test]
fn a_value_that_would_change_is_an_error_with_its_file_and_column() {
    for (folder, column, cause) in [
        ("duckdb", "large int", "3000000000"),
        ("duckdb", "price decimal(4,1)", "1.25"),
        ("duckdb", "name int", "holds string"),
        ("duckdb", "until date", "time of day"),
        ("pandas", "fine timestamp", "05.123456789"),
    ] {
        let name = column.split(' ').next().unwrap();
        let failed = over(folder, column, "SELECT * FROM t").exits(1);
        failed
            .says(".parquet")
            .says(&format!("`{name}`"))
            .says(cause);
    }
}

#[test]
fn files_of_another_format_are_named_as_such() {
    over("text", "id int", "SELECT * FROM t")
        .exits(1)
        .says("rows.txt")
        .says("STORED AS");
}

#[test]
fn a_small_result_is_one_file_in_the_order_of_its_query() {
    let sandbox = Sandbox::new();
    let rows = sandbox.rows(
        "CREATE TABLE sorted STORED AS PARQUET AS
           SELECT n FROM (SELECT explode(array(2, 3, 1)) AS n) a ORDER BY n DESC;
         CREATE TABLE grouped STORED AS ORC AS
           SELECT n FROM (SELECT n FROM sorted UNION ALL SELECT n + 3 FROM sorted) a GROUP BY n;
         SELECT * FROM sorted",
    );
    assert_eq!(rows, ["3", "2", "1"]);
    assert_eq!(files_in(&sandbox, "warehouse/sorted"), 1);
    assert_eq!(files_in(&sandbox, "warehouse/grouped"), 1);
}

#[test]
fn rows_of_many_partitions_in_no_order_make_one_file_each() {
    let sandbox = Sandbox::new();
    let lines: String = (0..20_000).map(|n| format!("{n}\n")).collect();
    sandbox.write("numbers/all", lines);
    let rows = sandbox.rows(
        "CREATE EXTERNAL TABLE numbers (n int) LOCATION 'numbers';
         CREATE TABLE t (n int) PARTITIONED BY (kind string, rest int) STORED AS PARQUET;
         INSERT INTO t PARTITION (kind = 'a', rest)
           SELECT n, if(n % 200 = 0, NULL, n % 200) FROM numbers;
         SELECT count(*), count(DISTINCT rest), sum(n) FROM t WHERE nvl(rest, 0) = n % 200",
    );
    assert_eq!(rows, ["20000\t199\t199990000"]);
    assert_eq!(files_in(&sandbox, "warehouse/t/kind=a"), 200);
    assert_eq!(files_in(&sandbox, "warehouse/t/kind=a/rest=7"), 1);
}

#[test]
fn a_compression_that_cannot_be_written_is_refused_by_name() {
    let script =
        "CREATE TABLE t STORED AS ORC TBLPROPERTIES ('orc.compress' = 'LZO') AS SELECT 1 AS n";
    Sandbox::new().sql(script).exits(1).says("orc.compress=LZO");
}
