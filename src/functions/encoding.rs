//! Between text and bytes: character sets and Base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use datafusion::arrow::datatypes::{BinaryType, DataType};
use datafusion::logical_expr::Expr;
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use super::rowwise::Rowwise;
use super::string::text_or_bytes;
use super::{Call, Function};
use crate::error::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("encode", 2..=2, "encode(text, charset)", encode),
    Function::new("decode", 2..=2, "decode(bytes, charset)", decode),
    Function::new("base64", 1..=1, "base64(bytes)", base64),
    Function::new("unbase64", 1..=1, "unbase64(text)", unbase64),
];

/// A character set as Java means its name, which for these few is not as browsers do.
enum Charset {
    /// One byte for each character up to this one.
    Bytes(u8),
    /// UTF-16 after a byte order mark.
    Marked,
    Other(&'static Encoding),
}

impl Charset {
    fn new(name: &str) -> Result<(Self, String)> {
        let charset = match name.to_ascii_uppercase().as_str() {
            "US-ASCII" | "ASCII" => Self::Bytes(0x7F),
            "ISO-8859-1" | "ISO8859-1" | "ISO8859_1" | "LATIN1" => Self::Bytes(0xFF),
            "UTF-16" => Self::Marked,
            _ => Self::Other(
                Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(|| {
                    Error::invalid(format!("there is no character set `{name}`"))
                        .help("write a name such as UTF-8, UTF-16BE, ISO-8859-1 or GBK")
                })?,
            ),
        };
        Ok((charset, name.to_owned()))
    }

    fn encode(&self, text: &str, out: &mut Vec<u8>) -> Option<()> {
        let units = text.encode_utf16();
        match *self {
            Self::Bytes(last) => {
                for c in text.chars() {
                    out.push(u8::try_from(c).ok().filter(|byte| *byte <= last)?);
                }
            }
            Self::Marked => {
                let mark = (!text.is_empty()).then_some(0xFEFF);
                out.extend(mark.into_iter().chain(units).flat_map(u16::to_be_bytes));
            }
            Self::Other(encoding) if encoding == UTF_16BE => {
                out.extend(units.flat_map(u16::to_be_bytes))
            }
            Self::Other(encoding) if encoding == UTF_16LE => {
                out.extend(units.flat_map(u16::to_le_bytes))
            }
            Self::Other(encoding) => {
                let (bytes, _, unmappable) = encoding.encode(text);
                out.extend_from_slice((!unmappable).then_some(&bytes)?);
            }
        }
        Some(())
    }

    fn decode(&self, bytes: &[u8], out: &mut String) -> Option<()> {
        let (encoding, bytes) = match (self, bytes) {
            (Self::Bytes(last), _) => {
                out.extend(bytes.iter().copied().map(char::from));
                return bytes.iter().all(|byte| byte <= last).then_some(());
            }
            (Self::Marked, [0xFF, 0xFE, rest @ ..]) => (UTF_16LE, rest),
            (Self::Marked, [0xFE, 0xFF, rest @ ..] | rest) => (UTF_16BE, rest),
            (Self::Other(encoding), _) => (*encoding, bytes),
        };
        out.push_str(&encoding.decode_without_bom_handling_and_without_replacement(bytes)?);
        Some(())
    }
}

fn encode(call: &Call) -> Result<Expr> {
    let mut kernel = Rowwise::new(call.name, [call.text(0)?]);
    let charset = kernel.pattern(call.text(1)?, Charset::new)?;
    Ok(kernel.batch(DataType::Binary, move |batch| {
        batch.written::<BinaryType, Vec<u8>>(|row, out| {
            let text = row.text(0);
            charset.with(row, |(charset, name)| {
                let lacks =
                    || Error::Data(format!("encode: {name} cannot hold `{text}`; use UTF-8"));
                charset.encode(text, out).ok_or_else(lacks).map(Some)
            })
        })
    }))
}

fn decode(call: &Call) -> Result<Expr> {
    if !matches!(call.types[0], DataType::Binary | DataType::Null) {
        return Err(call.wrong_type(0, "binary"));
    }
    let mut kernel = Rowwise::new(call.name, [call.arg(0)]);
    let charset = kernel.pattern(call.text(1)?, Charset::new)?;
    Ok(kernel.try_text(move |row, out| {
        let bytes = row.bytes(0);
        charset.with(row, |(charset, name)| {
            charset.decode(bytes, out).map(Some).ok_or_else(|| {
                let start = &bytes[..bytes.len().min(16)];
                Error::Data(format!(
                    "decode: the value that starts {start:02X?} is not {name}"
                ))
            })
        })
    }))
}

fn base64(call: &Call) -> Result<Expr> {
    Ok(
        Rowwise::new(call.name, [text_or_bytes(call, 0)?]).text(|row, out| {
            STANDARD.encode_string(row.bytes(0), out);
            Some(())
        }),
    )
}

/// Takes both alphabets, skips what is in neither, and stops at the first `=`.
fn unbase64(call: &Call) -> Result<Expr> {
    let digit = |byte: &u8| match byte {
        b'A'..=b'Z' => Some(byte - b'A'),
        b'a'..=b'z' => Some(byte - b'a' + 26),
        b'0'..=b'9' => Some(byte - b'0' + 52),
        b'+' | b'-' => Some(62),
        b'/' | b'_' => Some(63),
        _ => None,
    };
    Ok(
        Rowwise::new(call.name, [call.text(0)?]).batch(DataType::Binary, move |batch| {
            batch.written::<BinaryType, Vec<u8>>(|row, out| {
                let (mut held, mut bits) = (0u32, 0);
                for digit in row
                    .bytes(0)
                    .iter()
                    .take_while(|byte| **byte != b'=')
                    .filter_map(digit)
                {
                    (held, bits) = (held << 6 | u32::from(digit), bits + 6);
                    if bits >= 8 {
                        bits -= 8;
                        out.push((held >> bits) as u8);
                    }
                }
                Ok(Some(()))
            })
        }),
    )
}
