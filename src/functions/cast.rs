//! Conversions between types.
//!
//! A value that has no counterpart becomes NULL, never an error, and a value is never converted to
//! the type that it has. The one exception is a timestamp that would lose digits.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ListArray, MapArray, PrimitiveArray, StringArray,
    StructArray, new_null_array,
};
use datafusion::arrow::compute;
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType,
};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, lit};

use super::kernel::written;
use super::recipe::{Builder, Recipe};
use super::{Call, Function, decimal, kernel};
use crate::error::{Error, Result};
use crate::types::text::{self, MICROS_PER_DAY, MICROS_PER_SECOND, Moment, Printer};
use crate::types::{HiveType, Zone, type_name};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("bigint", 1..=1, "bigint(x)", |call| {
        to(call, HiveType::BigInt)
    }),
    Function::new("binary", 1..=1, "binary(text)", |call| {
        to(call, HiveType::Binary)
    }),
    Function::new("boolean", 1..=1, "boolean(x)", |call| {
        to(call, HiveType::Boolean)
    }),
    Function::new("date", 1..=1, "date(x)", |call| to(call, HiveType::Date)),
    Function::new("decimal", 1..=1, "decimal(x)", |call| {
        to(call, HiveType::Decimal(10, 0))
    }),
    Function::new("double", 1..=1, "double(x)", |call| {
        to(call, HiveType::Double)
    }),
    Function::new("float", 1..=1, "float(x)", |call| to(call, HiveType::Float)),
    Function::new("int", 1..=1, "int(x)", |call| to(call, HiveType::Int)),
    Function::new("smallint", 1..=1, "smallint(x)", |call| {
        to(call, HiveType::SmallInt)
    }),
    Function::new("string", 1..=1, "string(x)", |call| {
        to(call, HiveType::String)
    }),
    Function::new("timestamp", 1..=1, "timestamp(x)", |call| {
        to(call, HiveType::Timestamp)
    }),
    Function::new("tinyint", 1..=1, "tinyint(x)", |call| {
        to(call, HiveType::TinyInt)
    }),
];

/// The type of a constant with digits below a microsecond.
pub(super) const NANOSECONDS: DataType = DataType::Timestamp(TimeUnit::Nanosecond, None);

fn to(call: &Call, ty: HiveType) -> Result<Expr> {
    explicit_cast(call.arg(0), &call.types[0], &ty, call.env.zone)
}

/// `CAST(expr AS to)` as a query spells it: a constant timestamp keeps its nanoseconds.
pub fn explicit_cast(expr: Expr, from: &DataType, to: &HiveType, zone: Zone) -> Result<Expr> {
    match to {
        HiveType::Timestamp if *from == NANOSECONDS => Ok(expr),
        HiveType::Timestamp if let Some(nanos) = constant_nanos(&expr) => {
            Ok(lit(ScalarValue::TimestampNanosecond(Some(nanos), None)))
        }
        _ => cast(expr, from, to, zone),
    }
}

/// The nanoseconds since 1970 of constant text that has digits below a microsecond.
pub(super) fn constant_nanos(expr: &Expr) -> Option<i64> {
    let moment = text::parse_moment(expr.as_literal()?.try_as_str()??)?;
    moment.as_nanos().filter(|nanos| nanos % 1000 != 0)
}

/// `value` as INSERT stores it in a column of type `to`.
pub fn assign(value: Expr, schema: &DFSchema, to: &HiveType, zone: Zone) -> Result<Expr> {
    let from = value.get_type(schema)?;
    cast(value, &from, to, zone)
}

/// `expr` as a value of `to`, in exactly that type's Arrow form.
pub fn cast(expr: Expr, from: &DataType, to: &HiveType, zone: Zone) -> Result<Expr> {
    Recipe::new(Builder::Cast(to.clone()), zone, [(&expr, from)])
        .follow(|| build_cast(expr, from, to, zone))
}

fn build_cast(expr: Expr, from: &DataType, to: &HiveType, zone: Zone) -> Result<Expr> {
    if *from == DataType::Boolean && to.is_text() {
        let spell = |arrays: &[ArrayRef]| {
            let truths = arrays[0].as_boolean().iter();
            let words = truths.map(|truth| Some(if truth? { "TRUE" } else { "FALSE" }));
            Ok(Arc::new(words.collect::<StringArray>()) as ArrayRef)
        };
        let word = kernel("to_word", DataType::Utf8, vec![expr], spell);
        return cast(word, &DataType::Utf8, to, zone);
    }
    let expr = convert(expr, from, &to.to_arrow(), zone)?;
    let (length, fit): (u32, fn(&str, u32) -> &str) = match *to {
        HiveType::Varchar(length) => (length, text::fit_varchar),
        HiveType::Char(length) => (length, text::fit_char),
        _ => return Ok(expr),
    };
    Ok(kernel(
        format!("to_{to}"),
        DataType::Utf8,
        vec![expr],
        move |arrays| {
            let texts = arrays[0].as_string::<i32>();
            if texts
                .iter()
                .flatten()
                .all(|text| fit(text, length).len() == text.len())
            {
                return Ok(Arc::clone(&arrays[0]));
            }
            let fitted = texts.iter().map(|text| Some(fit(text?, length)));
            Ok(Arc::new(fitted.collect::<StringArray>()))
        },
    ))
}

/// `expr` as a value of `to`, as an operator or a function converts its arguments.
pub fn convert(expr: Expr, from: &DataType, to: &DataType, zone: Zone) -> Result<Expr> {
    if from == to {
        return Ok(expr);
    }
    if !convertible(from, to) {
        let (from, to) = (type_name(from), type_name(to));
        return Err(Error::invalid(format!(
            "{from} cannot be converted to {to}"
        )));
    }
    let target = to.clone();
    let run = move |arrays: &[ArrayRef]| convert_array(&arrays[0], &target, zone);
    let mut recipe = Recipe::new(Builder::Convert, zone, [(&expr, from)]);
    recipe.args.push((to.clone(), None));
    let name = format!("to_{}", type_name(to));
    Ok(recipe.follow(|| kernel(name, to.clone(), vec![expr], run)))
}

fn convertible(from: &DataType, to: &DataType) -> bool {
    use DataType::{Binary, Boolean, Date32, List, Map, Null, Struct, Timestamp, Utf8};
    match (from, to) {
        (Null, _) => true,
        (List(from), List(to)) | (Map(from, _), Map(to, _)) => {
            convertible(from.data_type(), to.data_type())
        }
        (Struct(from), Struct(to)) => {
            from.len() == to.len()
                && (from.iter().zip(to)).all(|(a, b)| convertible(a.data_type(), b.data_type()))
        }
        _ if from.is_nested() || to.is_nested() => false,
        (_, Utf8) | (Utf8, Binary) | (Utf8 | Timestamp(..), Date32) => true,
        (Utf8 | Boolean | Date32 | Timestamp(..), Boolean | Timestamp(..)) => true,
        (Utf8 | Boolean | Date32 | Timestamp(..), _) => to.is_numeric(),
        (_, Boolean | Timestamp(..)) => from.is_numeric(),
        _ => from == to || (from.is_numeric() && to.is_numeric()),
    }
}

/// What [`convert`] does to the values.
fn convert_array(array: &ArrayRef, to: &DataType, zone: Zone) -> Result<ArrayRef> {
    use DataType::{Boolean, Date32, Decimal128, Float32, Float64, List, Map, Null, Struct};
    use DataType::{Timestamp, Utf8};
    let convert = |array: &ArrayRef, to: &DataType| convert_array(array, to, zone);
    let nulls = || array.nulls().cloned();
    Ok(match (array.data_type(), to) {
        (from, _) if from == to => Arc::clone(array),
        (Null, _) => new_null_array(to, array.len()),
        (List(_), List(item)) => {
            let list = array.as_list::<i32>();
            let items = convert(list.values(), item.data_type())?;
            Arc::new(ListArray::try_new(
                item.clone(),
                list.offsets().clone(),
                items,
                nulls(),
            )?)
        }
        (Map(..), Map(entry, _)) => {
            let (map, field) = (array.as_map(), Arc::clone(entry));
            let entries = convert(&(Arc::new(map.entries().clone()) as _), entry.data_type())?;
            let entries = entries.as_struct().clone();
            Arc::new(MapArray::try_new(
                field,
                map.offsets().clone(),
                entries,
                nulls(),
                false,
            )?)
        }
        (Struct(_), Struct(fields)) => {
            let columns = array.as_struct().columns().iter().zip(fields);
            let columns = columns.map(|(column, field)| convert(column, field.data_type()));
            Arc::new(StructArray::try_new(
                fields.clone(),
                columns.collect::<Result<_>>()?,
                nulls(),
            )?)
        }
        (_, Utf8) => to_text(array)?,
        (Utf8, DataType::Binary) => compute::cast(array, to)?,
        (Utf8, _) => from_text(array.as_string(), to)?,
        (Date32, Timestamp(..)) => {
            let days = array.as_primitive::<Date32Type>();
            let micros = days.unary_opt(|days| i64::from(days).checked_mul(MICROS_PER_DAY));
            convert(&shared::<TimestampMicrosecondType>(micros), to)?
        }
        (Date32, _) => new_null_array(to, array.len()),
        (Timestamp(..), _) => from_timestamp(array, to, zone)?,
        (_, Timestamp(..)) => convert(&to_timestamp(array, zone)?, to)?,
        (&Decimal128(_, scale), _) => decimal::convert(array.as_primitive(), scale, to)?,
        // As in Java, by way of the shortest digits that tell the number apart.
        (Float32 | Float64, Decimal128(..)) => convert(&to_text(array)?, to)?,
        (_, Decimal128(..)) => decimal::convert(&longs(array)?.unary(i128::from), 0, to)?,
        (_, Boolean | Float32 | Float64) => compute::cast(array, to)?,
        (Float32 | Float64, _) => {
            let doubles = compute::cast(array, &Float64)?;
            let doubles = doubles.as_primitive::<Float64Type>();
            match to {
                DataType::Int64 => shared::<Int64Type>(doubles.unary(|x| x as i64)),
                _ => wrap(&doubles.unary(|x| i64::from(x as i32)), to),
            }
        }
        _ => wrap(&longs(array)?, to),
    })
}

pub(super) fn shared<T: ArrowPrimitiveType>(array: PrimitiveArray<T>) -> ArrayRef {
    Arc::new(array)
}

/// Integers of any width, or the ticks of timestamps.
pub(super) fn longs(array: &dyn Array) -> Result<PrimitiveArray<Int64Type>> {
    Ok(compute::cast(array, &DataType::Int64)?
        .as_primitive()
        .clone())
}

/// The low bits of each value, as the integer type `to`.
pub(super) fn wrap(values: &PrimitiveArray<Int64Type>, to: &DataType) -> ArrayRef {
    match to {
        DataType::Int8 => shared::<Int8Type>(values.unary(|x| x as i8)),
        DataType::Int16 => shared::<Int16Type>(values.unary(|x| x as i16)),
        DataType::Int32 => shared::<Int32Type>(values.unary(|x| x as i32)),
        _ => shared(values.clone()),
    }
}

fn to_text(array: &ArrayRef) -> Result<ArrayRef> {
    let (rows, nulls) = (array.len(), array.logical_nulls());
    match *array.data_type() {
        DataType::Decimal128(_, scale) => {
            let values = array.as_primitive::<Decimal128Type>().values();
            written(rows, nulls, |row, out| {
                text::write_decimal_trimmed(values[row], scale, out)
            })
        }
        DataType::Binary => {
            let bytes = array.as_binary::<i32>();
            written(rows, nulls, |row, out| {
                out.extend_from_slice(String::from_utf8_lossy(bytes.value(row)).as_bytes());
            })
        }
        _ => {
            let printer = Printer::new(array)?;
            written(rows, nulls, |row, out| printer.write(row, out))
        }
    }
}

fn from_text(texts: &StringArray, to: &DataType) -> Result<ArrayRef> {
    fn each<'a, T: ArrowPrimitiveType>(
        texts: &'a StringArray,
        to: &DataType,
        parse: impl Fn(&'a str) -> Option<T::Native>,
    ) -> ArrayRef {
        let values: PrimitiveArray<T> = texts.iter().map(|text| parse(text?)).collect();
        Arc::new(values.with_data_type(to.clone()))
    }
    Ok(match *to {
        DataType::Boolean => Arc::new(BooleanArray::from_unary(texts, |text| !text.is_empty())),
        DataType::Int8 => each::<Int8Type>(texts, to, text::parse_int),
        DataType::Int16 => each::<Int16Type>(texts, to, text::parse_int),
        DataType::Int32 => each::<Int32Type>(texts, to, text::parse_int),
        DataType::Int64 => each::<Int64Type>(texts, to, text::parse_int),
        DataType::Float32 => each::<Float32Type>(texts, to, text::parse_float),
        DataType::Float64 => each::<Float64Type>(texts, to, text::parse_double),
        DataType::Decimal128(precision, scale) => each::<Decimal128Type>(texts, to, |text| {
            text::parse_decimal(text, precision, scale)
        }),
        DataType::Date32 => {
            each::<Date32Type>(texts, to, |text| text::parse_moment(text).map(Moment::days))
        }
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            each::<TimestampNanosecondType>(texts, to, |text| text::parse_moment(text)?.as_nanos())
        }
        _ => {
            let moments = texts.iter().map(|text| text.and_then(text::parse_moment));
            let micros = moments.map(|moment| moment.map(Moment::micros).transpose());
            shared::<TimestampMicrosecondType>(micros.collect::<Result<_>>()?)
        }
    })
}

/// As a number, a timestamp is the seconds since 1970 began in UTC.
fn from_timestamp(array: &ArrayRef, to: &DataType, zone: Zone) -> Result<ArrayRef> {
    let per_second = match *array.data_type() == NANOSECONDS {
        true => 1_000_000_000,
        false => MICROS_PER_SECOND,
    };
    let (ticks, moment) = (longs(array)?, |ticks| Moment::from_ticks(ticks, per_second));
    Ok(match to {
        DataType::Date32 => shared::<Date32Type>(ticks.unary(|ticks| moment(ticks).days())),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            shared::<TimestampNanosecondType>(ticks.unary_opt(|ticks| moment(ticks).as_nanos()))
        }
        DataType::Timestamp(..) => {
            shared::<TimestampMicrosecondType>(ticks.try_unary(|ticks| moment(ticks).micros())?)
        }
        _ if to.is_integer() => wrap(&ticks.unary_opt(|t| zone.to_utc(moment(t).seconds)), to),
        _ => {
            let nanos = ticks.unary_opt(|ticks| {
                let Moment { seconds, nanos } = moment(ticks);
                Some(i128::from(zone.to_utc(seconds)?) * 1_000_000_000 + i128::from(nanos))
            });
            decimal::convert(&nanos, 9, to)?
        }
    })
}

/// Hive reads an integer as milliseconds since 1970, and any other number as seconds.
fn to_timestamp(array: &ArrayRef, zone: Zone) -> Result<ArrayRef> {
    let (scale, nanos_each) = match array.data_type() {
        DataType::Decimal128(..) | DataType::Float32 | DataType::Float64 => (9, 1),
        _ => (0, 1_000_000),
    };
    let counts = convert_array(array, &DataType::Decimal128(30, scale), zone)?;
    let moments = counts.as_primitive::<Decimal128Type>().iter().map(|count| {
        let nanos = count? * nanos_each;
        let seconds = zone.to_local(nanos.div_euclid(1_000_000_000).try_into().ok()?)?;
        let nanos = nanos.rem_euclid(1_000_000_000) as u32;
        Some(Moment { seconds, nanos })
    });
    let micros = moments.map(|moment| moment.map(Moment::micros).transpose());
    Ok(shared::<TimestampMicrosecondType>(
        micros.collect::<Result<_>>()?,
    ))
}
