//! A seeded mutation fuzzer for the text readers and writers.
//!
//! It runs a fixed number of rounds, or for `LALIAN_FUZZ_SECONDS` if that is set. Whatever the
//! bytes, a read ends without a panic, its outcome does not depend on where pieces and blocks are
//! cut, and rows that can be written read back the same.

use std::io::{Read, Seek, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::is_splittable;
use super::tests::{CSV, JSON, Sample, table};
use crate::types::{Column, HiveType};
use crate::warehouse::{Format, Table};

const ROUNDS: u64 = 5000;

const WORDS: &[&[u8]] = &[
    b",",
    b"\n",
    b"\r",
    b"\r\n",
    b"\"",
    b"\"\"",
    b"\\",
    b"\\N",
    b"\x02",
    b"\x03",
    b"\x04",
    b"\0",
    b"\xff",
    b"\xe4\xba\x91",
    b"\xef\xbb\xbf",
    b"null",
    b"c0,c1\n",
    b"-",
    b".",
    b"e",
    b" ",
    b"{",
    b"}",
    b"[",
    b"]",
    b":",
    b"\\ud800",
    b"99999999999999999999",
    b"e999999999",
    b"NaN",
    b"=",
];

/// Tables, each with a file that it reads.
fn seeds() -> Vec<(Arc<Table>, &'static str)> {
    use HiveType as T;
    let list = |item| T::Array(Box::new(item));
    let texts = [T::String, T::String, T::Varchar(4)];
    let scalars = [
        T::Int,
        T::Double,
        T::Decimal(6, 2),
        T::Date,
        T::Timestamp,
        T::Boolean,
        T::Char(3),
        T::Binary,
    ];
    let nested = [
        T::BigInt,
        list(list(T::String)),
        T::Map(Box::new(T::Int), Box::new(T::Float)),
        T::Struct(vec![("x".into(), T::TinyInt), ("y".into(), list(T::Date))]),
    ];
    let plain = "c0,c1,c2\na,云杉,\\N\r\n\nb\\,c,d,e\nf,,g";
    let quoted = "c0,c1,c2\r\n\"a,b\",\"x\"\"y\",\"two\nlines\"\r\n,,\r\nc,\"\\\"\",\r\n";
    let header = ("skip.header.line.count", "2");
    vec![
        (table(None, &texts, &[]), "a,b,c\n云,\\N,\nd,e,f\n"),
        (
            table(None, &texts, &[("escape.delim", "\\"), header]),
            plain,
        ),
        (
            table(
                None,
                &texts,
                &[("serialization.last.column.takes.rest", "true")],
            ),
            "a,b,c,d\ne,f,g\n",
        ),
        (
            table(
                None,
                &texts,
                &[
                    ("serialization.encoding", "GBK"),
                    ("skip.footer.line.count", "2"),
                ],
            ),
            plain,
        ),
        (
            table(None, &scalars, &[("timestamp.formats", "yyyyMMddHHmm")]),
            "1,1.5e3,12.345,2024-02-29,2024-02-29 23:59:59.5,true,ab,YWJj\n-7,NaN,,null,202401020304,FALSE,云,\\N\n",
        ),
        (
            table(None, &nested, &[("escape.delim", "\\")]),
            "1,a\x03b\x02\\\x03,1\x032.5\x022\x03\\N,3\x022024-01-01\x032024-01-02\n2,,,\\N\n",
        ),
        (table(CSV, &texts, &[]), quoted),
        (table(CSV, &texts, &[("lalian.header", "true")]), quoted),
        (
            table(JSON, &nested, &[]),
            "{\"c0\":1,\"C1\":[[\"a\\n\",null],[]],\"c2\":{\"1\":2.5},\"c3\":{\"x\":3,\"y\":[\"2024-01-01\"]}}\n{\"z\":{}}\n",
        ),
        (
            table(JSON, &scalars, &[]),
            "{\"c0\":\"1\",\"c1\":1e3,\"c2\":1.5,\"c5\":true,\"c6\":\"\\u4e91\"}\n",
        ),
    ]
}

fn mutate(bytes: &mut Vec<u8>, random: &mut StdRng) {
    let start = random.random_range(0..=bytes.len());
    let end = bytes.len().min(start + random.random_range(0..12));
    let (replaced, with) = match random.random_range(0..6) {
        0 => (start..end, Vec::new()),
        1 => (start..bytes.len().min(start + 1), vec![random.random()]),
        2 => (
            start..start,
            bytes[start..end].repeat(random.random_range(1..12)),
        ),
        3 => (0..0, bytes[start..].to_vec()),
        _ => (start..start, WORDS.choose(random).unwrap().to_vec()),
    };
    bytes.splice(replaced, with);
}

fn packed(bytes: &[u8], random: &mut StdRng) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).unwrap();
    let mut bytes = packer.finish().unwrap();
    if random.random() {
        mutate(&mut bytes, random);
    }
    bytes
}

/// The file that a strict write makes of the sample's rows, unless it refuses one of them.
fn rewritten(sample: &Sample) -> Option<Sample> {
    let mut file = tempfile::tempfile().unwrap();
    let sink = Box::new(file.try_clone().unwrap());
    let mut encoder = sample
        .table
        .format
        .encoder(&sample.table, true, sink)
        .unwrap();
    for batch in sample.batches(0..sample.bytes.len()).unwrap() {
        encoder.write(&batch).ok()?;
    }
    encoder.finish().ok()?;
    let mut bytes = Vec::new();
    file.rewind().unwrap();
    file.read_to_end(&mut bytes).unwrap();
    Some(Sample {
        own: true,
        ..Sample::new(&sample.table, bytes)
    })
}

fn round(seed: u64, seeds: &[(Arc<Table>, &str)]) {
    let random = &mut StdRng::seed_from_u64(seed);
    let (table, text) = seeds.choose(random).unwrap();
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..random.random_range(0..6) {
        mutate(&mut bytes, random);
    }
    let (name, bytes) = match random.random_ratio(1, 20) {
        true => ("file.gz", packed(&bytes, random)),
        false => ("file", bytes),
    };
    let sample = Sample {
        name,
        strict: random.random(),
        ..Sample::new(table, bytes)
    };
    let whole = sample.rows().ok();
    let case = || format!("seed {seed}, strict {}, {:?}", sample.strict, sample.bytes);

    let mut cuts = Vec::new();
    if is_splittable(&table.format, name) {
        cuts.extend([0; 2].map(|_| random.random_range(0..=sample.bytes.len())));
        cuts.sort_unstable();
    }
    let in_parts = Sample {
        batch_rows: 1,
        ..sample.clone()
    }
    .cut_at(&cuts)
    .ok();
    assert_eq!(in_parts, whole, "cut at {cuts:?}: {}", case());

    let Some(rows) = whole.filter(|rows| !rows.is_empty()) else {
        return;
    };
    let Some(again) = rewritten(&sample) else {
        return;
    };
    let case = || format!("written as {:?}: {}", again.bytes, case());
    let is_nested = |column: &Column| column.ty.to_arrow().is_nested();
    match table.format {
        // CSV cannot hold NULL, and delimited text spells `[null]` as it spells NULL.
        Format::OpenCsv(_) if rows.iter().flatten().any(Option::is_none) => {
            assert_eq!(
                again.rows().map(|rows| rows.len()),
                Ok(rows.len()),
                "{}",
                case()
            );
        }
        Format::Text(_) if table.columns.iter().any(is_nested) => {
            assert_eq!(rewritten(&again).unwrap().bytes, again.bytes, "{}", case());
        }
        _ => assert_eq!(again.rows(), Ok(rows), "{}", case()),
    }
}

#[test]
fn fuzz_text_readers() {
    let seeds = seeds();
    let seconds = std::env::var("LALIAN_FUZZ_SECONDS")
        .ok()
        .map(|text| text.parse().unwrap());
    let deadline = seconds.map(|seconds| Instant::now() + Duration::from_secs(seconds));
    let goes_on =
        |seed: &u64| deadline.map_or(*seed < ROUNDS, |deadline| Instant::now() < deadline);
    let rounds = (0..)
        .take_while(goes_on)
        .map(|seed| round(seed, &seeds))
        .count();
    println!("{rounds} rounds");
}
