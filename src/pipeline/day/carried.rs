//! Finds the columns that a statement only carries along, so that they need not be read.
//!
//! ```sql
//! SELECT h.id, h.name, h.start, if(t.id IS NULL, h.end, ..) FROM history h LEFT JOIN today t ON h.id = t.id
//! ```
//!
//! Here nothing looks at `name`, and every old row comes out with its own key, start and `name`. A
//! file that is patched keeps that column as it is, so the query may as well see NULL in it.

use std::collections::BTreeSet;

use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan};

use super::proof::history_scan;
use crate::pipeline::zipper::Zipper;

/// For each column of a step's output, the column of the history whose very value it has.
type Origins = Vec<Option<usize>>;

/// The positions of the history's data columns that the optimised `plan` only carries along.
pub(super) fn carried(plan: &LogicalPlan, zipper: &Zipper) -> BTreeSet<usize> {
    let mut follower = Follower {
        zipper,
        used: BTreeSet::new(),
    };
    let Some(ways) = follower.follow(plan) else {
        return BTreeSet::new();
    };
    let stays = |column: usize| {
        ways.iter().all(|origins| {
            origins
                .iter()
                .enumerate()
                .all(|(at, origin)| (*origin == Some(column)) == (at == column))
        })
    };
    let columns = || {
        zipper
            .table
            .columns
            .iter()
            .map(|column| &column.name)
            .enumerate()
    };
    let is_version = |name: &String| zipper.key.contains(name) || *name == zipper.start.name;
    if columns()
        .filter(|(column, name)| is_version(name) && stays(*column))
        .count()
        <= zipper.key.len()
    {
        return BTreeSet::new();
    }
    let others = columns()
        .filter(|(_, name)| zipper.columns().all(|own| own != *name))
        .map(|(column, _)| column);
    others
        .filter(|column| stays(*column) && !follower.used.contains(column))
        .collect()
}

struct Follower<'a> {
    zipper: &'a Zipper,
    /// The columns of the history that some expression looks at.
    used: BTreeSet<usize>,
}

impl Follower<'_> {
    /// Each way by which an old row gets through `plan`; `None` if a step might drop one.
    fn follow(&mut self, plan: &LogicalPlan) -> Option<Vec<Origins>> {
        if let Some((scan, _)) = history_scan(plan, self.zipper) {
            let position = |name: &String| {
                self.zipper
                    .table
                    .columns
                    .iter()
                    .position(|column| column.name == *name)
            };
            self.used.extend(
                scan.filters
                    .iter()
                    .flat_map(Expr::column_refs)
                    .filter_map(|column| position(&column.name)),
            );
            return Some(vec![
                scan.projected_schema
                    .fields()
                    .iter()
                    .map(|field| position(field.name()))
                    .collect(),
            ]);
        }
        let mut ways = Vec::new();
        for (side, input) in plan.inputs().into_iter().enumerate() {
            for origins in self.follow(input)? {
                ways.push(self.pass(plan, side, input.schema(), origins)?);
            }
        }
        Some(ways)
    }

    /// The origins after `step`, for a row that comes with `origins` from its input number `side`.
    fn pass(
        &mut self,
        step: &LogicalPlan,
        side: usize,
        input: &DFSchema,
        origins: Origins,
    ) -> Option<Origins> {
        let origin = |column: &_| origins[input.maybe_index_of_column(column)?];
        let mut look_at = |expr: &Expr| {
            self.used
                .extend(expr.column_refs().into_iter().filter_map(origin))
        };
        match step {
            LogicalPlan::Union(_) | LogicalPlan::SubqueryAlias(_) => return Some(origins),
            LogicalPlan::Projection(projection) => {
                let items =
                    projection
                        .expr
                        .iter()
                        .map(|expr| match expr.clone().unalias_nested().data {
                            Expr::Column(column) => origin(&column),
                            computed => {
                                look_at(&computed);
                                None
                            }
                        });
                return Some(items.collect());
            }
            LogicalPlan::Join(join)
                if join.join_type == [JoinType::Left, JoinType::Right][side] => {}
            LogicalPlan::Window(_) | LogicalPlan::Sort(_) => {}
            _ => return None,
        }
        step.expressions().iter().for_each(look_at);
        Some(step.schema().columns().iter().map(origin).collect())
    }
}
