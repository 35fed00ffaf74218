//! Java's ways to lay out numbers: `DecimalFormat` for `format_number`, `Formatter` for `printf`.

use std::num::NonZeroU64;

use bigdecimal::num_bigint::Sign;
use bigdecimal::{BigDecimal, RoundingMode};

use crate::error::{Error, Result};

/// The largest width or precision that a format may ask for.
const WIDEST: usize = 10_000;

/// A `DecimalFormat` pattern such as `#,##0.00%`.
#[derive(Debug, Default)]
pub struct NumberPattern {
    prefix: String,
    suffix: String,
    group: usize,
    least_whole: usize,
    least_fraction: usize,
    most_fraction: usize,
    percent: bool,
}

impl NumberPattern {
    /// Thousands separated, with exactly so many digits after the point.
    pub fn with_digits(digits: usize) -> Self {
        // Java shows no more than this.
        let digits = digits.min(340);
        Self {
            group: 3,
            least_whole: 1,
            least_fraction: digits,
            most_fraction: digits,
            ..Self::default()
        }
    }

    /// Compiles a pattern.
    pub fn new(pattern: &str) -> Result<Self> {
        let is_number = |c| "#0,.".contains(c);
        let (prefix, rest) = pattern.split_at(pattern.find(is_number).unwrap_or(pattern.len()));
        let (number, suffix) = rest.split_at(rest.find(|c| !is_number(c)).unwrap_or(rest.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if number.is_empty()
            || fraction.contains(['.', ','])
            || suffix.contains(is_number)
            || pattern.contains([';', '\'', '¤', '‰'])
        {
            return Err(
                Error::unsupported(format!("the number pattern `{pattern}`"))
                    .help("use #, 0, a comma and a point, with any text or % around them"),
            );
        }
        // Java reads `#.##` as `0.##`.
        let bare = number.contains('.') && whole.contains('#') && !number.contains('0');
        Ok(Self {
            prefix: prefix.to_owned(),
            suffix: suffix.to_owned(),
            group: whole.rsplit_once(',').map_or(0, |(_, group)| group.len()),
            least_whole: whole.matches('0').count().max(bare.into()),
            least_fraction: fraction.matches('0').count(),
            most_fraction: fraction.len(),
            percent: pattern.contains('%'),
        })
    }

    /// Appends an exact number, rounding a tie to the even digit.
    pub fn write(&self, value: BigDecimal, out: &mut String) {
        let negative = value.sign() == Sign::Minus;
        self.write_digits(
            negative,
            if self.percent { value * 100 } else { value },
            out,
        );
    }

    /// Appends a double.
    pub fn write_double(&self, value: f64, out: &mut String) {
        let value = if self.percent { value * 100.0 } else { value };
        match (shortest(value), BigDecimal::try_from(value)) {
            (Some(short), Ok(exact)) => {
                // The binary value decides a rounding, but its noise is never shown.
                let fits = short.fractional_digit_count() <= self.most_fraction as i64;
                self.write_digits(
                    value.is_sign_negative(),
                    if fits { short } else { exact },
                    out,
                );
            }
            _ if value.is_nan() => out.push_str("NaN"),
            _ => out.extend([
                if value < 0.0 { "-" } else { "" },
                &self.prefix,
                "∞",
                &self.suffix,
            ]),
        }
    }

    fn write_digits(&self, negative: bool, value: BigDecimal, out: &mut String) {
        let digits = fixed(&value, self.most_fraction, RoundingMode::HalfEven);
        let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
        let shown = fraction
            .trim_end_matches('0')
            .len()
            .max(self.least_fraction);
        let least_whole = self.least_whole.max((shown == 0).into());
        let whole = format!("{:0>least_whole$}", whole.trim_start_matches('0'));
        let (sign, point) = (
            if negative { "-" } else { "" },
            if shown > 0 { "." } else { "" },
        );
        let whole = grouped(&whole, self.group);
        out.extend([
            sign,
            &self.prefix,
            &whole,
            point,
            &fraction[..shown],
            &self.suffix,
        ]);
    }
}

/// The fewest digits that name a double, if it is finite.
fn shortest(value: f64) -> Option<BigDecimal> {
    format!("{value:e}").parse().ok()
}

/// The magnitude with exactly so many digits after the point.
fn fixed(value: &BigDecimal, digits: usize, mode: RoundingMode) -> String {
    let (unscaled, _) = value
        .abs()
        .with_scale_round(digits as i64, mode)
        .into_bigint_and_scale();
    let mut text = format!("{:0>1$}", unscaled.to_string(), digits + 1);
    if digits > 0 {
        text.insert(text.len() - digits, '.');
    }
    text
}

/// Puts commas in the whole part of unsigned `digits`.
fn grouped(digits: &str, group: usize) -> String {
    let whole = digits.find('.').unwrap_or(digits.len());
    let mut out = String::new();
    for (at, digit) in digits.char_indices() {
        if (1..whole).contains(&at) && (whole - at).is_multiple_of(group) {
            out.push(',');
        }
        out.push(digit);
    }
    out
}

/// One argument of `printf` in one row.
pub struct Argument {
    /// Hive's text of the value; `None` for NULL.
    pub text: Option<String>,
    /// The value, if it is a number or a truth.
    pub value: Value,
}

/// What the conversions other than `%s` see.
#[derive(Clone, Copy)]
pub enum Value {
    /// An integer, with the bits of its type.
    Integer(i64, u32),
    /// Any other number.
    Double(f64),
    /// True or false.
    Boolean(bool),
    /// Anything else.
    Other,
}

/// A `Formatter` pattern such as `%-8s %05.1f`.
#[derive(Debug)]
pub struct Printf {
    /// Each conversion with the text before it.
    conversions: Vec<(String, Conversion)>,
    tail: String,
}

#[derive(Debug)]
struct Conversion {
    argument: usize,
    flags: String,
    width: usize,
    precision: Option<usize>,
    letter: char,
}

impl Printf {
    /// Compiles a pattern for so many `arguments`.
    pub fn new(pattern: &str, arguments: usize) -> Result<Self> {
        let wrong = |why: &str| Error::invalid(format!("the format `{pattern}` {why}"));
        let (mut conversions, mut text) = (Vec::new(), String::new());
        let (mut rest, mut next, mut last) = (pattern, 0, usize::MAX);
        while let Some((before, after)) = rest.split_once('%') {
            text.push_str(before);
            let end = after.find(|c: char| c.is_ascii_alphabetic() || c == '%');
            let (spec, after) = after.split_at(end.ok_or_else(|| wrong("ends within a %"))?);
            let letter = char::from(after.as_bytes()[0]);
            rest = &after[1..];
            match letter {
                '%' | 'n' if spec.is_empty() => {
                    text.push(if letter == 'n' { '\n' } else { '%' });
                    continue;
                }
                _ if "sSbBcdoxXfeE".contains(letter) && !spec.contains('#') => {}
                _ => return Err(Error::unsupported(format!("`%{spec}{letter}` in printf"))),
            }
            let number = |digits: &str| {
                let number = digits
                    .parse::<usize>()
                    .ok()
                    .filter(|number| *number <= WIDEST);
                number.ok_or_else(|| wrong(&format!("needs a number up to {WIDEST} in `%{spec}`")))
            };
            let (position, spec) = spec.split_once('$').unwrap_or(("", spec));
            let sizes = spec.trim_start_matches(['-', '+', ' ', '0', ',', '(', '<']);
            let flags = spec[..spec.len() - sizes.len()].to_owned();
            if !position.is_empty() {
                last = number(position)?.wrapping_sub(1);
            } else if !flags.contains('<') {
                (last, next) = (next, next + 1);
            }
            if last >= arguments {
                return Err(wrong("needs more arguments"));
            }
            let mut sizes = sizes.splitn(2, '.');
            let width = sizes.next().filter(|width| !width.is_empty());
            let conversion = Conversion {
                argument: last,
                flags,
                width: width.map_or(Ok(0), number)?,
                precision: sizes.next().map(number).transpose()?,
                letter,
            };
            conversions.push((std::mem::take(&mut text), conversion));
        }
        Ok(Self {
            conversions,
            tail: text + rest,
        })
    }

    /// Appends one row's text.
    pub fn write(&self, argument: impl Fn(usize) -> Argument, out: &mut String) -> Result<()> {
        for (before, conversion) in &self.conversions {
            let mut text = conversion.convert(argument(conversion.argument))?;
            if conversion.letter.is_ascii_uppercase() {
                text = text.to_uppercase();
            }
            let padding = " ".repeat(conversion.width.saturating_sub(text.encode_utf16().count()));
            let left = conversion.flags.contains('-');
            out.extend(
                if left {
                    [before, &text, &padding]
                } else {
                    [before, &padding, &text]
                }
                .map(String::as_str),
            );
        }
        out.push_str(&self.tail);
        Ok(())
    }
}

impl Conversion {
    fn convert(&self, Argument { text, value }: Argument) -> Result<String> {
        let cut = |text: &str| {
            text.chars()
                .take(self.precision.unwrap_or(usize::MAX))
                .collect()
        };
        let unsigned = |value: i64, bits: u32| value.cast_unsigned() & (u64::MAX >> (64 - bits));
        let digits = self.precision.unwrap_or(6);
        Ok(match (self.letter.to_ascii_lowercase(), text, value) {
            ('b', None, _) | ('b', _, Value::Boolean(false)) => cut("false"),
            ('b', ..) => cut("true"),
            (_, None, _) => cut("null"),
            ('s', Some(text), _) => cut(&text),
            ('c', _, Value::Integer(code, _)) => u32::try_from(code)
                .ok()
                .and_then(char::from_u32)
                .unwrap_or('?')
                .into(),
            ('d', _, Value::Integer(value, _)) => {
                self.signed(value < 0, value.unsigned_abs().to_string())
            }
            ('o', _, Value::Integer(value, bits)) => {
                self.signed(false, format!("{:o}", unsigned(value, bits)))
            }
            ('x', _, Value::Integer(value, bits)) => {
                self.signed(false, format!("{:x}", unsigned(value, bits)))
            }
            (letter @ ('f' | 'e'), Some(text), Value::Double(value)) => match shortest(value) {
                None => text,
                Some(short) if letter == 'f' => self.signed(
                    value.is_sign_negative(),
                    fixed(&short, digits, RoundingMode::HalfUp),
                ),
                Some(short) => self.signed(value.is_sign_negative(), scientific(&short, digits)),
            },
            (_, Some(text), _) => {
                let letter = self.letter;
                return Err(Error::Data(format!(
                    "printf cannot show `{text}` with %{letter}; cast it, or use %s"
                )));
            }
        })
    }

    fn signed(&self, negative: bool, digits: String) -> String {
        let has = |flag| self.flags.contains(flag);
        let digits = if has(',') {
            grouped(&digits, 3)
        } else {
            digits
        };
        let (before, after) = match negative {
            true if has('(') => ("(", ")"),
            true => ("-", ""),
            false if has('+') => ("+", ""),
            false if has(' ') => (" ", ""),
            false => ("", ""),
        };
        let width = if has('0') { self.width } else { 0 };
        let width = width.saturating_sub(before.len() + after.len());
        format!("{before}{digits:0>width$}{after}")
    }
}

/// The magnitude as `1.500000e+03`.
fn scientific(value: &BigDecimal, digits: usize) -> String {
    let precision = NonZeroU64::MIN.saturating_add(digits as u64);
    let rounded = value.with_precision_round(precision, RoundingMode::HalfUp);
    let exponent = rounded.order_of_magnitude();
    let (unscaled, scale) = rounded.into_bigint_and_scale();
    let mantissa = fixed(
        &BigDecimal::new(unscaled, scale + exponent),
        digits,
        RoundingMode::Down,
    );
    format!("{mantissa}e{exponent:+03}")
}
