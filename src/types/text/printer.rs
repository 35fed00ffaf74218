//! The rows of an array as the `hive` command prints them.

use std::ops::Range;

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, DurationMicrosecondType, Float32Type,
    Float64Type, Int8Type, Int16Type, Int32Type, Int64Type, IntervalUnit, IntervalYearMonthType,
    TimeUnit, TimestampMicrosecondType, TimestampNanosecondType, UInt8Type, UInt16Type, UInt32Type,
    UInt64Type,
};

use super::write::{write_duration, write_months};
use super::{
    Moment, write_date, write_decimal, write_decimal_trimmed, write_double, write_int,
    write_moment, write_timestamp,
};
use crate::error::{Error, Result};

type WriteRow<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + Send + Sync + 'a>;

/// Prints the values of one array. The array's type is looked at once, not for each row.
pub struct Printer<'a> {
    nulls: Option<NullBuffer>,
    write: WriteRow<'a>,
}

impl<'a> Printer<'a> {
    /// A printer for `array`. Nested values come out as Hive's JSON: `{1:["a",null]}`.
    pub fn new(array: &'a dyn Array) -> Result<Self> {
        Ok(Self {
            nulls: array.logical_nulls(),
            write: plain(array)?,
        })
    }

    /// Whether the value in `row` is NULL.
    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends the value in `row`, which is not NULL.
    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        (self.write)(row, out);
    }

    /// The value in `row` as text, unless it is NULL.
    pub fn text(&self, row: usize) -> Option<String> {
        (!self.is_null(row)).then(|| {
            let mut out = Vec::new();
            self.write(row, &mut out);
            String::from_utf8_lossy(&out).into_owned()
        })
    }
}

fn plain(array: &dyn Array) -> Result<WriteRow<'_>> {
    Ok(match array.data_type() {
        DataType::Null => Box::new(|_, _| ()),
        DataType::Boolean => {
            let array = array.as_boolean();
            bytes(move |row| if array.value(row) { b"true" } else { b"false" })
        }
        DataType::Int8 => integers::<Int8Type>(array),
        DataType::Int16 => integers::<Int16Type>(array),
        DataType::Int32 => integers::<Int32Type>(array),
        DataType::Int64 => integers::<Int64Type>(array),
        DataType::UInt8 => integers::<UInt8Type>(array),
        DataType::UInt16 => integers::<UInt16Type>(array),
        DataType::UInt32 => integers::<UInt32Type>(array),
        DataType::UInt64 => each::<UInt64Type>(array, |n, out| write_decimal(n.into(), 0, out)),
        DataType::Float32 => each::<Float32Type>(array, write_double),
        DataType::Float64 => each::<Float64Type>(array, write_double),
        &DataType::Decimal128(_, scale) => {
            each::<Decimal128Type>(array, move |value, out| write_decimal(value, scale, out))
        }
        DataType::Date32 => each::<Date32Type>(array, write_date),
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            each::<TimestampMicrosecondType>(array, write_timestamp)
        }
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            each::<TimestampNanosecondType>(array, |nanos, out| {
                write_moment(Moment::from_ticks(nanos, 1_000_000_000), out);
            })
        }
        DataType::Interval(IntervalUnit::YearMonth) => {
            each::<IntervalYearMonthType>(array, write_months)
        }
        DataType::Duration(TimeUnit::Microsecond) => {
            each::<DurationMicrosecondType>(array, write_duration)
        }
        DataType::Utf8 => {
            let array = array.as_string::<i32>();
            bytes(move |row| array.value(row).as_bytes())
        }
        DataType::Utf8View => {
            let array = array.as_string_view();
            bytes(move |row| array.value(row).as_bytes())
        }
        DataType::Binary => {
            let array = array.as_binary::<i32>();
            bytes(move |row| array.value(row))
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            let item = nested(list.values())?;
            Box::new(move |row, out| {
                enclose(*b"[]", span(list.offsets(), row), out, |at, out| {
                    item(at, out)
                });
            })
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let (key, value) = (nested(map.keys())?, nested(map.values())?);
            Box::new(move |row, out| {
                enclose(*b"{}", span(map.offsets(), row), out, |at, out| {
                    key(at, out);
                    out.push(b':');
                    value(at, out);
                });
            })
        }
        DataType::Struct(fields) => {
            let columns = array.as_struct().columns().iter();
            let columns = columns
                .map(|column| nested(column))
                .collect::<Result<Vec<_>>>()?;
            Box::new(move |row, out| {
                enclose(*b"{}", 0..columns.len(), out, |at, out| {
                    write_quoted(fields[at].name(), out);
                    out.push(b':');
                    columns[at](row, out);
                });
            })
        }
        other => {
            return Err(Error::unsupported(format!(
                "printing a value of type {other}"
            )));
        }
    })
}

/// How a value looks inside another.
fn nested(array: &dyn Array) -> Result<WriteRow<'_>> {
    let write: WriteRow<'_> = match array.data_type() {
        DataType::Utf8 => {
            let array = array.as_string::<i32>();
            Box::new(move |row, out| write_quoted(array.value(row), out))
        }
        &DataType::Decimal128(_, scale) => each::<Decimal128Type>(array, move |value, out| {
            write_decimal_trimmed(value, scale, out);
        }),
        DataType::Date32 | DataType::Timestamp(..) => {
            let write = plain(array)?;
            Box::new(move |row, out| enclose(*b"\"\"", row..row + 1, out, &write))
        }
        _ => plain(array)?,
    };
    Ok(match array.logical_nulls() {
        None => write,
        Some(nulls) => Box::new(move |row, out| match nulls.is_null(row) {
            true => out.extend_from_slice(b"null"),
            false => write(row, out),
        }),
    })
}

fn each<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    write: impl Fn(T::Native, &mut Vec<u8>) + Send + Sync + 'a,
) -> WriteRow<'a> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |row, out| write(values[row], out))
}

fn integers<T: ArrowPrimitiveType<Native: Into<i64>>>(array: &dyn Array) -> WriteRow<'_> {
    each::<T>(array, |value, out| write_int(value.into(), out))
}

fn bytes<'a>(value: impl Fn(usize) -> &'a [u8] + Send + Sync + 'a) -> WriteRow<'a> {
    Box::new(move |row, out| out.extend_from_slice(value(row)))
}

fn span(offsets: &[i32], row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

fn enclose(
    [open, close]: [u8; 2],
    items: Range<usize>,
    out: &mut Vec<u8>,
    write: impl Fn(usize, &mut Vec<u8>),
) {
    out.push(open);
    for at in items.clone() {
        if at > items.start {
            out.push(b',');
        }
        write(at, out);
    }
    out.push(close);
}

fn write_quoted(text: &str, out: &mut Vec<u8>) {
    // Writing to a Vec cannot fail.
    let _ = serde_json::to_writer(out, text);
}
