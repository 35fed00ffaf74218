//! The writer's lock on a server, which cannot know that a process has died.
//!
//! Leases are numbered files in `_lalian/locks/`, and the highest counts. Its holder rewrites it
//! while it works and empties it when it is done. One that is neither is taken over after
//! [`TERM`], judged by the server's clock alone.
//!
//! A lease only keeps writers out of each other's way. What stops a holder that was merely slow from
//! committing is [`super::commit::fence`].

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::{Entry, Object};
use crate::error::{Error, Result};
use crate::warehouse::{disk, listing};

const TERM: Duration = Duration::from_secs(60);
const RENEWAL: Duration = Duration::from_secs(10);

/// A lease that this process has taken. Dropping it gives it back.
#[derive(Debug)]
pub struct Lease {
    directory: PathBuf,
    number: u64,
    /// Whether the last holder may still be at work.
    is_contested: AtomicBool,
    renewal: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Lease {
    /// Takes the next lease in `directory`, unless another is in force.
    pub fn take(directory: &Path) -> Result<Option<Self>> {
        let last = leases(directory)?.pop();
        let held = last.as_ref().filter(|(_, entry)| entry.size > 0);
        if let Some((_, entry)) = held
            && age(entry, directory)? < disk::tuned("LALIAN_LEASE", TERM)
        {
            return Ok(None);
        }
        let number = last.as_ref().map_or(1, |(number, _)| number + 1);
        let place = file(directory, number);
        let holder = format!("{:016x}", rand::random::<u64>());
        if !disk::claim("lock", &place, holder.as_bytes())? {
            return Ok(None);
        }
        let mut lease = Self {
            directory: directory.to_owned(),
            number,
            is_contested: AtomicBool::new(held.is_some()),
            renewal: None,
        };
        // Old leases are removed, so a number can be free although it has been passed.
        let mut all = leases(directory)?;
        if all.pop().is_none_or(|(highest, _)| highest != number) {
            return Ok(None);
        }
        let object = Object::at(&place).map_err(Error::io("lock", &place))?;
        match object.create(holder.as_bytes()) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(Error::io("lock", &place)(error)),
            Ok(()) => {
                return Err(Error::Usage(format!(
                    "the server of {} ignores conditional writes (If-None-Match), so two writers \
                     could not be kept apart; nothing was changed. Upgrade it, or keep the \
                     warehouse elsewhere and only the tables there",
                    directory.display()
                )));
            }
        }
        let (stop, stopped) = mpsc::channel();
        let renew = thread::Builder::new().spawn(move || {
            while stopped.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                // If it fails for long, the lease is lost, and `check` says so.
                let _ = object.put(holder.as_bytes());
            }
        });
        lease.renewal = Some((stop, renew.map_err(Error::io("lock", &place))?));
        let old: Vec<_> = all.into_iter().map(|(_, entry)| entry.name).collect();
        disk::remove_files(directory, &old)?;
        Ok(Some(lease))
    }

    /// Whether it was taken from a holder that did not give it back and has not been fenced off.
    pub fn is_contested(&self) -> bool {
        self.is_contested.load(Ordering::Relaxed)
    }

    /// Notes that no earlier holder can commit any more.
    pub fn secure(&self) {
        self.is_contested.store(false, Ordering::Relaxed);
    }

    /// Fails if another writer has taken over.
    pub fn check(&self) -> Result<()> {
        match leases(&self.directory)?.pop() {
            Some((highest, _)) if highest == self.number => Ok(()),
            _ => Err(self.lost()),
        }
    }

    /// The error for a writer that has been taken over from.
    pub fn lost(&self) -> Error {
        Error::Later(format!(
            "the lock in {} expired, and another lalian took over",
            self.directory.display()
        ))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.renewal.take() {
            drop(stop);
            let _ = thread.join();
        }
        // One that is not given back expires, and whoever takes it over sets the fence.
        if !self.is_contested() {
            let _ = disk::put(&file(&self.directory, self.number), b"");
        }
    }
}

fn file(directory: &Path, number: u64) -> PathBuf {
    directory.join(format!("{number:010}"))
}

/// The leases in `directory` with their numbers, ascending.
fn leases(directory: &Path) -> Result<Vec<(u64, Entry)>> {
    let entries = listing::remote_entries(directory)?.into_iter();
    let mut found: Vec<_> = entries
        .filter_map(|entry| Some((entry.name.parse().ok()?, entry)))
        .collect();
    found.sort_by_key(|(number, _)| *number);
    Ok(found)
}

/// The time since `entry` was written. The server's clock is read by writing a file.
fn age(entry: &Entry, directory: &Path) -> Result<Duration> {
    disk::put(&directory.join("clock"), b"")?;
    let entries = listing::remote_entries(directory)?;
    let now = entries.iter().map(|entry| entry.modified).max();
    let age = now.and_then(|now| now.duration_since(entry.modified).ok());
    Ok(age.unwrap_or_default())
}
