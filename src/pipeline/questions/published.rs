//! What a question about a zipper table needs to know of it.

use crate::error::{Error, Result, nearest};
use crate::pipeline::Pipeline;
use crate::pipeline::ledger::Head;
use crate::pipeline::target::Target;
use crate::pipeline::zipper::Zipper;
use crate::types::{Day, TableName};
use crate::warehouse::Transaction;

/// A pipeline's target, as far as it is published.
pub(super) struct History {
    pub zipper: Zipper,
    /// The last day built.
    pub last: Day,
}

impl History {
    /// The history of `table`, as it was typed: a table in `database`, a full name, or a pipeline.
    pub fn find(
        pipelines: &[Pipeline],
        txn: &Transaction,
        table: &str,
        database: &str,
    ) -> Result<Self> {
        let full = TableName::parse(table, database).ok();
        let pipeline = (pipelines
            .iter()
            .find(|pipeline| Some(&pipeline.target) == full.as_ref()))
        .or_else(|| pipelines.iter().find(|pipeline| pipeline.name == table))
        .ok_or_else(|| not_a_target(pipelines, table))?;
        let Pipeline {
            name,
            target,
            day_partition,
            ..
        } = pipeline;
        let files = Target::new(pipeline, txn)?;
        let (last, recorded) = Head::newest(txn, target)?.ok_or_else(|| {
            Error::Usage(format!(
                "{target} has not been built. Build it with `lalian run {name}`, or take over the \
                 rows that it has with `lalian run {name} --adopt DAY`."
            ))
        })?;
        // A history spread over partitions is not all listed for the sake of one question.
        if day_partition.is_some() || !files.zipper.table.is_partitioned() {
            files.refuse_lost(last, recorded)?;
        }
        Ok(Self {
            zipper: files.zipper,
            last,
        })
    }
}

fn not_a_target(pipelines: &[Pipeline], table: &str) -> Error {
    let targets = pipelines.iter().map(|pipeline| &pipeline.target);
    let unqualified = table.rsplit('.').next().unwrap_or(table);
    let near = nearest(unqualified, targets.clone().map(|target| &target.table));
    let help = match targets.clone().find(|target| Some(&target.table) == near) {
        Some(near) => format!("did you mean `{near}`?"),
        None if pipelines.is_empty() => "there is no pipeline here".to_owned(),
        None => format!(
            "those are {}",
            targets
                .map(TableName::to_string)
                .collect::<Vec<_>>()
                .join(", ")
        ),
    };
    Error::Usage(format!("`{table}` is not the target of a pipeline; {help}"))
}
