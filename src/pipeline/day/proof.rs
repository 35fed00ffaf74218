//! Proves from a statement's plan which rows of the history it returns unchanged.
//!
//! The history has to be files with a [`Note`] each, read alike wherever the plan reads it. The
//! [`Tracer`] does the rest.

use std::collections::BTreeSet;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{self as logical, Expr, LogicalPlan};

use super::Verdict;
use super::carried::carried;
use super::note::{Note, Shelf};
use super::succession::Succession;
use super::symbolic::is_repeatable;
use super::trace::Tracer;
use crate::error::Result;
use crate::pipeline::zipper::{INVALID, Moment, Zipper};
use crate::session::{Session, Write};
use crate::types::PartitionSpec;
use crate::warehouse::Partition;
use crate::warehouse::scan::TableScan;

/// That a statement returns every closed row of `base` unchanged, and maybe most open ones.
#[derive(Debug)]
pub(super) struct Proof {
    /// The part of the history that it reads. Every file has a [`Note`].
    pub base: Vec<Partition>,
    /// The partition columns to which it gives a constant. The others keep their values.
    moved: PartitionSpec,
    /// The rows that the history meets in a join or a window.
    pub meetings: Vec<Meeting>,
    /// Whether an open row is unchanged too, unless its key is in one of the meetings.
    pub by_key: Verdict<()>,
    /// The succession that the proof relies on. Then every new version has to start after `last_start`.
    pub rule: Option<u64>,
    pub last_start: Moment,
    /// The data columns that the statement only carries along; see [`carried`].
    pub carried: BTreeSet<usize>,
}

/// Rows of the day, with the expressions that are matched with the history's key.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Meeting {
    /// They are what this gives if the history is empty.
    pub plan: LogicalPlan,
    pub key: Vec<Expr>,
    /// Whether the proof holds only if no key is there twice.
    pub is_unique: bool,
}

impl Proof {
    /// Where the unchanged rows of a partition of the base go.
    pub fn destination(&self, write: &Write, spec: &PartitionSpec) -> PartitionSpec {
        PartitionSpec::new(write.table.partition_columns.iter().map(|column| {
            let value = [&write.fixed, &self.moved, spec]
                .into_iter()
                .find_map(|spec| spec.pairs().iter().find(|(name, _)| *name == column.name));
            (
                column.name.clone(),
                value.and_then(|(_, value)| value.clone()),
            )
        }))
    }

    pub fn summary(&self) -> String {
        match &self.by_key {
            Ok(()) => "only the open rows of the day's keys go through the query, and files without any are linked".to_owned(),
            Err(cause) => format!("files of closed rows are linked. All open rows go through the query, because {cause}"),
        }
    }
}

/// The scan that `plan` is, if it reads the zipper table.
pub(super) fn history_scan<'a>(
    plan: &'a LogicalPlan,
    zipper: &Zipper,
) -> Option<(&'a logical::TableScan, TableScan)> {
    let LogicalPlan::TableScan(scan) = plan else {
        return None;
    };
    let provider = source_as_provider(&scan.source).ok()?;
    let provider = provider
        .downcast_ref::<TableScan>()
        .filter(|provider| provider.table().name == zipper.table.name)?;
    Some((scan, provider.clone()))
}

pub(super) async fn prove(
    session: &Session,
    shelf: &Shelf,
    write: &Write,
) -> Result<Verdict<Proof>> {
    let zipper = &*shelf.zipper;
    if let Err(cause) = is_repeatable(&write.plan, zipper)? {
        return Ok(Err(cause));
    }
    let plan = session.state()?.optimize(&write.plan)?;
    let base = match base(&plan, zipper).await? {
        Ok(base) => base,
        Err(cause) => return Ok(Err(cause)),
    };
    let files = base.iter().flat_map(|partition| &partition.files);
    let Some(notes) = files
        .map(|file| Note::of(file, shelf))
        .collect::<Option<Vec<_>>>()
    else {
        return Ok(Err("the history was written by another program, or with other columns or settings; one plain run cures that".to_owned()));
    };
    let succession = Succession::of(&plan, zipper, write, session)?.and_then(|succession| {
        match notes.iter().all(|note| note.rule == Some(succession.rule)) {
            true => Ok(succession),
            false => Err("the history got its ends from another expression than this window's; one plain run cures that".to_owned()),
        }
    });
    let rule = succession.as_ref().ok().map(|succession| succession.rule);
    let mut tracer = Tracer::new(session, zipper, &base, succession, &notes);
    let proof = tracer.prove(&plan, write).map(|(moved, by_key)| Proof {
        moved,
        by_key,
        rule,
        last_start: (notes.iter().map(|note| note.last_start).max()).unwrap_or(INVALID),
        carried: carried(&plan, zipper),
        meetings: tracer.meetings,
        base: base.clone(),
    });
    Ok(proof)
}

/// The partitions of the history that `plan` reads, which have to be the same wherever it does.
async fn base(plan: &LogicalPlan, zipper: &Zipper) -> Result<Verdict<Vec<Partition>>> {
    let (mut scans, mut outside_subqueries) = (Vec::new(), 0);
    plan.apply_with_subqueries(|step| {
        scans.extend(
            history_scan(step, zipper).map(|(scan, provider)| (provider, scan.filters.clone())),
        );
        Ok(TreeNodeRecursion::Continue)
    })?;
    plan.apply(|step| {
        outside_subqueries += usize::from(history_scan(step, zipper).is_some());
        Ok(TreeNodeRecursion::Continue)
    })?;
    if scans.len() != outside_subqueries {
        return Ok(Err("a subquery reads the history".to_owned()));
    }
    let mut all = Vec::new();
    for (provider, filters) in scans {
        all.push(provider.partitions(&filters).await?);
    }
    all.dedup();
    Ok(match all.pop() {
        None => Err("it does not read the history".to_owned()),
        Some(_) if !all.is_empty() => {
            Err("it reads different partitions of the history in different places".to_owned())
        }
        Some(base) => Ok(base),
    })
}
