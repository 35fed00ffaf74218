//! Works out a window's values for rows that hold all of each of their keys.
//!
//! The rows do not move: only their positions are sorted, by key and then in the window's order.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, RecordBatch, UInt32Array, UInt64Array, make_comparator,
};
use datafusion::arrow::compute::{SortOptions, concat, take};
use datafusion::error::Result;

use super::fold::Frames;
use super::{Call, Spec};
use crate::optimizer::keys::KeyTable;

/// The window's output for `rows`, in their order.
pub(super) fn evaluate(spec: &Spec, rows: &RecordBatch) -> Result<RecordBatch> {
    let compare = comparator(rows, &spec.order)?;
    let (mut positions, starts) = by_key(spec, rows)?;
    for range in starts.windows(2) {
        positions[range[0]..range[1]].sort_by(|a, b| compare(*a, *b));
    }
    let keys = starts.windows(2).map(|at| &positions[at[0]..at[1]]);
    let keys: Vec<_> = keys.collect();

    let calls = spec.calls.iter().zip(&spec.schema.fields()[spec.width..]);
    let values = calls.map(|(call, field)| -> Result<ArrayRef> {
        if let Call::Fold(column, fold) = call {
            let frames = Frames {
                keys: &keys,
                compare: &compare,
            };
            return fold.evaluate(rows.column(*column), field.data_type(), &frames);
        }
        if let Call::Shift(column, shift) = call {
            // The default stands behind the last row.
            let mut sources = vec![rows.num_rows() as u32; rows.num_rows()];
            let distance = shift.rows.unsigned_abs() as usize;
            for (earlier, later) in keys
                .iter()
                .flat_map(|key| key.iter().zip(key.iter().skip(distance)))
            {
                let (to, from) = if shift.rows < 0 {
                    (later, earlier)
                } else {
                    (earlier, later)
                };
                sources[*to as usize] = *from;
            }
            let values = concat(&[
                rows.column(*column) as &dyn Array,
                &shift.default.to_array()?,
            ])?;
            return Ok(take(&values, &UInt32Array::from(sources), None)?);
        }
        let mut ranks = vec![1; rows.num_rows()];
        for (pair, number) in keys.iter().flat_map(|key| key.windows(2).zip(2..)) {
            let before = ranks[pair[0] as usize];
            ranks[pair[1] as usize] = match call {
                Call::RowNumber => number,
                _ if compare(pair[0], pair[1]).is_eq() => before,
                Call::Rank => number,
                _ => before + 1,
            };
        }
        Ok(Arc::new(UInt64Array::from(ranks)))
    });
    spec.output(rows, values.collect::<Result<_>>()?)
}

/// `rows` by key and then in the window's order, which is how Hive gives them.
pub(super) fn sorted(spec: &Spec, rows: &RecordBatch) -> Result<RecordBatch> {
    let keys = spec
        .key
        .iter()
        .map(|column| (*column, SortOptions::default()));
    let compare = comparator(
        rows,
        &keys.chain(spec.order.iter().copied()).collect::<Vec<_>>(),
    )?;
    let mut positions: Vec<_> = (0..rows.num_rows() as u32).collect();
    positions.sort_by(|a, b| compare(*a, *b));
    Ok(datafusion::arrow::compute::take_record_batch(
        rows,
        &UInt32Array::from(positions),
    )?)
}

fn comparator(
    rows: &RecordBatch,
    order: &[(usize, SortOptions)],
) -> Result<impl Fn(u32, u32) -> Ordering + use<>> {
    let columns = order.iter().map(|(column, options)| {
        make_comparator(rows.column(*column), rows.column(*column), *options)
    });
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    Ok(move |a: u32, b: u32| {
        columns
            .iter()
            .map(|compare| compare(a as usize, b as usize))
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    })
}

/// The positions of the rows with each key's together, and where each key's begin and the last end.
fn by_key(spec: &Spec, rows: &RecordBatch) -> Result<(Vec<u32>, Vec<usize>)> {
    let mut table = KeyTable::default();
    let numbers = table.number(&spec.keys(rows))?;
    let mut starts = vec![0; table.len() + 1];
    numbers.iter().for_each(|key| starts[*key as usize] += 1);
    (1..starts.len()).for_each(|key| starts[key] += starts[key - 1]);
    // Filled from the back, each key's end moves to its start.
    let mut positions = vec![0; numbers.len()];
    for (row, key) in numbers.iter().enumerate().rev() {
        starts[*key as usize] -= 1;
        positions[starts[*key as usize]] = row as u32;
    }
    Ok((positions, starts))
}
