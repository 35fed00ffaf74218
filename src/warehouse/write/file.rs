//! One staged file of a table, in any format.

use datafusion::arrow::array::RecordBatch;

use super::Noter;
use crate::error::Result;
use crate::warehouse::formats::Encoder;
use crate::warehouse::{DataFile, Stage, StagedFile, Table};

/// A file is full with this many rows.
const FILE_ROWS: u64 = 1_000_000;
/// A file is also full with this many bytes.
const FILE_BYTES: u64 = 128 << 20;

/// Writes one file. Its calls block while they encode and write.
pub struct FileWriter {
    file: StagedFile,
    encoder: Box<dyn Encoder>,
    noter: Option<Box<dyn Noter>>,
    data_columns: Vec<usize>,
    rows: u64,
}

impl FileWriter {
    /// Starts a file of `table`, whose note `noter` makes. Where `strict`, text that would not
    /// read back is an error.
    pub fn create(
        stage: &Stage,
        table: &Table,
        strict: bool,
        noter: Option<Box<dyn Noter>>,
    ) -> Result<Self> {
        let file = stage.create_file(table.format.extension())?;
        Ok(Self {
            encoder: table
                .format
                .encoder(table, strict, Box::new(file.clone()))?,
            file,
            noter,
            data_columns: (0..table.columns.len()).collect(),
            rows: 0,
        })
    }

    /// Appends rows, whose first columns are the table's data columns. Only the noter sees others.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if let Some(noter) = &mut self.noter {
            noter.see(batch)?;
        }
        self.rows += batch.num_rows() as u64;
        self.encoder.write(&batch.project(&self.data_columns)?)
    }

    /// Whether further rows should go to a new file.
    pub fn is_full(&self) -> bool {
        self.rows >= FILE_ROWS || self.file.size() >= FILE_BYTES
    }

    /// Writes out the rows so far, and gives up the descriptor until the next write.
    pub fn rest(&mut self) -> Result<()> {
        self.encoder.flush()?;
        self.file.park();
        Ok(())
    }

    /// Completes the file.
    pub fn close(self) -> Result<DataFile> {
        self.encoder.finish()?;
        self.file.finish(self.rows, self.noter.map(Noter::finish))
    }
}
