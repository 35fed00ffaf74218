//! Hive's types, and the Arrow form in which each is held.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Fields, IntervalUnit, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// The most digits that a decimal can have.
pub const MAX_PRECISION: u8 = 38;

/// The type of a column.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HiveType {
    /// The type of a bare `NULL`.
    Void,
    /// True or false.
    Boolean,
    /// An 8-bit integer.
    TinyInt,
    /// A 16-bit integer.
    SmallInt,
    /// A 32-bit integer.
    Int,
    /// A 64-bit integer.
    BigInt,
    /// A 32-bit floating-point number.
    Float,
    /// A 64-bit floating-point number.
    Double,
    /// An exact number with a precision and a scale.
    Decimal(u8, i8),
    /// Text.
    String,
    /// Text of at most so many characters.
    Varchar(u32),
    /// Text of so many characters. It is held without its trailing spaces, which mean nothing.
    Char(u32),
    /// Bytes.
    Binary,
    /// A day.
    Date,
    /// A wall-clock time, in no zone, to the microsecond.
    Timestamp,
    /// A list of values.
    Array(Box<HiveType>),
    /// Keys with their values.
    Map(Box<HiveType>, Box<HiveType>),
    /// Named fields.
    Struct(Vec<(String, HiveType)>),
}

impl HiveType {
    /// `decimal(precision, scale)`, if Hive has such a type.
    pub fn decimal(precision: u64, scale: u64) -> Result<Self> {
        match (u8::try_from(precision), i8::try_from(scale)) {
            (Ok(p @ 1..=MAX_PRECISION), Ok(s)) if scale <= precision => Ok(Self::Decimal(p, s)),
            _ => Err(
                Error::invalid(format!("there is no type decimal({precision},{scale})"))
                    .help("the precision is from 1 to 38, and the scale at most the precision"),
            ),
        }
    }

    /// The form in which values are held. Every nested field but a map's key is nullable.
    pub fn to_arrow(&self) -> DataType {
        match self {
            Self::Void => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::TinyInt => DataType::Int8,
            Self::SmallInt => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale),
            Self::String | Self::Varchar(_) | Self::Char(_) => DataType::Utf8,
            Self::Binary => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Array(item) => DataType::new_list(item.to_arrow(), true),
            Self::Map(key, value) => {
                let pair = Fields::from(vec![
                    Field::new("key", key.to_arrow(), false),
                    Field::new("value", value.to_arrow(), true),
                ]);
                let entries = Field::new("entries", DataType::Struct(pair), false);
                DataType::Map(Arc::new(entries), false)
            }
            Self::Struct(fields) => DataType::Struct(
                fields
                    .iter()
                    .map(|(name, ty)| Field::new(name, ty.to_arrow(), true))
                    .collect(),
            ),
        }
    }

    /// The type that can hold values of an Arrow type, which need not be in our own form.
    pub fn from_arrow(ty: &DataType) -> Result<Self> {
        let boxed = |field: &Field| Self::from_arrow(field.data_type()).map(Box::new);
        Ok(match ty {
            DataType::Null => Self::Void,
            DataType::Boolean => Self::Boolean,
            DataType::Int8 => Self::TinyInt,
            DataType::Int16 | DataType::UInt8 => Self::SmallInt,
            DataType::Int32 | DataType::UInt16 => Self::Int,
            DataType::Int64 | DataType::UInt32 | DataType::UInt64 => Self::BigInt,
            DataType::Float16 | DataType::Float32 => Self::Float,
            DataType::Float64 => Self::Double,
            DataType::Decimal32(p, s) | DataType::Decimal64(p, s) | DataType::Decimal128(p, s) => {
                Self::Decimal(*p, *s)
            }
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Self::String,
            DataType::Binary
            | DataType::LargeBinary
            | DataType::BinaryView
            | DataType::FixedSizeBinary(_) => Self::Binary,
            DataType::Date32 | DataType::Date64 => Self::Date,
            DataType::Timestamp(..) => Self::Timestamp,
            DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                Self::Array(boxed(item)?)
            }
            DataType::Map(entries, _) => match entries.data_type() {
                DataType::Struct(pair) if pair.len() == 2 => {
                    Self::Map(boxed(&pair[0])?, boxed(&pair[1])?)
                }
                other => return Err(Error::unsupported(format!("a map of {other}"))),
            },
            DataType::Struct(fields) => Self::Struct(
                fields
                    .iter()
                    .map(|field| Ok((field.name().clone(), *boxed(field)?)))
                    .collect::<Result<_>>()?,
            ),
            DataType::Dictionary(_, values) => Self::from_arrow(values)?,
            other => {
                let name = interval_name(other).map_or_else(|| other.to_string(), str::to_owned);
                return Err(Error::unsupported(format!("a column of type {name}")));
            }
        })
    }

    /// Whether this is STRING, VARCHAR or CHAR.
    pub fn is_text(&self) -> bool {
        matches!(self, Self::String | Self::Varchar(_) | Self::Char(_))
    }

    /// Whether this is ARRAY, MAP or STRUCT.
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Struct(_))
    }
}

/// What Hive calls the type of an expression, for messages.
pub fn type_name(ty: &DataType) -> String {
    match (interval_name(ty), HiveType::from_arrow(ty)) {
        (Some(name), _) => name.to_owned(),
        (None, Ok(ty)) => ty.to_string(),
        (None, Err(_)) => ty.to_string(),
    }
}

/// Intervals are values of expressions only: no column has their type.
fn interval_name(ty: &DataType) -> Option<&'static str> {
    match ty {
        DataType::Interval(IntervalUnit::YearMonth) => Some("interval_year_month"),
        DataType::Duration(_) => Some("interval_day_time"),
        _ => None,
    }
}

impl fmt::Display for HiveType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Void => "void",
            Self::Boolean => "boolean",
            Self::TinyInt => "tinyint",
            Self::SmallInt => "smallint",
            Self::Int => "int",
            Self::BigInt => "bigint",
            Self::Float => "float",
            Self::Double => "double",
            Self::String => "string",
            Self::Binary => "binary",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::Decimal(precision, scale) => return write!(f, "decimal({precision},{scale})"),
            Self::Varchar(length) => return write!(f, "varchar({length})"),
            Self::Char(length) => return write!(f, "char({length})"),
            Self::Array(item) => return write!(f, "array<{item}>"),
            Self::Map(key, value) => return write!(f, "map<{key},{value}>"),
            Self::Struct(fields) => {
                let fields = fields.iter().map(|(name, ty)| format!("{name}:{ty}"));
                return write!(f, "struct<{}>", fields.collect::<Vec<_>>().join(","));
            }
        })
    }
}

/// A column of a table.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    /// Its name, in lower case.
    pub name: String,
    /// Its type.
    #[serde(rename = "type")]
    pub ty: HiveType,
    /// What its declaration says about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

impl Column {
    /// A column with no comment.
    pub fn new(name: impl AsRef<str>, ty: HiveType) -> Self {
        Self {
            name: name.as_ref().to_lowercase(),
            ty,
            comment: None,
        }
    }

    /// The column as a nullable Arrow field.
    pub fn to_field(&self) -> Field {
        Field::new(&self.name, self.ty.to_arrow(), true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nested_type_is_spelt_as_in_hive_and_survives_arrow() {
        let days = HiveType::Array(Box::new(HiveType::Date));
        let ty = HiveType::Struct(vec![
            ("a".into(), HiveType::Decimal(6, 2)),
            ("b".into(), HiveType::Map(HiveType::Int.into(), days.into())),
        ]);
        assert_eq!(
            ty.to_string(),
            "struct<a:decimal(6,2),b:map<int,array<date>>>"
        );
        assert_eq!(HiveType::from_arrow(&ty.to_arrow()).unwrap(), ty);
    }

    #[test]
    fn impossible_decimals_are_refused() {
        for (precision, scale) in [(0, 0), (39, 0), (4, 5), (294, 0)] {
            assert!(HiveType::decimal(precision, scale).is_err());
        }
    }
}
