//! The keys that differ between two days.
//!
//! A version that is valid on both days is no difference, so only those that ended or began in
//! between are read, and joined on their key:
//!
//! ```sql
//! SELECT key, change, columns
//! FROM (valid on the first day only) old FULL JOIN (valid on the second day only) new
//! ```

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, ScalarValue, TableReference};
use datafusion::functions::string::expr_fn::concat_ws;
use datafusion::logical_expr::{
    Expr, JoinType, LogicalPlan, Operator, binary_expr, cast, ident, lit, not, when,
};

use super::Subject;
use crate::error::Result;
use crate::pipeline::Project;
use crate::session::Rows;
use crate::types::Day;

const OLD: &str = "old";
const NEW: &str = "new";

impl Project {
    /// The keys of `table` whose row at the end of `to` is not what it was at the end of `from`.
    ///
    /// After the key come `change`, which is `added`, `changed` or `removed`, and for a changed key
    /// `columns`, the names of those that differ. A key that changed and changed back is left out.
    pub async fn diff(&self, table: &str, from: Day, to: Day) -> Result<Rows> {
        let subject = self.subject(table)?;
        let plan = subject.diff(subject.known(from)?, subject.known(to)?)?;
        subject.answer_in_key_order(plan).await
    }
}

impl Subject {
    fn diff(&self, from: Day, to: Day) -> Result<LogicalPlan> {
        let zipper = &self.zipper;
        let (early, late) = (from.min(to), from.max(to));
        let ended = zipper
            .valid_on(early)?
            .and(not(zipper.lasted_through(late)?));
        let began = zipper.valid_on(late)?.and(not(zipper.started_by(early)?));
        let (old, new) = if from <= to {
            (ended, began)
        } else {
            (began, ended)
        };
        let key = |side| {
            zipper
                .key
                .iter()
                .map(|name| of(side, name))
                .collect::<Vec<_>>()
        };
        let pairs = self.versions(old)?.alias(OLD)?.join(
            self.versions(new)?.alias(NEW)?.build()?,
            JoinType::Full,
            (key(OLD), key(NEW)),
            None,
        )?;

        let lacks = |side| Expr::from(of(side, &zipper.key[0])).is_null();
        let mut columns = Vec::new();
        for name in &zipper.key {
            let either = when(lacks(OLD), of(NEW, name).into()).otherwise(of(OLD, name).into())?;
            columns.push(either.alias(name));
        }
        let (change_name, columns_name) = (self.unused("change"), self.unused("columns"));
        let change = when(lacks(OLD), lit("added"))
            .when(lacks(NEW), lit("removed"))
            .otherwise(lit("changed"))?;
        let differing = when(not(lacks(OLD).or(lacks(NEW))), self.differing()?).end()?;
        columns.extend([change.alias(change_name), differing.alias(&columns_name)]);
        let differs = binary_expr(ident(columns_name), Operator::IsDistinctFrom, lit(""));
        Ok(pairs.project(columns)?.filter(differs)?.build()?)
    }

    /// The names of the columns in which a pair differs, with commas between.
    fn differing(&self) -> Result<Expr> {
        let mut names = vec![lit(ScalarValue::Utf8(None))];
        for (_, column) in self.attributes() {
            let value = |side| Expr::from(of(side, &column.name));
            let mut differs = binary_expr(value(OLD), Operator::IsDistinctFrom, value(NEW));
            if self.may_copy_end(column) {
                let is_own = |side| {
                    let end = cast(of(side, &self.zipper.end.name).into(), DataType::Utf8);
                    binary_expr(
                        cast(value(side), DataType::Utf8),
                        Operator::IsDistinctFrom,
                        end,
                    )
                };
                differs = differs.and(is_own(OLD).or(is_own(NEW)));
            }
            names.push(when(differs, lit(&column.name)).end()?);
        }
        Ok(concat_ws(lit(","), names))
    }

    /// `name`, changed if a column of the key has it.
    fn unused(&self, name: &str) -> String {
        let mut name = name.to_owned();
        while self.zipper.key.contains(&name) {
            name.push('_');
        }
        name
    }
}

fn of(side: &'static str, name: &str) -> Column {
    Column::new(Some(TableReference::bare(side)), name)
}
