//! What has been built, and from what.
//!
//! A [`Ledger`] is stored in the warehouse's manifest, so it changes in the same commit as the
//! table that it describes. It is filed under the target's name, so a pipeline can be renamed.
//! The [`Head`] is all that a query needs; the days are stored by month, and a commit writes
//! only the months that changed.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Datelike, Utc};
use serde::{Deserialize, Serialize};

use super::target::Fingerprint;
use crate::error::Result;
use crate::types::{Day, TableName};
use crate::warehouse::Transaction;

/// One pipeline's record.
#[derive(Debug, Clone)]
pub(super) struct Ledger {
    target: TableName,
    pub head: Head,
    days: BTreeMap<Day, Record>,
    /// The first day of each month that is not stored as it now is.
    unsaved: BTreeSet<Day>,
}

/// The part of a ledger that does not grow with its days.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Head {
    /// `None` until the first build or adoption.
    pub span: Option<Span>,
    /// Each source, with the last day that was built without it, if it was added later.
    pub sources: BTreeMap<TableName, Option<Day>>,
    /// The days that `--accept` named, as they then were. Other files are not accepted.
    pub accepted: BTreeMap<Day, Inputs>,
    /// Tables that the SQL writes without reading them, and that others have written too.
    #[serde(default)]
    pub shared: Vec<TableName>,
    months: BTreeSet<Day>,
}

/// The days that a history covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Span {
    /// `${first_dt}`.
    pub first: Day,
    /// `init.sql` runs for this day or, if it is a gap, the next one that is there.
    pub init: Day,
    /// The last day built.
    pub last: Day,
    /// No repair goes to this day or an earlier one.
    pub adopted: Option<Day>,
}

/// One day of the sources.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Record {
    pub inputs: Inputs,
    /// `None` for a day that `init.sql` read on behalf of a later one.
    pub build: Option<Build>,
}

/// What each source held on a day. A source that lacked the day has no entry.
pub(super) type Inputs = BTreeMap<TableName, Input>;

/// What one source held on one day.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Input {
    /// Data files, by their paths below the day's directory.
    Files(BTreeMap<String, FileRecord>),
    /// The partition that another pipeline built at this moment, which need not be hashed.
    Built(DateTime<Utc>),
}

/// Enough to tell whether a file is the same, usually without reading it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct FileRecord {
    pub size: u64,
    /// A digest of its times and etag.
    pub stamp: u64,
    /// A digest of its contents.
    pub hash: u64,
}

/// A day on which a script ran, or that was adopted.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Build {
    pub at: DateTime<Utc>,
    /// A digest of the script; `None` for an adopted day.
    pub sql: Option<u64>,
    /// The history that the day left, for as long as `keep_days` keeps it.
    pub kept: Option<Fingerprint>,
}

impl Head {
    /// Reads the head of the ledger of `target`.
    pub fn load(txn: &Transaction, target: &TableName) -> Result<Self> {
        Ok(txn.state(&head_key(target))?.unwrap_or_default())
    }

    /// The last day built and the history that it left, for which one month is read.
    pub fn newest(txn: &Transaction, target: &TableName) -> Result<Option<(Day, Fingerprint)>> {
        let Some(Span { last, .. }) = Self::load(txn, target)?.span else {
            return Ok(None);
        };
        Ok(load_month(txn, target, month_of(last))?
            .get(&last)
            .and_then(|record| Some((last, record.build?.kept?))))
    }
}

impl Ledger {
    /// Reads the ledger of `target`, which is empty before the first build.
    pub fn load(txn: &Transaction, target: &TableName) -> Result<Self> {
        let head = Head::load(txn, target)?;
        let mut days = BTreeMap::new();
        for month in &head.months {
            days.extend(load_month(txn, target, *month)?);
        }
        let (target, unsaved) = (target.clone(), BTreeSet::new());
        Ok(Self {
            target,
            head,
            days,
            unsaved,
        })
    }

    /// Puts the changes into `txn`, to take effect when it commits.
    pub fn save(&mut self, txn: &Transaction) -> Result<()> {
        for month in std::mem::take(&mut self.unsaved) {
            let records = self
                .days
                .range(month..)
                .take_while(|(day, _)| month_of(**day) == month);
            txn.set_state(
                &month_key(&self.target, month),
                &records.collect::<BTreeMap<_, _>>(),
            )?;
            self.head.months.insert(month);
        }
        txn.set_state(&head_key(&self.target), &self.head)
    }

    pub fn record(&self, day: Day) -> Option<&Record> {
        self.days.get(&day)
    }

    /// The record of `day`, made if there is none, for changing.
    pub fn record_mut(&mut self, day: Day) -> &mut Record {
        self.unsaved.insert(month_of(day));
        self.days.entry(day).or_default()
    }

    pub fn records(&self) -> impl DoubleEndedIterator<Item = (Day, &Record)> {
        self.days.iter().map(|(day, record)| (*day, record))
    }

    /// What was built on `day`.
    pub fn build(&self, day: Day) -> Option<&Build> {
        self.record(day)?.build.as_ref()
    }

    /// The days whose history is still kept, oldest first.
    pub fn kept(&self) -> impl DoubleEndedIterator<Item = (Day, Fingerprint)> {
        self.records()
            .filter_map(|(day, record)| Some((day, record.build?.kept?)))
    }

    /// The day for which `init.sql` ran, or the one that was adopted.
    pub fn first_built(&self) -> Option<Day> {
        self.records()
            .find(|(_, record)| record.build.is_some())
            .map(|(day, _)| day)
    }

    /// Forgets the days after `base`, or all of them. A stray day before the first stays known.
    pub fn rewind(&mut self, base: Option<Day>) {
        let Some(span) = self.head.span else {
            return;
        };
        let later = self.days.split_off(&base.map_or(span.first, Day::next));
        self.unsaved.extend(later.into_keys().map(month_of));
        self.head.span = base.map(|last| Span { last, ..span });
    }

    /// Notes `sources`. One that is new to a history is not looked for in the days already built.
    pub fn set_sources(&mut self, sources: &[TableName]) -> bool {
        let is_changed = !self.head.sources.keys().eq(sources);
        let last = self.head.span.map(|span| span.last);
        self.head
            .sources
            .retain(|source, _| sources.contains(source));
        for source in sources {
            self.head.sources.entry(source.clone()).or_insert(last);
        }
        is_changed
    }

    /// Whether `source` was added to the pipeline after `day` had been built.
    pub fn predates(&self, day: Day, source: &TableName) -> bool {
        self.head
            .sources
            .get(source)
            .is_some_and(|added| Some(day) <= *added)
    }
}

fn load_month(txn: &Transaction, target: &TableName, month: Day) -> Result<BTreeMap<Day, Record>> {
    Ok(txn.state(&month_key(target, month))?.unwrap_or_default())
}

fn month_of(day: Day) -> Day {
    day.date().with_day(1).map_or(day, Day::from)
}

fn head_key(target: &TableName) -> String {
    format!("ledger/{target}")
}

fn month_key(target: &TableName, month: Day) -> String {
    format!("ledger/{target}/{}", month.date().format("%Y-%m"))
}
