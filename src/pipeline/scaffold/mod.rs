//! Writes a project for a folder of daily exports: `lalian init --from`.
//!
//! The exports are neither copied nor changed. The project declares their folder as a table, so
//! a file that is dropped there later is a day like any other. All that is written is ordinary
//! SQL and configuration, which its owner may then edit.

mod columns;
mod project;

use std::collections::BTreeSet;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use self::columns::{Layout, snake_case};
use super::Spans;
use super::templates::write_project;
use crate::error::{Error, Result, nearest};
use crate::types::{Column, Day, day_in_name};

/// A folder of full daily exports, as far as their names and column names tell.
#[derive(Debug)]
pub struct Exports {
    folder: PathBuf,
    /// What the rows are of, as in `customers`.
    subject: String,
    days: Vec<Day>,
    layout: Layout,
    columns: Vec<Column>,
    key: Vec<String>,
    /// What a user should know was left out.
    notes: Vec<String>,
}

impl Exports {
    /// Looks at every export in `folder`: CSV or Parquet files, or folders of them, each named for
    /// its day. `key` names the columns that identify a row, and `encoding` is that of CSV.
    pub fn survey(folder: &Path, key: &[String], encoding: Option<&str>) -> Result<Self> {
        let folder = folder.canonicalize().map_err(|error| {
            Error::Usage(format!(
                "cannot read the exports in {}: {error}",
                folder.display()
            ))
        })?;
        let (mut files, mut undated) = (Vec::new(), Vec::new());
        let entries = visible(&folder)?;
        let subject = subject(&folder, &entries);
        for (name, path) in entries {
            match day_in_name(&name) {
                Some(day) if path.is_dir() => {
                    let inner = visible(&path)?
                        .into_iter()
                        .filter(|(_, path)| path.is_file());
                    files.extend(inner.map(|(_, path)| (day, path)));
                }
                Some(day) => files.push((day, path)),
                None => undated.push(name),
            }
        }
        files.sort();
        let days: BTreeSet<_> = files.iter().map(|(day, _)| *day).collect();
        // An empty file has no columns to tell.
        files.retain(|(_, path)| path.metadata().is_ok_and(|file| file.len() > 0));
        let paths: Vec<_> = files.into_iter().map(|(_, path)| path).collect();
        let Some(newest) = paths.last() else {
            return Err(Error::Usage(format!(
                "{} holds no export that is named for its day, year first, \
                 such as customers_2024-03-01.csv or 20240301/part-0.parquet",
                folder.display()
            )));
        };

        let mut notes = Vec::new();
        if let [first, ..] = &undated[..] {
            let others = if undated.len() > 1 { " and others" } else { "" };
            notes.push(format!("left out {first}{others}: the name holds no day"));
        }
        let layout = Layout::of(newest, encoding)?;
        let key = find_key(key, &layout.columns(newest)?, newest)?;
        let mut columns = layout.shared_columns(&paths, &key, &mut notes)?;
        for Column { name, ty, .. } in columns.extract_if(.., |column| column.ty.is_nested()) {
            let reason = format!("Hive's SQL cannot compare values of {ty}");
            if key.contains(&name) {
                return Err(Error::Usage(format!("`{name}` cannot be a key: {reason}")));
            }
            notes.push(format!("left out the column `{name}`: {reason}"));
        }
        Ok(Self {
            folder,
            subject,
            days: days.into_iter().collect(),
            layout,
            columns,
            key,
            notes,
        })
    }

    /// Writes the project into `dir`, and returns the files' paths relative to it.
    pub fn write(&self, dir: &Path) -> Result<Vec<PathBuf>> {
        let texts = project::files(self, dir)?;
        let files = texts
            .iter()
            .map(|(path, text)| (path.clone(), text.as_bytes()));
        write_project(dir, &files.collect::<Vec<_>>())
    }

    /// The name of the history table, and of its pipeline.
    pub fn target(&self) -> String {
        format!("{}_history", self.subject)
    }

    fn has_gaps(&self) -> bool {
        self.days.windows(2).any(|pair| pair[0].next() != pair[1])
    }
}

impl fmt::Display for Exports {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.columns.iter().map(|column| &*column.name).collect();
        write!(f, "found exports for {}", Spans(&self.days))?;
        write!(
            f,
            "\nthe table {} keeps: {}",
            self.target(),
            names.join(", ")
        )?;
        if self.has_gaps() {
            f.write_str("\nsome days have no export, so allow_gaps is on")?;
        }
        self.notes.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}

/// A folder's entries by name, less those that Hive leaves out.
fn visible(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder).map_err(Error::io("list", folder))? {
        let entry = entry.map_err(Error::io("list", folder))?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !name.starts_with(['.', '_']) {
            entries.push((name, entry.path()));
        }
    }
    entries.sort();
    Ok(entries)
}

/// The words with which every export's name begins, or else those of their folder.
fn subject(folder: &Path, entries: &[(String, PathBuf)]) -> String {
    let dated = entries
        .iter()
        .filter(|(name, _)| day_in_name(name).is_some());
    let prefixes = dated.filter_map(|(name, _)| name.split(|c: char| c.is_ascii_digit()).next());
    let prefixes: Vec<_> = prefixes.collect::<BTreeSet<_>>().into_iter().collect();
    let prefix = match prefixes[..] {
        // `dt=` names a column.
        [shared] if !shared.contains('=') => shared,
        _ => "",
    };
    let folder = folder.file_name().unwrap_or_default().to_string_lossy();
    let ascii = |name: &str| snake_case(&name.replace(|c: char| !c.is_ascii(), " "));
    let mut names = [prefix, &folder].into_iter().map(ascii);
    let name = names.find(|name| name.starts_with(char::is_alphabetic));
    name.unwrap_or_else(|| "data".to_owned())
}

fn find_key(typed: &[String], columns: &[Column], file: &Path) -> Result<Vec<String>> {
    let names: Vec<_> = columns.iter().map(|column| &*column.name).collect();
    let mut key = Vec::new();
    for name in typed.iter().map(|name| name.trim().to_lowercase()) {
        let exact = names.iter().find(|known| **known == name);
        let alike = || {
            names
                .iter()
                .find(|known| snake_case(known) == snake_case(&name))
        };
        let Some(name) = exact.or_else(alike).map(|known| known.to_string()) else {
            let near = nearest(&name, &names).map(|near| format!(" (did you mean `{near}`?)"));
            return Err(Error::Usage(format!(
                "{} has no column `{name}`{}; its columns, which in CSV the first line \
                 must name, are: {}",
                file.display(),
                near.unwrap_or_default(),
                names.join(", ")
            )));
        };
        if !key.contains(&name) {
            key.push(name);
        }
    }
    match key.is_empty() {
        true => Err(Error::Usage("name the columns that identify a row".into())),
        false => Ok(key),
    }
}
