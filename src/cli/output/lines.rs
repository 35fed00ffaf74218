//! The formats with a line per row: Hive's form, CSV, Markdown and JSON.
//!
//! They differ only in what stands around the cells and in how a cell is escaped.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, RecordBatch, StringArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;

use super::json::{self, Json};
use super::sink::Sink;
use super::{filled, in_parallel};
use crate::error::Result;
use crate::types::text::Printer;

/// The punctuation of one result.
pub struct LineFormat {
    escape: Escape,
    null: &'static [u8],
    header: Vec<u8>,
    /// What stands before each column's cell.
    leads: Vec<Vec<u8>>,
    row_end: &'static [u8],
    /// What stands before each row but the first.
    between: &'static [u8],
    footer: &'static [u8],
}

impl LineFormat {
    fn separated(names: &[String], escape: Escape, first: &str, other: &str) -> Self {
        let lead = |column| if column == 0 { first } else { other }.into();
        Self {
            escape,
            null: b"NULL",
            header: Vec::new(),
            leads: (0..names.len()).map(lead).collect(),
            row_end: b"\n",
            between: b"",
            footer: b"",
        }
    }

    fn with_header_line(mut self, cells: &[String]) -> Self {
        for (lead, cell) in self.leads.iter().zip(cells) {
            self.header.extend_from_slice(lead);
            self.escape.write(cell.as_bytes(), &mut self.header);
        }
        self.header.extend_from_slice(self.row_end);
        self
    }

    pub fn tsv(names: &[String], header: bool) -> Self {
        let format = Self::separated(names, Escape::None, "", "\t");
        match header {
            true => format.with_header_line(names),
            false => format,
        }
    }

    pub fn csv(names: &[String]) -> Self {
        let format = Self {
            null: b"",
            ..Self::separated(names, Escape::Csv, "", ",")
        };
        format.with_header_line(names)
    }

    pub fn markdown(names: &[String]) -> Self {
        let format = Self {
            row_end: b" |\n",
            ..Self::separated(names, Escape::Markdown, "| ", " | ")
        };
        let rule = vec!["---".to_owned(); names.len()];
        format.with_header_line(names).with_header_line(&rule)
    }

    pub fn json_lines(names: &[String]) -> Self {
        let mut format = Self {
            null: b"null",
            row_end: b"}\n",
            ..Self::separated(names, Escape::Json, "{", ",")
        };
        for (lead, name) in format.leads.iter_mut().zip(names) {
            json::write_string(name, lead);
            lead.push(b':');
        }
        format
    }

    pub fn json(names: &[String]) -> Self {
        Self {
            header: b"[".into(),
            row_end: b"}",
            between: b",\n",
            footer: b"]\n",
            ..Self::json_lines(names)
        }
    }

    /// Writes a whole result and returns the number of its rows.
    pub async fn write(self, batches: SendableRecordBatchStream, sink: &mut Sink) -> Result<usize> {
        let format = Arc::new(self);
        let encoder = Arc::clone(&format);
        let encode = move |batch: RecordBatch| Ok((batch.num_rows(), encoder.encode(&batch)?));
        let mut encoded = in_parallel(filled(batches), encode);

        // A query that fails at once prints nothing, not even its header.
        let mut next = encoded.try_next().await?;
        sink.put(&format.header)?;
        let mut total = 0;
        while let Some((rows, bytes)) = next.filter(|_| !sink.is_closed()) {
            let skip = if total == 0 { format.between.len() } else { 0 };
            sink.put(&bytes[skip..])?;
            total += rows;
            next = encoded.try_next().await?;
        }
        sink.put(format.footer)?;
        Ok(total)
    }

    fn encode(&self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let mut columns = Vec::new();
        for (array, lead) in batch.columns().iter().zip(&self.leads) {
            columns.push((lead, array.logical_nulls(), Cells::new(array, self.escape)?));
        }
        let (mut out, mut scratch) = (Vec::new(), Vec::new());
        for row in 0..batch.num_rows() {
            if row == SAMPLE_ROWS {
                out.reserve(out.len() / SAMPLE_ROWS * batch.num_rows() * 9 / 8);
            }
            push(&mut out, self.between);
            for (lead, nulls, cells) in &columns {
                push(&mut out, lead);
                match nulls {
                    Some(nulls) if nulls.is_null(row) => push(&mut out, self.null),
                    _ => cells.write(row, &mut out, &mut scratch),
                }
            }
            push(&mut out, self.row_end);
        }
        Ok(out)
    }
}

/// The rows from whose size that of their batch is estimated.
const SAMPLE_ROWS: usize = 64;

/// Appends punctuation, which is mostly too short to be worth a call of `memcpy`.
#[inline]
fn push(out: &mut Vec<u8>, bytes: &[u8]) {
    match bytes {
        [] => {}
        [byte] => out.push(*byte),
        _ => out.extend_from_slice(bytes),
    }
}

/// How text is kept from being read as punctuation.
#[derive(Clone, Copy, PartialEq)]
enum Escape {
    None,
    Csv,
    Markdown,
    Json,
}

impl Escape {
    fn is_needed(self, text: &[u8]) -> bool {
        // No early exit, so that the compiler tests many bytes at a time.
        fn holds(text: &[u8], special: impl Fn(u8) -> bool) -> bool {
            text.iter().fold(false, |found, &b| found | special(b))
        }
        match self {
            Self::None => false,
            Self::Csv => holds(text, |b| (b == b',') | (b == b'"') | (b <= b'\r')),
            Self::Markdown => holds(text, |b| (b <= b'\r') | is_markup(b)),
            Self::Json => holds(text, |b| (b == b'"') | (b == b'\\') | (b < b' ')),
        }
    }

    fn write(self, text: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::Json => json::write_string(&String::from_utf8_lossy(text), out),
            // The quotes tell an empty string from NULL.
            Self::Csv if text.is_empty() || self.is_needed(text) => {
                out.push(b'"');
                for &byte in text {
                    if byte == b'"' {
                        out.push(b'"');
                    }
                    out.push(byte);
                }
                out.push(b'"');
            }
            Self::Markdown => {
                for (at, &byte) in text.iter().enumerate() {
                    match byte {
                        b'\n' => out.extend_from_slice(b"<br>"),
                        b'\r' => {}
                        b'_' if is_within_word(text, at) => out.push(byte),
                        _ if is_markup(byte) => out.extend_from_slice(&[b'\\', byte]),
                        _ => out.push(byte),
                    }
                }
            }
            Self::None | Self::Csv => out.extend_from_slice(text),
        }
    }
}

fn is_markup(byte: u8) -> bool {
    let any = |found, markup: &u8| found | (byte == *markup);
    b"|\\<&*_`[~".iter().fold(false, any)
}

/// Markdown leaves the underscore of `order_id` alone.
fn is_within_word(text: &[u8], at: usize) -> bool {
    let is_letter = |at: usize| text.get(at).is_some_and(u8::is_ascii_alphanumeric);
    at > 0 && is_letter(at - 1) && is_letter(at + 1)
}

/// The quickest way to write the values of one column of one batch.
enum Cells<'a> {
    Text(&'a StringArray),
    QuotedText(&'a StringArray),
    EscapedText(&'a StringArray, Escape),
    Printed(Printer<'a>),
    EscapedPrinted(Printer<'a>, Escape),
    Json(Json<'a>),
}

impl<'a> Cells<'a> {
    fn new(array: &'a dyn Array, escape: Escape) -> Result<Self> {
        if let Some(text) = array.as_string_opt::<i32>() {
            let offsets = text.value_offsets();
            let all = &text.value_data()[offsets[0] as usize..offsets[text.len()] as usize];
            let has_empty = || text.offsets().lengths().any(|length| length == 0);
            return Ok(match escape {
                _ if escape.is_needed(all) => Self::EscapedText(text, escape),
                Escape::Csv if has_empty() => Self::EscapedText(text, escape),
                Escape::Json => Self::QuotedText(text),
                _ => Self::Text(text),
            });
        }
        let ty = array.data_type();
        let is_plain = ty.is_primitive() || *ty == DataType::Boolean;
        Ok(match escape {
            Escape::Json => Self::Json(Json::new(array)?),
            _ if is_plain || escape == Escape::None => Self::Printed(Printer::new(array)?),
            _ => Self::EscapedPrinted(Printer::new(array)?, escape),
        })
    }

    #[inline]
    fn write(&self, row: usize, out: &mut Vec<u8>, scratch: &mut Vec<u8>) {
        match self {
            Self::Text(text) => out.extend_from_slice(text.value(row).as_bytes()),
            Self::QuotedText(text) => {
                out.push(b'"');
                out.extend_from_slice(text.value(row).as_bytes());
                out.push(b'"');
            }
            Self::EscapedText(text, escape) => escape.write(text.value(row).as_bytes(), out),
            Self::Printed(printer) => printer.write(row, out),
            Self::EscapedPrinted(printer, escape) => {
                scratch.clear();
                printer.write(row, scratch);
                escape.write(scratch, out);
            }
            Self::Json(json) => json.write(row, out),
        }
    }
}
