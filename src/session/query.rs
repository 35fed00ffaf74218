//! From a query to its plan, and from a plan to its rows.

use std::fmt;
use std::sync::Arc;

use chrono::Utc;
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, UNNAMED_TABLE};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{displayable, execute_stream};
use futures::{StreamExt, TryStreamExt, stream};

use super::engine::{Grouping, optimizes};
use super::{Engine, Session};
use crate::error::{Error, Result};
use crate::hiveql::{PlanOptions, Planned, Query, Relation, Tables, plan_query};
use crate::types::TableName;
use crate::warehouse::scan::TableScan;
use crate::warehouse::{Partition, Table, Transaction};

/// The result of a query. Its files stay in place until it is dropped.
pub struct Rows {
    /// Hive's names for the columns, which may repeat.
    pub names: Vec<String>,
    /// The names as `hive.cli.print.header` prints them, such as `t.id`.
    pub headers: Vec<String>,
    /// The rows.
    pub batches: SendableRecordBatchStream,
}

/// What `as_of('table', 'day')` stands for.
pub trait Snapshots: Send + Sync {
    /// The rows of the zipper table `name` that were valid at the end of `day`, as it was typed.
    fn as_of(
        &self,
        session: &Session,
        transaction: &Arc<Transaction>,
        name: &TableName,
        day: &str,
    ) -> Result<LogicalPlan>;
}

impl Rows {
    /// Rows whose columns go by the names in their schema.
    pub(crate) fn new(batches: SendableRecordBatchStream) -> Self {
        let names: Vec<_> = batches
            .schema()
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .collect();
        Self {
            headers: names.clone(),
            names,
            batches,
        }
    }

    pub(crate) fn of_batch(batch: RecordBatch) -> Self {
        Self::new(Box::pin(RecordBatchStreamAdapter::new(
            batch.schema(),
            stream::iter([Ok(batch)]),
        )))
    }

    pub(super) fn of_lines(name: &str, lines: Vec<String>) -> Result<Self> {
        let lines: ArrayRef = Arc::new(StringArray::from(lines));
        Ok(Self::of_batch(RecordBatch::try_from_iter([(name, lines)])?))
    }

    pub(super) fn named(self, names: Vec<String>, headers: Vec<String>) -> Self {
        Self {
            names,
            headers,
            ..self
        }
    }

    /// Reads all the rows into memory.
    pub async fn collect(self) -> Result<Vec<RecordBatch>> {
        Ok(self.batches.try_collect().await?)
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows")
            .field("names", &self.names)
            .finish_non_exhaustive()
    }
}

impl Session {
    /// Plans `query` against the tables of `transaction`. It reads no data.
    pub(crate) fn plan(&self, transaction: &Arc<Transaction>, query: &Query) -> Result<Planned> {
        plan_query(
            query,
            &Catalog {
                session: self,
                transaction,
            },
            &self.plan_options()?,
        )
    }

    pub(crate) fn plan_options(&self) -> Result<PlanOptions> {
        Ok(PlanOptions {
            zone: self.zone()?,
            now: Utc::now(),
            database: self.database.clone(),
        })
    }

    /// The start of a plan that reads `table` as if it had only these files.
    pub(crate) fn scan(
        &self,
        table: &Arc<Table>,
        partitions: Vec<Partition>,
    ) -> Result<LogicalPlanBuilder> {
        let (strict, zone) = (self.variables.strict(), self.zone()?);
        let scan = TableScan::over(Arc::clone(table), partitions, strict, zone);
        Ok(LogicalPlanBuilder::scan(
            UNNAMED_TABLE,
            provider_as_source(Arc::new(scan)),
            None,
        )?)
    }

    /// The start of a plan that reads `batches`, on all threads if they are many.
    pub(crate) fn memory(
        &self,
        schema: SchemaRef,
        batches: Vec<RecordBatch>,
    ) -> Result<LogicalPlanBuilder> {
        let size = self.state()?.config().batch_size();
        let slices = batches.iter().flat_map(|batch| {
            (0..batch.num_rows())
                .step_by(size)
                .map(|first| batch.slice(first, size.min(batch.num_rows() - first)))
        });
        let slices: Vec<_> = slices.collect();
        let is_small = slices.iter().map(RecordBatch::num_rows).sum::<usize>() <= size;
        let mut streams = vec![Vec::new(); if is_small { 1 } else { self.engine.threads() }];
        for (slice, stream) in slices.into_iter().zip((0..streams.len()).cycle()) {
            streams[stream].push(slice);
        }
        let rows = Arc::new(MemTable::try_new(schema, streams)?);
        Ok(LogicalPlanBuilder::scan(
            UNNAMED_TABLE,
            provider_as_source(rows),
            None,
        )?)
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Whether our own rewrites are on.
    pub(crate) fn optimizes(&self) -> bool {
        optimizes(&self.variables)
    }

    /// DataFusion's state, with the present settings.
    pub(crate) fn state(&self) -> Result<SessionState> {
        self.engine.state(&self.variables, Grouping::Hashed)
    }

    /// Calls `attempt`, and again with a plan that sorts if one that hashes outgrows the memory.
    pub(crate) async fn within_memory<T, F>(&self, attempt: impl Fn(SessionState) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        match attempt(self.state()?).await {
            Err(Error::Memory(_)) => {
                attempt(self.engine.state(&self.variables, Grouping::Sorted)?).await
            }
            done => done,
        }
    }

    /// Starts `plan`, which reads from `transaction`.
    pub(crate) async fn rows(
        &self,
        transaction: Arc<Transaction>,
        plan: LogicalPlan,
    ) -> Result<Rows> {
        let plan = &plan;
        #[cfg(feature = "cluster")]
        let reading = &*transaction;
        let started = self.within_memory(|state| async move {
            let local = state.create_physical_plan(plan).await?;
            #[cfg(feature = "cluster")]
            if let Some(batches) = self.errand(reading, plan, &local, &state).rows().await? {
                return Ok((None, batches));
            }
            let mut batches = execute_stream(local, state.task_ctx())?;
            // A join has built its hash table by the time that it gives a row.
            Ok((batches.try_next().await?, batches))
        });
        let (first, rest) = started.await?;
        let schema = rest.schema();
        let batches = stream::iter(first.map(Ok)).chain(rest).inspect(move |_| {
            let _pinned = &transaction;
        });
        Ok(Rows::new(Box::pin(RecordBatchStreamAdapter::new(
            schema, batches,
        ))))
    }

    /// The operators that would run `plan`, one on each line.
    pub(crate) async fn describe(&self, plan: &LogicalPlan) -> Result<String> {
        let physical = self.state()?.create_physical_plan(plan).await?;
        Ok(displayable(physical.as_ref()).indent(false).to_string())
    }
}

/// A transaction's tables, as the planner asks for them.
struct Catalog<'a> {
    session: &'a Session,
    transaction: &'a Arc<Transaction>,
}

impl Tables for Catalog<'_> {
    fn relation(&self, name: &TableName) -> Result<Option<Relation>> {
        if let Some(table) = self.transaction.table(name) {
            let scan = TableScan::new(
                Arc::clone(self.transaction),
                table,
                self.session.variables.strict(),
                self.session.zone()?,
            );
            return Ok(Some(Relation::Table(provider_as_source(Arc::new(scan)))));
        }
        Ok(self.transaction.view(name).map(|view| Relation::View {
            sql: view.sql.clone(),
            database: view.database.clone(),
            columns: view
                .columns
                .iter()
                .map(|column| column.name.clone())
                .collect(),
        }))
    }

    fn names(&self, database: &str) -> Vec<String> {
        self.transaction.names(database)
    }

    fn as_of(&self, name: &TableName, day: &str) -> Result<LogicalPlan> {
        match &self.session.snapshots {
            Some(snapshots) => snapshots.as_of(self.session, self.transaction, name, day),
            None => Err(Error::invalid(format!(
                "`{name}` is not the target of a pipeline"
            ))),
        }
    }
}
