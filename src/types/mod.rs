//! Hive's types and their text forms; days, zones and names.
//!
//! Every [`HiveType`] has exactly one Arrow form ([`HiveType::to_arrow`]) and one text form
//! ([`text`]), so that casts, file formats and printed results cannot disagree.

mod day;
mod day_name;
mod hive_type;
pub mod java_date;
mod names;
#[cfg(feature = "cluster")]
mod parcel;
pub mod text;
mod zone;

pub use day::{Day, DayFormat};
pub use day_name::day_in_name;
pub use hive_type::{Column, HiveType, MAX_PRECISION, type_name};
pub use java_date::DatePattern;
pub use names::{DEFAULT_DATABASE, DEFAULT_PARTITION, PartitionSpec, TableName};
#[cfg(feature = "cluster")]
pub use parcel::Parcel;
pub use zone::{Zone, ZoneOffset};
