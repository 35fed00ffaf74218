//! Reading and writing a history one file at a time.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::physical_plan::ExecutionPlan;

use super::note::Shelf;
use crate::error::Result;
use crate::session::{Session, Write};
use crate::types::{PartitionSpec, Zone};
use crate::warehouse::scan::{ScanExec, TableScan};
use crate::warehouse::write::{FileWriter, Layout};
use crate::warehouse::{DataFile, Partition, Stage, Table};

/// What tasks need in order to read the history's files and to write those of a statement.
pub(super) struct Files {
    pub shelf: Shelf,
    pub state: SessionState,
    pub stage: Stage,
    /// The table that is written, which is the target or is stored like it.
    pub table: Arc<Table>,
    strict: bool,
    zone: Zone,
}

/// A file that is begun when its first row comes.
pub(super) struct NewFile<'a> {
    files: &'a Files,
    writer: Option<FileWriter>,
}

impl Files {
    pub fn new(session: &Session, shelf: &Shelf, write: &Write) -> Result<Self> {
        Ok(Self {
            shelf: shelf.clone(),
            state: session.state()?,
            stage: write.transaction.stage()?,
            table: Arc::clone(&write.table),
            strict: session.variables().strict(),
            zone: session.zone()?,
        })
    }

    /// The rows of one of the target's files, in the file's order, with these columns or else all.
    pub async fn read(
        &self,
        spec: &PartitionSpec,
        file: &DataFile,
        columns: Option<&Vec<usize>>,
    ) -> Result<SendableRecordBatchStream> {
        let partitions = vec![Partition {
            spec: spec.clone(),
            files: vec![file.clone()],
        }];
        let table = TableScan::over(
            Arc::clone(&self.shelf.zipper.table),
            partitions.clone(),
            self.strict,
            self.zone,
        );
        let scan = table.scan(&self.state, columns, &[], None).await?;
        let context = self.state.task_ctx();
        Ok(match scan.downcast_ref::<ScanExec>() {
            Some(scan) => scan.in_order(partitions).execute(0, context)?,
            None => scan.execute(0, context)?,
        })
    }

    pub fn create(&self) -> NewFile<'_> {
        NewFile {
            files: self,
            writer: None,
        }
    }
}

impl NewFile<'_> {
    /// Appends rows that have all the table's columns.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let Files {
            stage,
            table,
            strict,
            shelf,
            ..
        } = self.files;
        match &mut self.writer {
            _ if batch.num_rows() == 0 => Ok(()),
            Some(writer) => writer.write(batch),
            none => none
                .insert(FileWriter::create(
                    stage,
                    table,
                    *strict,
                    Some(shelf.noter()),
                )?)
                .write(batch),
        }
    }

    pub fn close(self) -> Result<Option<DataFile>> {
        self.writer.map(FileWriter::close).transpose()
    }
}
