//! Seeded rows through both writers and readers, and through Arrow's own Parquet reader.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Int64Array, ListArray, MapArray, RecordBatch,
    StringArray, StructArray,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{cast, concat_batches, filter_record_batch};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ToDFSchema;
use datafusion::common::cast::as_boolean_array;
use datafusion::object_store::local::LocalFileSystem;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::prelude::{SessionContext, col, lit};
use futures::TryStreamExt;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;

use crate::error::Result;
use crate::types::{Column, HiveType, TableName};
use crate::warehouse::formats::parquet::{BLOOM_FILTER_COLUMNS, patch};
use crate::warehouse::formats::{Piece, ReadRequest};
use crate::warehouse::write::FileWriter;
use crate::warehouse::{DataFile, Stage, Storage, Table};

fn table(format: &str, columns: &[(&str, HiveType)], properties: &[(&str, &str)]) -> Table {
    let columns = columns
        .iter()
        .map(|(name, ty)| Column::new(name, ty.clone()));
    let (name, storage) = (TableName::new("default", "t"), Storage::stored_as(format));
    let mut table = Table::new(name, columns.collect(), storage).unwrap();
    table.properties = (properties.iter().map(|&(k, v)| (k.into(), v.into()))).collect();
    table
}

/// Values of `ty`, of which each is NULL with the chance `nulls`.
fn values(rng: &mut StdRng, ty: &HiveType, rows: usize, nulls: f64) -> ArrayRef {
    let valid: NullBuffer = (0..rows).map(|_| !rng.random_bool(nulls)).collect();
    let offsets = OffsetBuffer::<i32>::from_lengths((0..rows).map(|_| rng.random_range(0..4)));
    let items = offsets[rows] as usize;
    let spread = [2, 40, 1 << 40][rng.random_range(0..3)];
    let mut number = 0;
    let numbers = (0..rows).map(|row| {
        if row % 500 > 100 {
            number = rng.random_range(-spread..spread);
        }
        number
    });
    let numbers = Int64Array::new(numbers.collect(), Some(valid.clone()));
    let mapped = |f: fn(i64) -> i64| -> Int64Array { numbers.unary(f) };
    let text = |n: i64| format!("{n:x}").repeat((n % 4).unsigned_abs() as usize);
    match (ty, ty.to_arrow()) {
        (HiveType::Array(item), DataType::List(field)) => {
            let items = values(rng, item, items, nulls);
            Arc::new(ListArray::new(field, offsets, items, Some(valid)))
        }
        (HiveType::Map(key, value), DataType::Map(field, _)) => {
            let DataType::Struct(pair) = field.data_type().clone() else {
                unreachable!()
            };
            let columns = vec![
                values(rng, key, items, 0.0),
                values(rng, value, items, nulls),
            ];
            let entries = StructArray::new(pair, columns, None);
            Arc::new(MapArray::new(field, offsets, entries, Some(valid), false))
        }
        (HiveType::Struct(members), DataType::Struct(fields)) => {
            let members = members.iter().map(|(_, ty)| values(rng, ty, rows, nulls));
            Arc::new(StructArray::new(fields, members.collect(), Some(valid)))
        }
        (HiveType::String, _) => {
            Arc::new(numbers.iter().map(|n| n.map(text)).collect::<StringArray>())
        }
        (HiveType::Binary, _) => Arc::new(
            numbers
                .iter()
                .map(|n| n.map(i64::to_le_bytes))
                .collect::<BinaryArray>(),
        ),
        (HiveType::Boolean, _) => Arc::new(
            numbers
                .iter()
                .map(|n| n.map(|n| n > 0))
                .collect::<BooleanArray>(),
        ),
        (HiveType::Date, ty) => cast(&mapped(|n| n % 100_000), &ty).unwrap(),
        (HiveType::Timestamp, ty) => cast(&mapped(|n| n * 9_001 - 1_500_000_000), &ty).unwrap(),
        (_, ty) => cast(&numbers, &ty).unwrap(),
    }
}

fn rows(rng: &mut StdRng, table: &Table, rows: usize) -> RecordBatch {
    let columns = table.columns.iter().map(|column| {
        let nulls = [0.0, 0.0, 0.3, 1.0][rng.random_range(0..4)];
        values(rng, &column.ty, rows, nulls)
    });
    RecordBatch::try_new(table.data_schema(), columns.collect()).unwrap()
}

struct Files {
    stage: Stage,
    _directory: TempDir,
}

impl Files {
    fn new() -> Self {
        let directory = TempDir::new().unwrap();
        Self {
            stage: Stage::create(directory.path(), 1).unwrap(),
            _directory: directory,
        }
    }

    /// Writes each of `groups` as a row group, in two slices.
    fn write(&self, table: &Table, groups: &[RecordBatch]) -> DataFile {
        let mut writer = FileWriter::create(&self.stage, table, true, None).unwrap();
        for group in groups {
            let cut = group.num_rows() / 3;
            writer.write(&group.slice(0, cut)).unwrap();
            writer
                .write(&group.slice(cut, group.num_rows() - cut))
                .unwrap();
            writer.rest().unwrap();
        }
        writer.close().unwrap()
    }
}

/// Reads `file` in two pieces.
async fn read(
    table: &Table,
    file: &DataFile,
    predicate: Option<Arc<dyn PhysicalExpr>>,
) -> Result<RecordBatch> {
    let request = Arc::new(ReadRequest {
        table: Arc::new(table.clone()),
        projection: (0..table.columns.len()).collect(),
        schema: table.data_schema(),
        predicate,
        strict: true,
        zone: crate::types::Zone::UTC,
        batch_rows: 700,
    });
    let mut batches = Vec::new();
    for range in [0..file.size / 2, file.size / 2..file.size] {
        let piece = Piece {
            store: Arc::new(LocalFileSystem::new()),
            path: file.path.clone(),
            shown: file.name.clone(),
            size: file.size,
            range,
            own: true,
        };
        batches.extend(
            table
                .format
                .read(piece, request.clone())
                .try_collect::<Vec<_>>()
                .await?,
        );
    }
    Ok(concat_batches(&table.data_schema(), &batches)?)
}

fn every_type() -> Vec<(&'static str, HiveType)> {
    use HiveType::*;
    let pair = Struct(vec![
        ("at".into(), Timestamp),
        ("tags".into(), Array(String.into())),
    ]);
    vec![
        ("a", Boolean),
        ("b", TinyInt),
        ("c", SmallInt),
        ("d", Int),
        ("e", BigInt),
        ("f", Float),
        ("g", Double),
        ("h", Decimal(4, 2)),
        ("i", Decimal(38, 20)),
        ("j", String),
        ("k", Binary),
        ("l", Date),
        ("m", Timestamp),
        ("n", Array(Array(Int.into()).into())),
        ("o", Map(String.into(), pair.clone().into())),
        ("p", pair),
    ]
}

#[tokio::test]
async fn every_type_comes_back_in_every_format_and_compression() {
    let (files, mut rng) = (Files::new(), StdRng::seed_from_u64(1));
    let parquet =
        ["SNAPPY", "UNCOMPRESSED", "GZIP", "ZSTD"].map(|c| ("parquet", "parquet.compression", c));
    let orc = ["ZLIB", "SNAPPY", "NONE"].map(|codec| ("orc", "orc.compress", codec));
    for (format, property, codec) in parquet.into_iter().chain(orc) {
        let table = table(format, &every_type(), &[(property, codec)]);
        let groups = [1500, 1, 0, 9, 300].map(|count| rows(&mut rng, &table, count));
        let read = read(&table, &files.write(&table, &groups), None)
            .await
            .unwrap();
        let written = concat_batches(&table.data_schema(), &groups).unwrap();
        for (column, (name, _)) in every_type().iter().enumerate() {
            assert!(
                read.column(column) == written.column(column),
                "{format} {codec} {name}"
            );
        }
    }
}

#[test]
fn arrow_reads_text_of_many_pages() {
    let (files, mut rng) = (Files::new(), StdRng::seed_from_u64(2));
    let columns = ["a", "b", "c", "d", "e", "f"].map(|name| (name, HiveType::String));
    let table = table("parquet", &columns, &[]);
    let mut arrays = rows(&mut rng, &table, 30_000).columns().to_vec();
    let keys = (0..30_000).map(|_| format!("{:032x}", rng.random::<u128>()));
    arrays[0] = Arc::new(StringArray::from_iter_values(keys));
    let written = RecordBatch::try_new(table.data_schema(), arrays).unwrap();
    let file = files.write(&table, std::slice::from_ref(&written));
    let file = std::fs::File::open(file.place()).unwrap();
    let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    let read = reader
        .with_batch_size(30_000)
        .build()
        .unwrap()
        .next()
        .unwrap();
    assert!(read.unwrap().columns() == written.columns());
}

#[tokio::test]
async fn a_predicate_keeps_the_rows_that_a_plain_filter_keeps() {
    let (files, mut rng) = (Files::new(), StdRng::seed_from_u64(3));
    let columns = [
        ("s", HiveType::String),
        ("t", HiveType::String),
        ("n", HiveType::BigInt),
    ];
    let table = table("parquet", &columns, &[(BLOOM_FILTER_COLUMNS, "s, N")]);
    let groups: Vec<_> = (0..24).map(|_| rows(&mut rng, &table, 300)).collect();
    let file = files.write(&table, &groups);
    let all = concat_batches(&table.data_schema(), &groups).unwrap();
    let schema = table.data_schema().to_dfschema().unwrap();
    let context = SessionContext::new();
    for _ in 0..8 {
        let row = rng.random_range(0..all.num_rows());
        let value =
            |c| lit(datafusion::common::ScalarValue::try_from_array(all.column(c), row).unwrap());
        for condition in [
            col("s").eq(value(0)),
            col("n").in_list(vec![value(2), lit(-7_i64)], false),
            col("s")
                .lt_eq(value(0))
                .and(col("t").gt(value(1)).or(col("t").is_null())),
            col("s").not_eq(col("t")).and(col("n").gt_eq(value(2))),
            col("s").is_null().and(col("n").is_not_null()),
        ] {
            let predicate = context
                .create_physical_expr(condition.clone(), &schema)
                .unwrap();
            let met = predicate
                .evaluate(&all)
                .unwrap()
                .into_array(all.num_rows())
                .unwrap();
            let expected = filter_record_batch(&all, as_boolean_array(&met).unwrap()).unwrap();
            let read = read(&table, &file, Some(predicate)).await.unwrap();
            assert!(read == expected, "{condition}");
        }
    }
}

#[tokio::test]
async fn a_patch_replaces_columns_and_keeps_the_rest_with_their_bloom_filters() {
    let (files, mut rng) = (Files::new(), StdRng::seed_from_u64(4));
    let table = table("parquet", &every_type(), &[(BLOOM_FILTER_COLUMNS, "j")]);
    let groups = [400, 200].map(|count| rows(&mut rng, &table, count));
    let file = files.write(&table, &groups);
    let replaced = [3, 14].map(|c| (c, values(&mut rng, &table.columns[c].ty, 600, 0.1)));
    let patched = patch(&file, &table, &replaced, &files.stage)
        .unwrap()
        .unwrap();

    let mut expected = concat_batches(&table.data_schema(), &groups)
        .unwrap()
        .columns()
        .to_vec();
    replaced
        .iter()
        .for_each(|(c, values)| expected[*c] = values.clone());
    assert!(read(&table, &patched, None).await.unwrap().columns() == expected);
    let source = std::fs::File::open(patched.place()).unwrap();
    let reader = ParquetRecordBatchReaderBuilder::try_new(source).unwrap();
    let filter = reader
        .get_row_group_column_bloom_filter(1, 9)
        .unwrap()
        .unwrap();
    let text: &StringArray = groups[1].column(9).as_any().downcast_ref().unwrap();
    assert!(text.iter().flatten().all(|value| filter.check(value)));

    let mut wider = table.clone();
    wider.columns.push(Column::new("added", HiveType::Int));
    assert!(
        patch(&file, &wider, &replaced, &files.stage)
            .unwrap()
            .is_none()
    );
}

#[tokio::test]
async fn a_file_that_is_cut_short_is_an_error_that_names_it() {
    let (files, mut rng) = (Files::new(), StdRng::seed_from_u64(5));
    for format in ["parquet", "orc"] {
        let table = table(format, &every_type(), &[]);
        let whole = files.write(&table, &[rows(&mut rng, &table, 50)]);
        for size in [1, 7, whole.size / 2, whole.size - 1] {
            let file = DataFile {
                size,
                ..whole.clone()
            };
            let error = read(&table, &file, None).await.unwrap_err().to_string();
            assert!(error.contains(&file.name), "{error}");
        }
    }
}
