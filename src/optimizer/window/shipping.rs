//! The window operator on its way to another process, which only [`Way::Shuffled`] can run in.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_plan::ExecutionPlan;
use serde::{Deserialize, Serialize};

use super::exec::Way;
use super::fold::Fold;
use super::{Call, NeighbourExec, Shift, Spec};
use crate::error::Result;
use crate::types::Parcel;

#[derive(Serialize, Deserialize)]
struct Facts {
    width: usize,
    key: Vec<usize>,
    /// Each column, whether it descends, and whether its NULLs come first.
    order: Vec<(usize, bool, bool)>,
    calls: Vec<PackedCall>,
    buckets: usize,
}

#[derive(Serialize, Deserialize)]
enum PackedCall {
    RowNumber,
    Rank,
    DenseRank,
    Fold(usize, Fold),
    /// The column, the distance, and the position of the default among the parcel's constants.
    Shift(usize, i64, usize),
}

impl NeighbourExec {
    /// All but its input.
    pub fn pack(&self) -> Result<Parcel> {
        let Way::Shuffled { count } = self.way else {
            return Err(Parcel::damaged("a window's streams share their work"));
        };
        let (spec, mut defaults) = (&self.spec, Vec::new());
        let calls = spec.calls.iter().map(|call| match call {
            Call::RowNumber => PackedCall::RowNumber,
            Call::Rank => PackedCall::Rank,
            Call::DenseRank => PackedCall::DenseRank,
            Call::Fold(column, fold) => PackedCall::Fold(*column, *fold),
            Call::Shift(column, Shift { rows, default }) => {
                defaults.push(lit(default.clone()));
                PackedCall::Shift(*column, *rows, defaults.len() - 1)
            }
        });
        let order = spec.order.iter();
        let facts = Facts {
            width: spec.width,
            key: spec.key.clone(),
            order: (order.map(|(at, way)| (*at, way.descending, way.nulls_first))).collect(),
            calls: calls.collect(),
            buckets: count,
        };
        Parcel::new(&facts, Arc::clone(&spec.schema), defaults)
    }

    /// The operator that was [packed](Self::pack), over `input`.
    pub fn unpack(parcel: &Parcel, input: Arc<dyn ExecutionPlan>) -> Result<Self> {
        let facts: Facts = parcel.facts()?;
        let calls = facts.calls.into_iter().map(|call| match call {
            PackedCall::RowNumber => Some(Call::RowNumber),
            PackedCall::Rank => Some(Call::Rank),
            PackedCall::DenseRank => Some(Call::DenseRank),
            PackedCall::Fold(column, fold) => Some(Call::Fold(column, fold)),
            PackedCall::Shift(column, rows, default) => {
                let default = parcel.constant(default)?.clone();
                Some(Call::Shift(column, Shift { rows, default }))
            }
        });
        let calls = calls.collect::<Option<_>>();
        let order = facts.order.into_iter();
        let spec = Spec {
            width: facts.width,
            key: facts.key,
            order: (order.map(|(at, down, first)| (at, SortOptions::new(down, first)))).collect(),
            calls: calls.ok_or_else(|| Parcel::damaged("LAG or LEAD lacks its default"))?,
            schema: Arc::clone(&parcel.schema),
        };
        let count = facts.buckets;
        Ok(Self::new(Arc::new(spec), input, Way::Shuffled { count }))
    }
}
