//! Digests, checksums and Hive's own `hash`, by which it buckets rows.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, Int32Array};
use datafusion::arrow::compute;
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type, TimeUnit,
};
use datafusion::functions::crypto;
use datafusion::logical_expr::{self, Expr};
use datafusion_spark::function::hash as spark;

use super::string::text_or_bytes;
use super::{Call, Function, MANY, kernel};
use crate::error::{Error, Result};
use crate::types::java_date::to_java_days;
use crate::types::text::{MICROS_PER_SECOND, Moment};
use crate::types::{HiveType, Zone, type_name};

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("md5", 1..=1, "md5(text)", md5),
    Function::new("sha", 1..=1, "sha(text)", sha1),
    Function::new("sha1", 1..=1, "sha1(text)", sha1),
    Function::new("sha2", 2..=2, "sha2(text, 224 | 256 | 384 | 512)", sha2),
    Function::new("crc32", 1..=1, "crc32(text)", |call| Ok(spark::crc32().call(vec![bytes(call)?]))),
    Function::new("hash", 1..=MANY, "hash(value, ...)", hash),
];

fn bytes(call: &Call) -> Result<Expr> {
    Ok(match call.types[0] {
        DataType::Binary => call.arg(0),
        _ => logical_expr::cast(call.text(0)?, DataType::Binary),
    })
}

fn md5(call: &Call) -> Result<Expr> {
    let digest = crypto::md5().call(vec![text_or_bytes(call, 0)?]);
    Ok(logical_expr::cast(digest, DataType::Utf8))
}

fn sha1(call: &Call) -> Result<Expr> {
    Ok(spark::sha1().call(vec![bytes(call)?]))
}

fn sha2(call: &Call) -> Result<Expr> {
    // Hive asks Java for "SHA-" and the number.
    if matches!(call.constant_integer(1), Ok(1)) {
        return sha1(call);
    }
    Ok(spark::sha2().call(vec![bytes(call)?, call.integer(1, &HiveType::Int)?]))
}

fn hash(call: &Call) -> Result<Expr> {
    let zone = call.env.zone;
    Ok(kernel(
        format!("hash[{zone}]"),
        DataType::Int32,
        call.args.clone(),
        move |arrays| {
            let codes = combined(arrays[0].len(), arrays, zone)?;
            Ok(Arc::new(Int32Array::from(codes)))
        },
    ))
}

/// Java's way to hash a sequence.
fn fold(start: i32, codes: impl IntoIterator<Item = i32>) -> i32 {
    codes
        .into_iter()
        .fold(start, |hash, code| hash.wrapping_mul(31).wrapping_add(code))
}

fn of_bytes(start: i32, bytes: &[u8]) -> i32 {
    fold(start, bytes.iter().map(|byte| byte.cast_signed().into()))
}

fn of_long(value: i64) -> i32 {
    (value ^ (value >> 32)) as i32
}

/// Java's `BigDecimal.hashCode`, of the number without zeros at the end of its fraction.
fn of_decimal(mut unscaled: i128, mut scale: i8) -> i32 {
    while scale > 0 && unscaled % 10 == 0 {
        (unscaled, scale) = (unscaled / 10, scale - 1);
    }
    let words = [96, 64, 32, 0].map(|shift| (unscaled.unsigned_abs() >> shift) as i32);
    fold(
        fold(0, words).wrapping_mul(unscaled.signum() as i32),
        [scale.into()],
    )
}

fn combined(rows: usize, columns: &[Arc<dyn Array>], zone: Zone) -> Result<Vec<i32>> {
    columns.iter().try_fold(vec![0; rows], |hashes, column| {
        let pairs = hashes.into_iter().zip(codes(column, zone)?);
        Ok(pairs.map(|(hash, code)| fold(hash, [code])).collect())
    })
}

/// Each row's hash; NULL's is 0.
fn codes(array: &dyn Array, zone: Zone) -> Result<Vec<i32>> {
    let each = |code: &dyn Fn(usize) -> i32| {
        let rows = 0..array.len();
        Ok(rows
            .map(|row| if array.is_valid(row) { code(row) } else { 0 })
            .collect())
    };
    let span = |offsets: &[i32], row: usize| offsets[row] as usize..offsets[row + 1] as usize;
    match array.data_type() {
        DataType::Null => each(&|_| 0),
        DataType::Boolean | DataType::Int8 | DataType::Int16 => {
            codes(&compute::cast(array, &DataType::Int32)?, zone)
        }
        DataType::Int32 => each(&|row| array.as_primitive::<Int32Type>().value(row)),
        DataType::Int64 => each(&|row| of_long(array.as_primitive::<Int64Type>().value(row))),
        DataType::Float32 => each(&|row| {
            array
                .as_primitive::<Float32Type>()
                .value(row)
                .to_bits()
                .cast_signed()
        }),
        DataType::Float64 => each(&|row| {
            of_long(
                array
                    .as_primitive::<Float64Type>()
                    .value(row)
                    .to_bits()
                    .cast_signed(),
            )
        }),
        DataType::Decimal128(_, scale) => {
            each(&|row| of_decimal(array.as_primitive::<Decimal128Type>().value(row), *scale))
        }
        DataType::Utf8 => each(&|row| of_bytes(0, array.as_string::<i32>().value(row).as_bytes())),
        DataType::Binary => each(&|row| of_bytes(1, array.as_binary::<i32>().value(row))),
        DataType::Date32 => {
            each(&|row| to_java_days(array.as_primitive::<Date32Type>().value(row).into()) as i32)
        }
        DataType::Timestamp(unit, _) => {
            let per_second = MICROS_PER_SECOND
                * if *unit == TimeUnit::Nanosecond {
                    1000
                } else {
                    1
                };
            let ticks = compute::cast(array, &DataType::Int64)?;
            each(&|row| {
                let time =
                    Moment::from_ticks(ticks.as_primitive::<Int64Type>().value(row), per_second);
                of_long(zone.to_utc(time.seconds).unwrap_or(0) << 30 | i64::from(time.nanos))
            })
        }
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            let items = codes(lists.values(), zone)?;
            each(&|row| fold(0, items[span(lists.offsets(), row)].iter().copied()))
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            let (keys, values) = (codes(maps.keys(), zone)?, codes(maps.values(), zone)?);
            each(&|row| {
                span(maps.offsets(), row)
                    .fold(0, |sum: i32, at| sum.wrapping_add(keys[at] ^ values[at]))
            })
        }
        DataType::Struct(_) => {
            let fields = combined(array.len(), array.as_struct().columns(), zone)?;
            each(&|row| fields[row])
        }
        other => Err(Error::unsupported(format!(
            "the hash of {}",
            type_name(other)
        ))),
    }
}
