//! The character encoding of a text file: `serialization.encoding`.
//!
//! Only encodings that spell line breaks as ASCII does are accepted, so a file can be cut into
//! lines before it is decoded.

use std::borrow::Cow;
use std::fmt;

use encoding_rs::{Encoding, mem};

use crate::error::{Error, Result};

/// An encoding, with the meaning that Java gives its name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Charset {
    #[default]
    Utf8,
    /// The web's standard reads this name and the next as windows-1252, which Java does not.
    Latin1,
    Ascii,
    Other(&'static Encoding),
}

impl Charset {
    pub fn named(name: &str) -> Result<Self> {
        let label = name.trim().to_ascii_lowercase();
        let label = match label.as_str() {
            "cp936" | "ms936" => "gbk",
            "cp932" => "shift_jis",
            "cp949" | "ms949" => "euc-kr",
            "cp950" | "ms950" => "big5",
            other => other,
        };
        match Encoding::for_label(label.as_bytes()) {
            Some(encoding) if encoding == encoding_rs::UTF_8 => Ok(Self::Utf8),
            Some(_) if label.ends_with("ascii") => Ok(Self::Ascii),
            Some(encoding) if encoding == encoding_rs::WINDOWS_1252 && !label.contains("1252") => {
                Ok(Self::Latin1)
            }
            Some(encoding) if encoding.is_ascii_compatible() => Ok(Self::Other(encoding)),
            _ => Err(Error::unsupported(format!("the encoding '{name}'"))
                .help("use one such as UTF-8, GBK, GB18030, Big5, Shift_JIS or windows-1252")),
        }
    }

    /// The text of `bytes`, if they are all of this encoding.
    pub fn decode(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        match self {
            Self::Ascii if !bytes.is_ascii() => None,
            Self::Utf8 | Self::Ascii => simdutf8::basic::from_utf8(bytes).ok().map(Cow::Borrowed),
            Self::Latin1 => Some(mem::decode_latin1(bytes)),
            Self::Other(encoding) => {
                encoding.decode_without_bom_handling_and_without_replacement(bytes)
            }
        }
    }

    /// The text of `bytes`, with U+FFFD for what is not of this encoding.
    pub fn decode_lossy(self, bytes: &[u8]) -> Cow<'_, str> {
        let ascii = |&byte: &u8| {
            if byte.is_ascii() {
                byte.into()
            } else {
                '\u{fffd}'
            }
        };
        match self {
            Self::Utf8 => String::from_utf8_lossy(bytes),
            Self::Latin1 => mem::decode_latin1(bytes),
            Self::Ascii => bytes.iter().map(ascii).collect(),
            Self::Other(encoding) => encoding.decode_without_bom_handling(bytes).0,
        }
    }

    /// The bytes of `text`, if this encoding has all its characters.
    pub fn encode(self, text: &str) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Ascii if !text.is_ascii() => None,
            Self::Utf8 | Self::Ascii => Some(text.as_bytes().into()),
            Self::Latin1 => mem::is_str_latin1(text).then(|| mem::encode_latin1_lossy(text)),
            Self::Other(encoding) => {
                let (bytes, _, lacked_some) = encoding.encode(text);
                (!lacked_some).then_some(bytes)
            }
        }
    }
}

impl fmt::Display for Charset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Utf8 => "UTF-8",
            Self::Latin1 => "ISO-8859-1",
            Self::Ascii => "US-ASCII",
            Self::Other(encoding) => encoding.name(),
        })
    }
}
