//! What the sources hold now, day by day, and how that differs from the ledger.
//!
//! A [`Survey`] lists directories and reads no file, except that [`Survey::refresh`] hashes those
//! that have the recorded size but other times. After it, a file is the recorded one exactly if
//! [`FileRecord::describes`] says so.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::ops::RangeBounds;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use xxhash_rust::xxh3::Xxh3Default;

use super::Pipeline;
use super::ledger::{FileRecord, Input, Inputs, Ledger};
use crate::error::{Error, Result};
use crate::types::{Day, PartitionSpec, TableName};
use crate::warehouse::{DataFile, Table, Transaction};

/// The ledgers of those sources that other pipelines build.
pub(super) type Upstream = BTreeMap<TableName, Ledger>;

/// What each source holds of one day.
pub(super) type Arrivals = BTreeMap<TableName, Arrival>;

/// The days of a pipeline's sources.
#[derive(Debug, Clone, Default)]
pub(super) struct Survey {
    pub days: BTreeMap<Day, Arrivals>,
    /// For each source that has one, a partition value that is no day in the `day_format`.
    pub strays: BTreeMap<TableName, String>,
}

/// What one source holds of one day.
#[derive(Debug, Clone)]
pub(super) enum Arrival {
    /// Files that something else delivers, by their paths below the day's directory.
    Files {
        files: BTreeMap<String, DataFile>,
        delivery: Delivery,
    },
    /// Another pipeline built the day; `keep_days` may since have removed the partition.
    Built { at: DateTime<Utc>, kept: bool },
    /// Another pipeline went past the day, so it is no gap here.
    Passed,
}

/// How far a day's files have come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Delivery {
    Complete,
    /// A `._COPYING_` file or a `_temporary` directory is among them.
    Copying,
    /// The `ready_marker` is not among them.
    Unmarked,
}

/// How a source's day differs from the record of it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Difference {
    /// Something was added or changed; the words say what.
    Changed(String),
    /// Something is gone, and the rest is as it was.
    Lost,
}

impl Survey {
    /// Lists the `days` of the pipeline's sources.
    pub fn take(
        txn: &Transaction,
        pipeline: &Pipeline,
        upstream: &Upstream,
        days: impl RangeBounds<Day>,
    ) -> Result<Self> {
        let mut survey = Self::default();
        for source in &pipeline.sources {
            let table = pipeline.source_table(txn, source)?;
            let mut partitions: BTreeMap<Day, Vec<PartitionSpec>> = BTreeMap::new();
            for spec in txn.partition_specs(&table)? {
                let value = spec.values().next().flatten().unwrap_or("NULL");
                match pipeline.day_format.parse(value) {
                    Some(day) if days.contains(&day) => {
                        partitions.entry(day).or_default().push(spec)
                    }
                    Some(_) => {}
                    None => drop(survey.strays.insert(source.clone(), value.to_owned())),
                }
            }
            let mut add = |day, arrival| {
                survey
                    .days
                    .entry(day)
                    .or_default()
                    .insert(source.clone(), arrival);
            };
            if let Some(ledger) = upstream.get(source) {
                for (day, build) in built_days(ledger).filter(|(day, _)| days.contains(day)) {
                    let kept = partitions.remove(&day).is_some();
                    add(
                        day,
                        build.map_or(Arrival::Passed, |at| Arrival::Built { at, kept }),
                    );
                }
                // Beyond what was adopted, only what the other pipeline has audited is read.
                let adopted = ledger.head.span.and_then(|span| span.adopted);
                partitions.retain(|day, _| Some(*day) <= adopted);
            }
            let partitions = Vec::from_iter(partitions);
            let marker = pipeline
                .ready_marker
                .as_deref()
                .filter(|_| !upstream.contains_key(source));
            let specs = partitions.iter().flat_map(|(_, specs)| specs);
            txn.list_ahead(&table, &Vec::from_iter(specs))?;
            let listed = in_parallel(&partitions, |(_, specs)| {
                list_day(txn, &table, specs, marker)
            })?;
            for ((day, _), arrival) in partitions.iter().zip(listed) {
                arrival.into_iter().for_each(|arrival| add(*day, arrival));
            }
        }
        Ok(survey)
    }

    pub fn arrival(&self, day: Day, source: &TableName) -> Option<&Arrival> {
        self.days.get(&day)?.get(source)
    }

    /// Brings up to date the times of recorded files whose contents have not changed, as after a
    /// copy of the project. Says whether there were any.
    pub async fn refresh(&self, ledger: &mut Ledger) -> Result<bool> {
        let mut touched = Vec::new();
        for (day, arrivals) in &self.days {
            let recorded = ledger.record(*day).map(|record| &record.inputs);
            for (source, name, file) in files_of(arrivals) {
                let mut records = [recorded, ledger.head.accepted.get(day)]
                    .into_iter()
                    .filter_map(|inputs| inputs?.get(source)?.file(name));
                if records.any(|record| record.size == file.size && !record.describes(file)) {
                    touched.push((*day, source, name, file));
                }
            }
        }
        let hashes = hash_all(touched.iter().map(|(.., file)| (*file).clone()).collect()).await?;
        let mut is_refreshed = false;
        for ((day, source, name, file), hash) in touched.into_iter().zip(hashes) {
            let mut refresh = |inputs: &mut Inputs| {
                if let Some(Input::Files(records)) = inputs.get_mut(source)
                    && let Some(record) = records.get_mut(name).filter(|record| record.hash == hash)
                {
                    *record = FileRecord::new(file, hash);
                    is_refreshed = true;
                }
            };
            if ledger.record(day).is_some() {
                refresh(&mut ledger.record_mut(day).inputs);
            }
            ledger
                .head
                .accepted
                .get_mut(&day)
                .into_iter()
                .for_each(refresh);
        }
        Ok(is_refreshed)
    }

    /// The days as the ledger records them. A file is hashed unless `ledger` already knows it.
    pub async fn inputs(&self, ledger: &Ledger) -> Result<BTreeMap<Day, Inputs>> {
        let mut all = BTreeMap::new();
        let mut files = Vec::new();
        for (day, arrivals) in &self.days {
            for (source, name, file) in files_of(arrivals) {
                let record = ledger
                    .record(*day)
                    .and_then(|day| day.inputs.get(source)?.file(name));
                let known = record
                    .filter(|record| record.describes(file))
                    .map(|record| record.hash);
                files.push(DataFile {
                    hash: known.or(file.hash),
                    ..file.clone()
                });
            }
        }
        let mut hashes = hash_all(files).await?.into_iter();
        for (day, arrivals) in &self.days {
            let inputs: &mut Inputs = all.entry(*day).or_default();
            for (source, arrival) in arrivals {
                let input = match arrival {
                    Arrival::Files { files, .. } => Input::Files(
                        (files.iter().zip(&mut hashes))
                            .map(|((name, file), hash)| (name.clone(), FileRecord::new(file, hash)))
                            .collect(),
                    ),
                    Arrival::Built { at, kept: true } => Input::Built(*at),
                    Arrival::Built { .. } | Arrival::Passed => continue,
                };
                inputs.insert(source.clone(), input);
            }
        }
        Ok(all)
    }

    /// Whether any file was not written by lalian, and so can change while the lock is held.
    pub fn has_files_of_others(&self) -> bool {
        self.days
            .values()
            .flat_map(files_of)
            .any(|(.., file)| file.hash.is_none())
    }

    /// The first of `days` whose files are not in `later` as they are here, and their source.
    pub fn first_disturbed(
        &self,
        later: &Self,
        days: impl RangeBounds<Day> + Clone,
    ) -> Option<(Day, TableName)> {
        let listed = self.days.range(days.clone()).chain(later.days.range(days));
        let mut pairs = listed.flat_map(|(day, arrivals)| arrivals.keys().map(move |s| (*day, s)));
        let found = pairs.find(|(day, source)| {
            Arrival::state(self.arrival(*day, source))
                != Arrival::state(later.arrival(*day, source))
        });
        found.map(|(day, source)| (day, source.clone()))
    }
}

impl Arrival {
    /// How `now` differs from what was recorded; either may be absent.
    pub fn difference(recorded: Option<&Input>, now: Option<&Self>) -> Option<Difference> {
        let changed = |what: &str| Some(Difference::Changed(what.to_owned()));
        match (recorded, now) {
            (Some(_), None) => Some(Difference::Lost),
            (Some(Input::Files(records)), Some(Self::Files { files, .. })) => {
                let change = files
                    .iter()
                    .find_map(|(name, file)| match records.get(name) {
                        None => changed(&format!("gained the file {name}")),
                        Some(record) if record.describes(file) => None,
                        Some(_) => changed(&format!("changed in the file {name}")),
                    });
                change.or((files.len() < records.len()).then_some(Difference::Lost))
            }
            (Some(Input::Built(then)), Some(Self::Built { at, kept })) if then == at => {
                (!kept).then_some(Difference::Lost)
            }
            (Some(_), Some(_)) => changed("was rebuilt"),
            (None, now) if now.is_some_and(Self::is_there) => changed("arrived late"),
            (None, _) => None,
        }
    }

    /// Whether the day can be read, and is whole.
    pub fn is_there(&self) -> bool {
        matches!(
            self,
            Self::Files {
                delivery: Delivery::Complete,
                ..
            } | Self::Built { kept: true, .. }
        )
    }

    /// What differs between two listings if somebody else has touched the day in between.
    fn state(arrival: Option<&Self>) -> Option<(Delivery, Vec<(&str, u64)>)> {
        let Some(Self::Files { files, delivery }) = arrival else {
            return None;
        };
        let files = files
            .iter()
            .map(|(name, file)| (name.as_str(), file.hash.unwrap_or(stamp(file))));
        Some((*delivery, files.collect()))
    }
}

impl Input {
    fn file(&self, name: &str) -> Option<&FileRecord> {
        match self {
            Self::Files(records) => records.get(name),
            Self::Built(_) => None,
        }
    }
}

impl FileRecord {
    fn new(file: &DataFile, hash: u64) -> Self {
        Self {
            size: file.size,
            stamp: stamp(file),
            hash,
        }
    }

    /// Whether `file` is known to be the recorded one without reading it.
    fn describes(&self, file: &DataFile) -> bool {
        file.hash
            .map_or_else(|| stamp(file) == self.stamp, |hash| hash == self.hash)
    }
}

/// Should another build of lalian hash these differently, files are merely read once more.
fn stamp(file: &DataFile) -> u64 {
    let mut hasher = Xxh3Default::new();
    (file.size, file.modified, file.changed, &file.etag).hash(&mut hasher);
    hasher.finish()
}

fn files_of(arrivals: &Arrivals) -> impl Iterator<Item = (&TableName, &String, &DataFile)> {
    let listed = arrivals
        .iter()
        .filter_map(|(source, arrival)| match arrival {
            Arrival::Files { files, .. } => Some((source, files)),
            _ => None,
        });
    listed.flat_map(|(source, files)| files.iter().map(move |(name, file)| (source, name, file)))
}

/// Every day from the first that `ledger` built to the last, with the time of its build.
fn built_days(ledger: &Ledger) -> impl Iterator<Item = (Day, Option<DateTime<Utc>>)> {
    let span = ledger.head.span;
    std::iter::successors(ledger.first_built(), |day| Some(day.next()))
        .take_while(move |day| Some(*day) <= span.map(|span| span.last))
        .map(|day| (day, ledger.build(day).map(|build| build.at)))
        .filter(move |(day, at)| at.is_some() || Some(*day) > span.and_then(|span| span.adopted))
}

/// What the partitions of one day hold; `None` if that is nothing.
fn list_day(
    txn: &Transaction,
    table: &Arc<Table>,
    specs: &[PartitionSpec],
    marker: Option<&str>,
) -> Result<Option<Arrival>> {
    let (mut files, mut hidden) = (BTreeMap::new(), Vec::new());
    let (mut all_marked, mut is_committed) = (true, false);
    for spec in specs {
        let below = PartitionSpec::new(spec.pairs().iter().skip(1).cloned()).to_path();
        let (data, others) = (txn.files(table, spec)?, txn.hidden_entries(table, spec)?);
        // Where Hive leaves an empty file for a day without rows, lalian leaves none.
        let is_ours = txn.seal(table, spec)?.is_some();
        is_committed |= data.is_empty() && is_ours;
        let mut names = others.iter().chain(data.iter().map(|file| &file.name));
        // What lalian has committed is whole, and an overwrite takes the marker away.
        all_marked &=
            (is_ours && marker.is_some()) || names.any(|name| Some(name.as_str()) == marker);
        hidden.extend(others);
        files.extend(data.into_iter().map(|file| match below.as_str() {
            "" => (file.name.clone(), file),
            _ => (format!("{below}/{}", file.name), file),
        }));
    }
    // With further partition columns, a writer leaves its signs in the day's own directory.
    if let Some(spec) = specs.first().filter(|spec| spec.pairs().len() > 1) {
        let others = txn.hidden_above(table, spec)?;
        all_marked |= others.iter().any(|name| Some(name.as_str()) == marker);
        hidden.extend(others);
    }
    let has = |wanted: &str| {
        hidden
            .iter()
            .any(|path| path.rsplit('/').next() == Some(wanted))
    };
    let delivery = if has("_temporary") || hidden.iter().any(|path| path.ends_with("._COPYING_")) {
        Delivery::Copying
    } else if files.is_empty() && !has("_SUCCESS") && !all_marked && !is_committed {
        return Ok(None);
    } else if marker.is_some() && !all_marked {
        Delivery::Unmarked
    } else {
        Delivery::Complete
    };
    Ok(Some(Arrival::Files { files, delivery }))
}

fn workers() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Maps `items` in order, on several threads if there are enough of them to pay for that.
fn in_parallel<T: Sync, U: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    const SMALLEST_SHARE: usize = 256;
    let all = |share: &[T]| share.iter().map(&work).collect::<Result<Vec<U>>>();
    if items.len() <= SMALLEST_SHARE {
        return all(items);
    }
    let shares = items.chunks(items.len().div_ceil(workers()).max(SMALLEST_SHARE));
    std::thread::scope(|scope| {
        let threads: Vec<_> = shares.map(|share| scope.spawn(|| all(share))).collect();
        let mut results = Vec::with_capacity(items.len());
        for thread in threads {
            results.extend(
                thread
                    .join()
                    .unwrap_or_else(|cause| std::panic::resume_unwind(cause))?,
            );
        }
        Ok(results)
    })
}

/// The hashes of `files`, in order, worked out on other threads.
async fn hash_all(files: Vec<DataFile>) -> Result<Vec<u64>> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let hashing = stream::iter(files).map(|file| async {
        let task = tokio::task::spawn_blocking(move || file.digest());
        task.await.map_err(|_| Error::Interrupted)?
    });
    hashing.buffered(workers()).try_collect().await
}
