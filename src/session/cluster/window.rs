//! Window functions in a form that survives DataFusion's wire format.
//!
//! That format forgets that a call skips NULLs, or that the optimiser has turned it round to share
//! another's sort. A [`Forward`] function holds the first fact itself, and cannot be turned round.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::function::{
    ExpressionArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs,
};
use datafusion::logical_expr::{
    Expr, LogicalPlan, PartitionEvaluator, Signature, WindowFunctionDefinition, WindowUDF,
    WindowUDFImpl,
};
use datafusion::physical_expr::PhysicalExpr;

/// One of DataFusion's window functions, which runs in the order of its own window.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Forward {
    function: Arc<WindowUDF>,
    pub skips_nulls: bool,
}

impl Forward {
    pub fn of(function: Arc<WindowUDF>, skips_nulls: bool) -> Arc<WindowUDF> {
        Arc::new(WindowUDF::new_from_impl(Self {
            function,
            skips_nulls,
        }))
    }

    /// `query` with each of its window functions in this form.
    pub fn throughout(query: &LogicalPlan) -> Result<LogicalPlan> {
        let wrap = |mut expr: Expr| {
            if let Expr::WindowFunction(call) = &mut expr
                && let WindowFunctionDefinition::WindowUDF(function) = &mut call.fun
            {
                let skips_nulls = call.params.null_treatment == Some(NullTreatment::IgnoreNulls);
                *function = Self::of(Arc::clone(function), skips_nulls);
                return Ok(Transformed::yes(expr));
            }
            Ok(Transformed::no(expr))
        };
        let wrapped = (query.clone())
            .transform_up_with_subqueries(|node| node.map_expressions(|it| it.transform_up(wrap)));
        Ok(wrapped?.data)
    }
}

impl WindowUDFImpl for Forward {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.function.coerce_types(types)
    }

    fn expressions(&self, args: ExpressionArgs) -> Vec<Arc<dyn PhysicalExpr>> {
        self.function.expressions(args)
    }

    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        self.function.field(args)
    }

    fn sort_options(&self) -> Option<SortOptions> {
        self.function.sort_options()
    }

    fn partition_evaluator(
        &self,
        args: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        let (exprs, fields) = (args.input_exprs(), args.input_fields());
        let args = PartitionEvaluatorArgs::new(exprs, fields, false, self.skips_nulls);
        self.function.partition_evaluator_factory(args)
    }
}
