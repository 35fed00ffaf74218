//! Finds the faults in a history without sorting its rows.
//!
//! Each version shrinks to an [`Entry`]: a hash of its key, its start and its end. Entries are dealt
//! into buckets by hash, and each bucket is sorted in cache, which brings a key's versions together.
//! If they would not fit in memory, the rows are read several times, each for a share of the hashes.

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::kernels::cmp::neq;
use datafusion::common::runtime::SpawnedTask;
use datafusion::logical_expr::{LogicalPlanBuilder, ident};
use datafusion::physical_plan::execute_stream_partitioned;
use futures::TryStreamExt;
use futures::future::try_join_all;

use super::{Change, Changes, Fault, Rest, Versions};
use crate::error::Result;
use crate::optimizer::hash_keys;
use crate::pipeline::zipper::{INVALID, Moment, OPEN, Zipper};
use crate::session::Session;
use crate::types::DEFAULT_PARTITION;
use crate::warehouse::write::joined;

/// About how many entries are sorted at a time.
const BUCKET_ENTRIES: u64 = 16_384;
/// The most buckets that rows are dealt into at once; more would miss the cache at every row.
const MAX_BUCKETS: u64 = 512;
/// How many keys are remembered for each kind of fault.
const SAMPLES: usize = 4;

/// One version.
#[derive(Debug, Clone, Copy)]
struct Entry {
    /// The key's hash. Its lowest bit is replaced: 0 before the day, 1 after it.
    key: u64,
    start: Moment,
    end: Moment,
}

/// What a screening found.
#[derive(Debug)]
pub(super) struct Findings {
    /// The seed of the hashes in `faults`.
    pub seed: u64,
    pub faults: BTreeMap<Fault, Found>,
    pub changes: Changes,
    pub open_before: u64,
    open_after: u64,
    /// The earliest start of a version that is new or lasts longer than it did.
    pub earliest_new: Moment,
    any_key: Option<u64>,
}

/// The occurrences of one fault.
#[derive(Debug, Default)]
pub(super) struct Found {
    pub count: u64,
    keys: Vec<u64>,
}

/// The share of the hashes that one reading of the rows deals with.
#[derive(Debug, Clone, Copy)]
struct Pass {
    number: u64,
    of: u64,
    buckets: u64,
    seed: u64,
}

type Buckets = Vec<Vec<Entry>>;

pub(super) async fn screen(
    session: &Session,
    zipper: &Zipper,
    change: &Change,
) -> Result<Findings> {
    let rows = change.before.rows + change.after.rows;
    let passes = (rows * size_of::<Entry>() as u64)
        .div_ceil(session.engine().memory() as u64)
        .max(1);
    let buckets = (rows / passes / BUCKET_ENTRIES).clamp(1, MAX_BUCKETS);
    let (zipper, seed) = (Arc::new(zipper.clone()), rand::random());
    let mut findings = Findings::new(seed);
    for number in 0..passes {
        let pass = Pass {
            number,
            of: passes,
            buckets,
            seed,
        };
        let (before, after) = (
            deal(session, &zipper, &change.before, pass, 0),
            deal(session, &zipper, &change.after, pass, 1),
        );
        let (before, after) = futures::try_join!(before, after)?;
        let mut parts: Vec<Vec<Vec<Entry>>> = vec![Vec::new(); buckets as usize];
        for (dealt, found) in before.into_iter().chain(after) {
            findings.add(found);
            parts
                .iter_mut()
                .zip(dealt)
                .for_each(|(parts, part)| parts.push(part));
        }
        let queue = Arc::new(Mutex::new(parts));
        let workers = (0..session.engine().threads().min(buckets as usize)).map(|_| {
            let (queue, zipper) = (Arc::clone(&queue), Arc::clone(&zipper));
            joined(SpawnedTask::spawn_blocking(move || {
                let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).pop();
                let (mut findings, mut entries) = (Findings::new(seed), Vec::new());
                while let Some(parts) = next() {
                    sort_by_key(&parts, &mut entries);
                    findings.check_bucket(&entries, &zipper);
                }
                Ok(findings)
            }))
        });
        try_join_all(workers)
            .await?
            .into_iter()
            .for_each(|found| findings.add(found));
    }
    let is_first = change.before.rows == 0 && change.rest == Rest::NONE;
    if let Some(key) = findings
        .any_key
        .filter(|_| is_first && findings.open_after == 0)
    {
        findings.note(Fault::NoneOpen, key);
    }
    Ok(findings)
}

/// Reads `versions` in parallel, and gives each stream's entries with the faults of single rows.
async fn deal(
    session: &Session,
    zipper: &Arc<Zipper>,
    versions: &Versions,
    pass: Pass,
    side: u64,
) -> Result<Vec<(Buckets, Findings)>> {
    let columns = zipper
        .columns()
        .enumerate()
        .map(|(position, name)| ident(name).alias(format!("_c{position}")));
    let plan = LogicalPlanBuilder::from(versions.plan.clone())
        .project(columns)?
        .build()?;
    let state = session.state()?;
    let streams =
        execute_stream_partitioned(state.create_physical_plan(&plan).await?, state.task_ctx())?;
    let expected = (versions.rows / pass.of / pass.buckets) as usize / streams.len().max(1);
    let tasks = streams.into_iter().map(|mut stream| {
        let zipper = Arc::clone(zipper);
        joined(SpawnedTask::spawn(async move {
            let mut buckets: Buckets = (0..pass.buckets)
                .map(|_| Vec::with_capacity(expected + expected / 8))
                .collect();
            let mut findings = Findings::new(pass.seed);
            while let Some(batch) = stream.try_next().await? {
                findings.deal_batch(&batch, &zipper, pass, side, &mut buckets)?;
            }
            Ok((buckets, findings))
        }))
    });
    try_join_all(tasks).await
}

/// Puts the entries of `parts` into `sorted` with those of each key together, by side and start.
///
/// Hashes are even, so counting by some of their bits leaves only a few entries to be compared.
fn sort_by_key(parts: &[Vec<Entry>], sorted: &mut Vec<Entry>) {
    let count = parts.iter().map(Vec::len).sum::<usize>();
    let mask = count.next_power_of_two() - 1;
    let slot = |entry: &Entry| (entry.key >> 1) as usize & mask;
    let mut starts = vec![0; mask + 2];
    parts
        .iter()
        .flatten()
        .for_each(|entry| starts[slot(entry) + 1] += 1);
    (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
    sorted.resize(
        count,
        Entry {
            key: 0,
            start: 0,
            end: 0,
        },
    );
    for entry in parts.iter().flatten() {
        sorted[starts[slot(entry)]] = *entry;
        starts[slot(entry)] += 1;
    }
    for like in sorted.chunk_by_mut(|a, b| slot(a) == slot(b)) {
        like.sort_unstable_by_key(|entry| (entry.key, entry.start));
    }
}

impl Pass {
    /// The bucket of a key, unless it belongs to another pass.
    fn bucket(self, hash: u64) -> Option<usize> {
        let slot = ((hash >> 32) * self.of * self.buckets) >> 32;
        slot.checked_sub(self.number * self.buckets)
            .filter(|bucket| *bucket < self.buckets)
            .map(|bucket| bucket as usize)
    }
}

impl Found {
    /// Whether a key with this hash is among those to be shown.
    pub fn has(&self, hash: u64) -> bool {
        self.keys.contains(&(hash >> 1))
    }
}

impl Findings {
    fn new(seed: u64) -> Self {
        let (faults, changes) = Default::default();
        Self {
            seed,
            faults,
            changes,
            open_before: 0,
            open_after: 0,
            earliest_new: OPEN,
            any_key: None,
        }
    }

    #[cold]
    fn note(&mut self, fault: Fault, key: u64) {
        let found = self.faults.entry(fault).or_default();
        found.count += 1;
        if found.keys.len() < SAMPLES && !found.has(key) {
            found.keys.push(key >> 1);
        }
    }

    fn add(&mut self, mut other: Self) {
        for (fault, Found { count, keys }) in mem::take(&mut other.faults) {
            let found = self.faults.entry(fault).or_default();
            found.count += count;
            found
                .keys
                .extend(keys.into_iter().take(SAMPLES - found.keys.len()));
        }
        self.changes.opened += other.changes.opened;
        self.changes.closed += other.changes.closed;
        self.open_before += other.open_before;
        self.open_after += other.open_after;
        self.earliest_new = self.earliest_new.min(other.earliest_new);
        self.any_key = self.any_key.or(other.any_key);
    }

    /// Takes in rows of the key's columns, the start and the end.
    fn deal_batch(
        &mut self,
        batch: &RecordBatch,
        zipper: &Zipper,
        pass: Pass,
        side: u64,
        buckets: &mut Buckets,
    ) -> Result<()> {
        let (keys, bounds) = batch.columns().split_at(zipper.key.len());
        let (starts, ends) = (zipper.start.moments(&bounds[0])?, zipper.ends(&bounds[1])?);
        let mut nulls = None;
        for (name, key) in zipper.key.iter().zip(keys) {
            nulls = NullBuffer::union(nulls.as_ref(), key.logical_nulls().as_ref());
            // A partition column of text spells NULL so.
            if key.data_type().is_string()
                && zipper
                    .table
                    .columns
                    .iter()
                    .all(|column| column.name != *name)
            {
                let is_value = neq(key, &StringArray::new_scalar(DEFAULT_PARTITION))?
                    .into_parts()
                    .0;
                nulls = NullBuffer::union(nulls.as_ref(), Some(&is_value.into()));
            }
        }
        for (row, ((hash, start), end)) in hash_keys(keys, pass.seed)?
            .into_iter()
            .zip(starts)
            .zip(ends)
            .enumerate()
        {
            let Some(bucket) = pass.bucket(hash) else {
                continue;
            };
            let key = hash & !1 | side;
            buckets[bucket].push(Entry { key, start, end });
            match () {
                () if side == 0 => {}
                () if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => {
                    self.note(Fault::NullKey, key)
                }
                () if start == INVALID => self.note(Fault::InvalidStart, key),
                () if end == INVALID => self.note(Fault::InvalidEnd, key),
                () if end < start => self.note(Fault::Reversed, key),
                () => {}
            }
        }
        Ok(())
    }

    fn check_bucket(&mut self, entries: &[Entry], zipper: &Zipper) {
        for versions in entries.chunk_by(|a, b| a.key >> 1 == b.key >> 1) {
            let (before, after) =
                versions.split_at(versions.partition_point(|entry| entry.key & 1 == 0));
            self.check_key(before, after, zipper);
        }
    }

    /// Checks one key's versions, which are in order of start.
    fn check_key(&mut self, before: &[Entry], after: &[Entry], zipper: &Zipper) {
        for pair in after.windows(2) {
            let (earlier, later) = (pair[0], pair[1]);
            if earlier.start == later.start {
                self.note(Fault::Duplicate, later.key);
            } else if zipper.overlaps(earlier.end, later.start) {
                self.note(
                    if earlier.end == OPEN {
                        Fault::TwoOpen
                    } else {
                        Fault::Overlap
                    },
                    later.key,
                );
            }
        }

        let mut old = before.iter().peekable();
        for version in after {
            while let Some(gone) = old.next_if(|old| old.start < version.start) {
                self.note(Fault::Vanished, gone.key);
            }
            let old_end = old
                .next_if(|old| old.start == version.start)
                .map(|old| old.end);
            self.changes.opened += u64::from(old_end.is_none());
            self.changes.closed +=
                u64::from(version.end != OPEN && old_end.is_none_or(|end| end == OPEN));
            if old_end.is_none_or(|end| version.end > end) {
                self.earliest_new = self.earliest_new.min(version.start);
            }
        }
        old.for_each(|gone| self.note(Fault::Vanished, gone.key));

        let open = |versions: &[Entry]| {
            versions
                .last()
                .filter(|last| last.end == OPEN)
                .map(|last| last.key)
        };
        self.open_before += u64::from(open(before).is_some());
        self.open_after += u64::from(open(after).is_some());
        if let (Some(key), None) = (open(before), open(after)) {
            self.note(Fault::Deleted, key);
        }
        self.any_key = self.any_key.or(after.first().map(|version| version.key));
    }
}
