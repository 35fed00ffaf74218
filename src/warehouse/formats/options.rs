//! The properties of the three text formats, read as Hive reads them.
//!
//! A value that lalian cannot honour is refused when the table is declared, not when it is read.

use super::Properties;
use super::charset::Charset;
use crate::error::{Error, Result};
use crate::types::DatePattern;

/// The separators of the levels of nesting that DDL cannot name, from the fourth on.
const DEEPER_SEPARATORS: [u8; 23] = [
    4, 5, 6, 7, 8, 11, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 28, 29, 30, 31,
];

/// What all text formats share.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct LineOptions {
    /// `skip.header.line.count`.
    pub header: usize,
    /// `skip.footer.line.count`.
    pub footer: usize,
    /// `serialization.encoding`.
    pub charset: Charset,
    /// `timestamp.formats`, tried before Hive's own form.
    pub timestamps: Vec<DatePattern>,
}

/// The properties of `ROW FORMAT DELIMITED`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TextOptions {
    pub(super) lines: LineOptions,
    /// Between fields, then between the parts of each level of nesting.
    pub(super) separators: Vec<u8>,
    /// The field separator as declared, if that has more than the one character that Hive uses.
    pub(super) long_separator: Option<String>,
    pub(super) escape: Option<u8>,
    /// `serialization.escape.crlf`.
    pub(super) escapes_line_breaks: bool,
    /// The text that stands for NULL.
    pub(super) null: String,
    /// `serialization.last.column.takes.rest`.
    pub(super) last_takes_rest: bool,
}

/// The properties of OpenCSVSerde.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CsvOptions {
    pub(super) lines: LineOptions,
    pub(super) separator: u8,
    pub(super) quote: u8,
    pub(super) escape: Option<u8>,
    /// `lalian.header`: each file is RFC 4180, and its first row says which column is where.
    pub(super) by_name: bool,
}

/// The properties of JsonSerDe.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JsonOptions {
    pub(super) lines: LineOptions,
}

impl LineOptions {
    fn new(properties: &Properties) -> Result<Self> {
        let count = |key: &str| match properties.get(key) {
            None => Ok(0),
            Some(text) => text
                .trim()
                .parse::<u32>()
                .map(|count| count as usize)
                .map_err(|_| {
                    Error::invalid(format!("{key} must be a number of lines, not '{text}'"))
                }),
        };
        let charset = properties
            .get("serialization.encoding")
            .map(|name| Charset::named(name));
        let timestamps = properties.get("timestamp.formats").into_iter();
        let timestamps = timestamps
            .flat_map(|list| list.split(','))
            .filter(|one| !one.is_empty());
        Ok(Self {
            header: count("skip.header.line.count")?,
            footer: count("skip.footer.line.count")?,
            charset: charset.transpose()?.unwrap_or_default(),
            timestamps: timestamps.map(timestamp_pattern).collect::<Result<_>>()?,
        })
    }
}

fn timestamp_pattern(pattern: &str) -> Result<DatePattern> {
    let mut unquoted = pattern.split('\'').step_by(2);
    if pattern.eq_ignore_ascii_case("millis") || unquoted.any(|part| part.contains(['z', 'Z', 'X']))
    {
        return Err(Error::unsupported(format!(
            "'{pattern}' in timestamp.formats, which depends on a time zone,"
        ))
        .help("declare the column as STRING or BIGINT and convert it in the query"));
    }
    DatePattern::new(pattern)
}

impl TextOptions {
    pub(super) fn new(properties: &Properties) -> Result<Self> {
        let first_of = |keys: &[&'static str]| {
            let mut found = keys
                .iter()
                .filter_map(|&key| Some((key, properties.get(key)?.as_str())));
            found.next()
        };
        // Hive takes what looks like a number as the code of a byte.
        let byte = |keys: &[&'static str], default: u8| match first_of(keys) {
            None | Some((_, "")) => Ok(default),
            Some((key, text)) => {
                let code = text.parse::<i8>().map(i8::cast_unsigned);
                mark(key, text, code.unwrap_or(text.as_bytes()[0]))
            }
        };
        if let Some((_, text)) = first_of(&["line.delim"])
            && !matches!(text, "\n" | "10")
        {
            return Err(Error::invalid("LINES TERMINATED BY must be '\\n'")
                .help("lines that end in \\r\\n are read all the same"));
        }
        let field = ["field.delim", "serialization.format"];
        let mut separators = vec![
            byte(&field, 1)?,
            byte(&["colelction.delim", "collection.delim"], 2)?,
            byte(&["mapkey.delim"], 3)?,
        ];
        separators.extend(DEEPER_SEPARATORS);
        let escape = first_of(&["escape.delim"]).map(|_| byte(&["escape.delim"], b'\\'));
        let escape = escape.transpose()?;
        if escape == Some(separators[0]) {
            return Err(Error::invalid(
                "ESCAPED BY and FIELDS TERMINATED BY name the same character",
            ));
        }
        let declared = first_of(&field).map(|(_, text)| text);
        let long_separator = declared.filter(|text| text.len() > 1 && text.parse::<i8>().is_err());
        let null = first_of(&["serialization.null.format"]).map_or("\\N", |(_, text)| text);
        Ok(Self {
            lines: LineOptions::new(properties)?,
            separators,
            long_separator: long_separator.map(str::to_owned),
            escape,
            escapes_line_breaks: flag(properties, "serialization.escape.crlf"),
            null: null.to_owned(),
            last_takes_rest: flag(properties, "serialization.last.column.takes.rest"),
        })
    }

    /// The separator between the parts of a value that is `level` deep; a row is level 0.
    pub(super) fn separator(&self, level: usize) -> Result<u8> {
        self.separators.get(level).copied().ok_or_else(|| {
            let levels = self.separators.len();
            Error::unsupported(format!(
                "nesting of more than {levels} levels in a text table"
            ))
        })
    }
}

impl CsvOptions {
    pub(super) fn new(properties: &Properties) -> Result<Self> {
        let byte = |key: &str, default: u8| match properties.get(key) {
            Some(text) => mark(key, text, text.bytes().next().unwrap_or(0)),
            None => Ok(default),
        };
        let by_name = flag(properties, "lalian.header");
        let (separator, quote) = (byte("separatorChar", b',')?, byte("quoteChar", b'"')?);
        // Hive's default is the quote, by which it means a backslash.
        let escape = match byte("escapeChar", b'"')? {
            0 => None,
            b'"' => (!by_name).then_some(b'\\'),
            other => Some(other),
        };
        if separator == quote || escape == Some(separator) || escape == Some(quote) {
            return Err(Error::invalid(
                "separatorChar, quoteChar and escapeChar must be different characters",
            ));
        }
        let mut lines = LineOptions::new(properties)?;
        lines.header = lines.header.max(by_name.into());
        Ok(Self {
            lines,
            separator,
            quote,
            escape,
            by_name,
        })
    }
}

impl JsonOptions {
    pub(super) fn new(properties: &Properties) -> Result<Self> {
        LineOptions::new(properties).map(|lines| Self { lines })
    }
}

fn flag(properties: &Properties, key: &str) -> bool {
    properties
        .get(key)
        .is_some_and(|text| text.eq_ignore_ascii_case("true"))
}

/// `byte`, which the property `key` gives as `text`, if it can mark the parts of a line.
fn mark(key: &str, text: &str, byte: u8) -> Result<u8> {
    if byte.is_ascii() && !matches!(byte, b'\n' | b'\r') {
        return Ok(byte);
    }
    Err(
        Error::unsupported(format!("'{}' as {key}", text.escape_debug()))
            .help("it must be an ASCII character other than a line break"),
    )
}
