//! Text with quoted fields: OpenCSVSerde, in which every column is a STRING.
//!
//! A strict read follows RFC 4180 and Hive's escape character, and refuses what Hive would mangle.
//! A lenient read is Hive's: one line is one row, whatever its quotes say.

use memchr::{memchr2, memchr3};

use super::lines::{each_line, line_at};
use super::records::{Dialect, Records, Row, Shape};
use super::values::{Output, Scalar};
use super::{Decoder, Fault, excerpt, spelt};
use crate::warehouse::formats::{CsvOptions, Piece, ReadRequest};

pub(super) struct Csv {
    options: CsvOptions,
    strict: bool,
    shape: Shape,
    records: Records,
    /// The values of the block's fields, without their quotes and escapes.
    cells: String,
}

impl Csv {
    pub fn new(options: &CsvOptions, piece: &Piece, request: &ReadRequest) -> Self {
        let dialect = Dialect {
            separator: options.separator,
            long_separator: None,
            header: options.lines.header,
            by_name: options.by_name,
            quoted: true,
            last_takes_rest: false,
        };
        Self {
            options: options.clone(),
            strict: request.strict || options.by_name,
            shape: Shape::new(dialect, piece, request),
            records: Records::default(),
            cells: String::new(),
        }
    }

    fn end_field(&mut self) {
        self.cells.push(',');
        self.records.starts.push(self.cells.len() as u32);
    }

    fn next_field(&self) -> u32 {
        self.records.starts.len() as u32 - 1
    }

    /// Reads the rows that are complete in `text`, and says where they end.
    fn split_strictly(&mut self, text: &str) -> Result<usize, Fault> {
        let bytes = text.as_bytes();
        let mut row_start = 0;
        while row_start < text.len() {
            let (first, mut at) = (self.next_field(), row_start);
            loop {
                let blanks = bytes[at..]
                    .iter()
                    .take_while(|&&byte| byte == b' ' && byte != self.options.separator);
                let opening = at + blanks.count();
                at = match bytes.get(opening) == Some(&self.options.quote) {
                    true => match self.quoted(text, opening + 1)? {
                        Some(end) => end,
                        None => return Ok(row_start),
                    },
                    false => self.unquoted(text, at)?,
                };
                self.end_field();
                match bytes.get(at) {
                    Some(&byte) if byte == self.options.separator => at += 1,
                    None | Some(b'\n' | b'\r') => break,
                    Some(_) => return Err(self.stray_text(text, opening, at)),
                }
            }
            let fields = self.next_field() - first;
            self.records.rows.push(Row {
                at: row_start as u32,
                first,
                fields,
            });
            row_start = line_at(text, at).1;
        }
        Ok(text.len())
    }

    fn stray_text(&self, text: &str, opening: usize, after: usize) -> Fault {
        let cause = format!(
            "the quoted field that begins {} is followed by {}, not by the separator {}; check \
             separatorChar, and double any quote inside a value",
            excerpt(line_at(&text[..after], opening).0),
            excerpt(line_at(text, after).0),
            spelt(self.options.separator)
        );
        Fault { at: opening, cause }
    }

    /// Copies a value from after its opening quote, and says where the closing quote ends.
    fn quoted(&mut self, text: &str, mut from: usize) -> Result<Option<usize>, Fault> {
        let (bytes, CsvOptions { quote, escape, .. }) = (text.as_bytes(), &self.options);
        let (quote, escape) = (*quote, escape.unwrap_or(*quote));
        while let Some(found) = memchr2(quote, escape, &bytes[from..]) {
            let at = from + found;
            self.cells.push_str(&text[from..at]);
            if bytes[at] != quote {
                self.escaped(text, at)?;
            } else if bytes.get(at + 1) == Some(&quote) {
                self.cells.push(quote.into());
            } else {
                return Ok(Some(at + 1));
            }
            from = at + 2;
        }
        Ok(None)
    }

    /// Copies a value that does not begin with a quote, and says where it ends.
    fn unquoted(&mut self, text: &str, mut from: usize) -> Result<usize, Fault> {
        let bytes = text.as_bytes();
        let found = memchr3(self.options.separator, b'\n', b'\r', &bytes[from..]);
        let end = found.map_or(text.len(), |found| from + found);
        while let Some(escape) = self.options.escape
            && let Some(found) = bytes[from..end].iter().position(|&byte| byte == escape)
        {
            self.cells.push_str(&text[from..from + found]);
            self.escaped(text, from + found)?;
            from += found + 2;
        }
        self.cells.push_str(&text[from..end]);
        Ok(end)
    }

    /// Copies the character after the escape at `at`.
    fn escaped(&mut self, text: &str, at: usize) -> Result<(), Fault> {
        match text.as_bytes()[at..] {
            [escape, next, ..] if next == escape || next == self.options.quote => {
                self.cells.push(next.into());
                Ok(())
            }
            _ => {
                let cause = format!(
                    "Hive would drop the escape character at the start of {}; to keep it, add \
                     'escapeChar'='\\000' to the table's SERDEPROPERTIES",
                    excerpt(line_at(text, at).0)
                );
                Err(Fault { at, cause })
            }
        }
    }

    /// Reads a line as Hive does. One that is empty, or leaves a quote open, has no fields.
    fn split_leniently(&mut self, at: usize, line: &str) {
        let separator = char::from(self.options.separator);
        let (quote, escape) = (
            char::from(self.options.quote),
            self.options.escape.map(char::from),
        );
        let (first, mut field_start) = (self.next_field(), self.cells.len());
        let (mut in_quotes, mut in_field) = (false, false);
        let mut characters = line.char_indices().enumerate().peekable();
        while let Some((index, (offset, character))) = characters.next() {
            let next = characters.peek().map(|&(_, (_, next))| next);
            let protects = next.filter(|&next| {
                (in_quotes || in_field)
                    && (character == quote || Some(character) == escape)
                    && (next == quote || next == character)
            });
            if let Some(protected) = protects {
                self.cells.push(protected);
                characters.next();
                in_field ^= character == quote;
            } else if character == quote {
                let is_inner = index > 2
                    && !line[..offset].ends_with(separator)
                    && next.is_some_and(|next| next != separator);
                let so_far = &self.cells[field_start..];
                if is_inner && !so_far.is_empty() && so_far.trim_start().is_empty() {
                    self.cells.truncate(field_start);
                } else if is_inner {
                    self.cells.push(quote);
                }
                (in_quotes, in_field) = (!in_quotes, !in_field);
            } else if character == separator && !in_quotes {
                self.end_field();
                (field_start, in_field) = (self.cells.len(), false);
            } else if Some(character) != escape {
                self.cells.push(character);
                in_field = true;
            }
        }
        self.end_field();
        let fields = if in_quotes || line.is_empty() {
            0
        } else {
            self.next_field() - first
        };
        self.records.rows.push(Row {
            at: at as u32,
            first,
            fields,
        });
    }
}

impl Decoder for Csv {
    fn decode(&mut self, text: &str, output: &mut Output) -> Result<usize, Fault> {
        self.records.clear();
        self.cells.clear();
        let used = if self.strict {
            self.split_strictly(text)
        } else {
            each_line(text).for_each(|(at, line)| self.split_leniently(at, line));
            Ok(text.len())
        };
        // A fault in an earlier row is often the cause of a later one.
        self.shape.admit(text, &self.cells, &mut self.records)?;
        let used = used?;
        for column in &mut output.columns {
            let position = self.shape.position(column.position);
            for &row in &self.records.rows {
                let field = self.records.field(&self.cells, row, position);
                // An export cannot tell an empty value from a missing one.
                let field = field.filter(|field| !(self.options.by_name && field.is_empty()));
                column
                    .values
                    .push(field.map(|field| Scalar::Text(field.into())));
            }
        }
        output.rows += self.records.rows.len();
        Ok(used)
    }

    fn is_past_head(&self) -> bool {
        self.shape.is_known()
    }
}
