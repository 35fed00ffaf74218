//! HDFS and S3: what stands in there for a disk's locks, links and renames.
//!
//! A *place* is a [`Path`] that is either absolute on this machine or a URL, `hdfs://SERVER/..` or
//! `s3://BUCKET/..`. [`super::disk`] and [`super::listing`] take both, so the rest of the warehouse
//! need not tell them apart.
//!
//! | On a disk | Here |
//! |---|---|
//! | A lock that ends with its process | A [`Lease`], and a fence against a holder that outlives it |
//! | A rename commits | Creating the next manifest, if it does not exist, commits |
//! | Versions share files by links | Versions name the same file in `_lalian/files/` |
//! | A visible directory is links | It is copies |
//! | A query locks its manifest | Garbage is kept for [`GRACE`] |

pub(super) mod commit;
pub(super) mod garbage;
mod lease;
mod limited;
mod object;
pub(super) mod publish;
mod s3;
mod server;

use std::path::Path;
use std::time::Duration;

pub(super) use self::lease::Lease;
pub(super) use self::object::{Entry, Object};
pub use self::server::Stores;

/// How long a query can go on reading files that a commit has replaced.
pub(super) const GRACE: Duration = Duration::from_secs(6 * 60 * 60);

/// Whether `place` is a URL.
pub fn is_remote(place: &Path) -> bool {
    split(place).is_some()
}

/// A URL's server, such as `s3://bucket`, and its path there, without the first slash.
pub(super) fn split(place: &Path) -> Option<(&str, &str)> {
    let text = place.to_str()?;
    let rest = (text.strip_prefix("hdfs://")).or_else(|| text.strip_prefix("s3://"))?;
    let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
    Some((&text[..text.len() - rest.len() + name.len()], key))
}
