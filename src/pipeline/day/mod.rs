//! One day of a pipeline: its statements, and the built-in audits of what they leave.
//!
//! The statements run as they are written. Where one stores the history, [`proof`] looks in its plan
//! for rows that it is bound to return unchanged, and [`merge`] links their files and sends only the
//! others through the query. Whatever cannot be proved runs the plain plan, with the same result.

mod carried;
mod files;
mod merge;
mod note;
mod proof;
#[cfg(feature = "cluster")]
mod shipping;
mod succession;
mod symbolic;
mod tidy;
mod touch;
mod trace;

use std::sync::{Arc, Mutex, PoisonError};

use futures::TryStreamExt;

use self::merge::Delta;
use self::note::{Note, Shelf};
use self::proof::Proof;
#[cfg(feature = "cluster")]
pub use self::shipping::revive_layout;
use self::succession::Succession;
use super::audit::{Audit, Change, Changes, Rest, Versions};
use super::zipper::Zipper;
use crate::error::{Error, Result, Source};
use crate::hiveql::{Script, Statement};
use crate::session::{Outcome, Session, Write, Writer};
use crate::types::{Day, PartitionSpec};
use crate::warehouse::formats::parquet::BLOOM_FILTER_COLUMNS;
use crate::warehouse::{DataFile, Partition, Table};

/// Something that a faster way depends on, or else why it does not hold, in the user's terms.
type Verdict<T> = std::result::Result<T, String>;

/// Runs `script` for `day`, on top of the history of `previous`, and audits the result.
pub(super) async fn build(
    session: &mut Session,
    zipper: &Zipper,
    script: &Arc<Source>,
    day: Day,
    previous: Option<Day>,
    accepted: bool,
) -> Result<Changes> {
    let keeper = Keeper {
        day: Some(day),
        ..Keeper::new(session, zipper, previous)?
    };
    let mut script = Script::new(Arc::clone(script));
    while let Some(parsed) = script.next_statement(session.variables()) {
        match session.execute_with(&parsed?, &keeper).await? {
            Outcome::Done => {}
            // Nobody reads these rows, but the query may be there in order to fail.
            Outcome::Rows(rows) => rows.batches.try_for_each(async |_| Ok(())).await?,
            Outcome::Quit => break,
        }
    }

    let after = zipper.history(&*session.transaction()?, day)?;
    let audit = Audit {
        session,
        zipper,
        day,
        accepted,
    };
    if let Some(changes) = audit.part(&keeper.change(session, &after)?).await? {
        return Ok(changes);
    }
    audit.whole(keeper.before, after).await
}

/// The statements of `script` as they would run, each query with its plan and the way it takes.
pub(super) async fn explain(
    session: &mut Session,
    zipper: &Zipper,
    script: &Arc<Source>,
    previous: Option<Day>,
) -> Result<String> {
    let explainer = Explainer {
        keeper: Keeper::new(session, zipper, previous)?,
        text: Mutex::default(),
    };
    let mut script = Script::new(Arc::clone(script));
    while let Some(parsed) = script.next_statement(session.variables()) {
        let parsed = parsed?;
        explainer.say(&format!("{};\n\n", parsed.sql.trim()));
        if !matches!(parsed.statement, Statement::Query(_)) {
            session.execute_with(&parsed, &explainer).await?;
        }
    }
    Ok(explainer
        .text
        .into_inner()
        .unwrap_or_else(PoisonError::into_inner))
}

/// Makes the files of a day's statements, and remembers what the audits can be spared.
struct Keeper {
    shelf: Shelf,
    /// The day that is being built, if one is.
    day: Option<Day>,
    /// The history before the day, all of which has passed the audits.
    before: Vec<Partition>,
    /// What the last incremental statement changed.
    delta: Mutex<Option<Delta>>,
}

/// A file by its contents and its place in a history, whichever day's history that is.
type Identity = (PartitionSpec, Option<u64>);

impl Keeper {
    fn new(session: &Session, zipper: &Zipper, previous: Option<Day>) -> Result<Self> {
        let transaction = session.transaction()?;
        let before = previous
            .map(|day| zipper.history(&transaction, day))
            .transpose()?;
        Ok(Self {
            shelf: Shelf::new(zipper),
            day: None,
            before: before.unwrap_or_default(),
            delta: Mutex::default(),
        })
    }

    /// Whether the files of `table` are the target's, or could become so by a link.
    fn holds_history(&self, table: &Table) -> bool {
        let Zipper { table: target, .. } = &*self.shelf.zipper;
        let in_files = |name: &String| table.columns.iter().any(|column| column.name == *name);
        table.name == target.name
            || (table.stores_like(target) && self.shelf.zipper.columns().all(in_files))
    }

    /// Why `write` may pass over part of the history.
    async fn prove(&self, session: &Session, write: &Write) -> Result<Verdict<Proof>> {
        let refusal = match () {
            () if !session.optimizes() => "lalian.optimize is false",
            () if self
                .before
                .iter()
                .all(|partition| partition.files.is_empty()) =>
            {
                "there is no earlier history"
            }
            () if !write.overwrite => "it adds rows and overwrites none",
            () if !self.holds_history(&write.table) => {
                "its table does not have the columns and the format of the target"
            }
            () if self
                .shelf
                .zipper
                .columns()
                .any(|name| write.columns().all(|column| column.name != *name)) =>
            {
                "the key, the start or the end is a partition column with a fixed value"
            }
            () => "",
        };
        if !refusal.is_empty() {
            return Ok(Err(refusal.to_owned()));
        }
        let proof = proof::prove(session, &self.shelf, write).await?;
        Ok(proof.and_then(|proof| {
            let is_known =
                |read: &Partition| self.before.iter().any(|known| known.spec == read.spec);
            let unaudited = without(self.identities(&proof.base), &self.identities(&self.before));
            match proof.base.iter().all(is_known) && unaudited.is_empty() {
                true => Ok(proof),
                false => Err(
                    "it reads rows of the target that are not the history of the day before"
                        .to_owned(),
                ),
            }
        }))
    }

    fn identity(&self, spec: &PartitionSpec, file: &DataFile) -> Identity {
        let pairs = spec
            .pairs()
            .iter()
            .filter(|(name, _)| Some(name) != self.shelf.zipper.day_partition.as_ref());
        (PartitionSpec::new(pairs.cloned()), file.hash)
    }

    /// The identities of the files of `partitions`, in order.
    fn identities(&self, partitions: &[Partition]) -> Vec<Identity> {
        let of = |partition: &Partition| {
            partition
                .files
                .iter()
                .map(|file| self.identity(&partition.spec, file))
                .collect::<Vec<_>>()
        };
        let mut all: Vec<_> = partitions.iter().flat_map(of).collect();
        all.sort();
        all
    }

    /// As little of the step from the history before to `after` as the audits need to see.
    fn change(&self, session: &Session, after: &[Partition]) -> Result<Change> {
        let (old, new) = (self.identities(&self.before), self.identities(after));
        // Closed rows whose file has come through the day untouched.
        let mut rest = Rest::NONE;
        let mut settled = Vec::new();
        for Partition { spec, files } in self.before.iter().filter(|_| session.optimizes()) {
            for file in files {
                let identity = self.identity(spec, file);
                let times = |all: &[Identity]| {
                    all.partition_point(|other| *other <= identity)
                        - all.partition_point(|other| *other < identity)
                };
                if let Some(note) = Note::of(file, &self.shelf).filter(|note| note.open == 0)
                    && (times(&old), times(&new)) == (1, 1)
                {
                    rest.last_end = rest.last_end.max(note.last_end);
                    settled.push(identity);
                }
            }
        }
        settled.sort();

        if let Some(delta) = self
            .delta
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
        {
            let unsettled = |identities| without(identities, &settled);
            let (read, written) = (
                self.identities(&delta.read),
                self.identities(&delta.written),
            );
            if unsettled(old) == unsettled(read) && unsettled(new) == unsettled(written) {
                let mut change = delta.change;
                change.rest.last_end = change.rest.last_end.max(rest.last_end);
                return Ok(change);
            }
        }
        let unsettled = |partitions: &[Partition]| {
            let mut partitions = partitions.to_vec();
            for Partition { spec, files } in &mut partitions {
                files.retain(|file| settled.binary_search(&self.identity(spec, file)).is_err());
            }
            Versions::of(session, &self.shelf.zipper, partitions)
        };
        Ok(Change {
            before: unsettled(&self.before)?,
            after: unsettled(after)?,
            rest,
        })
    }
}

/// `write`, as the overwrite that it amounts to if it adds to a partition with no files.
fn as_overwrite(write: &Write) -> Result<Write> {
    let files = || write.transaction.files(&write.table, &write.fixed);
    Ok(Write {
        overwrite: write.overwrite || (write.is_static() && files()?.is_empty()),
        ..write.clone()
    })
}

/// Those of `identities` that are not among `others`, which are in order.
fn without(mut identities: Vec<Identity>, others: &[Identity]) -> Vec<Identity> {
    identities.retain(|identity| others.binary_search(identity).is_err());
    identities
}

impl Writer for Keeper {
    async fn stage(&self, session: &Session, write: &Write) -> Result<Vec<Partition>> {
        let (zipper, partitions) = (&self.shelf.zipper, self.files(session, write).await?);
        let day = self.day.filter(|_| write.table.name == zipper.table.name);
        match day.and_then(|day| {
            Some((
                day,
                partitions
                    .iter()
                    .find(|partition| !zipper.is_of_day(&partition.spec, day))?,
            ))
        }) {
            Some((day, Partition { spec, .. })) => Err(Error::Usage(format!(
                "the SQL writes the partition {spec} of {}; with a day_partition, a day writes only its own. {day} was not published.",
                zipper.table.name
            ))),
            None => Ok(partitions),
        }
    }

    fn model(&self) -> Option<&Table> {
        Some(&self.shelf.zipper.table)
    }
}

impl Keeper {
    /// The files of `write`, by the fastest way that gives the plain plan's rows.
    async fn files(&self, session: &Session, write: &Write) -> Result<Vec<Partition>> {
        if !session.optimizes() || !self.holds_history(&write.table) {
            return write.run(session, None).await;
        }
        let mut table = Table::clone(&write.table);
        table
            .properties
            .entry(BLOOM_FILTER_COLUMNS.to_owned())
            .or_insert_with(|| self.shelf.zipper.key.join(","));
        let write = &Write {
            table: Arc::new(table),
            ..as_overwrite(write)?
        };

        if let Ok(proof) = self.prove(session, write).await?
            && let Some(merged) = merge::merge(session, &self.shelf, write, &proof).await?
        {
            *self.delta.lock().unwrap_or_else(PoisonError::into_inner) = merged.delta;
            return Ok(merged.partitions);
        }
        let plan = session.state()?.optimize(&write.plan)?;
        let rule = Succession::of(&plan, &self.shelf.zipper, write, session)?
            .ok()
            .map(|succession| succession.rule);
        let shelf = self.shelf.with_rule(rule);
        let mut partitions = write.run(session, Some(Arc::new(shelf.clone()))).await?;
        for partition in &mut partitions {
            tidy::gather_if_tiny(session, &shelf, write, partition).await?;
        }
        Ok(partitions)
    }
}

/// Tells how each statement would make its files, and makes none.
struct Explainer {
    keeper: Keeper,
    text: Mutex<String>,
}

impl Explainer {
    fn say(&self, words: &str) {
        self.text
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push_str(words);
    }
}

impl Writer for Explainer {
    async fn stage(&self, session: &Session, write: &Write) -> Result<Vec<Partition>> {
        let way = match self.keeper.prove(session, &as_overwrite(write)?).await? {
            _ if write.is_copy(session).await? => {
                "Links the files of the table that it copies.".to_owned()
            }
            Ok(proof) => format!("Runs incrementally: {}.", proof.summary()),
            Err(cause) => format!("Runs the plain plan, because {cause}."),
        };
        self.say(&format!(
            "{}\n{way}\n\n",
            session.describe(&write.plan).await?
        ));
        Ok(Vec::new())
    }

    fn model(&self) -> Option<&Table> {
        self.keeper.model()
    }
}
