//! Runs LAG, LEAD, ranks and running aggregates over whole batches, and without a global sort.
//!
//! ```text
//! before: BoundedWindowAggExec         after: NeighbourExec
//!           SortExec(key, order)                ProjectionExec(arguments)
//!             RepartitionExec(key)
//! ```
//!
//! DataFusion's operator pays for each key, and a key here has about four rows. Ours has two ways:
//! [`sweep`] where the order is that of a table's partitions, and otherwise [`buckets`].

mod buckets;
mod exec;
mod fold;
#[cfg(feature = "cluster")]
mod shipping;
mod sweep;
mod values;

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::DFSchemaRef;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    Expr, ExprSchemable, Extension, LogicalPlan, Projection, UserDefinedLogicalNode,
    UserDefinedLogicalNodeCore, Window,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};

pub use self::exec::NeighbourExec;
use self::fold::Fold;
use super::Shift;
use super::keys::is_plain;

/// A window, in terms of the positions of its input's columns.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Spec {
    /// How many of the input's columns are passed on.
    width: usize,
    key: Vec<usize>,
    order: Vec<(usize, SortOptions)>,
    calls: Vec<Call>,
    /// The columns that are passed on, and then one for each call.
    schema: SchemaRef,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Call {
    RowNumber,
    Rank,
    DenseRank,
    Shift(usize, Shift),
    Fold(usize, Fold),
}

impl Spec {
    fn keys(&self, batch: &RecordBatch) -> Vec<ArrayRef> {
        self.key
            .iter()
            .map(|column| Arc::clone(batch.column(*column)))
            .collect()
    }

    /// The output for `input`, given the values of the calls.
    fn output(&self, input: &RecordBatch, values: Vec<ArrayRef>) -> Result<RecordBatch> {
        let columns = input.columns()[..self.width].iter().cloned().chain(values);
        Ok(RecordBatch::try_new(
            Arc::clone(&self.schema),
            columns.collect(),
        )?)
    }
}

/// Plans as DataFusion does, but for the windows that we have an operator for.
#[derive(Debug, Clone, Copy)]
pub(super) struct WindowPlanner {
    /// Whether streams may run in different processes.
    pub apart: bool,
}

#[async_trait]
impl QueryPlanner for WindowPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = plan.clone().transform_up_with_subqueries(|step| {
            let LogicalPlan::Window(window) = &step else {
                return Ok(Transformed::no(step));
            };
            Ok(match Neighbours::of(window)? {
                Some(node) => Transformed::yes(LogicalPlan::Extension(Extension {
                    node: Arc::new(node),
                })),
                None => Transformed::no(step),
            })
        });
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(*self)]);
        planner.create_physical_plan(&plan?.data, session).await
    }
}

#[async_trait]
impl ExtensionPlanner for WindowPlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let Some(node) = node.as_any().downcast_ref::<Neighbours>() else {
            return Ok(None);
        };
        Ok(Some(Arc::new(NeighbourExec::plan(
            node.spec.clone(),
            &inputs[0],
            session.config(),
            self.apart,
        )?)))
    }
}

/// A window on its way to the physical planner.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Neighbours {
    input: LogicalPlan,
    spec: Spec,
    schema: DFSchemaRef,
}

impl Neighbours {
    fn of(window: &Window) -> Result<Option<Self>> {
        let schema = window.input.schema();
        let width = schema.fields().len();
        let mut columns: Vec<_> = schema.columns().into_iter().map(Expr::Column).collect();
        let mut position = |expr: &Expr| {
            columns
                .iter()
                .position(|known| known == expr)
                .unwrap_or_else(|| {
                    columns.push(expr.clone());
                    columns.len() - 1
                })
        };

        let (mut calls, mut frames) = (Vec::new(), Vec::new());
        for (expr, field) in window
            .window_expr
            .iter()
            .zip(&window.schema.fields()[width..])
        {
            let Expr::WindowFunction(function) = expr.clone().unalias_nested().data else {
                return Ok(None);
            };
            calls.push(match (function.fun.name(), Shift::of(&function)) {
                ("row_number", _) => Call::RowNumber,
                ("rank", _) => Call::Rank,
                ("dense_rank", _) => Call::DenseRank,
                (_, Some(Shift { rows, default })) => {
                    let default = default.cast_to(field.data_type())?;
                    Call::Shift(position(&function.params.args[0]), Shift { rows, default })
                }
                _ => match Fold::of(&function, field.data_type()) {
                    Some(fold) => Call::Fold(position(&function.params.args[0]), fold),
                    None => return Ok(None),
                },
            });
            frames.push((function.params.partition_by, function.params.order_by));
        }
        frames.dedup();
        let [(key, order)] = frames.as_slice() else {
            return Ok(None);
        };
        if key.is_empty()
            || !key
                .iter()
                .all(|part| part.get_type(schema).is_ok_and(|ty| is_plain(&ty)))
        {
            return Ok(None);
        }
        let key = key.iter().map(&mut position).collect();
        let order = order
            .iter()
            .map(|sort| {
                (
                    position(&sort.expr),
                    SortOptions::new(!sort.asc, sort.nulls_first),
                )
            })
            .collect();
        let named = columns.into_iter().enumerate().map(|(at, expr)| {
            if at < width {
                expr
            } else {
                expr.alias(format!("Window {at}"))
            }
        });
        Ok(Some(Self {
            input: LogicalPlan::Projection(Projection::try_new(
                named.collect(),
                Arc::clone(&window.input),
            )?),
            spec: Spec {
                width,
                key,
                order,
                calls,
                schema: Arc::clone(window.schema.inner()),
            },
            schema: Arc::clone(&window.schema),
        }))
    }
}

impl PartialOrd for Neighbours {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for Neighbours {
    fn name(&self) -> &str {
        "Neighbours"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Neighbours: {:?}", self.spec.calls)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self {
            input: inputs.swap_remove(0),
            ..self.clone()
        })
    }
}
