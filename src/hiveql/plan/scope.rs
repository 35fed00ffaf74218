//! Which columns a name can mean, and what the columns of a query are called.
//!
//! Hive lets a query have two columns of one name and DataFusion does not. So Hive's names are kept
//! beside the plan, whose own are made distinct.

use std::collections::HashSet;

use datafusion::common::DFSchemaRef;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};

use crate::error::{Error, Result};
use crate::hiveql::Name;
use crate::types::HiveType;

/// A query's plan, and a label for each of its columns.
pub(super) struct Output {
    pub plan: LogicalPlan,
    pub labels: Vec<Label>,
}

#[derive(Clone)]
pub(super) struct Label {
    pub name: String,
    pub header: String,
    /// Its type, if that has a length.
    pub declared: Option<HiveType>,
}

/// A FROM clause's plan, and the columns that it offers.
pub(super) struct Input {
    pub plan: LogicalPlan,
    pub scope: Scope,
}

#[derive(Clone)]
pub(super) struct Scope {
    pub schema: DFSchemaRef,
    /// In the order of `*`.
    pub columns: Vec<Visible>,
}

#[derive(Clone)]
pub(super) struct Visible {
    /// `None` for the merged column of `JOIN .. USING`.
    pub relation: Option<String>,
    pub name: String,
    pub expr: Expr,
    /// Its type, if that has a length.
    pub declared: Option<HiveType>,
    /// Whether USING has merged it, so that only its qualified name reaches it.
    pub merged: bool,
}

impl Label {
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        Self {
            header: name.clone(),
            name,
            declared: None,
        }
    }
}

impl Output {
    /// For a plan whose own names are Hive's.
    pub fn new(plan: LogicalPlan) -> Self {
        let labels = plan
            .schema()
            .fields()
            .iter()
            .map(|field| Label::new(field.name()))
            .collect();
        Self { plan, labels }
    }

    /// Gives the columns these names, if there are any.
    pub fn renamed(self, names: Vec<String>) -> Result<Self> {
        if names.is_empty() || self.labels.iter().map(|label| &label.name).eq(&names) {
            return Ok(self);
        }
        if names.len() != self.labels.len() {
            let (given, columns) = (names.len(), self.labels.len());
            return Err(Error::invalid(format!(
                "{given} column names are given for a query that has {columns}"
            )));
        }
        let exprs = named(columns(&self.plan), names.iter().map(String::as_str));
        let plan = LogicalPlanBuilder::from(self.plan)
            .project(exprs)?
            .build()?;
        let labels = (names.into_iter().zip(self.labels))
            .map(|(name, Label { declared, .. })| Label {
                declared,
                ..Label::new(name)
            })
            .collect();
        Ok(Self { plan, labels })
    }

    /// Offers the columns under the name `relation`.
    pub fn into_input(self, relation: Option<&str>) -> Input {
        let columns = (columns(&self.plan).into_iter().zip(self.labels))
            .map(|(expr, label)| Visible {
                relation: relation.map(str::to_owned),
                name: label.name,
                expr,
                declared: label.declared,
                merged: false,
            })
            .collect();
        Input::new(self.plan, columns)
    }
}

impl Input {
    pub fn new(plan: LogicalPlan, columns: Vec<Visible>) -> Self {
        Self {
            scope: Scope {
                schema: plan.schema().clone(),
                columns,
            },
            plan,
        }
    }

    /// What a query without FROM reads.
    pub fn one_row() -> Result<Self> {
        Ok(Self::new(
            LogicalPlanBuilder::empty(true).build()?,
            Vec::new(),
        ))
    }
}

impl Scope {
    pub fn relations(&self) -> impl Iterator<Item = &str> {
        self.columns
            .iter()
            .filter_map(|column| column.relation.as_deref())
    }

    pub fn has_relation(&self, name: &str) -> bool {
        self.relations().any(|relation| relation == name)
    }

    /// The columns of `relation.*`, or of `*`.
    pub fn of<'a>(&'a self, relation: Option<&'a str>) -> impl Iterator<Item = &'a Visible> {
        self.columns.iter().filter(move |column| match relation {
            Some(_) => column.relation.as_deref() == relation,
            None => !column.merged,
        })
    }

    /// The column that `[relation.]name` means, if any; an error if it means several.
    pub fn find(&self, relation: Option<&str>, name: &str) -> Result<Option<Expr>> {
        let mut found = self.of(relation).filter(|column| column.name == name);
        let (first, second) = (found.next(), found.next());
        let (Some(first), Some(second)) = (first, second) else {
            return Ok(first.map(|column| column.expr.clone()));
        };
        let help = match (&first.relation, &second.relation) {
            (Some(one), Some(other)) if one != other => {
                format!("write {one}.{name} or {other}.{name}")
            }
            _ => "give the subquery's columns different names".to_owned(),
        };
        Err(Error::invalid(format!("the column `{name}` is ambiguous")).help(help))
    }

    pub fn no_column(&self, relation: Option<&str>, name: &str) -> Error {
        let known: Vec<_> = self
            .of(relation)
            .map(|column| column.name.as_str())
            .collect();
        let error = Error::invalid(match relation {
            Some(relation) => format!("`{relation}` has no column `{name}`"),
            None => format!("there is no column `{name}`"),
        });
        let elsewhere = self
            .of(None)
            .find(|column| column.name == name)
            .and_then(|column| column.relation.as_ref());
        match (elsewhere, known.len()) {
            (Some(other), _) => error.help(format!("did you mean `{other}.{name}`?")),
            (None, 0) => error,
            (None, 1..=12) => error
                .help(format!("the columns are {}", known.join(", ")))
                .suggest(name, known),
            (None, _) => error.suggest(name, known),
        }
    }

    pub fn no_relation(&self, name: &Name) -> Error {
        let mut known: Vec<_> = self.relations().collect();
        known.dedup();
        let error = Error::invalid(format!("there is no table or alias `{name}` here"))
            .at(name.place.clone());
        if known.is_empty() {
            error
        } else {
            error.help(format!("FROM has {}", known.join(", ")))
        }
    }
}

pub(super) fn columns(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema()
        .columns()
        .into_iter()
        .map(Expr::Column)
        .collect()
}

/// Gives each expression its name, with a suffix if that is taken. A column that has it stays bare.
pub(super) fn named<'a>(exprs: Vec<Expr>, names: impl IntoIterator<Item = &'a str>) -> Vec<Expr> {
    let mut taken = HashSet::new();
    (exprs.into_iter().zip(names).enumerate())
        .map(|(index, (expr, name))| {
            let mut name = name.to_owned();
            while !taken.insert(name.clone()) {
                name = format!("{name}#{index}");
            }
            match expr {
                Expr::Column(column) if column.name == name => Expr::Column(column),
                other => other.alias(name),
            }
        })
        .collect()
}
