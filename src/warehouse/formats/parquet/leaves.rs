//! Writes a column of any type through the parquet crate's column writer.
//!
//! Arrow's own writer cannot make INT96, so a column is taken apart here into leaves, each with
//! the definition and repetition levels that [`super::schema`] implies.

use bytes::Bytes;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type, TimeUnit,
};
use datafusion::parquet::column::writer::ColumnWriter;
use datafusion::parquet::data_type::{ByteArray, FixedLenByteArray, Int96};

use super::schema::decimal_width;
use crate::error::{Error, Result};
use crate::warehouse::formats::columnar::dictionary::as_bytes;
use crate::warehouse::formats::columnar::time::{JULIAN_DAY_OF_EPOCH, NANOS_PER_DAY, nanos_in};

/// The values of one primitive column that are not NULL, and where they stand.
pub struct Leaf {
    values: ArrayRef,
    levels: Levels,
}

/// One entry for each value, NULL and empty collection.
#[derive(Clone, Default)]
struct Levels {
    definition: Vec<i16>,
    repetition: Vec<i16>,
    /// For each entry that is defined down to `depth`, its position in the array at hand.
    rows: Vec<u32>,
    depth: i16,
    /// How many lists and maps enclose the array at hand.
    nesting: i16,
}

/// The leaves of `column`, in the order of the file's schema.
pub fn leaves(column: &ArrayRef) -> Result<Vec<Leaf>> {
    let levels = Levels {
        definition: vec![0; column.len()],
        repetition: vec![0; column.len()],
        rows: (0..column.len() as u32).collect(),
        ..Levels::default()
    };
    let mut leaves = Vec::new();
    descend(column, levels.into_optional(column), &mut leaves)?;
    Ok(leaves)
}

fn descend(array: &ArrayRef, mut levels: Levels, leaves: &mut Vec<Leaf>) -> Result<()> {
    match array.data_type() {
        DataType::Struct(_) => (array.as_struct().columns().iter())
            .try_for_each(|child| descend(child, levels.clone().into_optional(child), leaves)),
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            let items = levels.repeated(list.value_offsets());
            descend(list.values(), items.into_optional(list.values()), leaves)
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let entries = levels.repeated(map.value_offsets());
            descend(map.keys(), entries.clone(), leaves)?;
            descend(map.values(), entries.into_optional(map.values()), leaves)
        }
        _ => {
            let rows = std::mem::take(&mut levels.rows);
            let values = match rows.len() == array.len() {
                true => array.clone(),
                false => take(array, &UInt32Array::from(rows), None)?,
            };
            leaves.push(Leaf { values, levels });
            Ok(())
        }
    }
}

impl Levels {
    /// Steps into an optional node: entries that are not NULL in `array` go one level deeper.
    fn into_optional(mut self, array: &ArrayRef) -> Self {
        let depth = self.depth;
        let defined = self.definition.iter_mut().filter(|level| **level == depth);
        match array.logical_nulls() {
            None => defined.for_each(|level| *level += 1),
            Some(nulls) => {
                for (level, &row) in defined.zip(&self.rows) {
                    *level += i16::from(nulls.is_valid(row as usize));
                }
                self.rows.retain(|&row| nulls.is_valid(row as usize));
            }
        }
        self.depth += 1;
        self
    }

    /// Steps into a repeated node: a collection that is not empty becomes an entry for each item.
    fn repeated(&self, offsets: &[i32]) -> Self {
        let mut items = Self {
            depth: self.depth + 1,
            nesting: self.nesting + 1,
            ..Self::default()
        };
        let mut rows = self.rows.iter().map(|&row| row as usize);
        for (&definition, &repetition) in self.definition.iter().zip(&self.repetition) {
            let row = (definition == self.depth).then(|| rows.next()).flatten();
            let range = row.map_or(0..0, |row| offsets[row] as u32..offsets[row + 1] as u32);
            items.repetition.push(repetition);
            if range.is_empty() {
                items.definition.push(definition);
            } else {
                let end = items.definition.len() + range.len();
                items.definition.resize(end, items.depth);
                items.repetition.resize(end, items.nesting);
                items.rows.extend(range);
            }
        }
        items
    }
}

impl Leaf {
    /// Writes all values with `writer`, which is that of this leaf's place in the schema.
    pub fn write(&self, writer: &mut ColumnWriter<'_>) -> Result<()> {
        let definition = Some(self.levels.definition.as_slice());
        let repetition = (self.levels.nesting > 0).then_some(self.levels.repetition.as_slice());
        let values = &self.values;
        let mismatch = || Error::Data(format!("cannot store {} in Parquet", values.data_type()));
        match (writer, values.data_type()) {
            (ColumnWriter::BoolColumnWriter(writer), DataType::Boolean) => {
                let values: Vec<bool> = values.as_boolean().values().iter().collect();
                writer.write_batch(&values, definition, repetition)
            }
            (ColumnWriter::Int32ColumnWriter(writer), _) => {
                let values = cast(values, &DataType::Int32)?;
                let values = values.as_primitive::<Int32Type>().values();
                writer.write_batch(values, definition, repetition)
            }
            (ColumnWriter::Int64ColumnWriter(writer), _) => {
                let values = cast(values, &DataType::Int64)?;
                let values = values.as_primitive::<Int64Type>().values();
                writer.write_batch(values, definition, repetition)
            }
            (ColumnWriter::FloatColumnWriter(writer), DataType::Float32) => {
                let values = values.as_primitive::<Float32Type>().values();
                writer.write_batch(values, definition, repetition)
            }
            (ColumnWriter::DoubleColumnWriter(writer), DataType::Float64) => {
                let values = values.as_primitive::<Float64Type>().values();
                writer.write_batch(values, definition, repetition)
            }
            (ColumnWriter::Int96ColumnWriter(writer), DataType::Timestamp(unit, _)) => {
                writer.write_batch(&int96s(values, *unit)?, definition, repetition)
            }
            (ColumnWriter::FixedLenByteArrayColumnWriter(writer), DataType::Decimal128(p, _)) => {
                writer.write_batch(&decimals(values, *p), definition, repetition)
            }
            (ColumnWriter::ByteArrayColumnWriter(writer), _) => {
                let values = as_bytes(values).ok_or_else(mismatch)?;
                let data = Bytes::copy_from_slice(values.value_data());
                let values: Vec<ByteArray> = (values.value_offsets().windows(2))
                    .map(|ends| data.slice(ends[0] as usize..ends[1] as usize).into())
                    .collect();
                writer.write_batch(&values, definition, repetition)
            }
            _ => return Err(mismatch()),
        }?;
        Ok(())
    }
}

/// An INT96 is the nanosecond of the day, low word first, and then the Julian day.
fn int96s(values: &ArrayRef, unit: TimeUnit) -> Result<Vec<Int96>> {
    let nanos = nanos_in(unit);
    let per_day = NANOS_PER_DAY / nanos;
    let ticks = cast(values, &DataType::Int64)?;
    let int96 = |ticks: &i64| {
        let time = (ticks.rem_euclid(per_day) * nanos) as u64;
        let day = ticks.div_euclid(per_day) + JULIAN_DAY_OF_EPOCH;
        let mut value = Int96::new();
        value.set_data(time as u32, (time >> 32) as u32, day as u32);
        value
    };
    let ticks = ticks.as_primitive::<Int64Type>().values();
    Ok(ticks.iter().map(int96).collect())
}

fn decimals(values: &ArrayRef, precision: u8) -> Vec<FixedLenByteArray> {
    let width = decimal_width(precision);
    let values = values.as_primitive::<Decimal128Type>().values();
    let data: Vec<[u8; 16]> = values.iter().map(|value| value.to_be_bytes()).collect();
    let data = Bytes::from(data.into_flattened());
    (1..=values.len())
        .map(|n| ByteArray::from(data.slice(16 * n - width..16 * n)).into())
        .collect()
}
