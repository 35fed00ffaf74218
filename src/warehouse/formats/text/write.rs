//! Writing rows as lines, in the table's encoding.
//!
//! A file has the header and footer lines that its table skips, so it reads back whole.

use std::io::Write;

use datafusion::arrow::array::{Array, RecordBatch};

use super::cells::{Cell, csv, delimited, is_break, json, member, quote};
use super::excerpt;
use crate::error::{Error, Result};
use crate::types::{Column, TableName};
use crate::warehouse::Table;
use crate::warehouse::formats::charset::Charset;
use crate::warehouse::formats::options::LineOptions;
use crate::warehouse::formats::{CsvOptions, Encoder, JsonOptions, Sink, TextOptions};

enum Style {
    Delimited(TextOptions),
    Csv(CsvOptions),
    Json,
}

struct LineEncoder {
    style: Style,
    table: TableName,
    columns: Vec<Column>,
    charset: Charset,
    footer: usize,
    strict: bool,
    sink: Sink,
    lines: Vec<u8>,
}

pub fn delimited_encoder(
    options: &TextOptions,
    table: &Table,
    strict: bool,
    sink: Sink,
) -> Result<Box<dyn Encoder>> {
    LineEncoder::start(
        Style::Delimited(options.clone()),
        &options.lines,
        table,
        strict,
        sink,
    )
}

pub fn csv_encoder(
    options: &CsvOptions,
    table: &Table,
    strict: bool,
    sink: Sink,
) -> Result<Box<dyn Encoder>> {
    LineEncoder::start(
        Style::Csv(options.clone()),
        &options.lines,
        table,
        strict,
        sink,
    )
}

pub fn json_encoder(
    options: &JsonOptions,
    table: &Table,
    strict: bool,
    sink: Sink,
) -> Result<Box<dyn Encoder>> {
    LineEncoder::start(Style::Json, &options.lines, table, strict, sink)
}

impl LineEncoder {
    /// Hive writes no header or footer, and then skips rows in their place. These files have them.
    fn start(
        style: Style,
        lines: &LineOptions,
        table: &Table,
        strict: bool,
        sink: Sink,
    ) -> Result<Box<dyn Encoder>> {
        let mut encoder = Self {
            style,
            table: table.name.clone(),
            columns: table.columns.clone(),
            charset: lines.charset,
            footer: lines.footer,
            strict,
            sink,
            lines: Vec::new(),
        };
        if let Some(blank) = lines.header.checked_sub(1) {
            encoder.lines.resize(blank, b'\n');
            for (index, Column { name, .. }) in encoder.columns.iter().enumerate() {
                encoder
                    .lines
                    .extend((index > 0).then_some(encoder.style.separator()));
                match &encoder.style {
                    Style::Csv(options) => quote(options, name.as_bytes(), &mut encoder.lines),
                    _ => encoder
                        .lines
                        .extend(name.bytes().filter(|byte| !is_break(*byte))),
                }
            }
            encoder.lines.push(b'\n');
        }
        Ok(Box::new(encoder))
    }

    fn cell<'a>(&'a self, index: usize, array: &'a dyn Array) -> Result<Cell<'a>> {
        match &self.style {
            Style::Delimited(options) => {
                let takes_rest = options.last_takes_rest && index + 1 == self.columns.len();
                let enclosing = &options.separators[..usize::from(!takes_rest)];
                delimited(
                    options,
                    self.strict,
                    &self.columns[index].ty,
                    array,
                    1,
                    enclosing,
                )
            }
            Style::Csv(options) => csv(options, self.strict, array),
            Style::Json => Ok(member(&self.columns[index].name, json(array)?)),
        }
    }

    fn append_rows(&self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let cells = batch
            .columns()
            .iter()
            .enumerate()
            .map(|(index, array)| self.cell(index, array));
        let cells = cells.collect::<Result<Vec<_>>>()?;
        let (separator, is_json) = (self.style.separator(), matches!(self.style, Style::Json));
        for row in 0..batch.num_rows() {
            out.extend(is_json.then_some(b'{'));
            for (index, cell) in cells.iter().enumerate() {
                out.extend((index > 0).then_some(separator));
                cell(row, out).map_err(|cause| {
                    let (name, table) = (&self.columns[index].name, &self.table);
                    Error::Data(format!(
                        "cannot write the column `{name}` of {table}: {cause}"
                    ))
                })?;
            }
            out.extend(is_json.then_some(b'}'));
            out.push(b'\n');
        }
        Ok(())
    }

    /// `lines` in the table's encoding. Hive writes `?` for a character that it lacks.
    fn transcode(&self) -> Result<Vec<u8>> {
        let text = String::from_utf8_lossy(&self.lines);
        if let Some(bytes) = self.charset.encode(&text) {
            return Ok(bytes.into_owned());
        }
        let mut bytes = Vec::new();
        for character in text.split_inclusive(|_| true) {
            match self.charset.encode(character) {
                Some(encoded) => bytes.extend_from_slice(&encoded),
                None if self.strict => {
                    return Err(Error::Data(format!(
                        "cannot write {} to {}, whose serialization.encoding {} lacks that \
                         character; use UTF-8",
                        excerpt(character),
                        self.table,
                        self.charset
                    )));
                }
                None => bytes.push(b'?'),
            }
        }
        Ok(bytes)
    }

    fn failed(&self) -> impl FnOnce(std::io::Error) -> Error + use<> {
        let action = format!("write a file of {}", self.table);
        move |source| Error::Io {
            action,
            source: source.into(),
        }
    }
}

impl Encoder for LineEncoder {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut lines = std::mem::take(&mut self.lines);
        self.append_rows(batch, &mut lines)?;
        self.lines = lines;
        if self.lines.len() >= 256 << 10 {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn flush(&mut self) -> Result<()> {
        if self.charset != Charset::Utf8 {
            self.lines = self.transcode()?;
        }
        let lines = std::mem::take(&mut self.lines);
        self.sink.write_all(&lines).map_err(self.failed())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.lines.resize(self.lines.len() + self.footer, b'\n');
        self.flush()?;
        self.sink.flush().map_err(self.failed())
    }
}

impl Style {
    fn separator(&self) -> u8 {
        match self {
            Self::Delimited(options) => options.separators[0],
            Self::Csv(options) => options.separator,
            Self::Json => b',',
        }
    }
}
