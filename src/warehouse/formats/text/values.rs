//! From the text of a value to an Arrow array of its Hive type.
//!
//! Text that is not of its type is NULL to Hive. In a strict read it is an error, unless it is one
//! of the ways in which files spell NULL.

use std::borrow::Cow;
use std::mem;
use std::sync::Arc;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use datafusion::arrow::array::{
    ArrayBuilder, ArrayRef, BinaryBuilder, BooleanBuilder, Decimal128Builder, Float32Builder,
    Float64Builder, Int64Builder, ListArray, MapArray, NullBufferBuilder, RecordBatch,
    RecordBatchOptions, StringBuilder, StructArray, new_null_array,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, SchemaRef};

use super::{Fault, excerpt};
use crate::error::{Error, Result};
use crate::types::text::{self, Moment};
use crate::types::{DatePattern, HiveType};
use crate::warehouse::formats::ReadRequest;

/// A value that has no parts. Floating-point numbers are held as bits, so that they can be keys.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Scalar<'a> {
    Text(Cow<'a, str>),
    Bytes(Vec<u8>),
    Boolean(bool),
    /// Also a date's days and a timestamp's microseconds.
    Integer(i64),
    Float(u32),
    Double(u64),
    Decimal(i128),
}

/// How text is read as a scalar.
pub(super) struct Rules {
    strict: bool,
    timestamps: Vec<DatePattern>,
}

impl Rules {
    /// The value of type `ty` that `text` spells.
    #[inline]
    pub fn parse<'a>(
        &self,
        ty: &HiveType,
        text: Cow<'a, str>,
    ) -> Result<Option<Scalar<'a>>, String> {
        let bytes = text.as_bytes();
        let value = match *ty {
            HiveType::String => return Ok(Some(Scalar::Text(text))),
            HiveType::Varchar(length) => return self.fit(ty, text, length, text::fit_varchar),
            HiveType::Char(length) => return self.fit(ty, text, length, text::fit_char),
            HiveType::Binary => Some(Scalar::Bytes(binary(bytes))),
            HiveType::Boolean => text::parse_boolean(bytes).map(Scalar::Boolean),
            HiveType::TinyInt => self.integer::<i8>(bytes),
            HiveType::SmallInt => self.integer::<i16>(bytes),
            HiveType::Int => self.integer::<i32>(bytes),
            HiveType::BigInt => self.integer::<i64>(bytes),
            HiveType::Float => text::parse_float(bytes).map(|value| Scalar::Float(value.to_bits())),
            HiveType::Double => {
                text::parse_double(bytes).map(|value| Scalar::Double(value.to_bits()))
            }
            HiveType::Decimal(precision, scale) if !matches!(bytes, [b' ', ..] | [.., b' ']) => {
                text::parse_decimal(bytes, precision, scale).map(Scalar::Decimal)
            }
            HiveType::Date => text::parse_date(bytes).map(|days| Scalar::Integer(days.into())),
            HiveType::Timestamp => {
                let micros = self.moment(&text).map(Moment::micros).transpose();
                micros
                    .map_err(|error| error.to_string())?
                    .map(Scalar::Integer)
            }
            _ => None,
        };
        if value.is_none() && self.strict && !spells_null(&text) {
            return Err(misfit(ty, &text));
        }
        Ok(value)
    }

    /// Hive drops a fraction; a strict read allows only one that is zero.
    #[inline]
    fn integer<T: TryFrom<i64> + Into<i64>>(&self, bytes: &[u8]) -> Option<Scalar<'static>> {
        let value = text::parse_int::<T>(bytes)?;
        let mut fraction = bytes.iter().skip_while(|&&byte| byte != b'.').skip(1);
        (!self.strict || fraction.all(|&digit| digit == b'0'))
            .then(|| Scalar::Integer(value.into()))
    }

    fn moment(&self, text: &str) -> Option<Moment> {
        let mut parsed = self
            .timestamps
            .iter()
            .filter_map(|pattern| pattern.parse(text));
        match parsed.find(|parsed| parsed.rest.is_empty()) {
            Some(parsed) => text::parse_timestamp(parsed.local.to_string()),
            None => text::parse_timestamp(text.trim_ascii()),
        }
    }

    fn fit<'a>(
        &self,
        ty: &HiveType,
        text: Cow<'a, str>,
        length: u32,
        fit: fn(&str, u32) -> &str,
    ) -> Result<Option<Scalar<'a>>, String> {
        let kept = fit(&text, length).len();
        if self.strict && text[kept..].bytes().any(|byte| byte != b' ') {
            return Err(format!(
                "{} is too long for {ty}, and Hive would cut it",
                excerpt(&text)
            ));
        }
        Ok(Some(Scalar::Text(match text {
            Cow::Borrowed(text) => text[..kept].into(),
            Cow::Owned(text) => text[..kept].to_owned().into(),
        })))
    }
}

fn spells_null(text: &str) -> bool {
    text.is_empty() || text == "\\N" || text.eq_ignore_ascii_case("null")
}

#[cold]
fn misfit(ty: &HiveType, text: &str) -> String {
    let form = match ty {
        HiveType::Date => " (yyyy-MM-dd)",
        HiveType::Timestamp => " (yyyy-MM-dd HH:mm:ss)",
        HiveType::Boolean => " (true or false)",
        _ => "",
    };
    format!("{} is not of the type {ty}{form}", excerpt(text))
}

/// Hive decodes what could be Base64, and takes anything else as it stands.
fn binary(text: &[u8]) -> Vec<u8> {
    const FORGIVING: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new()
            .with_decode_allow_trailing_bits(true)
            .with_decode_padding_mode(DecodePaddingMode::Indifferent),
    );
    if !text
        .iter()
        .all(|byte| byte.is_ascii_alphanumeric() || b"+/-_= \t\r\n".contains(byte))
    {
        return text.to_vec();
    }
    let digits = text
        .iter()
        .take_while(|&&byte| byte != b'=')
        .filter_map(|&byte| match byte {
            b'-' => Some(b'+'),
            b'_' => Some(b'/'),
            _ => (!byte.is_ascii_whitespace()).then_some(byte),
        });
    let mut digits: Vec<u8> = digits.collect();
    if digits.len() % 4 == 1 {
        digits.pop();
    }
    let decoded = FORGIVING
        .decode(digits)
        .ok()
        .filter(|bytes| !bytes.is_empty());
    decoded.unwrap_or_else(|| text.to_vec())
}

/// An array under construction.
pub(super) struct Values {
    pub ty: HiveType,
    pub store: Store,
}

pub(super) enum Store {
    Text(StringBuilder),
    Bytes(BinaryBuilder),
    Boolean(BooleanBuilder),
    Integer(Int64Builder),
    Float(Float32Builder),
    Double(Float64Builder),
    Decimal(Decimal128Builder),
    List(Spans, Box<Values>),
    Map(Spans, Box<Values>, Box<Values>),
    Struct(NullBufferBuilder, Vec<Values>),
}

/// Where each list or map ends among the items of all.
pub(super) struct Spans {
    ends: Vec<i32>,
    nulls: NullBufferBuilder,
}

impl Spans {
    fn new() -> Self {
        Self {
            ends: vec![0],
            nulls: NullBufferBuilder::new(0),
        }
    }

    /// Ends a value after the `items` so far.
    pub fn close(&mut self, items: &Values) {
        self.ends.push(items.len() as i32);
        self.nulls.append_non_null();
    }

    fn push_null(&mut self) {
        self.ends.extend(self.ends.last().copied());
        self.nulls.append_null();
    }

    fn finish(&mut self) -> (OffsetBuffer<i32>, Option<NullBuffer>) {
        let ends = mem::replace(&mut self.ends, vec![0]);
        (OffsetBuffer::new(ends.into()), self.nulls.finish())
    }
}

impl Values {
    fn new(ty: &HiveType) -> Self {
        let boxed = |ty| Box::new(Self::new(ty));
        let store = match ty {
            HiveType::String | HiveType::Varchar(_) | HiveType::Char(_) => {
                Store::Text(StringBuilder::with_capacity(0, 0))
            }
            HiveType::Binary => Store::Bytes(BinaryBuilder::with_capacity(0, 0)),
            HiveType::Boolean => Store::Boolean(BooleanBuilder::with_capacity(0)),
            HiveType::Float => Store::Float(Float32Builder::with_capacity(0)),
            HiveType::Double => Store::Double(Float64Builder::with_capacity(0)),
            HiveType::Decimal(..) => {
                Store::Decimal(Decimal128Builder::with_capacity(0).with_data_type(ty.to_arrow()))
            }
            HiveType::Array(item) => Store::List(Spans::new(), boxed(item)),
            HiveType::Map(key, value) => Store::Map(Spans::new(), boxed(key), boxed(value)),
            HiveType::Struct(fields) => {
                let fields = fields.iter().map(|(_, ty)| Self::new(ty));
                Store::Struct(NullBufferBuilder::new(0), fields.collect())
            }
            _ => Store::Integer(Int64Builder::with_capacity(0)),
        };
        Self {
            ty: ty.clone(),
            store,
        }
    }

    fn len(&self) -> usize {
        match &self.store {
            Store::Text(builder) => builder.len(),
            Store::Bytes(builder) => builder.len(),
            Store::Boolean(builder) => builder.len(),
            Store::Integer(builder) => builder.len(),
            Store::Float(builder) => builder.len(),
            Store::Double(builder) => builder.len(),
            Store::Decimal(builder) => builder.len(),
            Store::List(spans, _) | Store::Map(spans, ..) => spans.nulls.len(),
            Store::Struct(nulls, _) => nulls.len(),
        }
    }

    /// Appends NULL, or a value that [`Rules::parse`] gave for this type.
    #[inline]
    pub fn push(&mut self, value: Option<Scalar<'_>>) {
        match (&mut self.store, value) {
            (Store::Text(builder), Some(Scalar::Text(text))) => builder.append_value(text),
            (Store::Bytes(builder), Some(Scalar::Bytes(bytes))) => builder.append_value(bytes),
            (Store::Boolean(builder), Some(Scalar::Boolean(value))) => builder.append_value(value),
            (Store::Integer(builder), Some(Scalar::Integer(value))) => builder.append_value(value),
            (Store::Float(builder), Some(Scalar::Float(bits))) => {
                builder.append_value(f32::from_bits(bits))
            }
            (Store::Double(builder), Some(Scalar::Double(bits))) => {
                builder.append_value(f64::from_bits(bits))
            }
            (Store::Decimal(builder), Some(Scalar::Decimal(value))) => builder.append_value(value),
            _ => self.push_null(),
        }
    }

    fn push_null(&mut self) {
        match &mut self.store {
            Store::Text(builder) => builder.append_null(),
            Store::Bytes(builder) => builder.append_null(),
            Store::Boolean(builder) => builder.append_null(),
            Store::Integer(builder) => builder.append_null(),
            Store::Float(builder) => builder.append_null(),
            Store::Double(builder) => builder.append_null(),
            Store::Decimal(builder) => builder.append_null(),
            Store::List(spans, _) | Store::Map(spans, ..) => spans.push_null(),
            Store::Struct(nulls, fields) => {
                nulls.append_null();
                fields.iter_mut().for_each(Self::push_null);
            }
        }
    }

    /// The values so far, as the Arrow type `ty`. The next batch starts with room for as many.
    fn finish(&mut self, ty: &DataType) -> Result<ArrayRef> {
        let rows = self.len();
        Ok(match (&mut self.store, ty) {
            (Store::Text(builder), _) => {
                let bytes = builder.values_slice().len();
                let next = StringBuilder::with_capacity(rows + rows / 32, bytes + bytes / 32);
                Arc::new(mem::replace(builder, next).finish())
            }
            (Store::Bytes(builder), _) => Arc::new(builder.finish()),
            (Store::Boolean(builder), _) => Arc::new(builder.finish()),
            (Store::Float(builder), _) => Arc::new(builder.finish()),
            (Store::Double(builder), _) => Arc::new(builder.finish()),
            (Store::Decimal(builder), _) => Arc::new(builder.finish()),
            (Store::Integer(_), DataType::Null) => {
                *self = Self::new(&HiveType::Void);
                new_null_array(ty, rows)
            }
            (Store::Integer(builder), _) => cast(&builder.finish(), ty)?,
            (Store::List(spans, item), DataType::List(field)) => {
                let (ends, nulls) = spans.finish();
                let items = item.finish(field.data_type())?;
                Arc::new(ListArray::try_new(Arc::clone(field), ends, items, nulls)?)
            }
            (Store::Map(spans, keys, values), DataType::Map(field, _))
                if let DataType::Struct(pair) = field.data_type() =>
            {
                let (ends, nulls) = spans.finish();
                let parts = vec![
                    keys.finish(pair[0].data_type())?,
                    values.finish(pair[1].data_type())?,
                ];
                let entries = StructArray::try_new(pair.clone(), parts, None)?;
                Arc::new(MapArray::try_new(
                    Arc::clone(field),
                    ends,
                    entries,
                    nulls,
                    false,
                )?)
            }
            (Store::Struct(nulls, values), DataType::Struct(fields)) => {
                let parts = values.iter_mut().zip(fields);
                let parts = parts.map(|(values, field)| values.finish(field.data_type()));
                let parts = parts.collect::<Result<_>>()?;
                Arc::new(StructArray::try_new_with_length(
                    fields.clone(),
                    parts,
                    nulls.finish(),
                    rows,
                )?)
            }
            _ => {
                return Err(Error::unsupported(format!(
                    "reading {} from text as {ty}",
                    self.ty
                )));
            }
        })
    }
}

/// One wanted column.
pub(super) struct Column {
    name: String,
    /// Its position among the table's columns.
    pub position: usize,
    pub values: Values,
}

impl Column {
    #[cold]
    pub fn fault(&self, at: usize, cause: &str) -> Fault {
        let cause = format!(
            "in the column `{}`, {cause}; correct the value or the column's type, or SET \
             lalian.strict=false to read it as Hive does",
            self.name
        );
        Fault { at, cause }
    }
}

/// The batch under construction.
pub(super) struct Output {
    schema: SchemaRef,
    pub rules: Rules,
    pub columns: Vec<Column>,
    pub rows: usize,
}

impl Output {
    pub fn new(request: &ReadRequest, timestamps: &[DatePattern]) -> Self {
        let column = |&position: &usize| {
            let column = &request.table.columns[position];
            Column {
                name: column.name.clone(),
                position,
                values: Values::new(&column.ty),
            }
        };
        Self {
            schema: Arc::clone(&request.schema),
            rules: Rules {
                strict: request.strict,
                timestamps: timestamps.to_vec(),
            },
            columns: request.projection.iter().map(column).collect(),
            rows: 0,
        }
    }

    /// The rows since the last batch.
    pub fn finish(&mut self) -> Result<RecordBatch> {
        let arrays = self.columns.iter_mut().zip(self.schema.fields());
        let arrays = arrays.map(|(column, field)| column.values.finish(field.data_type()));
        let options = RecordBatchOptions::new().with_row_count(Some(mem::take(&mut self.rows)));
        Ok(RecordBatch::try_new_with_options(
            Arc::clone(&self.schema),
            arrays.collect::<Result<_>>()?,
            &options,
        )?)
    }
}

/// The values of type `ty` that `texts` spell, as in the names of partitions.
pub fn parse_values<'a>(
    ty: &HiveType,
    texts: impl Iterator<Item = Option<&'a str>>,
    strict: bool,
) -> Result<ArrayRef> {
    let rules = Rules {
        strict,
        timestamps: Vec::new(),
    };
    let mut values = Values::new(ty);
    for text in texts {
        let value = text.map(|text| rules.parse(ty, text.into())).transpose();
        values.push(value.map_err(Error::Data)?.flatten());
    }
    values.finish(&ty.to_arrow())
}
