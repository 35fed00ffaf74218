//! Fits the values of a file to the type that its table declares.
//!
//! A value is converted only if nothing of it is lost: a narrower number, another unit of time,
//! bytes that are UTF-8. The one exception is Hive's: text is cut to the length of its VARCHAR or
//! CHAR. Members of a struct are found by name, and missing ones are NULL.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StringArray, StructArray,
    TimestampMicrosecondArray, new_null_array,
};
use datafusion::arrow::compute::kernels::cmp::distinct;
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Date32Type, Int64Type, TimestampMicrosecondType};
use datafusion::arrow::util::display::array_value_to_string;

use super::time::{Clock, JULIAN_DAY_OF_EPOCH, nanos_in};
use crate::error::{Error, Result};
use crate::types::text::{MICROS_PER_DAY, Moment, SECONDS_PER_DAY, fit_char, fit_varchar};
use crate::types::{Column, HiveType, type_name};

/// `array` in the type of `column`; `clock` is that of the file's writer.
pub fn conform(array: &ArrayRef, column: &Column, clock: Clock) -> Result<ArrayRef> {
    fit(array, &column.ty, clock).map_err(|error| in_column(column, &error))
}

/// An error about a value of `column`.
pub fn in_column(column: &Column, error: &Error) -> Error {
    let Column { name, ty, .. } = column;
    Error::Data(format!("column `{name}`, declared {ty}: {error}"))
}

fn fit(array: &ArrayRef, ty: &HiveType, clock: Clock) -> Result<ArrayRef> {
    use DataType as Stored;
    let (stored, wanted) = (array.data_type(), ty.to_arrow());
    Ok(match (stored, ty, &wanted) {
        (Stored::Null, ..) => new_null_array(&wanted, array.len()),
        (Stored::List(_), HiveType::Array(item), Stored::List(field)) => {
            let (_, offsets, items, nulls) = array.as_list::<i32>().clone().into_parts();
            let items = fit(&items, item, clock)?;
            Arc::new(ListArray::try_new(field.clone(), offsets, items, nulls)?)
        }
        (Stored::Map(..), HiveType::Map(key, value), Stored::Map(field, _)) => {
            let Stored::Struct(pair) = field.data_type() else {
                return Err(mismatch(stored));
            };
            let map = array.as_map();
            let columns = vec![
                fit(map.keys(), key, clock)?,
                fit(map.values(), value, clock)?,
            ];
            let entries = StructArray::try_new(pair.clone(), columns, None)?;
            let (offsets, nulls) = (map.offsets().clone(), map.nulls().cloned());
            Arc::new(MapArray::try_new(
                field.clone(),
                offsets,
                entries,
                nulls,
                false,
            )?)
        }
        (Stored::Struct(present), HiveType::Struct(members), Stored::Struct(fields)) => {
            let member = |(name, ty): &(String, HiveType)| {
                let name = name.to_lowercase();
                match present.iter().position(|f| f.name().to_lowercase() == name) {
                    Some(position) => fit(array.as_struct().column(position), ty, clock),
                    None => Ok(new_null_array(&ty.to_arrow(), array.len())),
                }
            };
            let members = members.iter().map(member).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(
                fields.clone(),
                members,
                array.nulls().cloned(),
            )?)
        }
        (Stored::Utf8, HiveType::Varchar(length), _) => cut(array, |t| fit_varchar(t, *length)),
        (Stored::Utf8, HiveType::Char(length), _) => cut(array, |text| fit_char(text, *length)),
        (Stored::Binary, _, Stored::Utf8) => {
            let not_text = |_| Error::Data("a value is not UTF-8; declare it BINARY".into());
            fit(&checked_cast(array, &wanted).map_err(not_text)?, ty, clock)?
        }
        (Stored::Utf8 | Stored::FixedSizeBinary(_), HiveType::Binary, _) => cast(array, &wanted)?,
        (Stored::Date32, HiveType::Date, _) if clock.legacy => {
            let days = array.as_primitive::<Date32Type>();
            Arc::new(days.unary::<_, Date32Type>(|days| clock.date(days)))
        }
        (Stored::Date32, HiveType::Timestamp, _) => {
            checked_cast(&fit(array, &HiveType::Date, clock)?, &wanted)?
        }
        (Stored::Timestamp(..) | Stored::FixedSizeBinary(12), HiveType::Timestamp, _) => {
            Arc::new(timestamps(array, clock)?)
        }
        (Stored::Timestamp(..) | Stored::FixedSizeBinary(12), HiveType::Date, _) => {
            let day = |micros: i64| match micros % MICROS_PER_DAY {
                0 => Ok((micros / MICROS_PER_DAY) as i32),
                _ => Err(Error::Data(
                    "a value has a time of day; declare it TIMESTAMP".into(),
                )),
            };
            Arc::new(timestamps(array, clock)?.try_unary::<_, Date32Type, _>(day)?)
        }
        _ if *stored == wanted => array.clone(),
        _ if is_number_of_a_kind(stored, &wanted) => same_numbers(array, &wanted)?,
        _ if array.null_count() == array.len() => new_null_array(&wanted, array.len()),
        _ => return Err(mismatch(stored)),
    })
}

fn mismatch(stored: &DataType) -> Error {
    let stored = match stored {
        DataType::FixedSizeBinary(12) => HiveType::Timestamp.to_string(),
        other => type_name(other),
    };
    Error::Data(format!(
        "the file holds {stored}; declare it so, and CAST it in the query"
    ))
}

fn checked_cast(array: &ArrayRef, ty: &DataType) -> Result<ArrayRef> {
    let options = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(cast_with_options(array, ty, &options)?)
}

fn cut(array: &ArrayRef, keep: impl Fn(&str) -> &str) -> ArrayRef {
    let text = array.as_string::<i32>();
    match text.iter().flatten().all(|t| keep(t).len() == t.len()) {
        true => array.clone(),
        false => Arc::new(text.iter().map(|t| t.map(&keep)).collect::<StringArray>()),
    }
}

/// A decimal fraction and a binary one are never quite the same number.
fn is_number_of_a_kind(a: &DataType, b: &DataType) -> bool {
    let mixed = (a.is_decimal() && b.is_floating()) || (a.is_floating() && b.is_decimal());
    a.is_numeric() && b.is_numeric() && !mixed
}

/// Casts numbers, each of which must come back unchanged.
fn same_numbers(array: &ArrayRef, ty: &DataType) -> Result<ArrayRef> {
    let converted = cast(array, ty)?;
    let changed = distinct(array, &cast(&converted, array.data_type())?)?;
    match changed.values().set_indices().next() {
        None => Ok(converted),
        Some(row) => Err(Error::Data(format!(
            "the value {} does not fit; the file holds {}, so declare that",
            array_value_to_string(array, row)?,
            type_name(array.data_type())
        ))),
    }
}

/// Wall-clock microseconds from INT96, from local times, or from instants.
fn timestamps(array: &ArrayRef, clock: Clock) -> Result<TimestampMicrosecondArray> {
    let DataType::Timestamp(unit, zone) = array.data_type() else {
        let int96 = |bytes: &[u8]| Ok(clock.timestamp(int96(bytes).micros()?));
        let values = array.as_fixed_size_binary().iter();
        let values = values.map(|value| value.map_or(Ok(0), int96));
        let values = values.collect::<Result<Vec<_>>>()?;
        return Ok(TimestampMicrosecondArray::new(
            values.into(),
            array.nulls().cloned(),
        ));
    };
    let clock = Clock {
        zone: zone.as_ref().map(|_| clock.local),
        ..Clock::plain(clock.local)
    };
    let per_second = 1_000_000_000 / nanos_in(*unit);
    let micros =
        |ticks| Ok::<_, Error>(clock.timestamp(Moment::from_ticks(ticks, per_second).micros()?));
    let ticks = cast(array, &DataType::Int64)?;
    (ticks.as_primitive::<Int64Type>()).try_unary::<_, TimestampMicrosecondType, _>(micros)
}

/// An INT96 is the nanosecond of the day and then the Julian day.
fn int96(bytes: &[u8]) -> Moment {
    let time = bytes.first_chunk().copied().map_or(0, i64::from_le_bytes);
    let day = bytes.last_chunk().copied().map_or(0, i32::from_le_bytes);
    let mut moment = Moment::from_ticks(time, 1_000_000_000);
    moment.seconds += (i64::from(day) - JULIAN_DAY_OF_EPOCH) * SECONDS_PER_DAY;
    moment
}
