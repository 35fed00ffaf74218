//! Java's `SimpleDateFormat` patterns, in which Hive spells dates: `yyyy-MM-dd HH:mm:ss`.
//!
//! A [`DatePattern`] is compiled once, then formats and parses without allocating. It answers as
//! Java does in the US locale, where weeks start on Sunday, except that a date which does not
//! exist (30 February) fails to parse instead of rolling over.

use std::fmt::{self, Write};

use chrono::{Datelike, NaiveDate, NaiveDateTime, Offset, TimeDelta, Timelike, Utc};

use crate::error::{Error, Result};

#[rustfmt::skip]
const MONTHS: [&str; 12] = [
    "January", "February", "March", "April", "May", "June", "July", "August", "September",
    "October", "November", "December",
];
/// The days of the week, in the order of [`java_weekday`].
#[rustfmt::skip]
pub const WEEKDAYS: [&str; 7] = [
    "Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday",
];
/// The zone names that a text may hold, with their hours east of Greenwich.
#[rustfmt::skip]
const ZONE_NAMES: [(&str, i32); 15] = [
    ("UTC", 0), ("GMT", 0), ("EST", -5), ("EDT", -4), ("CST", -6), ("CDT", -5), ("MST", -7),
    ("MDT", -6), ("PST", -8), ("PDT", -7), ("CET", 1), ("CEST", 2), ("HKT", 8), ("JST", 9),
    ("KST", 9),
];

/// A compiled pattern.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct DatePattern {
    parts: Vec<Part>,
    /// The earliest year that two digits can mean: Java looks 80 years back.
    pivot_year: i32,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Part {
    Text(String),
    /// A pattern letter and how often it is repeated.
    Field(char, usize),
}

/// What [`DatePattern::parse`] read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ParsedTime<'a> {
    /// The wall-clock time. Fields that the pattern lacks are those of 1970-01-01 00:00:00.
    pub local: NaiveDateTime,
    /// Seconds east of Greenwich, if the text says.
    pub offset: Option<i32>,
    /// The name, such as `CST`, that `offset` was taken from.
    pub zone_name: Option<&'static str>,
    /// The text after the last field, which Java ignores.
    pub rest: &'a str,
}

impl DatePattern {
    /// Compiles a pattern, or says which letter or quote is wrong.
    pub fn new(pattern: &str) -> Result<Self> {
        let mut parts = Vec::new();
        let mut quoted = false;
        let mut chars = pattern.chars().peekable();
        while let Some(c) = chars.next() {
            if c == '\'' && chars.next_if_eq(&'\'').is_none() {
                quoted = !quoted;
            } else if quoted || !c.is_ascii_alphabetic() {
                match parts.last_mut() {
                    Some(Part::Text(text)) => text.push(c),
                    _ => parts.push(Part::Text(c.into())),
                }
            } else {
                let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count();
                if !"GyYMLwWDdFEuaHkKhmsSzZX".contains(c) || (c == 'X' && count > 3) {
                    return Err(Error::invalid(format!(
                        "`{c}` means nothing in the date pattern `{pattern}`"
                    ))
                    .help("put plain letters in single quotes, as in yyyy-MM-dd'T'HH"));
                }
                if c == 'z' && count > 3 {
                    return Err(Error::unsupported("a zone's long name (`zzzz`)"));
                }
                parts.push(Part::Field(c, count));
            }
        }
        if quoted {
            let message = format!("a quote is not closed in the date pattern `{pattern}`");
            return Err(Error::invalid(message));
        }
        let pivot_year = Utc::now().year() - 80;
        Ok(Self { parts, pivot_year })
    }

    /// Appends a wall-clock time in UTC to `out`.
    pub fn format(&self, local: NaiveDateTime, out: &mut String) {
        self.format_in(local, || Utc, out);
    }

    /// Appends a wall-clock time to `out`, asking for its `offset` only if the pattern shows it.
    pub fn format_in<O: Offset + fmt::Display>(
        &self,
        local: NaiveDateTime,
        offset: impl Fn() -> O,
        out: &mut String,
    ) {
        for part in &self.parts {
            match *part {
                Part::Text(ref text) => out.push_str(text),
                Part::Field('z', _) => {
                    // Writing to a String cannot fail.
                    let _ = write!(out, "{}", offset());
                }
                Part::Field(letter @ ('Z' | 'X'), count) => {
                    push_offset(offset().fix().local_minus_utc(), letter, count, out);
                }
                Part::Field(letter, count) => push_field(local, letter, count, out),
            }
        }
    }

    /// Reads the start of `text`; `None` if it does not fit or names a time that does not exist.
    pub fn parse<'a>(&self, mut text: &'a str) -> Option<ParsedTime<'a>> {
        let mut fields = Fields::default();
        for (at, part) in self.parts.iter().enumerate() {
            match *part {
                Part::Text(ref literal) => text = text.strip_prefix(literal.as_str())?,
                Part::Field(letter, count) => {
                    // Only a field that touches the next one is held to its width.
                    let touches = matches!(self.parts.get(at + 1), Some(Part::Field(..)));
                    let width = if touches { count } else { usize::MAX };
                    self.read_field(&mut fields, letter, count, width, &mut text)?;
                }
            }
        }
        Some(ParsedTime {
            local: fields.resolve()?,
            offset: fields.offset,
            zone_name: fields.zone_name,
            rest: text,
        })
    }

    fn read_field(
        &self,
        fields: &mut Fields,
        letter: char,
        count: usize,
        width: usize,
        text: &mut &str,
    ) -> Option<()> {
        let length = text.len();
        *text = text.trim_start_matches([' ', '\t']);
        match letter {
            'G' => take_name(text, &["AD"]).map(drop)?,
            'M' | 'L' if count > 2 => fields.month = Some(take_name(text, &MONTHS)? + 1),
            'E' => fields.weekday = Some(take_name(text, &WEEKDAYS)?),
            'a' => fields.afternoon = take_name(text, &["AM", "PM"])? == 1,
            'X' => fields.offset = Some(take_iso_offset(text, count)?),
            'z' | 'Z' => fields.take_zone(text)?,
            _ => {
                let width = width.saturating_sub(length - text.len());
                let (number, digits) = take_number(text, width)?;
                let year = || match i32::try_from(number).ok()? {
                    short if count <= 2 && digits == 2 => {
                        Some(self.pivot_year + (short - self.pivot_year).rem_euclid(100))
                    }
                    year => (year > 0).then_some(year),
                };
                match letter {
                    'y' => (fields.year, fields.by_week_year) = (Some(year()?), false),
                    'Y' => (fields.year, fields.by_week_year) = (Some(year()?), true),
                    'M' | 'L' => fields.month = Some(number),
                    'd' => (fields.day, fields.ordinal) = (Some(number), None),
                    'D' => fields.ordinal = Some(number),
                    'w' => fields.week = Some(number),
                    'W' => fields.week_of_month = Some(number),
                    'F' => fields.nth_weekday = Some(number),
                    'u' => fields.weekday = Some((1..=7).contains(&number).then_some(number % 7)?),
                    'H' => fields.hour_of_day = Some(number),
                    'k' => fields.hour_of_day = Some(if number == 24 { 0 } else { number }),
                    'K' => fields.hour = number,
                    'h' => fields.hour = if number == 12 { 0 } else { number },
                    'm' => fields.minute = number,
                    's' => fields.second = number,
                    _ => fields.millis = number,
                }
            }
        }
        Some(())
    }
}

/// The day number of 15 October 1582.
const GREGORIAN_REFORM: i64 = -141_427;

/// A DATE's days since 1970 as Hive 2.3 counts them: in Java's calendar, which is Julian before
/// 15 October 1582.
#[inline]
pub fn to_java_days(days: i64) -> i64 {
    let early = i32::try_from(days).ok().filter(|_| days < GREGORIAN_REFORM);
    let Some(date) = early.and_then(NaiveDate::from_epoch_days) else {
        return days;
    };
    let year = i64::from(date.year()) - i64::from(date.month() <= 2);
    days + year.div_euclid(100) - year.div_euclid(400) - 2
}

/// The inverse of [`to_java_days`]; `None` for a leap day that only the Julian calendar has.
#[inline]
pub fn from_java_days(days: i64) -> Option<i64> {
    if days >= GREGORIAN_REFORM {
        return Some(days);
    }
    // Counted from 1 March of the year 0, so that a leap day ends its year.
    let days = days + 719_470;
    let year = (4 * days + 3).div_euclid(1461);
    let ordinal = days - (1461 * year).div_euclid(4);
    let month = (5 * ordinal + 2) / 153;
    let day = ordinal - (153 * month + 2) / 5 + 1;
    let year = i32::try_from(year + i64::from(month >= 10)).ok()?;
    let date = NaiveDate::from_ymd_opt(year, ((month + 2) % 12 + 1) as u32, day as u32)?;
    Some(date.to_epoch_days().into())
}

/// 0 for Sunday to 6 for Saturday.
pub fn java_weekday(date: NaiveDate) -> u32 {
    (to_java_days(date.to_epoch_days().into()) + 4).rem_euclid(7) as u32
}

/// The year and the week within it, where week 1 holds 1 January.
fn week_of_year(date: NaiveDate) -> (i32, u32) {
    let saturday = date.checked_add_days(chrono::Days::new((6 - java_weekday(date)).into()));
    let saturday = saturday.unwrap_or(date);
    (saturday.year(), saturday.ordinal0() / 7 + 1)
}

fn push_field(local: NaiveDateTime, letter: char, count: usize, out: &mut String) {
    let date = local.date();
    let name = |name: &'static str| if count > 3 { name } else { &name[..3] };
    let year = |year: i32| {
        let of_era = if year > 0 { year } else { 1 - year }.unsigned_abs();
        if count == 2 { of_era % 100 } else { of_era }
    };
    let number = match letter {
        'G' => return out.push_str(if date.year() > 0 { "AD" } else { "BC" }),
        'M' | 'L' if count > 2 => return out.push_str(name(MONTHS[date.month0() as usize])),
        'E' => return out.push_str(name(WEEKDAYS[java_weekday(date) as usize])),
        'a' => return out.push_str(if local.hour() < 12 { "AM" } else { "PM" }),
        'y' => year(date.year()),
        'Y' => year(week_of_year(date).0),
        'M' | 'L' => date.month(),
        'w' => week_of_year(date).1,
        'W' => (date.day0() + 6 - java_weekday(date)) / 7 + 1,
        'D' => date.ordinal(),
        'd' => date.day(),
        'F' => date.day0() / 7 + 1,
        'u' => (java_weekday(date) + 6) % 7 + 1,
        'H' => local.hour(),
        'k' => (local.hour() + 23) % 24 + 1,
        'K' => local.hour() % 12,
        'h' => local.hour12().1,
        'm' => local.minute(),
        's' => local.second(),
        _ => local.nanosecond() / 1_000_000,
    };
    push_number(number, count, out);
}

fn push_number(number: u32, width: usize, out: &mut String) {
    let digits = number.checked_ilog10().unwrap_or(0) + 1;
    out.extend(std::iter::repeat_n(
        '0',
        width.saturating_sub(digits as usize),
    ));
    for place in (0..digits).rev() {
        out.push(char::from(b'0' + (number / 10u32.pow(place) % 10) as u8));
    }
}

fn push_offset(seconds: i32, letter: char, count: usize, out: &mut String) {
    if letter == 'X' && seconds == 0 {
        return out.push('Z');
    }
    let minutes = seconds.unsigned_abs() / 60;
    out.push(if seconds < 0 { '-' } else { '+' });
    push_number(minutes / 60, 2, out);
    match (letter, count) {
        ('X', 1) => return,
        ('X', 3) => out.push(':'),
        _ => {}
    }
    push_number(minutes % 60, 2, out);
}

/// Takes at most `width` digits: their value and how many there were.
fn take_number(text: &mut &str, width: usize) -> Option<(u32, usize)> {
    let digits = text.bytes().take(width).take_while(u8::is_ascii_digit);
    let (digits, rest) = text.split_at(digits.count());
    *text = rest;
    Some((digits.parse().ok()?, digits.len()))
}

fn take_word(text: &mut &str, word: &str) -> bool {
    let split = text.split_at_checked(word.len());
    let found = split.filter(|(start, _)| start.eq_ignore_ascii_case(word));
    found.map(|(_, rest)| *text = rest).is_some()
}

/// Takes one of `names`, whole or cut to three letters, and gives its position.
fn take_name(text: &mut &str, names: &[&str]) -> Option<u32> {
    let position = names
        .iter()
        .position(|name| take_word(text, name) || take_word(text, &name[..name.len().min(3)]));
    u32::try_from(position?).ok()
}

/// Takes a signed offset such as `+08:00`, with minutes only if there is a `separator`.
fn take_offset(text: &mut &str, separator: Option<&str>) -> Option<i32> {
    let sign = if take_word(text, "-") {
        -1
    } else {
        take_word(text, "+").then_some(1)?
    };
    let (hours, _) = take_number(text, 2).filter(|(hours, _)| *hours < 24)?;
    let mut minutes = 0;
    if let Some(separator) = separator {
        *text = text.strip_prefix(separator)?;
        (minutes, _) = take_number(text, 2).filter(|&(n, digits)| n < 60 && digits == 2)?;
    }
    Some(sign * i32::try_from(hours * 3600 + minutes * 60).ok()?)
}

fn take_iso_offset(text: &mut &str, count: usize) -> Option<i32> {
    if let Some(rest) = text.strip_prefix('Z') {
        *text = rest;
        return Some(0);
    }
    take_offset(text, [None, Some(""), Some(":")][count - 1])
}

/// The fields of a text, before they are put together.
#[derive(Default)]
struct Fields {
    year: Option<i32>,
    by_week_year: bool,
    month: Option<u32>,
    day: Option<u32>,
    ordinal: Option<u32>,
    week: Option<u32>,
    week_of_month: Option<u32>,
    nth_weekday: Option<u32>,
    weekday: Option<u32>,
    hour_of_day: Option<u32>,
    hour: u32,
    afternoon: bool,
    minute: u32,
    second: u32,
    millis: u32,
    offset: Option<i32>,
    zone_name: Option<&'static str>,
}

impl Fields {
    fn take_zone(&mut self, text: &mut &str) -> Option<()> {
        let named = ZONE_NAMES.iter().find(|(name, _)| take_word(text, name));
        self.offset = Some(match named {
            None => take_offset(text, Some(""))?,
            Some(("GMT", _)) if text.starts_with(['+', '-']) => take_offset(text, Some(":"))?,
            Some(&(name, hours)) => {
                self.zone_name = Some(name);
                hours * 3600
            }
        });
        Some(())
    }

    fn date(&self) -> Option<NaiveDate> {
        let year = self.year.unwrap_or(1970);
        let date = NaiveDate::from_ymd_opt(year, self.month.unwrap_or(1), self.day.unwrap_or(1))?;
        let weekday = i64::from(self.weekday.unwrap_or(0));
        let in_week = |first: NaiveDate, week: u32| {
            let days = 7 * (i64::from(week) - 1) + weekday - i64::from(java_weekday(first));
            first.checked_add_signed(TimeDelta::days(days))
        };
        let by_week = self.week.is_some() && self.day.is_none() && self.ordinal.is_none();
        if self.by_week_year || by_week {
            // Under `YYYY` Java ignores the month and the day.
            let week = Some(self.week.unwrap_or(1)).filter(|week| (1..=53).contains(week))?;
            in_week(date.with_ordinal(1)?, week)
        } else if let Some(ordinal) = self.ordinal {
            date.with_ordinal(ordinal)
        } else if self.day.is_some() {
            Some(date)
        } else if let Some(week) = self.week_of_month {
            in_week(date, (1..=6).contains(&week).then_some(week)?)
        } else if self.weekday.is_some() || self.nth_weekday.is_some() {
            let passed = weekday < i64::from(java_weekday(date));
            let week = self.nth_weekday.unwrap_or(1).checked_add(passed.into())?;
            in_week(date, week).filter(|found| found.with_day(1) == Some(date))
        } else {
            Some(date)
        }
    }

    fn resolve(&self) -> Option<NaiveDateTime> {
        let half_days = self.hour.saturating_add(12 * u32::from(self.afternoon));
        let hour = self.hour_of_day.unwrap_or(half_days);
        let midnight = self.date()?.and_hms_opt(0, 0, 0)?;
        let time = match (hour, self.minute, self.second) {
            (24, 0, 0) => midnight.checked_add_signed(TimeDelta::days(1))?,
            (hour, minute, second) => midnight.date().and_hms_opt(hour, minute, second)?,
        };
        time.checked_add_signed(TimeDelta::milliseconds(self.millis.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(pattern: &str, text: &str) -> Option<String> {
        let parsed = DatePattern::new(pattern).unwrap().parse(text)?;
        Some(parsed.local.to_string())
    }

    #[test]
    fn dates_that_do_not_exist_do_not_parse() {
        assert_eq!(
            parse("yyyyMMdd", "20240229").unwrap(),
            "2024-02-29 00:00:00"
        );
        for text in [
            "20230229",
            "20241301",
            "99999999",
            "00000000",
            "2024-02-29",
            "2024",
            "",
        ] {
            assert_eq!(parse("yyyyMMdd", text), None, "{text}");
        }
        assert_eq!(parse("HH:mm", "10:60"), None);
    }

    #[test]
    fn a_wrong_pattern_is_refused() {
        for pattern in ["yyyy-MM-ddTHH", "yyyy'T", "XXXX", "zzzz"] {
            assert!(DatePattern::new(pattern).is_err(), "{pattern}");
        }
    }

    #[test]
    fn every_way_to_spell_a_day_reads_back() {
        let first = NaiveDate::from_ymd_opt(2019, 12, 1).unwrap();
        for pattern in [
            "yyyyMMdd",
            "d MMMM y",
            "yyyy-D",
            "YYYY-ww-u",
            "yyyy-MM W E",
            "yyyy-MM F E",
        ] {
            let compiled = DatePattern::new(pattern).unwrap();
            for day in first.iter_days().take(1500) {
                let mut text = String::new();
                compiled.format(day.into(), &mut text);
                assert_eq!(
                    compiled.parse(&text).unwrap().local.date(),
                    day,
                    "{pattern}: {text}"
                );
            }
        }
    }

    #[test]
    fn the_calendar_is_julian_before_the_reform() {
        let day = |y, m, d| i64::from(NaiveDate::from_ymd_opt(y, m, d).unwrap().to_epoch_days());
        assert_eq!(
            to_java_days(day(1582, 10, 4)) + 1,
            to_java_days(day(1582, 10, 15))
        );
        assert_eq!(to_java_days(day(1, 1, 1)) * 86_400, -62_135_769_600);
        for days in (day(1, 1, 1)..day(1582, 10, 5)).step_by(17) {
            assert_eq!(from_java_days(to_java_days(days)), Some(days));
        }
    }
}
