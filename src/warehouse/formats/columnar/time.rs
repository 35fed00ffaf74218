//! How other programs store dates and times, and the wall-clock values that they stand for.
//!
//! Hive up to version 3 and Spark 2 count days with Java's old classes: by the Julian calendar
//! before 1582-10-15, and with a zone's present standard offset before 1900.

use chrono::{DateTime, Datelike, NaiveDate, Offset};
use chrono_tz::OffsetComponents;
use datafusion::arrow::datatypes::TimeUnit;

use crate::types::text::{MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::types::{Zone, ZoneOffset};

/// The nanoseconds of a day.
pub const NANOS_PER_DAY: i64 = 1000 * MICROS_PER_DAY;
/// The Julian day number of 1970-01-01.
pub const JULIAN_DAY_OF_EPOCH: i64 = 2_440_588;

/// 1582-10-15, the first Gregorian day, in days since 1970.
const REFORM: i32 = -141_427;
/// March 1 of the year 0 in the Julian calendar, in days since 1970.
const JULIAN_ORIGIN: i32 = -719_470;
/// 1900-01-01, in seconds since 1970.
const YEAR_1900: i64 = -2_208_988_800;

/// The nanoseconds in one `unit`.
pub fn nanos_in(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    }
}

/// The way in which the writer of a file turned wall-clock values into numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Clock {
    /// The zone from which it converted timestamps to UTC, if it did.
    pub zone: Option<Zone>,
    /// Whether it used Java's old classes.
    pub legacy: bool,
    /// The reader's zone, for columns that hold instants.
    pub local: Zone,
}

impl Clock {
    /// That of a writer which stores wall-clock values as they are.
    pub fn plain(local: Zone) -> Self {
        Self {
            zone: None,
            legacy: false,
            local,
        }
    }

    /// The day that the writer stored as `days`.
    pub fn date(self, days: i32) -> i32 {
        match self.legacy && days < REFORM {
            true => from_julian(days).unwrap_or(days),
            false => days,
        }
    }

    /// The wall-clock time that the writer stored as `micros`.
    pub fn timestamp(self, micros: i64) -> i64 {
        let offset = self.offset(micros.div_euclid(MICROS_PER_SECOND));
        let local = micros.saturating_add(offset * MICROS_PER_SECOND);
        let days = local.div_euclid(MICROS_PER_DAY) as i32;
        local.saturating_add(i64::from(self.date(days) - days) * MICROS_PER_DAY)
    }

    /// The seconds by which the writer's clock was ahead of UTC at `instant`.
    pub fn offset(self, instant: i64) -> i64 {
        let Some(zone) = self.zone.filter(|zone| *zone != Zone::UTC) else {
            return 0;
        };
        let untabled = self.legacy && instant < YEAR_1900;
        let utc = DateTime::from_timestamp(if untabled { i32::MAX.into() } else { instant }, 0);
        match utc.map(|utc| zone.offset_at(utc.naive_utc())) {
            Some(ZoneOffset::Named(latest)) if untabled => latest.base_utc_offset().num_seconds(),
            Some(offset) => offset.fix().local_minus_utc().into(),
            None => 0,
        }
    }
}

/// The Gregorian day with the same year, month and day as `days` has in the Julian calendar.
fn from_julian(days: i32) -> Option<i32> {
    // Years run from March, so that a leap day is a year's last.
    let quarters = 4 * (i64::from(days) - i64::from(JULIAN_ORIGIN)) + 3;
    let (year, day_of_year) = (quarters.div_euclid(1461), quarters.rem_euclid(1461) / 4);
    let march = NaiveDate::from_ymd_opt(year.try_into().ok()?, 3, 1)?;
    Some(march.to_epoch_days() + day_of_year as i32)
}

/// The number by which Java's old classes know the date `days`. The ten days that the reform
/// skipped have none.
pub fn to_legacy(days: i32) -> Option<i32> {
    if days >= REFORM {
        return Some(days);
    }
    let date = NaiveDate::from_epoch_days(days)?;
    let year = date.year() - i32::from(date.month() < 3);
    let day_of_year = days - NaiveDate::from_ymd_opt(year, 3, 1)?.to_epoch_days();
    let legacy = JULIAN_ORIGIN + 365 * year + year.div_euclid(4) + day_of_year;
    (legacy < REFORM).then_some(legacy)
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD_JAVA: Clock = Clock {
        zone: Some(Zone::Named(chrono_tz::Tz::Asia__Shanghai)),
        legacy: true,
        local: Zone::UTC,
    };

    fn day(text: &str) -> i32 {
        text.parse::<NaiveDate>().unwrap().to_epoch_days()
    }

    #[test]
    fn the_day_before_the_reform_is_the_fourth_of_october() {
        assert_eq!(OLD_JAVA.date(day("1582-10-15") - 1), day("1582-10-04"));
        assert_eq!(to_legacy(day("1582-10-10")), None);
    }

    #[test]
    fn every_earlier_date_comes_back_from_its_legacy_number() {
        for days in day("0001-01-01")..=day("1582-10-04") {
            assert_eq!(OLD_JAVA.date(to_legacy(days).unwrap()), days);
        }
    }

    #[test]
    fn old_java_knows_no_local_mean_time() {
        let midnight = i64::from(day("1900-01-01")) * MICROS_PER_DAY;
        let stored = midnight - 8 * 3600 * MICROS_PER_SECOND;
        assert_eq!(OLD_JAVA.timestamp(stored), midnight);
    }
}
