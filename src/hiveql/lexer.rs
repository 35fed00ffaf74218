//! Hive's words, numbers and strings, as sqlparser's tokens.
//!
//! sqlparser's own tokenizer takes `"text"` and `1L` for names and has other escapes. Here words
//! come out in lower case, strings unescaped, and each token with its bytes in the statement.

use std::fmt::Write;
use std::ops::Range;

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Word};

use super::text::Text;
use crate::error::{Error, Result};

/// Longer symbols come before those that they start with.
const SYMBOLS: [(&str, Token); 27] = [
    ("<=>", Token::Spaceship),
    ("<=", Token::LtEq),
    (">=", Token::GtEq),
    ("<>", Token::Neq),
    ("!=", Token::Neq),
    ("==", Token::Eq),
    ("||", Token::StringConcat),
    (",", Token::Comma),
    ("(", Token::LParen),
    (")", Token::RParen),
    (".", Token::Period),
    ("=", Token::Eq),
    ("<", Token::Lt),
    (">", Token::Gt),
    ("+", Token::Plus),
    ("-", Token::Minus),
    ("*", Token::Mul),
    ("/", Token::Div),
    ("%", Token::Mod),
    ("&", Token::Ampersand),
    ("|", Token::Pipe),
    ("^", Token::Caret),
    ("~", Token::Tilde),
    ("!", Token::ExclamationMark),
    ("[", Token::LBracket),
    ("]", Token::RBracket),
    (":", Token::Colon),
];

/// White space, with what pasting from the web brings: no-break and zero-width spaces, and a BOM.
pub(super) fn is_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}')
}

pub(super) fn is_word_part(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The length of the comment or hint that `text` starts with.
pub(super) fn comment_length(text: &str) -> Option<usize> {
    if text.starts_with("--") {
        return Some(text.find(['\n', '\r']).unwrap_or(text.len()));
    }
    Some(text.strip_prefix("/*")?.find("*/")? + 4)
}

/// The length, with both quotes, of the string or backticked name that `text` starts with.
pub(super) fn quoted_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let quote = *bytes.first()?;
    let mut at = 1;
    loop {
        at += match *bytes.get(at)? {
            b'\\' if quote != b'`' => 2,
            b'`' if quote == b'`' && bytes.get(at + 1) == Some(&b'`') => 2,
            byte if byte == quote => return Some(at + 1),
            _ => 1,
        };
    }
}

/// Writes `name` so that SQL reads it as that name, whatever it holds.
pub fn quote_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Writes `text` as a string literal that holds exactly that text, and no `${variable}`.
pub fn quote_text(text: &str) -> String {
    let mut out = String::from("'");
    for c in text.chars() {
        match c {
            '\'' | '\\' => out.extend(['\\', c]),
            '\t' => out.push_str("\\t"),
            '\n' => out.push_str("\\n"),
            '{' if out.ends_with('$') => out.push_str("\\{"),
            c if c.is_ascii_control() => {
                // Writing to a String cannot fail.
                let _ = write!(out, "\\u{:04x}", u32::from(c));
            }
            c => out.push(c),
        }
    }
    out + "'"
}

/// Cuts a statement into tokens, each with its bytes in [`Text::sql`].
pub(super) fn tokens(text: &Text) -> Result<Vec<(Token, Range<usize>)>> {
    let sql = text.sql();
    let mut tokens: Vec<(Token, Range<usize>)> = Vec::new();
    let mut at = 0;
    while let Some(c) = sql[at..].chars().next() {
        let rest = &sql[at..];
        if let Some(length) = comment_length(rest).or_else(|| is_space(c).then(|| c.len_utf8())) {
            at += length;
            continue;
        }
        let touching = tokens
            .last()
            .filter(|(_, range)| range.end == at)
            .map(|(token, _)| token);
        let (token, length) = token(rest, c, touching)
            .map_err(|error| error.at(text.place(at..at + c.len_utf8())))?;
        tokens.push((token, at..at + length));
        at += length;
    }
    Ok(tokens)
}

/// The token that `rest` starts with, and its length. `touching` is the one that ends just before.
fn token(rest: &str, first: char, touching: Option<&Token>) -> Result<(Token, usize)> {
    let word = |value: String, quote_style| {
        Token::Word(Word {
            value,
            quote_style,
            keyword: Keyword::NoKeyword,
        })
    };
    if matches!(first, '\'' | '"' | '`') {
        let length = quoted_length(rest)
            .ok_or_else(|| Error::invalid(format!("this {first} is never closed")))?;
        let inner = &rest[1..length - 1];
        return match first {
            '`' if inner.is_empty() => Err(Error::invalid("a name cannot be empty")),
            '`' => Ok((
                word(inner.replace("``", "`").to_lowercase(), Some('`')),
                length,
            )),
            _ => Ok((Token::SingleQuotedString(unescape(inner)), length)),
        };
    }
    // In `t.2nd` and `db.2024` neither the dot nor the digits start a number.
    let in_name = match touching {
        Some(Token::Period) => true,
        Some(Token::Word(_) | Token::RParen | Token::RBracket) => first == '.',
        _ => false,
    };
    if !in_name && let Some(length) = number_length(rest) {
        return Ok((Token::Number(rest[..length].to_uppercase(), false), length));
    }
    if is_word_part(first) {
        let length = word_length(rest);
        return Ok((word(rest[..length].to_lowercase(), None), length));
    }
    if rest.starts_with("/*") {
        return Err(Error::invalid("this comment is never closed"));
    }
    match SYMBOLS.iter().find(|(symbol, _)| rest.starts_with(symbol)) {
        Some((symbol, token)) => Ok((token.clone(), symbol.len())),
        None => Err(stray(first)),
    }
}

fn stray(c: char) -> Error {
    let error = Error::invalid(format!("unexpected character `{}`", c.escape_debug()));
    let ascii = match c {
        '‘' | '’' => Some('\''),
        '“' | '”' => Some('"'),
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(u32::from(c) - 0xfee0),
        '$' => return error.help("a variable is written ${name}"),
        _ => None,
    };
    match ascii {
        Some(ascii) => error.help(format!("write the ASCII character {ascii}")),
        None => error,
    }
}

fn word_length(text: &str) -> usize {
    text.find(|c| !is_word_part(c)).unwrap_or(text.len())
}

/// The length of a number with its suffix, as in `1.5e3BD`; `None` for a word such as `2nd`.
fn number_length(text: &str) -> Option<usize> {
    let digits = |from: usize| text[from..].bytes().take_while(u8::is_ascii_digit).count();
    let whole = digits(0);
    let mut end = whole;
    if text[end..].starts_with('.') {
        end += 1 + digits(end + 1);
    }
    if whole == 0 && end < 2 {
        return None;
    }
    if text[end..].starts_with(['e', 'E']) {
        let exponent = end + 1 + usize::from(text[end + 1..].starts_with(['+', '-']));
        if digits(exponent) > 0 {
            end = exponent + digits(exponent);
        }
    }
    let suffix = &text[end..end + word_length(&text[end..])];
    match suffix.to_ascii_uppercase().as_str() {
        "" | "D" | "BD" => Some(end + suffix.len()),
        "Y" | "S" | "L" if end == whole => Some(end + 1),
        _ => text[..end].contains(['.', '+', '-']).then_some(end),
    }
}

/// Resolves a string's backslashes. Octal escapes stop at `\177`, and LIKE's `\%` and `\_` stay.
fn unescape(mut text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    while let Some((before, rest)) = text.split_once('\\') {
        out.push_str(before);
        text = rest;
        let mut units = Vec::new();
        while let Some(unit) = text.strip_prefix('u').and_then(|hex| code(hex, 4, 16)) {
            units.push(unit);
            text = &text[5..];
            // A surrogate pair is two escapes.
            match text.strip_prefix("\\u").and_then(|hex| code(hex, 4, 16)) {
                Some(_) => text = &text[1..],
                None => break,
            }
        }
        if !units.is_empty() {
            out.extend(char::decode_utf16(units).map(|c| c.unwrap_or('?')));
        } else if let Some(byte) = code(text, 3, 8)
            .and_then(|code| u8::try_from(code).ok())
            .filter(u8::is_ascii)
        {
            out.push(byte.into());
            text = &text[3..];
        } else if let Some(c) = text.chars().next() {
            match c {
                '0' => out.push('\0'),
                'b' => out.push('\u{8}'),
                'n' => out.push('\n'),
                'r' => out.push('\r'),
                't' => out.push('\t'),
                'Z' => out.push('\u{1a}'),
                '%' | '_' => out.extend(['\\', c]),
                other => out.push(other),
            }
            text = &text[c.len_utf8()..];
        }
    }
    out + text
}

/// The number that the first `length` characters spell.
fn code(text: &str, length: usize, radix: u32) -> Option<u16> {
    let digits = text
        .get(..length)
        .filter(|digits| !digits.starts_with('+'))?;
    u16::from_str_radix(digits, radix).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::error::Source;
    use crate::hiveql::Variables;

    fn lex(sql: &str) -> Vec<Token> {
        let text = Text::verbatim(Source {
            name: "test".to_owned(),
            text: sql.to_owned(),
        });
        tokens(&text)
            .unwrap()
            .into_iter()
            .map(|(token, _)| token)
            .collect()
    }

    #[test]
    fn digits_start_numbers_and_names() {
        let shown: Vec<_> = lex("1l 2nd 1.5bd 1e3 1e 1.5F t.2d 0x1F")
            .iter()
            .map(|token| match token {
                Token::Number(number, _) => format!("#{number}"),
                other => other.to_string(),
            })
            .collect();
        assert_eq!(
            shown,
            [
                "#1L", "2nd", "#1.5BD", "#1E3", "1e", "#1.5", "f", "t", ".", "2d", "0x1f"
            ]
        );
    }

    #[test]
    fn escapes_are_hives() {
        for (written, value) in [
            (r"\400\200\18", "40020018"),
            (r"\0011\101\0", "\u{1}1A\0"),
            (r"\u00e9\ud83d\ude00\u12", "é😀u12"),
            (r"\u0041u0041", "Au0041"),
            (r"\%\_\d\\", r"\%\_d\"),
        ] {
            assert_eq!(unescape(written), value);
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn quoted_text_reads_back_as_itself(text in "[a'\"`\\\\${};%_0u\\n\\x00\\x01中-]{0,12}") {
            let sql = Variables::default().expand(&quote_text(&text)).unwrap();
            prop_assert_eq!(lex(&sql), [Token::SingleQuotedString(text)]);
        }
    }
}
