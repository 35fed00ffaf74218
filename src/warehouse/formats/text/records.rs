//! Where the fields of a block's rows lie, and which of those rows are data.
//!
//! In a strict read every row of a file has as many fields as its first.

use super::header::Names;
use super::lines::line_at;
use super::{Fault, excerpt, spelt};
use crate::warehouse::formats::{Piece, ReadRequest};

/// What people separate fields with.
const USUAL_SEPARATORS: [char; 6] = ['\t', ',', '\x01', '|', ';', '，'];

const LATE_HEADER: &str = "a header follows other rows; if those are a title, count it and the \
    header in the table property skip.header.line.count; if files were joined, keep them apart";

/// The fields of a block. They lie in one text, each followed by one byte that is not part of it.
#[derive(Default)]
pub(super) struct Records {
    /// Where each field begins, and last where a further one would.
    pub starts: Vec<u32>,
    pub rows: Vec<Row>,
}

#[derive(Clone, Copy)]
pub(super) struct Row {
    /// Where the row begins in the block.
    pub at: u32,
    /// The position of its first field in [`Records::starts`].
    pub first: u32,
    pub fields: u32,
}

impl Records {
    pub fn clear(&mut self) {
        self.rows.clear();
        self.starts.clear();
        self.starts.push(0);
    }

    /// The text from the start of the field `from` of `row` to the end of the one before `to`.
    #[inline]
    pub fn span<'a>(&self, cells: &'a str, row: Row, from: usize, to: usize) -> &'a str {
        let first = row.first as usize;
        &cells[self.starts[first + from] as usize..self.starts[first + to] as usize - 1]
    }

    /// The field of `row` at `position`, if the row is that long.
    #[inline]
    pub fn field<'a>(&self, cells: &'a str, row: Row, position: usize) -> Option<&'a str> {
        (position < row.fields as usize).then(|| self.span(cells, row, position, position + 1))
    }
}

/// How a format lays out its rows.
pub(super) struct Dialect {
    pub separator: u8,
    /// The separator as declared, if that is longer than what is used.
    pub long_separator: Option<String>,
    /// The number of header rows that the table declares.
    pub header: usize,
    /// Whether the last of them says which column is where.
    pub by_name: bool,
    /// Whether fields may be quoted, as in files that come from spreadsheets.
    pub quoted: bool,
    /// Whether separators are part of the last column's value.
    pub last_takes_rest: bool,
}

/// What is known of one file's rows so far.
pub(super) struct Shape {
    dialect: Dialect,
    names: Names,
    /// The position of each column's field.
    positions: Vec<usize>,
    counts_fields: bool,
    /// Whether to look for what people leave in files: blank lines, headers, other separators.
    wary: bool,
    /// The line in which the file names its columns.
    header_line: Option<String>,
    /// The number of fields in each row, once a row has shown it.
    fields: Option<u32>,
}

impl Shape {
    pub fn new(dialect: Dialect, piece: &Piece, request: &ReadRequest) -> Self {
        let strict = request.strict || dialect.by_name;
        Self {
            dialect,
            names: Names::new(&request.table),
            positions: (0..request.table.columns.len()).collect(),
            counts_fields: strict,
            wary: strict && !piece.own,
            header_line: None,
            fields: None,
        }
    }

    pub fn is_known(&self) -> bool {
        self.fields.is_some()
    }

    /// The position of the field that holds the table's column at `column`.
    pub fn position(&self, column: usize) -> usize {
        self.positions[column]
    }

    /// Leaves in `records` the rows that are data. Their fields lie in `cells`, made from `text`.
    pub fn admit(&mut self, text: &str, cells: &str, records: &mut Records) -> Result<(), Fault> {
        let mut kept = 0;
        for index in 0..records.rows.len() {
            let row = records.rows[index];
            let at = row.at as usize;
            let is_data = match self.fields {
                Some(_) if self.wary && self.names.are_all(|at| records.field(cells, row, at)) => {
                    Err(LATE_HEADER.to_owned())
                }
                Some(fields) => self
                    .is_data(&text.as_bytes()[at..], row, fields)
                    .map_err(|()| self.irregular(line_at(text, at).0, row, fields)),
                None => {
                    let fields = (0..).map_while(|position| records.field(cells, row, position));
                    self.is_first_data(line_at(text, at).0, row, &fields.collect::<Vec<_>>())
                }
            };
            records.rows[kept] = row;
            kept += usize::from(is_data.map_err(|cause| Fault { at, cause })?);
        }
        records.rows.truncate(kept);
        Ok(())
    }

    fn width(&self, row: Row) -> u32 {
        match self.dialect.last_takes_rest {
            true => row.fields.min(self.positions.len() as u32),
            false => row.fields,
        }
    }

    /// Whether the line that `rest` begins with has nothing in it. A spreadsheet writes such a row
    /// as separators alone. Spaces are a value only where they can be a whole row.
    #[inline]
    fn is_blank(&self, rest: &[u8]) -> bool {
        let is_filler = |byte: u8| match byte == self.dialect.separator {
            true => self.dialect.quoted,
            false => byte == b' ' && self.positions.len() > 1,
        };
        let first = rest.iter().find(|&&byte| !is_filler(byte));
        self.wary && matches!(first, None | Some(b'\n' | b'\r'))
    }

    /// Whether the line that `rest` begins with is the header again, as in files that were joined.
    #[inline]
    fn repeats_header(&self, rest: &[u8]) -> bool {
        self.header_line.as_ref().is_some_and(|header| {
            let after = rest
                .strip_prefix(super::BOM)
                .unwrap_or(rest)
                .strip_prefix(header.as_bytes());
            matches!(after, Some([] | [b'\n' | b'\r', ..]))
        })
    }

    #[inline]
    fn is_data(&self, rest: &[u8], row: Row, fields: u32) -> Result<bool, ()> {
        if self.is_blank(rest) {
            Ok(false)
        } else if (self.counts_fields && self.width(row) != fields) || self.repeats_header(rest) {
            Err(())
        } else {
            Ok(true)
        }
    }

    #[cold]
    fn irregular(&self, line: &str, row: Row, fields: u32) -> String {
        if self.repeats_header(line.as_bytes()) {
            return LATE_HEADER.to_owned();
        }
        let found = self.width(row);
        let advice = if !self.dialect.quoted && line.contains('"') && found > fields {
            "quotes are ordinary characters in ROW FORMAT DELIMITED; for CSV use ROW FORMAT SERDE \
             'org.apache.hadoop.hive.serde2.OpenCSVSerde'"
        } else if found as usize == self.positions.len() {
            "if the file begins with a title, set the table property skip.header.line.count"
        } else if self.dialect.by_name {
            "correct the line"
        } else {
            "look for a separator or a line break inside a value, or SET lalian.strict=false to \
             read it as Hive does"
        };
        let unit = if found == 1 { "field" } else { "fields" };
        format!(
            "{} has {found} {unit} where the file's first row has {fields}; {advice}",
            excerpt(line)
        )
    }

    /// Looks at a row before which the file has had no data.
    fn is_first_data(&mut self, line: &str, row: Row, fields: &[&str]) -> Result<bool, String> {
        let names_columns = self.dialect.by_name && self.dialect.header == 1;
        if self.is_blank(line.as_bytes()) && (names_columns || self.dialect.header == 0) {
            return Ok(false);
        }
        if self.dialect.header > 0 {
            self.dialect.header -= 1;
            if names_columns {
                self.check_separator(line, row)?;
                self.positions = self.names.positions(fields)?;
                self.fields = Some(row.fields);
            } else if self.wary && self.dialect.header == 0 {
                self.names.check_order(fields)?;
            }
            if self.wary && fields.len() > 1 && self.names.are_in(fields) {
                self.header_line = Some(line.to_owned());
            }
            return Ok(false);
        }
        if self.wary {
            self.check_separator(line, row)?;
            if self.header_line.is_none() && self.names.is_header(fields)? {
                self.header_line = Some(line.to_owned());
                return Ok(false);
            }
        }
        self.fields = Some(self.width(row));
        self.header_line.take_if(|_| fields.len() == 1);
        Ok(true)
    }

    /// Refuses a first row that another separator would fit to the table better.
    fn check_separator(&self, line: &str, row: Row) -> Result<(), String> {
        let (found, columns) = (row.fields as usize, self.positions.len());
        if let Some(declared) = &self.dialect.long_separator
            && line.contains(declared)
            && found != columns
        {
            return Err(format!(
                "Hive splits fields at the first character of {} alone; write the file with a \
                 separator of one character",
                excerpt(declared)
            ));
        }
        if found >= columns {
            return Ok(());
        }
        let parts = |separator: char| line.split(separator).count();
        let others = USUAL_SEPARATORS
            .into_iter()
            .filter(|&other| other != char::from(self.dialect.separator));
        let mut likely =
            others.filter(|&other| parts(other) >= if found == 1 { 2 } else { columns });
        let by_spaces = found == 1 && parts(' ') >= columns;
        let best = likely
            .clone()
            .find(|&other| parts(other) == columns)
            .or_else(|| likely.next());
        let Some(other) = best.or(by_spaces.then_some(' ')) else {
            return Ok(());
        };
        let other = excerpt(&other.to_string());
        let clause = if self.dialect.quoted {
            "'separatorChar'="
        } else {
            "FIELDS TERMINATED BY "
        };
        Err(format!(
            "the table's separator is {}, but {} seems to be separated by {other}; declare {clause}{other}",
            spelt(self.dialect.separator),
            excerpt(line)
        ))
    }
}
