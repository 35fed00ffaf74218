//! The SQL files of a project, and what can be told of one without running it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use regex::Regex;
use xxhash_rust::xxh3::xxh3_64;

use super::Pipeline;
use crate::error::{Error, Place, Result, Source};
use crate::hiveql::{AlterAction, Parsed, Query, Script, Statement, Variables};
use crate::types::TableName;
use crate::warehouse::Transaction;

/// Matches a comment, a quoted text or a quoted name.
pub(super) const COMMENT_OR_QUOTED: &str =
    r#"(?s:--[^\n]*|/\*.*?\*/|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`)"#;

/// A pipeline's files, read once so that an edit cannot fall in the middle of a run.
#[derive(Debug)]
pub(super) struct Scripts {
    pub init: Result<Arc<Source>>,
    pub merge: Result<Arc<Source>>,
    pub audits: Vec<Arc<Source>>,
}

impl Scripts {
    /// Reads those of `pipeline`. A script that is missing is an error only once it is needed: an
    /// adopted table has no use for `init.sql`.
    pub fn read(root: &Path, pipeline: &Pipeline) -> Result<Self> {
        let folder = Path::new("sql").join(&pipeline.name);
        let script = |name| match read(root, &folder.join(name)) {
            Err(Error::Io { source, .. }) if source.kind() == ErrorKind::NotFound => {
                Err(Error::Usage(format!(
                    "{}: there is no {}. A pipeline runs init.sql for its first day, and \
                     merge.sql for each later one. Only a table taken over with `run --adopt` \
                     needs no init.sql.",
                    pipeline.name,
                    folder.join(name).display()
                )))
            }
            other => other.map(Arc::new),
        };
        Ok(Self {
            init: script("init.sql"),
            merge: script("merge.sql"),
            audits: read_folder(root, &folder.join("audits"))?,
        })
    }

    /// The script for a day, according to whether one was built before it.
    pub fn for_day(&self, is_first: bool) -> Result<Arc<Source>> {
        if is_first {
            self.init.clone()
        } else {
            self.merge.clone()
        }
    }
}

/// Tells one text of a script from another.
pub(super) fn digest(script: &Source) -> u64 {
    xxh3_64(script.text.as_bytes())
}

/// Reads a text file, to be known by its `path` below `root`.
pub(super) fn read(root: &Path, path: &Path) -> Result<Source> {
    let file = root.join(path);
    let text = fs::read_to_string(&file).map_err(Error::io("read", &file))?;
    Ok(Source {
        name: path.display().to_string(),
        text,
    })
}

/// Reads the `*.sql` files of `folder` in order of name. There are none if it does not exist.
pub(super) fn read_folder(root: &Path, folder: &Path) -> Result<Vec<Arc<Source>>> {
    let directory = root.join(folder);
    let entries: Vec<_> = match fs::read_dir(&directory).and_then(Iterator::collect) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        other => other.map_err(Error::io("list", &directory))?,
    };
    let mut names: Vec<_> = entries
        .iter()
        .map(|entry: &fs::DirEntry| entry.file_name())
        .collect();
    names.retain(|name| {
        let name = name.to_string_lossy().to_lowercase();
        name.ends_with(".sql") && !name.starts_with('.')
    });
    names.sort();
    names
        .iter()
        .map(|name| read(root, &folder.join(name)).map(Arc::new))
        .collect()
}

/// An error for each `$name` within quotes, as SQL cut from a shell wrapper has them.
///
/// To Hive that is plain text, so `dt = '$day'` would select nothing, and the day would pass its
/// audits and be published without its changes.
pub(super) fn shell_variables(source: &Arc<Source>) -> Vec<Error> {
    let starts_name = |rest: &str| rest.starts_with(|c: char| c.is_ascii_alphabetic());
    if !source.text.split('$').skip(1).any(starts_name) {
        return Vec::new();
    }
    let (Ok(spans), Ok(variable)) = (
        Regex::new(COMMENT_OR_QUOTED),
        Regex::new(r"[^\\$0-9A-Za-z](\$[A-Za-z][0-9A-Za-z_]*)"),
    ) else {
        return Vec::new();
    };
    let mut errors = Vec::new();
    let spans = spans.find_iter(&source.text);
    for text in spans.filter(|span| span.as_str().starts_with(['\'', '"'])) {
        let found = variable.captures_iter(text.as_str());
        for word in found.filter_map(|found| found.get(1)) {
            let name = &word.as_str()[1..];
            let place = Place {
                source: Arc::clone(source),
                range: text.start() + word.start()..text.start() + word.end(),
            };
            let error = Error::invalid(format!("${name} is a shell's way to write a variable"));
            let help = format!("write ${{{name}}}; or \\${name} if the text itself is meant");
            errors.push(error.help(help).at(place));
        }
    }
    errors
}

/// Stops at the first of the [`shell_variables`].
pub(super) fn refuse_shell_variables(source: &Arc<Source>) -> Result<()> {
    shell_variables(source)
        .into_iter()
        .next()
        .map_or(Ok(()), Err)
}

/// The tables that a script names, each with the first place where it does.
#[derive(Debug, Default)]
pub(super) struct Footprint {
    /// Tables and views that its queries read.
    pub reads: BTreeMap<TableName, Place>,
    /// Tables and views that it makes, or whose rows it changes.
    pub writes: BTreeMap<TableName, Place>,
    /// Tables and views that it reads or adds to before it has replaced their rows.
    pub inherits: BTreeSet<TableName>,
    /// Each table or view that a statement writes, with one that the statement reads.
    flows: BTreeSet<(TableName, TableName)>,
}

impl Footprint {
    /// Adds the tables of a script that runs later.
    pub fn extend(&mut self, mut later: Self) {
        later.reads.append(&mut self.reads);
        later.writes.append(&mut self.writes);
        later.inherits.append(&mut self.inherits);
        later.flows.append(&mut self.flows);
        *self = later;
    }

    /// Whether it writes `table` with no regard to the rows that were there.
    pub fn replaces(&self, table: &TableName) -> bool {
        self.writes.contains_key(table) && !self.inherits.contains(table)
    }

    /// `table`, and those on whose rows what is written to it can depend.
    pub fn feeding(&self, txn: &Transaction, table: &TableName) -> BTreeSet<TableName> {
        let (mut found, mut waiting) = (BTreeSet::new(), vec![table.clone()]);
        while let Some(name) = waiting.pop() {
            if found.insert(name.clone()) {
                let flows = self.flows.iter().filter(|(written, _)| *written == name);
                waiting.extend(flows.map(|(_, read)| read.clone()));
                waiting.extend(tables_behind(txn, name));
            }
        }
        found
    }

    /// Follows `source` through its SET and USE statements, leaving out any that do not parse.
    pub fn of(source: &Arc<Source>, mut variables: Variables, database: &str) -> Self {
        let (mut footprint, mut database) = (Self::default(), database.to_owned());
        let (mut script, mut dropped) = (Script::new(Arc::clone(source)), BTreeSet::new());
        while let Some(parsed) = script.next_statement(&variables) {
            let Ok(Parsed { statement, .. }) = parsed else {
                continue;
            };
            let read = queries(&statement).into_iter().flat_map(Query::tables);
            let mut read: Vec<_> = read.collect();
            // Each table that is written, and whether some of its rows may stay.
            let written = match &statement {
                Statement::Set { key, value } => {
                    variables.set(key, value).ok();
                    continue;
                }
                Statement::Use(name) => {
                    database.clone_from(&name.text);
                    continue;
                }
                Statement::Insert(inserts) => inserts
                    .iter()
                    .map(|insert| {
                        let is_dynamic = insert.partition.iter().any(|(_, value)| value.is_none());
                        let adds = !insert.overwrite || insert.if_not_exists || is_dynamic;
                        (&insert.table, adds)
                    })
                    .collect(),
                Statement::Load(load) => vec![(&load.table, !load.overwrite)],
                Statement::Truncate { table, .. } => vec![(table, false)],
                Statement::CreateView(view) => vec![(&view.name, false)],
                Statement::DropTable { table, .. } => {
                    dropped.insert(table.resolve(&database));
                    continue;
                }
                Statement::CreateTable(create) => {
                    let may_exist =
                        create.if_not_exists && !dropped.contains(&create.name.resolve(&database));
                    // Then it may only give a name to rows that are somebody else's.
                    if create.query.is_none() && (create.external || may_exist) {
                        continue;
                    }
                    vec![(&create.name, may_exist)]
                }
                Statement::Alter(alter) => {
                    let AlterAction::Rename(new) = &alter.action else {
                        continue;
                    };
                    read.push(alter.table.clone());
                    vec![(new, false)]
                }
                _ => Vec::new(),
            };
            for table in read {
                let name = table.resolve(&database);
                let flows = written
                    .iter()
                    .map(|(to, _)| (to.resolve(&database), name.clone()));
                footprint.flows.extend(flows);
                footprint.inherit(&name);
                footprint.reads.entry(name).or_insert(table.place);
            }
            for (table, adds) in written {
                let name = table.resolve(&database);
                if adds {
                    footprint.inherit(&name);
                }
                footprint.writes.entry(name).or_insert(table.place.clone());
            }
        }
        footprint
    }

    fn inherit(&mut self, name: &TableName) {
        if !self.writes.contains_key(name) {
            self.inherits.insert(name.clone());
        }
    }
}

/// The queries whose rows `statement` stores or defines.
fn queries(statement: &Statement) -> Vec<&Query> {
    match statement {
        Statement::Insert(inserts) => inserts.iter().map(|insert| &insert.query).collect(),
        Statement::CreateTable(create) => create.query.iter().collect(),
        Statement::CreateView(view) => vec![&view.query],
        _ => Vec::new(),
    }
}

/// The table called `name`, or those that the view of that name reads.
pub(super) fn tables_behind(txn: &Transaction, name: TableName) -> Vec<TableName> {
    let (mut seen, mut waiting) = (Vec::new(), vec![name]);
    while let Some(name) = waiting.pop() {
        if seen.contains(&name) {
            continue;
        }
        if let Some(view) = txn.view(&name)
            && let Ok(query) = Query::parse(&name.table, &view.sql)
        {
            waiting.extend(
                query
                    .tables()
                    .iter()
                    .map(|table| table.resolve(&view.database)),
            );
        }
        seen.push(name);
    }
    seen.retain(|name| txn.table(name).is_some());
    seen
}
