//! Percentiles, from all the values of a group in order.

use datafusion::arrow::array::{Array, AsArray, Float64Builder};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::expr_fn::array_agg;
use datafusion::logical_expr::Expr;

use super::cast::shared;
use super::collection::{list, spans};
use super::{Call, kernel};
use crate::error::Result;
use crate::types::HiveType;

/// `percentile`: on a straight line between the two values nearest to the rank.
pub(super) fn exact(call: &Call) -> Result<Expr> {
    call.integer(0, &HiveType::BigInt)?;
    percentiles(call, |sorted, share| {
        let rank = (sorted.len() - 1) as f64 * share;
        let (low, high) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
        if low == high {
            low
        } else {
            (rank.ceil() - rank) * low + (rank - rank.floor()) * high
        }
    })
}

/// `percentile_approx`: what Hive reads off a histogram that has a bin for each distinct value.
pub(super) fn of_histogram(call: &Call) -> Result<Expr> {
    percentiles(call, |sorted, share| {
        let (total, mut before, mut previous) = (sorted.len() as f64, 0.0, sorted[0]);
        for bin in sorted.chunk_by(|a, b| a == b) {
            let height = bin.len() as f64;
            if (before + height) / total >= share {
                return previous + (share * total - before) * (bin[0] - previous) / height;
            }
            (before, previous) = (before + height, bin[0]);
        }
        previous
    })
}

/// `read` is given at least one value, and a share from 0 to 1.
fn percentiles(call: &Call, read: fn(&[f64], f64) -> f64) -> Result<Expr> {
    let several = call.types[1].is_nested();
    let ty = if several {
        DataType::new_list(DataType::Float64, true)
    } else {
        DataType::Float64
    };
    let shares: Option<Vec<f64>> = match call.convert(1, &ty)?.as_literal() {
        Some(ScalarValue::Float64(share)) => share.map(|share| vec![share]),
        Some(ScalarValue::List(shares)) => shares
            .value(0)
            .as_primitive::<Float64Type>()
            .iter()
            .collect(),
        _ => None,
    };
    let shares = shares
        .filter(|shares| !shares.is_empty() && shares.iter().all(|p| (0.0..=1.0).contains(p)))
        .ok_or_else(|| call.invalid("needs constant shares from 0 to 1"))?;
    let name = format!("{}{shares:?}{}", call.name, if several { "[]" } else { "" });
    Ok(kernel(
        name,
        ty,
        vec![array_agg(call.double(0)?)],
        move |arrays| {
            let groups = arrays[0].as_list::<i32>();
            let values = groups.values().as_primitive::<Float64Type>();
            let (mut results, mut sorted) = (Float64Builder::new(), Vec::new());
            let mut firsts = Float64Builder::new();
            for span in spans(groups, groups.offsets()) {
                sorted.clear();
                let present = span.into_iter().flatten().filter(|at| values.is_valid(*at));
                sorted.extend(present.map(|at| values.value(at)));
                sorted.sort_unstable_by(f64::total_cmp);
                results.extend(
                    shares
                        .iter()
                        .map(|share| sorted.first().map(|_| read(&sorted, *share))),
                );
                firsts.append_option(sorted.first().copied());
            }
            let results = shared(results.finish());
            if !several {
                return Ok(results);
            }
            let offsets =
                OffsetBuffer::from_lengths(std::iter::repeat_n(shares.len(), groups.len()));
            list(offsets, results, Some(&firsts.finish()))
        },
    ))
}
