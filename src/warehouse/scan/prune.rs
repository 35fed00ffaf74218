//! Choosing partitions by the names of their directories alone.
//!
//! A filter is evaluated once, over a batch with a row for each partition.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::common::DFSchema;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use datafusion::physical_expr::create_physical_expr;

use crate::error::{Error, Result};
use crate::types::{Column, DEFAULT_PARTITION, PartitionSpec};
use crate::warehouse::Table;
use crate::warehouse::formats::parse_values;

/// Whether the values of `columns` are all that the value of `filter` depends on.
pub(super) fn depends_only_on(filter: &Expr, columns: &[Column]) -> bool {
    let reaches_further = filter.exists(|part| {
        Ok(match part {
            Expr::Column(used) => !columns.iter().any(|column| column.name == used.name),
            Expr::ScalarSubquery(_)
            | Expr::InSubquery(_)
            | Expr::SetComparison(_)
            | Expr::Exists(_)
            | Expr::OuterReferenceColumn(..)
            | Expr::Placeholder(_) => true,
            other => other.is_volatile_node(),
        })
    });
    matches!(reaches_further, Ok(false))
}

/// A condition on `columns` alone that holds wherever `filter` does.
///
/// `dt = 1 AND a OR dt = 2 AND b` implies `dt = 1 OR dt = 2`.
pub(super) fn implied(filter: &Expr, columns: &[Column]) -> Option<Expr> {
    if depends_only_on(filter, columns) {
        return Some(filter.clone());
    }
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = filter else {
        return None;
    };
    match op {
        Operator::And => conjunction(
            [left, right]
                .iter()
                .filter_map(|side| implied(side, columns)),
        ),
        Operator::Or => Some(implied(left, columns)?.or(implied(right, columns)?)),
        _ => None,
    }
}

/// The positions of the `specs` whose partitions can hold a row that meets all of `filters`.
pub(super) fn select(
    table: &Table,
    specs: &[&PartitionSpec],
    filters: &[Expr],
    strict: bool,
) -> Result<Vec<usize>> {
    let columns = &table.partition_columns;
    let Some(filter) = conjunction(filters.iter().filter_map(|filter| implied(filter, columns)))
    else {
        return Ok((0..specs.len()).collect());
    };
    let positions: Vec<_> = (table.columns.len()..).take(columns.len()).collect();
    let schema = Arc::new(table.schema().project(&positions)?);
    let arrays = columns
        .iter()
        .map(|column| values(table, column, specs, strict));
    let batch = RecordBatch::try_new_with_options(
        Arc::clone(&schema),
        arrays.collect::<Result<_>>()?,
        &RecordBatchOptions::new().with_row_count(Some(specs.len())),
    )?;
    let filter = create_physical_expr(
        &unnormalize_col(filter),
        &DFSchema::try_from(schema)?,
        &ExecutionProps::new(),
        &PhysicalPlanningContext::default(),
    )?;
    let kept = filter.evaluate(&batch)?.into_array(specs.len())?;
    if kept.logical_null_count() == kept.len() {
        return Ok(Vec::new());
    }
    let required: Vec<_> = filters.iter().filter_map(required_column).collect();
    let has_values = |&at: &usize| {
        let mut pairs = specs[at].pairs().iter();
        pairs.all(|(column, value)| value.is_some() || !required.contains(&column.as_str()))
    };
    let kept = as_boolean_array(&kept)?.iter().enumerate();
    Ok(kept
        .filter_map(|(at, keep)| keep?.then_some(at))
        .filter(has_values)
        .collect())
}

/// The column of `column IS NOT NULL`, for which Hive leaves out the default partition even where
/// its value is text.
fn required_column(filter: &Expr) -> Option<&str> {
    match filter {
        Expr::IsNotNull(value) => Some(&value.try_as_col()?.name),
        _ => None,
    }
}

/// The value of the partition column `column` in each of `specs`.
pub(super) fn values(
    table: &Table,
    column: &Column,
    specs: &[&PartitionSpec],
    strict: bool,
) -> Result<ArrayRef> {
    // In a text column Hive shows the default partition by its name, and in any other as NULL.
    let default = column.ty.is_text().then_some(DEFAULT_PARTITION);
    let texts = specs.iter().map(|spec| spec.get(&column.name).or(default));
    let strict = strict && default.is_none();
    parse_values(&column.ty, texts, strict).map_err(|cause| {
        Error::Data(format!(
            "in the partition column `{}` of {}, {cause}; rename that partition's directory, or \
             declare the column as STRING",
            column.name, table.name
        ))
    })
}
