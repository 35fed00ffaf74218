//! Functions of times: the clock, Unix time, patterns and zones.
//!
//! A TIMESTAMP is a wall-clock time. Only Unix time and the clock depend on the session's zone.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Timelike};
use datafusion::arrow::datatypes::{
    DataType, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};

use super::date::{first_day, leading_date, month_end};
use super::kernel::stable_value;
use super::rowwise::{Row, Rowwise};
use super::{Call, Function};
use crate::error::Result;
use crate::types::java_date::{DatePattern, from_java_days, to_java_days};
use crate::types::text::{MICROS_PER_DAY, Moment, SECONDS_PER_DAY, parse_moment};
use crate::types::{HiveType, Zone};

const DEFAULT_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("current_date", 0..=0, "current_date", current_date),
    Function::new("current_timestamp", 0..=0, "current_timestamp", current_timestamp),
    Function::new("unix_timestamp", 0..=2, "unix_timestamp([time[, pattern]])", unix_timestamp),
    Function::new("to_unix_timestamp", 1..=2, "to_unix_timestamp(time[, pattern])", unix_timestamp),
    Function::new("from_unixtime", 1..=2, "from_unixtime(seconds[, pattern])", from_unixtime),
    Function::new("date_format", 2..=2, "date_format(time, pattern)", date_format),
    Function::new("months_between", 2..=2, "months_between(end, start)", months_between),
    Function::new("from_utc_timestamp", 2..=2, "from_utc_timestamp(time, zone)", |call| shift(call, Zone::to_local)),
    Function::new("to_utc_timestamp", 2..=2, "to_utc_timestamp(time, zone)", |call| shift(call, Zone::to_utc)),
    Function::new("hour", 1..=1, "hour(time)", |call| clock_field(call, 3600, 24)),
    Function::new("minute", 1..=1, "minute(time)", |call| clock_field(call, 60, 60)),
    Function::new("second", 1..=1, "second(time)", |call| clock_field(call, 1, 60)),
    Function::new("floor_year", 1..=1, "floor_year(time)", |call| floor_months(call, 12)),
    Function::new("floor_quarter", 1..=1, "floor_quarter(time)", |call| floor_months(call, 3)),
    Function::new("floor_month", 1..=1, "floor_month(time)", |call| floor_months(call, 1)),
    Function::new("floor_week", 1..=1, "floor_week(time)", |call| floor(call, 7 * SECONDS_PER_DAY)),
    Function::new("floor_day", 1..=1, "floor_day(time)", |call| floor(call, SECONDS_PER_DAY)),
    Function::new("floor_hour", 1..=1, "floor_hour(time)", |call| floor(call, 3600)),
    Function::new("floor_minute", 1..=1, "floor_minute(time)", |call| floor(call, 60)),
    Function::new("floor_second", 1..=1, "floor_second(time)", |call| floor(call, 1)),
];

fn current_date(call: &Call) -> Result<Expr> {
    let today = call
        .env
        .zone
        .wall_clock(call.env.now)
        .date()
        .to_epoch_days();
    Ok(stable_value(call.name, ScalarValue::Date32(Some(today))))
}

fn current_timestamp(call: &Call) -> Result<Expr> {
    let millis = call
        .env
        .zone
        .wall_clock(call.env.now)
        .and_utc()
        .timestamp_millis();
    let now = ScalarValue::TimestampMicrosecond(Some(millis * 1000), None);
    Ok(stable_value(call.name, now))
}

/// An argument as CAST makes it a TIMESTAMP, except that one keeps its nanoseconds.
fn timestamp(call: &Call, at: usize) -> Result<Expr> {
    match call.types[at] {
        DataType::Timestamp(..) => Ok(call.arg(at)),
        _ => call.cast(at, &HiveType::Timestamp),
    }
}

/// An argument as a TIMESTAMP, where text that is none may still start with a day.
fn time_or_day(call: &Call, at: usize) -> Result<Expr> {
    match call.types[at] {
        DataType::Utf8 => {
            let pattern = DatePattern::new("yyyy-MM-dd")?;
            let kernel = Rowwise::new("time_or_day", [call.arg(at)]);
            Ok(kernel.value::<TimestampMicrosecondType>(move |row| {
                match parse_moment(row.text(0)) {
                    // Nothing that reads this looks below a millisecond.
                    Some(time) => Moment {
                        nanos: time.nanos / 1000 * 1000,
                        ..time
                    }
                    .micros()
                    .ok(),
                    None => {
                        i64::from(leading_date(row.text(0), &pattern)?).checked_mul(MICROS_PER_DAY)
                    }
                }
            }))
        }
        DataType::Date32 | DataType::Timestamp(..) | DataType::Null => timestamp(call, at),
        _ => Err(call.wrong_type(at, "a date, a timestamp or text")),
    }
}

fn wall_clock(time: Moment) -> Option<NaiveDateTime> {
    DateTime::from_timestamp(time.seconds, time.nanos).map(|time| time.naive_utc())
}

fn pattern_argument(call: &Call) -> Result<Expr> {
    if call.args.len() > 1 {
        call.text(1)
    } else {
        Ok(lit(DEFAULT_PATTERN))
    }
}

/// Java divides milliseconds, so a fraction before 1970 rounds up.
fn unix_seconds(local: Moment, to_utc: impl FnOnce(i64) -> Option<i64>) -> Option<i64> {
    let days = local.seconds.div_euclid(SECONDS_PER_DAY);
    let seconds = to_utc(local.seconds)? + (to_java_days(days) - days) * SECONDS_PER_DAY;
    Some(seconds + i64::from(seconds < 0 && local.nanos >= 1_000_000))
}

fn unix_timestamp(call: &Call) -> Result<Expr> {
    let zone = call.env.zone;
    let kernel = |time| Rowwise::new("unix_timestamp", [time]).capturing(zone);
    match call.types.first() {
        None => Ok(stable_value(call.name, call.env.now.timestamp().into())),
        Some(DataType::Date32 | DataType::Timestamp(..) | DataType::Null) => {
            Ok(kernel(timestamp(call, 0)?).value::<Int64Type>(move |row| {
                unix_seconds(row.moment(0), |local| zone.to_utc(local))
            }))
        }
        Some(DataType::Utf8) => {
            let mut kernel = kernel(call.arg(0));
            let pattern = kernel.pattern(pattern_argument(call)?, DatePattern::new)?;
            Ok(kernel.try_value::<Int64Type>(move |row| {
                pattern.with(row, |pattern| Ok(parse_seconds(row.text(0), pattern, zone)))
            }))
        }
        Some(_) => Err(call.wrong_type(0, "a date, a timestamp or text")),
    }
}

fn parse_seconds(text: &str, pattern: &DatePattern, zone: Zone) -> Option<i64> {
    let parsed = pattern.parse(text)?;
    let (seconds, nanos) = (
        parsed.local.and_utc().timestamp(),
        parsed.local.nanosecond(),
    );
    // In Shanghai, CST is not Chicago's.
    let is_ours = |name| zone.offset_of(parsed.local).to_string() == name;
    unix_seconds(Moment { seconds, nanos }, |local| match parsed.offset {
        Some(offset) if !parsed.zone_name.is_some_and(is_ours) => Some(local - i64::from(offset)),
        _ => zone.to_utc(local),
    })
}

fn from_unixtime(call: &Call) -> Result<Expr> {
    let zone = call.env.zone;
    let mut kernel = Rowwise::new(call.name, [call.integer(0, &HiveType::BigInt)?]).capturing(zone);
    let pattern = kernel.pattern(pattern_argument(call)?, DatePattern::new)?;
    let write = move |seconds, pattern: &DatePattern, out: &mut String| {
        let local = zone.to_local(seconds)?;
        let days = from_java_days(local.div_euclid(SECONDS_PER_DAY))?;
        let local = days * SECONDS_PER_DAY + local.rem_euclid(SECONDS_PER_DAY);
        let at = |seconds| wall_clock(Moment { seconds, nanos: 0 });
        let offset = || zone.offset_at(at(seconds).unwrap_or_default());
        pattern.format_in(at(local)?, offset, out);
        Some(())
    };
    Ok(kernel.try_text(move |row, out| {
        pattern.with(row, |pattern| Ok(write(row.integer(0), pattern, out)))
    }))
}

fn date_format(call: &Call) -> Result<Expr> {
    let zone = call.env.zone;
    let mut kernel = Rowwise::new(call.name, [time_or_day(call, 0)?]).capturing(zone);
    let pattern = kernel.pattern(call.text(1)?, DatePattern::new)?;
    Ok(kernel.try_text(move |row, out| {
        pattern.with(row, |pattern| {
            let local = wall_clock(row.moment(0));
            Ok(local.map(|local| pattern.format_in(local, || zone.offset_of(local), out)))
        })
    }))
}

/// Whole between like days or between ends of months; otherwise a month has 31 days.
fn months_between(call: &Call) -> Result<Expr> {
    const MONTH: f64 = 31.0 * SECONDS_PER_DAY as f64;
    let kernel = Rowwise::new(call.name, [time_or_day(call, 0)?, time_or_day(call, 1)?]);
    Ok(kernel.value::<Float64Type>(|row| {
        let (end, start) = (wall_clock(row.moment(0))?, wall_clock(row.moment(1))?);
        let months = |time: NaiveDateTime| f64::from(time.year()) * 12.0 + f64::from(time.month());
        let seconds =
            |time: NaiveDateTime| f64::from(time.day() * 86_400 + time.num_seconds_from_midnight());
        let ends_month = |time: NaiveDateTime| month_end(time.date()) == Some(time.date());
        let whole = months(end) - months(start);
        if end.day() == start.day() || (ends_month(end) && ends_month(start)) {
            return Some(whole);
        }
        let hundred_millionths = ((seconds(end) - seconds(start)) / MONTH * 1e8).round();
        Some((whole * 1e8 + hundred_millionths) / 1e8)
    }))
}

/// As in Java, a zone that is not known is GMT.
fn shift(call: &Call, by: fn(Zone, i64) -> Option<i64>) -> Result<Expr> {
    let mut kernel = Rowwise::new(call.name, [timestamp(call, 0)?]);
    let zone = kernel.pattern(call.text(1)?, |name| {
        Ok(Zone::from_java(name).unwrap_or(Zone::UTC))
    })?;
    Ok(kernel.try_value::<TimestampMicrosecondType>(move |row| {
        let time = row.moment(0);
        let seconds = zone.with(row, |zone| Ok(by(*zone, time.seconds)))?;
        seconds
            .map(|seconds| Moment { seconds, ..time }.micros())
            .transpose()
    }))
}

/// Text needs all of `HH:mm:ss`, with or without a day before it; a DATE has no hour.
fn clock_field(call: &Call, unit: i64, count: i64) -> Result<Expr> {
    let field = move |seconds: i64| seconds.div_euclid(unit).rem_euclid(count) as i32;
    if let DataType::Timestamp(..) = call.types[0] {
        let kernel = Rowwise::new(call.name, [call.arg(0)]);
        return Ok(kernel.value::<Int32Type>(move |row| Some(field(row.moment(0).seconds))));
    }
    let patterns = [
        DatePattern::new(DEFAULT_PATTERN)?,
        DatePattern::new("HH:mm:ss")?,
    ];
    Ok(
        Rowwise::new(call.name, [call.text(0)?]).value::<Int32Type>(move |row| {
            let parsed = patterns
                .iter()
                .find_map(|pattern| pattern.parse(row.text(0)))?;
            Some(field(parsed.local.num_seconds_from_midnight().into()))
        }),
    )
}

fn floor_by(
    call: &Call,
    micros: impl Fn(Row) -> Option<i64> + Send + Sync + 'static,
) -> Result<Expr> {
    Ok(Rowwise::new(call.name, [timestamp(call, 0)?]).value::<TimestampMicrosecondType>(micros))
}

fn floor(call: &Call, unit: i64) -> Result<Expr> {
    const A_MONDAY: i64 = 4 * SECONDS_PER_DAY;
    floor_by(call, move |row| {
        let seconds = row.moment(0).seconds;
        (seconds - (seconds - A_MONDAY).rem_euclid(unit)).checked_mul(1_000_000)
    })
}

fn floor_months(call: &Call, months: u32) -> Result<Expr> {
    floor_by(call, move |row| {
        let first = first_day(NaiveDate::from_epoch_days(row.moment(0).days())?, months)?;
        i64::from(first.to_epoch_days()).checked_mul(MICROS_PER_DAY)
    })
}
