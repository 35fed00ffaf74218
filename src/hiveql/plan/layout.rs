//! Has `SqlToRel` lay out one SELECT: its filter, aggregation, windows and projection.
//!
//! The expressions are already typed. `SqlToRel` gets a statement in which `[n]` stands for the
//! nth of them, and an [`ExprPlanner`] answers each `[n]` with that expression.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;

use datafusion::common::{DFSchema, Result, ScalarValue, TableReference, internal_err};
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, PlannerResult};

use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource, WindowUDF,
};
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

/// The clauses of a SELECT, over the columns of its input.
pub(super) struct Clauses {
    pub distinct: bool,
    /// With distinct names.
    pub items: Vec<Expr>,
    pub filter: Option<Expr>,
    pub group: Vec<Expr>,
    pub having: Option<Expr>,
}

pub(super) fn lay_out(input: LogicalPlan, clauses: Clauses) -> Result<LogicalPlan> {
    let mut sql = String::new();
    let mut exprs = Vec::new();
    for (words, clause) in [
        (
            if clauses.distinct {
                "SELECT DISTINCT"
            } else {
                "SELECT"
            },
            clauses.items,
        ),
        ("WHERE", Vec::from_iter(clauses.filter)),
        ("GROUP BY", clauses.group),
        ("HAVING", Vec::from_iter(clauses.having)),
    ] {
        let from = if exprs.is_empty() {
            " FROM input "
        } else {
            " "
        };
        let slots: Vec<_> = (exprs.len()..exprs.len() + clause.len())
            .map(|slot| format!("[{slot}]"))
            .collect();
        if !slots.is_empty() {
            sql += &format!("{words} {}{from}", slots.join(", "));
        }
        exprs.extend(clause);
    }
    let statement = Parser::new(&GenericDialect)
        .try_with_sql(&sql)?
        .parse_statement()?;

    let mut context = PlannerContext::new();
    context.insert_cte("input", input);
    let mut options = ConfigOptions::default();
    options.sql_parser.enable_subquery_sort_elimination = false;
    let provider = Provider {
        options,
        planners: [Arc::new(Typed(exprs))],
    };
    SqlToRel::new(&provider).sql_statement_to_plan_with_context(statement, &mut context)
}

#[derive(Debug)]
struct Typed(Vec<Expr>);

impl ExprPlanner for Typed {
    fn plan_array_literal(
        &self,
        slot: Vec<Expr>,
        _: &DFSchema,
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let expr = match slot[..] {
            [Expr::Literal(ScalarValue::Int64(Some(slot)), _)] => {
                usize::try_from(slot).ok().and_then(|slot| self.0.get(slot))
            }
            _ => None,
        };
        Ok(expr.map_or(PlannerResult::Original(slot), |expr| {
            PlannerResult::Planned(expr.clone())
        }))
    }
}

/// Knows no table and no function, so none of DataFusion's can be reached by its name.
struct Provider {
    options: ConfigOptions,
    planners: [Arc<dyn ExprPlanner>; 1],
}

impl ContextProvider for Provider {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        internal_err!("{name} has been planned already")
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planners
    }

    fn options(&self) -> &ConfigOptions {
        &self.options
    }

    fn get_function_meta(&self, _: &str) -> Option<Arc<ScalarUDF>> {
        None
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, _: &str) -> Option<Arc<AggregateUDF>> {
        None
    }

    fn get_window_meta(&self, _: &str) -> Option<Arc<WindowUDF>> {
        None
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn udf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}
