//! Reads the arguments of LAG and LEAD.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};

/// A call that takes its first argument from a row at a fixed distance.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd)]
pub struct Shift {
    /// How many rows later in the window's order; negative for LAG.
    pub rows: i64,
    /// The value where there is no such row.
    pub default: ScalarValue,
}

impl Shift {
    /// `function`, if it is LAG or LEAD with a constant distance and default.
    pub fn of(function: &WindowFunction) -> Option<Self> {
        let direction = match function.fun.name() {
            _ if function.params.null_treatment == Some(NullTreatment::IgnoreNulls) => return None,
            "lag" => -1,
            "lead" => 1,
            _ => return None,
        };
        let constant = |position: usize, otherwise| match function.params.args.get(position) {
            Some(argument) => argument.clone().unalias().as_literal().cloned(),
            None => Some(otherwise),
        };
        let rows = constant(1, ScalarValue::from(1))?
            .cast_to(&datafusion::arrow::datatypes::DataType::Int32)
            .ok()?;
        Some(Self {
            rows: direction * i64::from(i32::try_from(rows).ok()?),
            default: constant(2, ScalarValue::Null)?,
        })
    }
}
