//! A result as one Parquet file, whose row groups are encoded in parallel.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, Fields};
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;

use super::sink::Sink;
use super::{groups, in_parallel};
use crate::error::Result;
use crate::warehouse::formats::parquet::{EncodedGroup, Export};

const GROUP_ROWS: usize = 128 * 1024;

/// Writes a whole result and returns the number of its rows.
pub async fn write(
    names: &[String],
    batches: SendableRecordBatchStream,
    sink: &mut Sink,
) -> Result<usize> {
    let unnamed = batches.schema();
    let columns: Fields = (unnamed.fields().iter().zip(names))
        .map(|(field, name)| Field::new(name, field.data_type().clone(), true))
        .collect();
    let mut file = Export::new(&columns, sink)?;
    let mut encoded = in_parallel(groups(batches, GROUP_ROWS), move |group| {
        let rows: usize = group.iter().map(RecordBatch::num_rows).sum();
        Ok((rows, EncodedGroup::new(&columns, &group)?))
    });
    let mut total = 0;
    while let Some((rows, group)) = encoded.try_next().await? {
        total += rows;
        file.append(&group)?;
        if file.sink().is_closed() {
            break;
        }
    }
    file.finish()?;
    Ok(total)
}
