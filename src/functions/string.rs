//! Functions of text. Numbers and dates are taken as their text.
//!
//! Lengths and searches count characters. `substr`, the pads and `levenshtein` count UTF-16 units,
//! as Java does, and half of an emoji comes out as `?`.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::{BinaryType, DataType, Int32Type, Utf8Type};
use datafusion::functions::{string, unicode};
use datafusion::logical_expr::{Expr, ScalarUDF, lit};
use datafusion_spark::function::string as spark;

use super::rowwise::Rowwise;
use super::{Call, Function, MANY};
use crate::error::{Error, Result};
use crate::types::HiveType;

/// The most bytes that `repeat`, `space` or a pad makes of one value.
const LONGEST: usize = 1 << 28;

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("concat", 1..=MANY, "concat(text, ...)", concat),
    Function::new("concat_ws", 2..=MANY, "concat_ws(separator, text or array, ...)", concat_ws),
    Function::new("length", 1..=1, "length(text)", length),
    Function::new("char_length", 1..=1, "char_length(text)", length),
    Function::new("character_length", 1..=1, "character_length(text)", length),
    Function::new("octet_length", 1..=1, "octet_length(text)", octet_length),
    Function::new("upper", 1..=1, "upper(text)", |call| native(call, string::upper())),
    Function::new("ucase", 1..=1, "ucase(text)", |call| native(call, string::upper())),
    Function::new("lower", 1..=1, "lower(text)", |call| native(call, string::lower())),
    Function::new("lcase", 1..=1, "lcase(text)", |call| native(call, string::lower())),
    Function::new("trim", 1..=1, "trim(text)", |call| native(call, string::btrim())),
    Function::new("ltrim", 1..=1, "ltrim(text)", |call| native(call, string::ltrim())),
    Function::new("rtrim", 1..=1, "rtrim(text)", |call| native(call, string::rtrim())),
    Function::new("reverse", 1..=1, "reverse(text)", |call| native(call, unicode::reverse())),
    Function::new("initcap", 1..=1, "initcap(text)", initcap),
    Function::new("substr", 2..=3, "substr(text, start[, length])", substr),
    Function::new("substring", 2..=3, "substring(text, start[, length])", substr),
    Function::new("substring_index", 3..=3, "substring_index(text, separator, count)", substring_index),
    Function::new("lpad", 3..=3, "lpad(text, length, padding)", |call| pad(call, true)),
    Function::new("rpad", 3..=3, "rpad(text, length, padding)", |call| pad(call, false)),
    Function::new("repeat", 2..=2, "repeat(text, times)", |call| repeat(call.text(0)?, call, 1)),
    Function::new("space", 1..=1, "space(count)", |call| repeat(lit(" "), call, 0)),
    Function::new("replace", 3..=3, "replace(text, old, new)", replace),
    Function::new("translate", 3..=3, "translate(text, from, to)", translate),
    Function::new("instr", 2..=2, "instr(text, part)", |call| locate(call, 0, 1)),
    Function::new("locate", 2..=3, "locate(part, text[, start])", |call| locate(call, 1, 0)),
    Function::new("find_in_set", 2..=2, "find_in_set(text, 'a,b,c')", find_in_set),
    Function::new("elt", 2..=MANY, "elt(position, text, ...)", elt),
    Function::new("field", 2..=MANY, "field(value, candidate, ...)", field),
    Function::new("ascii", 1..=1, "ascii(text)", ascii),
    Function::new("chr", 1..=1, "chr(code)", chr),
    Function::new("levenshtein", 2..=2, "levenshtein(text, text)", levenshtein),
    Function::new("soundex", 1..=1, "soundex(text)", soundex),
];

/// Every argument as text.
fn texts(call: &Call) -> Result<Vec<Expr>> {
    (0..call.args.len()).map(|at| call.text(at)).collect()
}

/// An argument that is BINARY as it is, and any other as text.
pub(super) fn text_or_bytes(call: &Call, at: usize) -> Result<Expr> {
    if call.types[at] == DataType::Binary {
        Ok(call.arg(at))
    } else {
        call.text(at)
    }
}

fn int(call: &Call, at: usize) -> Result<Expr> {
    call.integer(at, &HiveType::BigInt)
}

fn native(call: &Call, function: Arc<ScalarUDF>) -> Result<Expr> {
    Ok(function.call(texts(call)?))
}

fn concat(call: &Call) -> Result<Expr> {
    if call.types.iter().any(|ty| *ty != DataType::Binary) {
        return native(call, spark::concat());
    }
    let count = call.args.len();
    Ok(
        Rowwise::new(call.name, call.args.clone()).batch(DataType::Binary, move |batch| {
            batch.written::<BinaryType, Vec<u8>>(|row, out| {
                (0..count).for_each(|at| out.extend_from_slice(row.bytes(at)));
                Ok(Some(()))
            })
        }),
    )
}

fn concat_ws(call: &Call) -> Result<Expr> {
    let part = |at| match call.types[at] {
        DataType::List(_) if at > 0 => joined(call, at),
        _ => call.text(at),
    };
    Ok(string::concat_ws().call((0..call.args.len()).map(part).collect::<Result<_>>()?))
}

/// An array is one part of `concat_ws` even if it is empty, and a NULL in it is spelt out.
fn joined(call: &Call, at: usize) -> Result<Expr> {
    let items = call.cast(at, &HiveType::Array(Box::new(HiveType::String)))?;
    Ok(
        Rowwise::new("join", [call.text(0)?, items]).batch(DataType::Utf8, |batch| {
            let lists = batch.arrays[1].as_list::<i32>();
            let (items, ends) = (lists.values().as_string::<i32>(), lists.offsets());
            batch.written::<Utf8Type, String>(|row, out| {
                let (first, end) = (
                    ends[row.position()] as usize,
                    ends[row.position() + 1] as usize,
                );
                for at in first..end {
                    out.push_str(if at > first { row.text(0) } else { "" });
                    out.push_str(if items.is_valid(at) {
                        items.value(at)
                    } else {
                        "null"
                    });
                }
                Ok(Some(()))
            })
        }),
    )
}

fn length(call: &Call) -> Result<Expr> {
    match call.types[0] {
        DataType::Binary => octet_length(call),
        _ => native(call, unicode::character_length()),
    }
}

fn octet_length(call: &Call) -> Result<Expr> {
    let kernel = Rowwise::new("octet_length", [text_or_bytes(call, 0)?]);
    Ok(kernel.value::<Int32Type>(|row| row.bytes(0).len().try_into().ok()))
}

fn initcap(call: &Call) -> Result<Expr> {
    Ok(Rowwise::new(call.name, texts(call)?).text(|row, out| {
        let mut starts_word = true;
        for c in row.text(0).chars().flat_map(char::to_lowercase) {
            let upper = c.to_uppercase();
            if starts_word && upper.len() == 1 {
                out.extend(upper)
            } else {
                out.push(c)
            }
            starts_word = c.is_whitespace() && !matches!(c, '\u{a0}' | '\u{2007}' | '\u{202f}');
        }
        Some(())
    }))
}

fn unit_count(text: &str) -> usize {
    if text.is_ascii() {
        text.len()
    } else {
        text.chars().map(char::len_utf16).sum()
    }
}

/// Appends the UTF-16 units of `text` that lie in `units`.
fn push_units(text: &str, units: Range<usize>, out: &mut String) {
    let mut at = 0;
    for c in text.chars() {
        let last = at + c.len_utf16() - 1;
        match (units.contains(&at), units.contains(&last)) {
            (true, true) => out.push(c),
            (false, false) if at >= units.end => break,
            (false, false) => {}
            _ => out.push('?'),
        }
        at = last + 1;
    }
}

/// Positions count from 1, or back from the end if negative; 0 is as 1.
fn substr_range(size: usize, start: i64, length: i64) -> Range<usize> {
    let distance = usize::try_from(start.unsigned_abs()).unwrap_or(usize::MAX);
    if distance > size {
        return 0..0;
    }
    let first = if start < 0 {
        size - distance
    } else {
        distance.saturating_sub(1)
    };
    first..size.min(first.saturating_add(length.try_into().unwrap_or(0)))
}

fn substr(call: &Call) -> Result<Expr> {
    let length = if call.args.len() > 2 {
        int(call, 2)?
    } else {
        lit(i64::MAX)
    };
    let kernel = Rowwise::new("substr", [text_or_bytes(call, 0)?, int(call, 1)?, length]);
    if call.types[0] == DataType::Binary {
        return Ok(kernel.batch(DataType::Binary, |batch| {
            batch.written::<BinaryType, Vec<u8>>(|row, out| {
                let bytes = row.bytes(0);
                out.extend(&bytes[substr_range(bytes.len(), row.integer(1), row.integer(2))]);
                Ok(Some(()))
            })
        }));
    }
    Ok(kernel.text(|row, out| {
        let (text, size) = (row.text(0), unit_count(row.text(0)));
        let units = substr_range(size, row.integer(1), row.integer(2));
        if size == text.len() {
            out.push_str(&text[units])
        } else {
            push_units(text, units, out)
        }
        Some(())
    }))
}

/// Separators may overlap: the second `aa` of `aaa` starts at its second letter.
fn substring_index(call: &Call) -> Result<Expr> {
    let kernel = Rowwise::new(call.name, [call.text(0)?, call.text(1)?, int(call, 2)?]);
    Ok(kernel.text(|row, out| {
        let (text, separator, count) = (row.text(0), row.text(1), row.integer(2));
        let starts = text.char_indices().map(|(at, _)| at);
        let mut found = starts.filter(|at| text[*at..].starts_with(separator));
        let skipped = usize::try_from(count.unsigned_abs().saturating_sub(1)).ok()?;
        out.push_str(match count {
            _ if count == 0 || separator.is_empty() => "",
            1.. => found.nth(skipped).map_or(text, |at| &text[..at]),
            _ => found
                .nth_back(skipped)
                .map_or(text, |at| &text[at + separator.len()..]),
        });
        Some(())
    }))
}

fn push_repeated(text: &str, times: usize, out: &mut String) -> Result<()> {
    if text.len().saturating_mul(times) > LONGEST {
        return Err(Error::Data(format!(
            "{times} copies of a text would exceed {} MB; check the count",
            LONGEST >> 20
        )));
    }
    out.extend(std::iter::repeat_n(
        text,
        if text.is_empty() { 0 } else { times },
    ));
    Ok(())
}

fn repeat(text: Expr, call: &Call, times: usize) -> Result<Expr> {
    Ok(
        Rowwise::new("repeat", [text, int(call, times)?]).try_text(|row, out| {
            push_repeated(row.text(0), row.integer(1).try_into().unwrap_or(0), out).map(Some)
        }),
    )
}

fn pad(call: &Call, left: bool) -> Result<Expr> {
    let kernel = Rowwise::new(call.name, [call.text(0)?, int(call, 1)?, call.text(2)?]);
    Ok(kernel.try_text(move |row, out| {
        let (text, padding) = (row.text(0), row.text(2));
        let (Ok(length), step @ 1..) = (usize::try_from(row.integer(1)), unit_count(padding))
        else {
            return Ok(None);
        };
        let missing = length.saturating_sub(unit_count(text));
        if !left {
            push_units(text, 0..length, out);
        }
        push_repeated(padding, missing / step, out)?;
        push_units(padding, 0..missing % step, out);
        if left {
            push_units(text, 0..length, out);
        }
        Ok(Some(()))
    }))
}

/// An empty `old` is found around every character.
fn replace(call: &Call) -> Result<Expr> {
    Ok(Rowwise::new(call.name, texts(call)?).text(|row, out| {
        for (at, piece) in row.text(0).split(row.text(1)).enumerate() {
            out.extend([if at > 0 { row.text(2) } else { "" }, piece]);
        }
        Some(())
    }))
}

fn translate(call: &Call) -> Result<Expr> {
    Ok(Rowwise::new(call.name, texts(call)?).text(|row, out| {
        let (from, to) = (row.text(1), row.text(2));
        out.extend(row.text(0).chars().filter_map(|c| {
            from.chars()
                .position(|old| old == c)
                .map_or(Some(c), |at| to.chars().nth(at))
        }));
        Some(())
    }))
}

fn locate(call: &Call, text: usize, part: usize) -> Result<Expr> {
    let start = match call.args.len() {
        3 => call.call("coalesce", vec![call.cast(2, &HiveType::Int)?, lit(0)])?,
        _ => lit(1),
    };
    let find = |text: &str, part: &str, start: i64| {
        let skipped = usize::try_from(start - 1)
            .ok()
            .filter(|skipped| *skipped <= text.len())?;
        if part.is_empty() {
            return Some(1);
        }
        let rest = &text[text.char_indices().nth(skipped)?.0..];
        Some(skipped + rest[..rest.find(part)?].chars().count() + 1)
    };
    Ok(
        Rowwise::new("locate", [call.text(text)?, call.text(part)?, start]).value::<Int32Type>(
            move |row| {
                find(row.text(0), row.text(1), row.integer(2))
                    .unwrap_or(0)
                    .try_into()
                    .ok()
            },
        ),
    )
}

fn find_in_set(call: &Call) -> Result<Expr> {
    Ok(
        Rowwise::new(call.name, texts(call)?).value::<Int32Type>(|row| {
            let found = row.text(1).split(',').position(|item| item == row.text(0));
            found.map_or(0, |at| at + 1).try_into().ok()
        }),
    )
}

fn elt(call: &Call) -> Result<Expr> {
    let mut case = vec![call.cast(0, &HiveType::Int)?];
    for (position, at) in (1..).zip(1..call.args.len()) {
        case.extend([lit::<i32>(position), call.text(at)?]);
    }
    call.call("case", case)
}

/// Only a candidate of the value's own type can be equal to it.
fn field(call: &Call) -> Result<Expr> {
    let kind = |at: usize| std::mem::discriminant(&call.types[at]);
    let mut when = vec![lit(false), lit(0)];
    for (position, at) in (1..)
        .zip(1..call.args.len())
        .filter(|(_, at)| kind(*at) == kind(0))
    {
        when.extend([
            call.call("=", vec![call.arg(0), call.arg(at)])?,
            lit::<i32>(position),
        ]);
    }
    when.push(lit(0));
    call.call("when", when)
}

/// The first byte, which Java takes as signed.
fn ascii(call: &Call) -> Result<Expr> {
    Ok(
        Rowwise::new(call.name, texts(call)?).value::<Int32Type>(|row| {
            Some(
                row.bytes(0)
                    .first()
                    .map_or(0, |byte| byte.cast_signed().into()),
            )
        }),
    )
}

fn chr(call: &Call) -> Result<Expr> {
    Ok(
        Rowwise::new(call.name, [call.cast(0, &HiveType::BigInt)?]).text(|row, out| {
            // Hive narrows the code to 16 bits, and has no character for one that is or turns negative.
            let code = row.integer(0);
            out.extend((code >= 0 && code as i16 >= 0).then_some(char::from(code as u8)));
            Some(())
        }),
    )
}

fn levenshtein(call: &Call) -> Result<Expr> {
    Ok(
        Rowwise::new(call.name, texts(call)?).value::<Int32Type>(|row| {
            let [a, b] = [0, 1].map(|at| row.text(at).encode_utf16().collect::<Vec<_>>());
            strsim::generic_levenshtein(&a, &b).try_into().ok()
        }),
    )
}

/// What is not a letter is skipped, and a letter outside A to Z makes the result NULL.
fn soundex(call: &Call) -> Result<Expr> {
    const CODES: &[u8; 26] = b"0123012-02245501262301-202";
    let code = |c: char| {
        CODES
            .get((c as usize).wrapping_sub(usize::from(b'A')))
            .copied()
    };
    Ok(Rowwise::new(call.name, texts(call)?).text(move |row, out| {
        let mut letters = row
            .text(0)
            .chars()
            .filter(|c| c.is_alphabetic())
            .flat_map(char::to_uppercase);
        let Some(first) = letters.next() else {
            return Some(());
        };
        let (mut last, end) = (code(first)?, out.len() + 4);
        out.push(first);
        while out.len() < end {
            match letters.next().map(code) {
                None => out.push('0'),
                Some(None) => return None,
                // H and W do not part two consonants of one code, as a vowel does.
                Some(Some(b'-')) => {}
                Some(Some(next)) => {
                    out.extend((next != b'0' && next != last).then_some(char::from(next)));
                    last = next;
                }
            }
        }
        Some(())
    }))
}
