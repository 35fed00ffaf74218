//! The tables that a pipeline's SQL writes besides its target, and which of them a rebuild takes back.
//!
//! A table on which the history can depend always goes back with it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::due::Step;
use super::run::Run;
use super::scripts::{Scripts, tables_behind};
use super::standing::Standing;
use crate::error::{Result, Source};
use crate::types::TableName;

impl Run<'_> {
    /// The tables that `scripts` write and that are this pipeline's own, except its target.
    pub(super) fn scratch(
        &self,
        scripts: &[&Result<Arc<Source>>],
        step: &Step,
    ) -> Result<Vec<TableName>> {
        let mut tables = BTreeSet::new();
        for script in scripts.iter().copied().flatten() {
            tables.extend(self.workday(step).footprint(script)?.writes.into_keys());
        }
        let pipelines = self.project.pipelines();
        tables.retain(|table| {
            pipelines
                .iter()
                .all(|p| p.target != *table && !p.sources.contains(table))
        });
        Ok(Vec::from_iter(tables))
    }

    /// Those that are kept with each day.
    pub(super) fn carried(&self, scripts: &Scripts, step: &Step) -> Result<Vec<TableName>> {
        let mut scratch = self.scratch(&[&scripts.merge], step)?;
        // Day partitions may be kept for ever, so a table that each day makes afresh is left out.
        if let (Some(_), Ok(merge)) = (&self.pipeline.day_partition, &scripts.merge) {
            let inherits = self.workday(step).footprint(merge)?.inherits.into_iter();
            let inherited: Vec<_> = inherits
                .flat_map(|name| {
                    tables_behind(self.txn, name.clone())
                        .into_iter()
                        .chain([name])
                })
                .collect();
            scratch.retain(|table| inherited.contains(table));
        }
        Ok(scratch)
    }

    /// Notes the tables, such as a log of several jobs, that a rebuild must not take back.
    pub(super) fn note_shared(
        &self,
        standing: &mut Standing<'_>,
        scripts: &Scripts,
        step: &Step,
    ) -> Result<()> {
        let head = &mut standing.ledger.head;
        if let Some(span) = head.span {
            head.shared
                .extend(standing.target.written_by_others(span.last)?);
        }
        if head.shared.is_empty() {
            return Ok(());
        }
        head.shared.sort();
        head.shared.dedup();
        // The history may depend on a table that the SQL reads, so that one has to go back.
        for script in [&scripts.init, &scripts.merge].into_iter().flatten() {
            for name in self.workday(step).footprint(script)?.reads.into_keys() {
                let read = tables_behind(self.txn, name);
                head.shared.retain(|table| !read.contains(table));
            }
        }
        Ok(())
    }
}
