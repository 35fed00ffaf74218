//! Delimited text, CSV and JSON: what is read, what is refused, and what is written.
//!
//! The expected rows of lenient reads, and the bytes of delimited and CSV files, are Hive 2.3's.

use std::fs;

use crate::support::{Ran, Sandbox};

const COMMAS: &str = "row format delimited fields terminated by ','";
const CSV: &str = "row format serde 'org.apache.hadoop.hive.serde2.OpenCSVSerde'";
const JSON: &str = "row format serde 'org.apache.hive.hcatalog.data.JsonSerDe'";
const PEOPLE: &str = "id int, name string, city string";
const LENIENT: &str = "set lalian.strict=false;";

/// A table `t` whose directory holds one file.
struct Text(Sandbox);

impl Text {
    fn new(columns: &str, clauses: &str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.rows(&format!("create external table t ({columns}) {clauses}"));
        Self(sandbox)
    }

    fn read(&self, bytes: impl AsRef<[u8]>) -> Ran {
        self.query(bytes, "select * from t")
    }

    fn query(&self, bytes: impl AsRef<[u8]>, script: &str) -> Ran {
        self.0.write("warehouse/t/data", bytes).sql(script)
    }

    /// The bytes of the file that a query's rows become.
    fn write(&self, query: &str) -> Vec<u8> {
        self.0.rows(&format!("insert overwrite table t {query}"));
        let files = fs::read_dir(self.0.path("warehouse/t")).unwrap();
        let files = files.map(|entry| fs::read(entry.unwrap().path()).unwrap());
        files.flatten().collect()
    }
}

#[test]
fn ordinary_habits_are_read() {
    let table = Text::new(PEOPLE, COMMAS);
    let untidy = "\u{feff}ID,Name,CITY\r\n1,云,\\N\r\n\r\n  \nnull,null,\r\n,b,c";
    assert_eq!(
        table.read(untidy).rows(),
        ["1\t云\tNULL", "NULL\tnull\t", "NULL\tb\tc"]
    );
    assert_eq!(
        table.read("1,a,b,extra\n2,c,d,extra\n").rows(),
        ["1\ta\tb", "2\tc\td"]
    );
    assert_eq!(
        table.read("1,a\n2,c\n").rows(),
        ["1\ta\tNULL", "2\tc\tNULL"]
    );
}

#[test]
fn what_hive_would_misread_names_file_line_and_cause() {
    let table = Text::new(PEOPLE, COMMAS);
    let faults: [(&[u8], &str); 10] = [
        (
            b"1,a,b\n\n2,c\n",
            "line 3: '2,c' has 2 fields where the file's first row has 3",
        ),
        (b"1,a,b\n2,\"c,d\",e\n", "OpenCSVSerde"),
        (b"1\ta\tb\n", "declare FIELDS TERMINATED BY '\\t'"),
        (b"1;2,5;b\n", "declare FIELDS TERMINATED BY ';'"),
        (
            b"1,a,b\nx,c,d\n",
            "line 2: in the column `id`, 'x' is not of the type int",
        ),
        (b"1.5,a,b\n", "line 1: in the column `id`, '1.5'"),
        (
            b"1,a,b\r\n2,\xd4\xc6,c\r\n",
            "line 2: its bytes are not UTF-8",
        ),
        (b"\xff\xfe1\0,\0", "line 1: the file is UTF-16"),
        (
            b"id,city,name\n1,a,b\n",
            "line 1: the header has 'city' as field 2",
        ),
        (
            b"id,name,city\n1,a,b\nid,name,city\n",
            "line 3: a header follows other rows",
        ),
    ];
    for (bytes, cause) in faults {
        table.read(bytes).exits(1).says("t/data, line ").says(cause);
    }
}

#[test]
fn a_skipped_header_may_rename_columns_but_not_move_them() {
    let table = Text::new(
        PEOPLE,
        &format!("{COMMAS} tblproperties ('skip.header.line.count'='1')"),
    );
    assert_eq!(table.read("编号,Name,town\n1,a,b\n").rows(), ["1\ta\tb"]);
    table
        .read("id,city,name\n1,a,b\n")
        .exits(1)
        .says("put the file's columns in the table's order");
}

#[test]
fn escapes_and_nesting_are_hive_s() {
    let table = Text::new(
        "a string, b string, l array<string>",
        &format!("{COMMAS} escaped by '\\\\'"),
    );
    let script = "select hex(a), hex(b), size(l), hex(l[0]) from t";
    let rows = table
        .query("a\\,b,c\\\\,x\\\x02y\x02z\n\\N,\\\\N,\\n\n", script)
        .rows();
    assert_eq!(rows, ["612C62\t635C\t2\t780279", "NULL\t5C4E\t1\t0A"]);

    let table = Text::new(
        "m map<string,int>, n array<array<int>>, s struct<a:int,b:array<int>>",
        COMMAS,
    );
    let nested = "a\x031\x02a\x032\x02\\N\x033\x02\x02b,1\x032\x02\x02\\N,1\x022\x033\n,,\n";
    assert_eq!(
        table.read(nested).rows(),
        [
            "{\"a\":1,\"\":null,\"b\":null}\t[[1,2],[],null]\t{\"a\":1,\"b\":[2,3]}",
            "{}\t[]\t{\"a\":null,\"b\":null}"
        ]
    );
}

#[test]
fn an_encoding_is_decoded_before_fields_are_split() {
    let clauses = "row format delimited fields terminated by '|' tblproperties ('serialization.encoding'='GBK')";
    let table = Text::new("a string, b string", clauses);
    // The second byte of 亅 is that of `|`.
    let bytes = b"\xd4\xc6|\x81\x7c\xc9\xbc\n";
    assert_eq!(table.read(bytes).rows(), ["云\t亅杉"]);
    assert_eq!(table.write("select * from t"), bytes);
    table
        .0
        .sql("insert into t values ('🌲', '')")
        .exits(1)
        .says("GBK lacks that character");
}

#[test]
fn a_value_that_would_not_read_back_is_not_written() {
    let table = Text::new("a string, b string", COMMAS);
    table
        .0
        .sql("insert into t values ('x', 'a,b')")
        .exits(1)
        .says("`b`")
        .says("the separator ','");
    table
        .0
        .sql("insert into t values ('a\\nb', 'x')")
        .exits(1)
        .says("`a`")
        .says("a line break");
    let script = format!("{LENIENT} insert into t values ('a,b', 'c'); select * from t");
    assert_eq!(table.0.rows(&script), ["a\tb"]);
}

#[test]
fn delimited_text_is_written_as_hive_writes_it() {
    let columns = "a string, b binary, c char(4), e map<string,array<int>>, f struct<x:int,y:string>, g string";
    let table = Text::new(columns, &format!("{COMMAS} escaped by '\\\\'"));
    let query = "select 'a,b\\\\c\\002', cast('abcd' as binary), 'a', map('k', array(1, null)), \
                 named_struct('x', 1, 'y', cast(null as string)), '\\\\N'";
    assert_eq!(
        table.write(query),
        b"a\\,b\\\\c\\\x02,YWJjZA==,a   ,k\x031\x04\\N,1\x02\\N,\\\\N\n"
    );
}

#[test]
fn inserted_rows_are_never_taken_for_headers_or_blanks() {
    let table = Text::new("name string", COMMAS);
    table.0.rows("insert into t values ('name'), (''), ('x')");
    assert_eq!(table.0.rows("select * from t"), ["name", "", "x"]);

    let skips = "tblproperties ('skip.header.line.count'='1', 'skip.footer.line.count'='1')";
    let table = Text::new(PEOPLE, &format!("{COMMAS} {skips}"));
    assert_eq!(
        table.write("select 1, 'a', 'b'"),
        b"id,name,city\n1,a,b\n\n"
    );
    assert_eq!(table.0.rows("select * from t"), ["1\ta\tb"]);
}

#[test]
fn csv_is_read_right_or_refused() {
    let table = Text::new(PEOPLE, CSV);
    let export = "id,name,city\r\n007,\"a, \"\"b\"\"\",\"two\nlines\"\r\n,,\r\n8,5\" pipe,\r\n";
    let rows = table
        .query(export, "select id, name, length(city) from t")
        .rows();
    assert_eq!(rows, ["007\ta, \"b\"\t9", "8\t5\" pipe\t0"]);
    for (text, cause) in [
        (
            "1,a,b\n2,\"open,c\n3,d,e\n",
            "line 2: a quote in this row is never closed",
        ),
        ("\"1\";\"a\";\"b\"\n", "check separatorChar"),
        (
            "Report,,\nid,name,city\n1,a,b\n",
            "line 2: a header follows other rows",
        ),
        ("1,C:\\dir,b\n", "'escapeChar'='\\000'"),
    ] {
        table.read(text).exits(1).says(cause);
    }
}

#[test]
fn lenient_csv_has_hive_s_quirks() {
    let text = "\\N,,\"\"\n \"a\", \"b\" ,c \nab\"c\"d,abc\"d\"e,\"a\"b\n\"two\nlines\",2,3\n\n\
                a\"\"b,\"\"\"\",\"\"x\n\"C:\\dir\",a\\,b\n   \"a\",1,    \"b\"\n";
    let nulls = "NULL\tNULL\tNULL";
    assert_eq!(
        Text::new(PEOPLE, CSV)
            .query(text, &format!("{LENIENT} select * from t"))
            .rows(),
        [
            "N\t\t",
            " a\tb\" \tc ",
            "abc\"d\tabc\"d\"e\ta\"b",
            nulls,
            nulls,
            nulls,
            "a\"b\t\"\t\"x",
            "C:dir\ta\tb",
            "a\t1\tb"
        ]
    );
}

#[test]
fn csv_is_written_with_quotes() {
    let table = Text::new("a string, b int, c string, d string", CSV);
    assert_eq!(
        table.write("select 'a\"b,c', 1, null, ''"),
        b"\"a\"\"b,c\",\"1\",,\"\"\n"
    );
}

#[test]
fn an_export_s_columns_are_found_by_name() {
    let clauses = format!("{CSV} with serdeproperties ('lalian.header'='true')");
    let table = Text::new("customer_id string, path string", &clauses);
    let export = "\u{feff}Path,New,Customer ID\r\n\"C:\\dir\\\",x,007\r\n,y,8\r\n";
    assert_eq!(table.read(export).rows(), ["007\tC:\\dir\\", "8\tNULL"]);
    table
        .read("customer_id,other\n1,2\n")
        .exits(1)
        .says("lacks the column `path`");
    table
        .read("customer_id,path,path\n1,2,3\n")
        .exits(1)
        .says("more than once");
}

#[test]
fn json_is_read_by_key_and_written_whole() {
    let table = Text::new(
        "id int, tags array<string>, m map<int,double>, s struct<day:date>",
        JSON,
    );
    let lines = "{\"ID\":1,\"x\":[{}],\"tags\":[\"a\\\"\",null],\"m\":{\"2\":0.5},\"s\":{\"Day\":\"2024-02-29\"}}\n\n{}\n";
    assert_eq!(
        table
            .query(lines, "select id, tags, m[2], s.day from t")
            .rows(),
        [
            "1\t[\"a\\\"\",null]\t0.5\t2024-02-29",
            "NULL\tNULL\tNULL\tNULL"
        ]
    );
    assert_eq!(
        String::from_utf8(table.write("select * from t where id = 1")).unwrap(),
        "{\"id\":1,\"tags\":[\"a\\\"\",null],\"m\":{\"2\":0.5},\"s\":{\"day\":\"2024-02-29\"}}\n"
    );
    let table = Text::new("id int", JSON);
    table
        .read("{\"id\":1}\n{\"id\":\"x\"}\n")
        .exits(1)
        .says("line 2: in the column `id`");
    table
        .read("[\n{\"id\":1}\n]\n")
        .exits(1)
        .says("one whole object on each line");
}

#[test]
fn a_large_file_gives_each_row_once() {
    let table = Text::new("n bigint, filler string", COMMAS);
    let filler = "x".repeat(900);
    let mut text: String = (1..=10_000).map(|n| format!("{n},{filler}\r\n")).collect();
    assert_eq!(
        table.query(&text, "select count(*), sum(n) from t").rows(),
        ["10000\t50005000"]
    );
    assert_eq!(table.0.rows("select n from t limit 2"), ["1", "2"]);
    text += "10001\r\n";
    table
        .query(&text, "select count(*) from t")
        .exits(1)
        .says("line 10001:");
}

#[test]
fn partitions_are_read_in_order_and_pruned_unread() {
    let table = Text::new("n int", "partitioned by (dt int)");
    let sandbox = &table.0;
    sandbox
        .write("warehouse/t/dt=1/b", "2\n")
        .write("warehouse/t/dt=1/a", "1\n");
    sandbox
        .write("warehouse/t/dt=2/a", "3\n")
        .write("warehouse/t/dt=3/a", "unreadable\n");
    sandbox.rows("msck repair table t");
    assert_eq!(
        sandbox.rows("select dt, n from t where dt + 1 < 4"),
        ["1\t1", "1\t2", "2\t3"]
    );
    assert_eq!(
        sandbox.rows("select n from t where dt = 1 and n = 2 or dt = 2 and n = 3"),
        ["2", "3"]
    );
    sandbox
        .sql("select n from t")
        .exits(1)
        .says("dt=3/a, line 1");
}

#[test]
fn the_default_partition_is_named_in_text_and_null_otherwise() {
    let table = Text::new("n int", "partitioned by (s string, i int)");
    let sandbox = &table.0;
    sandbox.rows("insert into t partition (s, i) values (1, null, null), (2, 'a', 5)");
    assert_eq!(
        sandbox.sql("select * from t").sorted_rows(),
        ["1\t__HIVE_DEFAULT_PARTITION__\tNULL", "2\ta\t5"]
    );
    for (filter, rows) in [
        ("s is null", &[][..]),
        ("s is not null", &["2"]),
        ("s <> 'a'", &["1"]),
        ("i is null", &["1"]),
    ] {
        assert_eq!(
            sandbox.rows(&format!("select n from t where {filter}")),
            rows,
            "{filter}"
        );
    }
}
