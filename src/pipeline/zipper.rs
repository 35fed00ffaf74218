//! The shape of a zipper table: which columns make a version, and when that version is valid.
//!
//! Starts and ends are DATE, TIMESTAMP, or days spelt as text or as a number. Everything that
//! compares them goes through here, as a filter for a plan or as a [`Moment`] for each row.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::cmp::not_distinct;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{
    ColumnarValue, Expr, Volatility, cast as convert, create_udf, ident, lit,
};

use super::Pipeline;
use crate::error::{Error, Result, nearest};
use crate::optimizer::distinct;
use crate::types::{Day, DayFormat, HiveType, PartitionSpec};
use crate::warehouse::{Partition, Table, Transaction};

/// Microseconds since 1970 on the wall clock; a day counts as its midnight.
pub type Moment = i64;
/// The end of a current row.
pub const OPEN: Moment = i64::MAX;
/// A start or end that is NULL or no day.
pub const INVALID: Moment = i64::MIN;

const SECOND: Moment = 1_000_000;
const DAY: Moment = 86_400 * SECOND;

/// A pipeline's target, with the columns that its configuration names.
#[derive(Debug, Clone)]
pub struct Zipper {
    /// The table.
    pub table: Arc<Table>,
    /// The columns of the key.
    pub key: Vec<String>,
    /// The column with a version's start.
    pub start: Bound,
    /// The column with a version's end.
    pub end: Bound,
    /// The end of a current row, in the column's type. It may be NULL.
    pub open_end: ScalarValue,
    /// Whether a version is still valid at its end.
    pub end_inclusive: bool,
    /// The column of which each partition holds the whole history as known that day.
    pub day_partition: Option<String>,
    /// The largest share of current keys that one day may end with no successor.
    pub max_deleted: f64,
    /// Whether the SQL drops old versions on purpose.
    pub allow_purge: bool,
}

/// The start or the end column.
#[derive(Debug, Clone)]
pub struct Bound {
    /// Its name.
    pub name: String,
    /// Its type.
    pub ty: DataType,
    /// How it spells days, if it is text or a number.
    pub format: DayFormat,
}

impl Pipeline {
    /// The target as `transaction` has it, checked against this configuration.
    pub(super) fn zipper(&self, transaction: &Transaction) -> Result<Zipper> {
        let wrong = |message: String| {
            Error::Usage(format!("lalian.toml: [pipeline.{}] {message}", self.name))
        };
        let table = transaction
            .require_table(&self.target)
            .map_err(|error| wrong(format!("target: {error}")))?;
        let column = |setting: &str, name: &str| {
            table
                .all_columns()
                .find(|column| column.name == name)
                .ok_or_else(|| {
                    let near = nearest(name, table.all_columns().map(|column| &column.name));
                    let help = near
                        .map(|near| format!("; did you mean `{near}`?"))
                        .unwrap_or_default();
                    wrong(format!(
                        "{setting}: {} has no column `{name}`{help}",
                        table.name
                    ))
                })
        };
        let bound = |setting, name| match &column(setting, name)?.ty {
            ty if ty.is_text()
                || matches!(
                    ty,
                    HiveType::Date | HiveType::Timestamp | HiveType::Int | HiveType::BigInt
                ) =>
            {
                Ok(Bound {
                    name: name.to_owned(),
                    ty: ty.to_arrow(),
                    format: self.day_format.clone(),
                })
            }
            ty => Err(wrong(format!(
                "{setting}: `{name}` is {ty}, which cannot hold a day"
            ))),
        };
        let (start, end) = (bound("start", &self.start)?, bound("end", &self.end)?);
        for name in &self.key {
            column("key", name)?;
        }
        if let Some(name) = &self.day_partition
            && table
                .partition_columns
                .first()
                .is_none_or(|first| first.name != *name)
        {
            return Err(wrong(format!(
                "day_partition: `{name}` is not the first partition column of {}",
                table.name
            )));
        }
        let open_end = match &self.open_end {
            None => ScalarValue::try_from(&end.ty)?,
            Some(text) => ScalarValue::try_from_string(text.clone(), &end.ty).map_err(|_| {
                wrong(format!(
                    "open_end: the column `{}` cannot hold `{text}`",
                    end.name
                ))
            })?,
        };
        Ok(Zipper {
            key: self.key.clone(),
            start,
            end,
            open_end,
            end_inclusive: self.end_inclusive,
            day_partition: self.day_partition.clone(),
            max_deleted: self.max_deleted,
            allow_purge: self.allow_purge,
            table,
        })
    }
}

impl Zipper {
    /// The partitions that hold the history as it was known on `day`, the last that was built.
    pub fn history(&self, transaction: &Transaction, day: Day) -> Result<Vec<Partition>> {
        let mut specs = transaction.partition_specs(&self.table)?;
        specs.retain(|spec| self.is_of_day(spec, day));
        transaction.list_ahead(&self.table, &Vec::from_iter(&specs))?;
        specs
            .into_iter()
            .map(|spec| {
                Ok(Partition {
                    files: transaction.files(&self.table, &spec)?,
                    spec,
                })
            })
            .collect()
    }

    /// Whether a partition is part of the history as it was known on `day`.
    pub fn is_of_day(&self, spec: &PartitionSpec, day: Day) -> bool {
        self.day_partition
            .as_ref()
            .is_none_or(|column| spec.get(column) == Some(&self.start.format.format(day)))
    }

    /// The names of the key's columns, the start and the end.
    pub fn columns(&self) -> impl Iterator<Item = &String> {
        self.key.iter().chain([&self.start.name, &self.end.name])
    }

    /// The key's columns in `batch`.
    pub fn keys(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.key
            .iter()
            .map(|name| column(batch, name).cloned())
            .collect()
    }

    /// Which rows of `batch` are current.
    pub fn open_rows(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        Ok(not_distinct(
            column(batch, &self.end.name)?,
            &self.open_end.to_scalar()?,
        )?)
    }

    /// Whether a row is current.
    pub fn is_open(&self) -> Expr {
        match self.open_end.is_null() {
            true => ident(&self.end.name).is_null(),
            false => ident(&self.end.name).eq(lit(self.open_end.clone())),
        }
    }

    /// Whether a row's version had begun by the end of `day`.
    pub fn started_by(&self, day: Day) -> Result<Expr> {
        let (start, last) = self.start.comparable(midnight(day) + DAY - 1)?;
        Ok(start.lt_eq(last))
    }

    /// Whether a row's version was not yet over at the end of `day`.
    pub fn lasted_through(&self, day: Day) -> Result<Expr> {
        let at = |moment| self.end.comparable(midnight(day) + moment);
        let lasted = match (self.end_inclusive, self.end.is_timestamp()) {
            (false, _) => at(DAY - 1).map(|(end, last)| end.gt(last))?,
            (true, false) => at(0).map(|(end, day)| end.gt_eq(day))?,
            // Scripts end a version at its last second, or keep whole days in TIMESTAMP columns.
            (true, true) => {
                let ((end, last_second), (_, midnight)) = (at(DAY - SECOND)?, at(0)?);
                let mut is_last_day = end.clone().eq(midnight);
                if self.start.is_timestamp() {
                    let (start, ty) = (ident(&self.start.name), self.start.ty.clone());
                    is_last_day = is_last_day.and(
                        start
                            .clone()
                            .eq(convert(convert(start, DataType::Date32), ty)),
                    );
                }
                end.gt_eq(last_second).or(is_last_day)
            }
        };
        let is_implied = self.end.sorts() && self.open_end > self.end.spell(midnight(day) + DAY)?;
        Ok(if is_implied {
            lasted
        } else {
            lasted.or(self.is_open())
        })
    }

    /// Whether a row was valid at the end of `day`.
    pub fn valid_on(&self, day: Day) -> Result<Expr> {
        Ok(self.started_by(day)?.and(self.lasted_through(day)?))
    }

    /// The moment of each end, which for an inclusive day is its last; [`OPEN`] for a current row.
    pub fn ends(&self, ends: &ArrayRef) -> Result<Vec<Moment>> {
        let mut ends = self.end.read(ends, Some(&self.open_end))?;
        if self.end_inclusive && !self.end.is_timestamp() {
            ends.iter_mut()
                .filter(|end| **end != INVALID)
                .for_each(|end| *end = end.saturating_add(DAY - 1));
        }
        Ok(ends)
    }

    /// Whether a version that ends at `end` is still valid when another begins at `start`.
    pub fn overlaps(&self, end: Moment, start: Moment) -> bool {
        end > start || (self.end_inclusive && end == start)
    }
}

impl Bound {
    /// Whether values compare in the order of time.
    pub fn sorts(&self) -> bool {
        self.ty.is_temporal() || self.format.sorts_as_text()
    }

    fn is_timestamp(&self) -> bool {
        matches!(self.ty, DataType::Timestamp(..))
    }

    /// The value that stands for `moment`, or for its day.
    pub fn spell(&self, moment: Moment) -> Result<ScalarValue> {
        let days = i32::try_from(moment.div_euclid(DAY)).ok();
        Ok(match self.ty {
            DataType::Timestamp(..) => ScalarValue::TimestampMicrosecond(Some(moment), None),
            DataType::Date32 => ScalarValue::Date32(days),
            _ => {
                let day = days.and_then(Day::from_epoch_days);
                ScalarValue::Utf8(day.map(|day| self.format.format(day))).cast_to(&self.ty)?
            }
        })
    }

    /// The column in a form that sorts in the order of time.
    pub fn in_order(&self) -> Expr {
        if self.sorts() {
            return ident(&self.name);
        }
        let bound = self.clone();
        let read = move |values: &[ColumnarValue]| {
            let moments = bound.moments(&ColumnarValue::values_to_arrays(values)?[0])?;
            Ok(ColumnarValue::Array(Arc::new(Int64Array::from(moments))))
        };
        let moment = create_udf(
            "moment",
            vec![self.ty.clone()],
            DataType::Int64,
            Volatility::Immutable,
            Arc::new(read),
        );
        moment.call(vec![ident(&self.name)])
    }

    /// [`Self::in_order`], and the constant that stands for `moment` beside it.
    fn comparable(&self, moment: Moment) -> Result<(Expr, Expr)> {
        let constant = if self.sorts() {
            lit(self.spell(moment)?)
        } else {
            lit(moment - moment.rem_euclid(DAY))
        };
        Ok((self.in_order(), constant))
    }

    /// The moment of each value.
    pub fn moments(&self, values: &ArrayRef) -> Result<Vec<Moment>> {
        self.read(values, None)
    }

    fn read(&self, values: &ArrayRef, open: Option<&ScalarValue>) -> Result<Vec<Moment>> {
        if self.ty.is_temporal() {
            let unit = if self.is_timestamp() { 1 } else { DAY };
            let numbers = cast(values, &DataType::Int64)?;
            let moments = numbers.as_primitive::<Int64Type>().iter();
            return with_open(
                moments.map(|number| number.map_or(INVALID, |number| number.saturating_mul(unit))),
                values,
                open,
            );
        }
        let (values, positions) = distinct(values)?;
        let texts = cast(&values, &DataType::Utf8)?;
        let days = texts
            .as_string::<i32>()
            .iter()
            .map(|text| self.format.parse(text?));
        let moments = with_open(days.map(|day| day.map_or(INVALID, midnight)), &values, open)?;
        Ok(positions
            .into_iter()
            .map(|position| moments[position as usize])
            .collect())
    }
}

/// The `moments` of `values`, with [`OPEN`] for those that are `open`.
fn with_open(
    moments: impl Iterator<Item = Moment>,
    values: &ArrayRef,
    open: Option<&ScalarValue>,
) -> Result<Vec<Moment>> {
    let mut moments: Vec<_> = moments.collect();
    if let Some(open) = open {
        not_distinct(values, &open.to_scalar()?)?
            .values()
            .set_indices()
            .for_each(|row| moments[row] = OPEN);
    }
    Ok(moments)
}

/// The column of this name in `batch`.
pub fn column<'a>(batch: &'a RecordBatch, name: &str) -> Result<&'a ArrayRef> {
    Ok(batch.column(batch.schema_ref().index_of(name)?))
}

fn midnight(day: Day) -> Moment {
    Moment::from(day.epoch_days()) * DAY
}
