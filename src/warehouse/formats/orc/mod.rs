//! ORC: read through orc-rust, and written here, since its writer lacks decimals and nested types.
//!
//! Dates and timestamps are wall-clock values. They are written as Hive 2.3 in UTC writes them, and
//! read by the zone and the calendar that the file names.

mod columns;
mod read;
mod runs;
mod write;

pub(super) use self::read::read;
pub(super) use self::write::compression;
use super::columnar::Grouped;
use super::{Encoder, Sink};
use crate::error::Result;
use crate::warehouse::Table;

/// ORC counts seconds from 2015-01-01 in the writer's zone; this is that day's start in UTC.
const EPOCH: i64 = 1_420_070_400;

/// Starts a file of `table`.
pub(super) fn encoder(table: &Table, sink: Sink) -> Result<Box<dyn Encoder>> {
    write::Writer::new(table, sink).map(Grouped::encoder)
}

/// The three bytes before a block of a compressed file: its length, and whether it is raw.
fn block_header(length: usize, as_it_is: bool) -> [u8; 3] {
    let [low, middle, high, _] = ((length as u32) << 1 | u32::from(as_it_is)).to_le_bytes();
    [low, middle, high]
}
