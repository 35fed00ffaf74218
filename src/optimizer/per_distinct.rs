//! Evaluates a function of one column once for each distinct value in a batch.
//!
//! ```text
//! before: date_add(from_unixtime(unix_timestamp(dt, 'yyyyMMdd')), -1)
//! after:  per_distinct(dt, date_add(from_unixtime(unix_timestamp(dt, 'yyyyMMdd')), -1))
//! ```
//!
//! A hundred days stand behind millions of rows. A batch whose values hardly repeat is evaluated as usual.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{FieldRef, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};

use super::keys::{distinct, is_plain};
#[cfg(feature = "cluster")]
use crate::types::Parcel;

/// How many rows of a batch tell whether its values repeat.
const SAMPLE: usize = 512;

#[derive(Debug)]
pub(super) struct PerDistinctRule;

impl PhysicalOptimizerRule for PerDistinctRule {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(|plan| {
            if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
                let input = projection.input();
                let wrapped = |item: &ProjectionExpr| {
                    Ok(ProjectionExpr::new(
                        wrap(&item.expr, &input.schema())?,
                        item.alias.clone(),
                    ))
                };
                let items = projection
                    .expr()
                    .iter()
                    .map(wrapped)
                    .collect::<Result<Vec<_>>>()?;
                if items != projection.expr() {
                    return Ok(Transformed::yes(Arc::new(ProjectionExec::try_new(
                        items,
                        Arc::clone(input),
                    )?) as _));
                }
            } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
                let predicate = wrap(filter.predicate(), &filter.input().schema())?;
                if predicate != Arc::clone(filter.predicate()) {
                    return Ok(Transformed::yes(Arc::new(
                        FilterExecBuilder::from(filter)
                            .with_predicate(predicate)
                            .build()?,
                    ) as _));
                }
            }
            Ok(Transformed::no(plan))
        })
        .data()
    }

    fn name(&self) -> &str {
        "PerDistinct"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Wraps each largest part of `expr` that calls a function and depends on one column alone.
fn wrap(expr: &Arc<dyn PhysicalExpr>, schema: &Schema) -> Result<Arc<dyn PhysicalExpr>> {
    let wrapped = Arc::clone(expr)
        .transform_down(|expr| {
            let Ok([column]) = <[Column; 1]>::try_from(Vec::from_iter(collect_columns(&expr)))
            else {
                return Ok(Transformed::no(expr));
            };
            let field = schema.field(column.index());
            let calls =
                expr.exists(|part| Ok(part.downcast_ref::<ScalarFunctionExpr>().is_some()))?;
            if !calls || is_volatile(&expr) || !is_plain(field.data_type()) {
                return Ok(Transformed::no(expr));
            }
            let result = expr.return_field(schema)?;
            let body = expr.transform_up(|part| match part.downcast_ref::<Column>() {
                Some(column) => Ok(Transformed::yes(
                    Arc::new(Column::new(column.name(), 0)) as _
                )),
                None => Ok(Transformed::no(part)),
            });
            let schema = Arc::new(Schema::new(vec![field.clone().with_nullable(true)]));
            let wrapped = PerDistinct {
                column: Arc::new(column),
                body: body?.data,
                schema,
                result,
            };
            Ok(Transformed::new(
                Arc::new(wrapped) as _,
                true,
                TreeNodeRecursion::Jump,
            ))
        })
        .data()?;
    // A CASE tells from the parts of its branches that it is never NULL, and cannot see into ours.
    Ok(if wrapped.nullable(schema)? == expr.nullable(schema)? {
        wrapped
    } else {
        Arc::clone(expr)
    })
}

/// An expression over one column, which is evaluated once for each of its values.
#[derive(Debug, Clone, Eq)]
pub struct PerDistinct {
    column: Arc<dyn PhysicalExpr>,
    /// The expression, over a batch that has only the column.
    body: Arc<dyn PhysicalExpr>,
    schema: SchemaRef,
    result: FieldRef,
}

impl PerDistinct {
    fn apply(&self, values: ArrayRef) -> Result<ArrayRef> {
        let rows = values.len();
        self.body
            .evaluate(&RecordBatch::try_new(
                Arc::clone(&self.schema),
                vec![values],
            )?)?
            .into_array(rows)
    }
}

#[cfg(feature = "cluster")]
impl PerDistinct {
    /// All but its column.
    pub fn pack(&self) -> crate::Result<Parcel> {
        let fields = [&self.schema.fields()[0], &self.result].map(Arc::clone);
        let body = vec![Arc::clone(&self.body)];
        Parcel::new(&(), Arc::new(Schema::new(fields)), body)
    }

    /// The expression that was [packed](Self::pack), over the one column in `inputs`.
    pub fn unpack(parcel: &Parcel, inputs: &[Arc<dyn PhysicalExpr>]) -> crate::Result<Self> {
        match (inputs, &parcel.exprs[..], &parcel.schema.fields()[..]) {
            ([column], [body], [field, result]) => Ok(Self {
                column: Arc::clone(column),
                body: Arc::clone(body),
                schema: Arc::new(Schema::new([Arc::clone(field)])),
                result: Arc::clone(result),
            }),
            _ => Err(Parcel::damaged("per_distinct lacks a part")),
        }
    }
}

impl PhysicalExpr for PerDistinct {
    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let values = self.column.evaluate(batch)?.into_array(batch.num_rows())?;
        let sample = SAMPLE.min(values.len());
        if distinct(&values.slice(0, sample))?.0.len() * 4 > sample * 3 {
            return self.apply(values).map(ColumnarValue::Array);
        }
        let (values, numbers) = distinct(&values)?;
        let results = self.apply(values)?;
        Ok(ColumnarValue::Array(take(
            &results,
            &UInt32Array::from(numbers),
            None,
        )?))
    }

    fn return_field(&self, _: &Schema) -> Result<FieldRef> {
        Ok(Arc::clone(&self.result))
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        vec![&self.column]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        Ok(Arc::new(Self {
            column: Arc::clone(&children[0]),
            ..Self::clone(&self)
        }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.body.fmt_sql(f)
    }
}

impl PartialEq for PerDistinct {
    fn eq(&self, other: &Self) -> bool {
        (&self.column, &self.body) == (&other.column, &other.body)
    }
}

impl Hash for PerDistinct {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.column, &self.body).hash(state);
    }
}

impl fmt::Display for PerDistinct {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "per_distinct({}, {})", self.column, self.body)
    }
}
