//! Plans FROM: tables, views, CTEs, subqueries, joins and lateral views.

use std::sync::Arc;

use datafusion::common::{Column, NullHandling, TableReference, UnnestOptions};
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, LogicalPlanBuilder, lit};

use super::expr::Clause;
use super::scope::{Input, Output, Scope, Visible, columns};
use super::{Expanding, Names, Planner, Relation};
use crate::error::{Error, Result};
use crate::hiveql::syntax::{self, FromClause, JoinOn, Rows};
use crate::hiveql::{Name, Query, TableRef};
use crate::types::TableName;

impl Planner<'_> {
    pub(super) fn input(&mut self, from: &FromClause) -> Result<Input> {
        match from {
            FromClause::Named {
                rows,
                alias,
                columns,
            } => self.named(rows, alias, columns),
            FromClause::Join {
                left,
                right,
                kind,
                on,
                place,
            } => {
                let joined = self.count_relation().and_then(|()| {
                    let (left, right) = (self.input(left)?, self.input(right)?);
                    self.join(left, right, *kind, on)
                });
                joined.map_err(|error| error.at(place.clone()))
            }
            FromClause::Lateral {
                input,
                outer,
                call,
                alias,
                columns,
            } => {
                self.count_relation()?;
                let input = self.input(input)?;
                if input.scope.has_relation(&alias.text) {
                    return Err(twice(&alias.text).at(alias.place.clone()));
                }
                self.lateral_view(input, call, *outer, &alias.text, columns)
                    .map_err(|error| error.at(call.place.clone()))
            }
        }
    }

    fn named(&mut self, rows: &Rows, alias: &Name, columns: &[Name]) -> Result<Input> {
        let output = match rows {
            Rows::Table(table) => self
                .table(table)
                .map_err(|error| error.at(table.place.clone()))?,
            Rows::AsOf(call) => {
                let name = call.table.resolve(&self.names.database);
                let plan = self.tables.as_of(&name, &call.day);
                let output = Output::new(plan.map_err(|error| error.at(call.table.place.clone()))?);
                match self.tables.relation(&name)? {
                    Some(Relation::Table(source)) => output.declared_by(&source),
                    _ => output,
                }
            }
            Rows::Subquery(block) => self.block(block)?,
        };
        let Output { plan, labels } = output
            .renamed(texts(columns))
            .map_err(|error| error.at(alias.place.clone()))?;
        let plan = match &plan {
            LogicalPlan::TableScan(scan) if scan.table_name.table() == alias.text => plan,
            _ => LogicalPlanBuilder::from(plan)
                .alias(TableReference::bare(alias.text.as_str()))?
                .build()?,
        };
        Ok(Output { plan, labels }.into_input(Some(&alias.text)))
    }

    fn table(&mut self, table: &TableRef) -> Result<Output> {
        if let Some(output) = self.cte(table)? {
            return Ok(output);
        }
        let name = table.resolve(&self.names.database);
        match self.tables.relation(&name)? {
            Some(Relation::Table(source)) => {
                let reference =
                    TableReference::partial(name.database.as_str(), name.table.as_str());
                let scan = LogicalPlanBuilder::scan(reference, Arc::clone(&source), None)?;
                Ok(Output::new(scan.build()?).declared_by(&source))
            }
            Some(Relation::View {
                sql,
                database,
                columns,
            }) => self.view(&name, &sql, database, columns),
            None => {
                let mut known = self.tables.names(&name.database);
                known.extend(
                    self.names
                        .ctes
                        .iter()
                        .flat_map(|ctes| ctes.iter())
                        .map(|cte| cte.name.text.clone()),
                );
                Err(Error::invalid(format!("there is no table `{name}`"))
                    .suggest(&name.table, known))
            }
        }
    }

    /// A CTE is planned where it is used, so it may read one that is defined after it.
    fn cte(&mut self, table: &TableRef) -> Result<Option<Output>> {
        if table.database.is_some() {
            return Ok(None);
        }
        for level in (0..self.names.ctes.len()).rev() {
            let ctes = Arc::clone(&self.names.ctes[level]);
            if let Some(cte) = ctes.iter().find(|cte| cte.name.text == table.table) {
                let database = self.names.database.clone();
                let names = Names {
                    database,
                    ctes: self.names.ctes[..=level].to_vec(),
                    outer: Vec::new(),
                };
                let output = self.expand(
                    Expanding::Cte(cte.name.place.clone()),
                    &table.table,
                    &cte.block,
                    names,
                )?;
                return output
                    .renamed(texts(&cte.columns))
                    .map(Some)
                    .map_err(|error| error.at(cte.name.place.clone()));
            }
        }
        Ok(None)
    }

    /// A fault within a view is shown at the name of the view, since its text is in no file.
    fn view(
        &mut self,
        name: &TableName,
        sql: &str,
        database: String,
        columns: Vec<String>,
    ) -> Result<Output> {
        let label = name.to_string();
        let names = Names {
            database,
            ctes: Vec::new(),
            outer: Vec::new(),
        };
        let output = Query::parse(&label, sql)
            .and_then(|query| {
                self.expand(Expanding::View(name.clone()), &label, &query.root, names)
            })
            .and_then(|output| output.renamed(columns));
        output.map_err(|mut error| {
            if let Error::Sql(inner) = &mut error {
                inner.place = None;
                if !inner.message.starts_with("in the view") {
                    inner.message = format!("in the view {name}: {}", inner.message);
                }
            }
            error
        })
    }

    fn join(&mut self, left: Input, right: Input, kind: JoinType, on: &JoinOn) -> Result<Input> {
        if let Some(alias) = right
            .scope
            .relations()
            .find(|alias| left.scope.has_relation(alias))
        {
            return Err(twice(alias));
        }
        let mut both = Scope {
            schema: Arc::new(left.scope.schema.join(&right.scope.schema)?),
            columns: [left.scope.columns.as_slice(), &right.scope.columns].concat(),
        };
        let conditions = match on {
            JoinOn::Nothing => Vec::new(),
            JoinOn::Condition(condition) => {
                vec![self.binder(&both, Clause::On).condition(condition)?]
            }
            JoinOn::Using(names) => {
                self.using(&mut both, [&left.scope, &right.scope], kind, names)?
            }
        };
        let builder = LogicalPlanBuilder::from(left.plan);
        let plan = match (kind, conditions.is_empty()) {
            (JoinType::Inner, true) => builder.cross_join(right.plan),
            (_, true) => builder.join_on(right.plan, kind, [lit(true)]),
            (_, false) => builder.join_on(right.plan, kind, conditions),
        };
        let keeps_left_only = matches!(kind, JoinType::LeftSemi | JoinType::LeftAnti);
        Ok(Input::new(
            plan?.build()?,
            if keeps_left_only {
                left.scope.columns
            } else {
                both.columns
            },
        ))
    }

    /// The conditions of `USING (names)`. Each pair of columns becomes one, at the front of `both`.
    fn using(
        &mut self,
        both: &mut Scope,
        sides: [&Scope; 2],
        kind: JoinType,
        names: &[Name],
    ) -> Result<Vec<Expr>> {
        let mut conditions = Vec::new();
        for (index, name) in names.iter().enumerate() {
            let find = |side: &Scope| {
                side.find(None, &name.text)?
                    .ok_or_else(|| side.no_column(None, &name.text))
            };
            let [left, right] =
                sides.map(|side| find(side).map_err(|error| error.at(name.place.clone())));
            let (left, right) = (left?, right?);
            conditions.push(self.apply("=", vec![left.clone(), right.clone()], &both.schema)?);
            let expr = match kind {
                JoinType::Full => self.apply("coalesce", vec![left, right], &both.schema)?,
                JoinType::Right => right,
                _ => left,
            };
            let declared = both.columns.iter().find(|column| column.expr == expr);
            let declared = declared.and_then(|column| column.declared.clone());
            for column in &mut both.columns {
                column.merged |= column.name == name.text;
            }
            both.columns.insert(
                index,
                Visible {
                    relation: None,
                    name: name.text.clone(),
                    expr,
                    declared,
                    merged: false,
                },
            );
        }
        Ok(conditions)
    }

    /// Adds the columns of a table function: its lists are computed beside the input, and unnested.
    pub(super) fn lateral_view(
        &mut self,
        input: Input,
        call: &syntax::Expr,
        outer: bool,
        alias: &str,
        names: &[Name],
    ) -> Result<Input> {
        let mut lists = self
            .binder(&input.scope, Clause::Lateral)
            .table_function(call)?;
        if !names.is_empty() && names.len() != lists.len() {
            let (columns, given) = (lists.len(), names.len());
            return Err(Error::invalid(format!(
                "this function makes {columns} columns, but AS names {given}"
            )));
        }
        for ((name, _), given) in lists.iter_mut().zip(names) {
            name.clone_from(&given.text);
        }
        let (mut exprs, mut visible, mut unnested) =
            (columns(&input.plan), input.scope.columns, Vec::new());
        for (name, list) in lists {
            // Unnesting drops a column's qualifier, so the name itself must be unlike any other.
            let column = Column::new_unqualified(format!("{alias}:{name}"));
            exprs.push(list.alias(&column.name));
            let expr = Expr::Column(column.clone());
            visible.push(Visible {
                relation: Some(alias.to_owned()),
                name,
                expr,
                declared: None,
                merged: false,
            });
            unnested.push(column);
        }
        let nulls = if outer {
            NullHandling::PreserveAndExpandEmpty
        } else {
            NullHandling::Drop
        };
        let plan = LogicalPlanBuilder::from(input.plan)
            .project(exprs)?
            .unnest_columns_with_options(
                unnested,
                UnnestOptions::new().with_null_handling(nulls),
            )?;
        Ok(Input::new(plan.build()?, visible))
    }
}

fn texts(names: &[Name]) -> Vec<String> {
    names.iter().map(|name| name.text.clone()).collect()
}

fn twice(alias: &str) -> Error {
    Error::invalid(format!("`{alias}` names two tables in this FROM"))
        .help("give each an alias of its own")
}
