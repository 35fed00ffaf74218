//! Values as text, as Hive spells them.

use std::fmt::{Debug, LowerExp};
use std::io::Write;

use chrono::{Datelike, NaiveDate};

use super::{MICROS_PER_SECOND, Moment, SECONDS_PER_DAY};

/// Appends an integer.
#[inline]
pub fn write_int(value: i64, out: &mut Vec<u8>) {
    if value < 0 {
        out.push(b'-');
    }
    write_padded(value.unsigned_abs(), 1, out);
}

/// Appends at least `width` digits, where `width` is at most 20.
#[inline]
fn write_padded(mut value: u64, width: usize, out: &mut Vec<u8>) {
    let mut digits = [b'0'; 20];
    let mut at = digits.len();
    while value > 0 {
        at -= 1;
        digits[at] += (value % 10) as u8;
        value /= 10;
    }
    out.extend_from_slice(&digits[at.min(digits.len() - width)..]);
}

/// Appends a DOUBLE or a FLOAT as Java prints it: `1.0`, `0.001`, `1.0E7`.
pub fn write_double<T: Copy + Debug + LowerExp + Into<f64>>(value: T, out: &mut Vec<u8>) {
    let wide: f64 = value.into();
    // Writing to a Vec cannot fail.
    if wide.is_infinite() {
        out.extend_from_slice(if wide < 0.0 {
            b"-Infinity"
        } else {
            b"Infinity"
        });
    } else if wide == 0.0 || wide.is_nan() || (1e-3..1e7).contains(&wide.abs()) {
        let _ = write!(out, "{value:?}");
    } else {
        let start = out.len();
        let precision = if size_of::<T>() == 4 {
            f32::MANTISSA_DIGITS
        } else {
            f64::MANTISSA_DIGITS
        };
        let _ = match whole_digits(wide, precision) {
            Some(digits) => write!(out, "{digits:e}"),
            None => write!(out, "{value:e}"),
        };
        if let Some(at) = out.iter().rposition(|&byte| byte == b'e') {
            let whole = !out[start..].contains(&b'.');
            let mark: &[u8] = if whole { b".0E" } else { b"E" };
            out.splice(at..=at, mark.iter().copied());
        }
    }
}

/// A whole number that fits in a BIGINT, with the digits that Java keeps of it: not the fewest
/// that tell it apart, but all those above the error of a type with `precision` bits.
fn whole_digits(value: f64, precision: u32) -> Option<i128> {
    let whole = (value.fract() == 0.0 && value.abs() < i64::MAX as f64).then_some(value as i128)?;
    let error = 1u64 << whole.abs().checked_ilog2()?.saturating_sub(precision + 1);
    let unit = 10i128.pow(error.ilog10());
    Some((whole + whole.signum() * unit / 2) / unit * unit)
}

/// Appends a decimal with every digit of its scale, as a result or a text file shows it: `1.50`.
pub fn write_decimal(unscaled: i128, scale: i8, out: &mut Vec<u8>) {
    if unscaled < 0 {
        out.push(b'-');
    }
    let scale = usize::try_from(scale).unwrap_or(0);
    let (digits, width) = (unscaled.unsigned_abs(), scale + 1);
    match u64::try_from(digits) {
        Ok(digits) if width <= 20 => write_padded(digits, width, out),
        _ => drop(write!(out, "{digits:0width$}")),
    }
    if scale > 0 {
        out.insert(out.len() - scale, b'.');
    }
}

/// Appends a decimal without trailing zeros, as a cast to STRING gives it: `1.5`.
pub fn write_decimal_trimmed(unscaled: i128, scale: i8, out: &mut Vec<u8>) {
    write_decimal(unscaled, scale, out);
    if scale > 0 {
        trim_fraction(out);
    }
}

fn trim_fraction(out: &mut Vec<u8>) {
    while out.pop_if(|byte| *byte == b'0').is_some() {}
    out.pop_if(|byte| *byte == b'.');
}

/// Appends `yyyy-MM-dd` for so many days since 1970.
pub fn write_date(days: i32, out: &mut Vec<u8>) {
    // The calendar repeats every 400 years, which keeps any day within chrono's range.
    const CYCLE: i32 = 146_097;
    let date = NaiveDate::from_epoch_days(days.rem_euclid(CYCLE)).unwrap_or_default();
    let year = date.year() + days.div_euclid(CYCLE) * 400;
    if year < 0 {
        out.push(b'-');
    }
    write_padded(year.unsigned_abs().into(), 4, out);
    write_field(b'-', date.month(), out);
    write_field(b'-', date.day(), out);
}

/// Appends a TIMESTAMP, with only as many digits after the seconds as it needs.
pub fn write_timestamp(micros: i64, out: &mut Vec<u8>) {
    write_moment(Moment::from_micros(micros), out);
}

/// Appends a time as [`write_timestamp`] does.
pub fn write_moment(moment: Moment, out: &mut Vec<u8>) {
    write_date(moment.days(), out);
    write_time(moment.seconds.rem_euclid(SECONDS_PER_DAY) as u32, out);
    if moment.nanos > 0 {
        out.push(b'.');
        write_padded(moment.nanos.into(), 9, out);
        trim_fraction(out);
    }
}

/// Appends an interval of months: `1-2`.
pub(super) fn write_months(months: i32, out: &mut Vec<u8>) {
    let (sign, months) = (if months < 0 { "-" } else { "" }, months.unsigned_abs());
    let _ = write!(out, "{sign}{}-{}", months / 12, months % 12);
}

/// Appends an interval of microseconds: `1 02:03:04.000000000`.
pub(super) fn write_duration(micros: i64, out: &mut Vec<u8>) {
    if micros < 0 {
        out.push(b'-');
    }
    let seconds = (micros / MICROS_PER_SECOND).abs();
    write_int(seconds / SECONDS_PER_DAY, out);
    write_time((seconds % SECONDS_PER_DAY) as u32, out);
    out.push(b'.');
    write_padded((micros % MICROS_PER_SECOND).unsigned_abs() * 1000, 9, out);
}

fn write_time(seconds: u32, out: &mut Vec<u8>) {
    write_field(b' ', seconds / 3600, out);
    write_field(b':', seconds / 60 % 60, out);
    write_field(b':', seconds % 60, out);
}

fn write_field(mark: u8, value: u32, out: &mut Vec<u8>) {
    out.extend_from_slice(&[mark, b'0' + (value / 10) as u8, b'0' + (value % 10) as u8]);
}

#[cfg(test)]
mod tests {
    use super::super::{parse_date, parse_decimal, parse_double, parse_timestamp};
    use super::*;
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    fn text(write: impl FnOnce(&mut Vec<u8>)) -> String {
        let mut out = Vec::new();
        write(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn doubles_are_spelt_as_in_java() {
        let spelt = [
            1e7,
            9_999_999.0,
            1e-4,
            0.001,
            -0.0,
            1_073_741_823.5,
            f64::NAN,
        ]
        .map(|value| text(|out| write_double(value, out)));
        let java = "1.0E7 9999999.0 1.0E-4 0.001 -0.0 1.0737418235E9 NaN";
        assert_eq!(spelt.join(" "), java);
    }

    #[test]
    fn what_is_written_parses_back() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..2000 {
            let double = f64::from_bits(random.random::<u64>() >> 2);
            assert_eq!(
                parse_double(text(|out| write_double(double, out))),
                Some(double)
            );

            let unscaled = random.random::<i128>() >> random.random_range(2..127);
            let scale = random.random_range(0..=38);
            for write in [write_decimal, write_decimal_trimmed] {
                let spelt = text(|out| write(unscaled, scale, out));
                assert_eq!(parse_decimal(spelt, 38, scale), Some(unscaled));
            }

            let days = random.random_range(-719_162..2_932_897);
            assert_eq!(parse_date(text(|out| write_date(days, out))), Some(days));

            let micros = i64::from(days) * 86_400_000_000 + random.random_range(0..86_400_000_000);
            let moment = parse_timestamp(text(|out| write_timestamp(micros, out)));
            assert_eq!(moment.unwrap().micros().unwrap(), micros);
        }
    }
}
