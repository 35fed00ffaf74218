//! UNION, INTERSECT, EXCEPT and VALUES: rows from several places, matched by position.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{DFSchema, TableReference};
use datafusion::functions_window::row_number::row_number;
use datafusion::logical_expr::{
    Expr, ExprFunctionExt, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Union, Values,
};

use super::Planner;
use super::declared;
use super::expr::Clause;
use super::scope::{Input, Output, columns, named};
use crate::error::{Error, Result};
use crate::functions::{common_type, convert, union_type};
use crate::hiveql::syntax::{self, Block, SetOperator};
use crate::types::type_name;

impl Planner<'_> {
    pub(super) fn set_operation(
        &mut self,
        operator: SetOperator,
        all: bool,
        branches: &[Block],
    ) -> Result<Output> {
        let outputs = branches
            .iter()
            .map(|branch| self.block(branch))
            .collect::<Result<Vec<_>>>()?;
        let mut labels = outputs[0].labels.clone();
        let mut types = vec![DataType::Null; labels.len()];
        for (output, branch) in outputs.iter().zip(branches) {
            let fields = output.plan.schema().fields();
            if fields.len() != labels.len() {
                let message = format!(
                    "this branch has {} columns, but the first has {}",
                    fields.len(),
                    labels.len()
                );
                return Err(Error::invalid(message).at(branch.place.clone()));
            }
            for (index, (ty, field)) in types.iter_mut().zip(fields).enumerate() {
                let (label, own) = (&mut labels[index], output.labels[index].declared.clone());
                if ty.is_null() {
                    label.declared = own;
                } else if !field.data_type().is_null() {
                    label.declared = declared::of_union(label.declared.take(), own);
                }
                *ty = union_type(ty, field.data_type()).ok_or_else(|| {
                    let (name, here, before) = (
                        &labels[index].name,
                        type_name(field.data_type()),
                        type_name(ty),
                    );
                    Error::invalid(format!(
                        "column {}, `{name}`, is {here} in this branch but {before} before it",
                        index + 1
                    ))
                    .help("cast one to the type of the other")
                    .at(branch.item_place(index))
                })?;
            }
        }

        let mut plans = Vec::new();
        for output in outputs {
            let exprs = (columns(&output.plan).into_iter().zip(&types))
                .map(|(column, ty)| self.widen(column, ty, output.plan.schema()))
                .collect::<Result<_>>()?;
            let exprs = named(exprs, labels.iter().map(|label| label.name.as_str()));
            plans.push(reproject(output.plan, exprs)?);
        }
        let plan = match operator {
            SetOperator::Union => {
                let union = LogicalPlan::Union(Union::try_new_with_loose_types(
                    plans.into_iter().map(Arc::new).collect(),
                )?);
                if all {
                    union
                } else {
                    LogicalPlanBuilder::from(union).distinct()?.build()?
                }
            }
            _ => {
                let first = plans.remove(0);
                plans
                    .into_iter()
                    .try_fold(first, |left, right| compare(operator, all, left, right))?
            }
        };
        for label in &mut labels {
            label.header = format!("_u1.{}", label.name);
        }
        Ok(Output { plan, labels })
    }

    pub(super) fn values(&mut self, rows: &[Vec<syntax::Expr>]) -> Result<Output> {
        let scope = Input::one_row()?.scope;
        let mut types = vec![DataType::Null; rows[0].len()];
        let mut values = Vec::new();
        for row in rows {
            if row.len() != types.len() {
                let message = format!(
                    "this row has {} values, but the first has {}",
                    row.len(),
                    types.len()
                );
                return Err(Error::invalid(message).at(row[0].place.clone()));
            }
            let bound = self.binder(&scope, Clause::Values).bind_all(row)?;
            for ((ty, value), written) in types.iter_mut().zip(&bound).zip(row) {
                let own = value.get_type(&scope.schema)?;
                *ty = common_type(ty, &own).ok_or_else(|| {
                    Error::invalid(format!(
                        "this is {}, but the values above it are {}",
                        type_name(&own),
                        type_name(ty)
                    ))
                    .at(written.place.clone())
                })?;
            }
            values.push(bound);
        }
        let values = (values.into_iter())
            .map(|row| {
                row.into_iter()
                    .zip(&types)
                    .map(|(value, ty)| self.widen(value, ty, &scope.schema))
                    .collect()
            })
            .collect::<Result<_>>()?;
        let fields = types
            .into_iter()
            .enumerate()
            .map(|(index, ty)| Field::new(format!("col{}", index + 1), ty, true));
        let schema = Arc::new(DFSchema::try_from(Schema::new(fields.collect::<Vec<_>>()))?);
        Ok(Output::new(LogicalPlan::Values(Values { schema, values })))
    }

    fn widen(&self, value: Expr, ty: &DataType, schema: &DFSchema) -> Result<Expr> {
        let from = value.get_type(schema)?;
        convert(value, &from, ty, self.env.zone)
    }
}

/// Projects `exprs`, one for each column of `plan`, with no further node if none is needed.
fn reproject(plan: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    let own = columns(&plan);
    if exprs == own {
        return Ok(plan);
    }
    let only_renames = exprs
        .iter()
        .zip(&own)
        .all(|(expr, column)| expr.clone().unalias() == *column);
    let builder = match plan {
        LogicalPlan::Projection(projection) if only_renames => {
            let names: Vec<_> = exprs.iter().map(|expr| expr.qualified_name().1).collect();
            let exprs = named(
                projection.expr.into_iter().map(Expr::unalias).collect(),
                names.iter().map(String::as_str),
            );
            LogicalPlanBuilder::from(projection.input).project(exprs)
        }
        plan => LogicalPlanBuilder::from(plan).project(exprs),
    };
    Ok(builder?.build()?)
}

/// INTERSECT or EXCEPT. DataFusion's ALL forms do not count copies, so each copy of a row gets its
/// number, and the numbered rows are compared.
fn compare(
    operator: SetOperator,
    all: bool,
    left: LogicalPlan,
    right: LogicalPlan,
) -> Result<LogicalPlan> {
    let width = left.schema().fields().len();
    let side = |plan: LogicalPlan, alias: &str| {
        let number = row_number()
            .partition_by(columns(&plan))
            .build()?
            .alias("copy number");
        let builder = LogicalPlanBuilder::from(plan);
        if all {
            builder.window([number])?
        } else {
            builder
        }
        .alias(TableReference::bare(alias))?
        .build()
    };
    let (left, right) = (side(left, "kept")?, side(right, "compared")?);
    let plan = match operator {
        SetOperator::Intersect => LogicalPlanBuilder::intersect(left, right, all)?,
        _ => LogicalPlanBuilder::except(left, right, all)?,
    };
    let kept = columns(&plan).into_iter().take(width);
    Ok(LogicalPlanBuilder::from(plan).project(kept)?.build()?)
}
