//! The rows of one partition and group on their way to files.
//!
//! An outlet has at most one job running, so its row groups are written in order.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;

use super::{Destination, FileWriter, joined};
use crate::error::{Error, Result};
use crate::warehouse::DataFile;
use crate::warehouse::formats::columnar::{GROUP_BYTES, GROUP_ROWS, size_of_rows};

/// What an array costs besides its values.
const ARRAY_OVERHEAD: usize = 256;

/// Rows that wait to be written, and the files that earlier rows went to.
#[derive(Default)]
pub(super) struct Outlet {
    batches: Vec<RecordBatch>,
    rows: usize,
    /// The memory that the waiting rows take.
    pub bytes: usize,
    /// The rows since the last file was closed on request, waiting ones included.
    pub unclosed_rows: usize,
    /// The row groups since then, for each of which a writer may be keeping a part of its footer.
    pub unclosed_groups: usize,
    /// How many bytes the router had seen when the last rows came.
    pub last_used: usize,
    job: Option<SpawnedTask<Result<Files>>>,
}

#[derive(Default)]
struct Files {
    closed: Vec<DataFile>,
    open: Option<FileWriter>,
}

impl Outlet {
    /// Adds rows, and returns the memory that they take.
    pub fn push(&mut self, batch: RecordBatch) -> usize {
        let bytes = size_of_rows(&batch) + ARRAY_OVERHEAD * batch.num_columns();
        self.bytes += bytes;
        self.rows += batch.num_rows();
        self.unclosed_rows += batch.num_rows();
        self.batches.push(batch);
        bytes
    }

    /// Whether the waiting rows make a row group.
    pub fn is_full(&self) -> bool {
        self.rows >= GROUP_ROWS || self.bytes >= GROUP_BYTES
    }

    /// Whether all rows of `other` are still waiting, and fit in a row group with those here.
    pub fn can_absorb(&self, other: &Self) -> bool {
        other.job.is_none() && self.rows + other.rows <= GROUP_ROWS
    }

    /// Takes over the rows of `other`, for which [`Self::can_absorb`] holds.
    pub fn absorb(&mut self, other: Self) {
        for batch in other.batches {
            self.push(batch);
        }
    }

    /// Starts to write the waiting rows once an encoder is free, and perhaps to `close` the file.
    pub async fn flush(&mut self, destination: &Arc<Destination>, close: bool) -> Result<()> {
        if self.unclosed_rows == 0 {
            return Ok(());
        }
        let files = self.settle().await?;
        let permit = destination.encoders.clone().acquire_owned().await;
        let permit = permit.map_err(|_| Error::Interrupted)?;
        let (batches, destination) = (std::mem::take(&mut self.batches), destination.clone());
        self.job = Some(SpawnedTask::spawn_blocking(move || {
            let _permit = permit;
            files.write(&destination, batches, close)
        }));
        (self.rows, self.bytes) = (0, 0);
        self.unclosed_groups += 1;
        if close {
            (self.unclosed_rows, self.unclosed_groups) = (0, 0);
        }
        Ok(())
    }

    /// The files, after a flush that closed the last.
    pub async fn into_files(mut self) -> Result<Vec<DataFile>> {
        Ok(self.settle().await?.closed)
    }

    async fn settle(&mut self) -> Result<Files> {
        match self.job.take() {
            Some(job) => joined(job).await,
            None => Ok(Files::default()),
        }
    }
}

impl Files {
    fn write(mut self, to: &Destination, batches: Vec<RecordBatch>, close: bool) -> Result<Self> {
        for batch in batches {
            let writer = match self.open.take() {
                Some(writer) => writer,
                None => {
                    let noter = to.layout.as_ref().map(|layout| layout.noter());
                    FileWriter::create(&to.stage, &to.table, to.strict, noter)?
                }
            };
            self.open.insert(writer).write(&batch)?;
        }
        match self.open.take_if(|writer| close || writer.is_full()) {
            Some(writer) => self.closed.push(writer.close()?),
            None => self.open.iter_mut().try_for_each(FileWriter::rest)?,
        }
        Ok(self)
    }
}
