//! Each output format, and where output goes.

use std::fs::{self, File};
use std::io::Read;
use std::process::Stdio;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Int32Type;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};

use crate::support::{Ran, Sandbox};

const AWKWARD: &str = r#"SELECT 7 AS n, 'a,"b"\n|' AS s, '' AS empty, NULL AS nothing"#;

fn printed(format: &str, sql: &str) -> String {
    let ran = Sandbox::new().lalian(&["sql", "--format", format, "-e", sql]);
    ran.ok().stdout
}

/// A folder with a table `numbers` of 0, 1, 2 and so on.
fn numbers(count: i32) -> Sandbox {
    let sandbox = Sandbox::new();
    let lines: String = (0..count).map(|number| format!("{number}\n")).collect();
    sandbox.write("numbers/all.txt", lines);
    let folder = sandbox.path("numbers");
    let create = format!(
        "CREATE EXTERNAL TABLE numbers (n int) LOCATION '{}'",
        folder.display()
    );
    sandbox.sql(&create).ok();
    sandbox
}

#[test]
fn a_pipe_gets_hives_form_with_a_header_only_on_request() {
    let query = "SELECT 1 AS a, NULL AS b, array('x') AS c";
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.rows(query), ["1\tNULL\t[\"x\"]"]);
    let script = format!("SET hive.cli.print.header=true; {query}");
    assert_eq!(sandbox.rows(&script), ["a\tb\tc", "1\tNULL\t[\"x\"]"]);
}

#[test]
fn csv_quotes_what_it_must_and_tells_null_from_empty() {
    let expected = "n,s,empty,nothing\n7,\"a,\"\"b\"\"\n|\",\"\",\n";
    assert_eq!(printed("csv", AWKWARD), expected);
}

#[test]
fn markdown_keeps_a_value_in_its_cell() {
    let expected = "| n | s | empty | nothing |\n| --- | --- | --- | --- |\n\
                    | 7 | a,\"b\"<br>\\| |  | NULL |\n";
    assert_eq!(printed("markdown", AWKWARD), expected);
}

#[test]
fn json_is_standard_for_every_type() {
    let parse = |text: String| serde_json::from_str::<Value>(&text).unwrap();
    let row = json!({ "n": 7, "s": "a,\"b\"\n|", "empty": "", "nothing": null });
    assert_eq!(parse(printed("json", AWKWARD)), json!([row]));
    assert_eq!(parse(printed("json", "SELECT 1 WHERE false")), json!([]));

    let query = "SELECT map(1, array(2.5, NULL)) m, named_struct('d', DATE '2024-03-01') s,
                        cast('NaN' AS double) f, cast('hi' AS binary) b, true t, 1 t";
    let row = json!({
        "m": { "1": [2.5, null] }, "s": { "d": "2024-03-01" },
        "f": "NaN", "b": "aGk=", "t": true, "t_1": 1,
    });
    assert_eq!(parse(printed("jsonl", query)), row);
}

#[test]
fn a_table_lines_up_with_chinese_text() {
    let expected = "\
┌────────┬─────┐
│ state  │   n │
├────────┼─────┤
│ paid   │   1 │
│ 待收货 │ 100 │
└────────┴─────┘
";
    let query =
        "SELECT * FROM (SELECT '待收货' state, 100 n UNION ALL SELECT 'paid', 1) t ORDER BY n";
    assert_eq!(printed("table", query), expected);
}

#[test]
fn many_batches_keep_their_order_in_every_format() {
    const COUNT: i32 = 140_000;
    let sandbox = numbers(COUNT);
    let export = |file: &str| {
        let query = "SELECT n FROM numbers ORDER BY n";
        sandbox.lalian(&["sql", "-e", query, "--output", file]).ok();
    };
    export("n.csv");
    let csv = sandbox.read("n.csv");
    assert!(
        csv.lines()
            .skip(1)
            .map(|line| line.parse::<i32>().unwrap())
            .eq(0..COUNT)
    );

    export("n.json");
    let rows: Vec<Value> = serde_json::from_str(&sandbox.read("n.json")).unwrap();
    assert!(
        rows.iter()
            .map(|row| row["n"].as_i64().unwrap())
            .eq(0..COUNT.into())
    );

    export("n.parquet");
    let file = File::open(sandbox.path("n.parquet")).unwrap();
    let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    let mut read = Vec::<i32>::new();
    for batch in reader.build().unwrap() {
        read.extend(batch.unwrap()["n"].as_primitive::<Int32Type>().values());
    }
    assert!(read.into_iter().eq(0..COUNT));
}

/// The XML of a workbook's first sheet. A zip member's deflated bytes follow its name.
fn first_sheet(workbook: &[u8]) -> String {
    let name = b"xl/worksheets/sheet1.xml";
    let at = memchr::memmem::find(workbook, name).unwrap();
    let extra = usize::from(u16::from_le_bytes([workbook[at - 2], workbook[at - 1]]));
    let mut xml = String::new();
    let mut member = flate2::read::DeflateDecoder::new(&workbook[at + name.len() + extra..]);
    member.read_to_string(&mut xml).unwrap();
    xml
}

#[test]
fn a_workbook_keeps_long_ids_and_formulas_as_text() {
    let sandbox = Sandbox::new();
    let query = "SELECT '=1+1', '007', 123456789012345678, 42, DATE '2024-03-01'";
    sandbox.lalian(&["sql", "-e", query, "-o", "out.xlsx"]).ok();
    let sheet = first_sheet(&fs::read(sandbox.path("out.xlsx")).unwrap());
    for cell in [
        "<t>=1+1</t>",
        "<t>007</t>",
        "<t>123456789012345678</t>",
        "<v>42</v>",
        "<v>45352</v>",
    ] {
        assert!(sheet.contains(cell), "no {cell} in {sheet}");
    }
    assert!(!sheet.contains("<f>"));
}

#[test]
fn a_failure_leaves_the_old_file_and_nothing_else() {
    let sandbox = Sandbox::new();
    sandbox.write("out/rows.csv", "old");
    let script = "SELECT 1; SELECT * FROM nowhere";
    sandbox
        .lalian(&["sql", "-e", script, "-o", "out/rows.csv"])
        .exits(1);
    assert_eq!(sandbox.read("out/rows.csv"), "old");
    let ran = sandbox.lalian(&["sql", "-e", "SET a=1", "-o", "out/rows.xlsx"]);
    ran.exits(2).says("none gave a result");
    assert_eq!(fs::read_dir(sandbox.path("out")).unwrap().count(), 1);
}

#[test]
fn the_format_follows_the_extension_unless_it_is_given() {
    let sandbox = Sandbox::new();
    let call = |more: &[&str]| sandbox.lalian(&[&["sql", "-e", "SELECT 1 a"], more].concat());
    call(&["-o", "a.JSONL"]).ok();
    assert_eq!(sandbox.read("a.JSONL"), "{\"a\":1}\n");
    call(&["-o", "a.jsonl", "--format", "csv"]).ok();
    assert_eq!(sandbox.read("a.jsonl"), "a\n1\n");
    call(&["-o", "a.xls"]).exits(2).says("--format");
    call(&["-o", "no/a.csv"]).exits(1).says("no/a.csv");
}

#[test]
fn a_closed_pipe_is_quiet_and_loses_no_later_statement() {
    let sandbox = numbers(50_000);
    let script = "SELECT * FROM numbers; CREATE TABLE later AS SELECT 1 AS a";
    let mut command = sandbox.command(&["sql", "-S", "-e", script]);
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    assert_eq!(Ran::from(child.wait_with_output().unwrap()).ok().stderr, "");
    assert_eq!(sandbox.rows("SELECT * FROM later"), ["1"]);
}
