//! Results as the sheets of an Excel workbook.
//!
//! A value becomes a number or a date only if Excel holds it exactly. All else is text, which
//! Excel never evaluates: `007`, an 18-digit id and `=1+1` are shown as they are.

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::arrow::datatypes::DataType;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook, Worksheet, XlsxError};

use super::filled;
use super::sink::Sink;
use super::table::{Grid, cells};
use crate::error::{Error, Result};
use crate::types::text::Printer;

/// What a sheet holds below its header.
const MAX_ROWS: usize = 1_048_575;
const MAX_COLUMNS: usize = 16_384;
/// Excel keeps this many digits of a number.
const MAX_DIGITS: usize = 15;
/// Excel's calendar has a 29 February 1900, and nothing before that year.
const FIRST_DAY: &str = "1900-03-01";
/// The rows by which the columns' widths are set, and the greatest width.
const SAMPLE_ROWS: usize = 200;
const MAX_WIDTH: usize = 60;

/// A workbook whose rows wait in temporary files until it is saved.
pub struct Book(Workbook);

impl Book {
    pub fn new() -> Self {
        Self(Workbook::new())
    }

    /// Adds a whole result and returns the number of its rows.
    pub async fn add_sheet(
        &mut self,
        names: &[String],
        batches: SendableRecordBatchStream,
    ) -> Result<usize> {
        if names.len() > MAX_COLUMNS {
            return Err(too_many(MAX_COLUMNS, "columns"));
        }
        let schema = batches.schema();
        let fields = schema.fields().iter();
        let kinds: Vec<_> = fields.map(|field| Kind::of(field.data_type())).collect();
        let sheet = (self.0.add_worksheet_with_constant_memory()).map_err(failed)?;
        let bold = Format::new().set_bold();
        for (column, name) in (0..).zip(names) {
            (sheet.write_string_with_format(0, column, name, &bold)).map_err(failed)?;
        }
        sheet.set_freeze_panes(1, 0).map_err(failed)?;

        let mut total = 0;
        let mut batches = filled(batches);
        while let Some(batch) = batches.try_next().await? {
            if total + batch.num_rows() > MAX_ROWS {
                return Err(too_many(MAX_ROWS, "rows"));
            }
            if total == 0 {
                let mut sample = Grid::new(names, &schema);
                sample.extend(cells(&batch.slice(0, batch.num_rows().min(SAMPLE_ROWS)))?);
                for (column, width) in (0..).zip(sample.widths()) {
                    let width = width.min(MAX_WIDTH) as f64 + 2.0;
                    sheet.set_column_width(column, width).map_err(failed)?;
                }
            }
            write_batch(sheet, total as u32 + 1, &batch, names, &kinds)?;
            total += batch.num_rows();
            // Lets a signal stop the work, even if the query's batches are always ready.
            tokio::task::yield_now().await;
        }
        Ok(total)
    }

    pub fn save(mut self, sink: &mut Sink) -> Result<()> {
        self.0.save_to_writer(sink).map_err(failed)
    }
}

fn write_batch(
    sheet: &mut Worksheet,
    first_row: u32,
    batch: &RecordBatch,
    names: &[String],
    kinds: &[Kind],
) -> Result<()> {
    let mut columns = Vec::new();
    for (array, kind) in batch.columns().iter().zip(kinds) {
        columns.push((array.logical_nulls(), Printer::new(array)?, kind));
    }
    let mut text = Vec::new();
    for (row, at) in (first_row..).zip(0..batch.num_rows()) {
        for (column, (nulls, printer, kind)) in (0..).zip(&columns) {
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(at)) {
                continue;
            }
            text.clear();
            printer.write(at, &mut text);
            let written = kind.write(sheet, row, column, &String::from_utf8_lossy(&text));
            written.map_err(|error| {
                let name = &names[usize::from(column)];
                Error::Data(format!(
                    "column {name} of row {row} does not fit a cell: {error}"
                ))
            })?;
        }
    }
    Ok(())
}

/// What the values of a column become where they can.
enum Kind {
    Text,
    Boolean,
    Float,
    Exact(Format),
    Time(Format),
}

impl Kind {
    fn of(ty: &DataType) -> Self {
        let shown_as = |pattern: &str| Format::new().set_num_format(pattern);
        match ty {
            DataType::Boolean => Self::Boolean,
            DataType::Date32 => Self::Time(shown_as("yyyy-mm-dd")),
            DataType::Timestamp(..) => Self::Time(shown_as("yyyy-mm-dd hh:mm:ss")),
            DataType::Decimal128(_, scale @ 1..) => {
                Self::Exact(shown_as(&format!("0.{}", "0".repeat(*scale as usize))))
            }
            ty if ty.is_floating() => Self::Float,
            // Without a format, twelve digits would be shown as 1.23457E+11.
            ty if ty.is_numeric() => Self::Exact(shown_as("0")),
            _ => Self::Text,
        }
    }

    /// Writes the value that Hive prints as `text`.
    fn write(
        &self,
        sheet: &mut Worksheet,
        row: u32,
        column: u16,
        text: &str,
    ) -> Result<(), XlsxError> {
        let number = || text.parse().ok().filter(|number: &f64| number.is_finite());
        match self {
            Self::Boolean => sheet.write_boolean(row, column, text == "true"),
            Self::Float if let Some(number) = number() => sheet.write_number(row, column, number),
            Self::Exact(format)
                if digits(text) <= MAX_DIGITS
                    && let Some(number) = number() =>
            {
                sheet.write_number_with_format(row, column, number, format)
            }
            Self::Time(format) if let Some(time) = time(text) => {
                sheet.write_datetime_with_format(row, column, time, format)
            }
            _ => sheet.write_string(row, column, text),
        }?;
        Ok(())
    }
}

/// The digits that a number needs: `-0.0120` has two, and `1200` four.
fn digits(number: &str) -> usize {
    let number = match number.contains('.') {
        true => number.trim_end_matches('0'),
        false => number,
    };
    let digits = number.bytes().filter(u8::is_ascii_digit);
    digits.skip_while(|digit| *digit == b'0').count()
}

/// A day or a time, unless Excel's calendar lacks it or it is finer than a millisecond.
fn time(text: &str) -> Option<ExcelDateTime> {
    let fits = text >= FIRST_DAY && text.len() <= "yyyy-mm-dd hh:mm:ss.fff".len();
    fits.then(|| ExcelDateTime::parse_from_str(text).ok())?
}

fn too_many(limit: usize, things: &str) -> Error {
    Error::Data(format!(
        "an Excel sheet holds {limit} {things} and this result has more, so nothing was written; \
         ask for fewer, or use --format csv or parquet"
    ))
}

fn failed(error: XlsxError) -> Error {
    Error::Data(format!("cannot write the workbook: {error}"))
}
