//! Functions of days: `date_add`, `datediff`, `last_day`, `year`.
//!
//! They take a DATE, a TIMESTAMP or text that starts with `yyyy-MM-dd`; other text is NULL. As in
//! Hive 2.3, those that move by months or weekdays return text.

use chrono::{Datelike, Months, NaiveDate};
use datafusion::arrow::datatypes::{DataType, Date32Type, Int32Type};
use datafusion::logical_expr::Expr;

use super::rowwise::{Row, Rowwise};
use super::{Call, Function, cast};
use crate::error::Result;
use crate::types::HiveType;
use crate::types::java_date::{DatePattern, WEEKDAYS, from_java_days, java_weekday, to_java_days};
use crate::types::text::parse_date;

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("to_date", 1..=1, "to_date(day)", |call| day(call, 0)),
    Function::new("date_add", 2..=2, "date_add(day, days)", |call| add_days(call, 1)),
    Function::new("date_sub", 2..=2, "date_sub(day, days)", |call| add_days(call, -1)),
    Function::new("datediff", 2..=2, "datediff(end, start)", datediff),
    Function::new("add_months", 2..=2, "add_months(day, months)", add_months),
    Function::new("last_day", 1..=1, "last_day(day)", last_day),
    Function::new("next_day", 2..=2, "next_day(day, 'MO')", next_day),
    Function::new("trunc", 1..=2, "trunc(day, 'MM' | 'Q' | 'YYYY') or trunc(number[, digits])", trunc),
    Function::new("year", 1..=1, "year(day)", |call| field(call, |d| d.year_ce().1)),
    Function::new("quarter", 1..=1, "quarter(day)", |call| field(call, |d| d.quarter())),
    Function::new("month", 1..=1, "month(day)", |call| field(call, |d| d.month())),
    Function::new("day", 1..=1, "day(day)", |call| field(call, |d| d.day())),
    Function::new("dayofmonth", 1..=1, "dayofmonth(day)", |call| field(call, |d| d.day())),
    Function::new("dayofweek", 1..=1, "dayofweek(day)", |call| field(call, |d| java_weekday(d) + 1)),
    Function::new("weekofyear", 1..=1, "weekofyear(day)", |call| field(call, iso_week)),
];

/// An argument as a DATE.
pub(super) fn day(call: &Call, at: usize) -> Result<Expr> {
    match call.types[at] {
        DataType::Utf8 => {
            let pattern = DatePattern::new("yyyy-MM-dd")?;
            Ok(Rowwise::new("to_date", [call.arg(at)])
                .value::<Date32Type>(move |row| leading_date(row.text(0), &pattern)))
        }
        DataType::Date32 | DataType::Timestamp(..) | DataType::Null => {
            call.cast(at, &HiveType::Date)
        }
        _ => Err(call.wrong_type(at, "a date, a timestamp or text")),
    }
}

/// The day with which `text` starts. `pattern` is `yyyy-MM-dd`.
pub(super) fn leading_date(text: &str, pattern: &DatePattern) -> Option<i32> {
    let plain = match text.as_bytes().split_at_checked(10) {
        Some((date, [] | [b' ', ..])) => parse_date(date),
        _ => None,
    };
    plain.or_else(|| Some(pattern.parse(text)?.local.date().to_epoch_days()))
}

fn date(row: Row) -> Option<NaiveDate> {
    NaiveDate::from_epoch_days(row.integer(0).try_into().ok()?)
}

fn field(call: &Call, of: impl Fn(NaiveDate) -> u32 + Send + Sync + 'static) -> Result<Expr> {
    let kernel = Rowwise::new(call.name, [day(call, 0)?]);
    Ok(kernel.value::<Int32Type>(move |row| of(date(row)?).try_into().ok()))
}

/// Weeks start on Monday and belong to the year of their Thursday.
fn iso_week(date: NaiveDate) -> u32 {
    let to_thursday = 3 - i64::from((java_weekday(date) + 6) % 7);
    let thursday = date.checked_add_signed(chrono::TimeDelta::days(to_thursday));
    thursday.unwrap_or(date).ordinal0() / 7 + 1
}

fn add_days(call: &Call, sign: i64) -> Result<Expr> {
    let kernel = Rowwise::new(call.name, [day(call, 0)?, call.integer(1, &HiveType::Int)?]);
    Ok(kernel.value::<Date32Type>(move |row| {
        let days = to_java_days(row.integer(0)) + sign * row.integer(1);
        from_java_days(days)?.try_into().ok()
    }))
}

fn datediff(call: &Call) -> Result<Expr> {
    Ok(
        Rowwise::new(call.name, [day(call, 0)?, day(call, 1)?]).value::<Int32Type>(|row| {
            (to_java_days(row.integer(0)) - to_java_days(row.integer(1)))
                .try_into()
                .ok()
        }),
    )
}

/// The text of the day that `find` makes of the first argument and any `other`.
fn day_as_text(
    call: &Call,
    other: Option<Expr>,
    find: impl Fn(NaiveDate, Row) -> Option<NaiveDate> + Send + Sync + 'static,
) -> Result<Expr> {
    let found = Rowwise::new(call.name, [day(call, 0)?].into_iter().chain(other))
        .value::<Date32Type>(move |row| Some(find(date(row)?, row)?.to_epoch_days()));
    cast(found, &DataType::Date32, &HiveType::String, call.env.zone)
}

/// The last day of a date's month.
pub(super) fn month_end(date: NaiveDate) -> Option<NaiveDate> {
    date.with_day(date.num_days_in_month().into())
}

fn last_day(call: &Call) -> Result<Expr> {
    day_as_text(call, None, |date, _| month_end(date))
}

/// The end of a month stays the end of a month: 28 February 2023 and one month is 31 March.
fn add_months(call: &Call) -> Result<Expr> {
    day_as_text(call, Some(call.integer(1, &HiveType::Int)?), |date, row| {
        let months = Months::new(row.integer(1).unsigned_abs().try_into().ok()?);
        let moved = match row.integer(1) {
            0.. => date.checked_add_months(months),
            _ => date.checked_sub_months(months),
        }?;
        if month_end(date) == Some(date) {
            month_end(moved)
        } else {
            Some(moved)
        }
    })
}

fn next_day(call: &Call) -> Result<Expr> {
    day_as_text(call, Some(call.text(1)?), |date, row| {
        let name = row.text(1);
        let weekday = WEEKDAYS.iter().position(|whole| {
            [whole, &whole[..3], &whole[..2]]
                .iter()
                .any(|form| form.eq_ignore_ascii_case(name))
        })?;
        let ahead = (weekday as u64 + 6 - u64::from(java_weekday(date))) % 7 + 1;
        date.checked_add_days(chrono::Days::new(ahead))
    })
}

/// The first day of the stretch of so many `months` that holds `date`.
pub(super) fn first_day(date: NaiveDate, months: u32) -> Option<NaiveDate> {
    date.with_day(1)?
        .with_month0(date.month0() / months * months)
}

fn trunc(call: &Call) -> Result<Expr> {
    if call.types[0].is_numeric() {
        return super::rounding::truncate(call);
    }
    if call.args.len() < 2 {
        return Err(call.invalid("needs a unit to cut a day to"));
    }
    day_as_text(call, Some(call.text(1)?), |date, row| match row.text(1) {
        "MONTH" | "MON" | "MM" => first_day(date, 1),
        "QUARTER" | "Q" => first_day(date, 3),
        "YEAR" | "YYYY" | "YY" => first_day(date, 12),
        _ => None,
    })
}
