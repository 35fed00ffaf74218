//! What a day does to one file that has open rows.
//!
//! A file with none of the day's keys is linked. One that stays mostly open is patched: the columns
//! that changed are encoded again and the others copied. Any other is split: the day's rows leave
//! it, and its open and closed rows part, so that closed rows are not read for ever.

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch, UInt64Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{concat, concat_batches, filter_record_batch, interleave, take};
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
        Ok(Self { versions: version_hashes(&rows, zipper)?.into_iter().zip(0..).collect(), rows })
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
    pub async fn touch(&self, files: &Files, keys: &KeySet, is_static: bool) -> Result<Option<Touched>> {
        let mask = self.find(files, keys).await?;
        let count = mask.count_set_bits() as u64;
        if count == 0 {
            return Ok(None);
        }
        let Note { rows, open, .. } = self.note;
        let stays_open = (rows - open + count) * SPLIT_AT < rows;
        let is_patched = stays_open && is_static && files.table.format == Format::Parquet;
        let (rows, remains) = self.extract(files, &mask, !is_patched, is_static).await?;
        Ok(Some(Touched { old: self.clone(), mask, rows, remains }))
    }

    async fn find(&self, files: &Files, keys: &KeySet) -> Result<BooleanBuffer> {
        let zipper = &files.shelf.zipper;
        let is_mixed = self.note.open < self.note.rows;
        let wanted = |name: &String| zipper.key.contains(name) || (is_mixed && *name == zipper.end.name);
        let columns = zipper.table.all_columns().enumerate().filter(|(_, column)| wanted(&column.name));
        let columns = columns.map(|(position, _)| position).collect();
        let mut batches = files.read(&self.spec, &self.file, Some(&columns)).await?;
        let mut mask = BooleanBufferBuilder::new(self.note.rows as usize);
        while let Some(batch) = batches.try_next().await? {
            let hashes = hash_keys(&zipper.keys(&batch)?, SEED)?;
            let found = BooleanBuffer::collect_bool(hashes.len(), |row| keys.contains(&hashes[row]));
            mask.append_buffer(&if is_mixed { &found & zipper.open_rows(&batch)?.values() } else { found });
        }
        Ok(mask.finish())
    }

    /// Reads the rows of `mask`, and where `splits` writes the others to new files.
    async fn extract(&self, files: &Files, mask: &BooleanBuffer, splits: bool, may_pool: bool) -> Result<(RecordBatch, Option<Remains>)> {
        let pools = may_pool && self.note.rows - self.note.open <= 4 * files.state.config().batch_size() as u64;
        let (mut open_file, mut closed_file, mut remains) = (files.create(), files.create(), Remains::default());
        let mut batches = files.read(&self.spec, &self.file, None).await?;
        let (mut taken, mut offset) = (Vec::new(), 0);
        while let Some(batch) = batches.try_next().await? {
            let mask = mask.slice(offset, batch.num_rows());
            offset += batch.num_rows();
            if splits {
                let open = files.shelf.zipper.open_rows(&batch)?.into_parts().0;
                open_file.write(&select(&batch, &open & &!&mask)?)?;
                match select(&batch, !&open)? {
                    closed if pools => remains.loose.push(closed),
                    closed => closed_file.write(&closed)?,
                }
            }
            taken.push(select(&batch, mask)?);
        }
        remains.files.extend(open_file.close()?.into_iter().chain(closed_file.close()?));
        Ok((concat_batches(&batches.schema(), &taken)?, splits.then_some(remains)))
    }
}

pub(super) fn select(batch: &RecordBatch, mask: BooleanBuffer) -> Result<RecordBatch> {
    Ok(filter_record_batch(batch, &BooleanArray::new(mask, None))?)
}

impl Touched {
    /// The files that take this one's place, and the rows of `output` that they hold.
    pub async fn settle(self, files: &Files, output: &Output) -> Result<(Remains, Vec<u64>)> {
        if let Some(remains) = self.remains {
            return Ok((remains, Vec::new()));
        }
        let hashes = version_hashes(&self.rows, &files.shelf.zipper)?;
        let successors: Option<Vec<u64>> = hashes.iter().map(|hash| output.versions.get(hash).copied()).collect();
        if let Some(successors) = successors
            && let Some(file) = self.patch(files, output, &successors).await?
        {
            return Ok((Remains { files: vec![file], loose: Vec::new() }, successors));
        }
        let (_, remains) = self.old.extract(files, &self.mask, true, true).await?;
        Ok((remains.unwrap_or_default(), Vec::new()))
    }

    /// A copy of the file in which the touched rows are these rows of `output`.
    async fn patch(&self, files: &Files, output: &Output, successors: &[u64]) -> Result<Option<DataFile>> {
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
        if let Some((_, ends)) = changed.iter().find(|(position, _)| files.table.columns[*position].name == zipper.end.name) {
            note.open -= ends.len() as u64;
            note.add_ends(&zipper.ends(ends)?);
        }
        let positions = changed.iter().map(|(position, _)| *position).collect();
        let old: Vec<_> = files.read(spec, file, Some(&positions)).await?.try_collect().await?;
        for (index, (_, values)) in changed.iter_mut().enumerate() {
            let mut taken = 0..;
            let mut offset = 0;
            let mut parts = Vec::new();
            for batch in &old {
                let mut sources: Vec<_> = (0..batch.num_rows()).map(|row| (0, row)).collect();
                for (row, new) in self.mask.slice(offset, batch.num_rows()).set_indices().zip(&mut taken) {
                    sources[row] = (1, new);
                }
                offset += batch.num_rows();
                parts.push(interleave(&[batch.column(index), values], &sources)?);
            }
            *values = concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?;
        }
        let patched = patch(file, &files.table, &changed, &files.stage)?;
        Ok(patched.map(|file| DataFile { note: Some(note.to_value().into()), ..file }))
    }
}
