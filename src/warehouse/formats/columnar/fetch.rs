//! The parts of a file that have been fetched, for decoders that read without waiting.

use std::io;
use std::ops::Range;

use bytes::{Buf, Bytes};
use datafusion::parquet::errors::Result as ParquetResult;
use datafusion::parquet::file::reader::{ChunkReader, Length};

use crate::error::{Error, Result};
use crate::warehouse::formats::Piece;

/// How much of a file's end is fetched in the hope that it holds the footer.
const TAIL_BYTES: u64 = 32 << 10;

/// Some byte ranges of one file. A clone shares them.
#[derive(Clone)]
pub struct Fetched {
    piece: Piece,
    /// In order of their offsets.
    parts: Vec<(u64, Bytes)>,
}

impl Fetched {
    /// Fetches the end of the file, which is all of a small one.
    pub async fn with_tail(piece: Piece) -> Result<Self> {
        let parts = Vec::new();
        let mut fetched = Self { piece, parts };
        fetched.tail(TAIL_BYTES.min(fetched.piece.size)).await?;
        Ok(fetched)
    }

    /// The piece being read.
    pub fn piece(&self) -> &Piece {
        &self.piece
    }

    /// The last `length` bytes of the file.
    pub async fn tail(&mut self, length: u64) -> Result<Bytes> {
        let size = self.piece.size;
        let start = size.checked_sub(length).ok_or_else(cut_short)?;
        self.range(start..size).await
    }

    /// The bytes of `range`.
    pub async fn range(&mut self, range: Range<u64>) -> Result<Bytes> {
        self.fetch(vec![range.clone()]).await?;
        self.get(range).ok_or_else(cut_short)
    }

    /// Fetches those of `ranges` that are not here yet, in one request.
    pub async fn fetch(&mut self, mut ranges: Vec<Range<u64>>) -> Result<()> {
        let Piece {
            store, path, size, ..
        } = &self.piece;
        if ranges.iter().any(|r| r.start > r.end || r.end > *size) {
            return Err(cut_short());
        }
        ranges.retain(|range| self.get(range.clone()).is_none());
        if !ranges.is_empty() {
            let parts = store.get_ranges(path, &ranges).await?;
            (self.parts).extend(ranges.iter().map(|range| range.start).zip(parts));
            self.parts.sort_by_key(|(start, _)| *start);
        }
        Ok(())
    }

    /// The bytes of `range`, if one fetched part has them all.
    pub fn get(&self, range: Range<u64>) -> Option<Bytes> {
        if range.is_empty() {
            return Some(Bytes::new());
        }
        let (start, part) = self.covering(range.clone()).next()?;
        Some(part.slice((range.start - start) as usize..(range.end - start) as usize))
    }

    fn covering(&self, range: Range<u64>) -> impl Iterator<Item = &(u64, Bytes)> {
        let before = (self.parts).partition_point(|(start, _)| *start <= range.start);
        (self.parts[..before].iter().rev())
            .filter(move |(start, part)| range.end <= start + part.len() as u64)
    }

    /// All that has been fetched from `offset` on without a break.
    pub fn onward(&self, offset: u64) -> io::Result<Bytes> {
        self.covering(offset..offset.saturating_add(1))
            .map(|(start, part)| part.slice((offset - start) as usize..))
            .max_by_key(Bytes::len)
            .ok_or_else(outside)
    }

    /// Like [`Self::get`], for a decoder.
    pub fn exactly(&self, offset: u64, length: u64) -> io::Result<Bytes> {
        self.get(offset..offset.saturating_add(length))
            .ok_or_else(outside)
    }
}

fn cut_short() -> Error {
    Error::Data("the file is damaged or cut short: it refers to bytes that it does not have".into())
}

fn outside() -> io::Error {
    io::Error::other("the file is damaged: a column refers to bytes outside it")
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.piece.size
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(self.onward(start)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        Ok(self.exactly(start, length as u64)?)
    }
}
