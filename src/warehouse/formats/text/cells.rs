//! How each text format spells one value.
//!
//! An array's type is looked at once, to build a [`Cell`] that then writes its rows. A strict cell
//! refuses a value that Hive would not read back as one value of one row.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::DataType;

use super::{excerpt, spelt};
use crate::error::{Error, Result};
use crate::types::HiveType;
use crate::types::text::Printer;
use crate::warehouse::formats::{CsvOptions, TextOptions};

/// Appends the value in a row of one array, or says why it cannot be written.
pub(super) type Cell<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<(), String> + 'a>;

pub(super) fn is_break(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

fn or_null<'a>(array: &dyn Array, null: &'a str, cell: Cell<'a>) -> Cell<'a> {
    let Some(nulls) = array.logical_nulls().filter(|nulls| nulls.null_count() > 0) else {
        return cell;
    };
    Box::new(move |row, out| {
        if nulls.is_valid(row) {
            return cell(row, out);
        }
        out.extend_from_slice(null.as_bytes());
        Ok(())
    })
}

/// The text of a value that has no parts. BINARY is Base64.
fn scalar(array: &dyn Array) -> Result<impl Fn(usize, &mut Vec<u8>)> {
    let (printer, binary) = (Printer::new(array)?, array.as_binary_opt::<i32>());
    Ok(move |row, out: &mut Vec<u8>| match binary {
        Some(binary) => out.extend_from_slice(STANDARD.encode(binary.value(row)).as_bytes()),
        None => printer.write(row, out),
    })
}

fn span(offsets: &OffsetBuffer<i32>, row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

/// A row's items of a list or map, with `separator` between them.
fn items<'a>(offsets: &'a OffsetBuffer<i32>, separator: u8, item: Cell<'a>) -> Cell<'a> {
    Box::new(move |row, out| {
        span(offsets, row).enumerate().try_for_each(|(index, at)| {
            out.extend((index > 0).then_some(separator));
            item(at, out)
        })
    })
}

/// A row's values in several arrays, with `separator` between them.
fn joined(separator: u8, cells: Vec<Cell<'_>>) -> Cell<'_> {
    Box::new(move |row, out| {
        cells.iter().enumerate().try_for_each(|(index, cell)| {
            out.extend((index > 0).then_some(separator));
            cell(row, out)
        })
    })
}

/// A value at `level` of nesting, which any of the `enclosing` separators would end.
pub(super) fn delimited<'a>(
    options: &'a TextOptions,
    strict: bool,
    ty: &HiveType,
    array: &'a dyn Array,
    level: usize,
    enclosing: &[u8],
) -> Result<Cell<'a>> {
    let part = |ty: &HiveType, array: &'a dyn Array, deeper: usize, ends: &[u8]| {
        delimited(
            options,
            strict,
            ty,
            array,
            level + deeper,
            &[enclosing, ends].concat(),
        )
    };
    let cell = match (ty, array.data_type()) {
        (HiveType::Array(item), DataType::List(_)) => {
            let (list, between) = (array.as_list::<i32>(), options.separator(level)?);
            items(
                list.offsets(),
                between,
                part(item, list.values(), 1, &[between])?,
            )
        }
        (HiveType::Map(key, value), DataType::Map(..)) => {
            let (map, between) = (array.as_map(), options.separator(level)?);
            let within = options.separator(level + 1)?;
            let entry = vec![
                part(key, map.keys(), 2, &[between, within])?,
                part(value, map.values(), 2, &[between])?,
            ];
            items(map.offsets(), between, joined(within, entry))
        }
        (HiveType::Struct(types), DataType::Struct(_)) => {
            let between = options.separator(level)?;
            let fields = array.as_struct().columns().iter().zip(types);
            let fields = fields.map(|(field, (_, ty))| part(ty, field, 1, &[between]));
            joined(between, fields.collect::<Result<_>>()?)
        }
        (&HiveType::Char(width), DataType::Utf8) if !enclosing.contains(&b' ') => {
            let (strings, cell) = (
                array.as_string::<i32>(),
                guarded(options, strict, array, enclosing)?,
            );
            Box::new(move |row, out: &mut Vec<u8>| {
                cell(row, out)?;
                let padding = (width as usize).saturating_sub(strings.value(row).chars().count());
                out.resize(out.len() + padding, b' ');
                Ok(())
            })
        }
        _ => guarded(options, strict, array, enclosing)?,
    };
    Ok(or_null(array, &options.null, cell))
}

/// A scalar in which separators and line breaks are escaped, refused, or let through.
fn guarded<'a>(
    options: &TextOptions,
    strict: bool,
    array: &'a dyn Array,
    enclosing: &[u8],
) -> Result<Cell<'a>> {
    let print = scalar(array)?;
    // Hive takes escapes out of text alone.
    let escape = options.escape.filter(|_| array.data_type().is_string());
    let mut special = Vec::new();
    match escape {
        Some(escape) => special.extend(
            options
                .separators
                .iter()
                .take(8)
                .chain(enclosing)
                .chain([&escape]),
        ),
        None if strict => special.extend(enclosing),
        None => {}
    }
    if strict || (escape.is_some() && options.escapes_line_breaks) {
        special.extend(b"\n\r");
    }
    if let Some(strings) = array.as_string_opt::<i32>() {
        let offsets = strings.offsets();
        let all = &strings.value_data()[offsets[0] as usize..offsets[strings.len()] as usize];
        special.retain(|&byte| memchr::memchr(byte, all).is_some());
    }
    Ok(Box::new(move |row, out| {
        let start = out.len();
        print(row, out);
        if special.is_empty() {
            return Ok(());
        }
        let Some(&found) = out[start..].iter().find(|byte| special.contains(byte)) else {
            return Ok(());
        };
        let value = out.split_off(start);
        let Some(escape) = escape else {
            return Err(unreadable(
                &value,
                found,
                "declare ESCAPED BY '\\\\', use STORED AS PARQUET",
            ));
        };
        for byte in value {
            match byte {
                _ if !special.contains(&byte) => out.push(byte),
                b'\n' => out.extend([escape, b'n']),
                b'\r' => out.extend([escape, b'r']),
                _ => out.extend([escape, byte]),
            }
        }
        Ok(())
    }))
}

fn unreadable(value: &[u8], found: u8, cure: &str) -> String {
    let what = if is_break(found) {
        "a line break".to_owned()
    } else {
        format!("the separator {}", spelt(found))
    };
    let value = excerpt(&String::from_utf8_lossy(value));
    format!(
        "{value} holds {what}, so Hive would not read it back; {cure}, or remove it with regexp_replace"
    )
}

/// Every value is quoted, and NULL is nothing, as in Hive.
pub(super) fn csv<'a>(
    options: &'a CsvOptions,
    strict: bool,
    array: &'a dyn Array,
) -> Result<Cell<'a>> {
    let Some(strings) = array.as_string_opt::<i32>() else {
        return Err(Error::unsupported(format!(
            "writing {} with OpenCSVSerde",
            array.data_type()
        )));
    };
    let cell = Box::new(move |row, out: &mut Vec<u8>| {
        let value = strings.value(row).as_bytes();
        if strict && !options.by_name && memchr::memchr2(b'\n', b'\r', value).is_some() {
            return Err(unreadable(value, b'\n', "use STORED AS PARQUET"));
        }
        quote(options, value, out);
        Ok(())
    });
    Ok(or_null(array, "", cell))
}

pub(super) fn quote(options: &CsvOptions, value: &[u8], out: &mut Vec<u8>) {
    out.push(options.quote);
    for &byte in value {
        if byte == options.quote || Some(byte) == options.escape {
            out.push(byte);
        }
        out.push(byte);
    }
    out.push(options.quote);
}

fn enclosed<'a>(open: Vec<u8>, cell: Cell<'a>, close: &'a [u8]) -> Cell<'a> {
    Box::new(move |row, out| {
        out.extend_from_slice(&open);
        cell(row, out)?;
        out.extend_from_slice(close);
        Ok(())
    })
}

pub(super) fn member<'a>(name: &str, value: Cell<'a>) -> Cell<'a> {
    enclosed(
        format!("{}:", serde_json::Value::from(name)).into(),
        value,
        b"",
    )
}

pub(super) fn json(array: &dyn Array) -> Result<Cell<'_>> {
    let cell = match array.data_type() {
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            enclosed(
                b"[".into(),
                items(list.offsets(), b',', json(list.values())?),
                b"]",
            )
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let entry = joined(b':', vec![json_string(map.keys())?, json(map.values())?]);
            enclosed(b"{".into(), items(map.offsets(), b',', entry), b"}")
        }
        DataType::Struct(fields) => {
            let members = fields.iter().zip(array.as_struct().columns());
            let members = members.map(|(field, values)| Ok(member(field.name(), json(values)?)));
            enclosed(
                b"{".into(),
                joined(b',', members.collect::<Result<_>>()?),
                b"}",
            )
        }
        ty if ty.is_numeric() || *ty == DataType::Boolean => {
            let (print, is_float) = (scalar(array)?, ty.is_floating());
            Box::new(move |row, out: &mut Vec<u8>| {
                let start = out.len();
                print(row, out);
                // JSON has no NaN or Infinity.
                if is_float && out.last().is_some_and(u8::is_ascii_alphabetic) {
                    out.insert(start, b'"');
                    out.push(b'"');
                }
                Ok(())
            })
        }
        _ => json_string(array)?,
    };
    Ok(or_null(array, "null", cell))
}

fn json_string(array: &dyn Array) -> Result<Cell<'_>> {
    if let Some(strings) = array.as_string_opt::<i32>() {
        return Ok(Box::new(move |row, out| {
            serde_json::to_writer(out, strings.value(row)).map_err(|error| error.to_string())
        }));
    }
    let print = scalar(array)?;
    let cell = Box::new(move |row, out: &mut Vec<u8>| {
        print(row, out);
        Ok(())
    });
    Ok(enclosed(b"\"".into(), cell, b"\""))
}
