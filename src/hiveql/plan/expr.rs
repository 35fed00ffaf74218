//! Turns a written expression into a typed one: its names and its literals.
//!
//! Operands are bound before their operator, so each builder sees finished expressions, and an
//! error is placed at the innermost node that fails.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, ExprSchemable, SortExpr, lit};

use super::Planner;
use super::apart::join_keys_apart;
use super::scope::Scope;
use super::subquery::{from_outside, mind_nulls};
use crate::error::{Error, Place, Result};
use crate::functions;
use crate::hiveql::Name;
use crate::hiveql::syntax::{self, Kind, OrderKey, Window};
use crate::types::HiveType;

/// Where an expression stands, which decides what it may hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Clause {
    Values,
    Lateral,
    On,
    Where,
    GroupBy,
    Select,
    Having,
    OrderBy,
    /// The arguments of an aggregate.
    Aggregate,
}

impl Clause {
    pub fn refuse(self, what: &str) -> Error {
        let clause = match self {
            Self::Values => "VALUES",
            Self::Lateral => "a table function",
            Self::On => "ON",
            Self::Where => "WHERE",
            Self::GroupBy => "GROUP BY",
            Self::Select => "SELECT",
            Self::Having => "HAVING",
            Self::OrderBy => "ORDER BY",
            Self::Aggregate => "an aggregate",
        };
        Error::invalid(format!("{what} cannot be used in {clause}"))
    }
}

/// Binds the expressions of one SELECT, clause after clause.
pub(super) struct Binder<'b, 'a> {
    pub planner: &'b mut Planner<'a>,
    pub scope: &'b Scope,
    pub clause: Clause,
    pub windows: &'b [(Name, Window)],
    /// The SELECT list so far, whose names HAVING and ORDER BY can use.
    pub outputs: Vec<(String, Expr)>,
    /// Whether an aggregate has been seen.
    pub aggregates: bool,
    pub in_window: bool,
    /// The order of the input, if it is a sorted subquery, and whether a call has relied on it.
    pub input_order: &'b [SortExpr],
    pub uses_input_order: bool,
    /// The keys of GROUP BY.
    pub keys: Vec<Expr>,
    /// Whether there are grouping sets, so that a key may be rolled up.
    pub has_sets: bool,
    /// The columns seen outside every key and aggregate.
    pub ungrouped: Vec<Name>,
}

impl<'a> Planner<'a> {
    pub(super) fn binder<'b>(&'b mut self, scope: &'b Scope, clause: Clause) -> Binder<'b, 'a> {
        Binder {
            planner: self,
            scope,
            clause,
            windows: &[],
            outputs: Vec::new(),
            aggregates: false,
            in_window: false,
            input_order: &[],
            uses_input_order: false,
            keys: Vec::new(),
            has_sets: false,
            ungrouped: Vec::new(),
        }
    }
}

impl Binder<'_, '_> {
    pub fn bind(&mut self, expr: &syntax::Expr) -> Result<Expr> {
        let seen = self.ungrouped.len();
        let bound = self
            .node(expr)
            .map_err(|error| error.at(expr.place.clone()))?;
        if self.keys.contains(&bound) {
            self.ungrouped.truncate(seen);
        }
        Ok(bound)
    }

    pub fn bind_all(&mut self, exprs: &[syntax::Expr]) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.bind(expr)).collect()
    }

    pub fn condition(&mut self, expr: &syntax::Expr) -> Result<Expr> {
        let bound = self.bind(expr)?;
        functions::condition(bound, &self.scope.schema)
            .and_then(|bound| mind_nulls(bound, &self.scope.schema))
            .and_then(|bound| join_keys_apart(bound, &self.scope.schema))
            .map_err(|error| error.at(expr.place.clone()))
    }

    pub fn sort_keys(&mut self, keys: &[OrderKey]) -> Result<Vec<SortExpr>> {
        keys.iter()
            .map(|key| Ok(self.bind(&key.expr)?.sort(key.ascending, key.nulls_first)))
            .collect()
    }

    pub fn type_of(&self, expr: &Expr) -> Result<DataType> {
        Ok(expr.get_type(&self.scope.schema)?)
    }

    /// From here on, a column must be within one of `keys` or an aggregate.
    pub fn start_grouped(&mut self, keys: Vec<Expr>, group: Option<&Expr>) {
        self.keys = keys;
        self.has_sets = matches!(group, Some(Expr::GroupingSet(_)));
        self.ungrouped.clear();
    }

    pub fn check_grouped(&self) -> Result<()> {
        match self.ungrouped.first() {
            Some(name) => Err(Error::invalid(format!(
                "`{name}` is neither in GROUP BY nor within an aggregate"
            ))
            .help(format!("add it to GROUP BY, or write max({name})"))
            .at(name.place.clone())),
            None => Ok(()),
        }
    }

    /// Notes a use of a column of FROM.
    pub fn column(&mut self, expr: Expr, name: &str, place: &Place) -> Expr {
        if !self.keys.contains(&expr) {
            self.ungrouped.push(Name {
                text: name.to_owned(),
                place: place.clone(),
            });
        }
        expr
    }

    fn node(&mut self, expr: &syntax::Expr) -> Result<Expr> {
        match &expr.kind {
            Kind::Null => Ok(lit(ScalarValue::Null)),
            Kind::Boolean(value) => Ok(lit(*value)),
            Kind::Number(number) => functions::number(number),
            Kind::Text(text) => Ok(lit(text)),
            Kind::Typed(ty, text) => self.typed_literal(ty, text),
            Kind::Name(name) => self.name(name, &expr.place),
            Kind::Dot(base, name) => self.dot(base, name, &expr.place),
            Kind::Position(position) => match position
                .checked_sub(1)
                .and_then(|index| self.outputs.get(index))
            {
                Some((_, output)) => Ok(output.clone()),
                None => Err(Error::invalid(format!(
                    "the query has no column {position}"
                ))),
            },
            Kind::Call(call) => self
                .call(call)
                .map_err(|error| error.at(call.name.place.clone())),
            Kind::Cast(value, ty) => {
                let value = self.bind(value)?;
                self.cast(value, ty)
            }
            Kind::Interval(value, unit) => {
                functions::interval(self.bind(value)?, unit, &self.scope.schema)
            }
            Kind::Exists(block) => self.exists(block),
            Kind::Scalar(block) => self.scalar_subquery(block),
            Kind::InQuery(value, block) => self.in_subquery(value, block),
        }
    }

    fn cast(&self, value: Expr, ty: &HiveType) -> Result<Expr> {
        let from = self.type_of(&value)?;
        functions::explicit_cast(value, &from, ty, self.planner.env.zone)
    }

    /// Unlike a cast, a literal that is no date is an error.
    fn typed_literal(&self, ty: &HiveType, text: &str) -> Result<Expr> {
        let value = self.cast(lit(text), ty)?;
        if value.as_literal().is_some_and(ScalarValue::is_null) {
            let form = if *ty == HiveType::Date {
                "yyyy-MM-dd"
            } else {
                "yyyy-MM-dd HH:mm:ss"
            };
            return Err(Error::invalid(format!("`{text}` is not a {ty}"))
                .help(format!("write it as {form}")));
        }
        Ok(value)
    }

    fn name(&mut self, name: &str, place: &Place) -> Result<Expr> {
        let column = self.scope.find(None, name);
        let is_key = matches!(&column, Ok(Some(column)) if self.keys.contains(column));
        if (self.clause == Clause::OrderBy || (self.clause == Clause::Having && !is_key))
            && let Some(output) = self.output(name)?
        {
            return Ok(output);
        }
        if let Some(column) = column? {
            return Ok(self.column(column, name, place));
        }
        if name == "grouping__id" {
            return self.grouping(self.keys.clone());
        }
        self.outer_column(None, name)?.ok_or_else(|| {
            if matches!(name, "input__file__name" | "block__offset__inside__file") {
                return Error::unsupported(format_args!("the virtual column `{name}`"));
            }
            let error = self.scope.no_column(None, name);
            match self.output(name) {
                Ok(Some(_)) => error
                    .help("an alias cannot be used in its own SELECT list; put it in a subquery"),
                _ => error,
            }
        })
    }

    fn output(&self, name: &str) -> Result<Option<Expr>> {
        let mut found = self
            .outputs
            .iter()
            .filter(|(output, _)| output == name)
            .map(|(_, expr)| expr);
        let first = found.next();
        if found.any(|other| Some(other) != first) {
            return Err(Error::invalid(format!(
                "`{name}` names two of the selected columns"
            )));
        }
        Ok(first.cloned())
    }

    /// A column of an enclosing query.
    fn outer_column(&self, relation: Option<&str>, name: &str) -> Result<Option<Expr>> {
        for scope in self.planner.names.outer.iter().rev() {
            if let Some(found) = scope.find(relation, name)? {
                return from_outside(found, &scope.schema).map(Some);
            }
        }
        Ok(None)
    }

    /// `a.b` is a column of the table `a` if there is one, else a field of the struct `a`.
    fn dot(&mut self, base: &syntax::Expr, name: &Name, place: &Place) -> Result<Expr> {
        let outer = || self.planner.names.outer.iter().rev();
        let is_column = |name: &str| {
            outer()
                .chain([self.scope])
                .any(|scope| scope.of(None).any(|c| c.name == name))
        };
        let relation = match &base.kind {
            Kind::Name(relation) => Some(relation),
            // `database.table.column`
            Kind::Dot(first, table)
                if matches!(&first.kind, Kind::Name(database)
                if !is_column(database) && !outer().chain([self.scope]).any(|scope| scope.has_relation(database))) =>
            {
                Some(&table.text).filter(|table| self.scope.has_relation(table))
            }
            _ => None,
        };
        if let Some(relation) = relation {
            let owner = [self.scope]
                .into_iter()
                .chain(outer())
                .find(|scope| scope.has_relation(relation));
            if let Some(column) = self.scope.find(Some(relation), &name.text)? {
                return Ok(self.column(column, &name.text, place));
            }
            if !self.scope.has_relation(relation)
                && let Some(column) = self.outer_column(Some(relation), &name.text)?
            {
                return Ok(column);
            }
            if !is_column(relation) && !matches!(self.output(relation), Ok(Some(_))) {
                return Err(match owner {
                    Some(scope) => scope
                        .no_column(Some(relation), &name.text)
                        .at(name.place.clone()),
                    None => self.scope.no_relation(&Name {
                        text: relation.clone(),
                        place: base.place.clone(),
                    }),
                });
            }
        }
        let base = self.bind(base)?;
        self.apply(".", vec![base, lit(&name.text)])
            .map_err(|error| error.at(name.place.clone()))
    }
}
