//! Rows through a router that has little memory.

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, Int32Array};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::Int32Type;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use datafusion::physical_plan::memory::MemoryStream;
use tempfile::TempDir;

use super::*;
use crate::types::{Column, HiveType, TableName};
use crate::warehouse::{DataFile, Storage};

fn numbers(batch: &RecordBatch) -> &[i32] {
    batch.column(0).as_primitive::<Int32Type>().values()
}

/// Even numbers go to group 0 and odd ones to group 1; a note is the sum of its file.
struct Parity;

impl Layout for Parity {
    fn split(&self, batch: &RecordBatch) -> Result<Vec<(u32, RecordBatch)>> {
        assert_eq!(batch.column(1).as_string::<i32>().value(0), "x");
        let group = |parity: u32| {
            let kept = numbers(batch).iter().map(|n| *n as u32 % 2 == parity);
            let kept = BooleanArray::from(kept.collect::<Vec<_>>());
            Ok((parity, filter_record_batch(batch, &kept)?))
        };
        (0..2).map(group).collect()
    }

    fn noter(&self) -> Box<dyn Noter> {
        Box::new(0_i64)
    }
}

impl Noter for i64 {
    fn see(&mut self, batch: &RecordBatch) -> Result<()> {
        *self += numbers(batch).iter().map(|&n| i64::from(n)).sum::<i64>();
        Ok(())
    }

    fn finish(self: Box<Self>) -> Value {
        (*self).into()
    }
}

fn destination(directory: &TempDir, layout: Option<Arc<dyn Layout>>) -> Arc<Destination> {
    let columns = vec![Column::new("n", HiveType::Int)];
    let (name, storage) = (
        TableName::new("default", "t"),
        Storage::stored_as("parquet"),
    );
    let mut table = Table::new(name, columns, storage).unwrap();
    table.partition_columns = vec![
        Column::new("kind", HiveType::String),
        Column::new("part", HiveType::Int),
    ];
    Arc::new(Destination {
        stage: Stage::create(directory.path(), 1).unwrap(),
        table: Arc::new(table),
        fixed: PartitionSpec::new([("kind".into(), Some("x".into()))]),
        layout,
        strict: true,
        encoders: Arc::new(Semaphore::new(2)),
        budget: 160 << 10,
    })
}

/// Routes the numbers below `rows`, each to the partition that `part` gives.
async fn route(
    to: &Arc<Destination>,
    rows: i32,
    part: fn(i32) -> i32,
) -> Vec<(router::Key, Vec<DataFile>)> {
    let column = |f: fn(i32) -> i32| -> ArrayRef {
        Arc::new(Int32Array::from_iter_values((0..rows).map(f)))
    };
    let batch = RecordBatch::try_from_iter([("n", column(|n| n)), ("part", column(part))]).unwrap();
    let stream = MemoryStream::try_new(vec![batch.clone()], batch.schema(), None).unwrap();
    let mut files = Vec::new();
    for (key, mut outlet) in Router::new(to.clone()).run(Box::pin(stream)).await.unwrap() {
        outlet.flush(to, true).await.unwrap();
        files.push((key, outlet.into_files().await.unwrap()));
    }
    files
}

#[tokio::test]
async fn rows_keep_their_order_in_one_file_for_each_partition_and_group() {
    // Stretches of long runs and of rows in no order take turns.
    let part = |n: i32| {
        if n / 10_000 % 2 == 0 {
            n / 3000 % 7
        } else {
            n % 7
        }
    };
    let directory = TempDir::new().unwrap();
    let to = destination(&directory, Some(Arc::new(Parity)));
    let routed = route(&to, 60_000, part).await;
    assert_eq!(routed.len(), 7 * 2);
    for ((spec, parity), files) in routed {
        let wanted: i32 = spec.get("part").unwrap().parse().unwrap();
        let belongs = |n: &i32| part(*n) == wanted && *n as u32 % 2 == parity;
        let expected: Vec<i32> = (0..60_000).filter(belongs).collect();
        assert_eq!(files.len(), 1);
        let file = std::fs::File::open(files[0].place()).unwrap();
        let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
        assert!(
            reader.metadata().num_row_groups() > 1,
            "the budget was not kept"
        );
        let found = reader
            .build()
            .unwrap()
            .flat_map(|b| numbers(&b.unwrap()).to_vec());
        assert_eq!(found.collect::<Vec<_>>(), expected);
        let sum: i64 = expected.iter().map(|&n| i64::from(n)).sum();
        assert_eq!(files[0].note.as_deref(), Some(&sum.into()));
    }
}

#[tokio::test]
async fn a_new_file_starts_after_a_million_rows() {
    let directory = TempDir::new().unwrap();
    let to = destination(&directory, None);
    let routed = route(&to, 1_200_000, |_| 0).await;
    let rows: Vec<u64> = routed[0].1.iter().map(|file| file.rows.unwrap()).collect();
    assert!(
        matches!(rows[..], [first @ 1_000_000..1_130_000, second] if first + second == 1_200_000)
    );
}
