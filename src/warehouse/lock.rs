//! The right to write to a warehouse, which one process has at a time.

use std::fs::{File, TryLockError};
use std::sync::Arc;

use super::remote::{self, Lease};
use super::{Locations, disk};
use crate::error::{Error, Result};

/// Held until it is dropped.
#[derive(Debug)]
pub(super) enum Lock {
    /// On a disk it ends with its process and no sooner.
    File { _held: File },
    /// On a server it can expire.
    Lease(Lease),
}

impl Lock {
    /// Takes the lock, or fails with [`Error::Later`] while another process has it.
    pub fn take(locations: &Arc<Locations>) -> Result<Self> {
        let state = locations.state();
        let busy = |more| {
            Error::Later(format!(
                "another lalian is writing to {}{more}; nothing was changed, so try again when it is done",
                locations.warehouse().display()
            ))
        };
        if state.is_remote() {
            let lease = Lease::take(&state.leases())?;
            let lease = lease.ok_or_else(|| busy(", or died there within the last minute"))?;
            remote::commit::fence(locations, &lease)?;
            return Ok(Self::Lease(lease));
        }
        disk::create_dirs_durably(state.root())?;
        let file = disk::open_lock(&state.lock())?;
        match file.try_lock() {
            Ok(()) => Ok(Self::File { _held: file }),
            Err(TryLockError::WouldBlock) => Err(busy("")),
            Err(TryLockError::Error(error)) => Err(Error::io("lock", &state.lock())(error)),
        }
    }

    /// Fails if another writer has taken over.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::File { .. } => Ok(()),
            Self::Lease(lease) => lease.check(),
        }
    }
}
