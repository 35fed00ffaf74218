//! Reading a table: which partitions a query needs, and the operator that reads their files.
//!
//! [`TableScan`] prunes partitions before any is listed and pins the files of the rest in a
//! [`ScanExec`], so a plan reads the same files however long it runs.

mod exec;
mod prune;
mod read;
#[cfg(feature = "cluster")]
mod share;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, Result as DataFusionResult};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

pub use self::exec::ScanExec;
use self::read::Reading;
#[cfg(feature = "cluster")]
pub use self::share::Share;
use super::{Partition, Table, Transaction};
use crate::error::Result;
use crate::types::Zone;

/// A table as a query sees it.
#[derive(Debug, Clone)]
pub struct TableScan {
    table: Arc<Table>,
    schema: SchemaRef,
    source: Source,
    strict: bool,
    zone: Zone,
}

#[derive(Debug, Clone)]
enum Source {
    Transaction(Arc<Transaction>),
    Fixed(Arc<[Partition]>),
}

impl TableScan {
    /// The table as `transaction` has it when the physical plan is made.
    pub fn new(transaction: Arc<Transaction>, table: Arc<Table>, strict: bool, zone: Zone) -> Self {
        Self::of(table, Source::Transaction(transaction), strict, zone)
    }

    /// The table as if it had only these files.
    pub fn over(table: Arc<Table>, partitions: Vec<Partition>, strict: bool, zone: Zone) -> Self {
        Self::of(table, Source::Fixed(partitions.into()), strict, zone)
    }

    fn of(table: Arc<Table>, source: Source, strict: bool, zone: Zone) -> Self {
        Self {
            schema: table.schema(),
            table,
            source,
            strict,
            zone,
        }
    }

    /// The table that is read.
    pub fn table(&self) -> &Arc<Table> {
        &self.table
    }

    /// The partitions, in order, that can hold a row which meets all of `filters`.
    pub async fn partitions(&self, filters: &[Expr]) -> Result<Vec<Partition>> {
        match &self.source {
            Source::Fixed(all) => {
                let specs: Vec<_> = all.iter().map(|partition| &partition.spec).collect();
                let kept = prune::select(&self.table, &specs, filters, self.strict)?;
                Ok(kept.into_iter().map(|at| all[at].clone()).collect())
            }
            Source::Transaction(transaction) => {
                let all = transaction.partition_specs(&self.table)?;
                let specs: Vec<_> = all.iter().collect();
                let kept = prune::select(&self.table, &specs, filters, self.strict)?;
                let wanted: Vec<_> = kept.iter().map(|&at| specs[at]).collect();
                transaction.list_ahead(&self.table, &wanted)?;
                let list = |at: usize| {
                    Ok(Partition {
                        files: transaction.files(&self.table, &all[at])?,
                        spec: all[at].clone(),
                    })
                };
                kept.into_iter().map(list).collect()
            }
        }
    }

    /// Whether the choice of partitions settles `filter`.
    fn prunes_exactly(&self, filter: &Expr) -> bool {
        prune::depends_only_on(filter, &self.table.partition_columns)
    }

    /// Whether `filter` is left to the reader of the files.
    fn reader_applies(&self, filter: &Expr) -> bool {
        self.table.format.applies_predicates()
            && !self.prunes_exactly(filter)
            && prune::depends_only_on(filter, &self.table.columns)
    }
}

#[async_trait]
impl TableProvider for TableScan {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| {
            if self.prunes_exactly(filter) || self.reader_applies(filter) {
                TableProviderFilterPushDown::Exact
            } else if prune::implied(filter, &self.table.partition_columns).is_some() {
                TableProviderFilterPushDown::Inexact
            } else {
                TableProviderFilterPushDown::Unsupported
            }
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let for_reader = filters.iter().filter(|filter| self.reader_applies(filter));
        let predicate = match conjunction(for_reader.cloned().map(unnormalize_col)) {
            Some(filter) => {
                let schema = DFSchema::try_from(self.table.data_schema())?;
                Some(state.create_physical_expr(filter, &schema)?)
            }
            None => None,
        };
        let every_column = || (0..self.schema.fields().len()).collect();
        let reading = Reading::new(
            Arc::clone(&self.table),
            projection.cloned().unwrap_or_else(every_column),
            predicate,
            self.strict,
            self.zone,
            state.config().batch_size(),
        )?;
        let partitions = self.partitions(filters).await?;
        let threads = state.config().target_partitions();
        Ok(Arc::new(ScanExec::new(reading, partitions, limit, threads)))
    }
}
