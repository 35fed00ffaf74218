//! Days, and how a pipeline spells them.

use std::fmt;
use std::str::FromStr;

use chrono::{Datelike, NaiveDate, NaiveTime};
use serde::{Deserialize, Serialize};

use super::{DatePattern, Zone, text};
use crate::error::{Error, Result};

/// A day of the calendar. It is shown and stored as `yyyy-MM-dd`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Day(NaiveDate);

impl Day {
    /// The day, if there is one.
    pub fn from_ymd(year: i32, month: u32, day: u32) -> Option<Self> {
        NaiveDate::from_ymd_opt(year, month, day).map(Self)
    }

    /// The day so many days after 1970-01-01, which is how Arrow holds a DATE.
    pub fn from_epoch_days(days: i32) -> Option<Self> {
        NaiveDate::from_epoch_days(days).map(Self)
    }

    /// The days since 1970-01-01.
    pub fn epoch_days(self) -> i32 {
        self.0.to_epoch_days()
    }

    /// The same day, for chrono.
    pub fn date(self) -> NaiveDate {
        self.0
    }

    /// The day after.
    #[must_use]
    pub fn next(self) -> Self {
        self.0.succ_opt().map_or(self, Self)
    }

    /// The day before.
    #[must_use]
    pub fn previous(self) -> Self {
        self.0.pred_opt().map_or(self, Self)
    }

    /// Reads what users type: `20180103`, `2018-01-03`, `today` or `yesterday`.
    pub fn parse(text: &str, zone: Zone) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "today" => Ok(zone.today()),
            "yesterday" => Ok(zone.today().previous()),
            _ => text.parse(),
        }
    }
}

impl FromStr for Day {
    type Err = Error;

    /// Reads `20180103` or `2018-01-03`.
    fn from_str(typed: &str) -> Result<Self> {
        let days = match *typed.trim().as_bytes() {
            [a, b, c, d, e, f, g, h] if e != b'-' => {
                text::parse_date([a, b, c, d, b'-', e, f, b'-', g, h])
            }
            ref dashed => text::parse_date(dashed),
        };
        days.and_then(Self::from_epoch_days).ok_or_else(|| {
            Error::Usage(format!(
                "`{typed}` is not a day; write 20180103, 2018-01-03 or yesterday"
            ))
        })
    }
}

impl From<NaiveDate> for Day {
    fn from(date: NaiveDate) -> Self {
        Self(date)
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A Java pattern, such as `yyyyMMdd`, that gives every day one spelling of its own.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct DayFormat {
    text: String,
    /// `None` for `yyyy-MM-dd`, which is how a [`Day`] shows itself.
    pattern: Option<DatePattern>,
}

impl DayFormat {
    const DASHED: &str = "yyyy-MM-dd";

    /// Compiles a pattern, which must keep the year, the month and the day.
    pub fn new(text: &str) -> Result<Self> {
        if text == Self::DASHED {
            return Ok(Self::default());
        }
        let format = Self {
            text: text.to_owned(),
            pattern: Some(DatePattern::new(text)?),
        };
        // The turn of a year shows up `YYYY`; the others show up `yyyyMd` and `yyyymmdd`.
        let mut probes = [(2024, 12, 30), (2018, 1, 11), (2018, 11, 1), (2020, 2, 29)]
            .into_iter()
            .filter_map(|(year, month, day)| Day::from_ymd(year, month, day));
        if probes.all(|day| format.parse(&format.format(day)) == Some(day)) {
            return Ok(format);
        }
        Err(Error::Usage(format!(
            "the pattern `{text}` does not tell one day from another; \
             it needs the year (yyyy), the month (MM) and the day (dd)"
        )))
    }

    /// The pattern as it was written.
    pub fn pattern(&self) -> &str {
        &self.text
    }

    /// Spells a day.
    pub fn format(&self, day: Day) -> String {
        let Some(pattern) = &self.pattern else {
            return day.to_string();
        };
        let mut text = String::new();
        pattern.format(day.0.and_time(NaiveTime::MIN), &mut text);
        text
    }

    /// The day that [`Self::format`] spells exactly so.
    pub fn parse(&self, spelt: &str) -> Option<Day> {
        let Some(pattern) = &self.pattern else {
            let days = text::parse_date(spelt).filter(|_| spelt.len() == Self::DASHED.len());
            return Day::from_epoch_days(days?);
        };
        let day = Day(pattern.parse(spelt)?.local.date());
        (day.0.year() <= 9999 && self.format(day) == spelt).then_some(day)
    }

    /// Whether spelt days sort as text in the order of the calendar.
    pub fn sorts_as_text(&self) -> bool {
        self.text.replace(|c: char| !c.is_ascii_alphabetic(), "") == "yyyyMMdd"
    }
}

impl Default for DayFormat {
    fn default() -> Self {
        Self {
            text: Self::DASHED.to_owned(),
            pattern: None,
        }
    }
}

impl fmt::Display for DayFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl TryFrom<String> for DayFormat {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        Self::new(&text)
    }
}

impl From<DayFormat> for String {
    fn from(format: DayFormat) -> Self {
        format.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_is_typed_with_or_without_dashes() {
        for typed in ["20180103", "2018-01-03", "2018-1-3"] {
            assert_eq!(typed.parse().ok(), Day::from_ymd(2018, 1, 3));
        }
        for typed in ["20180230", "2018", "春夏ab", "99999999", ""] {
            assert!(typed.parse::<Day>().is_err(), "{typed}");
        }
    }

    #[test]
    fn a_format_reads_only_its_own_spelling() {
        let format = DayFormat::new("yyyyMMdd").unwrap();
        assert_eq!(format.parse("20180103"), Day::from_ymd(2018, 1, 3));
        for other in ["2018013", "20180103_old", "2018-01-03", "99999999"] {
            assert_eq!(format.parse(other), None, "{other}");
        }
        assert_eq!(DayFormat::default().parse("2018-1-3"), None);
    }

    #[test]
    fn a_format_that_confuses_days_is_refused() {
        for pattern in ["yyyymmdd", "yyyyMM", "YYYYMMdd", "yyyyMd"] {
            assert!(DayFormat::new(pattern).is_err(), "{pattern}");
        }
    }
}
