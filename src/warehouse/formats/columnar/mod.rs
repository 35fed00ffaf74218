//! What Parquet and ORC share: fetching ranges, fitting a file's types to its table's, and
//! gathering rows into groups.

pub mod conform;
pub mod dictionary;
pub mod fetch;
#[cfg(test)]
mod tests;
pub mod time;

use std::panic::AssertUnwindSafe;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::DataType;
use futures::{Stream, StreamExt};

use super::{Batches, Encoder};
use crate::error::{Error, Result};

/// A row group or stripe ends once it has this many rows. With one more slice it is still under
/// 2^17, so a bloom filter, whose size is a power of two, is well used.
pub const GROUP_ROWS: usize = 120_000;
/// A row group or stripe also ends once its rows take this much memory.
pub const GROUP_BYTES: usize = 48 << 20;
/// A larger batch is taken in slices of this many rows.
pub const SLICE_ROWS: usize = 8192;

/// A format that writes its rows in groups, each column by column.
pub trait GroupWriter: Send {
    /// Writes `batches` as one group; there is at least one row.
    fn write_group(&mut self, batches: &[RecordBatch]) -> Result<()>;

    /// Writes the footer and flushes the sink.
    fn finish(self) -> Result<()>;
}

/// The [`Encoder`] of a [`GroupWriter`]. It holds rows as they come until they fill a group.
pub struct Grouped<W> {
    writer: W,
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
}

impl<W: GroupWriter + 'static> Grouped<W> {
    /// An encoder that writes with `writer`.
    pub fn encoder(writer: W) -> Box<dyn Encoder> {
        Box::new(Self {
            writer,
            batches: Vec::new(),
            rows: 0,
            bytes: 0,
        })
    }
}

impl<W: GroupWriter> Encoder for Grouped<W> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        for slice in slices(batch) {
            self.rows += slice.num_rows();
            self.bytes += size_of_rows(&slice);
            self.batches.push(slice);
            if self.rows >= GROUP_ROWS || self.bytes >= GROUP_BYTES {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        (self.rows, self.bytes) = (0, 0);
        match std::mem::take(&mut self.batches) {
            batches if batches.is_empty() => Ok(()),
            batches => self.writer.write_group(&batches),
        }
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.flush()?;
        self.writer.finish()
    }
}

/// The rows of `batch`, at most [`SLICE_ROWS`] at a time.
pub fn slices(batch: &RecordBatch) -> impl Iterator<Item = RecordBatch> {
    let starts = (0..batch.num_rows()).step_by(SLICE_ROWS);
    starts.map(|from| batch.slice(from, SLICE_ROWS.min(batch.num_rows() - from)))
}

/// The bytes of the rows of `batch`, without the rest of any buffers that it is a slice of.
pub fn size_of_rows(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|c| size_of_values(c)).sum()
}

fn size_of_values(array: &dyn Array) -> usize {
    let range = |offsets: &[i32]| {
        let (first, last) = (offsets[0], offsets[array.len()]);
        (first as usize, (last - first) as usize)
    };
    let items = |items: &dyn Array, offsets| {
        let (from, length) = range(offsets);
        size_of_values(&items.slice(from, length))
    };
    let varying = match array.data_type() {
        DataType::Utf8 => range(array.as_string::<i32>().value_offsets()).1,
        DataType::Binary => range(array.as_binary::<i32>().value_offsets()).1,
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            items(list.values(), list.value_offsets())
        }
        DataType::Map(..) => items(array.as_map().entries(), array.as_map().value_offsets()),
        DataType::Struct(_) => {
            let members = array.as_struct().columns().iter();
            members.map(|member| size_of_values(member)).sum()
        }
        _ => 0,
    };
    varying + array.len() * array.data_type().primitive_width().unwrap_or(4)
}

/// One column of `batches`, an array for each.
pub fn chunks(batches: &[RecordBatch], column: usize) -> Vec<ArrayRef> {
    batches.iter().map(|b| b.column(column).clone()).collect()
}

/// `chunks` as one array.
pub fn joined(chunks: &[ArrayRef]) -> Result<ArrayRef> {
    let chunks: Vec<&dyn Array> = chunks.iter().map(AsRef::as_ref).collect();
    Ok(datafusion::arrow::compute::concat(&chunks)?)
}

/// Appends `value` seven bits at a time, the lowest first.
pub fn put_varint(mut value: u128, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Names the file in each error of `batches`. The decoders panic on some damaged files, which
/// becomes such an error too.
pub fn naming_file(
    shown: String,
    format: &'static str,
    batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
) -> Batches {
    let damaged = |_| Err(Error::Data("the file is damaged".into()));
    let name = move |error| match error {
        Error::Data(cause) => Error::Data(format!("cannot read {shown} as {format}: {cause}")),
        other => other,
    };
    AssertUnwindSafe(batches)
        .catch_unwind()
        .map(move |caught| caught.unwrap_or_else(damaged).map_err(&name))
        .boxed()
}

/// The error of a sink, whose text names its file.
pub fn sink_error(error: std::io::Error) -> Error {
    (error.downcast::<Error>()).unwrap_or_else(|error| Error::Data(error.to_string()))
}
