//! LOAD DATA. As in Hive, LOCAL files are copied and others are moved, and none is looked into.
//! The files that are moved go when the transaction commits.

use std::path::{Path, PathBuf};

use regex::Regex;

use super::Context;
use super::partitions::whole_spec;
use crate::error::{Error, Result};
use crate::hiveql::Load;
use crate::warehouse::{DataFile, is_hidden, listing};

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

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
        let directory = listing::real(&txn.directory(&table, &spec)?);
        let is_there = |file: &DataFile| {
            let parent = file.place().parent().map(listing::real);
            parent.is_some_and(|parent| parent.starts_with(&directory))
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
    let mut paths = matches(pattern)?;
    if let [only] = paths.as_slice()
        && listing::is_dir(only)?
    {
        paths = children(only)?;
    }
    paths.retain(|path| !is_hidden(&base_name(path)));
    if paths.is_empty() {
        return Err(Error::invalid(format!(
            "there is no file to load at {}",
            pattern.display()
        )));
    }
    let file = |path: &PathBuf| match listing::is_dir(path)? {
        true => Err(Error::invalid(format!(
            "{} is a directory among the files to load",
            path.display()
        ))),
        false => DataFile::at(path, base_name(path)),
    };
    paths.iter().map(file).collect()
}

/// What exists of the name `pattern` or, failing that, what its wildcards match.
fn matches(pattern: &Path) -> Result<Vec<PathBuf>> {
    let exists = |path: &Path| Ok::<_, Error>(listing::is_file(path)? || listing::is_dir(path)?);
    if exists(pattern)? {
        return Ok(vec![pattern.to_owned()]);
    }
    let has_wildcards = pattern.to_string_lossy().contains(WILDCARDS);
    let Some(parent) = pattern.parent().filter(|_| has_wildcards) else {
        return Ok(Vec::new());
    };
    let (name, mut found) = (base_name(pattern), Vec::new());
    for directory in matches(parent)? {
        if listing::is_dir(&directory)? {
            let mut children = children(&directory)?;
            let glob = glob(&name);
            children.retain(|child| match &glob {
                Some(glob) => glob.is_match(&base_name(child)),
                None => base_name(child) == name,
            });
            found.extend(children);
        }
    }
    Ok(found)
}

fn base_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

fn children(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut names = listing::names(directory)?;
    names.sort();
    Ok(names.iter().map(|name| directory.join(name)).collect())
}

/// What `name` matches, if it holds any of Hadoop's `*`, `?`, `[a-z]` and `{a,b}`.
fn glob(name: &str) -> Option<Regex> {
    name.find(WILDCARDS)?;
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
