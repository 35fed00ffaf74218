//! Values from text, by Hive's rules.

use std::str::FromStr;

use chrono::NaiveDate;

use super::{MICROS_PER_SECOND, SECONDS_PER_DAY};
use crate::error::{Error, Result};

/// A wall-clock time with all the digits that Hive keeps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    /// Whole seconds since 1970-01-01 00:00:00, rounded down.
    pub seconds: i64,
    /// Nanoseconds after that.
    pub nanos: u32,
}

impl Moment {
    /// The moment that a TIMESTAMP holds.
    pub fn from_micros(micros: i64) -> Self {
        Self::from_ticks(micros, MICROS_PER_SECOND)
    }

    /// The moment so many `ticks` after 1970, at up to a billion ticks `per_second`.
    pub fn from_ticks(ticks: i64, per_second: i64) -> Self {
        Self {
            seconds: ticks.div_euclid(per_second),
            nanos: (ticks.rem_euclid(per_second) * (1_000_000_000 / per_second)) as u32,
        }
    }

    /// The value as a TIMESTAMP holds it, or an error if that would lose digits.
    #[inline]
    pub fn micros(self) -> Result<i64> {
        let micros = self.seconds.checked_mul(MICROS_PER_SECOND);
        micros
            .and_then(|micros| micros.checked_add(i64::from(self.nanos / 1000)))
            .filter(|_| self.nanos.is_multiple_of(1000))
            .ok_or_else(|| self.does_not_fit())
    }

    #[cold]
    fn does_not_fit(self) -> Error {
        let mut text = Vec::new();
        super::write_moment(self, &mut text);
        Error::Data(format!(
            "the timestamp {} cannot be held in microseconds without loss; \
             keep it as STRING, or cut it first with substr(text, 1, 26)",
            String::from_utf8_lossy(&text)
        ))
    }

    /// Nanoseconds since 1970, which reach from 1677 to 2262.
    pub fn as_nanos(self) -> Option<i64> {
        let whole = self.seconds.checked_mul(1_000_000_000)?;
        whole.checked_add(self.nanos.into())
    }

    /// The days since 1970-01-01.
    pub fn days(self) -> i32 {
        self.seconds.div_euclid(SECONDS_PER_DAY) as i32
    }
}

/// An integer of any width: a sign, digits and a fraction, which is dropped. No spaces.
#[inline]
pub fn parse_int<T: TryFrom<i64>>(text: impl AsRef<[u8]>) -> Option<T> {
    T::try_from(parse_i64(text.as_ref())?).ok()
}

#[inline]
fn parse_i64(text: &[u8]) -> Option<i64> {
    let (negative, digits) = split_sign(text);
    if digits.is_empty() || text == b"." {
        return None;
    }
    // Counted downwards, because the least integer has no opposite.
    let mut value = 0i64;
    for (at, &byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' => value = value.checked_mul(10)?.checked_sub((byte - b'0').into())?,
            b'.' if digits[at + 1..].iter().all(u8::is_ascii_digit) => break,
            _ => return None,
        }
    }
    if negative {
        Some(value)
    } else {
        value.checked_neg()
    }
}

/// A DOUBLE as Java reads one, with spaces around it, a final `d` or `f`, `NaN` or `Infinity`.
#[inline]
pub fn parse_double(text: impl AsRef<[u8]>) -> Option<f64> {
    parse_java_float(text.as_ref())
}

/// A FLOAT, in the forms of [`parse_double`].
#[inline]
pub fn parse_float(text: impl AsRef<[u8]>) -> Option<f32> {
    parse_java_float(text.as_ref())
}

fn parse_java_float<T: FromStr>(text: &[u8]) -> Option<T> {
    let text = trim(text);
    let number = match text {
        [.., b'0'..=b'9' | b'.'] => text,
        [.., b'0'..=b'9' | b'.', b'd' | b'D' | b'f' | b'F'] => &text[..text.len() - 1],
        _ if matches!(split_sign(text).1, b"NaN" | b"Infinity") => text,
        _ => return None,
    };
    str::from_utf8(number).ok()?.parse().ok()
}

/// A decimal's unscaled value, rounded half up; `None` also if it has too many whole digits.
pub fn parse_decimal(text: impl AsRef<[u8]>, precision: u8, scale: i8) -> Option<i128> {
    let (negative, text) = split_sign(trim(text.as_ref()));
    let (whole, rest) = split_digits(text);
    let (fraction, rest) = match rest {
        [b'.', rest @ ..] => split_digits(rest),
        _ => (&rest[..0], rest),
    };
    let exponent = match rest {
        [] => 0,
        [b'e' | b'E', power @ ..] if !power.contains(&b'.') => parse_int::<i16>(power)?,
        _ => return None,
    };
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let Ok(kept) = usize::try_from(whole.len() as i64 + i64::from(exponent) + i64::from(scale))
    else {
        return Some(0);
    };
    let mut digits = whole.iter().chain(fraction).map(|digit| digit - b'0');
    let mut next = || digits.next().unwrap_or(0);
    // The first 19 digits fit in a machine word, which is most often all of them.
    let short = (0..kept.min(19)).fold(0u64, |value, _| value * 10 + u64::from(next()));
    let mut value = u128::from(short);
    for _ in 19..kept {
        value = value.checked_mul(10)?.checked_add(next().into())?;
    }
    value = value.checked_add((next() >= 5).into())?;
    let value = i128::try_from(value).ok()?;
    (value < power_of_ten(precision.into())?).then_some(if negative { -value } else { value })
}

/// Ten to a power of at most 38.
#[inline]
pub fn power_of_ten(exponent: usize) -> Option<i128> {
    const POWERS: [i128; 39] = {
        let mut powers = [1; 39];
        let mut at = 1;
        while at < powers.len() {
            powers[at] = powers[at - 1] * 10;
            at += 1;
        }
        powers
    };
    POWERS.get(exponent).copied()
}

/// `true` or `false`, in any case, as in a text file.
#[inline]
pub fn parse_boolean(text: impl AsRef<[u8]>) -> Option<bool> {
    let is = |word: &[u8]| text.as_ref().eq_ignore_ascii_case(word);
    if is(b"true") {
        Some(true)
    } else {
        is(b"false").then_some(false)
    }
}

/// The days since 1970 of exactly `yyyy-M-d`, as in a text file.
#[inline]
pub fn parse_date(text: impl AsRef<[u8]>) -> Option<i32> {
    let (days, rest) = take_date(text.as_ref())?;
    rest.is_empty().then_some(days)
}

/// Exactly `yyyy-M-d H:m:s` with up to nine digits after it, as in a text file.
#[inline]
pub fn parse_timestamp(text: impl AsRef<[u8]>) -> Option<Moment> {
    let (days, rest) = take_date(trim(text.as_ref()))?;
    at_time(days, rest, 9)
}

/// What CAST reads as a DATE or a TIMESTAMP: a date, with or without a time and spaces around.
#[inline]
pub fn parse_moment(text: impl AsRef<[u8]>) -> Option<Moment> {
    match take_date(trim(text.as_ref()))? {
        (days, []) => Some(Moment {
            seconds: i64::from(days) * SECONDS_PER_DAY,
            nanos: 0,
        }),
        (days, rest) => at_time(days, rest, usize::MAX),
    }
}

/// The first `length` characters of `text`, as a VARCHAR keeps them.
#[inline]
pub fn fit_varchar(text: &str, length: u32) -> &str {
    if text.len() <= length as usize {
        return text;
    }
    let end = text.char_indices().nth(length as usize);
    end.map_or(text, |(end, _)| &text[..end])
}

/// The same without trailing spaces, as a CHAR is held.
#[inline]
pub fn fit_char(text: &str, length: u32) -> &str {
    fit_varchar(text, length).trim_end_matches(' ')
}

#[inline]
fn take_date(text: &[u8]) -> Option<(i32, &[u8])> {
    let (year, rest) = text.split_at_checked(4)?;
    let year = year.iter().all(u8::is_ascii_digit).then(|| number(year))?;
    let (month, rest) = take_field(rest, b'-')?;
    let (day, rest) = take_field(rest, b'-')?;
    let date = NaiveDate::from_ymd_opt(year as i32, month, day)?;
    Some((date.to_epoch_days(), rest))
}

#[inline]
fn at_time(days: i32, text: &[u8], most_digits: usize) -> Option<Moment> {
    let (hour, rest) = take_field(text, b' ')?;
    let (minute, rest) = take_field(rest, b':')?;
    let (second, rest) = take_field(rest, b':')?;
    let nanos = match rest {
        [] => 0,
        [b'.', digits @ ..]
            if (1..=most_digits).contains(&digits.len())
                && digits.iter().take(9).all(u8::is_ascii_digit) =>
        {
            let kept = digits.len().min(9);
            number(&digits[..kept]) * 10u32.pow(9 - kept as u32)
        }
        _ => return None,
    };
    (hour < 24 && minute < 60 && second < 60).then(|| Moment {
        seconds: i64::from(days) * SECONDS_PER_DAY + i64::from(hour * 3600 + minute * 60 + second),
        nanos,
    })
}

/// One or two digits after `mark`.
#[inline]
fn take_field(text: &[u8], mark: u8) -> Option<(u32, &[u8])> {
    match *text.strip_prefix(&[mark])? {
        [tens @ b'0'..=b'9', ones @ b'0'..=b'9', ref rest @ ..] => {
            Some((number(&[tens, ones]), rest))
        }
        [ones @ b'0'..=b'9', ref rest @ ..] => Some((number(&[ones]), rest)),
        _ => None,
    }
}

#[inline]
fn number(digits: &[u8]) -> u32 {
    digits
        .iter()
        .fold(0, |value, digit| value * 10 + u32::from(digit - b'0'))
}

#[inline]
fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|b| b.is_ascii_digit()).count())
}

#[inline]
fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

/// Java's `trim`, which takes control characters too.
#[inline]
fn trim(mut text: &[u8]) -> &[u8] {
    while let [0..=b' ', rest @ ..] | [rest @ .., 0..=b' '] = text {
        text = rest;
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_drop_a_fraction_and_refuse_the_rest() {
        assert_eq!(parse_int("-1.9"), Some(-1));
        assert_eq!(parse_int("-9223372036854775808"), Some(i64::MIN));
        for bad in ["", "-", " 1", "1e3", "1.x", "2147483648"] {
            assert_eq!(parse_int::<i32>(bad), None, "{bad}");
        }
    }

    #[test]
    fn doubles_take_only_javas_words() {
        assert_eq!(parse_double(" 1.5d "), Some(1.5));
        assert_eq!(parse_double("-Infinity"), Some(f64::NEG_INFINITY));
        for bad in ["inf", "nan", "infinity", ".", "1e", ""] {
            assert_eq!(parse_double(bad), None, "{bad}");
        }
    }

    #[test]
    fn decimals_round_half_up_within_their_precision() {
        assert_eq!(parse_decimal("-1.255", 4, 2), Some(-126));
        assert_eq!(parse_decimal("5e-3", 4, 2), Some(1));
        assert_eq!(parse_decimal("5e-9", 4, 2), Some(0));
        assert_eq!(parse_decimal("99.995", 4, 2), None);
        assert_eq!(
            parse_decimal("9".repeat(38), 38, 0),
            Some(10i128.pow(38) - 1)
        );
        assert_eq!(parse_decimal("9".repeat(39), 38, 0), None);
    }

    #[test]
    fn a_timestamp_that_would_lose_digits_is_an_error() {
        let micros = |text| parse_timestamp(text).unwrap().micros();
        assert_eq!(micros("1969-12-31 23:59:59.5").unwrap(), -500_000);
        assert!(micros("2024-02-29 00:00:00.0000001").is_err());
        assert_eq!(parse_timestamp("2024-02-29"), None);
        assert_eq!(parse_moment("2023-02-29"), None);
    }
}
