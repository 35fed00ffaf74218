//! The bytes of a piece, unpacked and cut into blocks of whole lines.
//!
//! As in Hadoop, a line ends at `\n`, `\r\n` or a lone `\r`, and belongs to the piece in which it
//! begins. Memory is bounded by [`LONGEST_LINE`], whatever a file holds or unpacks to.

use std::io::{self, BufRead, Read};

use bytes::{Buf, Bytes};
use bzip2::bufread::MultiBzDecoder;
use datafusion::object_store::ObjectStoreExt;
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use memchr::{memchr2, memchr2_iter};

use super::at_line;
use crate::error::{Error, Result};
use crate::warehouse::formats::Piece;

/// The most bytes that a line may have.
pub(super) const LONGEST_LINE: usize = 64 << 20;
const LARGEST_FETCH: u64 = 4 << 20;
/// Fetched past the end of a piece, so that its last line seldom needs a request of its own.
const SMALLEST_FETCH: u64 = 16 << 10;
const UNPACKED_AT_ONCE: usize = 1 << 20;

/// How a file is packed. As in Hadoop, its name decides.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Compression {
    None,
    Gzip,
    Bzip2,
    Deflate,
    Unsupported,
}

impl Compression {
    pub fn of(name: &str) -> Self {
        match name.rsplit_once('.').map(|(_, extension)| extension) {
            Some("gz") => Self::Gzip,
            Some("bz2") => Self::Bzip2,
            Some("deflate") => Self::Deflate,
            Some("snappy" | "lz4" | "lzo" | "lzo_deflate" | "zst" | "xz") => Self::Unsupported,
            _ => Self::None,
        }
    }
}

/// Packed bytes as they arrive: empty but not `complete` means "fetch more and call again".
#[derive(Default)]
struct Feed {
    bytes: Bytes,
    complete: bool,
}

impl Read for Feed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for Feed {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.bytes.is_empty() && !self.complete {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        Ok(&self.bytes)
    }

    fn consume(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}

enum Unpacker {
    Gzip(Box<MultiGzDecoder<Feed>>),
    Bzip2(MultiBzDecoder<Feed>),
    Deflate(ZlibDecoder<Feed>),
}

impl Unpacker {
    fn feed(&mut self) -> &mut Feed {
        match self {
            Self::Gzip(decoder) => decoder.get_mut(),
            Self::Bzip2(decoder) => decoder.get_mut(),
            Self::Deflate(decoder) => decoder.get_mut(),
        }
    }

    fn reader(&mut self) -> &mut dyn Read {
        match self {
            Self::Gzip(decoder) => decoder,
            Self::Bzip2(decoder) => decoder,
            Self::Deflate(decoder) => decoder,
        }
    }
}

/// Whole lines, with their line breaks.
pub(super) struct Block {
    pub bytes: Bytes,
    /// Where they begin in the unpacked file.
    pub offset: u64,
    /// Whether no line of the file follows.
    pub is_last: bool,
}

/// Reads the lines of a piece.
pub(super) struct Lines {
    piece: Piece,
    compression: Compression,
    unpacker: Option<Unpacker>,
    /// The next byte of the file to fetch.
    fetched: u64,
    /// Unpacked bytes that no block has taken, and where they begin.
    pending: Bytes,
    offset: u64,
    /// Whether `pending` reaches the end of the file.
    complete: bool,
    /// A line that begins here or later belongs to another piece.
    stop: u64,
    /// Whether `pending` begins with the end of another piece's line.
    mid_line: bool,
    /// The number of lines to leave out at the end of the file.
    footer: usize,
}

impl Lines {
    pub fn new(piece: Piece, footer: usize) -> Self {
        let compression = Compression::of(piece.path.as_ref());
        let offset = piece.range.start.saturating_sub(1);
        Self {
            compression,
            unpacker: match compression {
                Compression::Gzip => Some(Unpacker::Gzip(Box::new(MultiGzDecoder::new(
                    Feed::default(),
                )))),
                Compression::Bzip2 => Some(Unpacker::Bzip2(MultiBzDecoder::new(Feed::default()))),
                Compression::Deflate => Some(Unpacker::Deflate(ZlibDecoder::new(Feed::default()))),
                Compression::None | Compression::Unsupported => None,
            },
            fetched: offset,
            pending: Bytes::new(),
            offset,
            complete: false,
            stop: if piece.range.end < piece.size {
                piece.range.end
            } else {
                u64::MAX
            },
            mid_line: piece.range.start > 0,
            footer,
            piece,
        }
    }

    /// Every line of `piece`'s file, fetched a little at first.
    pub fn from_start(piece: &Piece) -> Self {
        let piece = Piece {
            range: 0..0,
            ..piece.clone()
        };
        Self {
            stop: u64::MAX,
            ..Self::new(piece, 0)
        }
    }

    /// The next lines: at least `wanted` bytes of them, if the piece has so many.
    pub async fn next(&mut self, wanted: usize) -> Result<Option<Block>> {
        while self.mid_line {
            match line_end(&self.pending, 0, self.complete) {
                Some(end) => {
                    self.cut(end);
                    self.mid_line = false;
                }
                None if self.fetched > self.stop => return Ok(None),
                None => self.extend().await?,
            }
        }
        let left = usize::try_from(self.stop.saturating_sub(self.offset)).unwrap_or(usize::MAX);
        if left == 0 {
            return Ok(None);
        }
        loop {
            let from = wanted.min(left) - 1;
            let end = line_end(&self.pending, from, self.complete);
            if end.unwrap_or(self.pending.len()) > from + LONGEST_LINE {
                return Err(Box::pin(self.too_long(from)).await?);
            }
            match end {
                Some(0) => return Ok(None),
                Some(end) if self.complete || self.is_before_footer(end) => {
                    let (offset, bytes) = (self.offset, self.cut(end));
                    let is_last = self.complete && self.pending.is_empty();
                    return Ok(Some(Block {
                        bytes,
                        offset,
                        is_last,
                    }));
                }
                _ => self.extend().await?,
            }
        }
    }

    /// The number of lines that end within the first `offset` bytes.
    pub async fn count_before(mut self, offset: u64) -> Result<u64> {
        let mut count = 0;
        while self.offset < offset && !self.complete {
            self.extend().await?;
            let left = usize::try_from(offset - self.offset).unwrap_or(usize::MAX);
            let mut end = left.min(self.pending.len());
            // The other half of a `\r\n` may be still to come.
            if end < left && !self.complete && self.pending.ends_with(b"\r") {
                end -= 1;
            }
            count += count_breaks(&self.cut(end));
        }
        Ok(count)
    }

    async fn too_long(&mut self, at: usize) -> Result<Error> {
        let before = Self::from_start(&self.piece)
            .count_before(self.offset + at as u64)
            .await?;
        let cause = format!(
            "the line is longer than {} MiB; is this a text file?",
            LONGEST_LINE >> 20
        );
        Ok(at_line(&self.piece, before, &cause))
    }

    fn cut(&mut self, end: usize) -> Bytes {
        self.offset += end as u64;
        self.pending.split_to(end)
    }

    /// Whether a line that is not of the footer is known to follow `end`.
    fn is_before_footer(&self, end: usize) -> bool {
        let after = (0..self.footer).try_fold(end, |at, _| line_end(&self.pending, at, false));
        after.is_some_and(|at| at < self.pending.len())
    }

    /// Adds to `pending`, or finds that it is complete.
    async fn extend(&mut self) -> Result<()> {
        if self.compression == Compression::Unsupported {
            return Err(Error::Data(format!(
                "{}: this compression is not supported for text; use gzip, bzip2 or deflate",
                self.piece.shown
            )));
        }
        if let Some(mut unpacker) = self.unpacker.take() {
            self.unpack(&mut unpacker).await?;
            self.unpacker = Some(unpacker);
        } else {
            let more = self.fetch().await?;
            self.complete = self.fetched == self.piece.size;
            self.pending = if self.pending.is_empty() {
                more
            } else {
                [&self.pending[..], &more].concat().into()
            };
        }
        if self.complete {
            self.pending
                .truncate(without_last_lines(&self.pending, self.footer));
        }
        Ok(())
    }

    async fn unpack(&mut self, unpacker: &mut Unpacker) -> Result<()> {
        let mut bytes = self.pending.to_vec();
        let goal = bytes.len() + UNPACKED_AT_ONCE.max(bytes.len() / 2);
        while bytes.len() < goal && !self.complete {
            let room = (goal - bytes.len()) as u64;
            let outcome = unpacker.reader().take(room).read_to_end(&mut bytes);
            match outcome {
                Ok(_) => self.complete = bytes.len() < goal,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let bytes = self.fetch().await?;
                    let complete = self.fetched == self.piece.size;
                    *unpacker.feed() = Feed { bytes, complete };
                }
                Err(error) => {
                    return Err(Error::Data(format!(
                        "{} cannot be unpacked ({error}); it is damaged, cut short, or not \
                         compressed as its name says",
                        self.piece.shown
                    )));
                }
            }
        }
        self.pending = bytes.into();
        Ok(())
    }

    async fn fetch(&mut self) -> Result<Bytes> {
        let Piece {
            store,
            path,
            shown,
            size,
            range,
            ..
        } = &self.piece;
        let wanted = match range.end.checked_sub(self.fetched) {
            Some(rest) => rest,
            None => self.fetched - range.end,
        };
        let end = (self.fetched + wanted.min(LARGEST_FETCH) + SMALLEST_FETCH).min(*size);
        let bytes = store.get_range(path, self.fetched..end).await;
        let bytes = bytes.map_err(Error::io("read", shown.as_ref()))?;
        if bytes.len() as u64 != end - self.fetched {
            return Err(Error::Data(format!(
                "{shown} shrank while it was read; run again"
            )));
        }
        self.fetched = end;
        Ok(bytes)
    }
}

/// Where the line that holds the byte at `from` ends, after its break, if `bytes` can tell.
fn line_end(bytes: &[u8], from: usize, complete: bool) -> Option<usize> {
    let found = bytes
        .get(from..)
        .and_then(|rest| memchr2(b'\n', b'\r', rest));
    match found.map(|at| (from + at, &bytes[from + at..])) {
        Some((at, [b'\r', b'\n', ..])) => Some(at + 2),
        Some((at, [b'\n', ..] | [b'\r', _, ..])) => Some(at + 1),
        _ => complete.then_some(bytes.len()),
    }
}

fn without_last_lines(mut bytes: &[u8], count: usize) -> usize {
    for _ in 0..count.min(bytes.len()) {
        let line = bytes.strip_suffix(b"\n").unwrap_or(bytes);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        bytes = &bytes[..memchr::memrchr2(b'\n', b'\r', line).map_or(0, |at| at + 1)];
    }
    bytes.len()
}

/// The number of lines that end in `bytes`.
pub(super) fn count_breaks(bytes: &[u8]) -> u64 {
    let ends = memchr2_iter(b'\n', b'\r', bytes);
    ends.filter(|&at| !bytes[at..].starts_with(b"\r\n")).count() as u64
}

/// The line that begins at `at`, without its break, and where the next begins.
pub(super) fn line_at(text: &str, at: usize) -> (&str, usize) {
    let next = line_end(text.as_bytes(), at, true).unwrap_or(text.len());
    (text[at..next].trim_end_matches(['\n', '\r']), next)
}

/// Each line of `text`, without its break, and where it begins.
pub(super) fn each_line(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let at = next;
        let line;
        (line, next) = line_at(text, at);
        (at < text.len()).then_some((at, line))
    })
}
