//! The formats that keep rows in lines: delimited text, OpenCSVSerde and JsonSerDe.
//!
//! [`lines`] cuts a file into blocks of whole lines, each block is checked against its encoding
//! once, and the format's [`Decoder`] appends its rows to the columns that the scan wants.
//!
//! A strict read gives the rows that the file's author meant, or an error with file, line and
//! cause. Lines are counted only for that error.

mod cells;
mod csv;
mod delimited;
#[cfg(test)]
mod fuzz;
mod header;
mod json;
mod lines;
mod records;
#[cfg(test)]
mod tests;
mod values;
mod write;

use std::borrow::Cow;
use std::mem;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use futures::{StreamExt, stream};

use self::lines::{Block, Compression, LONGEST_LINE, Lines, count_breaks};
use self::values::Output;
pub use self::values::parse_values;
pub(super) use self::write::{csv_encoder, delimited_encoder, json_encoder};
use super::charset::Charset;
use super::options::LineOptions;
use super::{Batches, CsvOptions, Format, JsonOptions, Piece, ReadRequest, TextOptions};
use crate::error::{Error, Result};

/// Small enough that a block and the positions of its fields stay in the processor's cache.
const BLOCK_BYTES: usize = 128 << 10;
/// A batch ends after so much text, however few rows it has.
const BATCH_BYTES: usize = 8 << 20;
const BOM: &[u8] = b"\xef\xbb\xbf";

/// What is wrong with a block of text, and at which byte of it.
#[derive(Debug)]
struct Fault {
    at: usize,
    cause: String,
}

/// Turns the blocks of one file, in order, into rows.
trait Decoder: Send + 'static {
    /// Appends the rows of `text` to `output`, and says how many bytes they took. The rest is the
    /// start of a row, and comes again in front of the next block.
    fn decode(&mut self, text: &str, output: &mut Output) -> Result<usize, Fault>;

    /// Whether it has seen enough of the start of the file to decode any other part.
    fn is_past_head(&self) -> bool;
}

/// Whether a file can be read from any line on. A quoted field may hold a line break, so CSV cannot.
pub(super) fn is_splittable(format: &Format, name: &str) -> bool {
    let lines = match format {
        Format::Text(options) => &options.lines,
        Format::Json(options) => &options.lines,
        _ => return false,
    };
    lines.footer == 0 && Compression::of(name) == Compression::None
}

pub(super) fn read_delimited(
    options: &TextOptions,
    piece: Piece,
    request: Arc<ReadRequest>,
) -> Batches {
    let decoder = delimited::Delimited::new(options, &piece, &request);
    read(decoder, &options.lines, piece, request)
}

pub(super) fn read_csv(options: &CsvOptions, piece: Piece, request: Arc<ReadRequest>) -> Batches {
    let decoder = csv::Csv::new(options, &piece, &request);
    read(decoder, &options.lines, piece, request)
}

pub(super) fn read_json(options: &JsonOptions, piece: Piece, request: Arc<ReadRequest>) -> Batches {
    let decoder = json::Json::new(options, &request);
    read(decoder, &options.lines, piece, request)
}

fn read(
    decoder: impl Decoder,
    options: &LineOptions,
    piece: Piece,
    request: Arc<ReadRequest>,
) -> Batches {
    let reader = Reader {
        decoder,
        charset: options.charset,
        lines: Lines::new(piece.clone(), options.footer),
        output: Output::new(&request, &options.timestamps),
        unfinished: String::new(),
        needs_head: piece.range.start > 0,
        piece,
        request,
    };
    let next = |mut reader: Reader<_>| async move {
        Ok(reader.next_batch().await?.map(|batch| (batch, reader)))
    };
    stream::try_unfold(reader, next).boxed()
}

struct Reader<D> {
    decoder: D,
    charset: Charset,
    lines: Lines,
    output: Output,
    /// The start of a row that goes on in the next block.
    unfinished: String,
    needs_head: bool,
    piece: Piece,
    request: Arc<ReadRequest>,
}

impl<D: Decoder> Reader<D> {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if mem::take(&mut self.needs_head) {
            self.read_head().await?;
        }
        let block_bytes = (self.request.batch_rows * 16).clamp(1, BLOCK_BYTES);
        let mut taken = 0;
        while self.output.rows == 0
            || (self.output.rows < self.request.batch_rows && taken < BATCH_BYTES)
        {
            let Some(block) = self
                .lines
                .next(block_bytes.max(self.unfinished.len()))
                .await?
            else {
                break;
            };
            taken += block.bytes.len();
            self.take(&block).await?;
        }
        (self.output.rows > 0)
            .then(|| self.output.finish())
            .transpose()
    }

    /// Shows the decoder the start of the file, line by line, and moves past what is not data.
    async fn read_head(&mut self) -> Result<()> {
        let (mut head, mut piece) = (Lines::from_start(&self.piece), self.piece.clone());
        while !self.decoder.is_past_head()
            && let Some(block) = head.next(1).await?
        {
            self.take(&block).await?;
            if self.output.rows == 0 {
                let end = block.offset + block.bytes.len() as u64;
                piece.range.start = piece.range.start.max(end);
            }
        }
        self.lines = Lines::new(piece, 0);
        self.output.finish().map(drop)
    }

    async fn take(&mut self, block: &Block) -> Result<()> {
        let Err((line, cause)) = self.decode(block) else {
            return Ok(());
        };
        let before = Lines::from_start(&self.piece)
            .count_before(block.offset)
            .await?;
        Err(at_line(
            &self.piece,
            before.saturating_add_signed(line),
            &cause,
        ))
    }

    /// Fails with the cause and its line, counted from the first line of `block`.
    fn decode(&mut self, block: &Block) -> Result<(), (i64, String)> {
        let mut bytes = &block.bytes[..];
        if block.offset == 0 {
            if self.request.strict && !self.piece.own {
                check_signature(bytes, self.charset).map_err(|cause| (0, cause))?;
            }
            bytes = bytes.strip_prefix(BOM).unwrap_or(bytes);
        }
        let mut text = match self.charset.decode(bytes) {
            Some(text) => text,
            None if self.request.strict => return Err(self.bad_bytes(bytes)),
            None => self.charset.decode_lossy(bytes),
        };
        let carried = self.unfinished.len();
        if carried > 0 {
            text = Cow::Owned(mem::take(&mut self.unfinished) + &text);
        }
        let locate = |Fault { at, cause }| {
            let lines = |end: usize| count_breaks(&text.as_bytes()[..end]).cast_signed();
            (lines(at) - lines(carried), cause)
        };
        let used = self
            .decoder
            .decode(&text, &mut self.output)
            .map_err(locate)?;
        if used < text.len() && (block.is_last || text.len() - used > LONGEST_LINE) {
            let cause = "a quote in this row is never closed; the file may be cut short".to_owned();
            return Err(locate(Fault { at: used, cause }));
        }
        self.unfinished.push_str(&text[used..]);
        Ok(())
    }

    fn bad_bytes(&self, bytes: &[u8]) -> (i64, String) {
        let lines = bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r'));
        let good = lines.take_while(|line| self.charset.decode(line).is_some());
        let line = count_breaks(&bytes[..good.map(<[u8]>::len).sum()]);
        let cause = format!(
            "its bytes are not {}; name the file's encoding in the table, as in \
             TBLPROPERTIES ('serialization.encoding'='{}')",
            self.charset,
            if self.charset == Charset::Utf8 {
                "GBK"
            } else {
                "UTF-8"
            }
        );
        (line.cast_signed(), cause)
    }
}

/// Refuses a file whose first bytes show that it is something other than text in `charset`.
fn check_signature(start: &[u8], charset: Charset) -> Result<(), String> {
    const UTF_16: &str = "the file is UTF-16; save it as UTF-8";
    let cause = match start {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => UTF_16,
        [_, 0, _, 0, _, 0, _, 0, ..] | [0, _, 0, _, 0, _, 0, _, ..] => UTF_16,
        [0x1f, 0x8b, ..] => "the file is compressed with gzip; end its name in .gz",
        [b'P', b'K', 3, 4, ..] => "the file is a zip archive or an Excel workbook; save it as text",
        [b'P', b'A', b'R', b'1', 0x15, ..] => {
            "the file is Parquet; declare the table STORED AS PARQUET"
        }
        _ if start.starts_with(BOM) && charset != Charset::Utf8 => {
            return Err(format!(
                "the file is marked as UTF-8, but serialization.encoding is {charset}"
            ));
        }
        _ => return Ok(()),
    };
    Err(cause.to_owned())
}

/// An error in the line of `piece`'s file that has so many lines `before` it.
fn at_line(piece: &Piece, before: u64, cause: &str) -> Error {
    Error::Data(format!("{}, line {}: {cause}", piece.shown, before + 1))
}

/// A value or a line as a message shows it: quoted, on one line, and short.
fn excerpt(text: &str) -> String {
    let mut shown = String::from("'");
    let mut characters = text.chars();
    for character in characters.by_ref().take(60) {
        match character {
            '\t' | '\n' | '\r' => shown.extend(character.escape_default()),
            _ if character.is_control() => shown += &format!("\\{:03o}", u32::from(character)),
            _ => shown.push(character),
        }
    }
    shown
        + if characters.next().is_some() {
            "...'"
        } else {
            "'"
        }
}

/// A separator as DDL spells it.
fn spelt(byte: u8) -> String {
    excerpt(&char::from(byte).to_string())
}
