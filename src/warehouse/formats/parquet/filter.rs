//! Finds the rows of a row group that meet a condition, decoding only the columns that it reads.
//!
//! A condition on one dictionary-encoded column is evaluated once for each distinct value. Often
//! that settles the whole row group, and no row is decoded.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanBufferBuilder, RecordBatch, RecordBatchOptions, new_null_array,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{DataType, Int32Type, Schema, SchemaRef};
use datafusion::common::cast::as_boolean_array;
use datafusion::parquet::basic::Encoding;
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::physical_expr::utils::{collect_columns, reassign_expr_columns};
use datafusion::physical_expr::{PhysicalExpr, conjunction, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;

use super::file::Group;
use crate::error::{Error, Result};
use crate::types::Column;
use crate::warehouse::formats::columnar::conform::conform;
use crate::warehouse::formats::columnar::joined;

/// Codes are small, so they are decoded in long batches.
const CODE_ROWS: usize = 1 << 15;
const VALUE_ROWS: usize = 1 << 13;

/// A condition over some of a table's columns.
pub struct Condition {
    /// The columns that it reads.
    pub columns: Vec<Column>,
    /// Their schema.
    pub schema: SchemaRef,
    /// The condition, over that schema.
    pub expr: Arc<dyn PhysicalExpr>,
}

impl Condition {
    /// `expr`, which names its columns among `columns`.
    pub fn new(expr: Arc<dyn PhysicalExpr>, columns: &[Column]) -> Result<Self> {
        let names = names(&expr);
        let columns = columns.iter().filter(|c| names.contains(&c.name));
        let columns: Vec<Column> = columns.cloned().collect();
        let fields = (columns.iter()).map(Column::to_field);
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let expr = reassign_expr_columns(expr, &schema)?;
        Ok(Self {
            columns,
            schema,
            expr,
        })
    }

    /// The conditions that together make this one, one for each set of columns.
    pub fn parts(&self) -> Result<Vec<Self>> {
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        for term in split_conjunction(&self.expr) {
            parts.entry(names(term)).or_default().push(term.clone());
        }
        let part = |terms| Self::new(conjunction(terms), &self.columns);
        parts.into_values().map(part).collect()
    }

    fn evaluate(&self, rows: usize, arrays: Vec<ArrayRef>) -> Result<BooleanBuffer> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?;
        let answers = self.expr.evaluate(&batch)?.into_array(rows)?;
        let answers = datafusion::arrow::compute::cast(&answers, &DataType::Boolean)?;
        let answers = as_boolean_array(&answers)?;
        Ok(match answers.nulls() {
            Some(nulls) => answers.values() & nulls.inner(),
            None => answers.values().clone(),
        })
    }

    /// The rows among `among` that meet the condition, by evaluating it on each.
    fn by_value(&self, group: &Group, among: Option<&BooleanBuffer>) -> Result<BooleanBuffer> {
        let mut met = BooleanBufferBuilder::new(group.rows());
        for batch in group.decode(&self.columns, among, VALUE_ROWS)? {
            let (rows, arrays) = batch?;
            met.append_buffer(&self.evaluate(rows, arrays)?);
        }
        let met = met.finish();
        let Some(among) = among else { return Ok(met) };
        let mut all = BooleanBufferBuilder::new(among.len());
        all.append_n(among.len(), false);
        (among.set_indices().zip(&met)).for_each(|(row, met)| all.set_bit(row, met));
        Ok(all.finish())
    }

    /// The rows that meet a condition on one column, if all its values are in a dictionary.
    fn by_dictionary(&self, group: &Group) -> Result<Option<BooleanBuffer>> {
        let [column] = self.columns.as_slice() else {
            return Ok(None);
        };
        let (Some(stored), Some((leaf, ty @ (DataType::Utf8 | DataType::Binary)))) =
            (group.file.find(column), group.file.flat(column))
        else {
            return Ok(None);
        };
        let chunk = group.metadata().column(leaf);
        if !is_all_dictionary(chunk) || is_volatile(&self.expr) {
            return Ok(None);
        }
        // The answer for each value of the dictionary, and lastly for NULL.
        let answers = |values: &ArrayRef| -> Result<Vec<bool>> {
            let values = conform(values, column, group.file.clock)?;
            let values = joined(&[values, new_null_array(&column.ty.to_arrow(), 1)])?;
            Ok(self.evaluate(values.len(), vec![values])?.iter().collect())
        };

        let rows = group.rows();
        let first = group.codes(stored, ty.clone(), 1)?.next().transpose()?;
        if let Some(first) = first.filter(|first| first.column(0).is_valid(0)) {
            let mut answers = answers(first.column(0).as_any_dictionary().values())?;
            if chunk.statistics().and_then(|s| s.null_count_opt()) == Some(0) {
                answers.pop();
            }
            if !answers.contains(&false) {
                return Ok(Some(BooleanBuffer::new_set(rows)));
            } else if !answers.contains(&true) {
                return Ok(Some(BooleanBuffer::new_unset(rows)));
            }
        }

        let mut met = BooleanBufferBuilder::new(rows);
        for batch in group.codes(stored, ty, CODE_ROWS)? {
            let batch = batch?;
            let coded = batch.column(0).as_dictionary::<Int32Type>();
            let answers = answers(coded.values())?;
            let codes = coded.keys().values();
            let answer = |row: usize| answers.get(codes[row] as usize) == Some(&true);
            let values = BooleanBuffer::collect_bool(codes.len(), answer);
            met.append_buffer(&match coded.nulls().map(|nulls| nulls.inner()) {
                Some(valid) if answers.ends_with(&[true]) => &values | &!valid,
                Some(valid) => &values & valid,
                None => values,
            });
        }
        match met.len() == rows {
            true => Ok(Some(met.finish())),
            false => Err(Error::Data("a column has the wrong number of rows".into())),
        }
    }
}

/// The rows of `group` that meet all `conditions`; `None` stands for all of them.
///
/// Conditions on small chunks come first, and a chunk is fetched only while some row is left.
pub async fn select(group: &mut Group, conditions: &[Condition]) -> Result<Option<BooleanBuffer>> {
    let mut conditions: Vec<&Condition> = conditions.iter().collect();
    conditions.sort_by_cached_key(|condition| {
        let ranges = group.file.ranges(group.index, &condition.columns);
        ranges.iter().map(|r| r.end - r.start).sum::<u64>()
    });
    let mut selected: Option<BooleanBuffer> = None;
    for condition in conditions {
        group.fetch(&condition.columns).await?;
        let met = match (condition.by_dictionary(group)?, &selected) {
            (Some(met), Some(earlier)) => &met & earlier,
            (Some(met), None) => met,
            (None, _) => condition.by_value(group, selected.as_ref())?,
        };
        match met.count_set_bits() {
            0 => return Ok(Some(met)),
            count => selected = (count < met.len()).then_some(met),
        }
    }
    Ok(selected)
}

fn names(expr: &Arc<dyn PhysicalExpr>) -> Vec<String> {
    let columns = collect_columns(expr);
    let mut names: Vec<String> = columns.iter().map(|c| c.name().to_owned()).collect();
    names.sort();
    names
}

/// A writer whose dictionary overflowed goes on with plain pages.
fn is_all_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    let data_pages = chunk.page_encoding_stats_mask();
    let encodings = data_pages.unwrap_or(chunk.encodings_mask()).encodings();
    #[allow(deprecated)] // Hive 2.3 lists BIT_PACKED for levels.
    let mut of_values = encodings
        .filter(|encoding| !matches!(encoding, Encoding::RLE | Encoding::BIT_PACKED))
        .peekable();
    of_values.peek().is_some()
        && of_values.all(|e| matches!(e, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY))
}
