//! Computes an argument once although a builder mentions it several times.
//!
//! `nvl(a, b)` is built as `CASE WHEN a IS NOT NULL THEN a ELSE b END`. That is wrong if `a` is
//! random, and doubles in size with each level if `a` is another `nvl`. In those cases the CASE
//! is built over stand-in columns and runs inside a kernel, whose arguments are computed once.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, ExprSchemable, expr_vec_fmt, ident};
use datafusion::physical_expr::create_physical_expr;

use super::{Call, kernel};
use crate::error::Result;

/// The most operators and operands in an expression that is simply repeated.
const MOST_NODES: usize = 64;

/// What `build` makes of `call`, given that it repeats the first `repeated` arguments.
pub(super) fn once(call: &Call, repeated: usize, build: fn(&Call) -> Result<Expr>) -> Result<Expr> {
    if call.args[..repeated].iter().all(can_be_repeated) {
        return build(call);
    }
    let (mut stand_ins, mut fields, mut args) = (call.args.clone(), Vec::new(), Vec::new());
    for (arg, ty) in stand_ins.iter_mut().zip(&call.types) {
        if arg.as_literal().is_none() {
            let name = format!("${}", fields.len());
            args.push(std::mem::replace(arg, ident(&name)));
            fields.push(Field::new(name, ty.clone(), true));
        }
    }
    let layout = Arc::new(Schema::new(fields));
    let schema = DFSchema::try_from(Arc::clone(&layout))?;
    let name = format!("{}[{}]", call.name, expr_vec_fmt!(stand_ins));
    let body = super::call(call.name, stand_ins, &schema, call.env)?;
    let ty = body.get_type(&schema)?;
    let context = PhysicalPlanningContext::default();
    let body = create_physical_expr(&body, &schema, &ExecutionProps::new(), &context)?;
    Ok(kernel(name, ty, args, move |arrays| {
        let batch = RecordBatch::try_new(Arc::clone(&layout), arrays.to_vec())?;
        Ok(body.evaluate(&batch)?.into_array(batch.num_rows())?)
    }))
}

fn can_be_repeated(expr: &Expr) -> bool {
    let mut nodes = 0;
    let obstacle = expr.exists(|node| {
        nodes += 1;
        Ok(nodes > MOST_NODES || node.is_volatile_node())
    });
    matches!(obstacle, Ok(false))
}
