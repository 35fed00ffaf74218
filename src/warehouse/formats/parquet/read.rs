//! Reads a piece of a Parquet file: prunes its row groups, selects rows, then decodes those.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use futures::{Stream, StreamExt, TryStreamExt, stream};

use super::file::{File, Group, byte_range};
use super::filter::{Condition, select};
use super::prune::prune;
use crate::error::Result;
use crate::types::Column;
use crate::warehouse::formats::columnar::naming_file;
use crate::warehouse::formats::{Batches, Piece, ReadRequest};

/// Exactly those rows of `piece` that meet the request's predicate, which may read any column.
pub fn read(piece: Piece, request: Arc<ReadRequest>) -> Batches {
    let shown = piece.shown.clone();
    naming_file(
        shown,
        "Parquet",
        stream::once(open(piece, request)).try_flatten(),
    )
}

/// What is read from each row group of a piece.
struct Reading {
    request: Arc<ReadRequest>,
    columns: Vec<Column>,
    conditions: Vec<Condition>,
}

async fn open(
    piece: Piece,
    request: Arc<ReadRequest>,
) -> Result<impl Stream<Item = Result<RecordBatch>>> {
    let range = piece.range.clone();
    let last_byte = piece.size.saturating_sub(1);
    let file = Arc::new(File::open(piece, request.zone).await?);
    request.check_fits(|position| file.find(&request.table.columns[position]).is_some())?;
    let begins_here = |group: &usize| {
        let first = file.metadata.row_group(*group).columns().first();
        first.is_some_and(|chunk| range.contains(&byte_range(chunk).start.min(last_byte)))
    };
    let mut groups: Vec<usize> = (0..file.metadata.num_row_groups())
        .filter(begins_here)
        .collect();
    let mut conditions = Vec::new();
    let columns = &request.table.columns;
    if let Some(predicate) = &request.predicate {
        let condition = Condition::new(predicate.clone(), columns)?;
        groups = prune(&file, groups, &condition).await?;
        conditions = condition.parts()?;
    }
    let reading = Arc::new(Reading {
        columns: (request.projection.iter().map(|&i| columns[i].clone())).collect(),
        request,
        conditions,
    });
    Ok(stream::iter(groups)
        .then(move |index| read_group(Group::new(file.clone(), index), reading.clone()))
        .try_flatten())
}

async fn read_group(mut group: Group, reading: Arc<Reading>) -> Result<Batches> {
    let selected = select(&mut group, &reading.conditions).await?;
    if group.rows() == 0 || selected.as_ref().is_some_and(|s| s.count_set_bits() == 0) {
        return Ok(stream::empty().boxed());
    }
    group.fetch(&reading.columns).await?;
    let batches = group.decode(
        &reading.columns,
        selected.as_ref(),
        reading.request.batch_rows,
    )?;
    let batches = batches.map(move |decoded| {
        let (rows, arrays) = decoded?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let schema = reading.request.schema.clone();
        Ok(RecordBatch::try_new_with_options(schema, arrays, &options)?)
    });
    Ok(stream::iter(batches).boxed())
}
