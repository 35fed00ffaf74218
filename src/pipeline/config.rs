//! `lalian.toml`, read into checked values.
//!
//! A [`Config`] is consistent in itself: its pipelines have distinct targets and stand in the
//! order in which they feed each other. Whether they fit their tables is for
//! [`Pipeline::zipper`] to say.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use toml::{Spanned, Value};

use crate::error::{Error, Place, Result, Source, nearest};
use crate::types::{DEFAULT_DATABASE, Day, DayFormat, TableName};
use crate::warehouse::{Table, Transaction};

/// The file that makes a folder a project.
pub(super) const FILE_NAME: &str = "lalian.toml";

/// All that `lalian.toml` says.
#[derive(Debug)]
pub(super) struct Config {
    pub warehouse: String,
    pub locations: BTreeMap<String, String>,
    pub vars: Vec<(String, String)>,
    pub pipelines: Vec<Pipeline>,
}

/// One `[pipeline.NAME]`: how a zipper table is kept.
#[derive(Debug, Clone)]
pub struct Pipeline {
    /// Its name, and that of its folder under `sql/`.
    pub name: String,
    /// The tables whose first partition column gives the days.
    pub sources: Vec<TableName>,
    /// The zipper table.
    pub target: TableName,
    /// The columns that identify a thing through all its versions.
    pub key: Vec<String>,
    /// The column with a version's start.
    pub start: String,
    /// The column with a version's end.
    pub end: String,
    /// The end of a current row, where that is not NULL.
    pub open_end: Option<String>,
    /// How days are spelt in partitions and variables.
    pub day_format: DayFormat,
    /// Whether a version is still valid at its end.
    pub end_inclusive: bool,
    /// The column of which each partition holds the whole history as known that day.
    pub day_partition: Option<String>,
    /// The day for which `init.sql` runs.
    pub init_day: InitDay,
    /// Whether to go on past a day that a source lacks.
    pub allow_gaps: bool,
    /// A file without which a source day is not there yet.
    pub ready_marker: Option<String>,
    /// The largest share of current keys that one day may end with no successor.
    pub max_deleted: f64,
    /// Whether the SQL drops old versions on purpose.
    pub allow_purge: bool,
    /// How many built days to keep, as partitions or checkpoints; `None` keeps them all.
    pub keep_days: Option<NonZeroUsize>,
}

/// The day for which `init.sql` runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InitDay {
    /// The earliest source day.
    First,
    /// The latest source day at the time of the first build.
    Last,
    /// This day.
    On(Day),
}

impl Pipeline {
    /// Whether `other` reads this pipeline's target as a source.
    pub fn feeds(&self, other: &Self) -> bool {
        other.sources.contains(&self.target)
    }

    /// The table of `source`, which must have days.
    pub(super) fn source_table(&self, txn: &Transaction, source: &TableName) -> Result<Arc<Table>> {
        let wrong = |why| {
            Error::Usage(format!(
                "{FILE_NAME}: [pipeline.{}] sources: {why}",
                self.name
            ))
        };
        match txn.require_table(source) {
            Ok(table) if table.is_partitioned() => Ok(table),
            Ok(_) => Err(wrong(format!(
                "{source} has no days: declare it PARTITIONED BY (dt string)"
            ))),
            Err(error) => Err(wrong(error.to_string())),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    warehouse: Option<String>,
    #[serde(default)]
    locations: BTreeMap<String, String>,
    #[serde(default)]
    vars: BTreeMap<String, Scalar>,
    #[serde(default)]
    pipeline: BTreeMap<Spanned<String>, WrittenPipeline>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenPipeline {
    sources: Spanned<Vec<String>>,
    target: Spanned<String>,
    key: Spanned<Vec<String>>,
    start: String,
    end: String,
    open_end: Option<Scalar>,
    day_format: Option<DayFormat>,
    end_inclusive: Option<bool>,
    day_partition: Option<String>,
    init_day: Option<Spanned<Scalar>>,
    #[serde(default)]
    allow_gaps: bool,
    ready_marker: Option<Spanned<String>>,
    max_deleted: Option<Spanned<f64>>,
    #[serde(default)]
    allow_purge: bool,
    keep_days: Option<NonZeroUsize>,
}

/// Text, however TOML types it: `99991231` and `9999-12-31` need no quotes.
struct Scalar(String);

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            Value::Datetime(moment) => Ok(Self(moment.to_string().replace('T', " "))),
            Value::Array(_) | Value::Table(_) => Err(D::Error::custom("expected one value")),
            other => Ok(Self(other.to_string())),
        }
    }
}

/// What is wrong, and at which bytes of the file.
struct Fault(Range<usize>, String);

impl Fault {
    fn at<T>(value: &Spanned<T>, message: impl ToString) -> Self {
        Self(value.span(), message.to_string())
    }
}

impl From<toml::de::Error> for Fault {
    fn from(error: toml::de::Error) -> Self {
        // serde writes: unknown field `x`, expected one of `a`, `b`
        let mut quoted = error.message().split('`').skip(1).step_by(2);
        let message = match (error.message().starts_with("unknown field"), quoted.next()) {
            (true, Some(key)) => match nearest(key, quoted.clone()) {
                Some(near) => format!("unknown key `{key}`; did you mean `{near}`?"),
                None => {
                    let known = quoted.collect::<Vec<_>>().join(", ");
                    format!("unknown key `{key}`; the keys here are {known}")
                }
            },
            _ => error.message().replace("missing field", "missing key"),
        };
        Self(error.span().unwrap_or_default(), message)
    }
}

impl Config {
    /// Reads the file's text. An empty one gives the defaults, which hold outside any project.
    pub fn parse(source: Source) -> Result<Self> {
        Self::from_text(&source.text).map_err(|Fault(range, message)| {
            let source = Arc::new(source);
            Error::Usage(format!("{}: {message}", Place { source, range }))
        })
    }

    fn from_text(text: &str) -> Result<Self, Fault> {
        let written: Written = toml::from_str(text)?;
        let mut pipelines = Vec::new();
        for (name, pipeline) in written.pipeline {
            pipelines.push(Spanned::new(name.span(), pipeline.checked(name)?));
        }
        let vars = written
            .vars
            .into_iter()
            .map(|(name, value)| (name, value.0));
        Ok(Self {
            warehouse: written.warehouse.unwrap_or_else(|| "warehouse".into()),
            locations: written.locations,
            vars: vars.collect(),
            pipelines: in_feeding_order(pipelines)?,
        })
    }
}

impl WrittenPipeline {
    fn checked(self, name: Spanned<String>) -> Result<Pipeline, Fault> {
        const CHECKPOINTS: Option<NonZeroUsize> = NonZeroUsize::new(7);

        if !is_file_name(name.get_ref()) {
            return Err(Fault::at(
                &name,
                "a pipeline's name must be that of a folder in sql/",
            ));
        }
        for (list, key) in [(&self.sources, "sources"), (&self.key, "key")] {
            if list.get_ref().is_empty() {
                return Err(Fault::at(list, format!("`{key}` needs at least one name")));
            }
        }
        if let Some(marker) = &self.ready_marker
            && !is_file_name(marker.get_ref())
        {
            return Err(Fault::at(
                marker,
                "`ready_marker` is a file's name, such as _SUCCESS",
            ));
        }
        if let Some(share) = &self.max_deleted
            && !(0.0..=1.0).contains(share.get_ref())
        {
            return Err(Fault::at(share, "`max_deleted` is a share, from 0 to 1"));
        }

        let table = |name: &String| TableName::parse(name, DEFAULT_DATABASE);
        let sources: Result<Vec<_>> = self.sources.get_ref().iter().map(table).collect();
        let mut sources = sources.map_err(|error| Fault::at(&self.sources, error))?;
        sources.sort();
        sources.dedup();
        let target =
            table(self.target.get_ref()).map_err(|error| Fault::at(&self.target, error))?;
        let day_format = self.day_format.unwrap_or_default();
        let init_day = match &self.init_day {
            Some(text) => InitDay::parse(text, &day_format)?,
            None => InitDay::First,
        };
        let default_keep = CHECKPOINTS.filter(|_| self.day_partition.is_none());

        Ok(Pipeline {
            name: name.into_inner(),
            sources,
            target,
            key: self
                .key
                .get_ref()
                .iter()
                .map(|column| column.to_lowercase())
                .collect(),
            start: self.start.to_lowercase(),
            end: self.end.to_lowercase(),
            open_end: self.open_end.map(|text| text.0),
            day_format,
            end_inclusive: self.end_inclusive.unwrap_or(true),
            day_partition: self.day_partition.map(|column| column.to_lowercase()),
            init_day,
            allow_gaps: self.allow_gaps,
            ready_marker: self.ready_marker.map(Spanned::into_inner),
            max_deleted: self.max_deleted.map_or(0.5, Spanned::into_inner),
            allow_purge: self.allow_purge,
            keep_days: self.keep_days.or(default_keep),
        })
    }
}

impl InitDay {
    fn parse(written: &Spanned<Scalar>, format: &DayFormat) -> Result<Self, Fault> {
        match written.get_ref().0.as_str() {
            "first" => Ok(Self::First),
            "last" => Ok(Self::Last),
            text => format
                .parse(text)
                .or_else(|| text.parse().ok())
                .map(Self::On)
                .ok_or_else(|| Fault::at(written, "`init_day` is \"first\", \"last\" or a day")),
        }
    }
}

fn is_file_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '\\', '\0'])
}

/// Puts each pipeline after those whose targets it reads; otherwise by name.
fn in_feeding_order(mut waiting: Vec<Spanned<Pipeline>>) -> Result<Vec<Pipeline>, Fault> {
    for place in &waiting {
        let pipeline = place.get_ref();
        for other in waiting.iter().map(Spanned::get_ref) {
            let Pipeline { name, target, .. } = other;
            if *target == pipeline.target && *name < pipeline.name {
                return Err(Fault::at(
                    place,
                    format!("{target} is already the target of {name}"),
                ));
            }
            if other.feeds(pipeline) && other.day_partition.is_none() {
                let message = format!(
                    "{target} can be a source only if its pipeline, {name}, has a `day_partition`"
                );
                return Err(Fault::at(place, message));
            }
        }
    }
    let mut ordered = Vec::new();
    while let Some(first) = waiting.first() {
        let is_fed =
            |pipeline: &Pipeline| waiting.iter().any(|other| other.get_ref().feeds(pipeline));
        let Some(free) = waiting
            .iter()
            .position(|pipeline| !is_fed(pipeline.get_ref()))
        else {
            let names: Vec<_> = waiting.iter().map(|p| p.get_ref().name.as_str()).collect();
            let message = format!(
                "`sources` and `target` form a circle in {}",
                names.join(", ")
            );
            return Err(Fault::at(first, message));
        };
        ordered.push(waiting.remove(free).into_inner());
    }
    Ok(ordered)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config> {
        Config::parse(Source {
            name: FILE_NAME.into(),
            text: text.into(),
        })
    }

    fn pipeline(name: &str, source: &str, more: &str) -> String {
        format!(
            "[pipeline.{name}]\nsources = ['{source}']\ntarget = '{name}'\nkey = ['ID']\n\
             start = 's'\nend = 'e'\n{more}\n"
        )
    }

    #[track_caller]
    fn refusal(text: &str) -> String {
        match parse(text) {
            Err(Error::Usage(message)) => message,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn omitted_keys_have_their_defaults() {
        let config = parse(&pipeline("a", "x", "")).unwrap();
        let a = &config.pipelines[0];
        assert_eq!(config.warehouse, "warehouse");
        assert_eq!(
            (a.key.as_slice(), a.init_day),
            (&["id".to_owned()][..], InitDay::First)
        );
        assert_eq!((a.end_inclusive, a.max_deleted), (true, 0.5));
        assert_eq!(a.keep_days, NonZeroUsize::new(7));
        let config = parse(&pipeline("a", "x", "day_partition = 'dt'")).unwrap();
        assert_eq!(config.pipelines[0].keep_days, None);
    }

    #[test]
    fn days_and_numbers_need_no_quotes() {
        let more = "open_end = 9999-12-31\ninit_day = 20180103\nmax_deleted = 1";
        let config = parse(&pipeline("a", "x", more)).unwrap();
        let a = &config.pipelines[0];
        assert_eq!(a.open_end.as_deref(), Some("9999-12-31"));
        assert_eq!(a.init_day, InitDay::On(Day::from_ymd(2018, 1, 3).unwrap()));
    }

    #[test]
    fn a_wrong_key_or_value_is_pointed_at() {
        assert_eq!(
            refusal(&pipeline("a", "x", "alow_gaps = true")),
            "lalian.toml:7:1: unknown key `alow_gaps`; did you mean `allow_gaps`?"
        );
        assert!(refusal("[pipelines.a]").contains("did you mean `pipeline`?"));
        for wrong in [
            "max_deleted = 50",
            "keep_days = 0",
            "init_day = 'x'",
            "day_format = 'yyyy'",
        ] {
            let message = refusal(&pipeline("a", "x", wrong));
            assert!(message.starts_with("lalian.toml:7:"), "{message}");
        }
    }

    #[test]
    fn pipelines_follow_those_that_feed_them() {
        let daily = "day_partition = 'dt'";
        let chain =
            pipeline("a", "b", "") + &pipeline("b", "c", daily) + &pipeline("c", "x", daily);
        let names: Vec<_> = parse(&chain)
            .unwrap()
            .pipelines
            .into_iter()
            .map(|p| p.name)
            .collect();
        assert_eq!(names, ["c", "b", "a"]);
        assert!(
            refusal(&(pipeline("a", "b", daily) + &pipeline("b", "a", daily))).contains("circle")
        );
        assert!(
            refusal(&(pipeline("a", "b", "") + &pipeline("b", "x", ""))).contains("day_partition")
        );
    }
}
