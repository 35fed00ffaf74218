//! The lengths of CHAR and VARCHAR, which a plan does not hold.
//!
//! In a plan all text is STRING, and a CHAR has no trailing spaces. A column's declared type is
//! kept beside the plan for as long as the value is passed on unchanged.

use std::sync::Arc;

use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, TableSource};

use super::expr::Binder;
use super::scope::Output;
use crate::error::Result;
use crate::functions;
use crate::hiveql::syntax::{self, Call, Kind};
use crate::types::HiveType;
use crate::warehouse::scan::TableScan;

/// `ty`, if it says more than its Arrow form does.
fn with_length(ty: &HiveType) -> Option<HiveType> {
    let is_plain = HiveType::from_arrow(&ty.to_arrow()).is_ok_and(|plain| plain == *ty);
    (!is_plain).then(|| ty.clone())
}

/// The declared type of a column of a UNION whose branches have the types `a` and `b`.
pub(super) fn of_union(a: Option<HiveType>, b: Option<HiveType>) -> Option<HiveType> {
    match (a?, b?) {
        (HiveType::Char(a), HiveType::Char(b)) => Some(HiveType::Char(a.max(b))),
        (HiveType::Varchar(a), HiveType::Varchar(b)) => Some(HiveType::Varchar(a.max(b))),
        (a, b) => (a == b).then_some(a),
    }
}

impl Output {
    /// Notes the declared types of columns that are those of the table `source`.
    pub fn declared_by(mut self, source: &Arc<dyn TableSource>) -> Self {
        if let Ok(provider) = source_as_provider(source)
            && let Some(scan) = provider.downcast_ref::<TableScan>()
        {
            for column in scan.table().all_columns() {
                if let Some(ty) = with_length(&column.ty)
                    && let Some(label) = self.labels.iter_mut().find(|l| l.name == column.name)
                {
                    label.declared = Some(ty);
                }
            }
        }
        self
    }
}

impl Binder<'_, '_> {
    /// The type of `expr`, which has been bound, if that has a length.
    pub fn declared(&self, expr: &syntax::Expr) -> Option<HiveType> {
        let column = |relation: Option<&str>, name: &str| {
            let mut columns = self.scope.of(relation);
            columns.find(|column| column.name == name)?.declared.clone()
        };
        match &expr.kind {
            Kind::Cast(_, ty) => with_length(ty),
            Kind::Name(name) => column(None, name),
            Kind::Dot(base, name) => match &base.kind {
                Kind::Name(relation) => column(Some(relation), &name.text),
                Kind::Dot(_, table) => column(Some(&table.text), &name.text),
                _ => None,
            },
            Kind::Call(call) => {
                let mut types = results(call)
                    .filter(|result| !matches!(result.kind, Kind::Null))
                    .map(|result| self.declared(result));
                let first = types.next()??;
                types.all(|ty| ty.as_ref() == Some(&first)).then_some(first)
            }
            _ => None,
        }
    }

    /// Adapts the bound `args` of the few calls to which CHAR or VARCHAR is not STRING.
    pub fn mind_lengths(&self, call: &Call, args: &mut [Expr]) -> Result<()> {
        match (call.name.text.as_str(), args) {
            ("hash", args) => {
                for (arg, written) in args.iter_mut().zip(&call.args) {
                    if self.declared(written).is_some_and(|ty| ty.is_text()) {
                        *arg = self.apply("binary", vec![arg.clone()])?;
                    }
                }
            }
            ("=" | "==" | "<>" | "!=" | "<" | "<=" | ">" | ">=" | "<=>", [left, right]) => {
                self.fit_constant(left, right)?;
                self.fit_constant(right, left)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Hive casts constant text to the type of a CHAR column that it is compared with.
    fn fit_constant(&self, column: &Expr, constant: &mut Expr) -> Result<()> {
        if let Some(value) = constant.as_literal()
            && value.try_as_str().is_some()
            && let Some(visible) = self.scope.columns.iter().find(|c| c.expr == *column)
            && let Some(ty @ HiveType::Char(_)) = &visible.declared
        {
            let zone = self.planner.env.zone;
            *constant = functions::cast(constant.clone(), &value.data_type(), ty, zone)?;
        }
        Ok(())
    }
}

/// The arguments of which `call` gives one unchanged; none if it computes a new value.
fn results(call: &Call) -> impl Iterator<Item = &syntax::Expr> {
    let last = call.args.len().saturating_sub(1);
    let is_result = move |at: usize| match call.name.text.as_str() {
        "coalesce" | "nvl" | "greatest" | "least" | "min" | "max" => true,
        "first_value" | "last_value" | "nullif" => at == 0,
        "lag" | "lead" => at != 1,
        "if" | "nvl2" => at > 0,
        "when" => at % 2 == 1 || at == last,
        "case" => at > 0 && (at.is_multiple_of(2) || at == last),
        _ => false,
    };
    let args = call.args.iter().enumerate();
    args.filter_map(move |(at, arg)| is_result(at).then_some(arg))
}
