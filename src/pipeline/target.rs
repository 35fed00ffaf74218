//! A pipeline's target as files: whether it is what the ledger says, and the days kept of it.
//!
//! With a `day_partition`, a kept day is that day's partition. Otherwise it is a checkpoint of the
//! target. Both come with a checkpoint of the SQL's scratch tables. Either way the history of a day
//! has a [`Fingerprint`], and nothing is built on a history whose fingerprint is not the recorded one.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use super::Pipeline;
use super::ledger::Ledger;
use super::zipper::Zipper;
use crate::error::{Error, Result};
use crate::types::{Day, PartitionSpec, TableName};
use crate::warehouse::{DataFile, Partition, Transaction};

/// Tells one set of files that lalian wrote from any other, wherever the project is copied.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    files: usize,
    digest: u64,
}

/// A pipeline's target within a transaction.
pub(super) struct Target<'a> {
    pipeline: &'a Pipeline,
    txn: &'a Transaction,
    pub zipper: Zipper,
}

impl<'a> Target<'a> {
    pub fn new(pipeline: &'a Pipeline, txn: &'a Transaction) -> Result<Self> {
        let Pipeline { name, target, .. } = pipeline;
        if let Err(error) = txn.require_table(target) {
            return Err(Error::Usage(format!(
                "lalian.toml: [pipeline.{name}] target: {error}\nA target must exist before \
                 init.sql runs, so put its CREATE TABLE in sql/tables.sql."
            )));
        }
        Ok(Self {
            pipeline,
            txn,
            zipper: pipeline.zipper(txn)?,
        })
    }

    /// The files of the history as known on `day`, which must be the last one built unless each
    /// day has its partition.
    pub fn files(&self, day: Day) -> Result<Vec<DataFile>> {
        let partitions = self.zipper.history(self.txn, day)?;
        Ok(partitions
            .into_iter()
            .flat_map(|partition| partition.files)
            .collect())
    }

    /// The fingerprint of [`Self::files`]. A partition that others have touched gives a different
    /// one from any that a build records.
    pub fn fingerprint(&self, day: Day) -> Result<Fingerprint> {
        let (mut count, mut hasher) = (0, Xxh3Default::new());
        for Partition { spec, files } in self.zipper.history(self.txn, day)? {
            if !files.is_empty() {
                let sealed = (&spec, self.txn.seal(&self.zipper.table, &spec)?);
                hasher.update(serde_json::json!(sealed).to_string().as_bytes());
                count += files.len();
            }
        }
        Ok(Fingerprint {
            files: count,
            digest: hasher.digest(),
        })
    }

    /// Whether a rebuild can start from `day`.
    pub fn is_intact(&self, ledger: &Ledger, day: Day) -> bool {
        let Some(recorded) = ledger.build(day).and_then(|build| build.kept) else {
            return false;
        };
        match self.pipeline.day_partition {
            Some(_) => self.fingerprint(day).is_ok_and(|found| found == recorded),
            None => self.txn.checkpoints().contains(&self.label(day)),
        }
    }

    /// Refuses a target with a partition that `ledger` does not account for.
    pub fn refuse_foreign(&self, ledger: &Ledger) -> Result<()> {
        let Pipeline { name, target, .. } = self.pipeline;
        let Some(spec) = self.foreign(ledger)? else {
            return Ok(());
        };
        let day = self
            .day_of(&spec)
            .filter(|day| Some(*day) > ledger.head.span.map(|span| span.last));
        let day = day.map_or("DAY".to_owned(), |day| day.to_string());
        Err(Error::Usage(format!(
            "{name}: {target} has rows that this pipeline did not write, in {}. Nothing was \
             changed. To keep them and go on from there, run `lalian run {name} --adopt {day}`, \
             naming the last day that the table holds. Otherwise move them away.",
            self.txn.directory(&self.zipper.table, &spec)?.display()
        )))
    }

    /// The latest partition with rows that `ledger` does not account for.
    pub fn foreign(&self, ledger: &Ledger) -> Result<Option<PartitionSpec>> {
        let is_known = |spec: &PartitionSpec| match (ledger.head.span, &self.pipeline.day_partition)
        {
            (None, _) => false,
            (Some(_), None) => true,
            (Some(span), Some(_)) => {
                let day = self.day_of(spec);
                day.is_some_and(|day| ledger.build(day).is_some())
                    || span.adopted.is_some_and(|adopted| day <= Some(adopted))
            }
        };
        for spec in self
            .txn
            .partition_specs(&self.zipper.table)?
            .into_iter()
            .rev()
        {
            let has_rows = |file: &DataFile| file.size > 0 && file.rows != Some(0);
            if !is_known(&spec)
                && self
                    .txn
                    .files(&self.zipper.table, &spec)?
                    .iter()
                    .any(has_rows)
            {
                return Ok(Some(spec));
            }
        }
        Ok(None)
    }

    /// Refuses a history that is not as its last day left it.
    pub fn refuse_altered(&self, ledger: &Ledger) -> Result<()> {
        let Pipeline { name, target, .. } = self.pipeline;
        match ledger.kept().next_back() {
            Some((last, recorded)) if self.fingerprint(last)? != recorded => {
                self.refuse_lost(last, recorded)?;
                Err(Error::Usage(format!(
                    "{name}: {target} was changed after {last} was built, and not by this \
                     pipeline. To keep it as it is, run `lalian run {name} --adopt {last}`, or \
                     name the last day that it now holds. To undo the change, run `lalian run \
                     {name} --from {last}`."
                )))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a history with fewer files than `last` left it with.
    pub fn refuse_lost(&self, last: Day, recorded: Fingerprint) -> Result<()> {
        let Pipeline { name, target, .. } = self.pipeline;
        let left = self.files(last)?.len();
        if left >= recorded.files {
            return Ok(());
        }
        Err(Error::Data(format!(
            "{name}: {target} has lost files: it has {left} of the {} that {last} was built with. \
             To build that day again, run `lalian run {name} --from {last}`. If that is intended, \
             run `lalian run {name} --adopt DAY`, naming the last day that it now holds.",
            recorded.files
        )))
    }

    /// Makes the files of `day` ours, whoever wrote them, so that they have a fingerprint.
    pub fn take_over(&self, day: Day) -> Result<()> {
        for Partition { spec, files } in self.zipper.history(self.txn, day)? {
            if self.txn.seal(&self.zipper.table, &spec)?.is_none() {
                self.txn.replace(&self.zipper.table, &spec, files)?;
            }
        }
        Ok(())
    }

    /// Keeps the target and the SQL's `scratch` tables as they are now, as those of `day`.
    pub fn keep(&self, day: Day, mut scratch: Vec<TableName>) -> Result<()> {
        if self.pipeline.day_partition.is_none() {
            scratch.push(self.pipeline.target.clone());
        }
        self.checkpoint(&self.label(day), &scratch)
    }

    /// Keeps `scratch` tables that are in no checkpoint of `previous`, as they are before the next
    /// day writes them. With no day, that is before `init.sql`.
    pub fn keep_untouched(&self, previous: Option<Day>, scratch: &[TableName]) -> Result<()> {
        self.checkpoint(&self.untouched_label(previous), scratch)
    }

    /// Goes back to the kept day `base`, or with no day to before `init.sql`.
    pub fn rewind(&self, ledger: &Ledger, base: Option<Day>) -> Result<()> {
        let spared = ledger.head.shared_since(base);
        self.unstage(ledger, base, &spared)?;
        for label in self.untouched_since(ledger, base) {
            self.txn.restore(&label, &spared)?;
        }
        self.discard_after(ledger, base)?;
        match (base, &self.pipeline.day_partition) {
            (Some(day), Some(_)) => self.restore_if_kept(&self.label(day), &spared),
            (Some(day), None) => self.txn.restore(&self.label(day), &spared),
            (None, _) => {
                let specs = self.txn.partition_specs(&self.zipper.table)?;
                specs
                    .iter()
                    .try_for_each(|spec| self.txn.drop_partition(&self.zipper.table, spec))
            }
        }
    }

    /// Drops the partitions of scratch tables that only the days after `base` wrote.
    fn unstage(&self, ledger: &Ledger, base: Option<Day>, spared: &[TableName]) -> Result<()> {
        let mut seen = BTreeSet::new();
        for (day, record) in ledger.records() {
            for staged @ (name, spec) in &record.staged {
                if seen.insert(staged)
                    && Some(day) > base
                    && !spared.contains(name)
                    && let Some(table) = self.txn.table(name).filter(|t| t.is_partitioned())
                {
                    self.txn.drop_partition(&table, spec)?;
                }
            }
        }
        Ok(())
    }

    /// Puts back the scratch tables as they were before `init.sql`.
    pub fn restore_origin(&self) -> Result<()> {
        self.restore_if_kept(&self.untouched_label(None), &[])
    }

    /// The labels of what [`Self::keep_untouched`] kept from `base` on, the latest first.
    fn untouched_since(&self, ledger: &Ledger, base: Option<Day>) -> Vec<String> {
        let kept = BTreeSet::from_iter(self.txn.checkpoints());
        let days = ledger.records().rev().map(|(day, _)| Some(day));
        (days.chain([None]).filter(|day| *day >= base))
            .map(|day| self.untouched_label(day))
            .filter(|label| kept.contains(label))
            .collect()
    }

    fn checkpoint(&self, label: &str, tables: &[TableName]) -> Result<()> {
        match tables {
            [] => Ok(()),
            tables => self.txn.checkpoint(label, tables),
        }
    }

    fn restore_if_kept(&self, label: &str, spared: &[TableName]) -> Result<()> {
        if self.txn.checkpoints().iter().any(|kept| kept == label) {
            self.txn.restore(label, spared)
        } else {
            Ok(())
        }
    }

    /// Removes what is kept of the days after `base`, or of all of them.
    pub fn discard_after(&self, ledger: &Ledger, base: Option<Day>) -> Result<()> {
        for label in self.untouched_since(ledger, base) {
            self.txn.release(&label)?;
        }
        let days = ledger.kept().map(|(day, _)| day);
        self.discard(&days.filter(|day| Some(*day) > base).collect())
    }

    /// Removes the kept days beyond `keep_days`, oldest first, unless `is_needed`. Says whether
    /// there were any.
    pub fn expire(
        &self,
        ledger: &mut Ledger,
        is_needed: impl Fn(&Ledger, Day) -> bool,
    ) -> Result<bool> {
        let keep = self.pipeline.keep_days.map_or(usize::MAX, usize::from);
        let old = ledger.kept().rev().skip(keep).map(|(day, _)| day);
        let old: BTreeSet<_> = old.filter(|day| !is_needed(ledger, *day)).collect();
        self.discard(&old)?;
        for day in &old {
            ledger
                .record_mut(*day)
                .build
                .iter_mut()
                .for_each(|build| build.kept = None);
        }
        Ok(!old.is_empty())
    }

    /// The latest day that has a partition.
    pub fn latest_partition(&self) -> Result<Option<Day>> {
        let specs = self.txn.partition_specs(&self.zipper.table)?;
        Ok(specs.iter().filter_map(|spec| self.day_of(spec)).max())
    }

    fn discard(&self, days: &BTreeSet<Day>) -> Result<()> {
        for day in days {
            self.txn.release(&self.label(*day))?;
        }
        if days.is_empty() || self.pipeline.day_partition.is_none() {
            return Ok(());
        }
        let specs = self.txn.partition_specs(&self.zipper.table)?.into_iter();
        specs
            .filter(|spec| self.day_of(spec).is_some_and(|day| days.contains(&day)))
            .try_for_each(|spec| self.txn.drop_partition(&self.zipper.table, &spec))
    }

    /// The day of a partition, if there is a `day_partition`.
    pub fn day_of(&self, spec: &PartitionSpec) -> Option<Day> {
        let value = spec.get(self.pipeline.day_partition.as_ref()?)?;
        self.pipeline.day_format.parse(value)
    }

    fn label(&self, day: Day) -> String {
        format!("{}/{day}", self.pipeline.target)
    }

    fn untouched_label(&self, previous: Option<Day>) -> String {
        match previous {
            Some(day) => format!("{}/after/{day}", self.pipeline.target),
            None => format!("{}/origin", self.pipeline.target),
        }
    }
}
