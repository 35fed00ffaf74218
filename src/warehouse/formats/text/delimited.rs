//! Hive's delimited text: LazySimpleSerDe.
//!
//! One pass finds every separator of a block, 64 bytes at a time. Then each wanted column is copied
//! or parsed in a loop of its own; the other fields are never looked at.

use std::borrow::Cow;

use hashbrown::HashSet;
use memchr::{memchr, memchr2};

use super::lines::each_line;
use super::records::{Dialect, Records, Row, Shape};
use super::values::{Output, Rules, Scalar, Store, Values};
use super::{Decoder, Fault};
use crate::types::HiveType;
use crate::warehouse::formats::{Piece, ReadRequest, TextOptions};

pub(super) struct Delimited {
    options: TextOptions,
    /// The column whose value runs to the end of the line.
    takes_rest: Option<usize>,
    shape: Shape,
    records: Records,
}

impl Delimited {
    pub fn new(options: &TextOptions, piece: &Piece, request: &ReadRequest) -> Self {
        let dialect = Dialect {
            separator: options.separators[0],
            long_separator: options.long_separator.clone(),
            header: options.lines.header,
            by_name: false,
            quoted: false,
            last_takes_rest: options.last_takes_rest,
        };
        Self {
            options: options.clone(),
            takes_rest: request
                .table
                .columns
                .len()
                .checked_sub(1)
                .filter(|_| options.last_takes_rest),
            shape: Shape::new(dialect, piece, request),
            records: Records::default(),
        }
    }
}

impl Decoder for Delimited {
    fn decode(&mut self, text: &str, output: &mut Output) -> Result<usize, Fault> {
        let Self {
            options,
            takes_rest,
            shape,
            records,
        } = self;
        let escape = options
            .escape
            .filter(|&escape| memchr(escape, text.as_bytes()).is_some());
        records.clear();
        match escape {
            None => find_fields(text.as_bytes(), options.separators[0], records),
            Some(_) => find_escaped_fields(text, options.separators[0], escape, records),
        }
        shape.admit(text, text, records)?;
        let cells = Cells {
            options,
            escape,
            rules: &output.rules,
        };
        for column in &mut output.columns {
            let position = column.position;
            if let (HiveType::String, Store::Text(builder), None, true) = (
                &column.values.ty,
                &mut column.values.store,
                escape,
                *takes_rest != Some(position),
            ) {
                for &row in &records.rows {
                    match records.field(text, row, position) {
                        Some(field) if field != options.null => builder.append_value(field),
                        _ => builder.append_null(),
                    }
                }
                continue;
            }
            for &row in &records.rows {
                let mut field = records.field(text, row, position);
                if *takes_rest == Some(position) {
                    field = field.map(|_| records.span(text, row, position, row.fields as usize));
                }
                let pushed = cells.push(&mut column.values, field, 1);
                pushed.map_err(|cause| column.fault(row.at as usize, &cause))?;
            }
        }
        output.rows += records.rows.len();
        Ok(text.len())
    }

    fn is_past_head(&self) -> bool {
        self.shape.is_known()
    }
}

/// One bit for each byte of `chunk` that passes `test`, in a form that the compiler vectorises.
#[inline]
fn bits(chunk: &[u8; 64], test: impl Fn(u8) -> bool) -> u64 {
    let mut flags = [0; 64];
    for (flag, &byte) in flags.iter_mut().zip(chunk) {
        *flag = u8::from(test(byte));
    }
    // The product has the low bits of eight bytes side by side in its top byte.
    let packed =
        |word: &[u8; 8]| u64::from_le_bytes(*word).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags
        .as_chunks()
        .0
        .iter()
        .rev()
        .fold(0, |bits, word| bits << 8 | packed(word))
}

fn find_fields(bytes: &[u8], separator: u8, records: &mut Records) {
    let Records { starts, rows } = records;
    let (chunks, rest) = bytes.as_chunks::<64>();
    let mut tail = [0xff; 64];
    tail[..rest.len()].copy_from_slice(rest);
    if !matches!(bytes.last(), None | Some(b'\n' | b'\r')) {
        tail[rest.len()] = b'\n';
    }
    let mut first = 0;
    for (chunk, base) in chunks.iter().chain([&tail]).zip((1..).step_by(64)) {
        let mut marks = bits(chunk, |byte| {
            (byte == separator) | (byte == b'\n') | (byte == b'\r')
        });
        while marks != 0 {
            let bit = marks.trailing_zeros();
            marks &= marks - 1;
            starts.push(base + bit);
            let mark = chunk[bit as usize % 64];
            if mark == separator {
                continue;
            }
            let (at, next) = (starts[first as usize], starts.len() as u32 - 1);
            let follows_return = at + 1 == base + bit && at > 0 && bytes[at as usize - 1] == b'\r';
            if !(follows_return && mark == b'\n') {
                rows.push(Row {
                    at,
                    first,
                    fields: next - first,
                });
            }
            first = next;
        }
    }
}

fn find_escaped_fields(text: &str, separator: u8, escape: Option<u8>, records: &mut Records) {
    for (at, line) in each_line(text) {
        let (first, mut start) = (records.starts.len() as u32, at as u32);
        records.starts.push(start);
        for field in parts(line, separator, escape) {
            start += field.len() as u32 + 1;
            records.starts.push(start);
        }
        let fields = records.starts.len() as u32 - 1 - first;
        records.rows.push(Row {
            at: at as u32,
            first,
            fields,
        });
    }
}

/// What comes before the first `separator` that is not escaped, and what comes after it.
fn split_once(text: &str, separator: u8, escape: Option<u8>) -> (&str, Option<&str>) {
    let (bytes, mut from) = (text.as_bytes(), 0);
    while let Some(found) = bytes
        .get(from..)
        .and_then(|rest| memchr2(separator, escape.unwrap_or(separator), rest))
    {
        let at = from + found;
        if bytes[at] == separator {
            return (&text[..at], Some(&text[at + 1..]));
        }
        from = at + 2;
    }
    (text, None)
}

fn parts(text: &str, separator: u8, escape: Option<u8>) -> impl Iterator<Item = &str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let part;
        (part, rest) = split_once(rest?, separator, escape);
        Some(part)
    })
}

fn unescape(text: &str, escape: u8) -> Cow<'_, str> {
    let escape = char::from(escape);
    if !text.contains(escape) {
        return text.into();
    }
    let mut characters = text.chars();
    let unescaped = std::iter::from_fn(|| {
        let character = characters.next()?;
        Some(
            match (character == escape).then(|| characters.next()).flatten() {
                Some('n') => '\n',
                Some('r') => '\r',
                escaped => escaped.unwrap_or(character),
            },
        )
    });
    unescaped.collect()
}

/// Reads the text of one field as a value of any type.
struct Cells<'a> {
    options: &'a TextOptions,
    escape: Option<u8>,
    rules: &'a Rules,
}

impl Cells<'_> {
    #[inline]
    fn scalar<'t>(&self, ty: &HiveType, text: &'t str) -> Result<Option<Scalar<'t>>, String> {
        match self.escape {
            Some(escape) if ty.is_text() => self.rules.parse(ty, unescape(text, escape)),
            _ => self.rules.parse(ty, text.into()),
        }
    }

    /// Appends a value whose parts, if it has any, lie between the separators of `level`.
    fn push(&self, values: &mut Values, text: Option<&str>, level: usize) -> Result<(), String> {
        let Some(text) = text.filter(|&text| text != self.options.null) else {
            values.push(None);
            return Ok(());
        };
        let separator = |level| {
            self.options
                .separator(level)
                .map_err(|error| error.to_string())
        };
        let items = || Ok::<_, String>(parts(text, separator(level)?, self.escape));
        match &mut values.store {
            Store::List(spans, item) => {
                for part in items()?.filter(|_| !text.is_empty()) {
                    self.push(item, Some(part), level + 1)?;
                }
                spans.close(item);
            }
            Store::Map(spans, keys, item) => {
                let mut seen = HashSet::new();
                for entry in items()?.filter(|_| !text.is_empty()) {
                    let (key, value) = split_once(entry, separator(level + 1)?, self.escape);
                    // Hive drops an entry with a NULL key, and keeps the first of two equal keys.
                    if key != self.options.null
                        && let Some(key) = self.scalar(&keys.ty, key)?
                        && seen.insert(key.clone())
                    {
                        keys.push(Some(key));
                        self.push(item, value, level + 2)?;
                    }
                }
                spans.close(keys);
            }
            Store::Struct(nulls, fields) => {
                let mut items = items()?;
                for field in fields {
                    self.push(field, items.next(), level + 1)?;
                }
                nulls.append_non_null();
            }
            _ => {
                let value = self.scalar(&values.ty, text)?;
                values.push(value);
            }
        }
        Ok(())
    }
}
