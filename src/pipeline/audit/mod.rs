//! The built-in audits: what has to hold of a history before anybody sees it.
//!
//! [`mod@screen`] goes over every version by a hash of its key and counts each kind of [`Fault`]. Only
//! if it finds one are the rows read again, to be shown with the likely cause.

mod fault;
mod screen;

use std::fmt::Write as _;

use datafusion::arrow::array::{BooleanArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::logical_expr::{LogicalPlan, ident};
use futures::TryStreamExt;

use self::fault::Fault;
use self::screen::{Findings, screen};
use super::zipper::{INVALID, Moment, Zipper};
use crate::error::{Error, Result};
use crate::optimizer::hash_keys;
use crate::session::Session;
use crate::types::Day;
use crate::types::text::Printer;
use crate::warehouse::Partition;

/// The most rows that a failure shows.
const SHOWN: usize = 10;

/// What a day did to the history.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Changes {
    /// The versions that it added.
    pub opened: u64,
    /// The versions that it ended.
    pub closed: u64,
}

/// Some rows of a zipper table.
#[derive(Debug, Clone)]
pub(super) struct Versions {
    pub plan: LogicalPlan,
    /// About how many there are.
    pub rows: u64,
}

/// A history before and after a day, without the part that is the same in both.
#[derive(Debug, Clone)]
pub(super) struct Change {
    pub before: Versions,
    pub after: Versions,
    pub rest: Rest,
}

/// The versions that a [`Change`] leaves out. They have passed the audits before, and those that
/// are open have keys that the change does not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Rest {
    pub open: u64,
    /// The latest end of those that are closed.
    pub last_end: Moment,
}

/// One audit of one day.
pub(super) struct Audit<'a> {
    pub session: &'a Session,
    pub zipper: &'a Zipper,
    pub day: Day,
    /// Whether the day's deletions and vanished versions are known to be intended.
    pub accepted: bool,
}

/// Audits all of the history as it was known on `day`.
pub(super) async fn whole_table(session: &Session, zipper: &Zipper, day: Day) -> Result<()> {
    let audit = Audit {
        session,
        zipper,
        day,
        accepted: false,
    };
    audit
        .whole(Vec::new(), zipper.history(&*session.transaction()?, day)?)
        .await
        .map(drop)
}

impl Rest {
    pub const NONE: Self = Self {
        open: 0,
        last_end: INVALID,
    };
}

impl Versions {
    /// The rows of these files.
    pub fn of(session: &Session, zipper: &Zipper, partitions: Vec<Partition>) -> Result<Self> {
        let files = partitions.iter().flat_map(|partition| &partition.files);
        let rows = files.map(|file| file.rows.unwrap_or(file.size / 8)).sum();
        Ok(Self {
            plan: session.scan(&zipper.table, partitions)?.build()?,
            rows,
        })
    }
}

impl Audit<'_> {
    /// Audits all of the history `after`, which follows `before`.
    pub async fn whole(&self, before: Vec<Partition>, after: Vec<Partition>) -> Result<Changes> {
        let versions = |partitions| Versions::of(self.session, self.zipper, partitions);
        let change = Change {
            before: versions(before)?,
            after: versions(after)?,
            rest: Rest::NONE,
        };
        let mut findings = screen(self.session, self.zipper, &change).await?;
        if self.faults(&findings, &change).next().is_some() {
            // Two keys with one hash would look like a fault, but not under two seeds.
            findings = screen(self.session, self.zipper, &change).await?;
        }
        let fault = self.faults(&findings, &change).next();
        match fault {
            Some(fault) => Err(Error::Audit(self.report(fault, &findings, &change).await?)),
            None => Ok(findings.changes),
        }
    }

    /// Audits `change`. Gives `None` if that cannot vouch for the whole, because it finds a fault or
    /// a version that reaches back among those that it leaves out.
    pub async fn part(&self, change: &Change) -> Result<Option<Changes>> {
        let findings = screen(self.session, self.zipper, change).await?;
        let vouches = self.faults(&findings, change).next().is_none()
            && change.rest.last_end < findings.earliest_new;
        Ok(vouches.then_some(findings.changes))
    }

    /// The faults that stop the day, the likeliest root cause first.
    fn faults(&self, findings: &Findings, change: &Change) -> impl Iterator<Item = Fault> {
        let current = findings.open_before + change.rest.open;
        findings.faults.iter().filter_map(move |(&fault, found)| {
            let stops = match fault {
                Fault::Vanished => !self.accepted && !self.zipper.allow_purge,
                Fault::Deleted => {
                    !self.accepted && found.count as f64 > self.zipper.max_deleted * current as f64
                }
                _ => true,
            };
            stops.then_some(fault)
        })
    }

    async fn report(&self, fault: Fault, findings: &Findings, change: &Change) -> Result<String> {
        let Self {
            session,
            zipper,
            day,
            ..
        } = self;
        let found = &findings.faults[&fault];
        let versions = if fault.is_of_earlier_rows() {
            &change.before
        } else {
            &change.after
        };
        let mut batches = session
            .rows(session.transaction()?, versions.plan.clone())
            .await?
            .batches;
        let mut rows = Vec::new();
        // A key with very many versions is shown by its latest, so more are read than are shown.
        while let Some(batch) = batches.try_next().await? {
            let hashes = hash_keys(&zipper.keys(&batch)?, findings.seed)?;
            let wanted: BooleanArray = hashes.iter().map(|hash| Some(found.has(*hash))).collect();
            rows.push(filter_record_batch(&batch, &wanted)?);
        }
        let order = zipper.key.iter().map(|name| ident(name).sort(true, true));
        let order = order.chain([zipper.start.in_order().sort(false, true)]);
        let sorted = session
            .memory(batches.schema(), rows)?
            .sort(order)?
            .build()?;
        let rows = session.rows(session.transaction()?, sorted).await?;
        let names = rows.names.clone();
        let shown = show(&rows.collect().await?, &names)?;
        let (what, cause) = fault.describe(found.count, findings.open_before, zipper, *day);
        let spelt = zipper.start.format.format(*day);
        let day = if spelt == day.to_string() {
            spelt
        } else {
            format!("{day} ({spelt})")
        };
        Ok(format!(
            "{}: the audit of {day} failed: {what}\n{shown}{cause}",
            zipper.table.name
        ))
    }
}

/// The first few of `rows` under their `names`, one on each line, for a message.
pub(super) fn show(rows: &[RecordBatch], names: &[String]) -> Result<String> {
    let mut text = format!("  {}\n", names.join("\t"));
    let all = rows
        .iter()
        .flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row)));
    for (batch, row) in all.clone().take(SHOWN) {
        let mut line = Vec::new();
        for (position, column) in batch.columns().iter().enumerate() {
            line.extend(if position == 0 { "  " } else { "\t" }.bytes());
            match column
                .logical_nulls()
                .is_some_and(|nulls| nulls.is_null(row))
            {
                true => line.extend(b"NULL"),
                false => Printer::new(column)?.write(row, &mut line),
            }
        }
        text.extend([&String::from_utf8_lossy(&line), "\n"]);
    }
    if all.count() > SHOWN {
        writeln!(text, "  ...").ok();
    }
    Ok(text)
}
