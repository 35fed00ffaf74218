//! Plans one SELECT, with the ORDER BY that belongs to it.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, GroupingSet, LogicalPlan, LogicalPlanBuilder, SortExpr, lit};

use super::Planner;
use super::expr::{Binder, Clause};
use super::layout::{Clauses, lay_out};
use super::order::expose_order;
use super::scope::{Input, Label, Output, Scope, columns, named};
use crate::error::{Error, Result};
use crate::functions::JavaRegex;
use crate::hiveql::Name;
use crate::hiveql::limits::STACKED_DEPTH;
use crate::hiveql::syntax::{self, Block, Grouping, Item, Kind, Select};

/// DataFusion numbers grouping sets by the bits of a word, and a cube has 2^n of them.
const MOST_CUBE_KEYS: usize = 12;

impl Planner<'_> {
    pub(super) fn select(&mut self, select: &Select, block: &Block) -> Result<Output> {
        let items = select.items.iter().filter_map(|item| match item {
            Item::Expr { expr, .. } => Some(expr),
            Item::Columns { .. } => None,
        });
        let height = items
            .chain(&select.filter)
            .chain(&select.having)
            .map(|expr| expr.height)
            .max()
            .unwrap_or(0);
        self.height += height;
        STACKED_DEPTH.check(self.height)?;
        let input = match &select.from {
            Some(from) => self.input(from)?,
            None => Input::one_row()?,
        };
        let filter = select
            .filter
            .as_ref()
            .map(|filter| self.binder(&input.scope, Clause::Where).condition(filter));
        let filter = filter.transpose()?;
        let output = match &select.items[..] {
            [Item::Expr { expr, aliases }] if super::calls::is_table_function(expr) => {
                let output = self.select_table_function(select, input, filter, expr, aliases);
                self.order_output(output.map_err(|error| error.at(expr.place.clone()))?, block)
            }
            _ => self.select_from(select, block, input, filter),
        };
        self.height -= height;
        output
    }

    /// `SELECT explode(a) AS x` is a lateral view of which only the new columns are kept.
    fn select_table_function(
        &mut self,
        select: &Select,
        mut input: Input,
        filter: Option<Expr>,
        call: &syntax::Expr,
        aliases: &[Name],
    ) -> Result<Output> {
        if select.distinct || !select.group.is_empty() || select.having.is_some() {
            return Err(Error::invalid(
                "a table function cannot be selected with DISTINCT or GROUP BY",
            )
            .help("use LATERAL VIEW"));
        }
        if let Some(filter) = filter {
            input.plan = LogicalPlanBuilder::from(input.plan)
                .filter(filter)?
                .build()?;
        }
        let Input { plan, scope } = self.lateral_view(input, call, false, "", aliases)?;
        let (exprs, labels): (_, Vec<_>) = scope
            .of(Some(""))
            .map(|column| (column.expr.clone(), Label::new(&column.name)))
            .unzip();
        let items = named(exprs, labels.iter().map(|label| label.name.as_str()));
        Ok(Output {
            plan: LogicalPlanBuilder::from(plan).project(items)?.build()?,
            labels,
        })
    }

    fn select_from(
        &mut self,
        select: &Select,
        block: &Block,
        mut input: Input,
        filter: Option<Expr>,
    ) -> Result<Output> {
        let (ordered, input_order) =
            expose_order(&input.plan)?.unwrap_or_else(|| (input.plan.clone(), Vec::new()));
        input.scope.schema = ordered.schema().clone();
        let mut binder = self.binder(&input.scope, Clause::GroupBy);
        binder.input_order = &input_order;
        binder.windows = &select.windows;
        let group = binder.group_by(select)?;

        binder.clause = Clause::Select;
        let mut labels = Vec::new();
        for item in &select.items {
            for (expr, label) in binder.item(item, labels.len())? {
                binder.outputs.push((label.name.clone(), expr));
                labels.push(label);
            }
        }
        binder.clause = Clause::Having;
        let having = select
            .having
            .as_ref()
            .map(|having| binder.condition(having))
            .transpose()?;
        let order = binder.order_by(block)?;
        if let Some(having) = select
            .having
            .as_ref()
            .filter(|_| group.is_empty() && !binder.aggregates)
        {
            return Err(Error::invalid("HAVING needs GROUP BY")
                .help("use WHERE")
                .at(having.place.clone()));
        }
        if !group.is_empty() || binder.aggregates {
            binder.check_grouped()?;
        }

        let rows = if binder.uses_input_order {
            ordered
        } else {
            input.plan
        };

        // A sort key that the columns do not give is computed beside them, and dropped after the sort.
        let mut items: Vec<_> = binder.outputs.into_iter().map(|(_, expr)| expr).collect();
        for (key, written) in order.iter().zip(&block.order) {
            if in_terms_of(&key.expr, &items, &items)?.is_none() {
                if select.distinct {
                    let error = Error::invalid(
                        "with SELECT DISTINCT, a sort key must be among the selected columns",
                    );
                    return Err(error.at(written.expr.place.clone()));
                }
                items.push(key.expr.clone());
            }
        }
        let names = labels
            .iter()
            .map(|label| label.name.as_str())
            .chain(std::iter::repeat("sort key"));
        let clauses = Clauses {
            distinct: select.distinct,
            items: named(items.clone(), names),
            filter,
            group,
            having,
        };
        let clauses = clauses.named_apart(&input.scope.schema)?;
        let mut plan = sort(lay_out(rows, clauses)?, order, &items)?;
        if items.len() > labels.len() {
            let kept = columns(&plan).into_iter().take(labels.len());
            plan = LogicalPlanBuilder::from(plan).project(kept)?.build()?;
        }
        Ok(Output { plan, labels })
    }

    /// Applies the ORDER BY of a block whose keys can name only its own columns, as after a UNION.
    pub(super) fn order_output(&mut self, output: Output, block: &Block) -> Result<Output> {
        if block.order.is_empty() && block.distribute.is_empty() {
            return Ok(output);
        }
        let labels = output.labels.clone();
        let Input { plan, scope } = output.into_input(None);
        let mut binder = self.binder(&scope, Clause::OrderBy);
        binder.outputs = scope
            .columns
            .iter()
            .map(|column| (column.name.clone(), column.expr.clone()))
            .collect();
        let order = binder.order_by(block)?;
        let items = columns(&plan);
        Ok(Output {
            plan: sort(plan, order, &items)?,
            labels,
        })
    }
}

impl Binder<'_, '_> {
    /// Binds GROUP BY, and notes its keys for the clauses that follow.
    fn group_by(&mut self, select: &Select) -> Result<Vec<Expr>> {
        let mut keys = Vec::new();
        for key in &select.group {
            keys.push(match key.kind {
                Kind::Position(position) => {
                    self.bind(selected(select, position).map_err(|e| e.at(key.place.clone()))?)?
                }
                _ => self.bind(key)?,
            });
        }
        let group = match &select.grouping {
            Grouping::Plain => {
                // A constant groups nothing, except that it makes an empty input give no row.
                let mut group: Vec<Expr> = Vec::new();
                for key in keys.iter().filter(|key| !matches!(key, Expr::Literal(..))) {
                    if !group.contains(key) {
                        group.push(key.clone());
                    }
                }
                if group.is_empty() && !keys.is_empty() {
                    group.push(lit(true).alias("one group"));
                }
                group
            }
            Grouping::Cube if keys.len() > MOST_CUBE_KEYS => {
                return Err(Error::unsupported(format_args!(
                    "a CUBE of more than {MOST_CUBE_KEYS} keys"
                )));
            }
            Grouping::Cube => vec![Expr::GroupingSet(GroupingSet::Cube(keys.clone()))],
            Grouping::Rollup => vec![Expr::GroupingSet(GroupingSet::Rollup(keys.clone()))],
            Grouping::Sets(written) => {
                let mut sets: Vec<Vec<_>> = Vec::new();
                for set in written {
                    sets.push(
                        set.iter()
                            .map(|key| self.set_key(key, &mut keys, select))
                            .collect::<Result<_>>()?,
                    );
                }
                let unused = |key: &Expr| !sets.iter().flatten().any(|member| member == key);
                if let Some((_, written)) =
                    keys.iter().zip(&select.group).find(|(key, _)| unused(key))
                {
                    let error = Error::unsupported("a key of GROUP BY that is in no grouping set");
                    return Err(error
                        .help("select NULL in its place")
                        .at(written.place.clone()));
                }
                vec![Expr::GroupingSet(GroupingSet::GroupingSets(sets))]
            }
        };
        self.start_grouped(keys, group.first());
        Ok(group)
    }

    /// A member of a grouping set is one of the `keys`; or, with none written, becomes one.
    fn set_key(
        &mut self,
        written: &syntax::Expr,
        keys: &mut Vec<Expr>,
        select: &Select,
    ) -> Result<Expr> {
        let key = self.bind(written)?;
        if !keys.contains(&key) {
            if !select.group.is_empty() {
                return Err(
                    Error::invalid("this key of a grouping set is not in GROUP BY")
                        .at(written.place.clone()),
                );
            }
            keys.push(key.clone());
        }
        Ok(key)
    }

    /// The columns that one item of the SELECT list makes, of which the first has this `index`.
    fn item(&mut self, item: &Item, index: usize) -> Result<Vec<(Expr, Label)>> {
        match item {
            Item::Columns {
                relation,
                pattern,
                place,
            } => {
                let found = star(self.scope, relation.as_ref(), pattern.as_deref());
                let found = found.map_err(|error| error.at(place.clone()))?;
                let mut columns = Vec::new();
                for (expr, label) in found {
                    columns.push((self.column(expr, &label.name, place), label));
                }
                Ok(columns)
            }
            Item::Expr { expr, aliases } => {
                let bound = self.bind(expr)?;
                let label = match (&aliases[..], &expr.kind) {
                    ([alias], _) => Label::new(&alias.text),
                    ([_, second, ..], _) => {
                        return Err(Error::invalid("only a table function takes several names")
                            .at(second.place.clone()));
                    }
                    (_, Kind::Name(name)) => Label::new(name),
                    (_, Kind::Dot(base, name)) => match &base.kind {
                        Kind::Name(relation) if self.scope.has_relation(relation) => Label {
                            header: format!("{relation}.{name}"),
                            ..Label::new(&name.text)
                        },
                        _ => Label::new(&name.text),
                    },
                    _ => Label::new(format!("_c{index}")),
                };
                let declared = self.declared(expr);
                Ok(vec![(bound, Label { declared, ..label })])
            }
        }
    }

    fn order_by(&mut self, block: &Block) -> Result<Vec<SortExpr>> {
        self.clause = Clause::OrderBy;
        for key in &block.distribute {
            self.bind(key)?;
        }
        self.sort_keys(&block.order)
    }
}

/// The expression that `GROUP BY position` means.
fn selected(select: &Select, position: usize) -> Result<&syntax::Expr> {
    let items = select.items.get(..position).unwrap_or_default();
    match items.last() {
        Some(Item::Expr { expr, .. })
            if items.iter().all(|item| matches!(item, Item::Expr { .. })) =>
        {
            Ok(expr)
        }
        Some(_) => Err(Error::invalid("a position cannot count the columns of `*`")),
        None => Err(Error::invalid(format!(
            "the query has no column {position}"
        ))),
    }
}

/// The columns of `*` or `relation.*`; with a pattern, those whose whole name it matches.
fn star(
    scope: &Scope,
    relation: Option<&Name>,
    pattern: Option<&str>,
) -> Result<Vec<(Expr, Label)>> {
    if let Some(relation) = relation.filter(|relation| !scope.has_relation(&relation.text)) {
        return Err(scope.no_relation(relation));
    }
    let regex = pattern
        .map(|pattern| JavaRegex::new(&format!("^(?:{pattern})$")))
        .transpose()?;
    let mut found = Vec::new();
    for column in scope.of(relation.map(|relation| relation.text.as_str())) {
        if regex
            .as_ref()
            .map_or(Ok(true), |regex| regex.is_match(&column.name))?
        {
            let name = column.name.clone();
            let header = column
                .relation
                .as_ref()
                .map_or(name.clone(), |relation| format!("{relation}.{name}"));
            let declared = column.declared.clone();
            found.push((
                column.expr.clone(),
                Label {
                    name,
                    header,
                    declared,
                },
            ));
        }
    }
    match (found.is_empty(), pattern) {
        (true, Some(_)) => Err(Error::invalid("no column matches this pattern")),
        (true, None) => Err(Error::invalid("`*` needs a FROM")),
        (false, _) => Ok(found),
    }
}

/// Sorts `plan`, whose columns are the values of `items`, by keys that are made of those.
fn sort(plan: LogicalPlan, order: Vec<SortExpr>, items: &[Expr]) -> Result<LogicalPlan> {
    let columns = columns(&plan);
    let mut keys = Vec::new();
    for key in order
        .iter()
        .filter(|key| !matches!(key.expr, Expr::Literal(..)))
    {
        let expr = in_terms_of(&key.expr, items, &columns)?;
        keys.push(key.with_expr(
            expr.ok_or_else(|| Error::invalid("this query cannot be sorted by an aggregate"))?,
        ));
    }
    if keys.is_empty() {
        return Ok(plan);
    }
    Ok(LogicalPlanBuilder::from(plan).sort(keys)?.build()?)
}

/// `expr` with each of `items` replaced by its column; `None` if it needs more than they give.
fn in_terms_of(expr: &Expr, items: &[Expr], columns: &[Expr]) -> Result<Option<Expr>> {
    let mut complete = true;
    let rebased = expr.clone().transform_down(|node| {
        Ok(match (items.iter().position(|item| *item == node), &node) {
            (_, Expr::Literal(..)) => Transformed::no(node),
            (Some(index), _) => {
                Transformed::new(columns[index].clone(), true, TreeNodeRecursion::Jump)
            }
            (None, Expr::Column(_) | Expr::AggregateFunction(_) | Expr::WindowFunction(_)) => {
                complete = false;
                Transformed::no(node)
            }
            (None, _) => Transformed::no(node),
        })
    })?;
    Ok(complete.then_some(rebased.data))
}
