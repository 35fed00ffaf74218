//! Kernels written as what they do to one row.
//!
//! A row with a NULL argument is NULL and never reaches the function. Results go straight into the
//! batch's buffers, and a constant pattern is compiled once, when the query is planned.

use std::collections::HashMap;
use std::fmt::{Display, Write};
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, GenericByteArray, NullBufferBuilder,
    PrimitiveArray, StringArray,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, ByteArrayType, DataType, Date32Type, Int32Type, Int64Type, TimeUnit,
    TimestampMicrosecondType, TimestampNanosecondType, Utf8Type,
};
use datafusion::logical_expr::Expr;

use super::kernel::{kernel, offset};
use crate::error::Result;
use crate::types::text::{MICROS_PER_SECOND, Moment};

/// A kernel that has its name and arguments, and waits for its function.
pub(super) struct Rowwise {
    name: String,
    args: Vec<Expr>,
}

impl Rowwise {
    pub fn new(name: &str, args: impl IntoIterator<Item = Expr>) -> Self {
        Self {
            name: name.to_owned(),
            args: args.into_iter().collect(),
        }
    }

    /// Records something besides the arguments that decides the result, such as the zone.
    pub fn capturing(mut self, value: impl Display) -> Self {
        let _ = write!(self.name, "[{value}]");
        self
    }

    /// Takes a further argument, of text, which the function wants compiled.
    pub fn pattern<T>(&mut self, text: Expr, compile: fn(&str) -> Result<T>) -> Result<Pattern<T>> {
        if let Some(constant) = text.as_literal().and_then(|value| value.try_as_str()?) {
            let _ = write!(self.name, "[{constant:?}]");
            return compile(constant).map(Pattern::Constant);
        }
        self.name.push_str("[]");
        self.args.push(text);
        Ok(Pattern::Column {
            at: self.args.len() - 1,
            compile,
            seen: Mutex::default(),
        })
    }

    /// A function that sees the whole batch.
    pub fn batch(
        self,
        ty: DataType,
        run: impl Fn(&Batch) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Expr {
        kernel(self.name, ty, self.args, move |arrays| {
            run(&Batch::new(arrays))
        })
    }

    /// A function to numbers, dates or times; `None` is NULL.
    pub fn value<T: ArrowPrimitiveType>(
        self,
        run: impl Fn(Row) -> Option<T::Native> + Send + Sync + 'static,
    ) -> Expr {
        self.try_value::<T>(move |row| Ok(run(row)))
    }

    /// The same for a function that can fail.
    pub fn try_value<T: ArrowPrimitiveType>(
        self,
        run: impl Fn(Row) -> Result<Option<T::Native>> + Send + Sync + 'static,
    ) -> Expr {
        self.batch(T::DATA_TYPE, move |batch| {
            let mut values = Vec::with_capacity(batch.len);
            let mut nulls = NullBufferBuilder::new(batch.len);
            for row in batch.rows() {
                let value = row.map_or(Ok(None), &run)?;
                nulls.append(value.is_some());
                values.push(value.unwrap_or_default());
            }
            Ok(Arc::new(PrimitiveArray::<T>::new(
                values.into(),
                nulls.finish(),
            )))
        })
    }

    /// A condition.
    pub fn boolean(self, run: impl Fn(Row) -> Result<bool> + Send + Sync + 'static) -> Expr {
        self.batch(DataType::Boolean, move |batch| {
            let values = batch.rows().map(|row| row.map(&run).transpose());
            Ok(Arc::new(values.collect::<Result<BooleanArray>>()?))
        })
    }

    /// A function that appends its text to what earlier rows wrote; `None` is NULL.
    pub fn text(
        self,
        run: impl Fn(Row, &mut String) -> Option<()> + Send + Sync + 'static,
    ) -> Expr {
        self.try_text(move |row, out| Ok(run(row, out)))
    }

    /// The same for a function that can fail.
    pub fn try_text(
        self,
        run: impl Fn(Row, &mut String) -> Result<Option<()>> + Send + Sync + 'static,
    ) -> Expr {
        self.batch(DataType::Utf8, move |batch| {
            batch.written::<Utf8Type, _>(&run)
        })
    }
}

/// The arguments of a batch of rows.
pub(super) struct Batch<'a> {
    pub arrays: &'a [ArrayRef],
    columns: Vec<Column<'a>>,
    nulls: Option<NullBuffer>,
    len: usize,
}

enum Column<'a> {
    Text(&'a StringArray),
    Bytes(&'a BinaryArray),
    Int(&'a [i32]),
    Long(&'a [i64]),
    /// Ticks, and how many make a second.
    Time(&'a [i64], i64),
    Other,
}

impl<'a> Batch<'a> {
    fn new(arrays: &'a [ArrayRef]) -> Self {
        let column = |array: &'a ArrayRef| match array.data_type() {
            DataType::Utf8 => Column::Text(array.as_string()),
            DataType::Binary => Column::Bytes(array.as_binary()),
            DataType::Int32 => Column::Int(array.as_primitive::<Int32Type>().values()),
            DataType::Date32 => Column::Int(array.as_primitive::<Date32Type>().values()),
            DataType::Int64 => Column::Long(array.as_primitive::<Int64Type>().values()),
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                let ticks = array.as_primitive::<TimestampMicrosecondType>();
                Column::Time(ticks.values(), MICROS_PER_SECOND)
            }
            DataType::Timestamp(TimeUnit::Nanosecond, _) => {
                let ticks = array.as_primitive::<TimestampNanosecondType>();
                Column::Time(ticks.values(), 1000 * MICROS_PER_SECOND)
            }
            _ => Column::Other,
        };
        Self {
            arrays,
            columns: arrays.iter().map(column).collect(),
            nulls: arrays.iter().fold(None, |nulls, array| {
                NullBuffer::union(nulls.as_ref(), array.logical_nulls().as_ref())
            }),
            len: arrays.first().map_or(0, |array| array.len()),
        }
    }

    /// Each row in turn; `None` where an argument is NULL.
    pub fn rows(&self) -> impl Iterator<Item = Option<Row<'_>>> {
        (0..self.len).map(|at| {
            let valid = self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at));
            valid.then_some(Row {
                columns: &self.columns,
                at,
            })
        })
    }

    /// Text or bytes that `write` appends, row after row, to a `String` or a `Vec<u8>`.
    pub fn written<T: ByteArrayType<Offset = i32>, B: Default + AsRef<[u8]> + Into<Vec<u8>>>(
        &self,
        mut write: impl FnMut(Row, &mut B) -> Result<Option<()>>,
    ) -> Result<ArrayRef> {
        let mut out = B::default();
        let mut nulls = NullBufferBuilder::new(self.len);
        let mut ends = Vec::with_capacity(self.len + 1);
        ends.push(0);
        for row in self.rows() {
            nulls.append(row.map_or(Ok(None), |row| write(row, &mut out))?.is_some());
            ends.push(offset(out.as_ref().len())?);
        }
        let (ends, bytes): (_, Vec<u8>) = (OffsetBuffer::new(ends.into()), out.into());
        Ok(Arc::new(GenericByteArray::<T>::try_new(
            ends,
            bytes.into(),
            nulls.finish(),
        )?))
    }
}

/// One row's arguments, by position. Builders cast them, so each is of the type that is asked for.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    columns: &'a [Column<'a>],
    at: usize,
}

impl<'a> Row<'a> {
    #[inline]
    pub fn text(self, argument: usize) -> &'a str {
        match self.columns[argument] {
            Column::Text(texts) => texts.value(self.at),
            _ => "",
        }
    }

    #[inline]
    pub fn bytes(self, argument: usize) -> &'a [u8] {
        match self.columns[argument] {
            Column::Bytes(bytes) => bytes.value(self.at),
            _ => self.text(argument).as_bytes(),
        }
    }

    /// An INT, a BIGINT, or a DATE's days since 1970.
    #[inline]
    pub fn integer(self, argument: usize) -> i64 {
        match self.columns[argument] {
            Column::Int(values) => values[self.at].into(),
            Column::Long(values) => values[self.at],
            _ => 0,
        }
    }

    #[inline]
    pub fn moment(self, argument: usize) -> Moment {
        match self.columns[argument] {
            Column::Time(ticks, per_second) => Moment::from_ticks(ticks[self.at], per_second),
            _ => Moment::from_micros(0),
        }
    }

    /// The row's position in its batch.
    pub fn position(self) -> usize {
        self.at
    }
}

/// An argument that is compiled before use: a regular expression, a date pattern, a path.
pub(super) enum Pattern<T> {
    Constant(T),
    Column {
        at: usize,
        compile: fn(&str) -> Result<T>,
        seen: Mutex<HashMap<String, Arc<T>>>,
    },
}

impl<T> Pattern<T> {
    /// How many of a column's patterns are kept compiled.
    const KEPT: usize = 256;

    /// Calls `apply` with the row's pattern.
    #[inline]
    pub fn with<R>(&self, row: Row, apply: impl FnOnce(&T) -> Result<R>) -> Result<R> {
        let (text, compile, seen) = match self {
            Self::Constant(compiled) => return apply(compiled),
            Self::Column { at, compile, seen } => (row.text(*at), compile, seen),
        };
        let seen = || seen.lock().unwrap_or_else(PoisonError::into_inner);
        let known = seen().get(text).cloned();
        if let Some(compiled) = known {
            return apply(&compiled);
        }
        let compiled = Arc::new(compile(text)?);
        let result = apply(&compiled);
        let mut seen = seen();
        if seen.len() == Self::KEPT {
            seen.clear();
        }
        seen.insert(text.to_owned(), compiled);
        result
    }
}
