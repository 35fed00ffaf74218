//! Writes results to standard output or a file, in any [`Format`].
//!
//! Rows are streamed: batches are encoded on all threads and written in their order. A file is
//! replaced only by a complete result, and a reader that has gone away is no error.

mod json;
mod lines;
mod parquet;
mod sink;
pub mod table;
mod xlsx;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use datafusion::arrow::array::RecordBatch;
use datafusion::execution::SendableRecordBatchStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};

use self::lines::LineFormat;
use self::sink::Sink;
use crate::error::{Error, Result};
use crate::session::{Rows, Session};

/// How rows are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// Aligned columns, with every row and whole cells
    Table,
    /// Hive's form: tabs, no header, NULL
    Tsv,
    /// RFC 4180 with a header; NULL is an empty field
    Csv,
    /// One array of objects
    Json,
    /// One object per line
    Jsonl,
    /// A pipe table
    Markdown,
    /// Typed columns, compressed with Snappy
    Parquet,
    /// An Excel workbook, with a sheet per result
    Xlsx,
}

impl Format {
    fn is_binary(self) -> bool {
        matches!(self, Self::Parquet | Self::Xlsx)
    }

    fn of_file(path: &Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        match extension.to_lowercase().as_str() {
            "" | "txt" | "out" | "dat" => Ok(Self::Tsv),
            "md" => Ok(Self::Markdown),
            "ndjson" => Ok(Self::Jsonl),
            other => Self::from_str(other, false).map_err(|_| {
                Error::Usage(format!(
                    "the name {} does not tell a format; choose one with --format",
                    path.display()
                ))
            }),
        }
    }
}

/// The flags of a command that prints rows.
#[derive(Debug, Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// [default: by --output's extension; else a table on a terminal and tsv on a pipe]
    #[arg(long, value_name = "FORMAT")]
    format: Option<Format>,
    /// Write the rows to FILE, which is replaced only once they are complete
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl OutputArgs {
    /// Whether neither a format nor a file was asked for.
    pub fn is_default(&self) -> bool {
        self.format.is_none() && self.output.is_none()
    }
}

/// Where the results of one command go.
pub struct Output {
    sink: Sink,
    /// `None` for a glance on a terminal: a table cut to fit it.
    format: Option<Format>,
    workbook: Option<xlsx::Book>,
    results: usize,
}

impl Output {
    /// Opens the destination, so that a wrong one is refused before any work is done.
    pub fn open(args: &OutputArgs) -> Result<Self> {
        let format = match (args.format, &args.output) {
            (None, Some(path)) => Some(Format::of_file(path)?),
            (format, _) => format,
        };
        let sink = Sink::open(args.output.as_deref())?;
        if sink.is_terminal() && format.is_some_and(Format::is_binary) {
            let advice = "this format is not text; name a file with --output";
            return Err(Error::Usage(advice.into()));
        }
        Ok(Self {
            format: format.or((!sink.is_terminal()).then_some(Format::Tsv)),
            sink,
            workbook: None,
            results: 0,
        })
    }

    /// Whether a person is reading, and has asked for no particular format.
    pub fn is_glance(&self) -> bool {
        self.format.is_none()
    }

    /// Writes one result of `session` and returns the number of its rows.
    pub async fn rows(&mut self, rows: Rows, session: &Session) -> Result<usize> {
        let (names, batches) = (&rows.names, rows.batches);
        let has_header = session.variables().flag("hive.cli.print.header") == Some(true);
        self.results += 1;
        let sink = &mut self.sink;
        let lines = match self.format {
            None => return table::glance(names, batches, sink).await,
            Some(Format::Table) => return table::write(names, batches, sink).await,
            Some(Format::Parquet) if self.results > 1 => {
                let advice = "a Parquet file holds one result; run each query on its own";
                return Err(Error::Usage(advice.into()));
            }
            Some(Format::Parquet) => return parquet::write(&distinct(names), batches, sink).await,
            Some(Format::Xlsx) => {
                let workbook = self.workbook.get_or_insert_with(xlsx::Book::new);
                return workbook.add_sheet(names, batches).await;
            }
            Some(Format::Tsv) => LineFormat::tsv(&rows.headers, has_header),
            Some(Format::Csv) => LineFormat::csv(names),
            Some(Format::Json) => LineFormat::json(&distinct(names)),
            Some(Format::Jsonl) => LineFormat::json_lines(&distinct(names)),
            Some(Format::Markdown) => LineFormat::markdown(names),
        };
        lines.write(batches, sink).await
    }

    /// Writes text that is already laid out for a terminal.
    pub fn styled(&mut self, text: &str) -> Result<()> {
        self.sink.put_styled(text)
    }

    /// Completes the output. Without this, a file that `--output` names is left as it was.
    pub fn finish(mut self) -> Result<()> {
        if self.results == 0 && self.format.is_some_and(Format::is_binary) {
            let fault = "the statements ran, but none gave a result, so no file was written";
            return Err(Error::Usage(fault.into()));
        }
        if let Some(workbook) = self.workbook {
            workbook.save(&mut self.sink)?;
        }
        self.sink.finish()
    }
}

/// Writes text to standard output, where its styles are kept only for a terminal.
pub fn print(text: &str) -> Result<()> {
    Sink::open(None)?.put_styled(text)
}

/// Names for formats that find a column by its name: `SELECT a, a` gives `a` and `a_1`.
fn distinct(names: &[String]) -> Vec<String> {
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    let mut seen = HashSet::new();
    let mut rename = |name: &String| {
        let mut candidates = (1..).map(|number| format!("{name}_{number}"));
        candidates.find(|new| taken.insert(new.clone()))
    };
    names
        .iter()
        .filter_map(|name| match seen.insert(name) {
            true => Some(name.clone()),
            false => rename(name),
        })
        .collect()
}

/// Runs `encode` on several items at once, and yields the results in the items' order.
fn in_parallel<T, U>(
    items: impl Stream<Item = Result<T>> + Unpin,
    encode: impl Fn(T) -> Result<U> + Clone + Send + 'static,
) -> impl Stream<Item = Result<U>> + Unpin
where
    T: Send + 'static,
    U: Send + 'static,
{
    let workers = tokio::runtime::Handle::current().metrics().num_workers();
    let start = move |item: Result<T>| {
        let encode = encode.clone();
        tokio::spawn(async move { encode(item?) })
    };
    let encoded = items.map(start).buffered(workers + 2);
    encoded.map(|joined| joined.map_err(|error| Error::Data(error.to_string()))?)
}

/// The batches that hold rows, with errors as ours.
fn filled(batches: SendableRecordBatchStream) -> impl Stream<Item = Result<RecordBatch>> + Unpin {
    let batches = batches.map_err(Error::from);
    batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0))
}

/// The batches in groups of about `size` rows, or of fewer where rows are long.
fn groups(
    batches: SendableRecordBatchStream,
    size: usize,
) -> impl Stream<Item = Result<Vec<RecordBatch>>> + Unpin {
    const MAX_BYTES: usize = 32 << 20;
    let batches = filled(batches).fuse();
    Box::pin(stream::try_unfold(batches, move |mut batches| async move {
        let (mut group, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while rows < size
            && bytes < MAX_BYTES
            && let Some(batch) = batches.try_next().await?
        {
            rows += batch.num_rows();
            for column in batch.columns() {
                bytes += column.to_data().get_slice_memory_size()?;
            }
            group.push(batch);
        }
        Ok((rows > 0).then_some((group, batches)))
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_name_takes_none_that_another_column_has() {
        let names = ["a", "a", "a_1", "a"].map(String::from);
        assert_eq!(distinct(&names), ["a", "a_2", "a_1", "a_3"]);
    }
}
