//! Reads the columns of exports from their headers and footers.
//!
//! No type is guessed from values. Every CSV column is text, so `007` stays `007`.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use datafusion::parquet::arrow::arrow_reader::ArrowReaderMetadata;
use encoding_rs::{Encoding, UTF_8};
use flate2::read::MultiGzDecoder;

use crate::error::{Error, Result};
use crate::types::{Column, HiveType};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The longest header that is read.
const HEADER_BYTES: u64 = 1 << 20;

/// The kind of file that exports are.
#[derive(Debug, Clone, Copy)]
pub enum Layout {
    Parquet,
    Csv {
        separator: u8,
        encoding: &'static Encoding,
    },
}

impl Layout {
    /// The layout of one export. A CSV file's separator is the one that splits its header most.
    pub fn of(path: &Path, encoding: Option<&str>) -> Result<Self> {
        if is_parquet(path)? {
            return Ok(Self::Parquet);
        }
        let label = encoding.unwrap_or(UTF_8.name());
        let known = Encoding::for_label(label.as_bytes()).filter(|it| it.is_ascii_compatible());
        let encoding = known.ok_or_else(|| {
            Error::Usage(format!(
                "lalian reads no `{label}`; try UTF-8, GBK or windows-1252"
            ))
        })?;
        let mut best = (0, SEPARATORS[0]);
        for separator in SEPARATORS {
            let fields = header(path, separator, encoding)?.len();
            if fields > best.0 {
                best = (fields, separator);
            }
        }
        Ok(Self::Csv {
            separator: best.1,
            encoding,
        })
    }

    /// The named columns of one export.
    pub fn columns(self, path: &Path) -> Result<Vec<Column>> {
        let fault = |what: String| Error::Data(format!("{}: {what}", path.display()));
        if is_parquet(path)? != matches!(self, Self::Parquet) {
            return Err(fault(
                "the exports mix CSV and Parquet; keep one kind in the folder".into(),
            ));
        }
        let mut columns = Vec::new();
        if let Self::Csv {
            separator,
            encoding,
        } = self
        {
            let names = header(path, separator, encoding)?;
            let names = sql_names(&names).into_iter();
            columns.extend(names.map(|name| Column::new(name, HiveType::String)));
        } else {
            let file = File::open(path).map_err(Error::io("read", path))?;
            let footer = ArrowReaderMetadata::load(&file, Default::default());
            for field in footer
                .map_err(|error| fault(error.to_string()))?
                .schema()
                .fields()
            {
                let ty = HiveType::from_arrow(field.data_type());
                let ty = ty.map_err(|error| fault(format!("`{}`: {error}", field.name())))?;
                columns.push(Column::new(field.name(), ty));
            }
        }
        for (at, column) in columns.iter().enumerate() {
            if columns[..at].iter().any(|other| other.name == column.name) {
                return Err(fault(format!(
                    "two columns are called `{}`; rename one",
                    column.name
                )));
            }
        }
        Ok(columns)
    }

    /// The columns that can be read from all of `paths`, in the order of the last.
    ///
    /// A Parquet file reads NULL in a column that it lacks, but a CSV file is refused for it.
    pub fn shared_columns(
        self,
        paths: &[PathBuf],
        key: &[String],
        notes: &mut Vec<String>,
    ) -> Result<Vec<Column>> {
        // Each column, with whether it is still kept.
        let mut all: Vec<(Column, bool)> = Vec::new();
        for (age, path) in paths.iter().rev().enumerate() {
            let own = self.columns(path)?;
            let find = |name: &str| own.iter().find(|column| column.name == name);
            if let Some(name) = key.iter().find(|name| find(name).is_none()) {
                return Err(Error::Data(format!(
                    "{} has no column `{name}`, which the newest export has and the key needs",
                    path.display()
                )));
            }
            let is_csv = !matches!(self, Self::Parquet);
            let mut leave_out = |name: &str, lacking: &Path| {
                notes.push(format!(
                    "left out the column `{name}`: {} lacks it",
                    lacking.display()
                ));
            };
            for (column, is_kept) in &mut all {
                match find(&column.name) {
                    Some(older) if column.ty == HiveType::Void => column.ty = older.ty.clone(),
                    None if is_csv && std::mem::take(is_kept) => leave_out(&column.name, path),
                    _ => {}
                }
            }
            for column in own {
                if all.iter().all(|(known, _)| known.name != column.name) {
                    let is_kept = !is_csv || age == 0;
                    if !is_kept {
                        leave_out(&column.name, &paths[paths.len() - 1]);
                    }
                    all.push((column, is_kept));
                }
            }
        }
        let kept = all.into_iter().filter(|(_, is_kept)| *is_kept);
        Ok(kept
            .map(|(column, _)| match column.ty {
                HiveType::Void => Column::new(column.name, HiveType::String),
                _ => column,
            })
            .collect())
    }
}

/// `Customer ID` as `customer_id`.
pub fn snake_case(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    words.join("_").to_lowercase()
}

/// What SQL calls the named fields of a CSV header. The reader finds a column by its letters and
/// digits, so a name keeps its spelling only where those do not tell it from another.
fn sql_names(fields: &[String]) -> Vec<String> {
    let letters = |name: &str| snake_case(name).replace('_', "");
    let all: Vec<_> = fields.iter().map(|field| letters(field)).collect();
    let is_telling =
        |own: &String| !own.is_empty() && all.iter().filter(|it| *it == own).count() == 1;
    let names = fields
        .iter()
        .zip(&all)
        .map(|(field, own)| match is_telling(own) {
            true => snake_case(field),
            false => field.trim().to_owned(),
        });
    names.filter(|name| !name.is_empty()).collect()
}

fn open(path: &Path) -> Result<BufReader<File>> {
    let mut reader = BufReader::new(File::open(path).map_err(Error::io("read", path))?);
    reader.fill_buf().map_err(Error::io("read", path))?;
    Ok(reader)
}

fn is_parquet(path: &Path) -> Result<bool> {
    Ok(open(path)?.buffer().starts_with(b"PAR1"))
}

/// The fields of a CSV file's first line.
fn header(path: &Path, separator: u8, encoding: &'static Encoding) -> Result<Vec<String>> {
    let file = open(path)?;
    let bytes: Box<dyn Read> = match path.extension().is_some_and(|extension| extension == "gz") {
        true => Box::new(MultiGzDecoder::new(file)),
        false => Box::new(file),
    };
    let mut builder = csv::ReaderBuilder::new();
    let mut reader = builder
        .delimiter(separator)
        .from_reader(bytes.take(HEADER_BYTES));
    let fields = reader.byte_headers().map_err(Error::io("read", path))?;
    let decode = |field| encoding.decode_without_bom_handling_and_without_replacement(field);
    let names = fields.iter().map(|field| Some(decode(field)?.into_owned()));
    let names = names.collect::<Option<Vec<_>>>();
    (names.filter(|names| names.iter().all(|name| !name.contains('\0')))).ok_or_else(|| {
        Error::Data(format!(
            "{} is neither Parquet nor CSV in {}; save it as CSV in UTF-8, \
             or name its encoding, as in --encoding GBK",
            path.display(),
            encoding.name()
        ))
    })
}
