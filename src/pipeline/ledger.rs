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
use crate::types::{Day, HiveType, PartitionSpec, TableName};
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
    /// The scratch tables that others have written too, each with the last built day whose
    /// checkpoint may lack their rows.
    #[serde(default)]
    pub shared: BTreeMap<TableName, Day>,
    /// What each built day left, for those days on which it differs from the day before.
    #[serde(default)]
    outlines: BTreeMap<Day, Outline>,
    months: BTreeSet<Day>,
}

/// What of a built day depends on files that the analyst may since have edited.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Outline {
    /// The target's data columns.
    pub columns: Vec<(String, HiveType)>,
    /// The scratch tables in the day's checkpoint.
    pub carried: Vec<TableName>,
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
    /// The partitions that the day overwrote in tables that the SQL reads and no checkpoint holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub staged: Vec<(TableName, PartitionSpec)>,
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

    /// The outline of the built day `day`.
    pub fn outline(&self, day: Day) -> Option<&Outline> {
        Some(self.outlines.range(..=day).next_back()?.1)
    }

    /// Records the outline of `day`, which is the last one built.
    pub fn set_outline(&mut self, day: Day, outline: Outline) {
        self.outlines.retain(|known, _| *known < day);
        if self.outline(day) != Some(&outline) {
            self.outlines.insert(day, outline);
        }
    }

    /// The tables that would lose rows of others by going back to `base`.
    pub fn shared_since(&self, base: Option<Day>) -> Vec<TableName> {
        let shared = self.shared.iter().filter(|(_, day)| Some(**day) >= base);
        shared.map(|(table, _)| table.clone()).collect()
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
        self.head.outlines.retain(|day, _| Some(*day) <= base);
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
