//! What a day does to one file that has open rows.
//!
//! A file with none of the day's keys is linked. One that stays mostly open is patched: the columns
//! that changed are encoded again and the others copied. Any other is split: the day's rows leave
//! it, and its open and closed rows part, so that closed rows are not read for ever.

use std::collections::BTreeSet;

use datafusion::arrow::array::{
    Array, ArrayRef, BooleanArray, BooleanBufferBuilder, MutableArrayData, RecordBatch,
    UInt64Array, make_array, new_null_array,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{concat_batches, filter_record_batch, take};
use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;

use super::files::Files;
use super::note::Note;
use crate::error::Result;
use crate::optimizer::hash_keys;
use crate::pipeline::zipper::{Zipper, column};
use crate::types::PartitionSpec;
use crate::warehouse::formats::parquet::patch;
use crate::warehouse::{DataFile, Format};

/// The seed of the hashes in a [`KeySet`].
pub(super) const SEED: u64 = 0;
/// A file is split once one in this many of its rows is closed.
const SPLIT_AT: u64 = 3;

/// The hashes of the day's keys. Another key with one of them goes through the query too, harmlessly.
pub(super) type KeySet = HashSet<u64>;

/// A file of the history.
#[derive(Debug, Clone)]
pub(super) struct OldFile {
    pub spec: PartitionSpec,
    pub file: DataFile,
    pub note: Note,
}

/// A file from which the open rows of the day's keys have been read.
pub(super) struct Touched {
    pub old: OldFile,
    /// Which of its rows those are.
    mask: BooleanBuffer,
    /// Those rows, with all the table's columns.
    pub rows: RecordBatch,
    /// Whether no column of `rows` was left unread.
    is_whole: bool,
    /// Its other rows; `None` while they wait to be patched.
    pub remains: Option<Remains>,
}

/// The rows of a file that do not go through the query.
#[derive(Default)]
pub(super) struct Remains {
    pub files: Vec<DataFile>,
    /// Closed rows that are too few for a file of their own.
    pub loose: Vec<RecordBatch>,
}

/// What the query gave, and where in it each version is.
pub(super) struct Output {
    pub rows: RecordBatch,
    versions: HashMap<u64, u64>,
}

impl Output {
    pub fn new(rows: RecordBatch, zipper: &Zipper) -> Result<Self> {
        Ok(Self {
            versions: version_hashes(&rows, zipper)?
                .into_iter()
                .zip(0..)
                .collect(),
            rows,
        })
    }
}

fn version_hashes(rows: &RecordBatch, zipper: &Zipper) -> Result<Vec<u64>> {
    let mut columns = zipper.keys(rows)?;
    columns.push(column(rows, &zipper.start.name)?.clone());
    Ok(hash_keys(&columns, SEED)?)
}

impl OldFile {
    /// Reads the open rows that have one of `keys`, if there are any. Where `is_static`, every row
    /// that the statement writes goes to the partition that this file goes to.
    pub async fn touch(
        &self,
        files: &Files,
        keys: &KeySet,
        is_static: bool,
        carried: &BTreeSet<usize>,
    ) -> Result<Option<Touched>> {
        let (mask, found) = self.find(files, keys).await?;
        let count = found.num_rows() as u64;
        if count == 0 {
            return Ok(None);
        }
        let Note { rows, open, .. } = self.note;
        let stays_open = (rows - open + count) * SPLIT_AT < rows;
        if stays_open && is_static && files.table.format == Format::Parquet {
            let rows = self.complete(files, &mask, &found, carried).await?;
            return Ok(Some(Touched {
                old: self.clone(),
                mask,
                rows,
                is_whole: carried.is_empty(),
                remains: None,
            }));
        }
        let (rows, remains) = self.split(files, &mask, is_static).await?;
        Ok(Some(Touched {
            old: self.clone(),
            mask,
            rows,
            is_whole: true,
            remains: Some(remains),
        }))
    }

    /// Which rows are open and have one of `keys`, and those rows in the columns that tell.
    async fn find(&self, files: &Files, keys: &KeySet) -> Result<(BooleanBuffer, RecordBatch)> {
        let zipper = &files.shelf.zipper;
        let is_mixed = self.note.open < self.note.rows;
        let wanted =
            |name: &String| zipper.key.contains(name) || (is_mixed && *name == zipper.end.name);
        let columns = zipper
            .table
            .all_columns()
            .enumerate()
            .filter(|(_, column)| wanted(&column.name));
        let columns = columns.map(|(position, _)| position).collect();
        let mut batches = files.read(&self.spec, &self.file, Some(&columns)).await?;
        let (mut mask, mut rows) = (
            BooleanBufferBuilder::new(self.note.rows as usize),
            Vec::new(),
        );
        while let Some(batch) = batches.try_next().await? {
            let hashes = hash_keys(&zipper.keys(&batch)?, SEED)?;
            let mut found =
                BooleanBuffer::collect_bool(hashes.len(), |row| keys.contains(&hashes[row]));
            if is_mixed {
                found = &found & zipper.open_rows(&batch)?.values();
            }
            mask.append_buffer(&found);
            rows.push(select(&batch, found)?);
        }
        Ok((mask.finish(), concat_batches(&batches.schema(), &rows)?))
    }

    /// The rows of `mask`, which are those `found`, in all columns; with NULL in those `carried`.
    async fn complete(
        &self,
        files: &Files,
        mask: &BooleanBuffer,
        found: &RecordBatch,
        carried: &BTreeSet<usize>,
    ) -> Result<RecordBatch> {
        let schema = files.shelf.zipper.table.schema();
        let is_due = |at: &usize| {
            !carried.contains(at) && found.column_by_name(schema.field(*at).name()).is_none()
        };
        let due = (0..schema.fields().len()).filter(is_due).collect();
        let mut batches = files.read(&self.spec, &self.file, Some(&due)).await?;
        let (mut rows, mut offset) = (Vec::new(), 0);
        while let Some(batch) = batches.try_next().await? {
            rows.push(select(&batch, mask.slice(offset, batch.num_rows()))?);
            offset += batch.num_rows();
        }
        let read = concat_batches(&batches.schema(), &rows)?;
        let columns = schema.fields().iter().map(|field| {
            let known = [found, &read]
                .into_iter()
                .find_map(|rows| rows.column_by_name(field.name()));
            known
                .cloned()
                .unwrap_or_else(|| new_null_array(field.data_type(), found.num_rows()))
        });
        Ok(RecordBatch::try_new(schema.clone(), columns.collect())?)
    }

    /// Reads the rows of `mask`, and writes the others to new files.
    async fn split(
        &self,
        files: &Files,
        mask: &BooleanBuffer,
        may_pool: bool,
    ) -> Result<(RecordBatch, Remains)> {
        let pools = may_pool
            && self.note.rows - self.note.open <= 4 * files.state.config().batch_size() as u64;
        let (mut open_file, mut closed_file, mut remains) =
            (files.create(), files.create(), Remains::default());
        let mut batches = files.read(&self.spec, &self.file, None).await?;
        let (mut taken, mut offset) = (Vec::new(), 0);
        while let Some(batch) = batches.try_next().await? {
            let mask = mask.slice(offset, batch.num_rows());
            offset += batch.num_rows();
            let open = files.shelf.zipper.open_rows(&batch)?.into_parts().0;
            open_file.write(&select(&batch, &open & &!&mask)?)?;
            match select(&batch, !&open)? {
                closed if pools => remains.loose.push(closed),
                closed => closed_file.write(&closed)?,
            }
            taken.push(select(&batch, mask)?);
        }
        remains
            .files
            .extend(open_file.close()?.into_iter().chain(closed_file.close()?));
        Ok((concat_batches(&batches.schema(), &taken)?, remains))
    }
}

pub(super) fn select(batch: &RecordBatch, mask: BooleanBuffer) -> Result<RecordBatch> {
    Ok(filter_record_batch(batch, &BooleanArray::new(mask, None))?)
}

impl Touched {
    /// The files that take this one's place, and the rows of `output` that they hold. `None` if it
    /// cannot be patched although the query has not seen all of its columns.
    pub async fn settle(
        self,
        files: &Files,
        output: &Output,
    ) -> Result<Option<(Remains, Vec<u64>)>> {
        if let Some(remains) = self.remains {
            return Ok(Some((remains, Vec::new())));
        }
        let hashes = version_hashes(&self.rows, &files.shelf.zipper)?;
        let successors: Option<Vec<u64>> = hashes
            .iter()
            .map(|hash| output.versions.get(hash).copied())
            .collect();
        if let Some(successors) = successors
            && let Some(file) = self.patch(files, output, &successors).await?
        {
            return Ok(Some((
                Remains {
                    files: vec![file],
                    loose: Vec::new(),
                },
                successors,
            )));
        }
        if !self.is_whole {
            return Ok(None);
        }
        Ok(Some((
            self.old.split(files, &self.mask, true).await?.1,
            Vec::new(),
        )))
    }

    /// A copy of the file in which the touched rows are these rows of `output`.
    async fn patch(
        &self,
        files: &Files,
        output: &Output,
        successors: &[u64],
    ) -> Result<Option<DataFile>> {
        let (zipper, OldFile { spec, file, note }) = (&files.shelf.zipper, &self.old);
        let successors = UInt64Array::from(successors.to_vec());
        let mut changed: Vec<(usize, ArrayRef)> = Vec::new();
        for (position, column) in files.table.columns.iter().enumerate() {
            let new = take(output.rows.column(position), &successors, None)?;
            if new.to_data() != self.rows.column(position).to_data() {
                // Then two versions had one hash, and this is not the same version at all.
                if zipper.key.contains(&column.name) || column.name == zipper.start.name {
                    return Ok(None);
                }
                changed.push((position, new));
            }
        }
        if changed.is_empty() {
            return Ok(Some(file.clone()));
        }

        let mut note = *note;
        if let Some((_, ends)) = changed
            .iter()
            .find(|(position, _)| files.table.columns[*position].name == zipper.end.name)
        {
            note.open -= ends.len() as u64;
            note.add_ends(&zipper.ends(ends)?);
        }
        let positions = changed.iter().map(|(position, _)| *position).collect();
        let old: Vec<_> = files
            .read(spec, file, Some(&positions))
            .await?
            .try_collect()
            .await?;
        for (index, (_, values)) in changed.iter_mut().enumerate() {
            let parts: Vec<_> = old
                .iter()
                .map(|batch| batch.column(index).to_data())
                .chain([values.to_data()])
                .collect();
            let mut merged = MutableArrayData::new(parts.iter().collect(), false, self.mask.len());
            let (mut offset, mut taken) = (0, 0);
            for (part, batch) in old.iter().enumerate() {
                let mut from = 0;
                for (first, end) in self.mask.slice(offset, batch.num_rows()).set_slices() {
                    merged.try_extend(part, from, first)?;
                    merged.try_extend(old.len(), taken, taken + end - first)?;
                    (from, taken) = (end, taken + end - first);
                }
                merged.try_extend(part, from, batch.num_rows())?;
                offset += batch.num_rows();
            }
            *values = make_array(merged.freeze());
        }
        let patched = patch(file, &files.table, &changed, &files.stage)?;
        Ok(patched.map(|file| DataFile {
            note: Some(note.to_value().into()),
            ..file
        }))
    }
}
