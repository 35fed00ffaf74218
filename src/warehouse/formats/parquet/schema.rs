//! The Parquet schema that Hive 2.3 gives a table, which Spark and DuckDB read too.
//!
//! Decimals are fixed-length bytes, timestamps are INT96, a list is `bag.array_element` and a map
//! is `map.key` and `map.value`. Everything but a map's key is optional.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Fields, TimeUnit};
use datafusion::parquet::basic::{
    ConvertedType, LogicalType, Repetition, TimeUnit as Unit, Type as Physical,
};
use datafusion::parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use crate::error::{Error, Result};
use crate::warehouse::Table;

/// How timestamps are stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timestamps {
    /// The only way that Hive 2.3 reads.
    Int96,
    /// The way of the specification.
    Int64,
}

/// The schema of the files of `table`.
pub fn of_table(table: &Table) -> Result<SchemaDescriptor> {
    for_writing(table.data_schema().fields(), Timestamps::Int96)
}

/// The schema of a file with these columns.
pub fn for_writing(columns: &Fields, timestamps: Timestamps) -> Result<SchemaDescriptor> {
    let root = Type::group_type_builder("hive_schema").with_fields(members(columns, timestamps)?);
    Ok(SchemaDescriptor::new(Arc::new(root.build()?)))
}

/// The fewest bytes that hold every signed number of `precision` digits.
pub fn decimal_width(precision: u8) -> usize {
    let largest = 10_u128.saturating_pow(precision.into()) - 1;
    (largest.checked_ilog2().unwrap_or(0) as usize + 2).div_ceil(8)
}

fn members(fields: &Fields, timestamps: Timestamps) -> Result<Vec<TypePtr>> {
    fields
        .iter()
        .map(|field| {
            node(
                field.name(),
                field.data_type(),
                Repetition::OPTIONAL,
                timestamps,
            )
        })
        .collect()
}

fn node(
    name: &str,
    ty: &DataType,
    repetition: Repetition,
    timestamps: Timestamps,
) -> Result<TypePtr> {
    let leaf = |physical, logical| {
        Type::primitive_type_builder(name, physical)
            .with_repetition(repetition)
            .with_logical_type(logical)
    };
    let group = |logical, fields| {
        Type::group_type_builder(name)
            .with_repetition(repetition)
            .with_logical_type(logical)
            .with_fields(fields)
            .build()
    };
    let repeated = |name, converted, fields| -> Result<_> {
        let entry = Type::group_type_builder(name)
            .with_repetition(Repetition::REPEATED)
            .with_converted_type(converted)
            .with_fields(fields);
        Ok(vec![Arc::new(entry.build()?)])
    };
    let refused = || Error::unsupported(format!("writing `{name}` of type {ty} to Parquet"));
    let node = match ty {
        DataType::Boolean => leaf(Physical::BOOLEAN, None).build(),
        DataType::Int8 => leaf(Physical::INT32, Some(LogicalType::integer(8, true))).build(),
        DataType::Int16 => leaf(Physical::INT32, Some(LogicalType::integer(16, true))).build(),
        DataType::Int32 | DataType::Null => leaf(Physical::INT32, None).build(),
        DataType::Int64 => leaf(Physical::INT64, None).build(),
        DataType::Float32 => leaf(Physical::FLOAT, None).build(),
        DataType::Float64 => leaf(Physical::DOUBLE, None).build(),
        DataType::Utf8 => leaf(Physical::BYTE_ARRAY, Some(LogicalType::String)).build(),
        DataType::Binary => leaf(Physical::BYTE_ARRAY, None).build(),
        DataType::Date32 => leaf(Physical::INT32, Some(LogicalType::Date)).build(),
        DataType::Timestamp(_, None) if timestamps == Timestamps::Int96 => {
            leaf(Physical::INT96, None).build()
        }
        DataType::Timestamp(unit, None) => {
            let unit = match unit {
                TimeUnit::Second => return Err(refused()),
                TimeUnit::Millisecond => Unit::MILLIS,
                TimeUnit::Microsecond => Unit::MICROS,
                TimeUnit::Nanosecond => Unit::NANOS,
            };
            leaf(Physical::INT64, Some(LogicalType::timestamp(false, unit))).build()
        }
        &DataType::Decimal128(precision, scale) => {
            let logical = LogicalType::decimal(scale.into(), precision.into());
            leaf(Physical::FIXED_LEN_BYTE_ARRAY, Some(logical))
                .with_length(decimal_width(precision) as i32)
                .with_precision(precision.into())
                .with_scale(scale.into())
                .build()
        }
        DataType::Struct(fields) if !fields.is_empty() => group(None, members(fields, timestamps)?),
        DataType::List(item) => {
            let item = node(
                "array_element",
                item.data_type(),
                Repetition::OPTIONAL,
                timestamps,
            )?;
            let bag = repeated("bag", ConvertedType::NONE, vec![item])?;
            group(Some(LogicalType::List), bag)
        }
        DataType::Map(entry, _) => {
            let DataType::Struct(pair) = entry.data_type() else {
                return Err(refused());
            };
            let key = node("key", pair[0].data_type(), Repetition::REQUIRED, timestamps)?;
            let value = node(
                "value",
                pair[1].data_type(),
                Repetition::OPTIONAL,
                timestamps,
            )?;
            let map = repeated("map", ConvertedType::MAP_KEY_VALUE, vec![key, value])?;
            group(Some(LogicalType::Map), map)
        }
        _ => return Err(refused()),
    };
    Ok(Arc::new(node?))
}

/// `node` with each INT96 declared as the twelve bytes that it is. Arrow's own conversion wraps
/// round after the year 2262 or drops digits, without a word in either case.
pub fn with_raw_int96(node: &TypePtr) -> Result<TypePtr> {
    let info = node.get_basic_info();
    let raw = match node.as_ref() {
        Type::PrimitiveType {
            physical_type: Physical::INT96,
            ..
        } => Type::primitive_type_builder(info.name(), Physical::FIXED_LEN_BYTE_ARRAY)
            .with_repetition(info.repetition())
            .with_length(12)
            .build()?,
        Type::PrimitiveType { .. } => return Ok(Arc::clone(node)),
        Type::GroupType { fields, .. } => Type::GroupType {
            basic_info: info.clone(),
            fields: fields.iter().map(with_raw_int96).collect::<Result<_>>()?,
        },
    };
    Ok(Arc::new(raw))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimal_widths_are_those_of_the_parquet_specification() {
        let widths = [1, 2, 3, 9, 10, 18, 19, 38].map(decimal_width);
        assert_eq!(widths, [1, 1, 2, 4, 5, 8, 9, 16]);
    }
}
