//! Writes a chunk of a top-level text or binary column, which is most of what a zipper table holds.
//!
//! The pages are ordinary version 1 pages. They are made here because that takes a fraction of the
//! parquet crate's time: a chunk is all dictionary or all plain, levels are one run unless there
//! are NULLs, and a page that Snappy would barely shrink is framed as one Snappy literal.

use std::io::Write;

use bytes::Bytes;
use datafusion::arrow::array::{Array, BinaryArray};
use datafusion::parquet::basic::{Compression, Encoding};
use datafusion::parquet::bloom_filter::Sbbf;
use datafusion::parquet::column::page::{CompressedPage, Page, PageWriter};
use datafusion::parquet::data_type::ByteArray;
use datafusion::parquet::errors::ParquetError;
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::parquet::file::statistics::Statistics;
use datafusion::parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use datafusion::parquet::schema::types::ColumnDescPtr;

use super::hybrid;
use crate::error::Result;
use crate::warehouse::formats::columnar::dictionary::{Dictionary, Value, span, values};
use crate::warehouse::formats::columnar::put_varint;

/// A page of this size is built and compressed within the processor's cache.
const PAGE_BYTES: usize = 192 << 10;
/// Room before a page's bytes for the header of a Snappy literal.
const HEADROOM: usize = 10;
/// How much of a page is compressed on trial.
const TRIAL_BYTES: usize = 6 << 10;
/// Longer minima and maxima are left out of the footer.
const LONGEST_BOUND: usize = 256;

/// Whether [`write()`] can compress with `compression`.
pub fn supports(compression: Compression) -> bool {
    matches!(compression, Compression::SNAPPY | Compression::UNCOMPRESSED)
}

/// Writes `chunks` as one column chunk, and returns its bloom filter if `bloom` asks for one.
pub fn write<W: Write + Send>(
    out: &mut TrackedWrite<W>,
    column: ColumnDescPtr,
    chunks: &[BinaryArray],
    compression: Compression,
    bloom: bool,
) -> Result<(ColumnChunkMetaData, Option<Sbbf>)> {
    let rows: usize = chunks.iter().map(Array::len).sum();
    let nulls: usize = chunks.iter().map(Array::null_count).sum();
    let start = out.bytes_written() as i64;
    let mut pages = Pages {
        out,
        snappy: (compression == Compression::SNAPPY).then(snap::raw::Encoder::new),
        uncompressed: 0,
    };
    let metadata = ColumnChunkMetaData::builder(column);
    // One to two bytes for each value, which lets through at most one absent value in thirty.
    let new_filter = |distinct| bloom.then(|| Sbbf::new_with_num_of_bytes(distinct));
    let (metadata, filter) = match Dictionary::of(chunks) {
        Some(dictionary) => {
            let entries = &dictionary.entries;
            let mut filter = new_filter(entries.len());
            if let Some(filter) = &mut filter {
                entries.iter().for_each(|entry| filter.insert(*entry));
            }
            pages.dictionary(entries)?;
            let metadata = metadata
                .set_encodings(vec![Encoding::PLAIN_DICTIONARY, Encoding::RLE])
                .set_dictionary_page_offset(Some(start))
                .set_data_page_offset(pages.out.bytes_written() as i64);
            pages.codes(chunks, &dictionary)?;
            let entries = entries.iter().copied();
            let bounds = entries.clone().min().zip(entries.max());
            (metadata.set_statistics(statistics(bounds, nulls)), filter)
        }
        None => {
            let mut filter = new_filter(rows - nulls);
            let mut bounds = chunks.iter().flat_map(values).next().map(Bounds::new);
            for page in paginate(chunks, rows) {
                pages.plain(&page)?;
                if let Some(bounds) = &mut bounds {
                    page.iter().for_each(|slice| bounds.widen(slice));
                }
                if let Some(filter) = &mut filter {
                    (page.iter().flat_map(values)).for_each(|value| filter.insert(value.bytes()));
                }
            }
            let metadata = metadata
                .set_encodings(vec![Encoding::PLAIN, Encoding::RLE])
                .set_data_page_offset(start);
            let bounds = bounds.as_ref().map(|b| (&b.min.1[..], &b.max.1[..]));
            (metadata.set_statistics(statistics(bounds, nulls)), filter)
        }
    };
    let metadata = metadata
        .set_compression(compression)
        .set_num_values(rows as i64)
        .set_total_uncompressed_size(pages.uncompressed as i64)
        .set_total_compressed_size(pages.out.bytes_written() as i64 - start);
    Ok((metadata.build()?, filter))
}

fn statistics(bounds: Option<(&[u8], &[u8])>, nulls: usize) -> Statistics {
    let (min, max) = bounds
        .filter(|(min, max)| min.len().max(max.len()) <= LONGEST_BOUND)
        .map(|(min, max)| (ByteArray::from(min.to_vec()), ByteArray::from(max.to_vec())))
        .unzip();
    Statistics::byte_array(min, max, None, Some(nulls as u64), false)
}

/// The least and the greatest value so far, each with its head.
struct Bounds {
    min: (u128, Vec<u8>),
    max: (u128, Vec<u8>),
}

impl Bounds {
    fn new(first: Value<'_>) -> Self {
        let min = (first.head(), first.bytes().to_vec());
        let max = min.clone();
        Self { min, max }
    }

    fn widen(&mut self, array: &BinaryArray) {
        let mut min = (self.min.0, &self.min.1[..]);
        let mut max = (self.max.0, &self.max.1[..]);
        for value in values(array) {
            let head = value.head();
            if head <= min.0 || head >= max.0 {
                min = min.min((head, value.bytes()));
                max = max.max((head, value.bytes()));
            }
        }
        (self.min, self.max) = ((min.0, min.1.to_vec()), (max.0, max.1.to_vec()));
    }
}

/// Cuts `chunks` into pages of about [`PAGE_BYTES`].
fn paginate(chunks: &[BinaryArray], rows: usize) -> Vec<Vec<BinaryArray>> {
    let bytes: usize = chunks.iter().map(|c| span(c).len() + 4 * c.len()).sum();
    let rows_per_page = rows.div_ceil(bytes.div_ceil(PAGE_BYTES).max(1));
    let mut pages = Vec::new();
    let mut page = Vec::new();
    let mut room = rows_per_page;
    for chunk in chunks {
        let mut from = 0;
        while from < chunk.len() {
            let length = room.min(chunk.len() - from);
            page.push(chunk.slice(from, length));
            from += length;
            room -= length;
            if room == 0 {
                pages.push(std::mem::take(&mut page));
                room = rows_per_page;
            }
        }
    }
    pages.extend((!page.is_empty()).then_some(page));
    pages
}

/// Writes the pages of one column chunk. Each page is built after [`HEADROOM`] spare bytes.
struct Pages<'a, W: Write> {
    out: &'a mut TrackedWrite<W>,
    snappy: Option<snap::raw::Encoder>,
    uncompressed: usize,
}

impl<W: Write + Send> Pages<'_, W> {
    fn dictionary(&mut self, entries: &[&[u8]]) -> Result<()> {
        let mut body = vec![0; HEADROOM];
        for entry in entries {
            body.extend_from_slice(&(entry.len() as u32).to_le_bytes());
            body.extend_from_slice(entry);
        }
        self.put(body, |buf| Page::DictionaryPage {
            buf,
            num_values: entries.len() as u32,
            encoding: Encoding::PLAIN_DICTIONARY,
            is_sorted: false,
        })
    }

    fn codes(&mut self, chunks: &[BinaryArray], dictionary: &Dictionary<'_>) -> Result<()> {
        let width = (dictionary.entries.len() - 1).max(1).ilog2() + 1;
        let (mut body, rows) = levels(chunks);
        body.push(width as u8);
        hybrid::encode(&dictionary.codes, width, &mut body);
        self.put(body, data_page(rows, Encoding::PLAIN_DICTIONARY))
    }

    fn plain(&mut self, slices: &[BinaryArray]) -> Result<()> {
        /// A copy of a fixed size costs less than a call that copies the right number of bytes.
        const WIDE: usize = 32;
        let (mut body, rows) = levels(slices);
        let mut at = body.len();
        let bytes: usize = slices.iter().map(|slice| span(slice).len()).sum();
        body.resize(at + 4 * rows + bytes + WIDE, 0);
        for slice in slices {
            for value in values(slice) {
                body[at..at + 4].copy_from_slice(&(value.len as u32).to_le_bytes());
                at += 4;
                match value.onward.first_chunk::<WIDE>() {
                    Some(wide) if value.len <= WIDE => body[at..at + WIDE].copy_from_slice(wide),
                    _ => body[at..at + value.len].copy_from_slice(value.bytes()),
                }
                at += value.len;
            }
        }
        body.truncate(at);
        self.put(body, data_page(rows, Encoding::PLAIN))
    }

    fn put(&mut self, body: Vec<u8>, page: impl FnOnce(Bytes) -> Page) -> Result<()> {
        let size = body.len() - HEADROOM;
        let bytes = match &mut self.snappy {
            Some(snappy) => compress(snappy, body).map_err(|e| ParquetError::External(e.into()))?,
            None => Bytes::from(body).slice(HEADROOM..),
        };
        let page = CompressedPage::new(page(bytes), size);
        let written = SerializedPageWriter::new(self.out).write_page(page)?;
        self.uncompressed += written.uncompressed_size;
        Ok(())
    }
}

fn data_page(rows: usize, encoding: Encoding) -> impl FnOnce(Bytes) -> Page {
    move |buf| Page::DataPage {
        buf,
        num_values: rows as u32,
        encoding,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    }
}

/// The start of a data page, which is its definition levels after their length, and its rows.
fn levels(slices: &[BinaryArray]) -> (Vec<u8>, usize) {
    let rows = slices.iter().map(Array::len).sum();
    let mut body = vec![0; HEADROOM + 4];
    if slices.iter().all(|slice| slice.null_count() == 0) {
        hybrid::run(1, rows, 1, &mut body);
    } else {
        let mut levels = Vec::with_capacity(rows);
        for slice in slices {
            match slice.nulls() {
                Some(nulls) => levels.extend(nulls.iter().map(u16::from)),
                None => levels.resize(levels.len() + slice.len(), 1),
            }
        }
        hybrid::encode(&levels, 1, &mut body);
    }
    let length = (body.len() - HEADROOM - 4) as u32;
    body[HEADROOM..HEADROOM + 4].copy_from_slice(&length.to_le_bytes());
    (body, rows)
}

/// Snappy is slowest, to write and to read, on what it shrinks least, such as random keys. A page
/// of which a sample does not lose a fifth of its size becomes a single literal.
fn compress(snappy: &mut snap::raw::Encoder, mut body: Vec<u8>) -> Result<Bytes, snap::Error> {
    /// Announces a literal whose length, less one, follows in four bytes.
    const LONG_LITERAL: u8 = 63 << 2;
    let page = &body[HEADROOM..];
    let worthwhile = page.len() < 2 * TRIAL_BYTES
        || snappy
            .compress_vec(&page[page.len() - TRIAL_BYTES..])?
            .len()
            < TRIAL_BYTES / 5 * 4;
    if worthwhile {
        return Ok(snappy.compress_vec(page)?.into());
    }
    let mut header = Vec::with_capacity(HEADROOM);
    put_varint(page.len() as u128, &mut header);
    header.push(LONG_LITERAL);
    header.extend_from_slice(&(page.len() as u32 - 1).to_le_bytes());
    let start = HEADROOM - header.len();
    body[start..HEADROOM].copy_from_slice(&header);
    Ok(Bytes::from(body).slice(start..))
}
