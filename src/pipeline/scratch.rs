//! The tables that a pipeline's SQL writes besides its target, and what is kept of them.
//!
//! Before a day first writes such a table, and after each day, enough is recorded for a rebuild to
//! take it back, and to tell whether anybody else has written it since.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use xxhash_rust::xxh3::xxh3_64;

use super::due::Step;
use super::run::Run;
use super::scripts::{Footprint, Scripts, tables_behind};
use super::standing::Standing;
use crate::error::{Result, Source};
use crate::types::{PartitionSpec, TableName};
use crate::warehouse::Mark;

/// For each scratch table, a digest of each partition with files, as the last built day left it.
type Left = BTreeMap<TableName, BTreeSet<u64>>;

impl Run<'_> {
    /// The tables that those of `scripts` that exist would read and write.
    pub(super) fn footprint(
        &self,
        scripts: &[&Result<Arc<Source>>],
        step: &Step,
    ) -> Result<Footprint> {
        let mut footprint = Footprint::default();
        for script in scripts.iter().copied().flatten() {
            footprint.extend(self.workday(step).footprint(script)?);
        }
        Ok(footprint)
    }

    /// The tables that are written and that are this pipeline's own, except its target.
    fn scratch(&self, footprint: &Footprint) -> Vec<TableName> {
        let pipelines = self.project.pipelines();
        let is_own = |table: &&TableName| {
            (pipelines.iter()).all(|p| p.target != **table && !p.sources.contains(table))
        };
        footprint.writes.keys().filter(is_own).cloned().collect()
    }

    /// `names`, and the tables that the views among them read.
    pub(super) fn behind<'n>(
        &self,
        names: impl IntoIterator<Item = &'n TableName>,
    ) -> BTreeSet<TableName> {
        let mut all = BTreeSet::new();
        for name in names {
            all.extend(tables_behind(self.txn, name.clone()));
            all.insert(name.clone());
        }
        all
    }

    /// The scratch tables that are kept with each day.
    pub(super) fn carried(&self, scripts: &Scripts, step: &Step) -> Result<Vec<TableName>> {
        let merge = self.footprint(&[&scripts.merge], step)?;
        let mut scratch = self.scratch(&merge);
        // Day partitions may be kept for ever, so a table that each day makes afresh is left out.
        if self.pipeline.day_partition.is_some() {
            let inherited = self.behind(&merge.inherits);
            scratch.retain(|table| inherited.contains(table));
        }
        Ok(scratch)
    }

    /// Keeps the scratch tables that `step` is about to write, unless the day before has kept them.
    pub(super) fn keep_untouched(
        &self,
        standing: &Standing<'_>,
        scripts: &Scripts,
        step: &Step,
    ) -> Result<()> {
        let tables = match step.previous {
            None => self.scratch(&self.footprint(&[&scripts.init, &scripts.merge], step)?),
            Some(previous) => {
                let mut tables = self.carried(scripts, step)?;
                if let Some(outline) = standing.ledger.head.outline(previous) {
                    tables.retain(|table| !outline.carried.contains(table));
                }
                tables
            }
        };
        standing.target.keep_untouched(step.previous, &tables)
    }

    /// The partitions written since `mark` in scratch tables that are read but not carried. A
    /// rebuild drops those of later days, so that no day sees its future.
    pub(super) fn staged(
        &self,
        scripts: &Scripts,
        step: &Step,
        mark: &Mark,
    ) -> Result<Vec<(TableName, PartitionSpec)>> {
        let (merge, mut staged) = (self.footprint(&[&scripts.merge], step)?, Vec::new());
        let (read, carried) = (
            self.behind(merge.reads.keys()),
            self.carried(scripts, step)?,
        );
        for name in self.scratch(&merge) {
            if read.contains(&name)
                && !carried.contains(&name)
                && let Some(table) = self.txn.table(&name).filter(|t| t.is_partitioned())
            {
                let specs = self.txn.written_since(mark, &table)?;
                staged.extend(specs.into_iter().map(|spec| (name.clone(), spec)));
            }
        }
        Ok(staged)
    }

    /// Records how `step` leaves every table that the SQL writes or once wrote.
    pub(super) fn note_left(&self, scripts: &Scripts, step: &Step) -> Result<()> {
        let before = self.left()?;
        let named = self.scratch(&self.footprint(&[&scripts.init, &scripts.merge], step)?);
        let mut left = Left::new();
        for name in named.iter().chain(before.keys()) {
            left.insert(name.clone(), self.digests(name)?);
        }
        // Some scripts name a new table each day.
        left.retain(|name, _| named.contains(name) || self.txn.table(name).is_some());
        if left == before {
            return Ok(());
        }
        self.txn.set_state(&self.left_key(), &left)
    }

    /// Notes the scratch tables, such as a log of several jobs, that others have added to or
    /// changed since the last day was built.
    pub(super) fn note_shared(&self, standing: &mut Standing<'_>) -> Result<()> {
        let head = &mut standing.ledger.head;
        let Some(span) = head.span else {
            return Ok(());
        };
        for (name, then) in self.left()? {
            if !self.digests(&name)?.is_subset(&then) {
                head.shared.insert(name, span.last);
            }
        }
        Ok(())
    }

    fn digests(&self, name: &TableName) -> Result<BTreeSet<u64>> {
        let mut digests = BTreeSet::new();
        let Some(table) = self.txn.table(name) else {
            return Ok(digests);
        };
        for spec in self.txn.partition_specs(&table)? {
            let files = self.txn.files(&table, &spec)?;
            let contents = match self.txn.seal(&table, &spec)? {
                _ if files.is_empty() => continue,
                Some(seal) => serde_json::json!((spec, seal)),
                // Files of other programs are not read for this.
                None => {
                    let listed = files.iter().map(|file| {
                        let time = file.modified.duration_since(UNIX_EPOCH).ok();
                        (&file.name, file.size, time)
                    });
                    serde_json::json!((spec, Vec::from_iter(listed)))
                }
            };
            digests.insert(xxh3_64(contents.to_string().as_bytes()));
        }
        Ok(digests)
    }

    fn left(&self) -> Result<Left> {
        Ok(self.txn.state(&self.left_key())?.unwrap_or_default())
    }

    fn left_key(&self) -> String {
        format!("ledger/{}/scratch", self.pipeline.target)
    }
}
