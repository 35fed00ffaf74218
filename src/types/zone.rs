//! Time zones, which relate a wall-clock time to the seconds since 1970.

use std::cmp::min_by_key;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use chrono::{
    DateTime, Datelike, FixedOffset, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone, Utc,
};
use chrono_tz::{Tz, TzOffset};

use super::Day;
use crate::error::{Error, Result};

/// Before this year Java takes a zone's present standard offset, not local mean time.
const FIRST_YEAR: i32 = 1900;
/// The zone database lists changes up to this year; in Java the last rules go on for ever.
const LAST_YEAR: i32 = 2099;

/// Java's own names, where the time zone database has no such name.
#[rustfmt::skip]
const JAVA_NAMES: [(&str, Tz); 14] = [
    ("AET", Tz::Australia__Sydney), ("AST", Tz::America__Anchorage), ("BET", Tz::America__Sao_Paulo),
    ("BST", Tz::Asia__Dhaka), ("CST", Tz::America__Chicago), ("CTT", Tz::Asia__Shanghai),
    ("EAT", Tz::Africa__Addis_Ababa), ("ECT", Tz::Europe__Paris), ("IST", Tz::Asia__Kolkata),
    ("JST", Tz::Asia__Tokyo), ("NST", Tz::Pacific__Auckland), ("PLT", Tz::Asia__Karachi),
    ("PST", Tz::America__Los_Angeles), ("VST", Tz::Asia__Ho_Chi_Minh),
];

/// A time zone. The default is the machine's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Zone {
    /// A place, whose offset changes over time.
    Named(Tz),
    /// One offset for ever, such as `GMT+8`.
    Fixed(FixedOffset),
}

/// A zone's offset at one moment. It shows as Java's short name: `CST`, `GMT+08:00`.
#[derive(Debug, Clone, Copy)]
pub enum ZoneOffset {
    /// Of a [`Zone::Named`].
    Named(TzOffset),
    /// Of a [`Zone::Fixed`].
    Fixed(FixedOffset),
}

impl Zone {
    /// Coordinated Universal Time.
    pub const UTC: Self = Self::Named(Tz::UTC);

    /// The zone that `TZ` names, else the system's, else its present offset.
    pub fn machine() -> Self {
        static MACHINE: LazyLock<Zone> = LazyLock::new(|| {
            let name = std::env::var("TZ").or_else(|_| iana_time_zone::get_timezone());
            name.ok()
                .and_then(|name| name.trim_start_matches(':').parse().ok())
                .map_or_else(|| Zone::Fixed(*chrono::Local::now().offset()), Zone::Named)
        });
        *MACHINE
    }

    /// The zone that Java knows as `name`: `Asia/Shanghai`, `PST`, `GMT+8`, `GMT-03:30`.
    pub fn from_java(name: &str) -> Option<Self> {
        if let Some(offset) = name.strip_prefix("GMT").and_then(parse_offset) {
            return Some(Self::Fixed(offset));
        }
        let java = JAVA_NAMES.iter().find(|(short, _)| *short == name);
        let tz = java.map(|(_, tz)| *tz).or_else(|| name.parse().ok());
        tz.map(Self::Named)
    }

    /// The offset in force at a moment, given in UTC.
    pub fn offset_at(self, utc: NaiveDateTime) -> ZoneOffset {
        match self {
            Self::Named(tz) if utc.year() < FIRST_YEAR => {
                let seasons = [1, 7].map(|month| {
                    let day = NaiveDate::from_ymd_opt(LAST_YEAR, month, 1).unwrap_or_default();
                    tz.offset_from_utc_date(&day)
                });
                let [a, b] = seasons;
                ZoneOffset::Named(min_by_key(a, b, |offset| offset.fix().local_minus_utc()))
            }
            Self::Named(tz) => ZoneOffset::Named(tz.offset_from_utc_datetime(&within_rules(utc))),
            Self::Fixed(offset) => ZoneOffset::Fixed(offset),
        }
    }

    /// The offset by which Java reads a wall-clock time: the later one where clocks went back,
    /// and the earlier one where they skipped that time.
    pub fn offset_of(self, local: NaiveDateTime) -> ZoneOffset {
        if let Self::Named(tz) = self
            && let Some(offset) = tz.offset_from_local_datetime(&within_rules(local)).latest()
            && local
                .checked_sub_offset(offset.fix())
                .is_some_and(|utc| utc.year() >= FIRST_YEAR)
        {
            return ZoneOffset::Named(offset);
        }
        self.offset_at(
            local
                .checked_sub_signed(TimeDelta::days(1))
                .unwrap_or(local),
        )
    }

    /// What clocks here show at a moment; both are seconds since 1970.
    pub fn to_local(self, utc: i64) -> Option<i64> {
        let offset = self.offset_at(DateTime::from_timestamp(utc, 0)?.naive_utc());
        Some(utc + i64::from(offset.fix().local_minus_utc()))
    }

    /// The inverse of [`Self::to_local`].
    pub fn to_utc(self, local: i64) -> Option<i64> {
        let offset = self.offset_of(DateTime::from_timestamp(local, 0)?.naive_utc());
        Some(local - i64::from(offset.fix().local_minus_utc()))
    }

    /// What clocks here show at `moment`.
    pub fn wall_clock(self, moment: DateTime<Utc>) -> NaiveDateTime {
        let offset = self.offset_at(moment.naive_utc()).fix();
        moment.with_timezone(&offset).naive_local()
    }

    /// The day that it is here now.
    pub fn today(self) -> Day {
        self.wall_clock(Utc::now()).date().into()
    }
}

/// The same time in the last year that has both rules and the same calendar.
fn within_rules(time: NaiveDateTime) -> NaiveDateTime {
    if time.year() <= LAST_YEAR {
        return time;
    }
    let mut earlier = (LAST_YEAR - 40..=LAST_YEAR)
        .rev()
        .filter_map(|year| time.with_year(year));
    earlier
        .find(|other| other.weekday() == time.weekday())
        .unwrap_or(time)
}

/// Reads `+8`, `+0800` or `-03:30`.
fn parse_offset(text: &str) -> Option<FixedOffset> {
    let digits = text.strip_prefix(['+', '-'])?;
    if !digits.bytes().all(|b| b.is_ascii_digit() || b == b':') {
        return None;
    }
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() > 2 => digits.split_at(digits.len() - 2),
        None => (digits, "00"),
    };
    let hours = i32::from(hours.parse::<u8>().ok()?);
    let minutes = minutes
        .parse::<i32>()
        .ok()
        .filter(|minutes| *minutes < 60)?;
    let sign = if text.starts_with('-') { -1 } else { 1 };
    FixedOffset::east_opt(sign * (hours * 3600 + minutes * 60))
}

impl Default for Zone {
    fn default() -> Self {
        Self::machine()
    }
}

impl FromStr for Zone {
    type Err = Error;

    /// Reads a value of `hive.local.time.zone`.
    fn from_str(name: &str) -> Result<Self> {
        let name = name.trim();
        if name.is_empty() || name.eq_ignore_ascii_case("local") {
            return Ok(Self::machine());
        }
        let offset = || parse_offset(name.trim_start_matches("UTC")).map(Self::Fixed);
        Self::from_java(name).or_else(offset).ok_or_else(|| {
            Error::invalid(format!("there is no time zone `{name}`"))
                .help("write a name such as Asia/Shanghai, or an offset such as GMT+8")
                .suggest(name, chrono_tz::TZ_VARIANTS.iter().map(|tz| tz.name()))
        })
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(tz) => f.write_str(tz.name()),
            Self::Fixed(offset) => write!(f, "GMT{offset}"),
        }
    }
}

impl Offset for ZoneOffset {
    fn fix(&self) -> FixedOffset {
        match self {
            Self::Named(offset) => offset.fix(),
            Self::Fixed(offset) => *offset,
        }
    }
}

impl fmt::Display for ZoneOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(offset) => offset.fmt(f),
            Self::Fixed(offset) => Zone::Fixed(*offset).fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_offsets_are_read() {
        for name in ["Asia/Shanghai", "PRC", "CTT", "GMT+8", "GMT+0800", "+08:00"] {
            let zone: Zone = name.parse().unwrap();
            assert_eq!(zone.to_local(0), Some(8 * 3600), "{name}");
        }
        assert!("Asia/Nowhere".parse::<Zone>().is_err());
    }

    #[test]
    fn a_time_that_clocks_skipped_or_repeated_is_standard_time() {
        let zone: Zone = "America/New_York".parse().unwrap();
        for local in ["2024-03-10T02:30:00Z", "2024-11-03T01:30:00Z"] {
            let local = local.parse::<DateTime<Utc>>().unwrap().timestamp();
            assert_eq!(zone.to_utc(local), Some(local + 5 * 3600));
        }
    }
}
