//! Proves from a statement's plan which rows of the history it returns unchanged.
//!
//! One row of the history, with variables for its values, is followed up through the plan. At each
//! step it becomes none, one or several rows of formulas, and the step is passed only if that does
//! not depend on any other row of the history, and changes no other row. If exactly the row itself
//! comes out at the top, then every row of its [`Class`] may bypass the query.
//!
//! The proof leans on what the audits established: no NULL in a key, and one open row for each key.

use std::collections::BTreeSet;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, JoinType, ScalarValue};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{
    self as logical, Expr, ExprSchemable, Join, LogicalPlan, Window, ident, lit,
};

use super::Verdict;
use super::carried::carried;
use super::note::{Note, Shelf};
use super::succession::Succession;
use super::symbolic::{Limits, columns, is_repeatable, simplify, substitute, window_function};
use crate::error::{Error, Result};
use crate::functions;
use crate::optimizer::Shift;
use crate::pipeline::zipper::{INVALID, Moment, Zipper};
use crate::session::{Session, Write};
use crate::types::PartitionSpec;
use crate::warehouse::Partition;
use crate::warehouse::scan::TableScan;

/// That a statement returns every closed row of `base` unchanged, and maybe most open ones.
#[derive(Debug)]
pub(super) struct Proof {
    /// The part of the history that it reads. Every file has a [`Note`].
    pub base: Vec<Partition>,
    /// The partition columns to which it gives a constant. The others keep their values.
    moved: PartitionSpec,
    /// The rows that the history meets in a join or a window.
    pub meetings: Vec<Meeting>,
    /// Whether an open row is unchanged too, unless its key is in one of the meetings.
    pub by_key: Verdict<()>,
    /// The succession that the proof relies on. Then every new version has to start after `last_start`.
    pub rule: Option<u64>,
    pub last_start: Moment,
    /// The data columns that the statement only carries along; see [`carried`].
    pub carried: BTreeSet<usize>,
}

/// Rows of the day, with the expressions that are matched with the history's key.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Meeting {
    /// They are what this gives if the history is empty.
    pub plan: LogicalPlan,
    pub key: Vec<Expr>,
    /// Whether the proof holds only if no key is there twice.
    pub is_unique: bool,
}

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

impl Proof {
    /// Where the unchanged rows of a partition of the base go.
    pub fn destination(&self, write: &Write, spec: &PartitionSpec) -> PartitionSpec {
        PartitionSpec::new(write.table.partition_columns.iter().map(|column| {
            let value = [&write.fixed, &self.moved, spec]
                .into_iter()
                .find_map(|spec| spec.pairs().iter().find(|(name, _)| *name == column.name));
            (
                column.name.clone(),
                value.and_then(|(_, value)| value.clone()),
            )
        }))
    }

    pub fn summary(&self) -> String {
        match &self.by_key {
            Ok(()) => "only the open rows of the day's keys go through the query, and files without any are linked".to_owned(),
            Err(cause) => format!("files of closed rows are linked. All open rows go through the query, because {cause}"),
        }
    }
}

/// The scan that `plan` is, if it reads the zipper table.
pub(super) fn history_scan<'a>(
    plan: &'a LogicalPlan,
    zipper: &Zipper,
) -> Option<(&'a logical::TableScan, TableScan)> {
    let LogicalPlan::TableScan(scan) = plan else {
        return None;
    };
    let provider = source_as_provider(&scan.source).ok()?;
    let provider = provider
        .downcast_ref::<TableScan>()
        .filter(|provider| provider.table().name == zipper.table.name)?;
    Some((scan, provider.clone()))
}

pub(super) async fn prove(
    session: &Session,
    shelf: &Shelf,
    write: &Write,
) -> Result<Verdict<Proof>> {
    let zipper = &*shelf.zipper;
    if let Err(cause) = is_repeatable(&write.plan)? {
        return Ok(Err(cause));
    }
    let plan = session.state()?.optimize(&write.plan)?;
    let base = match base(&plan, zipper).await? {
        Ok(base) => base,
        Err(cause) => return Ok(Err(cause)),
    };
    let files = base.iter().flat_map(|partition| &partition.files);
    let Some(notes) = files
        .map(|file| Note::of(file, shelf))
        .collect::<Option<Vec<_>>>()
    else {
        return Ok(Err("the history was written by another program, or with other columns or settings; one plain run cures that".to_owned()));
    };
    let succession = Succession::of(&plan, zipper, write, session)?.and_then(|succession| {
        match notes.iter().all(|note| note.rule == Some(succession.rule)) {
            true => Ok(succession),
            false => Err("the history got its ends from another expression than this window's; one plain run cures that".to_owned()),
        }
    });
    let last_end = notes
        .iter()
        .map(|note| note.last_end)
        .max()
        .unwrap_or(INVALID);
    let mut tracer = Tracer {
        session,
        zipper,
        base: &base,
        succession,
        has_closed: notes.iter().any(|note| note.open < note.rows),
        last_end,
        class: Class::Closed,
        variables: Vec::new(),
        meetings: Vec::new(),
        relies_on_rule: false,
    };
    let proof = tracer.prove(&plan, write).map(|(moved, by_key)| Proof {
        moved,
        by_key,
        rule: tracer
            .succession
            .as_ref()
            .ok()
            .map(|succession| succession.rule),
        last_start: notes
            .iter()
            .map(|note| note.last_start)
            .max()
            .unwrap_or(INVALID),
        carried: carried(&plan, zipper),
        meetings: tracer.meetings,
        base: base.clone(),
    });
    Ok(proof)
}

/// The partitions of the history that `plan` reads, which have to be the same wherever it does.
async fn base(plan: &LogicalPlan, zipper: &Zipper) -> Result<Verdict<Vec<Partition>>> {
    let (mut scans, mut outside_subqueries) = (Vec::new(), 0);
    plan.apply_with_subqueries(|step| {
        scans.extend(
            history_scan(step, zipper).map(|(scan, provider)| (provider, scan.filters.clone())),
        );
        Ok(TreeNodeRecursion::Continue)
    })?;
    plan.apply(|step| {
        outside_subqueries += usize::from(history_scan(step, zipper).is_some());
        Ok(TreeNodeRecursion::Continue)
    })?;
    if scans.len() != outside_subqueries {
        return Ok(Err("a subquery reads the history".to_owned()));
    }
    let mut all = Vec::new();
    for (provider, filters) in scans {
        all.push(provider.partitions(&filters).await?);
    }
    all.dedup();
    Ok(match all.pop() {
        None => Err("it does not read the history".to_owned()),
        Some(_) if !all.is_empty() => {
            Err("it reads different partitions of the history in different places".to_owned())
        }
        Some(base) => Ok(base),
    })
}

/// Follows one row through a plan.
struct Tracer<'a> {
    session: &'a Session,
    zipper: &'a Zipper,
    base: &'a [Partition],
    succession: Verdict<Succession>,
    has_closed: bool,
    last_end: Moment,
    class: Class,
    /// The history's columns, and then values that come from elsewhere.
    variables: Vec<Field>,
    meetings: Vec<Meeting>,
    /// Whether the row's end came from the succession, and so is what it was.
    relies_on_rule: bool,
}

impl Tracer<'_> {
    /// The constants that unchanged rows get in their partition columns, and whether open rows are among them.
    fn prove(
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
            // A value that is stored again is cut to the column's length again, which changes nothing.
            let stored = old.clone().map(|old| {
                functions::assign(old, &self.schema()?, &column.ty, self.session.zone()?)
            });
            let is_same =
                old.as_ref() == Some(value) || stored.transpose()?.as_ref() == Some(value);
            let constant = value
                .as_literal()
                .and_then(ScalarValue::try_as_str)
                .filter(|_| position >= write.table.columns.len());
            match constant {
                _ if is_same || (self.relies_on_rule && column.name == zipper.end.name) => {}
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

    /// For each column of the key, the first of `pairs` whose left side is that column, uncast.
    fn matched<'e>(
        &self,
        pairs: impl Iterator<Item = (&'e Expr, &'e Expr)> + Clone,
        schema: &DFSchema,
        row: &Row,
    ) -> Option<Vec<Expr>> {
        let matched = self.zipper.key.iter().map(|name| {
            let is_key = |expr| {
                self.evaluate(expr, schema, row)
                    .is_ok_and(|value| value == ident(name))
            };
            let (ours, theirs) = pairs.clone().find(|(ours, _)| is_key(ours))?;
            // Equal floats need not have equal bits.
            ours.get_type(schema)
                .is_ok_and(|ty| !ty.is_floating() && !ty.is_nested())
                .then(|| theirs.clone())
        });
        matched.collect()
    }

    fn meet(&mut self, plan: &LogicalPlan, key: Vec<Expr>, is_unique: bool) {
        match self
            .meetings
            .iter_mut()
            .find(|known| known.plan == *plan && known.key == key)
        {
            Some(known) => known.is_unique |= is_unique,
            None => self.meetings.push(Meeting {
                plan: plan.clone(),
                key,
                is_unique,
            }),
        }
    }

    fn join(&mut self, join: &Join, left: Vec<Row>, right: Vec<Row>) -> Step<Vec<Row>> {
        let is_left = !left.is_empty();
        let (rows, ours, theirs) = if is_left {
            (left, &join.left, &join.right)
        } else {
            (right, &join.right, &join.left)
        };
        if theirs.exists(|step| Ok(history_scan(step, self.zipper).is_some()))? {
            return stop("the history is on both sides of a join");
        }
        let pairs = join.on.iter().map(|(left, right)| {
            if is_left {
                (left, right)
            } else {
                (right, left)
            }
        });
        let kind = if is_left {
            join.join_type
        } else {
            join.join_type.swap()
        };
        let mut joined = Vec::new();
        for row in rows {
            let Some(key) = self.matched(pairs.clone(), ours.schema(), &row) else {
                return stop(
                    "the history is joined on something other than its key, compared as it is stored",
                );
            };
            let both = |other: Row| {
                if is_left {
                    [row.clone(), other]
                } else {
                    [other, row.clone()]
                }
                .concat()
            };
            let fields = theirs.schema().fields().iter();
            let any: Row = fields
                .clone()
                .map(|field| self.unknown(field.data_type()))
                .collect();
            // ON h.id = t.id AND h.end = '9999-12-31'
            let schema = join.left.schema().join(join.right.schema())?;
            let condition = join
                .filter
                .as_ref()
                .map(|filter| self.evaluate(filter, &schema, &both(any.clone())))
                .transpose()?;
            let may_match = self.class == Class::Closed && condition != Some(lit(false));
            if may_match || self.class == Class::Untouched {
                self.meet(theirs, key, may_match);
            }
            let other: Row = match (may_match, kind) {
                (true, JoinType::Left) => any,
                (true, _) => {
                    return stop(
                        "closed rows go into a join that is not a LEFT JOIN from the history",
                    );
                }
                (false, JoinType::Left | JoinType::Full) => fields
                    .map(|field| Ok(lit(ScalarValue::try_from(field.data_type())?)))
                    .collect::<Step<_>>()?,
                (false, JoinType::LeftAnti) => Vec::new(),
                (false, JoinType::LeftMark) => {
                    return stop("old rows go into EXISTS or IN under an OR");
                }
                (false, _) => continue,
            };
            joined.push(both(other));
        }
        // NOT IN gives no row at all once the other side holds a NULL.
        if join.null_aware {
            stop("old rows go into NOT IN")
        } else {
            Ok(joined)
        }
    }

    /// The followed row, if it is sure to be the only one in its group of `input`.
    fn alone(
        &mut self,
        what: &str,
        input: &LogicalPlan,
        groups: &[Expr],
        rows: Vec<Row>,
    ) -> Step<Row> {
        let Ok([row]) = <[Row; 1]>::try_from(rows) else {
            return stop(format!("an old row goes into {what} twice"));
        };
        let Some(key) = self.matched(groups.iter().zip(groups), input.schema(), &row) else {
            return stop(format!("{what} does not keep the keys apart"));
        };
        if self.class == Class::Closed && !self.relies_on_rule {
            return stop(format!("closed rows go into {what}"));
        }
        self.meet(input, key, false);
        Ok(row)
    }

    fn window(&mut self, window: &Window, rows: Vec<Row>) -> Step<Vec<Row>> {
        let functions: Vec<_> = window
            .window_expr
            .iter()
            .filter_map(window_function)
            .collect();
        let is_succession = self
            .succession
            .as_ref()
            .is_ok_and(|succession| succession.window == *window);
        if let Err(cause) = &self.succession
            && self.class == Class::Closed
            && functions
                .iter()
                .any(|function| matches!(function.fun.name(), "lag" | "lead"))
        {
            return stop(cause.clone());
        }
        self.relies_on_rule |= is_succession;
        let mut row = Vec::new();
        for function in &functions {
            row = self.alone(
                "a window",
                &window.input,
                &function.params.partition_by,
                rows.clone(),
            )?;
        }
        // Any closed rows of its key have been seen not to get here, or else to be covered by the rule.
        for (function, field) in functions
            .iter()
            .zip(&window.schema.fields()[window.input.schema().fields().len()..])
        {
            row.push(match (function.fun.name(), Shift::of(function)) {
                _ if is_succession => self.unknown(field.data_type()),
                ("row_number" | "rank" | "dense_rank", _) => {
                    lit(ScalarValue::new_one(field.data_type())?)
                }
                (_, Some(shift)) if shift.rows != 0 => {
                    lit(shift.default.cast_to(field.data_type())?)
                }
                _ => self.unknown(field.data_type()),
            });
        }
        Ok(vec![row])
    }
}
