//! Aggregates over a frame that starts at its key's first row: `sum(x) OVER (PARTITION BY k ORDER BY t)`.
//!
//! One pass over a key gives the aggregate of each prefix, and each row takes the one that its frame is.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, Int64Array, PrimitiveArray,
    UInt32Array, make_comparator,
};
use datafusion::arrow::compute::{SortOptions, take};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use serde::{Deserialize, Serialize};

use crate::optimizer::keys::is_plain;

/// A call of an aggregate, FIRST_VALUE or LAST_VALUE.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Fold {
    kind: Kind,
    reach: Reach,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Kind {
    Count,
    Sum,
    Min,
    Max,
    First { skips_nulls: bool },
    Last { skips_nulls: bool },
}

/// The last row of a row's frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Reach {
    Itself,
    LastPeer,
    LastOfKey,
}

/// The positions of each key's rows, in the window's order, and that order.
pub(super) struct Frames<'a> {
    pub keys: &'a [&'a [u32]],
    pub compare: &'a dyn Fn(u32, u32) -> Ordering,
}

impl Fold {
    /// `function`, whose result is of type `ty`, if it is such a call.
    pub fn of(function: &WindowFunction, ty: &DataType) -> Option<Self> {
        let (params, frame) = (&function.params, &function.params.window_frame);
        let is_simple = params.args.len() == 1 && !params.distinct && params.filter.is_none();
        if !is_simple || !frame.start_bound.is_unbounded() {
            return None;
        }
        let reach = match (&frame.end_bound, frame.units) {
            (end, _) if end.is_unbounded() => Reach::LastOfKey,
            (WindowFrameBound::CurrentRow, WindowFrameUnits::Rows) => Reach::Itself,
            (WindowFrameBound::CurrentRow, _) => Reach::LastPeer,
            _ => return None,
        };
        let skips_nulls = params.null_treatment == Some(NullTreatment::IgnoreNulls);
        let kind = match (function.fun.name(), ty) {
            ("count", _) => Kind::Count,
            ("sum", DataType::Int64 | DataType::Float64 | DataType::Decimal128(..)) => Kind::Sum,
            ("min", _) if is_plain(ty) => Kind::Min,
            ("max", _) if is_plain(ty) => Kind::Max,
            ("first_value", _) => Kind::First { skips_nulls },
            ("last_value", _) => Kind::Last { skips_nulls },
            _ => return None,
        };
        Some(Self { kind, reach })
    }

    /// The result, of type `ty`, for each row of the argument `values`.
    pub fn evaluate(self, values: &ArrayRef, ty: &DataType, frames: &Frames) -> Result<ArrayRef> {
        let nulls = values.logical_nulls();
        let is_valid = |row: u32| nulls.as_ref().is_none_or(|all| all.is_valid(row as usize));
        // The others give the value of one row, which replaces the best so far if this says so.
        let replaces: Box<dyn Fn(u32, u32) -> bool> = match self.kind {
            Kind::Count => {
                let add = |count: i64, row| count + i64::from(is_valid(row));
                return Ok(Arc::new(Int64Array::from(self.scan(frames, add))));
            }
            Kind::Sum => {
                return Ok(match ty {
                    DataType::Int64 => self.sums::<Int64Type>(values, ty, frames),
                    DataType::Float64 => self.sums::<Float64Type>(values, ty, frames),
                    _ => self.sums::<Decimal128Type>(values, ty, frames),
                });
            }
            Kind::Min | Kind::Max => {
                let best_first = SortOptions::new(self.kind == Kind::Max, false);
                let compare = make_comparator(values, values, best_first)?;
                Box::new(move |row, best| compare(row as usize, best as usize).is_lt())
            }
            Kind::First { skips_nulls } => Box::new(move |_, best| skips_nulls && !is_valid(best)),
            Kind::Last { skips_nulls } => Box::new(move |row, _| !skips_nulls || is_valid(row)),
        };
        let choose =
            |best: Option<u32>, row| best.filter(|best| !replaces(row, *best)).or(Some(row));
        let sources = UInt32Array::from(self.scan(frames, choose));
        Ok(take(values, &sources, None)?)
    }

    fn sums<T: ArrowPrimitiveType>(
        self,
        values: &ArrayRef,
        ty: &DataType,
        frames: &Frames,
    ) -> ArrayRef {
        let values = values.as_primitive::<T>();
        let add = |sum: Option<T::Native>, row: u32| match values.is_valid(row as usize) {
            true => Some(
                sum.unwrap_or_default()
                    .add_wrapping(values.value(row as usize)),
            ),
            false => sum,
        };
        let sums = PrimitiveArray::<T>::from_iter(self.scan(frames, add));
        Arc::new(sums.with_data_type(ty.clone()))
    }

    /// For each row, the state after `step` has taken the rows of its frame.
    fn scan<S: Copy + Default>(self, frames: &Frames, step: impl Fn(S, u32) -> S) -> Vec<S> {
        let mut states = vec![S::default(); frames.keys.iter().map(|key| key.len()).sum()];
        let share_a_frame = |a: &u32, b: &u32| match self.reach {
            Reach::Itself => false,
            Reach::LastPeer => (frames.compare)(*a, *b).is_eq(),
            Reach::LastOfKey => true,
        };
        for key in frames.keys {
            let mut state = S::default();
            for rows in key.chunk_by(share_a_frame) {
                state = rows.iter().copied().fold(state, &step);
                rows.iter().for_each(|row| states[*row as usize] = state);
            }
        }
        states
    }
}
