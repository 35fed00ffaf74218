//! LOAD DATA. As in Hive, LOCAL files are copied and others are moved, and none is looked into.
//! The files that are moved go when the transaction commits.

use std::path::{Path, PathBuf};

use regex::Regex;

use super::Context;
use super::partitions::whole_spec;
use crate::error::{Error, Result};
use crate::hiveql::Load;
use crate::warehouse::{DataFile, is_hidden};

pub(super) fn load(load: &Load, context: &Context) -> Result<()> {
    let (txn, table) = (context.txn, context.table(&load.table)?);
    let spec = whole_spec(&table, &load.partition)?;
    txn.check_writable(&table)?;
    let locations = txn.locations();
    let pattern = if load.local {
        locations.resolve_local(&load.path)?
    } else {
        locations.resolve(&load.path)?
    };
    let mut files = matching_files(&pattern).map_err(|error| error.at(load.path_place.clone()))?;
    if load.local {
        let stage = txn.stage()?;
        files = files
            .iter()
            .map(|file| stage.copy(file))
            .collect::<Result<_>>()?;
    } else {
        let directory = txn.directory(&table, &spec)?.canonicalize().ok();
        let is_there = |file: &DataFile| {
            let parent = file
                .local_path()
                .parent()
                .and_then(|parent| parent.canonicalize().ok());
            parent
                .zip(directory.as_ref())
                .is_some_and(|(parent, directory)| parent.starts_with(directory))
        };
        files
            .iter()
            .filter(|file| !is_there(file))
            .try_for_each(|file| txn.take_away(file))?;
        if !load.overwrite {
            files.retain(|file| !is_there(file));
        }
    }
    if load.overwrite {
        txn.replace(&table, &spec, files)
    } else {
        txn.append(&table, &spec, files)
    }
}

/// The files that `pattern` names. A directory stands for the files in it.
fn matching_files(pattern: &Path) -> Result<Vec<DataFile>> {
    let mut paths = vec![PathBuf::new()];
    for name in pattern {
        let mut next = Vec::new();
        let glob = glob(&name.to_string_lossy());
        for path in paths {
            match glob
                .as_ref()
                .filter(|_| path.is_dir() && !path.join(name).exists())
            {
                Some(glob) => next.extend(
                    children(&path)?
                        .into_iter()
                        .filter(|child| glob.is_match(&base_name(child))),
                ),
                None => next.push(path.join(name)),
            }
        }
        paths = next;
    }
    if let [only] = paths.as_slice()
        && only.is_dir()
    {
        paths = children(only)?;
    }
    paths.retain(|path| path.exists() && !is_hidden(&base_name(path)));
    if paths.is_empty() {
        return Err(Error::invalid(format!(
            "there is no file to load at {}",
            pattern.display()
        )));
    }
    if let Some(directory) = paths.iter().find(|path| path.is_dir()) {
        return Err(Error::invalid(format!(
            "{} is a directory among the files to load",
            directory.display()
        )));
    }
    paths
        .iter()
        .map(|path| DataFile::local(path, base_name(path)))
        .collect()
}

fn base_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

fn children(directory: &Path) -> Result<Vec<PathBuf>> {
    let listed = directory
        .read_dir()
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = listed.map_err(Error::io("list", directory))?;
    paths.sort();
    Ok(paths)
}

/// What `name` matches, if it holds any of Hadoop's `*`, `?`, `[a-z]` and `{a,b}`.
fn glob(name: &str) -> Option<Regex> {
    name.find(['*', '?', '[', '{'])?;
    let (mut pattern, mut in_braces, mut in_class) = (String::new(), false, false);
    for c in name.chars() {
        match c {
            '*' => pattern.push_str(".*"),
            '?' => pattern.push('.'),
            '{' | '}' => {
                in_braces = c == '{';
                pattern.push(if in_braces { '(' } else { ')' });
            }
            '[' | ']' => {
                in_class = c == '[';
                pattern.push(c);
            }
            ',' if in_braces => pattern.push('|'),
            '-' | '^' if in_class => pattern.push(c),
            _ => pattern.push_str(&regex::escape(&c.to_string())),
        }
    }
    Regex::new(&format!("^(?:{pattern})$")).ok()
}
