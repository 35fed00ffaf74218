//! Values as standard JSON.
//!
//! Hive's own form of a nested value is not always that: it leaves a map's numeric keys and NaN
//! unquoted. Here both are strings, as are dates and timestamps, and binary values are Base64.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::arrow::array::{Array, AsArray, BinaryArray, StringArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::DataType;

use crate::error::Result;
use crate::types::text::Printer;

/// Appends `text` as a JSON string.
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    // Writing to memory cannot fail.
    let _ = serde_json::to_writer(out, text);
}

/// Writes the values of one array.
pub struct Json<'a> {
    nulls: Option<NullBuffer>,
    kind: Kind<'a>,
}

enum Kind<'a> {
    Bare(Printer<'a>),
    Float(Printer<'a>),
    Quoted(Printer<'a>),
    Text(&'a StringArray),
    Binary(&'a BinaryArray),
    List(&'a [i32], Box<Json<'a>>),
    Map(&'a [i32], Box<[Json<'a>; 2]>),
    Struct(Vec<(&'a str, Json<'a>)>),
}

impl<'a> Json<'a> {
    pub fn new(array: &'a dyn Array) -> Result<Self> {
        let kind = match array.data_type() {
            DataType::Utf8 => Kind::Text(array.as_string()),
            DataType::Binary => Kind::Binary(array.as_binary()),
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                Kind::List(list.value_offsets(), Box::new(Self::new(list.values())?))
            }
            DataType::Map(..) => {
                let map = array.as_map();
                let entries = [Self::new(map.keys())?, Self::new(map.values())?];
                Kind::Map(map.value_offsets(), Box::new(entries))
            }
            DataType::Struct(fields) => {
                let mut members = Vec::new();
                for (field, column) in fields.iter().zip(array.as_struct().columns()) {
                    members.push((field.name().as_str(), Self::new(column)?));
                }
                Kind::Struct(members)
            }
            ty if ty.is_floating() => Kind::Float(Printer::new(array)?),
            ty if ty.is_temporal() => Kind::Quoted(Printer::new(array)?),
            _ => Kind::Bare(Printer::new(array)?),
        };
        let nulls = array.logical_nulls();
        Ok(Self { nulls, kind })
    }

    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return out.extend_from_slice(b"null");
        }
        let start = out.len();
        let items = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        match &self.kind {
            Kind::Bare(printer) => printer.write(row, out),
            Kind::Float(printer) => {
                printer.write(row, out);
                if !out.last().is_some_and(u8::is_ascii_digit) {
                    quote_from(start, out);
                }
            }
            Kind::Quoted(printer) => {
                out.push(b'"');
                printer.write(row, out);
                out.push(b'"');
            }
            Kind::Text(text) => write_string(text.value(row), out),
            Kind::Binary(bytes) => write_string(&BASE64_STANDARD.encode(bytes.value(row)), out),
            Kind::List(offsets, values) => {
                enclose(*b"[]", items(offsets), out, |at, out| values.write(at, out));
            }
            Kind::Map(offsets, entries) => enclose(*b"{}", items(offsets), out, |at, out| {
                let [keys, values] = &**entries;
                let start = out.len();
                keys.write(at, out);
                if out.get(start) != Some(&b'"') {
                    quote_from(start, out);
                }
                out.push(b':');
                values.write(at, out);
            }),
            Kind::Struct(members) => enclose(*b"{}", 0..members.len(), out, |at, out| {
                let (name, values) = &members[at];
                write_string(name, out);
                out.push(b':');
                values.write(row, out);
            }),
        }
    }
}

/// Turns what has been written since `start` into a string.
fn quote_from(start: usize, out: &mut Vec<u8>) {
    let text = out.split_off(start);
    write_string(&String::from_utf8_lossy(&text), out);
}

fn enclose(
    [open, close]: [u8; 2],
    items: Range<usize>,
    out: &mut Vec<u8>,
    write: impl Fn(usize, &mut Vec<u8>),
) {
    out.push(open);
    for at in items.clone() {
        if at > items.start {
            out.push(b',');
        }
        write(at, out);
    }
    out.push(close);
}
