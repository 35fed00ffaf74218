//! Expressions with Hive's recorded answers: the `.slt` files under `tests/slt`.
//!
//! A row is one line, and its values are separated by a space. A value that is empty or holds white
//! space is quoted as in JSON, so that results are compared exactly.

use std::fs;
use std::future::ready;

use lalian::{Error, Options, Printer, Project, Session};
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};
use tokio::runtime::Runtime;

use crate::support::{Sandbox, repository};

struct Lalian {
    session: Session,
    runtime: Runtime,
}

impl Lalian {
    fn open(sandbox: &Sandbox) -> Result<Self, Error> {
        let rows = repository("tests/slt/rows").display().to_string();
        let options = Options {
            hivevars: vec![("rows".into(), rows)],
            hiveconfs: vec![("hive.local.time.zone".into(), "UTC".into())],
            ..Options::default()
        };
        sandbox.write("lalian.toml", "");
        Ok(Self {
            session: Project::open(sandbox.root(), options)?.session()?,
            runtime: Runtime::new().unwrap(),
        })
    }
}

impl DB for Lalian {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let mut rows = Vec::new();
        for batch in self.runtime.block_on(self.session.query(sql))? {
            let printers = batch.columns().iter().map(|column| Printer::new(column));
            let printers = printers.collect::<Result<Vec<_>, _>>()?;
            let cells = |row| {
                printers
                    .iter()
                    .map(|printer| cell(printer.text(row)))
                    .collect()
            };
            rows.extend((0..batch.num_rows()).map(cells));
        }
        Ok(match rows.is_empty() {
            true => DBOutput::StatementComplete(0),
            false => DBOutput::Rows {
                types: Vec::new(),
                rows,
            },
        })
    }
}

fn cell(value: Option<String>) -> String {
    match value {
        None => "NULL".to_owned(),
        Some(text) if text.is_empty() || text.contains(char::is_whitespace) => {
            serde_json::Value::from(text).to_string()
        }
        Some(text) => text,
    }
}

/// Runs every file of a folder, each in a warehouse of its own, and reports all that fail.
fn run_folder(folder: &str) {
    let files = fs::read_dir(repository(folder))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let files: Vec<_> = files
        .filter(|path| path.extension() == Some("slt".as_ref()))
        .collect();
    assert!(!files.is_empty());
    let mut failures = Vec::new();
    for file in files {
        let sandbox = Sandbox::new();
        let mut runner = Runner::new(|| ready(Lalian::open(&sandbox)));
        runner.with_validator(|_, rows, lines| {
            rows.iter()
                .map(|row| row.join(" "))
                .eq(lines.iter().cloned())
        });
        for record in sqllogictest::parse_file(&file).unwrap() {
            failures.extend(runner.run(record).err().map(|error| error.to_string()));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn edge_cases_have_hives_answers() {
    run_folder("tests/slt");
}

#[test]
fn generated_expressions_have_hives_answers() {
    run_folder("tests/slt/generated");
}
