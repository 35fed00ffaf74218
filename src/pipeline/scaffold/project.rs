//! The text of the project for a folder of exports.
//!
//! Names and paths come from the user's files, so each is quoted for the place where it stands.

use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;

use super::Exports;
use super::columns::Layout;
use crate::error::{Error, Result};
use crate::hiveql::{quote_name, quote_text};
use crate::pipeline::config::FILE_NAME;

const OPEN_END: &str = "9999-12-31";

/// The names that the project adds to those of the exports.
struct Names {
    source: String,
    target: String,
    day: String,
    start: String,
    end: String,
}

/// Each file of the project in `dir`, with its text.
pub fn files(exports: &Exports, dir: &Path) -> Result<Vec<(PathBuf, String)>> {
    let names = Names::new(exports);
    let location = location(&exports.folder, dir)?;
    let mut texts = exports
        .columns
        .iter()
        .map(|column| &column.name)
        .chain([&location]);
    if let Some(text) = texts.find(|text| text.contains("${")) {
        return Err(Error::Usage(format!(
            "SQL would take `{text}` for a variable; rename it"
        )));
    }
    let pipeline = Path::new("sql").join(&names.target);
    Ok(vec![
        (FILE_NAME.into(), config(exports, &names)),
        ("sql/tables.sql".into(), tables(exports, &names, &location)),
        (pipeline.join("init.sql"), init(exports, &names)),
        (pipeline.join("merge.sql"), merge(exports, &names)),
    ])
}

impl Names {
    fn new(exports: &Exports) -> Self {
        let unused = |name: &str| {
            let mut name = name.to_owned();
            while exports.columns.iter().any(|column| column.name == name) {
                name.insert_str(0, "export_");
            }
            name
        };
        Self {
            source: format!("{}_export", exports.subject),
            target: exports.target(),
            day: unused("dt"),
            start: unused("valid_from"),
            end: unused("valid_to"),
        }
    }
}

/// The exports' folder as the project finds it: relative, if they would move together.
fn location(folder: &Path, dir: &Path) -> Result<String> {
    let dir = dir.canonicalize();
    let inside = dir.iter().find_map(|dir| folder.strip_prefix(dir).ok());
    let path = inside.filter(|path| path.components().next().is_some());
    let text = path.unwrap_or(folder).to_str().map(str::to_owned);
    text.ok_or_else(|| Error::Usage(format!("the name {} is not UTF-8", folder.display())))
}

fn config(exports: &Exports, names: &Names) -> String {
    let Names {
        source,
        target,
        start,
        end,
        ..
    } = names;
    let key = toml::Value::from(exports.key.clone());
    let allow_gaps = exports.has_gaps();
    format!(
        r#"# A pipeline's SQL is in sql/<name>/: init.sql runs once, merge.sql for each later day.
[pipeline.{target}]
sources = ["{source}"]
target = "{target}"
key = {key}
start = "{start}"
end = "{end}"
open_end = "{OPEN_END}"
allow_gaps = {allow_gaps}  # whether to go on past a day that has no export
max_deleted = 0.5  # a day that drops more of the keys is taken for a broken export
"#
    )
}

/// One line for each column of the exports, made from its quoted name.
fn each_column(exports: &Exports, line: impl Fn(&str) -> String) -> String {
    let names = exports
        .columns
        .iter()
        .map(|column| quote_name(&column.name));
    names.map(|name| format!("  {},\n", line(&name))).collect()
}

fn tables(exports: &Exports, names: &Names, location: &str) -> String {
    let Names {
        source,
        target,
        day,
        start,
        end,
    } = names;
    let columns = exports.columns.iter();
    let columns = columns.map(|column| format!("  {} {}", quote_name(&column.name), column.ty));
    let columns = columns.collect::<Vec<_>>().join(",\n");
    let storage = match exports.layout {
        Layout::Parquet => "STORED AS PARQUET".to_owned(),
        Layout::Csv {
            separator,
            encoding,
        } => {
            let separator = quote_text(&char::from(separator).to_string());
            let encoding = match encoding == UTF_8 {
                true => String::new(),
                false => format!(", 'serialization.encoding' = '{}'", encoding.name()),
            };
            format!(
                "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde'\n\
                 WITH SERDEPROPERTIES ('lalian.header' = 'true', \
                 'separatorChar' = {separator}{encoding})\n\
                 STORED AS TEXTFILE"
            )
        }
    };
    let location = quote_text(location);
    format!(
        "\
-- Each file or folder in LOCATION whose name holds a day is that day's full export.
CREATE EXTERNAL TABLE {source} (
{columns})
PARTITIONED BY ({day} string)
{storage}
LOCATION {location}
TBLPROPERTIES ('lalian.partitions' = 'day-in-name');

CREATE TABLE {target} (
{columns},
  {start} string COMMENT 'first day of this version',
  {end} string COMMENT 'its last day, or {OPEN_END} while it is current')
STORED AS PARQUET;
"
    )
}

fn init(exports: &Exports, names: &Names) -> String {
    let Names {
        source,
        target,
        day,
        start,
        end,
    } = names;
    let columns = each_column(exports, str::to_owned);
    format!(
        "\
INSERT OVERWRITE TABLE {target}
SELECT
{columns}  {day} AS {start},
  '{OPEN_END}' AS {end}
FROM {source}
WHERE {day} = '${{dt}}';
"
    )
}

fn merge(exports: &Exports, names: &Names) -> String {
    let Names {
        source,
        target,
        day,
        start,
        end,
    } = names;
    let columns = each_column(exports, |name| {
        format!("coalesce(l.{name}, t.{name}) AS {name}")
    });
    let pairs = exports.columns.iter().map(|column| {
        let equals = if exports.key.contains(&column.name) {
            "="
        } else {
            "<=>"
        };
        format!(
            "l.{name} {equals} t.{name}",
            name = quote_name(&column.name)
        )
    });
    let pairs = pairs.collect::<Vec<_>>().join("\n AND ");
    format!(
        "\
-- Current versions are paired with today's rows on every column; <=> takes two NULLs as equal.
-- A pair is unchanged. A version left over has ended, and a row left over is a new version.
WITH
  live  AS (SELECT * FROM {target} WHERE {end} = '{OPEN_END}'),
  today AS (SELECT * FROM {source} WHERE {day} = '${{dt}}')
INSERT OVERWRITE TABLE {target}
SELECT * FROM {target} WHERE {end} <> '{OPEN_END}'
UNION ALL
SELECT
{columns}  coalesce(l.{start}, t.{day}) AS {start},
  if(t.{day} IS NULL, date_sub('${{dt}}', 1), '{OPEN_END}') AS {end}
FROM live l
FULL JOIN today t
  ON {pairs};
"
    )
}
