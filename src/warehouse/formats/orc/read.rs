//! Reads a piece of an ORC file, fetching only the streams of the wanted columns.
//!
//! orc-rust decodes the streams. It is not told the writer's zone, since it panics on names such as
//! `GMT+08:00` and differs from Java before 1900; [`wall_clock`] applies the zone afterwards.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use datafusion::arrow::array::{
    ArrayData, ArrayRef, RecordBatch, RecordBatchOptions, TimestampMicrosecondArray, make_array,
    new_null_array,
};
use datafusion::arrow::datatypes::{DataType, Field, Schema, TimestampMicrosecondType};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use orc_rust::array_decoder::NaiveStripeDecoder;
use orc_rust::compression::Decompressor;
use orc_rust::error::OrcError;
use orc_rust::projection::ProjectionMask;
use orc_rust::proto::{CalendarKind, Footer, PostScript, StripeFooter};
use orc_rust::reader::ChunkReader;
use orc_rust::reader::metadata::{FileMetadata, read_metadata};
use orc_rust::schema::{NamedColumn, RootDataType};
use orc_rust::stripe::{Stripe, StripeMetadata};
use orc_rust::{ArrowSchemaOptions, TimestampPrecision};
use prost::Message;

use super::{EPOCH, block_header};
use crate::error::{Error, Result};
use crate::types::text::{MICROS_PER_SECOND, Moment};
use crate::types::{Column, Zone};
use crate::warehouse::formats::columnar::conform::conform;
use crate::warehouse::formats::columnar::fetch::Fetched;
use crate::warehouse::formats::columnar::naming_file;
use crate::warehouse::formats::columnar::time::Clock;
use crate::warehouse::formats::{Batches, Piece, ReadRequest};

/// The columns of a file of a transactional table, whose rows are changes and not the table's rows.
const ACID_COLUMNS: [&str; 6] = [
    "operation",
    "originalTransaction",
    "bucket",
    "rowId",
    "currentTransaction",
    "row",
];

/// The rows of the stripes that begin in `piece`.
pub fn read(piece: Piece, request: Arc<ReadRequest>) -> Batches {
    let shown = piece.shown.clone();
    naming_file(
        shown,
        "ORC",
        stream::once(open(piece, request)).try_flatten(),
    )
}

/// A file whose footer has been read, and what is wanted of it.
struct File {
    fetched: Fetched,
    metadata: FileMetadata,
    /// Whether days before 1582 are those of the Julian calendar.
    legacy: bool,
    request: Arc<ReadRequest>,
    /// The file's columns that are read.
    stored: RootDataType,
    /// The wanted columns, each with its position in `stored` unless the file lacks it.
    columns: Vec<(Column, Option<usize>)>,
}

async fn open(
    piece: Piece,
    request: Arc<ReadRequest>,
) -> Result<impl Stream<Item = Result<RecordBatch>>> {
    let range = piece.range.clone();
    let mut fetched = Fetched::with_tail(piece).await?;
    let length = u64::from(fetched.tail(1).await?.get_u8());
    let end = fetched.tail((length + 1).min(fetched.piece().size)).await?;
    let postscript = PostScript::decode(&end[..end.len() - 1]).ok();
    let Some(postscript) = postscript.filter(|p| p.footer_length.is_some()) else {
        let cause = "it does not end as ORC does; it is cut short, or the table's STORED AS is \
                     not the format of its files";
        return Err(Error::Data(cause.into()));
    };
    let from_footer = postscript.footer_length().saturating_add(length + 1);
    fetched
        .tail(from_footer.saturating_add(postscript.metadata_length()))
        .await?;
    let metadata = read_metadata(&mut Source(&fetched, None)).map_err(damaged)?;
    let footer = fetched.tail(from_footer).await?;
    let footer: Footer = decode(
        footer.slice(..postscript.footer_length() as usize),
        &metadata,
    )?;

    let root = metadata.root_data_type();
    if root
        .children()
        .iter()
        .map(NamedColumn::name)
        .eq(ACID_COLUMNS)
    {
        let cause = "it belongs to a transactional table; copy that to a plain one in Hive first";
        return Err(Error::Data(cause.into()));
    }
    let table = &request.table;
    request.check_fits(|position| find(root.children(), &table.columns, position).is_some())?;
    let found = (request.projection.iter())
        .map(|&position| find(root.children(), &table.columns, position))
        .collect::<Vec<_>>();
    let stored = root.project(&ProjectionMask::roots(
        root,
        found.iter().flatten().copied(),
    ));
    let place =
        |number| (stored.children().iter()).position(|c| c.data_type().column_index() == number);
    let columns = (request.projection.iter().zip(found))
        .map(|(&position, number)| (table.columns[position].clone(), number.and_then(place)))
        .collect();
    let mut stripes = metadata.stripe_metadatas().to_vec();
    stripes.retain(|stripe| range.contains(&stripe.offset()));
    let legacy = footer.calendar() != CalendarKind::ProlepticGregorian;
    let file = Arc::new(File {
        fetched,
        metadata,
        legacy,
        request,
        stored,
        columns,
    });
    Ok(stream::iter(stripes)
        .then(move |stripe| read_stripe(file.clone(), stripe))
        .try_flatten())
}

/// ORC's number for the table's column at `position`. It is found by name, unless the file is of
/// Hive 1, which named the columns `_col0`, `_col1` and so on.
fn find(stored: &[NamedColumn], declared: &[Column], position: usize) -> Option<usize> {
    let unnamed = |(n, column): (usize, &NamedColumn)| column.name() == format!("_col{n}");
    let named = |column: &&NamedColumn| column.name().to_lowercase() == declared[position].name;
    let found = match stored.iter().enumerate().all(unnamed) {
        true => stored.get(position),
        false => stored.iter().find(named),
    };
    found.map(|column| column.data_type().column_index())
}

async fn read_stripe(file: Arc<File>, stripe: StripeMetadata) -> Result<Batches> {
    let mut fetched = file.fetched.clone();
    let at = stripe.footer_offset();
    let footer = fetched.range(at..at + stripe.footer_length()).await?;
    let mut footer: StripeFooter = decode(footer, &file.metadata)?;
    let mut ranges = Vec::new();
    let mut start = stripe.offset();
    for stream in &footer.streams {
        let end = start.saturating_add(stream.length());
        if file.stored.contains_column_index(stream.column() as usize) {
            ranges.push(start..end);
        }
        start = end;
    }
    fetched.fetch(ranges).await?;

    let zone = match footer.writer_timezone.take() {
        Some(name) => name.parse().map_err(damaged)?,
        None => file.request.zone,
    };
    let mut zoneless = footer.encode_to_vec();
    if file.metadata.compression().is_some() {
        zoneless.splice(..0, block_header(zoneless.len(), true));
    }
    let mut source = Source(&fetched, Some((&stripe, zoneless.into())));
    let streams =
        Stripe::new(&mut source, &file.metadata, &file.stored, &stripe).map_err(damaged)?;
    let options =
        ArrowSchemaOptions::new().with_timestamp_precision(TimestampPrecision::Microsecond);
    let fields = file.stored.children().iter().map(|column| {
        let ty = column
            .data_type()
            .to_arrow_data_type_with_options(options.clone());
        Field::new(column.name(), ty, true)
    });
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let batches =
        NaiveStripeDecoder::new(streams, schema, file.request.batch_rows).map_err(damaged)?;
    let batches = batches.map(move |batch| file.finish(&batch.map_err(undecodable)?, zone));
    Ok(stream::iter(batches).boxed())
}

impl File {
    /// The wanted columns in the table's types, from those `decoded`, whose writer was in `zone`.
    fn finish(&self, decoded: &RecordBatch, zone: Zone) -> Result<RecordBatch> {
        let rows = decoded.num_rows();
        let clock = Clock {
            zone: Some(zone),
            legacy: self.legacy,
            local: self.request.zone,
        };
        let columns = self.columns.iter().map(|(column, place)| match place {
            Some(place) => {
                let values = make_array(wall_clock(decoded.column(*place).to_data(), clock)?);
                conform(&values, column, clock)
            }
            None => Ok(new_null_array(&column.ty.to_arrow(), rows)),
        });
        let columns: Vec<ArrayRef> = columns.collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(
            self.request.schema.clone(),
            columns,
            &options,
        )?)
    }
}

/// Corrects every timestamp in `data`, which was decoded as if its writer had been in UTC.
fn wall_clock(data: ArrayData, clock: Clock) -> Result<ArrayData> {
    if data.data_type().is_nested() {
        let children = data
            .child_data()
            .iter()
            .map(|child| wall_clock(child.clone(), clock));
        let children = children.collect::<Result<_>>()?;
        return Ok(data.into_builder().child_data(children).build()?);
    } else if !matches!(data.data_type(), DataType::Timestamp(_, None)) {
        return Ok(data);
    }
    let epoch_offset = clock.offset(EPOCH) * MICROS_PER_SECOND;
    // Java rounds milliseconds towards zero, so before 1970 the stored second is one too high.
    let rounding = |micros: i64| match micros < 0 && micros.rem_euclid(MICROS_PER_SECOND) >= 1000 {
        true => MICROS_PER_SECOND,
        false => 0,
    };
    let correct = |decoded: i64| {
        let stored = (decoded + rounding(decoded)).saturating_sub(epoch_offset);
        clock.timestamp(stored.saturating_sub(rounding(stored)))
    };
    let corrected =
        TimestampMicrosecondArray::from(data).unary::<_, TimestampMicrosecondType>(correct);
    Ok(corrected.into())
}

fn decode<M: Message + Default>(bytes: Bytes, metadata: &FileMetadata) -> Result<M> {
    let mut plain = Vec::new();
    let mut blocks = Decompressor::new(bytes, metadata.compression(), Vec::new());
    blocks.read_to_end(&mut plain).map_err(damaged)?;
    M::decode(plain.as_slice()).map_err(damaged)
}

/// orc-rust calls digits below a microsecond an overflow.
fn undecodable(error: OrcError) -> Error {
    if let OrcError::DecodeTimestamp {
        seconds,
        nanoseconds,
        ..
    } = error
        && let Err(loss) = (Moment {
            seconds,
            nanos: nanoseconds as u32,
        })
        .micros()
    {
        return loss;
    }
    damaged(error)
}

fn damaged(cause: impl ToString) -> Error {
    Error::Data(cause.to_string())
}

/// The fetched bytes as orc-rust asks for them, perhaps with another footer for one stripe.
struct Source<'a>(&'a Fetched, Option<(&'a StripeMetadata, Bytes)>);

impl ChunkReader for Source<'_> {
    type T = bytes::buf::Reader<Bytes>;

    fn len(&self) -> u64 {
        self.0.piece().size
    }

    fn get_read(&self, offset: u64) -> io::Result<Self::T> {
        Ok(self.0.onward(offset)?.reader())
    }

    fn get_bytes(&self, offset: u64, length: u64) -> io::Result<Bytes> {
        match &self.1 {
            Some((stripe, footer)) if offset == stripe.footer_offset() && length > 0 => {
                Ok(footer.clone())
            }
            _ => self.0.exactly(offset, length),
        }
    }
}
