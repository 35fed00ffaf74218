//! Follows one row of the history through a plan.
//!
//! The row has variables for its values. At each step it becomes none, one or several rows of
//! formulas, and the step is passed only if that does not depend on any other row of the history,
//! and changes no other row. If exactly the row itself comes out at the top, then every row of its
//! [`Class`] may bypass the query.
//!
//! The proof leans on what the audits established: no NULL in a key, and one open row for each key.

mod meet;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{self as logical, Expr, ExprSchemable, LogicalPlan, ident, lit};

use super::Verdict;
use super::note::Note;
use super::proof::{Meeting, history_scan};
use super::succession::Succession;
use super::symbolic::{Limits, columns, simplify, substitute};
use crate::error::{Error, Result};
use crate::functions;
use crate::pipeline::zipper::{INVALID, Moment, Zipper};
use crate::session::{Session, Write};
use crate::types::{HiveType, PartitionSpec};
use crate::warehouse::Partition;

/// The rows that one row with variables stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Class {
    /// Closed, whether or not its key is in the day.
    Closed,
    /// Open, with a key that is in no meeting.
    Untouched,
}

/// Why a row could not be followed any further.
enum Stop {
    Cause(String),
    Failure(Error),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failure(error.into())
    }
}

type Step<T> = std::result::Result<T, Stop>;
type Row = Vec<Expr>;

fn stop<T>(cause: impl Into<String>) -> Step<T> {
    Err(Stop::Cause(cause.into()))
}

fn verdict<T>(step: Step<T>) -> Verdict<T> {
    step.map_err(|stop| match stop {
        Stop::Cause(cause) => cause,
        Stop::Failure(error) => format!("one of its expressions could not be worked out: {error}"),
    })
}

/// Follows one row through a plan.
pub(super) struct Tracer<'a> {
    session: &'a Session,
    zipper: &'a Zipper,
    base: &'a [Partition],
    succession: Verdict<Succession>,
    has_closed: bool,
    last_end: Moment,
    class: Class,
    /// The history's columns, and then values that come from elsewhere.
    variables: Vec<Field>,
    pub meetings: Vec<Meeting>,
    /// Whether the row's end came from the succession, and so is what it was.
    relies_on_rule: bool,
}

impl<'a> Tracer<'a> {
    /// A tracer for the rows of `base`, whose files have these `notes`.
    pub fn new(
        session: &'a Session,
        zipper: &'a Zipper,
        base: &'a [Partition],
        succession: Verdict<Succession>,
        notes: &[Note],
    ) -> Self {
        Self {
            session,
            zipper,
            base,
            succession,
            has_closed: notes.iter().any(|note| note.open < note.rows),
            last_end: (notes.iter().map(|note| note.last_end).max()).unwrap_or(INVALID),
            class: Class::Closed,
            variables: Vec::new(),
            meetings: Vec::new(),
            relies_on_rule: false,
        }
    }

    /// The constants that unchanged rows get in their partition columns, and whether open rows are among them.
    pub fn prove(
        &mut self,
        plan: &LogicalPlan,
        write: &Write,
    ) -> Verdict<(PartitionSpec, Verdict<()>)> {
        let closed = self
            .has_closed
            .then(|| verdict(self.follow(Class::Closed, plan, write)))
            .transpose()?;
        let needs_rule = self.relies_on_rule;
        let open = verdict(self.follow(Class::Untouched, plan, write));
        match (closed, open) {
            (closed, Ok(open)) if closed.as_ref().is_none_or(|closed| *closed == open) => {
                Ok((open, Ok(())))
            }
            (Some(closed), Err(cause)) if !needs_rule => Ok((closed, Err(cause))),
            (_, Err(cause)) => Err(cause),
            (_, Ok(_)) => Err("it moves open and closed rows to different partitions".to_owned()),
        }
    }

    fn follow(&mut self, class: Class, plan: &LogicalPlan, write: &Write) -> Step<PartitionSpec> {
        let zipper = self.zipper;
        (self.class, self.relies_on_rule) = (class, false);
        let never_null = |name: &String| {
            zipper.key.contains(name) || *name == zipper.start.name || *name == zipper.end.name
        };
        let field = |column: &crate::types::Column| {
            Field::new(
                &column.name,
                column.ty.to_arrow(),
                !never_null(&column.name),
            )
        };
        self.variables = zipper.table.all_columns().map(field).collect();

        let kind = if class == Class::Closed {
            "closed rows"
        } else {
            "open rows whose keys are not in the day"
        };
        let rows = self.trace(plan)?;
        let [row] = rows.as_slice() else {
            return stop(format!(
                "it {} {kind}",
                if rows.is_empty() {
                    "leaves out"
                } else {
                    "repeats"
                }
            ));
        };
        let mut moved = PartitionSpec::default();
        for (position, (column, value)) in write.columns().zip(row).enumerate() {
            let old = zipper
                .table
                .all_columns()
                .find(|old| old.name == column.name)
                .map(|old| self.value(old))
                .transpose()?;
            let is_same = match &old {
                Some(old) => self.restored(old, &column.ty)?.contains(value),
                None => false,
            };
            let is_derived = (self.succession.as_ref())
                .is_ok_and(|succession| succession.derived.contains(&column.name));
            let constant = value
                .as_literal()
                .and_then(ScalarValue::try_as_str)
                .filter(|_| position >= write.table.columns.len());
            match constant {
                _ if is_same || (self.relies_on_rule && is_derived) => {}
                Some(constant) => moved.push(&column.name, constant.map(str::to_owned)),
                None => return stop(format!("it may change `{}` in {kind}", column.name)),
            }
        }
        let set = write.fixed.pairs().iter().chain(moved.pairs());
        for (name, value) in set.filter(|(name, _)| Some(name) != zipper.day_partition.as_ref()) {
            if self
                .base
                .iter()
                .any(|partition| partition.spec.get(name) != value.as_deref())
            {
                return stop(format!("it moves {kind} to another partition"));
            }
        }
        Ok(moved)
    }

    /// The formulas that come to `old`, which is of type `ty`: itself, cut to its length again, or
    /// an integer that a UNION has widened and the INSERT narrows.
    fn restored(&self, old: &Expr, ty: &HiveType) -> Result<Vec<Expr>> {
        let (schema, zone) = (self.schema()?, self.session.zone()?);
        let mut formulas = vec![old.clone()];
        for value in self.widened(old)? {
            formulas.push(functions::assign(value, &schema, ty, zone)?);
        }
        Ok(formulas)
    }

    /// `value`, and if it is an integer, the same in each wider type.
    fn widened(&self, value: &Expr) -> Result<Vec<Expr>> {
        let (schema, zone) = (self.schema()?, self.session.zone()?);
        let (ty, mut all) = (value.get_type(&schema)?, vec![value.clone()]);
        for wide in [HiveType::SmallInt, HiveType::Int, HiveType::BigInt] {
            if ty.is_integer() && ty.primitive_width() < wide.to_arrow().primitive_width() {
                all.push(functions::assign(value.clone(), &schema, &wide, zone)?);
            }
        }
        Ok(all)
    }

    /// What is known of a column of the row that is followed.
    fn value(&self, column: &crate::types::Column) -> Result<Expr> {
        let mut values = self
            .base
            .iter()
            .map(|partition| partition.spec.get(&column.name));
        Ok(
            match values
                .next()
                .flatten()
                .filter(|first| values.all(|other| other == Some(first)))
            {
                Some(value) => lit(ScalarValue::try_from_string(
                    value.to_owned(),
                    &column.ty.to_arrow(),
                )?),
                None if self.class == Class::Untouched && column.name == self.zipper.end.name => {
                    lit(self.zipper.open_end.clone())
                }
                None => ident(&column.name),
            },
        )
    }

    fn schema(&self) -> Result<DFSchema> {
        Ok(DFSchema::from_unqualified_fields(
            self.variables.clone().into(),
            Default::default(),
        )?)
    }

    /// A value of which nothing is known.
    fn unknown(&mut self, ty: &DataType) -> Expr {
        let name = format!("Unknown {}", self.variables.len());
        self.variables.push(Field::new(&name, ty.clone(), true));
        ident(name)
    }

    /// `expr`, which is over `schema`, for one row.
    fn evaluate(&self, expr: &Expr, schema: &DFSchema, row: &[Expr]) -> Step<Expr> {
        let value = simplify(substitute(expr, schema, row)?, self.schema()?)?;
        if self.class == Class::Untouched {
            return Ok(value);
        }
        let Zipper { end, open_end, .. } = self.zipper;
        let at_most = end.sorts().then(|| end.spell(self.last_end)).transpose()?;
        let limits = Limits {
            column: ident(&end.name),
            never: open_end.clone(),
            at_most,
        };
        Ok(simplify(limits.apply(value)?, self.schema()?)?)
    }

    fn filter(&self, rows: Vec<Row>, predicate: &Expr, schema: &DFSchema) -> Step<Vec<Row>> {
        let mut kept = Vec::new();
        for row in rows {
            match self.evaluate(predicate, schema, &row)?.as_literal() {
                Some(ScalarValue::Boolean(Some(true))) => kept.push(row),
                Some(_) => {}
                None => {
                    return stop(format!(
                        "the filter {} may keep some old rows and drop others",
                        predicate.human_display()
                    ));
                }
            }
        }
        Ok(kept)
    }

    /// The rows that the followed row adds to the output of `plan`.
    fn trace(&mut self, plan: &LogicalPlan) -> Step<Vec<Row>> {
        if let Some((scan, _)) = history_scan(plan, self.zipper) {
            return self.scan(scan);
        }
        let mut inputs = plan
            .inputs()
            .into_iter()
            .map(|input| self.trace(input))
            .collect::<Step<Vec<_>>>()?;
        if inputs.iter().all(Vec::is_empty) {
            return Ok(Vec::new());
        }
        match plan {
            LogicalPlan::Union(_) | LogicalPlan::SubqueryAlias(_) => Ok(inputs.concat()),
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => Ok(inputs.concat()),
            LogicalPlan::Filter(filter) => {
                self.filter(inputs.concat(), &filter.predicate, filter.input.schema())
            }
            LogicalPlan::Projection(projection) => {
                let project = |row: &Row| {
                    projection
                        .expr
                        .iter()
                        .map(|expr| self.evaluate(expr, projection.input.schema(), row))
                        .collect()
                };
                inputs.concat().iter().map(project).collect()
            }
            LogicalPlan::Join(join) => self.join(join, inputs.remove(0), inputs.remove(0)),
            LogicalPlan::Window(window) => self.window(window, inputs.concat()),
            // UNION and DISTINCT.
            LogicalPlan::Aggregate(group)
                if group.aggr_expr.is_empty()
                    && !matches!(group.group_expr.first(), Some(Expr::GroupingSet(_))) =>
            {
                let row = self.alone(
                    "UNION or DISTINCT",
                    &group.input,
                    &group.group_expr,
                    inputs.concat(),
                )?;
                Ok(vec![
                    group
                        .group_expr
                        .iter()
                        .map(|expr| self.evaluate(expr, group.input.schema(), &row))
                        .collect::<Step<_>>()?,
                ])
            }
            LogicalPlan::Aggregate(_) => stop("old rows go into an aggregate"),
            other => stop(format!("old rows go through `{}`", other.display())),
        }
    }

    fn scan(&self, scan: &logical::TableScan) -> Step<Vec<Row>> {
        let table = &self.zipper.table;
        let schema = DFSchema::try_from_qualified_schema(scan.table_name.clone(), &table.schema())?;
        let mut rows = vec![
            table
                .all_columns()
                .map(|column| self.value(column))
                .collect::<Result<Row>>()?,
        ];
        for filter in &scan.filters {
            // The others chose the base, so they hold in all of it.
            if filter
                .column_refs()
                .iter()
                .any(|used| table.columns.iter().any(|column| column.name == used.name))
            {
                rows = self.filter(rows, filter, &schema)?;
            }
        }
        let project = |row: &Row| {
            columns(&scan.projected_schema)
                .iter()
                .map(|column| Ok(substitute(column, &schema, row)?))
                .collect()
        };
        rows.iter().map(project).collect()
    }
}
