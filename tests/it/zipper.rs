//! A template's project with its sample data taken out, fed and read in a short notation.
//!
//! Day 1 is 2024-02-27, so that a few days cross a leap day and the end of a month. A source day
//! is written `"1:A 2:B"`, and a version `"1:A 1-2"`, or `"1:A 3-"` while it is open.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::PathBuf;

use chrono::{Days, NaiveDate};

use crate::support::{Ran, Sandbox, Store};

/// What tests need to know of a template.
#[derive(Debug)]
pub struct Shape {
    pub template: &'static str,
    pub source: &'static str,
    pub target: &'static str,
    day_format: &'static str,
    /// The fields after a row's key and value.
    padding: &'static str,
    /// The key, the value, the start and the end.
    pub columns: &'static str,
}

pub const LAG: &Shape = &Shape {
    template: "lag",
    source: "order_changes",
    target: "order_history",
    day_format: "%Y%m%d",
    padding: "\tpaid\t1.00",
    columns: "order_id, customer_id, start_date, end_date",
};

pub const LEFT_JOIN: &Shape = &Shape {
    template: "left-join",
    source: "user_changes",
    target: "user_history",
    day_format: "%Y-%m-%d",
    padding: "\tbasic",
    columns: "user_id, name, start_date, end_date",
};

pub const OPEN_PARTITION: &Shape = &Shape {
    template: "open-partition",
    source: "product_changes",
    target: "product_history",
    day_format: "%Y-%m-%d",
    padding: "\t1.00",
    columns: "product_id, title, start_date, end_date",
};

pub const EXPORT: &Shape = &Shape {
    template: "export",
    source: "customer_export",
    target: "customer_history",
    day_format: "%Y-%m-%d",
    padding: "\tOslo",
    columns: "customer_id, name, valid_from, valid_to",
};

pub const FEEDS: [&Shape; 3] = [LAG, LEFT_JOIN, OPEN_PARTITION];
pub const SHAPES: [&Shape; 4] = [LAG, LEFT_JOIN, OPEN_PARTITION, EXPORT];

fn date(day: u32) -> NaiveDate {
    NaiveDate::from_ymd_opt(2024, 2, 26).unwrap() + Days::new(day.into())
}

/// A day as it is typed, and as messages name it.
pub fn d(day: u32) -> String {
    date(day).to_string()
}

pub struct Zipper {
    sandbox: Sandbox,
    pub shape: &'static Shape,
}

impl Deref for Zipper {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Zipper {
    /// The project, with `days` delivered from day 1 on and nothing built.
    pub fn new(shape: &'static Shape, days: &[&str]) -> Self {
        Self::on(Store::chosen(), shape, days)
    }

    /// As [`Self::new`], with the warehouse on `store`.
    pub fn on(store: Store, shape: &'static Shape, days: &[&str]) -> Self {
        let sandbox = Sandbox::template(shape.template);
        sandbox.remove("warehouse");
        let sandbox = sandbox.moved_to(store);
        let zipper = Self { sandbox, shape };
        for (day, rows) in (1..).zip(days) {
            zipper.deliver(day, rows);
        }
        zipper
    }

    /// The project, with `days` delivered and built.
    pub fn built(shape: &'static Shape, days: &[&str]) -> Self {
        let zipper = Self::new(shape, days);
        zipper.run(&[]).ok();
        zipper
    }

    /// A copy in which every file has a new time and inode.
    pub fn copied(&self) -> Self {
        Self {
            sandbox: self.sandbox.copied(),
            shape: self.shape,
        }
    }

    /// Sets a key of the last pipeline in `lalian.toml`.
    pub fn set(&self, key: &str, value: &str) -> &Self {
        let text = self
            .read("lalian.toml")
            .replace(&format!("\n{key} ="), "\n#");
        self.write("lalian.toml", format!("{text}{key} = {value}\n"));
        self
    }

    pub fn script(&self, name: &str) -> String {
        format!("sql/{}/{name}.sql", self.shape.target)
    }

    pub fn spelt(&self, day: u32) -> String {
        date(day).format(self.shape.day_format).to_string()
    }

    pub fn source_day(&self, day: u32) -> PathBuf {
        self.path(format!(
            "warehouse/{}/dt={}",
            self.shape.source,
            self.spelt(day)
        ))
    }

    pub fn target_dir(&self) -> PathBuf {
        self.path("warehouse").join(self.shape.target)
    }

    pub fn partition(&self, day: u32) -> PathBuf {
        self.target_dir().join(format!("dt={}", self.spelt(day)))
    }

    /// Writes, or corrects, a day's file.
    pub fn deliver(&self, day: u32, rows: &str) -> &Self {
        self.deliver_as(day, "rows", rows)
    }

    pub fn deliver_as(&self, day: u32, file: &str, rows: &str) -> &Self {
        let line = |row: &str| format!("{}{}\n", row.replace(':', "\t"), self.shape.padding);
        let text: String = rows.split_whitespace().map(line).collect();
        self.write(self.source_day(day).join(file), text.replace("NULL", "\\N"));
        self
    }

    /// Deletes a source day.
    pub fn expire(&self, day: u32) -> &Self {
        self.remove(self.source_day(day));
        self
    }

    pub fn run(&self, flags: &[&str]) -> Ran {
        self.lalian(&[&["run"], flags].concat())
    }

    /// The newest history, sorted.
    #[track_caller]
    pub fn versions(&self) -> Vec<String> {
        let Shape {
            columns,
            target,
            template,
            ..
        } = self.shape;
        let mut query = format!("SELECT {columns} FROM {target}");
        if *template == LAG.template {
            let newest = self.names(self.target_dir()).pop().unwrap_or_default();
            query += &format!(" WHERE dt = '{}'", newest.trim_start_matches("dt="));
        }
        self.versions_of(&query)
    }

    /// The rows of a query for a key, a value, a start and an end, sorted.
    #[track_caller]
    pub fn versions_of(&self, query: &str) -> Vec<String> {
        let number = |text: &str| match NaiveDate::parse_from_str(text, self.shape.day_format) {
            Ok(day) if !text.starts_with("9999") => (day - date(0)).num_days().to_string(),
            _ => String::new(),
        };
        let version = |row: &String| {
            let fields: Vec<_> = row.split('\t').collect();
            format!(
                "{}:{} {}-{}",
                fields[0],
                fields[1],
                number(fields[2]),
                number(fields[3])
            )
        };
        let mut versions: Vec<_> = self.rows(query).iter().map(version).collect();
        versions.sort();
        versions
    }

    /// Asserts that the newest history is `expected`, in any order.
    #[track_caller]
    pub fn holds(&self, expected: &[&str]) -> &Self {
        let mut expected = expected.to_vec();
        expected.sort_unstable();
        assert_eq!(self.versions(), expected, "with {}", self.shape.template);
        self
    }

    /// Every file of every table, with its bytes.
    pub fn tables(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let tables = self.names("warehouse").into_iter();
        let tables = tables.filter(|name| name != "_lalian");
        tables
            .flat_map(|name| self.contents(format!("warehouse/{name}")))
            .collect()
    }
}

/// Asserts that a run succeeded and built no day.
#[track_caller]
pub fn builds_nothing(ran: Ran) {
    let said = ran.says("no day to build").ok().stderr;
    assert!(!said.contains("rebuilding"), "{said}");
}
