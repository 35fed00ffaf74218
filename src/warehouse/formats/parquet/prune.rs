//! Rules out row groups in which no row can meet a condition, by statistics and bloom filters.
//!
//! Whatever is in doubt keeps its row group.

use std::collections::HashSet;

use datafusion::arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column as ColumnName, ScalarValue};
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::parquet::basic::Type as Physical;
use datafusion::parquet::bloom_filter::Sbbf;
use datafusion::parquet::file::metadata::RowGroupMetaData;
use datafusion::physical_expr::utils::{Guarantee, LiteralGuarantee};
use datafusion::physical_optimizer::pruning::PruningPredicateBuilder;

use super::file::{File, bloom_range};
use super::filter::Condition;
use crate::error::Result;
use crate::types::{Column, HiveType};
use crate::warehouse::formats::columnar::conform::conform;

/// Those of `groups` in which a row may meet `condition`.
pub async fn prune(file: &File, groups: Vec<usize>, condition: &Condition) -> Result<Vec<usize>> {
    let mut groups = groups;
    for guarantee in LiteralGuarantee::analyze(&condition.expr) {
        let column = (condition.columns.iter()).find(|c| c.name == guarantee.column.name);
        if let (Guarantee::In, Some(column)) = (guarantee.guarantee, column) {
            let values: Vec<&ScalarValue> = guarantee.literals.iter().collect();
            groups = by_bloom_filter(file, groups, column, &values).await?;
        }
    }
    if groups.is_empty() {
        return Ok(groups);
    }
    let statistics = Statistics {
        file,
        groups: groups.iter().map(|&g| file.metadata.row_group(g)).collect(),
        columns: &condition.columns,
    };
    let predicate = PruningPredicateBuilder::new()
        .with_file_schema(condition.schema.clone())
        .try_build(condition.expr.clone());
    if let Ok(kept) = predicate.and_then(|predicate| predicate.prune(&statistics)) {
        let mut kept = kept.into_iter();
        groups.retain(|_| kept.next().unwrap_or(true));
    }
    Ok(groups)
}

/// Those of `groups` in which `column` may hold one of `values`.
async fn by_bloom_filter(
    file: &File,
    groups: Vec<usize>,
    column: &Column,
    values: &[&ScalarValue],
) -> Result<Vec<usize>> {
    let leaf = file
        .flat(column)
        .filter(|(_, ty)| *ty == column.ty.to_arrow());
    let values: Option<Vec<_>> = values.iter().map(|v| as_stored(v, &column.ty)).collect();
    let (Some((leaf, _)), Some(values)) = (leaf, values) else {
        return Ok(groups);
    };
    let range = |group: &usize| bloom_range(file.metadata.row_group(*group).column(leaf));
    let mut fetched = file.fetched.clone();
    fetched
        .fetch(groups.iter().filter_map(range).collect())
        .await?;
    let filter = |group: &usize| Sbbf::from_bytes(&fetched.get(range(group)?)?).ok();
    let may_hold = |filter: Sbbf| values.iter().any(|value| filter.check(value.as_slice()));
    let kept = groups
        .into_iter()
        .filter(|g| filter(g).is_none_or(may_hold));
    Ok(kept.collect())
}

/// The bytes that a writer hashed for `value`, where only those bytes read as that value.
fn as_stored(value: &ScalarValue, ty: &HiveType) -> Option<Vec<u8>> {
    Some(match (value, ty) {
        (ScalarValue::Utf8(Some(text)), HiveType::String) => text.as_bytes().to_vec(),
        (ScalarValue::Utf8(Some(text)), HiveType::Varchar(length))
            if text.chars().count() < *length as usize =>
        {
            text.as_bytes().to_vec()
        }
        (ScalarValue::Int32(Some(number)), HiveType::Int) => number.to_le_bytes().to_vec(),
        (ScalarValue::Int64(Some(number)), HiveType::BigInt) => number.to_le_bytes().to_vec(),
        _ => return None,
    })
}

/// The statistics of some row groups, in the types of the table.
struct Statistics<'a> {
    file: &'a File,
    groups: Vec<&'a RowGroupMetaData>,
    columns: &'a [Column],
}

impl Statistics<'_> {
    fn column(&self, name: &ColumnName) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name.name)
    }

    fn bounds(&self, name: &ColumnName, greatest: bool) -> Option<ArrayRef> {
        let column = self.column(name)?;
        let (leaf, ty) = self.file.flat(column)?;
        let schema = self.file.metadata.file_metadata().schema_descr();
        // Bounds leave out NaN; padding and zones can reorder values; INT96 has no order.
        let unordered = ty.is_floating()
            || matches!(column.ty, HiveType::Char(_))
            || matches!(
                ty,
                DataType::Timestamp(_, Some(_)) | DataType::FixedSizeBinary(_)
            );
        // Old writers compared bytes and unsigned numbers as if they were signed.
        let integer = matches!(
            schema.column(leaf).physical_type(),
            Physical::INT32 | Physical::INT64
        );
        let misordered = |group: &&RowGroupMetaData| {
            let statistics = group.column(leaf).statistics();
            statistics.is_some_and(|s| s.is_min_max_deprecated() && s.min_bytes_opt().is_some())
                && (!integer || ty.is_unsigned_integer())
        };
        if unordered || self.groups.iter().any(misordered) {
            return None;
        }
        let field = Field::new(&column.name, ty, true);
        let converter = StatisticsConverter::from_column_index(leaf, &field, schema).ok()?;
        let groups = self.groups.iter().copied();
        let bounds = match greatest {
            true => converter.row_group_maxes(groups),
            false => converter.row_group_mins(groups),
        };
        conform(&bounds.ok()?, column, self.file.clock).ok()
    }

    fn counts(&self, count: impl Fn(&RowGroupMetaData) -> Option<u64>) -> Option<ArrayRef> {
        let counts: UInt64Array = self.groups.iter().map(|group| count(group)).collect();
        Some(std::sync::Arc::new(counts))
    }
}

impl PruningStatistics for Statistics<'_> {
    fn min_values(&self, column: &ColumnName) -> Option<ArrayRef> {
        self.bounds(column, false)
    }

    fn max_values(&self, column: &ColumnName) -> Option<ArrayRef> {
        self.bounds(column, true)
    }

    fn num_containers(&self) -> usize {
        self.groups.len()
    }

    fn null_counts(&self, column: &ColumnName) -> Option<ArrayRef> {
        let (leaf, _) = self.file.flat(self.column(column)?)?;
        self.counts(|group| group.column(leaf).statistics()?.null_count_opt())
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        self.counts(|group| group.num_rows().try_into().ok())
    }

    fn contained(&self, _: &ColumnName, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
