//! Hive's text forms, written once for casts, file formats and printed results.
//!
//! The `parse_` functions take bytes or a `str` and give `None` where Hive gives NULL. The
//! `write_` functions append to a buffer, and a [`Printer`] does so for the rows of an array.
//! Whatever is written parses back to the same value, and neither direction allocates.

mod parse;
mod printer;
mod write;

pub use parse::*;
pub use printer::Printer;
pub use write::*;

/// Microseconds in a second.
pub const MICROS_PER_SECOND: i64 = 1_000_000;
/// Seconds in a day.
pub const SECONDS_PER_DAY: i64 = 86_400;
/// Microseconds in a day.
pub const MICROS_PER_DAY: i64 = SECONDS_PER_DAY * MICROS_PER_SECOND;
