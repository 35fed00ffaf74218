//! Copies a file with some columns replaced, without decoding the others.

use std::ops::Range;
use std::os::unix::fs::FileExt;

use datafusion::arrow::array::ArrayRef;
use datafusion::parquet::file::metadata::ParquetMetaDataReader;

use super::file::{bloom_range, byte_range};
use super::write::{CREATED_BY, Writer};
use crate::error::{Error, Result};
use crate::warehouse::formats::columnar::GroupWriter;
use crate::warehouse::{DataFile, Format, Stage, Table, listing};

/// Stages a copy of `file` in which each of `replaced`, a position in `table.columns`, has the
/// given values, one for each row. The copy has no note.
///
/// `None` unless lalian wrote `file` as Parquet with the columns that `table` has now.
pub fn patch(
    file: &DataFile,
    table: &Table,
    replaced: &[(usize, ArrayRef)],
    stage: &Stage,
) -> Result<Option<DataFile>> {
    if table.format != Format::Parquet {
        return Ok(None);
    }
    let path = file.place();
    let source = listing::open(&path)?;
    let metadata = ParquetMetaDataReader::new().parse_and_finish(&source);
    let metadata =
        metadata.map_err(|e| Error::Data(format!("cannot read {}: {e}", path.display())))?;
    let footer = metadata.file_metadata();
    let schema = super::schema::of_table(table)?;
    let ours = footer
        .created_by()
        .is_some_and(|by| by.starts_with(CREATED_BY));
    if !ours || footer.schema().get_fields() != schema.root_schema().get_fields() {
        return Ok(None);
    }
    let rows = footer.num_rows() as usize;
    if let Some((_, values)) = replaced.iter().find(|(_, values)| values.len() != rows) {
        let (path, given) = (path.display(), values.len());
        return Err(Error::Data(format!(
            "{path} has {rows} rows, not the {given} expected"
        )));
    }

    let staged = stage.create_file(table.format.extension())?;
    let mut writer = Writer::of_table(table, staged.clone())?;
    let read = |range: Range<u64>, bytes: &mut Vec<u8>| {
        bytes.resize((range.end - range.start) as usize, 0);
        source
            .read_exact_at(bytes, range.start)
            .map_err(Error::io("read", &path))
    };
    let (mut pages, mut filter) = (Vec::new(), Vec::new());
    let mut first_row = 0;
    for group in metadata.row_groups() {
        let rows = group.num_rows() as usize;
        for (leaf, chunk) in group.columns().iter().enumerate() {
            let column = schema.get_column_root_idx(leaf);
            match replaced.iter().find(|(position, _)| *position == column) {
                Some(_) if leaf > 0 && schema.get_column_root_idx(leaf - 1) == column => {}
                Some((_, values)) => writer.encode_column(&[values.slice(first_row, rows)])?,
                None => {
                    read(byte_range(chunk), &mut pages)?;
                    read(bloom_range(chunk).unwrap_or_default(), &mut filter)?;
                    writer.copy_leaf(chunk, &pages, &filter)?;
                }
            }
        }
        writer.end_group(rows)?;
        first_row += rows;
    }
    writer.finish()?;
    staged.finish(rows as u64, None).map(Some)
}
