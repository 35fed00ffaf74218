//! Lays out an ORC file: stripes of compressed streams, the footer and the postscript.
//!
//! There are no row indexes and no minima or maxima, so other readers skip nothing.

use std::io::{self, BufWriter, Write};

use datafusion::arrow::array::RecordBatch;
use flate2::write::DeflateEncoder;
use orc_rust::proto::{
    CalendarKind, ColumnStatistics, CompressionKind, Footer, PostScript, Stream, StripeFooter,
    StripeInformation,
};
use prost::Message;

use super::block_header;
use super::columns::{Encoded, add_type, encode};
use crate::error::{Error, Result};
use crate::types::{Column, HiveType};
use crate::warehouse::Table;
use crate::warehouse::formats::Sink;
use crate::warehouse::formats::columnar::conform::in_column;
use crate::warehouse::formats::columnar::{GroupWriter, chunks, joined, sink_error};

const MAGIC: &str = "ORC";
const BLOCK_BYTES: usize = 256 << 10;
/// The first writer version whose files name their columns, as those of Hive 2 do.
const WRITER_VERSION: u32 = 4;

/// An ORC file being written, one stripe at a time.
pub struct Writer {
    out: BufWriter<Sink>,
    written: u64,
    columns: Vec<Column>,
    compression: CompressionKind,
    footer: Footer,
}

impl Writer {
    /// Starts a file of `table`.
    pub fn new(table: &Table, sink: Sink) -> Result<Self> {
        let mut footer = Footer {
            header_length: Some(MAGIC.len() as u64),
            row_index_stride: Some(0),
            software_version: Some(concat!("lalian ", env!("CARGO_PKG_VERSION")).into()),
            ..Footer::default()
        };
        footer.set_calendar(CalendarKind::JulianGregorian);
        let members = table.columns.iter().map(|c| (c.name.clone(), c.ty.clone()));
        add_type(&HiveType::Struct(members.collect()), &mut footer.types);
        let none_yet = ColumnStatistics {
            number_of_values: Some(0),
            has_null: Some(false),
            ..ColumnStatistics::default()
        };
        footer.statistics = vec![none_yet; footer.types.len()];
        let mut writer = Self {
            out: BufWriter::new(sink),
            written: 0,
            columns: table.columns.clone(),
            compression: compression(table)?,
            footer,
        };
        writer.put(MAGIC.as_bytes()).map_err(sink_error)?;
        Ok(writer)
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.written += bytes.len() as u64;
        self.out.write_all(bytes)
    }

    /// Writes `bytes` in compressed blocks, and returns the length of those.
    fn put_stream(&mut self, bytes: &[u8]) -> io::Result<u64> {
        let start = self.written;
        for block in bytes.chunks(BLOCK_BYTES) {
            let compressed = match self.compression {
                CompressionKind::Zlib => {
                    let mut deflate = DeflateEncoder::new(Vec::new(), flate2::Compression::new(2));
                    deflate.write_all(block)?;
                    deflate.finish()?
                }
                CompressionKind::Snappy => snap::raw::Encoder::new().compress_vec(block)?,
                _ => {
                    self.put(block)?;
                    continue;
                }
            };
            let as_it_is = compressed.len() >= block.len();
            let block = if as_it_is { block } else { &compressed };
            self.put(&block_header(block.len(), as_it_is))?;
            self.put(block)?;
        }
        Ok(self.written - start)
    }

    fn put_column(&mut self, column: Encoded, stripe: &mut StripeFooter) -> io::Result<()> {
        let number = stripe.columns.len();
        for (kind, bytes) in &column.streams {
            stripe.streams.push(Stream {
                kind: Some((*kind).into()),
                column: Some(number as u32),
                length: Some(self.put_stream(bytes)?),
            });
        }
        stripe.columns.push(column.encoding);
        if let Some(statistics) = self.footer.statistics.get_mut(number) {
            statistics.number_of_values = Some(statistics.number_of_values() + column.values);
            statistics.has_null = Some(statistics.has_null() || column.has_null);
        }
        Ok(())
    }

    fn put_tail(&mut self) -> io::Result<()> {
        self.footer.content_length = Some(self.written);
        let rows = self.footer.stripes.iter().map(|s| s.number_of_rows());
        self.footer.number_of_rows = Some(rows.sum());
        let postscript = PostScript {
            footer_length: Some(self.put_stream(&self.footer.encode_to_vec())?),
            compression: Some(self.compression.into()),
            compression_block_size: Some(BLOCK_BYTES as u64),
            version: vec![0, 12],
            metadata_length: Some(0),
            writer_version: Some(WRITER_VERSION),
            stripe_statistics_length: None,
            magic: Some(MAGIC.into()),
        };
        self.put(&postscript.encode_to_vec())?;
        self.put(&[postscript.encoded_len() as u8])?;
        self.out.flush()
    }
}

impl GroupWriter for Writer {
    fn write_group(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        let offset = self.written;
        let mut stripe = StripeFooter {
            writer_timezone: Some("UTC".into()),
            ..StripeFooter::default()
        };
        let mut encoded = vec![Encoded::direct(rows)];
        for position in 0..self.columns.len() {
            encode(&joined(&chunks(batches, position))?, &mut encoded)
                .map_err(|error| in_column(&self.columns[position], &error))?;
            for column in encoded.drain(..) {
                self.put_column(column, &mut stripe).map_err(sink_error)?;
            }
        }
        let data_length = self.written - offset;
        let footer_length = self
            .put_stream(&stripe.encode_to_vec())
            .map_err(sink_error)?;
        self.footer.stripes.push(StripeInformation {
            offset: Some(offset),
            index_length: Some(0),
            data_length: Some(data_length),
            footer_length: Some(footer_length),
            number_of_rows: Some(rows as u64),
            ..StripeInformation::default()
        });
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        self.put_tail().map_err(sink_error)
    }
}

/// The codec that the properties of `table` ask for.
pub fn compression(table: &Table) -> Result<CompressionKind> {
    let name = table.properties.get("orc.compress");
    match name.map(|name| name.trim().to_uppercase()).as_deref() {
        None | Some("ZLIB") => Ok(CompressionKind::Zlib),
        Some("SNAPPY") => Ok(CompressionKind::Snappy),
        Some("NONE") => Ok(CompressionKind::None),
        Some(other) => Err(
            Error::unsupported(format!("writing with orc.compress={other}"))
                .help("choose ZLIB, SNAPPY or NONE"),
        ),
    }
}
