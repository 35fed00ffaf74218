//! The directories as a transaction sees them: its own changes over those of its snapshot.
//!
//! Versions belong to directories, not to tables, so two tables over one directory agree, and an
//! external table that is dropped and created again finds its files.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::DataFile;
use super::locations::Dir;
use super::manifest::{Action, Step, deciding};
use super::snapshot::{Contents, apply};
use super::state::Id;
use super::transaction::Draft;
use crate::error::Result;

impl Draft {
    /// What `dir` holds, if this transaction has decided that.
    pub fn changed_contents(&self, dir: &Dir) -> Option<Arc<Contents>> {
        deciding(&self.steps, dir)?;
        let version = self
            .manifest
            .directories
            .get(dir)
            .and_then(|id| self.versions.get(id));
        Some(version.cloned().unwrap_or_default())
    }

    pub fn contents(&self, dir: &Dir) -> Result<Arc<Contents>> {
        self.changed_contents(dir)
            .map_or_else(|| self.snapshot.contents(dir), Ok)
    }

    /// The directories that lie `depth` levels below `root`.
    pub fn directories(&self, root: &Dir, depth: usize) -> Result<BTreeSet<Dir>> {
        let mut found = self.snapshot.directories(root, depth)?;
        apply(&mut found, &self.manifest, &self.steps, root, depth);
        Ok(found)
    }

    /// A new version of `files`, which no directory has yet.
    pub fn add_version(&mut self, files: Vec<DataFile>, hidden: Vec<String>) -> Result<Id> {
        let id = self.fresh_id();
        let contents = Contents {
            files: self.held(files)?,
            hidden,
            version: Some(id.clone()),
        };
        self.versions.insert(id.clone(), Arc::new(contents));
        Ok(id)
    }

    /// `files` in order of their names, which are made distinct, and safe from removal by others.
    pub fn held(&mut self, mut files: Vec<DataFile>) -> Result<Vec<DataFile>> {
        let mut names = HashSet::new();
        for file in &mut files {
            if file.hash.is_none() {
                *file = self.stage()?.link(file)?;
            }
            let wanted = file.name.clone();
            let mut copies = 0;
            while !names.insert(file.name.clone()) {
                copies += 1;
                file.name = copy_name(&wanted, copies);
            }
        }
        files.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(files)
    }

    /// Gives `dir` the version `id`. With [`Action::Extend`] it keeps its hidden entries too.
    pub fn put(&mut self, dir: &Dir, id: Id, action: Action) -> Result<()> {
        let emptied = deciding(&self.steps, dir).is_some_and(|step| step.action != Action::Extend);
        self.take_step(dir, if emptied { Action::Replace } else { action })?;
        self.edit()?.directories.insert(dir.clone(), id);
        Ok(())
    }

    /// Removes `dir` and all below it.
    pub fn remove(&mut self, dir: &Dir) -> Result<()> {
        self.take_step(dir, Action::Remove)
    }

    /// Makes `dir` unless it exists.
    pub fn create(&mut self, dir: &Dir) -> Result<()> {
        self.edit()?;
        let step = self.steps.entry(dir.clone()).or_insert(Step {
            action: Action::Create,
            foreign: false,
        });
        if step.action == Action::Remove {
            step.action = Action::Replace;
        }
        Ok(())
    }

    /// Records `action` on `dir`, which overrides whatever was known of it and below it.
    fn take_step(&mut self, dir: &Dir, action: Action) -> Result<()> {
        remove_within(&mut self.edit()?.directories, dir);
        remove_within(&mut self.steps, dir);
        self.steps.insert(
            dir.clone(),
            Step {
                action,
                foreign: false,
            },
        );
        Ok(())
    }
}

fn remove_within<T>(map: &mut std::collections::BTreeMap<Dir, T>, dir: &Dir) {
    let within = map
        .range(dir..)
        .map(|(key, _)| key)
        .take_while(|key| dir.contains(key));
    for key in within.cloned().collect::<Vec<_>>() {
        map.remove(&key);
    }
}

/// Hive's name for a second file called `name`. The extension stays last, since it names the codec.
fn copy_name(name: &str, number: u32) -> String {
    match name
        .rsplit_once('.')
        .filter(|(_, extension)| !extension.contains('/'))
    {
        Some((stem, extension)) => format!("{stem}_copy_{number}.{extension}"),
        None => format!("{name}_copy_{number}"),
    }
}
