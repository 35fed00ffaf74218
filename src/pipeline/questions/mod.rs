//! What people ask of a zipper table: its rows as of a day, one key's versions, and the
//! difference between two days.
//!
//! Each question is a plan over the newest history, whatever the table's layout. What a user
//! typed enters it as a constant, never as SQL, and is compared with a bare column, so that files
//! and row groups are skipped by their statistics.

mod diff;
mod history;
mod published;

use std::sync::Arc;

use datafusion::arrow::compute::{
    SortColumn, concat_batches, lexsort_to_indices, take_record_batch,
};
use datafusion::common::TableReference;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt, stream};

pub use self::history::{Span, Versions};
use self::published::History;
use super::zipper::Zipper;
use super::{Pipeline, Project};
use crate::error::{Error, Result};
use crate::session::{Rows, Session, Snapshots};
use crate::types::{Column, Day, TableName};
use crate::warehouse::Transaction;
use crate::warehouse::scan::TableScan;

/// A result of up to this many rows is put in key order. A longer one is streamed as it is read.
const SORTED_ROWS: usize = 100_000;

impl Project {
    /// The rows of the zipper table `table` that were valid at the end of `day`; without a day,
    /// its current rows. Up to 100,000 rows come in the order of their keys.
    pub async fn snapshot(&self, table: &str, day: Option<Day>) -> Result<Rows> {
        let subject = self.subject(table)?;
        subject.answer_in_key_order(subject.snapshot(day)?).await
    }

    fn subject(&self, table: &str) -> Result<Subject> {
        let session = self.session()?;
        Subject::new(self.pipelines(), &session, &session.transaction()?, table)
    }
}

/// Gives `as_of('table', 'day')` its meaning for the targets of these pipelines.
pub(super) struct AsOf(pub Arc<[Pipeline]>);

impl Snapshots for AsOf {
    fn as_of(
        &self,
        session: &Session,
        transaction: &Arc<Transaction>,
        name: &TableName,
        day: &str,
    ) -> Result<LogicalPlan> {
        let plan = || {
            let day = Day::parse(day, session.zone()?)?;
            Subject::new(&self.0, session, transaction, &name.to_string())?.snapshot(Some(day))
        };
        // Here a wrong table or day is a fault in the SQL, and gets its place.
        plan().map_err(|error| match error {
            Error::Usage(message) | Error::Data(message) => Error::invalid(message),
            other => other,
        })
    }
}

/// The published history about which a question is asked.
struct Subject {
    session: Session,
    transaction: Arc<Transaction>,
    zipper: Zipper,
    /// The last day that was built.
    last: Day,
    scan: LogicalPlanBuilder,
}

impl Subject {
    fn new(
        pipelines: &[Pipeline],
        session: &Session,
        transaction: &Arc<Transaction>,
        table: &str,
    ) -> Result<Self> {
        let History { zipper, last, .. } =
            History::find(pipelines, transaction, table, session.database())?;
        let partitions = zipper.history(transaction, last)?;
        let scan = TableScan::over(
            Arc::clone(&zipper.table),
            partitions,
            session.variables().strict(),
            session.zone()?,
        );
        let name = TableReference::bare(zipper.table.name.table.as_str());
        Ok(Self {
            scan: LogicalPlanBuilder::scan(name, provider_as_source(Arc::new(scan)), None)?,
            session: session.clone(),
            transaction: Arc::clone(transaction),
            zipper,
            last,
        })
    }

    fn versions(&self, filter: Expr) -> Result<LogicalPlanBuilder> {
        Ok(self.scan.clone().filter(filter)?)
    }

    fn snapshot(&self, day: Option<Day>) -> Result<LogicalPlan> {
        let filter = match day {
            Some(day) => self.zipper.valid_on(self.known(day)?)?,
            None => self.zipper.is_open(),
        };
        Ok(self.versions(filter)?.build()?)
    }

    /// Refuses a day for which the open rows would be a guess.
    fn known(&self, day: Day) -> Result<Day> {
        let Self { zipper, last, .. } = self;
        match day <= *last {
            true => Ok(day),
            false => Err(Error::Data(format!(
                "{} does not know {day} yet: it is built through {last}. \
                 Ask for an earlier day, or build that one with `lalian run`",
                zipper.table.name
            ))),
        }
    }

    /// The columns that describe a version, as opposed to those that name or date it.
    fn attributes(&self) -> impl Iterator<Item = (usize, &Column)> {
        let Zipper {
            table,
            key,
            start,
            end,
            day_partition,
            ..
        } = &self.zipper;
        table.all_columns().enumerate().filter(move |(_, column)| {
            let mut others = key
                .iter()
                .chain([&start.name, &end.name])
                .chain(day_partition);
            others.all(|other| *other != column.name)
        })
    }

    /// Whether `column` may be a copy of the end by which the table is laid out. Where it equals
    /// the end it says nothing about the version, and so is no change.
    fn may_copy_end(&self, column: &Column) -> bool {
        self.zipper.table.partition_columns.contains(column)
    }

    async fn answer(&self, plan: LogicalPlan) -> Result<Rows> {
        self.session.rows(Arc::clone(&self.transaction), plan).await
    }

    async fn answer_in_key_order(&self, plan: LogicalPlan) -> Result<Rows> {
        let mut batches = self.answer(plan).await?.batches;
        let schema = batches.schema();
        let (mut first, mut rows) = (Vec::new(), 0);
        while let Some(batch) = batches.try_next().await? {
            rows += batch.num_rows();
            first.push(batch);
            if rows > SORTED_ROWS {
                let all = stream::iter(first).map(Ok).chain(batches);
                return Ok(Rows::new(Box::pin(RecordBatchStreamAdapter::new(
                    schema, all,
                ))));
            }
        }
        let all = concat_batches(&schema, &first)?;
        let key = self.zipper.key.iter().map(|name| SortColumn {
            values: Arc::clone(&all[name.as_str()]),
            options: None,
        });
        let order = lexsort_to_indices(&key.collect::<Vec<_>>(), None)?;
        Ok(Rows::of_batch(take_record_batch(&all, &order)?))
    }
}
