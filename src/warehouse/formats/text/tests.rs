//! The readers at every boundary of a piece, a block and a fetch.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::object_store::memory::InMemory;
use datafusion::object_store::path::Path;
use datafusion::object_store::{ObjectStoreExt, PutPayload};
use futures::TryStreamExt;
use futures::executor::block_on;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::lines::LONGEST_LINE;
use crate::error::Result;
use crate::types::text::Printer;
use crate::types::{Column, HiveType, TableName};
use crate::warehouse::formats::{Piece, ReadRequest};
use crate::warehouse::{Storage, Table};

pub(super) type Rows = Vec<Vec<Option<String>>>;

pub(super) const CSV: Option<&str> = Some("org.apache.hadoop.hive.serde2.OpenCSVSerde");
pub(super) const JSON: Option<&str> = Some("org.apache.hive.hcatalog.data.JsonSerDe");

/// A table with the columns `c0`, `c1` and so on, separated by commas.
pub(super) fn table(
    serde: Option<&str>,
    types: &[HiveType],
    properties: &[(&str, &str)],
) -> Arc<Table> {
    let properties = [("field.delim", ",")].iter().chain(properties);
    let storage = Storage {
        serde: serde.map(str::to_owned),
        serde_properties: properties
            .map(|&(key, value)| (key.into(), value.into()))
            .collect(),
        ..Storage::default()
    };
    let column = |(at, ty): (usize, &HiveType)| Column {
        name: format!("c{at}"),
        ty: ty.clone(),
        comment: None,
    };
    let columns = types.iter().enumerate().map(column).collect();
    Arc::new(Table::new(TableName::new("default", "t"), columns, storage).unwrap())
}

/// One file, and how to read it.
#[derive(Clone)]
pub(super) struct Sample {
    pub table: Arc<Table>,
    pub name: &'static str,
    pub bytes: Bytes,
    pub strict: bool,
    pub own: bool,
    pub batch_rows: usize,
}

impl Sample {
    pub fn new(table: &Arc<Table>, bytes: impl Into<Bytes>) -> Self {
        Self {
            table: Arc::clone(table),
            name: "file",
            bytes: bytes.into(),
            strict: true,
            own: false,
            batch_rows: 8192,
        }
    }

    pub fn batches(&self, range: Range<usize>) -> Result<Vec<RecordBatch>> {
        let (store, path) = (Arc::new(InMemory::new()), Path::from(self.name));
        block_on(store.put(&path, PutPayload::from_bytes(self.bytes.clone())))?;
        let piece = Piece {
            store,
            path,
            shown: self.name.into(),
            size: self.bytes.len() as u64,
            own: self.own,
            range: range.start as u64..range.end as u64,
        };
        let request = ReadRequest {
            table: Arc::clone(&self.table),
            projection: (0..self.table.columns.len()).collect(),
            schema: self.table.data_schema(),
            predicate: None,
            strict: self.strict,
            zone: crate::types::Zone::UTC,
            batch_rows: self.batch_rows,
        };
        block_on(
            self.table
                .format
                .read(piece, Arc::new(request))
                .try_collect(),
        )
    }

    /// The rows of the pieces that end at `cuts` and at the end of the file.
    pub fn cut_at(&self, cuts: &[usize]) -> Result<Rows, String> {
        let (mut rows, mut start) = (Rows::new(), 0);
        for &end in cuts.iter().chain([&self.bytes.len()]) {
            if start == end {
                continue;
            }
            for batch in self
                .batches(start..end)
                .map_err(|error| error.to_string())?
            {
                let printers: Vec<_> = batch
                    .columns()
                    .iter()
                    .map(|array| Printer::new(array).unwrap())
                    .collect();
                let row = |row| printers.iter().map(|printer| printer.text(row)).collect();
                rows.extend((0..batch.num_rows()).map(row));
            }
            start = end;
        }
        Ok(rows)
    }

    pub fn rows(&self) -> Result<Rows, String> {
        self.cut_at(&[])
    }
}

fn strings(serde: Option<&str>, properties: &[(&str, &str)]) -> Arc<Table> {
    table(serde, &[HiveType::String, HiveType::String], properties)
}

fn pair(first: &str, second: &str) -> Vec<Option<String>> {
    vec![Some(first.into()), Some(second.into())]
}

#[test]
fn any_cut_gives_the_rows_of_a_plain_split() {
    let mut random = StdRng::seed_from_u64(1);
    let words = [
        "a",
        "云",
        ",",
        ",",
        "\n",
        "\r\n",
        "\r",
        "\\N",
        "0123456789012345678901234567890",
    ];
    for _ in 0..300 {
        let length = random.random_range(1..40);
        let text: String = (0..length)
            .map(|_| words[random.random_range(0..words.len())])
            .collect();
        let row = |line: &str| {
            let field = |at| line.split(',').nth(at).filter(|&field| field != "\\N");
            vec![field(0).map(str::to_owned), field(1).map(str::to_owned)]
        };
        let expected: Rows = text
            .replace("\r\n", "\n")
            .replace('\r', "\n")
            .lines()
            .map(row)
            .collect();
        let mut cuts = [0; 3].map(|_| random.random_range(0..=text.len()));
        cuts.sort_unstable();
        let batch_rows = random.random_range(1..8);
        let sample = Sample {
            strict: false,
            batch_rows,
            ..Sample::new(&strings(None, &[]), text.clone())
        };
        assert_eq!(
            sample.cut_at(&cuts).unwrap(),
            expected,
            "{text:?} at {cuts:?}"
        );
    }
}

#[test]
fn a_later_piece_knows_the_file_s_width_and_its_own_lines() {
    let text = "C0,C1\r\n\r\na,b\r\nc,d\r\ne,f,g\r\nh,i,j\r\n";
    for cut in 0..text.len() {
        let error = Sample::new(&strings(None, &[]), text)
            .cut_at(&[cut])
            .unwrap_err();
        assert!(
            error.starts_with("file, line 5: 'e,f,g' has 3 fields"),
            "{cut}: {error}"
        );
    }
}

#[test]
fn quoted_line_breaks_cross_blocks_and_count_as_lines() {
    let long = "line\r\n".repeat(30);
    let text = format!("a,\"{long}\"\"\"\r\nb,c\r\n");
    let sample = |text: String| Sample {
        batch_rows: 1,
        ..Sample::new(&strings(CSV, &[]), text)
    };
    assert_eq!(
        sample(text.clone()).rows().unwrap(),
        [pair("a", &format!("{long}\"")), pair("b", "c")]
    );
    let error = sample(format!("{text}d,\"{long}")).rows().unwrap_err();
    assert!(
        error.starts_with("file, line 33: a quote in this row is never closed"),
        "{error}"
    );
}

#[test]
fn a_footer_is_held_back_across_fetches() {
    let line = format!("{},b\r\n", "a".repeat(995));
    let table = strings(
        None,
        &[
            ("skip.header.line.count", "3"),
            ("skip.footer.line.count", "300"),
        ],
    );
    let rows = Sample::new(&table, line.repeat(4400)).rows().unwrap();
    assert_eq!(rows.len(), 4400 - 303);
}

#[test]
fn packed_files_are_read_across_fetches_and_members() {
    let line = format!("{},b\n", "a".repeat(997));
    let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    member.write_all(line.repeat(1500).as_bytes()).unwrap();
    let bytes = member.finish().unwrap().repeat(3);
    let sample = |bytes: &[u8]| Sample {
        name: "file.gz",
        ..Sample::new(&strings(None, &[]), bytes.to_vec())
    };
    assert_eq!(sample(&bytes).rows().unwrap().len(), 4500);
    assert!(
        sample(&bytes[..100_000])
            .rows()
            .unwrap_err()
            .contains("cut short")
    );
}

#[test]
fn every_truncation_of_a_packed_file_is_an_error() {
    let text = b"a,b\nc,d\n";
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    let mut deflate = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    for packer in [&mut gzip as &mut dyn Write, &mut deflate, &mut bzip2] {
        packer.write_all(text).unwrap();
    }
    for (name, bytes) in [
        ("f.gz", gzip.finish()),
        ("f.deflate", deflate.finish()),
        ("f.bz2", bzip2.finish()),
    ] {
        let bytes = bytes.unwrap();
        let read = |end: usize| {
            Sample {
                name,
                ..Sample::new(&strings(None, &[]), bytes[..end].to_vec())
            }
            .rows()
        };
        assert_eq!(read(bytes.len()).unwrap(), [pair("a", "b"), pair("c", "d")]);
        assert_eq!(
            (1..bytes.len()).find(|&end| read(end).is_ok()),
            None,
            "{name}"
        );
    }
}

#[test]
fn an_endless_line_is_refused() {
    let bytes = [b"a,b\n".as_slice(), &vec![b'x'; LONGEST_LINE + (1 << 20)]].concat();
    let error = Sample::new(&strings(None, &[]), bytes).rows().unwrap_err();
    assert!(
        error.starts_with("file, line 2: the line is longer than 64 MiB"),
        "{error}"
    );
}
