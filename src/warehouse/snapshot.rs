//! One committed state, held still while others commit.
//!
//! A reader holds a shared lock on its manifest, which keeps [`super::garbage`] away from all that
//! the manifest names and from every later manifest. On a server, time does that instead.
//!
//! Once a commit is published, a visible directory is the truth, as in Hive. But one that a commit
//! is publishing, or has changed since the snapshot was taken, is not to be believed. So every look
//! at a visible directory is followed by a look at the later manifests, whose steps say which
//! directories those are; for them the snapshot's own manifest answers.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::ErrorKind;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use super::listing::{self, Listing, subdirectories};
use super::locations::Dir;
use super::manifest::{Action, Manifest, Steps, deciding};
use super::remote::GRACE;
use super::state::{Id, StateDir};
use super::version::Version;
use super::{DataFile, Locations, disk, locked};
use crate::error::{Error, Result};

/// What one directory holds.
#[derive(Debug, Default)]
pub(super) struct Contents {
    pub files: Vec<DataFile>,
    /// The entries that are not data.
    pub hidden: Vec<String>,
    /// The version that the files are, unless others wrote or changed them.
    pub version: Option<Id>,
}

#[derive(Debug)]
pub(super) struct Snapshot {
    locations: Arc<Locations>,
    state: StateDir,
    pub manifest: Arc<Manifest>,
    /// Whether the manifest's steps had all been taken when the snapshot began.
    pub published: bool,
    /// The steps of the later commits that have been seen, in order. Under the lock there are none.
    later: Option<Mutex<Vec<Steps>>>,
    seen: Mutex<HashMap<Dir, Arc<Contents>>>,
    pin: Option<File>,
    taken: SystemTime,
}

impl Snapshot {
    /// Takes the last committed state. With `has_lock`, nobody else can commit another.
    pub fn take(locations: Arc<Locations>, has_lock: bool) -> Result<Self> {
        let state = locations.state();
        let (manifest, pin) = pin_newest(&state)?;
        Ok(Self {
            published: manifest.generation == 0
                || listing::is_file(&state.published(manifest.generation))?,
            manifest: Arc::new(manifest),
            locations,
            state,
            later: (!has_lock).then(Mutex::default),
            seen: Mutex::default(),
            pin: pin.filter(|_| !has_lock),
            taken: SystemTime::now(),
        })
    }

    /// What `dir` holds. The first answer is kept, so that the transaction never gets another.
    pub fn contents(&self, dir: &Dir) -> Result<Arc<Contents>> {
        if let Some(seen) = locked(&self.seen).get(dir) {
            return Ok(seen.clone());
        }
        let contents = Arc::new(self.look(dir)?);
        Ok(locked(&self.seen)
            .entry(dir.clone())
            .or_insert(contents)
            .clone())
    }

    fn look(&self, dir: &Dir) -> Result<Contents> {
        if !self.published && deciding(&self.manifest.steps, dir).is_some() {
            return self.committed(dir);
        }
        let visible = self.visible(dir);
        let later = self.later()?;
        match later.iter().find_map(|steps| deciding(steps, dir)) {
            None => visible,
            Some(step) if step.foreign => Err(self.overtaken(dir)),
            Some(_) => self.committed(dir),
        }
    }

    fn committed(&self, dir: &Dir) -> Result<Contents> {
        let version = self.manifest.directories.get(dir).cloned();
        let files = version
            .as_ref()
            .map(|id| Version::kept_files(&self.state, id))
            .transpose()?;
        Ok(Contents {
            files: files.unwrap_or_default(),
            hidden: Vec::new(),
            version,
        })
    }

    fn visible(&self, dir: &Dir) -> Result<Contents> {
        let directory = self.locations.path(dir);
        let Listing { files, hidden } = Listing::of(&directory)?;
        if let Some(id) = self.manifest.directories.get(dir) {
            let same = match self.state.read_document::<Version>(id) {
                Err(error) if disk::failed_with(&error, ErrorKind::NotFound) => None,
                version => version?.if_same_as((&self.state, id), &directory, &files)?,
            };
            if let Some(files) = same {
                return Ok(Contents {
                    files,
                    hidden,
                    version: Some(id.clone()),
                });
            }
        }
        Ok(Contents {
            files,
            hidden,
            version: None,
        })
    }

    /// The directories that lie `depth` levels below `root`.
    pub fn directories(&self, root: &Dir, depth: usize) -> Result<BTreeSet<Dir>> {
        let mut level = vec![root.clone()];
        for _ in 0..depth {
            let mut next = Vec::new();
            for dir in &level {
                let names = subdirectories(&self.locations.path(dir))?;
                next.extend(names.iter().map(|name| dir.join(name)));
            }
            level = next;
        }
        let mut found = BTreeSet::from_iter(level);
        let later = self.later()?;
        for steps in later.iter().rev() {
            for (dir, step) in steps {
                let concerns = dir.contains(root) || root.contains(dir);
                if concerns && step.foreign && step.action == Action::Remove {
                    return Err(self.overtaken(dir));
                }
                // Between two renames it is missing; a look at it will say that it was overtaken.
                if step.foreign && root.contains(dir) && dir.below(root).count() == depth {
                    found.insert(dir.clone());
                }
            }
            let ours = |dir: &Dir| steps.get(dir).is_none_or(|step| !step.foreign);
            found.retain(|dir| !ours(dir) || deciding(steps, dir).is_none());
            found.extend(written(&self.manifest, steps, root, depth));
        }
        if !self.published {
            apply(
                &mut found,
                &self.manifest,
                &self.manifest.steps,
                root,
                depth,
            );
        }
        Ok(found)
    }

    /// The steps of every commit since the snapshot was taken.
    fn later(&self) -> Result<Vec<Steps>> {
        let Some(known) = &self.later else {
            return Ok(Vec::new());
        };
        let mut later = locked(known).clone();
        loop {
            let next = self.manifest.generation + later.len() as u64 + 1;
            match Manifest::read(&self.state.manifest(next)) {
                Ok(manifest) => later.push(manifest.steps),
                Err(error) if !disk::failed_with(&error, ErrorKind::NotFound) => return Err(error),
                Err(_) if self.is_collected(next)? => {
                    return Err(Error::Later(
                        "the warehouse has been written too often, or for too long, since this \
                         query began; try again"
                            .into(),
                    ));
                }
                Err(_) => {
                    locked(known).clone_from(&later);
                    return Ok(later);
                }
            }
        }
    }

    /// Whether the manifest `generation`, which is later than the snapshot's, has come and gone.
    fn is_collected(&self, generation: u64) -> Result<bool> {
        let is_young = self.taken.elapsed().is_ok_and(|age| age < GRACE);
        if self.pin.is_some() || (self.state.is_remote() && is_young) {
            return Ok(false);
        }
        Ok(self.state.generations()?.first() > Some(&generation))
    }

    fn overtaken(&self, dir: &Dir) -> Error {
        Error::Later(format!(
            "another lalian replaced {} as this query began, and did not write its old files; try again",
            self.locations.path(dir).display()
        ))
    }
}

/// Changes `found`, the directories `depth` levels below `root`, as `steps` will change them.
pub(super) fn apply(
    found: &mut BTreeSet<Dir>,
    manifest: &Manifest,
    steps: &Steps,
    root: &Dir,
    depth: usize,
) {
    found.retain(|dir| deciding(steps, dir).is_none());
    found.extend(written(manifest, steps, root, depth));
}

/// The directories `depth` levels below `root` that `steps` touch and `manifest` has a version of.
fn written<'a>(
    manifest: &'a Manifest,
    steps: &'a Steps,
    root: &'a Dir,
    depth: usize,
) -> impl Iterator<Item = Dir> {
    let below = manifest
        .directories
        .range(root..)
        .map(|(dir, _)| dir)
        .take_while(|dir| root.contains(dir));
    below
        .filter(move |dir| deciding(steps, dir).is_some() && dir.below(root).count() == depth)
        .cloned()
}

/// The newest manifest, and the shared lock that keeps what it names.
fn pin_newest(state: &StateDir) -> Result<(Manifest, Option<File>)> {
    let newest = || Ok::<_, Error>(state.generations()?.last().copied());
    let mut candidate = newest()?;
    while let Some(generation) = candidate {
        let path = state.manifest(generation);
        if state.is_remote() {
            return Ok((Manifest::read(&path)?, None));
        }
        let pin = File::open(&path);
        if let Ok(pin) = &pin {
            // Where a file system has no locks there can be no writer either.
            let _ = pin.lock_shared();
        }
        // The lock is in time only if nothing has been committed meanwhile.
        candidate = newest()?;
        if candidate == Some(generation) {
            let pin = pin.map_err(Error::io("read", &path))?;
            return Ok((Manifest::read(&path)?, Some(pin)));
        }
    }
    Ok((Manifest::default(), None))
}
