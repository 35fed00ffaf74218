//! Tables, their files, and the only code that changes them.
//!
//! Everything is read and written through a [`Transaction`]. One INSERT goes like this:
//!
//! 1. [`Warehouse::write`] takes the lock and completes whatever a crash left half done.
//! 2. The rows are written to files in a private [`Stage`].
//! 3. [`Transaction::replace`] notes, in memory, that they are a partition's files.
//! 4. [`Transaction::commit`] links them into an immutable directory and renames a new manifest
//!    into place. That rename is the commit.
//! 5. The directory that other programs see is swapped for a second set of links, and whatever no
//!    manifest in use names is removed.
//!
//! The invariant: up to the rename no byte of any table has changed, and after it every query
//! sees the whole change, however far step 5 has come. [`remote`] says how HDFS and S3 differ.

mod catalog;
mod checkpoint;
mod commit;
mod directories;
mod disk;
mod file;
pub mod formats;
mod garbage;
mod guard;
pub mod listing;
mod locations;
mod lock;
mod manifest;
mod partitions;
mod publish;
mod remote;
pub mod scan;
mod snapshot;
mod stage;
mod state;
mod table;
#[cfg(test)]
mod tests;
mod transaction;
mod version;
pub mod write;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use self::catalog::{Catalog, Database, View};
pub use self::file::{DataFile, Partition};
pub use self::formats::{Format, Properties, Storage};
pub use self::listing::is_hidden;
pub use self::locations::Locations;
use self::lock::Lock;
pub use self::remote::{Stores, is_remote};
#[cfg(feature = "cluster")]
pub use self::stage::StageAddress;
pub use self::stage::{Stage, StagedFile};
pub use self::table::{Buckets, Table};
use self::transaction::{Access, Temporaries};
pub use self::transaction::{Mark, Transaction};
pub use self::version::Seal;
use crate::error::Result;

/// A warehouse, as one session sees it. Clones share the session's temporary tables.
#[derive(Debug, Clone)]
pub struct Warehouse {
    locations: Arc<Locations>,
    declared: Arc<Catalog>,
    temporaries: Arc<Mutex<Temporaries>>,
}

impl Warehouse {
    /// The warehouse at `locations`, with the tables that the project declares. Touches no file.
    pub fn open(locations: Locations, declared: Catalog) -> Self {
        Self {
            locations: Arc::new(locations),
            declared: Arc::new(declared),
            temporaries: Arc::default(),
        }
    }

    /// Whether its state is on HDFS or S3.
    pub fn is_remote(&self) -> bool {
        self.locations.state().is_remote()
    }

    /// The last committed state, whose files stay until the transaction is dropped.
    ///
    /// It needs no write access and waits for nobody. It can change only temporary tables.
    pub fn read(&self) -> Result<Transaction> {
        Transaction::begin(self.clone(), Access::Read, None)
    }

    /// Like [`Self::read`], but every change can be tried out. It cannot be committed.
    pub fn rehearse(&self) -> Result<Transaction> {
        Transaction::begin(self.clone(), Access::Rehearse, None)
    }

    /// The one transaction that may change tables, or [`crate::Error::Later`] while there is another.
    pub fn write(&self) -> Result<Transaction> {
        let lock = Arc::new(Lock::take(&self.locations)?);
        Transaction::begin(self.clone(), Access::Write, Some(lock))
    }
}

/// Locks `mutex`. A thread that panicked with it has already failed the statement.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
