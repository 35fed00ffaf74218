//! Binds calls and operators: checks that each stands where it may, and has its builder type it.

use std::mem;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::functions_aggregate::grouping::grouping_udaf;
use datafusion::logical_expr::Expr;

use super::Planner;
use super::expr::{Binder, Clause};
use crate::error::{Error, Result};
use crate::functions::{self, Over, Rows};
use crate::hiveql::limits::EXPRESSION_PARTS;
use crate::hiveql::syntax::{self, Call, Kind, Window};

impl Planner<'_> {
    /// A scalar function or an operator.
    pub(super) fn apply(&self, name: &str, args: Vec<Expr>, schema: &DFSchema) -> Result<Expr> {
        functions::call(name, args, schema, &self.env)
    }
}

pub(super) fn is_table_function(expr: &syntax::Expr) -> bool {
    matches!(&expr.kind, Kind::Call(call)
        if functions::describe(&call.name.text).is_ok_and(|function| function.kind == functions::Kind::Table))
}

impl Binder<'_, '_> {
    pub fn apply(&self, name: &str, args: Vec<Expr>) -> Result<Expr> {
        self.planner.apply(name, args, &self.scope.schema)
    }

    pub fn call(&mut self, call: &Call) -> Result<Expr> {
        let name = call.name.text.as_str();
        let expr = match (name, &call.over) {
            (_, Some(window)) => self.window_call(call, window)?,
            ("grouping", _) => self.aggregate(call, Self::grouping)?,
            ("in", _) if call.args.len() > 1 && call.args[0].members().len() > 1 => {
                self.tuple_in(&call.args[0], &call.args[1..])?
            }
            ("and" | "or", _) if call.args.len() > 2 => self
                .bind_all(&call.args)
                .and_then(|terms| self.balanced(name, terms))?,
            (syntax::Expr::TUPLE, _) => self
                .bind_all(&call.args)
                .and_then(|args| self.apply("struct", args))?,
            _ if call.distinct || kind(name)? == functions::Kind::Aggregate => {
                self.aggregate(call, |this, args| {
                    functions::aggregate(
                        name,
                        args,
                        call.distinct,
                        &this.scope.schema,
                        &this.planner.env,
                    )
                })?
            }
            _ => {
                let mut args = self.arguments(call)?;
                self.mind_lengths(call, &mut args)?;
                self.apply(name, args)?
            }
        };
        EXPRESSION_PARTS.check(parts(&expr))?;
        Ok(expr)
    }

    /// `f(*)` takes every column, except that `count(*)` takes none.
    fn arguments(&mut self, call: &Call) -> Result<Vec<Expr>> {
        if !call.star || call.name.text == "count" {
            if call.name.text == "count" && !call.star && call.args.is_empty() {
                return Err(Error::invalid("`count` needs an argument").help("write count(*)"));
            }
            return self.bind_all(&call.args);
        }
        let columns = self.scope.of(None);
        Ok(columns
            .map(|column| self.column(column.expr.clone(), &column.name, &call.name.place))
            .collect())
    }

    fn aggregate(
        &mut self,
        call: &Call,
        build: impl FnOnce(&mut Self, Vec<Expr>) -> Result<Expr>,
    ) -> Result<Expr> {
        if !matches!(
            self.clause,
            Clause::Select | Clause::Having | Clause::OrderBy
        ) {
            let error = self
                .clause
                .refuse(&format!("the aggregate `{}`", call.name));
            return Err(if self.clause == Clause::Where {
                error.help("use HAVING")
            } else {
                error
            });
        }
        let (clause, seen) = (
            mem::replace(&mut self.clause, Clause::Aggregate),
            self.ungrouped.len(),
        );
        let args = self.arguments(call)?;
        self.clause = clause;
        self.ungrouped.truncate(seen);
        self.aggregates = true;
        let aggregate = build(self, args)?;
        if self.input_order.is_empty()
            || !matches!(call.name.text.as_str(), "collect_list" | "collect_set")
        {
            return Ok(aggregate);
        }
        self.uses_input_order = true;
        let ordered = aggregate.transform(|mut node| {
            if let Expr::AggregateFunction(function) = &mut node {
                function.params.order_by = self.input_order.to_vec();
            }
            Ok(Transformed::yes(node))
        })?;
        Ok(ordered.data)
    }

    /// A bit for each of `keys`, the first highest, which is set where the row sums over that key.
    pub fn grouping(&mut self, keys: Vec<Expr>) -> Result<Expr> {
        if !self.has_sets {
            return Err(Error::invalid(
                "grouping() and grouping__id need ROLLUP, CUBE or GROUPING SETS",
            ));
        }
        if keys.is_empty() || !keys.iter().all(|key| self.keys.contains(key)) {
            return Err(Error::invalid("`grouping` takes keys of GROUP BY"));
        }
        Ok(grouping_udaf().call(keys))
    }

    fn window_call(&mut self, call: &Call, window: &Window) -> Result<Expr> {
        kind(&call.name.text)?;
        if !matches!(self.clause, Clause::Select | Clause::OrderBy) {
            return Err(self
                .clause
                .refuse("a window function")
                .help("compute it in a subquery"));
        }
        if mem::replace(&mut self.in_window, true) {
            return Err(
                Error::invalid("a window function cannot be used within another")
                    .help("compute it in a subquery"),
            );
        }
        let window = self.resolve(window)?;
        let args = self.arguments(call)?;
        let (partition, order) = (
            self.bind_all(&window.partition)?,
            self.sort_keys(&window.order)?,
        );
        self.in_window = false;
        let over = Over {
            partition,
            order,
            frame: window.frame,
            distinct: call.distinct,
        };
        functions::window(
            &call.name.text,
            args,
            over,
            &self.scope.schema,
            &self.planner.env,
        )
    }

    /// Fills in what `window` leaves out from the named windows that it builds on.
    fn resolve(&self, window: &Window) -> Result<Window> {
        let mut window = window.clone();
        for _ in 0..=self.windows.len() {
            let Some(name) = window.base.take() else {
                return Ok(window);
            };
            let Some((_, base)) = self
                .windows
                .iter()
                .find(|(defined, _)| defined.text == name.text)
            else {
                let known = self.windows.iter().map(|(defined, _)| &defined.text);
                return Err(Error::invalid(format!("there is no window `{name}`"))
                    .suggest(&name.text, known)
                    .at(name.place));
            };
            if window.partition.is_empty() {
                window.partition.clone_from(&base.partition);
            }
            if window.order.is_empty() {
                window.order.clone_from(&base.order);
            }
            window.frame = window.frame.or_else(|| base.frame.clone());
            window.base.clone_from(&base.base);
        }
        Err(Error::invalid("this window is defined in terms of itself"))
    }

    /// `(a, b) IN ((1, 2), ..)`, in which a NULL equals a NULL.
    fn tuple_in(&mut self, value: &syntax::Expr, list: &[syntax::Expr]) -> Result<Expr> {
        let values = self.bind_all(value.members())?;
        let mut choices = Vec::new();
        for tuple in list {
            if tuple.members().len() != values.len() {
                return Err(
                    Error::invalid(format!("expected {} values here", values.len()))
                        .at(tuple.place.clone()),
                );
            }
            let pairs = values.iter().cloned().zip(self.bind_all(tuple.members())?);
            let tests = pairs.map(|(value, member)| self.apply("<=>", vec![value, member]));
            choices.push(self.balanced("and", tests.collect::<Result<_>>()?)?);
        }
        self.balanced("or", choices)
    }

    /// Joins `terms` in a tree that is only as deep as the logarithm of their number.
    fn balanced(&self, operator: &str, mut terms: Vec<Expr>) -> Result<Expr> {
        if terms.len() == 1 {
            return Ok(terms.remove(0));
        }
        let rest = terms.split_off(terms.len().div_ceil(2));
        self.apply(
            operator,
            vec![
                self.balanced(operator, terms)?,
                self.balanced(operator, rest)?,
            ],
        )
    }

    /// The lists that a table function makes, with Hive's names for their columns.
    pub fn table_function(&mut self, expr: &syntax::Expr) -> Result<Rows> {
        let Kind::Call(call) = &expr.kind else {
            return Err(Error::invalid(
                "expected a table function, such as explode(..)",
            ));
        };
        let rows = kind(&call.name.text)
            .and_then(|_| self.arguments(call))
            .and_then(|args| {
                functions::table_function(
                    &call.name.text,
                    args,
                    &self.scope.schema,
                    &self.planner.env,
                )
            });
        rows.map_err(|error| error.at(call.name.place.clone()))
    }
}

fn kind(name: &str) -> Result<functions::Kind> {
    if matches!(name, "reflect" | "reflect2" | "java_method") {
        return Err(Error::unsupported(format_args!(
            "`{name}`, which calls Java code,"
        )));
    }
    Ok(functions::describe(name)?.kind)
}

/// The size of `expr` as DataFusion's planning feels it. That can double with each level of nesting:
/// a builder may repeat an argument, and the WHENs and THENs of a CASE are typed twice.
fn parts(expr: &Expr) -> usize {
    if let Expr::Case(case) = expr {
        let branches = case
            .when_then_expr
            .iter()
            .map(|(when, then)| parts(when) + parts(then));
        let others = case
            .expr
            .iter()
            .chain(&case.else_expr)
            .map(|other| parts(other));
        return 2 * branches.sum::<usize>() + others.sum::<usize>();
    }
    let mut count = 1;
    // The closure never fails.
    let _ = expr.apply_children(|child| {
        count += parts(child);
        Ok(TreeNodeRecursion::Continue)
    });
    count
}
