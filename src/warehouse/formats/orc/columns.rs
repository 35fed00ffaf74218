//! Turns a column into ORC's streams, and a type into ORC's list of types.
//!
//! Both walk a type parent first, which is how ORC numbers its columns. A child holds only the
//! values whose parent is not NULL.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, UInt32Array};
use datafusion::arrow::compute::{cast, filter, take};
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int64Type, TimeUnit,
    TimestampMicrosecondType,
};
use orc_rust::proto::stream::Kind as StreamKind;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{ColumnEncoding, Type, column_encoding};

use super::{EPOCH, runs};
use crate::error::{Error, Result};
use crate::types::HiveType;
use crate::types::text::{MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::warehouse::formats::columnar::dictionary::{Dictionary, as_bytes, span};
use crate::warehouse::formats::columnar::time::to_legacy;

/// Appends the entries for `ty` to `types`, and returns the number of the first.
pub fn add_type(ty: &HiveType, types: &mut Vec<Type>) -> u32 {
    let number = types.len();
    types.push(Type::default());
    let mut entry = Type::default();
    let kind = match ty {
        HiveType::Boolean => Kind::Boolean,
        HiveType::TinyInt => Kind::Byte,
        HiveType::SmallInt => Kind::Short,
        HiveType::Int | HiveType::Void => Kind::Int,
        HiveType::BigInt => Kind::Long,
        HiveType::Float => Kind::Float,
        HiveType::Double => Kind::Double,
        HiveType::String => Kind::String,
        HiveType::Binary => Kind::Binary,
        HiveType::Date => Kind::Date,
        HiveType::Timestamp => Kind::Timestamp,
        HiveType::Varchar(length) => {
            entry.maximum_length = Some(*length);
            Kind::Varchar
        }
        HiveType::Char(length) => {
            entry.maximum_length = Some(*length);
            Kind::Char
        }
        HiveType::Decimal(precision, scale) => {
            (entry.precision, entry.scale) = (Some((*precision).into()), Some(*scale as u32));
            Kind::Decimal
        }
        HiveType::Array(item) => {
            entry.subtypes = vec![add_type(item, types)];
            Kind::List
        }
        HiveType::Map(key, value) => {
            entry.subtypes = vec![add_type(key, types), add_type(value, types)];
            Kind::Map
        }
        HiveType::Struct(members) => {
            let members = members
                .iter()
                .map(|(name, ty)| (name.clone(), add_type(ty, types)));
            (entry.field_names, entry.subtypes) = members.unzip();
            Kind::Struct
        }
    };
    entry.set_kind(kind);
    types[number] = entry;
    number as u32
}

/// One of ORC's columns within a stripe, before compression.
#[derive(Default)]
pub struct Encoded {
    /// Its streams.
    pub streams: Vec<(StreamKind, Vec<u8>)>,
    /// How they are to be read.
    pub encoding: ColumnEncoding,
    /// How many of its values are not NULL.
    pub values: u64,
    /// Whether any is.
    pub has_null: bool,
}

impl Encoded {
    /// A column of `values` that are not NULL, so far without streams.
    pub fn direct(values: usize) -> Self {
        let mut column = Self::default();
        column.encoding.set_kind(column_encoding::Kind::Direct);
        column.values = values as u64;
        column
    }

    fn add(&mut self, kind: StreamKind, bytes: Vec<u8>) {
        self.streams.push((kind, bytes));
    }

    /// Adds the lengths of lists or maps, and returns the positions of their items.
    fn add_collections(&mut self, offsets: &[i32]) -> UInt32Array {
        self.add(StreamKind::Length, lengths(offsets));
        UInt32Array::from_iter_values(offsets[0] as u32..offsets[offsets.len() - 1] as u32)
    }

    fn add_strings(&mut self, strings: BinaryArray, is_text: bool) {
        let chunks = [strings];
        let Some(dictionary) = is_text.then(|| Dictionary::of(&chunks)).flatten() else {
            self.add(StreamKind::Data, span(&chunks[0]).to_vec());
            return self.add(StreamKind::Length, lengths(chunks[0].value_offsets()));
        };
        // The specification has the dictionary sorted.
        let mut entries: Vec<(&[u8], usize)> = dictionary.entries.into_iter().zip(0..).collect();
        entries.sort_unstable();
        let mut ranks = vec![0; entries.len()];
        (entries.iter().zip(0..)).for_each(|((_, code), rank)| ranks[*code] = rank);
        let codes: Vec<i64> = dictionary
            .codes
            .iter()
            .map(|&c| ranks[usize::from(c)])
            .collect();
        let entries: Vec<&[u8]> = entries.into_iter().map(|(entry, _)| entry).collect();
        let lengths: Vec<i64> = entries.iter().map(|entry| entry.len() as i64).collect();
        self.add(StreamKind::Data, runs::unsigned(&codes));
        self.add(StreamKind::Length, runs::unsigned(&lengths));
        self.add(StreamKind::DictionaryData, entries.concat());
        self.encoding.set_kind(column_encoding::Kind::Dictionary);
        self.encoding.dictionary_size = Some(entries.len() as u32);
    }
}

/// Appends to `columns` the one for `array` and those for all that is nested in it.
pub fn encode(array: &ArrayRef, columns: &mut Vec<Encoded>) -> Result<()> {
    let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
    let array = match &nulls {
        Some(nulls) => filter(array, &BooleanArray::new(nulls.inner().clone(), None))?,
        None => array.clone(),
    };
    let mut column = Encoded::direct(array.len());
    if let Some(nulls) = nulls {
        column.has_null = true;
        column.add(StreamKind::Present, runs::booleans(nulls.iter()));
    }
    let mut children = Vec::new();
    match array.data_type() {
        DataType::Struct(_) => children = array.as_struct().columns().to_vec(),
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            let items = column.add_collections(list.value_offsets());
            children.push(take(list.values(), &items, None)?);
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let entries = column.add_collections(map.value_offsets());
            children.push(take(map.keys(), &entries, None)?);
            children.push(take(map.values(), &entries, None)?);
        }
        DataType::Timestamp(TimeUnit::Microsecond, None) => {
            let values = array
                .as_primitive::<TimestampMicrosecondType>()
                .values()
                .iter();
            let (seconds, nanos) = values
                .map(|&v| timestamp(v))
                .collect::<Result<(Vec<_>, Vec<_>)>>()?;
            column.add(StreamKind::Data, runs::signed(&seconds));
            column.add(StreamKind::Secondary, runs::unsigned(&nanos));
        }
        DataType::Decimal128(_, scale) => {
            let mut data = Vec::new();
            let values = array.as_primitive::<Decimal128Type>().values();
            values
                .iter()
                .for_each(|&value| runs::put_signed(value, &mut data));
            column.add(StreamKind::Data, data);
            column.add(
                StreamKind::Secondary,
                runs::signed(&vec![(*scale).into(); values.len()]),
            );
        }
        ty => match as_bytes(&array) {
            Some(strings) => column.add_strings(strings, *ty == DataType::Utf8),
            None => column.add(StreamKind::Data, single_stream(&array)?),
        },
    }
    columns.push(column);
    children.iter().try_for_each(|child| encode(child, columns))
}

fn single_stream(array: &ArrayRef) -> Result<Vec<u8>> {
    Ok(match array.data_type() {
        DataType::Null => Vec::new(),
        DataType::Boolean => runs::booleans(array.as_boolean().values().iter()),
        DataType::Int8 => runs::bytes(array.as_primitive::<Int8Type>().values().inner()),
        DataType::Int16 | DataType::Int32 | DataType::Int64 => runs::signed(
            cast(array, &DataType::Int64)?
                .as_primitive::<Int64Type>()
                .values(),
        ),
        DataType::Float32 => {
            let values = array.as_primitive::<Float32Type>().values();
            values
                .iter()
                .flat_map(|value| value.to_le_bytes())
                .collect()
        }
        DataType::Float64 => {
            let values = array.as_primitive::<Float64Type>().values();
            values
                .iter()
                .flat_map(|value| value.to_le_bytes())
                .collect()
        }
        DataType::Date32 => {
            let values = array.as_primitive::<Date32Type>().values().iter();
            runs::signed(&values.map(|&days| date(days)).collect::<Result<Vec<_>>>()?)
        }
        other => return Err(Error::Data(format!("ORC has no type for {other}"))),
    })
}

fn lengths(offsets: &[i32]) -> Vec<u8> {
    let lengths = offsets.windows(2).map(|ends| i64::from(ends[1] - ends[0]));
    runs::unsigned(&lengths.collect::<Vec<_>>())
}

fn date(days: i32) -> Result<i64> {
    let skipped =
        || Error::Data("ORC has no days from 1582-10-05 to 1582-10-14; use Parquet".into());
    to_legacy(days).map(i64::from).ok_or_else(skipped)
}

/// The seconds since ORC's epoch, and the nanoseconds with the count of their trailing zeros.
fn timestamp(micros: i64) -> Result<(i64, i64)> {
    let day = date(micros.div_euclid(MICROS_PER_DAY) as i32)?;
    let micros = day * MICROS_PER_DAY + micros.rem_euclid(MICROS_PER_DAY);
    let mut seconds = micros.div_euclid(MICROS_PER_SECOND);
    let fraction = micros.rem_euclid(MICROS_PER_SECOND);
    // Java rounds milliseconds towards zero, and readers undo that for negative seconds.
    if seconds < 0 && fraction >= 1000 {
        seconds += 1;
        if seconds == 0 {
            let cause = "ORC cannot hold a fraction of the last second of 1969; use Parquet";
            return Err(Error::Data(cause.into()));
        }
    }
    let (mut digits, mut zeros) = (fraction, 3);
    while digits % 10 == 0 && zeros < 8 {
        (digits, zeros) = (digits / 10, zeros + 1);
    }
    let nanos = if digits == 0 {
        0
    } else {
        digits << 3 | (zeros - 1)
    };
    Ok((seconds - EPOCH, nanos))
}
